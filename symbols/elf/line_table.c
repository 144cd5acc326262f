#include "symbols/elf/line_table.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cursor.h"

static bool arrays_are_valid(const struct line_table *table)
{
	const struct line_table_header *counts = &table->counts;
	for (uint32_t i = 0; i < counts->n_rows; i++)
		if (table->rows[i].scope > counts->n_scopes ||
		    (i > 0 && table->rows[i].address <= table->rows[i - 1].address))
			return false;
	for (uint32_t i = 0; i < counts->n_scopes; i++) {
		const struct line_scope *scope = &table->scopes[i];
		if (scope->caller > i ||
		    MAX(scope->file, scope->inlined_name) >= counts->texts_size)
			return false;
	}
	return counts->texts_size == 0 || table->texts[counts->texts_size - 1] == 0;
}

int line_table_parse(struct line_table *out, const void *bytes, size_t size)
{
	struct cursor cursor = cursor_over(bytes, size);
	const struct line_table_header *counts =
		(const void *)cursor_take(&cursor, sizeof(*counts));
	if (!counts)
		return -EBADMSG;
	struct line_table table = { .counts = *counts };
	table.rows = (const void *)cursor_take(&cursor, counts->n_rows * sizeof(*table.rows));
	table.scopes = (const void *)cursor_take(&cursor, counts->n_scopes * sizeof(*table.scopes));
	table.texts = (const void *)cursor_take(&cursor, counts->texts_size);
	if (cursor.failed || cursor.left > 0 || !arrays_are_valid(&table))
		return -EBADMSG;
	*out = table;
	return 0;
}

size_t line_table_find(const struct line_table *table, uint32_t address,
		       struct source_line lines[LINE_MAX_FRAMES])
{
	size_t n = ARRAY_COUNT_LEADING(table->counts.n_rows, i, table->rows[i].address <= address);
	if (n == 0)
		return 0;

	struct source_line nested[LINE_MAX_NESTING]; /* innermost first */
	size_t depth = 0;
	uint32_t line = table->rows[n - 1].line;
	for (uint32_t number = table->rows[n - 1].scope; number;) {
		if (depth == LINE_MAX_NESTING)
			return 0;
		const struct line_scope *scope = &table->scopes[number - 1];
		const char *file = table->texts + scope->file;
		nested[depth++] = (struct source_line){ table->texts + scope->inlined_name, file,
							file[0] ? line : 0 };
		line = scope->call_line;
		number = scope->caller;
	}

	/* A callee without a name ends the chain, so that no call seems to skip a function. */
	size_t count = 0;
	while (depth > 0 && count < LINE_MAX_FRAMES &&
	       (count == 0 || nested[depth - 1].inlined_name[0]))
		lines[count++] = nested[--depth];
	return count > 0 && lines[0].line ? count : 0;
}
