#include "daemon/native/elf/serve.h"

#include "daemon/arch/arch.h"
#include "daemon/native/elf/answer.h"
#include "symbols/elf/file.h"

#include <grp.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define NOBODY 65534

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW(call)                                                                                \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1),                                     \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static int filter_system_calls(void)
{
	struct sock_filter filter[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCH_SECCOMP_ID, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		LOAD(nr),
		ALLOW(recvmsg),
		ALLOW(write),
		ALLOW(close),
		ALLOW(brk),
		ALLOW(mremap),
		ALLOW(munmap),
		ALLOW(exit_group),
		/* These kinds of mapping would escape the limit on memory. */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3),
		LOAD(args[3]),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MAP_SHARED | MAP_GROWSDOWN, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static int lower_limit(int resource, rlim_t wanted)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_cur = limit.rlim_max = MIN(wanted, limit.rlim_max);
	return setrlimit(resource, &limit);
}

static int limit_resources(uint64_t memory_limit)
{
	alarm(ELF_READER_MAX_SECONDS);
	if (!HAS_SHADOW_MEMORY && lower_limit(RLIMIT_DATA, memory_limit) < 0)
		return -1;
	/* A copy from a target's memory comes as a writable file. */
	if (lower_limit(RLIMIT_FSIZE, 0) < 0)
		return -1;
	return lower_limit(RLIMIT_CPU, ELF_READER_MAX_CPU_SECONDS);
}

/* A root daemon that gave up CAP_SETUID stays root here, with no call left that could use it. */
static int drop_privileges(void)
{
	if (geteuid() == 0 && setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
	    setresuid(NOBODY, NOBODY, NOBODY) < 0 && errno != EPERM)
		return -1;
	cap_t none = cap_init();
	int r = cap_set_proc(none);
	cap_free(none);
	return r;
}

int elf_reader_confine(uint64_t memory_limit)
{
	if (limit_resources(memory_limit) < 0 || drop_privileges() < 0 ||
	    prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    filter_system_calls() < 0)
		return -errno;
	return 0;
}

/* Returns the file's descriptor. The daemon ends the reader by closing the socket. */
static int receive_request(struct elf_request *request)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct iovec part = { request, sizeof(*request) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	if (recvmsg(ELF_READER_SOCKET, &message, MSG_WAITALL) != sizeof(*request) ||
	    !CMSG_FIRSTHDR(&message))
		_exit(EXIT_SUCCESS);
	int fd;
	memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
	return fd;
}

static void send_all(const void *bytes, size_t size)
{
	for (size_t sent = 0; sent < size;) {
		ssize_t n = write(ELF_READER_SOCKET, (const char *)bytes + sent, size - sent);
		if (n < 0)
			_exit(EXIT_FAILURE);
		sent += (size_t)n;
	}
}

static int answer_request(const struct elf_request *request, int fd, uint64_t memory_limit,
			  struct buffer *answer)
{
	void *bytes = elf_file_map(fd, request->file_size);
	if (!bytes)
		return errno == ENOMEM ? -ENOMEM : -EFBIG;
	errno = 0;
	int r = elf_answer(request, bytes, answer);
	/* libelf and libdw leave out what they cannot allocate, and only errno shows it. */
	bool ran_short = errno == ENOMEM || answer->size > memory_limit;
	munmap(bytes, request->file_size);
	return ran_short && memory_limit < ELF_READER_MAX_MEMORY ? -ENOMEM : r;
}

_Noreturn void elf_reader_serve(uint64_t memory_limit)
{
	prctl(PR_SET_NAME, ELF_READER_NAME);
	int confined = elf_reader_confine(memory_limit);
	for (;;) {
		_cleanup_(buffer_deinit) struct buffer answer = { 0 };
		struct elf_request request;
		_cleanup_close_ int fd = receive_request(&request);
		int r = confined < 0 ? -ENOTSUP
				     : answer_request(&request, fd, memory_limit, &answer);
		struct elf_reader_reply reply = { (uint32_t)-r, r < 0 ? 0 : (uint32_t)answer.size };
		send_all(&reply, sizeof(reply));
		send_all(answer.bytes, reply.size);
	}
}
