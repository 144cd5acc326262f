/* A thread's user registers, in the order of their DWARF numbers. */
#pragma once

#include <linux/types.h>

enum register_number {
	REGISTER_AX,
	REGISTER_DX,
	REGISTER_CX,
	REGISTER_BX,
	REGISTER_SI,
	REGISTER_DI,
	REGISTER_BP,
	REGISTER_SP,
	REGISTER_R8,
	REGISTER_R9,
	REGISTER_R10,
	REGISTER_R11,
	REGISTER_R12,
	REGISTER_R13,
	REGISTER_R14,
	REGISTER_R15,
	REGISTER_IP,
	N_REGISTERS,
};

struct registers {
	__u64 values[N_REGISTERS];
	__u64 thread_pointer; /* fsbase */
};

/* Leaf functions keep live data this far below the stack pointer. */
#define RED_ZONE_BYTES 128
