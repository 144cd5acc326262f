#include "daemon/native/cfi.h"

#include <errno.h>

static int compute_cfa(const struct cfi_rule *rule, const struct target_memory *stack,
		       const __u64 *values, register_set known, uint64_t *cfa)
{
	if (rule->kind == CFA_OUTERMOST)
		return -ENOENT;
	if (!(known & REGISTER_BIT(rule->base)))
		return -ENODATA;

	*cfa = values[rule->base] + (uint64_t)rule->offset;
	if (rule->kind == CFA_REGISTER)
		return 0;
	if (rule->kind == CFA_PLT) {
		*cfa += (int32_t)(values[REGISTER_PC] & 15) >= rule->addend ? 8 : 0;
		return 0;
	}
	if (rule->kind == CFA_INDEXED) {
		if (!(known & REGISTER_BIT(rule->index)))
			return -ENODATA;
		*cfa += 8 * values[rule->index];
	}
	int r = memory_read_u64(stack, *cfa, cfa);
	*cfa += (uint64_t)rule->addend;
	return r;
}

static int restore(const struct cfi_saved *saved, unsigned number, uint64_t cfa,
		   const struct target_memory *stack, const __u64 *values, register_set known,
		   uint64_t *value)
{
	if (saved->kind == SAVED_AT_CFA)
		return memory_read_u64(stack, cfa + (uint64_t)saved->offset, value);

	unsigned source = saved->kind == SAVED_UNCHANGED ? number : saved->base;
	if (saved->kind == SAVED_NOWHERE || !(known & REGISTER_BIT(source)))
		return -ENODATA;
	*value = values[source];
	if (saved->kind == SAVED_AT_REGISTER)
		return memory_read_u64(stack, *value + (uint64_t)saved->offset, value);
	return 0;
}

int cfi_step(const struct cfi_rule *rule, const struct target_memory *stack,
	     struct registers *registers, register_set *known)
{
	uint64_t cfa, value;
	int r = compute_cfa(rule, stack, registers->values, *known, &cfa);
	if (r < 0)
		return r;

	struct registers caller = *registers;
	register_set restored = REGISTER_BIT(REGISTER_SP);
	caller.values[REGISTER_SP] = cfa;
	for (unsigned i = 0; i < N_REGISTERS; i++) {
		r = restore(&rule->saved[i], i, cfa, stack, registers->values, *known, &value);
		if (r == 0) {
			caller.values[i] = value;
			restored |= REGISTER_BIT(i);
		} else if (i == REGISTER_RETURN_ADDRESS) {
			return r;
		}
	}
	caller.values[REGISTER_PC] = caller.values[REGISTER_RETURN_ADDRESS];
	*registers = caller;
	*known = restored | REGISTER_BIT(REGISTER_PC);
	return 0;
}

bool cfi_rule_is_valid(const struct cfi_rule *rule)
{
	for (unsigned i = 0; i < N_REGISTERS; i++)
		if (rule->saved[i].kind >= N_SAVED_KINDS || rule->saved[i].base >= N_REGISTERS)
			return false;
	return rule->kind < N_CFA_KINDS && rule->base < N_REGISTERS && rule->index < N_REGISTERS;
}
