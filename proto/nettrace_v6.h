/* The framing of nettrace version 6, which `dotnet-trace collect-linux` writes. */
#pragma once

#include "proto/nettrace_parser.h"

/* Reads the next block, or the next record of the present one. Returns an enum step or an error. */
int nettrace_v6_step(struct nettrace_reader *reader, struct nettrace_item *item);
