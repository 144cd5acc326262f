/* The rows that plain call-frame programs give, against libdw's for the same files. */
#include "daemon/native/elf/frame_program.h"
#include "daemon/native/elf/frames.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define INDEX_HEADER_BYTES 8

struct tally {
	size_t n_files, n_functions, n_plain;
};

static void assert_same(const struct buffer *ours, const struct buffer *theirs, const char *path)
{
	ck_assert_msg(ours->size == theirs->size &&
			      (ours->size == 0 || !memcmp(ours->bytes, theirs->bytes, ours->size)),
		      "the tables of %s differ from libdw's", path);
}

static void count_plain_functions(const struct elf_file *file, struct tally *tally)
{
	const Elf64_Phdr *segment = elf_file_segment(file, PT_GNU_EH_FRAME);
	if (!segment)
		return;
	struct cursor index = elf_file_bytes_at(file, segment->p_vaddr + INDEX_HEADER_BYTES);
	for (uint32_t n_left = cursor_u32(&index); n_left > 0; n_left--) {
		uint64_t start = segment->p_vaddr + (uint64_t)(int32_t)cursor_u32(&index), end;
		uint64_t entry = segment->p_vaddr + (uint64_t)(int32_t)cursor_u32(&index);
		struct frame_program program;
		enum frame_program_result result;
		frame_program_start(&program, file, entry, start);
		do
			result = frame_program_next(&program, &(struct cfi_rule){ 0 }, &end);
		while (result == FRAME_PROGRAM_ROW);
		tally->n_functions++;
		tally->n_plain += result == FRAME_PROGRAM_ENDED;
	}
}

static int compare_file(struct dl_phdr_info *loaded, size_t size, void *userdata)
{
	const char *path = loaded->dlpi_name[0] ? loaded->dlpi_name : "/proc/self/exe";
	_cleanup_(frame_arrays_deinit) struct frame_arrays ours = { 0 }, theirs = { 0 };
	_cleanup_close_ int fd = open(path, O_RDONLY);
	struct tally *tally = userdata;
	struct elf_file file = { 0 };
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return 0; /* the vDSO has no file */

	void *bytes = elf_file_map(fd, (size_t)status.st_size);
	ck_assert_int_eq(elf_file_init(&file, bytes, (size_t)status.st_size), 0);
	frame_arrays_read(&ours, &file);
	frame_arrays_read_by_libdw(&theirs, &file);
	assert_same(&ours.rules, &theirs.rules, path);
	assert_same(&ours.rows, &theirs.rows, path);
	assert_same(&ours.row_addresses, &theirs.row_addresses, path);
	count_plain_functions(&file, tally);
	tally->n_files++;
	elf_file_deinit(&file);
	munmap(bytes, (size_t)status.st_size);
	return 0;
}

/* They include glibc, whose assembly and signal frames need libdw for some functions. */
START_TEST(the_libraries_of_this_program_get_the_rows_that_libdw_gives)
{
	struct tally tally = { 0 };
	dl_iterate_phdr(compare_file, &tally);
	ck_assert_uint_ge(tally.n_files, 4);
	ck_assert_uint_gt(tally.n_plain, 1000);
	ck_assert_uint_lt(tally.n_plain, tally.n_functions);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_libraries_of_this_program_get_the_rows_that_libdw_gives);
}
