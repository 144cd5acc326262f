/*
 * Answers questions about which functions of a file refer to what, without symbols. Functions are
 * those that the call-frame tables list, and go by their offset from the file's base.
 *
 * No graph is kept: each question reads the code that it is about, so few should be asked.
 */
#pragma once

#include "daemon/arch/arch.h"
#include "daemon/native/elf/frames.h"

#define FUNCTION_SET_MAX 256

/* Empty when zeroed. Items past the most are left out. */
struct function_set {
	size_t count;
	uint32_t items[FUNCTION_SET_MAX];
};

struct call_graph {
	const struct elf_file *file;
	const struct code_segments *code;
	const struct frame_arrays *frames;
};

bool function_set_has(const struct function_set *set, uint32_t function);
void function_set_add(struct function_set *set, uint32_t function);

/*
 * For code that has no call-frame tables, such as NativeAOT's C++. Gives the .text section, and
 * rows that start a function wherever that section is called, pointed to, or jumped to from another
 * one.
 */
void call_graph_infer_functions(const struct elf_file *file, struct code_segments *code,
				struct frame_arrays *frames);

/* 0 unless a function starts there. */
uint32_t call_graph_size(const struct call_graph *graph, uint64_t function);
/* Each of these adds to `out`. This one finds the functions that `function` refers to. */
void call_graph_targets(const struct call_graph *graph, uint32_t function, enum reference_kind kind,
			struct function_set *out);
/* For each of `count` addresses, the functions that refer to it. It reads all of the code once. */
void call_graph_sources(const struct call_graph *graph, const uint32_t *addresses, size_t count,
			enum reference_kind kind, struct function_set *out);
bool call_graph_calls_slot(const struct call_graph *graph, uint32_t function, size_t slot);
/* Where a constant string that starts with `text` is, or 0. */
uint32_t call_graph_find_text(const struct call_graph *graph, const char *text);
/* The address in the file itself that the loader puts at `address`, or 0. */
uint32_t call_graph_pointer_at(const struct call_graph *graph, uint64_t address);
/* The function that is `distance` slots from `member` in a table of pointers, or 0. */
uint32_t call_graph_neighbour(const struct call_graph *graph, uint32_t member, int distance);
