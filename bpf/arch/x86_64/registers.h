/* The registers of x86-64 by DWARF number, and its layout of stacks and thread-local storage. */
#pragma once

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

	/* The neutral names, with REGISTER_SP. */
	REGISTER_PC = REGISTER_IP,
	REGISTER_FP = REGISTER_BP,
	REGISTER_RETURN_ADDRESS = REGISTER_IP, /* its column in call-frame tables */
	REGISTER_RESULT = REGISTER_AX,	       /* of a system call */
	REGISTER_SECOND_ARGUMENT = REGISTER_SI,
	/* The only other register that frames are commonly found from: the dynamic linker's are. */
	REGISTER_SECOND_BASE = REGISTER_BX,
};

#define CALLEE_SAVED_REGISTERS                                                                     \
	(REGISTER_BIT(REGISTER_BX) | REGISTER_BIT(REGISTER_BP) | REGISTER_BIT(REGISTER_R12) |      \
	 REGISTER_BIT(REGISTER_R13) | REGISTER_BIT(REGISTER_R14) | REGISTER_BIT(REGISTER_R15))

/* Leaf functions keep live data this far below the stack pointer. */
#define RED_ZONE_BYTES 128

/* From the thread pointer to the pointer to the dynamic thread vector. */
#define GLIBC_DTV_POINTER_OFFSET 8
#define MUSL_DTV_POINTER_OFFSET 8
