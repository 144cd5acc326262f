/* The kinds of work that a runtime does on its own account. Each has a marker frame. */
#pragma once

enum runtime_work {
	WORK_NONE,
	WORK_GARBAGE_COLLECTION,
	WORK_SUSPENSION,
	WORK_ALLOCATION,
	WORK_JIT,
	WORK_METHOD_PREPARATION,
	WORK_TYPE_LOADING,
	WORK_EXCEPTION_DISPATCH,
};
#define N_RUNTIME_WORK (WORK_EXCEPTION_DISPATCH + 1)
