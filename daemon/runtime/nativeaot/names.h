/* The managed function that a symbol of a NativeAOT program stands for. */
#pragma once

#include "daemon/model/frame_table.h"
#include "symbols/elf/aot_names.h"

/* NULL unless aot_name_parse() takes the symbol. */
static inline const struct function *aot_function(struct frame_table *functions,
						  const char *program, const char *symbol)
{
	_cleanup_(aot_name_deinit) struct aot_name name = { 0 };
	return aot_name_parse(&name, program, symbol) ? function_intern(functions, &name.function)
						      : NULL;
}
