#pragma once

#include <linux/types.h>

/*
 * Bounds a value in a way that every BPF verifier follows. A comparison is not enough, because the
 * compiler may make it on a copy, and it drops a mask that it knows to be needless. Here it knows
 * nothing of the value before the mask, and cannot use any but the masked value after it.
 */
#define PROBE_MASK(value, mask)                                                                    \
	({                                                                                         \
		__u64 masked_ = (value);                                                           \
		asm volatile("" : "+r"(masked_));                                                  \
		masked_ &= (mask);                                                                 \
		asm volatile("" : "+r"(masked_));                                                  \
		masked_;                                                                           \
	})
