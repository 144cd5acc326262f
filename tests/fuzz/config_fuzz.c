/* Any text is refused with a message, or gives settings that can be printed. */
#include "base/log.h"
#include "daemon/config/config.h"
#include "daemon/config/file.h"
#include "daemon/config/options.h"
#include "tests/fuzz/fuzz.h"

void fuzz_add_seeds(void)
{
	static const char *const values[] = { "1.5 s", "2GB", "5%", "on", "'/a b', c # d" };
	for (size_t i = 0; i < n_options * ARRAY_SIZE(values); i++) {
		char line[128];
		snprintf(line, sizeof(line), "%s = %s\r\n", options[i % n_options].name,
			 values[i / n_options]);
		fuzz_seed_text(line);
	}
	fuzz_seed_text(
		"\xef\xbb\xbf[daemon]\ngroup=0\n[profile p]\ndescription=d\nproviders=A:1:5:a=b\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	log_set_level(LOG_ERR);
	_cleanup_(config_freep) struct config *config = NULL;
	if (config_new(&config) < 0)
		return 0;

	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	if (config_file_parse(config, "f", (const char *)data, size, &text) == 0)
		config_write(config, &text);
	if (text.size <= strlen("f:1: "))
		abort();
	return 0;
}
