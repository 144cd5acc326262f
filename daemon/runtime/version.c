#include "daemon/runtime/version.h"

#include <string.h>

#define CHUNK_BYTES 4096
#define TEXT_MAX 48
#define SEARCH_BYTES (2 << 20)
#define FIRST_NATIVE_AOT_MAJOR 7

typedef bool version_parser(const char *text, struct runtime_info *info);

/* Reads up to four numbers with dots between, and returns how many there were. */
static size_t parse_numbers(const char *text, unsigned numbers[4], const char **rest)
{
	for (size_t count = 0;; text++) {
		size_t n_digits = strspn(text, "0123456789");
		if (n_digits == 0 || n_digits > 6)
			return 0;
		numbers[count++] = (unsigned)strtoul(text, NULL, 10);
		*rest = text += n_digits;
		if (count == 4 || *text != '.')
			return count;
	}
}

static bool set_version(struct runtime_info *info, unsigned major, unsigned minor, unsigned patch)
{
	info->major = major;
	snprintf(info->version, sizeof(info->version), "%u.%u.%u", major, minor, patch);
	return true;
}

/* "@(#)Version 10.0.1226.42308" is patch 12, built in '26. .NET Core 3.1 said 4.700. */
static bool parse_coreclr(const char *text, struct runtime_info *info)
{
	static const char prefix[] = "@(#)Version ";
	unsigned numbers[4];

	if (text[0] != prefix[0] || strncmp(text, prefix, strlen(prefix)) != 0 ||
	    parse_numbers(text + strlen(prefix), numbers, &text) != 4)
		return false;
	if (numbers[0] != 4)
		return set_version(info, numbers[0], numbers[1], numbers[2] / 100);
	info->major = 3;
	snprintf(info->version, sizeof(info->version), "3 or older");
	return true;
}

/* A whole C string such as "10.0.12". */
static bool parse_native_aot(const char *text, struct runtime_info *info)
{
	unsigned numbers[4];
	return !text[0] && text[1] && parse_numbers(text + 1, numbers, &text) == 3 && !*text &&
	       numbers[0] >= FIRST_NATIVE_AOT_MAJOR && numbers[1] == 0 &&
	       set_version(info, numbers[0], numbers[1], numbers[2]);
}

static int search_down(const struct target_memory *memory, uint64_t lowest, uint64_t from,
		       version_parser *parse, struct runtime_info *info)
{
	char text[CHUNK_BYTES + TEXT_MAX + 1] = { 0 };
	uint64_t chunk = from - from % CHUNK_BYTES;

	for (size_t n = 0; n < SEARCH_BYTES && chunk >= lowest; n += CHUNK_BYTES) {
		memcpy(text + CHUNK_BYTES, text, TEXT_MAX);
		if (memory_read(memory, chunk, text, CHUNK_BYTES) == 0)
			for (size_t i = 0; i < CHUNK_BYTES; i++)
				if (parse(text + i, info))
					return 0;
		chunk -= CHUNK_BYTES;
	}
	return -ENOENT;
}

int version_read_coreclr(const struct target_memory *memory, uint64_t module_start, uint64_t near,
			 struct runtime_info *info)
{
	return search_down(memory, module_start, near, parse_coreclr, info);
}

int version_read_native_aot(const struct target_memory *memory, uint64_t module_start,
			    uint64_t near, struct runtime_info *info)
{
	return search_down(memory, module_start, near, parse_native_aot, info);
}
