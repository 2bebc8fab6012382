/* waits MODE NUMBER...: waits in known places, and prints what it saw as lines of NAME VALUE. Times
 * are in nanoseconds, by its own clocks. The names of times are those of the functions that took
 * them; `wall` and `cpu` are the main thread's.
 *
 *   sleeps ROUNDS [1]   30 ms in long_nap, then 10 ms in short_nap. With 1, it wakes politely: it
 *                       does not take the CPU from another task.
 *   sparse ROUNDS [MS]  30 ms in long_nap, below some pages of stack that nothing has touched. Before
 *                       that it sleeps there once for MS.
 *   paged-out MS        a thread sleeps in drop_caller, with a part of its stack out of the page table
 *   paused ROUNDS       20 ms in compute, then 30 ms in long_nap, for which it has pmu measure. It
 *                       talks to --control through the FIFOs "orders" and "acks".
 *   brief THREADS [1]   one thread after another sleeps for 1 ms, and ends
 *   leaderless MS       the first thread ends; a second prints `pid`, and uses that much CPU time
 *   last-nap            at the lowest priority, a moment of work and then 30 ms in long_nap. It
 *                       ends at once, and prints nothing.
 *   ticks ROUNDS [1]    a moment of work in `twitch`, then 1 ms of sleep
 *   mixed ROUNDS        10 ms of CPU time in compute, then 30 ms in long_nap
 *   chatter ROUNDS [1]  40 sleeps of 0.2 ms in chatter, by two calls in turn; then 30 ms in long_nap
 *   burst MS            four rounds of chatter between two such stretches of CPU time, from the
 *                       time `burst_began` of CLOCK_MONOTONIC to `burst_ended`
 *   twins ROUNDS        two callers whose sleeps have the same pc and stack pointer: brief_twin
 *                       sleeps 500 times for a moment, and long_twin once for 30 ms
 *   busy MILLIONS       that many instructions, and no wait
 *   lock MS             want_lock waits for a mutex, which another thread keeps in hold_lock
 *   pipe MS             fill_pipe waits for room, until another thread has slept in drain_late
 *   deadlock            threads `forward` and `backward` lock two mutexes, in lock_forward and
 *                       lock_backward, and main waits in join_thread. Prints `pid` once they hang.
 *   timeouts MS [LATE]  one thread for each call of `calls` waits for that timeout, and `idle` waits
 *                       with none. Prints `pid` once they all wait.
 *   ping-pong ROUNDS    serve and answer pass a byte to and fro on one CPU: two switches a round
 *   crowd THREADS MS    each thread uses that much CPU time in compute, all on one CPU.
 *                       Prints each one's id, and the least and most that it lived.
 *   requests N MS       after that pause, one thread `request` after another sleeps 5 ms and uses
 *                       2 ms of CPU time. Prints how long they `slept`, and the CPU time `used`.
 *   errands N [1]       one thread `errand` after another uses 20 ms of CPU time and then sleeps as
 *                       long; with 1, it sleeps first. Prints how long they `slept`.
 *   stampede ROUNDS MS  32 threads sleep 100 ms, wake together on one CPU, and each use MS of its
 *                       time. Prints the CPU time `used`.
 *   volleys ROUNDS      8 threads each use 1 ms of one CPU, for which it has pmu measure as under
 *                       `paused`. Then 50 ms of sleep.
 *   brood N             at a low priority, one child after another ends at once. Prints the CPU
 *                       time `used` by all.
 *   alone MS [LATE]     bursts of work between those calls, long writes to a pipe, and signals
 *   transfers ROUNDS [1]
 *                       long transfers over a socket, by each call that waits for all of one. With
 *                       1 the caller yields to all others, so on one CPU too it is found awake.
 *   journal MS [1]      beside ten idle threads, `commit` is blocked for that long in fdatasync, and
 *                       await_client for a third of it in poll. With 1, commit sleeps instead.
 *   stall MS            a server polls for that long. Once, fetch_page waits 200 ms in read, from
 *                       the time `stalled` of CLOCK_MONOTONIC.
 *
 * `timeouts` and `alone` exit with 1 if they saw what an unwatched program does not: a call that
 * fails or ends early, a lost signal, or a timeout or signal that is over LATE milliseconds late
 * (100 by default). Short transfers, and calls `interrupted` by EINTR, are only counted. */
#include "workload.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MS = 1000000, SECOND = 1000 * MS, MOST_THREADS = 64, OVER_A_PIPEFUL = 2 << 20 };

static int64_t amount, second_amount;
static char bytes[OVER_A_PIPEFUL];

static int64_t time_on(clockid_t clock)
{
	struct timespec time;

	require(clock_gettime(clock, &time) == 0, "clock_gettime");
	return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static int64_t now(void)
{
	return time_on(CLOCK_MONOTONIC);
}

static struct timespec span(int64_t milliseconds)
{
	return (struct timespec){ (time_t)(milliseconds / 1000), (long)(milliseconds % 1000) * MS };
}

static void say(const char *name, int64_t value)
{
	printf("%s %lld\n", name, (long long)value);
	fflush(stdout);
}

static void nap(int64_t milliseconds)
{
	struct timespec length = span(milliseconds);

	require(nanosleep(&length, NULL) == 0, "nanosleep");
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, function, argument);
	require(errno == 0, "pthread_create");
	return thread;
}

PROFILED static void join_thread(pthread_t thread)
{
	errno = pthread_join(thread, NULL);
	require(errno == 0, "pthread_join");
}

static void keep_to_one_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "sched_setaffinity");
}

static size_t sleeping_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	size_t sleeping = 0;

	require(tasks, "/proc/self/task");
	for (struct dirent *task; (task = readdir(tasks));) {
		char path[300], state = 0;

		snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
		FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");

		if (!file)
			continue;
		sleeping += fscanf(file, "%*s %*s %c", &state) == 1 && state == 'S';
		fclose(file);
	}
	closedir(tasks);
	return sleeping;
}

static void announce_when_asleep(size_t threads)
{
	/* Under Yama, only an ancestor could attach otherwise. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	while (sleeping_threads() < threads)
		nap(1);
	say("pid", getpid());
}

static int64_t time_waited_for_cpu(void)
{
	FILE *file = fopen("/proc/thread-self/schedstat", "r");
	char line[128];

	require(file && fgets(line, sizeof line, file) && strchr(line, ' '), "schedstat");
	fclose(file);
	return strtoll(strchr(line, ' '), NULL, 10);
}

/* A clock that runs only while this thread is blocked. */
static int64_t time_blocked(void)
{
	int64_t waited = time_waited_for_cpu();

	return now() - time_on(CLOCK_THREAD_CPUTIME_ID) - waited;
}

/* ---- Sleep and work */

PROFILED static int64_t long_nap(void)
{
	int64_t start = now();

	nap(30);
	return now() - start;
}

PROFILED static int64_t short_nap(void)
{
	int64_t start = now();

	nap(10);
	return now() - start;
}

PROFILED static int64_t compute(int64_t milliseconds)
{
	int64_t start = now(), end = time_on(CLOCK_THREAD_CPUTIME_ID) + milliseconds * MS;

	while (time_on(CLOCK_THREAD_CPUTIME_ID) < end)
		spin(100000);
	return now() - start;
}

static void wake_politely_if_asked(void)
{
	if (second_amount)
		require(syscall(SYS_sched_setscheduler, 0L, (long)SCHED_BATCH,
		                &(struct sched_param){ 0 }) == 0,
		        "SCHED_BATCH");
}

/* Takes the address, and keeps the call before it from becoming a jump. */
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

PROFILED static void below_buffers(int buffers)
{
	char buffer[12 << 10];

	if (buffers > 1) {
		below_buffers(buffers - 1);
	} else {
		if (second_amount)
			nap(second_amount);
		for (int64_t round = 0; round < amount; round++)
			long_nap();
	}
	USE(buffer);
}

static void run_sparse(void)
{
	below_buffers(3);
	USE(&amount);
}

/* The page that has this call's return address leaves the page table, and keeps its content. */
PROFILED static void drop_caller(void)
{
	char buffer[16 << 10], *end = buffer + sizeof buffer;
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	require(madvise(end - (uintptr_t)end % page, 2 * page, MADV_DONTNEED) == 0, "madvise");
	nap(amount);
	USE(buffer);
}

PROFILED static void *on_shared_stack(void *unused)
{
	char buffer[16 << 10];

	drop_caller();
	USE(buffer);
	return unused;
}

static void run_paged_out(void)
{
	enum { SIZE = 1 << 20 };
	void *stack = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t on_that_stack;
	pthread_t thread;

	pthread_attr_init(&on_that_stack);
	pthread_attr_setstack(&on_that_stack, stack, SIZE);
	require(!pthread_create(&thread, &on_that_stack, on_shared_stack, NULL), "pthread_create");
	pthread_join(thread, NULL);
}

static void tell_pmu(int orders, int acks, const char *order)
{
	char ack[8];

	require(write(orders, order, strlen(order)) > 0 && read(acks, ack, sizeof ack) > 0, order);
}

static void run_paused(void)
{
	int orders = open("orders", O_WRONLY), acks = open("acks", O_RDONLY);
	int64_t napping = 0;

	for (int64_t round = 0; round < amount; round++) {
		compute(20);
		tell_pmu(orders, acks, "enable\n");
		napping += long_nap();
		tell_pmu(orders, acks, "disable\n");
	}
	say("long_nap", napping);
}

static void *nap_once(void *unused)
{
	nap(1);
	return unused;
}

static void run_brief(void)
{
	wake_politely_if_asked();
	for (int64_t round = 0; round < amount; round++) {
		pthread_t thread;

		require(!pthread_create(&thread, NULL, nap_once, NULL), "pthread_create");
		pthread_join(thread, NULL);
	}
}

static void *work_on(void *unused)
{
	say("pid", getpid());
	compute(amount);
	return unused;
}

static void run_leaderless(void)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, work_on, NULL), "pthread_create");
	pthread_exit(NULL);
}

static void run_last_nap(void)
{
	require(syscall(SYS_sched_setscheduler, 0L, (long)SCHED_IDLE, &(struct sched_param){ 0 }) ==
	                0,
	        "SCHED_IDLE");
	spin(300000);
	long_nap();
	_exit(0);
}

PROFILED static void twitch(void)
{
	spin(100000);
}

static void run_ticks(void)
{
	wake_politely_if_asked();
	for (int64_t round = 0; round < amount; round++) {
		twitch();
		nap(1);
	}
	say("runnable", time_waited_for_cpu());
}

static void run_sleeps(void)
{
	int64_t in_long = 0, in_short = 0;

	wake_politely_if_asked();
	int64_t waited = second_amount ? time_waited_for_cpu() : 0;

	for (int64_t round = 0; round < amount; round++) {
		in_long += long_nap();
		in_short += short_nap();
	}
	if (second_amount)
		say("runnable", time_waited_for_cpu() - waited);
	say("long_nap", in_long);
	say("short_nap", in_short);
}

static void run_mixed(void)
{
	int64_t computing = 0, napping = 0, stolen = 0;

	for (int64_t round = 0; round < amount; round++) {
		int64_t before = time_blocked();

		computing += compute(10);
		stolen += time_blocked() - before;
		napping += long_nap();
	}
	say("compute", computing);
	say("stolen", stolen);
	say("long_nap", napping);
}

PROFILED static int64_t chatter(void)
{
	const struct timespec moment = { 0, MS / 5 };
	int64_t start = now();

	for (int each = 0; each < 20; each++)
		require(nanosleep(&moment, NULL) == 0 && ppoll(NULL, 0, &moment, NULL) == 0,
		        "a short sleep");
	return now() - start;
}

static void run_chatter(void)
{
	int64_t chattering = 0, napping = 0;

	wake_politely_if_asked();
	for (int64_t round = 0; round < amount; round++) {
		chattering += chatter();
		napping += long_nap();
	}
	say("chatter", chattering);
	say("long_nap", napping);
}

static void run_burst(void)
{
	compute(amount);
	say("burst_began", now());
	for (int round = 0; round < 4; round++)
		chatter();
	say("burst_ended", now());
	compute(amount);
}

PROFILED static int64_t sleep_times(int times, long nanoseconds)
{
	const struct timespec length = { 0, nanoseconds };
	int64_t start = now();

	while (times--)
		require(nanosleep(&length, NULL) == 0, "nanosleep");
	return now() - start;
}

PROFILED static void brief_twin(int64_t *total)
{
	*total += sleep_times(500, 1);
}

PROFILED static void long_twin(int64_t *total)
{
	*total += sleep_times(1, 30L * MS);
}

static void run_twins(void)
{
	int64_t brief = 0, lasting = 0;

	for (int64_t round = 0; round < amount; round++) {
		brief_twin(&brief);
		long_twin(&lasting);
	}
	say("brief_twin", brief);
	say("long_twin", lasting);
}

static void run_busy(void)
{
	for (int64_t million = 0; million < amount; million++)
		spin(500000);
}

struct life {
	pthread_t thread;
	int64_t born, computing, ran, lived;
	pid_t tid;
};

/* None ends while another computes, so that the least and the most of its life lie close. */
static void *jostle(void *argument)
{
	static atomic_int finished;
	struct life *life = argument;
	int64_t start = now();

	prctl(PR_SET_NAME, "busy");
	life->tid = (pid_t)syscall(SYS_gettid);
	life->computing = compute(second_amount);
	for (finished++; finished < amount;)
		sched_yield();
	life->ran = now() - start;
	return NULL;
}

static void run_crowd(void)
{
	struct life lives[MOST_THREADS];
	int64_t computing = 0;

	usage_unless(amount <= MOST_THREADS && second_amount, "crowd THREADS (1 to 64) MS");
	keep_to_one_cpu();
	for (struct life *life = lives; life < lives + amount; life++) {
		life->born = now();
		life->thread = start_thread(jostle, life);
	}
	for (struct life *life = lives; life < lives + amount; life++) {
		join_thread(life->thread);
		/* A thread can wait for a CPU in the middle of its exit, even after the join. */
		while (syscall(SYS_tgkill, getpid(), life->tid, 0) == 0)
			nanosleep(&(struct timespec){ .tv_nsec = MS / 10 }, NULL);
		life->lived = now() - life->born;
	}
	for (struct life *life = lives; life < lives + amount; life++) {
		computing += life->computing;
		printf("%d %lld %lld\n", life->tid, (long long)life->ran, (long long)life->lived);
	}
	say("compute", computing);
	say("runnable", computing - amount * second_amount * MS);
}

static int64_t requests_slept;

static void *serve_request(void *unused)
{
	prctl(PR_SET_NAME, "request");
	int64_t start = time_blocked();

	nap(5);
	requests_slept += time_blocked() - start;
	compute(2);
	return unused;
}

static void run_requests(void)
{
	nap(second_amount);
	for (int64_t request = 0; request < amount; request++)
		join_thread(start_thread(serve_request, NULL));
	say("slept", requests_slept);
	say("used", time_on(CLOCK_PROCESS_CPUTIME_ID));
}

static void *run_errand(void *unused)
{
	prctl(PR_SET_NAME, "errand");
	compute(second_amount ? 0 : 20);
	int64_t start = time_blocked();

	nap(20);
	requests_slept += time_blocked() - start;
	compute(second_amount ? 20 : 0);
	return unused;
}

static void run_errands(void)
{
	for (int64_t errand = 0; errand < amount; errand++)
		join_thread(start_thread(run_errand, NULL));
	say("slept", requests_slept);
}

static void run_together(void *(*function)(void *), int count)
{
	pthread_t threads[MOST_THREADS];

	for (int i = 0; i < count; i++)
		threads[i] = start_thread(function, NULL);
	for (int i = 0; i < count; i++)
		join_thread(threads[i]);
}

static void *wake_and_work(void *unused)
{
	nap(100);
	compute(second_amount);
	return unused;
}

static void run_stampede(void)
{
	keep_to_one_cpu();
	for (int64_t round = 0; round < amount; round++)
		run_together(wake_and_work, 32);
	say("used", time_on(CLOCK_PROCESS_CPUTIME_ID));
}

static void *work_briefly(void *unused)
{
	compute(1);
	return unused;
}

static void run_volleys(void)
{
	int orders = open("orders", O_WRONLY), acks = open("acks", O_RDONLY);

	keep_to_one_cpu();
	for (int64_t round = 0; round < amount; round++) {
		tell_pmu(orders, acks, "enable\n");
		run_together(work_briefly, 8);
		tell_pmu(orders, acks, "disable\n");
		nap(50);
	}
}

static void run_brood(void)
{
	struct rusage children;

	require(setpriority(PRIO_PROCESS, 0, 4) == 0, "setpriority");
	for (int64_t child = 0; child < amount; child++) {
		pid_t pid = fork();

		if (pid == 0)
			_exit(0);
		require(pid > 0 && waitpid(pid, NULL, 0) == pid, "fork");
	}
	getrusage(RUSAGE_CHILDREN, &children);
	say("used",
	    time_on(CLOCK_PROCESS_CPUTIME_ID) +
	            (int64_t)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) * SECOND +
	            (int64_t)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1000);
}

/* ---- Locks and pipes */

static pthread_mutex_t locks[] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static pthread_barrier_t both;
static atomic_int crossed;
static int there[2], back[2];

PROFILED static void *hold_lock(void *unused)
{
	prctl(PR_SET_NAME, "holder");
	pthread_mutex_lock(&locks[0]);
	pthread_barrier_wait(&both);
	nap(amount);
	pthread_mutex_unlock(&locks[0]);
	return unused;
}

PROFILED static int64_t want_lock(void)
{
	int64_t start = now();

	pthread_mutex_lock(&locks[0]);
	return now() - start;
}

static void run_lock(void)
{
	pthread_t holder = start_thread(hold_lock, NULL);

	pthread_barrier_wait(&both);
	say("want_lock", want_lock());
	join_thread(holder);
}

static void *drain(void *unused)
{
	static char drained[1 << 16];

	prctl(PR_SET_NAME, "reader");
	while (read(there[0], drained, sizeof drained) > 0)
		continue;
	return unused;
}

PROFILED static void *drain_late(void *unused)
{
	nap(amount);
	return drain(unused);
}

PROFILED static int64_t fill_pipe(void)
{
	int64_t start = now();

	for (size_t page = 0; page < sizeof bytes / PIPE_BUF; page++)
		require(write(there[1], bytes, PIPE_BUF) == PIPE_BUF, "write");
	return now() - start;
}

static void run_pipe(void)
{
	pthread_t reader = start_thread(drain_late, NULL);

	say("fill_pipe", fill_pipe());
	close(there[1]);
	join_thread(reader);
}

static inline __attribute__((always_inline)) void lock_both(const char *name, int first)
{
	prctl(PR_SET_NAME, name);
	pthread_mutex_lock(&locks[first]);
	pthread_barrier_wait(&both);
	crossed++;
	pthread_mutex_lock(&locks[!first]);
}

PROFILED static void *lock_forward(void *unused)
{
	lock_both("forward", 0);
	return unused;
}

PROFILED static void *lock_backward(void *unused)
{
	lock_both("backward", 1);
	return unused;
}

static void run_deadlock(void)
{
	pthread_t forward = start_thread(lock_forward, NULL);

	start_thread(lock_backward, NULL);
	while (crossed < 2)
		nap(1);
	announce_when_asleep(2);
	join_thread(forward);
}

PROFILED static void *answer(void *unused)
{
	char ball;

	prctl(PR_SET_NAME, "partner");
	while (read(there[0], &ball, 1) == 1)
		require(write(back[1], &ball, 1) == 1, "write");
	return unused;
}

PROFILED static int64_t serve(void)
{
	int64_t start = now();
	char ball = 0;

	for (int64_t round = 0; round < amount; round++) {
		spin(5000);
		require(write(there[1], &ball, 1) == 1 && read(back[0], &ball, 1) == 1, "a round");
	}
	return now() - start;
}

static void run_ping_pong(void)
{
	keep_to_one_cpu();
	pthread_t partner = start_thread(answer, NULL);

	say("serve", serve());
	close(there[1]);
	join_thread(partner);
}

/* ---- Servers */

PROFILED static void *idle_worker(void *unused)
{
	pthread_mutex_lock(&locks[0]);
	return unused;
}

PROFILED static int64_t commit(int journal)
{
	enum { PIECES = 4 }; /* so that even on a fast disk a call outlasts a few looks */

	for (off_t piece = 0; piece < (second_amount ? 1 : PIECES); piece++)
		require(pwrite(journal, bytes, second_amount ? 1 : sizeof bytes,
		               piece * (off_t)sizeof bytes) > 0,
		        "pwrite");
	int64_t start = time_blocked();

	if (second_amount)
		nap(15);
	else
		require(fdatasync(journal) == 0, "fdatasync");
	return time_blocked() - start;
}

PROFILED static int64_t await_client(int64_t milliseconds)
{
	int64_t start = time_blocked();

	require(poll(NULL, 0, (int)milliseconds) == 0, "poll");
	return time_blocked() - start;
}

static void run_journal(void)
{
	int journal = open("journal", O_WRONLY | O_CREAT, 0600);
	int64_t committing = 0, awaiting = 0;

	require(journal >= 0 && unlink("journal") == 0, "journal");
	pthread_mutex_lock(&locks[0]);
	for (int each = 0; each < 10; each++)
		start_thread(idle_worker, NULL);
	while (committing < amount * MS) {
		committing += commit(journal);
		if (committing / 3 - awaiting > 4 * MS)
			awaiting += await_client((committing / 3 - awaiting) / MS);
	}
	say("commit", committing);
	say("await_client", awaiting);
}

PROFILED static int64_t fetch_page(void)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, 0);
	struct itimerspec once = { .it_value = span(200) };
	int64_t start = now(), expiries;

	require(timerfd_settime(timer, 0, &once, NULL) == 0, "timerfd_settime");
	require(read(timer, &expiries, sizeof expiries) > 0, "read");
	return now() - start;
}

static void run_stall(void)
{
	int64_t start = now();

	while (now() < start + amount * MS * 3 / 5)
		await_client(20);
	say("stalled", now());
	say("fetch_page", fetch_page());
	while (now() < start + amount * MS)
		await_client(20);
}

/* ---- What a tracer can disturb. Each call returns whether it timed out, as it should. */

static int poller, semaphore, sockets[2];
static atomic_int calls_made, failed, early, late, short_transfers, signals_sent, signals_taken;
static atomic_int interrupted;
static atomic_bool finished;
static sem_t signal_taken;

PROFILED static bool in_epoll_wait(int64_t milliseconds)
{
	struct epoll_event event;

	return epoll_wait(poller, &event, 1, (int)milliseconds) == 0;
}

PROFILED static bool in_sigtimedwait(int64_t milliseconds)
{
	struct timespec timeout = span(milliseconds);
	sigset_t none;

	sigemptyset(&none);
	return sigtimedwait(&none, NULL, &timeout) < 0 && errno == EAGAIN;
}

PROFILED static bool in_recv(int64_t milliseconds)
{
	struct timeval timeout = { span(milliseconds).tv_sec, span(milliseconds).tv_nsec / 1000 };
	char byte;

	require(!setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout),
	        "SO_RCVTIMEO");
	return recv(sockets[0], &byte, 1, 0) < 0 && errno == EAGAIN;
}

PROFILED static bool in_semtimedop(int64_t milliseconds)
{
	struct timespec timeout = span(milliseconds);
	struct sembuf take = { .sem_op = -1 };

	return semtimedop(semaphore, &take, 1, &timeout) < 0 && errno == EAGAIN;
}

PROFILED static bool in_nanosleep(int64_t milliseconds)
{
	struct timespec length = span(milliseconds);

	return nanosleep(&length, NULL) == 0;
}

PROFILED static bool in_poll(int64_t milliseconds)
{
	return poll(NULL, 0, (int)milliseconds) == 0;
}

static struct call {
	const char *name;
	bool (*times_out)(int64_t milliseconds);
	bool counts_ticks; /* It may end a tick early, or a tick and an eighth of its length late. */
	pthread_t thread;
} calls[] = {
	{ .name = "epoll_wait", .times_out = in_epoll_wait },
	{ .name = "sigtimedwait", .times_out = in_sigtimedwait },
	{ .name = "recv", .times_out = in_recv, .counts_ticks = true },
	{ .name = "semtimedop", .times_out = in_semtimedop, .counts_ticks = true },
	{ .name = "nanosleep", .times_out = in_nanosleep },
	{ .name = "poll", .times_out = in_poll },
};

static void complain(atomic_int *tally, const char *what, const char *fault, int64_t figure)
{
	if (++*tally <= 5)
		fprintf(stderr, "waits: %s: %s %lld\n", what, fault, (long long)figure);
}

static void check_delay(const char *what, int64_t delay)
{
	if (delay > (second_amount ? second_amount : 100) * MS)
		complain(&late, what, "nanoseconds late:", delay);
}

static void check_call(const struct call *call, int64_t milliseconds)
{
	int64_t timeout = milliseconds * MS, start = now();
	bool timed_out = call->times_out(milliseconds);
	int error = errno;
	int64_t over = now() - start - timeout;

	calls_made++;
	if (!timed_out && error == EINTR)
		interrupted++;
	else if (!timed_out)
		complain(&failed, call->name, "errno", error);
	else if (over < 0 && !call->counts_ticks)
		complain(&early, call->name, "nanoseconds early:", -over);
	check_delay(call->name, over - (call->counts_ticks ? 10 * MS + timeout / 8 : 0));
}

/* Its length varies, so that no sampling period keeps step. */
PROFILED static void burst(unsigned long round)
{
	KEEP_FRAME();
	spin(1 + round * 61803 % 100000);
}

static void *call_once(void *call)
{
	prctl(PR_SET_NAME, ((struct call *)call)->name);
	check_call(call, amount);
	return NULL;
}

static void *call_often(void *call)
{
	prctl(PR_SET_NAME, ((struct call *)call)->name);
	for (unsigned long round = 1; !finished; round++) {
		burst(round);
		check_call(call, round % 64 ? 1 : 40);
	}
	return NULL;
}

static void *write_often(void *unused)
{
	enum { LENGTH = 256 << 10 };

	prctl(PR_SET_NAME, "writer");
	for (unsigned long round = 0; !finished; round++) {
		burst(round);
		ssize_t written = write(there[1], bytes, LENGTH);

		if (written <= 0)
			complain(&failed, "write", "errno", errno);
		short_transfers += written != LENGTH;
		in_nanosleep(2);
	}
	close(there[1]);
	return unused;
}

static void take_signal(int signal_number)
{
	(void)signal_number;
	signals_taken++;
	sem_post(&signal_taken);
}

static void *await_signals(void *unused)
{
	prctl(PR_SET_NAME, "signalled");
	for (unsigned long round = 0; !finished; round++) {
		burst(round);
		in_nanosleep(1);
	}
	return unused;
}

/* A traced thread is woken even by a signal that it ignores, such as SIGWINCH or SIGCHLD. */
static void send_signals(pthread_t receiver)
{
	for (int64_t end = now() + amount * MS; now() < end; in_nanosleep(2)) {
		int64_t start = now();
		struct timespec limit = span(time_on(CLOCK_REALTIME) / MS + 5000);

		pthread_kill(receiver, SIGRTMIN);
		if (sem_timedwait(&signal_taken, &limit) != 0)
			complain(&failed, "a signal is lost", "errno", errno);
		check_delay("a signal", now() - start);
		if (++signals_sent % 8 == 0)
			pthread_kill(calls[signals_sent / 8 % COUNT(calls)].thread, SIGWINCH);
	}
}

static void remove_semaphore(void)
{
	semctl(semaphore, 0, IPC_RMID);
}

static void start_calls(void *(*caller)(void *))
{
	require((poller = epoll_create1(0)) >= 0, "epoll_create1");
	require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0, "socketpair");
	require((semaphore = semget(IPC_PRIVATE, 1, 0600)) >= 0, "semget");
	atexit(remove_semaphore);
	for (size_t each = 0; each < COUNT(calls); each++)
		calls[each].thread = start_thread(caller, &calls[each]);
}

static void finish_calls(void)
{
	for (size_t each = 0; each < COUNT(calls); each++)
		join_thread(calls[each].thread);
	say("calls", calls_made);
	say("failed", failed);
	say("interrupted", interrupted);
	say("early", early);
	say("late", late);
}

PROFILED static void *await_input(void *unused)
{
	struct epoll_event event = { .events = EPOLLIN };
	int own = epoll_create1(0);

	prctl(PR_SET_NAME, "idle");
	require(epoll_ctl(own, EPOLL_CTL_ADD, there[0], &event) == 0, "epoll_ctl");
	require(epoll_wait(own, &event, 1, -1) == 1, "epoll_wait with no timeout");
	return unused;
}

static void run_timeouts(void)
{
	pthread_t idle = start_thread(await_input, NULL);

	signal(SIGRTMIN, take_signal); /* A handler makes a call harder to restart. */
	start_calls(call_once);
	announce_when_asleep(COUNT(calls) + 1);
	finish_calls();
	close(there[1]);
	join_thread(idle);
}

static void run_alone(void)
{
	sem_init(&signal_taken, 0, 0);
	signal(SIGRTMIN, take_signal);
	start_calls(call_often);
	pthread_t others[] = { start_thread(await_signals, NULL), start_thread(write_often, NULL),
		               start_thread(drain, NULL) };

	send_signals(others[0]);
	finished = true;
	for (size_t each = 0; each < COUNT(others); each++)
		join_thread(others[each]);
	finish_calls();
	say("short_transfers", short_transfers);
	say("signals_sent", signals_sent);
	say("signals_taken", signals_taken);
}

enum { TRANSFER = 1 << 20, WRITEV = 0, SENDMSG, RECV, RECVMSG, TRANSFER_CALLS };

/* In pieces that no stop can shorten. */
static void *mirror_transfers(void *unused)
{
	char piece[PIPE_BUF] = "";

	for (int64_t round = 0; round < amount; round++) {
		for (ssize_t left = TRANSFER, moved; left; left -= moved) {
			size_t size = left < PIPE_BUF ? (size_t)left : PIPE_BUF;

			moved = round % TRANSFER_CALLS < RECV ? read(there[0], piece, size)
			                                      : write(there[0], piece, size);
			require(moved > 0, "a piece");
		}
	}
	return unused;
}

static void run_transfers(void)
{
	require(socketpair(AF_UNIX, SOCK_STREAM, 0, there) == 0, "socketpair");
	pthread_t mirror = start_thread(mirror_transfers, NULL);

	if (second_amount)
		require(!pthread_setschedparam(pthread_self(), SCHED_IDLE,
		                               &(struct sched_param){ 0 }),
		        "SCHED_IDLE");
	for (int64_t round = 0; round < amount; round++) {
		for (size_t left = TRANSFER; left; short_transfers += left > 0) {
			struct iovec parts[] = { { bytes, left / 2 }, { bytes, left - left / 2 } };
			struct msghdr message = { .msg_iov = parts, .msg_iovlen = COUNT(parts) };
			int64_t call = round % TRANSFER_CALLS;
			ssize_t moved = call == WRITEV    ? writev(there[1], parts, COUNT(parts))
			                : call == SENDMSG ? sendmsg(there[1], &message, 0)
			                : call == RECV    ? recv(there[1], bytes, left, MSG_WAITALL)
			                               : recvmsg(there[1], &message, MSG_WAITALL);

			require(moved > 0, "a transfer");
			left -= (size_t)moved;
		}
	}
	join_thread(mirror);
	say("short_transfers", short_transfers);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "sleeps", run_sleeps },       { "mixed", run_mixed },
		{ "lock", run_lock },           { "pipe", run_pipe },
		{ "deadlock", run_deadlock },   { "timeouts", run_timeouts },
		{ "ping-pong", run_ping_pong }, { "crowd", run_crowd },
		{ "alone", run_alone },         { "busy", run_busy },
		{ "transfers", run_transfers }, { "journal", run_journal },
		{ "stall", run_stall },         { "chatter", run_chatter },
		{ "twins", run_twins },         { "burst", run_burst },
		{ "sparse", run_sparse },       { "requests", run_requests },
		{ "last-nap", run_last_nap },   { "ticks", run_ticks },
		{ "paged-out", run_paged_out }, { "paused", run_paused },
		{ "brief", run_brief },         { "leaderless", run_leaderless },
		{ "brood", run_brood },         { "errands", run_errands },
		{ "stampede", run_stampede },   { "volleys", run_volleys },
	};
	int64_t start = now(), cpu = time_on(CLOCK_THREAD_CPUTIME_ID);
	size_t mode = 0;

	while (argc > 1 && mode < COUNT(modes) && strcmp(argv[1], modes[mode].name) != 0)
		mode++;
	usage_unless(argc > 1 && argc < 5 && mode < COUNT(modes), "MODE NUMBER...");
	amount = argc > 2 ? (int64_t)number(argv[2]) : 0;
	second_amount = argc > 3 ? (int64_t)number(argv[3]) : 0;
	require(pipe(there) == 0 && pipe(back) == 0, "pipe");
	pthread_barrier_init(&both, NULL, 2);
	modes[mode].run();
	say("cpu", time_on(CLOCK_THREAD_CPUTIME_ID) - cpu);
	say("wall", now() - start);
	return failed || early || late || signals_taken != signals_sent;
}
