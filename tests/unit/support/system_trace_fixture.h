/* Writes nettrace 6 by hand, with the events that `dotnet-trace collect-linux` writes. */
#pragma once

#include "base/buffer.h"

/*
 * Appends a whole stream, sampled every 2 ms. Process 7, Shop, runs Cart.Total for 6 ms, of which
 * 2 ms are in libc and the kernel, and waits for 5 ms. Then another library takes libc's place, and
 * runs for 2 ms. With `second_process`, process 8 runs for 2 ms at the addresses of Shop's code.
 * An idle CPU has a sample too, and 3 events are lost.
 */
void system_trace_fixture(struct buffer *out, bool compressed, bool second_process);
