/* What is known of one address in native code. */
#pragma once

#include "daemon/model/frame_table.h"
#include "daemon/model/runtime_work.h"
#include "daemon/native/cfi.h"

struct native_code {
	const struct function *function; /* never NULL; lives as long as the function table */
	const struct cfi_rule *rule;	 /* NULL if there is none; valid until the next call */
	uint64_t function_start;
	enum runtime_work work; /* as far as it can be told without symbols */
	bool has_symbol;
	bool is_watched;   /* its module is checked at the start of every batch */
	bool awaits_lines; /* a later batch may get a better location */
};
