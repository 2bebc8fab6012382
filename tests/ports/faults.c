/* faults: touches 1,000 pages, and prints the page faults that pmu.h counted meanwhile. */
#define PMU_IMPLEMENTATION
#include "pmu.h"

#include <stdio.h>

enum { PAGES = 1000, PAGE_BYTES = 4096 };

static volatile char pages[PAGES][PAGE_BYTES];

int main(void)
{
	struct pmu_counters counters;
	uint64_t before, after;
	int error = pmu_open(&counters, "page-faults:u");

	if (!error) {
		prctl(41 /* PR_SET_THP_DISABLE */, 1L, 0L, 0L, 0L);
		error = pmu_read(&counters, &before);
	}
	for (int i = 0; i < PAGES; i++)
		pages[i][0] = 1;
	if (error || pmu_read(&counters, &after) != 0) {
		fprintf(stderr, "%s\n", counters.message);
		return 1;
	}
	printf("%llu\n", (unsigned long long)(after - before));
	pmu_close(&counters);
	return 0;
}
