/*
 * Fills the page in cli/page/. There is one page for all three uses: it holds some profiles, and a
 * subject that says whether they are a flame graph, an incident or the two sides of a comparison.
 */
#include "base/clock.h"
#include "cli/format/embed.h"
#include "cli/format/page_profile.h"
#include "cli/format/page_zone.h"
#include "cli/format/render.h"

/* clang-format off */
EMBED(page_html, PAGE_FILE("page.html"));
EMBED(page_css, PAGE_FILE("page.css"));
/* The scripts share one scope, and main.js starts the page. */
EMBED(page_js,
      PAGE_FILE("text.js") PAGE_FILE("clock.js") PAGE_FILE("names.js") PAGE_FILE("profile.js")
      PAGE_FILE("model.js") PAGE_FILE("choice.js") PAGE_FILE("details.js") PAGE_FILE("graph.js")
      PAGE_FILE("table.js") PAGE_FILE("tracks.js") PAGE_FILE("timeline.js") PAGE_FILE("incident.js")
      PAGE_FILE("difference.js") PAGE_FILE("controls.js") PAGE_FILE("main.js"));
/* clang-format on */

struct page {
	const json_t *explanation, *comparison; /* at most one of them */
	const struct profile *const *profiles;	/* some may be NULL */
	size_t n_profiles;
	enum mode mode;
};

/* Appends the template up to its next "{{...}}", and returns what follows that. */
static const char *append_until_placeholder(struct buffer *out, const char *template)
{
	const char *placeholder = strstr(template, "{{");
	buffer_append(out, template, placeholder - template);
	return strstr(placeholder, "}}") + 2;
}

static void append_subject(struct buffer *out, const struct page *page)
{
	uint64_t from = UINT64_MAX, until = 0;
	for (size_t i = 0; i < page->n_profiles; i++) {
		if (!page->profiles[i])
			continue;
		const struct profile_facts *facts = &page->profiles[i]->facts;
		uint64_t start = facts->start_unix_ns / NS_PER_SECOND;
		from = MIN(from, start);
		until = MAX(until, start + facts->duration_ns / NS_PER_SECOND + 1);
	}
	if (until == 0)
		from = until = clock_read(CLOCK_REALTIME) / NS_PER_SECOND;
	json_auto_t *subject =
		json_pack("{so sO? sO?}", "zones", page_zone_describe(from, until), "explanation",
			  page->explanation, "comparison", page->comparison);
	page_append_json(out, subject);
}

/* Each has an element of its own, so that the browser parses only those that are looked at. */
static int append_profiles(struct buffer *out, const struct page *page)
{
	size_t count = 0;
	for (size_t i = 0; i < page->n_profiles; i++)
		count += page->profiles[i] != NULL;
	const struct page_limits limits = { 2 * (size_t)FLAME_MAX_NODES / MAX(count, 2),
					    FLAME_MAX_CELLS / MAX(count, 1) };
	int r = 0;
	for (size_t i = 0; i < page->n_profiles && r == 0; i++) {
		if (!page->profiles[i])
			continue;
		/* A precision of 0 leaves out a zero, so the ids are data, data1, data2 and so on.
		 */
		buffer_printf(out, "<script id=\"data%.0zu\" type=\"application/json\">", i);
		r = page_append_profile(out, page->profiles[i], page->mode, limits);
		buffer_puts(out, "</script>\n");
	}
	return r;
}

static int append_page(struct buffer *out, const struct page *page)
{
	const char *rest = append_until_placeholder(out, page_html);
	buffer_puts(out, page_css);
	rest = append_until_placeholder(out, rest);
	int r = append_profiles(out, page);
	rest = append_until_placeholder(out, rest);
	append_subject(out, page);
	rest = append_until_placeholder(out, rest);
	buffer_puts(out, page_js);
	buffer_puts(out, rest);
	return r < 0 ? r : out->failed ? -ENOMEM : 0;
}

int format_flame(struct buffer *out, const struct profile *profile, enum mode mode)
{
	return append_page(out,
			   &(struct page){ .profiles = &profile, .n_profiles = 1, .mode = mode });
}

int format_incident(struct buffer *out, const json_t *explanation,
		    const struct profile *const *profiles)
{
	size_t count = json_array_size(json_object_get(explanation, "processes"));
	return append_page(out, &(struct page){ .explanation = explanation,
						.profiles = profiles,
						.n_profiles = count,
						.mode = MODE_CPU });
}

int format_difference(struct buffer *out, const json_t *comparison, const struct profile *before,
		      const struct profile *after, enum mode mode)
{
	const struct profile *const sides[] = { before, after };
	return append_page(out, &(struct page){ .comparison = comparison,
						.profiles = sides,
						.n_profiles = ARRAY_SIZE(sides),
						.mode = mode });
}
