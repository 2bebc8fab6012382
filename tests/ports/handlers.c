/* handlers MILLIONS: spins that many turns in a handler with SA_SIGINFO, and a third as many in one
 * without. The kernel gives the two different frames. Both signals interrupt interrupted(). */
#include "../workloads/workload.h"

#include <signal.h>
#include <sys/time.h>

static unsigned long turns;
static volatile sig_atomic_t handled;

PROFILED static void with_info(int signal, siginfo_t *info, void *context)
{
	(void)info;
	(void)context;
	spin(turns);
	handled = signal;
}

PROFILED static void without_info(int signal)
{
	spin(turns / 3);
	handled = signal;
}

PROFILED static void interrupted(void)
{
	while (!handled)
		continue;
}

int main(int argc, char **argv)
{
	const struct sigaction actions[] = { { .sa_sigaction = with_info, .sa_flags = SA_SIGINFO },
		                             { .sa_handler = without_info } };
	const struct itimerval soon = { .it_value.tv_usec = 1000 };

	usage_unless(argc == 2, "MILLIONS");
	turns = (unsigned long)number(argv[1]) * 1000000;
	for (size_t i = 0; i < sizeof actions / sizeof *actions; i++) {
		handled = 0;
		require(sigaction(SIGALRM, &actions[i], NULL) == 0, "sigaction");
		require(setitimer(ITIMER_REAL, &soon, NULL) == 0, "setitimer");
		interrupted();
	}
	return 0;
}
