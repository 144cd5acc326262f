/* The text that a process can put in its /proc files: mapped paths, arguments and cgroups. */
#include "base/buffer.h"
#include "daemon/target/labels.h"
#include "daemon/target/mappings.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = calloc(1, size + 1);
	memcpy(text, data, size);

	struct process_info info = { 0 };
	labels_from_arguments(&info, text, size);
	labels_from_cgroups(&info, text);
	labels_from_pod_folder(&info, text);
	assert(!strchr(info.name, '/') && !strchr(info.unit, '/'));
	assert(strlen(info.container_id) % 64 == 0);

	struct mapping mapping;
	if (mapping_parse(text, &mapping) == 0)
		assert(mapping.start < mapping.end && !strchr(mapping.path, '\n'));
	return 0;
}

void fuzz_add_seeds(void)
{
	static const char arguments[] = "/usr/bin/dotnet\0exec\0/srv/Shop.dll\0--port\0";
	fuzz_seed(arguments, sizeof(arguments) - 1);
	fuzz_seed_text("7f0000-7f1000 r-xp 00002000 fe:01 1234    /usr/lib/libc.so.6 (deleted)\n");
	fuzz_seed_text(
		"0::/kubepods.slice/kubepods-pod01234567_89ab_cdef_0123_456789abcdef.slice/"
		"crio-0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef.scope");
	fuzz_seed_text("shop_web-0_");
}
