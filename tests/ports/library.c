/* A library in which each of three exported functions touches PAGES pages, and so does one that no
 * dynamic symbol names. With -DPROGRAM, the program that calls it. */
#include "../workloads/workload.h"

#include <sys/mman.h>

enum { PAGES = 1000, PAGE_BYTES = 4096, BYTES = PAGES * PAGE_BYTES };

void first(void), second(void), third(void);

#ifdef PROGRAM

int main(void)
{
	first();
	second();
	third();
	return 0;
}

#else

static inline __attribute__((always_inline)) void touch(char mark)
{
	char *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(pages != MAP_FAILED, "mmap");
	madvise(pages, BYTES, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < BYTES; at += PAGE_BYTES)
		((volatile char *)pages)[at] = mark;
}

PROFILED void first(void)
{
	touch(1);
}

PROFILED static void unexported(void)
{
	touch(4);
}

PROFILED void second(void)
{
	touch(2);
}

PROFILED void third(void)
{
	touch(3);
	unexported();
}

#endif
