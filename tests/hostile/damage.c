/* damage cut|cut-noticed|corrupt STRIDE FILE PMU: reports on damaged copies of a recording, in each
 * view in turn, within 256 MiB of address space. It takes every STRIDEth case, and prints those that
 * end in neither a report nor a clear error. Under cut-noticed, a report must also fail --strict. */
#include "../workloads/workload.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { MEMORY = 256 << 20, CPU_SECONDS = 5, BLOCKED_SECONDS = 60 };

static uint8_t original[1 << 20], copy[sizeof original];
static unsigned long cases, runs, failures, stride, slowest, largest;
static bool must_notice;
static const char *pmu;

static void report(const char *view)
{
	setrlimit(RLIMIT_AS, &(struct rlimit){ MEMORY, MEMORY });
	setrlimit(RLIMIT_CPU, &(struct rlimit){ CPU_SECONDS, CPU_SECONDS });
	alarm(BLOCKED_SECONDS);
	require(freopen("/dev/null", "w", stdout) && freopen("said", "w", stderr), "redirect");
	execl(pmu, pmu, "report", "-idamaged", "--symfs=root", "--kallsyms=kallsyms", "--strict",
	      view, NULL);
	_exit(127);
}

static bool error_is_clear(void)
{
	char said[256] = "";
	int fd = open("said", O_RDONLY);

	require(read(fd, said, sizeof said - 1) >= 0, "said");
	close(fd);
	return !strncmp(said, "pmu: ", 5) && !strstr(said, "out of memory");
}

static void try_copy(size_t size, const char *what)
{
	static const char *const views[] = { "--children", "--script", "--flame", "-gcallee",
		                             "--json",     "--folded", "--header" };
	struct rusage usage;
	int status;

	if (cases++ % stride)
		return;
	const char *view = views[runs++ % (sizeof views / sizeof *views)];
	int fd = open("damaged", O_WRONLY | O_CREAT, 0600);
	require(write(fd, copy, size) == (ssize_t)size && !ftruncate(fd, (off_t)size), "damaged");
	close(fd);
	fflush(stdout);
	pid_t child = fork();
	if (child == 0)
		report(view);
	require(child > 0 && wait4(child, &status, 0, &usage) == child, "fork");
	timeradd(&usage.ru_utime, &usage.ru_stime, &usage.ru_utime);
	slowest = MAX(slowest, (unsigned long)(usage.ru_utime.tv_sec * 1000 +
	                                       usage.ru_utime.tv_usec / 1000));
	largest = MAX(largest, (unsigned long)usage.ru_maxrss);
	status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	if (status == 124 || (status == 0 && !must_notice) || (status == 125 && error_is_clear()))
		return;
	printf("%s, %s: status %d\n", what, view, status);
	failures++;
}

/* Every aligned field of 2, 4 or 8 bytes takes each of these values. */
static void corrupt(size_t size, size_t at, size_t width)
{
	uint64_t old = 0, top = UINT64_C(1) << (8 * width - 1);
	char what[80];

	memcpy(&old, original + at, width);
	const uint64_t values[] = { 0, UINT64_MAX, top - 1, top, old + 1, old - 8, old ^ top >> 4 };
	for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
		memcpy(copy + at, &values[i], width);
		snprintf(what, sizeof what, "%zu bytes at %zu set to %#llx", width, at,
		         (unsigned long long)values[i]);
		if (memcmp(copy + at, original + at, width) != 0)
			try_copy(size, what);
	}
	memcpy(copy + at, original + at, width);
}

int main(int argc, char **argv)
{
	usage_unless(argc == 5, "cut|cut-noticed|corrupt STRIDE FILE PMU");
	bool cuts = strcmp(argv[1], "corrupt") != 0;
	ssize_t size = read(open(argv[3], O_RDONLY | O_CLOEXEC), original, sizeof original);
	char what[80];

	require(size > 0, argv[3]);
	memcpy(copy, original, sizeof copy);
	must_notice = !strcmp(argv[1], "cut-noticed");
	stride = (unsigned long)number(argv[2]);
	pmu = argv[4];
	for (size_t at = 0; at < (size_t)size; at++) {
		snprintf(what, sizeof what, "cut at %zu", at);
		if (cuts)
			try_copy(at, what);
		for (size_t width = 2;
		     !cuts && width <= 8 && at % width == 0 && at + width <= (size_t)size;
		     width *= 2)
			corrupt((size_t)size, at, width);
	}
	printf("%lu runs; at most %lu ms of CPU and %lu KiB\n", runs, slowest, largest);
	return failures != 0;
}
