#include "daemon/runtime/mono/body.h"

#include "base/cursor.h"

#include <dwarf.h>

#define OP_KIND_MASK 0xc0
#define OP_ADVANCE_TO_EPILOG DW_CFA_low_user
#define PLACE_FACTOR (-8)
#define MAX_FRAME_BYTES (1 << 30)
#define POINT_IS_EXIT 2
#define EXIT_IL_OFFSET 0xffffff
#define VARINT_MAX_BYTES 4

struct machine {
	struct cursor ops;
	uint64_t position;
	struct frame_rule rule, remembered;
};

static void set_place(struct frame_rule *rule, uint64_t number, int16_t place)
{
	if (number == REGISTER_RETURN_ADDRESS)
		rule->return_place = place;
	else if (number == REGISTER_FP)
		rule->fp_place = place;
	else if (number == REGISTER_SECOND_BASE)
		rule->second_base_place = place;
}

static void save(struct machine *machine, uint64_t number)
{
	uint64_t words = cursor_varint(&machine->ops);
	words = MIN(words, MAX_FRAME_BYTES);
	set_place(&machine->rule, number, frame_rule_place((int64_t)words * PLACE_FACTOR));
}

static void set_base(struct machine *machine)
{
	uint64_t number = cursor_varint(&machine->ops);
	if (number >= N_REGISTERS)
		cursor_fail(&machine->ops);
	machine->rule.cfa_base = number % N_REGISTERS;
	machine->rule.kind = RULE_EXACT;
}

static void set_offset(struct machine *machine)
{
	uint64_t offset = cursor_varint(&machine->ops);
	if (offset > MAX_FRAME_BYTES)
		cursor_fail(&machine->ops);
	machine->rule.cfa_offset = (int32_t)offset;
}

static void run_extended(struct machine *machine, uint8_t op, uint32_t epilog)
{
	struct cursor *ops = &machine->ops;

	switch (op) {
	case DW_CFA_advance_loc1:
		machine->position += cursor_u8(ops);
		break;
	case DW_CFA_advance_loc2:
		machine->position += cursor_u16(ops);
		break;
	case DW_CFA_advance_loc4:
		machine->position += cursor_u32(ops);
		break;
	case OP_ADVANCE_TO_EPILOG:
		machine->position = epilog;
		break;
	case DW_CFA_def_cfa:
		set_base(machine);
		set_offset(machine);
		break;
	case DW_CFA_def_cfa_register:
		set_base(machine);
		break;
	case DW_CFA_def_cfa_offset:
		set_offset(machine);
		break;
	case DW_CFA_offset_extended:
		save(machine, cursor_varint(ops));
		break;
	case DW_CFA_offset_extended_sf: /* Only a place above the CFA needs the sign. */
		set_place(&machine->rule, cursor_varint(ops), PLACE_LOST);
		cursor_varint(ops);
		break;
	case DW_CFA_same_value:
		set_place(&machine->rule, cursor_varint(ops), PLACE_UNCHANGED);
		break;
	case DW_CFA_remember_state:
		machine->remembered = machine->rule;
		break;
	case DW_CFA_restore_state:
		machine->rule = machine->remembered;
		break;
	default:
		cursor_fail(ops);
	}
}

struct frame_rule mono_unwind_rule(const uint8_t *ops, size_t size, uint32_t offset,
				   uint32_t epilog)
{
	struct machine machine = { .ops = cursor_over(ops, size) };

	while (machine.ops.left > 0 && machine.position <= offset) {
		uint8_t op = cursor_u8(&machine.ops), operand = op & ~OP_KIND_MASK;
		if ((op & OP_KIND_MASK) == DW_CFA_advance_loc)
			machine.position += operand;
		else if ((op & OP_KIND_MASK) == DW_CFA_offset)
			save(&machine, operand);
		else
			run_extended(&machine, op, epilog);
	}
	if (machine.ops.failed || machine.rule.return_place >= 0)
		return (struct frame_rule){ .kind = RULE_NONE };
	return machine.rule;
}

/* The sign is in the lowest bit. The result is meant to be added modulo 2^32. */
static uint32_t take_difference(struct cursor *cursor)
{
	uint32_t number = (uint32_t)cursor_varint(cursor);
	return number >> 1 ^ -(number & 1);
}

/* Returns the point's flags. */
static uint64_t skip_debugger_part(struct cursor *cursor)
{
	uint64_t flags = cursor_varint(cursor);
	for (uint64_t n = cursor_varint(cursor); n > 0 && !cursor->failed; n--)
		cursor_varint(cursor);
	return flags;
}

int mono_points_decode(const uint8_t *bytes, size_t size, const struct mono_body *body,
		       struct buffer *out)
{
	struct cursor cursor = cursor_over(bytes, size);
	struct mono_point point = { 0 };
	uint32_t reached = 0;

	while (cursor.left > 0) {
		point.il_offset += take_difference(&cursor);
		point.native_offset += take_difference(&cursor);
		/* The debugger has points for the entry, the exit and code that was left out. */
		if (body->has_debugger_points) {
			bool is_exit = skip_debugger_part(&cursor) & POINT_IS_EXIT;
			point.il_offset = is_exit ? EXIT_IL_OFFSET : point.il_offset;
			if (is_exit || (int32_t)point.il_offset < 0 ||
			    (int32_t)point.native_offset < 0)
				continue;
		}
		if (TAKE(reached, point.native_offset) > point.native_offset ||
		    point.native_offset > body->size || (int32_t)point.il_offset < 0)
			return -EBADMSG;
		buffer_append(out, &point, sizeof(point));
	}
	return cursor.failed ? -EBADMSG : out->failed ? -ENOMEM : 0;
}

uint32_t mono_read_varint(struct reader *reader, uint64_t *address)
{
	uint32_t number = 0;
	for (unsigned i = 0; i < VARINT_MAX_BYTES; i++) {
		uint8_t byte = reader_u8(reader, (*address)++);
		number |= (uint32_t)(byte & 0x7f) << 7 * i;
		if (!(byte & 0x80))
			return number;
	}
	reader_fail(reader, -EBADMSG);
	return 0;
}
