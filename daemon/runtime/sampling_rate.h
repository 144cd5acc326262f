/* DOTNET_EventPipeThreadSamplingRate, which is in milliseconds, read as each runtime reads it. */
#pragma once

#include "daemon/process/process.h"

#define SAMPLING_RATE_MAX_MS 2000

enum rate_syntax {
	RATE_SYNTAX_CORECLR,	/* hexadecimal, up to the first character that is not */
	RATE_SYNTAX_NATIVE_AOT, /* decimal digits and nothing else */
};

/* In nanoseconds, clamped; 0 for a value that the runtime would ignore. */
uint64_t sampling_rate_parse(const char *text, enum rate_syntax syntax);
/* 0 if it is unset. */
uint64_t sampling_rate_read(const struct process *process, enum rate_syntax syntax);
