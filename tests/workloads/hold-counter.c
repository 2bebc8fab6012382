/* hold-counter COMMAND...: runs the command while one general counter of each CPU is pinned, as a
 * watchdog would hold it. */
#include "workload.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {
		.size = sizeof attr,
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_INSTRUCTIONS,
		.pinned = 1,
	};
	int status;

	usage_unless(argc > 1, "COMMAND...");
	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
		require(syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC) >= 0,
		        "perf_event_open");
	pid_t child = fork();

	require(child >= 0, "fork");
	if (child == 0)
		return become(argv + 1);
	require(waitpid(child, &status, 0) == child, "waitpid");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
