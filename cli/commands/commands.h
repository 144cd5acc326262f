#pragma once

#include "cli/commands/arguments.h"

extern const struct command command_ps, command_status, command_profiles, command_stacks,
	command_top, command_record, command_dump, command_report, command_serve;

#define HELP_OUTPUTS                                                                               \
	"Output formats:\n"                                                                        \
	"  .nettrace   everything, for dotnet-trace, PerfView and 'nettracectl report'\n"          \
	"  .html       a flame graph of CPU and wall time, in one file\n"                          \
	"  .pb.gz      pprof: CPU time, or wall time with --mode wall\n"                           \
	"  .folded     one stack a line, in microseconds; no waits with --mode cpu\n"

#define HELP_COLUMNS                                                                               \
	"SELF is time in the method itself, and TOTAL includes what it calls. MANAGED and\n"       \
	"EXTERNAL split TOTAL by whether the thread was running managed code.\n"
