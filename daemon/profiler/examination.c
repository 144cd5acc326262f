#include "daemon/profiler/examination.h"

static bool has_runtime(struct examination *examination)
{
	_cleanup_(unwinder_freep) struct unwinder *unwinder = NULL;
	return unwinder_new(&unwinder, examination->process, examination->natives,
			    &examination->status.runtime) != -ENOENT;
}

static int examine(struct examination *examination)
{
	/* Where reading an identity means passing every task, it is not done for every process. */
	if (thread_reader_scans_host(examination->reader) && !examination->known.kernel_pid &&
	    !has_runtime(examination))
		return -ENOENT;
	/* The identity comes first, so that an exec during the rest shows as a change of identity.
	 */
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
