/* careless ignores|forgets COMMAND...: runs the command to its end, and never collects it; either
 * because SIGCHLD is ignored, or by leaving a zombie. */
#include "../workloads/workload.h"

#include <signal.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
	siginfo_t unused;

	usage_unless(argc > 2, "ignores|forgets COMMAND...");
	if (strcmp(argv[1], "ignores") == 0)
		signal(SIGCHLD, SIG_IGN);
	pid_t child = fork();

	require(child >= 0, "fork");
	if (child == 0)
		return become(argv + 2);
	waitid(P_PID, (id_t)child, &unused, WEXITED | WNOWAIT);
	return 0;
}
