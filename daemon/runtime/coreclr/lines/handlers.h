/*
 * Finds the handler that ASP.NET Core compiled an expression for.
 *
 * A minimal API's endpoint and a controller's action are called through a dynamic method, into
 * which the JIT may inline them. Such a method is recognised by its signature. The managed objects
 * that it was built from list every method that it calls. Those that are not the framework's are
 * the handler, and whatever binds its parameters.
 */
#pragma once

#include "daemon/runtime/coreclr/lines/module_assembly.h"
#include "daemon/runtime/coreclr/names/names.h"

#define HANDLER_MAX_TOKENS 512 /* a dynamic method with more keeps its own name */

bool handler_may_be_called_by(const struct clr_method *method);
/* -ENOENT unless there is exactly one candidate. Any other failure may pass. */
int handler_find(struct clr_names *names, struct assemblies *assemblies,
		 const struct clr_method *caller, struct clr_method *out);
