#include "daemon/runtime/mono/domains.h"

#include "daemon/runtime/mono/layout.h"
#include "symbols/metadata/reader.h"

/* The address is 0 if it is no domain, and the table is 0 if that has just been replaced. */
static struct mono_domain read_domain(struct reader reader, uint64_t address, size_t id)
{
	struct mono_domain domain = { .address = address };

	domain.serial = reader_u32(&reader, address + MONO_DOMAIN_SERIAL);
	if (reader_u32(&reader, address + MONO_DOMAIN_ID) != id || reader.error)
		return (struct mono_domain){ 0 };
	uint64_t table = reader_u64(&reader, address + MONO_DOMAIN_CODE_TABLE);
	domain.n_chunks = reader_u32(&reader, table + MONO_TABLE_N_CHUNKS);
	if (reader_u64(&reader, table + MONO_TABLE_DOMAIN) == address)
		domain.table = table;
	return domain;
}

static bool is_same_domain(const struct mono_domain *a, const struct mono_domain *b)
{
	return a->address == b->address && a->serial == b->serial;
}

bool mono_domains_refresh(struct mono_domains *domains, const struct target_memory *memory,
			  const struct mono_globals *globals, uint64_t now_ns)
{
	struct reader reader = { .memory = memory };
	uint64_t addresses[MONO_MAX_DOMAINS] = { 0 };
	size_t n_ids = reader_u16(&reader, globals->domain_list_size);
	uint32_t n_made = 0, n_alive = 0;
	bool lost_one = false;

	n_ids = MIN(n_ids, MONO_MAX_DOMAINS);
	reader_bytes(&reader, reader_u64(&reader, globals->domain_list), addresses,
		     n_ids * sizeof(*addresses));
	if (reader.error || addresses[0] != globals->root_domain)
		return false;

	domains->n_ids = MAX(domains->n_ids, n_ids);
	for (size_t id = 0; id < domains->n_ids; id++) {
		struct mono_domain *old = &domains->by_id[id], now = { 0 };
		if (addresses[id])
			now = read_domain(reader, addresses[id], id);
		bool has_same_table = is_same_domain(old, &now) && old->table == now.table &&
				      old->n_chunks == now.n_chunks;
		now.table_since_ns = has_same_table ? old->table_since_ns : now_ns;
		lost_one |= old->address && !is_same_domain(old, &now);
		*old = now;
		n_alive += now.address != 0;
		n_made = MAX(n_made, now.serial + 1);
	}
	/* This also counts a domain that came and went between two calls. */
	lost_one |= TAKE(domains->n_gone, n_made - n_alive) < n_made - n_alive;
	if (lost_one)
		domains->unloaded_ns = now_ns;
	return lost_one;
}
