/* naps ROUNDS: sleeps for 30 ms in long_nap, then for 10 ms in short_nap. It is plain enough for
 * any C library. */
#include "../workloads/workload.h"

#include <time.h>

static inline __attribute__((always_inline)) void nap(long milliseconds)
{
	require(nanosleep(&(struct timespec){ .tv_nsec = milliseconds * 1000000 }, NULL) == 0,
	        "nanosleep");
}

PROFILED static void long_nap(void)
{
	nap(30);
}

PROFILED static void short_nap(void)
{
	nap(10);
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2, "ROUNDS");
	for (unsigned long long rounds = number(argv[1]); rounds; rounds--) {
		long_nap();
		short_nap();
	}
	return 0;
}
