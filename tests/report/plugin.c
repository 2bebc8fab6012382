/* A library whose one function, -DNAME, takes exactly -DFAULTS page faults. */
#include <stddef.h>

#ifndef NAME
#define NAME copied
#define FAULTS 500
#endif

void NAME(volatile char *memory, size_t page);

void NAME(volatile char *memory, size_t page)
{
	for (size_t i = 0; i < FAULTS; i++)
		memory[i * page] = 1;
}
