/* faked CASE EVENTS [SIZE]: sets under the fake kernel. The tolerance is for the program's own page
 * faults and looks at a counter; the errors in question are a million or more. */
#include "check.h"

#include "../fake/fake.h"

enum { TOLERANCE = 10000 };

static struct pmu_counters set;

static void check_all(uint64_t wanted)
{
	uint64_t values[PMU_MAX_COUNTERS];

	CHECK(pmu_read(&set, values) == 0);
	for (int i = 0; i < set.count; i++)
		CHECK_NEAR(values[i], wanted, TOLERANCE);
}

/* Wraps a counter of SIZE bits several times, and says how it was read. */
static void wrap(void)
{
	uint64_t step = ((uint64_t)1 << (size - 4)) + 1234567;

	open_set(&set, events, false);
	fake_reads = fake_rdpmcs = fake_races = 0;
	for (uint64_t steps = 0; steps < 50; steps++) {
		check_all(steps * step);
		fake_retire(step);
	}
	printf("%s%s%s\n", fake_rdpmcs ? "rdpmc" : "", fake_reads ? "read" : "",
	       fake_races ? " raced" : "");
	CHECK(!set.counter[0].slow == !fake_reads);
	CHECK(pmu_reset(&set) == 0);
	check_all(0);
	fake_retire(step);
	check_all(step);
}

/* Prints each counter, in millions, after 100 million events. SIZE asks for multiplexing. */
static void total(void)
{
	uint64_t values[PMU_MAX_COUNTERS];

	open_set(&set, events, size);
	fake_retire(100000000);
	/* Parts start microseconds apart, which must be small beside the time that is scaled. */
	spin(size ? 200000000 : 1);
	CHECK(pmu_read(&set, values) == 0);
	for (int i = 0; i < set.count; i++)
		printf("%" PRIu64 "%s%c", (values[i] + 500000) / 1000000,
		       set.counter[i].status == PMU_SCALED      ? "~"
		       : set.counter[i].status == PMU_USER_ONLY ? ":u"
		                                                : "",
		       i + 1 < set.count ? ' ' : '\n');
}

static void formatted(void)
{
	struct pmu_region region = PMU_REGION("all");
	char text[512];

	open_set(&set, events, size);
	pmu_region_begin(&set, &region);
	fake_retire(100000000);
	pmu_region_end(&set, &region);
	pmu_region_format(text, sizeof text, PMU_TABLE, &set, &region, 1);
	fputs(text, stdout);
}

/* EVENTS is instructions on one kind of core. */
static void one_kind(void)
{
	struct pmu_region regions[2] = { 0 };

	for (int i = 0; i < 2; i++) {
		open_set(&set, i ? events : "instructions", false);
		CHECK(pmu_region_begin(&set, &regions[i]) == 0 &&
		      pmu_region_end(&set, &regions[i]) == 0);
		pmu_close(&set);
	}
	CHECK(pmu_region_merge(&regions[0], &regions[1]) == PMU_BAD_ARGUMENT);
}

static void losing(void)
{
	uint64_t values[PMU_MAX_COUNTERS];
	struct pmu_region region = { 0 };

	open_set(&set, events, false);
	CHECK(pmu_region_begin(&set, &region) == 0);
	fake_hold(5);
	CHECK(pmu_region_end(&set, &region) == PMU_LOST && region.calls == 0);
	fake_hold(0);
	CHECK(pmu_stop(&set) == 0 && pmu_start(&set) == PMU_LOST);
	CHECK(pmu_read(&set, values) == PMU_LOST);
	for (int i = 0; i < set.count; i++)
		CHECK(set.counter[i].status == PMU_NOT_COUNTED);
}

static void be_refused(void)
{
	uint64_t values[PMU_MAX_COUNTERS];
	unsigned long before = fake_rdpmcs;

	CHECK(pmu_read(&set, values) == PMU_WRONG_THREAD && fake_rdpmcs == before);
}

static void *be_refused_in_thread(void *unused)
{
	be_refused();
	return unused;
}

static void strangers(void)
{
	open_set(&set, events, false);
	run_threads(1, be_refused_in_thread);
	run_in_child(be_refused);
	check_all(0);
}

/* Prints the precision at which the event opens for sampling. */
static int open_precisely(struct pmu__event *event, void *context)
{
	struct pmu__parser *parser = context;
	struct pmu__request request = { { .sample_period = 100000 }, 0, -1, -1, 0 };
	int fd = pmu__open(parser->machine, event, 0, &request, parser->message);

	if (fd < 0)
		return fd;
	print(request.attr.flags / PMU__PRECISE_IP & 3);
	return close(fd);
}

static void precision(void)
{
	struct pmu__machine machine = { 0 };
	struct pmu__parser parser = { .machine = &machine,
		                      .take = open_precisely,
		                      .context = &parser,
		                      .message = set.message };

	if (pmu__parse(&parser, events) != 0) {
		fprintf(stderr, "%s\n", set.message);
		exit(3);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		{ "wrap", wrap },           { "total", total },         { "losing", losing },
		{ "one-kind", one_kind },   { "formatted", formatted }, { "precision", precision },
		{ "strangers", strangers },
	};

	(void)argc;
	return RUN_CASE(cases, argv);
}
