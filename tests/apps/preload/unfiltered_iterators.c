/* Answers as Linux 5.15 does when a task iterator is asked to visit only one process or thread. */
#include <bpf/bpf.h>
#include <dlfcn.h>
#include <errno.h>

int bpf_link_create(int prog_fd, int target_fd, enum bpf_attach_type attach_type,
		    const struct bpf_link_create_opts *opts)
{
	if (attach_type == BPF_TRACE_ITER && opts && opts->iter_info_len > 0) {
		errno = E2BIG;
		return -E2BIG;
	}
	__typeof__(bpf_link_create) *real = dlsym(RTLD_NEXT, "bpf_link_create");
	return real(prog_fd, target_fd, attach_type, opts);
}
