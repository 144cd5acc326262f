#include "tests/unit/support/elf_fixture.h"

#include "base/buffer.h"
#include "tests/unit/support/fixture.h"
#include "tests/unit/support/unit.h"

#include <dwarf.h>
#include <elf.h>
#include <fcntl.h>

/* The first segment maps the whole file as code, and the second is the part that follows. */
struct head {
	Elf64_Ehdr header;
	Elf64_Phdr segments[2];
};

static struct head head_of(size_t body_size, uint32_t part_type, size_t part_size)
{
	return (struct head){
		.header = { { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			    ET_DYN,
			    EM_X86_64,
			    .e_phoff = offsetof(struct head, segments),
			    .e_phnum = 2 },
		.segments = { { PT_LOAD, PF_R | PF_X, .p_filesz = sizeof(struct head) + body_size },
			      { part_type, .p_offset = sizeof(struct head),
				.p_vaddr = sizeof(struct head), .p_filesz = part_size } },
	};
}

static int write_file(const char *name, struct head head, const struct buffer *body)
{
	int fd = open(fixture_scratch(name).text, O_RDWR | O_CREAT | O_EXCL, 0755);
	ck_assert(!body->failed);
	ck_assert_int_eq(write(fd, &head, sizeof(head)), sizeof(head));
	ck_assert_int_eq(write(fd, body->bytes, body->size), body->size);
	return fd;
}

int elf_fixture_symbols(const char *file_name, size_t count, size_t name_length, char letter)
{
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	size_t hash_at = sizeof(struct head) + 5 * sizeof(Elf64_Dyn);
	size_t symbols_at = hash_at + 2 * sizeof(uint32_t);
	const Elf64_Dyn dynamic[5] = { { DT_HASH, { hash_at } },
				       { DT_SYMTAB, { symbols_at } },
				       { DT_STRTAB, { symbols_at + count * sizeof(Elf64_Sym) } },
				       { DT_STRSZ, { name_length + 1 } } };
	buffer_append(&body, dynamic, sizeof(dynamic));
	buffer_u32(&body, 0);
	buffer_u32(&body, count);
	for (size_t i = 0; i < count; i++)
		buffer_append(&body, &(Elf64_Sym){ 0, STT_FUNC, 0, 1, 1 + i, 1 },
			      sizeof(Elf64_Sym));
	for (size_t i = 0; i < name_length; i++)
		buffer_u8(&body, letter);
	buffer_u8(&body, 0);
	return write_file(file_name, head_of(body.size, PT_DYNAMIC, sizeof(dynamic)), &body);
}

int elf_fixture_rows(const char *file_name, size_t n_functions, bool first_is_greedy)
{
	enum {
		RSP = 7,
		RIP = 16,
		MINUS_8 = 0x78,
		FDE_BYTES = 20 + 3 * ELF_FIXTURE_ROWS_PER_FUNCTION
	};
	static const uint8_t encoding[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					    DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	/* clang-format off */
	static const uint8_t cie[] = {
		20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, MINUS_8, RIP, 1, DW_EH_PE_udata4,
		DW_CFA_def_cfa, RSP, 8, DW_CFA_offset | RIP, 1, DW_CFA_nop, DW_CFA_nop,
	};
	/* clang-format on */
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	size_t index_size = 12 + 8 * n_functions;
	buffer_append(&body, encoding, sizeof(encoding));
	buffer_u32(&body, index_size - body.size);
	buffer_u32(&body, n_functions);
	for (size_t i = 0; i < n_functions; i++) {
		buffer_u32(&body, ELF_FIXTURE_CODE + i * ELF_FIXTURE_ROWS_PER_FUNCTION -
					  sizeof(struct head));
		buffer_u32(&body, index_size + sizeof(cie) + i * FDE_BYTES);
	}
	buffer_append(&body, cie, sizeof(cie));
	for (size_t i = 0; i < n_functions; i++) {
		buffer_u32(&body, FDE_BYTES - 4);
		buffer_u32(&body, body.size - index_size);
		buffer_u32(&body, ELF_FIXTURE_CODE + i * ELF_FIXTURE_ROWS_PER_FUNCTION);
		buffer_u32(&body, ELF_FIXTURE_ROWS_PER_FUNCTION);
		/* No augmentation, and then either nothing or a rule for register 2^26. */
		static const uint8_t plain[7],
			greedy[7] = { 0, DW_CFA_same_value, 0x80, 0x80, 0x80, 0x20 };
		buffer_append(&body, i == 0 && first_is_greedy ? greedy : plain, sizeof(plain));
		for (int row = 1; row < ELF_FIXTURE_ROWS_PER_FUNCTION; row++)
			buffer_append(&body,
				      (uint8_t[]){ DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset,
						   8 + 8 * row },
				      3);
	}
	buffer_u32(&body, 0);
	return write_file(file_name, head_of(body.size, PT_GNU_EH_FRAME, index_size), &body);
}

int elf_fixture_sections(const char *file_name, size_t count)
{
	_cleanup_(buffer_deinit) struct buffer body = { 0 };
	buffer_append(&body, &(Elf64_Shdr){ .sh_size = count }, sizeof(Elf64_Shdr));
	struct head head = head_of(body.size, PT_NULL, 0);
	head.header.e_shoff = sizeof(head);
	head.header.e_shentsize = sizeof(Elf64_Shdr);
	int fd = write_file(file_name, head, &body);
	ck_assert_int_eq(ftruncate(fd, (off_t)(sizeof(head) + count * sizeof(Elf64_Shdr))), 0);
	return fd;
}
