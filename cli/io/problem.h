/* Why something failed, in words for the user: the command prints it, and `serve` sends it. */
#pragma once

#include "base/cleanup.h"

struct problem {
	char text[1536]; /* more is cut */
};

void problem_set(struct problem *problem, const char *format, ...) _printf_(2, 3);

/* Sets the text and evaluates to `result`: `return problem_fail(problem, -EINVAL, "...");` */
#define problem_fail(problem, result, ...) (problem_set(problem, __VA_ARGS__), (result))
#define problem_no_memory(problem) problem_fail(problem, -ENOMEM, "out of memory")
