/* churn KIND N: makes N things in turn, each of which takes 20 page faults and is then gone.
 *
 *   libraries   copies of ./churn.so, which is this file, each loaded and deleted
 *   threads     threads, each with a name of its own; these take no faults of note
 *   jits        processes that run generated code, each with a map of 200 functions */
#include "../workloads/workload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

enum { FAULTS = 20, CODE_SIZE = 128, MOST_JITS = 10000 };

typedef void toucher(volatile char *memory, size_t page);

/* Refers to nothing outside itself, so that a copy of it runs anywhere. */
PROFILED void touch_some(volatile char *memory, size_t page)
{
	for (size_t each = 0; each < FAULTS; each++)
		memory[each * page] = 1;
}

static void *map(size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	return memory;
}

/* The pause leaves the recorder time to see what is about to go. */
static void take_faults(toucher *touch)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	void *memory = map(FAULTS * page, PROT_READ | PROT_WRITE);

	touch(memory, page);
	munmap(memory, FAULTS * page);
	usleep(1000);
}

static void use_library(unsigned serial)
{
	char path[64];

	snprintf(path, sizeof path, "./temporary-%u.so", serial);
	int from = open("churn.so", O_RDONLY), to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);

	require(sendfile(to, from, NULL, 1 << 30) > 0 && !close(from) && !close(to), path);
	void *library = dlopen(path, RTLD_NOW);

	require(library, path);
	take_faults((toucher *)dlsym(library, "touch_some"));
	dlclose(library);
}

static void remove_libraries(unsigned from, unsigned to)
{
	char path[64];

	for (; from < to; from++) {
		snprintf(path, sizeof path, "./temporary-%u.so", from);
		require(unlink(path) == 0, path);
	}
}

/* Each file outlasts its use by a while, so that the recorder can open it. */
static void make_libraries(unsigned count)
{
	const unsigned lag = 300;

	for (unsigned each = 0; each < count; each++) {
		use_library(each);
		if (each >= lag)
			remove_libraries(each - lag, each - lag + 1);
	}
	usleep(300000);
	remove_libraries(count > lag ? count - lag : 0, count);
}

static void *take_name(void *name)
{
	prctl(PR_SET_NAME, name);
	return NULL;
}

static void make_threads(unsigned count)
{
	for (unsigned each = 0; each < count; each++) {
		char name[16];
		pthread_t thread;

		snprintf(name, sizeof name, "job-%u", each);
		errno = pthread_create(&thread, NULL, take_name, name);
		require(errno == 0 && pthread_join(thread, NULL) == 0, "pthread_create");
	}
}

static const char *map_path(pid_t pid)
{
	static char path[64];

	snprintf(path, sizeof path, "/tmp/perf-%ld.map", (long)pid);
	return path;
}

static void be_jit(void)
{
	char *code = map(CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
	FILE *names = fopen(map_path(getpid()), "w");

	require(names, "the map");
	memcpy(code, (void *)touch_some, CODE_SIZE);
	__builtin___clear_cache(code, code + CODE_SIZE);
	fprintf(names, "%lx %x generated\n", (unsigned long)code, CODE_SIZE);
	for (unsigned long each = 1; each < 200; each++)
		fprintf(names, "%lx %x idle_%ld_%lu\n", (unsigned long)code + each * CODE_SIZE,
		        CODE_SIZE, (long)getpid(), each);
	require(fclose(names) == 0, "the map");
	take_faults((toucher *)code);
	_exit(0);
}

static void make_jits(unsigned count)
{
	static pid_t children[MOST_JITS];

	usage_unless(count <= MOST_JITS, "jits N (10000 at most)");
	for (unsigned each = 0; each < count; each++) {
		children[each] = fork();
		if (children[each] == 0)
			be_jit();
		require(children[each] > 0 && wait(NULL) > 0, "fork");
	}
	usleep(500000);
	for (unsigned each = 0; each < count; each++)
		unlink(map_path(children[each]));
}

int main(int argc, char **argv)
{
	usage_unless(argc == 3, "libraries|threads|jits N");
	unsigned count = (unsigned)number(argv[2]);

	if (!strcmp(argv[1], "libraries"))
		make_libraries(count);
	else if (!strcmp(argv[1], "threads"))
		make_threads(count);
	else
		make_jits(count);
	return 0;
}
