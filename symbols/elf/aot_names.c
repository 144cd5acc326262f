/*
 * A symbol is Assembly_Namespace_Type<Arguments>__Method<Arguments>, in which every other
 * character that is not a letter or a digit has become "_" too. That cannot be undone in general,
 * so this leans on how the C# compiler names what it generates, and on how libraries are named.
 */
#include "symbols/elf/aot_names.h"

#include <ctype.h>

#define SYMBOL_CHARACTERS "_<>0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define CORE_LIBRARY "System.Private.CoreLib"

struct text {
	const char *at;
	size_t size;
};

/* The compiler gives these no assembly or namespace. */
static const struct {
	const char *symbol, *name;
} primitives[] = {
	{ "Bool", "Boolean" },	{ "Char", "Char" },	{ "Int8", "SByte" },
	{ "UInt8", "Byte" },	{ "Int16", "Int16" },	{ "UInt16", "UInt16" },
	{ "Int32", "Int32" },	{ "UInt32", "UInt32" }, { "Int64", "Int64" },
	{ "UInt64", "UInt64" }, { "IntPtr", "IntPtr" }, { "UIntPtr", "UIntPtr" },
	{ "Single", "Single" }, { "Double", "Double" }, { "String", "String" },
	{ "Object", "Object" },
};

static const char *const framework_roots[] = { "System_", "Microsoft_", "Internal_", "Interop" };

static struct text after(struct text text, size_t n)
{
	return (struct text){ text.at + n, text.size - n };
}

static struct text first(struct text text, size_t n)
{
	return (struct text){ text.at, n };
}

/* The length of the start of `text` that fits the pattern, or 0. "#" is one digit or more. */
static size_t match(struct text text, const char *pattern)
{
	size_t n = 0;
	for (; *pattern; pattern++) {
		if (n == text.size ||
		    (*pattern == '#' ? !isdigit(text.at[n]) : text.at[n] != *pattern))
			return 0;
		do
			n++;
		while (*pattern == '#' && n < text.size && isdigit(text.at[n]));
	}
	return n;
}

static bool matches_whole(struct text text, const char *pattern)
{
	return text.size > 0 && match(text, pattern) == text.size;
}

/* Where the pattern first fits outside angle brackets, or the size of the text. */
static size_t find(struct text text, const char *pattern)
{
	size_t i = 0;
	for (int depth = 0; i < text.size; i++) {
		depth -= text.at[i] == '>';
		if (depth == 0 && match(after(text, i), pattern))
			break;
		depth += text.at[i] == '<';
	}
	return i;
}

static void append(struct buffer *out, struct text text)
{
	buffer_append(out, text.at, text.size);
}

static void append_dotted(struct buffer *out, struct text text)
{
	for (size_t i = 0; i < text.size; i++)
		buffer_u8(out, text.at[i] == '_' ? '.' : text.at[i]);
}

static bool starts_with_program(struct text type, const char *program)
{
	size_t n = strlen(program);
	for (size_t i = 0; i < n && i < type.size; i++)
		if (type.at[i] != (isalnum((unsigned char)program[i]) ? program[i] : '_'))
			return false;
	return n + 1 < type.size && type.at[n] == '_';
}

static bool is_framework_root(struct text text)
{
	for (size_t i = 0; i < ARRAY_SIZE(framework_roots); i++)
		if (match(text, framework_roots[i]))
			return true;
	return false;
}

/* Types in no namespace whose names were in angle brackets. */
static size_t match_bracketed(struct text text)
{
	return match(text, "_Module_") ?: match(text, "_PrivateImplementationDetails_");
}

/* The length of the assembly's name and its "_", or 0 if it cannot be told from the namespace. */
static size_t measure_assembly(struct text type, const char *program)
{
	if (match(type, "S_P_CoreLib_"))
		return strlen("S_P_CoreLib_");
	size_t gap = find(type, "__");
	if (gap < type.size && match_bracketed(after(type, gap + 1)))
		return gap + 1;
	for (size_t n = type.size / 2; n > 1; n--)
		if (type.at[n - 1] == '_' && !memcmp(type.at, type.at + n, n))
			return n;
	if (starts_with_program(type, program))
		return strlen(program) + 1;

	size_t word = find(type, "_") + 1;
	bool in_framework = match(type, "S_P_") || is_framework_root(type);
	for (size_t n = word; n + word <= type.size; n++)
		if (type.at[n - 1] == '_' && (!memcmp(type.at, type.at + n, word) ||
					      (in_framework && is_framework_root(after(type, n)))))
			return n;
	return 0;
}

/* "_Name_b__1_0" was "<Name>b__1_0", and "_Name_g__Local_1_0" was "<Name>g__Local|1_0". */
static void print_member(struct buffer *out, struct text name)
{
	size_t lambda = find(name, "_b__#"), local = find(name, "_g__"), end = MIN(lambda, local);
	if (matches_whole(name, "_Main__")) {
		buffer_puts(out, "<Main>$");
	} else if (match(name, "_") && end > 0 && end < name.size) {
		struct text rest = after(name, end + 1);
		size_t bar = local < lambda ? find(rest, "_#_#") : rest.size;
		buffer_u8(out, '<');
		print_member(out, after(first(name, end), 1));
		buffer_u8(out, '>');
		append(out, first(rest, bar));
		if (bar < rest.size) {
			buffer_u8(out, '|');
			append(out, after(rest, bar + 1));
		}
	} else if (match(name, "_ctor") || match(name, "_cctor")) {
		buffer_u8(out, '.');
		append(out, after(name, 1));
	} else {
		append(out, name);
	}
}

/* The class that holds a method's lambdas: "<>c" and its like. */
static size_t match_closure(struct text text)
{
	size_t n = match(text, "___c__DisplayClass#_#") ?: match(text, "___c__#");
	if (!n && (matches_whole(text, "___c") || match(text, "___c_")))
		n = strlen("___c");
	return n;
}

/*
 * "__Name_d__1" was "+<Name>d__1", and a lambda's has no number. Returns its length and, through
 * `name_size`, that of the name.
 */
static size_t match_state_machine(struct text text, size_t *name_size)
{
	if (!match(text, "__") || match_closure(text))
		return 0;
	struct text rest = after(text, 2);
	for (size_t n = 1; n < rest.size && rest.at[n] != '<'; n++) {
		struct text end = after(rest, n);
		size_t suffix = match(end, "_d__#");
		if (!suffix && isdigit(rest.at[n - 1]) && match(rest, "_") &&
		    (matches_whole(end, "_d") || match(end, "_d_") || match(end, "_d<")))
			suffix = strlen("_d");
		if (suffix) {
			*name_size = n;
			return 2 + n + suffix;
		}
		if (match(end, "__") && !match(rest, "_"))
			break;
	}
	return 0;
}

/* Prints the next part of a type's name, and returns its length. */
static size_t print_part(struct buffer *out, struct text rest, char *separator)
{
	size_t n, name_size;
	if ((n = match_closure(rest))) {
		buffer_puts(out, "+<>");
		append(out, after(first(rest, n), 3));
	} else if ((n = match_state_machine(rest, &name_size))) {
		buffer_puts(out, "+<");
		print_member(out, first(after(rest, 2), name_size));
		buffer_u8(out, '>');
		append(out, after(first(rest, n), 2 + name_size + 1));
	} else if ((n = match(rest, "_#")) && (n == rest.size || rest.at[n] == '_')) {
		buffer_u8(out, '`');
		append(out, after(first(rest, n), 1));
	} else {
		buffer_u8(out, rest.at[0] == '_' ? *separator : rest.at[0]);
		return 1;
	}
	*separator = '+'; /* what lies inside a type is a type */
	return n;
}

static void print_type_name(struct buffer *out, struct text name)
{
	size_t n = match(name, "__f__AnonymousType#");
	if (n) {
		buffer_puts(out, "<>");
		append(out, after(first(name, n), 2));
	} else if ((n = match_bracketed(name))) {
		buffer_printf(out, "<%.*s>", (int)n - 2, name.at + 1);
	}
	for (char separator = '.'; n < name.size;)
		n += print_part(out, after(name, n), &separator);
}

/* Where the next "__" is that is not inside the name of a generated type. */
static size_t find_separator(struct text text)
{
	size_t name_size;
	for (size_t i = 0; i < text.size;) {
		struct text rest = after(text, i);
		size_t n = match_closure(rest) ?: match_state_machine(rest, &name_size);
		n = n ?: match(rest, "System___Canon") ?: match(rest, "___f__AnonymousType");
		if (!n && match(rest, "_") && match_bracketed(after(rest, 1)))
			n = 1 + match_bracketed(after(rest, 1));
		if (!n && i > 0 && match(rest, "__"))
			return i;
		i += n ?: rest.at[0] == '<' ? MAX(find(rest, ">"), 1) : 1;
	}
	return text.size;
}

static void print_type(struct buffer *out, struct text type, const char *program,
		       struct buffer *assembly)
{
	struct text name = first(type, find(type, "<"));
	for (size_t i = 0; i < ARRAY_SIZE(primitives); i++)
		if (matches_whole(type, primitives[i].symbol)) {
			buffer_printf(out, "System.%s", primitives[i].name);
			if (assembly)
				buffer_puts(assembly, CORE_LIBRARY);
			return;
		}
	if (matches_whole(type, "System___Canon")) {
		buffer_puts(out, "System.__Canon");
		return;
	}

	size_t n = measure_assembly(name, program), abbreviation = match(name, "S_P_");
	if (assembly &&
	    (n == 0 || (n == strlen(program) + 1 && starts_with_program(name, program)))) {
		buffer_puts(assembly, program);
	} else if (assembly) {
		abbreviation = abbreviation < n ? abbreviation : 0;
		buffer_puts(assembly, abbreviation ? "System.Private." : "");
		append_dotted(assembly, after(first(name, n - 1), abbreviation));
	}
	print_type_name(out, after(name, n));

	if (name.size + 2 >= type.size)
		return;
	struct text arguments = after(first(type, type.size - 1), name.size + 1);
	for (char before = '['; arguments.size > 0; before = ',') {
		size_t end = find_separator(arguments);
		buffer_u8(out, before);
		print_type(out, first(arguments, end), program, NULL);
		arguments = after(arguments, MIN(end + 2, arguments.size));
	}
	buffer_u8(out, ']');
}

void aot_name_deinit(struct aot_name *name)
{
	buffer_deinit(&name->assembly);
	buffer_deinit(&name->scope);
	buffer_deinit(&name->method);
}

bool aot_name_parse(struct aot_name *name, const char *program, const char *symbol)
{
	struct text whole = { symbol, strspn(symbol, SYMBOL_CHARACTERS) };
	if (symbol[whole.size] || whole.size > AOT_SYMBOL_MAX || !isalpha(symbol[0]) ||
	    match(whole, "unbox_"))
		return false;
	size_t end = find_separator(whole);
	if (end + 2 >= whole.size || symbol[end + 2] == '<')
		return false;

	/* As on CoreCLR, all instantiations of a generic method go by one name. */
	struct text method = after(whole, end + 2);
	method.size = find(method, "<");
	buffer_clear(&name->assembly);
	buffer_clear(&name->scope);
	buffer_clear(&name->method);
	print_type(&name->scope, first(whole, end), program, &name->assembly);
	print_member(&name->method, method);
	name->function = (struct function){
		.kind = FRAME_MANAGED,
		.module = buffer_string(&name->assembly),
		.scope = buffer_string(&name->scope),
		.name = buffer_string(&name->method),
		.signature = "",
	};
	return !name->assembly.failed && !name->scope.failed && !name->method.failed;
}

/* Whether `name` is `root`, or starts with it and a dot. */
static bool is_under(const char *name, const char *root, size_t length)
{
	return !strncmp(name, root, length) && (name[length] == '.' || !name[length]);
}

enum origin aot_origin(const char *program, const char *assembly)
{
	static const char *const framework[] = {
		"System",
		"Internal",
		"Microsoft.AspNetCore",
		"Microsoft.Extensions",
		"Microsoft.CSharp",
		"Microsoft.VisualBasic",
		"Microsoft.Win32",
		"Microsoft.Net.Http",
	};
	if (!strcmp(assembly, program))
		return ORIGIN_APPLICATION;
	for (size_t i = 0; i < ARRAY_SIZE(framework); i++)
		if (is_under(assembly, framework[i], strlen(framework[i])))
			return ORIGIN_FRAMEWORK;
	return is_under(assembly, program, strcspn(program, "._-")) ? ORIGIN_APPLICATION
								    : ORIGIN_PACKAGE;
}
