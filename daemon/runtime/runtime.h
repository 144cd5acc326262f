/* A .NET runtime inside a process. CoreCLR and NativeAOT each fill in this one interface. */
#pragma once

#include "bpf/thread_probe.h"
#include "daemon/native/exports.h"
#include "daemon/native/view.h"
#include "daemon/runtime/frame_rule.h"

#define RUNTIME_REASON_MAX 256
#define RUNTIME_NOT_STARTED "its runtime has not started yet"
#define RUNTIME_MAX_THREADS 65536 /* a longer thread list is taken for a cycle */

/* A plain value. Text is empty until it is known. */
struct runtime_info {
	char name[16];			 /* "CoreCLR", "NativeAOT", "Mono" */
	char version[32];		 /* "10.0.12" */
	char identifier[32];		 /* "linux-x64", "linux-musl-x64" */
	unsigned major;			 /* 10 */
	uint64_t interval_ns;		 /* from DOTNET_EventPipeThreadSamplingRate, or 0 */
	char reason[RUNTIME_REASON_MAX]; /* why it cannot be traced, or what its traces lack */
};

struct thread_address {
	uint32_t tid; /* as the target sees it */
	uint64_t thread_pointer;
};

/* An instruction: the one that was running, or the call that a return address follows. */
struct code_address {
	uint64_t ip;
	bool is_return;
};

static inline uint64_t code_address_inside(struct code_address address)
{
	return address.ip - address.is_return;
}

enum code_lifetime {
	CODE_LASTING,
	CODE_FOR_BATCH,
	CODE_FOR_SAMPLE, /* the answer depends on when the sample was taken */
};

struct code {
	const struct function *function;
	struct frame_rule rule;
	enum code_lifetime lifetime; /* of this answer */
	bool freeable;
};

/* Where managed code last called out, as the runtime recorded it on the stack. */
struct transition {
	uint64_t ip, sp, bp;
};

struct runtime;

struct runtime_ops {
	void (*free)(struct runtime *runtime);
	int (*attach)(struct runtime *runtime, const struct thread_address *threads,
		      size_t n_threads, struct thread_probe *probe, struct runtime_info *info);
	/* The rest are NULL where a runtime has nothing to add to its ELF module. */
	void (*refresh)(struct runtime *runtime, uint64_t now_ns);
	/*
	 * Code that is in no ELF module. -ENOENT: it is not the runtime's. -ESTALE: it is where
	 * the runtime keeps code, but has been freed. -EBUSY: other code may have been there then.
	 */
	int (*find_code)(struct runtime *runtime, struct code_address address, uint64_t time_ns,
			 struct code *code);
	/* Improves on what the ELF tables say of code in the runtime's own module. */
	void (*amend_code)(struct runtime *runtime, struct code_address address,
			   uint64_t function_start, struct code *code);
	/* The name for a stub in a mapping that is neither an ELF module's nor in the code map. */
	const struct function *(*name_stray_code)(struct runtime *runtime, uint64_t ip);
	int (*read_transition)(const struct runtime *runtime, const struct target_memory *stack,
			       uint64_t frame, struct transition *transition);
};

struct runtime {
	const struct runtime_ops *ops;
	uint64_t module_start, module_end; /* this module is never unloaded */
};

static inline bool runtime_module_holds(const struct runtime *runtime, uint64_t address)
{
	return address >= runtime->module_start && address < runtime->module_end;
}

/* What a runtime reads from and adds to. All must outlive it. */
struct runtime_context {
	const struct target_memory *memory;	   /* as it is now */
	const struct target_memory *cached_memory; /* as it was at some time in this batch */
	struct native_view *natives;
	struct function_table *functions;
};

enum runtime_export {
	EXPORT_CONTRACT_DESCRIPTOR,
	EXPORT_DAC_TABLE,
	EXPORT_DEBUG_HEADER,
	EXPORT_MONO,
	EXPORT_CORECLR_HOSTING,
	SECTION_MANAGED_CODE,
	SECTION_MODULES,
	N_RUNTIME_EXPORTS,
};

/* -ENOENT: the process has no runtime. -EPROTONOSUPPORT: `info` says why it cannot be traced. */
int runtime_find(struct native_cache *cache, const struct process *process,
		 struct native_exporter *module, struct runtime_info *info);
/* Also -EPROTONOSUPPORT. */
int runtime_new(struct runtime **out, const struct runtime_context *context,
		const struct native_exporter *module, struct runtime_info *info);
void runtime_free(struct runtime *runtime);
DEFINE_CLEANUP(struct runtime *, runtime_free)

/* Sets the reason, and returns `result`. */
int runtime_explain(struct runtime_info *info, int result, const char *format, ...) _printf_(3, 4);
