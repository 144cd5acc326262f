/* Names and lines that are added afterwards, checked against binutils' addr2line. */
#include "symbols/elf.h"
#include "symbols/elf/file.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

static struct elf_debug *open_debug(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY);
	struct elf_debug *debug;
	ck_assert_int_eq(elf_debug_open(&debug, fd), 0);
	return debug;
}

static GElf_Shdr text_section(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY);
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	void *bytes = elf_file_map(fd, size);
	struct elf_file file;
	GElf_Shdr header;
	ck_assert_int_eq(elf_file_init(&file, bytes, size), 0);
	ck_assert_ptr_nonnull(elf_file_section(&file, ".text", &header));
	elf_file_deinit(&file);
	munmap(bytes, size);
	return header;
}

static const struct frame *resolve(struct elf_debug *debug, const char *name, uint64_t offset)
{
	static const struct binary binary = { 1, BINARY_ELF, ORIGIN_APPLICATION, "lib.so", "", "" };
	static struct function function;
	static struct location location;
	static const struct frame frame = { 2, &function, &location };
	function =
		(struct function)FUNCTION_INIT(function, 3, FRAME_NATIVE, "lib.so", "", name, "");
	location = (struct location){ .binary = &binary, .file = "", .offset = offset };
	return elf_debug_resolve(debug, &frame);
}

/* As addr2line does: innermost first. */
static void print_frame(struct buffer *out, const struct frame *frame)
{
	if (frame->location->callee)
		print_frame(out, frame->location->callee);
	if (frame->location->line)
		buffer_printf(out, "%s:%u\n", basename(frame->location->file),
			      frame->location->line);
}

/* Returns how many of the addresses are in inlined code. */
static size_t compare_with_addr2line(const char *path)
{
	_cleanup_(elf_debug_freep) struct elf_debug *debug = open_debug(path);
	_cleanup_(buffer_deinit) struct buffer ours = { 0 }, theirs = { 0 }, command = { 0 };
	GElf_Shdr text = text_section(path);
	size_t n_inlined = 0;
	buffer_printf(&command, "addr2line -a -i -s -e %s", path);
	for (uint64_t address = text.sh_addr; address < text.sh_addr + text.sh_size; address++) {
		const struct frame *frame = resolve(debug, "lib.so+0x0", address);
		buffer_printf(&command, " %" PRIx64, address);
		buffer_printf(&ours, "0x%016" PRIx64 "\n", address);
		print_frame(&ours, frame);
		n_inlined += frame->location->is_inlined;
	}
	buffer_puts(&command, " | sed -E '/:[?0]( |$)/d; s/ .discriminator.*//'");
	FILE *output = popen(buffer_string(&command), "r"); /* NOLINT(cert-env33-c) */
	ck_assert_int_eq(buffer_read_fd(&theirs, fileno(output), 1 << 20), 0);
	ck_assert_int_eq(pclose(output), 0);
	ck_assert_str_eq(buffer_string(&ours), buffer_string(&theirs));
	return n_inlined;
}

START_TEST(every_address_has_the_lines_that_addr2line_gives)
{
	ck_assert_uint_gt(
		compare_with_addr2line(fixture_built(_i ? "lines.so.dbg" : "lines.so").text), 0);
}

START_TEST(a_function_is_named_by_its_offset_or_by_the_start_in_its_name)
{
	_cleanup_(elf_debug_freep) struct elf_debug *debug =
		open_debug(fixture_built("lines.so.dbg").text);
	GElf_Shdr text = text_section(fixture_built("lines.so").text);
	uint64_t start = text.sh_addr;
	while (strcmp(resolve(debug, "lib.so+0x0", start)->function->name, "shop::Cart::total") !=
	       0)
		ck_assert_uint_lt(++start, text.sh_addr + text.sh_size);

	char name[32];
	snprintf(name, sizeof(name), "lib.so+0x%" PRIx64, start);
	const struct frame *frame = resolve(debug, name, LOCATION_NO_OFFSET);
	ck_assert_str_eq(frame->function->name, "shop::Cart::total");
	ck_assert_uint_eq(frame->location->line, 0);

	frame = resolve(debug, "its_exported_name", start);
	ck_assert_str_eq(frame->function->name, "its_exported_name");
	ck_assert_uint_ne(frame->location->line, 0);
}

START_TEST(a_function_without_a_row_does_not_get_the_line_of_the_one_before_it)
{
	_cleanup_(elf_debug_freep) struct elf_debug *debug =
		open_debug(fixture_built("rowless.so").text);
	_cleanup_(buffer_deinit) struct buffer output = { 0 }, command = { 0 };
	buffer_printf(&command, "nm %s | grep without_row", fixture_built("rowless.so").text);
	FILE *nm = popen(buffer_string(&command), "r"); /* NOLINT(cert-env33-c) */
	ck_assert_int_eq(buffer_read_fd(&output, fileno(nm), 1 << 10), 0);
	ck_assert_int_eq(pclose(nm), 0);

	uint64_t start = strtoull(buffer_string(&output), NULL, 16);
	ck_assert_uint_ne(resolve(debug, "with_row", start - 1)->location->line, 0);
	ck_assert_uint_eq(resolve(debug, "without_row", start)->location->line, 0);
}

START_TEST(a_stripped_binary_has_its_debug_file_s_id_and_no_symbols)
{
	_cleanup_(elf_debug_freep) struct elf_debug *binary =
		open_debug(fixture_built("stripped.so").text);
	_cleanup_(elf_debug_freep) struct elf_debug *debug =
		open_debug(fixture_built("stripped.so.dbg").text);
	ck_assert_str_eq(elf_debug_id(binary), "f1c50123456789abcdef0123456789abcdef0123");
	ck_assert_str_eq(elf_debug_id(debug), elf_debug_id(binary));
	ck_assert(!elf_debug_has_symbols(binary));
	ck_assert(elf_debug_has_symbols(debug));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_address_has_the_lines_that_addr2line_gives, 0, 2);
	tcase_add_test(tests, a_function_is_named_by_its_offset_or_by_the_start_in_its_name);
	tcase_add_test(tests, a_function_without_a_row_does_not_get_the_line_of_the_one_before_it);
	tcase_add_test(tests, a_stripped_binary_has_its_debug_file_s_id_and_no_symbols);
}
