#include "cli/profile/provenance.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/secrets.h"

void provenance_deinit(struct provenance *provenance)
{
	buffer_deinit(&provenance->title);
	buffer_deinit(&provenance->texts);
	free(provenance->sources);
}

int provenance_add_title(struct provenance *provenance, const char *command_line)
{
	if (provenance->title.size > 0)
		return 0;
	secrets_mask_line(&provenance->title, command_line);
	provenance->has_secrets = strstr(buffer_string(&provenance->title), SECRET_MASK) &&
				  !strstr(command_line, SECRET_MASK);
	return provenance->title.failed ? -ENOMEM : 0;
}

int provenance_add_source(struct provenance *provenance, const struct trace_source *source)
{
	const char *const parts[][2] = { { "host ", source->host },
					 { "pod ", source->pod },
					 { "", source->runtime },
					 { "build ", source->build } };
	struct buffer *texts = &provenance->texts;
	size_t count = provenance->n_sources;
	if (count == PROVENANCE_MAX_PROCESSES)
		return -E2BIG;
	if (ARRAY_RESERVE(provenance->sources, provenance->sources_capacity, count + 1) < 0)
		return -ENOMEM;
	struct described_source *added = &provenance->sources[provenance->n_sources++];
	*added = (struct described_source){
		.source = { .pid = strtoul(source->pid, NULL, 10),
			    .build = *source->build ? hash_string(0, source->build) : 0 },
		.text_offset = texts->size,
	};
	snprintf(added->source.name, sizeof(added->source.name), "%s", source->name);
	buffer_printf(texts, "%s (%s)", source->name, source->pid);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (*parts[i][1])
			buffer_printf(texts, ", %s%s", parts[i][0], parts[i][1]);
	buffer_u8(texts, 0);
	return texts->failed ? -ENOMEM : 0;
}

bool provenance_is_chosen(const struct provenance *provenance, uint32_t index,
			  const struct control_processes *choices)
{
	for (size_t i = 0; i < choices->count && index < provenance->n_sources; i++) {
		const struct control_process *choice = &choices->items[i];
		const struct profile_source *source = &provenance->sources[index].source;
		if (choice->pid ? choice->pid == source->pid : !strcmp(choice->name, source->name))
			return true;
	}
	return choices->count == 0;
}

/* The trace has the command line of its first process alone. */
static int add_title(struct provenance *provenance, bool is_of_one_name, bool has_first,
		     struct profile *profile)
{
	const struct profile_facts *facts = &profile->facts;
	if (!is_of_one_name)
		return profile_add_text(profile, PROFILE_TITLE, "%u processes", facts->n_processes);
	bool is_another = facts->n_processes > 0 && !has_first;
	const char *title = is_another ? facts->source.name : buffer_string(&provenance->title);
	return *title ? profile_add_text(profile, PROFILE_TITLE, "%s", title) : 0;
}

int provenance_describe(struct provenance *provenance, const struct control_processes *choices,
			uint32_t only, struct profile *profile)
{
	struct profile_facts *facts = &profile->facts;
	bool is_of_one_name = true, has_first = false;
	int r = 0;
	for (uint32_t i = 0; i < provenance->n_sources && r == 0; i++) {
		const struct described_source *described = &provenance->sources[i];
		if (only == PROVENANCE_ALL ? !provenance_is_chosen(provenance, i, choices)
					   : i != only)
			continue;
		if (facts->n_processes++ == 0)
			facts->source = described->source;
		has_first |= i == 0;
		is_of_one_name &= !strcmp(described->source.name, facts->source.name);
		if (facts->n_processes <= PROVENANCE_MAX_SOURCES)
			r = profile_add_text(profile, PROFILE_SOURCES, "%s",
					     (const char *)provenance->texts.bytes +
						     described->text_offset);
	}
	if (r == 0 && facts->n_processes > PROVENANCE_MAX_SOURCES)
		r = profile_add_text(profile, PROFILE_SOURCES, "and %u more processes",
				     facts->n_processes - PROVENANCE_MAX_SOURCES);
	return r ?: add_title(provenance, is_of_one_name, has_first, profile);
}
