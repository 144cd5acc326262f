/*
 * Schedules the examination of each process that BPF, or a scan of /proc, points at.
 *
 * Invariants:
 * - A pid is in at most one place: queued, being examined, or waiting for room.
 * - Each user has a queue, and users take turns. A user with nothing being examined never waits for
 *   the others, unless examinations that hang have taken all the workers that discovery may use.
 * - A process that was refused for lack of room is examined again when its user has room.
 */
#pragma once

#include "daemon/profiler/scope.h"

struct discovery;
struct native_cache;
struct target_set;

int discovery_new(struct discovery **out, struct target_set *targets, struct ledger *ledger,
		  struct native_cache *natives);
void discovery_free(struct discovery *discovery);
/* Scans /proc for this scope, which is borrowed until the next call. NULL stops discovery. */
void discovery_set_scope(struct discovery *discovery, const struct scope *scope);
void discovery_consider(struct discovery *discovery, pid_t pid);
/* For when a process may have been missed. Calls within a second share one scan. */
void discovery_scan_soon(struct discovery *discovery);
