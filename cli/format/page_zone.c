#include "cli/format/page_zone.h"

#include "base/cleanup.h"
#include "cli/io/json.h"

#include <time.h>

#define STEP_SECONDS 86400 /* clocks do not change twice within it */
#define MAX_STEPS 1000

static struct tm local_time(uint64_t seconds)
{
	struct tm tm = { .tm_zone = "UTC" };
	localtime_r(&(time_t){ (time_t)seconds }, &tm);
	return tm;
}

static int append_entry(json_t *zones, uint64_t seconds)
{
	struct tm tm = local_time(seconds);
	return json_array_append_new(
		zones, json_pack("{sI sI so}", "from_time", (json_int_t)seconds, "offset",
				 (json_int_t)tm.tm_gmtoff, "name", json_text_or_null(tm.tm_zone)));
}

/* The first second after `before` that has another offset. `after` has one. */
static uint64_t find_change(uint64_t before, uint64_t after)
{
	long offset = local_time(before).tm_gmtoff;
	while (after - before > 1) {
		uint64_t middle = before + (after - before) / 2;
		*(local_time(middle).tm_gmtoff == offset ? &before : &after) = middle;
	}
	return after;
}

json_t *page_zone_describe(uint64_t from, uint64_t until)
{
	json_auto_t *zones = json_array();
	int r = append_entry(zones, from);
	for (size_t i = 0; i < MAX_STEPS && from < until && r == 0; i++) {
		uint64_t next = MIN(from + STEP_SECONDS, until);
		if (local_time(next).tm_gmtoff != local_time(from).tm_gmtoff)
			r = append_entry(zones, find_change(from, next));
		from = next;
	}
	return r < 0 ? NULL : TAKE_PTR(zones);
}
