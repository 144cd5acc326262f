#include "daemon/runtime/sampling_rate.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <string.h>

#define VALUE_MAX 256
#define DECIMAL_MAX_DIGITS 16

uint64_t sampling_rate_parse(const char *text, enum rate_syntax syntax)
{
	uint64_t ms;

	if (syntax == RATE_SYNTAX_DECIMAL) {
		size_t n_digits = strspn(text, "0123456789");
		ms = text[n_digits] || n_digits > DECIMAL_MAX_DIGITS ? 0 : strtoull(text, NULL, 10);
	} else {
		ms = strtoull(text, NULL, 16);
		if (ms > UINT32_MAX && text[strspn(text, " \t")] != '-')
			ms = 0;
	}
	return MIN(ms, SAMPLING_RATE_MAX_MS) * NS_PER_MS;
}

uint64_t sampling_rate_read(const struct process *process, enum rate_syntax syntax)
{
	char value[VALUE_MAX];

	int r = process_getenv(process, "DOTNET_EventPipeThreadSamplingRate", value, sizeof(value));
	if (r == -ENOENT && syntax == RATE_SYNTAX_HEXADECIMAL)
		r = process_getenv(process, "COMPlus_EventPipeThreadSamplingRate", value,
				   sizeof(value));
	return r < 0 ? 0 : sampling_rate_parse(value, syntax);
}
