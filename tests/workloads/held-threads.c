/* held-threads THREADS PAGES [MICROSECONDS]: a process to attach to. Each thread, named held, takes
 * that many page faults once SIGUSR1 has come. Prints its process id when all the threads exist;
 * or, given a pause between their births, before the first. */
#include "workload.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { MOST_THREADS = 8192, STACK_SIZE = 256 * 1024 };

static pthread_t threads[MOST_THREADS];
static pthread_barrier_t start;
static size_t pages, page;

static void *worker(void *memory)
{
	pthread_barrier_wait(&start);
	for (size_t each = 0; each < pages; each++)
		((volatile char *)memory)[each * page] = 1;
	return NULL;
}

static void announce(void)
{
	printf("%ld\n", (long)getpid());
	fflush(stdout);
}

int main(int argc, char **argv)
{
	pthread_attr_t attributes;
	sigset_t release;
	int taken;

	usage_unless(argc == 3 || argc == 4, "THREADS PAGES [MICROSECONDS]");
	unsigned count = (unsigned)number(argv[1]);

	usage_unless(count >= 1 && count <= MOST_THREADS, "THREADS (1 to 8192) ...");
	pages = (size_t)number(argv[2]);
	page = (size_t)sysconf(_SC_PAGESIZE);
	size_t size = (count * pages + 1) * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	sigemptyset(&release);
	sigaddset(&release, SIGUSR1);
	sigprocmask(SIG_BLOCK, &release, NULL);
	pthread_barrier_init(&start, NULL, count + 1);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	prctl(PR_SET_NAME, "held");
	if (argc == 4)
		announce();
	for (unsigned each = 0; each < count; each++) {
		errno = pthread_create(&threads[each], &attributes, worker,
		                       memory + each * pages * page);
		require(errno == 0, "pthread_create");
		if (argc == 4)
			usleep((unsigned)number(argv[3]));
	}
	prctl(PR_SET_NAME, "holder");
	if (argc == 3)
		announce();
	sigwait(&release, &taken);
	pthread_barrier_wait(&start);
	for (unsigned each = 0; each < count; each++)
		pthread_join(threads[each], NULL);
	return 0;
}
