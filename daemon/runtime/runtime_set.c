#include "daemon/runtime/runtime_set.h"

#include "daemon/process/mappings.h"
#include "daemon/runtime/kinds.h"

#include <string.h>

#define MEMBERS_FOREACH(each, set)                                                                 \
	for (const struct runtime_member *(each) = (set)->members;                                 \
	     (each) < (set)->members + (set)->count; (each)++)

void runtime_set_deinit(struct runtime_set *set)
{
	while (set->count > 0)
		runtime_free(set->members[--set->count].runtime);
}

static int create(struct runtime_set *set, const struct runtime_kind *kind,
		  const struct native_exporter *module, struct runtime_member *member)
{
	snprintf(member->info.name, sizeof(member->info.name), "%s", kind->name);
	if (set->count == ARRAY_SIZE(set->members))
		return runtime_explain(&member->info, -EPROTONOSUPPORT,
				       "only %zu runtimes of one process are followed", set->count);
	member->info.interval_ns = sampling_rate_read(set->context.process, kind->rate_syntax);
	int r = kind->create(&member->runtime, &set->context, module, &member->info);
	if (r < 0)
		return r;
	member->runtime->module_start = module->base;
	member->runtime->module_end = module->end;
	return 0;
}

int runtime_set_add(struct runtime_set *set, const struct runtime_kind *kind,
		    const struct native_exporter *module)
{
	struct runtime_member member = { .mapped = true };

	int r = create(set, kind, module, &member);
	if (r == -EPROTONOSUPPORT) {
		set->refused = member.info;
		return 0;
	}
	if (r < 0)
		return r;
	set->members[set->count++] = member;
	set->n_changes++;
	return 0;
}

static bool is_member(void *userdata, uint64_t address)
{
	struct runtime_set *set = userdata;
	for (size_t i = 0; i < set->count; i++)
		if (runtime_module_holds(set->members[i].runtime, address))
			return set->members[i].mapped = true;
	return false;
}

static int add_module(void *userdata, const struct native_exporter *found)
{
	struct runtime_set *set = userdata;
	struct native_exporter module = *found;
	const struct runtime_kind *kind = runtime_identify(&module);
	bool was_full = set->count == ARRAY_SIZE(set->members);
	return kind ? runtime_set_add(set, kind, &module) ?: was_full : 0;
}

/* A host can unload a runtime that it has never started. */
static void drop_unmapped(struct runtime_set *set)
{
	for (size_t i = set->count; i-- > 0;) {
		struct runtime_member *member = &set->members[i];
		if (member->mapped || member->attached)
			continue;
		runtime_free(member->runtime);
		memmove(member, member + 1, (--set->count - i) * sizeof(*member));
		set->n_changes++;
	}
}

int runtime_set_search(struct runtime_set *set)
{
	const struct process *process = set->context.process;
	const struct exporter_visitor visitor = { is_member, add_module, set };
	const struct runtime_exports exports = runtime_list_exports();
	uint64_t code_size = process_code_size(process);

	if (code_size && code_size == set->searched_code_size)
		return 0;
	set->refused = (struct runtime_info){ 0 };
	for (size_t i = 0; i < set->count; i++)
		set->members[i].mapped = false;
	int r = native_visit_exporters(set->cache, process, exports.names, exports.count, &visitor);
	if (r < 0)
		return r;
	if (r == 0)
		drop_unmapped(set);
	/* A module may have been refused only because the dynamic linker was still loading it. */
	set->searched_code_size = set->refused.name[0] ? 0 : code_size;
	return 0;
}

static int attach_member(struct runtime_set *set, struct runtime_member *member,
			 const struct thread_address *threads, size_t n_threads)
{
	struct runtime_probe probe;

	member->info.reason[0] = '\0';
	int r = member->runtime->kind->attach(member->runtime, threads, n_threads, &probe,
					      &member->info);
	if (r < 0 && !member->info.reason[0])
		runtime_explain(&member->info, r, "its runtime cannot be read: %s", strerror(-r));
	if (r < 0)
		return r;
	member->attached = true;
	set->probe.runtimes[set->probe.n_runtimes++] = probe;
	if (set->first_attached)
		return 0;
	set->first_attached = member->runtime;
	if (member->runtime->kind->describe_clues)
		member->runtime->kind->describe_clues(member->runtime, &set->probe.clues);
	return 0;
}

int runtime_set_attach(struct runtime_set *set, const struct thread_address *threads,
		       size_t n_threads)
{
	bool may_yet_attach = false;

	for (size_t i = 0; i < set->count; i++) {
		struct runtime_member *member = &set->members[i];
		int r = member->attached ? 0 : attach_member(set, member, threads, n_threads);
		if (r == -ESRCH)
			return r;
		may_yet_attach |= r < 0 && r != -EPROTONOSUPPORT;
	}
	if (set->probe.n_runtimes > 0)
		return may_yet_attach;
	return may_yet_attach ? -EAGAIN : -EPROTONOSUPPORT;
}

static unsigned rank(const struct runtime_member *member)
{
	return 2 * member->attached + member->runtime->kind->names_the_process;
}

/* Adds to the reason in `info` why another runtime is not traced. */
static void mention(struct runtime_info *info, const struct runtime_info *other)
{
	struct runtime_info before = *info;
	runtime_explain(info, 0, "%s%sanother runtime in it (%s%s%s) is not traced: %s",
			before.reason, before.reason[0] ? "; " : "", other->name,
			other->version[0] ? " " : "", other->version, other->reason);
}

void runtime_set_describe(const struct runtime_set *set, struct runtime_info *info)
{
	if (set->count == 0) {
		*info = set->refused;
		if (!info->name[0])
			runtime_explain(info, 0, "it has no runtime loaded");
		return;
	}
	const struct runtime_member *first = set->members;
	MEMBERS_FOREACH(member, set)
		if (rank(member) > rank(first))
			first = member;
	*info = first->info;

	if (set->refused.name[0])
		mention(info, &set->refused);
	MEMBERS_FOREACH(member, set) {
		if (member == first || !member->info.reason[0])
			continue;
		if (!member->attached)
			mention(info, &member->info);
		else if (!info->reason[0])
			runtime_explain(info, 0, "%s", member->info.reason);
	}
}

struct runtime *runtime_set_owner(const struct runtime_set *set, uint64_t address)
{
	MEMBERS_FOREACH(member, set)
		if (runtime_module_holds(member->runtime, address))
			return member->runtime;
	return NULL;
}

void runtime_set_refresh(struct runtime_set *set, uint64_t now_ns)
{
	MEMBERS_FOREACH(member, set)
		if (member->runtime->kind->refresh)
			member->runtime->kind->refresh(member->runtime, now_ns);
}

void runtime_set_trim(struct runtime_set *set)
{
	MEMBERS_FOREACH(member, set)
		if (member->runtime->kind->trim)
			member->runtime->kind->trim(member->runtime);
}

bool runtime_set_has_precompiled(struct runtime_set *set, uint64_t address)
{
	MEMBERS_FOREACH(member, set)
		if (member->runtime->kind->has_precompiled &&
		    member->runtime->kind->has_precompiled(member->runtime, address))
			return true;
	return false;
}

int runtime_set_find_code(struct runtime_set *set, struct code_address address, uint64_t time_ns,
			  struct code *code)
{
	int r = -ENOENT;
	MEMBERS_FOREACH(member, set)
		if (r == -ENOENT && member->runtime->kind->find_code)
			r = member->runtime->kind->find_code(member->runtime, address, time_ns,
							     code);
	return r;
}

const struct function *runtime_set_name_stub(struct runtime_set *set, uint64_t pc,
					     const char *mapping_name)
{
	const struct function *function = NULL;
	MEMBERS_FOREACH(member, set)
		if (!function && member->runtime->kind->name_stub)
			function =
				member->runtime->kind->name_stub(member->runtime, pc, mapping_name);
	return function;
}

int runtime_set_read_transition(const struct runtime_set *set, const struct target_memory *stack,
				uint64_t frame, struct transition *transition)
{
	int r = -ENOENT;
	MEMBERS_FOREACH(member, set)
		if (r < 0 && member->runtime->kind->read_transition)
			r = member->runtime->kind->read_transition(member->runtime, stack, frame,
								   transition);
	return r;
}

int runtime_set_read_thread_name(struct runtime_set *set, const struct named_thread *thread,
				 struct buffer *name)
{
	int r = -ENOENT;
	MEMBERS_FOREACH(member, set) {
		if (r == 0 || !member->attached || !member->runtime->kind->read_thread_name)
			continue;
		buffer_clear(name);
		int answer = member->runtime->kind->read_thread_name(member->runtime, thread, name);
		if (answer == 0 || answer == -ENODATA)
			r = answer;
	}
	return r;
}
