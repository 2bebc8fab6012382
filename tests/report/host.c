/* host STEP...: changes its own mappings, and takes a known number of page faults in each.
 *   LIBRARY NAME   loads a plugin, prints where NAME is, runs it and unloads it
 *   jit NAME       the same for a copy of one, in anonymous memory; `jit-late` writes the map only
 *                  at exit, and `jit-never` leaves it to the caller
 *   fork -         runs the remaining steps in a child
 *   run COMMAND    by the shell
 *   clock -        reads the clock for a while */
#include "../workloads/workload.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "plugin.c"

typedef void plugin(volatile char *memory, size_t page);

static void run_plugin(plugin *function)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), size = 4096 * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(function && memory != MAP_FAILED, "plugin");
	madvise(memory, size, MADV_NOHUGEPAGE);
	function(memory, page);
	munmap(memory, size);
	dprintf(STDOUT_FILENO, "%d %p\n", (int)getpid(), (void *)function);
}

static void write_map(const void *code, const char *name)
{
	char path[64];

	snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
	FILE *map = fopen(path, "w");
	require(map, path);
	fprintf(map, "%p 100 %s\n", code, name);
	fclose(map);
}

static void run_jit(const char *when, const char *name)
{
	char *code = mmap(NULL, 256, PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(code != MAP_FAILED, "mmap");
	memcpy(code, (const void *)copied, 256);
	__builtin___clear_cache(code, code + 256);
	if (!*when)
		write_map(code, name);
	run_plugin((plugin *)(void *)code);
	if (strcmp(when, "-late") == 0) {
		usleep(300000);
		write_map(code, name);
	}
}

static void read_clock(void)
{
	struct timespec time;

	while (clock() < CLOCKS_PER_SEC / 5)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
}

int main(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i += 2) {
		const char *step = argv[i], *name = argv[i + 1];

		if (strcmp(step, "fork") == 0) {
			if (fork())
				return wait(NULL) < 0;
		} else if (strcmp(step, "run") == 0) {
			execl("/bin/sh", "sh", "-c", name, (char *)NULL);
		} else if (strcmp(step, "clock") == 0) {
			read_clock();
		} else if (strncmp(step, "jit", 3) == 0) {
			run_jit(step + 3, name);
		} else {
			void *library = dlopen(step, RTLD_NOW);

			require(library, step);
			run_plugin((plugin *)dlsym(library, name));
			dlclose(library);
		}
	}
	return 0;
}
