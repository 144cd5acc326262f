/* A place in a runtime's code at which a hardware breakpoint samples allocations or throws. */
#pragma once

#include "bpf/arch/arch.h"

#define SITE_NO_REGISTER 63 /* one less than a power of two */
#define SITE_AMOUNT_PER_THROW 1000

/* Each use has a debug register, which leaves at least two for a debugger. */
enum breakpoint_use {
	BREAKPOINT_FOR_ALLOCATIONS,
	BREAKPOINT_FOR_THROWS,
	N_BREAKPOINTS,
};

struct site {
	__u64 address;
	__u32 kind; /* the record_kind of its samples */
	/* For small objects: what holds their bytes, and what points at the allocator's context. */
	__u16 amount_register, context_register;
};
