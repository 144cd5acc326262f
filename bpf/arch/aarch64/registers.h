/* The registers of arm64 by DWARF number, and its layout of stacks and thread-local storage. */
#pragma once

enum register_number {
	REGISTER_X0,
	REGISTER_X1,
	REGISTER_X8 = 8,   /* the number of a system call */
	REGISTER_X16 = 16, /* linkers and stubs jump through this and the next */
	REGISTER_X17,
	REGISTER_X19 = 19,
	REGISTER_FP = 29,
	REGISTER_LR,
	REGISTER_SP,
	REGISTER_PC,
	N_REGISTERS,

	/* The other neutral names. */
	REGISTER_RETURN_ADDRESS = REGISTER_LR, /* its column in call-frame tables */
	REGISTER_RESULT = REGISTER_X0,	       /* of a system call */
	REGISTER_SECOND_ARGUMENT = REGISTER_X1,
	/* A compiler that realigns a frame of variable size finds its variables from this. */
	REGISTER_SECOND_BASE = REGISTER_X19,
};

#define CALLEE_SAVED_REGISTERS (REGISTER_BIT(REGISTER_LR) - REGISTER_BIT(REGISTER_X19))

#define RED_ZONE_BYTES 0

/* From the thread pointer to the pointer to the dynamic thread vector. */
#define GLIBC_DTV_POINTER_OFFSET 0
#define MUSL_DTV_POINTER_OFFSET (-8)
