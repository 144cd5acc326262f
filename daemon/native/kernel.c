#include "daemon/native/kernel.h"

#include "base/array.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>

/* Calls must reach, so all of the kernel's code, modules included, lies this near to any of it. */
#define TEXT_RADIUS (UINT64_C(1) << 31)
#define ADDRESS_DIGITS 16
#define READ_BYTES 4096 /* the most that the kernel gives at once; stdio would ask for less */
#define LOWEST_KERNEL_ADDRESS (UINT64_C(1) << 63)
/* Symbols have no sizes, so the last of a module would claim whatever code came after it. */
#define MAX_MODULE_FUNCTION_BYTES (16 << 10)
#define MODULES_CHECK_NS (10 * NS_PER_SECOND)

struct symbol {
	uint32_t address; /* from `text_base` */
	/* The offset of "NAME" or "NAME\t[MODULE]". 0, the empty name, ends a function. */
	uint32_t name;
};

struct kernel_symbols {
	pthread_mutex_t lock;
	const char *symbols_path, *modules_path;
	struct buffer symbols, names;
	/* The kernel lists its own symbols in order. The rest follow, and are sorted by themselves.
	 */
	size_t n_ordered;
	uint64_t text_base, core_start, core_end;
	bool loaded;
	uint64_t modules_hash, checked_ns;
};

bool kernel_symbols_are_on_stdin(void)
{
	char path[sizeof(KERNEL_SYMBOLS_PATH) + 1] = "";
	return readlink("/proc/self/fd/0", path, sizeof(path) - 1) > 0 &&
	       !strcmp(path, KERNEL_SYMBOLS_PATH);
}

int kernel_symbols_new(struct kernel_symbols **out, const char *symbols_path,
		       const char *modules_path)
{
	struct kernel_symbols *kernel = malloc(sizeof(*kernel));
	if (!kernel)
		return -ENOMEM;
	*kernel = (struct kernel_symbols){ .symbols_path = symbols_path,
					   .modules_path = modules_path };
	pthread_mutex_init(&kernel->lock, NULL);
	*out = kernel;
	return 0;
}

void kernel_symbols_free(struct kernel_symbols *kernel)
{
	if (!kernel)
		return;
	buffer_deinit(&kernel->symbols);
	buffer_deinit(&kernel->names);
	pthread_mutex_destroy(&kernel->lock);
	free(kernel);
}

/* BPF programs come and go unannounced, and the other symbols here are only padding. */
static bool is_worth_naming(const char *name)
{
	return !strstr(name, "\t[bpf]") && strncmp(name, "__pfx_", 6) != 0 &&
	       strncmp(name, "__cfi_", 6) != 0;
}

/* The digits are all hexadecimal and in lower case. strtoull() would take most of our time. */
static uint64_t read_address(const char *digits)
{
	uint64_t address = 0;
	for (size_t i = 0; i < ADDRESS_DIGITS; i++)
		address = address << 4 | ((digits[i] & 0xf) + 9 * (digits[i] >= 'a'));
	return address;
}

/* A line is an address, a letter for the kind of symbol, and a name, with a space between them. */
static void add_line(struct kernel_symbols *kernel, char *line, size_t length)
{
	char *rest = line + ADDRESS_DIGITS;
	if (length < ADDRESS_DIGITS + 4 || !strchr("tTwW", rest[1]))
		return;
	uint64_t address = read_address(line);
	if (address < LOWEST_KERNEL_ADDRESS)
		return;
	kernel->text_base = kernel->text_base ?: address - TEXT_RADIUS;
	if (address - kernel->text_base > UINT32_MAX)
		return;
	char *name = rest + 3;
	line[length - (line[length - 1] == '\n')] = 0;
	if (!strcmp(name, "_stext"))
		kernel->core_start = address;
	if (!strcmp(name, "_etext"))
		kernel->core_end = address;

	bool named = is_worth_naming(name);
	if (!named && !strchr(name, '\t'))
		return;
	struct symbol symbol = { (uint32_t)(address - kernel->text_base),
				 named ? (uint32_t)kernel->names.size : 0 };
	const struct symbol *symbols = (const struct symbol *)kernel->symbols.bytes;
	size_t count = kernel->symbols.size / sizeof(symbol);
	if (count > 0 && symbols[count - 1].address == symbol.address && symbols[count - 1].name)
		return; /* an alias */
	if (count == kernel->n_ordered &&
	    (count == 0 || symbols[count - 1].address < symbol.address))
		kernel->n_ordered++;
	buffer_append(&kernel->symbols, &symbol, sizeof(symbol));
	if (named)
		buffer_append(&kernel->names, name, strlen(name) + 1);
}

/* Of aliases, the one that the kernel lists first is the one that it prints; it sorts last. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->name < b->name) - (a->name > b->name);
}

/* Whether the file shows addresses depends on who opened it, so standard input is not reopened. */
static FILE *open_symbols(const char *path)
{
	if (path)
		return fopen(path, "re");
	_cleanup_close_ int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	FILE *file = fd < 0 || lseek(fd, 0, SEEK_SET) < 0 ? NULL : fdopen(fd, "r");
	if (file)
		TAKE_FD(fd);
	return file;
}

static void load(struct kernel_symbols *kernel)
{
	buffer_clear(&kernel->symbols);
	buffer_clear(&kernel->names);
	buffer_u8(&kernel->names, 0);
	kernel->n_ordered = 0;

	char page[READ_BYTES];
	_cleanup_(fclosep) FILE *file = open_symbols(kernel->symbols_path);
	if (file)
		setvbuf(file, page, _IOFBF, sizeof(page));
	kernel->loaded = file || (errno != EMFILE && errno != ENFILE);
	_cleanup_free_ char *line = NULL;
	size_t capacity = 0;
	for (ssize_t length; file && (length = getline(&line, &capacity, file)) > 0;)
		add_line(kernel, line, (size_t)length);
	if (kernel->symbols.failed || kernel->names.failed) {
		buffer_clear(&kernel->symbols);
		kernel->n_ordered = 0;
	}

	if (kernel->symbols.size > 0)
		qsort((struct symbol *)kernel->symbols.bytes + kernel->n_ordered,
		      kernel->symbols.size / sizeof(struct symbol) - kernel->n_ordered,
		      sizeof(struct symbol), compare_symbols);
	else if (kernel->loaded)
		log_info("kernel frames will show as [kernel], because %s gives no addresses; "
			 "naming them needs CAP_SYSLOG and kernel.kptr_restrict below 2",
			 kernel->symbols_path ?: "standard input");
}

/* A module gets a new folder each time it is loaded, which shows even if addresses are hidden. */
static uint64_t module_folder_inode(const char *line)
{
	char path[PATH_MAX];
	struct stat folder;
	snprintf(path, sizeof(path), "/sys/module/%.*s", (int)strcspn(line, " "), line);
	return stat(path, &folder) == 0 ? folder.st_ino : 0;
}

/* Hashes only what identifies each module, as the use counts change all the time. */
static uint64_t hash_modules(const char *path)
{
	_cleanup_(fclosep) FILE *file = fopen(path, "re");
	_cleanup_free_ char *line = NULL;
	size_t capacity = 0;
	uint64_t hash = 0;
	while (file && getline(&line, &capacity, file) > 0)
		hash = hash_string(hash_bytes(hash_mix(hash, module_folder_inode(line)), line,
					      strcspn(line, " ")),
				   strstr(line, " 0x") ?: "");
	return hash;
}

static void update(struct kernel_symbols *kernel)
{
	uint64_t now = clock_now();
	if (kernel->checked_ns && now - kernel->checked_ns < MODULES_CHECK_NS)
		return;
	kernel->checked_ns = now;
	uint64_t hash = hash_modules(kernel->modules_path);
	if (!kernel->loaded || (hash != kernel->modules_hash && kernel->symbols.size > 0))
		load(kernel);
	kernel->modules_hash = hash;
}

void kernel_symbols_load(struct kernel_symbols *kernel)
{
	pthread_mutex_lock(&kernel->lock);
	update(kernel);
	pthread_mutex_unlock(&kernel->lock);
}

static bool in_core(const struct kernel_symbols *kernel, uint64_t address)
{
	return address >= kernel->core_start && address < kernel->core_end;
}

/* The last symbol at or before the address, of those from `first` up to `end`; or NULL. */
static const struct symbol *find_symbol(const struct kernel_symbols *kernel, size_t first,
					size_t end, uint64_t address)
{
	const struct symbol *symbols = (const struct symbol *)kernel->symbols.bytes;
	size_t n = ARRAY_COUNT_LEADING(end - first, i,
				       kernel->text_base + symbols[first + i].address <= address);
	return n > 0 ? &symbols[first + n - 1] : NULL;
}

static const char *find_name(const struct kernel_symbols *kernel, uint64_t address)
{
	const struct symbol *symbol = find_symbol(kernel, 0, kernel->n_ordered, address);
	const struct symbol *later = find_symbol(kernel, kernel->n_ordered,
						 kernel->symbols.size / sizeof(*symbol), address);
	if (!symbol || (later && compare_symbols(later, symbol) > 0))
		symbol = later;
	if (!symbol || symbol->name == 0)
		return NULL;
	uint64_t distance = address - kernel->text_base - symbol->address;
	if (!in_core(kernel, address) && distance >= MAX_MODULE_FUNCTION_BYTES)
		return NULL;
	return (const char *)kernel->names.bytes + symbol->name;
}

const struct function *kernel_symbols_find(struct kernel_symbols *kernel, uint64_t address,
					   struct frame_table *functions, bool *lasting)
{
	char name[512] = "", module[64] = "kernel";
	pthread_mutex_lock(&kernel->lock);
	if (!in_core(kernel, address))
		update(kernel);
	*lasting = in_core(kernel, address) || (kernel->loaded && kernel->symbols.size == 0);
	sscanf(find_name(kernel, address) ?: "", "%511[^\t]\t[%63[^]]", name, module);
	pthread_mutex_unlock(&kernel->lock);

	struct function wanted = { .kind = FRAME_KERNEL, .module = module, .name = name };
	return name[0] ? function_intern(functions, &wanted) : NULL;
}

const struct function *kernel_unnamed_function(struct frame_table *functions)
{
	struct function wanted = { .kind = FRAME_KERNEL, .module = "kernel", .name = "[kernel]" };
	return function_intern(functions, &wanted);
}
