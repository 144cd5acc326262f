/* Runtimes before .NET 11 do not publish their version, but each has it as text among its data. */
#pragma once

#include "daemon/runtime/runtime.h"

#define VERSION_TEXT_MAX 48

/* Sets the version in `info` if `text` starts with it. It may read VERSION_TEXT_MAX bytes. */
typedef bool version_parser(const char *text, struct runtime_info *info);

/* Tries `parse` at each byte, from the page of `from` down to `lowest`. -ENOENT if none fits. */
int version_search(const struct target_memory *memory, uint64_t lowest, uint64_t from,
		   version_parser *parse, struct runtime_info *info);
/* Reads up to four numbers with dots between them, and returns how many there were. */
size_t version_parse_numbers(const char *text, unsigned numbers[4], const char **rest);
void version_set(struct runtime_info *info, unsigned major, unsigned minor, unsigned patch);
