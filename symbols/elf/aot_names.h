/* NativeAOT keeps no metadata for most methods, so their names come from its compiler's symbols. */
#pragma once

#include "base/buffer.h"
#include "proto/frame.h"

#define AOT_SYMBOL_MAX 2048 /* a longer symbol is shown as it is */
#define AOT_CODE_SECTION "__managedcode"

/* Empty when zeroed. */
struct aot_name {
	struct function function; /* has no hash and no frame; its texts are in the buffers */
	struct buffer assembly, scope, method;
};

void aot_name_deinit(struct aot_name *name);
/*
 * "Shop_Shop_Cart__Total" in the file `program` is the managed function Shop!Shop.Cart.Total.
 * False if `symbol` is not a managed method's: the runtime's own C++ and assembly, and stubs.
 */
bool aot_name_parse(struct aot_name *name, const char *program, const char *symbol);
/*
 * Only names are left to judge by. An assembly is the framework's if it is named like one of .NET's
 * or ASP.NET Core's, the application's if its name starts with the same word as the program's, and
 * otherwise a package's.
 */
enum origin aot_origin(const char *program, const char *assembly);
