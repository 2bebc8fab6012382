/* stack-shapes SHAPE MILLISECONDS [DEPTH]: spends that much CPU time under a known stack.
 *
 *   leaf        main;outer;caller;leaf, where the leaf needs no frame
 *   returned    main;outer;returned, whose link register is left over from a call of its own
 *   deep        main, DEPTH times recurse, then caller;leaf
 *   untouched   main;sparse;caller;leaf, then as long again in main;sparse;later;caller;leaf;
 *               sparse has 16 KiB of locals, whose whole pages do not exist
 *   alternate   main;interrupted, a signal, then handler;caller;leaf on a stack of their own */
#include "busy.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

/* Takes the address, and keeps the call before it from becoming a jump. */
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static unsigned long milliseconds;
static volatile sig_atomic_t handled;

PROFILED static void leaf(void)
{
	spin(200000);
}

PROFILED static void caller(void)
{
	uint64_t end = nanoseconds_used() + milliseconds * UINT64_C(1000000);

	while (nanoseconds_used() < end)
		leaf();
}

PROFILED static void returned(void)
{
	stay_busy(milliseconds);
}

PROFILED static void outer(void (*inner)(void))
{
	inner();
	USE(inner);
}

PROFILED static void recurse(unsigned long levels)
{
	char local[32] = "";

	if (levels > 1)
		recurse(levels - 1);
	else
		caller();
	USE(local);
}

PROFILED static void later(void)
{
	caller();
	USE(0);
}

PROFILED static void sparse(void)
{
	char buffer[16384];
	size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)buffer % page;

	/* The dynamic linker may have been this deep. */
	madvise(buffer + skipped, (sizeof buffer - skipped) / page * page, MADV_DONTNEED);
	caller();
	later();
	USE(buffer);
}

PROFILED static void handler(int signal)
{
	caller();
	handled = signal;
}

/* The timer runs only while the process does, so the signal comes in the loop. */
PROFILED static void interrupted(void)
{
	static char other[65536];
	stack_t stack = { .ss_sp = other, .ss_size = sizeof other };
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };
	struct itimerval timer = { .it_value.tv_usec = 1000 };

	require(sigaltstack(&stack, NULL) == 0, "sigaltstack");
	require(sigaction(SIGVTALRM, &action, NULL) == 0, "sigaction");
	require(setitimer(ITIMER_VIRTUAL, &timer, NULL) == 0, "setitimer");
	while (!handled)
		;
	USE(&timer);
}

int main(int argc, char **argv)
{
	usage_unless(argc >= 3, "leaf|returned|deep|untouched|alternate MILLISECONDS [DEPTH]");
	milliseconds = (unsigned long)number(argv[2]);
	if (!strcmp(argv[1], "deep") && argc == 4)
		recurse((unsigned long)number(argv[3]));
	else if (!strcmp(argv[1], "untouched"))
		sparse();
	else if (!strcmp(argv[1], "alternate"))
		interrupted();
	else
		outer(strcmp(argv[1], "leaf") ? returned : caller);
	return 0;
}
