/*
 * The folders of --symbols, whose PDBs and debug files add lines and native names to frames.
 *
 * Files are found by name, at any depth, and read when a frame first needs them.
 *
 * Invariant: a file is used only if its id equals that of the frame's binary.
 */
#pragma once

#include "base/buffer.h"
#include "cli/io/problem.h"
#include "proto/frame.h"

#define SYMBOL_FOLDERS_MAX_FILES 200000	 /* folders count too */
#define SYMBOL_FOLDERS_MAX_BINARIES 4096 /* further ones stay as they are */
#define SYMBOL_FOLDERS_MAX_PROBLEMS 20

struct symbol_folders;

/* Lists the files. With no paths, `*out` is NULL. */
int symbol_folders_open(struct symbol_folders **out, const char *const *paths, size_t n_paths,
			struct problem *problem);
void symbol_folders_free(struct symbol_folders *folders);
DEFINE_CLEANUP(struct symbol_folders *, symbol_folders_free)

/* May point `*frame` at a fuller one, which is good until the next call. 0 or -ENOMEM. */
int symbol_folders_complete(struct symbol_folders *folders, const struct frame **frame);
/* Why files that were found are not used, as C strings in a row. */
const struct buffer *symbol_folders_problems(const struct symbol_folders *folders);
