/* Each test program defines unit_add_tests(); runner.c supplies main(). */
#pragma once

#include <check.h>
#include <stdint.h>

void unit_add_tests(TCase *tests);
/* Optional: slow tests, which run only if the program is given --full. */
__attribute__((weak)) void unit_add_full_tests(TCase *tests);

/* A repeatable generator (splitmix64) for seeded property tests. */
static inline uint64_t unit_random(uint64_t *seed)
{
	uint64_t z = (*seed += 0x9e3779b97f4a7c15);
	z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
	z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
	return z ^ (z >> 31);
}
