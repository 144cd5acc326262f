#include "daemon/profiler/inbox.h"

#include "daemon/capture/programs.h"

/* Past the limit, records without a stack may take this much more. */
#define BARE_RECORDS_BYTES (2 << 20)
/* A buffer that a burst grew past this is given back. */
#define KEPT_BYTES (1 << 20)

_Static_assert(RING_WAKEUP_BYTES_MAX * 4 <= INBOX_MAX_BYTES,
	       "the ring must wake the daemon long before it holds more than an inbox takes");

void inbox_deinit(struct inbox *inbox)
{
	buffer_deinit(&inbox->records);
	charge_release(&inbox->memory);
	inbox->unsent_bytes = 0;
	inbox->has_new_code = false;
}

void inbox_clear(struct inbox *inbox)
{
	/* Early batches are small, and must not cost the next cycle its room. */
	inbox->recent_bytes = MAX(inbox->records.size, inbox->recent_bytes / 4 * 3);
	if (inbox->records.capacity > MAX(KEPT_BYTES, 4 * inbox->recent_bytes))
		inbox_deinit(inbox);
	buffer_clear(&inbox->records);
	inbox->unsent_bytes = 0;
	inbox->has_new_code = false;
}

static bool append(struct inbox *inbox, const struct record *record, size_t size, size_t limit)
{
	struct buffer *records = &inbox->records;
	size_t extra = sizeof(uint64_t) + size, wanted = records->size + extra;
	size_t unsent_bytes = inbox->unsent_bytes;
	if (size > sizeof(*record))
		unsent_bytes += stack_record_unsent_bytes((const struct stack_record *)record);
	/* The charge also covers the stacks that whole records would become, which are no larger.
	 */
	if (wanted > limit ||
	    charge_cover(&inbox->memory, MAX(2 * wanted + unsent_bytes, inbox->memory.amount)) <
		    0 ||
	    !buffer_reserve(records, extra))
		return false;
	inbox->unsent_bytes = unsent_bytes;
	buffer_u64(records, size);
	buffer_append(records, record, size);
	return true;
}

enum inbox_result inbox_add(struct inbox *inbox, const struct record *record, size_t size)
{
	struct record bare = *record;
	bool has_stack = size > sizeof(bare);
	if (has_stack && append(inbox, record, size, INBOX_MAX_BYTES)) {
		inbox->has_new_code |= record->is_in_new_code;
		return INBOX_KEPT;
	}
	if (RECORD_IS_EVENT(record->kind))
		return INBOX_DROPPED;
	if (has_stack)
		bare.kind = RECORD_LOST;
	if (!append(inbox, &bare, sizeof(bare), INBOX_MAX_BYTES + BARE_RECORDS_BYTES))
		return INBOX_DROPPED;
	return has_stack ? INBOX_KEPT_WITHOUT_STACK : INBOX_KEPT;
}

const struct record *inbox_next(const struct inbox *inbox, size_t *offset, size_t *size)
{
	if (*offset >= inbox->records.size)
		return NULL;
	const uint64_t *prefix = (const uint64_t *)(inbox->records.bytes + *offset);
	*size = *prefix;
	*offset += sizeof(*prefix) + *size;
	return (const struct record *)(prefix + 1);
}
