#include "daemon/native/view.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "daemon/native/location.h"

#define N_ANSWERS 2048
/* Reading the mappings holds up the target's mmap() calls, so it takes 5% of the time at most. */
#define SCAN_PAUSE_FACTOR 20
/* A module that replaces one of the same size is noticed only by a scan after this long. */
#define SCAN_ANYWAY_NS (5 * NS_PER_SECOND)
/* A module that is used this much is checked in every batch, so that its answers can be kept. */
#define WATCHED_LOOKUPS 4096
#define UNLOADING_MEMORY_NS (60 * NS_PER_SECOND)

struct module_list {
	struct module **items; /* by address */
	size_t count, capacity;
};

struct answer {
	uint64_t address;
	struct module *module; /* NULL for the kernel */
	struct native_code code;
	const struct frame *frame; /* from the latest native_view_locate(), or NULL */
	uint64_t last_batch; /* in which a kernel's function holds, as its modules come and go */
};

struct native_view {
	struct module_context context;
	struct module_list modules;
	uint64_t batch, scanned_batch;
	uint64_t scanned_ns, next_scan_ns;
	uint64_t scanned_code_size;
	uint64_t unloaded_ns; /* when a module was last found missing */
	unsigned n_changes;
	struct charge memory;
	struct answer answers[N_ANSWERS];
};

int native_view_new(struct native_view **out, struct native_cache *cache,
		    const struct process *process, struct frame_table *functions)
{
	_cleanup_free_ struct native_view *view = calloc(1, sizeof(*view));
	if (!view)
		return -ENOMEM;
	view->memory = (struct charge){ process_payer(process), RESOURCE_MEMORY, 0 };
	int r = charge_set(&view->memory, sizeof(*view));
	if (r < 0)
		return r;
	view->context = (struct module_context){ .cache = cache,
						 .process = process,
						 .functions = functions };
	view->batch = 1;
	*out = TAKE_PTR(view);
	return 0;
}

static void forget_answers(struct native_view *view)
{
	view->n_changes++;
	memset(view->answers, 0, sizeof(view->answers));
	memset(view->context.recent, 0, sizeof(view->context.recent));
}

void native_view_free(struct native_view *view)
{
	if (!view)
		return;
	for (size_t i = 0; i < view->modules.count; i++)
		module_free(&view->context, view->modules.items[i]);
	free(view->modules.items);
	charge_release(&view->memory);
	free(view);
}

static struct module *find_module(const struct module_list *list, uint64_t address)
{
	size_t n =
		ARRAY_COUNT_LEADING(list->count, i, list->items[i]->code.mapping.start <= address);
	return n > 0 && address < list->items[n - 1]->code.mapping.end ? list->items[n - 1] : NULL;
}

static bool list_holds(const struct module_list *list, const struct module *module)
{
	return find_module(list, module->code.mapping.start) == module;
}

static bool check_module(struct native_view *view, struct module *module)
{
	if (module->checked_batch != view->batch && module_is_present(&view->context, module))
		module->checked_batch = view->batch;
	return module->checked_batch == view->batch;
}

struct scan {
	struct native_view *view;
	struct module_list found;
};

static bool same_mapping(const struct mapping *a, const struct mapping *b)
{
	return a->start == b->start && a->end == b->end && a->offset == b->offset &&
	       a->device == b->device && a->inode == b->inode;
}

static int add_to_scan(void *userdata, const struct mapped_code *code)
{
	struct scan *scan = userdata;
	struct native_view *view = scan->view;
	if (scan->found.count == NATIVE_MAX_MODULES) {
		log_warning("a process runs code from over %d files; the rest show as [unknown]",
			    NATIVE_MAX_MODULES);
		return 1;
	}
	int r = ARRAY_RESERVE(scan->found.items, scan->found.capacity, scan->found.count + 1);
	if (r < 0)
		return r;

	struct module *module = find_module(&view->modules, code->mapping.start);
	if (!module || !same_mapping(&module->code.mapping, &code->mapping) ||
	    (module->fingerprint && !check_module(view, module)))
		r = module_new(&module, &view->context, code);
	if (r == 0)
		scan->found.items[scan->found.count++] = module;
	return r;
}

/* Frees `list`, and those of its modules that are not in `kept`. Returns whether there were any. */
static bool drop_list(struct native_view *view, struct module_list *list,
		      const struct module_list *kept)
{
	bool dropped = false;
	for (size_t i = 0; i < list->count; i++)
		if (!list_holds(kept, list->items[i])) {
			dropped = true;
			module_free(&view->context, list->items[i]);
		}
	free(list->items);
	return dropped;
}

/* Returns whether there are new modules. A failure leaves those that were known. */
static bool scan_modules(struct native_view *view)
{
	struct scan scan = { .view = view };
	uint64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	view->scanned_batch = view->batch;
	view->scanned_code_size = process_code_size(view->context.process);
	int r = mapped_code_visit(view->context.process, add_to_scan, &scan);
	view->scanned_ns = clock_now();
	view->next_scan_ns = view->scanned_ns +
			     SCAN_PAUSE_FACTOR * (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
	/* A process that ends during the scan leaves a list that is merely cut short. */
	if (r < 0 || process_code_size(view->context.process) == 0) {
		view->scanned_code_size = 0;
		drop_list(view, &scan.found, &view->modules);
		return false;
	}

	for (size_t i = 0; i < view->modules.count; i++)
		if (view->modules.items[i]->fingerprint &&
		    !list_holds(&scan.found, view->modules.items[i]))
			view->unloaded_ns = view->scanned_ns;
	bool added = false;
	for (size_t i = 0; i < scan.found.count; i++)
		if (scan.found.items[i]->fingerprint &&
		    !list_holds(&view->modules, scan.found.items[i])) {
			scan.found.items[i]->valid_from_ns = view->unloaded_ns;
			added = true;
		}
	if (drop_list(view, &view->modules, &scan.found))
		forget_answers(view);
	view->modules = scan.found;
	return added;
}

static bool may_scan(const struct native_view *view)
{
	return view->scanned_batch != view->batch && clock_now() >= view->next_scan_ns;
}

bool native_view_rescan(struct native_view *view)
{
	if (!may_scan(view))
		return false;
	view->scanned_batch = view->batch;
	if (process_code_size(view->context.process) == view->scanned_code_size &&
	    clock_now() - view->scanned_ns < SCAN_ANYWAY_NS)
		return false;
	return scan_modules(view);
}

bool native_view_saw_unloading(const struct native_view *view)
{
	return view->unloaded_ns && clock_now() - view->unloaded_ns < UNLOADING_MEMORY_NS;
}

static struct answer *answer_slot(struct native_view *view, uint64_t address)
{
	return &view->answers[hash_mix(0, address) % N_ANSWERS];
}

/* Runs at a module's first use in a batch. False if it was unloaded, or holds no ELF code. */
static bool prepare_module(struct native_view *view, struct module *module)
{
	if (!check_module(view, module)) {
		if (may_scan(view))
			scan_modules(view);
		return false;
	}
	bool has_changed = module_load(&view->context, module);
	if (location_load_lines(&view->context, module) || has_changed) {
		forget_answers(view);
		memset(module->binaries, 0, sizeof(module->binaries));
	}
	module->used_batch = view->batch;
	return module->fingerprint != 0;
}

void native_view_refresh(struct native_view *view)
{
	view->batch++;
	for (size_t i = 0; i < view->modules.count; i++) {
		struct module *module = view->modules.items[i];
		if (module->n_lookups >= WATCHED_LOOKUPS &&
		    !(check_module(view, module) && prepare_module(view, module))) {
			module->n_lookups = 0;
			view->n_changes++;
		}
	}
}

unsigned native_view_count_changes(const struct native_view *view)
{
	return view->n_changes;
}

bool native_view_find(struct native_view *view, uint64_t address, uint64_t time_ns,
		      struct native_code *code)
{
	if (view->scanned_batch == 0)
		scan_modules(view);

	struct answer *answer = answer_slot(view, address);
	struct module *module = answer->address == address && answer->module
					? answer->module
					: find_module(&view->modules, address);
	if (!module || !module->fingerprint ||
	    (module->used_batch != view->batch && !prepare_module(view, module)) ||
	    time_ns < module->valid_from_ns)
		return false;

	if (answer->address != address || answer->module != module) {
		*answer = (struct answer){ .address = address, .module = module };
		module_find(&view->context, module, address, &answer->code);
	}
	*code = answer->code;
	code->is_watched = ++module->n_lookups >= WATCHED_LOOKUPS;
	code->awaits_lines = location_awaits_lines(module);
	return true;
}

bool native_view_find_landmarks(struct native_view *view, uint64_t address, struct landmarks *out,
				uint64_t *base)
{
	if (!native_view_find(view, address, clock_now(), &(struct native_code){ 0 }))
		return false;
	const struct module *module = answer_slot(view, address)->module;
	if (!module->file)
		return false;
	*out = cached_file_tables(module->file)->header->landmarks;
	*base = module->base;
	return true;
}

const struct frame *native_view_locate(struct native_view *view, uint64_t address, uint64_t time_ns,
				       const struct function *function)
{
	struct native_code code;
	if (!native_view_find(view, address, time_ns, &code))
		return &function->frame;
	struct answer *answer = answer_slot(view, address);
	if (!answer->frame || answer->frame->function != function)
		answer->frame =
			location_find(&view->context, answer->module, address, &code, function);
	return answer->frame;
}

static const struct function *name_kernel_address(struct native_view *view, uint64_t address)
{
	struct answer *answer = answer_slot(view, address);
	if (answer->address == address && !answer->module && answer->last_batch >= view->batch)
		return answer->code.function;

	bool lasting;
	const struct function *function =
		kernel_symbols_find(cache_kernel_symbols(view->context.cache), address,
				    view->context.functions, &lasting)
			?: kernel_unnamed_function(view->context.functions);
	*answer = (struct answer){ .address = address,
				   .code.function = function,
				   .last_batch = lasting ? UINT64_MAX : view->batch };
	return function;
}

size_t native_view_name_kernel(struct native_view *view, const uint64_t *addresses,
			       size_t n_addresses, const struct frame **frames)
{
	size_t count = 0;
	for (size_t i = 0; i < n_addresses; i++) {
		/* A call that never returns can be the last instruction of its function. */
		const struct function *function = name_kernel_address(view, addresses[i] - (i > 0));
		if (count == 0 || &function->frame != frames[count - 1] ||
		    function != kernel_unnamed_function(view->context.functions))
			frames[count++] = &function->frame;
	}
	return count;
}
