/* reports-exits: prints 1 if the kernel reports an inherited event's count as its task ends, and 0
 * if not. The checks of `record -s` go by this, and never by asking pmu. */
#include "../workloads/workload.h"

#include <linux/perf_event.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

int main(void)
{
	struct perf_event_attr attr = { .size = sizeof attr,
		                        .type = PERF_TYPE_SOFTWARE,
		                        .config = PERF_COUNT_SW_PAGE_FAULTS,
		                        .exclude_kernel = 1 };
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	/* An event that the child lacks keeps the kernel from trading the two tasks' events. */
	require(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0, "perf_event_open");
	attr.inherit = attr.inherit_stat = 1;
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, sched_getcpu(), -1, 0);
	struct perf_event_mmap_page *ring = mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, fd, 0);

	require(ring != MAP_FAILED, "mmap");
	if (fork() == 0)
		_exit(0);
	require(wait(NULL) > 0, "wait");
	printf("%d\n", ring->data_head > 0);
	return 0;
}
