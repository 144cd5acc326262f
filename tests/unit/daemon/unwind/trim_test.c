/* The caches of a target's memory keep what is in use, and give back what its start has filled. */
#include "daemon/unwind/page_cache.h"
#include "symbols/metadata/block_cache.h"
#include "tests/unit/support/unit.h"

#define N_PLACES 40
#define PLACE_BYTES UINT64_C(0x10000)

static unsigned n_reads;

/* Each word holds its own address. */
static int read_addresses(void *source, uint64_t address, void *out, size_t size)
{
	n_reads++;
	for (size_t i = 0; i < size / sizeof(address); i++)
		((uint64_t *)out)[i] = address + i * sizeof(address);
	return 0;
}

static const struct target_memory memory = { read_addresses, NULL };

/* Reads a word of each of the first `n_places`, and returns how often the target was read. */
static unsigned read_blocks(struct block_cache *cache, size_t n_places)
{
	n_reads = 0;
	for (uint64_t word, address = 8; address < n_places * PLACE_BYTES; address += PLACE_BYTES) {
		ck_assert_int_eq(block_cache_read(cache, &memory, address, &word, sizeof(word)), 0);
		ck_assert_uint_eq(word, address);
	}
	return n_reads;
}

static void read_batch(struct page_cache *cache, size_t n_places)
{
	page_cache_expire(cache);
	for (uint64_t word, address = 8; address < n_places * PLACE_BYTES; address += PLACE_BYTES) {
		ck_assert_int_eq(memory_read_u64(&cache->memory, address, &word), 0);
		ck_assert_uint_eq(word, address);
	}
}

START_TEST(blocks_stay_while_most_are_used)
{
	struct block_cache cache = { 0 };
	ck_assert_uint_eq(read_blocks(&cache, N_PLACES), N_PLACES);
	block_cache_trim(&cache);
	ck_assert_uint_eq(read_blocks(&cache, N_PLACES * 3 / 4), 0);
	block_cache_trim(&cache);
	ck_assert_uint_eq(read_blocks(&cache, N_PLACES / 4), 0);
	block_cache_trim(&cache);
	ck_assert_ptr_null(cache.rooms);
	ck_assert_uint_eq(read_blocks(&cache, N_PLACES), N_PLACES);
	block_cache_deinit(&cache);
}

START_TEST(lines_stay_while_most_are_used_or_their_target_has_gone)
{
	struct page_cache cache;
	page_cache_init(&cache, &memory);
	read_batch(&cache, N_PLACES);
	page_cache_trim(&cache);
	read_batch(&cache, N_PLACES * 3 / 4);
	page_cache_trim(&cache);
	ck_assert_ptr_nonnull(cache.lines);
	read_batch(&cache, N_PLACES / 4);
	page_cache_trim(&cache);
	ck_assert_ptr_null(cache.lines);

	read_batch(&cache, N_PLACES / 4);
	cache.source_gone = true;
	page_cache_trim(&cache);
	page_cache_trim(&cache);
	read_batch(&cache, 1);
	page_cache_deinit(&cache);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, blocks_stay_while_most_are_used);
	tcase_add_test(tests, lines_stay_while_most_are_used_or_their_target_has_gone);
}
