/* Each command is one file of this folder, and a row in cli/main.c. */
#pragma once

#include "cli/commands/arguments.h"

extern const struct command command_ps, command_status, command_profiles, command_stacks,
	command_top, command_record, command_dump, command_report, command_serve, command_why,
	command_diff;

#define HELP_COLUMNS                                                                               \
	"SELF is time in the method itself, and TOTAL includes what it calls. MANAGED and\n"       \
	"EXTERNAL split TOTAL by whether the thread was running managed code.\n"
