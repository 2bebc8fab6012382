/* pmu.h: count events in your own code, or sample your own threads, on Linux.
 *
 * Copy this one file into a C99 or C++11 project (gcc or clang). Include it anywhere; in exactly
 * one source file, define PMU_IMPLEMENTATION first. It never allocates, prints or exits.
 *
 * COUNTING
 *
 *	#define PMU_IMPLEMENTATION
 *	#include "pmu.h"
 *	#include <stdio.h>
 *
 *	int main(void)
 *	{
 *		struct pmu_counters counters;
 *		uint64_t before[2], after[2];
 *
 *		if (pmu_open(&counters, "task-clock,page-faults:u") != 0) {
 *			fprintf(stderr, "%s\n", counters.message);
 *			return 1;
 *		}
 *		int error = pmu_read(&counters, before);
 *		puts("the work to measure");
 *		if (!error)
 *			error = pmu_read(&counters, after);
 *		if (!error)
 *			printf("%llu ns\n", (unsigned long long)(after[0] - before[0]));
 *		pmu_close(&counters);
 *		return error != 0;
 *	}
 *
 * Events are spelled as for `pmu stat -e`: "cycles:u,instructions:u", "r1a8", "cpu/event=0xc0/".
 * Functions return 0 or a negative enum pmu_error. After a failure, the struct's `message` names
 * the event, the cause and the fix. Nothing is added to the list: on Intel, put `slots` first if you
 * want topdown-* events.
 *
 * A set counts the thread that opened it, and only that thread may use it: any other, and a forked
 * child, gets PMU_WRONG_THREAD (and no message, since it must not write to the set). Anyone may
 * close it. Its hardware events are on the PMU together, all the time. A set that does not fit is
 * refused, and one that is later pushed off gives PMU_LOST, never a frozen value. Where kernel mode
 * may not be counted, an event with no :u or :k is narrowed and has the status PMU_USER_ONLY. Where
 * some CPUs have no PMU, a visit to one gives PMU_LOST too, until the set is reset.
 *
 * An event that could only give a false 0 is refused: one that happens in a mode that is left out, such
 * as context-switches:u, and one that stays at 0 on work that must move it. To find that out, pmu_open
 * runs a loop for some microseconds, or for some milliseconds if the event is rare.
 *
 * pmu_read takes no system call where the kernel lets a thread read its own counters: on x86
 * (rdpmc), on arm64 with kernel.perf_user_access=1, and on RISC-V. Otherwise it uses read(2), and
 * the counter's `slow` says why. Do not turn user access off while a set is open: the processor then
 * traps before the kernel tells anyone. pmu_read is safe in a signal handler, is no cancellation
 * point, and leaves errno alone.
 *
 * Ordering: the compiler moves no memory access across a read. On x86-64 (lfence) and arm64 (isb),
 * earlier instructions have executed before the first counter is read, though their stores may
 * still be on their way to memory. Later instructions may start early. Counters are read one after
 * the other, in the order given.
 *
 * REGIONS
 *
 *	#define PMU_IMPLEMENTATION
 *	#include "pmu.h"
 *	#include <stdio.h>
 *
 *	static struct pmu_counters counters;
 *	static struct pmu_region printing;
 *
 *	int main(void)
 *	{
 *		int error = pmu_open(&counters, "task-clock");
 *
 *		for (int i = 0; i < 3 && !error; i++) {
 *			pmu_region_begin(&counters, &printing);
 *			puts("the work to measure");
 *			error = pmu_region_end(&counters, &printing);
 *		}
 *		if (error)
 *			fprintf(stderr, "%s\n", counters.message);
 *		else
 *			printf("at best %llu ns\n", (unsigned long long)printing.min[0]);
 *		pmu_close(&counters);
 *		return error != 0;
 *	}
 *
 * A region starts as zeros. Regions nest, and one that is entered recursively counts as its
 * outermost call. The cost of measuring, also that of inner regions, is taken off. That cost is the
 * least seen at open: exact for instructions, a lower bound for cycles and clocks. Do not reset a
 * set inside a region.
 *
 * A skipped end looks like recursion: no later call is added, and `depth` stays above 0. So check
 * that it is 0 before you use the totals. While one thread is inside a region, another gets
 * PMU_WRONG_THREAD from it: give each thread its own, and join them with pmu_region_merge.
 *
 * A BENCHMARK
 *
 *	#define PMU_IMPLEMENTATION
 *	#include "pmu.h"
 *	#include <stdio.h>
 *
 *	static struct pmu_counters counters;
 *	static struct pmu_region regions[] = { PMU_REGION("all"), PMU_REGION("printing") };
 *
 *	static void work(void)
 *	{
 *		PMU_SCOPE(&counters, &regions[0]);
 *		for (int i = 0; i < 3; i++) {
 *			PMU_SCOPE(&counters, &regions[1]);
 *			puts("the work to measure");
 *		}
 *	}
 *
 *	int main(void)
 *	{
 *		char text[1024];
 *
 *		if (pmu_open(&counters, "task-clock,page-faults:u") != 0) {
 *			fprintf(stderr, "%s\n", counters.message);
 *			return 1;
 *		}
 *		work();
 *		pmu_close(&counters);
 *		int length = pmu_region_format(text, sizeof text, PMU_TABLE, &counters, regions, 2);
 *		fputs(text, stdout);
 *		return length < 0 || length >= (int)sizeof text;
 *	}
 *
 * There is a line for each region and event. The columns of PMU_TABLE, and the keys of PMU_JSON (an
 * object a line), are region, event, calls, total, mean, min, max, status and reason. Clocks are in
 * nanoseconds. A region takes no multiplexed set, so no figure is scaled. The status is one of:
 *
 *	exact        every call was counted
 *	user-only    so it was, but kernel mode may not be counted
 *	partial      the figures lack some calls (see `left_out` and `depth`), or are an unproven 0
 *	suspect      it is a clock, which counts both modes whatever its :u or :k
 *	not-counted  they are withheld, as - or null: there was no call, or it counted other events
 *
 * SAMPLING
 *
 *	#define PMU_IMPLEMENTATION
 *	#include "pmu.h"
 *	#include <signal.h>
 *	#include <stdio.h>
 *
 *	static void on_sample(uint64_t address, void *last)
 *	{
 *		*(volatile uint64_t *)last = address;
 *	}
 *
 *	int main(void)
 *	{
 *		static volatile uint64_t last;
 *		struct pmu_sampling how = { 1000000, SIGPROF, on_sample, (void *)&last, NULL };
 *		struct pmu_sampler sampler;
 *
 *		if (pmu_sampler_open(&sampler, "task-clock:u", &how) != 0) {
 *			fprintf(stderr, "%s\n", sampler.message);
 *			return 1;
 *		}
 *		while (!last)
 *			continue;
 *		pmu_sampler_close(&sampler);
 *		printf("%llu delivered, %llu lost\n", (unsigned long long)sampler.delivered,
 *		       (unsigned long long)sampler.lost);
 *		return 0;
 *	}
 *
 * With a signal, the callback runs in that signal's handler, on the thread that overflowed, and its
 * own work is not counted. The handler stays installed for good. Prefer a standard signal: real-time
 * ones pile up while blocked. With signal 0, samples wait in a ring (4,096 at least) until the
 * thread calls pmu_sampler_drain. An open sampler must not be moved. A hardware overflow interrupts
 * a little late, so even with :u an address may be the kernel's.
 *
 * Contents. What is named pmu__ or PMU__ is private, and may change.
 *   1. Public API                   8. Event names                 15. Ring buffer
 *   2. Kernel ABI                   9. Event syntax                16. Cursor
 *   3. Processor primitives        10. Refusals                    17. Record decoding
 *   4. Words and numbers           11. Opening                     18. Self-sampling
 *   5. Kernel access               12. Known work                  19. Results of regions
 *   6. Event tables                13. Reading a set
 *   7. PMU discovery               14. Opening a set
 */
#ifndef PMU_H
#define PMU_H

/* ==== 1. Public API ======================================================
 * All that is promised to users. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PMU_VERSION "0.3.0"
#define PMU_MAX_COUNTERS 32
#define PMU_MESSAGE_SIZE 512
#define PMU__MAX_CORES 4 /* kinds of core in one machine */

enum pmu_error {
	PMU_BAD_EVENT = -1,     /* misspelled or unknown */
	PMU_BAD_ARGUMENT = -2,  /* too many events, too short a period, an end with no begin */
	PMU_NOT_PERMITTED = -3, /* the paranoid level, a capability, another user's process */
	PMU_BLOCKED = -4,       /* by a seccomp filter */
	PMU_NO_PERF_EVENTS = -5,
	PMU_NO_HARDWARE = -6,   /* the kernel has no PMU */
	PMU_NOT_SUPPORTED = -7, /* this core lacks the event, or cannot count it that way */
	PMU_TOO_MANY = -8,      /* the events do not fit on the PMU: see `fit` */
	PMU_BUSY = -9,
	PMU_NO_RESOURCES = -10, /* descriptors or locked memory */
	PMU_NO_TARGET = -11,
	PMU_LOST = -12, /* a counter is, or has been, off the PMU */
	PMU_WRONG_THREAD = -13
};

enum pmu_status {
	PMU_EXACT,
	PMU_SCALED,
	PMU_USER_ONLY,
	PMU_NOT_COUNTED,
	PMU_UNPROVEN, /* a 0 may be false: this core may not count it, or it fires in another task */
	PMU_ALL_MODES /* a clock counts user and kernel mode together, whatever its :u or :k */
};

struct pmu_counter {
	char name[64];
	enum pmu_status status; /* as of the last read */
	const char *slow;       /* NULL if read without a system call; else why not */

	int pmu__fds[PMU__MAX_CORES], pmu__part_count;
	bool pmu__leads[PMU__MAX_CORES], pmu__steady, pmu__mixed, pmu__gaps;
	enum pmu_status pmu__standing;       /* the status while it counts all the time */
	uint64_t pmu__enabled, pmu__running; /* the times at the last reset */
	uint64_t pmu__read_cost, pmu__region_cost;
};

struct pmu_counters {
	const uintptr_t *pmu__owner;
	const volatile struct pmu__page *pmu__pages[PMU_MAX_COUNTERS + 1];
	uint64_t pmu__regions;
	uint64_t pmu__events; /* a hash of what is counted; like pmu__opened, it outlives a close */
	int pmu__opened;      /* `count` after an open that succeeded */
	long pmu__pid, pmu__tid;
	bool pmu__multiplex, pmu__stopped;

	int count;
	int fit; /* after PMU_TOO_MANY: how many of the hardware events did fit */
	struct pmu_counter counter[PMU_MAX_COUNTERS];
	char message[PMU_MESSAGE_SIZE];
};

struct pmu_options {
	/* Let the events take turns on the PMU. Values are then estimates with the status
	 * PMU_SCALED: reset and read once, since two estimates do not subtract. While an event
	 * still waits for its first turn, pmu_read fills in the others and returns PMU_LOST. */
	bool multiplex;
	/* NULL, or more names: a string made of the rows below, as in pmu's events/ directory. */
	const char *table;
};

#define PMU_CORE(names, ids, sets) "@" names "|" ids "|" sets "\n"
#define PMU_ARCH(names, ids, sets) "?" names "|" ids "|" sets "\n"
#define PMU_SET(name) "[" name "\n"
#define PMU_STEM(stem) "<" stem "\n"
#define PMU_EVENT(name, code, description) name "|" code "|" description "\n"
#define PMU_ALIAS(name, event) "=" name "|" event "\n"

/* Opens a comma-separated list of events for this thread. They count at once, from about 0. */
int pmu_open(struct pmu_counters *counters, const char *events);
int pmu_open_with(struct pmu_counters *counters, const char *events,
                  const struct pmu_options *options);
/* Stores counters->count values. */
int pmu_read(struct pmu_counters *counters, uint64_t *values);
/* Pauses the set. So does prctl(PR_TASK_PERF_EVENTS_DISABLE), for every set of the thread. */
int pmu_stop(struct pmu_counters *counters);
int pmu_start(struct pmu_counters *counters);
int pmu_reset(struct pmu_counters *counters);
/* Harmless after a failed open, or a second time. */
void pmu_close(struct pmu_counters *counters);
const char *pmu_strerror(int error);

struct pmu_region {
	uint64_t calls, total[PMU_MAX_COUNTERS], min[PMU_MAX_COUNTERS], max[PMU_MAX_COUNTERS];
	int depth;              /* begins that have had no end yet */
	const char *name;       /* NULL, or UTF-8 text that outlives the region */
	unsigned long left_out; /* calls that failed, or that a merge could not take */

	bool pmu__blended; /* its calls did not all count the same events */
	uint64_t pmu__events;
	int pmu__error;
	uint64_t pmu__start[PMU_MAX_COUNTERS], pmu__regions;
	uintptr_t pmu__thread; /* the one that is inside, or 0 */
};

/* Initialises a region to zeros and a name. */
#define PMU_REGION(name) \
	{ \
		0, { 0 }, { 0 }, { 0 }, 0, (name), 0, false, 0, 0, { 0 }, 0, 0 \
	}

/* A begin that failed makes its end fail too, and that call is left out. */
int pmu_region_begin(struct pmu_counters *counters, struct pmu_region *region);
int pmu_region_end(struct pmu_counters *counters, struct pmu_region *region);
/* Adds the calls of `from`, and its name if `into` has none. No other thread may be using either.
 * Regions that counted different events, or in another order, give PMU_BAD_ARGUMENT: the calls of
 * `from` then go to `left_out`. */
int pmu_region_merge(struct pmu_region *into, const struct pmu_region *from);

enum pmu_format { PMU_TABLE, PMU_JSON };

/* Writes an array of regions as text. `counters` is any set that was opened with their events, even
 * a closed one or another thread's. As snprintf does, it returns the length of the whole text, and
 * stores at most `size` bytes with the final 0; but only whole lines, so that no figure is cut. For
 * a set that never opened, it stores "" and returns PMU_BAD_ARGUMENT. */
int pmu_region_format(char *to, size_t size, enum pmu_format format,
                      const struct pmu_counters *counters, const struct pmu_region *regions,
                      size_t count);

/* A declaration that begins a region, and ends it when the block is left: also by return, break,
 * goto or a C++ exception, but not by longjmp or exit. A failure shows in `left_out`. */
#define PMU_SCOPE(counters, region) \
	struct pmu__scope PMU__AT_LINE(__LINE__) \
	        __attribute__((cleanup(pmu__scope_end), unused)) = \
	                pmu__scope_begin(counters, region)

#define PMU__AT_LINE(line) PMU__SCOPE_NAME(line)
#define PMU__SCOPE_NAME(line) pmu__scope_##line
#define PMU__INLINE static inline __attribute__((always_inline))

struct pmu__scope {
	struct pmu_counters *counters;
	struct pmu_region *region;
};

/* Inlined, or their cost would be more than that which is taken off. */
PMU__INLINE struct pmu__scope pmu__scope_begin(struct pmu_counters *counters,
                                               struct pmu_region *region)
{
	struct pmu__scope scope = { counters, region };

	pmu_region_begin(counters, region);
	return scope;
}

PMU__INLINE void pmu__scope_end(const struct pmu__scope *scope)
{
	pmu_region_end(scope->counters, scope->region);
}

#if defined(__cplusplus) && __cplusplus >= 201103L
/* The same as an object: pmu_scope guard(&counters, &region); */
struct pmu_scope {
	__attribute__((always_inline)) pmu_scope(pmu_counters *counters, pmu_region *region)
	    : pmu__inside(pmu__scope_begin(counters, region))
	{
	}
	__attribute__((always_inline)) ~pmu_scope()
	{
		pmu__scope_end(&pmu__inside);
	}
	pmu_scope(const pmu_scope &) = delete;
	pmu_scope &operator=(const pmu_scope &) = delete;

	const pmu__scope pmu__inside;
};
#endif

struct pmu_sampling {
	uint64_t period; /* events from one sample to the next; for a clock, nanoseconds */
	int signal;      /* the signal that the library may take, or 0 */
	void (*callback)(uint64_t address, void *context);
	void *context;
	const char *table; /* as in struct pmu_options */
};

struct pmu__ring {
	struct pmu__page *page;
	size_t page_size, size;
};

struct pmu_sampler {
	/* As of the last drain or close: events, samples, samples, and the number of times that the
	 * kernel suspended sampling because it was too fast. */
	uint64_t counted, delivered, lost, throttled;
	enum pmu_status status; /* PMU_EXACT or PMU_USER_ONLY; after PMU_LOST, PMU_NOT_COUNTED */
	char message[PMU_MESSAGE_SIZE];

	struct pmu_sampling pmu__how;
	struct pmu_sampler *volatile pmu__next;
	struct pmu__ring pmu__rings[PMU__MAX_CORES];
	int pmu__fds[PMU__MAX_CORES], pmu__part_count;
	long pmu__pid, pmu__tid;
	bool pmu__adds_lost_records; /* the kernel keeps no total, so `lost` is a lower bound */
	bool pmu__gaps;
	volatile bool pmu__draining;
};

/* Samples one event on this thread, at once. */
int pmu_sampler_open(struct pmu_sampler *sampler, const char *event,
                     const struct pmu_sampling *how);
/* Runs the callback for each waiting sample, and brings the totals up to date. */
int pmu_sampler_drain(struct pmu_sampler *sampler);
/* Stops, drains, and leaves no signal pending. For the sampled thread, or a forked child. */
int pmu_sampler_close(struct pmu_sampler *sampler);

/* Under `pmu stat --control` or `pmu record --control`, switches measurement on or off, and returns
 * once that is done. Calls nest, within a thread and among threads and processes: measuring is on
 * while more have switched it on than off. Does nothing in a program that runs alone. */
int pmu_control(bool on);

#ifdef __cplusplus
}
#endif
#endif /* PMU_H */

#if defined(PMU_IMPLEMENTATION) && !defined(PMU__IMPLEMENTED)
#define PMU__IMPLEMENTED

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifndef __UCLIBC__ /* it has no getauxval */
#include <sys/auxv.h>
#endif
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This is C, which has no other kind of cast. The includer's setting returns at the end. */
#ifdef __cplusplus
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif

/* pmu.c's switches may leave out the first three. It never has what only other programs use. */
#ifndef PMU__WITH_TRACEPOINTS
#define PMU__WITH_TRACEPOINTS 1
#define PMU__WITH_GUESSES 1
#define PMU__WITH_TABLES 1
#define PMU__WITH_LIBRARY 1
#else
#define PMU__WITH_LIBRARY 0
#endif

#define PMU__COUNT(array) (sizeof(array) / sizeof *(array))
#define PMU__FOR_SPEED \
	optimize("O2", "guess-branch-probability", "no-tree-vectorize", "shrink-wrap", \
	         "thread-jumps", "tree-pre", "move-loop-invariants", "tree-loop-im", \
	         "caller-saves", "align-loops", "align-functions")
/* For what runs once a sample: compiled for speed, even in a build for size. */
#if defined(PMU__HOT) || defined(__clang__) || !defined(__OPTIMIZE_SIZE__)
#define PMU__HOT
#elif defined(__x86_64__) /* without a tuning, gcc would still copy structs by rep movs */
#define PMU__HOT __attribute__((PMU__FOR_SPEED, target("tune=generic")))
#else
#define PMU__HOT __attribute__((PMU__FOR_SPEED))
#endif

#define PMU__RARELY(condition) __builtin_expect(!!(condition), 0)
#define PMU__PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* ==== 2. Kernel ABI ======================================================
 * The part of linux/perf_event.h that is used here, so that no kernel header is needed. */

enum pmu__type {
	PMU__TYPE_HARDWARE,
	PMU__TYPE_SOFTWARE,
	PMU__TYPE_TRACEPOINT,
	PMU__TYPE_HW_CACHE,
	PMU__TYPE_RAW,
	PMU__TYPE_BREAKPOINT,
	PMU__TYPE_OWN = 0x7fffffff /* not the kernel's: one of a machine's own_events */
};

enum {
	PMU__COUNT_HW_CPU_CYCLES = 0,
	PMU__COUNT_HW_INSTRUCTIONS = 1,
	PMU__COUNT_HW_BRANCH_INSTRUCTIONS = 4,
	PMU__COUNT_HW_REF_CPU_CYCLES = 9,
	PMU__COUNT_SW_CPU_CLOCK = 0,
	PMU__COUNT_SW_TASK_CLOCK = 1,
	PMU__COUNT_SW_PAGE_FAULTS = 2,
	PMU__COUNT_SW_CONTEXT_SWITCHES = 3,
	PMU__COUNT_SW_CPU_MIGRATIONS = 4,
	PMU__COUNT_SW_PAGE_FAULTS_MIN = 5,
	PMU__COUNT_SW_PAGE_FAULTS_MAJ = 6,
	PMU__COUNT_SW_DUMMY = 9,
	PMU__COUNT_SW_BPF_OUTPUT = 10,
	PMU__COUNT_SW_CGROUP_SWITCHES = 11
};

enum {
	PMU__SAMPLE_IP = 1 << 0,
	PMU__SAMPLE_TID = 1 << 1,
	PMU__SAMPLE_TIME = 1 << 2,
	PMU__SAMPLE_ADDR = 1 << 3,
	PMU__SAMPLE_READ = 1 << 4,
	PMU__SAMPLE_CALLCHAIN = 1 << 5,
	PMU__SAMPLE_ID = 1 << 6,
	PMU__SAMPLE_CPU = 1 << 7,
	PMU__SAMPLE_PERIOD = 1 << 8,
	PMU__SAMPLE_STREAM_ID = 1 << 9,
	PMU__SAMPLE_RAW = 1 << 10,
	PMU__SAMPLE_BRANCH_STACK = 1 << 11,
	PMU__SAMPLE_REGS_USER = 1 << 12,
	PMU__SAMPLE_STACK_USER = 1 << 13,
	PMU__SAMPLE_IDENTIFIER = 1 << 16,
	PMU__SAMPLE_BRANCH_HW_INDEX = 1 << 17,
	PMU__SAMPLE_BRANCH_COUNTERS = 1 << 19,

	PMU__FORMAT_TOTAL_TIME_ENABLED = 1 << 0,
	PMU__FORMAT_TOTAL_TIME_RUNNING = 1 << 1,
	PMU__FORMAT_ID = 1 << 2,
	PMU__FORMAT_GROUP = 1 << 3,
	PMU__FORMAT_LOST = 1 << 4,

	PMU__FLAG_PID_CGROUP = 1 << 2,
	PMU__FLAG_FD_CLOEXEC = 1 << 3
};

enum {
	PMU__RECORD_MMAP = 1,
	PMU__RECORD_LOST = 2,
	PMU__RECORD_COMM = 3,
	PMU__RECORD_EXIT = 4,
	PMU__RECORD_THROTTLE = 5,
	PMU__RECORD_UNTHROTTLE = 6,
	PMU__RECORD_FORK = 7,
	PMU__RECORD_READ = 8,
	PMU__RECORD_SAMPLE = 9,
	PMU__RECORD_MMAP2 = 10,
	PMU__RECORD_LOST_SAMPLES = 13,
	PMU__RECORD_SWITCH = 14,
	PMU__RECORD_SWITCH_CPU_WIDE = 15,
	PMU__RECORD_KSYMBOL = 17,
	PMU__RECORD_CALLCHAIN_DEFERRED = 22,

	PMU__RECORD_MISC_CPUMODE_MASK = 7,
	PMU__RECORD_MISC_KERNEL = 1,
	PMU__RECORD_MISC_USER = 2,
	PMU__RECORD_MISC_MMAP_DATA = 1 << 13,
	PMU__RECORD_MISC_COMM_EXEC = 1 << 13,
	PMU__RECORD_MISC_SWITCH_OUT = 1 << 13,
	PMU__RECORD_MISC_SWITCH_OUT_PREEMPT = 1 << 14,
	PMU__RECORD_MISC_MMAP_BUILD_ID = 1 << 14
};

#define PMU__CONTEXT_KERNEL ((uint64_t)-128)
#define PMU__CONTEXT_USER ((uint64_t)-512)
#define PMU__CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define PMU__CONTEXT_MAX ((uint64_t)-4095)

#define PMU__EVENT_IOC_ENABLE _IO('$', 0)
#define PMU__EVENT_IOC_DISABLE _IO('$', 1)
#define PMU__EVENT_IOC_RESET _IO('$', 3)
#define PMU__EVENT_IOC_SET_OUTPUT _IO('$', 5)

/* The kernel's bit-fields fill their word from the top on a big-endian machine. */
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define PMU__BIT(n) ((uint64_t)1 << (63 - (n)))
#define PMU__PRECISE_IP PMU__BIT(16)
#else
#define PMU__BIT(n) ((uint64_t)1 << (n))
#define PMU__PRECISE_IP PMU__BIT(15) /* one step of the two-bit field */
#endif
#define PMU__DISABLED PMU__BIT(0)
#define PMU__INHERIT PMU__BIT(1)
#define PMU__PINNED PMU__BIT(2)
#define PMU__EXCLUSIVE PMU__BIT(3)
#define PMU__EXCLUDE_USER PMU__BIT(4)
#define PMU__EXCLUDE_KERNEL PMU__BIT(5)
#define PMU__EXCLUDE_HV PMU__BIT(6)
#define PMU__EXCLUDE_IDLE PMU__BIT(7)
#define PMU__MMAP PMU__BIT(8)
#define PMU__COMM PMU__BIT(9)
#define PMU__FREQ PMU__BIT(10)
#define PMU__INHERIT_STAT PMU__BIT(11)
#define PMU__ENABLE_ON_EXEC PMU__BIT(12)
#define PMU__TASK PMU__BIT(13)
#define PMU__WATERMARK PMU__BIT(14)
#define PMU__SAMPLE_ID_ALL PMU__BIT(18)
#define PMU__EXCLUDE_HOST PMU__BIT(19)
#define PMU__EXCLUDE_GUEST PMU__BIT(20)
#define PMU__EXCLUDE_CALLCHAIN_KERNEL PMU__BIT(21)
#define PMU__EXCLUDE_CALLCHAIN_USER PMU__BIT(22)
#define PMU__MMAP2 PMU__BIT(23)
#define PMU__COMM_EXEC PMU__BIT(24)
#define PMU__USE_CLOCKID PMU__BIT(25)
#define PMU__CONTEXT_SWITCH PMU__BIT(26)
#define PMU__KSYMBOL PMU__BIT(29)
#define PMU__BUILD_ID PMU__BIT(34)

#define PMU__USER_ONLY (PMU__EXCLUDE_KERNEL | PMU__EXCLUDE_HV)
#define PMU__LEVELS (PMU__EXCLUDE_USER | PMU__USER_ONLY)

struct pmu__attr {
	uint32_t type, size;
	uint64_t config, sample_period, sample_type, read_format, flags;
	uint32_t wakeup_watermark, bp_type;
	uint64_t config1, config2, branch_sample_type, sample_regs_user;
	uint32_t sample_stack_user;
	int32_t clockid;
	uint64_t unused[4], config3;
};

struct pmu__page {
	uint32_t version, compat_version, lock, index;
	int64_t offset;
	uint64_t time_enabled, time_running, capabilities;
	uint16_t pmc_width;
	uint8_t unused[974];
	uint64_t data_head, data_tail;
};

#define PMU__CAP_USER_RDPMC PMU__BIT(2)

struct pmu__header {
	uint32_t type;
	uint16_t misc, size;
};

/* Under -std=c99, libc hides these unless a feature macro precedes the first #include, which a
 * header cannot ensure. So they are declared here, under other names. */
#ifdef __cplusplus
extern "C" {
#endif
long pmu__syscall(long number, ...) __asm__("syscall");
void *pmu__signal(int number, void (*handler)(int)) __asm__("signal");
int pmu__sigaddset(void *set, int number) __asm__("sigaddset");
int pmu__sigtimedwait(const void *set, void *info, const void *timeout) __asm__("sigtimedwait");
#ifdef __cplusplus
}
#endif

#ifdef O_CLOEXEC
#define PMU__O_CLOEXEC O_CLOEXEC
#else
#define PMU__O_CLOEXEC __O_CLOEXEC
#endif

enum {
	PMU__F_SETSIG = 10,
	PMU__F_SETOWN_EX = 15,
#if defined(__mips__) || defined(__xtensa__)
	PMU__MAP_ANONYMOUS = 0x800,
#else
	PMU__MAP_ANONYMOUS = 0x20,
#endif
	PMU__MADV_DONTNEED = 4,
	PMU__MADV_DONTFORK = 10,
	PMU__MADV_NOHUGEPAGE = 15,
	PMU__MADV_WIPEONFORK = 18
};

/* ==== 3. Processor primitives ============================================
 * Reading a counter, waiting for earlier instructions, and knowing the thread. */

#if defined(__x86_64__) || defined(__i386__)

#include <cpuid.h>

#define PMU__USER_ACCESS_OFF "the kernel forbids rdpmc; write 1 to /sys/devices/cpu/rdpmc"

PMU__INLINE uint64_t pmu__hardware_counter(uint32_t index)
{
	uint32_t low, high;

	__asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(index - 1) : "memory");
	return (uint64_t)high << 32 | low;
}

PMU__INLINE uintptr_t pmu__thread_after_fence(void)
{
	uintptr_t thread;

#ifdef __x86_64__
	__asm__ volatile("lfence; mov %%fs:0, %0" : "=r"(thread) : : "memory");
#else
	__asm__ volatile("mov %%gs:0, %0" : "=r"(thread) : : "memory");
#endif
	return thread;
}

#elif defined(__aarch64__)

#define PMU__USER_ACCESS_OFF "user access is off; run `sysctl kernel.perf_user_access=1`"

#ifdef __ARM_FEATURE_BTI_DEFAULT
#define PMU__ENTRY(source) ".balign 16; hint 36; mrs %0, " source "; b 2f\n"
#define PMU__ENTRY_SHIFT "4"
#else
#define PMU__ENTRY(source) "mrs %0, " source "; b 2f\n"
#define PMU__ENTRY_SHIFT "3"
#endif

/* The register is part of the instruction, so this jumps into a table: index 1 to 31 for the event
 * counters, 32 for cycles, 33 for instructions. The architecture has room for no others. */
PMU__INLINE uint64_t pmu__hardware_counter(uint32_t index)
{
	uint64_t value;

	/* clang-format off */
	__asm__ volatile("adr %0, 1f - (1 << " PMU__ENTRY_SHIFT ")\n"
	                 "add %0, %0, %w1, uxtw " PMU__ENTRY_SHIFT "\n"
	                 "br %0\n"
	                 ".p2align " PMU__ENTRY_SHIFT "\n1:\n"
	                 ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,"
	                 "25,26,27,28,29,30\n"
	                 PMU__ENTRY("pmevcntr\\n\\()_el0")
	                 ".endr\n"
	                 PMU__ENTRY("pmccntr_el0")
	                 PMU__ENTRY("s3_3_c9_c4_0")
	                 "2:"
	                 : "=&r"(value) : "r"(index) : "memory");
	/* clang-format on */
	return value;
}

PMU__INLINE uintptr_t pmu__thread_after_fence(void)
{
	uintptr_t thread;

	__asm__ volatile("isb; mrs %0, tpidr_el0" : "=r"(thread) : : "memory");
	return thread;
}

#elif defined(__riscv) && __riscv_xlen == 64

#define PMU__USER_ACCESS_OFF "user access is off; run `sysctl kernel.perf_user_access=1`"

#define PMU__CSR(n) \
	case (n) + 1: \
		__asm__ volatile("csrr %0, %1" : "=r"(value) : "i"(0xc00 + (n)) : "memory"); \
		break;
#define PMU__CSR4(n) PMU__CSR(n) PMU__CSR((n) + 1) PMU__CSR((n) + 2) PMU__CSR((n) + 3)
#define PMU__CSR16(n) PMU__CSR4(n) PMU__CSR4((n) + 4) PMU__CSR4((n) + 8) PMU__CSR4((n) + 12)

PMU__INLINE uint64_t pmu__hardware_counter(uint32_t index)
{
	uint64_t value = 0;

	switch (index) {
		PMU__CSR16(0)
		PMU__CSR16(16)
	}
	return value;
}

PMU__INLINE uintptr_t pmu__thread_after_fence(void)
{
	uintptr_t thread;

	__asm__ volatile("mv %0, tp" : "=r"(thread) : : "memory");
	return thread;
}

#else

PMU__INLINE uint64_t pmu__hardware_counter(uint32_t index)
{
	return index; /* never reached: no page is mapped */
}

PMU__INLINE uintptr_t pmu__thread_after_fence(void)
{
	return 1;
}

#endif

/* ==== 4. Words and numbers ===============================================
 * Parsing that is the same in every locale. */

/* Appends to a string, as far as it fits. */
PMU__PRINTF(3) static void pmu__append(char *to, size_t size, const char *pattern, ...)
{
	size_t used = strlen(to);
	va_list arguments;

	va_start(arguments, pattern);
	vsnprintf(to + used, size - used, pattern, arguments);
	va_end(arguments);
}

/* Sets a message, and returns the error. */
PMU__PRINTF(3) static int pmu__fail(char *message, int error, const char *pattern, ...)
{
	va_list arguments;

	va_start(arguments, pattern);
	vsnprintf(message, PMU_MESSAGE_SIZE, pattern, arguments);
	va_end(arguments);
	return error;
}

static bool pmu__starts(const char *string, const char *start)
{
	return strncmp(string, start, strlen(start)) == 0;
}

PMU__INLINE bool pmu__is_blank(char letter)
{
	return letter == ' ' || letter == '\t' || letter == '\r';
}

/* Copies `from` up to one of `stops`, without outer white space. Returns what follows the stop. */
static const char *pmu__word(char *to, size_t size, const char *from, const char *stops)
{
	while (pmu__is_blank(*from))
		from++;
	const char *end = from + strcspn(from, stops);
	size_t length = (size_t)(end - from);

	while (length && (pmu__is_blank(from[length - 1]) || from[length - 1] == '\n'))
		length--;
	length = length < size ? length : size - 1;
	memcpy(to, from, length);
	to[length] = '\0';
	return *end ? end + 1 : end;
}

/* Names ignore letter case, and - equals _. */
PMU__INLINE int pmu__fold(char letter)
{
	if (letter >= 'A' && letter <= 'Z')
		return letter - 'A' + 'a';
	return letter == '-' ? '_' : letter;
}

/* Compares names; the pattern, which stops at `end`, may hold * and ?. */
static bool pmu__match_until(const char *pattern, const char *end, const char *name)
{
	const char *star = NULL, *resume = NULL;

	while (*name) {
		if (pattern < end && *pattern == '*') {
			star = ++pattern;
			resume = name;
		} else if (pattern < end &&
		           (*pattern == '?' || pmu__fold(*pattern) == pmu__fold(*name))) {
			pattern++;
			name++;
		} else if (star) {
			pattern = star;
			name = ++resume;
		} else {
			return false;
		}
	}
	while (pattern < end && *pattern == '*')
		pattern++;
	return pattern == end;
}

static bool pmu__match(const char *pattern, const char *name)
{
	return pmu__match_until(pattern, pattern + strlen(pattern), name);
}

/* The position of a name among space-separated words, which end at | or with the string; or -1. */
static int pmu__word_index(const char *words, const char *name)
{
	int first = pmu__fold(*name);

	for (int index = 0; *words && *words != '|'; index++) {
		const char *word = words;

		while ((unsigned char)(*words - '!') < '|' - '!' ||
		       (*words && *words != ' ' && *words != '|'))
			words++;
		if ((*word < 'a' || *word == first) && pmu__match_until(word, words, name))
			return index;
		words += *words == ' ';
	}
	return -1;
}

/* The nth of some space-separated words. */
static void pmu__nth_word(char *to, size_t size, const char *words, uint64_t n)
{
	do
		words = pmu__word(to, size, words, " ");
	while (n-- && *to);
}

/* Reads digits in base 10 or 16, or in 16 after 0x. False if there are none, or too many. */
static bool pmu__number(const char **text, unsigned base, uint64_t *value)
{
	const char *at = *text;

	if (at[0] == '0' && pmu__fold(at[1]) == 'x') {
		base = 16;
		at += 2;
	}
	const char *first = at;
	for (*value = 0;; at++) {
		int letter = pmu__fold(*at);
		unsigned digit = (unsigned)(letter >= 'a' ? letter - 'a' + 10 : letter - '0');

		if (digit >= base || (letter > '9' && letter < 'a'))
			break;
		if (__builtin_mul_overflow(*value, base, value) ||
		    __builtin_add_overflow(*value, digit, value))
			return false;
	}
	*text = at;
	return at > first;
}

static bool pmu__whole_number(const char *text, unsigned base, uint64_t *value)
{
	return pmu__number(&text, base, value) && !*text;
}

/* Reads a number like 12, 0.5 or 2.3e-10. */
static bool pmu__decimal(const char **text, double *value)
{
	const char *at = *text;
	int exponent = 0, digits = 0;
	double power = 1;
	uint64_t shift;

	*value = 0;
	for (bool fraction = false;; at++) {
		if (*at == '.' && !fraction) {
			fraction = true;
			continue;
		}
		if (*at < '0' || *at > '9')
			break;
		*value = *value * 10 + (*at - '0');
		exponent -= fraction;
		digits++;
	}
	if (pmu__fold(*at) == 'e') {
		const char *after = at + 1 + (at[1] == '-' || at[1] == '+');

		if (!pmu__number(&after, 10, &shift) || shift > 99)
			return false;
		exponent += at[1] == '-' ? -(int)shift : (int)shift;
		at = after;
	}
	for (int i = abs(exponent); i > 0; i--)
		power *= 10;
	*value = exponent < 0 ? *value / power : *value * power;
	*text = at;
	return digits > 0 && digits < 100;
}

/* Reads the next range of a list like 0-7,32. */
static bool pmu__range(const char **list, unsigned base, uint64_t *low, uint64_t *high)
{
	if (!pmu__number(list, base, low))
		return false;
	*high = *low;
	if (**list == '-') {
		++*list;
		if (!pmu__number(list, base, high))
			return false;
	}
	*list += **list == ',';
	return true;
}

static bool pmu__listed(const char *list, unsigned base, uint64_t value)
{
	for (uint64_t low, high; pmu__range(&list, base, &low, &high);)
		if (value >= low && value <= high)
			return true;
	return false;
}

/* ==== 5. Kernel access ===================================================
 * Small files and directories of /proc and /sys, and counter descriptors. */

#define PMU__DEVICES "/sys/bus/event_source/devices"
#define PMU__PATH_SIZE 384

static int pmu__open_path(const char *pattern, va_list arguments)
{
	char path[PMU__PATH_SIZE];

	vsnprintf(path, sizeof path, pattern, arguments);
	return open(path, O_RDONLY | PMU__O_CLOEXEC);
}

/* Reads the first line of a small file. On failure it is empty, and errno says why. */
PMU__PRINTF(3) static bool pmu__file(char *to, size_t size, const char *path, ...)
{
	va_list arguments;

	va_start(arguments, path);
	int fd = pmu__open_path(path, arguments);
	va_end(arguments);
	ssize_t got = fd < 0 ? -1 : read(fd, to, size - 1);
	if (fd >= 0)
		close(fd);
	to[got < 0 ? 0 : got] = '\0';
	to[strcspn(to, "\n")] = '\0';
	return got >= 0;
}

static long pmu__sysctl(const char *name, long otherwise)
{
	char text[24];
	uint64_t value;

	pmu__file(text, sizeof text, "/proc/sys/kernel/%s", name);
	if (!pmu__whole_number(text + (*text == '-'), 10, &value))
		return otherwise;
	return *text == '-' ? -(long)value : (long)value;
}

/* Whether this kernel is known not to have kernel.NAME, so that advice must not name it. */
static bool pmu__lacks_sysctl(const char *name)
{
	char text[4];

	return !pmu__file(text, sizeof text, "/proc/sys/kernel/%s", name) && errno == ENOENT &&
	       access("/proc/sys/kernel", F_OK) == 0;
}

/* Not opendir, which allocates. */
struct pmu__directory {
	int fd;
	long at, end;
	uint64_t entries[128];
};

PMU__PRINTF(2)
static bool pmu__directory_open(struct pmu__directory *directory, const char *path, ...)
{
	va_list arguments;

	va_start(arguments, path);
	directory->fd = pmu__open_path(path, arguments);
	va_end(arguments);
	directory->at = directory->end = 0;
	return directory->fd >= 0;
}

static void pmu__directory_close(struct pmu__directory *directory)
{
	if (directory->fd >= 0)
		close(directory->fd);
	directory->fd = -1;
}

/* The next name that matches, or NULL: then the directory has been closed. Names that start with a
 * dot come only if the pattern is NULL. */
static const char *pmu__directory_next(struct pmu__directory *directory, const char *pattern)
{
	enum { LENGTH_OFFSET = 16, NAME_OFFSET = 19 }; /* in struct linux_dirent64 */

	while (directory->fd >= 0) {
		if (directory->at >= directory->end) {
			directory->at = 0;
			directory->end =
			        pmu__syscall(SYS_getdents64, directory->fd, directory->entries,
			                     sizeof directory->entries);
			if (directory->end <= 0)
				break;
		}
		const char *entry = (const char *)directory->entries + directory->at;
		uint16_t length;

		memcpy(&length, entry + LENGTH_OFFSET, sizeof length);
		directory->at += length;
		if (!pattern ||
		    (entry[NAME_OFFSET] != '.' && pmu__match(pattern, entry + NAME_OFFSET)))
			return entry + NAME_OFFSET;
	}
	pmu__directory_close(directory);
	return NULL;
}

/* Finds a PMU's "events" or "format" file by name, and stores its path. */
static bool pmu__device_file(char *path, const char *device, const char *kind, const char *name)
{
	struct pmu__directory directory;

	if (!*device || !pmu__directory_open(&directory, PMU__DEVICES "/%s/%s", device, kind))
		return false;
	name = pmu__directory_next(&directory, name);
	*path = '\0';
	if (name)
		pmu__append(path, PMU__PATH_SIZE, PMU__DEVICES "/%s/%s/%s", device, kind, name);
	pmu__directory_close(&directory);
	return name != NULL;
}

/* Opens the directory of tracepoint systems. Returns its path, or NULL with errno set. */
static const char *pmu__tracing_open(struct pmu__directory *directory)
{
	const char *own = "/sys/kernel/tracing/events", *old = "/sys/kernel/debug/tracing/events";

	if (pmu__directory_open(directory, "%s", own))
		return own;
	int cause = errno;
	if (pmu__directory_open(directory, "%s", old))
		return old;
#ifdef PMU__PROVIDE_TRACING /* pmu.c can mount a tracefs of its own */
	const char *provided = cause == ENOENT ? PMU__PROVIDE_TRACING() : NULL;

	if (provided && pmu__directory_open(directory, "%s", provided))
		return provided;
#endif
	errno = cause;
	return NULL;
}

static int pmu__event_open(struct pmu__attr attr, int pid, int cpu, int group, unsigned long flags)
{
	attr.size = sizeof attr;
	long fd = pmu__syscall(SYS_perf_event_open, &attr, pid, cpu, group, flags);
	return fd < 0 ? -errno : (int)fd;
}

static bool pmu__ioctl(int fd, unsigned command, int argument)
{
	/* The mask lets it pass as glibc's unsigned long and as musl's int. */
	return ioctl(fd, command & 0x7fffffff, argument) == 0;
}

static long pmu__thread_id(void)
{
	return pmu__syscall(SYS_gettid);
}

/* What read(2) gives for every event opened here. `lost` stays 0 before Linux 6.0. */
struct pmu__count {
	uint64_t raw, enabled, running, id, lost;
};

/* False if the event is pinned and was pushed off the PMU. Not libc's read, whose cost changes when
 * the first thread is created. */
static bool pmu__count_read(int fd, struct pmu__count *count)
{
	memset(count, 0, sizeof *count);
	return pmu__syscall(SYS_read, fd, count, sizeof *count) > 0;
}

/* Adds one part of a task's event: that for one CPU or kind of core. Each part is enabled all the
 * time but runs only there, so the parts are scaled once, against one enabled time. */
static void pmu__count_add_part(struct pmu__count *sum, const struct pmu__count *part)
{
	sum->raw += part->raw;
	sum->running += part->running;
	sum->lost += part->lost;
	if (part->enabled > sum->enabled)
		sum->enabled = part->enabled;
}

/* Parts are started and read one after the other, so their times agree only closely. */
static enum pmu_status pmu__count_status(const struct pmu__count *count, bool in_parts)
{
	if (count->running >= count->enabled - (in_parts ? count->enabled / 1024 : 0))
		return PMU_EXACT;
	return count->running ? PMU_SCALED : PMU_NOT_COUNTED;
}

/* In floating point, as the product overflows 64 bits after a few seconds of cycles. */
static uint64_t pmu__count_scaled(const struct pmu__count *count)
{
	return (uint64_t)((double)count->raw * (double)count->enabled / (double)count->running);
}

/* ==== 6. Event tables ====================================================
 * Walks the text that PMU_CORE, PMU_EVENT and the like expand to. */

#define PMU__NAME_SIZE 128

static const char *pmu__next_line(const char *line)
{
	const char *end = strchr(line, '\n');

	return end ? end + 1 : "";
}

static const char *pmu__next_field(const char *field)
{
	field += strcspn(field, "|\n");
	return *field == '|' ? field + 1 : field;
}

/* The first PMU_CORE or PMU_ARCH row at or after `line`, or NULL. */
static const char *pmu__core_row(const char *line)
{
	while (line && *line && *line != '@' && *line != '?')
		line = pmu__next_line(line);
	return line && *line ? line : NULL;
}

/* What a processor says of itself: the vendor, and up to three numbers. */
struct pmu__identity {
	const char *vendor;
	uint64_t numbers[3];
};

/* An id is VENDOR:LIST:LIST:LIST, in which a list that is empty or left out matches any number. */
static bool pmu__id_matches(const char *at, const struct pmu__identity *identity)
{
	for (const char *vendor = identity->vendor; *vendor;)
		if (*at++ != *vendor++)
			return false;
	for (size_t i = 0; i < PMU__COUNT(identity->numbers) && *at == ':'; i++) {
		size_t length = strcspn(++at, ": |");

		if (length && !pmu__listed(at, 16, identity->numbers[i]))
			return false;
		at += length;
	}
	return *at == ' ' || *at == '|';
}

static bool pmu__row_matches(const char *row, const struct pmu__identity *identity)
{
	for (const char *at = pmu__next_field(row); *at && *at != '|'; at++)
		if ((at[-1] == '|' || at[-1] == ' ') && pmu__id_matches(at, identity))
			return true;
	return false;
}

/* The row of a known core, else that of its architecture, else NULL. */
static const char *pmu__row_of(const char *table, const struct pmu__identity *identity)
{
	const char *fallback = NULL;

	for (const char *row = pmu__core_row(table); row;
	     row = pmu__core_row(pmu__next_line(row))) {
		if (!pmu__row_matches(row, identity))
			continue;
		if (*row == '@')
			return row;
		if (!fallback)
			fallback = row;
	}
	return fallback;
}

/* One event or alias, and the place of the walk that found it. */
struct pmu__entry {
	char name[PMU__NAME_SIZE];
	char text[PMU__NAME_SIZE]; /* the description, or what an alias stands for */
	uint64_t config;
	bool alias;

	const char *line, *stem;
	const char *sets; /* those of one core, or NULL for the whole table */
	/* NULL outside those sets; else a colon and the codes kept, or neither. */
	const char *codes;
};

static void pmu__entries_start(struct pmu__entry *entry, const char *table, const char *row)
{
	entry->line = table ? table : "";
	entry->stem = "";
	entry->sets = row ? pmu__next_field(pmu__next_field(row)) : NULL;
	entry->codes = NULL;
}

static const char *pmu__set_codes(const char *sets, const char *set)
{
	size_t length = strcspn(set, "\n");

	if (!sets || pmu__starts(set, "portable\n"))
		return "";
	while (*sets && *sets != '\n') {
		if (strcspn(sets, ": \n") == length && memcmp(sets, set, length) == 0)
			return sets + length;
		sets += strcspn(sets, " \n");
		sets += *sets == ' ';
	}
	return NULL;
}

static bool pmu__entries_next(struct pmu__entry *entry)
{
	while (*entry->line) {
		const char *line = entry->line;

		entry->line = pmu__next_line(line);
		if (*line == '[')
			entry->codes = pmu__set_codes(entry->sets, line + 1);
		if (*line == '<')
			entry->stem = line + 1;
		if (!entry->codes || strchr("[<@?", *line))
			continue;

		const char *field = pmu__next_field(line);
		entry->alias = *line == '=';
		if (!entry->alias) {
			pmu__number(&field, 16, &entry->config);
			field = pmu__next_field(field);
			if (*entry->codes == ':' &&
			    !pmu__listed(entry->codes + 1, 16, entry->config))
				continue;
		}
		pmu__word(entry->name, sizeof entry->name, *line == '~' ? entry->stem : "", "\n");
		size_t used = strlen(entry->name);
		pmu__word(entry->name + used, sizeof entry->name - used,
		          line + (*line == '~' || entry->alias), "|");
		pmu__word(entry->text, sizeof entry->text, field, "\n");
		return true;
	}
	return false;
}

/* Whether a row is that of a known core, which has an event with that code. */
static bool pmu__row_has(const char *table, const char *row, uint64_t config)
{
	struct pmu__entry entry;

	pmu__entries_start(&entry, row && *row == '@' ? table : NULL, row);
	while (PMU__WITH_TABLES && pmu__entries_next(&entry))
		if (!entry.alias && entry.config == config)
			return true;
	return false;
}

/* ==== 7. PMU discovery ===================================================
 * Finds the kinds of core in this machine, and the table of each. */

#define PMU__DEVICE_SIZE 48

struct pmu__core {
	char device[PMU__DEVICE_SIZE]; /* the name in sysfs; empty if none was found there */
	uint32_t type;
	int first_cpu, last_cpu, cpu_count; /* 0 for a PMU that does not list its CPUs */
	const char *row;                    /* in the table, or NULL */
	bool identified;
};

/* Starts as zeros, but for the names. It is filled in only as far as the events need. */
struct pmu__machine {
	const char *table;
	const char *const *own_events; /* NULL, or what the caller measures: see pmu__find_name */
	bool foreign;                  /* cores[0] was chosen by name, and is not this machine's */
	int core_count;
	struct pmu__core cores[PMU__MAX_CORES];
	bool probed;
	unsigned missing;                        /* rows of pmu__features that this kernel lacks */
	uint64_t filters_tried, filters_ignored; /* exclude bits: see pmu__ignores */
	char *cells;                     /* for the known work, once they have been needed */
	const char *(*load_table)(void); /* NULL, or what gives `table` when it is needed */
};

static const char *pmu__table(const struct pmu__machine *machine)
{
	return machine->load_table ? machine->load_table() : machine->table;
}

static bool pmu__device_type(const char *device, uint32_t *type)
{
	char text[24];
	uint64_t value = 0;

	pmu__file(text, sizeof text, PMU__DEVICES "/%s/type", device);
	bool found = pmu__whole_number(text, 10, &value);
	*type = (uint32_t)value;
	return found;
}

/* Counts the CPUs in a list like 0-3,6, and notes the last. */
static int pmu__cpu_count(const char *list, int *last)
{
	int count = 0;

	for (uint64_t low, high; pmu__range(&list, 10, &low, &high); *last = (int)high)
		count += (int)(high - low) + 1;
	return count;
}

/* Lists the core PMUs by their first CPU. With none in sight, one stands in for the kernel's
 * own. */
static void pmu__discover(struct pmu__machine *machine)
{
	struct pmu__directory devices;
	const char *name;

	if (machine->core_count)
		return;
	pmu__directory_open(&devices, PMU__DEVICES);
	while ((name = pmu__directory_next(&devices, "*"))) {
		struct pmu__core core;
		char cpus[256];

		memset(&core, 0, sizeof core);
		bool has_cpus = pmu__file(cpus, sizeof cpus, PMU__DEVICES "/%s/cpus", name);
		if (has_cpus ? !*cpus : strcmp(name, "cpu") != 0 && !pmu__starts(name, "armv"))
			continue;
		if (machine->core_count == PMU__MAX_CORES || !pmu__device_type(name, &core.type))
			continue;
		const char *list = cpus;
		uint64_t first;
		core.first_cpu = pmu__number(&list, 10, &first) ? (int)first : 0;
		core.cpu_count = pmu__cpu_count(cpus, &core.last_cpu);
		pmu__word(core.device, sizeof core.device, name, "");

		int at = machine->core_count++;
		for (; at > 0 && machine->cores[at - 1].first_cpu > core.first_cpu; at--)
			machine->cores[at] = machine->cores[at - 1];
		machine->cores[at] = core;
	}
	if (!machine->core_count)
		machine->cores[machine->core_count++].type = PMU__TYPE_RAW;
}

/* Reads the numbers that /proc/cpuinfo gives one CPU, under the three keys. */
static bool pmu__cpuinfo(int cpu, const char *keys, uint64_t *numbers)
{
	char chunk[1024], line[64], key[32];
	size_t used = 0;
	uint64_t current = 0, value;
	bool found = false;
	int fd = open("/proc/cpuinfo", O_RDONLY | PMU__O_CLOEXEC);

	for (ssize_t got; fd >= 0 && (got = read(fd, chunk, sizeof chunk)) > 0;) {
		for (ssize_t i = 0; i < got; i++) {
			if (chunk[i] != '\n') {
				if (used < sizeof line - 1 && chunk[i] != ' ')
					line[used++] = chunk[i];
				continue;
			}
			line[used] = '\0';
			used = 0;
			const char *rest = pmu__word(key, sizeof key, line, ":");
			int index = pmu__word_index(keys, key);

			if (!pmu__number(&rest, 10, &value))
				continue;
			if (strcmp(key, "processor") == 0)
				current = value;
			if (index >= 0 && (current == (uint64_t)cpu || !found))
				numbers[index] = value;
			found = found || index == 2;
		}
	}
	if (fd >= 0)
		close(fd);
	return found;
}

static void pmu__identify_arm(int cpu, struct pmu__identity *identity)
{
	char text[24];
	uint64_t midr = 0;

	identity->vendor = "arm";
	pmu__file(text, sizeof text, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
	          cpu);
	if (!pmu__whole_number(text, 16, &midr) &&
	    pmu__cpuinfo(cpu, "CPUimplementer CPUpart CPUarchitecture", identity->numbers))
		return;
#if defined(__aarch64__) && !defined(__UCLIBC__)
	if (!midr && getauxval(AT_HWCAP) & 1 << 11) /* HWCAP_CPUID: the kernel emulates the read */
		__asm__ volatile("mrs %0, midr_el1" : "=r"(midr));
#endif
	identity->numbers[0] = midr >> 24 & 0xff;
	identity->numbers[1] = midr >> 4 & 0xfff;
	identity->numbers[2] = midr || sizeof(long) == 8 ? 8 : 7;
}

static void pmu__identify(const struct pmu__core *core, struct pmu__identity *identity)
{
#if defined(__aarch64__) || defined(__arm__)
	bool is_arm = true;
#else
	bool is_arm = pmu__starts(core->device, "armv");
#endif
	memset(identity, 0, sizeof *identity);
	identity->vendor = "";
	if (is_arm) {
		pmu__identify_arm(core->first_cpu, identity);
		return;
	}
#if defined(__x86_64__) || defined(__i386__)
	unsigned version = 0, vendor = 0, unused;

	__get_cpuid(0, &unused, &vendor, &unused, &unused);
	__get_cpuid(1, &version, &unused, &unused, &unused);
	if (vendor == signature_AMD_ebx)
		identity->vendor = "amd";
	else if (vendor == signature_INTEL_ebx)
		identity->vendor = strcmp(core->device, "cpu_core") == 0 ? "intel-p"
		                   : pmu__starts(core->device, "cpu_")   ? "intel-e"
		                                                         : "intel";
	identity->numbers[0] = (version >> 8 & 0xf) + (version >> 20 & 0xff);
	identity->numbers[1] = (version >> 4 & 0xf) | (version >> 12 & 0xf0);
	identity->numbers[2] = version & 0xf;
#elif defined(__riscv)
	identity->vendor = "riscv";
	pmu__cpuinfo(core->first_cpu, "mvendorid marchid mimpid", identity->numbers);
#endif
}

/* A core's row in the table. One that has none gets a row with no sets of its own. */
static const char *pmu__row(struct pmu__machine *machine, int index)
{
	struct pmu__core *core = &machine->cores[index];
	struct pmu__identity identity;

	if (PMU__WITH_TABLES && !core->identified && pmu__table(machine)) {
		pmu__identify(core, &identity);
		core->row = pmu__row_of(pmu__table(machine), &identity);
	}
	core->identified = true;
	return core->row ? core->row : PMU_ARCH("unknown", "", "");
}

/* Whether this is a virtual machine, whose hypervisor may keep any event at 0. On Arm only the
 * firmware tells. */
static bool pmu__is_guest(void)
{
	static const char makers[] =
	        "Amazon* QEMU* KVM* Google* OpenStack* VMware* Parallels* Apple?Virt*";
	char maker[32], product[32];

#if defined(__x86_64__) || defined(__i386__)
	unsigned features = 0, unused;

	__get_cpuid(1, &unused, &unused, &features, &unused);
	if (features >> 31)
		return true;
#endif
	pmu__file(product, sizeof product, "/sys/firmware/devicetree/base/compatible");
	if (pmu__starts(product, "linux,dummy-virt") || access("/sys/hypervisor/type", F_OK) == 0)
		return true;
	pmu__file(maker, sizeof maker, "/sys/class/dmi/id/%s", "sys_vendor");
	pmu__file(product, sizeof product, "/sys/class/dmi/id/%s", "product_name");
	return pmu__word_index("Virtual?Machine", product) >= 0 ||
	       (pmu__word_index(makers, maker) >= 0 && !pmu__match("*metal*", product));
}

static bool pmu__is_pmuv3(const struct pmu__core *core)
{
	return pmu__word_index("armv8* armv9*", core->device) >= 0;
}

/* Whether one PMU serves several kinds of core, as in some device trees for the RK3588. Its driver
 * then knows the events of just one kind. */
static bool pmu__is_shared(const struct pmu__machine *machine)
{
	const struct pmu__core *core = machine->cores;
	struct pmu__identity first, last;

	if (machine->core_count != 1 || core->cpu_count < 2 || !pmu__is_pmuv3(core))
		return false;
	pmu__identify_arm(core->first_cpu, &first);
	pmu__identify_arm(core->last_cpu, &last);
	return first.numbers[1] != last.numbers[1];
}

/* Whether every kind of core behind such a PMU is known to have an event. */
static bool pmu__all_kinds_have(const struct pmu__machine *machine, uint64_t config)
{
	struct pmu__identity identity;
	uint64_t checked = 0;

	/* The architecture demands these; the last from Armv8.1 on, and no older core lists it. */
	if (pmu__listed("3,4,8,10-12,21", 16, config))
		return true;
	if (!PMU__WITH_TABLES)
		return false;
	for (int cpu = machine->cores->first_cpu; cpu <= machine->cores->last_cpu; cpu++) {
		pmu__identify_arm(cpu, &identity);
		if (identity.numbers[1] != checked &&
		    !pmu__row_has(pmu__table(machine), pmu__row_of(pmu__table(machine), &identity),
		                  config))
			return false;
		checked = identity.numbers[1];
	}
	return !pmu__listed("c0-3fff", 16, config); /* each core has its own use for these */
}

static bool pmu__driver_lists(const struct pmu__core *core, uint64_t config)
{
	struct pmu__directory events;
	const char *name;
	char text[32];
	uint64_t code;

	pmu__directory_open(&events, PMU__DEVICES "/%s/events", core->device);
	while ((name = pmu__directory_next(&events, "*"))) {
		pmu__file(text, sizeof text, PMU__DEVICES "/%s/events/%s", core->device, name);
		if (pmu__starts(text, "event=") && pmu__whole_number(text + 6, 10, &code) &&
		    code == config)
			break;
	}
	pmu__directory_close(&events);
	return name != NULL;
}

/* Arm's PMUv3 counts nothing for a common event that it lacks, but the kernel lists those it has.
 * One that is too old to have caps/ may know no name above 0x30. */
static bool pmu__core_lacks(const struct pmu__core *core, uint64_t config)
{
	enum { LAST_COMMON = 0x3f, LAST_OF_OLD = 0x30, CHAIN = 0x1e, FIRST_STALL_SLOT = 0x3d };
	char path[PMU__PATH_SIZE];

	/* KVM hides the events of stalled slots, which count all the same. */
	if (config >= FIRST_STALL_SLOT && config <= LAST_COMMON && pmu__is_guest())
		return false;
	return pmu__is_pmuv3(core) && config && config <= LAST_COMMON && config != CHAIN &&
	       pmu__device_file(path, core->device, config > LAST_OF_OLD ? "caps" : "events",
	                        "*") &&
	       !pmu__driver_lists(core, config);
}

/* ==== 8. Event names =====================================================
 * Turns one name into its encoding on each kind of core, and lists the names that there are. */

/* An event's encoding for one PMU. */
struct pmu__part {
	uint32_t type, bp_type;
	uint64_t config[4];
	int core;        /* an index into the machine's cores, or -1 */
	bool has_native; /* for kernels that cannot bind a generic event to one kind of core */
	bool named;      /* the code comes from sysfs or the table, and not from the user */
	uint64_t native;
};

struct pmu__event {
	char name[PMU__NAME_SIZE];
	char device[PMU__DEVICE_SIZE]; /* the PMU, if one was named */
	char unit[24];
	double scale;    /* from a count to that unit; 0 if it has none */
	uint64_t flags;  /* for attr.flags */
	uint64_t period; /* from period= or freq=; else 0 */
	int group;       /* the same for the members of a {group}; else 0 */
	bool weak, levels_given, host_given, snapshot, narrowed;
	bool any_precision;         /* the precision in `flags` is only the first to try */
	bool portable;              /* the name is an alias */
	bool implied;               /* not asked for, but needed by the next event */
	int unit_index, unit_count; /* among the PMUs that have an event of this bare name */
	int part_count;             /* 0 if no core here has the event */
	struct pmu__part parts[PMU__MAX_CORES];
};

#if PMU__WITH_GUESSES
#define PMU__ABOUT(description) "|" description
#else
#define PMU__ABOUT(description)
#endif

/* Names, then the description, in the order of the kernel's numbers. */
static const char *const pmu__hardware_events[] = {
	"cycles cpu-cycles" PMU__ABOUT("processor cycles"),
	"instructions" PMU__ABOUT("instructions retired"),
	"cache-references" PMU__ABOUT(
	        "cache accesses (last level on Intel, L2 on Zen, L1 data on Arm)"),
	"cache-misses" PMU__ABOUT("misses of that cache"),
	"branches branch-instructions" PMU__ABOUT("branches retired"),
	"branch-misses" PMU__ABOUT("mispredicted branches"),
	"bus-cycles" PMU__ABOUT("bus cycles"),
	"stalled-cycles-frontend idle-cycles-frontend" PMU__ABOUT("cycles with nothing to issue"),
	"stalled-cycles-backend idle-cycles-backend" PMU__ABOUT("cycles unable to issue"),
	"ref-cycles" PMU__ABOUT("cycles at the reference frequency"),
	NULL,
};
static const char *const pmu__software_events[] = {
	"cpu-clock" PMU__ABOUT("time on the CPU, by a timer"),
	"task-clock" PMU__ABOUT("time that the task ran"),
	"page-faults faults" PMU__ABOUT("page faults"),
	"context-switches cs" PMU__ABOUT("context switches"),
	"cpu-migrations migrations" PMU__ABOUT("moves to another CPU"),
	"minor-faults" PMU__ABOUT("page faults served from memory"),
	"major-faults" PMU__ABOUT("page faults that waited for storage"),
	"alignment-faults" PMU__ABOUT("unaligned accesses fixed by the kernel"),
	"emulation-faults" PMU__ABOUT("instructions emulated by the kernel"),
	"dummy" PMU__ABOUT("counts nothing"),
	"bpf-output" PMU__ABOUT("output of BPF programs"),
	"cgroup-switches" PMU__ABOUT("switches to a task in another cgroup"),
	NULL,
};
/* What Arm's sysfs calls the hardware events. */
static const char pmu__arm_events[] =
        "cpu_cycles inst_retired l1d_cache l1d_cache_refill br_retired "
        "br_mis_pred bus_cycles stall_frontend stall_backend";
static const char pmu__caches[] = "L1-dcache L1-icache LLC dTLB iTLB branch node";
static const char pmu__cache_operations[] = "loads stores prefetches load-misses store-misses "
                                            "prefetch-misses";
enum { PMU__CACHE_EVENTS = 7 * 6 };

static uint64_t pmu__cache_event(unsigned n, char *name, size_t size)
{
	char operation[24];

	pmu__nth_word(name, size, pmu__caches, n / 6);
	pmu__nth_word(operation, sizeof operation, pmu__cache_operations, n % 6);
	pmu__append(name, size, "-%s", operation);
	return n / 6 | n % 3 << 8 | n % 6 / 3 << 16;
}

static bool pmu__find_name(const char *const *rows, const char *name, uint64_t *index)
{
	for (*index = 0; rows && rows[*index]; ++*index)
		if (pmu__word_index(rows[*index], name) >= 0)
			return true;
	return false;
}

static bool pmu__generic(const char *name, struct pmu__part *part)
{
	char candidate[48];

	part->type = PMU__TYPE_HARDWARE;
	if (pmu__find_name(pmu__hardware_events, name, part->config))
		return true;
	part->type = PMU__TYPE_SOFTWARE;
	if (pmu__find_name(pmu__software_events, name, part->config))
		return true;
	part->type = PMU__TYPE_HW_CACHE;
	for (unsigned n = 0; n < PMU__CACHE_EVENTS; n++) {
		part->config[0] = pmu__cache_event(n, candidate, sizeof candidate);
		if (pmu__match(candidate, name))
			return true;
	}
	part->config[0] = 0;
	return false;
}

enum pmu__term { PMU__TERM_SET, PMU__TERM_UNKNOWN, PMU__TERM_TOO_LARGE };

/* Puts a value where a PMU's format says, such as config:0-7,32-35: from the low end up. */
static enum pmu__term pmu__set_term(const char *device, const char *term, uint64_t value,
                                    struct pmu__part *part)
{
	const char *fields = "config config1 config2 config3";
	char path[PMU__PATH_SIZE], format[64], field[16];
	const char *ranges = "0-63";
	int index = pmu__word_index(fields, term);

	if (index < 0 && pmu__device_file(path, device, "format", term)) {
		pmu__file(format, sizeof format, "%s", path);
		ranges = pmu__word(field, sizeof field, format, ":");
		index = pmu__word_index(fields, field);
	}
	if (index < 0)
		return PMU__TERM_UNKNOWN;
	for (uint64_t bit, last; pmu__range(&ranges, 10, &bit, &last);) {
		for (; bit <= last && bit < 64; bit++, value >>= 1) {
			part->config[index] &= ~((uint64_t)1 << bit);
			part->config[index] |= (value & 1) << bit;
		}
	}
	return value ? PMU__TERM_TOO_LARGE : PMU__TERM_SET;
}

/* Applies an event that a PMU describes in sysfs. A term whose value is ? is left to the user, and
 * named in `wanted`. */
static bool pmu__sysfs_event(const char *device, const char *name, struct pmu__event *event,
                             struct pmu__part *part, char *wanted)
{
	char path[PMU__PATH_SIZE], terms[256], term[64], key[32];

	if (!pmu__device_file(path, device, "events", name) ||
	    !pmu__file(terms, sizeof terms, "%s", path))
		return false;
	for (const char *at = terms; *at;) {
		at = pmu__word(term, sizeof term, at, ",");
		const char *text = pmu__word(key, sizeof key, term, "=");
		uint64_t value = 1;

		if (*text == '?' && wanted)
			pmu__append(wanted, PMU__NAME_SIZE, "%s ", key);
		else if ((*text && !pmu__whole_number(text, 10, &value)) ||
		         (pmu__set_term(device, key, value, part) != PMU__TERM_SET &&
		          strcmp(key, "period") != 0))
			return false;
	}
	const char *scale = terms;
	if (pmu__file(terms, sizeof terms, "%s.scale", path))
		pmu__decimal(&scale, &event->scale);
	pmu__file(event->unit, sizeof event->unit, "%s.unit", path);
	event->snapshot = pmu__file(terms, sizeof terms, "%s.snapshot", path);
	part->named = true;
	return true;
}

/* Finds what a core's driver calls a generic event. */
static void pmu__find_native(const struct pmu__core *core, const char *name,
                             struct pmu__event *event, struct pmu__part *part)
{
	struct pmu__part native;
	char arm_name[32];

	memset(&native, 0, sizeof native);
	pmu__nth_word(arm_name, sizeof arm_name, pmu__arm_events, part->config[0]);
	if (part->config[0] == PMU__COUNT_HW_BRANCH_INSTRUCTIONS && pmu__is_pmuv3(core))
		name = "pc_write_retired"; /* what the driver takes where there is no br_retired */
	part->has_native = part->type == PMU__TYPE_HARDWARE &&
	                   (pmu__sysfs_event(core->device, arm_name, event, &native, NULL) ||
	                    pmu__sysfs_event(core->device, name, event, &native, NULL));
	part->native = native.config[0];
}

/* Encodes a name for one kind of core: a generic event, one from sysfs, one from the table, or what
 * an alias there stands for. */
static bool pmu__core_event(struct pmu__machine *machine, const char *name,
                            struct pmu__event *event, struct pmu__part *part, int depth)
{
	const struct pmu__core *core = &machine->cores[part->core];
	struct pmu__entry entry;

	if (!machine->foreign && pmu__generic(name, part)) {
		/* With several kinds of core, a plain generic event would count on just one. Arm's
		 * driver has a generic event for branches only on some cores, though others can
		 * count them. */
		if (machine->core_count > 1 && part->type != PMU__TYPE_SOFTWARE) {
			pmu__find_native(core, name, event, part);
			part->config[0] |= (uint64_t)core->type << 32;
		} else if (part->type == PMU__TYPE_HARDWARE &&
		           part->config[0] == PMU__COUNT_HW_BRANCH_INSTRUCTIONS &&
		           pmu__is_pmuv3(core)) {
			pmu__find_native(core, name, event, part);
			part->named = part->has_native;
		}
		return true;
	}
	part->type = core->type;
	if (pmu__sysfs_event(core->device, name, event, part, NULL))
		return true;
	pmu__entries_start(&entry, pmu__table(machine), pmu__row(machine, part->core));
	while (PMU__WITH_TABLES && pmu__entries_next(&entry)) {
		if (!pmu__match(entry.name, name))
			continue;
		if (!entry.alias) {
			part->type = core->type;
			part->config[0] = entry.config;
			part->named = true;
			return true;
		}
		if (depth < 4 && pmu__core_event(machine, entry.text, event, part, depth + 1))
			return true;
	}
	if (machine->foreign && pmu__generic(name, part))
		return true;
	part->type = core->type;
	return pmu__fold(*name) == 'r' && pmu__whole_number(name + 1, 16, part->config);
}

static struct pmu__part *pmu__new_part(struct pmu__event *event, int core)
{
	struct pmu__part *part = &event->parts[event->part_count];

	memset(part, 0, sizeof *part);
	part->core = core;
	return part;
}

/* Resolves a bare name. One that only other cores have is known too, and gets no parts. */
static bool pmu__resolve(struct pmu__machine *machine, const char *name, struct pmu__event *event)
{
	struct pmu__part *part = pmu__new_part(event, -1);
	struct pmu__directory devices;
	struct pmu__entry entry;
	char path[PMU__PATH_SIZE];
	const char *device;

	if (strpbrk(name, "*?"))
		return false;
	bool own = pmu__find_name(machine->own_events, name, part->config);
	if (own || pmu__find_name(pmu__software_events, name, part->config)) {
		part->type = own ? PMU__TYPE_OWN : PMU__TYPE_SOFTWARE;
		event->part_count = 1;
		return true;
	}
	pmu__discover(machine);
	for (int core = 0; core < machine->core_count; core++)
		if (pmu__core_event(machine, name, event, pmu__new_part(event, core), 0))
			event->part_count++;
	if (event->part_count)
		return true;

	pmu__directory_open(&devices, PMU__DEVICES);
	part = pmu__new_part(event, -1);
	while ((device = pmu__directory_next(&devices, "*"))) {
		if (pmu__device_file(path, device, "events", name) &&
		    event->unit_count++ == event->unit_index &&
		    pmu__sysfs_event(device, name, event, part, NULL) &&
		    pmu__device_type(device, &part->type)) {
			pmu__word(event->device, sizeof event->device, device, "");
			event->part_count = 1;
		}
	}

	pmu__entries_start(&entry, pmu__table(machine), NULL);
	while (PMU__WITH_TABLES && !event->part_count && pmu__entries_next(&entry)) {
		event->portable = entry.alias;
		if (pmu__match(entry.name, name))
			return true;
	}
	return event->part_count > 0;
}

static bool pmu__is(const struct pmu__event *event, enum pmu__type type, uint32_t config)
{
	return event->part_count && event->parts[0].type == (uint32_t)type &&
	       (uint32_t)event->parts[0].config[0] == config;
}

static bool pmu__is_clock(const struct pmu__event *event)
{
	return pmu__is(event, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_CPU_CLOCK) ||
	       pmu__is(event, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_TASK_CLOCK);
}

static bool pmu__is_on_core(const struct pmu__event *event)
{
	return event->part_count && event->parts[0].core >= 0;
}

/* Intel's slots and the topdown-* events that divide them up have pseudo-codes: an event number of
 * 0, and these masks. Other processors have real events there, so the name must agree. */
enum { PMU__SLOTS = 0x400, PMU__FIRST_TOPDOWN = 0x8000 };

static bool pmu__needs_slots(const struct pmu__event *event)
{
	return pmu__is_on_core(event) &&
	       (event->parts[0].config[0] & 0xf0ff) == PMU__FIRST_TOPDOWN &&
	       pmu__match("*topdown-*", event->name);
}

/* Whether the event comes with every stretch of running code, so that it cannot stay at 0. */
static bool pmu__is_steady(const struct pmu__event *event)
{
	char name[PMU__NAME_SIZE];

	pmu__word(name, sizeof name, event->name, ":");
	return pmu__is(event, PMU__TYPE_HARDWARE, PMU__COUNT_HW_CPU_CYCLES) ||
	       pmu__is(event, PMU__TYPE_HARDWARE, PMU__COUNT_HW_INSTRUCTIONS) ||
	       pmu__is(event, PMU__TYPE_HARDWARE, PMU__COUNT_HW_BRANCH_INSTRUCTIONS) ||
	       pmu__is(event, PMU__TYPE_HARDWARE, PMU__COUNT_HW_REF_CPU_CYCLES) ||
	       pmu__word_index("cpu_cycles inst_retired inst_retired.any slots topdown.slots "
	                       "*/slots/* */topdown.slots/*",
	                       name) >= 0;
}

/* Whether the event happens only in the kernel, so that in user mode alone it would be a false
 * 0. */
static bool pmu__is_kernel_only(const struct pmu__event *event)
{
	if (event->part_count && event->parts[0].type == PMU__TYPE_TRACEPOINT)
		return pmu__word_index("syscalls:* probe_* sdt_* uprobes:*", event->name) < 0;
	return pmu__is(event, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_CONTEXT_SWITCHES) ||
	       pmu__is(event, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_CPU_MIGRATIONS) ||
	       pmu__is(event, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_CGROUP_SWITCHES);
}

/* Whether it is a clock that was asked to count one mode. Its samples obey that, but its count does
 * not. */
static bool pmu__counts_all_modes(const struct pmu__event *event)
{
	return pmu__is_clock(event) && event->flags & (PMU__EXCLUDE_USER | PMU__EXCLUDE_KERNEL);
}

/* Whether a task's count is of the wake-ups that it causes, and not of those that it gets. */
static bool pmu__fires_in_waker(const struct pmu__event *event)
{
	return pmu__starts(event->name, "sched:sched_wak");
}

/* Whether the driver, or the table of a known core, says that this core has the event. A driver
 * refuses a generic event that it has no code for; ARMv7's lists the same events for every core. */
static bool pmu__is_vouched(struct pmu__machine *machine, const struct pmu__part *part)
{
	if (part->core < 0 || part->type == PMU__TYPE_HARDWARE || part->type == PMU__TYPE_HW_CACHE)
		return true;
	const struct pmu__core *core = &machine->cores[part->core];

	if (pmu__is_shared(machine))
		return pmu__all_kinds_have(machine, part->config[0]);
	return (PMU__WITH_TABLES && pmu__row_has(pmu__table(machine), pmu__row(machine, part->core),
	                                         part->config[0])) ||
	       (!pmu__starts(core->device, "armv7") && pmu__driver_lists(core, part->config[0]));
}

enum pmu__kind {
	PMU__KIND_HARDWARE,
	PMU__KIND_SOFTWARE,
	PMU__KIND_OWN,
	PMU__KIND_CACHE,
	PMU__KIND_PORTABLE,
	PMU__KIND_CORE,
	PMU__KIND_SYSFS
};

struct pmu__listing {
	enum pmu__kind kind;
	int core; /* for the kinds that come from the table */
	const char *name, *text;
};

typedef void pmu__lister(const struct pmu__listing *listing, void *context);

static void pmu__list_sysfs(pmu__lister *visit, void *context)
{
	char name[PMU__NAME_SIZE], text[PMU__NAME_SIZE];
	struct pmu__listing listing = { PMU__KIND_SYSFS, 0, name, text };
	struct pmu__directory devices, events;
	const char *device, *event;

	pmu__directory_open(&devices, PMU__DEVICES);
	while ((device = pmu__directory_next(&devices, "*"))) {
		pmu__directory_open(&events, PMU__DEVICES "/%s/events", device);
		while ((event = pmu__directory_next(&events, "*"))) {
			if (pmu__word_index("*.scale *.unit *.per-pkg *.snapshot", event) >= 0)
				continue;
			*name = '\0';
			pmu__append(name, sizeof name, "%s/%s/", device, event);
			pmu__file(text, sizeof text, PMU__DEVICES "/%s/events/%s", device, event);
			visit(&listing, context);
		}
	}
}

/* Visits every name but those of tracepoints. */
static void pmu__list(struct pmu__machine *machine, pmu__lister *visit, void *context)
{
	struct pmu__entry entry;
	struct pmu__listing listing = { PMU__KIND_HARDWARE, 0, entry.name, entry.text };
	const char *const *kinds[] = { pmu__hardware_events, pmu__software_events,
		                       machine->own_events };

	for (size_t kind = 0; kind < PMU__COUNT(kinds); kind++) {
		listing.kind = (enum pmu__kind)kind;
		for (const char *const *row = kinds[kind]; row && *row; row++) {
			pmu__word(entry.name, sizeof entry.name, *row, " |");
			pmu__word(entry.text, sizeof entry.text, pmu__next_field(*row), "");
			visit(&listing, context);
		}
	}
	listing.kind = PMU__KIND_CACHE;
	*entry.text = '\0';
	for (unsigned n = 0; n < PMU__CACHE_EVENTS; n++) {
		pmu__cache_event(n, entry.name, sizeof entry.name);
		visit(&listing, context);
	}
	pmu__discover(machine);
	for (listing.core = 0; listing.core < machine->core_count; listing.core++) {
		pmu__entries_start(&entry, pmu__table(machine), pmu__row(machine, listing.core));
		while (PMU__WITH_TABLES && pmu__entries_next(&entry)) {
			listing.kind = entry.alias ? PMU__KIND_PORTABLE : PMU__KIND_CORE;
			visit(&listing, context);
		}
	}
	if (!machine->foreign)
		pmu__list_sysfs(visit, context);
}

/* The nearest three names to one that is unknown. */
struct pmu__guesses {
	const char *typed;
	size_t distances[3];
	char names[3][PMU__NAME_SIZE];
};

/* Levenshtein's distance. */
static size_t pmu__distance(const char *typed, const char *name)
{
	size_t row[PMU__NAME_SIZE], length = strlen(name);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; typed[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replace = diagonal + (pmu__fold(typed[i]) != pmu__fold(name[j - 1]));
			size_t skip = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;

			diagonal = row[j];
			row[j] = replace < skip ? replace : skip;
		}
	}
	return row[length];
}

static void pmu__guess(const struct pmu__listing *listing, void *context)
{
	struct pmu__guesses *guesses = (struct pmu__guesses *)context;
	size_t limit = strlen(guesses->typed) / 4 + 2;
	size_t distance = pmu__distance(guesses->typed, listing->name), at = 3;
	char within[PMU__NAME_SIZE + 2] = "";

	pmu__append(within, sizeof within, "*%s*", guesses->typed);
	if (distance > limit && !pmu__match(within, listing->name))
		return;
	for (size_t i = 0; i < 3; i++)
		if (strcmp(guesses->names[i], listing->name) == 0)
			return;
	while (at > 0 && (!*guesses->names[at - 1] || distance < guesses->distances[at - 1]))
		at--;
	if (at == 3)
		return;
	memmove(guesses->names + at + 1, guesses->names + at, (2 - at) * sizeof *guesses->names);
	memmove(guesses->distances + at + 1, guesses->distances + at, (2 - at) * sizeof distance);
	pmu__word(guesses->names[at], PMU__NAME_SIZE, listing->name, "");
	guesses->distances[at] = distance;
}

#define PMU__NEEDS_TABLE \
	"; a core's own names and the portable ones need a table: set `table` in the options to " \
	"files of pmu's events/, or write the code that `pmu list --encode` gives, as rCODE"

static int pmu__unknown(struct pmu__machine *machine, const char *name, char *message)
{
	struct pmu__guesses guesses;

	if (!PMU__WITH_GUESSES)
		return pmu__fail(message, PMU_BAD_EVENT, "unknown event '%s'", name);
	memset(&guesses, 0, sizeof guesses);
	guesses.typed = name;
	pmu__list(machine, pmu__guess, &guesses);
	pmu__fail(message, 0, "unknown event '%s'", name);
	for (size_t i = 0; i < 3 && *guesses.names[i]; i++)
		pmu__append(message, PMU_MESSAGE_SIZE, i ? ", %s" : "; nearest: %s",
		            guesses.names[i]);
	if (PMU__WITH_LIBRARY && !machine->table)
		pmu__append(message, PMU_MESSAGE_SIZE, PMU__NEEDS_TABLE);
	else if (!*guesses.names[0])
		pmu__append(message, PMU_MESSAGE_SIZE, "; `pmu list` shows the names");
	return PMU_BAD_EVENT;
}

/* ==== 9. Event syntax ====================================================
 * Parses a list of events, with groups, modifiers, terms, tracepoints and breakpoints. */

#define PMU__MODIFIERS "ukhGHpPDeW"
#define PMU__TEXT_SIZE 256

struct pmu__parser {
	struct pmu__machine *machine;
	int (*take)(struct pmu__event *event, void *context); /* returns 0 to go on */
	void *context;
	char *message;
	bool as_given; /* add no event to those named */
	int groups;

	int last_group, slots_group; /* that of the last event, and of the last slots */
	uint64_t slots_flags;
	char text[PMU__TEXT_SIZE]; /* the event being parsed */
	char group_modifiers[16];
	struct pmu__event event;
};

static int pmu__bad(const struct pmu__parser *parser, const char *what, const char *part)
{
	return pmu__fail(parser->message, PMU_BAD_EVENT, "%s: %s '%s'", parser->text, what, part);
}

/* The kernel counts a topdown-* event only in a group that slots leads, and in the modes of that
 * leader. So it joins the last such group, or gets a leader of its own. */
static int pmu__lead_with_slots(struct pmu__parser *parser, struct pmu__event *event,
                                const char *modifiers)
{
	struct pmu__event slots = *event;
	bool is_slots =
	        event->parts[0].config[0] == PMU__SLOTS && pmu__match("*slots*", event->name);
	bool first = !event->group || event->group != parser->last_group;

	parser->last_group = event->group;
	if (parser->as_given || !first || !(is_slots || pmu__needs_slots(event)))
		return 0;
	bool joins = !is_slots && !event->group && parser->slots_group &&
	             event->flags == parser->slots_flags;
	if (!event->group)
		event->group = joins ? parser->slots_group : ++parser->groups;
	parser->slots_group = slots.group = event->group;
	parser->slots_flags = event->flags;
	if (is_slots || joins)
		return 0;
	*slots.name = '\0';
	pmu__append(slots.name, sizeof slots.name, "slots%s%s", *modifiers ? ":" : "", modifiers);
	slots.implied = true;
	slots.part_count = 1;
	slots.parts[0].config[0] = PMU__SLOTS;
	return parser->take(&slots, parser->context);
}

/* Applies the modifiers of the event and of its group, and hands the event over. */
static int pmu__emit(struct pmu__parser *parser, const char *own)
{
	struct pmu__event event = parser->event;
	uint64_t levels = 0, sides = 0, precise = 0;
	char modifiers[PMU__TEXT_SIZE] = "";

	pmu__append(modifiers, sizeof modifiers, "%s%s", own, parser->group_modifiers);
	for (const char *at = modifiers; *at; at++) {
		char letter[2] = { *at, '\0' };

		if (!strchr(PMU__MODIFIERS, *at))
			return pmu__bad(parser, "modifiers are " PMU__MODIFIERS ", not", letter);
		if (*at == 'u' || *at == 'k')
			levels |= *at == 'u' ? PMU__EXCLUDE_USER : PMU__EXCLUDE_KERNEL;
		levels |= *at == 'h' ? PMU__EXCLUDE_HV : 0;
		if (*at == 'G' || *at == 'H')
			sides |= *at == 'G' ? PMU__EXCLUDE_GUEST : PMU__EXCLUDE_HOST;
		if (*at == 'D' || *at == 'e')
			event.flags |= *at == 'D' ? PMU__PINNED : PMU__EXCLUSIVE;
		event.weak = event.weak || *at == 'W';
		precise += *at == 'p';
	}
	if (precise > 3)
		return pmu__bad(parser, "more than three p in", modifiers);
	event.any_precision = strchr(modifiers, 'P') != NULL;
	event.flags |= (event.any_precision ? 3 : precise) * PMU__PRECISE_IP;
	event.levels_given = levels != 0;
	event.host_given = sides != 0;
	if (levels)
		event.flags |= PMU__LEVELS & ~levels;
	if (sides)
		event.flags |= (PMU__EXCLUDE_GUEST | PMU__EXCLUDE_HOST) & ~sides;
	if (*parser->group_modifiers)
		pmu__append(event.name, sizeof event.name, "%s%s", *own ? "" : ":",
		            parser->group_modifiers);
	int error = pmu__lead_with_slots(parser, &event, modifiers);
	return error ? error : parser->take(&event, parser->context);
}

/* mem:ADDRESS[/LENGTH][:ACCESS][:MODIFIERS] */
static int pmu__parse_breakpoint(struct pmu__parser *parser, const char *at)
{
	enum { READ = 1, WRITE = 2, EXECUTE = 4 };
	struct pmu__part *part = pmu__new_part(&parser->event, -1);
	const char *length = "";

	parser->event.part_count = 1;
	part->type = PMU__TYPE_BREAKPOINT;
	if (!pmu__number(&at, 10, &part->config[1]) || (*at && !strchr("/:", *at)))
		return pmu__bad(parser, "expected an address like 0x1000 at", at);
	if (*at == '/') {
		length = ++at;
		if (!pmu__number(&at, 10, &part->config[2]) || part->config[2] - 1 >= 8 ||
		    (*at && *at != ':'))
			return pmu__bad(parser, "expected a length of 1 to 8 at", length);
	}
	for (at += *at == ':'; *at && strchr("rwx", pmu__fold(*at)); at++)
		part->bp_type |= pmu__fold(*at) == 'r'   ? READ
		                 : pmu__fold(*at) == 'w' ? WRITE
		                                         : EXECUTE;
	if (part->bp_type > EXECUTE)
		return pmu__bad(parser, "r and w cannot be combined with", "x");
	if (!part->bp_type)
		part->bp_type = READ | WRITE;
#if defined(__x86_64__) || defined(__i386__)
	if (!*length && part->bp_type == EXECUTE)
		part->config[2] = sizeof(long); /* what x86 demands */
#endif
	if (!part->config[2])
		part->config[2] = 4;
	return pmu__emit(parser, at + (*at == ':'));
}

static int pmu__tracing_refusal(char *message, const char *name)
{
	if (errno == EACCES || errno == EPERM)
		return pmu__fail(message, PMU_NOT_PERMITTED,
		                 "%s: this user may not read tracefs; run as root, or remount "
		                 "/sys/kernel/tracing with -o mode=755,gid=YOURS",
		                 name);
	return pmu__fail(
	        message, PMU_NOT_SUPPORTED,
	        "%s: tracefs is not mounted; run `mount -t tracefs none /sys/kernel/tracing`",
	        name);
}

/* SYSTEM:NAME[:MODIFIERS], where both may be globs. */
static int pmu__parse_tracepoints(struct pmu__parser *parser, const char *systems, const char *rest)
{
	struct pmu__event *event = &parser->event;
	struct pmu__directory outer, inner;
	char names[PMU__NAME_SIZE], id[24];
	const char *modifiers = pmu__word(names, sizeof names, rest, ":");
	const char *root = pmu__tracing_open(&outer), *system, *name;
	struct pmu__part *part = pmu__new_part(event, -1);
	int error = 0, cause = 0;

	if (!root)
		return pmu__tracing_refusal(parser->message, parser->text);
	part->type = PMU__TYPE_TRACEPOINT;
	while (!error && (system = pmu__directory_next(&outer, systems))) {
		if (!pmu__directory_open(&inner, "%s/%s", root, system) && errno == EACCES)
			cause = errno;
		while (!error && (name = pmu__directory_next(&inner, names))) {
			if (!pmu__file(id, sizeof id, "%s/%s/%s/id", root, system, name) &&
			    errno == EACCES)
				cause = errno;
			if (!pmu__whole_number(id, 10, part->config))
				continue;
			*event->name = '\0';
			pmu__append(event->name, sizeof event->name, "%s:%s%s%s", system, name,
			            *modifiers ? ":" : "", modifiers);
			event->part_count = 1;
			error = pmu__emit(parser, modifiers);
		}
		pmu__directory_close(&inner);
	}
	pmu__directory_close(&outer);
	if (event->part_count)
		return error;
	errno = cause;
	if (cause)
		return pmu__tracing_refusal(parser->message, parser->text);
	return pmu__fail(parser->message, PMU_BAD_EVENT,
	                 "unknown tracepoint '%s'; `pmu list '%s:*'` shows the names", parser->text,
	                 systems);
}

/* One of the terms between the slashes: name=, period=, freq=, a format term, or an event. */
static int pmu__parse_term(struct pmu__parser *parser, const char *term, char *wanted)
{
	struct pmu__event *event = &parser->event;
	struct pmu__part *part = event->parts;
	char key[PMU__NAME_SIZE], text[PMU__NAME_SIZE];
	uint64_t value = 1;

	pmu__word(text, sizeof text, pmu__word(key, sizeof key, term, "="), "");
	if (pmu__match("name", key) && *text) {
		bool quoted = *text == '\'';

		pmu__word(event->name, sizeof event->name, text + quoted, quoted ? "'" : "");
		return *event->name ? 0 : pmu__bad(parser, "the name is empty in", term);
	}
	if (strchr(term, '=') && !pmu__whole_number(text, 10, &value))
		return pmu__bad(parser, "expected a number in", term);
	if (*text && pmu__word_index("period freq", key) >= 0) {
		event->period = value;
		event->flags &= ~PMU__FREQ;
		event->flags |= pmu__match("freq", key) ? PMU__FREQ : 0;
		return 0;
	}
	enum pmu__term result = pmu__set_term(event->device, key, value, part);
	if (result == PMU__TERM_TOO_LARGE)
		return pmu__bad(parser, "the value is too large in", term);
	if (result == PMU__TERM_SET)
		return 0;
	if (!*text && !strpbrk(key, "*?") &&
	    (pmu__sysfs_event(event->device, key, event, part, wanted) ||
	     (part->core >= 0 && pmu__core_event(parser->machine, key, event, part, 0))))
		return 0;
	pmu__bad(parser, "unknown term or event", key);
	if (PMU__WITH_LIBRARY && !parser->machine->table && !*text && part->core >= 0)
		pmu__append(parser->message, PMU_MESSAGE_SIZE, PMU__NEEDS_TABLE);
	return PMU_BAD_EVENT;
}

/* Steps over an event or a term, up to one of `stops` (among /,{}) outside quotes and terms. */
static const char *pmu__skip(const char *at, const char *stops)
{
	bool breakpoint = pmu__match("mem:*", at), quoted = false, in_terms = false;

	for (; *(at += strcspn(at, "'/,{}")); at++) {
		if (*at == '\'')
			quoted = !quoted;
		if (!quoted && !in_terms && strchr(stops, *at))
			break;
		if (*at == '/' && !quoted && !breakpoint)
			in_terms = !in_terms;
	}
	return at;
}

/* TERM,TERM/MODIFIERS */
static int pmu__parse_terms(struct pmu__parser *parser, const char *terms)
{
	char term[PMU__TEXT_SIZE], wanted[PMU__NAME_SIZE] = "", given[PMU__TEXT_SIZE] = "";
	const char *at = terms;

	while (*at != '/') {
		const char *end = pmu__skip(at, ",/");

		if (!*end)
			return pmu__bad(parser, "no closing / after", terms);
		pmu__word(term, (size_t)(end - at) + 1, at, end[0] == '/' ? "/" : "");
		int error = *term ? pmu__parse_term(parser, term, wanted) : 0;
		if (error)
			return error;
		pmu__append(given, sizeof given, "%.*s ", (int)strcspn(term, "="), term);
		at = end + (*end == ',');
	}
	for (const char *next = wanted; *next;) {
		next = pmu__word(term, sizeof term, next, " ");
		if (pmu__word_index(given, term) < 0)
			return pmu__bad(parser, "this event needs a value for", term);
	}
	return pmu__emit(parser, at + 1 + (at[1] == ':'));
}

/* The PMUs kprobe and uprobe take a pointer to a name in config1. The kernel follows it again for
 * each child that inherits the event, in the memory of the parent, whose fork then fails. Only a
 * program that counts itself can have such a pointer, and its events are not inherited. */
static bool pmu__lacks_probe(const struct pmu__parser *parser, const char *terms)
{
	return pmu__match("?probe", parser->event.device) &&
	       !(PMU__WITH_LIBRARY && parser->as_given && strstr(terms, "config"));
}

/* PMU/TERMS/, where uncore_imc also stands for each of uncore_imc_0, uncore_imc_1 and so on. */
static int pmu__parse_device(struct pmu__parser *parser, const char *name, const char *terms)
{
	struct pmu__machine *machine = parser->machine;
	struct pmu__event *event = &parser->event, blank = *event;
	struct pmu__directory devices;
	char pattern[PMU__TEXT_SIZE] = "";
	const char *device;
	int error = 0, found = 0;

	pmu__discover(machine);
	for (int numbered = 0; numbered < 2 && !found; numbered++) {
		pmu__append(pattern, sizeof pattern, "%s", numbered ? "_*" : name);
		pmu__directory_open(&devices, PMU__DEVICES);
		while (!error && (device = pmu__directory_next(&devices, pattern))) {
			if (numbered && strchr(device + strlen(name) + 1, '_'))
				continue; /* as uncore_imc_free_running_0, which is another kind */
			*event = blank;
			struct pmu__part *part = pmu__new_part(event, -1);

			found = event->part_count = 1;
			pmu__word(event->device, sizeof event->device, device, "");
			pmu__device_type(device, &part->type);
			for (int core = 0; core < machine->core_count; core++)
				if (strcmp(machine->cores[core].device, device) == 0)
					part->core = core;
			if (strlen(device) != strlen(name)) {
				*event->name = '\0';
				pmu__append(event->name, sizeof event->name, "%s/%s", device,
				            terms);
			}
			if (pmu__lacks_probe(parser, terms))
				error = pmu__fail(
				        parser->message, PMU_BAD_EVENT,
				        "%s: this PMU takes a pointer, which can make the target's "
				        "fork fail; "
				        "define the probe in /sys/kernel/tracing/%s_events and "
				        "count its tracepoint",
				        parser->text, device);
			else
				error = pmu__parse_terms(parser, terms);
		}
		pmu__directory_close(&devices);
	}
	if (found)
		return error;
	*event = blank;
	if (!pmu__resolve(machine, name, event))
		return pmu__bad(parser, PMU__DEVICES " has no PMU", name);
	return pmu__parse_terms(parser, terms); /* as in cycles/period=100000/ */
}

static int pmu__parse_event(struct pmu__parser *parser)
{
	struct pmu__event *event = &parser->event;
	const char *text = parser->text;
	char head[PMU__NAME_SIZE];
	const char *rest = pmu__word(head, sizeof head, text, ":/");
	char separator = text[strcspn(text, ":/")];

	pmu__word(event->name, sizeof event->name, text, "");
	if (separator == '/')
		return pmu__parse_device(parser, head, rest);
	if (PMU__WITH_TRACEPOINTS && separator && pmu__match("mem", head))
		return pmu__parse_breakpoint(parser, rest);
	if (pmu__resolve(parser->machine, head, event)) {
		if (event->unit_count > 1) {
			*event->name = '\0';
			pmu__append(event->name, sizeof event->name, "%s/%s/%s", event->device,
			            head, rest);
		}
		return pmu__emit(parser, rest);
	}
	if (rest[strspn(rest, PMU__MODIFIERS)])
		return PMU__WITH_TRACEPOINTS
		               ? pmu__parse_tracepoints(parser, head, rest)
		               : pmu__bad(parser, "tracepoints and breakpoints need a build with",
		                          "-DPMU_WITH_TRACEPOINTS=1");
	return pmu__unknown(parser->machine, head, parser->message);
}

/* Calls parser->take for each event of the list, until it or the parser fails. */
static int pmu__parse(struct pmu__parser *parser, const char *list)
{
	const char *space = " \t\r\n", *group_end = NULL, *at = list, *problem = NULL;

	for (;; at++) {
		at += strspn(at, space);
		if (!group_end)
			*parser->group_modifiers = '\0';
		if (*at == '{' && !group_end) {
			group_end = strchr(at, '}');
			if (!group_end) {
				problem = "no closing } for the group";
				break;
			}
			if (group_end[1] == ':')
				pmu__word(parser->group_modifiers, sizeof parser->group_modifiers,
				          group_end + 2, ",");
			parser->groups++;
			at += 1 + strspn(at + 1, space);
		}
		const char *end = pmu__skip(at, ",{}");
		size_t length = (size_t)(end - at);

		if (*end == '{' || (*end == '}' && end != group_end) ||
		    (group_end && end > group_end))
			problem = "misplaced brace";
		else if (!length)
			problem = "an event is missing";
		else if (length >= sizeof parser->text)
			problem = "an event is longer than 255 characters";
		if (problem)
			break;
		while (strchr(space, at[length - 1]))
			length--;
		pmu__word(parser->text, length + 1, at, "");
		for (int unit = 0; unit == 0 || unit < parser->event.unit_count; unit++) {
			memset(&parser->event, 0, sizeof parser->event);
			parser->event.group = group_end ? parser->groups : 0;
			parser->event.unit_index = unit;
			int error = pmu__parse_event(parser);
			if (error)
				return error;
		}
		at = end;
		if (at == group_end) {
			at += at[1] == ':' ? strcspn(at, ",") : 1 + strspn(at + 1, space);
			group_end = NULL;
		}
		if (!*at)
			return 0;
		if (*at != ',') {
			problem = "expected a comma";
			break;
		}
	}
	return pmu__fail(parser->message, PMU_BAD_EVENT, "%s at column %d of '%.300s'", problem,
	                 (int)(at - list) + 1, list);
}

/* ==== 10. Refusals =======================================================
 * One errno has many causes. This finds the real one by opening simpler events, and words it with
 * its fix. */

/* What to open, and where. Opening completes `attr` from the event. */
struct pmu__request {
	struct pmu__attr attr;
	int pid, cpu, group;
	unsigned long flags;
};

static struct pmu__attr pmu__plain(enum pmu__type type, uint64_t flags)
{
	struct pmu__attr attr;

	memset(&attr, 0, sizeof attr);
	attr.type = (uint32_t)type; /* config 0 is cycles, or cpu-clock */
	attr.flags = PMU__DISABLED | flags;
	return attr;
}

/* Opens and closes. Returns 0 or an errno. */
static int pmu__try(struct pmu__attr attr, int pid, int cpu, unsigned long flags)
{
	int fd = pmu__event_open(attr, pid, cpu, -1, flags);

	if (fd >= 0)
		close(fd);
	return fd < 0 ? -fd : 0;
}

static int pmu__try_alone(const struct pmu__request *request, struct pmu__attr attr)
{
	return pmu__try(attr, request->pid, request->cpu, request->flags);
}

/* `needed` is the highest paranoid level that allows `what`. */
static int pmu__refuse_level(char *message, const char *what, long needed)
{
	enum { UNKNOWN = 99 };
	long level = pmu__sysctl("perf_event_paranoid", UNKNOWN);
	/* The levels above 2 are Debian's and Ubuntu's, whose check predates CAP_PERFMON. */
	const char *capability = level > 2 && level != UNKNOWN ? "SYS_ADMIN" : "PERFMON";
	char is[24] = "";

	if (level <= needed)
		return pmu__fail(message, PMU_NOT_PERMITTED,
		                 "a security module (SELinux, AppArmor, lockdown) forbids %s; see "
		                 "the audit log",
		                 what);
	if (geteuid() == 0)
		return pmu__fail(message, PMU_NOT_PERMITTED,
		                 "root here lacks the capability CAP_%s, which %s needs; start the "
		                 "container with --cap-add %s, outside a user namespace",
		                 capability, what, capability);
	if (level != UNKNOWN)
		pmu__append(is, sizeof is, " is %ld, which", level);
	return pmu__fail(message, PMU_NOT_PERMITTED,
	                 "kernel.perf_event_paranoid%s forbids %s; to allow it, run "
	                 "`sysctl kernel.perf_event_paranoid=%ld` as root",
	                 is, what, needed);
}

static int pmu__refuse_access(const struct pmu__request *request, int cause, char *message)
{
	struct pmu__attr plain = pmu__plain(PMU__TYPE_SOFTWARE, PMU__USER_ONLY);
	bool whole_cpu = request->pid == -1 || request->flags & PMU__FLAG_PID_CGROUP;

	/* The kernel rejects unknown flags before all else, so any other answer is not its own. */
	if (cause == ENOSYS || pmu__try(plain, 0, -1, ~0UL) != EINVAL) {
		bool built_without = cause == ENOSYS && pmu__lacks_sysctl("perf_event_paranoid");

		if (prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) > 0 && !built_without)
			return pmu__fail(message, PMU_BLOCKED,
			                 "blocked by a seccomp filter, as in a default Docker "
			                 "container; to allow it, start the container with "
			                 "--cap-add PERFMON (for Podman, or Docker before 23, add "
			                 "SYS_ADMIN too)");
		if (cause == ENOSYS)
			return pmu__fail(
			        message, PMU_NO_PERF_EVENTS,
			        "this kernel (or emulator) has no perf events; use one built with "
			        "CONFIG_PERF_EVENTS");
	}
	if (whole_cpu)
		return pmu__refuse_level(message, "measuring whole CPUs", 0);
	if (pmu__try(plain, 0, -1, 0))
		return pmu__refuse_level(message, "any measuring", 2);
	if (pmu__try(plain, request->pid, -1, 0))
		return pmu__fail(
		        message, PMU_NOT_PERMITTED,
		        "the process belongs to another user, or may not be traced; run as its "
		        "user, or as root");
	if (!(request->attr.flags & PMU__EXCLUDE_KERNEL))
		return pmu__refuse_level(message, "measuring kernel mode", 1);
	return pmu__refuse_level(message, "this event", -1);
}

static int pmu__refuse_no_hardware(char *message)
{
	const char *why = "the kernel found none; in a virtual machine, pass the host's through";

	if (pmu__is_guest())
		why = "this virtual machine was given none; enable its virtual PMU (QEMU: -cpu "
		      "host)";
	if (access("/sys/firmware/devicetree/base", F_OK) == 0)
		why = "the device tree describes none that this kernel drives; add a pmu node";
	return pmu__fail(message, PMU_NO_HARDWARE, "no hardware PMU: %s", why);
}

static int pmu__refuse_lacking(struct pmu__machine *machine, int core, const char *what,
                               char *message)
{
	const char *row = pmu__row(machine, core);
	char name[32];

	pmu__word(name, sizeof name, row + 1, " |");
	return pmu__fail(message, PMU_NOT_SUPPORTED,
	                 "this core (%s%s) %s; `pmu list` shows what it has",
	                 *row == '?' && machine->cores[core].row ? "unknown, taken as plain " : "",
	                 name, what);
}

#ifdef __riscv
#define PMU__NEEDS " (on RISC-V, that takes Sscofpmf and firmware that uses it)"
#define PMU__DOUBTED (PMU__EXCLUDE_HOST | PMU__EXCLUDE_USER) /* firmware may drop :u and :k */
#else
#define PMU__NEEDS ""
#define PMU__DOUBTED PMU__EXCLUDE_HOST
#endif

static int pmu__refuse_filter(uint64_t flags, char *message)
{
	return pmu__fail(message, PMU_NOT_SUPPORTED, "this PMU cannot tell %s; drop the modifiers",
	                 flags & PMU__LEVELS ? "user from kernel mode" PMU__NEEDS
	                                     : "guests from the host");
}

/* For an errno that says only that the PMU will not do this. */
static int pmu__refuse_event(struct pmu__machine *machine, const struct pmu__event *event, int core,
                             const struct pmu__request *request, int cause, char *message)
{
	const uint64_t excludes = PMU__LEVELS | PMU__EXCLUDE_HOST | PMU__EXCLUDE_GUEST;
	struct pmu__attr attr = request->attr;
	char mask[256];

	if (core >= 0 && request->cpu >= 0 &&
	    pmu__file(mask, sizeof mask, PMU__DEVICES "/%s/cpus", machine->cores[core].device) &&
	    !pmu__listed(mask, 10, (uint64_t)request->cpu))
		return pmu__fail(message, PMU_NOT_SUPPORTED,
		                 "the PMU %s does not cover CPU %d; use CPUs %s",
		                 machine->cores[core].device, request->cpu, mask);
	if (pmu__needs_slots(event) && cause == EINVAL)
		return pmu__fail(
		        message, PMU_NOT_SUPPORTED,
		        "it can only be counted, and once, in a group that starts with slots");
	if (request->group >= 0 && !pmu__try_alone(request, attr))
		return pmu__fail(message, PMU_TOO_MANY,
		                 "the group is too large for this PMU; split it, or add :W to let "
		                 "pmu do so");
	/* AMD hands precise events to a PMU that rejects every exclude bit. */
	attr.flags &= ~excludes;
	if (attr.flags & 3 * PMU__PRECISE_IP && cause == EINVAL && request->attr.flags & excludes &&
	    pmu__try_alone(request, attr) != EINVAL)
		return pmu__fail(
		        message, PMU_NOT_SUPPORTED,
		        "precise samples here need user and kernel mode together; drop the p");
	attr.flags = request->attr.flags & ~(3 * PMU__PRECISE_IP);
	if (attr.flags != request->attr.flags && !pmu__try_alone(request, attr))
		return pmu__fail(message, PMU_NOT_SUPPORTED,
		                 "this PMU is not that precise; use fewer p");
	attr.sample_period = attr.sample_type = 0;
	attr.flags &= ~PMU__FREQ;
	if (request->attr.sample_period && !pmu__try_alone(request, attr))
		return pmu__fail(message, PMU_NOT_SUPPORTED,
		                 "%s; it can be counted, or sample cpu-clock",
		                 core >= 0 && cause == EOPNOTSUPP
		                         ? "the PMU has no overflow interrupt" PMU__NEEDS
		                         : "the kernel will not sample it this way");
	if (request->pid != -1 &&
	    pmu__file(mask, sizeof mask, PMU__DEVICES "/%s/cpumask", event->device))
		return pmu__fail(message, PMU_NOT_SUPPORTED,
		                 "it counts for whole packages; use -a");
	if (core >= 0 &&
	    pmu__try(pmu__plain(PMU__TYPE_HARDWARE, PMU__USER_ONLY), 0, -1, 0) == ENOENT &&
	    !*machine->cores[core].device)
		return pmu__refuse_no_hardware(message);

	/* Some PMUs reject every exclude bit. Unprivileged, only their `cycles` can show it. */
	attr.flags &= ~excludes;
	if (request->attr.flags & excludes && cause != ENOENT) {
		int bare = pmu__try_alone(request, attr);
		bool rejects = core < 0 ? attr.type > PMU__TYPE_BREAKPOINT
		                        : pmu__try(pmu__plain(PMU__TYPE_HARDWARE, PMU__USER_ONLY),
		                                   0, -1, 0) == cause;

		if (bare == EACCES && rejects)
			return pmu__refuse_level(message, "a PMU that cannot leave out kernel mode",
			                         1);
		if (!bare)
			return pmu__refuse_filter(request->attr.flags, message);
	}
	if (core >= 0)
		return pmu__refuse_lacking(machine, core, "lacks the event", message);
	if (attr.type == PMU__TYPE_BREAKPOINT && cause == EINVAL)
		return pmu__fail(
		        message, PMU_NOT_SUPPORTED,
		        "no such breakpoint: align the address to the length; x86 has no plain r");
	return pmu__fail(message, PMU_NOT_SUPPORTED, "this kernel does not support it (%s)",
	                 strerror(cause));
}

static int pmu__refuse(struct pmu__machine *machine, const struct pmu__event *event, int core,
                       const struct pmu__request *request, int cause, char *message)
{
	struct pmu__attr plain = pmu__plain(PMU__TYPE_SOFTWARE, PMU__USER_ONLY);

	switch (cause) {
	case EACCES:
	case EPERM:
	case ENOSYS:
		return pmu__refuse_access(request, cause, message);
	case EMFILE:
	case ENFILE:
		return pmu__fail(
		        message, PMU_NO_RESOURCES,
		        "out of file descriptors; raise the limit (ulimit -n), or measure less");
	case ENOMEM:
		return pmu__fail(message, PMU_NO_RESOURCES, "the kernel is out of memory");
	case ESRCH:
		return pmu__fail(message, PMU_NO_TARGET, "no such process or thread: %d",
		                 request->pid);
	case EBUSY:
		return pmu__fail(message, PMU_BUSY,
		                 "the PMU is busy: another program holds it exclusively");
	case ENOSPC:
		return pmu__fail(message, PMU_BUSY,
		                 "all breakpoint slots are taken; watch fewer addresses");
	default:
		if (cause == ENODEV && pmu__try(plain, 0, -1, 0) == ENODEV)
			return pmu__fail(
			        message, PMU_NO_PERF_EVENTS,
			        "no perf events in this sandbox (such as gVisor); run outside it");
		if (request->cpu >= 0 && pmu__try_alone(request, plain) == ENODEV)
			return pmu__fail(message, PMU_NO_TARGET, "CPU %d is offline", request->cpu);
		return pmu__refuse_event(machine, event, core, request, cause, message);
	}
}

const char *pmu_strerror(int error)
{
	static const char texts[] =
	        "success\0"
	        "unknown or malformed event\0"
	        "invalid argument\0"
	        "not permitted: see kernel.perf_event_paranoid and CAP_PERFMON\0"
	        "blocked by a seccomp filter\0"
	        "this kernel has no perf events\0"
	        "no hardware PMU\0"
	        "event not supported here\0"
	        "more events than free counters\0"
	        "the PMU is busy\0"
	        "out of descriptors or locked memory\0"
	        "no such process, CPU or control channel\0"
	        "a counter is off the PMU\0"
	        "not open, or opened by another thread or process";
	const char *text = texts;

	if (error > 0 || error < PMU_WRONG_THREAD)
		return "unknown error";
	for (; error < 0; error++)
		text += strlen(text) + 1;
	return text;
}

/* ==== 11. Opening ========================================================
 * The one path by which events are opened, with every fallback. */

enum pmu__field { PMU__IN_FLAGS, PMU__IN_READ_FORMAT, PMU__IN_CALL };

/* What is dropped on a kernel that lacks it. Vendors backport, so each is tried, not dated. */
static const struct pmu__feature {
	enum pmu__field field;
	uint64_t bit;
} pmu__features[] = {
	{ PMU__IN_READ_FORMAT, PMU__FORMAT_LOST }, /* 6.0; else LOST records give a lower bound */
	{ PMU__IN_FLAGS, PMU__BUILD_ID },          /* 5.12; else files are known by inode */
	{ PMU__IN_FLAGS,
	  PMU__KSYMBOL }, /* 5.1; else a BPF program has the name that kallsyms had */
	{ PMU__IN_FLAGS, PMU__USE_CLOCKID },    /* 4.1; else times have no known origin */
	{ PMU__IN_FLAGS, PMU__COMM_EXEC },      /* 3.16; else new mappings cover the old */
	{ PMU__IN_FLAGS, PMU__MMAP2 },          /* 3.16; else MMAP records */
	{ PMU__IN_CALL, PMU__FLAG_FD_CLOEXEC }, /* 3.14; else fcntl */
};

static void pmu__set_feature(struct pmu__request *request, const struct pmu__feature *feature,
                             bool on)
{
	uint64_t call = request->flags;
	uint64_t *field = feature->field == PMU__IN_FLAGS         ? &request->attr.flags
	                  : feature->field == PMU__IN_READ_FORMAT ? &request->attr.read_format
	                                                          : &call;

	*field = on ? *field | feature->bit : *field & ~feature->bit;
	request->flags = (unsigned long)call;
}

static void pmu__probe_features(struct pmu__machine *machine)
{
	machine->probed = true;
	for (size_t i = 0; i < PMU__COUNT(pmu__features); i++) {
		struct pmu__request request = { pmu__plain(PMU__TYPE_SOFTWARE, PMU__USER_ONLY), 0,
			                        -1, -1, 0 };

		pmu__set_feature(&request, &pmu__features[i], true);
		if (pmu__try_alone(&request, request.attr) == EINVAL)
			machine->missing |= 1U << i;
	}
}

/* Returns a descriptor or -errno. */
static int pmu__attempt(struct pmu__machine *machine, struct pmu__request *request)
{
	for (;; pmu__probe_features(machine)) {
		for (size_t i = 0; i < PMU__COUNT(pmu__features); i++)
			if (machine->missing >> i & 1)
				pmu__set_feature(request, &pmu__features[i], false);
		int fd = pmu__event_open(request->attr, request->pid, request->cpu, request->group,
		                         request->flags);
		if (fd >= 0 && !(request->flags & PMU__FLAG_FD_CLOEXEC))
			fcntl(fd, F_SETFD, FD_CLOEXEC);
		if (fd != -EINVAL || machine->probed)
			return fd;
	}
}

/* Tries the other ways to ask for the same thing. */
static int pmu__attempt_variants(struct pmu__machine *machine, const struct pmu__event *event,
                                 const struct pmu__part *part, struct pmu__request *request)
{
	int fd = part->has_native && part->named ? -ENOENT : pmu__attempt(machine, request);

	if ((fd == -ENOENT || fd == -EINVAL) && part->has_native) { /* Arm before 6.6 */
		struct pmu__request native = *request;

		native.attr.type = machine->cores[part->core].type;
		native.attr.config = part->native;
		int other = pmu__attempt(machine, &native);
		if (other != -ENOENT) {
			*request = native;
			fd = other;
		}
	}
	if (fd == -ENOENT && pmu__is(event, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_DUMMY) &&
	    !request->attr.sample_period && request->attr.flags & PMU__TASK) { /* before 3.12 */
		request->attr.config = PMU__COUNT_SW_CPU_CLOCK;
		fd = pmu__attempt(machine, request);
	}
	/* Apple's cores, and Intel's precise events. */
	if (fd == -EOPNOTSUPP && !event->host_given) {
		request->attr.flags |= PMU__EXCLUDE_GUEST;
		fd = pmu__attempt(machine, request);
		if (fd == -EINVAL && request->group < 0) { /* the bit itself was refused */
			request->attr.flags &= ~PMU__EXCLUDE_GUEST;
			fd = -EOPNOTSUPP;
		}
	}
	return fd;
}

/* For :P, steps down to no precision. Drivers refuse a level with any errno, so only the last
 * answer is the event's own. */
static int pmu__attempt_precisions(struct pmu__machine *machine, const struct pmu__event *event,
                                   const struct pmu__part *part, struct pmu__request *request)
{
	for (struct pmu__request next = *request;; *request = next) {
		int fd = pmu__attempt_variants(machine, event, part, request);

		if (fd >= 0 || !event->any_precision || !(next.attr.flags & 3 * PMU__PRECISE_IP))
			return fd;
		next.attr.flags -= PMU__PRECISE_IP;
	}
}

/* Whether the PMU accepts some exclude bits and counts all the same, as ARMv7's does with
 * exclude_host. The bits must leave nothing of this thread to count. */
static bool pmu__ignores(struct pmu__machine *machine, uint64_t bits)
{
	enum { TURNS = 20000 };
	struct pmu__attr cycles = pmu__plain(PMU__TYPE_HARDWARE, 0);
	struct pmu__count before, after;
	int cpu = -1;

	if (bits & PMU__DOUBTED & ~machine->filters_tried) {
		machine->filters_tried |= bits;
		cycles.flags = PMU__PINNED | PMU__USER_ONLY | bits;
		pmu__syscall(SYS_getcpu, &cpu, NULL, NULL); /* to get this CPU's kind of PMU */
		int fd = pmu__event_open(cycles, 0, cpu, -1, 0);

		pmu__count_read(fd, &before);
		for (int turn = 0; turn < TURNS; turn++)
			__asm__ volatile("");
		/* Apple's driver refuses to count guests. */
		if (fd == -EOPNOTSUPP ||
		    (pmu__count_read(fd, &after) && after.raw - before.raw > TURNS / 4))
			machine->filters_ignored |= bits;
		if (fd >= 0)
			close(fd);
	}
	return machine->filters_ignored & bits;
}

static void pmu__complete(struct pmu__attr *attr, const struct pmu__event *event,
                          const struct pmu__part *part)
{
	attr->type = part->type;
	attr->bp_type = part->bp_type;
	attr->config = part->config[0];
	attr->config1 |= part->config[1];
	attr->config2 = part->config[2];
	attr->config3 = part->config[3];
	attr->flags |= event->flags & ~PMU__FREQ;
	attr->read_format |=
	        PMU__FORMAT_TOTAL_TIME_ENABLED | PMU__FORMAT_TOTAL_TIME_RUNNING | PMU__FORMAT_ID;
}

/* Before 5.13, Arm ignores the kind of core in a cache event, so all parts would count the same
 * one. It does check that of `cycles`. */
static bool pmu__can_bind(const struct pmu__part *part)
{
	struct pmu__attr cycles = pmu__plain(PMU__TYPE_HARDWARE, PMU__USER_ONLY);

	cycles.config = part->config[0] >> 32 << 32;
	int cause = cycles.config ? pmu__try(cycles, 0, -1, 0) : 0;
	return cause != EINVAL && cause != ENOENT;
}

/* Opens one part of an event, and returns its descriptor; or an error, with the cause in `message`.
 * Where kernel mode is forbidden and the event still means something without, it is narrowed. */
static int pmu__open(struct pmu__machine *machine, struct pmu__event *event, int index,
                     struct pmu__request *request, char *message)
{
	const struct pmu__part *part = &event->parts[index];
	uint64_t code = part->has_native ? part->native : part->config[0];

	if (!event->part_count)
		return pmu__refuse_lacking(
		        machine, 0, event->portable ? "has no exact equal" : "lacks the event",
		        message);
	if (part->core >= 0 && part->named && part->type == machine->cores[part->core].type &&
	    pmu__core_lacks(&machine->cores[part->core], part->config[0]))
		return pmu__refuse_lacking(machine, part->core, "lacks the event, the kernel says",
		                           message);
	if (part->type == PMU__TYPE_HW_CACHE && !pmu__can_bind(part))
		return pmu__fail(
		        message, PMU_NOT_SUPPORTED,
		        "with mixed core types, cache events need Linux 6.6; use the core's own "
		        "name from `pmu list`");
	if (part->core >= 0 && part->named && pmu__is_shared(machine) &&
	    !pmu__all_kinds_have(machine, code))
		return pmu__fail(
		        message, PMU_NOT_SUPPORTED,
		        "one PMU serves several kinds of core, and not all are known to have "
		        "the event; pin the task to one that has, and ask for r%x",
		        (unsigned)code);
	if (event->flags & PMU__EXCLUDE_KERNEL && pmu__is_kernel_only(event))
		return pmu__fail(message, PMU_NOT_SUPPORTED,
		                 "it happens only in the kernel, so :u would give a false 0");
	if (event->flags & PMU__EXCLUDE_HOST &&
	    (part->core < 0 || pmu__ignores(machine, PMU__EXCLUDE_HOST)))
		return pmu__refuse_filter(0, message);
	if (event->flags & PMU__LEVELS && part->core >= 0 &&
	    pmu__ignores(machine, PMU__EXCLUDE_USER))
		return pmu__refuse_filter(PMU__LEVELS, message);

	pmu__complete(&request->attr, event, part);
	request->flags |= PMU__FLAG_FD_CLOEXEC;
	if (request->group >= 0)
		request->attr.flags &=
		        ~(PMU__PINNED | PMU__EXCLUSIVE | PMU__DISABLED | PMU__ENABLE_ON_EXEC);
	for (bool narrow = event->narrowed;; narrow = true) {
		request->attr.flags |= event->flags & 3 * PMU__PRECISE_IP;
		if (!request->attr.sample_period) /* x86 refuses precision without samples */
			request->attr.flags &= ~(3 * PMU__PRECISE_IP);
		if (narrow)
			request->attr.flags |= PMU__USER_ONLY;
		if (request->attr.flags & PMU__EXCLUDE_KERNEL &&
		    request->attr.sample_type & PMU__SAMPLE_CALLCHAIN)
			request->attr.flags |= PMU__EXCLUDE_CALLCHAIN_KERNEL;
		bool narrowed =
		        narrow && !(part->core >= 0 && pmu__ignores(machine, PMU__EXCLUDE_USER));
		int fd = pmu__attempt_precisions(machine, event, part, request);

		if (fd >= 0) {
			event->narrowed = narrowed;
			return fd;
		}
		if (fd != -EACCES || narrow || event->levels_given || pmu__is_kernel_only(event))
			return pmu__refuse(machine, event, part->core, request, -fd, message);
	}
}

/* Puts the event's name before a cause. */
static int pmu__blame(char *message, int error, const char *name)
{
	char cause[PMU_MESSAGE_SIZE];

	memcpy(cause, message, sizeof cause);
	return pmu__fail(message, error, "%.100s: %.400s", name, cause);
}

/* ==== 12. Known work =====================================================
 * A loop whose instructions, branches, loads, stores and misses are known beforehand. Many PMUs
 * open an event that they lack, so counting it is the only way to learn what a count of 0 is
 * worth. */

/* 128 bytes apart, no two cells share a cache line; together they pass every first-level cache. */
enum { PMU__CELLS = 1 << 16, PMU__CELL = 128, PMU__CELL_BYTES = PMU__CELLS * PMU__CELL };
enum { PMU__SPARE_BYTES = 1 << 16 }; /* after the cells, for page faults */

#if defined(__x86_64__) || defined(__i386__)
#define PMU__WORK "1: mov (%0), %0; mov %0, (%3); test %4, %0; jo 2f; jz 2f; nop; 2: dec %1; jnz 1b"
#elif defined(__aarch64__) || (defined(__arm__) && (!defined(__thumb__) || defined(__thumb2__)))
#define PMU__WORK \
	"1: ldr %0, [%0]; str %0, [%3]; tst %0, %4; bvs 2f; beq 2f; nop; 2: subs %1, %1, #1; bne " \
	"1b"
#elif defined(__riscv) && __riscv_xlen == 64
#define PMU__WORK \
	"1: ld %0, (%0); sd %0, (%3); and %2, %0, %4; beqz %1, 2f; beqz %2, 2f; nop; " \
	"2: addi %1, %1, -1; bnez %1, 1b"
#endif

/* Cells that each point to another, in one cycle that no prefetcher or predictor can foresee. NULL
 * if there is no memory for them. */
static char *pmu__cells(struct pmu__machine *machine)
{
	enum {
		MULTIPLIER = 25173,
		INCREMENT = 13849
	}; /* a congruential generator of full period */

	if (machine->cells)
		return machine->cells;
	char *cells = (char *)mmap(NULL, PMU__CELL_BYTES + PMU__SPARE_BYTES, PROT_READ | PROT_WRITE,
	                           MAP_PRIVATE | PMU__MAP_ANONYMOUS, -1, 0);

	if (cells == MAP_FAILED)
		return NULL;
	pmu__syscall(SYS_madvise, cells + PMU__CELL_BYTES, (size_t)PMU__SPARE_BYTES,
	             PMU__MADV_NOHUGEPAGE);
	/* Else they would be in a child's peak RSS. */
	pmu__syscall(SYS_madvise, cells, (size_t)PMU__CELL_BYTES, PMU__MADV_DONTFORK);
	for (size_t i = 0; i < PMU__CELLS; i++)
		*(void **)(void *)(cells + i * PMU__CELL) =
		        cells + (i * MULTIPLIER + INCREMENT) % PMU__CELLS * PMU__CELL;
	return machine->cells = cells;
}

/* A turn has seven instructions: a load, a store, two to compute, and three branches, of which two
 * are taken. Among the `cells`, each load misses the cache, one branch goes either way at random,
 * and a few page faults come first. */
static void pmu__work(char *cells, size_t turns)
{
	void *still = &still, *at = cells ? (void *)cells : still, *sink;
	uintptr_t coin = cells ? PMU__CELL_BYTES / 2 : 0, scratch;

	if (cells && pmu__syscall(SYS_madvise, cells + PMU__CELL_BYTES, (size_t)PMU__SPARE_BYTES,
	                          PMU__MADV_DONTNEED) == 0)
		for (size_t page = 0; page < PMU__SPARE_BYTES; page += 4096)
			cells[PMU__CELL_BYTES + page] = 1;
#ifdef PMU__WORK
	__asm__ volatile(PMU__WORK
	                 : "+r"(at), "+r"(turns), "=&r"(scratch)
	                 : "r"(&sink), "r"(coin)
	                 : "cc", "memory");
#else
	for (; turns; turns--) {
		*(void *volatile *)&sink = at = *(void *volatile *)at;
		if ((scratch = (uintptr_t)at & coin))
			__asm__ volatile("" : : "r"(scratch));
	}
#endif
}

struct pmu__affinity {
	unsigned long cpus[1024 / (8 * sizeof(long))];
};

static void pmu__set_affinity(const struct pmu__affinity *affinity)
{
	pmu__syscall(SYS_sched_setaffinity, 0, sizeof *affinity, affinity);
}

/* Moves this thread to a kind of core, as far as it may go there, and gives the CPUs that it
 * had. */
static void pmu__visit(const struct pmu__machine *machine, int core, struct pmu__affinity *home)
{
	const unsigned word_bits = 8 * sizeof(long);
	struct pmu__affinity there;
	char text[1024];
	const char *list = text;

	memset(home, 0, sizeof *home);
	there = *home;
	pmu__file(text, sizeof text, PMU__DEVICES "/%s/cpus", machine->cores[core].device);
	for (uint64_t cpu, last; pmu__range(&list, 10, &cpu, &last);)
		for (; cpu <= last && cpu < 8 * sizeof there; cpu++)
			there.cpus[cpu / word_bits] |= 1UL << cpu % word_bits;
	if (pmu__syscall(SYS_sched_getaffinity, 0, sizeof *home, home) > 0)
		pmu__set_affinity(&there);
}

static const char pmu__counters_taken[] = "other programs hold every counter";

/* Counts the known work on the part's kind of core, in every mode that is permitted. False, with
 * the cause, if the event does not get on the PMU there. */
static bool pmu__count_work(struct pmu__machine *machine, struct pmu__event event, int part,
                            bool missing, size_t turns, struct pmu__count *count, char *message)
{
	char *cells = missing ? pmu__cells(machine) : NULL;
	struct pmu__request request;
	struct pmu__affinity home;
	struct pmu__count before;

	memset(&request, 0, sizeof request);
	memset(count, 0, sizeof *count);
	request.attr.flags = PMU__PINNED;
	request.cpu = request.group = -1;
	event.flags = 0;
	event.levels_given = event.host_given = false;
	pmu__visit(machine, pmu__is_on_core(&event) ? event.parts[part].core : 0, &home);
	int fd = pmu__open(machine, &event, part, &request, message);

	if (fd >= 0 && pmu__count_read(fd, &before) && (cells || !missing)) {
		pmu__work(cells, turns);
		if (pmu__count_read(fd, count)) {
			count->raw -= before.raw;
			count->running -= before.running;
		}
	}
	if (fd >= 0) {
		close(fd);
		pmu__fail(message, 0, "%s",
		          before.enabled ? "it opens, but the kernel never runs it"
		                         : pmu__counters_taken);
	}
	pmu__set_affinity(&home);
	return count->running;
}

/* What a count of 0 is worth. */
enum pmu__zero { PMU__ZERO_UNTRIED, PMU__ZERO_TRUE, PMU__ZERO_UNPROVEN, PMU__ZERO_DEAD };

static const char pmu__dead_counter[] =
        "the counter opens but stays at 0 on work that must move it; see `pmu list --verify`";
static const char pmu__unproven_zero[] =
        "it stays at 0, also in a trial, and nothing shows that this core counts it";

/* Whether the known work cannot leave the event at 0, on any core. */
static bool pmu__work_must_move(const struct pmu__event *event)
{
	char name[PMU__NAME_SIZE];
	const char *slash = strchr(event->name, '/');

	pmu__word(name, sizeof name, slash ? slash + 1 : event->name, ":/");
	return pmu__is_steady(event) ||
	       pmu__word_index(
	               "branch-misses loads stores L1-dcache-loads L1-dcache-load-misses "
	               "l2-accesses l2-misses "
	               "l1d_cache l1d_cache_refill l2d_cache mem_access inst_spec ld_spec st_spec "
	               "br_retired br_mis_pred br_mis_pred_retired",
	               name) >= 0;
}

/* A 0 needs proof that the event can count: the known work moves it; or it is listed for this core,
 * the PMU counts more than cycles and instructions, and no hypervisor can have filtered it. */
static enum pmu__zero pmu__judge_zero(struct pmu__machine *machine, const struct pmu__event *event,
                                      int part)
{
	enum { FEW_TURNS = PMU__CELLS / 64 };
	const struct pmu__part *code = &event->parts[part];
	bool generic = code->type == PMU__TYPE_HARDWARE || code->type == PMU__TYPE_HW_CACHE;
	char unused[PMU_MESSAGE_SIZE];
	struct pmu__event misses;
	struct pmu__count count;

	/* Most events move at once, which spares the memory for the cells. */
	bool ran = pmu__count_work(machine, *event, part, false, FEW_TURNS, &count, unused);

	if (ran && !count.raw)
		ran = pmu__count_work(machine, *event, part, true,
		                      generic ? (size_t)PMU__CELLS : (size_t)FEW_TURNS, &count,
		                      unused);
	if (count.raw)
		return PMU__ZERO_TRUE;
	if (ran && pmu__work_must_move(event))
		return PMU__ZERO_DEAD;
	memset(&misses, 0, sizeof misses);
	pmu__resolve(machine, "branch-misses", &misses);
	if (pmu__count_work(machine, misses, code->core, true, FEW_TURNS, &count, unused) &&
	    !count.raw)
		return PMU__ZERO_DEAD;
	if (generic || pmu__is_guest() || !pmu__is_vouched(machine, code))
		return PMU__ZERO_UNPROVEN;
	return PMU__ZERO_TRUE;
}

/* ==== 13. Reading a set ==================================================
 * The fast path through the kernel's page, the slow one through read(2), and regions. */

/* Stands for the page of a counter that has none: its index is 0. */
static struct pmu__page pmu__no_page; /* never written */
static const uintptr_t pmu__no_owner = 0;

/* The kernel rewrites the page only on this thread's own CPU, so compiler barriers suffice. */
PMU__INLINE bool pmu__read_page(const volatile struct pmu__page *page, uint64_t *value)
{
	uint32_t lock;

	do {
		lock = page->lock;
		uint32_t index = page->index;

		if (PMU__RARELY(!index || !(page->capabilities & PMU__CAP_USER_RDPMC)))
			return false;
		/* A counter starts negative, so its top bit is a sign. */
		unsigned shift = (0U - page->pmc_width) & 63;
		int64_t signed_count = (int64_t)(pmu__hardware_counter(index) << shift) >> shift;

		*value = (uint64_t)page->offset + (uint64_t)signed_count;
	} while (PMU__RARELY(page->lock != lock));
	return true;
}

/* Why this machine cannot read a counter through its page, whatever the settings; or NULL. */
static const char *pmu__why_no_user_read(const struct pmu__machine *machine)
{
	if (machine->core_count > 1)
		return "with mixed core types, a migration in mid-read would trap";
#if defined(__aarch64__) || defined(__riscv)
	if (pmu__lacks_sysctl("perf_user_access"))
		return "this kernel has no user-space counter read";
#endif
#ifdef PMU__USER_ACCESS_OFF
	return NULL;
#else
	return "this architecture has no user-space counter read";
#endif
}

/* Without printf, for the sake of signal handlers. */
static int pmu__lost(char *message, const char *name, const char *why)
{
	size_t length = strlen(name);

	memcpy(message, name, length + 1);
	memcpy(message + length, why, strlen(why) + 1);
	return PMU_LOST;
}

static const char pmu__taken[] = ": something else took its counter; close and open again";
static const char pmu__strayed[] =
        ": the thread ran on a CPU that has no PMU; pin it to those in " PMU__DEVICES
        "/*/cpus, and start again";

/* False if a part was pushed off the PMU. Parts start and stop one after the other, so where their
 * times must show `gaps`, only the shortest enabled time is sure to be covered. */
static bool pmu__sum_parts(const int *fds, int count, bool gaps, struct pmu__count *sum)
{
	struct pmu__count part;
	uint64_t shortest = UINT64_MAX;

	memset(sum, 0, sizeof *sum);
	for (int i = 0; i < count; i++) {
		if (!pmu__count_read(fds[i], &part))
			return false;
		pmu__count_add_part(sum, &part);
		shortest = part.enabled < shortest ? part.enabled : shortest;
	}
	sum->enabled = gaps ? shortest : sum->enabled;
	return true;
}

static bool pmu__sum_counter(const struct pmu_counter *counter, struct pmu__count *sum)
{
	return pmu__sum_parts(counter->pmu__fds, counter->pmu__part_count, counter->pmu__gaps, sum);
}

/* Sets the value and the status. Returns NULL, or why there is no value. */
static const char *pmu__read_counter(const struct pmu_counters *counters,
                                     struct pmu_counter *counter, uint64_t *value)
{
	struct pmu__count sum;
	enum pmu_status status = PMU_EXACT;

	if (!pmu__sum_counter(counter, &sum))
		return pmu__taken;
	sum.enabled -= counter->pmu__enabled;
	sum.running -= counter->pmu__running;
	/* A pinned part rests while the thread is on another kind of core, and that is no loss. */
	if (counters->pmu__multiplex || !counter->pmu__mixed || counter->pmu__gaps)
		status = pmu__count_status(&sum, counter->pmu__part_count > 1);
	if (status == PMU_NOT_COUNTED && counters->pmu__multiplex)
		return ": has had no turn on the PMU yet; measure for longer";
	if (status != PMU_EXACT && !counters->pmu__multiplex)
		return counter->pmu__gaps ? pmu__strayed
		                          : ": the kernel did not keep it running; cause unknown";
	*value = status == PMU_EXACT ? sum.raw : pmu__count_scaled(&sum);
	counter->status = status == PMU_EXACT ? counter->pmu__standing : status;
	return NULL;
}

/* Reads the counters from `next` on. The thread's id is the last word on who owns the set, since a
 * new thread may get the thread pointer of one that has ended. */
static __attribute__((noinline)) int pmu__read_slowly(struct pmu_counters *counters,
                                                      const volatile struct pmu__page **next,
                                                      uint64_t *values)
{
	int saved = errno, error = 0;

	if (counters->pmu__tid != pmu__thread_id())
		return PMU_WRONG_THREAD;
	for (; *next; next++, values++) {
		struct pmu_counter *counter = &counters->counter[next - counters->pmu__pages];

		if (pmu__read_page(*next, values))
			continue;
		const char *why = pmu__read_counter(counters, counter, values);

		if (why && !error)
			error = pmu__lost(counters->message, counter->name, why);
		/* Only the leader's read fails: its members freeze, and their times with them. */
		if (why || (error && !counters->pmu__multiplex && !counter->pmu__leads[0])) {
			counter->status = PMU_NOT_COUNTED;
			*values = 0;
		}
	}
	errno = saved;
	return error;
}

__attribute__((noinline)) int pmu_read(struct pmu_counters *counters, uint64_t *values)
{
	const volatile struct pmu__page **next = counters->pmu__pages;
	const volatile struct pmu__page *page = *next;

	/* The owner's thread pointer lies in a page that a fork wipes. A set of zeros has none. */
	if (page && *counters->pmu__owner == pmu__thread_after_fence()) {
		while (pmu__read_page(page, values)) {
			values++;
			page = *++next;
			if (!page)
				return 0;
		}
	}
	return pmu__read_slowly(counters, next, values);
}

/* The samplers of this thread, since a handler is told nothing but the signal. Regions know a
 * thread by the address of this. */
static __thread struct pmu_sampler *volatile pmu__samplers
        __attribute__((tls_model("initial-exec")));

/* For a region that this thread is not inside. Only a set's own thread may write its message. */
static int pmu__refuse_region(struct pmu_counters *counters, bool occupied)
{
	if (counters->pmu__tid != pmu__thread_id())
		return PMU_WRONG_THREAD;
	return pmu__fail(counters->message, occupied ? PMU_WRONG_THREAD : PMU_BAD_ARGUMENT, "%s",
	                 occupied ? "another thread is inside the region; give each thread its own"
	                          : "the region was not begun");
}

/* Atomic, since a thread that is kept out of the region counts here too. */
static void pmu__leave_out(struct pmu_region *region, uint64_t calls)
{
	if (PMU__WITH_LIBRARY)
		__sync_fetch_and_add(&region->left_out, (unsigned long)calls);
}

__attribute__((noinline)) int pmu_region_begin(struct pmu_counters *counters,
                                               struct pmu_region *region)
{
	uint64_t unused[PMU_MAX_COUNTERS];
	uintptr_t self = (uintptr_t)&pmu__samplers;
	uintptr_t inside = __atomic_load_n(&region->pmu__thread, __ATOMIC_RELAXED);

	/* A recursive entry claims and reads too, and takes no branch, so that every pair costs the
	 * same. */
	if (!__sync_bool_compare_and_swap(&region->pmu__thread, self * (inside == self), self)) {
		pmu__leave_out(region, 1);
		return pmu__refuse_region(counters, true);
	}
	bool outermost = region->depth++ == 0;
	region->pmu__regions += (counters->pmu__regions - region->pmu__regions) * outermost;
	int error = pmu_read(counters, outermost ? region->pmu__start : unused);
	if (error)
		region->pmu__error = error;
	return error;
}

/* Without branches, so that its own cost does not depend on the values. */
static void pmu__region_add(const struct pmu_counters *counters, struct pmu_region *region,
                            const uint64_t *now, uint64_t counts)
{
	uint64_t inner = counters->pmu__regions - region->pmu__regions;

	for (int i = 0; i < counters->count; i++) {
		const struct pmu_counter *counter = &counters->counter[i];
		uint64_t cost = counter->pmu__read_cost + inner * counter->pmu__region_cost;
		uint64_t value = now[i] - region->pmu__start[i] - cost;

		value &= (value >> 63) - 1; /* noise can take it below 0 */
		uint64_t least =
		        counts & (0 - (uint64_t)((value < region->min[i]) | !region->calls));
		uint64_t most = counts & (0 - (uint64_t)(value > region->max[i]));

		region->total[i] += value & counts;
		region->min[i] ^= (region->min[i] ^ value) & least;
		region->max[i] ^= (region->max[i] ^ value) & most;
	}
	if (PMU__WITH_LIBRARY) {
		bool differs = region->pmu__events != counters->pmu__events;

		region->pmu__blended = (region->calls != 0) & (region->pmu__blended | differs);
		region->pmu__events = counters->pmu__events;
	}
	region->calls += counts & 1;
}

__attribute__((noinline)) int pmu_region_end(struct pmu_counters *counters,
                                             struct pmu_region *region)
{
	uint64_t now[PMU_MAX_COUNTERS];
	int error = pmu_read(counters, now);
	uintptr_t inside = __atomic_load_n(&region->pmu__thread, __ATOMIC_RELAXED);

	if (inside != (uintptr_t)&pmu__samplers)
		return pmu__refuse_region(counters, inside != 0);
	region->depth--;
	if (!error)
		error = region->pmu__error;
	if (!error && counters->pmu__multiplex)
		error = pmu__fail(counters->message, PMU_BAD_ARGUMENT,
		                  "regions need a set that is not multiplexed");
	region->pmu__error = region->depth ? error : 0;
	if (!error) {
		pmu__region_add(counters, region, now, 0 - (uint64_t)(region->depth == 0));
		counters->pmu__regions +=
		        !counters->pmu__stopped; /* else its cost was not counted */
	} else {
		pmu__leave_out(region, region->depth == 0);
	}
	__atomic_store_n(&region->pmu__thread, inside * (region->depth != 0), __ATOMIC_RELEASE);
	return error;
}

/* ==== 14. Opening a set ==================================================
 * The life of a struct pmu_counters. */

static size_t pmu__page_size(void)
{
#ifdef __UCLIBC__
	return (size_t)sysconf(_SC_PAGESIZE);
#else
	return (size_t)getauxval(AT_PAGESZ);
#endif
}

void pmu_close(struct pmu_counters *counters)
{
	for (int i = 0; i < counters->count; i++) {
		const volatile struct pmu__page *page = counters->pmu__pages[i];

		/* A forked child has no such page, and may have something else at its address. */
		if (page != &pmu__no_page && counters->pmu__pid == getpid())
			munmap((void *)(uintptr_t)page, pmu__page_size());
		for (int part = 0; part < counters->counter[i].pmu__part_count; part++)
			close(counters->counter[i].pmu__fds[part]);
	}
	if (counters->pmu__owner && counters->pmu__owner != &pmu__no_owner)
		munmap((void *)(uintptr_t)counters->pmu__owner, pmu__page_size());
	counters->pmu__owner = &pmu__no_owner;
	counters->pmu__tid = 0;
	counters->count = 0;
}

/* Members follow their leader, but each is reset by itself. */
static int pmu__command(struct pmu_counters *counters, unsigned command)
{
	if (counters->pmu__tid != pmu__thread_id())
		return PMU_WRONG_THREAD;
	for (int i = 0; i < counters->count; i++) {
		struct pmu_counter *counter = &counters->counter[i];
		struct pmu__count sum;

		/* Enabling a leader that was pushed off would hide the gap in its count. */
		if (command == PMU__EVENT_IOC_ENABLE && !pmu__sum_counter(counter, &sum))
			return pmu__lost(counters->message, counter->name, pmu__taken);
		for (int part = 0; part < counter->pmu__part_count; part++)
			if (counter->pmu__leads[part] || command == PMU__EVENT_IOC_RESET)
				pmu__ioctl(counter->pmu__fds[part], command, 0);
		if (command == PMU__EVENT_IOC_RESET && pmu__sum_counter(counter, &sum)) {
			counter->pmu__enabled = sum.enabled;
			counter->pmu__running = sum.running;
		}
	}
	counters->pmu__stopped = command != PMU__EVENT_IOC_ENABLE;
	return 0;
}

int pmu_start(struct pmu_counters *counters)
{
	return pmu__command(counters, PMU__EVENT_IOC_ENABLE);
}

int pmu_stop(struct pmu_counters *counters)
{
	return pmu__command(counters, PMU__EVENT_IOC_DISABLE);
}

/* Resetting a running counter, or mapping one that has been read, leaves its page wrong by 2^width
 * until the counter is next put on the PMU. So the set is stopped meanwhile. */
int pmu_reset(struct pmu_counters *counters)
{
	bool stopped = counters->pmu__stopped;
	int error = pmu_stop(counters);

	if (!error)
		error = pmu__command(counters, PMU__EVENT_IOC_RESET);
	return error || stopped ? error : pmu_start(counters);
}

/* Maps what the fast path needs. Returns NULL, or why it cannot be used. */
static const char *pmu__map(struct pmu_counters *counters, const struct pmu__machine *machine,
                            const struct pmu__event *event, int index)
{
	if (!pmu__is_on_core(event))
		return "only the kernel has this count";
	if (counters->pmu__multiplex)
		return "the set is multiplexed";
	if (pmu__why_no_user_read(machine))
		return pmu__why_no_user_read(machine);
	if (counters->counter[index].pmu__gaps)
		return "some CPUs have no PMU, and only read(2) shows a visit to one";
#if defined(__x86_64__) || defined(__i386__)
	uint64_t code = event->parts[0].config[0] & 0xffff;
	if (event->parts[0].type >= PMU__TYPE_RAW && code % 0x100 == 0 && code >= PMU__SLOTS)
		return "for Intel's top-down events, rdpmc gives fractions and not counts";
#elif defined(__riscv)
	/* The page of such an event points at the cycle register. */
	if (event->parts[0].config[0] >> 63)
		return "only the firmware has this count";
#endif
#ifdef PMU__USER_ACCESS_OFF
	size_t size = pmu__page_size();

	if (counters->pmu__owner == &pmu__no_owner) {
		void *owner = mmap(NULL, size, PROT_READ | PROT_WRITE,
		                   MAP_PRIVATE | PMU__MAP_ANONYMOUS, -1, 0);

		if (owner == MAP_FAILED)
			return "out of memory";
		if (pmu__syscall(SYS_madvise, owner, size, PMU__MADV_WIPEONFORK) != 0) {
			munmap(owner, size);
			return "before Linux 4.14, a forked child could not be told from its "
			       "parent";
		}
		*(uintptr_t *)owner = pmu__thread_after_fence();
		counters->pmu__owner = (const uintptr_t *)owner;
	}
	void *mapped =
	        mmap(NULL, size, PROT_READ, MAP_SHARED, counters->counter[index].pmu__fds[0], 0);
	if (mapped == MAP_FAILED)
		return "the locked-memory limit is used up; raise it (ulimit -l)";
	const volatile struct pmu__page *page = (const volatile struct pmu__page *)mapped;
	counters->pmu__pages[index] = page;
	return page->index && page->capabilities & PMU__CAP_USER_RDPMC ? NULL
	                                                               : PMU__USER_ACCESS_OFF;
#else
	(void)index;
	return NULL; /* never reached */
#endif
}

struct pmu__opening {
	struct pmu_counters *counters;
	struct pmu__machine machine;
	int leaders[PMU__MAX_CORES], group, hardware;
};

/* A library has no place to mark a count that covers only some of the cores or units. */
static int pmu__require_whole(const struct pmu__machine *machine, const struct pmu__event *event,
                              char *message)
{
	if (event->unit_count > 1)
		return pmu__fail(message, PMU_NOT_SUPPORTED,
		                 "several PMUs have that event; name one, as in %s", event->name);
	if (!pmu__is_on_core(event) || event->part_count == machine->core_count || *event->device)
		return 0;
	return pmu__fail(message, PMU_NOT_SUPPORTED,
	                 "%s: only some kinds of core have it; to count on one, write %s/%s/",
	                 event->name, machine->cores[event->parts[0].core].device, event->name);
}

/* Whether the event is meant to count everywhere, while some CPUs have no PMU. */
static bool pmu__can_stray(const struct pmu__machine *machine, const struct pmu__event *event)
{
	char present[256];
	int covered = 0, last;

	for (int core = 0; pmu__is_on_core(event) && core < machine->core_count; core++)
		covered += machine->cores[core].cpu_count;
	return covered && event->part_count == machine->core_count &&
	       pmu__file(present, sizeof present, "/sys/devices/system/cpu/present") &&
	       covered < pmu__cpu_count(present, &last);
}

/* A group is checked only against an empty PMU, so each member is added while the group runs. */
static int pmu__add_part(struct pmu__opening *opening, struct pmu__event *event, int index)
{
	struct pmu_counters *counters = opening->counters;
	struct pmu_counter *counter = &counters->counter[counters->count - 1];
	int core = event->part_count ? event->parts[index].core : -1;
	struct pmu__request request;
	struct pmu__count count;

	memset(&request, 0, sizeof request);
	request.cpu = -1;
	request.group = core < 0 ? -1 : opening->leaders[core];
	if (core >= 0 && !counters->pmu__multiplex) {
		request.attr.flags = PMU__PINNED;
#ifdef __aarch64__
		request.attr.config1 =
		        opening->machine.core_count == 1 ? 2 : 0; /* the term `rdpmc` */
#endif
	}
	int fd = pmu__open(&opening->machine, event, index, &request, counters->message);
	if (fd < 0)
		return fd;
	counter->pmu__fds[counter->pmu__part_count++] = fd;
	counter->pmu__leads[index] = request.group < 0;
	if (core < 0)
		return 0;
	if (request.group < 0)
		opening->leaders[core] = fd;
	return pmu__count_read(opening->leaders[core], &count) ? 0 : PMU_TOO_MANY;
}

/* Hashes the encoding and not the name: two names can mean one event, and name= can give two events
 * one name. */
static uint64_t pmu__hash_event(uint64_t hash, const struct pmu__event *event, bool narrowed)
{
	const struct pmu__part *part = event->parts;
	uint64_t kinds = (uint64_t)event->part_count; /* of core: all, or the one that was named */
	const uint64_t words[] = { part->type,      part->bp_type,   part->config[0],
		                   part->config[1], part->config[2], part->config[3],
		                   event->flags,    narrowed,        kinds };

	for (size_t i = 0; i < PMU__COUNT(words); i++) {
		hash = (hash + words[i] + 1) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

/* The least that a 0 of the event is worth, on any kind of core. Steady events are proved by the
 * set itself. */
static enum pmu__zero pmu__worst_zero(struct pmu__machine *machine, const struct pmu__event *event)
{
	enum pmu__zero worst = PMU__ZERO_TRUE;

	if (!PMU__WITH_LIBRARY || !pmu__is_on_core(event) || pmu__is_steady(event) ||
	    pmu__needs_slots(event))
		return worst;
	for (int part = 0; part < event->part_count; part++) {
		enum pmu__zero zero = pmu__judge_zero(machine, event, part);

		if (zero > worst)
			worst = zero;
	}
	return worst;
}

/* An event's status while it counts all the time. */
static enum pmu_status pmu__standing(const struct pmu__event *event, enum pmu__zero zero)
{
	if (pmu__is_clock(event))
		return pmu__counts_all_modes(event) ? PMU_ALL_MODES : PMU_EXACT;
	if (event->narrowed)
		return PMU_USER_ONLY;
	return zero == PMU__ZERO_UNPROVEN || pmu__fires_in_waker(event) ? PMU_UNPROVEN : PMU_EXACT;
}

static int pmu__add_counter(struct pmu__event *event, void *context)
{
	struct pmu__opening *opening = (struct pmu__opening *)context;
	struct pmu_counters *counters = opening->counters;
	int index = counters->count;
	int error = pmu__require_whole(&opening->machine, event, counters->message);

	if (error)
		return error;
	if (index == PMU_MAX_COUNTERS)
		return pmu__fail(counters->message, PMU_BAD_ARGUMENT,
		                 "%s: a set holds at most %d events", event->name,
		                 PMU_MAX_COUNTERS);
	if (index == 0 ||
	    (counters->pmu__multiplex && (!event->group || event->group != opening->group))) {
		memset(opening->leaders, -1, sizeof opening->leaders);
		opening->hardware = 0;
	}
	opening->group = event->group;

	enum pmu__zero zero = pmu__worst_zero(&opening->machine, event);
	struct pmu_counter *counter = &counters->counter[counters->count++];

	counters->pmu__pages[index] = &pmu__no_page;
	pmu__word(counter->name, sizeof counter->name, event->name, "");
	for (int part = 0; !error && (part == 0 || part < event->part_count); part++)
		error = pmu__add_part(opening, event, part);
	if (error == PMU_TOO_MANY) {
		counters->fit = opening->hardware;
		pmu__fail(counters->message, error,
		          "only %d of these hardware events fit on the counters that are free; ask "
		          "for fewer, or for multiplexing",
		          counters->fit);
	}
	if (!error && zero == PMU__ZERO_DEAD)
		error = pmu__fail(counters->message, PMU_NOT_SUPPORTED, "%s", pmu__dead_counter);
	if (error)
		return pmu__blame(counters->message, error, event->name);
	opening->hardware += pmu__is_on_core(event);
	counter->status = counter->pmu__standing = pmu__standing(event, zero);
	counter->pmu__steady = pmu__is_steady(event) && !*event->device &&
	                       !(event->flags & (PMU__EXCLUDE_USER | PMU__EXCLUDE_HOST));
	counter->pmu__mixed = pmu__is_on_core(event) && opening->machine.core_count > 1;
	counter->pmu__gaps = pmu__can_stray(&opening->machine, event);
	if (PMU__WITH_LIBRARY)
		counters->pmu__events = pmu__hash_event(counters->pmu__events, event,
		                                        counter->status == PMU_USER_ONLY);
	counter->slow = pmu__map(counters, &opening->machine, event, index);
	return 0;
}

/* Measures an empty region, and one that holds another; and so proves that the set runs. */
static int pmu__calibrate(struct pmu_counters *counters)
{
	struct pmu_region empty, outer, inner;
	uint64_t now[PMU_MAX_COUNTERS];

	pmu_reset(counters);
	memset(&empty, 0, sizeof empty);
	outer = inner = empty;
	for (int round = 0; round < 8; round++) {
		pmu_region_begin(counters, &empty);
		pmu_region_end(counters, &empty);
		pmu_region_begin(counters, &outer);
		pmu_region_begin(counters, &inner);
		pmu_region_end(counters, &inner);
		pmu_region_end(counters, &outer);
	}
	int error = pmu_read(counters, now);
	for (int i = 0; i < counters->count && !error; i++) {
		struct pmu_counter *counter = &counters->counter[i];

		if (counter->pmu__steady && !now[i])
			return pmu__fail(counters->message, PMU_NOT_SUPPORTED,
			                 "%s: the counter opens but stays at 0; firmware or a "
			                 "hypervisor blocks it",
			                 counter->name);
		counter->pmu__read_cost = empty.min[i];
		counter->pmu__region_cost =
		        outer.min[i] > empty.min[i] ? outer.min[i] - empty.min[i] : 0;
	}
	return error;
}

int pmu_open_with(struct pmu_counters *counters, const char *events,
                  const struct pmu_options *options)
{
	struct pmu__opening opening;
	struct pmu__parser parser;

	memset(counters, 0, sizeof *counters);
	memset(&opening, 0, sizeof opening);
	memset(&parser, 0, sizeof parser);
	counters->pmu__owner = &pmu__no_owner;
	counters->pmu__pid = getpid();
	counters->pmu__tid = pmu__thread_id();
	counters->pmu__multiplex = options && options->multiplex;
	opening.counters = counters;
	opening.machine.table = options ? options->table : NULL;
	parser.machine = &opening.machine;
	parser.take = pmu__add_counter;
	parser.as_given = true;
	parser.context = &opening;
	parser.message = counters->message;

	int error = pmu__parse(&parser, events ? events : "");
	if (opening.machine.cells)
		munmap(opening.machine.cells, PMU__CELL_BYTES + PMU__SPARE_BYTES);
	if (!error && !counters->pmu__multiplex)
		error = pmu__calibrate(counters);
	if (!error)
		error = pmu_reset(counters);
	if (error)
		pmu_close(counters);
	else
		*counters->message = '\0';
	counters->pmu__opened = counters->count;
	return error;
}

int pmu_open(struct pmu_counters *counters, const char *events)
{
	return pmu_open_with(counters, events, NULL);
}

/* A message of some bytes and one descriptor, for sendmsg and recvmsg. */
struct pmu__parcel {
	struct msghdr message;
	struct iovec bytes;
	union {
		char room[CMSG_SPACE(sizeof(int))];
		size_t alignment;
	} control;
};

/* Returns the header of the descriptor's room. */
static struct cmsghdr *pmu__parcel_start(struct pmu__parcel *parcel, const char *bytes, size_t size)
{
	memset(parcel, 0, sizeof *parcel);
	parcel->bytes.iov_base = (void *)(uintptr_t)bytes;
	parcel->bytes.iov_len = size;
	parcel->message.msg_iov = &parcel->bytes;
	parcel->message.msg_iovlen = 1;
	parcel->message.msg_control = &parcel->control;
	parcel->message.msg_controllen = sizeof parcel->control.room;
	return (struct cmsghdr *)(void *)&parcel->control;
}

/* Sends a line to pmu, and with it the socket on which to answer. Callers share no state, so none
 * can take another's ack or wait for another's lock. */
static int pmu__control_ask(int channel, const char *line)
{
	struct pmu__parcel parcel;
	struct cmsghdr *header = pmu__parcel_start(&parcel, line, strlen(line));
	char ack[8];
	int ends[2];
	ssize_t done;

	if (socketpair(AF_UNIX, SOCK_STREAM | PMU__O_CLOEXEC, 0, ends) != 0)
		return PMU_NO_RESOURCES;
	header->cmsg_len = CMSG_LEN(sizeof(int));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &ends[1], sizeof(int));
	do
		done = sendmsg(channel, &parcel.message, MSG_NOSIGNAL);
	while (done < 0 && errno == EINTR);
	close(ends[1]);
	do
		done = read(ends[0], ack, sizeof ack);
	while (done < 0 && errno == EINTR);
	close(ends[0]);
	return done > 0 ? 0 : PMU_NO_TARGET;
}

/* PMU_CONTROL is fd:SOCKET,INODE. The inode shows that the descriptor is still that socket. */
int pmu_control(bool on)
{
	const char *channel = getenv("PMU_CONTROL");
	uint64_t fd, inode;
	struct stat status;

	if (!channel || !*channel)
		return 0;
	channel += pmu__starts(channel, "fd:") ? 3 : 0;
	if (!pmu__number(&channel, 10, &fd) || *channel != ',' ||
	    !pmu__whole_number(channel + 1, 10, &inode) || fstat((int)fd, &status) != 0 ||
	    status.st_ino != inode)
		return PMU_NO_TARGET;
	return pmu__control_ask((int)fd, on ? "enable\n" : "disable\n");
}

/* ==== 15. Ring buffer ====================================================
 * Takes records out of the memory that the kernel writes them to. */

/* `size` is a power of two, and at least a page. */
static bool pmu__ring_map(struct pmu__ring *ring, int fd, size_t size)
{
	ring->page_size = pmu__page_size();
	ring->size = size > ring->page_size ? size : ring->page_size;
	void *mapped =
	        mmap(NULL, ring->page_size + ring->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	ring->page = mapped == MAP_FAILED ? NULL : (struct pmu__page *)mapped;
	return ring->page != NULL;
}

static void pmu__ring_unmap(struct pmu__ring *ring)
{
	if (ring->page)
		munmap(ring->page, ring->page_size + ring->size);
	ring->page = NULL;
}

/* Where the kernel will write next. Not a 64-bit atomic, which small machines lack: the low half
 * changes in one step, and is enough. */
static uint32_t pmu__ring_head(const struct pmu__ring *ring)
{
	uint32_t head = (uint32_t)(*(const volatile uint64_t *)&ring->page->data_head);

#ifdef __SANITIZE_THREAD__
	__asm__ volatile("" : : : "memory"); /* gcc's ThreadSanitizer rejects fences */
#else
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
#endif
	return head;
}

/* Copies from `offset` bytes past the oldest record, around the end of the ring if need be. */
static void pmu__ring_copy(const struct pmu__ring *ring, size_t offset, void *to, size_t size)
{
	const char *data = (const char *)ring->page + ring->page_size;
	size_t at = ((size_t)ring->page->data_tail + offset) & (ring->size - 1);
	size_t first = size < ring->size - at ? size : ring->size - at;

	memcpy(to, data + at, first);
	if (first < size)
		memcpy((char *)to + first, data, size - first);
}

/* One word of the same. Even that may be split by the end: the kernel shortens a stack copy that
 * would pass the top of the address space, and leaves the record's size as ragged as the stack
 * pointer. */
PMU__INLINE void pmu__ring_word(const struct pmu__ring *ring, size_t offset, void *to)
{
	size_t at = ((size_t)ring->page->data_tail + offset) & (ring->size - 1);

	if (at <= ring->size - 8)
		__builtin_memcpy(to, (const char *)ring->page + ring->page_size + at, 8);
	else
		pmu__ring_copy(ring, offset, to, 8);
}

/* The header of the oldest record before `head`. False if there is none. */
static bool pmu__ring_peek(const struct pmu__ring *ring, uint32_t head, struct pmu__header *header)
{
	uint32_t waiting = head - (uint32_t)ring->page->data_tail;

	if (waiting < sizeof *header)
		return false;
	pmu__ring_word(ring, 0, header);
	return header->size >= sizeof *header && header->size <= waiting;
}

/* Gives the oldest record's room back to the kernel. */
static void pmu__ring_skip(struct pmu__ring *ring, size_t size)
{
#if __SIZEOF_POINTER__ == 8
	__atomic_store_n(&ring->page->data_tail, ring->page->data_tail + size, __ATOMIC_RELEASE);
#else
	__sync_synchronize();
	*(volatile uint64_t *)&ring->page->data_tail = ring->page->data_tail + size;
#endif
}

/* ==== 16. Cursor =========================================================
 * Reads untrusted bytes. It checks bounds, swaps byte order and keeps a sticky error, so a parser
 * reads straight through and looks at `failed` once. Past the end, everything reads as zero. */

struct pmu__cursor {
	const uint8_t *at, *end;
	bool swap, failed;
};

PMU__INLINE struct pmu__cursor pmu__cursor_of(const void *data, size_t size, bool swap)
{
	const uint8_t *at = (const uint8_t *)data;
	struct pmu__cursor cursor = { at, size ? at + size : at, swap, false };

	return cursor;
}

PMU__INLINE size_t pmu__left(const struct pmu__cursor *cursor)
{
	return (size_t)(cursor->end - cursor->at);
}

/* Steps over `size` bytes and returns them, or NULL. */
static inline const uint8_t *pmu__take(struct pmu__cursor *cursor, uint64_t size)
{
	const uint8_t *at = cursor->at;

	if (size > pmu__left(cursor)) {
		cursor->at = cursor->end;
		cursor->failed = true;
		return NULL;
	}
	cursor->at = size ? at + size : at;
	return at;
}

/* Steps over `size` bytes and returns a cursor on them: an empty, failed one if they are absent. */
static inline struct pmu__cursor pmu__part(struct pmu__cursor *cursor, uint64_t size)
{
	const uint8_t *at = pmu__take(cursor, size);
	struct pmu__cursor part = pmu__cursor_of(at, at ? (size_t)size : 0, cursor->swap);

	part.failed = cursor->failed;
	return part;
}

static inline struct pmu__cursor pmu__slice(struct pmu__cursor whole, uint64_t offset,
                                            uint64_t size)
{
	pmu__take(&whole, offset);
	return pmu__part(&whole, size);
}

#define PMU__READER(bits, swapped) \
	static inline __attribute__((flatten)) \
	uint##bits##_t pmu__u##bits(struct pmu__cursor *cursor) \
	{ \
		uint##bits##_t value = 0; \
		const uint8_t *at = pmu__take(cursor, sizeof value); \
		if (at) \
			__builtin_memcpy(&value, at, sizeof value); \
		return cursor->swap ? (swapped) : value; \
	}
PMU__READER(8, value)
PMU__READER(16, __builtin_bswap16(value))
PMU__READER(32, __builtin_bswap32(value))
PMU__READER(64, __builtin_bswap64(value))

/* A string that ends inside the cursor's bytes, or "". */
static inline const char *pmu__string(struct pmu__cursor *cursor)
{
	const void *end = cursor->at ? memchr(cursor->at, 0, pmu__left(cursor)) : NULL;
	const uint8_t *at = pmu__take(
	        cursor, end ? (uint64_t)((const uint8_t *)end - cursor->at) + 1 : UINT64_MAX);

	return at ? (const char *)at : "";
}

/* ==== 17. Record decoding ================================================
 * The fields of a sample, and those that end every other record. */

struct pmu__sample {
	uint64_t id, ip, time, address, period, abi;
	uint32_t pid, tid, cpu;
	struct pmu__cursor chain, raw, registers, stack; /* `raw` only if the type has it */
	bool stack_full;
};

/* The next word, if the type has that bit. It calls nothing, so the cursor can stay in
 * registers. */
PMU__INLINE uint64_t pmu__field(struct pmu__cursor *body, uint64_t type, uint64_t bit)
{
	uint64_t value;

	if (!(type & bit))
		return 0;
	if (PMU__RARELY(pmu__left(body) < sizeof value)) {
		body->failed = true;
		return 0;
	}
	__builtin_memcpy(&value, body->at, sizeof value);
	body->at += sizeof value;
	return PMU__RARELY(body->swap) ? __builtin_bswap64(value) : value;
}

/* The first or second of two 32-bit fields that were read as one word. */
PMU__INLINE uint32_t pmu__half(uint64_t word, bool swap, bool second)
{
	bool big_endian = swap != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);

	return (uint32_t)(big_endian == second ? word : word >> 32);
}

static uint64_t pmu__bit_count(uint64_t bits)
{
	uint64_t count = 0;

	for (; bits; bits &= bits - 1)
		count++;
	return count;
}

/* `count` items of `words` words each. A record has under 64 KiB, so a larger count cannot fit. */
static struct pmu__cursor pmu__words(struct pmu__cursor *body, uint64_t count, uint64_t words)
{
	return pmu__part(body, (count < 0x10000 ? count : 0x10000) * words * 8);
}

/* What lies between the period and the end of the stack copy. Nothing after that is used. */
static __attribute__((noinline)) bool
pmu__decode_bulk(const struct pmu__attr *attr, struct pmu__cursor body, struct pmu__sample *sample)
{
	uint64_t type = attr->sample_type, format = attr->read_format;

	if (type & PMU__SAMPLE_READ) {
		uint64_t count = format & PMU__FORMAT_GROUP ? pmu__u64(&body) : 1;

		pmu__field(&body, format, PMU__FORMAT_TOTAL_TIME_ENABLED);
		pmu__field(&body, format, PMU__FORMAT_TOTAL_TIME_RUNNING);
		pmu__words(&body, count,
		           1 + pmu__bit_count(format & (PMU__FORMAT_ID | PMU__FORMAT_LOST)));
	}
	if (type & PMU__SAMPLE_CALLCHAIN)
		sample->chain = pmu__words(&body, pmu__u64(&body), 1);
	if (type & PMU__SAMPLE_RAW)
		sample->raw = pmu__part(&body, pmu__u32(&body));
	if (type & PMU__SAMPLE_BRANCH_STACK) {
		uint64_t count = pmu__u64(&body);

		pmu__field(&body, attr->branch_sample_type, PMU__SAMPLE_BRANCH_HW_INDEX);
		pmu__words(&body, count,
		           attr->branch_sample_type & PMU__SAMPLE_BRANCH_COUNTERS ? 4 : 3);
	}
	sample->abi = pmu__field(&body, type, PMU__SAMPLE_REGS_USER);
	if (sample->abi)
		sample->registers = pmu__words(&body, pmu__bit_count(attr->sample_regs_user), 1);
	uint64_t size = pmu__field(&body, type, PMU__SAMPLE_STACK_USER);
	if (size) {
		struct pmu__cursor copy = pmu__part(&body, size);
		uint64_t valid = pmu__u64(&body);

		sample->stack = pmu__slice(copy, 0, valid < size ? valid : size);
		sample->stack_full = valid >= size;
	}
	return !body.failed;
}

/* Decodes a sample, or the trailer of another record; `body` follows the header, and loses that
 * trailer. Fields that are absent are 0, but the period is the event's own. False if it is
 * short. */
PMU__HOT static bool pmu__decode(const struct pmu__attr *attr, bool is_sample,
                                 struct pmu__cursor *body, struct pmu__sample *sample)
{
	const uint64_t trailer = PMU__SAMPLE_TID | PMU__SAMPLE_TIME | PMU__SAMPLE_ID |
	                         PMU__SAMPLE_STREAM_ID | PMU__SAMPLE_CPU | PMU__SAMPLE_IDENTIFIER;
	const uint64_t bulk = PMU__SAMPLE_READ | PMU__SAMPLE_RAW | PMU__SAMPLE_BRANCH_STACK |
	                      PMU__SAMPLE_REGS_USER | PMU__SAMPLE_STACK_USER;
	uint64_t type = attr->sample_type;
	struct pmu__cursor at = { body->at, body->end, body->swap, body->failed };

	if (!is_sample) {
		type &= attr->flags & PMU__SAMPLE_ID_ALL ? trailer : 0;
		*body = pmu__slice(*body, 0, pmu__left(body) - 8 * pmu__bit_count(type));
		at.at = body->failed ? at.end : body->end;
		at.failed = body->failed;
	}
	uint64_t identifier = is_sample ? pmu__field(&at, type, PMU__SAMPLE_IDENTIFIER) : 0;
	sample->ip = pmu__field(&at, type, PMU__SAMPLE_IP);
	uint64_t task = pmu__field(&at, type, PMU__SAMPLE_TID);
	sample->pid = pmu__half(task, at.swap, false);
	sample->tid = pmu__half(task, at.swap, true);
	sample->time = pmu__field(&at, type, PMU__SAMPLE_TIME);
	sample->address = pmu__field(&at, type, PMU__SAMPLE_ADDR);
	sample->id = pmu__field(&at, type, PMU__SAMPLE_ID);
	pmu__field(&at, type, PMU__SAMPLE_STREAM_ID);
	sample->cpu = pmu__half(pmu__field(&at, type, PMU__SAMPLE_CPU), at.swap, false);
	if (type & PMU__SAMPLE_IDENTIFIER)
		sample->id = is_sample ? identifier : pmu__field(&at, type, PMU__SAMPLE_IDENTIFIER);
	sample->period = type & PMU__SAMPLE_PERIOD ? pmu__field(&at, type, PMU__SAMPLE_PERIOD)
	                 : attr->flags & PMU__FREQ ? 1
	                                           : attr->sample_period;
	sample->chain = pmu__cursor_of(NULL, 0, false);
	sample->registers = pmu__cursor_of(NULL, 0, false);
	sample->stack = pmu__cursor_of(NULL, 0, false);
	sample->abi = 0;
	sample->stack_full = false;
	if (type & bulk)
		return pmu__decode_bulk(attr, at, sample);
	/* Most samples end in a call chain or in nothing. */
	uint64_t depth = pmu__field(&at, type, PMU__SAMPLE_CALLCHAIN);
	if (depth > pmu__left(&at) / 8)
		return false;
	sample->chain = pmu__cursor_of(at.at, (size_t)depth * 8, at.swap);
	return !at.failed;
}

/* ==== 18. Self-sampling ==================================================
 * A thread's own overflows, from its own ring. The signal only says when to look. */

/* A shorter period would leave the thread no time between overflows. */
static uint64_t pmu__shortest_period(const struct pmu__event *event, bool with_signal)
{
	if (pmu__is_clock(event))
		return with_signal ? 50000 : 10000;
	if (pmu__is_steady(event))
		return 10000;
	if (with_signal && pmu__is_on_core(event))
		return 1000;
	return with_signal && event->parts[0].type == PMU__TYPE_TRACEPOINT ? 100 : 1;
}

static void pmu__sampler_command(const struct pmu_sampler *sampler, unsigned command)
{
	for (int i = 0; i < sampler->pmu__part_count; i++)
		pmu__ioctl(sampler->pmu__fds[i], command, 0);
}

static void pmu__deliver(struct pmu_sampler *sampler, struct pmu__ring *ring)
{
	struct pmu__attr attr = pmu__plain(PMU__TYPE_SOFTWARE, 0);
	uint32_t head = pmu__ring_head(ring);
	struct pmu__header header;
	struct pmu__sample sample;
	uint64_t words[2];

	attr.sample_type = PMU__SAMPLE_IP;
	while (pmu__ring_peek(ring, head, &header)) {
		struct pmu__cursor body = pmu__cursor_of(words, sizeof words, false);

		pmu__ring_copy(ring, sizeof header, words, sizeof words);
		pmu__ring_skip(ring, header.size);
		sampler->throttled += header.type == PMU__RECORD_THROTTLE;
		if (header.type == PMU__RECORD_LOST && sampler->pmu__adds_lost_records)
			sampler->lost += words[1];
		if (header.type == PMU__RECORD_SAMPLE && pmu__decode(&attr, true, &body, &sample)) {
			sampler->delivered++;
			sampler->pmu__how.callback(sample.ip, sampler->pmu__how.context);
		}
	}
}

/* Returns NULL, or why samples are missing. */
static const char *pmu__sampler_update(struct pmu_sampler *sampler)
{
	int parts = sampler->pmu__part_count;
	struct pmu__count sum;
	const char *why = NULL;

	sampler->pmu__draining = true;
	for (int i = 0; i < parts; i++)
		pmu__deliver(sampler, &sampler->pmu__rings[i]);
	if (pmu__sum_parts(sampler->pmu__fds, parts, sampler->pmu__gaps, &sum)) {
		sampler->counted = sum.raw;
		if (!sampler->pmu__adds_lost_records)
			sampler->lost = sum.lost;
		if (sampler->pmu__gaps && pmu__count_status(&sum, parts > 1) != PMU_EXACT)
			why = pmu__strayed;
	} else {
		why = pmu__taken;
	}
	if (why)
		sampler->status = PMU_NOT_COUNTED;
	sampler->pmu__draining = false;
	return why;
}

static void pmu__on_overflow(int number)
{
	int saved = errno;

	for (struct pmu_sampler *sampler = pmu__samplers; sampler; sampler = sampler->pmu__next) {
		if (sampler->pmu__how.signal != number || sampler->pmu__draining ||
		    sampler->pmu__tid != pmu__thread_id())
			continue;
		pmu__sampler_command(sampler, PMU__EVENT_IOC_DISABLE);
		if (pmu__sampler_update(sampler) != pmu__taken)
			pmu__sampler_command(sampler, PMU__EVENT_IOC_ENABLE);
	}
	errno = saved;
}

int pmu_sampler_drain(struct pmu_sampler *sampler)
{
	if (sampler->pmu__tid != pmu__thread_id())
		return PMU_WRONG_THREAD;
	const char *why = sampler->pmu__draining ? NULL : pmu__sampler_update(sampler);

	return why ? pmu__lost(sampler->message, "the sampled event", why) : 0;
}

/* Takes back a signal that came while it was blocked, unless another sampler still waits for it. */
static void pmu__discard_signal(int number)
{
	uint64_t set[16] = { 0 }, no_wait[2] = { 0, 0 };

	for (const struct pmu_sampler *other = pmu__samplers; other; other = other->pmu__next)
		if (other->pmu__how.signal == number)
			return;
	pmu__sigaddset(set, number);
	while (pmu__sigtimedwait(set, NULL, no_wait) > 0)
		continue;
}

int pmu_sampler_close(struct pmu_sampler *sampler)
{
	/* A forked child shares the events, so it must not stop them; and it has no rings. */
	bool own = sampler->pmu__pid == getpid();
	int saved = errno, error = 0;

	if (!sampler->pmu__tid)
		return 0;
	if (own && sampler->pmu__tid != pmu__thread_id())
		return PMU_WRONG_THREAD;
	if (own && sampler->pmu__draining)
		return pmu__fail(sampler->message, PMU_BAD_ARGUMENT,
		                 "a callback cannot close its sampler");
	for (struct pmu_sampler *volatile *link = &pmu__samplers; *link;
	     link = &(*link)->pmu__next) {
		if (*link == sampler) {
			*link = sampler->pmu__next;
			break;
		}
	}
	if (own) {
		pmu__sampler_command(sampler, PMU__EVENT_IOC_DISABLE);
		error = pmu_sampler_drain(sampler);
	}
	for (int i = 0; i < sampler->pmu__part_count; i++) {
		if (own)
			pmu__ring_unmap(&sampler->pmu__rings[i]);
		close(sampler->pmu__fds[i]);
	}
	if (own && sampler->pmu__how.signal && sampler->pmu__part_count)
		pmu__discard_signal(sampler->pmu__how.signal);
	sampler->pmu__part_count = 0;
	sampler->pmu__tid = 0;
	errno = saved;
	return error;
}

static int pmu__sampler_add_part(struct pmu_sampler *sampler, struct pmu__machine *machine,
                                 struct pmu__event *event, int index)
{
	/* Plain F_SETOWN would signal any thread of the process. */
	int owner[2] = { 0 /* F_OWNER_TID */, (int)sampler->pmu__tid };
	struct pmu__request request = { pmu__plain(PMU__TYPE_SOFTWARE, PMU__PINNED), 0, -1, -1, 0 };

	request.attr.sample_period = sampler->pmu__how.period;
	request.attr.sample_type = PMU__SAMPLE_IP;
	request.attr.read_format = PMU__FORMAT_LOST;
	int fd = pmu__open(machine, event, index, &request, sampler->message);
	if (fd < 0)
		return fd;
	/* 16 bytes a sample; the kernel leaves the last byte free. */
	if (!pmu__ring_map(&sampler->pmu__rings[index], fd,
	                   sampler->pmu__how.signal ? 16384 : 131072)) {
		close(fd);
		return pmu__fail(sampler->message, PMU_NO_RESOURCES,
		                 "the locked-memory limit is used up; raise it (ulimit -l)");
	}
	sampler->pmu__fds[sampler->pmu__part_count++] = fd;
	sampler->pmu__adds_lost_records = !(request.attr.read_format & PMU__FORMAT_LOST);
	if (sampler->pmu__how.signal) {
		fcntl(fd, PMU__F_SETOWN_EX, owner);
		fcntl(fd, PMU__F_SETSIG, sampler->pmu__how.signal);
		fcntl(fd, F_SETFL, O_ASYNC);
	}
	return 0;
}

struct pmu__sampler_opening {
	struct pmu_sampler *sampler;
	struct pmu__machine machine;
};

static int pmu__sampler_add(struct pmu__event *event, void *context)
{
	struct pmu__sampler_opening *opening = (struct pmu__sampler_opening *)context;
	struct pmu_sampler *sampler = opening->sampler;
	uint64_t shortest = pmu__shortest_period(event, sampler->pmu__how.signal != 0);
	int error = pmu__require_whole(&opening->machine, event, sampler->message);

	if (error)
		return error;
	if (sampler->pmu__part_count)
		error = pmu__fail(sampler->message, PMU_BAD_ARGUMENT, "a sampler takes one event");
	else if (sampler->pmu__how.period < shortest)
		error = pmu__fail(sampler->message, PMU_BAD_ARGUMENT,
		                  "the period is too short to make progress; use %u or more",
		                  (unsigned)shortest);
	for (int part = 0; !error && (part == 0 || part < event->part_count); part++)
		error = pmu__sampler_add_part(sampler, &opening->machine, event, part);
	sampler->pmu__gaps = pmu__can_stray(&opening->machine, event);
	sampler->status = event->narrowed ? PMU_USER_ONLY : PMU_EXACT;
	return error ? pmu__blame(sampler->message, error, event->name) : 0;
}

int pmu_sampler_open(struct pmu_sampler *sampler, const char *event, const struct pmu_sampling *how)
{
	struct pmu__sampler_opening opening;
	struct pmu__parser parser;

	memset(sampler, 0, sizeof *sampler);
	memset(&opening, 0, sizeof opening);
	memset(&parser, 0, sizeof parser);
	if (!how || !how->callback)
		return pmu__fail(sampler->message, PMU_BAD_ARGUMENT, "a sampler needs a callback");
	sampler->pmu__how = *how;
	sampler->pmu__pid = getpid();
	sampler->pmu__tid = pmu__thread_id();
	opening.sampler = sampler;
	opening.machine.table = how->table;
	parser.machine = &opening.machine;
	parser.take = pmu__sampler_add;
	parser.as_given = true;
	parser.context = &opening;
	parser.message = sampler->message;

	int error = pmu__parse(&parser, event ? event : "");
	if (!error && how->signal && (intptr_t)pmu__signal(how->signal, pmu__on_overflow) == -1)
		error = pmu__fail(sampler->message, PMU_BAD_ARGUMENT, "signal %d cannot be caught",
		                  how->signal);
	if (!error) {
		sampler->pmu__next = pmu__samplers;
		pmu__samplers = sampler;
		pmu__sampler_command(sampler, PMU__EVENT_IOC_ENABLE);
		error = pmu_sampler_drain(sampler);
	}
	if (error)
		pmu_sampler_close(sampler);
	return error;
}

/* ==== 19. Results of regions =============================================
 * Merges regions, and words them with their status in the caller's buffer. */

#if PMU__WITH_LIBRARY

int pmu_region_merge(struct pmu_region *into, const struct pmu_region *from)
{
	if (into == from)
		return PMU_BAD_ARGUMENT;
	pmu__leave_out(into, from->left_out + (from->depth > 0));
	if (from->calls &&
	    (from->pmu__blended ||
	     (into->calls && (into->pmu__blended || into->pmu__events != from->pmu__events)))) {
		pmu__leave_out(into, from->calls);
		return PMU_BAD_ARGUMENT;
	}
	if (!into->name)
		into->name = from->name;
	if (!from->calls)
		return 0;
	for (int i = 0; i < PMU_MAX_COUNTERS; i++) {
		into->total[i] += from->total[i];
		if (!into->calls || from->min[i] < into->min[i])
			into->min[i] = from->min[i];
		if (from->max[i] > into->max[i])
			into->max[i] = from->max[i];
	}
	into->calls += from->calls;
	into->pmu__events = from->pmu__events;
	into->pmu__blended = false;
	return 0;
}

enum { PMU__COLUMNS = 9, PMU__FIRST_FIGURE = 2, PMU__FIGURES = 5 };
static const char *const pmu__columns[PMU__COLUMNS] = { "region", "event",  "calls",
	                                                "total",  "mean",   "min",
	                                                "max",    "status", "reason" };

struct pmu__sheet {
	char *to;
	size_t size, length, kept; /* `kept` ends the last line that fitted */
	size_t widths[PMU__COLUMNS];
	bool json;
};

static void pmu__put(struct pmu__sheet *sheet, const char *text)
{
	for (; *text; text++) {
		if (++sheet->length >= sheet->size)
			continue;
		sheet->to[sheet->length - 1] = *text;
		if (*text == '\n')
			sheet->kept = sheet->length;
	}
}

/* Takes one character of UTF-8, and returns its code; or U+FFFD for bytes that are none. */
static uint32_t pmu__character(const char **text)
{
	static const uint32_t least[] = { 0x80, 0x80, 0x800, 0x10000 };
	uint32_t code = (uint8_t)text[0][0];
	int more = (code >= 0xc0) + (code >= 0xe0) + (code >= 0xf0), left = more;

	++*text;
	if (code < 0x80)
		return code;
	for (code &= 0x7fU >> more; left && (**text & 0xc0) == 0x80; left--)
		code = code << 6 | (*(*text)++ & 0x3f);
	bool surrogate = code >= 0xd800 && code < 0xe000;
	return left || code < least[more] || code > 0x10ffff || surrogate ? 0xfffd : code;
}

/* Escapes what would end a JSON string, drive a terminal or reorder a line. Returns the width. */
static size_t pmu__put_escaped(struct pmu__sheet *sheet, const char *text)
{
	size_t width = 0;

	while (*text) {
		const char *start = text;
		uint32_t code = pmu__character(&text);
		bool escaped = pmu__listed("0-1f,7f-9f,2028-202e,2066-2069,fffd", 16, code) ||
		               (sheet->json && (code == '"' || code == '\\'));
		char piece[12] = "";

		if (escaped)
			pmu__append(piece, sizeof piece, "\\u%04x", (unsigned)code);
		else
			memcpy(piece, start, (size_t)(text - start));
		pmu__put(sheet, piece);
		width += escaped ? strlen(piece) : 1;
	}
	return width;
}

/* A cell that is NULL has no value. */
static void pmu__put_json(struct pmu__sheet *sheet, const char *const *cells)
{
	for (size_t i = 0; i < PMU__COLUMNS; i++) {
		const char *quote = cells[i] && i - PMU__FIRST_FIGURE >= PMU__FIGURES ? "\"" : "";

		pmu__put(sheet, i ? ", \"" : "{\"");
		pmu__put(sheet, pmu__columns[i]);
		pmu__put(sheet, "\": ");
		pmu__put(sheet, quote);
		pmu__put_escaped(sheet, cells[i] ? cells[i] : "null");
		pmu__put(sheet, quote);
	}
	pmu__put(sheet, "}\n");
}

/* Widens the columns as need be. Figures stand to the right, and no line ends in blanks. */
static void pmu__put_row(struct pmu__sheet *sheet, const char *const *cells)
{
	size_t blanks = 0;

	for (size_t i = 0; i < PMU__COLUMNS && (cells[i] || i + 1 < PMU__COLUMNS); i++) {
		const char *text = cells[i] ? cells[i] : "-";
		struct pmu__sheet nowhere = { NULL, 0, 0, 0, { 0 }, false };
		size_t width = pmu__put_escaped(&nowhere, text);
		bool figure = i - PMU__FIRST_FIGURE < PMU__FIGURES;

		if (width > sheet->widths[i])
			sheet->widths[i] = width;
		for (blanks += figure ? sheet->widths[i] - width : 0; blanks; blanks--)
			pmu__put(sheet, " ");
		pmu__put_escaped(sheet, text);
		blanks = 2 + (figure ? 0 : sheet->widths[i] - width);
	}
	pmu__put(sheet, "\n");
}

static void pmu__put_result(struct pmu__sheet *sheet, const struct pmu_counters *counters,
                            const struct pmu_region *region, int index)
{
	const struct pmu_counter *counter = &counters->counter[index];
	uint64_t calls = region->calls, total = region->total[index];
	/* In integers, as %f would take its decimal point from the locale. */
	uint64_t hundredths = calls ? (total % calls * 100 + calls / 2) / calls : 0;
	const uint64_t values[PMU__FIGURES] = { calls, total,
		                                calls ? total / calls + hundredths / 100 : 0,
		                                region->min[index], region->max[index] };
	bool foreign =
	        calls && (region->pmu__blended || region->pmu__events != counters->pmu__events);
	char figures[PMU__FIGURES][24] = { "" }, reason[200] = "";
	const char *cells[PMU__COLUMNS] = { region->name, counter->name };

	for (int i = 0; i < (calls && !foreign ? PMU__FIGURES : 1); i++) {
		pmu__append(figures[i], sizeof *figures, "%llu", (unsigned long long)values[i]);
		cells[PMU__FIRST_FIGURE + i] = figures[i];
	}
	pmu__append(figures[2], sizeof *figures, ".%02u", (unsigned)(hundredths % 100));
	if (foreign || !calls)
		pmu__append(reason, sizeof reason, "; %s",
		            foreign ? "it counted other events than this set's"
		                    : "no call was counted");
	if (region->left_out)
		pmu__append(reason, sizeof reason, "; calls left out: %lu", region->left_out);
	if (region->depth)
		pmu__append(reason, sizeof reason, "; a begin has had no end");
	const char *status = "exact";

	if (counter->pmu__standing == PMU_USER_ONLY) {
		status = "user-only";
		pmu__append(reason, sizeof reason, "; user mode only");
	} else if (counter->pmu__standing == PMU_ALL_MODES) {
		status = "suspect";
		pmu__append(reason, sizeof reason, "; a clock counts both modes");
	} else if (counter->pmu__standing == PMU_UNPROVEN && !total) {
		status = "partial";
		pmu__append(reason, sizeof reason, "; nothing shows that it counts here");
	}
	if (region->left_out || region->depth)
		status = "partial";
	cells[PMU__COLUMNS - 2] = foreign || !calls ? "not-counted" : status;
	cells[PMU__COLUMNS - 1] = *reason ? reason + strlen("; ") : NULL;
	(sheet->json ? pmu__put_json : pmu__put_row)(sheet, cells);
}

int pmu_region_format(char *to, size_t size, enum pmu_format format,
                      const struct pmu_counters *counters, const struct pmu_region *regions,
                      size_t count)
{
	struct pmu__sheet sheet = { to, 0, 0, 0, { 0 }, format == PMU_JSON };

	/* A table's first pass stores nothing, and finds the widths. */
	for (int pass = sheet.json; pass < 2 && counters->pmu__opened; pass++) {
		sheet.size = pass ? size : 0;
		sheet.length = 0;
		if (!sheet.json)
			pmu__put_row(&sheet, pmu__columns);
		for (size_t i = 0; i < count; i++)
			for (int index = 0; index < counters->pmu__opened; index++)
				pmu__put_result(&sheet, counters, &regions[i], index);
	}
	if (size)
		to[sheet.kept] = '\0';
	return counters->pmu__opened && sheet.length <= INT32_MAX ? (int)sheet.length
	                                                          : PMU_BAD_ARGUMENT;
}

#endif /* PMU__WITH_LIBRARY */

#ifdef __cplusplus
#pragma GCC diagnostic pop
#endif
#endif /* PMU_IMPLEMENTATION */
