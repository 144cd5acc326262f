#include "daemon/runtime/managed_string.h"

#include "base/text.h"

#define LENGTH_OFFSET 8
#define UNITS_OFFSET 12
/* The first word of a type says that its objects have elements, and how large each is. */
#define TYPE_HAS_ELEMENTS 0x80000000
#define TYPE_ELEMENT_SIZE_MASK 0xffff

int managed_string_read(const struct target_memory *memory, uint64_t field, struct buffer *out)
{
	uint16_t units[MANAGED_STRING_MAX_LENGTH];
	uint64_t string, string_after, type;
	uint32_t flags, length;

	int r = memory_read_u64(memory, field, &string);
	if (r < 0 || !string)
		return r ?: -ENODATA;
	if (memory_read_u64(memory, string, &type) < 0 ||
	    memory_read_u32(memory, type & ~(uint64_t)GC_MARK_BITS, &flags) < 0 ||
	    !(flags & TYPE_HAS_ELEMENTS) || (flags & TYPE_ELEMENT_SIZE_MASK) != sizeof(*units) ||
	    memory_read_u32(memory, string + LENGTH_OFFSET, &length) < 0)
		return -EBADMSG;
	length = MIN(length, ARRAY_SIZE(units));
	if (memory_read(memory, string + UNITS_OFFSET, units, length * sizeof(*units)) < 0 ||
	    memory_read_u64(memory, field, &string_after) < 0 || string_after != string)
		return -EBADMSG;
	text_from_utf16(out, units, length);
	return 0;
}
