/* write-word N: writes N times to the word at 0x20000000, for a breakpoint to count. */
#include "workload.h"

#include <sys/mman.h>

int main(int argc, char **argv)
{
	usage_unless(argc == 2, "N");
	void *wanted = (void *)0x20000000;
	void *word = mmap(wanted, 4, PROT_READ | PROT_WRITE,
	                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	require(word == wanted, "mmap");
	for (unsigned long long left = number(argv[1]); left > 0; left--)
		*(volatile uint32_t *)word = 1;
	return 0;
}
