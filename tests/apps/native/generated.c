/* Runs machine code from anonymous memory, as Wasmtime, LuaJIT and PCRE2 do. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

/* These functions refer to nothing outside themselves, so a copy of them runs anywhere. */
#define COPIED __attribute__((section("copied_code"), noinline, no_stack_protector))
/* The frame is left as it was found, with the return addresses of earlier calls in it. */
#define FRAME_WORDS 64
#define COUNT 100000

typedef int64_t routine(void (*callback)(void));

extern const char copied_start[] __asm__("__start_copied_code");
extern const char copied_end[] __asm__("__stop_copied_code");

COPIED static int64_t count_and_call(void (*callback)(void))
{
	volatile int64_t frame[FRAME_WORDS];
	for (frame[FRAME_WORDS - 1] = 0; frame[FRAME_WORDS - 1] < COUNT;)
		frame[FRAME_WORDS - 1]++;
	callback();
	return frame[FRAME_WORDS - 1];
}

COPIED __attribute__((noreturn)) static int64_t count_for_ever(void (*callback)(void))
{
	volatile int64_t frame[FRAME_WORDS];
	for (frame[FRAME_WORDS - 1] = 0;;)
		frame[FRAME_WORDS - 1]++;
}

routine *helper_generate(int for_ever)
{
	size_t size = (size_t)(copied_end - copied_start);
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED)
		return NULL;
	memcpy(copy, copied_start, size);
	__builtin___clear_cache(copy, copy + size);
	if (mprotect(copy, size, PROT_READ | PROT_EXEC) < 0)
		return NULL;
	routine *original = for_ever ? count_for_ever : count_and_call;
	return (routine *)(copy + ((const char *)original - copied_start));
}
