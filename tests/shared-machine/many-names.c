/* many-names threads|map|dump BATCHES [PATH]: goes through 5,000 names a batch, and takes a page
 * fault under each. They are its thread's, or those of code that it lists in perf-PID.map or
 * jit-PID.dump; a new function takes the place of an old one. Then it takes 2,000 faults, over
 * half a second, under the name "survivor".
 *
 * With a PATH, each batch waits for that to change, so that a slow observer sees no more names at
 * once than a fast one. Descriptor 3 is then told how many KiB the parent gained after the first
 * quarter of the batches. */
#include "../workloads/workload.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

enum { REPORT = 3, NAMES_A_BATCH = 5000, NAMES_A_PAUSE = 1000, SLOTS = 500, SLOT_SIZE = 64 };
enum { LAST_FAULTS = 2000, LAST_FAULTS_A_PAUSE = 4, MILLISECOND = 1000 };
enum { JITDUMP_MAGIC = 0x4a695444, JITDUMP_VERSION = 1, JIT_CODE_LOAD = 0 };

struct dump_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct code_load {
	uint32_t kind, size;
	uint64_t time;
	uint32_t pid, tid;
	uint64_t mapped_at, address, code_size, index;
	char name[64], code[SLOT_SIZE];
};

typedef void toucher(volatile char *memory);

static enum { THREADS, MAP, DUMP } kind;
static char *slots, *page, list_path[64];
static FILE *list;

/* Refers to nothing outside itself, so that a copy of it runs anywhere. */
PROFILED static void touch(volatile char *memory)
{
	*memory = 1;
}

static void *map(size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	return memory;
}

static uint64_t nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return nanoseconds(time);
}

/* A jitdump is announced by an executable mapping of it. */
static void start_dump(void)
{
	struct dump_header header = {
		.magic = JITDUMP_MAGIC,
		.version = JITDUMP_VERSION,
		.size = sizeof header,
		.machine = EM_NONE,
		.pid = (uint32_t)getpid(),
		.time = now(),
	};

	require(fwrite(&header, sizeof header, 1, list) == 1 && !fflush(list), list_path);
	require(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(list), 0) != MAP_FAILED,
	        "mmap");
}

static void start_jit(void)
{
	slots = map(SLOTS * SLOT_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
	for (size_t slot = 0; slot < SLOTS; slot++)
		memcpy(slots + slot * SLOT_SIZE, (void *)touch, SLOT_SIZE);
	__builtin___clear_cache(slots, slots + SLOTS * SLOT_SIZE);
	snprintf(list_path, sizeof list_path, kind == MAP ? "/tmp/perf-%ld.map" : "jit-%ld.dump",
	         (long)getpid());
	list = fopen(list_path, "w+");
	require(list, list_path);
	if (kind == DUMP)
		start_dump();
}

static void list_load(const char *name, const char *code, unsigned serial)
{
	struct code_load load = {
		.kind = JIT_CODE_LOAD,
		.size = sizeof load,
		.time = now(),
		.pid = (uint32_t)getpid(),
		.tid = (uint32_t)getpid(),
		.mapped_at = (uintptr_t)code,
		.address = (uintptr_t)code,
		.code_size = SLOT_SIZE,
		.index = serial,
	};

	snprintf(load.name, sizeof load.name, "%s", name);
	fwrite(&load, sizeof load, 1, list);
}

/* Returns the code that now has the name. */
static toucher *take_name(const char *name, unsigned serial)
{
	if (kind == THREADS) {
		prctl(PR_SET_NAME, name);
		return touch;
	}
	char *code = slots + serial % SLOTS * SLOT_SIZE;

	if (kind == MAP)
		fprintf(list, "%lx %x %s\n", (unsigned long)code, SLOT_SIZE, name);
	else
		list_load(name, code, serial);
	require(!fflush(list), list_path);
	return (toucher *)code;
}

static void take_fault(toucher *code)
{
	madvise(page, 1, MADV_DONTNEED);
	code(page);
}

static void run_batch(unsigned batch)
{
	char name[64];

	for (unsigned each = 0; each < NAMES_A_BATCH; each++) {
		unsigned serial = batch * NAMES_A_BATCH + each;

		snprintf(name, sizeof name, "job_%u_of_a_service_that_runs_for_days", serial);
		take_fault(take_name(name, serial));
		if (each % NAMES_A_PAUSE == 0)
			usleep(MILLISECOND);
	}
}

static uint64_t changed_at(const char *path)
{
	struct stat status;

	require(!stat(path, &status), path);
	return nanoseconds(status.st_mtim);
}

static void await_change(const char *path)
{
	for (uint64_t before = changed_at(path); changed_at(path) == before;)
		usleep(MILLISECOND);
}

static long parent_kib(void)
{
	char text[BUFSIZ];
	long kib = 0;

	snprintf(text, sizeof text, "/proc/%ld/status", (long)getppid());
	FILE *status = fopen(text, "r");

	require(status, text);
	while (fgets(text, sizeof text, status))
		sscanf(text, "RssAnon: %ld", &kib);
	fclose(status);
	require(kib > 0, "RssAnon");
	return kib;
}

int main(int argc, char **argv)
{
	const char *usage = "threads|map|dump BATCHES [PATH]";
	long early_kib = 0;

	usage_unless(argc == 3 || argc == 4, usage);
	kind = !strcmp(argv[1], "map") ? MAP : !strcmp(argv[1], "dump") ? DUMP : THREADS;
	usage_unless(kind != THREADS || !strcmp(argv[1], "threads"), usage);
	unsigned batches = (unsigned)number(argv[2]);
	const char *pacer = argv[3];

	page = map(1, PROT_READ | PROT_WRITE);
	if (kind != THREADS)
		start_jit();
	for (unsigned batch = 0; batch < batches; batch++) {
		if (batch == batches / 4)
			early_kib = parent_kib();
		run_batch(batch);
		if (pacer)
			await_change(pacer);
	}
	if (pacer)
		dprintf(REPORT, "%ld\n", parent_kib() - early_kib);

	toucher *survivor = take_name("survivor", 0);

	for (int each = 0; each < LAST_FAULTS; each++) {
		take_fault(survivor);
		if (each % LAST_FAULTS_A_PAUSE == 0)
			usleep(MILLISECOND);
	}
	if (pacer)
		await_change(pacer);
	if (kind == MAP)
		unlink(list_path);
	return 0;
}
