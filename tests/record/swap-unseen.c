/* swap-unseen gone|stays|restored: run by the recorder. Spends 100 ms in before(), and loads
 * ./old.so, which never runs. Then it stops the recorder, fills the buffer of mapping records, and
 * spends 200 ms in ./new.so at the same address. The word says what the recorder finds there when
 * it goes on: nothing, the new library, or the old one. */
#include "busy.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

PROFILED static void before(void)
{
	stay_busy(100);
}

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	require(library, path);
	return library;
}

/* Each CPU has a buffer of its own. */
static void stay_on_this_cpu(void)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(sched_getcpu(), &only);
	require(sched_setaffinity(0, sizeof only, &only) == 0, "sched_setaffinity");
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2, "gone|stays|restored");
	stay_on_this_cpu();
	before();
	void *spare = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *library = load("./old.so"), *place = dlsym(library, "old_work");

	usleep(300000);
	kill(getppid(), SIGSTOP);
	for (int each = 0; each < 10000; each++) {
		mprotect(spare, 1, PROT_READ | PROT_EXEC);
		mprotect(spare, 1, PROT_READ);
	}
	dlclose(library);
	library = load("./new.so");
	void (*work)(unsigned long) = (void (*)(unsigned long))dlsym(library, "new_work");

	work(200);
	if (strcmp(argv[1], "stays") != 0)
		dlclose(library);
	if (!strcmp(argv[1], "restored"))
		load("./old.so");
	kill(getppid(), SIGCONT);
	usleep(300000);
	require((void *)work == place, "taking the first library's address");
	return 0;
}
