#include "daemon/config/reloader.h"

#include "base/log.h"

static void read_config(struct job *job)
{
	struct reloader *reloader = CONTAINER_OF(job, struct reloader, job);
	config_reload(&reloader->fresh, *reloader->config, reloader->argc, reloader->argv,
		      &reloader->outcome);
}

static void replace_config(struct job *job)
{
	struct reloader *reloader = CONTAINER_OF(job, struct reloader, job);
	_cleanup_(config_freep) struct config *old = NULL;
	if (reloader->fresh) {
		old = *reloader->config;
		*reloader->config = TAKE_PTR(reloader->fresh);
	}
	log_at(old ? LOG_INFO : LOG_ERR, "%s", buffer_string(&reloader->outcome));
	buffer_deinit(&reloader->outcome);
	reloader->running = false;
	reloader->finished(reloader, old != NULL);
	if (TAKE(reloader->wanted_again, false))
		reloader_start(reloader);
}

void reloader_start(struct reloader *reloader)
{
	if (reloader->running) {
		log_info(
			"an earlier reload is still reading the file or looking up users; this one "
			"follows it");
		reloader->wanted_again = true;
		return;
	}
	reloader->running = true;
	reloader->job = (struct job){ .run = read_config, .done = replace_config };
	workers_submit(reloader->workers, &reloader->job);
}
