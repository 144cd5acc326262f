#include "cli/profile/slice.h"

#include "base/hash.h"

#include <ctype.h>

const char *slice_parse_by(struct slice *slice, const char *text)
{
	bool is_thread = !strcasecmp(text, "thread"), is_endpoint = !strcasecmp(text, "endpoint");
	slice->by_thread |= is_thread;
	slice->by_endpoint |= is_endpoint;
	return is_thread || is_endpoint ? NULL : "thread or endpoint";
}

static bool takes_thread(const struct slice *slice, const struct profile_thread *thread)
{
	if (!slice->thread || !strcmp(slice->thread, thread->name))
		return true;
	char id[16];
	snprintf(id, sizeof(id), "%u", thread->tid);
	return thread->tid && !strcmp(slice->thread, id);
}

/* Routing ignores letter case, and spaces are only the user's way of typing. */
static bool is_typed_as(const char *text, const char *typed)
{
	for (;; text++, typed++) {
		text += strspn(text, " \t");
		typed += strspn(typed, " \t");
		if (!*text || tolower((unsigned char)*text) != tolower((unsigned char)*typed))
			return !*text && !*typed;
	}
}

static bool takes_endpoint(const struct slice *slice, const struct profile_thread *thread)
{
	const char *endpoint = thread->endpoint ?: SLICE_NO_ENDPOINT;
	return !slice->endpoint || is_typed_as(endpoint, slice->endpoint) ||
	       (thread->endpoint && is_typed_as(strchrnul(endpoint, ' '), slice->endpoint));
}

bool slice_takes(const struct slice *slice, const struct profile_thread *thread)
{
	return takes_thread(slice, thread) && takes_endpoint(slice, thread);
}

static int add_marker(struct profile *profile, int node, struct buffer *name)
{
	const char *text = buffer_string(name);
	node = node < 0 ? node : name->failed ? -ENOMEM : profile_add_marker(profile, node, text);
	buffer_clear(name);
	return node;
}

int slice_add_root(const struct slice *slice, struct profile *profile,
		   const struct profile_thread *thread)
{
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	int node = PROFILE_ROOT;
	if (slice->by_endpoint) {
		if (thread->endpoint)
			buffer_printf(&name, SLICE_ENDPOINT_PREFIX "%s]", thread->endpoint);
		else
			buffer_puts(&name, SLICE_NO_ENDPOINT);
		node = add_marker(profile, node, &name);
	}
	if (!slice->by_thread || !thread->tid)
		return node;
	if (*thread->name)
		buffer_printf(&name, "[thread %s]", thread->name);
	else
		buffer_printf(&name, "[thread %u]", thread->tid);
	return add_marker(profile, node, &name);
}

/* Appends each thread or endpoint once. */
static int list_choices(const struct profile *profile, bool of_endpoints, struct buffer *list)
{
	_cleanup_(map_deinit) struct map listed = { 0 };
	for (size_t i = 0; i < profile->n_threads && listed.count <= SLICE_MAX_LISTED; i++) {
		const struct profile_thread *thread = &profile->threads[i];
		const char *name = of_endpoints ? thread->endpoint : thread->name;
		if (of_endpoints ? !name : !thread->tid)
			continue;
		uint64_t key = *name ? hash_string(0, name) : thread->tid;
		if (map_get(&listed, key))
			continue;
		buffer_puts(list, listed.count ? ", " : "");
		if (map_put(&listed, key, true) < 0)
			return -ENOMEM;
		if (listed.count > SLICE_MAX_LISTED)
			buffer_puts(list, "and more");
		else if (*name)
			buffer_printf(list, "'%s'", name);
		else
			buffer_printf(list, "%u", thread->tid);
	}
	return 0;
}

int slice_check(const struct slice *slice, const struct profile *profile, struct problem *problem)
{
	bool has_thread = !slice->thread, has_endpoint = !slice->endpoint;
	for (size_t i = PROFILE_NO_THREAD + 1; i < profile->n_threads; i++) {
		has_thread |= takes_thread(slice, &profile->threads[i]);
		has_endpoint |= takes_endpoint(slice, &profile->threads[i]);
	}
	if (has_thread && has_endpoint)
		return 0;
	_cleanup_(buffer_deinit) struct buffer list = { 0 };
	if (list_choices(profile, has_thread, &list) < 0)
		return problem_no_memory(problem);
	const char *none = has_thread ? "none has an endpoint, which takes " ENDPOINT_NEEDS
				      : "there are none at all";
	return problem_fail(problem, -ESRCH, "no sample is of %s '%s'; %s%s",
			    has_thread ? "an endpoint" : "a thread",
			    has_thread ? slice->endpoint : slice->thread,
			    list.size ? "there are samples of " : none, buffer_string(&list));
}
