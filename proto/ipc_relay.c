#include "proto/ipc_relay.h"

#define GUID_SIZE 16

static const struct relayed {
	uint16_t command;
	const char *name;
	/* u: u32. g: GUID. b: counted bytes. s: string. S: string that may not be empty. */
	const char *fields;
	bool slow;
} commands[] = {
	{ 0x0101, "dump", "Suu", true },
	{ 0x0102, "dump", "Suu", true },
	{ 0x0103, "dump", "Suu", true },
	{ 0x0301, "attach profiler", "ugSb", true },
	{ 0x0302, "startup profiler", "gS", false },
	{ 0x0402, "environment", "", false },
	{ 0x0403, "set environment variable", "Ss", false },
	{ 0x0405, "enable perf map", "u", true },
	{ 0x0406, "disable perf map", "", false },
	{ 0x0407, "startup hook", "S", true },
};

static const struct relayed *find(uint16_t command)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (commands[i].command == command)
			return &commands[i];
	return NULL;
}

static void check_field(struct cursor *in, char field)
{
	if (field == 'u') {
		cursor_u32(in);
	} else if (field == 'g') {
		cursor_take(in, GUID_SIZE);
	} else if (field == 'b') {
		cursor_take(in, cursor_u32(in));
	} else {
		_cleanup_free_ char *text = ipc_read_string(in);
		if (text && !*text && field == 'S')
			cursor_fail(in);
	}
}

int ipc_rebuild_relayed(struct buffer *out, uint16_t command, struct cursor payload)
{
	const struct relayed *relayed = find(command);
	if (!relayed)
		return -ENOSYS;
	struct cursor in = payload;
	for (const char *field = relayed->fields; *field; field++)
		check_field(&in, *field);
	if (in.failed)
		return -EBADMSG;
	size_t start = ipc_begin(out, command);
	buffer_append(out, payload.at, payload.left - in.left);
	ipc_end(out, start);
	return 0;
}

const char *ipc_relayed_name(uint16_t command)
{
	const struct relayed *relayed = find(command);
	return relayed ? relayed->name : NULL;
}

bool ipc_relayed_is_slow(uint16_t command)
{
	const struct relayed *relayed = find(command);
	return relayed && relayed->slow;
}
