/* second-thread COMMAND...: the first thread, named first, takes 3,000 page faults; then a second
 * one becomes the command, as soon as there is no file "hold". */
#include "../workloads/workload.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { PAGES = 3000 };

static void *replace(void *command)
{
	while (access("hold", F_OK) == 0)
		usleep(1000);
	exit(become(command));
}

int main(int argc, char **argv)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
	                    -1, 0);
	pthread_t thread;

	usage_unless(argc > 1, "COMMAND...");
	require(memory != MAP_FAILED, "mmap");
	madvise(memory, PAGES * page, MADV_NOHUGEPAGE);
	prctl(PR_SET_NAME, "first");
	for (size_t each = 0; each < PAGES; each++)
		((volatile char *)memory)[each * page] = 1;
	errno = pthread_create(&thread, NULL, replace, argv + 1);
	require(errno == 0, "pthread_create");
	return pthread_join(thread, NULL);
}
