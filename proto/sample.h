/*
 * The words in which BPF, the daemon, the wire and nettracectl all describe a sample.
 *
 * The numbers of frame kinds, sample types and activities are stored in history files and in
 * traces. A new value therefore goes at the end, and no value ever changes. BPF includes this
 * header, so the header includes nothing.
 */
#pragma once

enum frame_kind {
	FRAME_MANAGED,
	FRAME_NATIVE, /* includes the runtime's stubs */
	FRAME_KERNEL,
	FRAME_MARKER, /* not code, but a note such as [truncated] or the name of a process */
	FRAME_LABEL,  /* only in the daemon and in history: see proto/event.h */
};

/* Whether the thread was running managed code. These are the values of the ThreadSample event. */
enum sample_type {
	SAMPLE_TYPE_ERROR, /* the runtime's record of the thread could not be read */
	SAMPLE_TYPE_EXTERNAL,
	SAMPLE_TYPE_MANAGED,
};
#define N_SAMPLE_TYPES (SAMPLE_TYPE_MANAGED + 1)

/* What the scheduler was doing with the thread. A trace shows it as the stack's leaf frame. */
enum activity {
	ACTIVITY_RUNNING,
	ACTIVITY_BLOCKED,
	ACTIVITY_RUNNABLE,
	ACTIVITY_OFF_CPU, /* not running, and no more is known: no stack */
	ACTIVITY_LOST,	  /* the thread's samples overflowed a buffer: no stack */
	ACTIVITY_ENDED,	  /* the thread or the trace ends: no stack, and no weight */
};
#define N_ACTIVITIES (ACTIVITY_ENDED + 1)

/* What is sampled, or shown. */
enum mode {
	MODE_NONE, /* no samples at all, or no choice was made */
	MODE_CPU,  /* running threads, with ACTIVITY_OFF_CPU in between */
	MODE_WALL, /* waiting threads too */
	/* nettracectl makes these from events and labels. They are neither sampled nor stored. */
	MODE_ALLOCATIONS,
	MODE_EXCEPTIONS,
	MODE_LOCKS,
	MODE_HOLDERS,
	MODE_DEADLOCKS,
	MODE_GROWTH,
	MODE_CRASH,
	MODE_AWAITS,
};
#define N_MODES (MODE_AWAITS + 1)
