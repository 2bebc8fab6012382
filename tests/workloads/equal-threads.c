/* equal-threads THREADS INSTRUCTIONS [PAGES]: each thread, named worker-N, runs that many
 * instructions and takes that many page faults in work(). Prints each one's thread id. */
#include "workload.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { MOST_THREADS = 4096, STACK_SIZE = 256 * 1024 };

static pthread_t threads[MOST_THREADS];
static pthread_barrier_t start;
static unsigned numbers[MOST_THREADS];
static unsigned long turns;
static size_t pages;

PROFILED static void work(volatile char *memory, size_t page)
{
	for (size_t each = 0; each < pages; each++)
		memory[each * page] = 1;
	if (turns > 0)
		spin(turns);
}

static void *worker(void *own_number)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t size = (pages + 1) * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char name[32];

	require(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	snprintf(name, sizeof name, "worker-%u", *(unsigned *)own_number);
	prctl(PR_SET_NAME, name);
	printf("%ld\n", syscall(SYS_gettid));
	pthread_barrier_wait(&start);
	work(memory, page);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_attr_t attributes;

	usage_unless(argc == 3 || argc == 4, "THREADS INSTRUCTIONS [PAGES]");
	unsigned count = (unsigned)number(argv[1]);

	usage_unless(count >= 1 && count <= MOST_THREADS, "THREADS (1 to 4096) ...");
	turns = (unsigned long)(number(argv[2]) / 2);
	pages = argc == 4 ? (size_t)number(argv[3]) : 0;
	pthread_barrier_init(&start, NULL, count);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	for (unsigned each = 0; each < count; each++) {
		numbers[each] = each;
		errno = pthread_create(&threads[each], &attributes, worker, &numbers[each]);
		require(errno == 0, "pthread_create");
	}
	for (unsigned each = 0; each < count; each++)
		pthread_join(threads[each], NULL);
	return 0;
}
