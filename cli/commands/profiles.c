#include "cli/commands/commands.h"
#include "cli/io/table.h"
#include "cli/io/terminal.h"

static int run(const struct arguments *arguments, struct problem *problem)
{
	json_auto_t *reply = NULL;
	int r = client_query(arguments->runtime_dir, CONTROL_PROFILES, &reply, problem);
	if (r < 0)
		return r;
	if (arguments->given & TAKES(JSON))
		return terminal_print_json(reply, problem);

	_cleanup_(table_deinit) struct table table = { .n_columns = 2 };
	size_t i;
	json_t *preset;
	json_array_foreach(field(reply, "profiles"), i, preset) {
		const char *name = field_text(preset, "name");
		table_add(&table, "%s", name);
		table_add(&table, "%s%s", field_text(preset, "description"),
			  strcasecmp(name, provider_builtin_presets[0].name) ? ""
									     : " (the default)");
		if (*field_text(preset, "providers")) {
			table_add(&table, " ");
			table_add(&table, "  %s", field_text(preset, "providers"));
		}
	}
	return table_print(&table, problem);
}

const struct command command_profiles = {
	.name = "profiles",
	.summary = "List the named sets of providers that 'record --profile' takes",
	.synopsis = "[--json]",
	.details = "Add your own as [profile NAME] sections in /etc/nettraced.conf.\n",
	.takes = TAKES(JSON),
	.run = run,
};
