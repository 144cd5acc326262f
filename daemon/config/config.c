#include "daemon/config/config.h"

#include "base/log.h"
#include "daemon/config/file.h"
#include "daemon/config/flags.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>

int config_new(struct config **out)
{
	_cleanup_(config_freep) struct config *config = malloc(sizeof(*config));
	if (!config)
		return -ENOMEM;
	*config = *config_defaults();
	config->runtime_dir = strdup(config->runtime_dir);
	config->state_dir = strdup(config->state_dir);
	if (!config->runtime_dir || !config->state_dir)
		return -ENOMEM;
	*out = TAKE_PTR(config);
	return 0;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (size_t i = 0; i < n_options; i++)
		if (options[i].type->clear)
			options[i].type->clear(&options[i], config);
	for (size_t i = 0; i < config->server.n_presets; i++) {
		const struct provider_preset *preset = &config->server.presets[i];
		free((char *)preset->name);
		free((char *)preset->description);
		free((char *)preset->providers);
	}
	free(config->server.presets);
	free(config);
}

void config_write(const struct config *config, struct buffer *out)
{
	for (const struct option_entry *option = options; option < options + n_options; option++) {
		_cleanup_(buffer_deinit) struct buffer value = { 0 };
		option->type->format(option, config, &value);
		if (value.size > 0)
			buffer_printf(out, option->flag_only ? "# --%s %s\n" : "%s = %s\n",
				      option->name, buffer_string(&value));
	}
	for (size_t i = 0; i < config->server.n_presets; i++) {
		const struct provider_preset *preset = &config->server.presets[i];
		buffer_printf(out, "\n[profile %s]\ndescription = %s\nproviders = %s\n",
			      preset->name, preset->description, preset->providers);
	}
}

static int read_file(const char *path, bool reloading, struct buffer *text)
{
	/* If the file is a pipe, the first load emptied it, and opening it again would hang. */
	struct stat file;
	if (reloading && stat(path, &file) == 0 && S_ISFIFO(file.st_mode))
		return -ESPIPE;
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? -errno : buffer_read_fd(text, fd, CONFIG_FILE_MAX_BYTES);
}

static int apply_file(struct config *config, const char *named, bool reloading,
		      struct buffer *problem)
{
	const char *path = named ?: OPTIONS_DEFAULT_FILE;
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	int r = read_file(path, reloading, &text);
	if (r == 0)
		return config_file_parse(config, path, buffer_string(&text), text.size, problem);
	if (r == -ENOENT && !named)
		return 0;
	if (r == -EFBIG)
		buffer_printf(problem, "%s is larger than %d MB; check that it is the right file",
			      path, CONFIG_FILE_MAX_BYTES >> 20);
	else if (r == -ESPIPE)
		buffer_printf(problem, "%s is a pipe, which cannot be read twice; use a file",
			      path);
	else
		buffer_printf(problem, "cannot read %s: %s; check its path and its permissions",
			      path, strerror(-r));
	return r;
}

static int assign(struct config *config, const struct flag *flag, struct buffer *problem)
{
	_cleanup_(buffer_deinit) struct buffer cause = { 0 }, caution = { 0 };
	int r = flag->option->type->parse(&(struct assignment){ .option = flag->option,
								.config = config,
								.from_flag = true,
								.problem = &cause,
								.caution = &caution },
					  flag->value);
	if (r < 0)
		buffer_printf(problem, "--%s: %s", flag->option->name,
			      r == -ENOMEM ? "out of memory" : buffer_string(&cause));
	else if (caution.size > 0)
		log_warning("--%s: %s", flag->option->name, buffer_string(&caution));
	return r;
}

static int apply_flags(struct config *config, const struct flags *flags, bool reloading,
		       struct buffer *problem)
{
	const struct flag *end = flags->items + flags->count;
	/* A list on the command line replaces the file's list. */
	for (const struct flag *flag = flags->items; flag < end; flag++)
		if (flag->option->type->is_list)
			flag->option->type->clear(flag->option, config);
	for (const struct flag *flag = flags->items; flag < end; flag++) {
		int r = reloading && flag->option->flag_only ? 0 : assign(config, flag, problem);
		if (r < 0)
			return r;
	}
	return 0;
}

static int build(struct config **out, const struct flags *flags, bool reloading,
		 struct buffer *problem)
{
	_cleanup_(config_freep) struct config *config = NULL;
	if (config_new(&config) < 0) {
		buffer_puts(problem, "out of memory");
		return -ENOMEM;
	}
	const struct group *group = getgrnam(OPTIONS_DEFAULT_GROUP);
	config->server.has_group = group;
	config->server.group = group ? group->gr_gid : 0;

	int r = apply_file(config, flags->file, reloading, problem);
	if (r == 0)
		r = apply_flags(config, flags, reloading, problem);
	if (r < 0)
		return r;
	config->server.record_interval_ns = config->recorder.interval_ns;
	*out = TAKE_PTR(config);
	return 0;
}

static int print(struct buffer *text)
{
	if (fputs(buffer_string(text), stdout) == EOF || fflush(stdout) == EOF)
		return log_failure(-errno, "cannot write the output: %m");
	return 0;
}

int config_load(struct config **out, int argc, char **argv)
{
	*out = NULL;
	_cleanup_(flags_deinit) struct flags flags = { 0 };
	int r = flags_parse(&flags, argc, argv);
	if (r < 0)
		return r;

	_cleanup_(buffer_deinit) struct buffer answer = { 0 }, problem = { 0 };
	if (flags.action == FLAGS_HELP)
		flags_write_help(&answer);
	if (flags.action == FLAGS_VERSION)
		buffer_puts(&answer, "nettraced " NETTRACED_VERSION "\n");
	if (answer.size > 0)
		return print(&answer);

	_cleanup_(config_freep) struct config *config = NULL;
	r = build(&config, &flags, false, &problem);
	if (r < 0)
		return log_failure(r, "%s", buffer_string(&problem));
	if (flags.action == FLAGS_CHECK_CONFIG) {
		config_write(config, &answer);
		return print(&answer);
	}
	*out = TAKE_PTR(config);
	return 0;
}

/* --pid and --cgroup are not looked up again: what they named may be gone by now. */
static int copy_pids_and_cgroups(struct scope *to, const struct scope *from)
{
	to->pids = calloc(from->n_pids + 1, sizeof(*to->pids));
	to->cgroups = calloc(from->n_cgroups + 1, sizeof(*to->cgroups));
	if (!to->pids || !to->cgroups)
		return -ENOMEM;
	for (; to->n_pids < from->n_pids; to->n_pids++)
		to->pids[to->n_pids] = from->pids[to->n_pids];
	for (; to->n_cgroups < from->n_cgroups; to->n_cgroups++) {
		to->cgroups[to->n_cgroups] = strdup(from->cgroups[to->n_cgroups]);
		if (!to->cgroups[to->n_cgroups])
			return -ENOMEM;
	}
	return 0;
}

/* Lists what the reload changes, and undoes the changes that need a restart. */
static int settle_changes(struct config *config, const struct config *current,
			  struct buffer *changes, struct buffer *problem)
{
	for (const struct option_entry *option = options; option < options + n_options; option++) {
		_cleanup_(buffer_deinit) struct buffer before = { 0 }, after = { 0 };
		option->type->format(option, current, &before);
		option->type->format(option, config, &after);
		if (strcmp(buffer_string(&before), buffer_string(&after)) == 0)
			continue;
		if (!option->needs_restart) {
			buffer_printf(changes, "; %s = %s", option->name,
				      after.size ? buffer_string(&after) : "(nothing)");
			continue;
		}
		log_warning("%s = %s needs a restart; until then it stays %s", option->name,
			    buffer_string(&after), buffer_string(&before));
		int r = assign(config, &(struct flag){ option, buffer_string(&before) }, problem);
		if (r < 0)
			return r;
	}
	return 0;
}

int config_reload(struct config **out, const struct config *current, int argc, char **argv,
		  struct buffer *outcome)
{
	_cleanup_(flags_deinit) struct flags flags = { 0 };
	_cleanup_(buffer_deinit) struct buffer problem = { 0 }, changes = { 0 };
	_cleanup_(config_freep) struct config *config = NULL;
	int r = flags_parse(&flags, argc, argv);
	if (r == 0)
		r = build(&config, &flags, true, &problem);
	if (r == 0)
		r = copy_pids_and_cgroups(&config->profiler.scope, &current->profiler.scope);
	if (r == 0)
		r = settle_changes(config, current, &changes, &problem);
	if (r < 0) {
		buffer_printf(outcome, "not reloaded, so the old settings stay: %s",
			      problem.size ? buffer_string(&problem) : strerror(-r));
		return r;
	}
	buffer_printf(outcome, "reloaded %s%s", flags.file ?: OPTIONS_DEFAULT_FILE,
		      buffer_string(&changes));
	*out = TAKE_PTR(config);
	return 0;
}
