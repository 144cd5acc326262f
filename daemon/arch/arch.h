/*
 * Everything that the daemon needs to know of a CPU's instructions, unwind data and thread-local
 * storage. Each CPU implements this header in a folder of its own, and the build compiles only the
 * folder of the CPU that it is for. No function here keeps state, and all treat what they read as
 * untrusted. Registers are in bpf/arch, because the BPF programs need them too.
 */
#pragma once

#include "base/memory.h"
#include "bpf/site.h"
#include "daemon/arch/frame_rule.h"

#if defined(TRACED_CPU_x86_64)
#include "daemon/arch/x86_64/definitions.h"
#elif defined(TRACED_CPU_aarch64)
#include "daemon/arch/aarch64/definitions.h"
#endif

/* Of <linux/audit.h>. This alone is about the CPU that runs the code, even in a replay. */
#if defined(__x86_64__)
#define ARCH_SECCOMP_ID AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCH_SECCOMP_ID AUDIT_ARCH_AARCH64
#endif

/*
 * Code without unwind data: the runtime's stubs, musl, and NativeAOT's own C++. A rule is inferred
 * by following the instructions to where they return.
 */

#define INFERENCE_MAX_INSTRUCTIONS 2048

enum code_shape {
	SHAPE_STUB,	 /* short, makes no call, and leaves by a jump */
	SHAPE_FUNCTION,	 /* a compiled function, in which a jump usually stays inside */
	SHAPE_GENERATED, /* the same from a JIT, where nothing shows where a function starts */
};

/* RULE_INFERRED, RULE_SIGNAL, RULE_OUTERMOST, or RULE_NONE if no return was found. */
struct frame_rule infer_rule(const struct target_memory *memory, struct code_address address,
			     enum code_shape shape);
/* Whether `address` follows a call, or is where signal handlers return. */
bool can_be_return_address(const struct target_memory *memory, uint64_t address);
/* Whether a new thread has yet to run, on a CPU where its registers show that. */
bool is_new_thread(const struct target_memory *memory, const struct registers *registers);
/* Where the instruction at `pc` leads if it is a direct, unconditional jump; else 0. */
uint64_t jump_destination(const struct target_memory *memory, uint64_t pc);

/* JIT and ReadyToRun code, whose unwind info has the format that Windows uses on the same CPU. */

/* A method's main body, or a funclet. Addresses are relative to the base of an image or a heap. */
struct runtime_function {
	uint32_t begin, end, unwind_data;
};

/* Reads an entry of a function table. An entry is RUNTIME_FUNCTION_BYTES long, `begin` first. */
int runtime_function_read(const struct target_memory *memory, uint64_t base, uint64_t address,
			  struct runtime_function *function);
/* The rule for an address in `function`. -EBADMSG for unwind info that cannot be used. */
int unwind_info_rule(const struct target_memory *memory, uint64_t base,
		     const struct runtime_function *function, struct code_address address,
		     struct frame_rule *rule);
/* The rule for every address that is past the prolog and in no epilog. */
int unwind_info_body_rule(const struct target_memory *memory, uint64_t base,
			  const struct runtime_function *function, struct frame_rule *rule,
			  uint8_t *prolog_size);
/*
 * Where unwind data does not describe epilogs, they are recognised by their instructions. False if
 * `pc` is not in an epilog of the function that lies from `begin` to `end`.
 */
bool epilog_rule(const struct target_memory *memory, uint64_t pc, uint64_t begin, uint64_t end,
		 struct frame_rule *rule);

/*
 * The runtimes' own native code. Each of the first two corrects `rule` where the call-frame table
 * of the function at `function_start` is known to be wrong, as it is in some hand-written helpers.
 */

void correct_coreclr_rule(const struct target_memory *memory, struct code_address address,
			  uint64_t function_start, struct frame_rule *rule);
void correct_native_aot_rule(const struct target_memory *memory, struct code_address address,
			     uint64_t function_start, struct frame_rule *rule);
/* Whether `pc` is in the page to which CoreCLR has copied its write barriers. */
bool is_in_write_barrier_page(const struct target_memory *memory, uint64_t pc);

/* What compiled code refers to. */

enum reference_kind {
	REFERENCE_ADDRESS, /* it takes the address `to` */
	REFERENCE_LOAD,	   /* it reads the variable at `to`; only Mono needs these */
	REFERENCE_CALL,
	REFERENCE_JUMP,
	REFERENCE_VIRTUAL_CALL, /* `to` is the slot's offset in its table */
};

typedef void reference_visitor(void *userdata, uint64_t from, uint64_t to);

/*
 * Visits the references of one kind in `size` bytes of code that lie at `address`. It matches bytes
 * and decodes nothing, so it reports some that do not exist: compare `to` with a known value.
 */
void code_visit_references(const uint8_t *code, size_t size, uint64_t address,
			   enum reference_kind kind, reference_visitor *visit, void *userdata);
/*
 * The size of the function with which `code` starts. It ends with the first return or jump that no
 * earlier branch leads past. A branch that leaves the `size` bytes is a tail call.
 */
size_t code_measure_function(const uint8_t *code, size_t size);

/* Where the runtime keeps its counters, and where it counts. */

#define GETTER_MAX_OPERANDS 4

/* What a short function that calls no other reads or writes, each in the order of its code. */
struct getter {
	size_t n_variables, n_fields;
	uint64_t variables[GETTER_MAX_OPERANDS]; /* their addresses */
	uint64_t fields[GETTER_MAX_OPERANDS];	 /* the offsets of those that it adds up */
	/* For one that returns a field of an array's item; `array` may hold a pointer to it. */
	uint64_t array;
	uint32_t stride, item_offset;
	/* It goes on to what a variable points at, as it does through the global offset table. */
	bool follows_pointer;
};

/* Adds to a getter's `variables` or `fields`. */
static inline void getter_add_once(uint64_t *items, size_t *count, uint64_t item)
{
	for (size_t i = 0; i < *count; i++)
		if (items[i] == item)
			return;
	if (*count < GETTER_MAX_OPERANDS)
		items[(*count)++] = item;
}

/* Each takes `size` bytes of code that lie at `address`. */
bool getter_read(const uint8_t *code, size_t size, uint64_t address, struct getter *out);
/* Like code_visit_references(), this may see a use that does not exist. */
bool code_uses_variable(const uint8_t *code, size_t size, uint64_t address, uint64_t variable);
/* The function that is called just after the counter is incremented, or 0. */
uint64_t code_find_call_after_increment(const uint8_t *code, size_t size, uint64_t address,
					uint64_t counter);
/* Where the collector decides to report an allocation. Returns how many sites it found. */
size_t code_find_allocation_ticks(const uint8_t *code, size_t size, uint64_t address,
				  struct site *sites, size_t max_sites);

/* Thread-local storage. */

enum c_library {
	C_LIBRARY_UNKNOWN,
	C_LIBRARY_GLIBC,
	C_LIBRARY_MUSL,
};

/* Tells from a thread's control block which library made the thread. */
enum c_library c_library_of_thread(const struct target_memory *memory, uint64_t thread_pointer);

/* Where the loader has put a module's block. One of the two is 0. */
struct tls_binding {
	uint64_t module;	/* its index in each thread's dynamic thread vector */
	uint32_t static_offset; /* its distance above each thread pointer */
};

/* Reads an ARCH_TLS_RELOCATION that was made for the variable at this offset in the block. */
int tls_read_binding(const struct target_memory *memory, uint64_t relocation, uint64_t variable,
		     struct tls_binding *out);
