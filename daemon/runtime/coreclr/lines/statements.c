#include "daemon/runtime/coreclr/lines/statements.h"

#include "base/array.h"

/* What the IL from one offset that a bound names up to the next such offset does. */
struct stretch {
	uint32_t start, call_offset;
	struct il_instruction call;
	bool may_call, may_call_others, ends_in_store;
};

static void add_instruction(struct stretch *stretch, struct cursor *code, uint32_t offset)
{
	struct il_instruction instruction = il_next(code);
	stretch->ends_in_store = instruction.kind == IL_STORE_LOCAL;
	if (instruction.kind == IL_PLAIN || instruction.kind == IL_STORE_LOCAL)
		return;
	stretch->may_call_others |=
		TAKE(stretch->may_call, true) ||
		(instruction.kind != IL_CALL && instruction.kind != IL_VIRTUAL_CALL);
	stretch->call = instruction;
	stretch->call_offset = offset;
}

/* False unless an instruction starts exactly at `end`, or the code ends there. */
static bool scan(const struct il_body *body, struct cursor *code, uint32_t end,
		 struct stretch *stretch)
{
	while (code->left > 0 && body->code.size - code->left < end)
		add_instruction(stretch, code, body->code.size - code->left);
	return !code->failed && body->code.size - code->left == end;
}

static struct statement describe(const struct il_body *body, const struct stretch *stretch,
				 uint32_t offset)
{
	return (struct statement){
		.callee = stretch->may_call_others ? 0 : stretch->call.token,
		.is_virtual = stretch->call.kind == IL_VIRTUAL_CALL,
		.is_in_handler = il_is_in_handler(body, offset),
	};
}

static int compare_starts(const void *a, const void *b)
{
	uint32_t first = ((const struct stretch *)a)->start,
		 second = ((const struct stretch *)b)->start;
	return (first > second) - (first < second);
}

/* The first stretch starts at 0, and no two start at the same offset. Returns their number. */
static size_t list_stretches(const struct bound *bounds, size_t count, struct stretch *stretches)
{
	size_t n_listed = 1, n_distinct = 1;
	for (size_t i = 0; i < count; i++)
		if (bounds[i].il_offset != BOUND_NO_IL)
			stretches[n_listed++].start = bounds[i].il_offset;
	qsort(stretches, n_listed, sizeof(*stretches), compare_starts);
	for (size_t i = 1; i < n_listed; i++)
		if (stretches[i].start != stretches[n_distinct - 1].start)
			stretches[n_distinct++] = stretches[i];
	return n_distinct;
}

int statements_find(const struct il_body *body, const struct bound *bounds, size_t count,
		    struct statement *out)
{
	_cleanup_free_ struct stretch *stretches = calloc(count + 1, sizeof(*stretches));
	if (!stretches)
		return -ENOMEM;
	size_t n = list_stretches(bounds, count, stretches);
	struct cursor code = cursor_over(body->code.bytes, body->code.size);

	for (size_t i = 0; i < n; i++) {
		if (!scan(body, &code, i + 1 < n ? stretches[i + 1].start : body->code.size,
			  &stretches[i]))
			return -EBADMSG;
		/* The JIT may compute a local as late as the next statement, which uses it. */
		if (i > 0 && stretches[i - 1].ends_in_store && stretches[i - 1].may_call)
			stretches[i].may_call_others = true;
	}
	for (size_t i = 0; i < count; i++) {
		uint32_t offset = bounds[i].il_offset;
		size_t index = ARRAY_COUNT_LEADING(n, j, stretches[j].start < offset);
		out[i] = index < n ? describe(body, &stretches[index], offset)
				   : (struct statement){ 0 };
	}
	return 0;
}

struct statement statement_of_method(const struct il_body *body, uint32_t *offset)
{
	struct cursor code = cursor_over(body->code.bytes, body->code.size);
	struct stretch whole = { 0 };
	if (!scan(body, &code, body->code.size, &whole))
		return (struct statement){ 0 };
	*offset = whole.call_offset;
	return describe(body, &whole, whole.call_offset);
}
