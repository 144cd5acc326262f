/* A subscriber's request to name code addresses, on its way to a worker and back. */
#pragma once

#include "daemon/model/frame_table.h"

#include <stdlib.h>
#include <sys/queue.h>

struct naming {
	STAILQ_ENTRY(naming) link;
	uint64_t subscription_id; /* the subscription may be freed before the answer comes */
	size_t count;
	const struct function **functions; /* the answer, within this allocation */
	uint64_t addresses[];
};
STAILQ_HEAD(naming_queue, naming);

static inline void naming_queue_deinit(struct naming_queue *queue)
{
	for (struct naming *naming; (naming = STAILQ_FIRST(queue)); free(naming))
		STAILQ_REMOVE_HEAD(queue, link);
}
