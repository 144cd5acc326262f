/* Providers as people type them. */
#include "proto/provider.h"

#include <ctype.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define GUID_LENGTH 36
#define RUNTIME_DEFAULT_KEYWORDS UINT64_C(0x4C14FCCBD)

static const struct {
	const char *guid, *name;
} known_guids[] = {
	{ "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4", PROVIDER_RUNTIME },
	{ "a669021c-c450-4609-a035-5af59af4df18", PROVIDER_RUNDOWN },
	{ "763fd754-7086-4dfe-95eb-c01a46faf4ca", PROVIDER_RUNTIME "Private" },
	{ "cc2bcbba-16b6-4cf3-8990-d74c2e8af500", PROVIDER_RUNTIME "Stress" },
	{ "3c530d44-97ae-513a-1e6d-783e8f8e03a9", PROVIDER_SAMPLER },
	{ "2e5dba47-a3d2-4d16-8ee0-6671ffdcd7b5", "System.Threading.Tasks.TplEventSource" },
	{ "8e9f5090-2d75-4d03-8a81-e5afbf85daf1",
	  "System.Diagnostics.Eventing.FrameworkEventSource" },
	{ "49592c0f-5a05-516d-aa4b-a64e02026c89", "System.Runtime" },
};

/* TraceEvent's names, and those of dotnet-trace where they differ. */
static const struct {
	const char *name;
	uint64_t mask;
} runtime_keywords[] = {
	{ "None", 0 },
	{ "GC", 0x1 },
	{ "GCHandle", 0x2 },
	{ "Binder", 0x4 },
	{ "AssemblyLoader", 0x4 },
	{ "Fusion", 0x4 },
	{ "Loader", 0x8 },
	{ "Jit", 0x10 },
	{ "NGen", 0x20 },
	{ "StartEnumeration", 0x40 },
	{ "StopEnumeration", 0x80 },
	{ "EndEnumeration", 0x80 },
	{ "Security", 0x400 },
	{ "AppDomainResourceManagement", 0x800 },
	{ "JitTracing", 0x1000 },
	{ "Interop", 0x2000 },
	{ "Contention", 0x4000 },
	{ "Exception", 0x8000 },
	{ "Threading", 0x10000 },
	{ "JittedMethodILToNativeMap", 0x20000 },
	{ "OverrideAndSuppressNGenEvents", 0x40000 },
	{ "SupressNGen", 0x40000 },
	{ "Type", 0x80000 },
	{ "GCHeapDump", 0x100000 },
	{ "GCSampledObjectAllocationHigh", 0x200000 },
	{ "GCHeapSurvivalAndMovement", 0x400000 },
	{ "GCHeapCollect", 0x800000 },
	{ "ManagedHeapCollect", 0x800000 },
	{ "GCHeapAndTypeNames", 0x1000000 },
	{ "GCSampledObjectAllocationLow", 0x2000000 },
	{ "PerfTrack", 0x20000000 },
	{ "Stack", 0x40000000 },
	{ "ThreadTransfer", 0x80000000 },
	{ "Debugger", 0x100000000 },
	{ "Monitoring", 0x200000000 },
	{ "Codesymbols", 0x400000000 },
	{ "EventSource", 0x800000000 },
	{ "Compilation", 0x1000000000 },
	{ "CompilationDiagnostic", 0x2000000000 },
	{ "MethodDiagnostic", 0x4000000000 },
	{ "TypeDiagnostic", 0x8000000000 },
	{ "JitInstrumentationData", 0x10000000000 },
	{ "Profiler", 0x20000000000 },
	{ "WaitHandle", 0x40000000000 },
	{ "AllocationSampling", 0x80000000000 },
	{ "GCAllObjectAllocation", 0x2200000 },
	{ "GCHeapSnapshot", 0x1980001 },
	{ "JITSymbols", 0x60098 },
	{ "Default", 0x14C14FCCBD },
	{ "All", ~UINT64_C(0x40) },
};

static const char *const level_names[] = {
	"LogAlways", "Critical", "Error", "Warning", "Informational", "Verbose",
};

#define refuse(problem, ...) (buffer_printf(problem, __VA_ARGS__), -EINVAL)

static int parse_name(const char **name, char *text, struct buffer *problem)
{
	*name = text;
	if (!*text)
		return refuse(problem, "a provider has no name; write Name[:Keywords[:Level]]");
	const char *guid = text + (*text == '{');
	if (strspn(guid, HEX_DIGITS "-") != GUID_LENGTH || guid[8] != '-' ||
	    strlen(guid) > GUID_LENGTH + 1)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(known_guids); i++) {
		if (strncasecmp(guid, known_guids[i].guid, GUID_LENGTH) == 0) {
			*name = known_guids[i].name;
			return 0;
		}
	}
	return refuse(problem, "%s is not a well-known provider's GUID; give its name", text);
}

static bool parse_keyword(uint64_t *mask, const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtime_keywords); i++) {
		*mask = runtime_keywords[i].mask;
		if (strcasecmp(word, runtime_keywords[i].name) == 0)
			return true;
	}
	*mask = UINT64_MAX;
	if (strcmp(word, "*") == 0)
		return true;
	char *end;
	errno = 0;
	*mask = strtoull(word, &end, 16);
	return isxdigit((unsigned char)*word) && !*end && errno == 0;
}

static int parse_keywords(uint64_t *keywords, char *text, struct buffer *problem)
{
	*keywords = 0;
	while (text) {
		const char *word = provider_next_field(&text, '+');
		uint64_t mask;
		if (!parse_keyword(&mask, word)) {
			buffer_printf(problem, "unknown keyword '%s'; use 64-bit hex, or", word);
			for (size_t i = 0; i < ARRAY_SIZE(runtime_keywords); i++)
				buffer_printf(problem, "%s %s", i ? "," : "",
					      runtime_keywords[i].name);
			return -EINVAL;
		}
		*keywords |= mask;
	}
	return 0;
}

static int parse_level(uint32_t *level, const char *text, struct buffer *problem)
{
	if (text[strspn(text, "0123456789")] == '\0') {
		*level = (uint32_t)MIN(strtoul(text, NULL, 10), PROVIDER_VERBOSE);
		return 0;
	}
	for (*level = 0; *level < ARRAY_SIZE(level_names); ++*level)
		if (strcasecmp(text, level_names[*level]) == 0)
			return 0;
	return refuse(problem,
		      "unknown level '%s'; use 0 to 5, LogAlways, Critical, Error, Warning, "
		      "Informational or Verbose",
		      text);
}

static int extend(struct provider *known, uint64_t keywords, uint32_t level, const char *arguments)
{
	known->keywords |= keywords;
	/* LogAlways turns the filter off, so it is the most verbose of all. */
	known->level = level && known->level ? MAX(level, known->level) : PROVIDER_LOG_ALWAYS;
	char *joined;
	if (asprintf(&joined, "%s%s%s", known->arguments,
		     *known->arguments && *arguments ? ";" : "", arguments) < 0)
		return -ENOMEM;
	free(known->arguments);
	known->arguments = joined;
	return 0;
}

static int parse_provider(struct provider_list *list, char *text, struct buffer *problem)
{
	const char *name;
	int r = parse_name(&name, provider_next_field(&text, ':'), problem);
	if (r < 0)
		return r;

	/* All of the runtime's keywords would force a collection and dump the heap. */
	uint64_t keywords =
		strcasecmp(name, PROVIDER_RUNTIME) == 0 ? RUNTIME_DEFAULT_KEYWORDS : UINT64_MAX;
	char *field = text ? provider_next_field(&text, ':') : NULL;
	if (field && *field && parse_keywords(&keywords, field, problem) < 0)
		return -EINVAL;

	uint32_t level = PROVIDER_INFORMATIONAL;
	field = text ? provider_next_field(&text, ':') : NULL;
	if (field && *field && parse_level(&level, field, problem) < 0)
		return -EINVAL;

	const char *arguments = text ? text + strspn(text, BLANKS) : "";
	if (*arguments && !strchr(arguments, '='))
		return refuse(problem, "the argument '%s' has no value; write key=value",
			      arguments);

	struct provider *known = provider_list_find(list, name);
	r = known ? extend(known, keywords, level, arguments)
		  : provider_list_add(list, name, keywords, level, arguments);
	if (r == -E2BIG)
		return refuse(problem, "at most %d providers fit, with names of up to %d bytes",
			      PROVIDER_LIST_MAX, PROVIDER_NAME_MAX);
	return r;
}

int provider_list_parse(struct provider_list *list, const char *text, struct buffer *problem)
{
	_cleanup_free_ char *copy = strdup(text);
	if (!copy)
		return -ENOMEM;
	bool quoted = false;
	for (; *text; text++)
		quoted ^= *text == '"';
	if (quoted)
		return refuse(problem, "a double quote is not closed");
	for (char *rest = copy; rest;) {
		char *provider = provider_next_field(&rest, ',');
		int r = *provider ? parse_provider(list, provider, problem) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

char *provider_next_field(char **rest, char separator)
{
	char *field = *rest + strspn(*rest, BLANKS), *end = field;
	for (bool quoted = false; *end && (quoted || *end != separator); end++)
		quoted ^= *end == '"';
	*rest = *end ? end + 1 : NULL;
	while (end > field && strchr(BLANKS, end[-1]))
		end--;
	*end = '\0';
	return field;
}
