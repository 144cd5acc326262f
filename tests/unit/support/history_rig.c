#include "tests/unit/support/history_rig.h"

#include "base/hash.h"
#include "base/log.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <ftw.h>
#include <inttypes.h>
#include <poll.h>

struct rig rig;

static void start_recorder(void)
{
	ck_assert_int_eq(recorder_new(&rig.recorder, rig.event, rig.workers, rig.path), 0);
	rig.store = recorder_recordings(rig.recorder)->store;
	recorder_configure(rig.recorder, &rig.settings);
	rig_wait();
	ck_assert(recorder_loaded(rig.recorder));
}

void rig_set_up(void)
{
	rig = (struct rig){ .path = "/dev/shm/history-XXXXXX",
			    .settings = { true, RECORDER_DEFAULT_INTERVAL_NS,
					  RECORDER_DEFAULT_MAX_BYTES, RECORDER_DEFAULT_MAX_AGE_NS },
			    .zero_ns = clock_now() - NS_PER_SECOND };
	log_set_level(LOG_CRIT);
	ck_assert_ptr_nonnull(mkdtemp(rig.path));
	ck_assert_int_eq(sd_event_new(&rig.event), 0);
	ck_assert_int_eq(workers_new(&rig.workers, 2), 0);
	start_recorder();
}

void rig_tear_down(void)
{
	rig_wait();
	recorder_free(rig.recorder);
	workers_free(rig.workers);
	sd_event_unref(rig.event);
	frame_table_deinit(&rig.functions);
	buffer_deinit(&rig.playback);
	fixture_remove_folder(rig.path);
}

void rig_restart(void)
{
	rig_wait();
	recorder_free(rig.recorder);
	start_recorder();
}

void rig_wait(void)
{
	while (!workers_idle(rig.workers)) {
		poll(&(struct pollfd){ .fd = workers_fd(rig.workers), .events = POLLIN }, 1, -1);
		workers_dispatch(rig.workers);
	}
}

void rig_save(void)
{
	store_save(rig.store);
	rig_wait();
}

void rig_start_writer(struct history_writer *writer, pid_t pid, const char *name, uint64_t start_ms)
{
	struct description description = {
		.interval_ns = rig.settings.interval_ns,
		.process = { .pid = pid, .start_ticks = 500, .uid = 1000, .owner_may_trace = true },
	};
	snprintf(description.process.name, sizeof(description.process.name), "%s", name);
	memcpy(description.boot_id, recorder_recordings(rig.recorder)->boot_id,
	       sizeof(description.boot_id));
	history_writer_init(writer, rig.store, (uint64_t)pid, &description,
			    rig.zero_ns + start_ms * NS_PER_MS);
}

void rig_add(struct history_writer *writer, uint64_t time_ms, uint32_t tid, enum activity activity,
	     const char *frames)
{
	const struct frame *stacked[STACK_MAX_FRAMES];
	size_t n_frames = strlen(frames);
	for (size_t i = 0; i < n_frames; i++)
		stacked[n_frames - 1 - i] =
			&function_intern(&rig.functions,
					 &(struct function){ .module = "App",
							     .name = (char[]){ frames[i], 0 } })
				 ->frame;
	_cleanup_(stack_unrefp) struct stack *stack =
		n_frames > 0 ? stack_new(stacked, n_frames) : NULL;
	history_writer_add(writer, &(struct sample){ rig.zero_ns + time_ms * NS_PER_MS, tid,
						     SAMPLE_TYPE_MANAGED, activity, stack, NULL });
}

void rig_flush(struct history_writer *writer, uint64_t time_ms, uint64_t segment_bytes)
{
	history_writer_advance(writer, rig.zero_ns + time_ms * NS_PER_MS, 0);
	history_writer_flush(writer, segment_bytes);
	rig_save();
}

static void ignore_ready(void *userdata)
{
}

struct history_reader_options rig_reader_options(enum mode mode)
{
	return (struct history_reader_options){ .mode = mode, .ready = ignore_ready };
}

static void print_frame(struct buffer *out, const struct frame *frame)
{
	const struct location *at = frame->location;
	buffer_puts(out, frame->function->name);
	if (!at)
		return;
	buffer_puts(out, "(");
	if (at->binary)
		buffer_printf(out, "%s %s %s%s", at->binary->name, at->binary->id,
			      at->binary->problem, *at->binary->problem ? " " : "");
	if (at->token)
		buffer_printf(out, "%x ", at->token);
	if (at->line)
		buffer_printf(out, "%s:%u ", at->file, at->line);
	if (at->offset != LOCATION_NO_OFFSET)
		buffer_printf(out, "+%" PRIx64 " ", at->offset);
	if (at->callee) {
		buffer_puts(out, at->is_inlined ? "inlines " : "calls ");
		print_frame(out, at->callee);
	} else {
		out->size--;
	}
	buffer_puts(out, ")");
}

static void print_new_thread_name(struct buffer *out, struct map *hashes,
				  const struct sample *sample)
{
	uint64_t hash = sample->thread_name ? hash_string(1, sample->thread_name) : 0;
	if (!hash || map_get(hashes, sample->tid) == hash)
		return;
	ck_assert_int_eq(map_put(hashes, sample->tid, hash), 0);
	buffer_printf(out, "\"%s\" ", sample->thread_name);
}

const char *rig_drain(struct history_reader *reader, uint64_t zero_ns)
{
	_cleanup_(map_deinit) struct map name_hashes = { 0 };
	struct sample sample;
	int r;
	buffer_clear(&rig.playback);
	while ((r = history_reader_next(reader, &sample)) > 0 || r == -EAGAIN) {
		if (r == -EAGAIN) {
			rig_wait();
			continue;
		}
		buffer_printf(&rig.playback, "%" PRIu64 " %u ",
			      (sample.time_ns - zero_ns + NS_PER_MS / 2) / NS_PER_MS, sample.tid);
		print_new_thread_name(&rig.playback, &name_hashes, &sample);
		buffer_printf(&rig.playback, "%c%s", "RBQOLE"[sample.activity],
			      sample.stack ? " " : "");
		for (size_t i = sample.stack ? sample.stack->n_frames : 0; i-- > 0;)
			print_frame(&rig.playback, sample.stack->frames[i]);
		buffer_puts(&rig.playback, "; ");
	}
	ck_assert_int_eq(r, 0);
	rig.summary = *history_reader_summary(reader);
	history_reader_free(reader);
	return buffer_string(&rig.playback);
}

const char *rig_play(uint64_t history_id, uint64_t since_ms, uint64_t until_ms, enum mode mode)
{
	const struct history *history = catalog_find_history(&rig.store->catalog, history_id);
	ck_assert_ptr_nonnull(history);
	uint64_t zero = segment_unix_time(&history->segments[history->n_segments - 1], rig.zero_ns);
	struct history_reader_options options = rig_reader_options(mode);
	struct history_reader *reader;
	ck_assert_int_eq(history_reader_new(&reader, rig.recorder, history_id,
					    zero + since_ms * NS_PER_MS,
					    zero + until_ms * NS_PER_MS, &options),
			 0);
	return rig_drain(reader, zero);
}

static uint64_t usage;

static int add_usage(const char *path, const struct stat *status, int type, struct FTW *place)
{
	usage += (uint64_t)status->st_blocks * 512;
	return 0;
}

uint64_t rig_disk_usage(void)
{
	usage = 0;
	nftw(rig.path, add_usage, 4, FTW_PHYS);
	return usage;
}

struct recorder_status rig_status(void)
{
	struct recorder_status status;
	recorder_read_status(rig.recorder, &status);
	return status;
}
