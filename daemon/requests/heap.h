/*
 * Walks a live CoreCLR's objects by the names of their fields, and notes for BPF where they lie.
 *
 * A walk sees each object as it first read it, because neighbours are read together. A read that
 * fails gives 0, and so does every later one of that walk. So a caller follows a whole chain of
 * references, and then checks heap_failed() once.
 */
#pragma once

#include "bpf/request_probe.h"
#include "daemon/runtime/coreclr/coreclr.h"
#include "daemon/runtime/gc/collector.h"

#define HEAP_LINE_BYTES 1024 /* divides a page */
#define HEAP_N_LINES 16
#define HEAP_NAME_MAX 64

/* Set the first group of fields, and call heap_begin(). The heap must not move afterwards. */
struct heap {
	struct clr_access clr;
	const struct runtime_context *context;
	const struct collector *collector; /* it may not have been found */
	struct request_probe *probe;

	uint64_t epoch; /* the owner changes it when objects may have moved */
	struct lookup lookup;
	struct target_memory memory; /* reads through the lines */
	unsigned n_filled;
	uint64_t addresses[HEAP_N_LINES];
	uint8_t lines[HEAP_N_LINES][HEAP_LINE_BYTES];
};

/* A List<T> or an array of references. */
struct heap_list {
	uint64_t items;
	uint32_t count;
};

struct type_name {
	char text[HEAP_NAME_MAX];
};

/* Starts a walk that sees the objects as they are now. */
void heap_begin(struct heap *heap);

/* Starts a walk that may see the objects as the last one did. */
static inline void heap_forgive(struct heap *heap)
{
	heap->lookup.reader = (struct reader){ .memory = &heap->memory };
	heap->lookup.may_change = heap->lookup.collectible = false;
}

static inline bool heap_failed(const struct heap *heap)
{
	return heap->lookup.reader.error;
}

static inline bool heap_is_moving(const struct heap *heap)
{
	return heap->collector->memory && collector_is_paused(heap->collector);
}

static inline uint64_t heap_word(struct heap *heap, uint64_t address)
{
	return reader_u64(&heap->lookup.reader, address);
}

static inline uint32_t heap_u32(struct heap *heap, uint64_t address)
{
	return reader_u32(&heap->lookup.reader, address);
}

static inline uint64_t heap_type(struct heap *heap, uint64_t object)
{
	return heap_word(heap, object) & OBJECT_TYPE_MASK;
}

/* The address of a field. */
static inline uint64_t heap_field(struct heap *heap, uint64_t object, const char *name)
{
	return objects_field(heap->clr.objects, &heap->lookup, object, name);
}

static inline uint64_t heap_follow(struct heap *heap, uint64_t object, const char *name)
{
	return heap_word(heap, heap_field(heap, object, name));
}

/* As objects_offset(). */
static inline uint32_t heap_offset(struct heap *heap, uint64_t type, const char *name)
{
	return objects_offset(heap->clr.objects, &heap->lookup, type, name);
}

/* These two put the field's offset into the probe. The first returns the word in the field. */
uint64_t heap_follow_field(struct heap *heap, uint64_t object, enum request_field field);
void heap_learn_field(struct heap *heap, uint64_t type, enum request_field field);

/* As objects_find_type(), where a `module` of 0 is the core library. It leaves no failure. */
uint64_t heap_find_type(struct heap *heap, uint64_t module, const char *namespace,
			const char *name);
/* The object in a static field; 0 if its type is not loaded or has no such field. */
uint64_t heap_static(struct heap *heap, uint64_t type, const char *name);
/* Without namespace, enclosing type or type arguments: "DelayPromise", "Task`1". */
struct type_name heap_type_name(struct heap *heap, uint64_t address);
/* The words that an object of the type takes, with its first. */
uint32_t heap_count_words(struct heap *heap, uint64_t type);
uint64_t heap_weak_target(struct heap *heap, uint64_t reference);
struct heap_list heap_array(struct heap *heap, uint64_t array);
struct heap_list heap_list(struct heap *heap, uint64_t list);
/* The buckets of a ConcurrentDictionary. */
struct heap_list heap_buckets(struct heap *heap, uint64_t dictionary);
/* Reads up to `max_length` units of a string, and returns how many. */
uint32_t heap_string(struct heap *heap, uint64_t string, uint16_t *units, uint32_t max_length);

static inline uint64_t heap_item(struct heap *heap, struct heap_list list, uint64_t index)
{
	return heap_word(heap, list.items + FIRST_ITEM_OFFSET + index * sizeof(uint64_t));
}
