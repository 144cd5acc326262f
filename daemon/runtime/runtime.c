#include "daemon/runtime/runtime.h"

#include <stdarg.h>

int runtime_explain(struct runtime_info *info, int result, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(info->reason, sizeof(info->reason), format, arguments);
	va_end(arguments);
	return result;
}

void runtime_free(struct runtime *runtime)
{
	if (runtime)
		runtime->kind->free(runtime);
}

const struct function *stub_function(struct frame_table *functions, const char *name)
{
	return function_intern(
		functions,
		&(struct function){ .kind = FRAME_NATIVE, .module = "stubs", .name = name });
}
