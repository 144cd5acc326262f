#include "tests/unit/support/system_trace_fixture.h"

#define TICKS_PER_MS 10000
#define JIT 0x7f0000100000
#define LIBRARY 0x7f0000200000
#define KERNEL 0xffffffff81000000

enum {
	TRACE = 1,
	EVENTS,
	METADATA,
	SEQUENCE_POINT,
	STACKS,
	THREADS,
	REMOVED_THREADS,
	UNKNOWN = 99
};
enum {
	CPU = 1,
	CSWITCH,
	PROCESS,
	MAPPING,
	SYMBOL
};
enum {
	IDLE,
	SHOP,
	OTHER
}; /* thread indexes */
enum {
	IN_TOTAL = 1,
	IN_KERNEL,
	IN_LIBRARY
}; /* stack ids */

struct writer {
	struct buffer *out, block, part;
	bool compressed;
	uint32_t sequence;
	uint64_t time;
};

static void put_string(struct buffer *out, const char *text)
{
	buffer_varint(out, strlen(text));
	buffer_puts(out, text);
}

static void put_short_string(struct buffer *out, const char *text)
{
	buffer_u16(out, strlen(text));
	buffer_puts(out, text);
}

static void put_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_varint(out, numbers[i]);
}

#define PUT_NUMBERS(out, ...)                                                                      \
	put_numbers(out, (uint64_t[]){ __VA_ARGS__ },                                              \
		    sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

static void move_bytes(struct buffer *to, struct buffer *from)
{
	buffer_append(to, from->bytes, from->size);
	buffer_clear(from);
}

static void end_row(struct writer *writer)
{
	buffer_u16(&writer->block, writer->part.size);
	move_bytes(&writer->block, &writer->part);
}

static void end_block(struct writer *writer, uint32_t type)
{
	buffer_u32(writer->out, type << 24 | writer->block.size);
	move_bytes(writer->out, &writer->block);
}

/* `writer->part` holds the payload. */
static void end_event(struct writer *writer, uint32_t id, uint64_t thread, uint32_t stack,
		      uint64_t ms)
{
	struct buffer *block = &writer->block;
	uint64_t time = ms * TICKS_PER_MS;
	writer->sequence++;
	if (writer->compressed) {
		buffer_u8(block, 0xdf); /* every field is there */
		PUT_NUMBERS(block, id, 0, SHOP, 0, thread, stack, time - writer->time, 0,
			    writer->part.size);
	} else {
		const uint32_t head[] = { 48 + writer->part.size, id, writer->sequence };
		buffer_append(block, head, sizeof(head));
		buffer_u64(block, thread);
		buffer_u64(block, SHOP);
		buffer_u32(block, 0);
		buffer_u32(block, stack);
		buffer_u64(block, time);
		buffer_u32(block, 0);
		buffer_u32(block, writer->part.size);
	}
	writer->time = time;
	move_bytes(block, &writer->part);
}

static void add_process(struct writer *writer, uint64_t thread, const char *name)
{
	buffer_varint(&writer->part, 1);
	put_short_string(&writer->part, name);
	put_short_string(&writer->part, "Unknown");
	end_event(writer, PROCESS, thread, 0, 0);
}

static void add_mapping(struct writer *writer, uint64_t thread, uint64_t id, uint64_t start,
			const char *path, uint64_t ms)
{
	PUT_NUMBERS(&writer->part, id, start, start + 0x1000, 0);
	put_short_string(&writer->part, path);
	buffer_varint(&writer->part, 0);
	end_event(writer, MAPPING, thread, 0, ms);
}

static void add_symbol(struct writer *writer, uint64_t mapping, uint64_t start, const char *name)
{
	PUT_NUMBERS(&writer->part, writer->sequence, mapping, start, start + 0xff);
	put_short_string(&writer->part, name);
	end_event(writer, SYMBOL, SHOP, 0, 30);
}

static void add_sample(struct writer *writer, uint32_t id, uint64_t thread, uint32_t stack,
		       uint64_t ms, uint64_t value)
{
	buffer_varint(&writer->part, value);
	end_event(writer, id, thread, stack, ms);
}

static void write_tables(struct writer *writer)
{
	static const char *const names[] = { "cpu", "cswitch", "ExistingProcess", "ProcessMapping",
					     "ProcessSymbol" };
	static const uint64_t stacks[][4] = { { JIT + 0x1ff, JIT },
					      { KERNEL, LIBRARY, JIT + 0x100, JIT },
					      { LIBRARY, JIT } };
	struct buffer *block = &writer->block;
	buffer_append(block, (uint16_t[]){ 2026, 12, 2, 29, 0, 30, 0, 0 }, 16);
	buffer_u64(block, 0);
	buffer_u64(block, 1000 * TICKS_PER_MS);
	buffer_u32(block, sizeof(uint64_t));
	buffer_u32(block, 1);
	put_string(block, "ExpectedCPUSamplingRate");
	put_string(block, "2000000");
	end_block(writer, TRACE);

	buffer_u16(block, 0);
	for (unsigned id = CPU; id <= SYMBOL; id++) {
		buffer_varint(&writer->part, id);
		put_string(&writer->part, id < PROCESS ? "Universal.Events" : "Universal.System");
		buffer_varint(&writer->part, id);
		put_string(&writer->part, names[id - CPU]);
		buffer_u32(&writer->part, 0); /* no fields, and nothing optional */
		end_row(writer);
	}
	end_block(writer, METADATA);

	buffer_u32(block, IN_TOTAL);
	buffer_u32(block, ARRAY_SIZE(stacks));
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
		uint32_t size = (stacks[i][2] ? 4 : 2) * sizeof(uint64_t);
		buffer_u32(block, size);
		buffer_append(block, stacks[i], size);
	}
	end_block(writer, STACKS);

	for (unsigned index = IDLE; index <= OTHER; index++) {
		unsigned pid = index == IDLE ? 0 : 6 + index;
		PUT_NUMBERS(&writer->part, index, 1);
		put_string(&writer->part, "a thread's name");
		PUT_NUMBERS(&writer->part, 2, pid, 3, pid);
		end_row(writer);
	}
	end_block(writer, THREADS);
	buffer_puts(block, "a block of a later minor version");
	end_block(writer, UNKNOWN);
}

static void write_events(struct writer *writer, bool second_process)
{
	buffer_append(&writer->block, (uint16_t[10]){ 20, writer->compressed }, 20);
	add_process(writer, SHOP, "Shop");
	add_process(writer, OTHER, "Other");
	add_mapping(writer, SHOP, 1, JIT, "/memfd:doublemapper (deleted)", 0);
	add_mapping(writer, SHOP, 2, LIBRARY, "/usr/lib/libc.so.6", 0);
	add_mapping(writer, SHOP, 3, KERNEL, "vmlinux", 0);
	add_mapping(writer, OTHER, 4, JIT, "/app/Other.dll", 0);
	add_sample(writer, CPU, SHOP, IN_TOTAL, 1, 2);
	add_sample(writer, CPU, IDLE, IN_KERNEL, 1, 1);
	add_sample(writer, CPU, SHOP, IN_KERNEL, 5, 1);
	add_sample(writer, CSWITCH, SHOP, IN_KERNEL, 7, 5 * TICKS_PER_MS);
	if (second_process)
		add_sample(writer, CPU, OTHER, IN_TOTAL, 8, 1);
	add_mapping(writer, SHOP, 5, LIBRARY, "/usr/lib/libz.so.1", 20);
	add_sample(writer, CPU, SHOP, IN_LIBRARY, 21, 1);
	add_symbol(writer, 1, JIT + 0x100,
		   "valuetype [System.Runtime]System.Decimal [Shop] "
		   "Shop.Cart::Total(int32)[OptimizedTier1]");
	add_symbol(writer, 1, JIT, "void [Shop] Program::Main()[QuickJitted]");
	add_symbol(writer, 2, LIBRARY, "read");
	add_symbol(writer, 3, KERNEL, "schedule");
	end_block(writer, EVENTS);
}

void system_trace_fixture(struct buffer *out, bool compressed, bool second_process)
{
	struct writer writer = { .out = out, .compressed = compressed };
	buffer_puts(out, "Nettrace");
	buffer_append(out, (uint32_t[]){ 0, 6, 1 }, 12);
	write_tables(&writer);
	write_events(&writer, second_process);
	PUT_NUMBERS(&writer.block, SHOP, writer.sequence + 3);
	end_block(&writer, REMOVED_THREADS);
	buffer_u64(&writer.block, 40 * TICKS_PER_MS);
	buffer_u32(&writer.block, 3); /* forget threads and metadata */
	buffer_u32(&writer.block, 0);
	end_block(&writer, SEQUENCE_POINT);
	buffer_u32(out, 0);
	buffer_deinit(&writer.block);
	buffer_deinit(&writer.part);
}
