/* NativeAOT keeps no metadata for most methods, so their names come from its compiler's symbols. */
#pragma once

#include "daemon/model/frame_table.h"

#define AOT_SYMBOL_MAX 2048 /* a longer symbol is shown as it is */

/*
 * "Shop_Shop_Cart__Total" in the program `module` is the managed function Shop!Shop.Cart.Total.
 * NULL if `symbol` is not a managed method's: the runtime's own C++ and assembly, and stubs.
 */
const struct function *aot_function(struct frame_table *functions, const char *module,
				    const char *symbol);
