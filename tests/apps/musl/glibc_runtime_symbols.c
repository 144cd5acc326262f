/* With these besides those of glibc_symbols.c, a runtime that was built for glibc runs on musl. */
#include <stdlib.h>
#include <sys/auxv.h>

void *__sched_cpualloc(size_t count);
void __sched_cpufree(void *set);
unsigned long __getauxval(unsigned long type);

void *__sched_cpualloc(size_t count)
{
	return calloc((count + 63) / 64, 8);
}

void __sched_cpufree(void *set)
{
	free(set);
}

unsigned long __getauxval(unsigned long type)
{
	return getauxval(type);
}
