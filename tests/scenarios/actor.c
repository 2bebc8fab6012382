/* actor ACT...: plays a script, and after each act appends to the file "truth" what the kernel has
 * charged its thread so far. Times are in microseconds, at $ACTOR_SPEED turns of the loop in each.
 *
 *   spin-a TIME, spin-b TIME     user instructions, in spin_a or spin_b
 *   touch-a N, touch-b N         page faults, in touch_a or touch_b
 *   sleep TIME; pace TIME        for that long; until the next multiple of it
 *   cpu N; nice N; exit N        moves to that CPU; lowers its priority; ends the process
 *   exec; setid-exec             another program plays the rest of the block
 *   daemonize                    a child in a new session plays it, and the parent ends
 *   enter; remake                moves into the cgroup $ACTOR_CGROUP; removes and makes it
 *   replug N                     takes that CPU offline, and brings it back
 *
 * These play the block that follows, between { and }:
 *
 *   times N                      N times
 *   once                         only in the first run of the script
 *   threads N                    in N threads at once, and waits for them
 *   beside                       in a thread, which `join` waits for
 *   fork; unwaited; ignored      in a child, to its end: reaped; left a zombie; SIGCHLD ignored
 *   orphan                       in a child, and goes on at once
 *   until-over                   again and again, until the measurement is over
 *
 * These keep time with stage.sh:
 *
 *   ready                        says that pmu may attach
 *   gate                         waits for `cue`
 *   cue                          opens the gate, and waits until all behind it have ended or idle
 *   idle                         sleeps until the measurement is over
 *   machine                      notes the whole machine's accounts */
#include "../workloads/workload.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

/* Descriptors from stage.sh. The gate opens when it has a byte, and the curtain falls when its
 * writer closes it. Each process behind the gate holds AT_WORK open. */
enum { GATE = 5, AT_WORK = 6, CURTAIN = 7 };

enum { MOST_THREADS = 32, MOST_WORDS = 1024, MOST_TEXT = 256, COMM_SIZE = 16 };
enum { MICROSECOND = 1000, SECOND = 1000000000, INSTRUCTIONS_A_TURN = 2 };

/* The columns of a line of /proc/stat that begins with "cpu", counted from 1. */
enum { STEAL_COLUMN = 8 };

typedef unsigned long long count;

/* A task keeps the id of its birth, as an exec from a second thread changes its tid. */
struct task {
	long id, parent;
	count born;
	char **script;
};

static _Thread_local struct task self;
static int truth;
static count speed;
static pthread_t thread_beside;

static void play(char **words);

static count read_clock(clockid_t clock)
{
	struct timespec time;

	require(clock_gettime(clock, &time) == 0, "clock_gettime");
	return (count)time.tv_sec * SECOND + (count)time.tv_nsec;
}

static count time_waited_for_cpu(void)
{
	char text[MOST_TEXT] = "";
	int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);

	require(file >= 0 && read(file, text, sizeof text - 1) > 0, "schedstat");
	close(file);
	return strtoull(text + strcspn(text, " "), NULL, 10);
}

/* One write, so that the lines of several tasks do not mix. truth.py names the columns. */
static void mark(const char *act, count amount)
{
	char comm[COMM_SIZE], line[MOST_TEXT];
	struct rusage usage;
	count waited, now;

	require(prctl(PR_GET_NAME, comm) == 0, "prctl");
	/* A wait between the two readings would go to one act's length and another's waits. */
	do {
		waited = time_waited_for_cpu();
		now = read_clock(CLOCK_MONOTONIC);
	} while (waited != time_waited_for_cpu());
	require(getrusage(RUSAGE_THREAD, &usage) == 0, "getrusage");
	int length = snprintf(
	        line, sizeof line, "%s %s %llu %llu %ld %d %ld %llu %d %ld %llu %llu %ld %ld\n",
	        comm, act, now, amount, self.id, getpid(), self.parent, self.born, sched_getcpu(),
	        usage.ru_maxrss, read_clock(CLOCK_THREAD_CPUTIME_ID), waited,
	        usage.ru_minflt + usage.ru_majflt, usage.ru_nvcsw + usage.ru_nivcsw);

	require(write(truth, line, (size_t)length) == length, "truth");
}

static void write_file(const char *path, const char *text)
{
	int file = open(path, O_WRONLY | O_CLOEXEC);

	require(file >= 0 && write(file, text, strlen(text)) > 0, path);
	close(file);
}

static const char *setting(const char *name)
{
	const char *value = getenv(name);

	errno = EINVAL;
	require(value != NULL, name);
	return value;
}

/* Returns the brace that closes the block which `words` are in, or the script's end. */
static char **end_of_block(char **words)
{
	for (int depth = 0; *words; words++) {
		depth += !strcmp(*words, "{") - !strcmp(*words, "}");
		if (depth < 0)
			break;
	}
	return words;
}

/* ---- Work */

PROFILED static void spin_a(unsigned long turns)
{
	KEEP_FRAME();
	spin(turns);
}

PROFILED static void spin_b(unsigned long turns)
{
	KEEP_FRAME();
	spin(turns);
}

PROFILED static void touch_a(volatile char *memory, size_t size, size_t page)
{
	KEEP_FRAME();
	for (size_t at = 0; at < size; at += page)
		memory[at] = 'a';
}

PROFILED static void touch_b(volatile char *memory, size_t size, size_t page)
{
	KEEP_FRAME();
	for (size_t at = 0; at < size; at += page)
		memory[at] = 'b';
}

/* An act's number, and its block or else the words after it. */
struct call {
	const char *name;
	count number;
	char **words;
};

PROFILED static void act_spin(struct call call)
{
	unsigned long turns = (unsigned long)(call.number * speed);

	(strcmp(call.name, "spin-a") ? spin_b : spin_a)(turns);
	mark(call.name, (count)turns * INSTRUCTIONS_A_TURN);
}

PROFILED static void act_touch(struct call call)
{
	size_t page = (size_t)getpagesize(), size = (size_t)call.number * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	(strcmp(call.name, "touch-a") ? touch_b : touch_a)(memory, size, page);
	munmap(memory, size);
	mark(call.name, call.number);
}

static void act_sleep(struct call call)
{
	count length = call.number * MICROSECOND, until = read_clock(CLOCK_MONOTONIC) + length;

	if (!strcmp(call.name, "pace"))
		until -= until % length;
	struct timespec time = { (time_t)(until / SECOND), (long)(until % SECOND) };

	errno = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
	require(errno == 0, "clock_nanosleep");
	mark("sleep", call.number);
}

/* ---- Places */

static void act_cpu(struct call call)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(call.number, &only);
	require(sched_setaffinity(0, sizeof only, &only) == 0, "sched_setaffinity");
	mark(call.name, call.number);
}

static void act_nice(struct call call)
{
	require(setpriority(PRIO_PROCESS, 0, (int)call.number) == 0, "setpriority");
	mark(call.name, call.number);
}

static void act_enter(struct call call)
{
	char path[MOST_TEXT];

	snprintf(path, sizeof path, "%s/cgroup.procs", setting("ACTOR_CGROUP"));
	write_file(path, "0");
	mark(call.name, 0);
}

static void act_remake(struct call call)
{
	const char *cgroup = setting("ACTOR_CGROUP");

	require(rmdir(cgroup) == 0 && mkdir(cgroup, S_IRWXU) == 0, cgroup);
	mark(call.name, 0);
}

static void act_replug(struct call call)
{
	char path[MOST_TEXT];

	snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%llu/online", call.number);
	write_file(path, "0");
	write_file(path, "1");
	mark(call.name, call.number);
}

/* ---- Tasks */

static struct task new_task(char **script)
{
	return (struct task){ 0, self.id, read_clock(CLOCK_MONOTONIC), script };
}

static void *live(void *task)
{
	self = *(struct task *)task;
	self.id = syscall(SYS_gettid);
	mark("start", self.id == getpid());
	play(self.script);
	mark("end", 0);
	return NULL;
}

static void act_exit(struct call call)
{
	mark("end", 0);
	_exit((int)call.number);
}

static pid_t start_child(char **script, bool new_session)
{
	struct task task = new_task(script);
	pid_t child = fork();

	require(child >= 0, "fork");
	if (child == 0) {
		require(!new_session || setsid() > 0, "setsid");
		live(&task);
		_exit(0);
	}
	mark("create", 1);
	return child;
}

static void act_fork(struct call call)
{
	bool ignored = !strcmp(call.name, "ignored");
	int options = strcmp(call.name, "unwaited") ? WEXITED : WEXITED | WNOWAIT;
	siginfo_t ending = { 0 };

	signal(SIGCHLD, ignored ? SIG_IGN : SIG_DFL);
	int failed = waitid(P_PID, (id_t)start_child(call.words, false), &ending, options);

	require(ignored ? errno == ECHILD : !failed && ending.si_status == 0, "the child");
	signal(SIGCHLD, SIG_DFL);
	mark("wait", 1);
}

static void act_orphan(struct call call)
{
	start_child(call.words, false);
}

static void act_daemonize(struct call call)
{
	start_child(call.words, true);
	act_exit(call);
}

static void act_threads(struct call call)
{
	pthread_t threads[MOST_THREADS];
	struct task task = new_task(call.words);

	usage_unless(call.number <= MOST_THREADS, "threads N (32 at most) { ... }");
	for (count each = 0; each < call.number; each++) {
		errno = pthread_create(&threads[each], NULL, live, &task);
		require(errno == 0, "pthread_create");
	}
	mark("create", call.number);
	for (count each = 0; each < call.number; each++)
		pthread_join(threads[each], NULL);
	mark("join", call.number);
}

static void act_beside(struct call call)
{
	static struct task task;

	task = new_task(call.words);
	errno = pthread_create(&thread_beside, NULL, live, &task);
	require(errno == 0, "pthread_create");
	mark("create", 1);
}

static void act_join(struct call call)
{
	pthread_join(thread_beside, NULL);
	mark(call.name, 1);
}

/* The programs are beside this one, under other names. */
static void act_exec(struct call call)
{
	char id[MOST_TEXT];
	char *command[MOST_WORDS] = { strcmp(call.name, "exec") ? "actor-setid" : "actor-again",
		                      "--task", id };
	size_t used = 3, words = (size_t)(end_of_block(call.words) - call.words);

	usage_unless(used + words < MOST_WORDS, "ACT... (1,000 words at most)");
	snprintf(id, sizeof id, "%ld", self.id);
	memcpy(command + used, call.words, words * sizeof *command);
	_exit(become(command));
}

/* ---- Order */

static void act_times(struct call call)
{
	while (call.number--)
		play(call.words);
}

static void act_once(struct call call)
{
	if (mkdir("played", S_IRWXU) == 0)
		play(call.words);
}

static bool is_over(int milliseconds)
{
	return poll(&(struct pollfd){ CURTAIN, POLLIN, 0 }, 1, milliseconds) > 0;
}

static void act_until_over(struct call call)
{
	while (!is_over(0))
		play(call.words);
}

static void act_idle(struct call call)
{
	close(AT_WORK);
	require(is_over(-1), "poll");
	mark(call.name, 0);
}

static void act_ready(struct call call)
{
	mark(call.name, 0);
	write_file("ready", "\n");
}

static void act_gate(struct call call)
{
	struct pollfd ways[] = { { GATE, POLLIN, 0 }, { CURTAIN, POLLIN, 0 } };

	require(poll(ways, sizeof ways / sizeof *ways, -1) > 0, "poll");
	if (!ways[0].revents)
		_exit(0);
	mark(call.name, 0);
}

static void act_cue(struct call call)
{
	int at_work = open("at-work", O_RDONLY);
	char byte = 0;

	require(at_work >= 0 && write(GATE, &byte, 1) == 1, "the gate");
	require(read(at_work, &byte, 1) == 0, "at-work");
	mark(call.name, 0);
}

/* Returns that column of the line which begins with `key`. */
static count machine_figure(const char *path, const char *key, int column)
{
	FILE *file = fopen(path, "re");
	char line[MOST_TEXT], *at = line + strlen(key);
	count figure = 0;

	require(file != NULL, path);
	do
		require(fgets(line, sizeof line, file) != NULL, key);
	while (strncmp(line, key, strlen(key)) != 0);
	fclose(file);
	while (column--)
		figure = strtoull(at, &at, 10);
	return figure;
}

/* musl's sysconf gives only the CPUs that this task may use. */
static count online_cpus(void)
{
	FILE *file = fopen("/proc/stat", "re");
	char line[MOST_TEXT];
	count lines = 0;

	require(file != NULL, "/proc/stat");
	while (fgets(line, sizeof line, file) && !strncmp(line, "cpu", strlen("cpu")))
		lines++;
	fclose(file);
	return lines - 1; /* the first is their sum */
}

static void act_machine(struct call call)
{
	count tick = SECOND / (count)sysconf(_SC_CLK_TCK);

	mark("machine-faults", machine_figure("/proc/vmstat", "pgfault ", 1));
	mark("machine-switches", machine_figure("/proc/stat", "ctxt ", 1));
	mark("machine-steal", machine_figure("/proc/stat", "cpu ", STEAL_COLUMN) * tick);
	mark("machine-cpus", online_cpus());
	mark("machine-page", (count)getpagesize());
	mark(call.name, 0);
}

enum { NUMBER = 1, BLOCK = 2 };

static const struct act {
	const char *name;
	void (*perform)(struct call);
	int takes;
} acts[] = {
	{ "spin-a", act_spin, NUMBER },
	{ "spin-b", act_spin, NUMBER },
	{ "touch-a", act_touch, NUMBER },
	{ "touch-b", act_touch, NUMBER },
	{ "sleep", act_sleep, NUMBER },
	{ "pace", act_sleep, NUMBER },
	{ "cpu", act_cpu, NUMBER },
	{ "nice", act_nice, NUMBER },
	{ "exit", act_exit, NUMBER },
	{ "exec", act_exec, 0 },
	{ "setid-exec", act_exec, 0 },
	{ "daemonize", act_daemonize, 0 },
	{ "enter", act_enter, 0 },
	{ "remake", act_remake, 0 },
	{ "replug", act_replug, NUMBER },
	{ "times", act_times, NUMBER | BLOCK },
	{ "once", act_once, BLOCK },
	{ "threads", act_threads, NUMBER | BLOCK },
	{ "beside", act_beside, BLOCK },
	{ "join", act_join, 0 },
	{ "fork", act_fork, BLOCK },
	{ "unwaited", act_fork, BLOCK },
	{ "ignored", act_fork, BLOCK },
	{ "orphan", act_orphan, BLOCK },
	{ "until-over", act_until_over, BLOCK },
	{ "ready", act_ready, 0 },
	{ "gate", act_gate, 0 },
	{ "cue", act_cue, 0 },
	{ "idle", act_idle, 0 },
	{ "machine", act_machine, 0 },
};

/* Plays up to the end of the block. */
static void play(char **words)
{
	while (*words && strcmp(*words, "}") != 0) {
		const struct act *act = acts;
		struct call call = { .name = *words++ };

		while (strcmp(act->name, call.name) != 0)
			usage_unless(++act < acts + sizeof acts / sizeof *acts,
			             "ACT... (see actor.c)");
		if (act->takes & NUMBER) {
			usage_unless(*words, "ACT N");
			call.number = number(*words++);
		}
		call.words = words;
		if (act->takes & BLOCK) {
			usage_unless(*words && !strcmp(*words, "{"), "ACT { ... }");
			call.words++;
			words = end_of_block(call.words);
			usage_unless(*words++, "ACT { ... }");
		}
		act->perform(call);
	}
}

int main(int argc, char **argv)
{
	speed = number(setting("ACTOR_SPEED"));
	truth = open("truth", O_WRONLY | O_APPEND | O_CLOEXEC);
	require(truth >= 0, "truth");
	if (argc > 2 && !strcmp(argv[1], "--task")) {
		self.id = (long)number(argv[2]);
		mark("exec", getegid() != getgid());
		play(argv + 3);
		mark("end", 0);
	} else {
		live(&(struct task){ .script = argv + 1 });
	}
	return 0;
}
