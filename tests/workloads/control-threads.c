/* control-threads race|overlap|shutdown: calls pmu_control where that is hard. Every page fault that
 * it means is in touch().
 *   race      four threads switch on and off 100 times each, and take 2,000 faults while on
 *   overlap   takes 700 faults while either of two threads has it on, and 1,600 while neither has
 *   shutdown  switches on, and off again after SIGTERM; tells descriptor 3 "ready" and "done" */
#include "workload.h"

#define PMU_IMPLEMENTATION
#include "pmu.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

enum { REPORT = 3, RACERS = 4, ROUNDS = 100, PAGES_A_ROUND = 5 };
enum { FIRST_ONLY = 100, BOTH = 200, SECOND_ONLY = 400, NEITHER = 800 };

static pthread_barrier_t turn;

PROFILED static void touch(volatile char *memory, size_t size, size_t page)
{
	for (size_t offset = 0; offset < size; offset += page)
		memory[offset] = 1;
}

static void take_faults(size_t pages)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), size = pages * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	touch(memory, size, page);
	munmap(memory, size);
}

static void switch_to(bool on)
{
	require(pmu_control(on) == 0, "pmu_control");
}

static void *racer(void *unused)
{
	pthread_barrier_wait(&turn);
	for (int round = 0; round < ROUNDS; round++) {
		switch_to(true);
		take_faults(PAGES_A_ROUND);
		switch_to(false);
	}
	return unused;
}

static void race(void)
{
	pthread_t threads[RACERS];

	pthread_barrier_init(&turn, NULL, RACERS);
	for (int each = 0; each < RACERS; each++)
		require(!pthread_create(&threads[each], NULL, racer, NULL), "pthread_create");
	for (int each = 0; each < RACERS; each++)
		pthread_join(threads[each], NULL);
}

static void *second_caller(void *unused)
{
	switch_to(true);
	take_faults(BOTH);
	pthread_barrier_wait(&turn);
	pthread_barrier_wait(&turn); /* the first has switched off */
	take_faults(SECOND_ONLY);
	switch_to(false);
	return unused;
}

static void overlap(void)
{
	pthread_t second;

	pthread_barrier_init(&turn, NULL, 2);
	take_faults(NEITHER);
	switch_to(true);
	take_faults(FIRST_ONLY);
	require(!pthread_create(&second, NULL, second_caller, NULL), "pthread_create");
	pthread_barrier_wait(&turn); /* the second has switched on */
	switch_to(false);
	pthread_barrier_wait(&turn);
	pthread_join(second, NULL);
	take_faults(NEITHER);
}

/* Once measuring is over, pmu_control may fail; it only has to return. */
static void shut_down(void)
{
	sigset_t term;
	int came;

	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	dprintf(REPORT, "ready\n");
	pmu_control(true);
	sigwait(&term, &came);
	pmu_control(false);
	pmu_control(true);
	pmu_control(false);
	dprintf(REPORT, "done\n");
}

int main(int argc, char **argv)
{
	const char *name = argc == 2 ? argv[1] : "";

	if (!strcmp(name, "race"))
		race();
	else if (!strcmp(name, "overlap"))
		overlap();
	else if (!strcmp(name, "shutdown"))
		shut_down();
	else
		usage_unless(false, "race|overlap|shutdown");
	return 0;
}
