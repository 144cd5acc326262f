/* Each byte of the input picks one of the fragments that symbols are made of. */
#include "base/buffer.h"
#include "daemon/runtime/nativeaot/names.h"
#include "tests/fuzz/fuzz.h"

static const char fragments[][32] = {
	"_",	   "__",	   "<",	       ">",	  "a",	     "1",     "Shop_",
	"System_", "S_P_",	   "CoreLib",  "Int32",	  "___c",    "_b__",  "_g__",
	"_d",	   "DisplayClass", "_Module_", "_Main__", "__Canon", "_ctor", "__f__AnonymousType",
	":",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(frame_table_deinit) struct frame_table functions = { 0 };
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	for (size_t i = 0; i < size; i++)
		buffer_puts(&text, fragments[data[i] % ARRAY_SIZE(fragments)]);

	/* A copy of the exact size, so that reading past its end is noticed. */
	_cleanup_free_ char *symbol = strdup(buffer_string(&text));
	aot_function(&functions, "Shop", symbol);
	return 0;
}

void fuzz_add_seeds(void)
{
	fuzz_seed("\x06\x04\x01\x04", 4); /* Shop_a__a */
}
