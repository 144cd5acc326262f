/*
 * A .NET runtime inside a process, as the unwinder sees it.
 *
 * Each kind of runtime has a folder here that fills in a `struct runtime_kind`, and a row in the
 * table of kinds.c. A kind answers three questions: whether an ELF module holds such a runtime, how
 * to tell whether a thread is running managed code, and what code is at an address.
 *
 * Invariants:
 * - A runtime only reads the target's memory, and trusts none of it.
 * - It is used by one thread at a time.
 * - It gives a reason for the user whenever it refuses a target.
 */
#pragma once

#include "bpf/thread_probe.h"
#include "daemon/arch/arch.h"
#include "daemon/model/stack.h"
#include "daemon/native/exports.h"
#include "daemon/native/view.h"
#include "daemon/runtime/sampling_rate.h"
#include "proto/event.h"

#define RUNTIME_REASON_MAX 256
#define RUNTIME_NOT_STARTED "its runtime has not started yet"
#define RUNTIME_TOO_NEW "; a newer nettraced may support it"
#define RUNTIME_MAX_EXPORTS 5
#define RUNTIME_MAX_THREADS 65536 /* a longer thread list is taken for a cycle */

/* A plain value. Text is empty until it is known. */
struct runtime_info {
	char name[16];	      /* "CoreCLR", "NativeAOT", "Mono" */
	char version[32];     /* "10.0.12" */
	char identifier[32];  /* "linux-x64", "linux-musl-x64" */
	char build[128];      /* identifies the program's own assembly or executable */
	unsigned major;	      /* 10 */
	uint64_t interval_ns; /* from DOTNET_EventPipeThreadSamplingRate, or 0 */
	bool lacks_event_pipe;
	char reason[RUNTIME_REASON_MAX]; /* why it cannot be traced, or what its traces lack */
};

struct thread_address {
	uint32_t tid; /* as the target sees it */
	uint64_t thread_pointer;
};

struct named_thread {
	uint32_t tid; /* as the target sees it */
	uint64_t thread_pointer;
	char comm[16]; /* the kernel's name for it: at most the first 15 bytes of the program's */
};

/* For how long an answer about a code address may be cached. */
enum code_lifetime {
	CODE_LASTING,
	CODE_WHILE_MAPPED, /* until native_view_count_changes() goes up */
	CODE_FOR_BATCH,
	CODE_FOR_SAMPLE, /* the answer depends on when the sample was taken */
};

struct code {
	const struct function *function;
	const struct frame *frame; /* the function with a location, or NULL if none is known */
	struct frame_rule rule;
	enum code_lifetime lifetime; /* of this answer */
	uint64_t valid_from_ns;	     /* other code may have been at the address until then */
	bool freeable;
	uint64_t first_seen_ns; /* of code that can be freed */
	enum runtime_work work; /* if it is left out, the unwinder tells it from the name */
};

/* Where managed code last called out, as the runtime recorded it on the stack. */
struct transition {
	uint64_t pc, sp, fp;
};

/* A thread at the moment of a sample, while it was not running. */
struct waiting_thread {
	const struct stack *stack;
	struct target_memory stack_bytes;
	uint64_t sp, blocking_record;
	uint64_t heap_start, heap_end; /* every managed object lies between these */
};

struct awaited_lock {
	uint64_t address;      /* 0 if it is not known which lock it is */
	uint32_t owner_offset; /* of its owner's id, which has 32 bits */
	bool has_managed_id;   /* or else the operating system's */
	uint64_t reference;    /* where on the stack a lock that can move is referred to; or 0 */
};

/* What a runtime reads from and adds to. All must outlive it. */
struct runtime_context {
	const struct process *process;
	const struct target_memory *memory;	   /* as it is now */
	const struct target_memory *cached_memory; /* as it was at some time in this batch */
	struct native_view *natives;
	struct frame_table *functions;
};

struct runtime;

struct runtime_kind {
	const char *name;
	enum rate_syntax rate_syntax;
	bool names_the_process; /* a process with several runtimes is listed under this one */

	/* What to search modules for. The `addresses` of a module come in this order. */
	const char *exports[RUNTIME_MAX_EXPORTS];
	/* Whether a module that has at least one of those holds such a runtime. NULL: it does. */
	bool (*detect)(const struct native_exporter *module);
	/* -EPROTONOSUPPORT if it can never be traced, with the reason in `info`. */
	int (*create)(struct runtime **out, const struct runtime_context *context,
		      const struct native_exporter *module, struct runtime_info *info);
	void (*free)(struct runtime *runtime);

	/*
	 * Checks the runtime's layout against the live threads, and says in `probe` how to read a
	 * thread's state. -EAGAIN if a check fails, as it may while the runtime starts.
	 */
	int (*attach)(struct runtime *runtime, const struct thread_address *threads,
		      size_t n_threads, struct runtime_probe *probe, struct runtime_info *info);

	/* The rest may be NULL. This one starts a batch of samples. */
	void (*refresh)(struct runtime *runtime, uint64_t now_ns);
	/* Frees the caches that have mostly gone unused since the last call. It reads nothing. */
	void (*trim)(struct runtime *runtime);
	/* Whether find_code() knows this address although it is in an ELF module. */
	bool (*has_precompiled)(struct runtime *runtime, uint64_t address);
	/*
	 * Finds code that is in no ELF module. -ENOENT: it is not the runtime's. -ESTALE: it is
	 * where the runtime keeps code, but has been freed. -EBUSY: other code may have been there
	 * then.
	 */
	int (*find_code)(struct runtime *runtime, struct code_address address, uint64_t time_ns,
			 struct code *code);
	/* Improves on what the ELF tables say of code in the runtime's own module. */
	void (*amend_code)(struct runtime *runtime, struct code_address address,
			   uint64_t function_start, struct code *code);
	/*
	 * Names generated code that find_code() does not know, in the mapping of this name. NULL
	 * unless something shows that the runtime wrote it: other libraries generate code too.
	 */
	const struct function *(*name_stub)(struct runtime *runtime, uint64_t pc,
					    const char *mapping_name);
	/* Reads the record at `frame`, which comes from a thread_reading, from a copied stack. */
	int (*read_transition)(const struct runtime *runtime, const struct target_memory *stack,
			       uint64_t frame, struct transition *transition);
	/*
	 * Appends the name that the program gave the thread. -ENODATA: it gave it none. Any other
	 * failure: the runtime does not know the thread, or the name cannot be read.
	 */
	int (*read_thread_name)(struct runtime *runtime, const struct named_thread *thread,
				struct buffer *name);

	/* The rest is for the causes of slowness, and only once the runtime is attached. */
	void (*describe_clues)(const struct runtime *runtime, struct clue_probe *probe);
	/* Appends the name. Returns 1 if the type can be unloaded, and fails for what is none. */
	int (*name_type)(struct runtime *runtime, uint64_t type, struct buffer *name);
	/* Sets the levels of the thread pool that it can read. */
	int (*read_pool)(struct runtime *runtime, struct values *levels);
	/* -ENOENT unless the thread waits for a lock. */
	int (*find_awaited_lock)(struct runtime *runtime, const struct waiting_thread *thread,
				 struct awaited_lock *out);
	/* The id, as the target sees it, of the thread with that managed id; or 0. */
	uint32_t (*find_thread)(struct runtime *runtime, uint32_t managed_id);
};

struct runtime {
	const struct runtime_kind *kind;
	uint64_t module_start, module_end; /* of its ELF module, which stays once it has started */
};

static inline bool runtime_module_holds(const struct runtime *runtime, uint64_t address)
{
	return address >= runtime->module_start && address < runtime->module_end;
}

void runtime_free(struct runtime *runtime);
DEFINE_CLEANUP(struct runtime *, runtime_free)

/* The function for a piece of code that a runtime generates for its own ends. */
const struct function *stub_function(struct frame_table *functions, const char *name);

/* Sets the reason, and returns `result`. */
int runtime_explain(struct runtime_info *info, int result, const char *format, ...) _printf_(3, 4);
