#include "daemon/profiler/examination.h"

static bool has_runtime(struct examination *examination)
{
	_cleanup_(unwinder_freep) struct unwinder *unwinder = NULL;
	return unwinder_new(&unwinder, examination->process, examination->natives,
			    &examination->status.runtime) != -ENOENT;
}

static int examine(struct examination *examination)
{
	/* Before Linux 6.1, reading an identity visits every task, so a cheap check comes first. */
	if (thread_reader_scans_host(examination->reader) && !examination->known.kernel_pid &&
	    !has_runtime(examination))
		return -ENOENT;
	/* The identity is read first, so that an exec during the rest changes it. */
	int r = thread_reader_identify(examination->reader, examination->pid,
				       &examination->identity);
	if (r < 0)
		return r;
	if (!is_same_identity(&examination->identity, &examination->known)) {
		r = unwinder_new(&examination->unwinder, examination->process, examination->natives,
				 &examination->status.runtime);
		if (r < 0 && r != -EPROTONOSUPPORT)
			return r;
	}
	return process_describe(examination->process, &examination->status.process);
}

void examination_run(struct examination *examination)
{
	examination->result = examine(examination);
}

void examination_free(struct examination *examination)
{
	if (!examination)
		return;
	unwinder_free(examination->unwinder);
	process_free(examination->process);
	free(examination);
}
