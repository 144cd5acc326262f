#include "cli/profile/spelling.h"

#include "proto/trace.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define MAX_ARITY 32
#define MAX_NESTING 8 /* of a generated name within another */
#define MIN_BARE_ADDRESS_DIGITS 8

struct span {
	const char *at, *end;
};

/* What the part of the scope that was read last stands for. */
enum owner {
	OWNER_TYPE,
	OWNER_CLOSURE, /* C#'s class for the lambdas of a type */
	OWNER_METHOD,  /* a state machine, or an F# closure: the body of a method of the source */
};

struct speller {
	struct buffer *out;
	size_t start; /* where this name begins in `out` */
	bool shows_arguments, numbers_are_lines;
	struct span arguments; /* the type arguments that no type has taken yet */
	struct span type;      /* the innermost type of the source, which names its constructors */
	enum owner owner;
};

static const char *const keywords[][2] = {
	{ "System.Boolean", "bool" },	 { "System.Byte", "byte" },
	{ "System.SByte", "sbyte" },	 { "System.Char", "char" },
	{ "System.Int16", "short" },	 { "System.UInt16", "ushort" },
	{ "System.Int32", "int" },	 { "System.UInt32", "uint" },
	{ "System.Int64", "long" },	 { "System.UInt64", "ulong" },
	{ "System.IntPtr", "nint" },	 { "System.UIntPtr", "nuint" },
	{ "System.Single", "float" },	 { "System.Double", "double" },
	{ "System.Decimal", "decimal" },
};

static struct span span_of(const char *text)
{
	return (struct span){ text, text + strlen(text) };
}

static size_t length(struct span text)
{
	return text.end - text.at;
}

static bool starts_with(struct span text, const char *start)
{
	return length(text) >= strlen(start) && !memcmp(text.at, start, strlen(start));
}

static bool equals(struct span text, const char *other)
{
	return length(text) == strlen(other) && starts_with(text, other);
}

static const char *find(struct span text, const char *part)
{
	return memmem(text.at, length(text), part, strlen(part)) ?: text.end;
}

/* The first of these characters that is neither escaped nor in brackets, or the text's end. */
static const char *find_outside(struct span text, const char *characters)
{
	int depth = 0;
	for (const char *at = text.at; at < text.end; at++) {
		if (depth == 0 && strchr(characters, *at))
			return at;
		if (*at == '\\' && at + 1 < text.end)
			at++;
		else
			depth += (*at == '<' || *at == '[') - (*at == '>' || *at == ']');
	}
	return text.end;
}

/* Takes the text up to the next separator, and that separator too. */
static struct span take_part(struct span *rest, const char *separators)
{
	struct span part = { rest->at, find_outside(*rest, separators) };
	rest->at = part.end + (part.end < rest->end);
	return part;
}

static struct span last_part(struct span text, const char *separators)
{
	struct span part = text;
	while (text.at < text.end)
		part = take_part(&text, separators);
	return part;
}

/* Splits "<inside>after". */
static bool split_generated(struct span name, struct span *inside, struct span *after)
{
	if (!starts_with(name, "<"))
		return false;
	*inside = (struct span){ name.at + 1, name.end };
	inside->end = find_outside(*inside, ">");
	*after = (struct span){ inside->end + (inside->end < name.end), name.end };
	return inside->end < name.end;
}

/* The number that ends the text, or 0. */
static unsigned last_number(struct span text)
{
	unsigned number = 0;
	for (unsigned scale = 1; text.end > text.at && isdigit(text.end[-1]) && scale < 100000;
	     scale *= 10)
		number += scale * (*--text.end - '0');
	return number;
}

static void append_unescaped(struct buffer *out, struct span text)
{
	for (const char *at = text.at; at < text.end; at++) {
		at += *at == '\\' && at + 1 < text.end && strchr("\\,+&*[]", at[1]);
		buffer_u8(out, *at);
	}
}

static void append_part(struct speller *speller, struct span part)
{
	if (speller->out->size > speller->start)
		buffer_u8(speller->out, '.');
	append_unescaped(speller->out, part);
}

/* F# names a closure "total@15" or "total@15-2", after the nearest binding and its line. */
static bool append_fsharp_binding(struct speller *speller, struct span name)
{
	const char *mark = memrchr(name.at, '@', length(name));
	if (!mark || mark == name.at || (mark + 1 < name.end && !isdigit(mark[1])))
		return false;
	name.end = mark;
	bool is_unnamed = equals(name, "clo") || starts_with(name, "Pipe #");
	append_part(speller, is_unnamed ? span_of("lambda") : name);
	return true;
}

/* In the name of a state machine, C# writes each '.' as '-'. */
static void append_member(struct speller *speller, struct span name, unsigned nesting)
{
	struct span inside, after;
	bool is_generated = nesting < MAX_NESTING && split_generated(name, &inside, &after);
	if (is_generated && starts_with(after, "b__")) {
		append_member(speller, inside, nesting + 1);
		buffer_printf(speller->out, ".lambda#%u", last_number(after) + 1);
	} else if (is_generated && starts_with(after, "g__")) {
		append_member(speller, inside, nesting + 1);
		append_part(speller, (struct span){ after.at + strlen("g__"), find(after, "|") });
	} else if (is_generated && (equals(after, "$") || equals(name, "<Main>"))) {
		append_part(speller, inside);
	} else if (equals(name, "_Main_")) { /* NativeAOT's "<Main>" */
		append_part(speller, span_of("Main"));
	} else if (starts_with(name, ".ctor") || starts_with(name, "-ctor")) {
		append_part(speller, speller->type);
	} else if (starts_with(name, ".cctor") || starts_with(name, "-cctor")) {
		append_part(speller, speller->type);
		buffer_puts(speller->out, " (static)");
	} else if (!append_fsharp_binding(speller, name)) {
		/* An explicit implementation has its interface's name in front. */
		append_part(speller, last_part(name, nesting > 0 ? ".-" : "."));
	}
}

/* Shared code, and a type that the compiler made up, show as a type parameter. */
static void append_argument(struct speller *speller, unsigned index, unsigned arity)
{
	struct span whole = take_part(&speller->arguments, ",");
	struct span name = last_part((struct span){ whole.at, find_outside(whole, "[") }, ".+");
	name.end = find(name, "`");
	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
		if (equals(whole, keywords[i][0]))
			name = span_of(keywords[i][1]);
	if (length(name) > 0 && !equals(name, "__Canon") && !starts_with(name, "<") &&
	    find(name, "@") == name.end)
		append_unescaped(speller->out, name);
	else if (arity > 1)
		buffer_printf(speller->out, "T%u", index + 1);
	else
		buffer_u8(speller->out, 'T');
}

static void append_type(struct speller *speller, struct span name)
{
	unsigned arity = last_number(name);
	const char *mark = find(name, "`");
	bool is_generic = mark < name.end && arity > 0 && arity <= MAX_ARITY;
	speller->type = (struct span){ name.at, is_generic ? mark : name.end };
	speller->owner = OWNER_TYPE;
	append_part(speller, speller->type);
	if (!is_generic || !speller->shows_arguments)
		return;
	for (unsigned i = 0; i < arity; i++) {
		buffer_puts(speller->out, i ? ", " : "<");
		append_argument(speller, i, arity);
	}
	buffer_u8(speller->out, '>');
}

/* A namespace or a type. */
static void append_scope_part(struct speller *speller, struct span part)
{
	struct span inside, after;
	bool is_generated = split_generated(part, &inside, &after);
	if (length(part) == 0 || starts_with(part, "<StartupCode$"))
		return;
	if (starts_with(part, "<>c")) {
		speller->owner = OWNER_CLOSURE;
	} else if (is_generated && length(inside) > 0 && starts_with(after, "d")) {
		append_member(speller, inside, 1);
		speller->owner = OWNER_METHOD;
	} else if (is_generated && after.end - find(after, "__") > 2) {
		/* A file-local type, an anonymous one, or a helper of the compiler's. */
		append_type(speller, (struct span){ find(after, "__") + 2, after.end });
	} else if (append_fsharp_binding(speller, part)) {
		speller->owner = OWNER_METHOD;
	} else if (speller->numbers_are_lines && find(part, "`") < part.end) {
		append_part(speller, (struct span){ part.at, find(part, "`") });
		speller->owner = OWNER_METHOD;
	} else {
		part.at += *part.at == '$' && length(part) > 1; /* F#'s class for a source file */
		append_type(speller, part);
	}
}

/* Whether this method of a state machine or a closure runs the code that the user wrote. */
static bool is_body(struct span name)
{
	return equals(name, "MoveNext") || equals(name, "Invoke") || equals(name, "GenerateNext") ||
	       equals(name, "Specialize") || find(name, "m__Finally") < name.end;
}

/*
 * NativeAOT writes F#'s "total@15" as "total`15", like a generic type. Such a number is known for a
 * line by the type arguments that it lacks.
 */
static bool has_lines_for_arities(struct span scope, struct span arguments)
{
	long balance = 0;
	while (scope.at < scope.end) {
		struct span part = take_part(&scope, ".+");
		balance += find(part, "`") < part.end ? last_number(part) : 0;
	}
	for (; arguments.at < arguments.end; balance--)
		take_part(&arguments, ",");
	return balance > 0;
}

/*
 * An F# class's closures are in "<StartupCode$App>.$Till+PayAsync@40". NativeAOT leaves all of that
 * in the method's name: "StartupCode_App___Till_PayAsync_40__MoveNext".
 */
static bool append_native_startup_code(struct speller *speller, struct span name)
{
	const char *file = find(name, "___");
	if (!starts_with(name, "StartupCode_") || file == name.end)
		return false;
	name.at = file + strlen("___");
	struct span type = { name.at, find(name, "__") };
	name.at = type.end < name.end ? type.end + strlen("__") : name.end;
	while (type.at < type.end) {
		struct span part = take_part(&type, "_");
		if (length(part) > 0 && !isdigit(*part.at))
			append_part(speller, part);
	}
	if (!is_body(name))
		append_part(speller, name);
	return true;
}

static void append_source(struct buffer *out, const struct function *function, bool shows_arguments)
{
	struct speller speller = { .out = out,
				   .start = out->size,
				   .shows_arguments = shows_arguments,
				   .arguments = span_of(function->scope),
				   .type = span_of("new") };
	struct span scope = take_part(&speller.arguments, "["), name = span_of(function->name);
	speller.arguments.end -= length(speller.arguments) > 0;
	if (!*function->signature) { /* only NativeAOT has none */
		if (append_native_startup_code(&speller, name))
			return;
		speller.numbers_are_lines = has_lines_for_arities(scope, speller.arguments);
	}
	while (scope.at < scope.end)
		append_scope_part(&speller, take_part(&scope, ".+"));

	if (speller.owner == OWNER_METHOD && is_body(name))
		return;
	if (speller.owner != OWNER_TYPE && starts_with(name, "."))
		append_part(&speller, span_of(speller.owner == OWNER_CLOSURE ? "closure" : "new"));
	else if (!strcmp(function->scope, "dynamicClass")) /* a program may give it any name */
		buffer_printf(out, ".%s", function->name);
	else
		append_member(&speller, name, 0);
}

/* In a dynamic method's signature, the runtime writes a type as "pMT: 0x7f3c9a51b2d8". */
static void append_runtime(struct buffer *out, const struct function *function)
{
	struct function unsigned_function = *function;
	unsigned_function.signature = "";
	trace_function_text(out, &unsigned_function);
	const char *rest = strchrnul(function->signature, '(');
	for (const char *mark; (mark = strstr(rest, "MT: "));) {
		const char *address = mark + strlen("MT: ");
		size_t n_digits = strspn(address, DIGITS "abcdefABCDEFx");
		bool is_address = !strncmp(address, "0x", 2) || n_digits >= MIN_BARE_ADDRESS_DIGITS;
		buffer_append(out, rest, address - rest);
		buffer_puts(out, is_address ? "?" : "");
		rest = is_address ? address + n_digits : address;
	}
	buffer_puts(out, rest);
}

/* In a trace of collect-linux, managed code that has no name is "?" in its module. */
static bool has_source_name(const struct function *function)
{
	return function->kind == FRAME_MANAGED && *function->scope;
}

void spelling_append(struct buffer *out, const struct function *function, enum spelling spelling)
{
	if (spelling == SPELLING_SOURCE && has_source_name(function))
		append_source(out, function, true);
	else
		append_runtime(out, function);
}

void spelling_append_definition(struct buffer *out, const struct function *function)
{
	if (has_source_name(function))
		append_source(out, function, false);
	else
		append_runtime(out, function);
}
