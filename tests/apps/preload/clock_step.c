/*
 * Preloaded, it shifts the time of day for one program, and leaves the machine's clock alone. The
 * file that $CLOCK_STEP_FILE names holds the shift in seconds, as 8 bytes, and may change any time.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *shift;
static int (*real_clock_gettime)(clockid_t clock, struct timespec *time);

__attribute__((constructor)) static void map_shift(void)
{
	const char *path = getenv("CLOCK_STEP_FILE");
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0)
		return;
	void *mapped = mmap(NULL, sizeof(*shift), PROT_READ, MAP_SHARED, fd, 0);
	shift = mapped == MAP_FAILED ? NULL : mapped;
	close(fd);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!real_clock_gettime)
		real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	int r = real_clock_gettime(clock, time);
	if (r == 0 && clock == CLOCK_REALTIME && shift)
		time->tv_sec += *shift;
	return r;
}
