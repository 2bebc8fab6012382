/* What the programs that test pmu.h share. Each runs the case that its first argument names. A case
 * prints a figure for the script to judge, or fails on a CHECK. */
#ifndef CHECK_H
#define CHECK_H

#include "../workloads/workload.h"

#define PMU_IMPLEMENTATION
#include "pmu.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CHECK_NEAR(got, wanted, slack) check_near(got, wanted, slack, #got, __LINE__)
#define RUN_CASE(cases, argv) run_case(cases, sizeof cases / sizeof *cases, argv)

static inline void check(bool holds, const char *text, int line)
{
	if (holds)
		return;
	fprintf(stderr, "line %d: %s\n", line, text);
	exit(1);
}

static inline void check_near(uint64_t got, uint64_t wanted, uint64_t slack, const char *text,
                              int line)
{
	if (got - wanted + slack <= 2 * slack)
		return;
	fprintf(stderr, "line %d: %s is %" PRIu64 ", wanted %" PRIu64 " +- %" PRIu64 "\n", line,
	        text, got, wanted, slack);
	exit(1);
}

static inline void print(uint64_t figure)
{
	printf("%" PRIu64 "\n", figure);
}

static inline void open_set(struct pmu_counters *counters, const char *events, bool multiplex)
{
	struct pmu_options options = { .multiplex = multiplex };
	int error = pmu_open_with(counters, events, &options);

	if (!error)
		return;
	fprintf(stderr, "%s (fit %d): %s\n", pmu_strerror(error), counters->fit, counters->message);
	exit(3);
}

/* The first counter's value. */
static inline uint64_t read_set(struct pmu_counters *counters)
{
	uint64_t values[PMU_MAX_COUNTERS];

	CHECK(pmu_read(counters, values) == 0);
	return values[0];
}

/* Takes that many page faults, in a page of its own. */
PROFILED __attribute__((no_sanitize("address", "thread"), unused)) static void fault(uint64_t count)
{
	size_t size = (size_t)getpagesize();
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(page != MAP_FAILED, "mmap");
	while (count--) {
		*(volatile char *)page = 1;
		madvise(page, size, MADV_DONTNEED);
	}
	munmap(page, size);
}

/* The arguments after the case's name: its events, then a size and a tolerance. */
static const char *events;
static uint64_t size, slack;
static bool counts_faults;

/* Makes that many of the events happen: page faults, or else instructions. */
static inline void work(uint64_t count)
{
	if (counts_faults)
		fault(count);
	else
		spin((unsigned long)(count / 2));
}

static inline void move_to(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

static inline void run_threads(size_t count, void *(*body)(void *number))
{
	pthread_t threads[16];

	for (size_t i = 0; i < count; i++)
		CHECK(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
	for (size_t i = 0; i < count; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}

static inline void run_in_child(void (*body)(void))
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		body();
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

struct test_case {
	const char *name;
	void (*run)(void);
};

static inline int run_case(const struct test_case *cases, size_t count, char **argv)
{
	usage_unless(argv[1] && argv[2], "CASE EVENTS [SIZE [SLACK]]");
	events = argv[2];
	counts_faults = strstr(events, "faults");
	size = argv[3] ? number(argv[3]) : 0;
	slack = argv[3] && argv[4] ? number(argv[4]) : 0;
	for (size_t i = 0; i < count; i++) {
		if (strcmp(cases[i].name, argv[1]) == 0) {
			cases[i].run();
			return 0;
		}
	}
	usage_unless(false, "KNOWN-CASE ...");
	return 2;
}

#endif
