/* counting CASE EVENTS [SIZE [SLACK]]: sets and regions, on a real kernel. */
#include "check.h"

#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <sys/time.h>

static struct pmu_counters set;

static void describe(void)
{
	static const char *const statuses[] = { "exact",       "scaled",   "user-only",
		                                "not-counted", "unproven", "all-modes" };

	open_set(&set, events, false);
	read_set(&set);
	for (int i = 0; i < set.count; i++)
		printf("%s %s %s\n", set.counter[i].name, statuses[set.counter[i].status],
		       set.counter[i].slow ? set.counter[i].slow : "fast");
	pmu_close(&set);
}

static uint64_t measure_work(struct pmu_counters *counters, uint64_t amount)
{
	uint64_t before = read_set(counters);

	work(amount);
	return read_set(counters) - before;
}

static void difference(void)
{
	open_set(&set, events, false);
	print(measure_work(&set, size));
}

/* Any system call but exit_group kills the child. */
static void read_under_filter(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
	};
	struct sock_fprog program = { .len = sizeof filter / sizeof *filter, .filter = filter };

	open_set(&set, events, false);
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
	CHECK(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program) == 0);
	CHECK_NEAR(measure_work(&set, size), size, slack);
}

static void no_system_call(void)
{
	run_in_child(read_under_filter);
}

/* From one read to the next is one whole call, with its arguments. */
static void cost(void)
{
	uint64_t first[PMU_MAX_COUNTERS], second[PMU_MAX_COUNTERS], least = UINT64_MAX;

	open_set(&set, events, false);
	for (int round = 0; round < 8; round++) {
		pmu_read(&set, first);
		pmu_read(&set, second);
		if (second[0] - first[0] < least)
			least = second[0] - first[0];
	}
	print(least);
}

/* Chosen when compiling, as a branch would be counted. The boards' script defines NOPS. */
#ifdef NOPS
#define TEN(text) text text text text text text text text text text
#define THOUSAND() __asm__ volatile(TEN(TEN(TEN("nop\n"))))
#else
#define THOUSAND() fault(1000)
#endif

static void check_region(const struct pmu_region *region, uint64_t calls, uint64_t each,
                         uint64_t tolerance)
{
	CHECK(region->calls == calls);
	for (int i = 0; i < set.count; i++) {
		CHECK_NEAR(region->min[i], each, tolerance);
		CHECK(region->max[i] >= region->min[i]);
		/* The first call may fault code in. */
		CHECK_NEAR(region->total[i], calls * each, calls * tolerance + slack);
	}
}

static void regions(void)
{
	static struct pmu_region empty, thousand, outer, inner;

	open_set(&set, events, false);
	for (int round = 0; round < 10; round++) {
		pmu_region_begin(&set, &empty);
		pmu_region_end(&set, &empty);
		pmu_region_begin(&set, &thousand);
		THOUSAND();
		pmu_region_end(&set, &thousand);
		pmu_region_begin(&set, &outer);
		THOUSAND();
		pmu_region_begin(&set, &inner);
		THOUSAND();
		pmu_region_end(&set, &inner);
		pmu_region_end(&set, &outer);
	}
	check_region(&empty, 10, 0, size);
	check_region(&thousand, 10, 1000, size);
	check_region(&inner, 10, 1000, size);
	check_region(&outer, 10, 2000, 2 * size);
	CHECK(pmu_region_end(&set, &empty) == PMU_BAD_ARGUMENT && empty.calls == 10);
}

/* The inner regions were never counted, so their cost must not be taken off the outer one. */
static void paused_region(void)
{
	static struct pmu_region outer, inner;

	open_set(&set, events, false);
	CHECK(pmu_region_begin(&set, &outer) == 0);
	work(size);
	CHECK(pmu_stop(&set) == 0);
	for (int call = 0; call < 5000; call++) {
		pmu_region_begin(&set, &inner);
		pmu_region_end(&set, &inner);
	}
	work(size);
	CHECK(pmu_start(&set) == 0 && pmu_region_end(&set, &outer) == 0 && outer.calls == 1);
	print(outer.total[0]);
}

static void *nothing(void *unused)
{
	return unused;
}

/* Prints the cost of an empty region, after a thread was born to a program that had none. */
static void after_thread(void)
{
	static struct pmu_region empty;

	open_set(&set, events, false);
	run_threads(1, nothing);
	for (int round = 0; round < 10; round++) {
		pmu_region_begin(&set, &empty);
		pmu_region_end(&set, &empty);
	}
	CHECK(empty.calls == 10);
	print(empty.min[0]);
}

static void recursion(void)
{
	static struct pmu_region region;

	open_set(&set, events, false);
	for (int round = 0; round < 10; round++) {
		pmu_region_begin(&set, &region);
		THOUSAND();
		pmu_region_begin(&set, &region);
		THOUSAND();
		pmu_region_end(&set, &region);
		THOUSAND();
		pmu_region_end(&set, &region);
	}
	check_region(&region, 10, 3000, size);
}

static void skipped_end(void)
{
	static struct pmu_region region;

	open_set(&set, events, false);
	for (int call = 0; call < 100; call++) {
		CHECK(region.depth == (call > 10));
		CHECK(pmu_region_begin(&set, &region) == 0);
		CHECK(call == 10 || pmu_region_end(&set, &region) == 0);
	}
	CHECK(region.depth == 1 && region.calls == 10);
}

static struct pmu_region common;

static void *be_kept_out(void *unused)
{
	struct pmu_counters own;

	open_set(&own, events, false);
	CHECK(pmu_region_begin(&own, &common) == PMU_WRONG_THREAD);
	CHECK(strstr(own.message, "another thread is inside"));
	CHECK(pmu_region_end(&own, &common) == PMU_WRONG_THREAD);
	pmu_close(&own);
	return unused;
}

static void shared_region(void)
{
	open_set(&set, events, false);
	run_threads(1, nothing); /* so that the next thread costs this one little */
	CHECK(pmu_region_begin(&set, &common) == 0);
	work(size);
	run_threads(1, be_kept_out);
	CHECK(pmu_region_end(&set, &common) == 0 && common.calls == 1 && common.depth == 0);
	CHECK_NEAR(common.total[0], size, slack);
}

static uint64_t accepted;

static void *contend(void *unused)
{
	struct pmu_counters own;

	open_set(&own, events, false);
	for (int call = 0; call < 2000; call++) {
		int begun = pmu_region_begin(&own, &common);

		sched_yield();
		int ended = pmu_region_end(&own, &common);
		CHECK(!begun == !ended);
		__atomic_fetch_add(&accepted, !ended, __ATOMIC_RELAXED);
	}
	pmu_close(&own);
	return unused;
}

static void contended_region(void)
{
	run_threads(4, contend);
	CHECK(common.calls == accepted && accepted > 0 && common.depth == 0);
}

/* SIZE instructions on CPU 0, which has a PMU, and then on CPU 2, which has none. */
static void stray(void)
{
	uint64_t values[PMU_MAX_COUNTERS];
	struct pmu_region region = { 0 };

	move_to(0);
	open_set(&set, events, false);
	move_to(1);
	CHECK_NEAR(measure_work(&set, size), size, slack);
	CHECK(pmu_region_begin(&set, &region) == 0);
	move_to(2);
	work(size);
	move_to(0);
	CHECK(pmu_region_end(&set, &region) == PMU_LOST && region.calls == 0);
	CHECK(pmu_read(&set, values) == PMU_LOST && strstr(set.message, "CPU that has no PMU"));
	for (int i = 0; i < set.count; i++)
		CHECK(set.counter[i].status == PMU_NOT_COUNTED);
	CHECK(pmu_reset(&set) == 0);
	CHECK_NEAR(measure_work(&set, size), size, slack);
}

/* SIZE instructions on each cluster of big.LITTLE. */
static void clusters(void)
{
	move_to(0);
	open_set(&set, events, false);
	work(size);
	move_to(2);
	work(size);
	CHECK_NEAR(read_set(&set), 2 * size, slack);
}

/* Prints how many events a sleep of SIZE milliseconds, one at a time, brings. */
static void sleeps(void)
{
	open_set(&set, events, false);
	for (uint64_t i = 0; i < size; i++)
		usleep(1000);
	print(read_set(&set));
}

static void extremes(void)
{
	static const uint64_t multiples[] = { 2, 3, 1, 2 };
	static struct pmu_region region;

	open_set(&set, events, false);
	for (size_t i = 0; i < 4; i++) {
		CHECK(pmu_region_begin(&set, &region) == 0);
		work(multiples[i] * size);
		CHECK(pmu_region_end(&set, &region) == 0);
	}
	CHECK_NEAR(region.min[0], size, slack);
	CHECK_NEAR(region.max[0], 3 * size, slack);
	CHECK_NEAR(region.total[0], 8 * size, 4 * slack);
}

static void start_stop_reset(void)
{
	open_set(&set, events, false);
	CHECK_NEAR(read_set(&set), 0, slack);
	work(size);
	CHECK(pmu_stop(&set) == 0);
	uint64_t stopped = read_set(&set);
	CHECK_NEAR(stopped, size, slack);
	work(size);
	CHECK(read_set(&set) == stopped);
	CHECK(pmu_start(&set) == 0);
	work(size);
	CHECK_NEAR(read_set(&set), 2 * size, slack);

	CHECK(pmu_reset(&set) == 0);
	CHECK_NEAR(read_set(&set), 0, slack);
	work(size);
	usleep(1000);
	CHECK_NEAR(read_set(&set), size, slack);

	CHECK(pmu_stop(&set) == 0 && pmu_reset(&set) == 0);
	work(size);
	CHECK(read_set(&set) == 0);
}

/* Every read is checked, so that one which is off by a wrap cannot hide. */
static void long_count(void)
{
	enum { TURNS = 1 << 14, EACH_TURN = 1002 };
	const uint64_t step = TURNS * EACH_TURN;

	open_set(&set, events, false);
	for (uint64_t done = step; done - step < size; done += step) {
		/* An emulator runs a nop far faster than it does a branch. */
#pragma GCC unroll 1
		for (unsigned turns = TURNS; turns; turns--)
			THOUSAND();
		CHECK_NEAR(read_set(&set), done, slack);
	}
}

static pthread_barrier_t together;

static void *count_own_work(void *number)
{
	uint64_t amount = size * ((uintptr_t)number + 1);
	struct pmu_counters own;

	open_set(&own, events, false);
	pthread_barrier_wait(&together);
	uint64_t before = read_set(&own);
	for (int round = 0; round < 4; round++) {
		work(amount / 4);
		sched_yield();
	}
	CHECK_NEAR(read_set(&own) - before, amount, slack);
	pmu_close(&own);
	return NULL;
}

static void threads(void)
{
	pthread_barrier_init(&together, NULL, 16);
	run_threads(16, count_own_work);
}

/* An emulated CPU's counters also count what the other CPU runs. So the threads take turns, and
 * each moves to the other CPU between its turns. */
static void *count_in_turns(void *number)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
	uint64_t amount = size * ((uintptr_t)number + 1), least = UINT64_MAX;
	struct pmu_counters own;

	open_set(&own, events, false);
	CHECK(!own.counter[0].slow);
	pthread_barrier_wait(&together);
	for (uintptr_t round = 0; round < 8; round++) {
		pthread_mutex_lock(&turn);
		uint64_t before = read_set(&own);
		work(amount / 2);
		move_to(sched_getcpu() == 0);
		work(amount / 2);
		uint64_t counted = read_set(&own) - before;
		pthread_mutex_unlock(&turn);
		least = counted < least ? counted : least;
	}
	CHECK_NEAR(least, amount, slack);
	pmu_close(&own);
	return NULL;
}

static void migrating_threads(void)
{
	pthread_barrier_init(&together, NULL, 16);
	run_threads(16, count_in_turns);
}

static void be_refused(void)
{
	struct pmu_region region = { 0 };
	uint64_t values[PMU_MAX_COUNTERS];

	CHECK(pmu_read(&set, values) == PMU_WRONG_THREAD);
	CHECK(pmu_stop(&set) == PMU_WRONG_THREAD && pmu_start(&set) == PMU_WRONG_THREAD);
	CHECK(pmu_reset(&set) == PMU_WRONG_THREAD);
	CHECK(pmu_region_begin(&set, &region) == PMU_WRONG_THREAD);
	CHECK(pmu_region_end(&set, &region) == PMU_WRONG_THREAD && region.calls == 0);
}

static void *be_refused_in_thread(void *unused)
{
	be_refused();
	return unused;
}

static void be_refused_then_open(void)
{
	be_refused();
	pmu_close(&set);
	open_set(&set, events, false);
	CHECK_NEAR(measure_work(&set, size), size, slack);
}

static void *open_in_thread(void *unused)
{
	open_set(&set, events, false);
	return unused;
}

static void strangers(void)
{
	be_refused(); /* still all zeros */
	open_set(&set, events, false);
	run_threads(1, be_refused_in_thread);
	run_in_child(be_refused_then_open);
	CHECK_NEAR(measure_work(&set, size), size, slack);
	pmu_close(&set);
	pmu_close(&set);
	be_refused();

	/* The second thread is likely to get the first one's stack, and so its thread pointer. */
	run_threads(1, open_in_thread);
	run_threads(1, be_refused_in_thread);
	pmu_close(&set);
}

static volatile uint64_t seen_in_handler;
static volatile sig_atomic_t handled;

static void read_in_handler(int number)
{
	(void)number;
	seen_in_handler = read_set(&set);
	handled++;
}

static void signal_handler(void)
{
	struct itimerval often = { { 0, 200 }, { 0, 200 } };
	uint64_t last = 0;

	open_set(&set, events, false);
	CHECK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = read_in_handler }, NULL) == 0);
	CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
	while (handled < 200) {
		uint64_t seen = seen_in_handler;

		errno = EDOM;
		uint64_t value = read_set(&set);
		CHECK(errno == EDOM && value >= last && value >= seen);
		last = value;
	}
	CHECK(seen_in_handler > 0);
	signal(SIGALRM, SIG_IGN);
}

static void multiplexing(void)
{
	uint64_t values[PMU_MAX_COUNTERS];
	struct pmu_region region = { 0 };

	open_set(&set, events, true);
	CHECK(pmu_read(&set, values) == PMU_LOST && strstr(set.message, "no turn"));
	work(size);
	CHECK(pmu_read(&set, values) == 0);
	for (int i = 0; i < set.count; i++) {
		CHECK(set.counter[i].status == PMU_SCALED);
		CHECK_NEAR(values[i], size, slack);
	}
	pmu_region_begin(&set, &region);
	CHECK(pmu_region_end(&set, &region) == PMU_BAD_ARGUMENT);
}

/* SIZE pinned events of CPU 0 outrank the set for a while. */
static void losing(void)
{
	struct perf_event_attr attr = { .size = sizeof attr,
		                        .config = PERF_COUNT_HW_INSTRUCTIONS,
		                        .pinned = 1 };
	uint64_t values[PMU_MAX_COUNTERS];
	long rivals[PMU_MAX_COUNTERS];

	open_set(&set, events, false);
	for (size_t i = 0; i < size; i++)
		CHECK((rivals[i] = syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0)) >= 0);
	CHECK(pmu_read(&set, values) == PMU_LOST && strstr(set.message, "took its counter"));
	for (int i = 0; i < set.count; i++)
		CHECK(set.counter[i].status == PMU_NOT_COUNTED);
	for (size_t i = 0; i < size; i++)
		close((int)rivals[i]);
	CHECK(pmu_start(&set) == PMU_LOST && pmu_reset(&set) == PMU_LOST);
	CHECK(pmu_read(&set, values) == PMU_LOST);
	pmu_close(&set);
	open_set(&set, events, false);
	CHECK(read_set(&set) > 0);
}

static size_t count_lines(const char *path)
{
	FILE *file = fopen(path, "r");
	size_t lines = 0;

	CHECK(file != NULL);
	for (int letter; (letter = getc(file)) != EOF;)
		lines += letter == '\n';
	fclose(file);
	return lines;
}

/* After opens that succeed and that fail halfway, no descriptor or mapping is left. */
static void leaks(void)
{
	size_t mappings = count_lines("/proc/self/maps");
	int free_fd = dup(0);
	char bad[256];

	close(free_fd);
	snprintf(bad, sizeof bad, "%s,no-such-event", events);
	for (int round = 0; round < 50; round++) {
		open_set(&set, events, false);
		CHECK(fcntl(free_fd, F_GETFD) == FD_CLOEXEC);
		pmu_close(&set);
		CHECK(pmu_open(&set, bad) == PMU_BAD_EVENT);
	}
	CHECK(dup(0) == free_fd && dup(0) == free_fd + 1);
	CHECK_NEAR(count_lines("/proc/self/maps"), mappings, 20);
}

/* Plays the part of `pmu stat --control`, with the acknowledgement sent ahead. */
static char heard[64];

/* Stands in for pmu: keeps two requests, and answers each on the socket that came with it. */
static void *answer_twice(void *channel)
{
	for (int turn = 0; turn < 2; turn++) {
		union {
			struct cmsghdr header;
			char room[CMSG_SPACE(sizeof(int))];
		} rights;
		struct iovec bytes = { heard + strlen(heard), 16 };
		struct msghdr message = { .msg_iov = &bytes,
			                  .msg_iovlen = 1,
			                  .msg_control = &rights,
			                  .msg_controllen = sizeof rights };
		int reply;

		CHECK(recvmsg(*(int *)channel, &message, 0) > 0 && CMSG_FIRSTHDR(&message));
		memcpy(&reply, CMSG_DATA(&rights.header), sizeof reply);
		CHECK(write(reply, "ack\n", 4) == 4 && close(reply) == 0);
	}
	return NULL;
}

static void control(void)
{
	char text[64] = "";
	struct stat status;
	pthread_t peer;
	int ends[2];

	CHECK(unsetenv("PMU_CONTROL") == 0 && pmu_control(true) == 0);
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && fstat(ends[0], &status) == 0);
	snprintf(text, sizeof text, "fd:%d,%ju", ends[0], (uintmax_t)status.st_ino);
	setenv("PMU_CONTROL", text, 1);
	CHECK(pthread_create(&peer, NULL, answer_twice, &ends[1]) == 0);
	CHECK(pmu_control(true) == 0 && pmu_control(false) == 0);
	CHECK(pthread_join(peer, NULL) == 0 && !strcmp(heard, "enable\ndisable\n"));
	close(ends[1]);
	CHECK(pmu_control(true) == PMU_NO_TARGET);
	close(ends[0]);
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	CHECK(pmu_control(true) == PMU_NO_TARGET && recv(ends[1], text, 1, MSG_DONTWAIT) < 0);
}

/* Only the work in the middle is of interest. */
static void controlled(void)
{
	work(3 * size);
	CHECK(pmu_control(true) == 0);
	work(size);
	CHECK(pmu_control(false) == 0);
	work(3 * size);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		{ "describe", describe },
		{ "difference", difference },
		{ "no-system-call", no_system_call },
		{ "cost", cost },
		{ "regions", regions },
		{ "recursion", recursion },
		{ "paused-region", paused_region },
		{ "after-thread", after_thread },
		{ "skipped-end", skipped_end },
		{ "shared-region", shared_region },
		{ "contended-region", contended_region },
		{ "stray", stray },
		{ "clusters", clusters },
		{ "sleeps", sleeps },
		{ "extremes", extremes },
		{ "start-stop-reset", start_stop_reset },
		{ "long", long_count },
		{ "threads", threads },
		{ "migrating-threads", migrating_threads },
		{ "strangers", strangers },
		{ "signal-handler", signal_handler },
		{ "multiplexing", multiplexing },
		{ "losing", losing },
		{ "leaks", leaks },
		{ "control", control },
		{ "controlled", controlled },
	};

	(void)argc;
	return RUN_CASE(cases, argv);
}
