/* shares spin|touch|threads ROUNDS MAJOR MINOR [PAUSE]: in each round, works that much in major()
 * and then in minor(), and sleeps for PAUSE microseconds.
 *
 *   spin      the work is microseconds of CPU time, so its size is known on a host of any speed
 *   touch     it is page faults
 *   threads   as spin, with major() and minor() each in a thread of its own, side by side */
#include "workload.h"

#include <pthread.h>
#include <sys/mman.h>
#include <time.h>

static bool touches;

static uint64_t nanoseconds_used(void)
{
	struct timespec used;

	require(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0, "clock_gettime");
	return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

/* Reading the clock is a system call, so each stretch aims at half of what is left. */
static inline __attribute__((always_inline)) void spin_for(uint64_t nanoseconds)
{
	const uint64_t least = 10000;
	uint64_t began = nanoseconds_used(), used = 0, done = 0;

	while (used < nanoseconds) {
		uint64_t turns = least + (used ? done * (nanoseconds - used) / used / 2 : 0);

		spin((unsigned long)turns);
		done += turns;
		used = nanoseconds_used() - began;
	}
}

static inline __attribute__((always_inline)) void touch(size_t pages)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), size = pages * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t offset = 0; offset < size; offset += page)
		((volatile char *)memory)[offset] = 1;
	munmap(memory, size);
}

static inline __attribute__((always_inline)) void work(const unsigned long *amount)
{
	if (*amount && touches)
		touch(*amount);
	else if (*amount)
		spin_for(*amount * UINT64_C(1000));
}

PROFILED static void *major(void *amount)
{
	work(amount);
	return NULL;
}

PROFILED static void *minor(void *amount)
{
	work(amount);
	return NULL;
}

static void side_by_side(unsigned long *amounts)
{
	pthread_t threads[2];

	for (int each = 0; each < 2; each++) {
		errno = pthread_create(&threads[each], NULL, each ? minor : major, &amounts[each]);
		require(errno == 0, "pthread_create");
	}
	for (int each = 0; each < 2; each++)
		pthread_join(threads[each], NULL);
}

int main(int argc, char **argv)
{
	usage_unless(argc == 5 || argc == 6, "spin|touch|threads ROUNDS MAJOR MINOR [PAUSE]");
	unsigned long amounts[] = { (unsigned long)number(argv[3]),
		                    (unsigned long)number(argv[4]) };

	touches = !strcmp(argv[1], "touch");
	for (unsigned long long left = number(argv[2]); left > 0; left--) {
		if (!strcmp(argv[1], "threads")) {
			side_by_side(amounts);
		} else {
			major(&amounts[0]);
			minor(&amounts[1]);
		}
		if (argc == 6)
			usleep((unsigned)number(argv[5]));
	}
	return 0;
}
