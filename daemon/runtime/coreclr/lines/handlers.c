#include "daemon/runtime/coreclr/lines/handlers.h"

#include <fnmatch.h>

#define RESOLVER_SEARCHED_WORDS 3
#define ARRAY_FIRST_ELEMENT 16

static const char *const caller_signatures[] = {
	"*Closure,class System.Object,class Microsoft.AspNetCore.Http.HttpContext*",
	"*Closure,*class Microsoft.AspNetCore.Http.EndpointFilterInvocationContext)",
	"*Closure,class System.Object,class System.Object\\[])",
};

/* What ASP.NET Core calls in the application to make a handler's arguments. */
static const char *const binder_names[] = { "*TryParse", "*BindAsync", ".ctor", "set_*" };

static bool matches_any(const char *const *patterns, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], text, 0) == 0)
			return true;
	return false;
}

bool handler_may_be_called_by(const struct clr_method *method)
{
	return method->dynamic && !strcmp(method->function->name, COMPILED_EXPRESSION_NAME) &&
	       matches_any(caller_signatures, ARRAY_SIZE(caller_signatures),
			   method->function->signature);
}

/*
 * No descriptor has this path. After its name, a DynamicMethodDesc points to its resolver. That
 * points back, and one of its next words is a handle of the managed resolver, which has the scope.
 */
static uint64_t find_scope(struct lookup *lookup, uint64_t method)
{
	struct reader *reader = &lookup->reader;
	struct {
		uint64_t virtual_functions, method, words[RESOLVER_SEARCHED_WORDS];
	} resolver;

	reader_bytes(
		reader,
		reader_u64(reader, method + lookup->layout->dynamic_method_name + sizeof(uint64_t)),
		&resolver, sizeof(resolver));
	for (size_t i = 0; resolver.method == method && i < RESOLVER_SEARCHED_WORDS; i++) {
		struct lookup attempt = *lookup;
		uint64_t object = reader_u64(&attempt.reader, resolver.words[i]);
		uint64_t scope = object_read_field(&attempt, object, "m_scope");
		if (!attempt.reader.error)
			return scope;
	}
	reader_fail(reader, -ESTALE);
	return 0;
}

/* Returns the MethodDesc that an entry of the token table stands for, or 0 for anything else. */
static uint64_t read_token(struct lookup *lookup, uint64_t object)
{
	struct reader *reader = &lookup->reader;
	struct type type;

	object_read_type(lookup, object, &type);
	const struct metadata *metadata = &type.module.metadata;
	if (type.row == 0) /* an array */
		return 0;
	uint32_t name =
		metadata_cell(reader, metadata, METADATA_TYPE_DEF, type.row, TYPE_COLUMN_NAME);
	const char *field =
		metadata_string_is(reader, metadata, name, "RuntimeMethodHandle") ? "m_value"
		: metadata_string_is(reader, metadata, name, "GenericMethodInfo") ? "m_methodHandle"
										  : NULL;
	return field ? object_read_field(lookup, object_read_field(lookup, object, field),
					 "m_handle")
		     : 0;
}

static bool is_candidate(struct lookup *lookup, struct assemblies *assemblies,
			 const struct clr_method *method)
{
	struct module module;
	modules_read(lookup->modules, &lookup->reader, lookup->layout, method->module, &module);
	const struct assembly *assembly = module_find_assembly(assemblies, lookup, &module);
	return (!assembly || assembly->binary->origin != ORIGIN_FRAMEWORK) &&
	       !matches_any(binder_names, ARRAY_SIZE(binder_names), method->function->name);
}

int handler_find(struct clr_names *names, struct assemblies *assemblies,
		 const struct clr_method *caller, struct clr_method *out)
{
	struct lookup lookup = clr_names_start_lookup(names);
	struct reader *reader = &lookup.reader;
	struct clr_method found = { 0 }, method;

	uint64_t list =
		object_read_field(&lookup, find_scope(&lookup, caller->address), "m_tokens");
	uint64_t items = object_read_field(&lookup, list, "_items");
	uint32_t count = object_read_field(&lookup, list, "_size");
	if (count > HANDLER_MAX_TOKENS)
		return -ENOENT;

	for (uint32_t i = 0; i < count && !reader->error; i++) {
		uint64_t object =
			reader_u64(reader, items + ARRAY_FIRST_ELEMENT + i * sizeof(object));
		uint64_t address = object ? read_token(&lookup, object) : 0;
		if (!address || address == found.address)
			continue;
		int r = clr_names_method(names, address, &method);
		if (r < 0)
			return -ESTALE;
		if (is_candidate(&lookup, assemblies, &method) && TAKE(found, method).address)
			return -ENOENT;
	}
	/* If a collection moved the list meanwhile, some entries may have been missed. */
	if (object_read_field(&lookup, list, "_items") != items || reader->error)
		return -ESTALE;
	*out = found;
	return found.address ? 0 : -ENOENT;
}
