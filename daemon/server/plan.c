#include "daemon/server/plan.h"

#include "base/units.h"
#include "proto/provider_sampler.h"
#include "proto/trace.h"

#define FOLLOW_BUFFER_BYTES (UINT64_C(16) << 20)
#define KEYWORD_GC_HEAP_DUMP UINT64_C(0x100000)

void plan_deinit(struct plan *plan)
{
	ipc_collect_deinit(&plan->forwarded);
}

static uint32_t refuse_encoding(int error, struct buffer *problem)
{
	switch (-error) {
	case EOPNOTSUPP:
		buffer_puts(problem,
			    "only a nettrace stream is offered; use the runtime's own socket "
			    "for other kinds");
		return IPC_E_NOT_SUPPORTED;
	case ENOSYS:
		/* Runtimes without that mode answer so, and clients then try an older command. */
		buffer_puts(problem,
			    "a buffer that blocks the target when it is full is not offered; "
			    "stock clients try again without one");
		return IPC_E_UNKNOWN_COMMAND;
	case E2BIG:
		buffer_printf(problem,
			      "a session takes at most %d providers, with names of up to %d bytes",
			      PROVIDER_LIST_MAX, PROVIDER_NAME_MAX);
		return IPC_E_BAD_ENCODING;
	case ENOMEM:
		buffer_puts(problem, "out of memory");
		return IPC_E_FAIL;
	default:
		buffer_puts(problem,
			    "the CollectTracing request is malformed: it needs a buffer size, "
			    "and providers that each have a name and a level from 0 to 5");
		return IPC_E_BAD_ENCODING;
	}
}

static void plan_sampling(struct plan *plan, const struct sampler_arguments *arguments,
			  const struct plan_context *context)
{
	const struct server_settings *settings = context->settings;
	uint64_t asked = arguments->interval_ns ?: context->target_interval_ns ?: settings->interval_ns;
	uint64_t fastest = context->uid == 0 ? 0 : settings->min_user_interval_ns;
	uint64_t interval =
		MIN(MAX(asked, MAX(fastest, SAMPLER_INTERVAL_MIN_NS)), SAMPLER_INTERVAL_MAX_NS);
	plan->subscription = (struct subscription_options){
		.mode = arguments->mode,
		.interval_ns = interval,
		.join_history = arguments->since_ns > 0,
		.lists_requests = arguments->lists_requests,
	};
	plan->clamped_interval_ns = interval == asked ? 0 : asked;
	plan->managed_only = arguments->managed_only;
	plan->since_ns = arguments->since_ns;
}

static void remove_provider(struct provider_list *list, struct provider *provider)
{
	provider_deinit(provider);
	list->count--;
	memmove(provider, provider + 1,
		(size_t)(list->items + list->count - provider) * sizeof(*provider));
}

uint32_t plan_collect(struct plan *plan, uint16_t command, struct cursor payload,
		      const struct plan_context *context, struct buffer *problem)
{
	int r = ipc_read_collect(&plan->forwarded, command, payload);
	if (r < 0)
		return refuse_encoding(r, problem);

	uint64_t asked_bytes = (uint64_t)plan->forwarded.buffer_mb << 20;
	plan->buffer_bytes = MIN(asked_bytes, context->settings->max_buffer_bytes);
	plan->clamped_buffer_bytes = plan->buffer_bytes == asked_bytes ? 0 : asked_bytes;
	/* The runtime's buffer is the target's own memory, which its owner may use as they like. */
	if (context->access < ACCESS_COMMANDS)
		plan->forwarded.buffer_mb = (uint32_t)MAX(plan->buffer_bytes >> 20, 1);

	struct provider_list *providers = &plan->forwarded.providers;
	struct sampler_arguments arguments = { 0 };
	for (struct provider *sampler;
	     (sampler = provider_list_find(providers, PROVIDER_SAMPLER));) {
		if (sampler_arguments_parse(&arguments, sampler->arguments, problem) < 0)
			return IPC_E_INVALID_ARGUMENT;
		if (event_filter_allows(&sampler->filter, TRACE_EVENT_THREAD_SAMPLE))
			plan_sampling(plan, &arguments, context);
		remove_provider(providers, sampler);
	}
	for (struct provider *own;
	     (own = provider_list_find(providers, TRACE_PROVIDER_NETTRACED));) {
		plan->with_causes = true;
		remove_provider(providers, own);
	}
	for (struct provider *all; (all = provider_list_find(providers, "*"));) {
		plan->withheld = "the provider * would switch on the runtime's own sampler; name "
				 "the providers that you want";
		remove_provider(providers, all);
	}
	if (providers->count > 0 && context->lacks_event_pipe) {
		plan->withheld = "this runtime has no EventPipe, so there are only samples";
		provider_list_deinit(providers);
	}
	bool denied = providers->count > 0 && context->access < ACCESS_PROVIDERS;
	if (denied) {
		plan->withheld = "providers other than the sampler are only for the process's own "
				 "user and root, unless group-may-forward is set";
		provider_list_deinit(providers);
	}
	if (plan->subscription.mode == MODE_NONE && providers->count == 0) {
		buffer_printf(problem, "%s%s", denied ? "access denied: " : "",
			      plan->withheld ?: "the request filters out every event");
		return denied ? IPC_E_ACCESS_DENIED : IPC_E_NOT_SUPPORTED;
	}
	const struct provider *runtime = provider_list_find(providers, PROVIDER_RUNTIME);
	plan->heap_dump = runtime && (runtime->keywords & KEYWORD_GC_HEAP_DUMP) &&
			  plan->subscription.mode == MODE_NONE &&
			  context->access == ACCESS_COMMANDS;
	return 0;
}

void plan_follow(struct plan *plan, const struct plan_context *context)
{
	plan->subscription = (struct subscription_options){
		.mode = MODE_WALL,
		.interval_ns = context->settings->record_interval_ns,
		.background = true,
	};
	plan->with_causes = true;
	plan->buffer_bytes = MIN(FOLLOW_BUFFER_BYTES, context->settings->max_buffer_bytes);
}

void plan_describe(const struct plan *plan, struct buffer *out)
{
	const struct subscription_options *subscription = &plan->subscription;
	if (subscription->mode == MODE_NONE)
		buffer_puts(out, "no samples");
	else
		buffer_printf(out, "%s samples every %g ms", mode_name(subscription->mode),
			      (double)subscription->interval_ns / NS_PER_MS);
	if (plan->clamped_interval_ns)
		buffer_printf(out, " (clamped from %g ms%s)",
			      (double)plan->clamped_interval_ns / NS_PER_MS,
			      plan->clamped_interval_ns < subscription->interval_ns
				      ? " by min-user-interval"
				      : "");
	buffer_printf(out, ", buffer %s", units_size(plan->buffer_bytes).text);
	if (plan->clamped_buffer_bytes)
		buffer_printf(out, " (clamped from %s by max-buffer)",
			      units_size(plan->clamped_buffer_bytes).text);
	const struct provider_list *providers = &plan->forwarded.providers;
	for (size_t i = 0; i < providers->count; i++)
		buffer_printf(out, ", %s%s", i == 0 ? "forwarding " : "", providers->items[i].name);
}
