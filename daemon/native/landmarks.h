/*
 * Where a runtime's file keeps its counters, and where its code can be watched for allocations and
 * throws. Addresses are offsets from the file's base, and 0 stands for what was not found.
 */
#pragma once

#include <stdint.h>

#define MAX_TICK_SITES 6

/* The collector is compiled twice. */
enum collector_flavour {
	COLLECTOR_WORKSTATION,
	COLLECTOR_SERVER,
	N_COLLECTOR_FLAVOURS,
};

struct collector_landmarks {
	uint32_t pause_us;  /* the total */
	uint32_t is_paused; /* 32 bits */
	/* For the server's collector, these three are offsets within each of its heaps. */
	uint32_t small_bytes, large_bytes;
	uint32_t collections; /* 32 bits for the youngest generation; the others follow */
	uint32_t generation_stride;
	uint32_t publish_object; /* a function that every large object is passed to */
	uint32_t collect;	 /* the function with which a thread starts a collection */
	/* Code that runs for every 100 KB of small objects. It may be inlined in several places. */
	struct tick_site {
		uint32_t address;
		uint16_t amount_register, context_register;
	} tick_sites[MAX_TICK_SITES];
};

struct landmarks {
	struct collector_landmarks collectors[N_COLLECTOR_FLAVOURS];
	uint32_t throws;     /* the count, in 32 bits */
	uint32_t throw_site; /* a function that is called just after each throw is counted */
};
