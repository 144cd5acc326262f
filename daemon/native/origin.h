/*
 * Whose code an ELF file holds. The first rule that fits decides:
 *
 * - A NativeAOT program or library is the application's. Its methods have origins of their own.
 * - The framework's are the vDSO, a file that CoreCLR is linked into, .NET's other libraries and
 *   its hosts, and a library of the system that carries no DWARF.
 * - A package's are those in runtimes/RID/native, where NuGet puts them, or in NuGet's own folder.
 * - All others are the application's.
 */
#pragma once

#include "daemon/native/tables.h"
#include "daemon/process/mappings.h"
#include "proto/frame.h"

enum origin elf_origin(const struct process *process, const struct mapping *mapping,
		       const struct tables_header *header);
