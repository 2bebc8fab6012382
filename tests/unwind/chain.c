/* Runs a known chain of calls: first, second, third, relay, fourth, leaf. The functions are short,
 * so many samples fall in prologues and epilogues. The mode says what calls `first`. */
#include "../workloads/workload.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

void relay(void (*function)(void));

/* Takes the address, and keeps the call before it from becoming a jump. */
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static volatile sig_atomic_t handled;
static volatile size_t variable_size = 24;
static unsigned long long turns;

PROFILED static void leaf(void)
{
	spin(4);
}

PROFILED static void fourth(void)
{
	char large[1100];

	large[0] = 0; /* the kernel copies a stack only as far as its pages exist */
	USE(large);
	leaf();
	USE(large);
}

/* Realigns the stack, which on x86 takes expressions to describe. */
PROFILED static void third(void)
{
	_Alignas(64) char aligned[64];
	char variable[variable_size];

	USE(aligned);
	relay(fourth);
	USE(variable);
}

PROFILED static void second(void)
{
	char variable[variable_size];

	third();
	USE(variable);
}

PROFILED static void first(void)
{
	for (unsigned long long i = 0; i < turns; i++)
		second();
}

PROFILED static void handler(int signal)
{
	first();
	handled = signal;
}

/* The timer runs only while the process does, so the signal comes in the loop. */
PROFILED static void interrupted(int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	struct itimerval timer = { .it_value.tv_usec = 10000 };

	require(sigaction(SIGVTALRM, &action, NULL) == 0, "sigaction");
	require(setitimer(ITIMER_VIRTUAL, &timer, NULL) == 0, "setitimer");
	while (!handled)
		;
	USE(&timer);
}

PROFILED static void *thread(void *argument)
{
	first();
	USE(argument);
	return argument;
}

/* Uses more stack than a sample can copy. */
PROFILED static void deep(int levels)
{
	char large[4000];

	memset(large, levels, sizeof large);
	if (levels > 1)
		deep(levels - 1);
	else
		first();
	USE(large);
}

PROFILED static void read_clock(void)
{
	struct timespec now;

	for (unsigned long long i = 0; i < turns; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

int main(int count, char **arguments)
{
	pthread_t id;

	usage_unless(count == 3, "plain|signal|siginfo|thread|deep|clock TURNS");
	turns = number(arguments[2]);
	if (!strcmp(arguments[1], "plain"))
		first();
	else if (!strncmp(arguments[1], "sig", 3))
		interrupted(strcmp(arguments[1], "signal") ? SA_SIGINFO : 0);
	else if (!strcmp(arguments[1], "deep"))
		deep(20);
	else if (!strcmp(arguments[1], "clock"))
		read_clock();
	else
		require(!pthread_create(&id, NULL, thread, NULL) && !pthread_join(id, NULL),
		        "thread");
	return 0;
}
