/* Shorthands for reading and making JSON. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Follows a path such as "history.bytes". What is absent is NULL, "" or 0. */
json_t *field(const json_t *object, const char *path);
const char *field_text(const json_t *object, const char *path);
uint64_t field_count(const json_t *object, const char *path);
double field_number(const json_t *object, const char *path);
/* Of a time in seconds since 1970, in nanoseconds. */
uint64_t field_time(const json_t *object, const char *path);

/* These give null for "" and for 0. The text need not be UTF-8. */
json_t *json_text_or_null(const char *text);
json_t *json_count_or_null(uint64_t count);
/* Seconds since 1970, from nanoseconds. */
json_t *json_moment(uint64_t unix_ns);

typedef int json_order(const json_t *a, const json_t *b);

/* 0 or -ENOMEM. */
int json_sort(json_t *array, json_order *order);
