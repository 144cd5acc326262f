/*
 * Which pages may connect. A browser lets any page dial any address, loopback included, but it
 * always says in the Origin header where that page came from.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ORIGIN_MAX_BYTES 300

/* Without any values, it stands for the pages that are served from loopback. */
struct origins {
	const char *const *values;
	size_t count;
};

/* Whether it is http[s]://HOST[:PORT], at most with a slash after it. */
bool origin_is_valid(const char *text);
bool origins_allow(const struct origins *origins, const char *origin);
