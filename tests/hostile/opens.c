/* opens PATH COMMAND...: runs the command, then prints whether anything opened the path. */
#include "../workloads/workload.h"

#include <sys/inotify.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
	int watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), status;
	char events[4096];

	usage_unless(argc > 2, "PATH COMMAND...");
	require(inotify_add_watch(watcher, argv[1], IN_OPEN) >= 0, argv[1]);
	pid_t child = fork();
	if (child == 0)
		return become(argv + 2);
	require(child > 0 && waitpid(child, &status, 0) == child, "fork");
	puts(read(watcher, events, sizeof events) > 0 ? "it was opened" : "it was left alone");
	return status != 0;
}
