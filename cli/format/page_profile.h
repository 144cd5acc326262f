/* A profile as the JSON that cli/page/profile.js reads. */
#pragma once

#include "base/buffer.h"
#include "cli/profile/profile.h"

#include <jansson.h>

/* Past the first, the lightest calls are merged. Past the second, the timeline gets coarser. */
struct page_limits {
	size_t max_nodes, max_cells;
};

/* The page opens with `mode`. 0, -ENOMEM or -E2BIG. */
int page_append_profile(struct buffer *out, const struct profile *profile, enum mode mode,
			struct page_limits limits);
/* No '<' reaches the page, so no name can end the element that holds it. NULL fails `out`. */
void page_append_json(struct buffer *out, const json_t *json);
