/*
 * Finds the lock that a thread waits for, and where that lock names its owner.
 *
 * For debuggers, a thread that waits for a monitor or a System.Threading.Lock keeps a record on its
 * stack. A ReaderWriterLockSlim has no such record, so it is searched for on the stack.
 */
#pragma once

#include "daemon/runtime/coreclr/objects.h"

/* As runtime_kind.find_awaited_lock. */
int clr_find_awaited_lock(struct clr_objects *objects, unsigned major,
			  const struct waiting_thread *thread, struct awaited_lock *out);
