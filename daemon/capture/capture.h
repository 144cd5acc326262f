/* The BPF programs, their timers and their ring. */
#pragma once

enum wait_capture {
	WAIT_CAPTURE_AUTO,
	WAIT_CAPTURE_RESUME,	 /* needs the sched_exit_tp tracepoint */
	WAIT_CAPTURE_SWITCH_OUT, /* for older kernels */
};

struct capture;

/* Opens all that may need CAP_SYS_ADMIN. Logs the cause and the cure of a failure. */
int capture_new(struct capture **out, enum wait_capture wait_capture);
void capture_free(struct capture *capture);
