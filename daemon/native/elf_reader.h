/*
 * Any user can write the ELF files that we read, so libelf, libdw and the demanglers run in a
 * reader process: this program started afresh, with none of the daemon's memory, descriptors or
 * rights.
 *
 * Invariants:
 * - All the memory that a reader may take is charged to its user while it runs. It starts with a
 *   small limit, and is replaced by one with a larger limit only for a file that needs it.
 * - A user runs at most a fair share of ELF_READERS_MAX at once.
 */
#pragma once

#include "base/charge.h"
#include "daemon/native/elf/answer.h"

#define ELF_READERS_MAX 16 /* the capacity of RESOURCE_ELF_READERS */

/* Starts as { .payer }. It should live no longer than the questions about one process. */
struct elf_reader {
	struct payer payer;
	const _Atomic bool
		*cancelled; /* may be NULL; once it is true, a wait for an answer fails */
	pid_t pid;	    /* 0 while it is not running */
	int fd;
	uint64_t memory_limit;
	struct charge turn, memory;
};

/* Ends the process and releases its charges. The reader can be asked again afterwards. */
void elf_reader_deinit(struct elf_reader *reader);
/* Waits until the user may run one more reader, as elf_reader_ask() would. -EDQUOT after 5 s. */
int elf_reader_wait_for_turn(struct elf_reader *reader);
/*
 * Starts the process if need be, and fills in the request's file size. The answer is untrusted.
 * -ENOEXEC: not an ELF file for this machine. -EDQUOT: the user's share has no room for the reader.
 * -ECHILD: the reader crashed, or reached its limit on memory or time. The time is for all its
 * files together, so only the failure of a new process is surely this file's fault.
 */
int elf_reader_ask(struct elf_reader *reader, struct elf_request *request, int file_fd,
		   struct buffer *answer);
/* Whether the error is a shortage, which may pass, and not the file's fault. */
bool elf_reader_may_recover(int error);
/* For a log line: why a file could not be read. */
const char *elf_reader_strerror(int error);
