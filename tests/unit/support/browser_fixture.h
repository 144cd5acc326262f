/* Streams in the form that a browser's runtime sends, with a 5 ms interval. */
#pragma once

#include "proto/nettrace_writer.h"

#define BROWSER_INTERVAL_NS 5000000

struct browser_stream {
	struct buffer bytes;
	struct nettrace_writer *writer;
	int sample_id, load_id;
};

void browser_stream_init(struct browser_stream *stream);
void browser_stream_deinit(struct browser_stream *stream);
/* Announces Game.Work.NAME, of 16 bytes. */
void browser_stream_load(struct browser_stream *stream, uint64_t address, const char *name);
/* Its stack has one frame. */
void browser_stream_sample(struct browser_stream *stream, uint64_t time_ns, uint64_t tid,
			   uint64_t address);
