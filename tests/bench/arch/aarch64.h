/* The registers that the replay asks perf for, in the order in which perf writes them. */
#pragma once

#include "bpf/arch/arch.h"

#define PERF_REGISTERS ALL_REGISTERS
#define REGISTER_AT(position) (position)
