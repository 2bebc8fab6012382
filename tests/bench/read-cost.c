/* Prints the instructions that one pmu_read takes for one counter and for two, and one read(2). */
#define PMU_IMPLEMENTATION
#include "pmu.h"

int main(void)
{
	static struct pmu_counters counters;
	uint64_t before[2], after[2];
	struct pmu__count first, second;

	for (int two = 0; two < 2; two++) {
		if (pmu_open(&counters, two ? "instructions,instructions" : "instructions") != 0)
			return 1;
		pmu_read(&counters, before);
		pmu_read(&counters, after);
		printf("%llu ", (unsigned long long)(after[0] - before[0]));
		pmu__count_read(counters.counter[0].pmu__fds[0], &first);
		pmu__count_read(counters.counter[0].pmu__fds[0], &second);
		pmu_close(&counters);
	}
	printf("%llu\n", (unsigned long long)(second.raw - first.raw));
	return 0;
}
