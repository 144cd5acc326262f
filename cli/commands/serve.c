#include "cli/commands/commands.h"
#include "cli/profile/symbol_folders.h"
#include "cli/serve/http.h"

static int run(const struct arguments *arguments, struct problem *problem)
{
#if HAVE_MICROHTTPD
	struct http_access access;
	if (!arguments->listen)
		return problem_fail(problem, -EINVAL,
				    "say where to listen, such as --listen 127.0.0.1:9780");
	int r = http_access_init(&access, arguments->listen, arguments->token_file, problem);
	const struct source_folders folders = {
		arguments->runtime_dir, arguments->symbols.values, arguments->symbols.count,
		!strcmp(arguments->runtime_dir, DEFAULT_RUNTIME_DIR)
	};
	/* Each request lists the symbols anew. This finds a wrong path before the first one does.
	 */
	_cleanup_(symbol_folders_freep) struct symbol_folders *symbols = NULL;
	if (r == 0)
		r = symbol_folders_open(&symbols, folders.symbols, folders.n_symbols, problem);
	return r < 0 ? r : http_serve(&access, &folders, HTTP_RESPONSE_SECONDS, problem);
#else
	return problem_fail(
		problem, -ENOSYS,
		"this nettracectl was built without HTTP; install libmicrohttpd-dev, then run "
		"'make clean all'");
#endif
}

const struct command command_serve = {
	.name = "serve",
	.summary = "Serve history, profiles and metrics, for browsers and scrapers",
	.synopsis = "--listen ADDR:PORT [OPTION]...",
	.details =
		"Routes:\n"
		"  /                                    the services, with links to their history\n"
		"  /why, /why?name=NAME or /PID/why     findings and their evidence, as a page\n"
		"  /PID/debug/pprof/profile?seconds=N   CPU time, as pprof\n"
		"  /PID/debug/fgprof?seconds=N          wall time, as pprof\n"
		"  /PID/trace?seconds=N or ?since=5m    nettrace\n"
		"  /PID/flame or /flame?name=NAME       a flame graph, by default of since=5m\n"
		"  /targets                             Prometheus service discovery\n"
		"  /metrics                             Prometheus metrics\n"
		"  /healthz                             200 if the daemon answers; needs no "
		"token\n\n"
		"Add threads=false to leave pprof's thread labels out, as a back end needs.\n"
		"thread, by, frames, app, names and lines=true are as the options of dump.\n\n"
		"Any address but loopback needs a token. Without one, every local user can read\n"
		"all that the user of this command can. In a browser, the token is the password.\n",
	.takes = TAKES(LISTEN) | TAKES(TOKEN_FILE) | TAKES(SYMBOLS),
	.run = run,
};
