#include "cli/profile/slice.h"

#include "base/hash.h"

const char *slice_parse_by(struct slice *slice, const char *text)
{
	slice->by_thread = !strcasecmp(text, "thread");
	return slice->by_thread ? NULL : "thread";
}

bool slice_takes(const struct slice *slice, const struct profile_thread *thread)
{
	if (!slice->thread || !strcmp(slice->thread, thread->name))
		return true;
	char id[16];
	snprintf(id, sizeof(id), "%u", thread->tid);
	return !strcmp(slice->thread, id);
}

int slice_add_root(const struct slice *slice, struct profile *profile,
		   const struct profile_thread *thread)
{
	if (!slice->by_thread)
		return PROFILE_ROOT;
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	if (*thread->name)
		buffer_printf(&name, "[thread %s]", thread->name);
	else
		buffer_printf(&name, "[thread %u]", thread->tid);
	const char *text = buffer_string(&name);
	return name.failed ? -ENOMEM : profile_add_marker(profile, PROFILE_ROOT, text);
}

int slice_check(const struct slice *slice, const struct profile *profile, struct problem *problem)
{
	if (!slice->thread)
		return 0;
	_cleanup_(buffer_deinit) struct buffer list = { 0 };
	_cleanup_(map_deinit) struct map listed = { 0 };
	for (size_t i = PROFILE_NO_THREAD + 1; i < profile->n_threads; i++) {
		const struct profile_thread *thread = &profile->threads[i];
		if (slice_takes(slice, thread))
			return 0;
		uint64_t key = *thread->name ? hash_string(0, thread->name) : thread->tid;
		if (listed.count > SLICE_MAX_LISTED || map_get(&listed, key))
			continue;
		buffer_puts(&list, listed.count ? ", " : "");
		if (map_put(&listed, key, true) < 0)
			return problem_no_memory(problem);
		if (listed.count > SLICE_MAX_LISTED)
			buffer_puts(&list, "and more");
		else if (*thread->name)
			buffer_printf(&list, "'%s'", thread->name);
		else
			buffer_printf(&list, "%u", thread->tid);
	}
	return problem_fail(problem, -ESRCH, "no sample is of a thread '%s'; %s%s", slice->thread,
			    listed.count ? "there are samples of " : "there are none at all",
			    buffer_string(&list));
}
