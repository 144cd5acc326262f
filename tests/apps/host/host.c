/*
 * host STEP...: a C program that loads .NET runtimes, as a game engine or a web server does. It
 * takes the steps in order, and then waits. It ends when its stdin closes.
 *
 *   load PATH       loads a build of tests/apps/guest, without starting its runtime
 *   start           starts the runtime of the last library, and returns from it
 *   hang            starts a thread that spins in the last library, and prints that thread's id
 *   coreclr DOTNET DLL SCENARIO   runs a scenario on a new thread
 *   wait PATH       prints "waiting", and waits until the file exists
 *   exit-thread     ends the main thread, and only that
 */
#include <dlfcn.h>
#include <err.h>
#include <glob.h>
#include <libgen.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void guest_function(void);
typedef int host_main(int argc, char **argv, const char *host, const char *root, const char *app);

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
	return library;
}

static void *find(void *library, const char *name)
{
	void *symbol = dlsym(library, name);
	if (!symbol)
		errx(1, "%s", dlerror());
	return symbol;
}

static void start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, argument) != 0)
		errx(1, "cannot start a thread");
}

static void *call_guest(void *library)
{
	printf("%d\n", gettid());
	((guest_function *)find(library, "guest_hang"))();
	return library;
}

/* The words are the dotnet program, an assembly and its argument. */
static void *run_coreclr(void *argument)
{
	char **words = argument, copy[4096], path[8192];
	glob_t found;

	snprintf(copy, sizeof(copy), "%s", words[0]);
	const char *root = dirname(copy);
	snprintf(path, sizeof(path), "%s/host/fxr/*/libhostfxr.so", root);
	if (glob(path, 0, NULL, &found) != 0)
		errx(1, "there is no %s", path);
	host_main *run = find(load(found.gl_pathv[0]), "hostfxr_main_startupinfo");
	snprintf(path, sizeof(path), "%s.dll", words[0]);
	_exit(run(3, words, words[0], root, path));
}

static void *exit_when_stdin_closes(void *unused)
{
	while (poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, -1) < 1)
		;
	_exit(0);
}

int main(int argc, char **argv)
{
	void *library = NULL;

	setlinebuf(stdout);
	start_thread(exit_when_stdin_closes, NULL);
	for (int i = 1; i < argc; i++) {
		const char *step = argv[i];
		if (!strcmp(step, "load") && i + 1 < argc) {
			library = load(argv[++i]);
		} else if (!strcmp(step, "start")) {
			((guest_function *)find(library, "guest_start"))();
		} else if (!strcmp(step, "hang")) {
			start_thread(call_guest, library);
		} else if (!strcmp(step, "coreclr") && i + 3 < argc) {
			start_thread(run_coreclr, argv + i + 1);
			i += 3;
		} else if (!strcmp(step, "wait") && i + 1 < argc) {
			puts("waiting");
			for (i++; access(argv[i], F_OK) < 0;)
				usleep(5000);
		} else if (!strcmp(step, "exit-thread")) {
			pthread_exit(NULL);
		} else {
			errx(2, "unknown or incomplete step: %s", step);
		}
	}
	for (;;)
		pause();
}
