/* can-count user|kernel|cpu|hardware: succeeds if the kernel opens an event of that kind. The
 * tests decide what to skip by this, and never by asking pmu. */
#include "workload.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

int main(int argc, char **argv)
{
	const char *kind = argc == 2 ? argv[1] : "";
	bool kernel = !strcmp(kind, "kernel");
	bool cpu = !strcmp(kind, "cpu");
	bool hardware = !strcmp(kind, "hardware");
	struct perf_event_attr attr = {
		.size = sizeof attr,
		.type = hardware ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE,
		.config = hardware ? PERF_COUNT_HW_INSTRUCTIONS : PERF_COUNT_SW_PAGE_FAULTS,
		.exclude_kernel = !kernel,
	};

	usage_unless(kernel || cpu || hardware || !strcmp(kind, "user"),
	             "user|kernel|cpu|hardware");
	require(syscall(SYS_perf_event_open, &attr, cpu ? -1 : 0, cpu ? 0 : -1, -1, 0) >= 0,
	        "perf_event_open");
	return 0;
}
