/* Work that is measured in CPU time, so that its share is known on a host of any speed. */
#ifndef BUSY_H
#define BUSY_H

#include "../workloads/workload.h"

#include <time.h>

static inline uint64_t nanoseconds_used(void)
{
	struct timespec used;

	require(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0, "clock_gettime");
	return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

/* The time goes to the caller. Reading the clock takes under 1% of it. */
static inline __attribute__((always_inline)) void stay_busy(unsigned long milliseconds)
{
	uint64_t end = nanoseconds_used() + milliseconds * UINT64_C(1000000);

	while (nanoseconds_used() < end)
		spin(200000);
}

#endif
