/*
 * What is known of ELF files and of the kernel, shared by all targets and safe on any thread.
 *
 * Invariants:
 * - A file is known by its inode and change time, which its owner cannot forge. It is looked up by
 *   a descriptor, so a caller gets the tables only of a file that it could open.
 * - Copies of one build, as in each container, share their tables only once those have proved equal
 *   byte for byte, because anybody can write another's build id into a file.
 * - Tables are charged to the user for whom they were first built.
 * - Lines are built by a thread and a reader process of their own, so names never depend on them.
 * - Tables that no process uses are freed, except for the latest few.
 */
#pragma once

#include "base/charge.h"
#include "daemon/native/elf/answer.h"
#include "daemon/native/kernel.h"
#include "symbols/elf/line_table.h"

#define CACHE_MAX_REMEMBERED (1 << 16) /* notes; past it all are forgotten */
#define CACHE_MAX_LINE_JOBS 4	       /* files whose lines are built at once; one for each user */

struct native_cache;
/* A counted reference to the tables of one file. */
struct cached_file;

int native_cache_new(struct native_cache **out);
/* Free every view of the cache first. */
void native_cache_free(struct native_cache *cache);
DEFINE_CLEANUP(struct native_cache *, native_cache_free)

/* Reads the kernel's symbols. The first kernel frame would otherwise wait 0.1 s for that. */
void native_cache_load_kernel(struct native_cache *cache);

/* The rest is for this folder's own files. */

/* Builds the tables, unless another caller has or is doing so. -EDQUOT past the payer's share. */
int cache_acquire(struct native_cache *cache, struct payer payer, int fd,
		  enum elf_question question, struct cached_file **out);
/*
 * Starts to build the lines of the file that `tables` came from, unless another caller has. It does
 * not wait. -ESTALE if `fd` is not that very file. -EBUSY while too many are being built.
 */
int cache_request_lines(struct native_cache *cache, struct payer payer, int fd,
			const struct cached_file *tables, struct cached_file **out);
/* -EINPROGRESS if they are still being built at `until_ns`. The lines may be used after a 0. */
int cache_wait_for_lines(struct native_cache *cache, const struct cached_file *file,
			 uint64_t until_ns);
const struct line_table *cached_file_lines(const struct cached_file *file);
/* Accepts NULL. */
void cache_release(struct native_cache *cache, struct cached_file *file);
const struct tables *cached_file_tables(const struct cached_file *file);
size_t cached_file_size(const struct cached_file *file);
/* The bytes of all the tables that the cache holds. */
size_t cache_size(struct native_cache *cache);

/* Keeps one number for a file, until another replaces it. cache_recall() gives 0 if none is kept.
 */
void cache_remember(struct native_cache *cache, dev_t device, uint64_t inode, uint64_t note);
uint64_t cache_recall(struct native_cache *cache, dev_t device, uint64_t inode);

struct kernel_symbols *cache_kernel_symbols(struct native_cache *cache);
