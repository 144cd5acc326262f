/* What a search remembers, in a made-up heap. tests/system/requests has the real ones. */
#include "base/cleanup.h"
#include "tests/unit/support/unit.h"

#include <errno.h>
#include <string.h>

/* Each object has a block of the heap, and each of its fields is at a word of its own. */
#define BLOCK_WORDS 64
#define FIELD_WORD(field) ((field) + 4)
#define ADDRESS(object) ((uint64_t)(object)*BLOCK_WORDS * sizeof(uint64_t))

enum object {
	COUNT = 1,
	PAUSE_FLAG,
	THREAD,
	HANDLE,
	MANAGED_THREAD,
	CONTEXT,
	VALUES,
	VALUES_TYPE,
	SCOPE,
	SCOPE_TYPE,
	STATE,
	STATE_TYPE,
	ID,
	DICTIONARY,
	BUCKETS,
	CONNECTION, /* it stands for every object from a bucket's node to the request */
	WEAK_HANDLE,
	HANDLERS,
	REQUEST,
	MOVED_REQUEST,
	N_OBJECTS,
};

static uint64_t heap[N_OBJECTS][BLOCK_WORDS];
static unsigned n_reads;

static int probe_read(const void *source, uint64_t address, void *out, uint32_t size)
{
	n_reads++;
	if (address > sizeof(heap) - size)
		return -EFAULT;
	memcpy(out, (const uint8_t *)heap + address, size);
	return 0;
}
#define PROBE_READER
#include "bpf/request_search.h"

static struct request_search search;

static void link_to(enum object from, enum request_field field, enum object to)
{
	heap[from][FIELD_WORD(field)] = ADDRESS(to);
}

static void build_heap(void)
{
	static const uint16_t id[] = u"0000000000000:00000001";
	search.probe = (struct request_probe){ .collection_count = ADDRESS(COUNT),
					       .pause_flag = ADDRESS(PAUSE_FLAG),
					       .scope_type = ADDRESS(SCOPE_TYPE),
					       .request_scope_type = ADDRESS(STATE_TYPE),
					       .connections = ADDRESS(DICTIONARY) };
	for (enum request_field field = 0; field < N_REQUEST_FIELDS; field++)
		search.probe.offsets[field] = FIELD_WORD(field) * sizeof(uint64_t);
	heap[THREAD][0] = ADDRESS(HANDLE);
	heap[HANDLE][0] = ADDRESS(MANAGED_THREAD);
	link_to(MANAGED_THREAD, FIELD_THREAD_CONTEXT, CONTEXT);
	link_to(CONTEXT, FIELD_CONTEXT_VALUES, VALUES);
	heap[VALUES][0] = ADDRESS(VALUES_TYPE);
	heap[VALUES][2] = ADDRESS(SCOPE);
	heap[VALUES_TYPE][0] = UINT64_C(32) << 8 * TYPE_BASE_BYTES_OFFSET;
	heap[SCOPE][0] = ADDRESS(SCOPE_TYPE);
	link_to(SCOPE, FIELD_SCOPE_STATE, STATE);
	heap[STATE][0] = ADDRESS(STATE_TYPE);
	link_to(STATE, FIELD_SCOPE_REQUEST_ID, ID);
	memcpy((uint8_t *)heap[ID] + FIRST_CHARACTER_OFFSET, id, sizeof(id));

	link_to(DICTIONARY, FIELD_DICTIONARY_TABLES, DICTIONARY);
	link_to(DICTIONARY, FIELD_TABLES_BUCKETS, BUCKETS);
	heap[BUCKETS][1] = 1;
	heap[BUCKETS][2] = ADDRESS(CONNECTION);
	link_to(CONNECTION, FIELD_NODE_VALUE, CONNECTION);
	link_to(CONNECTION, FIELD_REFERENCE_WEAK, CONNECTION);
	link_to(CONNECTION, FIELD_WEAK_HANDLE, WEAK_HANDLE);
	heap[WEAK_HANDLE][0] = ADDRESS(CONNECTION);
	link_to(CONNECTION, FIELD_CONNECTION_HANDLERS, CONNECTION);
	link_to(CONNECTION, FIELD_LIST_ITEMS, HANDLERS);
	heap[HANDLERS][HANDLER_STATE_OFFSET / sizeof(uint64_t)] = ADDRESS(CONNECTION);
	link_to(CONNECTION, FIELD_CONNECTION_PROCESSOR, REQUEST);
	link_to(REQUEST, FIELD_REQUEST_ID, ID);
}

static uint64_t find_request(void)
{
	n_reads = 0;
	return request_search_start(&search, ADDRESS(THREAD)) ? search.request : 0;
}

/* The old copy stays as it was, as it does after a collection. */
static void move_request(void)
{
	memcpy(heap[MOVED_REQUEST], heap[REQUEST], sizeof(heap[REQUEST]));
	link_to(CONNECTION, FIELD_CONNECTION_PROCESSOR, MOVED_REQUEST);
}

START_TEST(a_known_context_or_connection_saves_reads)
{
	ck_assert_uint_eq(find_request(), ADDRESS(REQUEST));
	unsigned n_first = n_reads;
	ck_assert_uint_eq(find_request(), ADDRESS(REQUEST));
	ck_assert_uint_lt(n_reads, n_first / 4);
	search.memory.context_key = 0;
	ck_assert_uint_eq(find_request(), ADDRESS(REQUEST));
	ck_assert_uint_lt(n_reads, n_first * 2 / 3);
}

START_TEST(work_that_outlives_its_request_has_none)
{
	ck_assert_uint_eq(find_request(), ADDRESS(REQUEST));
	link_to(REQUEST, FIELD_REQUEST_ID, N_OBJECTS);
	ck_assert_uint_eq(find_request(), 0);
}

START_TEST(nothing_is_remembered_past_a_collection)
{
	ck_assert_uint_eq(find_request(), ADDRESS(REQUEST));
	move_request();
	heap[COUNT][0]++;
	ck_assert_uint_eq(find_request(), ADDRESS(MOVED_REQUEST));
}

START_TEST(nothing_is_remembered_from_within_a_collection)
{
	heap[PAUSE_FLAG][0] = 1;
	ck_assert_uint_eq(find_request(), ADDRESS(REQUEST));
	move_request();
	heap[PAUSE_FLAG][0] = 0;
	ck_assert_uint_eq(find_request(), ADDRESS(MOVED_REQUEST));
}

START_TEST(nothing_is_remembered_for_another_target)
{
	ck_assert_uint_eq(find_request(), ADDRESS(REQUEST));
	move_request();
	search.owner++;
	ck_assert_uint_eq(find_request(), ADDRESS(MOVED_REQUEST));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, build_heap, NULL);
	tcase_add_test(tests, a_known_context_or_connection_saves_reads);
	tcase_add_test(tests, work_that_outlives_its_request_has_none);
	tcase_add_test(tests, nothing_is_remembered_past_a_collection);
	tcase_add_test(tests, nothing_is_remembered_from_within_a_collection);
	tcase_add_test(tests, nothing_is_remembered_for_another_target);
}
