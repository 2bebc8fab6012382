/* threads all EVENT: uses the whole API from 16 threads at once, for ThreadSanitizer to watch. */
#include "check.h"

static struct pmu_counters shared;

static void on_sample(uint64_t address, void *calls)
{
	*(volatile uint64_t *)calls += address != 0;
}

static void *use_everything(void *number)
{
	uint64_t calls = 0, values[PMU_MAX_COUNTERS];
	struct pmu_sampling how = { 10, (uintptr_t)number % 2 ? SIGPROF : 0, on_sample, &calls,
		                    NULL };
	struct pmu_region region = { 0 };
	struct pmu_sampler sampler;
	struct pmu_counters own;

	open_set(&own, events, false);
	CHECK(pmu_sampler_open(&sampler, events, &how) == 0);
	for (int round = 0; round < 10; round++) {
		CHECK(pmu_region_begin(&own, &region) == 0);
		work(100);
		CHECK(pmu_region_end(&own, &region) == 0);
		CHECK(pmu_sampler_drain(&sampler) == 0 && pmu_reset(&own) == 0);
		CHECK(pmu_read(&shared, values) == (number ? PMU_WRONG_THREAD : 0));
	}
	CHECK(pmu_sampler_close(&sampler) == 0 && calls >= 100 && region.total[0] >= 1000);
	pmu_close(&own);
	return NULL;
}

/* Thread 0 is the main one, which owns the shared set. */
static void all(void)
{
	pthread_t threads[16];

	open_set(&shared, events, false);
	for (size_t i = 1; i < 16; i++)
		CHECK(pthread_create(&threads[i], NULL, use_everything, (void *)i) == 0);
	use_everything(NULL);
	for (size_t i = 1; i < 16; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { { "all", all } };

	(void)argc;
	return RUN_CASE(cases, argv);
}
