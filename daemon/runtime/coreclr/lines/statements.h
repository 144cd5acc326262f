/*
 * Compares a method's bounds with its IL, to learn what the statement at each bound calls.
 *
 * The runtime keeps no record of what it inlined where. But if a statement can call only one
 * method, and the stack shows it calling another, then the first was inlined.
 */
#pragma once

#include "daemon/runtime/coreclr/lines/bounds.h"
#include "symbols/metadata/il.h"

struct statement {
	uint32_t callee; /* the token of the only method that it can call, or 0 */
	bool is_virtual; /* it does so with callvirt */
	bool is_in_handler;
};

/*
 * Fills in one statement for each bound. Fails if a bound is not at an instruction, which shows
 * that the code was compiled from other IL, as after a profiler has rewritten it.
 */
int statements_find(const struct il_body *body, const struct bound *bounds, size_t count,
		    struct statement *out);
/* Takes the whole method as one statement. `*offset` is that of its call, if it has a callee. */
struct statement statement_of_method(const struct il_body *body, uint32_t *offset);
