/* time-limit SECONDS COMMAND...: runs the command in a session of its own, with every signal at
 * its default, and kills what is left of its process group afterwards. Exits with 124 if time
 * ran out. timeout(1) would pass on the SIGINT that a shell ignores in its background jobs. */
#include "workload.h"

#include <signal.h>
#include <sys/wait.h>

static pid_t child;
static volatile sig_atomic_t stopped_by;

/* The first signal lets the command clean up; the alarm that follows does not. */
static void stop(int signal_number)
{
	kill(-child, stopped_by ? SIGKILL : SIGTERM);
	if (!stopped_by)
		stopped_by = signal_number;
	alarm(2);
}

int main(int argc, char **argv)
{
	int status;

	usage_unless(argc > 2, "SECONDS COMMAND...");
	unsigned seconds = (unsigned)number(argv[1]);

	child = fork();
	require(child >= 0, "fork");
	if (child == 0) {
		setsid();
		for (int each = 1; each < NSIG; each++)
			signal(each, SIG_DFL);
		return become(argv + 2);
	}
	signal(SIGALRM, stop);
	signal(SIGINT, stop);
	signal(SIGTERM, stop);
	signal(SIGHUP, stop);
	alarm(seconds);
	require(waitpid(child, &status, 0) == child, "waitpid");
	kill(-child, SIGKILL);
	if (stopped_by)
		return stopped_by == SIGALRM ? 124 : 128 + stopped_by;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
