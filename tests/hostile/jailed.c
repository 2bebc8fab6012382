/* jailed ROOT UID: enters that root as that user, and prints the address of some anonymous code.
 * For each line on standard input, that code takes a page fault, and a line is printed. */
#include "../workloads/workload.h"

#include <sys/mman.h>

extern const char __start_copied[], __stop_copied[];

PROFILED __attribute__((section("copied"), used)) static void touch(volatile char *page)
{
	*page = 1;
}

static char *new_page(int protection)
{
	char *page = mmap(NULL, 1, protection | PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
	                  -1, 0);

	require(page != MAP_FAILED, "mmap");
	return page;
}

int main(int argc, char **argv)
{
	usage_unless(argc == 3, "ROOT UID");
	size_t size = (size_t)(__stop_copied - __start_copied);
	char *code = memcpy(new_page(PROT_EXEC), __start_copied, size);

	__builtin___clear_cache(code, code + size);
	require(!chroot(argv[1]) && !chdir("/") && !setuid((uid_t)number(argv[2])), "chroot");
	for (int byte = '\n'; byte != EOF; byte = getchar()) {
		((void (*)(char *))(code + ((const char *)touch - __start_copied)))(new_page(0));
		printf("%p\n", (void *)code);
		fflush(stdout);
	}
	return 0;
}
