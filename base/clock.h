/* Time is in nanoseconds, on CLOCK_MONOTONIC unless a name says otherwise. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

/* 0 once the time has come. */
static inline uint64_t clock_until(uint64_t time_ns)
{
	uint64_t now = clock_now();
	return time_ns > now ? time_ns - now : 0;
}
