/* The text that a process can put in its /proc files: name, mapped paths, arguments and so on. */
#include "base/buffer.h"
#include "base/clock.h"
#include "daemon/process/labels.h"
#include "daemon/process/mappings.h"
#include "daemon/runtime/sampling_rate.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <sys/prctl.h>

/* The kernel puts the name in the midst of the fields that say who the process is. */
static void describe_self_as(const char *name)
{
	static struct process *self;
	static struct process_info truth;
	if (!self)
		assert(process_open(&self, getpid(), NULL) == 0 &&
		       process_describe(self, &truth) == 0);
	struct process_info info;
	assert(prctl(PR_SET_NAME, name) == 0 && process_describe(self, &info) == 0);
	assert(info.uid == truth.uid && info.gid == truth.gid &&
	       info.inner_pid == truth.inner_pid && info.start_ticks == truth.start_ticks &&
	       info.owner_may_trace == truth.owner_may_trace);
}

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

	assert(sampling_rate_parse(text, RATE_SYNTAX_HEXADECIMAL) <=
	       SAMPLING_RATE_MAX_MS * NS_PER_MS);
	assert(sampling_rate_parse(text, RATE_SYNTAX_DECIMAL) <= SAMPLING_RATE_MAX_MS * NS_PER_MS);
	describe_self_as(text);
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
	fuzz_seed_text(") \nUid:\t7 7 7\n");
}
