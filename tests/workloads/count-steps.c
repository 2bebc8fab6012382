/* count-steps EVENTS STEP...: run-steps between two calls of pmu_read. Answers as
 * `pmu stat --json --strict` would, with an error of the library as a count withheld. */
#include "steps.h"

#define PMU_IMPLEMENTATION
#include "pmu.h"

int main(int argc, char **argv)
{
	static struct pmu_counters counters;
	uint64_t before[PMU_MAX_COUNTERS] = { 0 }, after[PMU_MAX_COUNTERS] = { 0 };
	bool marked = false;

	usage_unless(argc > 2, "EVENTS STEP...");
	if (pmu_open(&counters, argv[1]) != 0 || pmu_read(&counters, before) != 0) {
		fprintf(stderr, "%s\n", counters.message);
		return 125;
	}
	run_steps(argv + 2);
	int error = pmu_read(&counters, after);

	if (error)
		fprintf(stderr, "%s\n", counters.message);
	for (int each = 0; each < counters.count; each++) {
		bool exact = counters.counter[each].status == PMU_EXACT;

		printf("{\"event\" : \"%s\", ", counters.counter[each].name);
		if (error)
			puts("\"count\" : null, \"status\" : \"not-counted\"}");
		else
			printf("\"count\" : %llu, \"status\" : \"%s\"}\n",
			       (unsigned long long)(after[each] - before[each]),
			       exact ? "exact" : "inexact");
		marked |= error || !exact;
	}
	pmu_close(&counters);
	return marked ? 124 : 0;
}
