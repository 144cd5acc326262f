/* Growable arrays are a pointer, a count and a capacity, kept by their owner. */
#pragma once

#include <stddef.h>

int array_reserve(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

/* Makes room for `wanted` items. Returns 0, or -ENOMEM with the array as it was. */
#define ARRAY_RESERVE(items, capacity, wanted)                                                     \
	((wanted) <= (capacity) ? 0                                                                \
				: array_reserve(&(items), &(capacity), wanted, sizeof(*(items))))

/* How many of `count` sorted items meet `condition`, which holds for the first ones only. */
#define ARRAY_COUNT_LEADING(count, index, condition)                                               \
	({                                                                                         \
		size_t low_ = 0;                                                                   \
		for (size_t high_ = (count); low_ < high_;) {                                      \
			size_t(index) = low_ + (high_ - low_) / 2;                                 \
			if (condition)                                                             \
				low_ = (index) + 1;                                                \
			else                                                                       \
				high_ = (index);                                                   \
		}                                                                                  \
		low_;                                                                              \
	})
