#include "daemon/runtime/mono/mono.h"

static int mono_new(struct runtime **out, const struct runtime_context *context,
		    const struct native_exporter *module, struct runtime_info *info)
{
	return runtime_explain(info, -EPROTONOSUPPORT,
			       "Mono is not supported, as it does not publish its threads' state; "
			       "run the program on CoreCLR");
}

const struct runtime_kind mono_kind = {
	.name = "Mono",
	.exports = { "mono_get_root_domain" },
	.create = mono_new,
};
