/* What the cache offers to this folder's own files. */
#pragma once

#include "daemon/native/cache.h"
#include "daemon/native/elf/answer.h"
#include "daemon/native/kernel.h"

#define CACHE_MAX_BYTES (256 << 20)
#define CACHE_MAX_REMEMBERED (1 << 16) /* then all are forgotten, and asked about again */

/* A counted reference to the tables of one file. */
struct cached_file;

/* Builds the tables, unless another caller has, or is doing so. -ENOSPC past CACHE_MAX_BYTES. */
int cache_acquire(struct native_cache *cache, int fd, enum elf_question question,
		  struct cached_file **out);
/* Accepts NULL. */
void cache_release(struct native_cache *cache, struct cached_file *file);
const struct tables *cached_file_tables(const struct cached_file *file);
size_t cached_file_size(const struct cached_file *file);
/* Of all the tables that it holds. */
size_t cache_size(struct native_cache *cache);

/* A note that lasts until another is left for the same file. */
void cache_remember(struct native_cache *cache, dev_t device, uint64_t inode, uint64_t note);
uint64_t cache_recall(struct native_cache *cache, dev_t device, uint64_t inode);

struct kernel_symbols *cache_kernel_symbols(struct native_cache *cache);
