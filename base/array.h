/* Growable arrays are a pointer, a count and a capacity, kept by their owner. */
#pragma once

#include <stddef.h>

int array_reserve(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

/* Makes room for `wanted` items. Returns 0, or -ENOMEM with the array as it was. */
#define ARRAY_RESERVE(items, capacity, wanted)                                                     \
	((wanted) <= (capacity) ? 0                                                                \
				: array_reserve(&(items), &(capacity), wanted, sizeof(*(items))))
