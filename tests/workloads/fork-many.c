/* fork-many N [INSTRUCTIONS]: forks N children in turn; each runs that many in child_work(). */
#include "workload.h"

#include <sys/wait.h>

PROFILED static void child_work(unsigned long turns)
{
	if (turns > 0)
		spin(turns);
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2 || argc == 3, "N [INSTRUCTIONS]");
	unsigned long turns = argc == 3 ? (unsigned long)(number(argv[2]) / 2) : 0;

	for (unsigned long long left = number(argv[1]); left > 0; left--) {
		pid_t child = fork();

		require(child >= 0, "fork");
		if (child == 0) {
			child_work(turns);
			_exit(0);
		}
		require(waitpid(child, NULL, 0) == child, "waitpid");
	}
	return 0;
}
