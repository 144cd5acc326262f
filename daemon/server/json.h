/* Makes the JSON values of docs/reference/protocol.md. Each function returns NULL when memory is
 * short. */
#pragma once

#include "daemon/profiler/target.h"

#include <jansson.h>

/* These three give JSON null for "" and 0. */
json_t *json_text(const char *untrusted);
json_t *json_time(uint64_t unix_ns);
json_t *json_nonzero(uint64_t value);
json_t *json_counters(const struct sample_counters *counters);
json_t *json_metrics(const struct values *metrics);
json_t *json_samplers(const struct cause_status *causes);
json_t *json_ending(struct ending ending, uint64_t unix_ns);
const char *target_state_name(enum target_state state);

struct json_member {
	const char *key;
	json_t *value; /* the object takes over this reference */
};

json_t *json_from_members(const struct json_member *members);
#define JSON_OBJECT(...) json_from_members((const struct json_member[]){ __VA_ARGS__, { 0 } })
