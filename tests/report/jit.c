/* jit fork|cut-dump: runs generated code for 100 ms. With `fork`, a child runs it, and the parent lists it as
 * `compiled` in the perf map whose path it prints. With `cut-dump`, the only record of its jitdump lacks its end. */
#include "../workloads/workload.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

enum { CODE_SIZE = 4096 };

extern const char model_start[] __asm__("__start_model"), model_end[] __asm__("__stop_model");

__attribute__((used, section("model"))) static void work(void)
{
	spin(1000000);
}

static void run(void *code)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		((void (*)(void))code)();
}

static void write_cut_dump(const char *path, void *code)
{
	uint32_t pid = (uint32_t)getpid(), header[10] = { 0x4a695444, 1, sizeof header, 0, 0, pid };
	uint32_t load[] = { 0, 56 + 16 + CODE_SIZE, 0, 0, pid, pid };
	uint64_t place[] = { (uintptr_t)code, (uintptr_t)code, CODE_SIZE, 0 };
	FILE *dump = fopen(path, "w+");

	require(dump, path);
	fwrite(header, sizeof header, 1, dump);
	fwrite(load, sizeof load, 1, dump);
	fwrite(place, sizeof place, 1, dump);
	fputs("comp", dump);
	fflush(dump);
	require(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED,
	        "mmap");
	fclose(dump);
}

int main(int argc, char **argv)
{
	char *code = mmap(NULL, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	usage_unless(argc == 2, "fork|cut-dump");
	require(code != MAP_FAILED, "mmap");
	memcpy(code, model_start, (uintptr_t)model_end - (uintptr_t)model_start);
	__builtin___clear_cache(code, code + CODE_SIZE);
	if (strcmp(argv[1], "fork") != 0) {
		snprintf(path, sizeof path, "jit-%d.dump", (int)getpid());
		write_cut_dump(path, code);
		run(code);
		return 0;
	}
	snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
	FILE *map = fopen(path, "w");

	require(map, path);
	fprintf(map, "%lx %x compiled\n", (unsigned long)code, CODE_SIZE);
	fclose(map);
	if (fork() == 0) {
		run(code);
		return 0;
	}
	wait(NULL);
	puts(path);
	return 0;
}
