/* A place in a runtime's code that a hardware breakpoint watches. */
#pragma once

#include "bpf/arch/arch.h"

#define SITE_NO_REGISTER 63 /* one less than a power of two */
#define SITE_AMOUNT_PER_THROW 1000
/* A site of this kind takes no samples: it notes the request of a thread that starts to collect. */
#define SITE_COLLECTION 0xffffffff

/* Each use has a debug register, which leaves at least two for a debugger. */
enum breakpoint_use {
	BREAKPOINT_FOR_ALLOCATIONS,
	BREAKPOINT_FOR_THROWS,
	N_BREAKPOINTS,
};

struct site {
	__u64 address;
	__u32 kind; /* the record_kind of its samples, or SITE_COLLECTION */
	/* For small objects: what holds their bytes, and what points at the allocator's context. */
	__u16 amount_register, context_register;
};
