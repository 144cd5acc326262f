#include "daemon/unwind/unwinder.h"

#include "base/clock.h"
#include "bpf/records.h"
#include "daemon/runtime/thread_names.h"
#include "daemon/unwind/static_tls.h"
#include "daemon/unwind/walk.h"
#include "daemon/unwind/work_markers.h"

#define N_LAST_STACKS 61
#define MAX_WALKS 8 /* of one sample */
/* Its last stacks, its lines of memory, and the stack of its thread. Its steps are charged apart.
 */
#define WALKER_BYTES (2 << 20)
#define FREEABLE_REMEMBERED_NS (5 * NS_PER_SECOND)
#define TRIM_PAUSE_NS (5 * NS_PER_SECOND)
#define NEW_CODE_REMEMBERED_NS NS_PER_SECOND

/* What one thread needs for itself to walk stacks. */
struct walker {
	struct unwinder *unwinder;
	struct steps steps;
	struct page_cache pages;
	struct last_stack *last_stacks[N_LAST_STACKS]; /* by thread id, made when needed */
	uint64_t saw_freed_ns;			       /* the last batch with such code, or 0 */
	uint64_t static_tls_bytes;		       /* STATIC_TLS_UNKNOWN at first */
	unsigned n_runtime_changes;
	struct charge memory;
};

struct unwinder {
	struct frame_table functions;
	struct native_view *natives;
	struct runtime_set runtimes;
	struct thread_names thread_names;
	struct walker own; /* further walkers copy its steps */
	pthread_mutex_t lock;
	uint64_t trimmed_ns;
};

static void free_last_stacks(struct walker *walker)
{
	for (size_t i = 0; i < N_LAST_STACKS; i++)
		free(TAKE_PTR(walker->last_stacks[i]));
}

static void walker_deinit(struct walker *walker)
{
	free_last_stacks(walker);
	steps_deinit(&walker->steps);
	page_cache_deinit(&walker->pages);
	charge_release(&walker->memory);
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	runtime_set_deinit(&unwinder->runtimes);
	native_view_freep(&unwinder->natives);
	walker_deinit(&unwinder->own);
	frame_table_deinit(&unwinder->functions);
	free(unwinder);
}

int unwinder_new_with_memory(struct unwinder **out, const struct process *process,
			     const struct target_memory *memory, struct native_cache *natives,
			     struct runtime_info *info)
{
	*info = (struct runtime_info){ 0 };
	_cleanup_(unwinder_freep) struct unwinder *unwinder = calloc(1, sizeof(*unwinder));
	if (!unwinder)
		return -ENOMEM;
	unwinder->own.unwinder = unwinder;
	pthread_mutex_init(&unwinder->lock, NULL);
	unwinder->functions.memory = (struct charge){ process_payer(process), RESOURCE_MEMORY, 0 };
	page_cache_init(&unwinder->own.pages, memory);
	int r = native_view_new(&unwinder->natives, natives, process, &unwinder->functions);
	if (r < 0)
		return r;

	struct runtime_set *runtimes = &unwinder->runtimes;
	runtimes->cache = natives;
	runtimes->context = (struct runtime_context){
		.process = process,
		.memory = memory,
		.cached_memory = &unwinder->own.pages.memory,
		.natives = unwinder->natives,
		.functions = &unwinder->functions,
	};
	r = runtime_set_search(runtimes);
	if (runtimes->count == 0 && !runtimes->refused.name[0])
		return r ?: -ENOENT;
	runtime_set_describe(runtimes, info);
	if (runtimes->count == 0)
		return -EPROTONOSUPPORT;

	unwinder->own.static_tls_bytes = STATIC_TLS_UNKNOWN;
	unwinder->trimmed_ns = clock_now();
	unwinder->own.steps = (struct steps){
		.runtimes = runtimes,
		.natives = unwinder->natives,
		.process = process,
		.pages = &unwinder->own.pages,
	};
	r = steps_init(&unwinder->own.steps);
	if (r < 0)
		return r;
	unwinder_refresh(unwinder);
	*out = TAKE_PTR(unwinder);
	return 0;
}

int unwinder_new(struct unwinder **out, const struct process *process, struct native_cache *natives,
		 struct runtime_info *info)
{
	return unwinder_new_with_memory(out, process, process_memory(process), natives, info);
}

int unwinder_attach(struct unwinder *unwinder, const struct thread_address *threads,
		    size_t n_threads, struct thread_probe *probe, struct runtime_info *info)
{
	struct runtime_set *runtimes = &unwinder->runtimes;
	unsigned n_changes = runtimes->n_changes;

	int searched = runtime_set_search(runtimes);
	if (runtimes->n_changes != n_changes)
		steps_forget(&unwinder->own.steps);
	int r = searched == -ESRCH ? searched : runtime_set_attach(runtimes, threads, n_threads);
	runtime_set_describe(runtimes, info);
	if (r == -ESRCH)
		return runtime_explain(info, r, "it has exited");
	if (r < 0)
		return r;

	*probe = runtimes->probe;
	/* Under glibc all threads have the same amount of static TLS. Under musl they do not. */
	if (probe->runtimes[0].dtv_stride != GLIBC_DTV_STRIDE)
		unwinder->own.static_tls_bytes = 0;
	return r || searched < 0;
}

const struct runtime_set *unwinder_runtimes(const struct unwinder *unwinder)
{
	return &unwinder->runtimes;
}

void unwinder_refresh(struct unwinder *unwinder)
{
	uint64_t now = clock_now();

	page_cache_expire(&unwinder->own.pages);
	native_view_refresh(unwinder->natives);
	steps_follow_modules(&unwinder->own.steps);
	steps_start_batch(&unwinder->own.steps, now);
	runtime_set_refresh(&unwinder->runtimes, now);
}

static void free_unused_caches(struct unwinder *unwinder)
{
	page_cache_trim(&unwinder->own.pages);
	runtime_set_trim(&unwinder->runtimes);
	free_last_stacks(&unwinder->own);
}

void unwinder_trim(struct unwinder *unwinder, uint64_t now_ns)
{
	if (now_ns < unwinder->trimmed_ns + TRIM_PAUSE_NS)
		return;
	unwinder->trimmed_ns = now_ns;
	free_unused_caches(unwinder);
}

void unwinder_empty_caches(struct unwinder *unwinder)
{
	/* The second call finds that nothing has been used since the first. */
	free_unused_caches(unwinder);
	free_unused_caches(unwinder);
}

static bool is_within(const struct unwinder *unwinder, uint64_t time_ns, uint64_t age_ns)
{
	return time_ns && unwinder->own.steps.batch_ns < time_ns + age_ns;
}

bool unwinder_saw_freeable_code(const struct unwinder *unwinder, bool counts_old_code)
{
	const struct steps *steps = &unwinder->own.steps;
	return is_within(unwinder, unwinder->own.saw_freed_ns, FREEABLE_REMEMBERED_NS) ||
	       (counts_old_code
			? is_within(unwinder, steps->freeable_ns, FREEABLE_REMEMBERED_NS)
			: is_within(unwinder, steps->new_freeable_ns, NEW_CODE_REMEMBERED_NS)) ||
	       native_view_saw_unloading(unwinder->natives);
}

uint64_t unwinder_static_tls_bytes(const struct unwinder *unwinder)
{
	return unwinder->own.static_tls_bytes == STATIC_TLS_UNKNOWN
		       ? 0
		       : unwinder->own.static_tls_bytes;
}

/* Whether the thread's stack still equals the copy, in which case all its frames are alive. */
static bool is_unchanged(const struct unwinder *unwinder, const struct stack_window *window)
{
	_cleanup_free_ uint8_t *bytes = malloc(window->size);
	return bytes &&
	       memory_read(unwinder->own.pages.source, window->address, bytes, window->size) == 0 &&
	       memcmp(bytes, window->bytes, window->size) == 0;
}

static enum unwind_stop walk_user_stack(struct walker *walker, struct last_stack *last_stack,
					const struct unwind_input *input,
					struct walk_result *result)
{
	const struct walk_result before = *result;
	struct unwind_input later = *input;

	/*
	 * A long wait is sampled only once, and its methods are read just afterwards. They were not
	 * replaced in between if the thread is still in them. Each further walk gets past at least
	 * one such method.
	 */
	for (unsigned n_walks = 1;; n_walks++) {
		enum unwind_stop stop = walk_stack(&walker->steps, last_stack, &later, result);
		steps_unlock(&walker->steps);
		if (!result->saw_too_new_code || input->tid != 0 || n_walks == MAX_WALKS)
			return stop;
		later.time_ns = clock_now();
		if (!is_unchanged(walker->unwinder, &input->windows[0]))
			return stop;
		*result = before;
	}
}

static bool is_scheduler(const struct function *function)
{
	return strstr(function->name, "schedule") || !strcmp(function->name, "do_nanosleep");
}

/*
 * A wait's kernel stack that is taken on resume runs through the scheduler into our own program.
 * One that is taken from outside stops short of the scheduler. This cuts the first to match the
 * second, so that a wait has the same stack either way. Returns how many frames are left.
 */
static size_t drop_scheduler_frames(const struct frame **frames, size_t n_frames)
{
	size_t first = 0;
	while (first < n_frames && strcmp(frames[first]->function->name, "__schedule") != 0)
		first++;
	if (first == n_frames)
		return n_frames;
	while (first < n_frames && is_scheduler(frames[first]->function))
		first++;
	memmove(frames, frames + first, (n_frames - first) * sizeof(const struct frame *));
	return n_frames - first;
}

struct stack *walker_unwind(struct walker *walker, const struct unwind_input *input,
			    enum unwind_stop *stop)
{
	const struct frame *frames[STACK_MAX_FRAMES];
	struct walk_result result = { .frames = frames };
	struct last_stack **last_stack = &walker->last_stacks[input->tid % N_LAST_STACKS];

	if (!*last_stack && !(*last_stack = calloc(1, sizeof(**last_stack))))
		return NULL;
	if (input->n_kernel_frames > 0) {
		walker_lock(walker);
		result.n_frames = native_view_name_kernel(
			walker->unwinder->natives, input->kernel_frames,
			MIN(input->n_kernel_frames, MAX_KERNEL_FRAMES), frames);
		walker_unlock(walker);
	}
	if (!input->is_running)
		result.n_frames = drop_scheduler_frames(frames, result.n_frames);
	*stop = walk_user_stack(walker, *last_stack, input, &result);
	walker->static_tls_bytes =
		static_tls_measure(walker->static_tls_bytes, input, result.root_sp, *stop);
	if (result.saw_freed_code)
		walker->saw_freed_ns = walker->steps.batch_ns;
	if (*stop != UNWIND_COMPLETE) {
		result.n_frames = MIN(result.n_frames + 1, STACK_MAX_FRAMES);
		frames[result.n_frames - 1] = frame_marker(MARKER_TRUNCATED);
	}
	if (input->is_running)
		result.n_frames = work_mark_thread(frames, result.n_frames, input->comm);
	return stack_new(frames, work_drop_repeats(frames, result.n_frames));
}

struct stack *unwinder_unwind(struct unwinder *unwinder, const struct unwind_input *input,
			      enum unwind_stop *stop)
{
	return walker_unwind(&unwinder->own, input, stop);
}

const struct function *unwinder_name(struct unwinder *unwinder, uint64_t address)
{
	struct steps *steps = &unwinder->own.steps;
	const struct frame *frame = NULL;

	if (!steps_can_be_code(address))
		return function_marker(MARKER_UNKNOWN);
	/* The leaf of an exception's stack is the faulting instruction, which may be the first. */
	frame = steps_find(steps, (struct code_address){ address, true }, steps->batch_ns)->frame;
	if (!frame)
		frame = steps_find(steps, (struct code_address){ address, false }, steps->batch_ns)
				->frame;
	return frame ? frame->function : function_marker(MARKER_UNKNOWN);
}

const char *unwinder_name_thread(struct unwinder *unwinder, uint32_t tid,
				 const struct unwind_input *input)
{
	struct named_thread thread = { .tid = tid,
				       .thread_pointer = input->registers->thread_pointer };
	memcpy(thread.comm, input->comm, sizeof(thread.comm) - 1);
	return thread_names_find(&unwinder->thread_names, &unwinder->runtimes, &thread,
				 unwinder->own.steps.batch_ns);
}

DEFINE_CLEANUP(struct walker *, walker_free)

int walker_new(struct walker **out, struct unwinder *unwinder)
{
	_cleanup_(walker_freep) struct walker *walker = calloc(1, sizeof(*walker));
	if (!walker)
		return -ENOMEM;
	struct steps *shared = &unwinder->own.steps;
	walker->unwinder = unwinder;
	walker->memory = (struct charge){ process_payer(shared->process), RESOURCE_MEMORY, 0 };
	walker->steps = (struct steps){
		.runtimes = shared->runtimes,
		.natives = shared->natives,
		.process = shared->process,
		.pages = &walker->pages,
		.shared = shared,
		.lock = &unwinder->lock,
	};
	page_cache_init(&walker->pages, shared->pages->source);
	int r = charge_set(&walker->memory, WALKER_BYTES) ?: steps_init(&walker->steps);
	if (r == 0)
		*out = TAKE_PTR(walker);
	return r;
}

void walker_free(struct walker *walker)
{
	walker_deinit(walker);
	free(walker);
}

void walker_start_batch(struct walker *walker)
{
	const struct unwinder *unwinder = walker->unwinder;
	if (TAKE(walker->n_runtime_changes, unwinder->runtimes.n_changes) !=
	    unwinder->runtimes.n_changes)
		steps_forget(&walker->steps);
	page_cache_expire(&walker->pages);
	steps_follow_modules(&walker->steps);
	steps_start_batch(&walker->steps, unwinder->own.steps.batch_ns);
	walker->static_tls_bytes = unwinder->own.static_tls_bytes;
}

void walker_end_batch(struct walker *walker)
{
	struct walker *own = &walker->unwinder->own;
	own->saw_freed_ns = MAX(own->saw_freed_ns, walker->saw_freed_ns);
	own->static_tls_bytes = MIN(own->static_tls_bytes, walker->static_tls_bytes);
}

void walker_lock(struct walker *walker)
{
	steps_lock(&walker->steps);
}

void walker_unlock(struct walker *walker)
{
	steps_unlock(&walker->steps);
}
