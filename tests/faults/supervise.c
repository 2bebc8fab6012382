/* supervise [closed-pipe | descriptors=N] COMMAND...: exits as the command does, or with 99 if that
 * left a child behind. Its standard output can be a pipe with no reader, or its descriptors few. */
#include "../workloads/workload.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { LEFT_A_CHILD = 99 };

static int start(char **words)
{
	int ends[2];

	if (!strcmp(*words, "closed-pipe")) {
		require(!pipe(ends) && dup2(ends[1], STDOUT_FILENO) >= 0, "pipe");
		close(ends[0]);
		close(ends[1]);
		words++;
	} else if (!strncmp(*words, "descriptors=", strlen("descriptors="))) {
		rlim_t limit = number(*words++ + strlen("descriptors="));

		for (rlim_t fd = STDERR_FILENO + 1; fd < limit; fd++)
			close((int)fd);
		require(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, limit }), "setrlimit");
	}
	return become(words);
}

int main(int argc, char **argv)
{
	int status;

	usage_unless(argc > 2, "[closed-pipe | descriptors=N] COMMAND...");
	require(!prctl(PR_SET_CHILD_SUBREAPER, 1L), "prctl");
	pid_t child = fork();
	if (child == 0)
		return start(argv + 1);
	require(child > 0 && waitpid(child, &status, 0) == child, "fork");
	if (waitpid(-1, NULL, WNOHANG) >= 0)
		return LEFT_A_CHILD;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
