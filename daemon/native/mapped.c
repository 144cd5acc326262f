#include "daemon/native/mapped.h"

#include "daemon/native/elf_reader.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_SEGMENTS 32
#define MAX_DYNAMIC_ENTRIES 256
#define MAX_FILE_OFFSET UINT32_MAX

struct walk {
	mapped_code_visitor *visit;
	void *userdata;
	struct mapping previous; /* the last with a file */
	uint64_t header;
};

static int visit_mapping(void *userdata, const struct mapping *mapping)
{
	struct walk *walk = userdata;
	if (mapping->shared || (mapping->inode == 0 && strcmp(mapping->path, "[vdso]") != 0))
		return 0;

	/* In a small file, several segments in a row can start in the first page. */
	bool same_file =
		mapping->inode == walk->previous.inode && mapping->device == walk->previous.device;
	if (!same_file || !walk->header || (mapping->offset == 0 && walk->previous.offset != 0))
		walk->header = mapping->start - mapping->offset;
	walk->previous = *mapping;
	if (!mapping->executable)
		return 0;
	return walk->visit(walk->userdata, &(struct mapped_code){ *mapping, walk->header });
}

int mapped_code_visit(const struct process *process, mapped_code_visitor *visit, void *userdata)
{
	struct walk walk = { .visit = visit, .userdata = userdata };
	return process_visit_mappings(process, visit_mapping, &walk);
}

bool mapped_code_needs_copy(int open_error)
{
	return open_error < 0 && open_error != -ESRCH && open_error != -EMEDIUMTYPE &&
	       !elf_reader_may_recover(open_error);
}

static int write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
	if (offset > MAX_FILE_OFFSET)
		return -ENOEXEC;
	return pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size ? 0 : -ENOMEM;
}

static int copy_segment(const struct target_memory *memory, int fd, const Elf64_Phdr *segment,
			uint64_t bias, size_t max_bytes)
{
	uint8_t chunk[16 << 10];
	uint64_t size = MIN(segment->p_filesz, max_bytes);
	for (uint64_t done = 0; done < size; done += sizeof(chunk)) {
		size_t n = MIN(size - done, sizeof(chunk));
		int r = memory_read(memory, bias + segment->p_vaddr + done, chunk, n);
		if (r == 0)
			r = write_at(fd, chunk, n, segment->p_offset + done);
		if (r < 0)
			return r;
	}
	return 0;
}

/* glibc adds the load bias to these entries in place; musl and the vDSO leave them. */
static int copy_dynamic(const struct target_memory *memory, int fd, const Elf64_Phdr *segment,
			uint64_t bias)
{
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
	size_t size = MIN(segment->p_filesz, sizeof(entries));
	int r = memory_read(memory, bias + segment->p_vaddr, entries, size);
	if (r < 0)
		return r;
	for (Elf64_Dyn *entry = entries; entry < entries + size / sizeof(*entry); entry++) {
		int64_t tag = entry->d_tag;
		if ((tag == DT_SYMTAB || tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH ||
		     tag == DT_RELA) &&
		    entry->d_un.d_ptr >= bias)
			entry->d_un.d_ptr -= bias;
	}
	return write_at(fd, entries, size, segment->p_offset);
}

static int copy_segments(const struct target_memory *memory, int fd, uint64_t header,
			 const Elf64_Phdr *segments, size_t count, size_t max_bytes)
{
	uint64_t bias = 0;
	unsigned n_copied = 0;
	int r = 0;
	for (const Elf64_Phdr *at = segments; at < segments + count && r == 0; at++) {
		if (at->p_type != PT_LOAD || n_copied == MAPPED_MAX_COPIED_SEGMENTS)
			continue;
		if (n_copied == 0)
			bias = header - (at->p_vaddr - at->p_offset);
		/* Past the first segment, tables are never among code or variables. */
		if (n_copied == 0 || at->p_flags == PF_R) {
			r = copy_segment(memory, fd, at, bias, max_bytes);
			n_copied++;
		}
	}
	for (const Elf64_Phdr *at = segments; at < segments + count && r == 0; at++)
		if (at->p_type == PT_DYNAMIC)
			r = copy_dynamic(memory, fd, at, bias);
	return r;
}

int mapped_code_copy(const struct target_memory *memory, uint64_t header, size_t max_segment_bytes)
{
	Elf64_Ehdr elf;
	Elf64_Phdr segments[MAX_SEGMENTS];
	int r = memory_read(memory, header, &elf, sizeof(elf));
	if (r < 0)
		return r;
	if (memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 || elf.e_ident[EI_CLASS] != ELFCLASS64 ||
	    elf.e_phnum > MAX_SEGMENTS)
		return -ENOEXEC;
	r = memory_read(memory, header + elf.e_phoff, segments, elf.e_phnum * sizeof(*segments));
	if (r < 0)
		return r;

	_cleanup_close_ int fd = memfd_create("elf", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	r = copy_segments(memory, fd, header, segments, elf.e_phnum, max_segment_bytes);
	/* Section headers are not loaded. */
	elf.e_shoff = elf.e_shnum = elf.e_shstrndx = 0;
	if (r == 0)
		r = write_at(fd, &elf, sizeof(elf), 0);
	return r < 0 ? r : TAKE_FD(fd);
}
