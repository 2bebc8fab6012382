/* watched-neighbour: a thread sleeps on a stack that lies just below pages which userfaultfd watches,
 * and that the program never touches. Prints how many of those were asked for all the same.
 * Exits with 77 where there is no userfaultfd. */
#include "../workloads/workload.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { STACK_SIZE = 256 << 10, WATCHED_SIZE = 128 << 10, NO_USERFAULTFD = 77 };

static int watcher, faults;

static void *serve_faults(void *unused)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	for (struct uffd_msg fault; read(watcher, &fault, sizeof fault) > 0;) {
		__atomic_add_fetch(&faults, 1, __ATOMIC_RELAXED);
		ioctl(watcher, UFFDIO_ZEROPAGE,
		      &(struct uffdio_zeropage){
		              .range = { fault.arg.pagefault.address / page * page, page } });
	}
	return unused;
}

/* The kernel's copy of this stack ends at the untouched buffer. */
static void *doze(void *unused)
{
	char buffer[16 << 10];

	/* As with musl and Go, nothing then shows from outside where the stack ends. */
	syscall(SYS_set_robust_list, NULL, 3 * sizeof(long));
	for (int round = 0; round < 10; round++)
		usleep(20000);
	__asm__ volatile("" : : "r"(buffer) : "memory");
	return unused;
}

int main(void)
{
	char *memory = mmap(NULL, STACK_SIZE + WATCHED_SIZE, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register watched = { .range = { (uintptr_t)memory + STACK_SIZE,
		                                      WATCHED_SIZE },
		                           .mode = UFFDIO_REGISTER_MODE_MISSING };
	pthread_attr_t on_that_stack;
	pthread_t server, sleeper;

	watcher = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	if (watcher < 0)
		return NO_USERFAULTFD;
	require(ioctl(watcher, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) == 0,
	        "UFFDIO_API");
	require(ioctl(watcher, UFFDIO_REGISTER, &watched) == 0, "UFFDIO_REGISTER");
	pthread_attr_init(&on_that_stack);
	pthread_attr_setstack(&on_that_stack, memory, STACK_SIZE);
	require(!pthread_create(&server, NULL, serve_faults, NULL) &&
	                !pthread_create(&sleeper, &on_that_stack, doze, NULL),
	        "pthread_create");
	pthread_join(sleeper, NULL);
	printf("%d\n", __atomic_load_n(&faults, __ATOMIC_RELAXED));
	return 0;
}
