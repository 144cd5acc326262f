#include "cli/profile/provenance.h"

#include "base/hash.h"
#include "base/secrets.h"

void provenance_deinit(struct provenance *provenance)
{
	buffer_deinit(&provenance->title);
	buffer_deinit(&provenance->sources);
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
	struct buffer *sources = &provenance->sources;
	if (provenance->n_sources == 0) {
		snprintf(provenance->first.name, sizeof(provenance->first.name), "%s",
			 source->name);
		provenance->first.pid = strtoul(source->pid, NULL, 10);
		provenance->first.build = *source->build ? hash_string(0, source->build) : 0;
	}
	if (provenance->n_sources++ >= PROVENANCE_MAX_SOURCES)
		return 0;
	buffer_printf(sources, "%s (%s)", source->name, source->pid);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (*parts[i][1])
			buffer_printf(sources, ", %s%s", parts[i][0], parts[i][1]);
	buffer_u8(sources, 0);
	return sources->failed ? -ENOMEM : 0;
}

int provenance_describe(struct provenance *provenance, struct profile *profile)
{
	int r = 0;
	profile->facts.source = provenance->first;
	profile->facts.n_processes = provenance->n_sources;
	if (provenance->title.size > 0)
		r = profile_add_text(profile, PROFILE_TITLE, "%s",
				     buffer_string(&provenance->title));
	r = r ?: profile_add_lines(profile, PROFILE_SOURCES, &provenance->sources);
	if (r == 0 && provenance->n_sources > PROVENANCE_MAX_SOURCES)
		r = profile_add_text(profile, PROFILE_SOURCES, "and %u more processes",
				     provenance->n_sources - PROVENANCE_MAX_SOURCES);
	return r;
}
