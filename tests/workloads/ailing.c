/* ailing ACT N: a program with one known complaint. It prints how many nanoseconds it waited for a CPU
 * meanwhile, by /proc/self/schedstat.
 *
 *   tick MS    wakes each millisecond for a little work, on the first CPU that it may use
 *   hog MS     never leaves that CPU          work MS     uses that much CPU time
 *   nap N      sleeps N times                 grow MIB    takes memory, a page fault at a time
 *   write MIB  to a new file, written.* in the current directory
 *
 * ailing held ACT N    first prints its process id and waits to be released; afterwards it idles
 * ailing release PID   releases it, and returns once the act is done */
#include "workload.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

enum { MS = 1000000, MIB = 1 << 20, LONGEST_IDLE_SECONDS = 60 };

static uint64_t time_on(clockid_t clock)
{
	struct timespec time;

	require(clock_gettime(clock, &time) == 0, "clock_gettime");
	return (uint64_t)time.tv_sec * 1000 * MS + (uint64_t)time.tv_nsec;
}

static void spin_for(clockid_t clock, uint64_t nanoseconds)
{
	for (uint64_t end = time_on(clock) + nanoseconds; time_on(clock) < end;)
		spin(20000);
}

static void take_first_cpu(void)
{
	cpu_set_t cpus;
	int first = 0;

	require(sched_getaffinity(0, sizeof cpus, &cpus) == 0, "sched_getaffinity");
	while (!CPU_ISSET(first, &cpus))
		first++;
	CPU_ZERO(&cpus);
	CPU_SET(first, &cpus);
	require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "sched_setaffinity");
}

static void act_tick(uint64_t milliseconds)
{
	uint64_t end = time_on(CLOCK_MONOTONIC) + milliseconds * MS;

	take_first_cpu();
	require(nice(10) != -1, "nice");
	while (time_on(CLOCK_MONOTONIC) < end) {
		spin_for(CLOCK_THREAD_CPUTIME_ID, MS / 2);
		usleep(500);
	}
}

static void act_hog(uint64_t milliseconds)
{
	take_first_cpu();
	spin_for(CLOCK_MONOTONIC, milliseconds * MS);
}

static void act_work(uint64_t milliseconds)
{
	spin_for(CLOCK_THREAD_CPUTIME_ID, milliseconds * MS);
}

static void act_nap(uint64_t count)
{
	while (count--)
		usleep(1000);
}

static void act_grow(uint64_t mebibytes)
{
	size_t size = (size_t)mebibytes * MIB, page = (size_t)getpagesize();
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += page)
		((volatile char *)memory)[at] = 1;
}

static void act_write(uint64_t mebibytes)
{
	static char block[MIB];
	char name[] = "written.XXXXXX";
	int file = mkstemp(name);

	require(file >= 0, "mkstemp");
	memset(block, 1, sizeof block); /* a write that faults dirties its pages twice */
	while (mebibytes--)
		require(write(file, block, sizeof block) == sizeof block, "write");
	close(file);
}

static const struct act {
	const char *name;
	void (*play)(uint64_t amount);
} acts[] = { { "tick", act_tick }, { "hog", act_hog },   { "work", act_work },
	     { "nap", act_nap },   { "grow", act_grow }, { "write", act_write } };

static unsigned long long time_waited(void)
{
	char text[128] = "";
	int file = open("/proc/self/schedstat", O_RDONLY);

	if (file < 0)
		return 0;
	require(read(file, text, sizeof text - 1) > 0 && strchr(text, ' '), "schedstat");
	close(file);
	return strtoull(strchr(text, ' '), NULL, 10);
}

static void say(unsigned long long figure)
{
	printf("%llu\n", figure);
	fflush(stdout);
}

/* Returns who sent it. */
static pid_t await_signal(const sigset_t *signals)
{
	siginfo_t sender;

	require(sigtimedwait(signals, &sender, &(struct timespec){ LONGEST_IDLE_SECONDS, 0 }) > 0,
	        "waiting for SIGUSR1");
	return sender.si_pid;
}

int main(int argc, char **argv)
{
	bool held = argc > 1 && !strcmp(argv[1], "held");
	const struct act *act = acts;
	sigset_t signals;

	usage_unless(argc == 3 + held, "[held] ACT N | release PID");
	const char *name = argv[1 + held];
	uint64_t amount = number(argv[2 + held]);

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	if (!strcmp(name, "release")) {
		require(kill((pid_t)amount, SIGUSR1) == 0, "kill");
		await_signal(&signals);
		return 0;
	}
	while (strcmp(act->name, name) != 0)
		usage_unless(++act < acts + sizeof acts / sizeof *acts,
		             "[held] ACT N (see ailing.c)");
	if (held)
		say((unsigned long long)getpid());
	unsigned long long before = held ? time_waited() : 0;
	pid_t releaser = held ? await_signal(&signals) : 0;

	act->play(amount);
	say(time_waited() - before);
	if (held && kill(releaser, SIGUSR1) == 0)
		sleep(LONGEST_IDLE_SECONDS);
	return 0;
}
