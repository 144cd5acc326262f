/* Provider lists as typed, and the sampler's arguments. A refusal must give a reason. */
#include "proto/provider.h"
#include "proto/provider_sampler.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = strndup((const char *)data, size);
	_cleanup_(provider_list_deinit) struct provider_list list = { 0 };
	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	if ((provider_list_parse(&list, text, &problem) < 0) != (problem.size > 0))
		abort();
	buffer_clear(&problem);
	struct sampler_arguments arguments = { 0 };
	if (sampler_arguments_parse(&arguments, text, &problem) < 0
		    ? problem.size == 0
		    : arguments.interval_ns > SAMPLER_INTERVAL_MAX_NS)
		abort();
	return 0;
}

void fuzz_add_seeds(void)
{
	for (size_t i = 0; i < provider_n_builtin_presets; i++)
		fuzz_seed_text(provider_builtin_presets[i].providers);
	fuzz_seed_text(
		"{e13c0d23-ccbc-4e12-931b-d9cc2eee27e4}:GC+Type:5,A:*:Error:a=\"b,c\";d=e,a");
	fuzz_seed_text("interval=0.5;mode=cpu;frames=\"managed\";since=1h30m");
}
