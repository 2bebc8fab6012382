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

static long long time_used(void)
{
	struct timespec used;

	require(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0, "clock_gettime");
	return used.tv_sec * 1000000000LL + used.tv_nsec;
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2, "MILLISECONDS");
	long long time = time_used(), end = time + (long long)number(argv[1]) * 1000000, lead = 0;

	for (unsigned long round = 0; time < end; round++) {
		unsigned long turns = 2000000 + round * 618034 % 1000000;

		heavy(turns);
		long long between = time_used();

		lead += between - time;
		/* More or fewer turns win back what the host's changes of speed have cost. */
		double due = between > time ? (double)lead / (double)(between - time) : 1;

		light((unsigned long)((double)turns * (due < 0.5 ? 0.5 : due > 2 ? 2 : due)));
		time = time_used();
		lead -= 3 * (time - between);
	}
	return 0;
}
