/*
 * Any user can write the ELF files that we read, so libelf, libdw and the demangler run in another
 * process: this program started afresh, with none of the daemon's memory, descriptors or rights.
 */
#pragma once

#include "daemon/native/elf/answer.h"

#include <sys/types.h>

/* Not running when zeroed. It should live no longer than the questions about one process. */
struct worker {
	pid_t pid;
	int fd;
};

void worker_deinit(struct worker *worker);
/*
 * Starts the worker if need be, and fills in the request's file size. The answer is untrusted.
 * -ENOEXEC: not an ELF file for this machine. -ECHILD: the worker crashed, or ran out of memory or
 * time. Its time is for all its files together, so only a new worker's end is surely this file's
 * fault.
 */
int worker_ask(struct worker *worker, struct elf_request *request, int file_fd,
	       struct buffer *answer);
/* Whether the error is a shortage, which may pass, and not the file's fault. */
bool worker_may_recover(int error);
/* For a log line: why a file could not be read. */
const char *worker_strerror(int error);
