/* Wires the parts together, and takes them through start-up, reload and shutdown. */
#include "base/log.h"
#include "base/units.h"
#include "daemon/config/reloader.h"
#include "daemon/native/cache.h"
#include "daemon/native/elf_reader.h"
#include "daemon/service/notify.h"
#include "daemon/service/privileges.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

/* Each target that hangs occupies one worker. */
#define MAX_WORKERS 128
/* For the program and its libraries, the kernel's symbols and the workers' stacks. */
#define OWN_MEMORY_BYTES (UINT64_C(48) << 20)
#define SHUTDOWN_DEADLINE_NS (SERVER_SHUTDOWN_NS + NS_PER_SECOND)

struct daemon {
	struct config *config;
	struct reloader reloader;
	sd_event *event;
	struct workers *workers;
	struct ledger *ledger;
	struct capture *capture;
	struct native_cache *natives;
	struct server *server;
	struct recorder *recorder;
	struct profiler *profiler;
	bool stopping;
};

static void daemon_deinit(struct daemon *daemon)
{
	if (daemon->server)
		server_free(daemon->server);
	if (daemon->recorder)
		recorder_free(daemon->recorder);
	if (daemon->profiler)
		profiler_free(daemon->profiler);
	if (daemon->natives)
		native_cache_free(daemon->natives);
	if (daemon->capture)
		capture_free(daemon->capture);
	sd_event_unref(daemon->event);
	if (daemon->workers)
		workers_free(daemon->workers);
	if (daemon->ledger)
		ledger_free(daemon->ledger);
	if (daemon->config)
		config_free(daemon->config);
}

static void on_target_ready(void *userdata, struct target *target)
{
	struct daemon *daemon = userdata;
	recorder_target_ready(daemon->recorder, target);
	server_target_ready(daemon->server, target);
}

static void on_target_gone(void *userdata, struct target *target)
{
	struct daemon *daemon = userdata;
	server_target_gone(daemon->server, target);
	recorder_target_gone(daemon->recorder, target);
}

/* The users share what is left of max-memory after the memory that the daemon needs anyway. */
static uint64_t shared_memory_bytes(const struct daemon *daemon)
{
	struct profiler_status status;
	profiler_read_status(daemon->profiler, &status);
	uint64_t ceiling = daemon->config->max_memory_bytes;
	uint64_t own = OWN_MEMORY_BYTES + status.bpf_bytes;
	if (own <= ceiling / 2)
		return ceiling - own;
	log_warning("the daemon needs %s by itself on this machine, and may exceed max-memory; "
		    "raise that to %s or more",
		    units_size(own).text, units_size(2 * own).text);
	return ceiling / 2;
}

static void apply_config(struct daemon *daemon)
{
	log_set_level(daemon->config->log_level);
	ledger_set_capacity(daemon->ledger, RESOURCE_MEMORY, shared_memory_bytes(daemon));
	ledger_set_capacity(daemon->ledger, RESOURCE_ELF_READERS, ELF_READERS_MAX);
	server_configure(daemon->server, &daemon->config->server);
	recorder_configure(daemon->recorder, &daemon->config->recorder);
	profiler_configure(daemon->profiler, &daemon->config->profiler);
}

static void on_reloaded(struct reloader *reloader, bool replaced)
{
	struct daemon *daemon = CONTAINER_OF(reloader, struct daemon, reloader);
	/* Also during shutdown, because the parts borrow from the config that is about to go. */
	if (replaced)
		apply_config(daemon);
	if (!daemon->stopping)
		notify_ready();
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
	struct daemon *daemon = userdata;
	if (daemon->stopping)
		return 0;
	notify_reloading();
	daemon->reloader.workers = daemon->workers;
	reloader_start(&daemon->reloader);
	return 0;
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
	((struct daemon *)userdata)->stopping = true;
	return 0;
}

static int on_jobs_done(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	workers_dispatch(userdata);
	return 0;
}

static int open_event_loop(struct daemon *daemon)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	int r;
	if ((r = sd_event_new(&daemon->event)) < 0 ||
	    (r = sd_event_add_signal(daemon->event, NULL, SIGTERM, on_stop, daemon)) < 0 ||
	    (r = sd_event_add_signal(daemon->event, NULL, SIGINT, on_stop, daemon)) < 0 ||
	    (r = sd_event_add_signal(daemon->event, NULL, SIGHUP, on_reload, daemon)) < 0 ||
	    (r = ledger_new(&daemon->ledger)) < 0 ||
	    (r = workers_new(&daemon->workers, MAX_WORKERS)) < 0 ||
	    (r = sd_event_add_io(daemon->event, NULL, workers_fd(daemon->workers), EPOLLIN,
				 on_jobs_done, daemon->workers)) < 0)
		return log_failure(r, "cannot set up the event loop: %s", strerror(-r));
	return 0;
}

static void tune_process(void)
{
	/* Each target needs a few descriptors, and each CPU needs one. */
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* With an arena for each worker, memory that one frees could not be reused by another. */
	mallopt(M_ARENA_MAX, 1);
	/* glibc would otherwise raise this threshold, and large freed blocks would stay. */
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
}

static int check_pids(const struct scope *scope)
{
	for (size_t i = 0; i < scope->n_pids; i++)
		if (kill(scope->pids[i], 0) == 0 || errno != ESRCH)
			return 0;
	if (scope->n_pids == 0 || scope->n_cgroups > 0)
		return 0;
	return log_failure(-ESRCH, "there is no process with pid %d; give --pid a running one",
			   scope->pids[0]);
}

static int start(struct daemon *daemon)
{
	const struct config *config = daemon->config;
	const struct profiler_listener listener = { on_target_ready, on_target_gone, daemon };
	log_set_level(config->log_level);
	tune_process();

	/* These log their own failures. No thread may start before the privileges are dropped. */
	int r;
	if ((r = privileges_check(kernel_symbols_are_on_stdin())) < 0 ||
	    (r = check_pids(&config->profiler.scope)) < 0 || (r = open_event_loop(daemon)) < 0 ||
	    (r = capture_new(&daemon->capture, config->wait_capture)) < 0 ||
	    (config->breakpoints &&
	     (r = capture_enable_breakpoints(daemon->capture, privileges_drop_ends_perf_events())) <
		     0) ||
	    (r = privileges_drop()) < 0 ||
	    (r = server_new(&daemon->server, daemon->event, daemon->workers, daemon->ledger,
			    config->runtime_dir)) < 0 ||
	    (r = recorder_new(&daemon->recorder, daemon->event, daemon->workers,
			      config->state_dir)) < 0)
		return r;
	if ((r = native_cache_new(&daemon->natives)) < 0 ||
	    (r = profiler_new(&daemon->profiler, daemon->event, daemon->workers, daemon->ledger,
			      daemon->capture, daemon->natives, &listener)) < 0 ||
	    (r = notify_start_watchdog(daemon->event)) < 0)
		return log_failure(r, "cannot start: %s", strerror(-r));

	server_set_sources(daemon->server, daemon->profiler, daemon->recorder);
	apply_config(daemon);
	log_info("version %s is listening in %s", NETTRACED_VERSION, config->runtime_dir);
	notify_ready();
	return 0;
}

static void shut_down(struct daemon *daemon)
{
	notify_stopping();
	server_shut_down(daemon->server);
	recorder_shut_down(daemon->recorder);
	profiler_shut_down(daemon->profiler);
	uint64_t deadline = clock_now() + SHUTDOWN_DEADLINE_NS;
	while (clock_now() < deadline &&
	       !(server_finished(daemon->server) && recorder_finished(daemon->recorder) &&
		 workers_idle(daemon->workers)))
		sd_event_run(daemon->event, 100 * NS_PER_MS / NS_PER_US);
}

int main(int argc, char **argv)
{
	_cleanup_(daemon_deinit) struct daemon daemon = {
		.reloader = { .argc = argc,
			      .argv = argv,
			      .config = &daemon.config,
			      .finished = on_reloaded },
	};
	log_use_journal(notify_stderr_is_journal());
	if (config_load(&daemon.config, argc, argv) < 0)
		return EXIT_FAILURE;
	if (!daemon.config)
		return EXIT_SUCCESS;

	int r = start(&daemon);
	if (r >= 0) {
		while (r >= 0 && !daemon.stopping) {
			r = sd_event_run(daemon.event, UINT64_MAX);
			server_note_turn(daemon.server);
		}
		if (r < 0)
			log_error("the event loop failed: %s", strerror(-r));
		shut_down(&daemon);
	}
	/* What a job still uses cannot be freed, and a hung one cannot be waited for. */
	if (daemon.workers && !workers_idle(daemon.workers))
		_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
