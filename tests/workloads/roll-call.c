/* roll-call run FILE: 16 busy threads share one CPU, and count their turns in the file. Prints its
 * process id once they all run.
 * roll-call check FILE MILLISECONDS: waits for that long, and then prints how many of them take no
 * further turn. */
#include "workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

enum { THREADS = 16, SPINS_A_TURN = 100000, LIFE_SECONDS = 120 };
enum { MILLISECOND = 1000, PATIENCE_MILLISECONDS = 4000 };

static volatile unsigned long *turns;

static void map_turns(const char *path)
{
	size_t size = THREADS * sizeof *turns;
	int file = open(path, O_RDWR | O_CREAT, 0666);

	require(file >= 0 && !ftruncate(file, (off_t)size), path);
	turns = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	require(turns != MAP_FAILED, "mmap");
}

static void *take_turns(void *count)
{
	for (;;) {
		spin(SPINS_A_TURN);
		++*(volatile unsigned long *)count;
	}
	return NULL;
}

static int count_stuck(void)
{
	unsigned long before[THREADS];
	int stuck = THREADS;

	for (int each = 0; each < THREADS; each++)
		before[each] = turns[each];
	for (int waited = 0; stuck && waited < PATIENCE_MILLISECONDS; waited++) {
		usleep(MILLISECOND);
		stuck = 0;
		for (int each = 0; each < THREADS; each++)
			stuck += turns[each] == before[each];
	}
	return stuck;
}

static void run_threads(void)
{
	cpu_set_t one;
	pthread_t thread;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	require(!sched_setaffinity(0, sizeof one, &one), "sched_setaffinity");
	for (int each = 0; each < THREADS; each++)
		require(!pthread_create(&thread, NULL, take_turns, (void *)&turns[each]),
		        "pthread_create");
	printf("%ld\n", (long)getpid());
	fflush(stdout);
	sleep(LIFE_SECONDS);
}

int main(int argc, char **argv)
{
	bool runs = argc == 3 && !strcmp(argv[1], "run");

	usage_unless(runs || (argc == 4 && !strcmp(argv[1], "check")),
	             "run FILE | check FILE MILLISECONDS");
	map_turns(argv[2]);
	if (runs) {
		run_threads();
	} else {
		usleep((unsigned)number(argv[3]) * MILLISECOND);
		printf("%d\n", count_stuck());
	}
	return 0;
}
