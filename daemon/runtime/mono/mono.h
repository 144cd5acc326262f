/* Mono is recognised only so that it can be listed with the reason why it is not traced. */
#pragma once

#include "daemon/runtime/runtime.h"

extern const struct runtime_kind mono_kind;
