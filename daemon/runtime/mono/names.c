#include "daemon/runtime/mono/names.h"

#include "base/hash.h"
#include "daemon/runtime/assemblies/assembly_file.h"
#include "daemon/runtime/metadata/method_text.h"
#include "daemon/runtime/metadata/signature.h"
#include "daemon/runtime/metadata/type_name.h"
#include "daemon/runtime/mono/emitted.h"
#include "daemon/runtime/mono/layout.h"

#define MODULE_NAME_MAX 256
#define TRAMPOLINE_NAME_MAX 64

#define WRAPPER_NONE 0
#define WRAPPER_MANAGED_TO_NATIVE 6
#define WRAPPER_DYNAMIC_METHOD 15
#define SUBTYPE_INTERNAL_CALL 0
#define SUBTYPE_PINVOKE 17

/* By MonoWrapperType, and as in Mono's own stack traces. */
static const char *const wrapper_kinds[] = {
	[1] = "delegate-invoke",
	"delegate-begin-invoke",
	"delegate-end-invoke",
	"runtime-invoke",
	"native-to-managed",
	"managed-to-native",
	"managed-to-managed",
	"remoting-invoke",
	"remoting-invoke-with-check",
	"xdomain-invoke",
	"xdomain-dispatch",
	"ldfld",
	"stfld",
	"synchronized",
	"dynamic-method",
	"castclass",
	"proxy_isinst",
	"stelemref",
	"unbox",
	"ldflda",
	"write-barrier",
	"other",
	"cominterop-invoke",
	"cominterop",
	"alloc",
};

void mono_names_init(struct mono_names *names, const struct runtime_context *context)
{
	*names = (struct mono_names){
		.process = context->process,
		.memory = { process_payer(context->process), RESOURCE_MEMORY, 0 },
	};
	assemblies_init(&names->assemblies, context);
}

static void forget_files(struct mono_names *names)
{
	MAP_FOREACH(entry, &names->files)
		free(entry->pointer);
	map_deinit(&names->files);
	names->n_file_bytes = 0;
	charge_release(&names->memory);
}

void mono_names_deinit(struct mono_names *names)
{
	forget_files(names);
	assemblies_deinit(&names->assemblies);
}

static bool is_overwritten(struct mono_names *names, const char *path, uint64_t address)
{
	uint64_t key = hash_string(address, path);
	struct assembly_file *file = map_get_pointer(&names->files, key);

	if (!file) {
		if (names->files.count >= MONO_MAX_WATCHED_FILES ||
		    charge_cover(&names->memory, names->n_file_bytes) < 0)
			forget_files(names);
		_cleanup_free_ struct assembly_file *added = assembly_file_new(path, address);
		if (!added || map_put_pointer(&names->files, key, added) < 0)
			return false;
		file = TAKE_PTR(added);
		names->n_file_bytes += assembly_file_size(file);
	}
	return assembly_file_is_overwritten(file, names->process);
}

static void read_text(struct reader *reader, uint64_t field, size_t max_bytes, struct buffer *out)
{
	uint64_t text = reader_u64(reader, field);
	if (text)
		reader_string(reader, text, 1, max_bytes, out);
}

/* An assembly's further modules have only a name of their own. */
static void read_module_name(struct reader *reader, uint64_t image, struct buffer *out)
{
	read_text(reader, image + MONO_IMAGE_ASSEMBLY_NAME, MODULE_NAME_MAX, out);
	if (out->size == 0)
		read_text(reader, image + MONO_IMAGE_MODULE_NAME, MODULE_NAME_MAX, out);
}

static const struct function *intern(struct mono_names *names, struct reader *reader,
				     struct method_text *text)
{
	const struct function wanted = method_text_function(text, reader);
	return reader->error ? NULL : function_intern(names->assemblies.frames, &wanted);
}

static uint32_t method_cell(struct reader *reader, const struct metadata *metadata, uint32_t row,
			    unsigned column)
{
	return metadata_cell(reader, metadata, METADATA_METHOD_DEF, row, column);
}

static void read_definition(struct reader *reader, const struct metadata *metadata, uint32_t row,
			    struct method_text *text)
{
	_cleanup_(buffer_deinit) struct buffer blob = { 0 };

	type_name_print(reader, metadata, metadata_method_owner(reader, metadata, row),
			&text->scope);
	metadata_string(reader, metadata, method_cell(reader, metadata, row, METHOD_COLUMN_NAME),
			&text->name);
	metadata_blob(reader, metadata, method_cell(reader, metadata, row, METHOD_COLUMN_SIGNATURE),
		      &blob);
	signature_print(reader, metadata, blob.bytes, blob.size, NULL, &text->signature);
}

/* `own_name` is where a MonoMethod has its name, which must be in that row; or 0. */
static bool name_row(struct mono_names *names, struct reader *reader, uint64_t image, uint32_t row,
		     uint64_t own_name, struct mono_name *out)
{
	_cleanup_(method_text_deinit) struct method_text text = { 0 };
	_cleanup_(buffer_deinit) struct buffer path = { 0 };
	struct metadata metadata;

	out->image.span.address = reader_u64(reader, image + MONO_IMAGE_BYTES);
	out->image.span.size = reader_u32(reader, image + MONO_IMAGE_SIZE);
	read_text(reader, image + MONO_IMAGE_PATH, PATH_MAX, &path);
	if (buffer_string(&path)[0] != '/') /* It was loaded from an array. */
		buffer_clear(&path);
	if (path.size > 0 && is_overwritten(names, buffer_string(&path), out->image.span.address))
		reader_fail(reader, -ESTALE);
	metadata_open(reader, pe_find_metadata(reader, &out->image), &metadata);
	if (reader->error || row > metadata.tables[METADATA_METHOD_DEF].count)
		return false;
	if (own_name && own_name != metadata.strings.address +
					    method_cell(reader, &metadata, row, METHOD_COLUMN_NAME))
		reader_fail(reader, -EBADMSG);

	read_module_name(reader, image, &text.module);
	read_definition(reader, &metadata, row, &text);
	out->function = intern(names, reader, &text);
	out->token = token_of(METADATA_METHOD_DEF, row);
	out->il_address = method_cell(reader, &metadata, row, METHOD_COLUMN_RVA);
	out->assembly = assemblies_find(&names->assemblies, reader, &out->image,
					buffer_string(&text.module), buffer_string(&path));
	return true;
}

bool mono_name_row(struct mono_names *names, struct reader *reader, uint64_t image, uint32_t row,
		   struct mono_name *out)
{
	*out = (struct mono_name){ 0 };
	return name_row(names, reader, image, row, 0, out);
}

static uint64_t image_of(struct reader *reader, uint64_t method)
{
	return reader_u64(reader,
			  reader_u64(reader, method + MONO_METHOD_CLASS) + MONO_CLASS_IMAGE);
}

static void name_emitted(struct mono_names *names, struct reader *reader, uint64_t method,
			 bool has_class, struct mono_name *out)
{
	_cleanup_(method_text_deinit) struct method_text text = { 0 };

	read_module_name(reader, image_of(reader, method), &text.module);
	if (has_class)
		mono_class_print(reader, reader_u64(reader, method + MONO_METHOD_CLASS),
				 &text.scope);
	else
		buffer_puts(&text.scope, DYNAMIC_SCOPE);
	read_text(reader, method + MONO_METHOD_NAME, FUNCTION_TEXT_MAX, &text.name);
	mono_signature_print(reader, reader_u64(reader, method + MONO_METHOD_SIGNATURE),
			     &text.signature);
	out->function = intern(names, reader, &text);
}

static void name_plain(struct mono_names *names, struct reader *reader, uint64_t method,
		       struct mono_name *out)
{
	uint64_t image = image_of(reader, method);
	uint32_t row =
		token_row(reader_u32(reader, method + MONO_METHOD_TOKEN), METADATA_METHOD_DEF);

	/* The methods that Mono gives to arrays have no token. */
	if (!row || reader_u8(reader, image + MONO_IMAGE_BITS) & MONO_IMAGE_IS_EMITTED)
		name_emitted(names, reader, method, true, out);
	else if (!name_row(names, reader, image, row, reader_u64(reader, method + MONO_METHOD_NAME),
			   out))
		reader_fail(reader, -EBADMSG);
}

/* It counts as native code, so that the place to blame is the line that calls it. */
static void name_native(struct mono_names *names, struct reader *reader, uint64_t method,
			struct mono_name *out)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	struct mono_name declared = { 0 };

	name_plain(names, reader, method, &declared);
	if (reader->error)
		return;
	buffer_printf(&text, "%s.%s", declared.function->scope, declared.function->name);
	const struct function wanted = { .kind = FRAME_NATIVE,
					 .module = declared.function->module,
					 .name = buffer_string(&text) };
	out->function = declared.function->kind == FRAME_MARKER || text.failed
				? function_marker(MARKER_UNKNOWN)
				: function_intern(names->assemblies.frames, &wanted);
}

/* 0 for a call of one of the JIT's helpers, or through a pointer. */
static uint64_t find_wrapped(struct reader reader, uint64_t wrapper)
{
	uint64_t data = reader_u64(&reader, wrapper + MONO_WRAPPER_DATA);
	uint64_t info = reader_u64(&reader, data + MONO_WRAPPER_DATA_INFO);
	uint32_t subtype = reader_u32(&reader, info + MONO_WRAPPER_INFO_SUBTYPE);
	return subtype == SUBTYPE_INTERNAL_CALL || subtype == SUBTYPE_PINVOKE
		       ? reader_u64(&reader, info + MONO_WRAPPER_INFO_METHOD)
		       : 0;
}

void mono_name_method(struct mono_names *names, struct reader *reader, uint64_t method,
		      struct mono_name *out)
{
	uint16_t bits = reader_u16(reader, method + MONO_METHOD_BITS);
	unsigned kind = MONO_METHOD_WRAPPER_KIND(bits);
	uint64_t wrapped = kind == WRAPPER_MANAGED_TO_NATIVE ? find_wrapped(*reader, method) : 0;
	char name[TRAMPOLINE_NAME_MAX];

	*out = (struct mono_name){ .is_dynamic = bits & MONO_METHOD_IS_DYNAMIC };
	if (kind == WRAPPER_NONE) {
		name_plain(names, reader, method, out);
	} else if (wrapped) {
		name_native(names, reader, wrapped, out);
	} else if (kind == WRAPPER_DYNAMIC_METHOD) {
		name_emitted(names, reader, method, false, out);
	} else if (kind < ARRAY_SIZE(wrapper_kinds)) {
		snprintf(name, sizeof(name), "wrapper %s", wrapper_kinds[kind]);
		out->function = stub_function(names->assemblies.frames, name);
	} else {
		reader_fail(reader, -EBADMSG);
	}
}

static enum runtime_work work_of_trampoline(const char *name)
{
	if (strstr(name, "throw_"))
		return WORK_EXCEPTION_DISPATCH;
	/* These compile or load the method that is being called. */
	bool prepares = strstr(name, "generic_trampoline_") && !strstr(name, "rgctx");
	return prepares ? WORK_METHOD_PREPARATION : WORK_NONE;
}

void mono_name_trampoline(struct mono_names *names, struct reader *reader, uint64_t trampoline,
			  struct mono_name *out)
{
	_cleanup_(buffer_deinit) struct buffer name = { 0 };

	read_text(reader, trampoline + MONO_TRAMPOLINE_NAME, TRAMPOLINE_NAME_MAX, &name);
	/* Many differ only in the number of a slot. */
	while (name.size > 0 && strchr("0123456789_", name.bytes[name.size - 1]))
		name.size--;
	const char *text = name.size > 0 ? buffer_string(&name) : "trampoline";
	*out = (struct mono_name){ .work = work_of_trampoline(text) };
	if (!reader->error)
		out->function = stub_function(names->assemblies.frames, text);
}

bool mono_method_is_plausible(const struct target_memory *memory, uint64_t method)
{
	struct reader reader = { .memory = memory };
	uint64_t image = image_of(&reader, method);
	uint64_t assembly = reader_u64(&reader, image + MONO_IMAGE_ASSEMBLY);
	return reader_u64(&reader, assembly + MONO_ASSEMBLY_IMAGE) == image && !reader.error;
}
