/* split MILLISECONDS: spends that much CPU time, 75% in heavy() and 25% in light(). On the board
 * a millisecond is a million cycles.
 *
 * The two take turns, so that a noisy host slows both alike. A turn outlasts a sampling period,
 * which keeps the sampling error small, and its length varies so that no period keeps step. */
#include "workload.h"

#include <time.h>

PROFILED static void heavy(unsigned long turns)
{
	KEEP_FRAME();
	spin(3 * turns);
}

PROFILED static void light(unsigned long turns)
{
	KEEP_FRAME();
	spin(turns);
}

static unsigned long long milliseconds_used(void)
{
	struct timespec used;

	require(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0, "clock_gettime");
	return (unsigned long long)used.tv_sec * 1000 + (unsigned long long)used.tv_nsec / 1000000;
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2, "MILLISECONDS");
	unsigned long long end = milliseconds_used() + number(argv[1]);

	for (unsigned long round = 0; milliseconds_used() < end; round++) {
		unsigned long turns = 2000000 + round * 618034 % 1000000;

		heavy(turns);
		light(turns);
	}
	return 0;
}
