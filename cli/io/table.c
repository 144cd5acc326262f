#include "cli/io/table.h"

#include "base/text.h"
#include "cli/io/terminal.h"

#include <stdarg.h>

#define CELL_MAX_BYTES 2048
#define COLUMN_GAP 2

static size_t width_of(const char *text)
{
	size_t n_columns;
	text_fit_columns(text, SIZE_MAX, &n_columns);
	return n_columns;
}

void table_deinit(struct table *table)
{
	buffer_deinit(&table->cells);
}

void table_add(struct table *table, const char *format, ...)
{
	char text[CELL_MAX_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	size_t start = table->cells.size;
	text_append_printable(&table->cells, text);
	buffer_u8(&table->cells, 0);
	size_t *width = &table->widths[table->n_cells++ % table->n_columns];
	if (!table->cells.failed)
		*width = MAX(*width, width_of((char *)table->cells.bytes + start));
}

int table_print(const struct table *table, struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer out = { .failed = table->cells.failed };
	const char *cell = (const char *)table->cells.bytes;
	for (size_t i = 0; i < table->n_cells && !out.failed; i++, cell += strlen(cell) + 1) {
		size_t column = i % table->n_columns;
		if (column + 1 == table->n_columns)
			buffer_printf(&out, "%s\n", cell);
		else
			buffer_printf(&out, "%s%*s", cell,
				      (int)(table->widths[column] - width_of(cell)) + COLUMN_GAP,
				      "");
	}
	return terminal_print(&out, problem);
}
