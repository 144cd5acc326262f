/* The registers that the replay asks perf for, in the order in which perf writes them. */
#pragma once

#include "bpf/arch/arch.h"

#include <stdint.h>

#define PERF_REGISTERS 0xff01ff /* ax to ip, and r8 to r15 */
#define REGISTER_AT(position) register_order[position]

static const uint8_t register_order[N_REGISTERS] = {
	REGISTER_AX,  REGISTER_BX,  REGISTER_CX,  REGISTER_DX,	REGISTER_SI,  REGISTER_DI,
	REGISTER_BP,  REGISTER_SP,  REGISTER_IP,  REGISTER_R8,	REGISTER_R9,  REGISTER_R10,
	REGISTER_R11, REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15,
};
