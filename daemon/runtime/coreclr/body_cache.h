/*
 * A cache of the methods that samples have lately been in, for code that is never freed. Most new
 * addresses lie in one of them, and are then resolved without the four or five reads that lead
 * through the code map to the unwind info. A "body" is a method's main part, or one of its
 * funclets.
 */
#pragma once

#include "daemon/arch/arch.h"

struct body {
	uint64_t base; /* of the addresses in `extent` */
	struct compiled_method *method;
	struct runtime_function extent;
	struct frame_rule rule; /* between the prolog and an epilog */
	uint8_t prolog_size;
};

/* Empty when zeroed. */
struct body_cache {
	struct body *bodies;
	bool was_used; /* since the last trim */
};

void body_cache_deinit(struct body_cache *cache);
/* Empties the cache if it has not been used since the last call. */
void body_cache_trim(struct body_cache *cache);
const struct body *body_cache_find(struct body_cache *cache, uint64_t address);
/* A large body is found only from addresses near this one, and is added again for others. */
void body_cache_add(struct body_cache *cache, uint64_t address, const struct body *body);
