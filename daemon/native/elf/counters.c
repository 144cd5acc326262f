#include "daemon/native/elf/counters.h"

#define GETTER_MAX_BYTES 256
#define TICK_SEARCH_BYTES 1024
#define THROW_COUNT_GETTER "GetExceptionCount"

static bool read_getter(const struct call_graph *graph, uint32_t function, struct getter *out)
{
	uint32_t size = call_graph_size(graph, function);
	struct cursor code = elf_file_bytes_at(graph->file, graph->file->base + function);
	if (size > GETTER_MAX_BYTES || size > code.left ||
	    !getter_read(code.at, size, function, out))
		return false;
	if (!out->follows_pointer || out->n_variables != 1 || out->stride)
		return true;
	out->variables[0] = call_graph_pointer_at(graph, out->variables[0]);
	return out->variables[0] != 0;
}

static bool read_slot(const struct call_graph *graph, uint32_t initialize, enum collector_slot slot,
		      struct getter *out)
{
	return read_getter(
		graph, call_graph_neighbour(graph, initialize, (int)slot - SLOT_INITIALIZE), out);
}

void counters_find_collector(struct landmarks *out, const struct call_graph *graph,
			     uint32_t initialize, uint32_t collect)
{
	struct getter pause, flag, bytes, count;
	if (!read_slot(graph, initialize, SLOT_TOTAL_PAUSE_DURATION, &pause) ||
	    !read_slot(graph, initialize, SLOT_SET_IN_PROGRESS, &flag) ||
	    !read_slot(graph, initialize, SLOT_TOTAL_ALLOCATED_BYTES, &bytes) ||
	    !read_slot(graph, initialize, SLOT_COLLECTION_COUNT, &count) ||
	    pause.n_variables != 1 || flag.n_variables != 1 || bytes.n_variables != 2 ||
	    (bytes.n_fields != 0 && bytes.n_fields != 2) || !count.item_offset || !count.array)
		return;

	/* The server's collector adds up two fields of each heap, and the other two variables. */
	bool is_server = bytes.n_fields > 0;
	const uint64_t *totals = is_server ? bytes.fields : bytes.variables;
	out->collectors[is_server ? COLLECTOR_SERVER : COLLECTOR_WORKSTATION] =
		(struct collector_landmarks){
			.pause_us = pause.variables[0],
			.is_paused = flag.variables[0],
			.small_bytes = MIN(totals[0], totals[1]),
			.large_bytes = MAX(totals[0], totals[1]),
			.collections = (is_server ? 0 : count.array) + count.item_offset,
			.generation_stride = count.stride,
			.publish_object = call_graph_neighbour(
				graph, initialize, SLOT_PUBLISH_OBJECT - SLOT_INITIALIZE),
			.collect = collect,
		};
}

/* Only the workstation's collector adds the bytes to a variable, shortly before the site. */
static void add_tick_site(struct landmarks *out, const uint8_t *code, uint32_t start,
			  const struct site *site)
{
	uint32_t variable = out->collectors[COLLECTOR_WORKSTATION].small_bytes;
	uint64_t size = MIN(site->address - start, TICK_SEARCH_BYTES), from = site->address - size;
	bool is_workstation = code_uses_variable(code + (from - start), size, from, variable);
	struct collector_landmarks *collector =
		&out->collectors[is_workstation ? COLLECTOR_WORKSTATION : COLLECTOR_SERVER];
	for (size_t i = 0; i < MAX_TICK_SITES; i++)
		if (!collector->tick_sites[i].address) {
			collector->tick_sites[i] =
				(struct tick_site){ site->address, site->amount_register,
						    site->context_register };
			return;
		}
}

void counters_find_sites(struct landmarks *out, const struct call_graph *graph)
{
	/* The table of calls into the runtime has each function just before its name. */
	uint32_t name = call_graph_find_text(graph, THROW_COUNT_GETTER);
	struct getter getter;
	if (name && read_getter(graph, call_graph_neighbour(graph, name, -1), &getter) &&
	    getter.n_variables == 1)
		out->throws = getter.variables[0];

	for (uint32_t i = 0; i < graph->code->count; i++) {
		uint32_t start = graph->code->items[i].address;
		struct cursor code = elf_file_bytes_at(graph->file, graph->file->base + start);
		size_t size = MIN(code.left, graph->code->items[i].size);
		if (out->throws && !out->throw_site) {
			uint64_t callee =
				code_find_call_after_increment(code.at, size, start, out->throws);
			out->throw_site = call_graph_size(graph, callee) ? callee : 0;
		}
		struct site sites[N_COLLECTOR_FLAVOURS * MAX_TICK_SITES];
		size_t count =
			code_find_allocation_ticks(code.at, size, start, sites, ARRAY_SIZE(sites));
		for (const struct site *site = sites; site < sites + count; site++)
			add_tick_site(out, code.at, start, site);
	}
}
