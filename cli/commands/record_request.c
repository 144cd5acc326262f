#include "cli/commands/record_request.h"

#include "base/clock.h"
#include "proto/provider_sampler.h"
#include "proto/trace.h"

#define DEFAULT_BUFFER_MB 64
#define MEGABYTE_SHIFT 20

static int add_providers(struct provider_list *list, const char *text, struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer cause = { 0 };
	int r = provider_list_parse(list, text, &cause);
	if (r == -ENOMEM)
		return problem_no_memory(problem);
	return r < 0 ? problem_fail(problem, -EINVAL, "--providers: %s", buffer_string(&cause)) : 0;
}

static int add_preset(struct provider_list *list, const json_t *presets, const char *name,
		      struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer known = { 0 };
	size_t i;
	json_t *preset;
	json_array_foreach(presets, i, preset) {
		if (!strcasecmp(field_text(preset, "name"), name))
			return add_providers(list, field_text(preset, "providers"), problem);
		buffer_printf(&known, "%s%s", i ? ", " : "", field_text(preset, "name"));
	}
	return problem_fail(problem, -EINVAL, "there is no profile '%s'; the known ones are %s",
			    name, buffer_string(&known));
}

static int add_presets(struct provider_list *list, const struct arguments *arguments,
		       bool runtime_events, struct problem *problem)
{
	if (arguments->presets.count == 0 && !runtime_events)
		return add_providers(list, PROVIDER_SAMPLER, problem);
	json_auto_t *reply = NULL;
	int r = client_query(arguments->runtime_dir, CONTROL_PROFILES, &reply, problem);
	const json_t *presets = field(reply, "profiles");
	if (r == 0 && arguments->presets.count == 0)
		return add_preset(list, presets, provider_builtin_presets[0].name, problem);
	for (size_t i = 0; i < arguments->presets.count && r == 0; i++) {
		_cleanup_free_ char *names = strdup(arguments->presets.values[i]);
		if (!names)
			return problem_no_memory(problem);
		for (char *rest = names; rest && r == 0;)
			r = add_preset(list, presets, provider_next_field(&rest, ','), problem);
	}
	return r;
}

/* An option overrides the same argument in a preset or in --providers. */
static int set_sampler(struct provider_list *list, const struct arguments *arguments,
		       struct problem *problem)
{
	if (arguments->given & (TAKES(INTERVAL) | TAKES(MODE) | TAKES(FRAMES))) {
		int r = add_providers(list, PROVIDER_SAMPLER, problem);
		if (r < 0)
			return r;
	}
	struct provider *provider = provider_list_find(list, PROVIDER_SAMPLER);
	if (!provider)
		return 0;
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	struct sampler_arguments sampler = { 0 };
	if (sampler_arguments_parse(&sampler, provider->arguments, &text) < 0)
		return problem_fail(problem, -EINVAL, "--providers: %s", buffer_string(&text));
	if (arguments->given & TAKES(INTERVAL))
		sampler.interval_ns = arguments->interval_ns;
	if (arguments->given & TAKES(MODE))
		sampler.mode = mode_sampled(arguments->mode);
	if (arguments->given & TAKES(FRAMES))
		sampler.managed_only = arguments_need_managed_only(arguments);

	buffer_printf(&text, "interval=%.6f;mode=%s;frames=%s",
		      (double)sampler.interval_ns / NS_PER_MS, mode_name(sampler.mode),
		      sampler.managed_only ? "managed" : "all");
	if (sampler.since_ns)
		buffer_printf(&text, ";since=%.6fms", (double)sampler.since_ns / NS_PER_MS);
	buffer_puts(&text, sampler.lists_requests ? ";requests=all" : "");
	char *merged = strdup(buffer_string(&text));
	free(TAKE(provider->arguments, merged));
	if (!merged || text.failed)
		return problem_no_memory(problem);
	return add_providers(list, TRACE_PROVIDER_NETTRACED, problem);
}

int record_request_make(struct ipc_collect *collect, const struct arguments *arguments,
			bool runtime_events, struct problem *problem)
{
	struct provider_list *list = &collect->providers;
	int r = 0;
	for (size_t i = 0; i < arguments->providers.count && r == 0; i++)
		r = add_providers(list, arguments->providers.values[i], problem);
	if (r == 0)
		r = add_presets(list, arguments, runtime_events, problem);
	if (r == 0)
		r = set_sampler(list, arguments, problem);
	if (r < 0)
		return r;
	if (list->count == 0)
		return problem_fail(
			problem, -EINVAL,
			"that leaves nothing to record; add --providers or another --profile");
	collect->buffer_mb = arguments->buffer_bytes >> MEGABYTE_SHIFT ?: DEFAULT_BUFFER_MB;
	collect->rundown_keywords = runtime_events ? IPC_DEFAULT_RUNDOWN : 0;
	collect->stacks = true;
	return 0;
}
