/* What a sample's or an event's labels say, kept for longer than the trace's reader keeps them. */
#pragma once

#include "cli/profile/lock_waits.h"

#define LABELS_MAX_ENDPOINTS 65536

/* Empty when zeroed. */
struct sample_labels {
	struct lock_labels locks;
	const char *endpoint; /* or NULL */
	bool has_callers;     /* see LABEL_ASYNC_CALLERS */
	uint32_t callers_id, n_replaced;
};

/* Empty when zeroed. It owns the text of the labels that were read with it. */
struct label_texts {
	struct map by_hash;
};

void label_texts_deinit(struct label_texts *texts);
/* Results are as in profile.h. */
int sample_labels_read(struct label_texts *texts, const struct labels *labels,
		       struct sample_labels *out);
