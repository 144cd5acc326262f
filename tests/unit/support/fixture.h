/* The libraries that mk/fixtures.mk builds, and a scratch folder to copy them to. */
#pragma once

#include <limits.h>

struct fixture_path {
	char text[PATH_MAX];
};

struct fixture_path fixture_built(const char *name);
/* In a folder of the running test's own, which is removed when the test passes. */
struct fixture_path fixture_scratch(const char *name);
struct fixture_path fixture_copy(const char *built_name, const char *scratch_name);
void fixture_write(const char *scratch_name, const char *text);
void fixture_remove_folder(const char *path);
/* Leaves the test only these capabilities, given as a mask of their numbers. */
void fixture_keep_capabilities(unsigned long long mask);
