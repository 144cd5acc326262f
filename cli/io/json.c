#include "cli/io/json.h"

#include "base/clock.h"
#include "base/text.h"

#define MAX_TIME_NS 1e19

json_t *field(const json_t *object, const char *path)
{
	for (;; path++) {
		size_t length = strcspn(path, ".");
		json_t *value = json_object_getn(object, path, length);
		path += length;
		if (!*path)
			return json_is_null(value) ? NULL : value;
		object = value;
	}
}

const char *field_text(const json_t *object, const char *path)
{
	return json_string_value(field(object, path)) ?: "";
}

uint64_t field_count(const json_t *object, const char *path)
{
	return (uint64_t)json_integer_value(field(object, path));
}

double field_number(const json_t *object, const char *path)
{
	return json_number_value(field(object, path));
}

json_t *json_text_or_null(const char *text)
{
	_cleanup_(buffer_deinit) struct buffer valid = { 0 };
	text_append_valid(&valid, text);
	return *text ? json_string(buffer_string(&valid)) : json_null();
}

json_t *json_count_or_null(uint64_t count)
{
	return count ? json_integer((json_int_t)count) : json_null();
}

uint64_t field_time(const json_t *object, const char *path)
{
	return (uint64_t)MIN(MAX(field_number(object, path) * NS_PER_SECOND, 0), MAX_TIME_NS);
}

json_t *json_moment(uint64_t unix_ns)
{
	return json_real((double)unix_ns / NS_PER_SECOND);
}

static int compare_items(const void *left, const void *right, void *order)
{
	json_t *const *a = left, *const *b = right;
	return (*(json_order **)order)(*a, *b);
}

int json_sort(json_t *array, json_order *order)
{
	size_t count = json_array_size(array);
	_cleanup_free_ json_t **items = calloc(count + 1, sizeof(json_t *));
	if (!items)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		items[i] = json_incref(json_array_get(array, i));
	qsort_r(items, count, sizeof(json_t *), compare_items, &order);
	for (size_t i = 0; i < count; i++)
		json_array_set_new(array, i, items[i]);
	return 0;
}
