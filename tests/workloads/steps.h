/* Work of a known size, described by words. Each chain of steps runs in turn; a comma ends one.
 *
 *   spin N      N million user instructions      cpu N     moves to that CPU, and stays
 *   sleep N     for N milliseconds               touch N   makes N MiB resident
 *   stop        until SIGCONT comes              exec ...  becomes the program that follows
 *
 * These run the rest of their chain:
 *
 *   times N     N times                          child     in a child, and waits for it
 *   threads N   in N threads at once             unwaited  in a child, which is left a zombie
 *   daemon      in a child, which lives on       ignored   in a child, with SIGCHLD ignored
 *
 * None returns before its work is done, so tasks are never busy side by side, except threads. */
#ifndef STEPS_H
#define STEPS_H

#include "workload.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { MOST_THREADS = 256, DAEMON_SECONDS = 3 };

static void run_chain(char **words);

static void step_spin(unsigned long millions, char **rest)
{
	spin(millions * 500000);
	run_chain(rest);
}

static void step_sleep(unsigned long milliseconds, char **rest)
{
	usleep((unsigned)milliseconds * 1000);
	run_chain(rest);
}

static void step_cpu(unsigned long cpu, char **rest)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	require(sched_setaffinity(0, sizeof only, &only) == 0, "sched_setaffinity");
	run_chain(rest);
}

static void step_touch(unsigned long mebibytes, char **rest)
{
	void *memory = mmap(NULL, mebibytes << 20, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	run_chain(rest);
}

static void step_times(unsigned long count, char **rest)
{
	while (count--)
		run_chain(rest);
}

static void *thread_main(void *rest)
{
	run_chain(rest);
	return NULL;
}

static void step_threads(unsigned long count, char **rest)
{
	pthread_t threads[MOST_THREADS];

	usage_unless(count <= MOST_THREADS, "threads N (256 at most) ...");
	for (unsigned long each = 0; each < count; each++) {
		errno = pthread_create(&threads[each], NULL, thread_main, rest);
		require(errno == 0, "pthread_create");
	}
	for (unsigned long each = 0; each < count; each++)
		pthread_join(threads[each], NULL);
}

static void step_stop(char **rest)
{
	raise(SIGSTOP);
	run_chain(rest);
}

/* Returns what waitid does, once the child has ended. */
static int run_in_child(char **rest, int wait_options)
{
	siginfo_t ending;
	pid_t child = fork();

	require(child >= 0, "fork");
	if (child == 0) {
		run_chain(rest);
		_exit(0);
	}
	return waitid(P_PID, (id_t)child, &ending, WEXITED | wait_options);
}

static void step_child(char **rest)
{
	require(run_in_child(rest, 0) == 0, "waitid");
}

static void step_unwaited(char **rest)
{
	require(run_in_child(rest, WNOWAIT) == 0, "waitid");
}

static void step_ignored(char **rest)
{
	signal(SIGCHLD, SIG_IGN);
	require(run_in_child(rest, 0) != 0 && errno == ECHILD, "waitid");
	signal(SIGCHLD, SIG_DFL);
}

static void step_daemon(char **rest)
{
	int done[2];
	char nothing;

	require(pipe(done) == 0, "pipe");
	pid_t child = fork();

	require(child >= 0, "fork");
	if (child == 0) {
		setsid();
		run_chain(rest);
		close(done[1]);
		sleep(DAEMON_SECONDS);
		_exit(0);
	}
	close(done[1]);
	require(read(done[0], &nothing, 1) == 0, "read");
	close(done[0]);
}

static void step_exec(char **rest)
{
	usage_unless(*rest, "exec PROGRAM ARGUMENT...");
	execvp(*rest, rest);
	require(false, *rest);
}

static const struct step {
	const char *name;
	void (*with_number)(unsigned long, char **rest);
	void (*bare)(char **rest);
} steps[] = {
	{ "spin", step_spin, NULL },         { "sleep", step_sleep, NULL },
	{ "cpu", step_cpu, NULL },           { "touch", step_touch, NULL },
	{ "times", step_times, NULL },       { "threads", step_threads, NULL },
	{ "stop", NULL, step_stop },         { "child", NULL, step_child },
	{ "unwaited", NULL, step_unwaited }, { "ignored", NULL, step_ignored },
	{ "daemon", NULL, step_daemon },     { "exec", NULL, step_exec },
};

static void run_chain(char **words)
{
	const struct step *step = steps;

	if (!words[0] || !strcmp(words[0], ","))
		return;
	while (strcmp(step->name, words[0]) != 0)
		usage_unless(++step < steps + sizeof steps / sizeof *steps,
		             "STEP... (see steps.h)");
	usage_unless(step->bare || words[1], "STEP N ...");
	if (step->bare)
		step->bare(words + 1);
	else
		step->with_number((unsigned long)number(words[1]), words + 2);
}

static void run_steps(char **words)
{
	run_chain(words);
	for (; *words; words++)
		if (!strcmp(*words, ","))
			run_chain(words + 1);
}

#endif
