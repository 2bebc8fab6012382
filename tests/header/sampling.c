/* sampling CASE EVENT [PERIOD]: self-sampling, on a real kernel. */
#include "check.h"

/* Nothing else that a thread runs lies this near the start of its working function. */
enum { FUNCTION_SIZE = 320 };

struct tally {
	pthread_t thread;
	uint64_t calls, in_work, on_other_thread;
};

PROFILED static void run_instructions(uint64_t count)
{
	spin((unsigned long)(count / 2));
}

static void (*worker)(uint64_t count);

static void on_sample(uint64_t address, void *context)
{
	struct tally *tally = context;

	tally->calls++;
	/* The lowest bit of a Thumb function's address is set. */
	tally->in_work += address - ((uintptr_t)worker & ~(uintptr_t)1) < FUNCTION_SIZE;
	tally->on_other_thread += !pthread_equal(tally->thread, pthread_self());
	/* An interrupt that comes late may find the thread in the kernel. */
	tally->in_work +=
	        !counts_faults && address >= (sizeof(long) == 8 ? 1ULL << 63 : 0xc0000000);
	errno = ERANGE;
}

/* QEMU notices the overflow of an event counter only when something else interrupts the thread. */
static void interrupt_often(void)
{
	struct pmu__attr timer = { .type = PMU__TYPE_SOFTWARE, .sample_period = 20000 };

	CHECK(pmu__event_open(timer, 0, -1, -1, 0) >= 0);
}

static void open_sampler(struct pmu_sampler *sampler, struct tally *tally, int signal)
{
	struct pmu_sampling how = { size, signal, on_sample, tally, NULL };

	*tally = (struct tally){ .thread = pthread_self() };
	if (pmu__starts(events, "instructions"))
		interrupt_often();
	int error = pmu_sampler_open(sampler, events, &how);
	if (!error)
		return;
	fprintf(stderr, "%s: %s\n", pmu_strerror(error), sampler->message);
	exit(3);
}

static void sample_work(uint64_t samples, int signal)
{
	struct pmu_sampler sampler;
	struct tally tally;

	open_sampler(&sampler, &tally, signal);
	for (int round = 0; round < 4; round++) {
		uint64_t before = tally.calls;

		worker(samples * size / 4);
		__asm__ volatile("" : : : "memory");
		CHECK(signal ? tally.calls > before : tally.calls == before);
		sched_yield();
		CHECK(signal || pmu_sampler_drain(&sampler) == 0);
	}
	CHECK(pmu_sampler_close(&sampler) == 0);
	CHECK_NEAR(tally.calls, samples, samples / 50);
	CHECK_NEAR(tally.in_work, samples, samples / 50);
	CHECK_NEAR(sampler.counted / size, samples, samples / 50);
	CHECK(tally.on_other_thread == 0 && sampler.delivered == tally.calls && sampler.lost == 0);
}

static pthread_barrier_t together;
static int threads_signal;

static void *sample_own_work(void *number)
{
	pthread_barrier_wait(&together);
	sample_work(100 + 20 * (uintptr_t)number, threads_signal);
	return NULL;
}

static void threads_draining(void)
{
	pthread_barrier_init(&together, NULL, 16);
	run_threads(16, sample_own_work);
}

static void threads(void)
{
	threads_signal = SIGPROF;
	threads_draining();
}

static void block(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
}

/* The ring overflows up to the very end, where the kernel writes no record of it. */
static void lose(int signal)
{
	uint64_t too_many = !signal ? 8400 : getpagesize() > 16384 ? 4200 : 1100;
	struct pmu_sampler sampler;
	struct tally tally;

	open_sampler(&sampler, &tally, signal);
	worker(too_many * size);
	CHECK(pmu_sampler_drain(&sampler) == 0 && sampler.delivered >= (signal ? 1000 : 4096));
	worker(too_many * size);
	CHECK(pmu_sampler_close(&sampler) == 0 && sampler.lost > 0);
	CHECK(sampler.delivered == tally.calls && sampler.counted >= 2 * too_many * size);
	CHECK_NEAR(sampler.delivered + sampler.lost, sampler.counted / size, slack);
}

static void lost(void)
{
	lose(0);
	block(SIGPROF);
	lose(SIGPROF);
}

static void keeps_errno(void)
{
	struct pmu_sampler sampler;
	struct tally tally;

	open_sampler(&sampler, &tally, SIGPROF);
	*(volatile int *)&errno = EDOM;
	worker(20 * size);
	CHECK(*(volatile int *)&errno == EDOM && tally.calls > 0);
	block(SIGPROF);
	worker(20 * size);
	CHECK(pmu_sampler_close(&sampler) == 0 && errno == EDOM);
}

static bool is_pending(int signal)
{
	sigset_t set;

	return sigpending(&set) == 0 && sigismember(&set, signal);
}

static void *stand_by(void *unused)
{
	for (;;)
		pause();
	return unused;
}

/* A signal for the whole process would go to the bystander, and never be pending. */
static void nothing_pending(void)
{
	const int signals[] = { SIGPROF, SIGRTMIN + 1 };
	struct pmu_sampler sampler;
	struct tally tally;
	pthread_t bystander;

	CHECK(pthread_create(&bystander, NULL, stand_by, NULL) == 0);
	for (size_t i = 0; i < 2; i++) {
		block(signals[i]);
		open_sampler(&sampler, &tally, signals[i]);
		worker(20 * size);
		CHECK(is_pending(signals[i]) && tally.calls == 0);
		CHECK(pmu_sampler_close(&sampler) == 0 && !is_pending(signals[i]));
		CHECK(tally.calls >= 19);
	}
}

static void takes_no_other_signal(void)
{
	struct sigaction before[32], after;

	for (int signal = 1; signal < 32; signal++)
		sigaction(signal, NULL, &before[signal]);
	sample_work(200, 0);
	sample_work(200, SIGUSR2);
	for (int signal = 1; signal < 32; signal++) {
		sigaction(signal, NULL, &after);
		CHECK((after.sa_handler != before[signal].sa_handler) == (signal == SIGUSR2));
	}
}

static struct pmu_sampler shared;

static void *be_refused(void *unused)
{
	CHECK(pmu_sampler_drain(&shared) == PMU_WRONG_THREAD);
	CHECK(pmu_sampler_close(&shared) == PMU_WRONG_THREAD);
	return unused;
}

static void close_in_child(void)
{
	CHECK(pmu_sampler_drain(&shared) == PMU_WRONG_THREAD && pmu_sampler_close(&shared) == 0);
}

static void strangers(void)
{
	struct tally tally;

	open_sampler(&shared, &tally, SIGPROF);
	run_threads(1, be_refused);
	run_in_child(close_in_child);
	worker(200 * size);
	CHECK(pmu_sampler_close(&shared) == 0 && pmu_sampler_close(&shared) == 0);
	CHECK_NEAR(tally.in_work, 200, 4);
}

static void two_samplers(void)
{
	struct pmu_sampler samplers[2];
	struct tally tallies[2];

	open_sampler(&samplers[0], &tallies[0], SIGPROF);
	open_sampler(&samplers[1], &tallies[1], SIGPROF);
	tallies[0].in_work = 0;
	worker(200 * size);
	CHECK(pmu_sampler_close(&samplers[0]) == 0);
	worker(200 * size);
	CHECK_NEAR(tallies[0].in_work, 200, 4);
	CHECK_NEAR(tallies[1].in_work, 400, 8);
	CHECK(pmu_sampler_close(&samplers[1]) == 0);
}

/* CPU 0 has a PMU, and CPU 2 has none. Sampling goes on after the visit. */
static void stray(void)
{
	struct tally tally;

	move_to(0);
	open_sampler(&shared, &tally, SIGPROF);
	worker(100 * size);
	CHECK(pmu_sampler_drain(&shared) == 0 && shared.status == PMU_EXACT);
	move_to(2);
	worker(100 * size);
	move_to(0);
	worker(100 * size);
	CHECK(pmu_sampler_close(&shared) == PMU_LOST && shared.status == PMU_NOT_COUNTED);
	CHECK(strstr(shared.message, "CPU that has no PMU"));
	CHECK_NEAR(tally.calls, 200, 8);
}

static void opens(void)
{
	struct tally tally;

	open_sampler(&shared, &tally, slack ? (int)slack : SIGPROF);
	worker(100 * size);
	CHECK(pmu_sampler_close(&shared) == 0);
	print(tally.calls);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		{ "threads", threads },
		{ "threads-draining", threads_draining },
		{ "lost", lost },
		{ "errno", keeps_errno },
		{ "pending", nothing_pending },
		{ "signals", takes_no_other_signal },
		{ "strangers", strangers },
		{ "two", two_samplers },
		{ "stray", stray },
		{ "open", opens },
	};

	worker = argc > 2 && strstr(argv[2], "faults") ? fault : run_instructions;
	return RUN_CASE(cases, argv);
}
