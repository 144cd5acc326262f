#include "cli/profile/sample_labels.h"

#include "base/hash.h"

void label_texts_deinit(struct label_texts *texts)
{
	MAP_FOREACH(entry, &texts->by_hash)
		free(entry->pointer);
	map_deinit(&texts->by_hash);
}

static int keep_text(struct label_texts *texts, const char *text, const char **out)
{
	uint64_t key = hash_string(0, text);
	if ((*out = map_get_pointer(&texts->by_hash, key)))
		return 0;
	if (texts->by_hash.count >= LABELS_MAX_ENDPOINTS)
		return -E2BIG;
	_cleanup_free_ char *copy = strdup(text);
	if (!copy || map_put_pointer(&texts->by_hash, key, copy) < 0)
		return -ENOMEM;
	*out = TAKE_PTR(copy);
	return 0;
}

int sample_labels_read(struct label_texts *texts, const struct labels *labels,
		       struct sample_labels *out)
{
	*out = (struct sample_labels){ .locks = lock_labels_of(labels) };
	int r = 0;
	for (const struct label *label = labels->items;
	     label < labels->items + labels->count && r == 0; label++) {
		if (!strcmp(label->key, LABEL_ENDPOINT) && *label->value)
			r = keep_text(texts, label->value, &out->endpoint);
		if (strcmp(label->key, LABEL_ASYNC_CALLERS) != 0)
			continue;
		char *rest;
		out->has_callers = true;
		out->callers_id = strtoul(label->value, &rest, 10);
		out->n_replaced = strtoul(rest, NULL, 10);
	}
	return r;
}
