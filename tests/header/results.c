/* results CASE EVENTS [SIZE]: scopes, merging and formatting. Most cases print regions for the
 * script to judge: as JSON, or with TABLE in the environment, as a table. */
#include "check.h"

static struct pmu_counters set;
static struct pmu_region of_thread[4];

static void show(const struct pmu_region *regions, size_t count)
{
	enum pmu_format format = getenv("TABLE") ? PMU_TABLE : PMU_JSON;
	char whole[4096], cut[sizeof whole + 1];
	int length = pmu_region_format(whole, sizeof whole, format, &set, regions, count);

	CHECK(length == (int)strlen(whole));
	CHECK(pmu_region_format(NULL, 0, format, &set, regions, count) == length);
	/* On both sides of each line's end, a buffer gets all the lines that fit, and no more. */
	size_t kept = 0;
	for (size_t room = 1; room <= (size_t)length + 1; room++) {
		if (room > 1 && whole[room - 2] == '\n')
			kept = room - 1;
		else if (room > 1 && whole[room - 1] != '\n')
			continue;
		memset(cut, '#', sizeof cut);
		CHECK(pmu_region_format(cut, room, format, &set, regions, count) == length);
		CHECK(cut[room] == '#' && strlen(cut) == kept && memcmp(cut, whole, kept) == 0);
	}
	fputs(whole, stdout);
}

static int call(struct pmu_counters *counters, struct pmu_region *region, uint64_t amount)
{
	PMU_SCOPE(counters, region);

	work(amount);
	return 0;
}

/* Thread N makes calls of N + 1 and N + 2 times SIZE. Its set is gone before the merge. */
static void *measure(void *number)
{
	size_t n = (size_t)number;
	struct pmu_counters own;

	open_set(&own, events, false);
	of_thread[n].name = "work";
	call(&own, &of_thread[n], (n + 1) * size);
	call(&own, &of_thread[n], (n + 2) * size);
	pmu_close(&own);
	return NULL;
}

static void merged(void)
{
	struct pmu_region all = { 0 }, unused = { 0 };

	open_set(&set, events, false);
	run_threads(4, measure);
	CHECK(pmu_region_merge(&all, &unused) == 0);
	/* Neither the least nor the greatest comes first or last. */
	for (const char *n = "1032"; *n; n++)
		CHECK(pmu_region_merge(&all, &of_thread[*n - '0']) == 0);
	CHECK(pmu_region_merge(&all, &unused) == 0);
	CHECK(pmu_region_merge(&all, &all) == PMU_BAD_ARGUMENT);
	pmu_close(&set);
	show(&all, 1);
}

static void *intrude(void *unused)
{
	call(&set, &of_thread[0], 0);
	return unused;
}

/* Each region is named for what goes wrong with it. */
static void statuses(void)
{
	struct pmu_region regions[] = { PMU_REGION("healthy"),  PMU_REGION("unused"),
		                        PMU_REGION("open"),     PMU_REGION("failed"),
		                        PMU_REGION("foreign"),  PMU_REGION("blended"),
		                        PMU_REGION("refused"),  PMU_REGION("heir"),
		                        PMU_REGION("contended") };
	struct pmu_counters other, closed;
	char text[8] = "stale";

	CHECK(pmu_open(&closed, "cs,no-such-event") != 0);
	CHECK(pmu_region_format(text, sizeof text, PMU_TABLE, &closed, regions, 1) ==
	              PMU_BAD_ARGUMENT &&
	      !*text);
	open_set(&set, events, false);
	open_set(&other, "software/config=1,name=page-faults/u", false);
	for (const char *n = "02356"; *n; n++)
		call(&set, &regions[*n - '0'], 0);
	pmu_region_begin(&set, &regions[2]);
	call(&closed, &regions[3], 0);
	call(&other, &regions[4], 0);
	call(&other, &regions[5], 0);
	call(&set, &regions[5], 0);
	CHECK(pmu_region_merge(&regions[6], &regions[4]) == PMU_BAD_ARGUMENT);
	CHECK(pmu_region_merge(&regions[6], &regions[5]) == PMU_BAD_ARGUMENT);
	CHECK(pmu_region_merge(&regions[7], &regions[2]) == 0);
	CHECK(pmu_region_merge(&regions[7], &regions[3]) == 0);
	{
		PMU_SCOPE(&set, &of_thread[0]);
		run_threads(1, intrude);
	}
	CHECK(pmu_region_merge(&regions[8], &of_thread[0]) == 0);
	show(regions, sizeof regions / sizeof *regions);
}

/* Takes the name from NAME, and figures that test the rounding and the widths. */
static void named(void)
{
	struct pmu_region regions[] = { PMU_REGION(getenv("NAME")), PMU_REGION(NULL) };

	open_set(&set, events, false);
	call(&set, &regions[0], 0);
	regions[1] = regions[0];
	regions[1].name = NULL;
	regions[0].calls = 1000;
	regions[0].total[0] = 1999;
	regions[0].min[0] = 1;
	regions[0].max[0] = 2;
	regions[1].total[0] = regions[1].min[0] = regions[1].max[0] = UINT64_MAX;
	show(regions, 2);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { { "merged", merged },
		                                  { "statuses", statuses },
		                                  { "named", named } };

	(void)argc;
	return RUN_CASE(cases, argv);
}
