/* touch-pages N [ROUNDS]: takes N page faults a round, all in touch(). Memory stays at N pages. */
#include "workload.h"

#include <sys/mman.h>

PROFILED static void touch(volatile char *memory, size_t size, size_t page)
{
	for (size_t offset = 0; offset < size; offset += page)
		memory[offset] = 1;
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2 || argc == 3, "N [ROUNDS]");
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t size = (size_t)number(argv[1]) * page;
	char *memory =
	        mmap(NULL, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	/* A huge page would take one fault for hundreds. A kernel that has none refuses this. */
	madvise(memory, size + page, MADV_NOHUGEPAGE);
	for (unsigned long long rounds = argc == 3 ? number(argv[2]) : 1; rounds > 0; rounds--) {
		touch(memory, size, page);
		require(madvise(memory, size, MADV_DONTNEED) == 0, "madvise");
	}
	return 0;
}
