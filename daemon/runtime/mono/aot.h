/*
 * Assemblies that Mono has compiled ahead of time, as packages do with mscorlib and the compiler.
 *
 * Such an image is an ELF library without .eh_frame. Mono lists the address of each method by its
 * row in the assembly, and a packed record leads to the method's unwind operations and sequence
 * points. Stubs lie between and after the methods.
 *
 * Invariant: Mono never unloads an image, so neither is one ever forgotten here.
 */
#pragma once

#include "base/charge.h"
#include "daemon/runtime/mono/body.h"

#define MONO_AOT_MAX_IMAGES 1024       /* the code of later ones is treated as native */
#define MONO_AOT_MAX_METHODS (1 << 20) /* in one image; likewise for one with more */

struct mono_aot_image {
	uint64_t image; /* the MonoImage of its assembly */
	uint64_t start, methods_end, end;
	uint64_t addresses, blob, record_offsets, unwind_ops;
	uint32_t n_addresses, n_sorted;
	struct mono_aot_method {
		uint32_t offset, index;
	} * sorted; /* made when first needed */
};

/* Empty when zeroed. The owner may set the payer of `memory`. */
struct mono_aot {
	struct mono_aot_image *images; /* sorted */
	size_t count, capacity;
	uint32_t n_listed; /* how many entries Mono's table had when all of them were read */
	size_t n_bytes;
	struct charge memory;
};

void mono_aot_deinit(struct mono_aot *aot);
/* Takes in the images that are new in the root domain's table. */
void mono_aot_refresh(struct mono_aot *aot, const struct target_memory *memory,
		      uint64_t root_domain);
/* NULL if the address is in none. The result is valid until the next refresh. */
struct mono_aot_image *mono_aot_find_image(const struct mono_aot *aot, uint64_t address);
/*
 * Finds the method at an address in `image`, and its index, which is one less than its row if it
 * has one. False for a stub, and when the reader fails.
 */
bool mono_aot_find_method(struct mono_aot *aot, struct reader *reader, struct mono_aot_image *image,
			  uint64_t address, struct mono_body *body, uint32_t *index);
