/*
 * greedy KIND COUNT [PATH] forks COUNT processes, which all take one kind of thing from the daemon.
 * It says "ready" once they exist, and they end when stdin closes.
 *
 *   targets    each looks like a runtime that is still starting
 *   mapping    each maps the file PATH as code
 *   elf-files  each maps an ELF file of its own, whose sections take 400 MB to read
 *   requests   each asks the socket PATH for the list of targets, again and again
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define N_SECTIONS 2000000

#ifdef AS_RUNTIME
/* The daemon takes whatever exports this name for CoreCLR. */
char DotNetRuntimeContractDescriptor[64];
#endif

static void map_as_code(int fd)
{
	if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		err(1, "mmap");
}

static int make_elf_file(void)
{
	const struct start {
		Elf64_Ehdr header;
		Elf64_Phdr segment;
		Elf64_Shdr section;
	} start = {
		.header = { { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			    .e_phoff = offsetof(struct start, segment),
			    .e_phnum = 1,
			    .e_shoff = offsetof(struct start, section),
			    .e_shentsize = sizeof(Elf64_Shdr) },
		.section = { .sh_size = N_SECTIONS },
	};
	int fd = memfd_create("sections.so", 0);
	if (write(fd, &start, sizeof(start)) < 0 ||
	    ftruncate(fd, sizeof(start) + N_SECTIONS * sizeof(Elf64_Shdr)) < 0)
		err(1, "cannot write an ELF file");
	return fd;
}

static void *ask_for_ever(void *path)
{
	static const char targets[20] = "DOTNET_IPC_V1\0\x14\0\x4e\x02";
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", (char *)path);
	for (char reply[1 << 16];;) {
		int fd = socket(AF_UNIX, SOCK_STREAM, 0);
		if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
			return NULL;
		send(fd, targets, sizeof(targets), MSG_NOSIGNAL);
		while (read(fd, reply, sizeof(reply)) > 0)
			continue;
		close(fd);
	}
}

static void *do_nothing(void *unused)
{
	return unused;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: greedy KIND COUNT [PATH]");
	const char *kind = argv[1];
	long count = strtol(argv[2], NULL, 10);
	int file = strcmp(kind, "mapping") == 0 ? open(argv[3], O_RDONLY) : -1;
	char byte;
	if (file >= 0 && (puts("opened") < 0 || fflush(stdout) || read(STDIN_FILENO, &byte, 1) < 0))
		return 1;

	pid_t child = -1;
	for (long i = 0; i < count && child != 0; i++)
		if ((child = fork()) < 0)
			err(1, "fork");
	if (child == 0) {
		if (strcmp(kind, "elf-files") == 0)
			file = make_elf_file();
		if (file >= 0)
			map_as_code(file);
		/* The daemon examines a process when it starts a thread. */
		pthread_t thread;
		pthread_create(&thread, NULL, strcmp(kind, "requests") ? do_nothing : ask_for_ever,
			       argv[3]);
	} else {
		puts("ready");
		fflush(stdout);
	}
	while (read(STDIN_FILENO, &byte, 1) > 0)
		continue;
	return 0;
}
