#include "daemon/arch/aarch64/frame_effects.h"

#define MAX_FRAME_BYTES (1 << 24)
#define UNKNOWN ((struct frame_value){ 0, NO_REGISTER })
#define LOST ((struct provenance){ false, UNKNOWN })
#define NO_RULE ((struct frame_rule){ .kind = RULE_NONE })

struct frame_effects frame_effects_start(bool is_return)
{
	return (struct frame_effects){
		.sp = { 0, REGISTER_SP },
		.fp = { 0, REGISTER_FP },
		.frame_pointer = { { true, UNKNOWN }, UNKNOWN, LOST },
		.link = { { !is_return, UNKNOWN }, UNKNOWN, LOST },
	};
}

static struct frame_value value_of(const struct frame_effects *effects, unsigned number,
				   int64_t addend)
{
	struct frame_value value = number == REGISTER_SP   ? effects->sp
				   : number == REGISTER_FP ? effects->fp
							   : UNKNOWN;
	value.offset += addend;
	return value;
}

static struct followed_register *followed(struct frame_effects *effects, unsigned number)
{
	return number == REGISTER_FP   ? &effects->frame_pointer
	       : number == REGISTER_LR ? &effects->link
				       : NULL;
}

static void assign(struct frame_effects *effects, unsigned number, struct frame_value value)
{
	struct followed_register *reg = followed(effects, number);
	if (reg)
		reg->now = LOST;
	if (number == REGISTER_SP)
		effects->sp = value;
	if (number == REGISTER_FP)
		effects->fp = value;
}

static bool is_lost(const struct provenance *provenance)
{
	return !provenance->is_original && provenance->loaded_from.base == NO_REGISTER;
}

/* A compiler that has saved a register may use it for other values, and store those too. */
static void store(struct frame_effects *effects, unsigned number, struct frame_value place)
{
	struct followed_register *reg = followed(effects, number);
	if (!reg || (is_lost(&reg->now) && reg->stored_at.base != NO_REGISTER))
		return;
	reg->stored_at = place;
	reg->stored = reg->now;
}

static void load(struct frame_effects *effects, unsigned number, struct frame_value place)
{
	struct followed_register *reg = followed(effects, number);
	if (!reg)
		return;
	bool is_reload = place.base != NO_REGISTER && place.base == reg->stored_at.base &&
			 place.offset == reg->stored_at.offset;
	/* At the start, nothing of worth was under the stack pointer. */
	if (!is_reload && place.base == REGISTER_SP && place.offset < 0)
		place = UNKNOWN;
	reg->now = is_reload ? reg->stored : (struct provenance){ false, place };
	if (number == REGISTER_FP)
		effects->fp =
			reg->now.is_original ? (struct frame_value){ 0, REGISTER_FP } : UNKNOWN;
}

static void add_access(struct frame_effects *effects, const struct instruction *instruction)
{
	typeof(load) *access = instruction->operation == OPERATION_LOAD ? load : store;
	unsigned base = instruction->access_bytes == 8 ? instruction->base : NO_REGISTER;
	struct frame_value first = value_of(effects, base, instruction->value);
	struct frame_value second = value_of(effects, base, instruction->value + 8);

	if (instruction->writeback)
		assign(effects, instruction->base,
		       value_of(effects, instruction->base, instruction->writeback));
	access(effects, instruction->first, first);
	access(effects, instruction->second, second);
}

void frame_effects_add(struct frame_effects *effects, const struct instruction *instruction)
{
	switch (instruction->operation) {
	case OPERATION_LOAD:
	case OPERATION_STORE:
		add_access(effects, instruction);
		break;
	case OPERATION_ADD:
		assign(effects, instruction->first,
		       value_of(effects, instruction->base, instruction->value));
		break;
	case OPERATION_CALL:
		assign(effects, REGISTER_LR, UNKNOWN);
		break;
	default:
		assign(effects, instruction->first, UNKNOWN);
	}
}

static struct frame_rule make_rule(struct frame_value cfa, int16_t return_place, int16_t fp_place)
{
	if (cfa.base == NO_REGISTER || cfa.offset < 0 || cfa.offset > MAX_FRAME_BYTES ||
	    return_place == PLACE_LOST)
		return NO_RULE;
	return (struct frame_rule){ .kind = RULE_INFERRED,
				    .cfa_base = cfa.base,
				    .cfa_offset = (int32_t)cfa.offset,
				    .return_place = return_place,
				    .fp_place = fp_place,
				    .second_base_place = PLACE_LOST };
}

static int16_t place_of_load(const struct followed_register *reg, struct frame_value cfa)
{
	if (reg->now.is_original)
		return PLACE_UNCHANGED;
	return reg->now.loaded_from.base == cfa.base
		       ? frame_rule_place_from_base(reg->now.loaded_from.offset, cfa.offset)
		       : PLACE_LOST;
}

struct frame_rule frame_effects_rule_at_start(const struct frame_effects *effects)
{
	return make_rule(effects->sp, place_of_load(&effects->link, effects->sp),
			 place_of_load(&effects->frame_pointer, effects->sp));
}

/* The run started at the function's entry, where sp was the CFA. */
static int16_t place_of_store(const struct followed_register *reg, struct frame_value cfa)
{
	if (reg->stored_at.base == REGISTER_SP && reg->stored.is_original)
		return frame_rule_place_from_base(cfa.offset + reg->stored_at.offset, cfa.offset);
	return reg->now.is_original ? PLACE_UNCHANGED : PLACE_LOST;
}

struct frame_rule frame_effects_rule_at_end(const struct frame_effects *effects)
{
	struct frame_value cfa = effects->fp.base == REGISTER_SP
					 ? (struct frame_value){ -effects->fp.offset, REGISTER_FP }
				 : effects->sp.base == REGISTER_SP
					 ? (struct frame_value){ -effects->sp.offset, REGISTER_SP }
					 : UNKNOWN;
	return make_rule(cfa, place_of_store(&effects->link, cfa),
			 place_of_store(&effects->frame_pointer, cfa));
}
