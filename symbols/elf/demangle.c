#include "symbols/elf/demangle.h"

#include <libiberty/demangle.h>
#include <libiberty/safe-ctype.h>
#include <setjmp.h>

/*
 * The Rust demangler classifies characters by this table. libiberty's own copy lacks the licence
 * exception that lets its demanglers be linked, so we supply the three classes that are used.
 */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
const unsigned short _sch_istable[256] = {
	['0' ... '9'] = _sch_isdigit,
	['A' ... 'Z'] = _sch_isupper,
	['a' ... 'z'] = _sch_islower,
};

struct demangling {
	struct buffer *out;
	size_t limit;
	jmp_buf full;
};

/* A short name can expand without end, and the demangler has no other way to be stopped. */
static void append_text(const char *text, size_t size, void *userdata)
{
	struct demangling *demangling = userdata;
	size_t room = demangling->limit - demangling->out->size;
	buffer_append(demangling->out, text, MIN(size, room));
	if (size >= room || demangling->out->failed)
		longjmp(demangling->full, 1);
}

static bool append_demangled(struct buffer *out, const char *name)
{
	struct demangling demangling = { .out = out, .limit = out->size + SYMBOL_NAME_MAX };
	if (setjmp(demangling.full))
		return true;
	/* Rust goes first, because its older names are valid C++ names too. */
	if (rust_demangle_callback(name, 0, append_text, &demangling))
		return true;
	out->size = demangling.limit - SYMBOL_NAME_MAX;
	return cplus_demangle_v3_callback(name, DMGL_ANSI, append_text, &demangling);
}

/* dotnet-trace takes parentheses for an argument list, and cuts the name at them. */
static void respell_anonymous(struct buffer *out, size_t start)
{
	static const char before[] = "(anonymous namespace)", after[] = "{anonymous}";
	const size_t before_length = sizeof(before) - 1, after_length = sizeof(after) - 1;
	uint8_t *at;
	while (out->size > start &&
	       (at = memmem(out->bytes + start, out->size - start, before, before_length))) {
		memcpy(at, after, after_length);
		memmove(at + after_length, at + before_length,
			(size_t)(out->bytes + out->size - at) - before_length);
		out->size -= before_length - after_length;
	}
}

void demangle_append(struct buffer *out, const char *name)
{
	char plain[SYMBOL_NAME_MAX + 1];
	snprintf(plain, sizeof(plain), "%.*s", (int)strcspn(name, "@"), name);
	size_t start = out->size;
	if (!append_demangled(out, plain)) {
		out->size = start;
		buffer_puts(out, plain);
	}
	respell_anonymous(out, start);
	buffer_u8(out, 0);
}
