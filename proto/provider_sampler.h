/* The arguments of the SampleProfiler provider: interval, mode, frames, since and requests. */
#pragma once

#include "base/buffer.h"
#include "proto/sample.h"

#define SAMPLER_INTERVAL_MIN_NS UINT64_C(100000)
#define SAMPLER_INTERVAL_MAX_NS UINT64_C(2000000000)

/* Zero it before parsing. */
struct sampler_arguments {
	uint64_t interval_ns; /* 0: the daemon decides */
	enum mode mode;	      /* MODE_WALL unless the text says otherwise */
	bool managed_only;
	uint64_t since_ns; /* how much history to start with */
	bool lists_requests;
};

/* On -EINVAL, `problem` has the cause and the cure appended. */
int sampler_arguments_parse(struct sampler_arguments *arguments, const char *text,
			    struct buffer *problem);

/* "cpu" or "wall", and NULL for MODE_NONE. */
const char *mode_name(enum mode mode);
/* Ignores letter case. Any other word gives MODE_NONE. */
enum mode mode_named(const char *name);
