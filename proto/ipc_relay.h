/* The commands that are passed on to a runtime as they are, once their form has been checked. */
#pragma once

#include "proto/ipc.h"

/*
 * Appends a fresh message that holds the command's fields and nothing else. -ENOSYS: not a command
 * that is relayed. -EBADMSG: malformed.
 */
int ipc_rebuild_relayed(struct buffer *out, uint16_t command, struct cursor payload);
/* "dump", "environment", ... for the log; NULL for a command that is not relayed. */
const char *ipc_relayed_name(uint16_t command);
/* Whether a healthy runtime may take long to answer it. */
bool ipc_relayed_is_slow(uint16_t command);
