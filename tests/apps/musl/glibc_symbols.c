/*
 * The runtime for musl needs a C++ library, and Debian builds one only for glibc. That one links
 * against musl once it has these few symbols.
 */
#include <link.h>
#include <locale.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

/* The start of glibc's struct dl_find_object. */
struct found_object {
	uint64_t flags;
	uintptr_t start, end;
	void *link_map;
	uintptr_t eh_frame;
};

struct search {
	uintptr_t address;
	struct found_object *found;
};

struct destructor {
	void (*run)(void *object);
	void *object;
	struct destructor *next;
};

static pthread_key_t destructors;

char __libc_single_threaded;
/* libgcc_s has these under a symbol version that musl does not bind, and .NET uses neither. */
unsigned __cpu_model[4];

int __cpu_indicator_init(void)
{
	return 0;
}

static void run_destructors(void *list)
{
	struct destructor first = *(struct destructor *)list;

	free(list);
	first.run(first.object);
	if (first.next)
		run_destructors(first.next);
}

__attribute__((constructor)) static void create_key(void)
{
	pthread_key_create(&destructors, run_destructors);
}

int __cxa_thread_atexit_impl(void (*run)(void *object), void *object, void *module)
{
	struct destructor *added = malloc(sizeof(*added));

	if (!added)
		return -1;
	*added = (struct destructor){ run, object, pthread_getspecific(destructors) };
	return pthread_setspecific(destructors, added);
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *userdata)
{
	struct search *search = userdata;
	struct found_object found = { 0 };

	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + header->p_vaddr;

		if (header->p_type == PT_GNU_EH_FRAME)
			found.eh_frame = start;
		if (header->p_type == PT_LOAD && search->address - start < header->p_memsz) {
			found.start = start;
			found.end = start + header->p_memsz;
		}
	}
	*search->found = found;
	return found.end != 0;
}

int find_object(void *address, struct found_object *found) __asm__("_dl_find_object");

int find_object(void *address, struct found_object *found)
{
	return dl_iterate_phdr(visit_object, &(struct search){ (uintptr_t)address, found }) ? 0
											    : -1;
}

size_t __strftime_l(char *text, size_t size, const char *format, const struct tm *time,
		    locale_t locale)
{
	return strftime_l(text, size, format, time, locale);
}

uint32_t arc4random(void)
{
	uint32_t value = 0;
	getrandom(&value, sizeof(value), 0);
	return value;
}
