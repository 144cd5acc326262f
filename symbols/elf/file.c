#include "symbols/elf/file.h"

#include <sys/mman.h>

/*
 * libelf changes a section's header in place when it decompresses the section. Only those headers
 * are made writable, because writable pages count against a reader process's limit on memory.
 */
void *elf_file_map(int fd, size_t size)
{
	uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)bytes;
	if (size < sizeof(*header) || header->e_shoff >= size || header->e_shnum == 0)
		return bytes;
	size_t start = header->e_shoff - header->e_shoff % (size_t)getpagesize();
	size_t end = MIN(header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr), size);
	if (mmap(bytes + start, end - start, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fd,
		 (off_t)start) != MAP_FAILED)
		return bytes;
	munmap(bytes, size);
	return NULL;
}

int elf_file_init(struct elf_file *file, void *bytes, size_t size)
{
	elf_version(EV_CURRENT);
	errno = 0;
	*file = (struct elf_file){ .elf = elf_memory(bytes, size), .bytes = bytes, .size = size };
	if (!file->elf && errno == ENOMEM)
		return -ENOMEM;
	const Elf64_Ehdr *header = elf64_getehdr(file->elf);
	if (!header || header->e_ident[EI_DATA] != ELFDATA2LSB ||
	    header->e_phoff % _Alignof(Elf64_Phdr) != 0)
		return -ENOEXEC;
	file->segments = elf64_getphdr(file->elf);
	if (!file->segments || elf_getphdrnum(file->elf, &file->n_segments) < 0)
		return -ENOEXEC;

	const Elf64_Phdr *first = elf_file_segment(file, PT_LOAD);
	if (!first)
		return -ENOEXEC;
	file->base = first->p_vaddr & ~(uint64_t)(EXEC_PAGESIZE - 1);
	for (const Elf64_Phdr *at = first; at < file->segments + file->n_segments; at++)
		if (at->p_type == PT_LOAD)
			file->end = MAX(file->end, at->p_vaddr + at->p_memsz);
	return 0;
}

void elf_file_deinit(struct elf_file *file)
{
	elf_end(TAKE_PTR(file->elf));
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->n_segments; i++)
		if (file->segments[i].p_type == type)
			return &file->segments[i];
	return NULL;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	size_t names;
	if (elf_getshdrstrndx(file->elf, &names) < 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, header) &&
		    !strcmp(elf_strptr(file->elf, names, header->sh_name) ?: "", name))
			return section;
	return NULL;
}

struct cursor elf_file_bytes_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->n_segments; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		uint64_t skipped = address - segment->p_vaddr, offset = segment->p_offset + skipped;
		if (segment->p_type == PT_LOAD && skipped < segment->p_filesz &&
		    offset < file->size)
			return cursor_over(file->bytes + offset,
					   MIN(segment->p_filesz - skipped, file->size - offset));
	}
	return (struct cursor){ .failed = true };
}

Elf_Data *elf_file_data_at(const struct elf_file *file, uint64_t address, uint64_t size,
			   Elf_Type type)
{
	struct cursor cursor = elf_file_bytes_at(file, address);
	const uint8_t *bytes = cursor_take(&cursor, size);
	if (!bytes || size == 0)
		return NULL;
	return elf_getdata_rawchunk(file->elf, bytes - file->bytes, size, type);
}

uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag)
{
	const Elf64_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
	if (!segment)
		return 0;
	Elf_Data *data = elf_file_data_at(file, segment->p_vaddr, segment->p_filesz, ELF_T_DYN);
	GElf_Dyn entry;
	for (int i = 0; gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	return 0;
}

bool elf_file_symtab(const struct elf_file *file, struct elf_symbols *symbols)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB) {
			symbols->entries = elf_getdata(section, NULL);
			symbols->names = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
			return symbols->entries && symbols->names && symbols->names->d_buf;
		}
	return false;
}

/* The last symbol ends the chain that starts last. */
static uint64_t count_by_gnu_hash(struct cursor table)
{
	uint32_t n_buckets = cursor_u32(&table), first_hashed = cursor_u32(&table);
	uint32_t n_filter_words = cursor_u32(&table), last = 0;
	cursor_take(&table, sizeof(uint32_t) + n_filter_words * sizeof(uint64_t));
	for (uint32_t i = 0; i < n_buckets && !table.failed; i++) {
		uint32_t start = cursor_u32(&table);
		last = MAX(last, start);
	}
	if (last < first_hashed)
		return 0;
	cursor_take(&table, (last - first_hashed) * sizeof(uint32_t));
	while (!table.failed && !(cursor_u32(&table) & 1))
		last++;
	return table.failed ? 0 : (uint64_t)last + 1;
}

/* Only a hash table tells how many there are. */
static uint64_t count_dynamic_symbols(const struct elf_file *file)
{
	uint64_t address = elf_file_dynamic(file, DT_GNU_HASH);
	if (address)
		return count_by_gnu_hash(elf_file_bytes_at(file, address));
	address = elf_file_dynamic(file, DT_HASH);
	struct cursor chain_count = elf_file_bytes_at(file, address + sizeof(uint32_t));
	return address ? cursor_u32(&chain_count) : 0;
}

bool elf_file_dynsym(const struct elf_file *file, struct elf_symbols *symbols)
{
	symbols->entries =
		elf_file_data_at(file, elf_file_dynamic(file, DT_SYMTAB),
				 count_dynamic_symbols(file) * sizeof(Elf64_Sym), ELF_T_SYM);
	symbols->names = elf_file_data_at(file, elf_file_dynamic(file, DT_STRTAB),
					  elf_file_dynamic(file, DT_STRSZ), ELF_T_BYTE);
	return symbols->entries && symbols->names;
}

bool elf_symbols_get(const struct elf_symbols *symbols, int index, GElf_Sym *symbol,
		     const char **name)
{
	if (!gelf_getsym(symbols->entries, index, symbol))
		return false;
	const char *names = symbols->names->d_buf;
	size_t size = symbols->names->d_size;
	bool named = symbol->st_shndx != SHN_UNDEF && symbol->st_name < size &&
		     memchr(names + symbol->st_name, 0, size - symbol->st_name);
	*name = named ? names + symbol->st_name : "";
	return true;
}
