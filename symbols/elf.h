/*
 * Adds names and lines from an ELF file to frames that were recorded without them.
 *
 * The file may be a separate debug file, or a binary that was not stripped. The caller compares its
 * build id with that of a frame's binary: the symbols of another build look just as plausible.
 * This reads the file in the calling process, and so is for nettracectl only.
 *
 * Invariant: a function gets the name that the daemon would have given it from the same file.
 */
#pragma once

#include "base/cleanup.h"
#include "proto/frame.h"

#define ELF_MAX_BUILD_ID 64 /* bytes; a longer one counts as none */

struct elf_debug;

/* Reads only the headers. The caller may close `fd`. -ENOEXEC if it is not an ELF file. */
int elf_debug_open(struct elf_debug **out, int fd);
void elf_debug_free(struct elf_debug *debug);
DEFINE_CLEANUP(struct elf_debug *, elf_debug_free)

/* In lower-case hex, as in `struct binary`; empty if it has none. */
const char *elf_debug_id(const struct elf_debug *debug);
/* False for a stripped binary, which has the same id as its debug file. */
bool elf_debug_has_symbols(const struct elf_debug *debug);
/* Why it gives no lines although it has DWARF, to follow its name and a space; or NULL. */
const char *elf_debug_problem(const struct elf_debug *debug);

/*
 * Takes any frame whose binary has this file's id, with an offset or without. Returns the frame
 * itself if there is nothing to add. Otherwise the result, with its function, location, binary and
 * inlined callees, is valid until the next call. The first call reads the symbols.
 */
const struct frame *elf_debug_resolve(struct elf_debug *debug, const struct frame *frame);
