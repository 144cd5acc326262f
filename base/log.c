#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>

#define LINE_MAX_BYTES 2048

static atomic_int max_level = LOG_INFO;
static atomic_bool journal;
static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;

void log_set_level(int level)
{
	max_level = level;
}

void log_use_journal(bool enabled)
{
	journal = enabled;
}

/* Returns -1 to stay silent, else how many lines were held back before this one. */
static int admit(struct log_site *site)
{
	int n_held_back = 0;
	uint64_t now = clock_now();
	pthread_mutex_lock(&sites_lock);
	if (now >= site->window_start + LOG_WINDOW_SECONDS * NS_PER_SECOND) {
		n_held_back = MAX((int)site->n_in_window - LOG_BURST, 0);
		*site = (struct log_site){ .window_start = now };
	}
	if (++site->n_in_window > LOG_BURST)
		n_held_back = -1;
	pthread_mutex_unlock(&sites_lock);
	return n_held_back;
}

void log_write(struct log_site *site, int level, const char *format, ...)
{
	if (level > max_level)
		return;
	int saved_errno = errno;
	int n_held_back = admit(site);
	if (n_held_back < 0)
		return;

	char message[LINE_MAX_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	struct buffer line = { 0 };
	if (journal)
		buffer_printf(&line, "<%d>", level);
	else
		buffer_printf(&line, "%s: %s", program_invocation_short_name,
			      level == LOG_WARNING ? "warning: " : "");
	text_append_printable(&line, message);
	if (n_held_back > 0)
		buffer_printf(&line, " (%d similar lines were left out)", n_held_back);
	buffer_u8(&line, '\n');
	fputs(buffer_string(&line), stderr);
	buffer_deinit(&line);
	errno = saved_errno;
}
