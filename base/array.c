#include "base/array.h"

#include "base/cleanup.h"

int array_reserve(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
	void **items = items_pointer;
	size_t grown = MAX(MAX(wanted, *capacity + *capacity / 2), 8);
	void *moved = reallocarray(*items, grown, item_size);
	if (!moved)
		return -ENOMEM;
	*items = moved;
	*capacity = grown;
	return 0;
}
