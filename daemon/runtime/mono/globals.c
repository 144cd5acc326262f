#include "daemon/runtime/mono/globals.h"

#include "daemon/runtime/mono/layout.h"
#include "daemon/runtime/version.h"
#include "symbols/metadata/reader.h"

#define SHORT_FUNCTION_BYTES 48
#define LONG_FUNCTION_BYTES 256
#define MAX_REFERENCES 32

/* What a function loads or takes the address of, in the order of its code. */
struct references {
	size_t count;
	struct reference {
		uint64_t from, to;
	} items[MAX_REFERENCES];
};

static void add_reference(void *userdata, uint64_t from, uint64_t to)
{
	struct references *found = userdata;
	if (found->count == MAX_REFERENCES)
		return;
	size_t i = found->count++;
	for (; i > 0 && found->items[i - 1].from > from; i--)
		found->items[i] = found->items[i - 1];
	found->items[i] = (struct reference){ from, to };
}

static struct references list_references(const struct target_memory *memory, uint64_t function,
					 size_t size)
{
	struct references found = { 0 };
	uint8_t code[LONG_FUNCTION_BYTES];

	if (function && memory_read(memory, function, code, size) == 0) {
		code_visit_references(code, size, function, REFERENCE_LOAD, add_reference, &found);
		code_visit_references(code, size, function, REFERENCE_ADDRESS, add_reference,
				      &found);
	}
	return found;
}

/* 0 if it cannot be read, which no variable here may be. */
static uint64_t value_at(const struct target_memory *memory, uint64_t address, size_t size)
{
	return reader_number(&(struct reader){ .memory = memory }, address, size);
}

int mono_check_version(const struct target_memory *memory, const struct native_exporter *module,
		       struct runtime_info *info)
{
	struct references texts = list_references(memory, module->addresses[MONO_GET_BUILD_INFO],
						  SHORT_FUNCTION_BYTES);
	for (size_t i = 0; i < texts.count; i++) {
		char text[sizeof(info->version)] = { 0 };
		unsigned numbers[4];
		const char *rest;
		if (memory_read(memory, texts.items[i].to, text, sizeof(text) - 1) < 0 ||
		    version_parse_numbers(text, numbers, &rest) < 3 || *rest)
			continue;
		info->major = numbers[0];
		snprintf(info->version, sizeof(info->version), "%s", text);
		if (numbers[0] == MONO_MAJOR && numbers[1] >= MONO_OLDEST_MINOR &&
		    numbers[1] <= MONO_NEWEST_MINOR)
			return (int)numbers[1];
		break;
	}
	return runtime_explain(
		info, -EPROTONOSUPPORT,
		"%s%s is not supported; run it on Mono %d.%d to %d.%d, or on CoreCLR",
		info->version[0] ? "Mono " : "a Mono that does not give its version", info->version,
		MONO_MAJOR, MONO_OLDEST_MINOR, MONO_MAJOR, MONO_NEWEST_MINOR);
}

/* The list starts with the root domain. Its size, a power of two, is tested just before. */
static bool find_domain_list(struct mono_globals *globals, const struct target_memory *memory,
			     uint64_t function)
{
	struct references used = list_references(memory, function, LONG_FUNCTION_BYTES);
	for (size_t i = 0; i < used.count && !globals->domain_list; i++) {
		uint64_t variable = used.items[i].to, size = value_at(memory, variable, 2);
		if (value_at(memory, value_at(memory, variable, 8), 8) == globals->root_domain)
			globals->domain_list = variable;
		else if (size >= 2 && powerof2(size))
			globals->domain_list_size = variable;
	}
	return globals->domain_list && globals->domain_list_size;
}

static uint64_t read_first_variable(const struct target_memory *memory, uint64_t function,
				    size_t size)
{
	struct references used = list_references(memory, function, SHORT_FUNCTION_BYTES);
	return used.count > 0 ? value_at(memory, used.items[0].to, size) : 0;
}

int mono_globals_find(struct mono_globals *out, const struct target_memory *memory,
		      const uint64_t exports[N_MONO_EXPORTS], struct runtime_info *info)
{
	struct mono_globals globals = {
		.root_domain = read_first_variable(memory, exports[MONO_GET_ROOT_DOMAIN], 8),
		.suspension = read_first_variable(memory, exports[MONO_LEAVE_SAFE_REGION], 1),
		.interprets = value_at(memory, exports[MONO_USES_INTERPRETER], 4),
	};
	if (!globals.root_domain)
		return runtime_explain(info, -EAGAIN, RUNTIME_NOT_STARTED);
	if (!find_domain_list(&globals, memory, exports[MONO_GET_DOMAIN_BY_ID]))
		return runtime_explain(info, -EAGAIN, "its list of domains cannot be found");
	if (globals.suspension < MONO_PREEMPTIVE || globals.suspension > MONO_HYBRID)
		return runtime_explain(info, -EAGAIN, "how it suspends threads cannot be read");
	*out = globals;
	return 0;
}
