/* A program written against pmu.h of release a234d9f. It uses each public function and field, and
 * prints what they gave for work of known size. */
#define PMU_IMPLEMENTATION
#include "pmu.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (void)(puts("not so: " #condition), exit(1)))

static void touch(size_t pages)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	volatile char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE,
	                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	madvise((void *)memory, pages * page, MADV_NOHUGEPAGE);
	for (size_t each = 0; each < pages; each++)
		memory[each * page] = 1;
	munmap((void *)memory, pages * page);
}

/* The program's own code and stack take a few faults as well. */
static unsigned thousands(uint64_t faults)
{
	return faults % 1000 < 100 ? (unsigned)(faults / 1000) : 0;
}

static void on_sample(uint64_t address, void *calls)
{
	*(uint64_t *)calls += address != 0;
}

int main(void)
{
	static struct pmu_counters counters;
	static struct pmu_region region;
	static struct pmu_sampler sampler;
	uint64_t values[PMU_MAX_COUNTERS], calls = 0;
	/* By position, so that a field put ahead of these is noticed. */
	struct pmu_options options = { false, NULL };
	struct pmu_sampling how = { 100, 0, on_sample, &calls, NULL };

	CHECK(!options.multiplex && !options.table && !how.table);
	CHECK(how.period == 100 && !how.signal && how.callback && how.context == &calls);
	CHECK(pmu_open(&counters, "nonsense") == PMU_BAD_EVENT && counters.message[0]);
	CHECK(!counters.fit && pmu_strerror(PMU_BAD_EVENT)[0]);
	pmu_close(&counters);

	CHECK(!pmu_open_with(&counters, "page-faults:u,dummy:u", &options) && counters.count == 2);
	touch(5000);
	CHECK(!pmu_reset(&counters));
	touch(1000);
	CHECK(!pmu_stop(&counters));
	touch(4000);
	CHECK(!pmu_start(&counters));
	touch(2000);
	CHECK(!pmu_read(&counters, values) && !values[1]);
	CHECK(counters.counter[0].status == PMU_EXACT && counters.counter[0].slow);
	printf("%s %u\n", counters.counter[0].name, thousands(values[0]));

	CHECK(pmu_region_end(&counters, &region) == PMU_BAD_ARGUMENT);
	for (size_t pages = 1000; pages <= 3000; pages += 1000) {
		CHECK(!pmu_region_begin(&counters, &region));
		touch(pages);
		CHECK(!pmu_region_end(&counters, &region));
	}
	printf("region %u %u %u %u\n", (unsigned)region.calls, thousands(region.total[0]),
	       thousands(region.min[0]), thousands(region.max[0]));
	pmu_close(&counters);

	CHECK(!pmu_sampler_open(&sampler, "page-faults:u", &how));
	touch(2000);
	CHECK(!pmu_sampler_drain(&sampler) && !pmu_sampler_close(&sampler));
	CHECK(sampler.status == PMU_EXACT && !sampler.lost && !sampler.throttled);
	CHECK(sampler.delivered == calls && sizeof sampler.message == PMU_MESSAGE_SIZE);
	printf("sampler %u %u\n", thousands(sampler.counted), (unsigned)calls);

	CHECK(!pmu_control(true));
	touch(7000);
	CHECK(!pmu_control(false));
	return 0;
}
