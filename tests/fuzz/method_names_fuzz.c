/* The first byte picks a runtime, and the rest damages its structures and the image behind them. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/names_fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct names_fixture fixture;
	if (size == 0)
		return 0;
	unsigned major = 8 + data[0] % 3;
	fixture_init(&fixture, major);
	fixture_damage(&fixture, FIXTURE_START, FIXTURE_SPARE, data + 1, size - 1);

	_cleanup_(frame_table_deinit) struct frame_table functions = { 0 };
	_cleanup_(clr_names_freep) struct clr_names *names = NULL;
	if (clr_names_new(&names, &fixture.memory, &fixture.layout, NULL, &functions) < 0)
		abort();
	struct clr_method method;
	clr_names_method(names, FIXTURE_ADD, &method);
	clr_names_method(names, FIXTURE_DYNAMIC, &method);
	for (enum fixture_code code = 0; code < N_FIXTURE_CODES; code++) {
		struct ready_to_run_location location = fixture_location(code);
		clr_names_ready_to_run(names, &location, &method);
	}
	return 0;
}

void fuzz_add_seeds(void)
{
	for (uint8_t runtime = 0; runtime < 3; runtime++)
		fuzz_seed(&runtime, 1);
}
