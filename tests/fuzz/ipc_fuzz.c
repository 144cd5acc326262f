/* Any request. What is accepted must rebuild into one that is accepted too, without the sampler. */
#include "daemon/server/plan.h"
#include "proto/control.h"
#include "proto/ipc_relay.h"
#include "tests/fuzz/fuzz.h"

static struct cursor payload_of(const uint8_t *message, size_t size)
{
	return cursor_over(message + IPC_HEADER_SIZE, size - IPC_HEADER_SIZE);
}

static void try_collect(uint16_t command, struct cursor payload)
{
	const struct plan_context context = { &SERVER_DEFAULT_SETTINGS, .access = ACCESS_COMMANDS };
	_cleanup_(plan_deinit) struct plan plan = { 0 };
	_cleanup_(buffer_deinit) struct buffer text = { 0 }, rebuilt = { 0 };
	if (plan_collect(&plan, command, payload, &context, &text) != 0)
		return;
	plan_describe(&plan, &text);
	ipc_write_collect(&rebuilt, command, &plan.forwarded);
	if (rebuilt.failed || plan.forwarded.providers.count == 0)
		return;
	_cleanup_(ipc_collect_deinit) struct ipc_collect again = { 0 };
	if (ipc_read_collect(&again, command, payload_of(rebuilt.bytes, rebuilt.size)) < 0 ||
	    provider_list_find(&again.providers, PROVIDER_SAMPLER))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ipc_header header;
	if (size < IPC_HEADER_SIZE || ipc_read_header(&header, data) < 0)
		return 0;
	struct cursor payload = payload_of(data, size);
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	_cleanup_(buffer_deinit) struct buffer names = { 0 };
	if (header.command >= IPC_COLLECT_TRACING_1 && header.command <= IPC_COLLECT_TRACING_6)
		try_collect(header.command, payload);
	ipc_rebuild_relayed(&out, header.command, payload);
	control_read_history(&(struct control_history){ 0 }, &names, payload);
	ipc_read_error(payload, &out);
	return 0;
}

static void seed(struct buffer *message)
{
	fuzz_seed(message->bytes, message->size);
	buffer_clear(message);
}

void fuzz_add_seeds(void)
{
	_cleanup_(buffer_deinit) struct buffer message = { 0 };
	_cleanup_(ipc_collect_deinit) struct ipc_collect collect = { .buffer_mb = 256 };
	provider_list_add(&collect.providers, PROVIDER_SAMPLER, 0, 4, "interval=5;mode=cpu");
	provider_list_add(&collect.providers, PROVIDER_RUNTIME, 1, 5, NULL);
	for (int command = IPC_COLLECT_TRACING_1; command <= IPC_COLLECT_TRACING_6; command++) {
		ipc_write_collect(&message, command, &collect);
		seed(&message);
	}
	control_write_history(&message, &(struct control_history){ .name = "Shop" });
	seed(&message);
	size_t start = ipc_begin(&message, 0x0403);
	ipc_write_string(&message, "NAME");
	ipc_write_string(&message, "value");
	ipc_end(&message, start);
	seed(&message);
}
