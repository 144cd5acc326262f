#include "daemon/native/tables.h"

#include "base/array.h"
#include "base/cursor.h"

#define MAX_ROWS_IN_FUNCTION 8192

static bool header_is_valid(const struct tables_header *header)
{
	return header->build_id_size <= TABLES_MAX_BUILD_ID &&
	       header->n_rules <= TABLES_MAX_RULES && header->code.count <= TABLES_MAX_SEGMENTS &&
	       header->n_work <= TABLES_MAX_WORK &&
	       memchr(header->debug_link, 0, sizeof(header->debug_link)) &&
	       !strchr(header->debug_link, '/');
}

static bool arrays_are_valid(const struct tables *tables)
{
	const struct tables_header *header = tables->header;
	for (uint32_t i = 0; i < header->n_work; i++)
		if (header->work[i].kind >= N_RUNTIME_WORK)
			return false;
	for (uint32_t i = 0; i < header->n_rules; i++)
		if (!cfi_rule_is_valid(&tables->rules[i]))
			return false;
	for (uint32_t i = 0; i < header->n_rows; i++)
		if ((tables->rows[i] & TABLES_MAX_RULES) > header->n_rules ||
		    (i > 0 && tables->row_addresses[i] <= tables->row_addresses[i - 1]))
			return false;
	for (uint32_t i = 0; i < header->n_symbols; i++)
		if (tables->symbols[i].name >= header->names_size ||
		    (i > 0 && tables->symbols[i].address <= tables->symbols[i - 1].address))
			return false;
	return header->names_size == 0 || tables->names[header->names_size - 1] == 0;
}

static const void *take_array(struct cursor *cursor, size_t count, size_t item_size)
{
	return cursor_take(cursor, count * item_size);
}

int tables_parse(struct tables *tables, const void *bytes, size_t size)
{
	struct cursor cursor = cursor_over(bytes, size);
	const struct tables_header *header = take_array(&cursor, 1, sizeof(*header));
	if (!header || !header_is_valid(header))
		return -EBADMSG;

	tables->header = header;
	tables->rules = take_array(&cursor, header->n_rules, sizeof(*tables->rules));
	tables->symbols = take_array(&cursor, header->n_symbols, sizeof(*tables->symbols));
	tables->row_addresses = take_array(&cursor, header->n_rows, sizeof(uint32_t));
	tables->rows = take_array(&cursor, header->n_rows, sizeof(uint16_t));
	tables->names = take_array(&cursor, header->names_size, 1);
	return !cursor.failed && cursor.left == 0 && arrays_are_valid(tables) ? 0 : -EBADMSG;
}

void tables_print_build_id(const struct tables_header *header, char text[TABLES_BUILD_ID_TEXT])
{
	text[0] = 0;
	for (size_t i = 0; i < header->build_id_size; i++)
		snprintf(text + 2 * i, 3, "%02x", header->build_id[i]);
}

const struct cfi_rule *tables_find_rule(const struct tables *tables, uint32_t address,
					uint32_t *function_start)
{
	*function_start = 0;
	size_t n =
		ARRAY_COUNT_LEADING(tables->header->n_rows, i, tables->row_addresses[i] <= address);
	if (n == 0)
		return NULL;

	size_t first = n - 1;
	while (first > 0 && n - first < MAX_ROWS_IN_FUNCTION &&
	       !(tables->rows[first] & ROW_STARTS_FUNCTION))
		first--;
	*function_start = tables->row_addresses[first];
	unsigned number = tables->rows[n - 1] & TABLES_MAX_RULES;
	return number ? &tables->rules[number - 1] : NULL;
}

const struct function_symbol *tables_find_symbol(const struct tables *tables, uint32_t address,
						 uint32_t function_start)
{
	return function_symbol_find(tables->symbols, tables->header->n_symbols, address,
				    function_start);
}

enum runtime_work tables_find_work(const struct tables *tables, uint32_t address)
{
	for (uint32_t i = 0; i < tables->header->n_work; i++)
		if (address - tables->header->work[i].address < tables->header->work[i].size)
			return (enum runtime_work)tables->header->work[i].kind;
	return WORK_NONE;
}

int code_segments_find_base(const struct code_segments *code, uint64_t start, uint64_t offset,
			    uint64_t size, uint64_t *base)
{
	for (uint32_t i = 0; i < MIN(code->count, TABLES_MAX_SEGMENTS); i++) {
		uint64_t segment_offset = code->items[i].offset;
		if (offset < segment_offset + code->items[i].size &&
		    segment_offset < offset + size) {
			*base = start - offset + segment_offset - code->items[i].address;
			return 0;
		}
	}
	return -ENOEXEC;
}
