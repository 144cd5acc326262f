#include "daemon/server/listener.h"

#include "base/log.h"
#include "base/timer.h"

#include <string.h>
#include <sys/socket.h>

#define PAUSE_NS (250 * NS_PER_MS)

struct listener {
	sd_event *event;
	listener_accept *on_accept;
	void *userdata;
	int fd;
	sd_event_source *io, *resume;
};

DEFINE_CLEANUP(struct listener *, listener_free)

static int on_resume(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct listener *listener = userdata;
	return sd_event_source_set_enabled(listener->io, SD_EVENT_ON);
}

static int on_client(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct listener *listener = userdata;
	int client = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (client >= 0) {
		listener->on_accept(listener->userdata, client);
		return 0;
	}
	if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
		return 0;
	log_warning("cannot accept a client: %s; it waits until others leave. If this lasts, raise "
		    "the limit on open files (LimitNOFILE=)",
		    strerror(errno));
	if (timer_start(listener->event, &listener->resume, PAUSE_NS, on_resume, listener) >= 0)
		sd_event_source_set_enabled(listener->io, SD_EVENT_OFF);
	return 0;
}

int listener_new(struct listener **out, sd_event *event, int fd, listener_accept *on_accept,
		 void *userdata)
{
	_cleanup_(listener_freep) struct listener *listener = malloc(sizeof(*listener));
	if (!listener) {
		close(fd);
		return -ENOMEM;
	}
	*listener = (struct listener){ event, on_accept, userdata, .fd = fd };
	int r = sd_event_add_io(event, &listener->io, fd, EPOLLIN, on_client, listener);
	if (r < 0)
		return r;
	*out = TAKE_PTR(listener);
	return 0;
}

void listener_free(struct listener *listener)
{
	if (!listener)
		return;
	sd_event_source_disable_unref(listener->io);
	sd_event_source_disable_unref(listener->resume);
	close(listener->fd);
	free(listener);
}
