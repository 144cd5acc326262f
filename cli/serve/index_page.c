#include "cli/serve/index_page.h"

#include "base/clock.h"
#include "cli/client/targets.h"
#include "cli/io/moment.h"
#include "cli/serve/html.h"

#include <time.h>

#define SHORT_ID_LENGTH 12

struct index {
	struct buffer *out;
	struct index_query query;
	uint64_t since_ns, until_ns; /* 0 without a range, and for now */
};

/* Without a range, each covers the end of the history that there is. */
static const struct history_link {
	const char *route, *text;
	unsigned minutes;
} history_links[] = {
	{ "why", "explain", 60 },
	{ "flame", "flame graph", 5 },
	{ "trace", "nettrace", 5 },
};

static const char *const live_links[][2] = {
	{ "flame", "flame graph" },
	{ "trace", "nettrace" },
	{ "debug/pprof/profile", "CPU pprof" },
	{ "debug/fgprof", "wall pprof" },
	{ "debug/pprof/allocs", "allocations pprof" },
	{ "debug/pprof/mutex", "locks pprof" },
};

static const char *const usual_ranges[][2] = {
	{ "15m", "15 minutes" },
	{ "1h", "hour" },
	{ "6h", "6 hours" },
	{ "24h", "day" },
};

static bool has_exited(const json_t *run)
{
	return !strcmp(field_text(run, "state"), "exited");
}

static uint64_t end_of(const json_t *run)
{
	return has_exited(run)
		       ? MAX(field_time(run, "history.newest_time"), field_time(run, "exit.time"))
		       : UINT64_MAX;
}

static int compare_ends(const json_t *a, const json_t *b)
{
	return (end_of(a) < end_of(b)) - (end_of(a) > end_of(b))
		       ?: strcmp(field_text(a, "name"), field_text(b, "name"))
		       ?: (field_count(a, "pid") > field_count(b, "pid")) -
				  (field_count(a, "pid") < field_count(b, "pid"));
}

static bool is_listed(const struct index *index, const json_t *run)
{
	return (!*index->query.name || !strcmp(index->query.name, field_text(run, "name"))) &&
	       end_of(run) >= index->since_ns &&
	       field_time(run, "history.oldest_time") <= (index->until_ns ?: UINT64_MAX);
}

static void add_given(struct buffer *url, const char *key, const char *value)
{
	if (*value)
		url_append_parameter(url, key, value);
}

static void append_index_link(const struct index *index, struct index_query query, const char *text)
{
	_cleanup_(buffer_deinit) struct buffer url = { 0 };
	buffer_puts(&url, "./");
	add_given(&url, "name", query.name);
	add_given(&url, "since", query.since);
	add_given(&url, "until", query.until);
	add_given(&url, "page", query.page ?: "");
	html_append_link(index->out, buffer_string(&url), text);
}

static void add_range(struct buffer *url, const struct index *index, const json_t *run,
		      unsigned minutes)
{
	char age[16];
	snprintf(age, sizeof(age), "%um", minutes);
	if (index->since_ns) {
		url_append_parameter(url, "since", index->query.since);
		add_given(url, "until", index->query.until);
	} else if (has_exited(run)) {
		uint64_t end_ns = (end_of(run) / NS_PER_SECOND + 1) * NS_PER_SECOND;
		url_append_moment(url, "since", end_ns - MIN(end_ns, NS_PER_SECOND * 60 * minutes));
		url_append_moment(url, "until", end_ns);
	} else {
		url_append_parameter(url, "since", age);
	}
}

/* They are for the run itself, or else for the whole service whose latest run it is. */
static void append_history_links(const struct index *index, const json_t *run, bool of_service)
{
	buffer_puts(index->out, "<div class=\"links\">");
	for (size_t i = 0; i < ARRAY_SIZE(history_links) && run; i++) {
		_cleanup_(buffer_deinit) struct buffer url = { 0 };
		if (!of_service)
			buffer_printf(&url, "%ju/", (uintmax_t)field_count(run, "pid"));
		buffer_puts(&url, history_links[i].route);
		add_given(&url, "name", of_service ? field_text(run, "name") : "");
		add_range(&url, index, run, history_links[i].minutes);
		/* Another process may have the pid by now. */
		if (!of_service && has_exited(run) && field_count(run, "start_ticks"))
			buffer_printf(&url, "&start_ticks=%ju",
				      (uintmax_t)field_count(run, "start_ticks"));
		html_append_link(index->out, buffer_string(&url), history_links[i].text);
	}
	buffer_puts(index->out, "</div>");
}

static void append_live_links(struct buffer *out, const json_t *run)
{
	buffer_puts(out, "<details class=\"links\"><summary>Record the next 10 seconds</summary>");
	for (size_t i = 0; i < ARRAY_SIZE(live_links); i++) {
		char url[80];
		snprintf(url, sizeof(url), "%ju/%s?seconds=10", (uintmax_t)field_count(run, "pid"),
			 live_links[i][0]);
		html_append_link(out, url, live_links[i][1]);
	}
	buffer_puts(out, "</details>");
}

static void append_identity(struct buffer *out, const json_t *run)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	const char *version = field_text(run, "runtime.version");
	buffer_printf(&text, "%s %.*s", field_text(run, "runtime.name"), (int)strcspn(version, "+"),
		      version);
	if (*field_text(run, "unit"))
		buffer_printf(&text, ", %s", field_text(run, "unit"));
	if (*field_text(run, "pod_name"))
		buffer_printf(&text, ", pod %s/%s", field_text(run, "pod_namespace"),
			      field_text(run, "pod_name"));
	if (*field_text(run, "container_id"))
		buffer_printf(&text, ", container %.*s", SHORT_ID_LENGTH,
			      field_text(run, "container_id"));
	buffer_printf(out, "<div><strong>%ju</strong> <span class=\"faint\">",
		      (uintmax_t)field_count(run, "pid"));
	html_append_text(out, buffer_string(&text));
	buffer_puts(out, "</span>");
	if (targets_is_traceable(run))
		append_live_links(out, run);
	buffer_puts(out, "</div>");
}

static void append_life(struct buffer *out, const json_t *run)
{
	buffer_printf(out, "<div><span class=\"%s\">",
		      json_is_true(field(run, "exit.abnormal")) ? "abnormal"
		      : targets_is_traceable(run)		? "live"
								: "");
	if (field(run, "exit")) {
		html_append_text(out, field_text(run, "exit.summary"));
		buffer_printf(out, " at %s", moment_format(field_time(run, "exit.time")).text);
	} else if (has_exited(run) && end_of(run)) {
		buffer_printf(out, "gone, last seen at %s", moment_format(end_of(run)).text);
	} else {
		html_append_text(out,
				 targets_is_traceable(run) ? "running" : field_text(run, "state"));
	}
	buffer_puts(out, "</span><div class=\"faint\">");
	if (field(run, "history"))
		buffer_printf(out, "history from %s",
			      moment_format(field_time(run, "history.oldest_time")).text);
	else
		buffer_puts(out, "no history");
	buffer_puts(out, *field_text(run, "reason") ? "; " : "");
	html_append_text(out, field_text(run, "reason"));
	buffer_puts(out, "</div></div>");
}

static void append_service_heading(const struct index *index, const char *name, const json_t *runs)
{
	size_t i, n_running = 0, n_abnormal = 0, n_runs = json_array_size(runs);
	json_t *run, *latest_recorded = NULL;
	json_array_foreach(runs, i, run) {
		n_running += !has_exited(run);
		n_abnormal += json_is_true(field(run, "exit.abnormal"));
		if (!latest_recorded && *name && field(run, "history"))
			latest_recorded = run;
	}
	buffer_puts(index->out, "<header><h2>");
	html_append_text(index->out, name);
	buffer_printf(index->out, "</h2><span class=\"faint\">%zu run%s, %zu running", n_runs,
		      n_runs == 1 ? "" : "s", n_running);
	if (n_abnormal)
		buffer_printf(index->out, ", <span class=\"abnormal\">%zu ended abnormally</span>",
			      n_abnormal);
	buffer_puts(index->out, "</span>");
	append_history_links(index, latest_recorded, true);
	buffer_puts(index->out, "</header>\n");
}

/* Page 0 is the few runs that the list of all services has. */
static void append_page_link(const struct index *index, const char *name, size_t page,
			     const char *text)
{
	char number[24];
	snprintf(number, sizeof(number), "%zu", page);
	append_index_link(
		index, (struct index_query){ name, index->query.since, index->query.until, number },
		text);
}

static void append_service(const struct index *index, const char *name, const json_t *runs)
{
	size_t n_runs = json_array_size(runs), page = 0, first = 0,
	       end = MIN(n_runs, INDEX_FIRST_RUNS);
	if (*index->query.name) {
		size_t asked = strtoul(index->query.page, NULL, 10);
		page = MAX(MIN(asked, howmany(n_runs, INDEX_RUNS_PER_PAGE)), 1);
		first = (page - 1) * INDEX_RUNS_PER_PAGE;
		end = MIN(n_runs, first + INDEX_RUNS_PER_PAGE);
	}
	buffer_puts(index->out, "<section>");
	append_service_heading(index, name, runs);
	for (size_t i = first; i < end; i++) {
		const json_t *run = json_array_get(runs, i);
		buffer_puts(index->out, "<div class=\"run\">");
		append_identity(index->out, run);
		append_life(index->out, run);
		append_history_links(index, field(run, "history") ? run : NULL, false);
		buffer_puts(index->out, "</div>\n");
	}
	if (end - first < n_runs) {
		buffer_printf(index->out, "<p class=\"links\">Runs %zu to %zu of %zu. ", first + 1,
			      end, n_runs);
		if (page > 1)
			append_page_link(index, name, page - 1, "Later runs");
		if (end < n_runs)
			append_page_link(index, name, page + 1, page ? "Earlier runs" : "All runs");
		buffer_puts(index->out, "</p>");
	}
	buffer_puts(index->out, "</section>\n");
}

static void append_services(const struct index *index, json_t *targets)
{
	json_auto_t *services = json_object();
	size_t i;
	json_t *run, *runs;
	index->out->failed |= json_sort(targets, compare_ends) < 0;
	json_array_foreach(targets, i, run) {
		const char *name = field_text(run, "name");
		if (!is_listed(index, run))
			continue;
		if (!json_object_get(services, name))
			json_object_set_new(services, name, json_array());
		index->out->failed |= json_array_append(json_object_get(services, name), run) < 0;
	}
	const char *name;
	json_object_foreach(services, name, runs)
		append_service(index, name, runs);
	if (json_object_size(services) == 0)
		buffer_printf(index->out, "<p>No .NET process %s%s.</p>\n",
			      *index->query.name ? "of that name " : "",
			      index->since_ns ? "ran in that range" : "is in sight");
}

static void append_input(struct buffer *out, const char *attributes, const char *value)
{
	buffer_printf(out, "<input %s value=\"", attributes);
	html_append_text(out, value);
	buffer_puts(out, "\">");
}

static void append_form(const struct index *index)
{
	struct buffer *out = index->out;
	buffer_puts(out, "<form action=\"./\"><label>From");
	append_input(out, "name=\"since\" placeholder=\"2h, or 03:15\" autocapitalize=\"off\"",
		     index->query.since);
	buffer_puts(out, "</label><label>Until");
	append_input(out, "name=\"until\" placeholder=\"now\" autocapitalize=\"off\"",
		     index->query.until);
	buffer_puts(out, "</label>");
	if (*index->query.name)
		append_input(out, "type=\"hidden\" name=\"name\"", index->query.name);
	buffer_printf(out,
		      "<button>Set the range</button><button formaction=\"why\">Explain "
		      "%s</button></form>\n",
		      *index->query.name ? "this service" : "the host");
}

static void append_usual_ranges(const struct index *index, const json_t *targets)
{
	uint64_t oldest_ns = UINT64_MAX;
	size_t i;
	json_t *run;
	json_array_foreach(targets, i, run)
		oldest_ns = MIN(oldest_ns, field_time(run, "history.oldest_time") ?: UINT64_MAX);
	buffer_puts(index->out, "<p class=\"links\">The last ");
	for (i = 0; i < ARRAY_SIZE(usual_ranges); i++)
		append_index_link(
			index,
			(struct index_query){ index->query.name, usual_ranges[i][0], .until = "" },
			usual_ranges[i][1]);
	char since[24];
	snprintf(since, sizeof(since), "@%ju", (uintmax_t)(oldest_ns / NS_PER_SECOND));
	if (oldest_ns < UINT64_MAX)
		append_index_link(index,
				  (struct index_query){ index->query.name, since, .until = "" },
				  "all history");
	buffer_puts(index->out, "</p>\n");
}

static void append_range_in_words(const struct index *index)
{
	uint64_t now_ns = clock_read(CLOCK_REALTIME);
	char name[32], offset[8];
	struct tm local;
	localtime_r(&(time_t){ (time_t)(now_ns / NS_PER_SECOND) }, &local);
	name[strftime(name, sizeof(name), "%Z", &local)] = 0;
	strftime(offset, sizeof(offset), "%z", &local);
	buffer_puts(index->out, "<p class=\"faint\">Times are shown and read in ");
	html_append_text(index->out, name);
	if (strcmp(name, "UTC") != 0)
		buffer_printf(index->out, " (UTC%.3s:%s)", offset, offset + 3);
	buffer_printf(index->out, ", where it is %s. ", moment_format(now_ns).text);
	if (index->since_ns)
		buffer_printf(index->out, "The list and its links are of %s to %s.</p>\n",
			      moment_format(index->since_ns).text,
			      index->until_ns ? moment_format(index->until_ns).text : "now");
	else
		buffer_puts(index->out, "Without a range, <i>explain</i> takes a process's last "
					"hour, and the other links its last 5 minutes.</p>\n");
}

bool index_page_write(struct buffer *out, json_t *targets, const struct index_query *query)
{
	struct index index = { out, .query = *query };
	struct problem problem = { "" };
	if (*query->since && moment_parse_range(query->since, *query->until ? query->until : NULL,
						"", &index.since_ns, &index.until_ns, &problem) < 0)
		index.since_ns = index.until_ns = 0;
	if (!*query->since && *query->until)
		problem_set(&problem, "say where the range starts, too");

	char host[HOST_NAME_MAX + 1] = "", title[sizeof(host) + 16];
	gethostname(host, sizeof(host) - 1);
	snprintf(title, sizeof(title), "nettraced on %s", host);
	html_append_head(out, title);
	buffer_puts(out, "<h1>");
	html_append_text(out, title);
	buffer_puts(out, "</h1>\n");
	append_form(&index);
	if (*problem.text) {
		buffer_puts(out, "<p class=\"problem\" role=\"alert\">");
		html_append_text(out, problem.text);
		buffer_puts(out, "</p>\n");
	}
	append_usual_ranges(&index, targets);
	append_range_in_words(&index);
	append_services(&index, targets);
	buffer_puts(out, "<p class=\"links\">");
	if (*query->name)
		append_index_link(&index,
				  (struct index_query){ "", query->since, .until = query->until },
				  "All services");
	buffer_puts(
		out,
		"<a href=\"metrics\">metrics</a> <a href=\"targets\">service discovery</a></p>\n");
	return !*problem.text;
}
