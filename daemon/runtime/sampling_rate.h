/* DOTNET_EventPipeThreadSamplingRate, which is in milliseconds, read as each runtime reads it. */
#pragma once

#include "daemon/process/process.h"

#define SAMPLING_RATE_MAX_MS 2000

enum rate_syntax {
	RATE_SYNTAX_HEXADECIMAL, /* up to the first other character; COMPlus_ is a prefix too */
	RATE_SYNTAX_DECIMAL,	 /* digits and nothing else */
};

/* In nanoseconds, clamped; 0 for a value that the runtime would ignore. */
uint64_t sampling_rate_parse(const char *text, enum rate_syntax syntax);
/* 0 if it is unset. */
uint64_t sampling_rate_read(const struct process *process, enum rate_syntax syntax);
