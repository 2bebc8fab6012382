/* handlers MILLIONS: spins that many turns in a handler with SA_SIGINFO, and a third as many in one
 * without. The kernel gives the two different frames. Both signals interrupt interrupted(). */
#include "../workloads/workload.h"

#include <signal.h>
#include <sys/time.h>

static unsigned long turns;
/* A signal that comes before interrupted() is at work, as in a slow setitimer, does nothing. */
static volatile sig_atomic_t is_waiting;

PROFILED static void with_info(int signal, siginfo_t *info, void *context)
{
	(void)signal;
	(void)info;
	(void)context;
	if (is_waiting)
		spin(turns);
	is_waiting = 0;
}

PROFILED static void without_info(int signal)
{
	(void)signal;
	if (is_waiting)
		spin(turns / 3);
	is_waiting = 0;
}

PROFILED static void interrupted(void)
{
	is_waiting = 1;
	while (is_waiting)
		continue;
}

int main(int argc, char **argv)
{
	const struct sigaction actions[] = { { .sa_sigaction = with_info, .sa_flags = SA_SIGINFO },
		                             { .sa_handler = without_info } };
	const struct itimerval often = { .it_value.tv_usec = 1, .it_interval.tv_usec = 10000 };

	usage_unless(argc == 2, "MILLIONS");
	turns = (unsigned long)number(argv[1]) * 1000000;
	for (size_t i = 0; i < sizeof actions / sizeof *actions; i++) {
		require(sigaction(SIGALRM, &actions[i], NULL) == 0, "sigaction");
		require(setitimer(ITIMER_REAL, &often, NULL) == 0, "setitimer");
		interrupted();
	}
	return 0;
}
