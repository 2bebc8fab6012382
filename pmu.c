/* pmu: count and sample performance events on Linux. `cc -O2 -static -o pmu pmu.c` builds it.
 *
 *	stat    names -> session -> readings -> scopes -> metrics -> text, CSV, JSON
 *	record  rings -> time order -> model -> unwind -> file sink
 *	report  perf.data -> time order -> model -> profile sink -> a view
 *	top     rings -> time order -> model -> profile sink -> the table
 *
 * pmu.h talks to perf_event; this file talks to people and files. A section has one job and uses
 * only those above it. Helpers that fail exit, so the main paths run straight.
 *
 * CONFIG: which features are built
 *   1. Switches                  the presets, and what each switch needs
 * BASE: knows nothing of events
 *   2. Formatting                the part of printf that pmu uses
 *   3. Allocator                 a small one, for static builds
 *   4. Basics                    memory, vectors, sorting, strings and time
 *   5. Output                    checked writes, messages and escapes
 *   6. Fields                    one writer for text, CSV and JSON
 *   7. Files                     text, whole or by the line
 *   8. Tasks in /proc            state, accounts, children and memory
 *   9. Creating files            outputs that no other user can redirect
 *  10. Helper programs           addr2line, objdump and zstd
 *  11. Dictionaries              hash tables and interned strings
 *  12. Options                   one row a flag, for the parser and --help
 *  13. Formulas                  one evaluator
 *  14. Ranges                    maps from addresses
 *  15. Time order                merges sorted sequences
 * BINARIES: knows nothing of processes or recordings
 *  16. Demangling                what both demanglers share
 *  17. The graph of a C++ name   its nodes, and their printing
 *  18. Reading C++ names         the Itanium grammar
 *  19. Rust names                legacy and v0
 *  20. ELF                       sections, segments and notes
 *  21. Symbols                   the function around an address
 *  22. Stubs                     names for the PLT
 *  23. Unwind rules              where a caller's registers are
 *  24. Call frame information    rules from .eh_frame and .debug_frame
 *  25. Go's tables               names and frames from .gopclntab
 *  26. ARM's exception index     rules from .ARM.exidx
 *  27. Instructions              what the decoders share
 *  28. x86 instructions          their effect on the stack
 *  29. ARM instructions          the same for A64, A32 and Thumb
 *  30. RISC-V instructions       the same for RV64
 *  31. Reading code              rules where no table has one
 *  32. Functions of a binary     from symbols, tables and code
 *  33. Unwind sites              the rule at an address, by the best source
 *  34. Unwinding                 one step, from a frame to its caller
 *  35. Missing registers         what the code proves of a sleeping thread
 *  36. Walking a stack           from a snapshot to return addresses
 * LEDGER: knows nothing of modes, flags or formats
 *  37. Rules                     all that can be wrong with a measurement
 *  38. The ledger                its lines, and the judge
 *  39. The way out               saying findings, and the exit status
 * SESSION: knows nothing of output formats
 *  40. The session               struct session
 *  41. Event tables              built-in names, and the events asked for
 *  42. Trials                    what the PMU really does
 *  43. Signals                   what pmu is sent, and whether the command was too
 *  44. The command               the child, from fork to reaping
 *  45. Targets                   threads and CPUs, and the taps on them
 *  46. Rings                     buffers within the locked-memory limit
 *  47. Usage                     the kernel's own accounts
 *  48. Usage over a run          how those grow
 *  49. The census                births, execs and exits
 *  50. Switching                 measuring on and off
 *  51. Control                   --control and pmu_control()
 *  52. The run                   signals, delay and duration, and the end
 *  53. Witnesses                 what each counter is held against
 *  54. The target's ledger       the lines that every mode has
 *  55. Figures                   events, tool events and metrics as rows
 *  56. Readings                  a value and its status
 *  57. Scopes                    readings by CPU, core or thread, over runs
 *  58. The table of metrics      from a name to a formula over events
 *  59. Choosing metrics          their inputs and groups
 *  60. Values of metrics         in each scope
 *  61. Threads as they end       the kernel's reports, for --per-thread
 *  62. Tracing threads           ptrace, where there are no reports
 *  63. Comparisons               a change, its interval and its verdict
 *  64. Baselines                 saved counts
 * MODEL: knows nothing of who feeds it
 *  65. Strangers' files          opening a path beneath a root
 *  66. Images                    the files that code was mapped from
 *  67. Function names            from ELF and kallsyms
 *  68. JIT names                 from perf-PID.map and jitdump
 *  69. Tasks and mappings        struct model
 *  70. Name sources              where a name is looked for
 *  71. Letting go                of what no live process needs
 *  72. Call chains               one sample's stack
 *  73. Accounts                  an event's samples, and the rest of its count
 *  74. The profile               struct profile
 * STREAMS: sources and sinks
 *  75. perf.data                 the format
 *  76. Sinks                     struct sink, and the profile as one
 *  77. Writing a recording       headers and whole records
 *  78. What was there before     records made up from /proc
 *  79. The file sink             samples, and the names that they need
 *  80. The recorder              the live source
 *  81. Waits                     what --off-cpu and --wall share
 *  82. Sleeping threads          a call and a stack, through /proc
 *  83. Stopping threads          ptrace, for --stop-threads
 *  84. Time off the CPU          from switches, for --off-cpu
 *  85. The wall clock            from the scheduler's accounts, for --wall
 *  86. Reconciling               samples against the counter's total
 *  87. The ledger of samples     the lines of one window
 *  88. Spilling                  room for the rings while a record takes long
 *  89. Taking records            from the kernel, through the model
 *  90. Draining                  the rings, in time order
 *  91. Choosing samples          fields, events and rates
 *  92. Running a recorder        from opening to the end of the target
 *  93. Windows                   from one table or file to the next
 *  94. Switching files           the flight recorder
 *  95. Files of a recording      how each begins and ends
 *  96. Input                     a recording's bytes
 *  97. Reading a recording       headers, features and pmu's own records
 *  98. Playing it back           the file source
 * APPLETS: know nothing of each other
 *  99. Options of a target       for stat, record and top
 * 100. Options of stat           and which go together
 * 101. Rows of counts            what every format shows
 * 102. Counts for programs       CSV, JSON and bare values
 * 103. Counts for people         the text, and the budget under it
 * 104. Printing conclusions      comparisons, and the largest loss
 * 105. Planning counts           budgets, groups and passes
 * 106. Opening counts            the events of one run
 * 107. Checks                    budgets and the gate
 * 108. Around each run           standard input, --pre and --post
 * 109. stat                      runs, prints and checks
 * 110. list                      events and their encodings
 * 111. Probe                     what this machine permits
 * 112. Verification              counters against the known work
 * 113. Options of sampling       for record and top
 * 114. record                    wires the recorder to the file sink
 * 115. Headings                  what comes before every view
 * 116. Binutils                  source lines, inlined calls and disassembly
 * 117. Table view                the profile by sort keys
 * 118. Stack views               trees, folded stacks and the flame graph
 * 119. pprof                     profile.proto
 * 120. Tracepoint fields         name=value, from a format
 * 121. Each sample               --script
 * 122. Time on the wall          CPU time and waiting as one event
 * 123. report                    wires a recording to a view
 * 124. The terminal              a screen that is left as it was found
 * 125. top                       wires the recorder to the table
 * 126. main                      chooses the subcommand
 */

#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>

/* ######## CONFIG ###################################################### */

/* ==== 1. Switches =======================================================
 * Each feature is in or out by -DPMU_WITH_X=1 or 0; else as the preset has it. `make size` prints the
 * prices. Code tests a switch with `if`, so that every configuration is type-checked. */

#define PRESET_TINY 1
#define PRESET_BOARD 2
#define PRESET_FULL 3
#if defined(PMU_PRESET_TINY)
#define PRESET PRESET_TINY
#elif defined(PMU_PRESET_BOARD)
#define PRESET PRESET_BOARD
#else
#define PRESET PRESET_FULL
#endif

#ifdef PMU_NO_PROFILER
#define PMU_WITH_RECORD 0
#define PMU_WITH_REPORT 0
#endif
#ifdef PMU_NATIVE_EVENTS
#define PMU_WITH_FOREIGN_TABLES 0
#endif

#ifndef PMU_WITH_RECORD /* pmu record */
#define PMU_WITH_RECORD (PRESET >= PRESET_BOARD)
#endif
#ifndef PMU_WITH_UNWIND /* record -g by unwind tables; without it, by frame pointers */
#define PMU_WITH_UNWIND (PMU_WITH_RECORD || PMU_WITH_REPORT)
#endif
#ifndef PMU_WITH_DECODERS /* unwinding through code that has no tables */
#define PMU_WITH_DECODERS PMU_WITH_UNWIND
#endif
#ifndef PMU_WITH_STARTS /* the functions of stripped code, from its calls and returns */
#define PMU_WITH_STARTS (PRESET >= PRESET_FULL && PMU_WITH_DECODERS)
#endif
#ifndef PMU_WITH_GO /* names and stacks from Go's own tables */
#define PMU_WITH_GO (PRESET >= PRESET_FULL)
#endif
#ifndef PMU_WITH_JITDUMP /* names from jit-PID.dump */
#define PMU_WITH_JITDUMP (PRESET >= PRESET_FULL)
#endif
#ifndef PMU_WITH_WAITS /* record --off-cpu and --wall */
#define PMU_WITH_WAITS (PRESET >= PRESET_FULL && PMU_WITH_RECORD && PMU_WITH_DECODERS)
#endif
#ifndef PMU_WITH_FLIGHT /* record --switch-output */
#define PMU_WITH_FLIGHT (PRESET >= PRESET_FULL && PMU_WITH_RECORD)
#endif
#ifndef PMU_WITH_REPORT /* pmu report and pmu script */
#define PMU_WITH_REPORT (PRESET >= PRESET_FULL)
#endif
#ifndef PMU_WITH_DEMANGLE /* C++ and Rust names */
#define PMU_WITH_DEMANGLE PMU_WITH_REPORT
#endif
#ifndef PMU_WITH_FLAME /* report --flame */
#define PMU_WITH_FLAME PMU_WITH_REPORT
#endif
#ifndef PMU_WITH_PPROF /* report --pprof */
#define PMU_WITH_PPROF PMU_WITH_REPORT
#endif
#ifndef PMU_WITH_TOP /* pmu top */
#define PMU_WITH_TOP (PMU_WITH_REPORT && PMU_WITH_RECORD)
#endif
#ifndef PMU_WITH_BINUTILS /* report --annotate, --inline and -s srcline */
#define PMU_WITH_BINUTILS PMU_WITH_REPORT
#endif
#ifndef PMU_WITH_LIST /* pmu list, and the nearest names to an unknown event */
#define PMU_WITH_LIST (PRESET >= PRESET_BOARD)
#endif
#ifndef PMU_WITH_HELP /* the sentence beside each flag in --help */
#define PMU_WITH_HELP (PRESET != PRESET_BOARD)
#endif
#ifndef PMU_WITH_PROBE /* list --probe and --verify */
#define PMU_WITH_PROBE (PRESET >= PRESET_FULL && PMU_WITH_LIST)
#endif
#ifndef PMU_WITH_TABLES /* the names of each core's own events, and the portable ones */
#define PMU_WITH_TABLES (PRESET >= PRESET_BOARD)
#endif
#ifndef PMU_WITH_FOREIGN_TABLES /* those of other architectures */
#define PMU_WITH_FOREIGN_TABLES (PRESET >= PRESET_FULL && PMU_WITH_TABLES)
#endif
#ifndef PMU_WITH_DESCRIPTIONS /* what `list` says of each of those events */
#define PMU_WITH_DESCRIPTIONS (PRESET >= PRESET_FULL && PMU_WITH_TABLES)
#endif
#ifndef PMU_WITH_TRACEPOINTS /* tracepoints and breakpoints as events */
#define PMU_WITH_TRACEPOINTS (PRESET >= PRESET_BOARD)
#endif
#ifndef PMU_WITH_FIELDS /* a tracepoint's fields in a recording, and --filter */
#define PMU_WITH_FIELDS (PRESET >= PRESET_FULL && PMU_WITH_TRACEPOINTS)
#endif
#ifndef PMU_WITH_EXTRAS /* perf's --all-user, --all-kernel, stat -n and record -k */
#define PMU_WITH_EXTRAS (PRESET >= PRESET_FULL)
#endif
#ifndef PMU_WITH_ATTACH /* -p, -t and -G */
#define PMU_WITH_ATTACH (PRESET >= PRESET_BOARD)
#endif
#ifndef PMU_WITH_CONTROL /* --control */
#define PMU_WITH_CONTROL (PRESET >= PRESET_BOARD)
#endif
#ifndef PMU_WITH_SPLIT /* stat -A and the --per- flags */
#define PMU_WITH_SPLIT (PRESET >= PRESET_FULL)
#endif
#ifndef PMU_WITH_METRICS /* stat -M and --topdown, and list --metrics */
#define PMU_WITH_METRICS (PRESET >= PRESET_FULL && PMU_WITH_TABLES)
#endif
#ifndef PMU_WITH_RERUNS /* stat -r, --warmup and --exact */
#define PMU_WITH_RERUNS (PRESET >= PRESET_BOARD)
#endif
#ifndef PMU_WITH_COMPARE /* stat --compare, --baseline, --pre, --post and --stdout */
#define PMU_WITH_COMPARE (PRESET >= PRESET_FULL && PMU_WITH_RERUNS)
#endif

/* Each switch, and the one that it needs. */
/* clang-format off */
#define SWITCHES(X) \
	X(RECORD, RECORD) X(UNWIND, UNWIND) X(DECODERS, UNWIND) X(STARTS, DECODERS) \
	X(GO, GO) X(JITDUMP, JITDUMP) X(WAITS, DECODERS) X(FLIGHT, RECORD) \
	X(REPORT, REPORT) X(DEMANGLE, REPORT) X(FLAME, REPORT) X(PPROF, REPORT) X(TOP, REPORT) \
	X(BINUTILS, REPORT) \
	X(LIST, LIST) X(HELP, HELP) X(PROBE, LIST) X(TABLES, TABLES) X(FOREIGN_TABLES, TABLES) \
	X(DESCRIPTIONS, TABLES) X(TRACEPOINTS, TRACEPOINTS) X(FIELDS, TRACEPOINTS) \
	X(EXTRAS, EXTRAS) X(ATTACH, ATTACH) X(CONTROL, CONTROL) \
	X(SPLIT, SPLIT) X(METRICS, TABLES) X(RERUNS, RERUNS) X(COMPARE, RERUNS)
/* clang-format on */
#define SWITCH_CHECK(name, needed) \
	_Static_assert(PMU_WITH_##needed >= PMU_WITH_##name, \
	               "PMU_WITH_" #name " needs PMU_WITH_" #needed);
SWITCHES(SWITCH_CHECK)

#if defined(__x86_64__) || defined(__i386__)
#define ON_X86 1
#else
#define ON_X86 0
#endif
#ifdef __riscv
#define ON_RISCV 1
#else
#define ON_RISCV 0
#endif

/* Only `report` meets the code of another architecture. */
#define READS_X86 (PMU_WITH_REPORT || ON_X86)
#define READS_RISCV (PMU_WITH_REPORT || ON_RISCV)

#define PMU__WITH_TRACEPOINTS PMU_WITH_TRACEPOINTS
#define PMU__WITH_GUESSES PMU_WITH_LIST

/* ######## BASE ######################################################## */

/* ==== 2. Formatting =====================================================
 * The part of printf that pmu uses. libc's costs a tenth of the size budget on arm64, where it
 * brings 128-bit floating point, and would be most of the time of `report --script`. */

/* Writes digits backwards from `at`, and returns the first. */
static char *format_digits(char *at, uint64_t value, unsigned base, int least)
{
	for (; value || least > 0; least--) {
		*--at = "0123456789abcdef"[value % base];
		value /= base;
	}
	return at;
}

static char *format_decimal(char *at, double value, int places, bool plus)
{
	double size = value < 0 ? -value : value, unit = 1;

	for (int i = 0; i < places; i++)
		unit *= 10;
	size = size < 0x1p64 ? size : 0x1p64 - 2048; /* no count is larger */
	uint64_t whole = (uint64_t)size;
	uint64_t fraction = (uint64_t)((size - (double)whole) * unit + 0.5);
	if (fraction >= (uint64_t)unit) {
		fraction = 0;
		whole++;
	}
	if (places) {
		at = format_digits(at, fraction, 10, places);
		*--at = '.';
	}
	at = format_digits(at, whole, 10, 1);
	if (value < 0 && (whole || fraction))
		*--at = '-';
	else if (plus)
		*--at = '+';
	return at;
}

static int format_count(const char **pattern, va_list *arguments)
{
	int count = 0;

	if (**pattern == '*') {
		++*pattern;
		return va_arg(*arguments, int);
	}
	while (**pattern >= '0' && **pattern <= '9')
		count = count * 10 + *(*pattern)++ - '0';
	return count;
}

struct conversion {
	const char *text;
	size_t length;
	int width; /* negative to pad on the right */
	char digits[64];
};

/* Knows the flags - + 0, a width, a precision, the sizes l ll z, and the types d u x c s f. */
static const char *format_conversion(struct conversion *to, const char *at, va_list *arguments)
{
	bool left = *at == '-', plus = at[left] == '+', zeros = at[left + plus] == '0';
	char *end = to->digits + sizeof to->digits, *first = end;
	int precision = -1, longs = 0;

	at += left + plus;
	to->width = format_count(&at, arguments) * (left ? -1 : 1);
	if (*at == '.') {
		at++;
		precision = format_count(&at, arguments);
	}
	for (; *at == 'l' || *at == 'z'; at++)
		longs++;
	if (*at == 's') {
		to->text = va_arg(*arguments, const char *);
		to->length =
		        precision < 0 ? strlen(to->text) : strnlen(to->text, (size_t)precision);
		return at + 1;
	}
	if (*at == 'f') {
		first = format_decimal(end, va_arg(*arguments, double),
		                       precision < 0 ? 6 : precision, plus);
	} else if (*at == 'c' || *at == '%') {
		*--first = *at == 'c' ? (char)va_arg(*arguments, int) : '%';
	} else {
		bool wide = longs == 2 || (longs && sizeof(long) == 8);
		int64_t value = wide ? va_arg(*arguments, int64_t) : va_arg(*arguments, int32_t);

		value = wide || *at == 'd' ? value : (uint32_t)value;
		bool negative = *at == 'd' && value < 0;

		first = format_digits(end, negative ? 0 - (uint64_t)value : (uint64_t)value,
		                      *at == 'x' ? 16 : 10, zeros ? to->width : 1);
		if (negative || plus)
			*--first = negative ? '-' : '+';
	}
	to->text = first;
	to->length = (size_t)(end - first);
	return at + 1;
}

/* As vsnprintf, which it replaces in pmu.h too. */
static size_t format_list(char *to, size_t size, const char *pattern, va_list list)
{
	size_t used = 0;
	va_list arguments;

	va_copy(arguments, list);
	while (*pattern) {
		struct conversion piece;

		if (*pattern == '%') {
			pattern = format_conversion(&piece, pattern + 1, &arguments);
		} else {
			piece.text = pattern;
			pattern = strchrnul(pattern, '%');
			piece.length = (size_t)(pattern - piece.text);
			piece.width = 0;
		}
		size_t width = (size_t)abs(piece.width),
		       padding = width > piece.length ? width - piece.length : 0;
		size_t at = used + (piece.width > 0 ? padding : 0);

		if (padding && used < size)
			memset(to + used, ' ', width < size - used ? width : size - used);
		if (at < size)
			memcpy(to + at, piece.text,
			       piece.length < size - at ? piece.length : size - at);
		used += piece.length + padding;
	}
	va_end(arguments);
	if (size)
		to[used < size ? used : size - 1] = '\0';
	return used;
}

#undef vsnprintf
#define vsnprintf format_list
#if !PMU_WITH_REPORT /* the small builds trade the last of their speed for bytes */
#define PMU__HOT
#endif
#define PMU_IMPLEMENTATION
#include "pmu.h"
#if !PMU_WITH_REPORT
#undef PMU__INLINE
#define PMU__INLINE static inline
#endif

/* ==== 3. Allocator ======================================================
 * With -DPMU_SMALL_ALLOCATOR, as by `make static`, this takes the place of libc's, which is a tenth of
 * the smallest build. Sanitizers and debuggers are better served by libc's. */

#ifdef PMU_SMALL_ALLOCATOR
/* A block starts with its size. A large one is a mapping of its own. A small one is cut from a
 * mapping, and when it is freed, waits for the next request of its class. */
enum { BLOCK_LARGE = 32 << 10, BLOCK_CLASSES = 32, BLOCK_SUPPLY = 256 << 10 };

struct block {
	uint64_t size;      /* plus 1 if it is a mapping */
	struct block *next; /* while it is free; else the first word of the caller's */
};

static struct {
	struct block *unused[BLOCK_CLASSES];
	char *supply;
	size_t left;
} blocks;

static void *block_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* Rounds the size up to that of its class. */
static struct block **block_class(size_t *size)
{
	struct block **class = blocks.unused;
	size_t room = 16;

	for (; room < *size; class ++)
		room += (room / 4 + 15) & ~(size_t)15;
	*size = room;
	return class;
}

static struct block *block_of(void *memory)
{
	return (struct block *)(void *)((char *)memory - offsetof(struct block, next));
}

/* Zeroed. */
static void *block_new(size_t size)
{
	if (size >= SIZE_MAX / 2)
		return NULL;
	size = (size + offsetof(struct block, next) + 1) & ~(size_t)1;
	struct block **class = size > BLOCK_LARGE ? NULL : block_class(&size);
	struct block *block = class ? *class : block_map(size);

	if (class && block) {
		*class = block->next;
		memset(block, 0, size);
	} else if (class &&
	           (blocks.left >= size ||
	            (blocks.left = (blocks.supply = block_map(BLOCK_SUPPLY)) ? BLOCK_SUPPLY : 0))) {
		block = (struct block *)(void *)blocks.supply;
		blocks.supply += size;
		blocks.left -= size;
	}
	if (!block)
		return NULL;
	block->size = size | !class;
	return &block->next;
}

static void block_free(void *memory)
{
	if (!memory)
		return;
	struct block *block = block_of(memory);
	size_t size = (size_t)block->size;

	if (size & 1) {
		munmap(block, size - 1);
		return;
	}
	struct block **class = block_class(&size);
	block->next = *class;
	*class = block;
}

static void *block_resize(void *old, size_t size)
{
	const size_t header = offsetof(struct block, next);
	size_t before = old ? (size_t)block_of(old)->size : header;

	if (before & 1 && size > BLOCK_LARGE && size < SIZE_MAX / 2) {
		size = (size + header + 1) & ~(size_t)1;
		struct block *block = mremap(block_of(old), before - 1, size, MREMAP_MAYMOVE);

		if (block == MAP_FAILED)
			return NULL;
		block->size = size | 1;
		return &block->next;
	}
	void *memory = block_new(size);
	before = (before & ~(size_t)1) - header;
	if (memory && old) {
		memcpy(memory, old, size < before ? size : before);
		block_free(old);
	}
	return memory;
}

#define calloc(count, size) block_new((count) * (size))
#define realloc block_resize
#define free block_free
#endif

/* ==== 4. Basics =========================================================
 * Failure, memory, vectors, strings and time. */

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COUNT PMU__COUNT
#define PRINTF PMU__PRINTF
#define HOT PMU__HOT
#define RARELY PMU__RARELY
/* -1, 0 or 1, for SORT. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

enum { EXIT_CHECK = 124, EXIT_PMU = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static _Noreturn void out_of_memory(void)
{
	static const char message[] = "pmu: out of memory\n";

	(void)!write(STDERR_FILENO, message, sizeof message - 1);
	exit(EXIT_PMU);
}

static void *reallocate(void *old, size_t count, size_t size)
{
	void *memory =
	        __builtin_mul_overflow(count, size, &size) ? NULL : realloc(old, size + !size);

	if (!memory)
		out_of_memory();
	return memory;
}

/* Zeroed. */
static void *allocate(size_t size)
{
	void *memory = calloc(1, size + !size);

	if (!memory)
		out_of_memory();
	return memory;
}

/* A vector starts as zeros. PUSH adds a zeroed item and gives its address; it may move the rest. */
#define VECTOR(type) \
	struct { \
		type *items; \
		size_t count, capacity; \
	}
#define PUSH(vector) ((__typeof__((vector).items))vector_add(&(vector), sizeof *(vector).items, 1))
#define APPEND(vector, from, count) \
	memcpy(vector_grow(&(vector), sizeof *(vector).items, count), from, \
	       (count) * sizeof *(vector).items)
#define SHIFT(vector, count) vector_shift(&(vector), sizeof *(vector).items, count)
#define LAST(vector) (&(vector).items[(vector).count - 1])
#define EACH(item, vector) \
	for (__typeof__(&*(vector).items) item = (vector).items; \
	     (uintptr_t)item < (uintptr_t)(vector).items + (vector).count * sizeof *item; item++)
#define EACH_OF(item, array) \
	for (__typeof__(&*(array)) item = (array); item < (array) + COUNT(array); item++)
#define SORT(vector, compare) \
	sort((char *)(vector).items, (vector).count, sizeof *(vector).items, compare)

struct __attribute__((may_alias)) any_vector {
	char *items;
	size_t count, capacity;
};

static void *vector_grow(void *any, size_t size, size_t count)
{
	struct any_vector *vector = any;

	if (!vector->items || count > vector->capacity - vector->count) {
		vector->capacity += vector->capacity / 2 + count + 3;
		vector->items = reallocate(vector->items, vector->capacity, size);
	}
	vector->count += count;
	return vector->items + (vector->count - count) * size;
}

static void *vector_add(void *any, size_t size, size_t count)
{
	return memset(vector_grow(any, size, count), 0, count * size);
}

/* Gives an empty vector of bytes that much room, in huge pages where the kernel has them. */
static void vector_reserve_huge(void *any, size_t size)
{
	uintptr_t room = (uintptr_t)vector_grow(any, 1, size);

	((struct any_vector *)any)->count = 0;
	madvise((void *)(room - room % pmu__page_size()), size, MADV_HUGEPAGE);
}

/* Takes items off the front. */
static void vector_shift(void *any, size_t size, size_t count)
{
	struct any_vector *vector = any;

	vector->count -= count;
	if (count)
		memmove(vector->items, vector->items + count * size, vector->count * size);
}

/* A merge sort: a seventh of the size of musl's qsort, and faster. */
static void sort(char *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	if (count < 2)
		return;
	size_t half = count / 2 * size;
	char *right = items + half, *end = items + count * size;

	sort(items, count / 2, size, compare);
	sort(right, count - count / 2, size, compare);
	char *copy = memcpy(reallocate(NULL, half, 1), items, half);
	for (char *left = copy; left < copy + half; items += size) {
		char **from = right < end && compare(right, left) < 0 ? &right : &left;

		memcpy(items, *from, size);
		*from += size;
	}
	free(copy);
}

/* As strstr, which is ten times the size in musl. */
static char *find_text(const char *text, const char *part)
{
	while ((text = strchr(text, *part)) && !pmu__starts(text, part))
		text++;
	return (char *)text;
}

static bool equal(const char *one, const char *other)
{
	return strcmp(one, other) == 0;
}

/* The position of a word in a list that spaces part, or -1. Unlike pmu__word_index, which is for the names
 * of events, it minds case and has no patterns. */
static int word_index(const char *list, const char *word)
{
	size_t length = strlen(word);

	for (int index = 0; *list; index++) {
		size_t own = strcspn(list, " ");

		if (own == length && strncmp(list, word, length) == 0)
			return index;
		list += own + (list[own] == ' ');
	}
	return -1;
}

static char *text_of_list(const char *pattern, va_list arguments)
{
	size_t size = format_list(NULL, 0, pattern, arguments) + 1;
	char *text = allocate(size);

	format_list(text, size, pattern, arguments);
	return text;
}

/* A new string. */
PRINTF(1) static char *text_of(const char *pattern, ...)
{
	va_list arguments;

	va_start(arguments, pattern);
	char *text = text_of_list(pattern, arguments);
	va_end(arguments);
	return text;
}

/* A string that lasts until eight more have been made. It is cut at the length of a path. */
PRINTF(1) static const char *brief(const char *pattern, ...)
{
	static char ring[10 * PATH_MAX]; /* packed, so that a short run touches one page */
	static size_t used;
	va_list arguments;

	used = sizeof ring - used < PATH_MAX ? 0 : used;
	char *text = ring + used;
	va_start(arguments, pattern);
	size_t length = format_list(text, PATH_MAX, pattern, arguments);
	va_end(arguments);
	used += MIN(length + 1, PATH_MAX);
	return text;
}

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

static uint64_t clock_now(clockid_t clock)
{
	struct timespec time = { 0 };

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static clockid_t run_clock = CLOCK_MONOTONIC; /* that of the samples too */

static uint64_t now(void)
{
	return clock_now(run_clock);
}

static double ratio(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : 0;
}

static double percent(uint64_t part, uint64_t whole)
{
	return 100 * ratio(part, whole);
}

static double absolute(double value)
{
	return value < 0 ? -value : value;
}

static uint64_t scaled_by(uint64_t value, double factor)
{
	return (uint64_t)MIN((double)value * factor, 1e19);
}

/* Takes as much as is left. */
static uint64_t spend(uint64_t *left, uint64_t amount)
{
	amount = MIN(amount, *left);
	*left -= amount;
	return amount;
}

/* ==== 5. Output =========================================================
 * Checked writes, messages, and escapes that keep a stranger's text mere text. */

/* The length of the printable UTF-8 character, beyond ASCII, at `at`; or 0. */
static size_t printable_length(const uint8_t *at)
{
	size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
	uint32_t code = *at & 0xffU >> length;

	if (*at < 0xc2)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if (at[i] >> 6 != 2)
			return 0;
		code = code << 6 | (at[i] & 0x3fU);
	}
	uint32_t least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0xa0;
	bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	bool invalid = code > 0x10ffff || code >> 11 == 0xd800 >> 11 || code >> 1 == 0xfffe >> 1;
	return code < least || reorders || invalid ? 0 : length;
}

enum medium { FOR_TERMINAL, FOR_JSON, FOR_XML, FOR_FOLDED, FOR_QUOTED_CSV };

/* The result lasts until four more have been made. */
static const char *escape(const char *text, enum medium medium)
{
	static const char specials[][6] = { "", "\"\\", "<>&\"'", ";", "\"" };
	static VECTOR(char) results[4];
	static unsigned turn;
	__typeof__(&*results) result = &results[turn++ % COUNT(results)];
	const char *copied = text;

	result->count = 0;
	for (const char *at = text; *at;) {
		unsigned byte = (uint8_t)*at;
		size_t length =
		        byte >= ' ' && byte < 0x7f ? 1 : printable_length((const uint8_t *)at);

		if (length && (medium == FOR_TERMINAL || (byte >= '?' && byte != '\\') ||
		               !strchr(specials[medium], *at))) {
			at += length;
			continue;
		}
		char form[8] = "";
		if (medium == FOR_JSON)
			pmu__append(form, sizeof form, length ? "\\%c" : "\\u%04x",
			            byte < 0x80 ? byte : 0xfffd);
		else if (!length || medium == FOR_XML)
			pmu__append(form, sizeof form, length ? "&#%u;" : "\\x%02x", byte);
		else
			strcpy(form, medium == FOR_FOLDED ? ":" : "\"\"");
		APPEND(*result, copied, (size_t)(at - copied));
		APPEND(*result, form, strlen(form));
		copied = ++at;
	}
	if (copied == text)
		return text;
	APPEND(*result, copied, strlen(copied) + 1);
	return result->items;
}

static const char *plain(const char *text)
{
	return escape(text, FOR_TERMINAL);
}

/* Returns how much was written; if that is short, errno says why. */
static size_t write_all(int fd, const void *data, size_t size)
{
	size_t done = 0;

	while (done < size) {
		ssize_t wrote = write(fd, (const char *)data + done, size - done);

		if (wrote >= 0)
			done += (size_t)wrote;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
		else if (errno != EINTR)
			break;
	}
	return done;
}

/* Where results go. */
static struct {
	int fd;
	const char *name;
	bool stale;       /* it holds an earlier result, which stays until there is a new one */
	bool replaceable; /* and the new one may be written beside it */
	const char *temporary; /* a file that is not to be left behind */
	bool written, messages_are_comments, progress_shown;
	unsigned width; /* of the screen, once it is known */
	size_t used;
} output = { .fd = STDOUT_FILENO, .name = "standard output" };
static char output_buffer[1 << 16];

static void to_standard_error(const char *text)
{
	write_all(STDERR_FILENO, text, strlen(text));
}

/* The screen, while `top` has taken it. */
static struct {
	bool taken, has_keys;
	struct termios modes;
	struct winsize size;
} terminal;

static void terminal_leave(void)
{
	const char *leave = "\033[?7h\033[?25h\033[?1049l";

	if (!PMU_WITH_TOP || !terminal.taken)
		return;
	terminal.taken = false;
	write_all(STDOUT_FILENO, leave, strlen(leave));
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal.modes);
}

static bool is_terminal(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDERR_FILENO) && !(kind && equal(kind, "dumb"));
}

static void progress_end(void)
{
	if (output.progress_shown)
		to_standard_error("\r\033[K");
	output.progress_shown = false;
}

static void progress(const char *text)
{
	if (!is_terminal())
		return;
	to_standard_error(brief("\r\033[Kpmu: %s\r", text));
	output.progress_shown = true;
}

/* One line on standard error. `kind` leads it, and is "" or "warning: ". */
static void message(const char *kind, const char *text)
{
	const char *no_colour = getenv("NO_COLOR");
	bool colour = *kind && !(no_colour && *no_colour) && is_terminal();
	char *line = text_of(colour ? "%spmu: \033[33m%s\033[m%s\n" : "%spmu: %s%s\n",
	                     output.messages_are_comments ? "# " : "", kind, plain(text));

	progress_end();
	to_standard_error(line);
	free(line);
}

PRINTF(1) static void note(const char *pattern, ...)
{
	va_list arguments;

	va_start(arguments, pattern);
	char *text = text_of_list(pattern, arguments);
	va_end(arguments);
	message("", text);
	free(text);
}

PRINTF(1) static _Noreturn void fail(const char *pattern, ...)
{
	va_list arguments;

	va_start(arguments, pattern);
	message("", text_of_list(pattern, arguments));
	va_end(arguments);
	exit(EXIT_PMU);
}

static _Noreturn void fail_to(const char *verb, const char *object)
{
	fail("cannot %s %s: %s", verb, object, strerror(errno));
}

static void refuse_if(bool condition, const char *why)
{
	if (condition)
		fail("%s", why);
}

static _Noreturn void refuse_switched_off(const char *what, const char *name)
{
	fail("this build leaves out %s; build with -DPMU_WITH_%s=1", what, name);
}

/* Where the switch is off, the compiler drops what follows. */
#define NEED(name, what) (PMU_WITH_##name ? (void)0 : refuse_switched_off(what, #name))

static void output_abandon(void)
{
	if (output.temporary)
		unlink(output.temporary);
}

/* Creates a hidden file in the directory of another, to take its place. */
static int create_beside(int directory, const char *path)
{
	char *name = text_of("%.*s.pmu-%" PRIx64, (int)(base_name(path) - path), path,
	                     clock_now(CLOCK_REALTIME));
	int fd = openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	output.temporary = fd < 0 ? NULL : name;
	return fd;
}

/* Goes on in a new file, if that can be made just like the old. If not, empties the old. */
static void output_renew(void)
{
	struct stat old;
	int fd = output.replaceable && fstat(output.fd, &old) == 0
	                 ? create_beside(AT_FDCWD, output.name)
	                 : -1;

	if (fd < 0 && output.replaceable && (errno == ENOSPC || errno == EDQUOT))
		fail_to("write to", output.name);
	if (fd >= 0 && fchownat(fd, "", old.st_uid, old.st_gid, AT_EMPTY_PATH) == 0 &&
	    syscall(SYS_fchmod, fd, old.st_mode) == 0) {
		output.fd = fd;
		return;
	}
	if (fd >= 0)
		output_abandon();
	output.temporary = NULL;
	(void)!ftruncate(output.fd, 0);
}

static void output_write(const char *data, size_t size)
{
	progress_end();
	if (output.stale)
		output_renew();
	output.stale = false;
	output.written = true;
	if (write_all(output.fd, data, size) < size)
		fail_to("write to", output.name);
}

static void flush(void)
{
	if (output.used)
		output_write(output_buffer, output.used);
	output.used = 0;
}

static void print_bytes(const char *bytes, size_t size)
{
	if (size > sizeof output_buffer - output.used) {
		flush();
		output_write(bytes, size);
		return;
	}
	memcpy(output_buffer + output.used, bytes, size);
	output.used += size;
}

PRINTF(1) static void print(const char *pattern, ...)
{
	size_t room = sizeof output_buffer - output.used;
	va_list arguments;

	va_start(arguments, pattern);
	size_t length = format_list(output_buffer + output.used, room, pattern, arguments);
	if (length < room) {
		output.used += length;
	} else {
		char *text = text_of_list(pattern, arguments);

		print_bytes(text, length);
		free(text);
	}
	va_end(arguments);
}

static const char *decimal(uint64_t value)
{
	return brief("%" PRIu64, value);
}

/* With commas, in every locale. */
static const char *grouped(uint64_t value)
{
	char text[32] = "", *at = text + sizeof text - 1;

	for (; value >= 1000; value /= 1000) {
		at = format_digits(at, value % 1000, 10, 3);
		*--at = ',';
	}
	return brief("%s", format_digits(at, value, 10, 1));
}

static unsigned screen_width(void)
{
	const char *columns = output.width ? NULL : getenv("COLUMNS");
	struct winsize size;
	uint64_t width;

	if (!output.width)
		output.width = ioctl(output.fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
		               : columns && pmu__whole_number(columns, 10, &width)
		                       ? (unsigned)MIN(width, 9999)
		                       : 80;
	return output.width = MAX(output.width, 60);
}

/* Escaped for a terminal; a text past the width loses its middle. */
static const char *fitted(const char *text, size_t width)
{
	text = plain(text);
	size_t length = strlen(text), head = width * 2 / 3, tail = length - (width - head - 2);

	if (length <= MAX(width, 8))
		return text;
	while ((uint8_t)text[head] >> 6 == 2)
		head--;
	while ((uint8_t)text[tail] >> 6 == 2)
		tail++;
	return brief("%.*s..%s", (int)head, text, text + tail);
}

/* A small value gets more places, so that a rare miss does not read as none. */
static const char *precise(double value, int places)
{
	double size = MAX(value, -value);

	for (; size > 1e-12 && size < 0.1; places++)
		size *= 10;
	return brief("%.*f", places, value);
}

/* With three significant digits, or all of the whole part. */
static const char *rounded(double value)
{
	double size = value < 0 ? -value : value;

	return size >= 999.5
	               ? brief("%s%s", value < 0 ? "-" : "", grouped(scaled_by(1, size + 0.5)))
	               : precise(value, size >= 99.95 || size == 0 ? 0
	                                : size >= 9.995            ? 1
	                                : size >= 0.9995           ? 2
	                                                           : 3);
}

static const char *time_text(uint64_t time)
{
	return time < SECOND ? brief("%s ms", rounded((double)time / 1e6))
	                     : brief("%s s", rounded((double)time / 1e9));
}

/* ==== 6. Fields =========================================================
 * One writer for the values of a line, as JSON, as CSV, or in columns of text. */

static bool json;
static const char *separator;

static struct {
	bool started; /* the line has a field */
	bool heading; /* each field shows its key */
	bool as_perf; /* JSON has a space before each colon */
} fields;

enum field_kind { FIELD_TEXT, FIELD_NUMBER, FIELD_PERCENT };

static void field_csv(const char *value, enum field_kind kind)
{
	/* A spreadsheet would run the one, and a reader take the other for a message. */
	const char *guard = kind == FIELD_TEXT && *value && strchr("=+-@\t\r", *value) ? "'" : "";
	bool quoted = find_text(plain(value), separator) || strchr(value, '"') ||
	              (*value == '#' && !fields.started) || (*guard && strchr(separator, '\''));

	print(quoted ? "%s\"%s%s\"" : "%s%s%s", fields.started ? separator : "", guard,
	      escape(value, quoted ? FOR_QUOTED_CSV : FOR_TERMINAL));
}

/* A value of NULL is null in JSON, and else empty. The width is for text. */
static void field(const char *key, const char *value, enum field_kind kind, int width)
{
	const char *shown = fields.heading ? key : value ? value : "";
	const char *quote = value && kind == FIELD_TEXT ? "\"" : "";

	if (json)
		print("%s\"%s\"%s: %s%s%s", fields.started ? ", " : "{", key,
		      fields.as_perf ? " " : "", quote,
		      !value   ? "null"
		      : *quote ? escape(value, FOR_JSON)
		               : value,
		      quote);
	else if (separator)
		field_csv(shown, kind);
	else
		print("%*s", width,
		      kind == FIELD_PERCENT && !fields.heading ? brief("%s%%", shown)
		                                               : plain(shown));
	fields.started = true;
}

static void field_text(const char *key, const char *value)
{
	field(key, value, FIELD_TEXT, 0);
}

static void field_number(const char *key, const char *value)
{
	field(key, value, FIELD_NUMBER, 0);
}

static void field_count(const char *key, uint64_t value)
{
	field_number(key, decimal(value));
}

static void field_decimal(const char *key, double value, int places)
{
	field_number(key, brief("%.*f", places, value));
}

static void field_flag(const char *key, bool value)
{
	field_number(key, value ? "true" : "false");
}

/* Ends a line, or with "" an object inside another. */
static void fields_end(const char *ending)
{
	print(json ? "}%s" : "%s", ending);
	fields.started = fields.heading = false;
}

static void fields_choose(void)
{
	refuse_if(separator && (!*separator || strchr(separator, '"')),
	          "-x needs a separator, and not a quote");
	separator = separator && equal(separator, "\\t") ? "\t" : separator;
}

/* ==== 7. Files ==========================================================
 * Reads text files, whole or by the line. */

enum { LINE_LIMIT = 1 << 16 };

struct lines {
	int fd;
	char ending;       /* of each line: a return only if the first read held no newline */
	bool skipping;     /* the rest of a line past the limit */
	size_t unfinished; /* the length of a last line that had no newline */
	size_t at, end;
	char *buffer;
};

static bool lines_start(struct lines *lines, int fd)
{
	*lines = (struct lines){ .fd = fd };
	if (fd >= 0)
		lines->buffer = allocate(LINE_LIMIT + 1);
	return fd >= 0;
}

static bool lines_open(struct lines *lines, const char *path)
{
	return lines_start(lines, open(path, O_RDONLY | O_CLOEXEC));
}

static void lines_close(struct lines *lines)
{
	if (lines->buffer)
		close(lines->fd);
	free(lines->buffer);
	lines->buffer = NULL;
}

static ssize_t read_some(int fd, void *to, size_t size)
{
	ssize_t got;

	do
		got = read(fd, to, size);
	while (got < 0 && errno == EINTR);
	return got;
}

static char *trimmed(char *start, char *end)
{
	while (end > start && (uint8_t)end[-1] <= ' ')
		end--;
	*end = '\0';
	if (*start == '\xef' && pmu__starts(start, "\xef\xbb\xbf")) /* a byte-order mark */
		start += 3;
	while (*start == ' ' || *start == '\t')
		start++;
	return start;
}

/* The next line without outer white space, or NULL: then the file has been closed. */
static char *lines_next(struct lines *lines)
{
	while (lines->buffer) {
		size_t left = lines->end - lines->at;
		char *start = lines->buffer + lines->at, *end = memchr(start, lines->ending, left);

		if (end || left == LINE_LIMIT) {
			bool skip = lines->skipping;

			lines->skipping = !end;
			lines->at += end ? (size_t)(end - start) + 1 : left;
			if (!skip)
				return trimmed(start, end ? end : start + left);
			continue;
		}
		memmove(lines->buffer, start, left);
		ssize_t got = read_some(lines->fd, lines->buffer + left, LINE_LIMIT - left);
		lines->at = 0;
		lines->end = got > 0 ? left + (size_t)got : 0;
		if (!lines->ending)
			lines->ending = !memchr(lines->buffer, '\n', lines->end) &&
			                                memchr(lines->buffer, '\r', lines->end)
			                        ? '\r'
			                        : '\n';
		if (got <= 0 && left && !lines->skipping) {
			lines->unfinished = left;
			return trimmed(lines->buffer, lines->buffer + left);
		}
		if (got <= 0)
			lines_close(lines);
	}
	return NULL;
}

/* What follows a key at the start of a line, or "". */
static const char *file_field(const char *path, const char *key)
{
	const char *value = "";
	struct lines lines;

	lines_open(&lines, path);
	for (const char *line; !*value && (line = lines_next(&lines));)
		if (pmu__starts(line, key))
			value = brief("%s", line + strlen(key) + strspn(line + strlen(key), " \t"));
	lines_close(&lines);
	return value;
}

enum { TEXT_LIMIT = 16 << 20 };

/* Reads up to the limit into a new string, and closes the file. If the string is empty, errno says why, or is 0. */
static char *descriptor_text(int fd, size_t *size)
{
	VECTOR(char) text = { 0 };
	char piece[4096];

	errno = fd < 0 ? errno : 0;
	for (ssize_t got;
	     fd >= 0 && text.count < TEXT_LIMIT && (got = read_some(fd, piece, sizeof piece)) > 0;)
		APPEND(text, piece, (size_t)got);
	if (fd >= 0)
		close(fd);
	*size = text.count;
	PUSH(text);
	return text.items;
}

static char *file_text(const char *path, size_t *size)
{
	return descriptor_text(open(path, O_RDONLY | O_CLOEXEC), size);
}

/* The number that a text starts with, or `otherwise`. */
static uint64_t number_or(const char *text, uint64_t otherwise)
{
	uint64_t value;

	return pmu__number(&text, 10, &value) ? value : otherwise;
}

/* ==== 8. Tasks in /proc =================================================
 * What the kernel tells of a thread or a process without perf_event. */

static const char *proc_root;

/* The directory of a task, or for 0 that of them all. A /proc of another pid namespace would tell of
 * other tasks under the same numbers, so then the path leads nowhere. */
static const char *proc(int id)
{
	char self[16] = "";

	if (!proc_root) {
		(void)!readlink("/proc/self", self, sizeof self - 1);
		proc_root = equal(self, decimal((uint64_t)getpid())) ? "/proc" : "/dev/null";
	}
	return id ? brief("%s/%d", proc_root, id) : proc_root;
}

/* A field of /proc/TID/status, such as "Tgid:"; or "". */
static const char *task_status(int tid, const char *key)
{
	return file_field(brief("%s/status", proc(tid)), key);
}

/* A file of /proc that is not about tasks, and so is the same in any pid namespace. */
static const char *kernel_file(const char *name)
{
	return brief("%s/%s", access(proc(0), X_OK) == 0 ? proc(0) : "/proc", name);
}

static const char *why_symbols_are_hidden(void)
{
	if (geteuid())
		return "the kernel hides its addresses; run as root, with `sysctl "
		       "kernel.kptr_restrict=1` or 0";
	return "the kernel hides its addresses; that takes CAP_SYSLOG (--cap-add SYSLOG), and "
	       "`sysctl kernel.kptr_restrict=1` or 0";
}

/* The number in a column, counted from 0, of a line whose columns are set apart by spaces; or 0. */
static uint64_t column_number(const char *line, unsigned column)
{
	char word[24];

	pmu__nth_word(word, sizeof word, line, column);
	return number_or(word, 0);
}

/* The scheduler's accounts of a thread, in ns. The first lags by up to a tick while the thread runs, and
 * the second grows only when a wait ends. Both are 0 without CONFIG_SCHED_INFO. */
struct schedstat {
	uint64_t ran, waited;
};

static struct schedstat task_schedstat(int tid)
{
	char text[80];

	pmu__file(text, sizeof text, "%s/task/%d/schedstat", proc(tid), tid);
	return (struct schedstat){ column_number(text, 0), column_number(text, 1) };
}

#define PROC_TICK (10 * MILLISECOND) /* USER_HZ, the unit of times in /proc */

struct task_totals {
	uint64_t minor_faults, major_faults, user, system;
};

struct task_stat {
	char comm[16];
	char state;
	uint32_t cpu;
	uint64_t rss;
	struct task_totals own, children; /* the second, of those that it has waited for */
};

/* Reads the `stat` in the directory of a process or a thread. False if that is gone. */
static bool task_stat_read(const char *directory, struct task_stat *into)
{
	/* Columns, counted from the state. The children's faults follow each of the task's, and their times both. */
	enum {
		MINOR_FAULTS = 7,
		MAJOR_FAULTS = 9,
		USER = 11,
		SYSTEM = 12,
		RSS = 21,
		PROCESSOR = 36
	};
	char text[1024] = "";
	int fd = open(brief("%s/stat", directory), O_RDONLY | O_CLOEXEC);

	read_some(fd, text, sizeof text - 1);
	close(fd);
	const char *name = strchr(text, '('), *name_end = strrchr(text, ')');

	if (!name || name_end < name || !name_end[1])
		return false;
	const char *columns = name_end + strlen(") ");

	*into = (struct task_stat){ .state = *columns,
		                    .cpu = (uint32_t)column_number(columns, PROCESSOR),
		                    .rss = column_number(columns, RSS) * pmu__page_size() };
	memcpy(into->comm, name + 1, MIN((size_t)(name_end - name - 1), sizeof into->comm - 1));
	for (unsigned children = 0; children < 2; children++)
		*(children ? &into->children : &into->own) = (struct task_totals){
			column_number(columns, MINOR_FAULTS + children),
			column_number(columns, MAJOR_FAULTS + children),
			column_number(columns, USER + 2 * children) * PROC_TICK,
			column_number(columns, SYSTEM + 2 * children) * PROC_TICK,
		};
	return true;
}

typedef VECTOR(pid_t) pid_list;

/* A new list of the processes that a thread has started. It is empty without CONFIG_PROC_CHILDREN. */
static pid_list task_children(int tid)
{
	char *text = file_text(brief("%s/task/%d/children", proc(tid), tid), &(size_t){ 0 });
	pid_list children = { 0 };
	uint64_t pid;

	for (const char *at = text; pmu__number(&at, 10, &pid) && *at++ == ' ';)
		*PUSH(children) = (pid_t)pid;
	free(text);
	return children;
}

/* Reads another process's memory, and returns how much there was. */
static size_t task_read_memory(int tid, void *to, uint64_t address, size_t size)
{
	ssize_t got = process_vm_readv(tid, &(struct iovec){ to, size }, 1,
	                               &(struct iovec){ (void *)(uintptr_t)address, size }, 1, 0);

	return (size_t)MAX(got, 0);
}

/* ==== 9. Creating files =================================================
 * Opens pmu's outputs so that no other user can redirect them, and no earlier result is lost. */

/* Whether another user can have put this file in the way of pmu's output. As under fs.protected_regular,
 * a regular file is suspect only in a sticky directory. */
static bool is_planted(const struct stat *file, const struct stat *directory)
{
	if (!(directory->st_mode & S_IWOTH) || S_ISDIR(file->st_mode))
		return false;
	if (file->st_uid && file->st_uid != geteuid())
		return !S_ISREG(file->st_mode) || directory->st_mode & S_ISVTX;
	return file->st_nlink > 1 && !pmu__sysctl("../fs/protected_hardlinks", 1);
}

/* Fails if the path leads to or through something that another user made where anyone can write: a
 * symbolic or hard link, a FIFO, or a file. */
static void refuse_planted(const char *path, int *links_followed)
{
	enum { MOST_LINKS = 256 };
	struct stat file, directory;
	char to[PATH_MAX];

	for (const char *name = path; *(name += strspn(name, "/")); name += strcspn(name, "/")) {
		int before = (int)(name - path);
		const char *part = brief("%.*s", before + (int)strcspn(name, "/"), path);
		ssize_t length = readlink(part, to, sizeof to);

		if (lstat(part, &file) == 0 &&
		    stat(brief("%.*s.", before, path), &directory) == 0 &&
		    is_planted(&file, &directory))
			fail("%s %s, in a shared directory; write somewhere else", part,
			     length >= 0 ? "is another user's symbolic link"
			                 : "may have been planted by another user");
		if (length < 0)
			continue;
		if (++*links_followed > MOST_LINKS)
			fail("%s: too many symbolic links", part);
		char *next = text_of("%.*s%.*s", *to == '/' ? 0 : before, path, (int)length, to);

		refuse_planted(next, links_followed);
		free(next);
	}
}

static int open_for_writing(const char *path, int flags)
{
	struct stat link;

	refuse_planted(path, &(int){ 0 });
	bool is_link =
	        lstat(path, &link) == 0 && S_ISLNK(link.st_mode); /* and none may appear now */
	int fd = open(
	        path,
	        flags | O_WRONLY | O_CLOEXEC |
	                (is_link && (!link.st_uid || link.st_uid == geteuid()) ? 0 : O_NOFOLLOW),
	        0666);

	if (fd < 0)
		fail_to("write to", path);
	refuse_planted(path, &(int){ 0 }); /* one that came between the check and the open */
	return fd;
}

/* A `live` file is written in place, so that it can be read as it grows. */
static void output_open(const char *path, bool append, bool live)
{
	struct stat file;

	if (!path || equal(path, "-"))
		return;
	bool is_new = lstat(path, &file) != 0;
	output.fd = open_for_writing(path, O_CREAT | (append ? O_APPEND : 0));
	output.name = path;
	output.stale = !append && !is_new && !pmu__starts(path, "/dev/std");
	output.replaceable =
	        !live && !is_new && S_ISREG(file.st_mode) && file.st_nlink == 1 && file.st_size;
	output.temporary = is_new && !append && !live ? path : NULL;
}

/* After a failed run, no result is better than an empty one. */
static void output_close(bool failed)
{
	if (output.used || !failed)
		output_write(output_buffer, output.used);
	if (output.fd > STDERR_FILENO && close(output.fd) != 0)
		fail_to("write to", output.name);
	if (!output.temporary || !output.written)
		return;
	if (rename(output.temporary, output.name) == 0) {
		output.temporary = NULL;
		return;
	}
	/* Such as a file that is mounted into a container. */
	int from = open(output.temporary, O_RDONLY), to = open_for_writing(output.name, O_TRUNC);
	ssize_t copied;

	do
		copied = sendfile(to, from, NULL, INT_MAX);
	while (copied > 0);
	if (copied < 0 || close(to) != 0)
		fail_to("write to", output.name);
}

/* ==== 10. Helper programs ===============================================
 * Runs addr2line, objdump and zstd. */

/* Starts a program, under the first of some prefixes that it has. Returns the socket of its output,
 * which is also its input unless that is given. No word passes through a shell. */
static int tool_start(const char *prefixes, const char **arguments, int input, pid_t *pid)
{
	const char *name = *arguments;
	char prefix[PATH_MAX];
	int ends[2];

	*pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
	if (*pid < 0)
		fail_to("run", name);
	if (*pid) {
		close(ends[1]);
		return ends[0];
	}
	dup2(input < 0 ? ends[1] : input, STDIN_FILENO);
	dup2(ends[1], STDOUT_FILENO);
	dup2(open("/", O_RDONLY),
	     STDERR_FILENO); /* its complaints would quote a stranger's bytes */
	do {
		prefixes = pmu__word(prefix, sizeof prefix, prefixes, ":");
		*arguments = brief("%s%s", prefix, name);
		execvp(*arguments, (char **)(void *)arguments);
	} while (*prefix);
	_exit(EXIT_NOT_FOUND);
}

/* ==== 11. Dictionaries ==================================================
 * Hash tables of entries that start with their key, and never move. */

struct dict_header {
	uint32_t hash, key_size;
};

struct dict {
	struct dict_header **slots;
	size_t count, size;
};

typedef VECTOR(void *) pointers;

PMU__INLINE uint64_t key_word(const void *key, size_t at)
{
	uint64_t word;

	__builtin_memcpy(&word, (const char *)key + at, 8);
	return word;
}

/* The last eight bytes, or all of a shorter key. */
PMU__INLINE uint64_t key_end(const void *key, size_t size)
{
	uint64_t word = 0;

	if (size >= 8)
		return key_word(key, size - 8);
	while (size)
		word = word << 8 | ((const uint8_t *)key)[--size];
	return word;
}

static uint64_t hash_seed = 0x9e3779b97f4a7c15; /* so that no file can choose keys that collide */

/* Both factors hold a secret, so that no word can be chosen to undo another. */
PMU__INLINE uint64_t hash_mix(uint64_t one, uint64_t other)
{
#ifdef __SIZEOF_INT128__
	unsigned __int128 product = (unsigned __int128)one * other;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
	one = (one ^ one >> 32) * (hash_seed | 1);
	other = (other ^ one ^ (other ^ one) >> 32) * (hash_seed | 1);
	return other ^ other >> 29;
#endif
}

PMU__INLINE uint32_t key_hash(const void *key, size_t size)
{
	uint64_t hash = hash_seed * 0x9e3779b97f4a7c15 + size;
	size_t at = 0;

	for (; at + 16 < size; at += 16)
		hash = hash_mix(key_word(key, at) ^ hash_seed, key_word(key, at + 8) ^ hash);
	hash = hash_mix((at + 8 < size ? key_word(key, at) : 0) ^ hash_seed,
	                key_end(key, size) ^ hash);
	return (uint32_t)(hash * 0x9e3779b97f4a7c15 >> 32);
}

/* The slot that holds the key, or the empty one where it belongs. */
PMU__INLINE struct dict_header **dict_slot(const struct dict *dict, uint32_t hash, const void *key,
                                           size_t size)
{
	for (size_t i = hash;; i++) {
		struct dict_header **slot = &dict->slots[i & (dict->size - 1)];
		size_t at = 0;

		if (!*slot)
			return slot;
		if ((*slot)->hash != hash || (*slot)->key_size != size)
			continue;
		while (at + 8 < size && key_word(key, at) == key_word(*slot + 1, at))
			at += 8;
		if (at + 8 >= size && key_end(key, size) == key_end(*slot + 1, size))
			return slot;
	}
}

static void dict_place(struct dict *dict, struct dict_header *header)
{
	size_t at = header->hash;

	while (dict->slots[at & (dict->size - 1)])
		at++;
	dict->slots[at & (dict->size - 1)] = header;
}

static __attribute__((noinline)) void dict_grow(struct dict *dict)
{
	struct dict old = *dict;

	dict->size = MAX(8, 2 * old.size);
	dict->slots = allocate(dict->size * sizeof(void *));
	for (size_t i = 0; i < old.size; i++)
		if (old.slots[i])
			dict_place(dict, old.slots[i]);
	free(old.slots);
}

/* Finds an entry. Given its size, adds one if need be, as zeros after the key. A key must have no
 * padding. */
HOT static void *dict_get(struct dict *dict, const void *key, size_t key_size, size_t entry_size)
{
	if (dict->count * 3 >= dict->size * 2)
		dict_grow(dict);
	uint32_t hash = key_hash(key, key_size);
	struct dict_header **slot = dict_slot(dict, hash, key, key_size);

	if (*slot)
		return *slot + 1;
	if (!entry_size)
		return NULL;
	*slot = allocate(sizeof **slot + entry_size);
	**slot = (struct dict_header){ hash, (uint32_t)key_size };
	dict->count++;
	return memcpy(*slot + 1, key, key_size);
}

static size_t dict_key_size(const void *entry)
{
	return ((const struct dict_header *)entry - 1)->key_size;
}

/* A new vector of the entries, in no fixed order. */
static pointers dict_entries(const struct dict *dict)
{
	pointers entries = { 0 };

	for (size_t i = 0; i < dict->size; i++)
		if (dict->slots[i])
			*PUSH(entries) = dict->slots[i] + 1;
	return entries;
}

static struct dict interned;

/* A string's entry ends in the number of times that it has been asked for. */
static char *intern_count(const char *text, int change, size_t *uses)
{
	size_t length = strlen(text);
	char *copy = dict_get(&interned, text, length, length + 1 + sizeof *uses);

	memcpy(uses, copy + length + 1, sizeof *uses);
	*uses += (size_t)change;
	memcpy(copy + length + 1, uses, sizeof *uses);
	return copy;
}

/* The one copy of a string, so that equal strings are equal pointers. */
static const char *intern(const char *text)
{
	return intern_count(text, 1, &(size_t){ 0 });
}

static const char *joined(char *const *words)
{
	const char *line = "";

	for (; *words; words++)
		line = brief("%s%s%s", line, *words, words[1] ? " " : "");
	return intern(line);
}

#define CGROUPS "/sys/fs/cgroup"

/* The directory of a process's cgroup, under version 2. */
static const char *task_cgroup(int pid)
{
	const char *path = file_field(brief("%s/cgroup", proc(pid)), "0::/");

	return intern(*path ? brief(CGROUPS "/%s", path) : CGROUPS);
}

/* NULL for the root. */
static const char *cgroup_parent(const char *directory)
{
	if (!pmu__starts(directory, CGROUPS "/"))
		return NULL;
	return intern(brief("%.*s", (int)(strrchr(directory, '/') - directory), directory));
}

static void dict_remove(struct dict *dict, void *entry)
{
	struct dict_header *header = (struct dict_header *)entry - 1;
	size_t at = header->hash;

	while (dict->slots[at &= dict->size - 1] != header)
		at++;
	dict->slots[at] = NULL;
	dict->count--;
	free(header);
	while ((header = dict->slots[at = (at + 1) & (dict->size - 1)])) {
		dict->slots[at] = NULL;
		dict_place(dict, header);
	}
}

/* Undoes one call of intern. */
static void unintern(const char *text)
{
	size_t uses;
	char *copy = intern_count(text, -1, &uses);

	if (!uses)
		dict_remove(&interned, copy);
}

static void dict_clear(struct dict *dict)
{
	for (size_t i = 0; i < dict->size; i++)
		free(dict->slots[i]);
	free(dict->slots);
	*dict = (struct dict){ 0 };
}

/* ==== 12. Options =======================================================
 * One row for each flag, from which both the parser and --help work. */

typedef VECTOR(const char *) texts;

/* Types that tell OPTION how to read an argument. */
struct tries {
	uint64_t count;
}; /* a whole number that may be 0 */
struct percentage {
	double value;
};
/* Times in ns, which say what a bare number is in. */
struct seconds {
	uint64_t time;
};
struct milliseconds {
	uint64_t time;
};

enum option_kind {
	OPTION_FLAG,
	OPTION_TALLY,
	OPTION_COUNT,
	OPTION_TRIES,
	OPTION_SECONDS,
	OPTION_MILLISECONDS,
	OPTION_PERCENTAGE,
	OPTION_TEXT,
	OPTION_LIST, /* a text to which a second flag adds, after a comma */
	OPTION_SOLE, /* a text that may not be given twice */
	OPTION_TEXTS,
	OPTION_SWITCHED_OFF /* the value is the name of its switch */
};

struct __attribute__((packed)) option {
	const char *words; /* the long name, the argument and the help, each ending in a NUL */
	void *value;
	char letter;
	uint8_t kind;
};

/* The variable's type says how the argument is read. An [ARGUMENT] may be left out, and is then "";
 * an [=ARGUMENT] is never the next word.
 * A row without help is another spelling, or a flag of perf's that could change nothing. */
/* clang-format off */
#define OPTION_KIND(variable) \
	_Generic(variable, bool: OPTION_FLAG, int: OPTION_TALLY, uint64_t: OPTION_COUNT, \
	         struct tries: OPTION_TRIES, struct seconds: OPTION_SECONDS, \
	         struct milliseconds: OPTION_MILLISECONDS, \
	         struct percentage: OPTION_PERCENTAGE, const char *: OPTION_TEXT, texts: OPTION_TEXTS)
#define OPTION_WORDS(name, argument, help) \
	(PMU_WITH_HELP || sizeof help == 1 ? name "\0" argument "\0" help : name "\0" argument "\0 ")
#define OPTION(letter, name, argument, help, variable) \
	{ OPTION_WORDS(name, argument, help), &(variable), letter, OPTION_KIND(variable) }
/* One that is switched off stays out of --help, and is refused by name. */
#define OPTION_AS(kind, with, letter, name, argument, help, variable) \
	{ PMU_WITH_##with ? OPTION_WORDS(name, argument, help) : name "\0[]\0", \
	  PMU_WITH_##with ? (void *)&(variable) : #with, letter, \
	  PMU_WITH_##with ? (kind) : OPTION_SWITCHED_OFF }
#define OPTION_WITH(with, letter, name, argument, help, variable) \
	{ PMU_WITH_##with ? OPTION_WORDS(name, argument, help) : name "\0[]\0", \
	  PMU_WITH_##with ? (void *)&(variable) : #with, letter, \
	  PMU_WITH_##with ? OPTION_KIND(variable) : OPTION_SWITCHED_OFF }
#define LIST_OPTION(letter, name, argument, help, variable) \
	{ OPTION_WORDS(name, argument, help), &(variable), letter, OPTION_LIST }
/* clang-format on */

static bool ignored, verbose;
static const char *ignored_text;
static const char *output_path;
static char **arguments_given;
static texts options_given; /* their long names */

struct subcommand {
	const char *name, *usage, *summary;
	const struct option *options[2]; /* each list ends with a row of zeros */
	int (*run)(char **arguments);    /* NULL if it is switched off */
	const char *with;                /* its switch */
};

static const char *after(const char *word)
{
	return word + strlen(word) + 1;
}

enum measure { MEASURE_COUNT, MEASURE_TIME, MEASURE_SIZE };

/* Reads a number such as 12, 0.5, 5e9 or 20M. In a size, k, M, G and T are powers of 1,024, and may be
 * written as in 64KiB; in a count they are powers of 1,000. */
static bool parse_amount(const char *text, enum measure measure, double *value)
{
	const char *prefixes = "bkmgt";
	bool is_size = measure == MEASURE_SIZE;

	text += strspn(text, " ");
	if (!pmu__decimal(&text, value))
		return false;
	text += strspn(text, " ");
	const char *prefix = *text ? strchr(prefixes, pmu__fold(*text)) : prefixes;

	if (*text && (!prefix || (prefix == prefixes && !is_size) ||
	              (text[1] && pmu__word_index(is_size ? "b i ib" : "i", text + 1) < 0)))
		return false;
	for (; prefix > prefixes; prefix--)
		*value *= is_size || pmu__fold(text[1]) == 'i' ? 1024 : 1000;
	return *value < 1.8e19;
}

/* Reads a time such as 250us, 20ms, 5s, 1m or 2h, in ns. Only a small m is a minute. Any other amount is in
 * `bare_unit`, unless that is 0. */
static bool parse_time(const char *text, uint64_t bare_unit, uint64_t *time)
{
	static const struct {
		char name[4];
		uint64_t length;
	} units[] = { { "ns", 1 },
		      { "us", MICROSECOND },
		      { "ms", MILLISECOND },
		      { "s", SECOND },
		      { "m", 60 * SECOND },
		      { "min", 60 * SECOND },
		      { "h", 3600 * SECOND },
		      { "d", 86400 * SECOND } };
	const char *rest = text + strspn(text, " ");
	uint64_t unit = 0;
	double amount;

	if (!pmu__decimal(&rest, &amount))
		return false;
	rest += strspn(rest, " ");
	EACH_OF (known, units)
		if (pmu__match(known->name, rest) && !equal(rest, "M"))
			unit = known->length;
	if (!unit && parse_amount(text, MEASURE_COUNT, &amount))
		unit = bare_unit;
	amount = amount * (double)unit + 0.5;
	if (!unit || amount >= 1e19)
		return false;
	*time = (uint64_t)amount;
	return true;
}

static bool option_was_given(const char *name)
{
	EACH (given, options_given)
		if (equal(*given, name))
			return true;
	return false;
}

static void option_set(const struct option *option, const char *text)
{
	const char *name = option->words, *rest = text;
	double amount = 0;

	switch ((enum option_kind)option->kind) {
	case OPTION_FLAG:
		*(bool *)option->value = true;
		break;
	case OPTION_TALLY:
		++*(int *)option->value;
		break;
	case OPTION_COUNT:
	case OPTION_TRIES:
		if (!parse_amount(text, MEASURE_COUNT, &amount) ||
		    amount != (double)(uint64_t)amount || amount > 1e15 ||
		    (amount < 1 && option->kind == OPTION_COUNT))
			fail("--%s takes a whole number above 0 (%s), not '%s'", name, after(name),
			     text);
		*(uint64_t *)option->value = (uint64_t)amount;
		break;
	case OPTION_SECONDS:
		if (!parse_time(text, SECOND, option->value))
			fail("--%s takes a number of seconds, or a time such as 250ms or 1m; not "
			     "'%s'",
			     name, text);
		break;
	case OPTION_MILLISECONDS:
		if (!parse_time(text, MILLISECOND, option->value) ||
		    *(uint64_t *)option->value < MILLISECOND)
			fail("--%s takes a number of milliseconds above 0, or a time such as 2s or "
			     "1m; not '%s'",
			     name, text);
		break;
	case OPTION_PERCENTAGE:
		if (!pmu__decimal(&rest, option->value) || *(double *)option->value > 1e9 ||
		    (*rest && !equal(rest, "%")))
			fail("--%s takes a number (%s), not '%s'", name, after(name), text);
		break;
	case OPTION_LIST:
		if (*(const char **)option->value)
			text = text_of("%s,%s", *(const char **)option->value, text);
		/* fall through */
	case OPTION_SOLE:
	case OPTION_TEXT:
		*(const char **)option->value = text;
		break;
	case OPTION_TEXTS:
		*PUSH(*(texts *)option->value) = text;
		break;
	case OPTION_SWITCHED_OFF:
		refuse_switched_off(brief("--%s", name), option->value);
	}
}

static _Noreturn void print_help(const struct subcommand *subcommand)
{
	print("usage: pmu %s %s\n%s\n\n", subcommand->name, subcommand->usage, subcommand->summary);
	EACH_OF (list, subcommand->options) {
		for (const struct option *option = *list; option && option->words; option++) {
			const char *argument = after(option->words);

			if (*after(argument))
				print("  %-4s%-24s %s\n",
				      option->letter ? brief("-%c,", option->letter) : "",
				      brief(pmu__starts(argument, "[=") ? "--%s%s" : "--%s %s",
				            option->words, argument),
				      after(argument));
		}
	}
	flush();
	exit(0);
}

/* By letter, or else by name. */
static const struct option *option_find(const struct subcommand *subcommand, char letter,
                                        const char *name)
{
	if (letter ? letter == 'h' : equal(name, "help"))
		print_help(subcommand);
	EACH_OF (list, subcommand->options)
		for (const struct option *option = *list; option && option->words; option++)
			if (letter ? option->letter == letter : equal(option->words, name))
				return option;
	fail("%s has no option -%c%s; see `pmu %s --help`", subcommand->name, letter ? letter : '-',
	     name, subcommand->name);
}

/* No value is dropped in silence. */
static void option_check_repeat(const struct option *option)
{
	if (option->kind == OPTION_LIST || option->kind == OPTION_TEXTS ||
	    !option_was_given(option->words))
		return;
	if (option->kind == OPTION_SOLE)
		fail("--%s can be given only once", option->words);
	note("--%s is given twice; the last holds", option->words);
}

/* Takes the options at the front, and returns what follows them. */
static char **options_parse(const struct subcommand *subcommand, char **words)
{
	while (*words && **words == '-' && (*words)[1]) {
		const char *at = *words++ + 1;
		bool is_long = *at == '-';

		if (equal(at, "-"))
			break;
		while (*at) {
			size_t length = is_long ? strcspn(at, "=") : 1;
			const struct option *option =
			        is_long ? option_find(subcommand, 0,
			                              brief("%.*s", (int)length - 1, at + 1))
			                : option_find(subcommand, *at, "");
			const char *argument = after(option->words), *value = "";

			at += length;
			if (!*argument && is_long && *at)
				fail("--%s takes no value", option->words);
			if (*argument && *at)
				value = at + is_long;
			else if (*argument && *words &&
			         (*argument != '[' || (**words != '-' && argument[1] != '=')))
				value = *words++;
			else if (*argument && *argument != '[')
				fail("--%s needs a value: %s", option->words, argument);
			if (*argument)
				option_check_repeat(option);
			option_set(option, value);
			*PUSH(options_given) = option->words;
			if (*argument)
				break;
		}
	}
	return words;
}

/* The next item of a comma-separated list, or NULL. */
static const char *next_item(const char **list)
{
	char item[PATH_MAX];

	if (!**list)
		return NULL;
	*list = pmu__word(item, sizeof item, *list, ",");
	return brief("%s", item);
}

/* Checks a list such as "0-3, 8", and returns it without spaces. */
static const char *number_list(const char *text, const char *flag)
{
	char *list = allocate(strlen(text) + 2), *end = list;
	uint64_t low = 1, high = 0;

	for (const char *at = text; *at; at++)
		if (!strchr(", \t\r\n", *at))
			*end++ = *at;
		else if (end > list && end[-1] != ',')
			*end++ = ',';
	for (const char *at = list;
	     pmu__range(&at, 10, &low, &high) && low <= high && high <= INT_MAX;)
		if (!*at)
			return list;
	fail("%s takes numbers such as 1,4-6, not '%s'", flag, text);
}

/* ==== 13. Formulas ======================================================
 * Evaluates numbers, names, + - * /, brackets, min and max. Its caller says what a name is worth. */

enum { FORMULA_LENGTH = 1000, FORMULA_DEPTH = 16 };

struct formula {
	const char *at; /* while a name is asked for, its start; after an error, the place */
	double (*worth)(struct formula *formula, const char *name);
	int room;          /* for more brackets */
	const char *error; /* sticky */
	bool undefined;    /* it has divided by zero */
};

static bool formula_eat(struct formula *formula, char letter)
{
	formula->at += formula->error ? 0 : strspn(formula->at, " \t\r\n");
	bool found = !formula->error && *formula->at == letter;

	formula->at += found && letter;
	return found;
}

static void formula_expect(struct formula *formula, char letter, const char *error)
{
	if (!formula_eat(formula, letter) && !formula->error)
		formula->error = error;
}

/* A name may hold a minus, and anything between two @, which stand for an event's slashes. */
static size_t formula_name_length(const char *at)
{
	size_t length = 0;

	for (bool quoted = false; at[length]; length++) {
		unsigned letter = (uint8_t)at[length];

		quoted ^= letter == '@';
		if (!quoted && (letter | 32) - 'a' >= 26 &&
		    !(length && strchr("0123456789_.-:@", (int)letter)))
			break;
	}
	return length;
}

static double formula_chain(struct formula *formula, bool sum);

static double formula_operand(struct formula *formula)
{
	double sign = formula_eat(formula, '-') ? -1 : 1, value = 0;

	formula_eat(formula, '\0');
	size_t length = formula->error ? 0 : formula_name_length(formula->at);
	const char *name = intern(brief("%.*s", (int)length, formula->at)), *start = formula->at;
	int function = pmu__word_index("min max", name);

	formula->at += function < 0 ? 0 : length;
	if (formula_eat(formula, '(')) {
		if (!formula->room--)
			formula->error = "brackets may nest only 16 deep";
		value = formula_chain(formula, true);
		if (function >= 0) {
			formula_expect(formula, ',', "expected a comma");
			double other = formula_chain(formula, true);
			value = function ? MAX(value, other) : MIN(value, other);
		}
		formula_expect(formula, ')', "expected an operator or a closing bracket");
		formula->room++;
	} else if (length && function < 0) {
		value = formula->worth(formula, name);
		formula->at += formula->error ? 0 : length;
	} else if (!formula->error && (length || !pmu__decimal(&formula->at, &value))) {
		formula->at = start;
		formula->error = "expected an event, a number, a bracket, min(A,B) or max(A,B)";
	}
	return sign * value;
}

/* A sum of products, or a product of operands. */
static double formula_chain(struct formula *formula, bool sum)
{
	double value = sum ? formula_chain(formula, false) : formula_operand(formula);

	for (bool inverse; (inverse = formula_eat(formula, sum ? '-' : '/')) ||
	                   formula_eat(formula, sum ? '+' : '*');) {
		double other = sum ? formula_chain(formula, false) : formula_operand(formula);

		formula->undefined |= !sum && inverse && other == 0;
		value = sum          ? value + (inverse ? -other : other)
		        : !inverse   ? value * other
		        : other != 0 ? value / other
		                     : 0;
	}
	return value;
}

static double formula_value(struct formula *formula)
{
	double value = formula_chain(formula, true);

	formula_expect(formula, '\0', "expected an operator");
	return value;
}

/* ==== 14. Ranges ========================================================
 * A map from addresses in which a new range replaces what it overlaps, as mappings and JIT code
 * do. It is a treap, so that 50,000 mappings in any order cost no more than sorting them. */

struct range {
	uint64_t start, end, base; /* base is the address that the value counts from */
	void *value;
	size_t *holds; /* NULL, or the number of ranges that have this value */
	struct range *sides[2];
	uint32_t priority;
	uint32_t stored; /* the number of the last recording that it was written to */
};

static size_t ranges_alive;

static struct range *range_find(struct range *tree, uint64_t address)
{
	while (tree && (address < tree->start || address >= tree->end))
		tree = tree->sides[address >= tree->end];
	return tree;
}

static struct range *range_new(struct range range)
{
	struct range *copy = reallocate(NULL, 1, sizeof *copy);

	*copy = range;
	ranges_alive++;
	if (range.holds)
		++*range.holds;
	copy->sides[0] = copy->sides[1] = NULL;
	copy->priority =
	        key_hash(&copy, sizeof copy); /* no file may foresee the shape of the tree */
	return copy;
}

static struct range *ranges_join(struct range *low, struct range *high)
{
	if (!low || !high)
		return low ? low : high;
	if (low->priority > high->priority) {
		low->sides[1] = ranges_join(low->sides[1], high);
		return low;
	}
	high->sides[0] = ranges_join(low, high->sides[0]);
	return high;
}

/* Leaves what lies below the address, and returns the rest. */
static struct range *ranges_split(struct range **tree, uint64_t address)
{
	struct range *cut = range_find(*tree, address), *rest = NULL, *high = NULL;
	struct range **low_end = tree, **high_end = &high;

	if (cut && cut->start < address) {
		rest = range_new(*cut);
		rest->start = cut->end = address;
	}
	for (struct range *node = *tree; node;) {
		bool below = node->start < address;
		struct range ***end = below ? &low_end : &high_end;

		**end = node;
		*end = &node->sides[below];
		node = node->sides[below];
	}
	*low_end = *high_end = NULL;
	return ranges_join(rest, high);
}

static void ranges_free(struct range *tree)
{
	if (!tree)
		return;
	ranges_free(tree->sides[0]);
	ranges_free(tree->sides[1]);
	if (tree->holds)
		--*tree->holds;
	free(tree);
	ranges_alive--;
}

static struct range *ranges_copy(const struct range *tree)
{
	struct range *copy = tree ? range_new(*tree) : NULL;

	for (int side = 0; copy && side < 2; side++) {
		copy->sides[side] = ranges_copy(tree->sides[side]);
		copy->priority = tree->priority;
	}
	return copy;
}

/* Returns whether it replaced anything. */
static bool ranges_put(struct range **tree, uint64_t start, uint64_t size, uint64_t base,
                       void *value, size_t *holds)
{
	struct range range = { .start = start,
		               .end = start + MIN(size, ~start),
		               .base = base,
		               .value = value,
		               .holds = holds };

	if (range.end == start)
		return false;
	struct range *covered = ranges_split(tree, start),
	             *high = ranges_split(&covered, range.end);
	bool replaces = covered;

	ranges_free(covered);
	*tree = ranges_join(ranges_join(*tree, range_new(range)), high);
	return replaces;
}

/* ==== 15. Time order ====================================================
 * Merges sequences of records, each in order already. */

struct head {
	uint64_t time;
	size_t source; /* the lower goes first among equals */
};

typedef VECTOR(struct head) heap;

PMU__INLINE bool is_earlier(const struct head *one, const struct head *other)
{
	return one->time != other->time ? one->time < other->time : one->source < other->source;
}

static void heap_add(heap *heads, uint64_t time, size_t source)
{
	struct head head = { time, source };
	size_t at = heads->count;

	for (PUSH(*heads); at && is_earlier(&head, &heads->items[(at - 1) / 2]); at = (at - 1) / 2)
		heads->items[at] = heads->items[(at - 1) / 2];
	heads->items[at] = head;
}

/* Gives the earliest source the time of its next record, or drops it. */
PMU__INLINE void heap_advance(heap *heads, bool more, uint64_t time)
{
	struct head *items = heads->items;
	struct head head = more ? (struct head){ time, items->source } : items[--heads->count];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < heads->count; at = child) {
		child += child + 1 < heads->count && is_earlier(&items[child + 1], &items[child]);
		if (!is_earlier(&items[child], &head))
			break;
		items[at] = items[child];
	}
	items[at] = head;
}

/* ######## BINARIES #################################################### */

/* ==== 16. Demangling ====================================================
 * What the demanglers of C++ and Rust share. They show a name as `c++filt -p` does, or refuse it.
 *
 * Names come from files that anyone may have written, so each is limited to 256 levels of nesting,
 * 1,280 nodes, 256 substitutions and 100,000 steps, and its lengths to 2^24. A failure is sticky
 * and empties the input: every loop then ends by itself, and only demangle() has to check. */

enum {
	DEMANGLE_DEPTH = 256,
	DEMANGLE_NODES = 1280,
	DEMANGLE_SUBSTITUTIONS = 256,
	DEMANGLE_STEPS = 100000,
	DEMANGLE_NUMBER = 1 << 24,
};

#define DEMANGLE_HEXADECIMAL "0123456789abcdef"

static struct demangler {
	const char *at;
	char *out;
	size_t used, size;
	unsigned depth, steps;
	char last; /* the latest character written, even if it was taken back */
	bool failed;
	bool muted; /* the input is read, but nothing is written */
} demangler;

static void demangle_fail(void)
{
	demangler.failed = true;
	demangler.at = "";
}

static void demangle_require(bool condition)
{
	if (!condition)
		demangle_fail();
}

/* Takes a step, one level down. The caller comes back up by lowering the depth. */
static bool demangle_enter(void)
{
	demangle_require(++demangler.steps <= DEMANGLE_STEPS && demangler.depth < DEMANGLE_DEPTH);
	demangler.depth += !demangler.failed;
	return !demangler.failed;
}

static bool demangle_eat(char letter)
{
	if (*demangler.at != letter)
		return false;
	demangler.at++;
	return true;
}

static bool demangle_eat_word(const char *word)
{
	if (!pmu__starts(demangler.at, word))
		return false;
	demangler.at += strlen(word);
	return true;
}

static void demangle_expect(char letter)
{
	demangle_require(demangle_eat(letter));
}

/* Whether a list that ends in E has another item. */
static bool demangle_more(void)
{
	return !demangler.failed && !demangle_eat('E');
}

/* Whether the next character is one of some, or the input is at its end. */
static bool demangle_sees(const char *letters)
{
	return strchr(letters, *demangler.at) != NULL;
}

/* The value of the next character among 0-9, a-z and A-Z, or 62. */
static unsigned demangle_digit(void)
{
	unsigned letter = (unsigned char)*demangler.at;

	if (letter - '0' < 10)
		return letter - '0';
	if (letter - 'a' < 26)
		return letter - 'a' + 10;
	return letter - 'A' < 26 ? letter - 'A' + 36 : 62;
}

static bool demangle_sees_digit(void)
{
	return demangle_digit() < 10;
}

/* Zero if there are no digits. */
static unsigned demangle_decimal(void)
{
	unsigned value = 0;

	while (demangle_sees_digit()) {
		value = value * 10 + (unsigned)(*demangler.at++ - '0');
		demangle_require(value < DEMANGLE_NUMBER);
	}
	return value;
}

/* Passes over some characters, and returns the first. */
static const char *demangle_take(size_t length)
{
	const char *text = demangler.at;

	if (strnlen(text, length) == length)
		demangler.at += length;
	else
		demangle_fail();
	return text;
}

/* A table is rows of a code, a space and a meaning, each ended by a zero. Takes the first code that
 * the input starts with, and returns its meaning; or NULL. */
static const char *demangle_look_up(const char *row)
{
	for (; *row; row += strlen(row) + 1) {
		size_t length = 0;

		while (row[length] != ' ' && row[length] == demangler.at[length])
			length++;
		if (row[length] == ' ') {
			demangler.at += length;
			return row + length + 1;
		}
	}
	return NULL;
}

static void demangle_put(char letter)
{
	if (demangler.muted)
		return;
	demangle_require(demangler.used + 1 < demangler.size);
	if (!demangler.failed)
		demangler.out[demangler.used++] = demangler.last = letter;
}

static void demangle_write(const char *text, size_t length)
{
	while (length-- && !demangler.failed && !demangler.muted)
		demangle_put(*text++);
}

static void demangle_print(const char *text)
{
	demangle_write(text, strlen(text));
}

static void demangle_print_number(uint64_t value)
{
	char digits[24], *end = digits + sizeof digits, *first = format_digits(end, value, 10, 1);

	demangle_write(first, (size_t)(end - first));
}

/* ==== 17. The graph of a C++ name =======================================
 * Its nodes, and how they are printed. A type is written around what it declares, as in
 * `int (*name)[3]`, so it is printed in two halves.
 *
 * Most nodes are printed by a pattern. In it, $1 to $3 are the children, @1 to @3 the same as
 * operands, which may need parentheses, and $n is the number. $< and $> are angle brackets, which
 * keep their distance from another of their kind. */

enum cxx_kind {
	CXX_PLAIN,
	/* Operands that need no parentheses */
	CXX_TEXT,  /* `number` characters, and no pattern */
	CXX_SCOPE, /* scope, name */
	CXX_ATOM,
	/* Types that are written around their second child */
	CXX_REFERENCE,
	CXX_RVALUE_REFERENCE,
	CXX_POINTER,
	CXX_MEMBER_POINTER,
	CXX_SUFFIX,
	CXX_QUALIFIED,
	CXX_ARRAY,
	CXX_FUNCTION, /* parameters, result, qualifiers */
	/* The rest */
	CXX_LIST,      /* item, rest; the last node has neither */
	CXX_TEMPLATE,  /* name, arguments */
	CXX_PARAMETER, /* of a template, numbered from 1 */
	CXX_EXPANSION,
	CXX_PACK_SIZE,
	CXX_LAMBDA,
	CXX_STRUCTOR,   /* a constructor or destructor */
	CXX_CONVERSION, /* type, nothing, template arguments */
	CXX_LOCAL,      /* function, name */
	CXX_METHOD,     /* name, qualifiers; the number is 1 inside a default argument */
	CXX_ENCODING,   /* name, function type, template arguments */
};

struct cxx_node {
	enum cxx_kind kind;
	unsigned number;
	const char *text;
	struct cxx_node *child[3];
};

/* The template arguments that parameters stand for. They are looked up only when printed, since a
 * substitution can carry a parameter from one function into another. */
struct cxx_frame {
	struct cxx_node *arguments;
	const struct cxx_frame *outer;
};

static struct cxx_state {
	unsigned nodes, substitutions, pack_index;
	bool in_conversion, in_lambda;
	bool after_dimension;        /* the next dimension of an array needs no space */
	bool old_scopes;             /* the scope after sr is a type, as older compilers have it */
	struct cxx_node *class_name; /* what a constructor would be called */
	const struct cxx_frame *frame;
} cxx_state;

static struct cxx_node cxx_nodes[DEMANGLE_NODES], *cxx_substitutions[DEMANGLE_SUBSTITUTIONS];

/* When the nodes run out, the last is handed out again. That can make cycles, so whatever follows
 * children in a loop stops at a failure. */
static struct cxx_node *cxx_node(enum cxx_kind kind, const char *text, struct cxx_node *first,
                                 struct cxx_node *second)
{
	struct cxx_node *node = &cxx_nodes[cxx_state.nodes];

	if (cxx_state.nodes + 1 < DEMANGLE_NODES)
		cxx_state.nodes++;
	else
		demangle_fail();
	*node = (struct cxx_node){ kind, 0, text, { first, second } };
	return node;
}

static struct cxx_node *cxx_wrap(const char *pattern, struct cxx_node *child)
{
	return cxx_node(CXX_PLAIN, pattern, child, NULL);
}

static struct cxx_node *cxx_text(const char *text, size_t length)
{
	struct cxx_node *node = cxx_node(CXX_TEXT, text, NULL, NULL);

	node->number = (unsigned)length;
	return node;
}

/* Fails, with a node that spares the caller a check. */
static struct cxx_node *cxx_refuse(void)
{
	demangle_fail();
	return cxx_wrap("", NULL);
}

static struct cxx_node *cxx_scope(struct cxx_node *scope, struct cxx_node *name)
{
	return scope ? cxx_node(CXX_SCOPE, "$1::$2", scope, name) : name;
}

static struct cxx_node *cxx_remember(struct cxx_node *node)
{
	if (cxx_state.substitutions < DEMANGLE_SUBSTITUTIONS)
		cxx_substitutions[cxx_state.substitutions++] = node;
	else
		demangle_fail();
	return node;
}

static void cxx_print(const struct cxx_node *node);

/* The nth item of a list, or NULL. */
static const struct cxx_node *cxx_item(const struct cxx_node *list, unsigned n)
{
	for (; n && list->child[0]; n--)
		list = list->child[1];
	return list->child[0];
}

/* What a template parameter stands for, which may be a whole pack; or NULL. */
static const struct cxx_node *cxx_argument_of(const struct cxx_node *parameter)
{
	if (!cxx_state.frame || cxx_state.in_lambda)
		return NULL;
	return cxx_item(cxx_state.frame->arguments, parameter->number - 1);
}

/* Replaces a template parameter by its argument, and moves to the frame in which that was written.
 * The caller restores the frame. Those of a lambda stay, to be shown as `auto`. */
static const struct cxx_node *cxx_resolve(const struct cxx_node *node)
{
	while (node->kind == CXX_PARAMETER && !cxx_state.in_lambda) {
		const struct cxx_node *argument = cxx_argument_of(node);

		if (argument && argument->kind == CXX_LIST)
			argument = cxx_item(argument, cxx_state.pack_index);
		if (!argument) {
			demangle_fail();
			break;
		}
		node = argument;
		cxx_state.frame = cxx_state.frame->outer;
	}
	return node;
}

/* The length of the first pack that a node mentions, or -1. */
static int cxx_pack_length(const struct cxx_node *node)
{
	int length = -1;

	if (!node || node->kind == CXX_EXPANSION || node->kind == CXX_LAMBDA || !demangle_enter())
		return -1;
	if (node->kind == CXX_PARAMETER) {
		const struct cxx_node *pack = cxx_argument_of(node);

		for (; pack && pack->kind == CXX_LIST; pack = pack->child[1])
			length++;
	}
	for (int i = 0; i < 3 && length < 0; i++)
		length = cxx_pack_length(node->child[i]);
	demangler.depth--;
	return length;
}

static void cxx_print_pattern(const struct cxx_node *node)
{
	for (const char *at = node->text; *at; at++) {
		char mark = *at;

		if (mark != '$' && mark != '@') {
			demangle_put(mark);
		} else if (*++at == 'n') {
			demangle_print_number(node->number);
		} else if (*at == '<' || *at == '>') {
			if (demangler.last == *at)
				demangle_put(' ');
			demangle_put(*at);
		} else {
			const struct cxx_node *child = node->child[*at - '1'];
			bool bare =
			        mark == '$' || (child->kind >= CXX_TEXT && child->kind <= CXX_ATOM);

			demangle_print(bare ? "" : "(");
			cxx_print(child);
			demangle_print(bare ? "" : ")");
		}
	}
}

/* Empty packs at the end take their commas with them. */
static void cxx_print_list(const struct cxx_node *list)
{
	size_t end = demangler.used;

	for (const char *comma = ""; list->child[0] && !demangler.failed; comma = ", ") {
		demangle_print(comma);
		size_t start = demangler.used;
		cxx_print(list->child[0]);
		if (demangler.used > start)
			end = demangler.used;
		list = list->child[1];
	}
	demangler.used = end;
}

static void cxx_print_expansion(const struct cxx_node *node)
{
	int length = cxx_pack_length(node->child[0]);
	unsigned outer_index = cxx_state.pack_index;

	if (node->kind == CXX_PACK_SIZE) {
		demangle_print_number(length < 0 ? 0 : (unsigned)length);
		return;
	}
	if (length < 0)
		cxx_print_pattern(node);
	for (int i = 0; i < length; i++) {
		cxx_state.pack_index = (unsigned)i;
		demangle_print(i ? ", " : "");
		cxx_print(node->child[0]);
	}
	cxx_state.pack_index = outer_index;
}

static bool cxx_print_half(const struct cxx_node *node, bool right);

/* The kind of a type, whatever its qualifiers and through template parameters. */
static enum cxx_kind cxx_kind_of(const struct cxx_node *type)
{
	const struct cxx_frame *frame = cxx_state.frame;

	type = cxx_resolve(type);
	while (type->kind == CXX_QUALIFIED && demangle_enter()) {
		demangler.depth--;
		type = cxx_resolve(type->child[1]);
	}
	cxx_state.frame = frame;
	return type->kind;
}

/* The left half of a modifier, after that of its target. */
static void cxx_print_modifier(const struct cxx_node *node, enum cxx_kind target, bool is_open)
{
	bool is_member = node->kind == CXX_MEMBER_POINTER;
	size_t start = demangler.used;

	if (target == CXX_ARRAY || target == CXX_FUNCTION) {
		bool touches = is_open && target == CXX_FUNCTION && !is_member &&
		               (demangler.last == '*' || demangler.last == '(');

		demangle_print(touches || demangler.last == ' ' ? "(" : " (");
	} else if (is_member) {
		demangle_put(' ');
	}
	cxx_print_pattern(node);
	/* `const T` is const only once, though T be const. */
	size_t length = demangler.used - start;
	if (node->kind == CXX_QUALIFIED && length <= start &&
	    !memcmp(demangler.out + start - length, demangler.out + start, length))
		demangler.used = start;
}

/* For a left half, returns whether there is a right half. */
static bool cxx_print_type(const struct cxx_node *node, bool right)
{
	const struct cxx_node *target = node->child[1];

	/* A reference to a reference is one reference, and && only if both are. */
	while (node->kind <= CXX_RVALUE_REFERENCE) {
		target = cxx_resolve(target);
		if (target->kind != CXX_REFERENCE && target->kind != CXX_RVALUE_REFERENCE)
			break;
		node = node->kind == CXX_REFERENCE ? node : target;
		target = target->child[1];
	}
	enum cxx_kind kind = target && node->kind < CXX_QUALIFIED ? cxx_kind_of(target) : CXX_PLAIN;
	if (right) {
		if (kind == CXX_ARRAY || kind == CXX_FUNCTION)
			demangle_put(')');
		if (node->kind == CXX_ARRAY && !cxx_state.after_dimension)
			demangle_put(' ');
		if (node->kind >= CXX_ARRAY)
			cxx_print_pattern(node);
		if (node->kind != CXX_QUALIFIED)
			cxx_state.after_dimension = node->kind == CXX_ARRAY;
		return cxx_print_half(target, true);
	}
	bool is_open = cxx_print_half(target, false);
	if (node->kind < CXX_ARRAY)
		cxx_print_modifier(node, kind, is_open);
	else if (node->kind == CXX_FUNCTION && target && !is_open)
		demangle_put(' ');
	return is_open || node->kind >= CXX_ARRAY;
}

/* Anything that is all left half. */
static void cxx_print_whole(const struct cxx_node *node)
{
	const struct cxx_frame *outer = cxx_state.frame, own = { node->child[2], outer };
	bool in_lambda = cxx_state.in_lambda;

	if (node->child[2] && (node->kind == CXX_ENCODING || node->kind == CXX_CONVERSION))
		cxx_state.frame = &own;
	if (node->kind == CXX_TEXT) {
		demangle_write(node->text, node->number);
	} else if (node->kind == CXX_LIST) {
		cxx_print_list(node);
	} else if (node->kind == CXX_EXPANSION || node->kind == CXX_PACK_SIZE) {
		cxx_print_expansion(node);
	} else if (node->kind == CXX_ENCODING) {
		const struct cxx_frame *inner = cxx_state.frame;

		cxx_print_half(node->child[1], false);
		cxx_state.frame = outer;
		cxx_print(node->child[0]);
		cxx_state.frame = inner;
		cxx_print_half(node->child[1], true);
	} else {
		cxx_state.in_lambda = in_lambda || node->kind == CXX_LAMBDA;
		cxx_print_pattern(node);
		cxx_state.in_lambda = in_lambda;
	}
	cxx_state.frame = outer;
}

static bool cxx_print_half(const struct cxx_node *node, bool right)
{
	const struct cxx_frame *frame = cxx_state.frame;
	bool has_right = false;

	if (!node || !demangle_enter())
		return false;
	node = cxx_resolve(node);
	if (node->kind >= CXX_REFERENCE && node->kind <= CXX_FUNCTION)
		has_right = cxx_print_type(node, right);
	else if (!right)
		cxx_print_whole(node);
	cxx_state.frame = frame;
	demangler.depth--;
	return has_right;
}

static void cxx_print(const struct cxx_node *node)
{
	if (cxx_print_half(node, false)) {
		cxx_state.after_dimension = false;
		cxx_print_half(node, true);
	}
}

/* ==== 18. Reading C++ names =============================================
 * The mangling of the Itanium C++ ABI, read into a graph. */

/* Rules are rows of a code, its operands (see cxx_operand) and a pattern. */
static const char cxx_special_rules[] =
        "TV t vtable for $1\0TT t VTT for $1\0TI t typeinfo for $1\0TS t typeinfo name for $1\0"
        "Th of non-virtual thunk to $1\0Tv oof virtual thunk to $1\0"
        "Tc ccf covariant return thunk to $1\0TC tot construction vtable for $2-in-$1\0"
        "TH n TLS init function for $1\0TW n TLS wrapper function for $1\0"
        "TA a template parameter object for $1\0GV n guard variable for $1\0"
        "GTt f transaction clone for $1\0GTn f non-transaction clone for $1\0";

static const char cxx_qualifier_rules[] =
        "K q $1 const\0V q $1 volatile\0r q $1 restrict\0Do q $1 noexcept\0"
        "DO eEq $2 noexcept($1)\0";

static const char cxx_builtin_rules[] =
        "v  void\0i  int\0c  char\0b  bool\0m  unsigned long\0j  unsigned int\0l  long\0"
        "h  unsigned char\0a  signed char\0s  short\0t  unsigned short\0x  long long\0"
        "y  unsigned long long\0n  __int128\0o  unsigned __int128\0w  wchar_t\0f  float\0"
        "d  double\0e  long double\0g  __float128\0z  ...\0Dn  decltype(nullptr)\0Da  auto\0"
        "Dc  decltype(auto)\0Du  char8_t\0Ds  char16_t\0Di  char32_t\0Dh  half\0"
        "Dd  decimal64\0De  decimal128\0Df  decimal32\0DF16b  std::bfloat16_t\0DF v_ _Float$1\0";

static const char cxx_modifier_rules[] =
        "R -t &\0O -t &&\0P -t *\0M tt $1::*\0A dt [$1]\0C -t  _Complex\0G -t  _Imaginary\0"
        "U ut  $1\0Dv dt  __vector($1)\0";

static const char cxx_type_rules[] = "DT eE decltype ($1)\0Dt eE decltype ($1)\0u s $1\0";

static const char cxx_atom_rules[] = "fpT  this\0fp # {parm#$n}\0il l {$1}\0tl tl $1{$2}\0";

static const char cxx_expression_rules[] =
        "gt ee (@1>@2)\0ix ee @1[$2]\0qu eee @1?@2 : @3\0dt ee @1.@2\0st t sizeof ($1)\0"
        "sz e sizeof @1\0az e alignof @1\0sc te static_cast<$1>($2)\0"
        "dc te dynamic_cast<$1>($2)\0cc te const_cast<$1>($2)\0rc te reinterpret_cast<$1>($2)\0"
        "pp_ e ++@1\0mm_ e --@1\0pp e @1++\0mm e @1--\0ds ee @1.*@2\0gs e ::$1\0tw e throw @1\0"
        "nw_ tE new $1\0dl e delete @1\0da e delete[] @1\0";

/* The code, the number of operands (0 if an expression has a form of its own), and the symbol. */
static const char cxx_operators[] =
        "nw 0 new\0na 0 new[]\0dl 0 delete\0da 0 delete[]\0aw 0 co_await\0cl 0()\0ix 0[]\0"
        "pp 0++\0mm 0--\0ps 1+\0ng 1-\0ad 1&\0de 1*\0co 1~\0nt 1!\0pl 2+\0mi 2-\0ml 2*\0dv 2/\0"
        "rm 2%\0an 2&\0or 2|\0eo 2^\0aS 2=\0pL 2+=\0mI 2-=\0mL 2*=\0dV 2/=\0rM 2%=\0aN 2&=\0"
        "oR 2|=\0eO 2^=\0ls 2<<\0rs 2>>\0lS 2<<=\0rS 2>>=\0eq 2==\0ne 2!=\0lt 2<\0gt 2>\0le 2<=\0"
        "ge 2>=\0ss 2<=>\0aa 2&&\0oo 2||\0cm 2,\0pm 2->*\0pt 2->\0";

/* The code, the name of the class, and the pattern. */
static const char cxx_abbreviations[] =
        "a allocator std::$1\0b basic_string std::$1\0"
        "s basic_string std::$1<char, std::char_traits<char>, std::allocator<char> >\0"
        "i basic_istream std::$1<char, std::char_traits<char> >\0"
        "o basic_ostream std::$1<char, std::char_traits<char> >\0"
        "d basic_iostream std::$1<char, std::char_traits<char> >\0";

static const char cxx_literals[] =
        "b0E false\0b1E true\0DnE decltype(nullptr)\0i $2\0j $2u\0l $2l\0m $2ul\0x $2ll\0y $2ull\0";

static struct cxx_node *cxx_type(void);
static struct cxx_node *cxx_expression(void);
static struct cxx_node *cxx_argument(void);
static struct cxx_node *cxx_name(void);
static struct cxx_node *cxx_encoding(void);
static struct cxx_node *cxx_rule(const char *rules);

/* _ is the first, 0_ the second, and so on. */
static unsigned cxx_ordinal(void)
{
	unsigned ordinal = demangle_sees_digit() ? demangle_decimal() + 2 : 1;

	demangle_expect('_');
	return ordinal;
}

static struct cxx_node *cxx_numbered(enum cxx_kind kind, const char *pattern,
                                     struct cxx_node *child)
{
	struct cxx_node *node = cxx_node(kind, pattern, child, NULL);

	node->number = cxx_ordinal();
	return node;
}

/* The digits of a number, which are shown as they are. */
static struct cxx_node *cxx_value(void)
{
	size_t length = strspn(demangler.at, DEMANGLE_HEXADECIMAL);

	demangle_require(length > 0 && length < DEMANGLE_NUMBER);
	return cxx_text(demangle_take(length), length);
}

/* Tells apart things of the same name in one function, and is not shown. */
static void cxx_discriminator(void)
{
	if (!demangle_eat('_'))
		return;
	bool is_long = demangle_eat('_');
	if (demangle_decimal() >= 10 && is_long)
		demangle_expect('_');
}

/* Reads items up to an E, which it leaves, or to what else may end parameters. */
static struct cxx_node *cxx_list(struct cxx_node *(*item)(void))
{
	struct cxx_node *list = cxx_node(CXX_LIST, NULL, NULL, NULL), *end = list;

	while (!demangle_sees("E.") && !(demangle_sees("RO") && demangler.at[1] == 'E')) {
		end->child[0] = item();
		struct cxx_node *next = cxx_node(CXX_LIST, NULL, NULL, NULL);
		end->child[1] = next;
		end = next;
	}
	return list;
}

static struct cxx_node *cxx_closed_list(struct cxx_node *(*item)(void))
{
	struct cxx_node *list = cxx_list(item);

	demangle_expect('E');
	return list;
}

static struct cxx_node *cxx_parameters(void)
{
	bool none = demangle_eat('v');
	struct cxx_node *list = cxx_list(cxx_type);

	demangle_require(none == !list->child[0]);
	return list;
}

static struct cxx_node *cxx_source_name(void)
{
	unsigned length = demangle_decimal();
	const char *text = demangle_take(length);

	demangle_require(length > 0);
	if (pmu__starts(text, "_GLOBAL__N"))
		length = (unsigned)strlen(text = "(anonymous namespace)");
	return cxx_state.class_name = cxx_text(text, length);
}

/* The last part of a name, without its scopes. */
static struct cxx_node *cxx_innermost(struct cxx_node *name)
{
	while (!demangler.failed && (name->kind == CXX_SCOPE || name->kind == CXX_LOCAL))
		name = name->child[1];
	return name;
}

/* Gives a name the template arguments that follow it, if any do. */
static struct cxx_node *cxx_template(struct cxx_node *name)
{
	struct cxx_node *class_name = cxx_state.class_name;
	bool in_conversion = cxx_state.in_conversion;

	if (!demangle_eat('I'))
		return name;
	demangle_require(name->kind != CXX_TEMPLATE);
	cxx_state.in_conversion = false;
	struct cxx_node *arguments = cxx_closed_list(cxx_argument), *last = cxx_innermost(name);
	cxx_state.in_conversion = in_conversion;
	cxx_state.class_name = class_name;
	if (last->kind == CXX_CONVERSION)
		last->child[2] = arguments;
	return cxx_node(CXX_TEMPLATE, "$1$<$2$>", name, arguments);
}

static struct cxx_node *cxx_operator_name(void)
{
	if (demangle_eat_word("cv")) {
		cxx_state.in_conversion = true;
		struct cxx_node *type = cxx_type();
		cxx_state.in_conversion = false;
		return cxx_node(CXX_CONVERSION, "operator $1", type, NULL);
	}
	if (demangle_eat_word("li"))
		return cxx_wrap("operator\"\" $1", cxx_source_name());
	const char *row = demangle_look_up(cxx_operators);
	return row ? cxx_wrap("operator$1", cxx_wrap(row + 1, NULL)) : cxx_refuse();
}

static struct cxx_node *cxx_structor(void)
{
	bool destroys = *demangler.at == 'D';

	demangle_take(1);
	bool inherited = demangle_eat('I');
	demangle_require(demangle_digit() <= 5 && cxx_state.class_name);
	demangle_take(1);
	if (inherited)
		cxx_type();
	return cxx_node(CXX_STRUCTOR, destroys ? "~$1" : "$1", cxx_state.class_name, NULL);
}

static struct cxx_node *cxx_unqualified_name(void)
{
	struct cxx_node *name;

	if (demangle_sees_digit()) {
		name = cxx_source_name();
	} else if (demangle_eat('L')) {
		name = cxx_source_name();
		cxx_discriminator();
	} else if (demangle_eat_word("Ul")) {
		name = cxx_parameters();
		demangle_expect('E');
		name = cxx_numbered(CXX_LAMBDA, "{lambda($1)#$n}", name);
	} else if (demangle_eat_word("Ut")) {
		name = cxx_remember(cxx_numbered(CXX_PLAIN, "{unnamed type#$n}", NULL));
	} else if (demangle_eat_word("DC")) {
		name = cxx_wrap("[$1]", cxx_closed_list(cxx_source_name));
	} else if (demangle_sees("CD")) {
		name = cxx_structor();
	} else {
		demangle_eat_word("on");
		name = cxx_operator_name();
	}
	struct cxx_node *class_name = cxx_state.class_name;
	while (demangle_eat('B')) {
		bool has_no_result = name->kind == CXX_STRUCTOR || name->kind == CXX_CONVERSION;

		name = cxx_node(has_no_result ? CXX_STRUCTOR : CXX_PLAIN, "$1[abi:$2]", name,
		                cxx_source_name());
	}
	cxx_state.class_name = class_name;
	return name;
}

/* What follows an S. */
static struct cxx_node *cxx_substitution(void)
{
	const char *row = demangle_look_up(cxx_abbreviations);
	unsigned index = 0;

	if (row) {
		size_t length = strcspn(row, " ");

		cxx_state.class_name = cxx_text(row, length);
		return cxx_wrap(row + length + 1, cxx_state.class_name);
	}
	if (demangle_eat('t'))
		return cxx_wrap("std", NULL);
	bool is_first = *demangler.at == '_';
	for (unsigned digit; (digit = demangle_digit()) < 62; demangler.at++) {
		if (index >= DEMANGLE_SUBSTITUTIONS || (digit >= 10 && digit < 36))
			break;
		index = index * 36 + (digit < 10 ? digit : digit - 26);
	}
	index += !is_first;
	demangle_expect('_');
	return index < cxx_state.substitutions ? cxx_substitutions[index] : cxx_refuse();
}

static struct cxx_node *cxx_template_parameter(void)
{
	return cxx_numbered(CXX_PARAMETER, "auto:$n", NULL);
}

/* The parts of a name up to an E. All but the whole may become substitutions. */
static struct cxx_node *cxx_nested_name(bool remembers)
{
	struct cxx_node *name = NULL;

	if (demangle_eat('S'))
		name = cxx_substitution();
	do {
		if (name && *demangler.at == 'I')
			name = cxx_template(name);
		else if (!name && demangle_eat('T'))
			name = cxx_template_parameter();
		else
			name = cxx_scope(name, cxx_unqualified_name());
		if (remembers && *demangler.at != 'E')
			cxx_remember(name);
		/* Marks a variable whose initializer holds a lambda. */
		demangle_eat('M');
	} while (demangle_more());
	return name;
}

static struct cxx_node *cxx_reference_qualifier(struct cxx_node *qualifiers)
{
	if (demangle_eat('R'))
		return cxx_wrap("$1 &", qualifiers);
	return demangle_eat('O') ? cxx_wrap("$1 &&", qualifiers) : qualifiers;
}

/* What follows a Z. The qualifiers of a method move to the outside of the whole name. */
static struct cxx_node *cxx_local_name(void)
{
	struct cxx_node *scope = cxx_encoding();

	if (scope->kind == CXX_ENCODING)
		scope->child[1]->child[1] = NULL; /* the result is not shown */
	demangle_expect('E');
	bool in_default = demangle_eat('d');
	if (in_default)
		scope = cxx_numbered(CXX_PLAIN, "$1::{default arg#$n}", scope);
	struct cxx_node *name = demangle_eat('s') ? cxx_wrap("string literal", NULL) : cxx_name();
	cxx_discriminator();
	if (name->kind != CXX_METHOD)
		return cxx_node(CXX_LOCAL, "$1::$2", scope, name);
	name->child[0] = cxx_node(CXX_LOCAL, "$1::$2", scope, name->child[0]);
	name->number = in_default;
	return name;
}

static struct cxx_node *cxx_any_name(void)
{
	if (demangle_eat('Z'))
		return cxx_local_name();
	if (demangle_eat('N')) {
		struct cxx_node *qualifiers =
		        cxx_reference_qualifier(cxx_rule(cxx_qualifier_rules));
		struct cxx_node *name = cxx_nested_name(true);

		return qualifiers ? cxx_node(CXX_METHOD, "$1$2", name, qualifiers) : name;
	}
	struct cxx_node *scope = demangle_eat_word("St") ? cxx_wrap("std", NULL) : NULL;
	if (!scope && demangle_eat('S'))
		return cxx_template(cxx_substitution());
	struct cxx_node *name = cxx_scope(scope, cxx_unqualified_name());
	return *demangler.at == 'I' ? cxx_template(cxx_remember(name)) : name;
}

/* Every cycle of calls passes through here. */
static struct cxx_node *cxx_descend(struct cxx_node *(*read)(void))
{
	if (!demangle_enter())
		return cxx_refuse();
	struct cxx_node *node = read();
	demangler.depth--;
	return node;
}

static struct cxx_node *cxx_name(void)
{
	return cxx_descend(cxx_any_name);
}

static struct cxx_node *cxx_function(struct cxx_node *result, struct cxx_node *qualifiers)
{
	struct cxx_node *function = cxx_node(CXX_FUNCTION, "($1)$3", cxx_parameters(), result);

	function->child[2] = cxx_reference_qualifier(qualifiers);
	return function;
}

static struct cxx_node *cxx_encoding(void)
{
	struct cxx_node *name = cxx_rule(cxx_special_rules);
	struct cxx_node *qualifiers = NULL, *arguments = NULL, *result = NULL;

	if (name)
		return name;
	name = cxx_name();
	if (demangle_sees("E"))
		return name;
	if (name->kind == CXX_METHOD) {
		qualifiers = name->child[1];
		name = name->child[0];
	}
	struct cxx_node *last = cxx_innermost(name);
	if (last->kind == CXX_TEMPLATE) {
		arguments = last->child[1];
		last = cxx_innermost(last->child[0]);
		if (last->kind != CXX_STRUCTOR && last->kind != CXX_CONVERSION)
			result = cxx_type();
	}
	struct cxx_node *encoding =
	        cxx_node(CXX_ENCODING, NULL, name, cxx_function(result, qualifiers));
	encoding->child[2] = arguments;
	return encoding;
}

/* A pointer, an array or the like; or NULL. */
static struct cxx_node *cxx_modified_type(void)
{
	const char *code = demangler.at;
	struct cxx_node *type = cxx_rule(cxx_modifier_rules);

	if (type)
		type->kind = *code == 'R'   ? CXX_REFERENCE
		             : *code == 'O' ? CXX_RVALUE_REFERENCE
		             : *code == 'P' ? CXX_POINTER
		             : *code == 'M' ? CXX_MEMBER_POINTER
		             : *code == 'A' ? CXX_ARRAY
		                            : CXX_SUFFIX;
	return type;
}

static struct cxx_node *cxx_any_type(void)
{
	struct cxx_node *type = cxx_rule(cxx_builtin_rules);

	if (type)
		return type;
	struct cxx_node *qualifiers = cxx_rule(cxx_qualifier_rules);
	if (demangle_eat('F')) {
		demangle_eat('Y');
		type = cxx_function(cxx_type(), qualifiers);
		demangle_expect('E');
	} else if (qualifiers) {
		type = cxx_node(CXX_QUALIFIED, "$1", qualifiers, cxx_type());
	} else if (demangle_eat('T')) {
		type = cxx_template_parameter();
		/* In `operator T<int>`, the arguments are the operator's. */
		if (*demangler.at == 'I' && !cxx_state.in_conversion)
			type = cxx_template(cxx_remember(type));
	} else if (demangle_eat_word("Dp")) {
		type = cxx_node(CXX_EXPANSION, "@1...", cxx_type(), NULL);
	} else if (*demangler.at == 'S' && demangler.at[1] != 't') {
		demangler.at++;
		type = cxx_substitution();
		if (*demangler.at != 'I')
			return type;
		type = cxx_template(type);
	} else {
		type = cxx_modified_type();
		type = type ? type : cxx_rule(cxx_type_rules);
		type = type ? type : cxx_name();
	}
	return cxx_remember(type);
}

static struct cxx_node *cxx_type(void)
{
	return cxx_descend(cxx_any_type);
}

/* What follows an L. */
static struct cxx_node *cxx_literal(void)
{
	struct cxx_node *literal, *type = NULL;

	if (demangle_eat_word("_Z") || demangle_eat('Z')) {
		literal = cxx_encoding();
	} else {
		const char *pattern = demangle_look_up(cxx_literals);

		if (pattern && *pattern != '$')
			return cxx_wrap(pattern, NULL);
		if (!pattern) {
			pattern = demangle_sees("fdeg") ? "($1)[$2]" : "($1)$2";
			type = cxx_type();
		}
		literal = demangle_eat('n') ? cxx_wrap("-$1", cxx_value()) : cxx_value();
		literal = cxx_node(CXX_PLAIN, pattern, type, literal);
	}
	demangle_expect('E');
	return literal;
}

/* What follows an sr: a name in a scope that depends on a template. */
static struct cxx_node *cxx_dependent_name(void)
{
	bool is_path = demangle_sees_digit() && !cxx_state.old_scopes;
	struct cxx_node *scope = is_path ? cxx_nested_name(false) : cxx_type();

	return cxx_template(cxx_scope(scope, cxx_unqualified_name()));
}

static struct cxx_node *cxx_operation(void)
{
	const char *row = demangle_look_up(cxx_operators);

	if (!row || *row == '0')
		return cxx_refuse();
	struct cxx_node *symbol = cxx_wrap(row + 1, NULL), *operand = cxx_expression();
	if (*row == '2') {
		operand = cxx_node(CXX_PLAIN, "@1$2", operand, symbol);
		return cxx_node(CXX_PLAIN, "$1@2", operand, cxx_expression());
	}
	/* The address of a method without qualifiers is shown without its parameters. */
	if (row[1] == '&' && operand->kind == CXX_ENCODING &&
	    operand->child[0]->kind == CXX_SCOPE && !operand->child[1]->child[2])
		operand = operand->child[0];
	return cxx_node(CXX_PLAIN, "$1@2", symbol, operand);
}

static struct cxx_node *cxx_any_expression(void)
{
	struct cxx_node *node = cxx_rule(cxx_atom_rules);

	if (node) {
		node->kind = CXX_ATOM;
		return node;
	}
	if (demangle_eat('L'))
		return cxx_literal();
	if (demangle_eat('T'))
		return cxx_template_parameter();
	if (demangle_sees_digit() || demangle_eat_word("on"))
		return cxx_template(cxx_unqualified_name());
	if (demangle_eat_word("sr"))
		return cxx_dependent_name();
	if (demangle_eat_word("sp"))
		return cxx_node(CXX_EXPANSION, "@1...", cxx_expression(), NULL);
	if (demangle_eat_word("sZ"))
		return cxx_node(CXX_PACK_SIZE, NULL, cxx_expression(), NULL);
	if (demangle_eat_word("cl")) {
		node = cxx_expression();
		if (node->kind == CXX_ENCODING) {
			demangle_require(!node->child[1]->child[2]);
			node = node->child[0];
		}
		return cxx_node(CXX_PLAIN, "@1($2)", node, cxx_closed_list(cxx_expression));
	}
	if (demangle_eat_word("cv")) {
		node = cxx_type();
		return cxx_node(CXX_PLAIN, "($1)@2", node,
		                demangle_eat('_') ? cxx_closed_list(cxx_expression)
		                                  : cxx_expression());
	}
	node = cxx_rule(cxx_expression_rules);
	return node ? node : cxx_operation();
}

static struct cxx_node *cxx_expression(void)
{
	return cxx_descend(cxx_any_expression);
}

static struct cxx_node *cxx_any_argument(void)
{
	if (demangle_eat('L'))
		return cxx_literal();
	if (demangle_eat('J') || demangle_eat('I'))
		return cxx_closed_list(cxx_argument);
	if (!demangle_eat('X'))
		return cxx_any_type();
	struct cxx_node *expression = cxx_expression();
	demangle_expect('E');
	return expression;
}

static struct cxx_node *cxx_argument(void)
{
	return cxx_descend(cxx_any_argument);
}

/* What a thunk adds to `this`, which is not shown. */
static void cxx_skip_offset(void)
{
	demangle_eat('n');
	demangle_decimal();
	demangle_expect('_');
}

/* Reads the operand of a rule that a small letter stands for. */
static struct cxx_node *cxx_operand(char letter)
{
	struct cxx_node *node = NULL;

	switch (letter) {
	case 't':
		return cxx_type();
	case 'e':
		return cxx_expression();
	case 'l':
		return cxx_closed_list(cxx_expression);
	case 'a':
		return cxx_argument();
	case 'n':
		return cxx_name();
	case 'f':
		return cxx_descend(cxx_encoding);
	case 's':
		return cxx_source_name();
	case 'u':
		return cxx_template(cxx_source_name());
	case 'v':
		return cxx_value();
	case 'q':
		if (demangle_enter()) {
			node = cxx_rule(cxx_qualifier_rules);
			demangler.depth--;
		}
		return node;
	case 'd': /* a dimension */
		if (*demangler.at != '_')
			node = demangle_sees_digit() ? cxx_value() : cxx_expression();
		demangle_expect('_');
		return node;
	default:
		return NULL;
	}
}

/* Reads by the first rule that applies, or returns NULL. Besides the operands that give a child,
 * there are: - for no child, E and _ for themselves, # for the node's number, o for an offset, and
 * c for one or two offsets after an h or a v. */
static struct cxx_node *cxx_rule(const char *rules)
{
	const char *rule = demangle_look_up(rules);

	if (!rule)
		return NULL;
	struct cxx_node *node = cxx_wrap(rule + strcspn(rule, " ") + 1, NULL);
	for (struct cxx_node **child = node->child; *rule != ' '; rule++) {
		if (*rule == 'E' || *rule == '_') {
			demangle_expect(*rule);
		} else if (*rule == '#') {
			node->number = cxx_ordinal();
		} else if (*rule == 'o' || *rule == 'c') {
			if (*rule == 'c' && !demangle_eat('h')) {
				demangle_expect('v');
				cxx_skip_offset();
			}
			cxx_skip_offset();
		} else {
			*child++ = cxx_operand(*rule);
		}
	}
	return node;
}

/* What follows _Z. The parameters of a function come after its name, and are not even read. */
static void cxx_symbol(bool old_scopes)
{
	cxx_state = (struct cxx_state){ .old_scopes = old_scopes };
	const struct cxx_node *name = cxx_rule(cxx_special_rules);
	if (!name)
		name = cxx_name();
	cxx_print(name->kind == CXX_METHOD && !name->number ? name->child[0] : name);
}

/* ==== 19. Rust names ====================================================
 * Both manglings are printed as they are read. The legacy one is a nested C++ name that ends in a
 * hash, with escapes for punctuation; v0 is that of Rust's RFC 2603. */

static const char rust_escapes[] =
        "$SP$ @\0$BP$ *\0$RF$ &\0$LT$ <\0$GT$ >\0$LP$ (\0$RP$ )\0$C$ ,\0.. ::\0";

/* The patterns are those of rust_print. */
static const char rust_types[] =
        "a i8\0b bool\0c char\0d f64\0e str\0f f32\0h u8\0i isize\0j usize\0l i32\0m u32\0n i128\0"
        "o u128\0p _\0s i16\0t u16\0u ()\0v ...\0x i64\0y u64\0z !\0A [$t; $c]\0S [$t]\0"
        "R &$l$t\0Q &$lmut $t\0P *const $t\0O *mut $t\0";

static const char rust_paths[] = "M $i<$t>\0X $i<$t as $p>\0Y <$t as $p>\0";

static struct rust_state {
	const char *start;  /* what back references count from */
	unsigned lifetimes; /* how many are bound, each to a letter */
} rust_state;

/* In a value, as opposed to a type, generic arguments follow a `::`. In a trait they stay open. */
enum rust_place { RUST_IN_VALUE, RUST_IN_TYPE, RUST_IN_TRAIT, RUST_TYPE, RUST_CONSTANT };

static bool rust_item(enum rust_place place);

/* Hexadecimal digits up to a mark. */
static uint64_t rust_hexadecimal(char end)
{
	uint64_t value = 0;

	for (unsigned digit; (digit = demangle_digit()) < 16 && !(value >> 60); demangler.at++)
		value = value * 16 + digit;
	demangle_expect(end);
	return value;
}

static void rust_legacy_part(const char *end)
{
	if (pmu__starts(demangler.at, "_$"))
		demangler.at++;
	while (!demangler.failed && demangler.at < end) {
		const char *escape = demangle_look_up(rust_escapes);

		if (escape) {
			demangle_print(escape);
		} else if (*demangler.at != '$') {
			demangle_put(*demangler.at++);
		} else if (demangler.at[1] == 'u' && strspn(demangler.at + 2, "234567") &&
		           strspn(demangler.at + 2, DEMANGLE_HEXADECIMAL) == 2) {
			demangler.at += 2;
			demangle_put((char)rust_hexadecimal('$'));
		} else {
			/* From an escape beyond ASCII on, the part stays as it is. */
			size_t rest = (size_t)(end - demangler.at);

			demangle_write(demangle_take(rest), rest);
		}
	}
	demangle_require(demangler.at == end);
}

/* What follows _ZN. */
static void rust_legacy_symbol(void)
{
	for (const char *separator = ""; !demangler.failed; separator = "::") {
		unsigned length = demangle_decimal();
		const char *text = demangle_take(length), *end = demangler.at;

		demangle_require(length > 0);
		if (demangler.failed)
			return;
		if (length == 17 && *text == 'h' && strspn(text + 1, DEMANGLE_HEXADECIMAL) == 16 &&
		    demangle_eat('E')) {
			demangle_require(demangle_sees("."));
			return;
		}
		demangler.at = text;
		demangle_print(separator);
		rust_legacy_part(end);
	}
}

/* One more than some digits of base 62, or 0 for none. A crate's hash may wrap: it is unused. */
static uint64_t rust_number(void)
{
	uint64_t value = 0;

	if (demangle_eat('_'))
		return 0;
	for (unsigned digit; (digit = demangle_digit()) < 62; demangler.at++)
		value = value * 62 + digit;
	demangle_expect('_');
	return value + 1;
}

static uint64_t rust_optional_number(char tag)
{
	return demangle_eat(tag) ? rust_number() + 1 : 0;
}

/* Prints an identifier after a prefix, unless it is empty. One in Punycode is refused. */
static void rust_identifier(const char *prefix)
{
	demangle_require(demangle_sees_digit());
	unsigned length = demangle_eat('0') ? 0 : demangle_decimal();
	demangle_eat('_');
	const char *text = demangle_take(length);
	demangle_print(length ? prefix : "");
	demangle_write(text, length);
}

/* The index counts back from the latest that was bound; 0 is an erased one. */
static void rust_print_lifetime(uint64_t index)
{
	uint64_t order = rust_state.lifetimes - index;

	demangle_require(index <= rust_state.lifetimes);
	demangle_put('\'');
	demangle_put((char)(index ? 'a' + order : '_'));
}

static void rust_optional_lifetime(const char *before, const char *after)
{
	uint64_t index = demangle_eat('L') ? rust_number() : 0;

	if (index) {
		demangle_print(before);
		rust_print_lifetime(index);
		demangle_print(after);
	}
}

static void rust_binder(void)
{
	uint64_t count = rust_optional_number('G');

	demangle_require(count <= 26 - rust_state.lifetimes);
	for (const char *before = "for<"; count && !demangler.failed; before = ", ") {
		demangle_print(before);
		rust_state.lifetimes++;
		rust_print_lifetime(1);
		demangle_print(--count ? "" : "> ");
	}
}

/* Reads a path that is not shown. */
static void rust_skip_path(void)
{
	bool muted = demangler.muted;

	demangler.muted = true;
	rust_item(RUST_IN_TYPE);
	demangler.muted = muted;
}

/* In a pattern, $t reads a type, $p a path, $c a constant, $l a lifetime if there is one, and $i
 * the place of an impl. */
static void rust_print(const char *pattern)
{
	for (; *pattern; pattern++) {
		if (*pattern != '$') {
			demangle_put(*pattern);
		} else if (*++pattern == 'l') {
			rust_optional_lifetime("", " ");
		} else if (*pattern == 'i') {
			rust_optional_number('s');
			rust_skip_path();
		} else {
			rust_item(*pattern == 't'   ? RUST_TYPE
			          : *pattern == 'p' ? RUST_IN_TYPE
			                            : RUST_CONSTANT);
		}
	}
}

/* Types or generic arguments, up to an E. Returns how many. */
static unsigned rust_list(const char *opening)
{
	unsigned count = 0;

	demangle_print(opening);
	while (demangle_more()) {
		demangle_print(count++ ? ", " : "");
		if (demangle_eat('L'))
			rust_print_lifetime(rust_number());
		else
			rust_item(demangle_eat('K') ? RUST_CONSTANT : RUST_TYPE);
	}
	return count;
}

/* What follows an N. A capital letter marks something that the compiler made. */
static void rust_nested_path(enum rust_place place)
{
	unsigned digit = demangle_digit();
	char space = *demangle_take(1);

	demangle_require(digit >= 10 && digit < 62);
	rust_item(place);
	uint64_t number = rust_optional_number('s');
	if (digit < 36) {
		rust_identifier("::");
		return;
	}
	demangle_print("::{");
	if (space == 'C' || space == 'S')
		demangle_print(space == 'C' ? "closure" : "shim");
	else
		demangle_put(space);
	rust_identifier(":");
	demangle_put('#');
	demangle_print_number(number);
	demangle_put('}');
}

/* Returns whether it left generic arguments open. */
static bool rust_path(enum rust_place place)
{
	const char *pattern = demangle_look_up(rust_paths);
	enum rust_place inner = place == RUST_IN_VALUE ? RUST_IN_VALUE : RUST_IN_TYPE;

	if (pattern) {
		rust_print(pattern);
	} else if (demangle_eat('N')) {
		rust_nested_path(inner);
	} else if (demangle_eat('I')) {
		rust_item(inner);
		rust_list(place == RUST_IN_VALUE ? "::<" : "<");
		if (place == RUST_IN_TRAIT)
			return true;
		demangle_put('>');
	} else {
		demangle_expect('C');
		rust_optional_number('s');
		rust_identifier("");
	}
	return false;
}

static void rust_function_type(void)
{
	if (demangle_eat('U'))
		demangle_print("unsafe ");
	if (demangle_eat('K')) {
		size_t at = demangler.used;

		demangle_print("extern \"");
		if (demangle_eat('C'))
			demangle_put('C');
		else
			rust_identifier("");
		for (; at < demangler.used; at++)
			if (demangler.out[at] == '_')
				demangler.out[at] = '-';
		demangle_print("\" ");
	}
	rust_list("fn(");
	rust_print(demangle_eat('u') ? ")" : ") -> $t");
}

/* The traits of a dyn type, each with its associated types. */
static void rust_traits(void)
{
	for (const char *separator = ""; demangle_more(); separator = " + ") {
		demangle_print(separator);
		bool is_open = rust_item(RUST_IN_TRAIT);
		for (; demangle_eat('p'); is_open = true) {
			rust_identifier(is_open ? ", " : "<");
			rust_print(" = $t");
		}
		demangle_print(is_open ? ">" : "");
	}
}

static void rust_type(void)
{
	const char *pattern = demangle_look_up(rust_types);
	unsigned lifetimes = rust_state.lifetimes;

	if (pattern) {
		rust_print(pattern);
	} else if (demangle_eat('T')) {
		demangle_print(rust_list("(") == 1 ? ",)" : ")");
	} else if (demangle_eat('F')) {
		rust_binder();
		rust_function_type();
		rust_state.lifetimes = lifetimes;
	} else if (demangle_eat('D')) {
		demangle_print("dyn ");
		rust_binder();
		rust_traits();
		rust_state.lifetimes = lifetimes;
		rust_optional_lifetime(" + ", "");
	} else {
		rust_path(RUST_IN_TYPE);
	}
}

/* An integer of up to 64 bits, a bool or a visible ASCII char. */
static void rust_constant(void)
{
	char code = *demangler.at;

	if (demangle_eat('p')) {
		demangle_put('_');
		return;
	}
	demangle_require(demangle_sees("abchijlmnostxy"));
	const char *type = demangle_look_up(rust_types);
	if (demangle_eat('n'))
		demangle_put('-');
	uint64_t value = rust_hexadecimal('_');
	if (code == 'b') {
		demangle_require(value <= 1);
		demangle_print(value ? "true" : "false");
	} else if (code == 'c') {
		demangle_require(value > ' ' && value < '~');
		demangle_put('\'');
		demangle_put((char)value);
		demangle_put('\'');
	} else {
		demangle_print_number(value);
	}
	demangle_print(": ");
	demangle_print(type ? type : "");
}

/* A path, a type or a constant, or a reference back to one. Every cycle of calls passes through
 * here. Returns whether it left generic arguments open. */
static bool rust_item(enum rust_place place)
{
	const char *here = demangler.at;
	bool is_open = false;

	if (!demangle_enter())
		return false;
	if (demangle_eat('B')) {
		uint64_t offset = rust_number();
		const char *next = demangler.at;

		demangle_require(offset < (uint64_t)(here - rust_state.start));
		if (!demangler.failed && !demangler.muted) {
			demangler.at = rust_state.start + offset;
			is_open = rust_item(place);
			demangler.at = demangler.failed ? "" : next;
		}
	} else if (place == RUST_CONSTANT) {
		rust_constant();
	} else if (place == RUST_TYPE) {
		rust_type();
	} else {
		is_open = rust_path(place);
	}
	demangler.depth--;
	return is_open;
}

/* What follows _R: a path, maybe the crate that instantiated it, and maybe a suffix. */
static void rust_symbol(void)
{
	rust_state = (struct rust_state){ demangler.at, 0 };
	rust_item(RUST_IN_VALUE);
	if (!demangle_sees("."))
		rust_skip_path();
	demangle_require(demangle_sees("."));
}

/* Writes the name of a C++ or Rust symbol, without parameters or hashes. False if it is neither,
 * is beyond this code or its limits, or does not fit; `out` then holds nothing of use. */
static bool demangle(const char *name, char *out, size_t size)
{
	/* A legacy Rust name is also a C++ name, and C++ has two ways to write dependent scopes. */
	enum { RUST, CXX, OLD_CXX };

	for (int reading = RUST; reading <= OLD_CXX; reading++) {
		demangler = (struct demangler){ .at = name, .out = out, .size = size };
		if (reading != RUST && demangle_eat_word("_Z"))
			cxx_symbol(reading == OLD_CXX);
		else if (reading == RUST && demangle_eat_word("_R"))
			rust_symbol();
		else if (reading == RUST && demangle_eat_word("_ZN"))
			rust_legacy_symbol();
		if (!demangler.failed && demangler.used) {
			out[demangler.used] = '\0';
			return true;
		}
	}
	return false;
}

/* ==== 20. ELF ===========================================================
 * Segments, sections and notes of a file in memory, of either word size and byte order. */

enum { ELF_I386 = 3, ELF_ARM = 40, ELF_X86_64 = 62, ELF_ARM64 = 183, ELF_RISCV = 243 };
enum { ELF_LOAD = 1, ELF_NOTES = 4, ELF_EH_FRAME = 0x6474e550, ELF_EXIDX = 0x70000001 };
enum { ELF_RELA = 4, ELF_NOBITS = 8 };
enum { ELF_SEGMENT_RUNS = 1, ELF_SECTION_RUNS = 4, ELF_COMPRESSED = 0x800 };

/* A segment or a section. */
struct elf_part {
	struct pmu__cursor bytes;
	uint64_t address, offset, size;
	uint64_t room, alignment; /* of a segment, in memory */
	uint32_t type, flags, name, link;
};

struct elf {
	struct pmu__cursor file, segments, sections, names;
	struct elf_part code; /* the last executable segment, which is most often asked for */
	uint64_t entry;
	uint16_t machine;
	bool wide;
	unsigned word;
};

static bool elf_holds(const struct pmu__cursor *from, uint64_t offset, unsigned size)
{
	return offset < pmu__left(from) && size <= pmu__left(from) - offset;
}

/* The 1, 2, 4 or 8 bytes at an offset, or 0. Unwinding spends much of its time here, so the readers
 * are inlined. */
__attribute__((flatten, noinline)) static uint64_t elf_peek(const struct pmu__cursor *from,
                                                            uint64_t offset, unsigned size)
{
	if (!elf_holds(from, offset, size))
		return 0;
	struct pmu__cursor at = pmu__cursor_of(from->at + offset, size, from->swap);

	return size == 8   ? pmu__u64(&at)
	       : size == 4 ? pmu__u32(&at)
	       : size == 2 ? pmu__u16(&at)
	                   : *at.at;
}

static uint64_t elf_number(struct pmu__cursor *from, unsigned size)
{
	uint64_t value = elf_peek(from, 0, size);

	pmu__take(from, size);
	return value;
}

/* As pmu__slice, but with no cursor to copy at each call. */
static void elf_slice(struct pmu__cursor *to, const struct pmu__cursor *from, uint64_t offset,
                      uint64_t size)
{
	*to = pmu__slice(*from, offset, size);
}

/* Extends the sign of the low `bits` bits. */
static int32_t elf_signed(uint32_t value, unsigned bits)
{
	return (int32_t)(value << (32 - bits)) >> (32 - bits);
}

static bool elf_segment_at(const struct elf *elf, size_t index, struct elf_part *segment)
{
	size_t word = elf->word, size = 8 + 6 * word;
	struct pmu__cursor header;

	elf_slice(&header, &elf->segments, index * size, size);
	segment->type = (uint32_t)elf_peek(&header, 0, 4);
	segment->flags = (uint32_t)elf_peek(&header, elf->wide ? 4 : 24, 4);
	segment->offset = elf_peek(&header, word, elf->word);
	segment->address = elf_peek(&header, 2 * word, elf->word);
	segment->size = elf_peek(&header, 4 * word, elf->word);
	segment->room = elf_peek(&header, 5 * word, elf->word);
	segment->alignment = elf_peek(&header, size - word, elf->word);
	elf_slice(&segment->bytes, &elf->file, segment->offset, segment->size);
	return !header.failed;
}

static bool elf_section_at(const struct elf *elf, size_t index, struct elf_part *section)
{
	uint64_t size = 16 + 6 * elf->word;
	struct pmu__cursor header;

	elf_slice(&header, &elf->sections, index * size, size);
	section->name = pmu__u32(&header);
	section->type = pmu__u32(&header);
	section->flags = (uint32_t)elf_number(&header, elf->word);
	section->address = elf_number(&header, elf->word);
	section->offset = elf_number(&header, elf->word);
	section->size = elf_number(&header, elf->word);
	section->link = pmu__u32(&header);
	bool absent = section->type == ELF_NOBITS || section->flags & ELF_COMPRESSED;
	elf_slice(&section->bytes, &elf->file, section->offset, absent ? 0 : section->size);
	return !header.failed;
}

/* Leaves an empty section if there is none. */
static bool elf_section_named(const struct elf *elf, const char *name, struct elf_part *section)
{
	size_t size = strlen(name) + 1;
	struct pmu__cursor own;

	for (size_t i = 0; elf_section_at(elf, i, section); i++) {
		elf_slice(&own, &elf->names, section->name, size);
		if (own.at && !memcmp(own.at, name, size))
			return true;
	}
	return false;
}

static bool elf_has(const struct elf *elf, const char *name)
{
	return elf_section_named(elf, name, &(struct elf_part){ 0 });
}

/* False for a separate debug file. */
static bool elf_has_code(const struct elf *elf)
{
	struct elf_part text;

	return !elf_section_named(elf, ".text", &text) || text.type != ELF_NOBITS;
}

static bool elf_open(struct elf *elf, const void *data, size_t size)
{
	enum { MOST_SEGMENTS = 256 }; /* they are searched for each new address */
	const uint8_t *identity = data;
	struct elf_part part;

	memset(elf, 0, sizeof *elf);
	if (size < 52 || memcmp(data, "\177ELF", 4) || identity[4] - 1U > 1 || identity[5] - 1U > 1)
		return false;
	bool swap = (identity[5] == 2) != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	struct pmu__cursor *file = &elf->file;
	unsigned word = identity[4] * 4U;

	*file = pmu__cursor_of(data, size, swap);
	elf->word = word;
	elf->wide = word == 8;
	elf->machine = (uint16_t)elf_peek(file, 18, 2);
	elf->entry = elf_peek(file, 24, word);
	uint64_t segments = elf_peek(file, 32 + 3 * word, 2);
	elf_slice(&elf->segments, file, elf_peek(file, 24 + word, word),
	          MIN(segments, MOST_SEGMENTS) * (8 + 6 * word));
	elf_slice(&elf->sections, file, elf_peek(file, 24 + 2 * word, word),
	          elf_peek(file, 36 + 3 * word, 2) * (16 + 6 * word));
	elf_section_at(elf, (size_t)elf_peek(file, 38 + 3 * word, 2), &part);
	elf->names = part.bytes;
	uint64_t end = 0;
	for (size_t i = 0; elf_segment_at(elf, i, &part); i++) {
		if (part.type != ELF_LOAD)
			continue;
		/* A debug file has lost its code, and the code's offset; but linkers leave no gap. */
		end += (part.address - end) & (part.alignment - 1);
		if (part.flags & ELF_SEGMENT_RUNS && part.size < part.room && !elf_has_code(elf))
			part = (struct elf_part){ .address = part.address,
				                  .offset = end,
				                  .size = part.room,
				                  .room = part.room,
				                  .type = ELF_LOAD,
				                  .flags = ELF_SEGMENT_RUNS };
		if (part.flags & ELF_SEGMENT_RUNS)
			elf->code = part;
		end += part.room;
	}
	return true;
}

static struct pmu__cursor elf_section(const struct elf *elf, const char *name)
{
	struct elf_part section;

	elf_section_named(elf, name, &section);
	return section.bytes;
}

/* Leaves an empty segment if there is none. */
static bool elf_segment_of_type(const struct elf *elf, uint32_t type, struct elf_part *segment)
{
	for (size_t i = 0; elf_segment_at(elf, i, segment); i++)
		if (segment->type == type)
			return true;
	return false;
}

/* The loaded segment that holds an address, or an empty one. */
static void elf_segment_around(const struct elf *elf, uint64_t address, struct elf_part *segment)
{
	for (size_t i = 0; elf_segment_at(elf, i, segment); i++)
		if (segment->type == ELF_LOAD && address - segment->address < segment->size)
			return;
}

/* What is loaded from an address to the end of its segment. */
static void elf_loaded(const struct elf *elf, uint64_t address, struct pmu__cursor *bytes)
{
	struct elf_part segment;

	elf_segment_around(elf, address, &segment);
	pmu__take(&segment.bytes, address - segment.address);
	*bytes = segment.bytes;
}

/* lld puts several segments in one page of the file, so only the exact offset tells them apart. */
static bool elf_address(const struct elf *elf, uint64_t offset, uint64_t *address)
{
	const struct elf_part *segment = &elf->code;
	struct elf_part other;

	for (size_t i = 0; segment->type != ELF_LOAD || !(segment->flags & ELF_SEGMENT_RUNS) ||
	                   offset - segment->offset >= segment->size;
	     segment = &other)
		if (!elf_segment_at(elf, i++, &other))
			return false;
	*address = offset - segment->offset + segment->address;
	return true;
}

static struct pmu__cursor elf_note_build_id(struct pmu__cursor notes)
{
	enum { BUILD_ID = 3, MOST_NOTES = 256 };

	for (int i = 0; i < MOST_NOTES && !notes.failed; i++) {
		uint64_t name_size = pmu__u32(&notes), size = pmu__u32(&notes);
		uint32_t type = pmu__u32(&notes);
		const uint8_t *name = pmu__take(&notes, (name_size + 3) / 4 * 4);

		if (name && type == BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4))
			return pmu__part(&notes, size);
		pmu__take(&notes, (size + 3) / 4 * 4);
	}
	return pmu__cursor_of(NULL, 0, false);
}

static struct pmu__cursor elf_build_id(const struct elf *elf)
{
	struct elf_part part;

	elf_section_named(elf, ".note.gnu.build-id", &part);
	for (size_t i = 0;; i++) {
		struct pmu__cursor id = elf_note_build_id(part.bytes);

		if (pmu__left(&id) || !elf_segment_at(elf, i, &part))
			return id;
		if (part.type != ELF_NOTES)
			part.bytes.end = part.bytes.at;
	}
}

/* ==== 21. Symbols =======================================================
 * One name and one size for each function, from a binary's symbol tables. */

/* Addresses, and the number or offset of what describes them. */
struct elf_span {
	uint64_t start;
	uint32_t size, item;
};

typedef VECTOR(struct elf_span) elf_spans;

struct symbol_table {
	struct pmu__cursor entries, names, versions;
	const struct elf *elf;
	bool full; /* it lists every function, and not only those that are exported */
};

/* .gopclntab. */
struct go_table {
	struct pmu__cursor names, values, functions;
	uint64_t count, text;
	unsigned unit, quantum; /* the size of an address in it; of the shortest instruction */
};

/* .eh_frame or .debug_frame. */
struct cfi_table {
	struct elf_part section, search; /* the second is .eh_frame_hdr's sorted array */
	elf_spans index;                 /* stands in for that array */
	unsigned word;
	bool debug;
};

/* The owner sets `elf` and `debug`. The rest starts as zeros and is read on first use; from
 * then on the binary must not move. */
struct binary {
	struct elf elf, debug;
	struct symbol_table named, dynamic;
	struct go_table go;
	elf_spans symbols, starts, slots; /* slots of the GOT */
	struct elf_part stubs[4];
	uint64_t got;
	struct cfi_table cfi[2];
	uint32_t serial; /* stands for it in the cache of unwind rules */
};

struct function {
	uint64_t start, size;
	const char *name; /* mangled; NULL if only the unwind table knows the function */
	bool plt, thumb;
	bool label;     /* it may be the middle of a function, in either of ARM's modes */
	bool unbounded; /* functions that have no symbol may lie within its size */
	uint64_t slot;  /* of a stub of the PLT: where the address that it jumps to is kept */
};

struct symbol {
	const char *name;
	uint64_t value, size;
	unsigned type, binding, section;
};

enum { SYMBOL_LABEL = 0, SYMBOL_FUNCTION = 2, SYMBOL_INDIRECT = 10 };
enum { SYMBOL_WEAK = 2 };

static void elf_span_add(elf_spans *spans, uint64_t start, uint64_t size, size_t item)
{
	*PUSH(*spans) = (struct elf_span){ start, (uint32_t)MIN(size, UINT32_MAX), (uint32_t)item };
}

/* A stable radix sort. One that compares would hold up the recorder for most of a second on the symbols
 * of a browser. */
static void elf_spans_sort(elf_spans *spans)
{
	struct elf_span *spare = reallocate(NULL, spans->count, sizeof *spare);
	uint64_t varying = 0;

	EACH (span, *spans)
		varying |= span->start ^ spans->items->start;
	for (unsigned shift = 0; varying; shift += 8, varying >>= 8) {
		size_t places[257] = { 0 };
		struct elf_span *sorted = spare;

		EACH (span, *spans)
			places[(span->start >> shift & 255) + 1]++;
		for (int i = 0; i < 256; i++)
			places[i + 1] += places[i];
		EACH (span, *spans)
			sorted[places[span->start >> shift & 255]++] = *span;
		spare = spans->items;
		spans->items = sorted;
	}
	spans->capacity = spans->count;
	free(spare);
}

/* How many spans start at or below an address. */
static size_t elf_spans_below(const elf_spans *spans, uint64_t address)
{
	size_t low = 0;

	for (size_t high = spans->count; low < high;) {
		size_t middle = (low + high) / 2;

		if (spans->items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The innermost span around an address. */
static const struct elf_span *elf_span_around(const elf_spans *spans, uint64_t address)
{
	enum { MOST_NESTED = 16 };
	size_t low = elf_spans_below(spans, address);

	for (int i = 0; i < MOST_NESTED && low--; i++)
		if (address - spans->items[low].start < spans->items[low].size)
			return &spans->items[low];
	return NULL;
}

static bool symbol_table_open(struct symbol_table *table, const struct elf *elf, bool full)
{
	struct elf_part section;

	table->elf = elf;
	table->full = full;
	table->versions = full ? pmu__cursor_of(NULL, 0, false) : elf_section(elf, ".gnu.version");
	elf_section_named(elf, full ? ".symtab" : ".dynsym", &section);
	table->entries = section.bytes;
	elf_section_at(elf, section.link, &section);
	table->names = section.bytes;
	/* With a NUL at the end, every offset is a string. */
	if (pmu__left(&table->names) && table->names.end[-1])
		table->names.end = table->names.at;
	return pmu__left(&table->entries) && pmu__left(&table->names);
}

static bool symbol_at(const struct symbol_table *table, size_t index, struct symbol *symbol)
{
	unsigned word = table->elf->word, kind = table->elf->wide ? 4 : 12;
	struct pmu__cursor entry;

	elf_slice(&entry, &table->entries, index * (8 + 2ULL * word), 8 + 2 * word);
	uint64_t name = elf_peek(&entry, 0, 4);
	unsigned information = (unsigned)elf_peek(&entry, kind, 1);
	symbol->name = name < pmu__left(&table->names) ? (const char *)table->names.at + name : "";
	symbol->value = elf_peek(&entry, word, word);
	symbol->size = elf_peek(&entry, 2 * word, word);
	symbol->type = information & 15;
	symbol->binding = information >> 4;
	symbol->section = (unsigned)elf_peek(&entry, kind + 2, 2);
	return !entry.failed;
}

/* Of the names for one address, the highest is shown. One that programs link to today comes first, with
 * or without a debug file; the rest of the order is perf's. */
static uint32_t symbol_rank(const struct symbol_table *table, size_t index)
{
	enum { VERSION_HIDDEN = 0x8000 };
	struct symbol symbol;
	uint32_t underscores = 0;
	char shown[512];

	symbol_at(table, index, &symbol);
	/* perf ranks by the demangled name, which matters for Rust's merged functions. */
	if (PMU_WITH_DEMANGLE && pmu__starts(symbol.name, "_R") &&
	    demangle(symbol.name, shown, sizeof shown))
		symbol.name = shown;
	while (underscores < 15 && symbol.name[underscores] == '_')
		underscores++;
	const char *version = strchrnul(symbol.name, '@');
	bool obsolete = (*version && version[1] != '@') ||
	                elf_peek(&table->versions, 2 * index, 2) & VERSION_HIDDEN;
	const bool merits[] = { symbol.size,    symbol.type != SYMBOL_LABEL,
		                symbol.binding, !obsolete && !pmu__starts(symbol.name, "__GI_"),
		                !underscores,   symbol.binding != SYMBOL_WEAK };
	uint32_t rank = 0;

	EACH_OF (merit, merits)
		rank = rank << 1 | *merit;
	return rank << 16 | (15 - underscores) << 12 | (uint32_t)MIN(version - symbol.name, 4095);
}

/* Keeps one name for each address, and gives a size to those that have none. */
static void symbols_settle(struct binary *binary)
{
	struct elf_span *spans = binary->symbols.items;
	size_t count = binary->symbols.count, kept = 0;
	uint64_t covered = 0;

	for (size_t i = 0; i < count;) {
		struct elf_span best = spans[i];
		struct elf_part section;
		struct symbol symbol;

		while (++i < count && spans[i].start == best.start)
			if (symbol_rank(&binary->named, spans[i].item) >
			    symbol_rank(&binary->named, best.item))
				best = spans[i];
		if (!best.size) {
			if (best.start < covered)
				continue; /* a label inside a function */
			symbol_at(&binary->named, best.item, &symbol);
			elf_section_at(binary->named.elf, symbol.section, &section);
			uint64_t end = section.address + section.size;
			if (i < count && spans[i].start < end)
				end = spans[i].start;
			best.size = end > best.start ? (uint32_t)(end - best.start) : 0;
		}
		covered = MAX(covered, best.start + best.size);
		spans[kept++] = best;
	}
	binary->symbols.count = kept;
}

static void symbols_read(struct binary *binary)
{
	struct symbol_table *table = &binary->named;
	struct elf_part section = { .flags = 0 };
	unsigned last_section = 0;
	struct symbol symbol;

	symbol_table_open(&binary->dynamic, &binary->elf, false);
	if (!symbol_table_open(table, &binary->elf, true) &&
	    !symbol_table_open(table, &binary->debug, true))
		*table = binary->dynamic;
	for (size_t i = 0; symbol_at(table, i, &symbol); i++) {
		bool function = symbol.type == SYMBOL_FUNCTION || symbol.type == SYMBOL_INDIRECT;
		/* $a, $t, $x and $d mark kinds of code and data, and .L the assembler's own labels. */
		bool label =
		        symbol.type == SYMBOL_LABEL && *symbol.name != '$' && *symbol.name != '.';

		if (!(function || label) || !*symbol.name)
			continue;
		if (symbol.section != last_section)
			elf_section_at(table->elf, last_section = symbol.section, &section);
		if (binary->elf.machine == ELF_ARM)
			symbol.value &= ~UINT64_C(1);
		if (section.flags & ELF_SECTION_RUNS &&
		    symbol.value - section.address < section.size)
			elf_span_add(&binary->symbols, symbol.value, symbol.size, i);
	}
	elf_spans_sort(&binary->symbols);
	symbols_settle(binary);
}

/* ==== 22. Stubs =========================================================
 * Names the stubs of the PLT, which no symbol table lists, after the functions they lead to. */

/* The item of a slot is a dynamic symbol. In a slot of size 2, it is an ifunc's own symbol. */
static void symbol_slots_read(struct binary *binary, const char *name, bool plt)
{
	const struct elf *elf = &binary->elf;
	struct elf_part section;

	elf_section_named(elf, name, &section);
	while (pmu__left(&section.bytes)) {
		uint64_t slot = elf_number(&section.bytes, elf->word);
		uint64_t index = elf_number(&section.bytes, elf->word) >> (elf->wide ? 32 : 8);
		uint64_t target =
		        section.type == ELF_RELA ? elf_number(&section.bytes, elf->word) : 0;
		struct pmu__cursor content;

		if (index) {
			elf_span_add(&binary->slots, slot, 1, (size_t)index);
		} else if (plt) {
			elf_loaded(elf, slot, &content);
			const struct elf_span *ifunc =
			        elf_span_around(&binary->symbols,
			                        target ? target : elf_peek(&content, 0, elf->word));
			if (ifunc)
				elf_span_add(&binary->slots, slot, 2, ifunc->item);
		}
	}
}

static void symbol_stubs_read(struct binary *binary)
{
	static const char stubs[][9] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	static const char relocations[][10] = { ".rela.plt", ".rel.plt", ".rela.dyn", ".rel.dyn" };
	struct elf_part got;

	for (size_t i = 0; i < COUNT(stubs); i++) {
		elf_section_named(&binary->elf, stubs[i], &binary->stubs[i]);
		symbol_slots_read(binary, relocations[i], i < 2);
	}
	elf_spans_sort(&binary->slots);
	if (!elf_section_named(&binary->elf, ".got.plt", &got))
		elf_section_named(&binary->elf, ".got", &got);
	binary->got = got.address;
}

/* ARM's 8 bits, rotated. */
static uint32_t elf_arm_constant(uint32_t instruction)
{
	uint32_t value = instruction & 255, rotation = instruction >> 7 & 30;

	return value >> rotation | value << (-rotation & 31);
}

/* If a stub starts here, gives its size and the slot through which it jumps. Linkers order stubs
 * and relocations as they please, so only the code says which belong together. */
static unsigned symbol_stub(const struct binary *binary, struct pmu__cursor *code, uint64_t address,
                            uint64_t *slot)
{
	const uint32_t endbr = 0xfa1e0ff3, bti = 0xd503245f, bx_pc = 0x4778;
	uint32_t first = (uint32_t)elf_peek(code, 0, 4);
	unsigned at =
	        (first & ~(1U << 24)) == endbr || first == bti || first % 0x10000 == bx_pc ? 4 : 0;
	uint32_t one = (uint32_t)elf_peek(code, at, 4), two = (uint32_t)elf_peek(code, at + 4, 4);

	switch (binary->elf.machine) {
	case ELF_I386:
	case ELF_X86_64:
		if (!READS_X86)
			return 0;
		at += (one & 255) == 0xf2; /* bnd */
		one = (uint32_t)elf_peek(code, at, 2);
		*slot = (uint64_t)(int32_t)elf_peek(code, at + 2, 4);
		if (binary->elf.machine == ELF_X86_64)
			*slot += address + at + 6;
		else
			*slot = (uint32_t)(*slot + (one == 0xa3ff ? binary->got : 0));
		if (address % 8 ||
		    (one != 0x25ff && one != 0xa3ff)) /* jmp *slot, jmp *slot(%ebx) */
			return 0;
		return at < 4 && elf_peek(code, 7, 1) == 0x90 ? 8 : 16;
	case ELF_ARM64: /* adrp x16, page; ldr x17, [x16, offset] */
		*slot = (((address + at) >> 12) +
		         (uint64_t)elf_signed((one >> 3 & ~3U) | (one >> 29 & 3), 21)) *
		                4096 +
		        (two >> 10 & 4095) * 8;
		return (one & 0x9f00001f) == 0x90000010 ? at + 16 : 0;
	case ELF_ARM: /* add ip, pc, #a; add ip, ip, #b, once or twice; ldr pc, [ip, #c]! */
		*slot = address + at + 8 + elf_arm_constant(one);
		for (at += 8; at < 20 && two >> 12 == 0xe28cc; at += 4) {
			*slot += elf_arm_constant(two);
			two = (uint32_t)elf_peek(code, at, 4);
		}
		*slot = (uint32_t)(*slot + (two & 4095));
		return one >> 12 == 0xe28fc ? at : 0;
	case ELF_RISCV: /* auipc t3, high; ld t3, low(t3) */
		*slot = address + (uint64_t)(int32_t)(one & ~4095U) +
		        (uint64_t)((int32_t)two >> 20);
		return READS_RISCV && (one & 4095) == 0xe17 ? 16 : 0;
	default:
		return 0;
	}
}

static bool symbol_stub_around(const struct binary *binary, uint64_t address,
                               struct function *function)
{
	EACH_OF (section, binary->stubs) {
		for (unsigned back = 16; back <= 16; back -= 4) {
			uint64_t start = (address & ~UINT64_C(3)) - back, slot = 0;
			struct pmu__cursor code = section->bytes;
			struct symbol symbol;

			if (address - section->address >= section->size)
				break;
			pmu__take(&code, start - section->address);
			unsigned size = symbol_stub(binary, &code, start, &slot);
			const struct elf_span *span = elf_span_around(&binary->slots, slot);
			if (back >= size || !span)
				continue;
			symbol_at(span->size == 1 ? &binary->dynamic : &binary->named, span->item,
			          &symbol);
			*function = (struct function){ start, size, symbol.name, .plt = true,
				                       .slot = slot };
			return *symbol.name;
		}
	}
	return false;
}

static bool symbol_around(struct binary *binary, uint64_t address, struct function *function)
{
	struct symbol symbol;

	if (!binary->named.elf) {
		symbols_read(binary);
		symbol_stubs_read(binary);
	}
	const struct elf_span *span = elf_span_around(&binary->symbols, address);
	if (!span)
		return symbol_stub_around(binary, address, function);
	symbol_at(&binary->named, span->item, &symbol);
	*function = (struct function){ span->start,
		                       span->size,
		                       symbol.name,
		                       false,
		                       symbol.value != span->start,
		                       symbol.type == SYMBOL_LABEL,
		                       !symbol.size && !binary->named.full,
		                       0 };
	return true;
}

/* ==== 23. Unwind rules ==================================================
 * A rule says where the caller's registers are, in terms of the callee's. Call frame information,
 * ARM's index and the reading of code all give the same kind of rule. */

/* Registers go by their DWARF numbers. The CFA is the stack pointer before the call. */
enum { UNWIND_CFA = 32, UNWIND_PC, UNWIND_REGISTERS };

enum unwind_how {
	UNWIND_SAME,
	UNWIND_UNKNOWN,
	UNWIND_SUM,     /* base + offset */
	UNWIND_LOAD,    /* the word at base + offset */
	UNWIND_COMPUTE, /* the expression at that offset in the table */
	UNWIND_COMPUTE_LOAD,
	UNWIND_CONSTANT, /* the offset itself; only while code is being read */
};

struct unwind_place {
	int32_t offset;
	uint16_t how, base;
};

struct unwind_rule {
	struct unwind_place places[UNWIND_REGISTERS];
};

/* An instruction set. Each list gives a number for each register, and then one for the pc. */
struct unwind_cpu {
	uint16_t machine;
	uint8_t word, count, sp, fp, link;
	bool pushes;          /* a call leaves its return address on the stack */
	uint16_t context;     /* the offset of the registers in a real-time signal's frame */
	uint8_t sampled[17];  /* bits of sample_regs_user; none if they are the DWARF numbers */
	uint8_t signaled[17]; /* words from `context`; likewise */
	uint8_t traced[17];   /* words from ptrace; likewise */
};

// clang-format off
#if READS_X86
static const struct unwind_cpu unwind_x86_64 = {
	ELF_X86_64, 8, 16, 7, 6, 16, true, 40,
	{ 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8 },
	{ 13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16 },
	{ 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 },
};
static const struct unwind_cpu unwind_i386 = {
	ELF_I386, 4, 8, 4, 5, 8, true, 160,
	{ 0, 2, 3, 1, 7, 6, 4, 5, 8 },
	{ 11, 10, 9, 8, 7, 6, 5, 4, 14 },
	{ 6, 1, 2, 0, 15, 5, 3, 4, 12 },
};
#endif
static const struct unwind_cpu unwind_arm64 = {
	ELF_ARM64, 8, 32, 31, 29, 30, false, 312, { 0 }, { 0 }, { 0 },
};
static const struct unwind_cpu unwind_arm = {
	ELF_ARM, 4, 15, 13, 11, 14, false, 160, { 0 }, { 0 }, { 0 },
};
#if READS_RISCV
static const struct unwind_cpu unwind_riscv = { /* the kernel keeps the pc in the place of x0 */
	ELF_RISCV, 8, 32, 2, 8, 1, false, 304, { 0 }, { 0 }, { 0 },
};
#endif
// clang-format on

struct architecture {
	char names[2][8]; /* how uname's machine starts */
	uint64_t registers;
	const struct unwind_cpu *narrow, *wide;
};

static const struct architecture architectures[] = {
#if READS_X86
	{ { "x86", "amd64" }, 0xff01ff, &unwind_i386, &unwind_x86_64 },
	{ { "i386", "i486" }, 0x1ff, &unwind_i386, &unwind_x86_64 },
	{ { "i586", "i686" }, 0x1ff, &unwind_i386, &unwind_x86_64 },
#endif
	{ { "aarch64", "arm64" }, 0x1ffffffff, &unwind_arm, &unwind_arm64 },
	{ { "arm", "arm" }, 0xffff, &unwind_arm, &unwind_arm64 },
#if READS_RISCV
	{ { "riscv64", "riscv64" }, 0xffffffff, &unwind_riscv, &unwind_riscv },
#endif
};

/* The length of SVE's vectors, in DWARF's numbers and in the kernel's. */
enum { UNWIND_VECTOR_LENGTH = 46 };

static const struct unwind_cpu *unwind_cpu_of(const struct elf *elf)
{
	EACH_OF (architecture, architectures) {
		const struct unwind_cpu *cpu =
		        elf->wide ? architecture->wide : architecture->narrow;

		if (cpu->machine == elf->machine && cpu->word == elf->word)
			return cpu;
	}
	return NULL;
}

/* Where the kernel keeps a register, or for cpu->count the pc, given one of the lists. */
static unsigned unwind_slot(const struct unwind_cpu *cpu, const uint8_t *list, unsigned which)
{
	return READS_X86 && cpu->pushes                   ? list[which]
	       : READS_RISCV && cpu->machine == ELF_RISCV ? which % 32
	                                                  : which;
}

static const struct architecture *architecture_of(const char *machine)
{
	EACH_OF (architecture, architectures)
		EACH_OF (name, architecture->names)
			if (!strncmp(machine, *name, strlen(*name)))
				return architecture;
	return NULL;
}

/* Whether the kernel can follow frame pointers. On 32-bit ARM it expects frames that no compiler makes,
 * and on RISC-V it takes a stale link register for the first caller. */
static bool unwind_kernel_follows(const struct unwind_cpu *cpu)
{
	return cpu->machine != ELF_ARM && cpu->machine != ELF_RISCV;
}

/* The same, for its usual programs. */
static bool architecture_has_pointers(const struct architecture *architecture)
{
	return unwind_kernel_follows(architecture->narrow) || architecture->registers >> 32;
}

static struct unwind_place unwind_place(enum unwind_how how, uint64_t base, uint64_t offset)
{
	return (struct unwind_place){ (int32_t)offset,
		                      (uint16_t)(base < UNWIND_REGISTERS ? how : UNWIND_UNKNOWN),
		                      (uint16_t)base };
}

/* What a register holds under a rule, plus a constant. */
static struct unwind_place unwind_sum(const struct unwind_rule *rule, unsigned from,
                                      uint32_t offset)
{
	struct unwind_place place = rule->places[from];

	if (place.how == UNWIND_SAME)
		return unwind_place(UNWIND_SUM, from, offset);
	if (place.how != UNWIND_SUM && offset)
		place.how = UNWIND_UNKNOWN;
	place.offset = (int32_t)((uint32_t)place.offset + offset);
	return place;
}

static void unwind_move(struct unwind_rule *rule, unsigned to, unsigned from, uint32_t offset)
{
	rule->places[to] = unwind_sum(rule, from, offset);
}

static void unwind_load(struct unwind_rule *rule, unsigned to, unsigned from, uint32_t offset)
{
	unwind_move(rule, to, from, offset);
	rule->places[to].how = rule->places[to].how == UNWIND_SUM ? UNWIND_LOAD : UNWIND_UNKNOWN;
}

/* ==== 24. Call frame information ========================================
 * Finds the entry of .eh_frame or .debug_frame for an address, and runs it to get a rule. */

enum { CFI_RELATIVE = 0x10, CFI_SEARCHABLE = 0x3b };

/* An FDE, with what it takes from its CIE. */
struct cfi_entry {
	const struct cfi_table *table;
	struct pmu__cursor initial, program;
	uint64_t start, size, code_unit, data_unit, link;
	unsigned encoding;
	bool signal;
};

static uint64_t cfi_leb(struct pmu__cursor *from, bool is_signed)
{
	uint64_t value = 0, byte = 128;
	unsigned shift = 0;

	for (; byte & 128 && shift < 64; shift += 7) {
		byte = elf_number(from, 1);
		value |= (byte & 127) << shift;
	}
	return is_signed && byte & 64 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t cfi_unsigned(struct pmu__cursor *from)
{
	return cfi_leb(from, false);
}

static uint64_t cfi_fixed(struct pmu__cursor *from, unsigned size, bool is_signed)
{
	uint64_t value = elf_number(from, size);

	return is_signed && size < 8 ? (uint64_t)elf_signed((uint32_t)value, 8 * size) : value;
}

static uint64_t cfi_pointer(const struct cfi_table *table, struct pmu__cursor *from,
                            unsigned encoding)
{
	uint64_t here =
	        table->section.address + (uintptr_t)from->at - (uintptr_t)table->section.bytes.at;
	unsigned form = encoding & 7;
	uint64_t value =
	        form == 1 ? cfi_leb(from, encoding & 8)
	                  : cfi_fixed(from, form ? 1U << (form - 1) : table->word, encoding & 8);

	value += (encoding & 0x70) == CFI_RELATIVE ? here : 0;
	return table->word == 4 ? (uint32_t)value : value;
}

/* Gives the body of the CIE or FDE at an offset, and returns the offset of its CIE. */
static uint64_t cfi_body(const struct cfi_table *table, uint64_t offset, struct pmu__cursor *body)
{
	uint64_t size = elf_peek(&table->section.bytes, offset, 4);
	bool wide = size == UINT32_MAX;

	if (wide)
		size = elf_peek(&table->section.bytes, offset + 4, 8);
	offset += wide ? 12 : 4;
	elf_slice(body, &table->section.bytes, offset, size);
	uint64_t id = cfi_fixed(body, wide && table->debug ? 8 : 4, table->debug);
	return table->debug ? id : id ? offset - id : UINT64_MAX;
}

/* False if there is no FDE at the offset. Either way, `program` ends where the next entry starts. */
static bool cfi_entry_at(const struct cfi_table *table, uint64_t offset, struct cfi_entry *entry)
{
	struct pmu__cursor *common = &entry->initial, *own = &entry->program, letters, data;

	cfi_body(table, cfi_body(table, offset, own), common);
	uint64_t version = elf_number(common, 1);
	letters = *common;
	for (int i = 0; i < 8 && elf_number(common, 1); i++)
		continue;
	if (version >= 4)
		elf_number(common, 2); /* the sizes of an address and of a segment */
	entry->table = table;
	entry->code_unit = cfi_unsigned(common);
	entry->data_unit = cfi_leb(common, true);
	entry->link = version == 1 ? elf_number(common, 1) : cfi_unsigned(common);
	entry->encoding = 0;
	entry->signal = false;
	uint64_t letter = elf_number(&letters, 1);
	bool sized = letter == 'z';
	data = pmu__part(common, sized ? cfi_unsigned(common) : 0);
	for (int i = 0; i < 8 && letter; i++, letter = elf_number(&letters, 1)) {
		unsigned encoding = letter == 'R' || letter == 'P' || letter == 'L'
		                            ? (unsigned)elf_number(&data, 1)
		                            : 0;

		if (letter == 'R')
			entry->encoding = encoding;
		if (letter == 'P')
			cfi_pointer(table, &data, encoding);
		entry->signal |= letter == 'S';
	}
	entry->start = cfi_pointer(table, own, entry->encoding);
	entry->size = cfi_pointer(table, own, entry->encoding & 15);
	pmu__take(own, sized ? cfi_unsigned(own) : 0);
	/* The linker leaves the entries of discarded functions at address 0. */
	return !common->failed && !own->failed && entry->start;
}

/* Takes .eh_frame_hdr, which needs no section headers, if it is of the one kind that linkers write. */
static bool cfi_use_header(struct cfi_table *table, const struct elf *elf)
{
	struct pmu__cursor header;

	elf_segment_of_type(elf, ELF_EH_FRAME, &table->section);
	header = table->section.bytes;
	const uint8_t *encodings = pmu__take(&header, 4);
	if (!encodings || encodings[0] != 1 || encodings[3] != CFI_SEARCHABLE)
		return false;
	uint64_t address = cfi_pointer(table, &header, encodings[1]);
	uint64_t count = cfi_pointer(table, &header, encodings[2]);
	elf_slice(&table->search.bytes, &header, 0, count * 8);
	table->search.address = table->section.address;
	table->section.address = address;
	elf_loaded(elf, address, &table->section.bytes);
	return true;
}

static void cfi_table_read(struct cfi_table *table, const struct binary *binary, bool debug)
{
	struct cfi_entry entry;

	table->word = binary->elf.wide ? 8 : 4;
	table->debug = debug;
	if (!debug && cfi_use_header(table, &binary->elf))
		return;
	if (!elf_section_named(&binary->elf, debug ? ".debug_frame" : ".eh_frame",
	                       &table->section) &&
	    debug)
		elf_section_named(&binary->debug, ".debug_frame", &table->section);
	for (size_t offset = 0; offset < pmu__left(&table->section.bytes);) {
		if (cfi_entry_at(table, offset, &entry) && entry.size)
			elf_span_add(&table->index, entry.start, entry.size, offset);
		if (!entry.program.end)
			break;
		offset = (size_t)(entry.program.end - table->section.bytes.at);
	}
	elf_spans_sort(&table->index);
}

/* Searches pairs of words, of which the first is an address: relative to the array's header, or in
 * ARM's index to itself. Returns the offset of the last pair at or below the address. */
static uint64_t cfi_search(const struct elf_part *pairs, uint64_t address, bool arm)
{
	size_t low = 0;

	for (size_t high = pmu__left(&pairs->bytes) / 8; low < high;) {
		size_t middle = (low + high) / 2;
		int64_t start =
		        elf_signed((uint32_t)elf_peek(&pairs->bytes, middle * 8, 4), 32U - arm);

		if (pairs->address + (uint64_t)start + (arm ? middle * 8 : 0) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return (uint64_t)low * 8 - 8;
}

static bool cfi_find(struct binary *binary, uint64_t address, struct cfi_entry *entry)
{
	EACH_OF (table, binary->cfi) {
		if (!table->word)
			cfi_table_read(table, binary, table != binary->cfi);
		const struct elf_span *span = elf_span_around(&table->index, address);
		uint64_t pair = cfi_search(&table->search, address, false);
		uint64_t offset = span ? span->item
		                       : table->search.address - table->section.address +
		                                  (uint64_t)(int32_t)elf_peek(&table->search.bytes,
		                                                              pair + 4, 4);

		if (cfi_entry_at(table, offset, entry) && address - entry->start < entry->size)
			return true;
	}
	return false;
}

// clang-format off
enum cfi_operation {
	CFI_NOP, CFI_SET_LOC, CFI_ADVANCE_1, CFI_ADVANCE_2, CFI_ADVANCE_4, CFI_OFFSET, CFI_RESTORE,
	CFI_UNDEFINED, CFI_SAME, CFI_REGISTER, CFI_REMEMBER, CFI_RECALL, CFI_CFA, CFI_CFA_REGISTER,
	CFI_CFA_OFFSET, CFI_CFA_EXPRESSION, CFI_EXPRESSION, CFI_OFFSET_SIGNED, CFI_CFA_SIGNED,
	CFI_CFA_OFFSET_SIGNED, CFI_VALUE, CFI_VALUE_SIGNED, CFI_VALUE_EXPRESSION,
	CFI_TOGGLE_SIGNING = 0x2d, CFI_ARGUMENTS_SIZE,
};
// clang-format on

/* Which operations take a register, which a number after that, and how it is read. */
#define CFI_BIT(name) (1U << CFI_##name)
enum {
	CFI_SIGNED = CFI_BIT(OFFSET_SIGNED) | CFI_BIT(CFA_SIGNED) | CFI_BIT(CFA_OFFSET_SIGNED) |
	             CFI_BIT(VALUE_SIGNED),
	CFI_SCALED = CFI_SIGNED | CFI_BIT(OFFSET) | CFI_BIT(VALUE),
	CFI_BLOCK = CFI_BIT(CFA_EXPRESSION) | CFI_BIT(EXPRESSION) | CFI_BIT(VALUE_EXPRESSION),
	CFI_NUMBERED =
	        CFI_SCALED | CFI_BLOCK | CFI_BIT(REGISTER) | CFI_BIT(CFA) | CFI_BIT(CFA_OFFSET),
	CFI_NAMED = (CFI_NUMBERED | CFI_BIT(RESTORE) | CFI_BIT(UNDEFINED) | CFI_BIT(SAME) |
	             CFI_BIT(CFA_REGISTER)) &
	            ~(CFI_BIT(CFA_OFFSET) | CFI_BIT(CFA_OFFSET_SIGNED) | CFI_BIT(CFA_EXPRESSION)),
};

/* Runs a program as far as an address. `initial` is the rule that the CIE's program gave. */
static bool cfi_run(const struct cfi_entry *entry, struct pmu__cursor *program, uint64_t address,
                    const struct unwind_rule *initial, struct unwind_rule *rule)
{
	enum { MOST_STEPS = 1 << 16 };
	struct unwind_place *cfa = &rule->places[UNWIND_CFA], ignored;
	struct unwind_rule remembered[8];
	uint64_t at = entry->start;
	size_t depth = 0;

	for (int steps = 0; pmu__left(program) && at <= address; steps++) {
		unsigned byte = (unsigned)elf_number(program, 1);
		unsigned operation = byte < 128 ? byte : byte < 192 ? CFI_OFFSET : CFI_RESTORE;
		unsigned bit = operation < 32 ? 1U << operation : 0;
		uint64_t column = byte >= 128       ? byte & 63
		                  : bit & CFI_NAMED ? cfi_unsigned(program)
		                                    : 0;
		uint64_t here = (uint64_t)(program->at - entry->table->section.bytes.at);
		uint64_t number = bit & CFI_NUMBERED ? cfi_leb(program, bit & CFI_SIGNED) : 0;
		struct unwind_place *place = column < UNWIND_CFA ? &rule->places[column] : &ignored;

		number *= bit & CFI_SCALED ? entry->data_unit : 1;
		pmu__take(program, bit & CFI_BLOCK ? number : 0);
		switch (steps < MOST_STEPS ? operation : UINT_MAX) {
		case CFI_SET_LOC:
			at = cfi_pointer(entry->table, program, entry->encoding);
			break;
		case CFI_ADVANCE_1:
		case CFI_ADVANCE_2:
		case CFI_ADVANCE_4:
			at += elf_number(program, 1U << (operation - CFI_ADVANCE_1)) *
			      entry->code_unit;
			break;
		case CFI_OFFSET:
		case CFI_OFFSET_SIGNED:
			*place = unwind_place(UNWIND_LOAD, UNWIND_CFA, number);
			break;
		case CFI_VALUE:
		case CFI_VALUE_SIGNED:
			*place = unwind_place(UNWIND_SUM, UNWIND_CFA, number);
			break;
		case CFI_RESTORE:
			*place = initial->places[column % UNWIND_CFA];
			break;
		case CFI_UNDEFINED:
		case CFI_SAME:
			place->how = operation == CFI_SAME ? UNWIND_SAME : UNWIND_UNKNOWN;
			break;
		case CFI_REGISTER:
			*place = unwind_place(UNWIND_SUM, number, 0);
			break;
		case CFI_REMEMBER:
			if (depth == COUNT(remembered))
				return false;
			remembered[depth++] = *rule;
			break;
		case CFI_RECALL:
			if (!depth)
				return false;
			*rule = remembered[--depth];
			break;
		case CFI_CFA:
		case CFI_CFA_SIGNED:
		case CFI_CFA_REGISTER:
			*cfa = unwind_place(UNWIND_SUM, column,
			                    bit & CFI_NUMBERED ? number : (uint64_t)cfa->offset);
			break;
		case CFI_CFA_OFFSET:
		case CFI_CFA_OFFSET_SIGNED:
			cfa->offset = (int32_t)number;
			break;
		case CFI_CFA_EXPRESSION:
			*cfa = unwind_place(UNWIND_COMPUTE, 0, here);
			break;
		case CFI_EXPRESSION:
		case CFI_VALUE_EXPRESSION:
			*place = unwind_place(operation == CFI_EXPRESSION ? UNWIND_COMPUTE_LOAD
			                                                  : UNWIND_COMPUTE,
			                      0, here);
			break;
		case CFI_ARGUMENTS_SIZE:
			cfi_unsigned(program);
			break;
		case CFI_NOP:
		case CFI_TOGGLE_SIGNING: /* every return address is stripped anyway */
			break;
		default:
			if (byte >> 6 != 1 || steps >= MOST_STEPS)
				return false;
			at += (byte & 63) * entry->code_unit;
		}
	}
	return !program->failed;
}

static bool cfi_rule(struct cfi_entry *entry, uint64_t address, struct unwind_rule *rule)
{
	struct unwind_rule initial;

	memset(&initial, 0, sizeof initial);
	if (entry->link >= UNWIND_CFA ||
	    !cfi_run(entry, &entry->initial, address, &initial, &initial))
		return false;
	*rule = initial;
	if (!cfi_run(entry, &entry->program, address, &initial, rule))
		return false;
	unwind_move(rule, UNWIND_PC, (unsigned)entry->link, 0);
	return true;
}

/* ==== 25. Go's tables ===================================================
 * Even a stripped Go program has the name of each function, and the depth of its stack at each
 * instruction. This reads the layouts from Go 1.16 on. */

static bool go_table_at(struct go_table *table, const struct elf *elf, struct pmu__cursor bytes)
{
	enum { MODULE_TEXT = 22 }; /* the word of the module's description that Go 1.26 has it in */
	uint64_t magic = elf_peek(&bytes, 0, 4), word = elf->word;
	bool relative = magic >> 1 == 0xfffffff0 >> 1;
	uint64_t offsets = 8 + (2 + relative) * word;

	if ((!relative && magic != 0xfffffffa) || elf_peek(&bytes, 4, 2) ||
	    elf_peek(&bytes, 7, 1) != word)
		return false;
	*table = (struct go_table){ bytes,
		                    bytes,
		                    bytes,
		                    elf_peek(&bytes, 8, elf->word),
		                    relative ? elf_peek(&bytes, 8 + 2 * word, elf->word) : 0,
		                    relative ? 4 : elf->word,
		                    (unsigned)elf_peek(&bytes, 6, 1) };
	pmu__take(&table->names, elf_peek(&bytes, offsets, elf->word));
	pmu__take(&table->values, elf_peek(&bytes, offsets + 3 * word, elf->word));
	pmu__take(&table->functions, elf_peek(&bytes, offsets + 4 * word, elf->word));
	bytes = elf_section(elf, ".go.module");
	if (relative && !table->text)
		table->text = elf_peek(&bytes, MODULE_TEXT * word, elf->word);
	if (relative && !table->text)
		table->count = 0;
	return true;
}

/* A C linker merges the table of a position-independent program into another section. */
static void go_table_read(struct go_table *table, const struct elf *elf)
{
	static const char sections[][23] = { ".gopclntab", ".data.rel.ro.gopclntab",
		                             ".data.rel.ro" };
	bool is_go = elf_has(elf, ".go.buildinfo");

	table->unit = 4;
	EACH_OF (section, sections)
		for (struct pmu__cursor bytes = elf_section(elf, *section);
		     is_go && pmu__left(&bytes); pmu__take(&bytes, 4))
			if (go_table_at(table, elf, bytes))
				return;
}

/* Finds the function around an address. Returns how far it has moved the stack pointer there, or -1. */
static int32_t go_function(struct binary *binary, uint64_t address, struct function *function)
{
	struct go_table *table = &binary->go;
	uint64_t low = 0;
	uint32_t depth = UINT32_MAX;

	if (!PMU_WITH_GO)
		return -1;
	if (!table->unit)
		go_table_read(table, &binary->elf);
	unsigned unit = table->unit;
	for (uint64_t high = MIN(table->count, UINT32_MAX); low < high;) {
		uint64_t middle = (low + high) / 2;

		if (table->text + elf_peek(&table->functions, middle * 2 * unit, unit) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low--)
		return -1;
	/* An entry leads to: the address again, the name, two more numbers, and the depths. */
	uint64_t entry = elf_peek(&table->functions, (low * 2 + 1) * unit, unit) + unit;
	uint64_t depths = elf_peek(&table->functions, entry + 12, 4);
	struct pmu__cursor name = table->names, values = table->values;
	uint64_t at = table->text + elf_peek(&table->functions, low * 2 * unit, unit);

	pmu__take(&name, elf_peek(&table->functions, entry, 4));
	pmu__take(&values, depths);
	*function = (struct function){
		at, table->text + elf_peek(&table->functions, (low + 1) * 2 * unit, unit) - at,
		.name = pmu__string(&name)
	};
	/* Pairs of a change, with its sign in the lowest bit, and the length of code that it holds for. */
	for (int steps = 0; at <= address; steps++) {
		uint32_t change = (uint32_t)cfi_unsigned(&values);

		if (!depths || !change || steps > 1 << 16)
			return -1;
		depth += change >> 1 ^ -(change & 1);
		at += cfi_unsigned(&values) * table->quantum;
	}
	return address - function->start < function->size ? (int32_t)depth : -1;
}

/* Where a call leaves it in a register, Go keeps the return address at the bottom of the frame. */
static void go_rule(const struct unwind_cpu *cpu, uint32_t depth, struct unwind_rule *rule)
{
	memset(rule, 0, sizeof *rule);
	unwind_move(rule, UNWIND_CFA, cpu->sp, depth + (cpu->pushes ? cpu->word : 0U));
	if (depth || cpu->pushes)
		unwind_load(rule, UNWIND_PC, cpu->sp, cpu->pushes ? depth : 0);
	else
		unwind_move(rule, UNWIND_PC, cpu->link, 0);
	if (depth)
		rule->places[cpu->fp] =
		        unwind_place(cpu->machine == ELF_X86_64 ? UNWIND_LOAD : UNWIND_UNKNOWN,
		                     cpu->sp, depth - 8);
}

/* ==== 26. ARM's exception index =========================================
 * .ARM.exidx describes a function only at its calls. The linker merges equal neighbours. */

enum { EXIDX_CANNOT_UNWIND = 1, EXIDX_SP = 13, EXIDX_LR = 14, EXIDX_PC = 15 };

/* The address that a word of the index refers to. */
static uint32_t exidx_target(const struct elf_part *index, uint64_t offset)
{
	return (uint32_t)(index->address + offset) +
	       (uint32_t)elf_signed((uint32_t)elf_peek(&index->bytes, offset, 4), 31);
}

/* Finds the words that describe an address, and returns whether they lie outside the index. Such
 * an entry is never merged, so `function` is then one function. */
static bool exidx_find(const struct elf *elf, uint64_t address, struct pmu__cursor *words,
                       struct function *function)
{
	struct elf_part index;

	elf_segment_of_type(elf, ELF_EXIDX, &index);
	uint64_t pair = cfi_search(&index, address, true);
	elf_slice(words, &index.bytes, pair + 4, elf->machine == ELF_ARM ? 4 : UINT64_MAX);
	uint64_t word = elf_peek(words, 0, 4);
	if (word == EXIDX_CANNOT_UNWIND)
		words->failed = true;
	if (words->failed || word >> 31)
		return false;
	elf_loaded(elf, exidx_target(&index, pair + 4), words);
	function->start = exidx_target(&index, pair);
	function->size = exidx_target(&index, pair + 8) - function->start;
	return pair + 8 < index.size;
}

static void exidx_pop(struct unwind_rule *rule, unsigned mask)
{
	uint32_t size = 0;

	for (unsigned i = 0; i <= EXIDX_PC; i++) {
		if (mask >> i & 1) {
			unwind_load(rule, i == EXIDX_PC ? EXIDX_LR : i, EXIDX_SP, size);
			size += 4;
		}
	}
	unwind_move(rule, EXIDX_SP, EXIDX_SP, size);
}

static bool exidx_run(struct pmu__cursor *program, struct unwind_rule *rule)
{
	while (pmu__left(program)) {
		uint32_t byte = (uint32_t)elf_number(program, 1), size = 0;
		bool pair =
		        byte >> 4 == 8 || byte == 0xb1 || byte == 0xb3 || byte >> 1 == 0xc8 >> 1;
		uint32_t next = pair ? (uint32_t)elf_number(program, 1) : 0;

		if (byte < 0x80)
			size = ((byte & 63) * 4 + 4) * (byte & 64 ? UINT32_MAX : 1);
		else if (byte < 0x90 && (byte & 15 || next))
			exidx_pop(rule, (byte & 15) << 12 | next << 4);
		else if (byte >> 4 == 9)
			unwind_move(rule, EXIDX_SP, byte & 15, 0);
		else if (byte >> 4 == 10)
			exidx_pop(rule, ((2U << (byte & 7)) - 1) << 4 | (byte & 8) << 11);
		else if (byte == 0xb0)
			break;
		else if (byte == 0xb1)
			exidx_pop(rule, next & 15);
		else if (byte == 0xb2)
			size = 0x204 + (uint32_t)cfi_unsigned(program) * 4;
		else if (byte > 0xb2 && (pair || byte >> 3 == 0xb8 >> 3 || byte >> 3 == 0xd0 >> 3))
			size = (pair ? next & 15 : byte & 7) * 8 + (byte < 0xc0 ? 12 : 8); /* VFP */
		else
			return false;
		unwind_move(rule, EXIDX_SP, EXIDX_SP, size);
	}
	unwind_move(rule, UNWIND_CFA, EXIDX_SP, 0);
	unwind_move(rule, UNWIND_PC, EXIDX_LR, 0);
	return rule->places[UNWIND_CFA].how == UNWIND_SUM;
}

static bool exidx_rule(const struct elf *elf, uint64_t address, struct unwind_rule *rule)
{
	struct pmu__cursor words;
	struct function function;
	uint8_t bytes[32];

	exidx_find(elf, address, &words, &function);
	uint64_t word = elf_number(&words, 4);
	/* After a personality routine, GCC's and LLVM's layout follows: a count, then three bytes. */
	bool personal = !(word >> 31), brief_form = word >> 24 == 0x80;
	if (personal)
		word = elf_number(&words, 4);
	size_t first = personal || brief_form ? 1 : 2;
	size_t size = 4 + 4 * (brief_form ? 0 : (size_t)(word >> (32 - 8 * first) & 255));
	if (size > sizeof bytes)
		return false;
	for (size_t i = 0; i < size; i++) {
		if (i && i % 4 == 0)
			word = elf_number(&words, 4);
		bytes[i] = (uint8_t)(word >> (24 - i % 4 * 8));
	}
	struct pmu__cursor program = pmu__cursor_of(bytes + first, size - first, false);
	memset(rule, 0, sizeof *rule);
	return !words.failed && exidx_run(&program, rule);
}

/* ==== 27. Instructions ==================================================
 * What one instruction does to the stack, to the registers that point into it, and to the flow of
 * control. Other effects do not matter: a function restores its caller's registers from the stack,
 * and its stack pointer by a constant or from a frame pointer. */

enum prologue_flow {
	PROLOGUE_NEXT,
	PROLOGUE_PADDING,
	PROLOGUE_CALL,
	PROLOGUE_JUMP,
	PROLOGUE_RETURN,   /* or a jump that can only be a tail call */
	PROLOGUE_INDIRECT, /* a switch or a tail call */
	PROLOGUE_STOP,
};

/* Beside ARM's own conditions, of which each odd one is the opposite of the even one before it. */
enum { PROLOGUE_ALWAYS = 14, PROLOGUE_MAYBE };

/* The state after some instructions, in terms of the registers before the first. */
struct prologue_path {
	uint64_t at;
	enum prologue_flow flow; /* these three describe the last instruction */
	uint32_t distance;       /* of a jump or call, from that instruction's start; or 0 */
	unsigned condition;
	unsigned block;              /* Thumb's IT state */
	struct unwind_place calling; /* the highest stack pointer at a call */
	struct unwind_rule now;
	struct prologue_home {
		struct unwind_place address, value;
	} homes[UNWIND_CFA]; /* the first store of each register to the stack */
	unsigned sp;
};

static void prologue_forget(struct prologue_path *path, unsigned which)
{
	path->now.places[which].how = UNWIND_UNKNOWN;
}

static void prologue_jump(struct prologue_path *path, uint32_t distance, unsigned condition)
{
	path->flow = PROLOGUE_JUMP;
	path->distance = distance;
	if (condition != PROLOGUE_ALWAYS)
		path->condition = condition;
}

static void prologue_calls(struct prologue_path *path, uint32_t distance)
{
	path->flow = PROLOGUE_CALL;
	path->distance = PMU_WITH_STARTS || PMU_WITH_WAITS ? distance : 0;
}

static void prologue_transfer(struct prologue_path *path, bool load, unsigned which, unsigned base,
                              uint32_t offset)
{
	struct unwind_place address = unwind_sum(&path->now, base, offset);
	struct prologue_home *home = &path->homes[which];

	if (!load) {
		if (base == path->sp && home->address.how != UNWIND_SUM)
			*home = (struct prologue_home){ address, path->now.places[which] };
	} else if (address.how == UNWIND_SUM && !memcmp(&home->address, &address, sizeof address)) {
		path->now.places[which] = home->value;
	} else {
		unwind_load(&path->now, which, base, offset);
	}
}

/* ==== 28. x86 instructions ==============================================
 * The size of any instruction, and the effect of those that matter. */

/* What follows each one-byte opcode: m a ModRM byte, b w z a constant of 1, 2 or 4 bytes, B Z both,
 * v a constant as wide as the operand, a an address. p is a prefix; x ends a path. */
static const char prologue_x86_forms[256] = "mmmmbz..mmmmbz..mmmmbz..mmmmbz.."
                                            "mmmmbzp.mmmmbzp.mmmmbzp.mmmmbzp."
                                            "................................"
                                            "xxmmppppzZbB....bbbbbbbbbbbbbbbb"
                                            "BZBBmmmmmmmmmmmm..........x....."
                                            "aaaa....bz......bbbbbbbbvvvvvvvv"
                                            "BBw.mmBZx.xxxbxxmmmmbb..mmmmmmmm"
                                            "bbbbbbbbzzxb....pxppx.mm......mm";

struct prologue_x86 {
	unsigned opcode; /* plus 256 for each map after the first */
	unsigned rex, mode, digit, reg, base;
	uint32_t displacement, constant;
	bool plain; /* the operand in memory is base + displacement */
	bool fixed; /* it has no register at all */
};

static char prologue_x86_opcode(struct pmu__cursor *code, bool wide, struct prologue_x86 *to,
                                bool *halved)
{
	unsigned byte = (unsigned)elf_number(code, 1), map = 0;

	for (int i = 0; i < 14 && (prologue_x86_forms[byte] == 'p' || (wide && byte >> 4 == 4));
	     i++) {
		*halved |= byte == 0x66;
		to->rex = byte >> 4 == 4 ? byte : 0;
		byte = (unsigned)elf_number(code, 1);
	}
	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) { /* VEX and EVEX */
		map = byte == 0xc5 ? 1 : (unsigned)elf_peek(code, 0, 1) & 7;
		pmu__take(code, byte == 0x62 ? 3 : 0xc6 - byte);
	} else if (byte == 0x0f) {
		byte = (unsigned)elf_peek(code, 0, 1);
		map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
		pmu__take(code, map > 1);
	}
	byte = map ? (unsigned)elf_number(code, 1) : byte;
	to->opcode = map << 8 | byte;
	if (map != 1)
		return (char)(!map ? prologue_x86_forms[byte] : map == 3 ? 'B' : 'm');
	if (byte >> 4 == 8)
		return 'z';
	if (byte >> 2 == 0x70 >> 2 || (byte & ~8U) == 0xa4 || byte == 0xba || byte == 0xc2 ||
	    byte - 0xc4 < 3)
		return 'B';
	if (byte - 5 < 5 || byte >> 3 == 0x30 >> 3 || byte == 0x77 || (byte & ~8U) - 0xa0 < 3 ||
	    byte >> 3 == 0xc8 >> 3)
		return '.';
	return byte == 0x0b ? 'x' : 'm';
}

static bool prologue_x86_parse(struct pmu__cursor *code, bool wide, struct prologue_x86 *to)
{
	static const uint8_t dwarf[] = { 0, 2, 1, 3, 7, 6, 4, 5 };
	bool halved = false;
	char form = prologue_x86_opcode(code, wide, to, &halved);
	unsigned base = to->opcode & 7, size = 0;

	if (form == 'm' || form == 'B' || form == 'Z') {
		unsigned byte = (unsigned)elf_number(code, 1);

		to->mode = byte >> 6;
		to->digit = byte >> 3 & 7;
		to->plain = to->mode != 3;
		base = byte & 7;
		if (to->plain && base == 4) {
			byte = (unsigned)elf_number(code, 1);
			base = byte & 7;
			to->plain = (byte >> 3 & 7) == 4 && !(to->rex & 2);
		}
		bool baseless = !to->mode && base == 5;
		if (baseless || to->mode == 1 || to->mode == 2)
			to->displacement = (uint32_t)cfi_fixed(code, to->mode == 1 ? 1 : 4, true);
		to->fixed = to->plain && baseless;
		to->plain &= !baseless;
		if (to->opcode >> 1 == 0xf6 >> 1 && to->digit < 2) /* test */
			form = to->opcode & 1 ? 'z' : 'b';
	}
	to->base = to->rex & 1 ? base + 8 : wide ? dwarf[base] : base;
	to->reg = to->rex & 4 ? to->digit + 8 : wide ? dwarf[to->digit] : to->digit;
	if (form == 'a' || (form == 'v' && to->rex & 8))
		size = wide ? 8 : 4;
	else if (form == 'z' || form == 'Z' || form == 'v')
		size = halved && !(to->rex & 8) ? 2 : 4;
	else
		size = form == 'w' ? 2 : form == 'b' || form == 'B';
	to->constant = size ? (uint32_t)cfi_fixed(code, size, true) : 0;
	return form != 'x';
}

/* The instructions that move whole registers, and the others that can write the stack pointer. */
static void prologue_x86_data(struct prologue_path *path, const struct prologue_x86 *it,
                              unsigned sp)
{
	unsigned opcode = it->opcode;
	bool direct = it->mode == 3;

	if (direct && (opcode | 2) == 0x83 && it->digit != 7) {
		if (it->digit == 0 || it->digit == 5) /* add, sub */
			unwind_move(&path->now, it->base, it->base,
			            it->digit ? -it->constant : it->constant);
		else
			prologue_forget(path, it->base);
	} else if (direct && (opcode | 2) == 0x8b) {
		unwind_move(&path->now, opcode & 2 ? it->reg : it->base,
		            opcode & 2 ? it->base : it->reg, 0);
	} else if (it->plain && (opcode | 2) == 0x8b) {
		prologue_transfer(path, opcode & 2, it->reg, it->base, it->displacement);
	} else if (it->plain && opcode == 0x8d) {
		unwind_move(&path->now, it->reg, it->base, it->displacement);
	} else if (opcode == 0x8b || opcode == 0x8d || (opcode < 0x38 && opcode % 8 == 3)) {
		prologue_forget(path, it->reg);
	} else if (direct && opcode < 0x38 && opcode % 8 == 1 && it->base == sp) {
		prologue_forget(path, sp);
	}
}

static void prologue_x86(struct prologue_path *path, struct pmu__cursor *code,
                         const struct unwind_cpu *cpu)
{
	struct prologue_x86 it = { 0 };
	const uint8_t *start = code->at;
	uint32_t word = cpu->word, sp = cpu->sp, change = 0;
	bool valid = prologue_x86_parse(code, word == 8, &it);
	unsigned opcode = it.opcode, group = opcode == 0xff ? it.digit : 0;
	uint32_t distance = (uint32_t)(code->at - start) + it.constant;

	if (!valid) {
		path->flow = PROLOGUE_STOP;
	} else if (opcode >> 3 == 0x50 >> 3) {
		change = -word;
		prologue_transfer(path, false, it.base, sp, change);
	} else if (opcode >> 3 == 0x58 >> 3 || opcode == 0xc9) { /* pop, leave */
		if (opcode == 0xc9)
			unwind_move(&path->now, sp, it.base = cpu->fp, 0);
		prologue_transfer(path, true, it.base, sp, 0);
		change = word;
	} else if ((opcode | 2) == 0x6a || opcode == 0x9c || group == 6 ||
	           (opcode == 0xe8 && !it.constant)) {
		/* The last is how i386 code learns its own address. */
		change = -word;
	} else if (opcode == 0x8f || opcode == 0x9d) {
		change = word;
	} else if (opcode == 0xe8 || group == 2) {
		prologue_calls(path, group ? 0 : distance);
	} else if ((opcode | 2) == 0xeb) {
		prologue_jump(path, distance, PROLOGUE_ALWAYS);
	} else if (opcode >> 4 == 7 || opcode >> 4 == 0x18 || opcode >> 2 == 0xe0 >> 2) {
		prologue_jump(path, distance, PROLOGUE_MAYBE);
	} else if (opcode >> 1 == 0xc2 >> 1 || (group == 4 && it.fixed)) {
		path->flow = PROLOGUE_RETURN;
	} else if (group == 4) {
		path->flow = PROLOGUE_INDIRECT;
	} else if (opcode == 0x90 || opcode >> 1 == 0x11e >> 1) { /* nop, endbr */
		path->flow = PROLOGUE_PADDING;
	} else if (word == 4 || it.rex & 8) {
		prologue_x86_data(path, &it, sp);
	}
	unwind_move(&path->now, sp, sp, change);
}

/* ==== 29. ARM instructions ==============================================
 * The same for arm64, ARM and Thumb. */

static void prologue_arm64(struct prologue_path *path, uint32_t code)
{
	enum { SP = 31 }; /* or, as data, the zero register */
	unsigned to = code & 31, base = code >> 5 & 31, second = code >> 10 & 31;
	bool load = code >> 22 & 1, vector = code >> 26 & 1;
	uint32_t offset = code >> 10 & 4095;

	if ((code & 0x3a000000) == 0x28000000) { /* ldp, stp */
		offset = (uint32_t)elf_signed(code >> 15, 7) << (2 + (code >> (vector ? 30 : 31)));
		uint32_t first = (code >> 23 & 3) == 1 ? 0 : offset;
		if (code >> 25 == 0x54 && to != SP && second != SP && to != base) {
			prologue_transfer(path, load, to, base, first);
			prologue_transfer(path, load, second, base, first + 8);
		}
		if (code >> 23 & 1)
			unwind_move(&path->now, base, base, offset);
	} else if ((code & 0x3b200400) ==
	           0x38000400) { /* ldr, str, which write their address back */
		offset = (uint32_t)elf_signed(code >> 12, 9);
		if (code >> 23 == 0x1f0 && to != SP)
			prologue_transfer(path, load, to, base, code >> 11 & 1 ? offset : 0);
		unwind_move(&path->now, base, base, offset);
	} else if (code >> 23 == 0x1f2 && to != SP) { /* ldr, str */
		prologue_transfer(path, load, to, base, offset * 8);
	} else if ((code & 0xbf800000) == 0x91000000) { /* add, sub */
		offset <<= code >> 22 & 1 ? 12 : 0;
		unwind_move(&path->now, to, base, code >> 30 & 1 ? -offset : offset);
	} else if (code >> 21 == 0x694 && to != SP) { /* mov, as for the size of a large frame */
		path->now.places[to] = unwind_place(UNWIND_CONSTANT, 0, code >> 5 & 0xffff);
	} else if ((code & 0xbfe0001f) == 0x8b20001f) { /* add or sub of a register, to sp */
		struct unwind_place size = path->now.places[code >> 16 & 31];

		offset = (uint32_t)size.offset;
		unwind_move(&path->now, SP, base, code >> 30 & 1 ? -offset : offset);
		if (size.how != UNWIND_CONSTANT || second % 8)
			prologue_forget(path, SP);
	} else if (code >> 23 == 0x124 || (code & 0xffa0f800) == 0x04205000 ||
	           (to != SP && to != 29 &&
	            (code >> 26 & 7) == 4)) { /* and, addvl, other constants */
		prologue_forget(path, to);
	} else if (code >> 26 == 0x25 || (code & 0xfefff000) == 0xd63f0000) { /* bl, blr */
		prologue_calls(path, code >> 30 & 1 ? 0 : (uint32_t)elf_signed(code, 26) * 4);
	} else if (code >> 26 == 5) {
		prologue_jump(path, (uint32_t)elf_signed(code, 26) * 4, PROLOGUE_ALWAYS);
	} else if (code >> 24 == 0x54 || (code >> 26 & 31) == 13) { /* b.cond, cbz, tbz */
		prologue_jump(path, (uint32_t)elf_signed(code >> 5, code >> 25 & 1 ? 14 : 19) * 4,
		              PROLOGUE_MAYBE);
	} else if (code >> 25 == 0x6b) { /* ret, br; tail calls and stubs use x16 and x17 */
		path->flow = code >> 22 & 1 || base / 2 == 8 ? PROLOGUE_RETURN : PROLOGUE_INDIRECT;
	} else if (code >> 21 == 0x6a1 || code >> 16 == 0) { /* brk, udf */
		path->flow = PROLOGUE_STOP;
	} else if (code >> 12 == 0xd5032) {
		path->flow = PROLOGUE_PADDING;
	}
}

enum { PROLOGUE_IP = 12, PROLOGUE_SP, PROLOGUE_LR, PROLOGUE_PC };
enum {
	PROLOGUE_LOAD = 1 << 20,
	PROLOGUE_WRITE = 1 << 21,
	PROLOGUE_UP = 1 << 23,
	PROLOGUE_BEFORE = 1 << 24
};

static void prologue_arm_word(struct prologue_path *path, bool load, unsigned which, unsigned base,
                              uint32_t offset)
{
	if (which != PROLOGUE_PC) {
		prologue_transfer(path, load, which, base, offset);
	} else if (load) { /* the stubs of the PLT jump through ip */
		path->flow = base == PROLOGUE_SP || base == PROLOGUE_IP ? PROLOGUE_RETURN
		                                                        : PROLOGUE_INDIRECT;
		if (base == PROLOGUE_SP)
			prologue_transfer(path, true, PROLOGUE_LR, base, offset);
	}
}

/* A load or store of up to two registers, with its flags and registers where ARM has them. */
static void prologue_arm_indexed(struct prologue_path *path, uint32_t code, uint32_t offset,
                                 int second)
{
	unsigned base = code >> 16 & 15;

	offset = code & PROLOGUE_UP ? offset : -offset;
	uint32_t first = code & PROLOGUE_BEFORE ? offset : 0;
	prologue_arm_word(path, code & PROLOGUE_LOAD, code >> 12 & 15, base, first);
	if (second >= 0)
		prologue_arm_word(path, code & PROLOGUE_LOAD, second & 15, base, first + 4);
	if (code & PROLOGUE_WRITE || !(code & PROLOGUE_BEFORE))
		unwind_move(&path->now, base, base, offset);
}

/* ldm, stm, vldm and vstm, which ARM and Thumb encode alike. */
static void prologue_arm_multiple(struct prologue_path *path, uint32_t code)
{
	bool vector = code >> 26 & 1, up = code & PROLOGUE_UP;
	uint32_t size = 4 * (vector ? code & 255 : (uint32_t)pmu__bit_count(code & 0xffff));
	uint32_t offset = (up ? 0 : -size) + (up == !!(code & PROLOGUE_BEFORE) ? 4 : 0);
	unsigned base = code >> 16 & 15;

	for (unsigned i = 0; i < 16 && !vector; i++) {
		if (code >> i & 1) {
			prologue_arm_word(path, code & PROLOGUE_LOAD, i, base, offset);
			offset += 4;
		}
	}
	if (code & PROLOGUE_WRITE)
		unwind_move(&path->now, base, base, up ? size : -size);
}

static void prologue_arm_move(struct prologue_path *path, unsigned to, unsigned from,
                              uint32_t offset)
{
	if (to == PROLOGUE_PC) /* Thumb enters a stub by `bx pc` */
		path->flow = from >= PROLOGUE_LR && !offset ? PROLOGUE_RETURN : PROLOGUE_INDIRECT;
	else if (from == PROLOGUE_PC)
		prologue_forget(path, to);
	else
		unwind_move(&path->now, to, from, offset);
}

static void prologue_arm_clobber(struct prologue_path *path, unsigned to)
{
	prologue_arm_move(path, to, PROLOGUE_PC, 1);
}

static void prologue_arm(struct prologue_path *path, uint32_t code)
{
	unsigned kind = code >> 25 & 7, operation = code >> 21 & 15;
	unsigned to = code >> 12 & 15, from = code >> 16 & 15;

	if (code >> 28 == 15) {
		if (kind == 5)
			prologue_calls(path,
			               (uint32_t)elf_signed(code, 24) * 4 + 8 + (code >> 23 & 2));
		return;
	}
	path->condition = code >> 28;
	if ((code >> 24 & 15) == 11 || (code & 0x0ffffff0) == 0x012fff30) { /* bl, blx */
		prologue_calls(path, kind == 5 ? (uint32_t)elf_signed(code, 24) * 4 + 8 : 0);
	} else if (kind == 5) {
		prologue_jump(path, (uint32_t)elf_signed(code, 24) * 4 + 8, PROLOGUE_ALWAYS);
	} else if (kind == 4 || kind == 6) {
		prologue_arm_multiple(path, code);
	} else if ((code & 0x0ffffff0) == 0x012fff10 ||
	           (code & 0x0fef0ff0) == 0x01a00000) { /* bx, mov */
		prologue_arm_move(path, to, code & 15, 0);
	} else if (kind == 2 && !(code >> 22 & 1)) { /* ldr, str */
		prologue_arm_indexed(path, code, code & 4095, -1);
	} else if ((code & 0x0e5000d0) == 0x004000d0) { /* ldrd, strd */
		prologue_arm_indexed(path, code | (code & 32 ? 0 : PROLOGUE_LOAD),
		                     (code >> 4 & 0xf0) | (code & 15), (int)to + 1);
	} else if (kind == 1 && (operation == 2 || operation == 4)) { /* sub, add */
		prologue_arm_move(path, to, from, elf_arm_constant(code) * (operation - 3));
	} else if ((kind < 2 && operation >> 2 != 2 && (kind || (code & 0x90) != 0x90)) ||
	           (code & 0x0e100010) == 0x06100000) {
		prologue_arm_clobber(path, to);
	} else if ((code & 0x0ff000f0) == 0x07f000f0) { /* udf */
		path->flow = PROLOGUE_STOP;
	}
}

static void prologue_thumb_wide(struct prologue_path *path, uint32_t code)
{
	unsigned to = code >> 8 & 15, from = code >> 16 & 15;
	uint32_t constant = (code >> 15 & 0x800) | (code >> 4 & 0x700) | (code & 255);
	uint32_t sign = code >> 26 & 1, one = code >> 13 & 1, two = code >> 11 & 1;

	if (code == 0xf3af8000) {
		path->flow = PROLOGUE_PADDING;
	} else if ((code & 0xf8008000) == 0xf0008000 && code & 0x5000) { /* b, bl, blx */
		constant = sign << 23 | (one ^ sign ^ 1) << 22 | (two ^ sign ^ 1) << 21 |
		           (code >> 5 & 0x1ff800) | (code & 0x7ff);
		prologue_jump(path, (uint32_t)elf_signed(constant, 24) * 2 + 4, PROLOGUE_ALWAYS);
		if (code & 0x4000)
			prologue_calls(path, path->distance -
			                             (code & 0x1000 ? 0 : (uint32_t)path->at & 2));
	} else if ((code & 0xf8008000) == 0xf0008000) {
		constant =
		        sign << 19 | two << 18 | one << 17 | (code >> 5 & 0x1f800) | (code & 0x7ff);
		if ((code >> 23 & 7) != 7)
			prologue_jump(path, (uint32_t)elf_signed(constant, 20) * 2 + 4,
			              PROLOGUE_MAYBE);
	} else if ((code & 0xfe400000) == 0xe8000000 || code >> 25 == 0x76) {
		prologue_arm_multiple(path, code);
	} else if ((code & 0xfff0ffe0) == 0xe8d0f000 ||
	           (code & 0xfff0f800) == 0xf850f000) { /* tbb, tbh, ldr pc */
		path->flow = PROLOGUE_INDIRECT;
	} else if (code >> 25 == 0x74) { /* ldrd, strd */
		if (code & (PROLOGUE_BEFORE | PROLOGUE_WRITE))
			prologue_arm_indexed(path, code, (code & 255) * 4, (int)to);
	} else if (code >> 21 == 0x7c6) { /* ldr, str */
		prologue_arm_indexed(path, (code & 0x1ff000) | PROLOGUE_BEFORE | PROLOGUE_UP,
		                     code & 4095, -1);
	} else if (code >> 21 == 0x7c2 && two) { /* the same, with the flags lower down */
		prologue_arm_indexed(
		        path, (code & 0x1ff000) | (code & 0x600) << 14 | (code & 0x100) << 13,
		        code & 255, -1);
	} else if (to == PROLOGUE_PC || (code >> 27 != 0x1e && code >> 25 != 0x75)) {
		return; /* a comparison, or no arithmetic */
	} else if ((code & 0xfb500000) == 0xf2000000 &&
	           (code >> 23 & 1) == (code >> 21 & 1)) { /* addw, subw */
		prologue_arm_move(path, to, from, code >> 23 & 1 ? -constant : constant);
	} else if ((code & 0xfb400000) == 0xf1000000 &&
	           (code >> 23 & 1) == (code >> 21 & 1)) { /* add, sub */
		if (constant > 255)
			constant = constant < 0x400
			                   ? 0
			                   : (constant % 128 + 128) << (32 - constant / 128);
		prologue_arm_move(path, to, from, code >> 23 & 1 ? -constant : constant);
	} else {
		prologue_arm_move(path, to,
		                  (code & 0xffef70f0) == 0xea4f0000 ? code & 15 : PROLOGUE_PC, 0);
	}
}

static void prologue_thumb(struct prologue_path *path, struct pmu__cursor *bytes)
{
	uint32_t code = (uint32_t)elf_number(bytes, 2), top = code >> 8, low = code & 255;
	unsigned high_to = (code >> 4 & 8) | (code & 7);

	if (path->block) {
		path->condition = path->block >> 4;
		path->block = path->block & 7 ? (path->block & 0xe0) | (path->block << 1 & 31) : 0;
	}
	if (top >= 0xe8)
		prologue_thumb_wide(path, code << 16 | (uint32_t)elf_number(bytes, 2));
	else if (top >= 0xe0)
		prologue_jump(path, (uint32_t)elf_signed(code, 11) * 2 + 4, PROLOGUE_ALWAYS);
	else if (top - 0xd0 < 14)
		prologue_jump(path, (uint32_t)elf_signed(code, 8) * 2 + 4, PROLOGUE_MAYBE);
	else if ((top & 0xf5) == 0xb1) /* cbz, cbnz */
		prologue_jump(path, (code >> 3 & 64) + (code >> 2 & 62) + 4, PROLOGUE_MAYBE);
	else if (top >> 1 == 0xb4 >> 1) /* push */
		prologue_arm_multiple(path, 0xe92d0000 | (top & 1) << PROLOGUE_LR | low);
	else if (top >> 1 == 0xbc >> 1) /* pop */
		prologue_arm_multiple(path, 0xe8bd0000 | (top & 1) << PROLOGUE_PC | low);
	else if (top == 0xb0)
		unwind_move(&path->now, PROLOGUE_SP, PROLOGUE_SP,
		            (low < 128 ? low : 128 - low) * 4);
	else if (top >> 3 == 0xa8 >> 3)
		unwind_move(&path->now, top & 7, PROLOGUE_SP, low * 4);
	else if (top >> 4 == 3) /* adds, subs */
		unwind_move(&path->now, top & 7, top & 7, top & 8 ? -low : low);
	else if (top >> 2 == 0x1c >> 2)
		unwind_move(&path->now, code & 7, code >> 3 & 7, (code >> 6 & 7) * (1 - (top & 2)));
	else if (top == 0x47 && low & 128)
		path->flow = PROLOGUE_CALL;
	else if (top >> 1 == 0x46 >> 1) /* mov, bx */
		prologue_arm_move(path, top & 1 ? PROLOGUE_PC : high_to, code >> 3 & 15, 0);
	else if (top == 0x44)
		prologue_arm_clobber(path, high_to);
	else if (top == 0xde)
		path->flow = PROLOGUE_STOP;
	else if (top == 0xbf && code & 15)
		path->block = low;
	else if (top == 0xbf)
		path->flow = PROLOGUE_PADDING;
}

/* ==== 30. RISC-V instructions ===========================================
 * The same for RV64GC. */

/* Gathers a constant from bit `top` down. Each letter says which bit that is, from a; the sign is in
 * upper case. */
static uint32_t prologue_riscv_constant(uint32_t code, unsigned top, const char *bits)
{
	uint32_t value = 0;

	for (; *bits; bits++, top--)
		if (code >> top & 1 && *bits != '.')
			value |= *bits >= 'a' ? 1U << (*bits - 'a') : UINT32_MAX << (*bits - 'A');
	return value;
}

/* jalr. Stubs and far tail calls go through t1 and t3. */
static void prologue_riscv_indirect(struct prologue_path *path, bool links, unsigned base)
{
	path->flow = links                                  ? PROLOGUE_CALL
	             : base == 1 || base == 6 || base == 28 ? PROLOGUE_RETURN
	                                                    : PROLOGUE_INDIRECT;
}

static void prologue_riscv_short(struct prologue_path *path, uint32_t code)
{
	unsigned kind = (code & 3) << 3 | code >> 13, to = code >> 7 & 31, from = code >> 2 & 31;

	if (code == 1)
		path->flow = PROLOGUE_PADDING;
	else if (!code || code == 0x9002)
		path->flow = PROLOGUE_STOP;
	else if (kind == 0) /* addi4spn */
		unwind_move(&path->now, 8 + from % 8, 2,
		            prologue_riscv_constant(code, 12, "fejihgcd"));
	else if (kind == 8 || (kind == 11 && to == 2)) /* addi, addi16sp */
		unwind_move(&path->now, to, to,
		            prologue_riscv_constant(code, 12,
		                                    kind == 8 ? "F.....edcba" : "J.....egihf"));
	else if (kind == 13)
		prologue_jump(path, prologue_riscv_constant(code, 12, "Lejikghdcbf"),
		              PROLOGUE_ALWAYS);
	else if (kind == 14 || kind == 15)
		prologue_jump(path, prologue_riscv_constant(code, 12, "Ied...hgcbf"),
		              PROLOGUE_MAYBE);
	else if (kind == 19 || kind == 23) /* ldsp, sdsp */
		prologue_transfer(
		        path, kind == 19, kind == 19 ? to : from, 2,
		        prologue_riscv_constant(code, 12, kind == 19 ? "f.....edihg" : "fedihg"));
	else if (kind == 20 && !from)
		prologue_riscv_indirect(path, code >> 12 & 1, to);
	else if (kind == 20 && code >> 12 & 1) /* add */
		prologue_forget(path, to);
	else if (kind == 20)
		unwind_move(&path->now, to, from, 0);
}

static void prologue_riscv(struct prologue_path *path, struct pmu__cursor *bytes)
{
	uint32_t code = (uint32_t)elf_number(bytes, 2);

	if (~code & 3) {
		prologue_riscv_short(path, code);
		return;
	}
	code |= (uint32_t)elf_number(bytes, 2) << 16;
	unsigned kind = code & 0x707f, to = code >> 7 & 31, base = code >> 15 & 31;
	uint32_t constant = (uint32_t)elf_signed(code >> 20, 12);
	uint32_t distance = prologue_riscv_constant(code, 31, "Ukjihgfedcbltsrqponm");

	if (code == 0x13)
		path->flow = PROLOGUE_PADDING;
	else if (kind == 0x13)
		unwind_move(&path->now, to, base, constant);
	else if (kind == 0x3003)
		prologue_transfer(path, true, to, base, constant);
	else if (kind == 0x3023)
		prologue_transfer(path, false, code >> 20 & 31, base, (constant & ~31U) | to);
	else if (kind % 128 == 0x63)
		prologue_jump(path, prologue_riscv_constant(code, 31, "Mkjihgf.............edcbl"),
		              PROLOGUE_MAYBE);
	else if (kind % 128 == 0x6f && to)
		prologue_calls(path, distance);
	else if (kind % 128 == 0x6f)
		prologue_jump(path, distance, PROLOGUE_ALWAYS);
	else if (kind == 0x67)
		prologue_riscv_indirect(path, to, base);
	else if (kind % 128 == 0x33 || kind % 128 == 0x13)
		prologue_forget(path, to);
}

/* ==== 31. Reading code ==================================================
 * A rule for code that has no table. The surest way is to follow the code on to a return, which
 * needs no symbol. If it never returns, its prologue is followed from the function's start. */

struct prologue_reader {
	const struct unwind_cpu *cpu;
	struct elf_part segment;
	uint64_t pc;
	uint64_t end; /* of the function, if known */
	bool thumb, exact;
	bool in_case; /* the pc is taken to have the frame of the function's first switch */
};

static void prologue_start(const struct prologue_reader *reader, struct prologue_path *path,
                           uint64_t at)
{
	memset(path, 0, sizeof *path);
	path->at = at;
	path->sp = reader->cpu->sp;
	path->condition = PROLOGUE_ALWAYS;
}

/* Moves a path over one instruction, to the next in memory. */
static void prologue_step(const struct prologue_reader *reader, struct prologue_path *path)
{
	struct pmu__cursor code = reader->segment.bytes;

	pmu__take(&code, path->at - reader->segment.address);
	size_t left = pmu__left(&code);
	path->flow = PROLOGUE_NEXT;
	path->condition = PROLOGUE_ALWAYS;
	path->distance = 0;
	if (PMU_WITH_REPORT ? reader->cpu->pushes : ON_X86)
		prologue_x86(path, &code, reader->cpu);
	else if (PMU_WITH_REPORT ? reader->cpu->machine == ELF_RISCV : ON_RISCV)
		prologue_riscv(path, &code);
	else if (reader->thumb)
		prologue_thumb(path, &code);
	else if (reader->cpu->word == 8)
		prologue_arm64(path, (uint32_t)elf_number(&code, 4));
	else
		prologue_arm(path, (uint32_t)elf_number(&code, 4));
	path->at += code.failed ? 1 : left - pmu__left(&code);
	if (code.failed)
		path->flow = PROLOGUE_STOP;
}

static bool prologue_follows_call(const struct prologue_reader *reader)
{
	unsigned unit = reader->cpu->pushes                                  ? 1
	                : reader->thumb || reader->cpu->machine == ELF_RISCV ? 2
	                                                                     : 4;
	struct prologue_path path;

	for (unsigned size = unit; size < 8; size += unit) {
		prologue_start(reader, &path, reader->pc - size);
		prologue_step(reader, &path);
		if (path.flow == PROLOGUE_CALL && path.at == reader->pc)
			return true;
	}
	return false;
}

/* A sample does not carry the processor's mode. Words of ARM code mostly start with e0 to e5, and
 * hardly ever with 4, 6, 7 or f, as half those of Thumb code do. The nearest count most. */
static bool prologue_looks_like_thumb(const struct prologue_reader *reader)
{
	int thumb = 0;

	for (int i = -12; i <= 12; i++) {
		uint64_t offset = reader->pc - reader->segment.address + (uint64_t)(4 * i);
		uint32_t top = (uint32_t)elf_peek(&reader->segment.bytes, offset, 4) >> 24;

		thumb += (top - 0xe0 < 6 ? -1 : top != 0xff && 0x80d0 >> top / 16 & 1) *
		         (13 - abs(i));
	}
	return reader->pc & 2 || thumb >= 0;
}

static void prologue_call(const struct unwind_cpu *cpu, struct prologue_path *path)
{
	struct unwind_place sp = unwind_sum(&path->now, cpu->sp, 0);

	if (sp.how != UNWIND_SUM)
		sp = path->calling;
	if (!path->calling.how || sp.base != path->calling.base || sp.offset > path->calling.offset)
		path->calling = sp;
	prologue_forget(path, cpu->link);
}

/* A jump may be a tail call, to a function that saves the registers anew. */
static void prologue_go(struct prologue_path *path, uint64_t target)
{
	struct unwind_place sp = unwind_sum(&path->now, path->sp, 0);

	path->at = target;
	EACH_OF (home, path->homes)
		if (sp.how == UNWIND_SUM &&
		    (home->address.base != sp.base || home->address.offset < sp.offset))
			home->address.how = UNWIND_SAME;
}

/* The rule at the start of a path that has come to a return. A path that ran on from a call that
 * never returns, into the next function, leaves the stack as it was at that call. */
static bool prologue_returned(const struct unwind_cpu *cpu, struct prologue_path *path)
{
	struct unwind_rule *rule = &path->now;
	struct unwind_place sp = unwind_sum(rule, cpu->sp, 0);
	bool called = path->calling.how && path->calling.base == sp.base;
	int64_t freed = (int64_t)sp.offset - (called ? path->calling.offset : 0);

	if (sp.how != UNWIND_SUM || (called && freed <= 0) || (sp.base == cpu->sp && sp.offset < 0))
		return false;
	/* An indirect jump is a tail call if it follows an epilogue. */
	if (path->flow == PROLOGUE_INDIRECT &&
	    (freed <= 0 || (cpu->pushes && (!called || (freed + cpu->word) % 16))))
		return false;
	if (READS_X86 && cpu->pushes) {
		unwind_load(rule, cpu->link, cpu->sp, 0);
		unwind_move(rule, cpu->sp, cpu->sp, cpu->word);
	}
	unwind_move(rule, UNWIND_CFA, cpu->sp, 0);
	unwind_move(rule, UNWIND_PC, cpu->link, 0);
	return rule->places[UNWIND_PC].how != UNWIND_UNKNOWN;
}

/* Completes the step from `path` to `next`. False if the path ends there. */
static bool prologue_goes_on(const struct prologue_reader *reader, const struct prologue_path *path,
                             struct prologue_path *next, bool to_pc, bool calls)
{
	if (next->flow == PROLOGUE_JUMP)
		prologue_go(next, path->at + (uint64_t)(int32_t)next->distance);
	/* A call does not return if its function ends there, nor, as a rule, if padding follows. */
	if (next->flow == PROLOGUE_CALL) {
		prologue_call(reader->cpu, next);
		return calls && (to_pc || next->at != reader->end);
	}
	if (next->flow == PROLOGUE_PADDING && path->flow == PROLOGUE_CALL)
		return !to_pc || reader->end;
	return next->flow < PROLOGUE_RETURN;
}

/* Follows every path from `path->at` until one returns or, if `to_pc`, comes to the reader's pc.
 * A path's condition is known to hold; so ARM's conditional epilogues run whole or not at all. */
static bool prologue_explore(const struct prologue_reader *reader, struct prologue_path *path,
                             bool to_pc, bool calls)
{
	enum { MOST_STEPS = 3000 };
	struct prologue_path forks[48], *next = forks;
	uint8_t seen[4096] = { 0 };

	for (int steps = 0; steps < MOST_STEPS; steps++) {
		uint8_t *mark = &seen[path->at / 8 % sizeof seen],
		        bit = (uint8_t)(1 << path->at % 8);
		unsigned known = path->condition < PROLOGUE_ALWAYS ? path->condition : UINT_MAX;

		if (to_pc && path->at == reader->pc)
			return true;
		*next = *path;
		prologue_step(reader, next);
		uint64_t after = next->at;
		unsigned condition = next->condition, sp = path->sp;
		bool sure = condition == PROLOGUE_ALWAYS || condition == known;
		bool fresh = !(*mark & bit) || (known != UINT_MAX && condition < PROLOGUE_ALWAYS);
		bool matters = next->flow >= PROLOGUE_CALL ||
		               next->now.places[sp].offset != path->now.places[sp].offset;
		bool runs = fresh && (sure || (matters && (condition ^ 1) != known));
		bool leaves = next->flow == PROLOGUE_RETURN || next->flow == PROLOGUE_INDIRECT;

		*mark |= bit;
		if (runs && leaves &&
		    (to_pc ? reader->in_case && next->flow == PROLOGUE_INDIRECT &&
		                     next->now.places[sp].offset < 0
		           : prologue_returned(reader->cpu, next))) {
			*path = *next;
			return true;
		}
		runs = runs && prologue_goes_on(reader, path, next, to_pc, calls);
		if (fresh && !sure) { /* goes on without the instruction, and keeps the other way */
			path->at = after;
			path->flow = PROLOGUE_NEXT;
			path->block = next->block;
			path->condition = matters || (condition ^ 1) == known ? condition ^ 1
			                                                      : PROLOGUE_ALWAYS;
			next += runs && next < forks + COUNT(forks) - 1;
		} else if (runs || next > forks) {
			next -= !runs;
			*path = *next;
		} else {
			break;
		}
	}
	return false;
}

/* Any call may be one that never returns, so paths without one come first. */
static bool prologue_search(const struct prologue_reader *reader, uint64_t from, bool to_pc,
                            struct prologue_path *path)
{
	for (int calls = 0; calls < 2; calls++) {
		prologue_start(reader, path, from);
		if (!to_pc && !reader->exact)
			prologue_call(reader->cpu, path);
		if (prologue_explore(reader, path, to_pc, calls))
			return true;
	}
	return false;
}

/* The rule at the pc, from the path to it from a function's start. A guessed start must lead to a
 * whole frame, since the middle of a function would give part of one. */
static bool prologue_from(const struct prologue_reader *reader, uint64_t start, bool guessed,
                          struct unwind_rule *rule)
{
	const struct unwind_cpu *cpu = reader->cpu;
	struct prologue_path path;
	unsigned base = cpu->sp;

	if (!prologue_search(reader, start, true, &path))
		return false;
	if (unwind_sum(&path.now, base, 0).how != UNWIND_SUM)
		base = reader->thumb ? 7 : cpu->fp;
	struct unwind_place depth = unwind_sum(&path.now, base, 0);
	uint32_t size = -(uint32_t)depth.offset, pushed = READS_X86 && cpu->pushes ? cpu->word : 0;
	if (depth.how != UNWIND_SUM || depth.base != cpu->sp || depth.offset > 0)
		return false;
	memset(rule, 0, sizeof *rule);
	for (unsigned i = 0; i < cpu->count; i++) {
		struct unwind_place home = path.homes[i].address;

		if (home.how == UNWIND_SUM && path.homes[i].value.how == UNWIND_SAME &&
		    home.base == cpu->sp && home.offset < 0 && i != cpu->sp &&
		    (base != cpu->sp || home.offset >= depth.offset))
			rule->places[i] =
			        unwind_place(UNWIND_LOAD, base, size + (uint32_t)home.offset);
	}
	rule->places[UNWIND_CFA] = unwind_place(UNWIND_SUM, base, size + pushed);
	if (pushed) {
		rule->places[UNWIND_PC] = unwind_place(UNWIND_LOAD, base, size);
		return !guessed || base != cpu->sp || (size + pushed) % 16 == 0;
	}
	unwind_move(rule, UNWIND_PC, cpu->link, 0);
	return rule->places[cpu->link].how == UNWIND_LOAD ||
	       (reader->exact && !guessed && path.now.places[cpu->link].how == UNWIND_SAME);
}

/* With no symbol, a function is taken to start where the stack first grows after a break in the
 * flow. Decoding from far enough back falls into step with the instructions. */
static bool prologue_guess(const struct prologue_reader *reader, struct unwind_rule *rule)
{
	enum { REACH = 2048 };
	uint64_t starts[3] = { 0 }, pc = reader->pc;
	bool broken = false, alone = false;
	struct prologue_path path;

	prologue_start(reader, &path, pc - MIN(pc - reader->segment.address, REACH));
	while (path.at <= pc) {
		struct unwind_place *sp = &path.now.places[reader->cpu->sp];
		uint64_t at = path.at;

		*sp = unwind_place(UNWIND_SAME, 0, 0);
		prologue_step(reader, &path);
		/* A function that is nothing but a jump. */
		if (at == pc && alone && reader->exact && path.flow == PROLOGUE_INDIRECT)
			return prologue_from(reader, pc, false, rule);
		if (broken && sp->offset < 0 && at < pc) {
			memmove(starts + 1, starts, sizeof starts - sizeof *starts);
			starts[0] = at;
			broken = false;
		}
		if (path.flow != PROLOGUE_PADDING)
			alone = path.flow >= PROLOGUE_JUMP && path.condition == PROLOGUE_ALWAYS;
		broken |= alone || path.flow == PROLOGUE_CALL;
	}
	EACH_OF (start, starts)
		if (*start && prologue_from(reader, *start, true, rule))
			return true;
	return false;
}

/* `sure` says that the way led through no call. */
static bool prologue_to_return(const struct prologue_reader *reader, struct unwind_rule *rule,
                               bool *sure)
{
	struct prologue_path path;

	if (reader->pc == reader->end || !prologue_search(reader, reader->pc, false, &path))
		return false;
	*rule = path.now;
	*sure = path.calling.how == UNWIND_SAME;
	return true;
}

/* Whether the pc is in the code that the kernel starts a program at. */
static bool prologue_at_entry(const struct prologue_reader *reader, uint64_t entry)
{
	struct prologue_path path;

	prologue_start(reader, &path, entry & ~(uint64_t)reader->thumb);
	if (reader->pc - path.at > 160)
		return false;
	/* It ends in a jump, or in a call that does not return, which the next function may follow. */
	while (path.at < reader->pc &&
	       (path.flow < PROLOGUE_JUMP || path.condition != PROLOGUE_ALWAYS)) {
		bool called = path.flow == PROLOGUE_CALL;

		prologue_step(reader, &path);
		if (called && (path.flow == PROLOGUE_PADDING || reader->cpu->machine == ELF_ARM))
			return false;
	}
	return path.at == reader->pc && (!reader->exact || path.flow < PROLOGUE_CALL);
}

/* ==== 32. Functions of a binary =========================================
 * The function around an address, by the best evidence. In stripped code with no tables, one starts
 * where a call leads, and ends where no branch of its own leads further. */

static void starts_choose_mode(struct prologue_reader *reader, uint64_t at)
{
	reader->pc = at & ~UINT64_C(3);
	reader->thumb = reader->cpu->machine == ELF_ARM && prologue_looks_like_thumb(reader);
}

/* A start has the item 1 if something shows it, and a size once that has been needed. */
static void starts_read(struct binary *binary, struct prologue_reader *reader)
{
	const struct elf_part *text = &reader->segment;
	struct prologue_path path;
	struct elf_part index;

	prologue_start(reader, &path, text->address);
	for (uint64_t at; (at = path.at) - text->address < text->size;) {
		if (at == text->address || at - reader->pc >= 32)
			starts_choose_mode(reader, at);
		if (!reader->thumb && reader->cpu->machine == ELF_ARM)
			at = path.at += at & 2;
		prologue_step(reader, &path);
		if (path.flow == PROLOGUE_CALL && path.distance)
			elf_span_add(&binary->starts, at + (uint64_t)(int32_t)path.distance, 0, 1);
	}
	elf_segment_of_type(&binary->elf, ELF_EXIDX, &index);
	for (size_t at = 0; reader->cpu->machine == ELF_ARM && at < pmu__left(&index.bytes);
	     at += 8)
		elf_span_add(&binary->starts, exidx_target(&index, at), 0, 1);
	EACH (symbol, binary->symbols) {
		elf_span_add(&binary->starts, symbol->start, 0, 1);
		elf_span_add(&binary->starts, symbol->start + symbol->size, 0, 0);
	}
	elf_span_add(&binary->starts, text->address, 0, 1);
	elf_span_add(&binary->starts, text->address + text->size, 0, 1);
	elf_spans_sort(&binary->starts);
}

/* Past a switch, or a call that may not return, only a new frame shows that another function begins.
 * On ARM, constants follow a function, so a start that nothing shows may be those. */
static uint64_t starts_end(struct prologue_reader *reader, const struct elf_span *span)
{
	uint64_t farthest = span->start, limit = span[1].start;
	bool ended = false, may_end = false, switches = false;
	struct prologue_path path;
	struct unwind_place *sp = &path.now.places[reader->cpu->sp];

	starts_choose_mode(reader, span->start + MIN(16, (limit - span->start) / 2));
	prologue_start(reader, &path, span->start);
	for (uint64_t at; (at = path.at) < limit;) {
		bool called = path.flow == PROLOGUE_CALL;

		*sp = unwind_place(UNWIND_SAME, 0, 0);
		prologue_step(reader, &path);
		may_end |= called && (path.flow == PROLOGUE_PADDING || !reader->cpu->pushes);
		if (path.flow == PROLOGUE_PADDING)
			continue;
		bool grows = sp->base == reader->cpu->sp && sp->offset < 0;
		if (reader->cpu->machine == ELF_ARM && !span->item && grows &&
		    at - span->start - 1 < 128 && path.homes[PROLOGUE_LR].address.offset < 0)
			return at;
		if (at > farthest && (ended || (may_end && grows)))
			return at;
		path.homes[PROLOGUE_LR].address = unwind_place(UNWIND_SAME, 0, 0);
		at += (uint64_t)(int32_t)path.distance;
		if (path.flow == PROLOGUE_JUMP && at < limit)
			farthest = MAX(farthest, at);
		switches |= path.flow == PROLOGUE_INDIRECT;
		may_end = path.flow >= PROLOGUE_JUMP && path.condition == PROLOGUE_ALWAYS;
		ended = may_end && !switches;
	}
	return limit;
}

/* Code that is too large to read, or of an unknown kind, is cut into even ranges. */
static bool starts_function(struct binary *binary, uint64_t address, struct function *function)
{
	enum { MOST_CODE = 16 << 20, RANGE = 256 };
	struct prologue_reader reader = { .cpu = unwind_cpu_of(&binary->elf) };
	elf_spans *starts = &binary->starts;

	if (!elf_section_named(&binary->elf, ".text", &reader.segment))
		reader.segment = binary->elf.code;
	*function = (struct function){ address / RANGE * RANGE, .size = RANGE };
	if (address - reader.segment.address >= pmu__left(&reader.segment.bytes) ||
	    reader.segment.address > UINT64_MAX / 2)
		return false;
	if (!reader.cpu || reader.segment.size > MOST_CODE)
		return true;
	if (!starts->count)
		starts_read(binary, &reader);
	for (size_t i = elf_spans_below(starts, address) - 1;; i++) {
		struct elf_span *span = &starts->items[i];

		if (!span->size)
			span->size = (uint32_t)(starts_end(&reader, span) - span->start);
		*function = (struct function){ span->start, .size = span->size };
		if (address - span->start < span->size)
			return true;
		PUSH(*starts);
		span = &starts->items[i + 1];
		memmove(span + 1, span, (starts->count - i - 2) * sizeof *span);
		*span = (struct elf_span){ function->start + function->size, 0, 0 };
	}
}

static bool binary_function(struct binary *binary, uint64_t address, struct function *function)
{
	struct function symbol;
	struct cfi_entry entry;
	struct pmu__cursor words;

	if (go_function(binary, address, function) >= 0)
		return true;
	bool named = symbol_around(binary, address, &symbol);
	*function = named ? symbol : (struct function){ 0 };
	if (named && !symbol.unbounded)
		return true;
	if (cfi_find(binary, address, &entry))
		*function = (struct function){ entry.start, .size = entry.size };
	else if ((named || !exidx_find(&binary->elf, address, &words, function)) &&
	         !(PMU_WITH_STARTS && starts_function(binary, address, function)))
		return false;
	function->name = named && function->start == symbol.start ? symbol.name : NULL;
	return true;
}

static void binary_free(struct binary *binary)
{
	free(binary->symbols.items);
	free(binary->starts.items);
	free(binary->slots.items);
	EACH_OF (table, binary->cfi)
		free(table->index.items);
}

/* ==== 33. Unwind sites ==================================================
 * Finds how to leave one address, from tables, landmarks or the code itself, and remembers it. */

struct code {
	struct binary *binary; /* NULL if the code cannot be read */
	uint64_t address;      /* in the binary */
	const char *mapping;
	bool missing;
	bool jit;      /* then the binary is empty, and the code is read from the process */
	bool unframed; /* its runtime is not known to keep frame pointers */
};

/* The unwinder's view of a process. Its caller puts this at the start of a struct of its own. */
struct address_space {
	/* False if the address is in no executable mapping. */
	bool (*find_code)(const struct address_space *space, uint64_t address, struct code *code);
	/* Returns how much could be read. It is called only for a live process. */
	size_t (*read)(const struct address_space *space, void *to, uint64_t address, size_t size);
};

enum unwind_kind {
	UNWIND_NO_RULE,
	UNWIND_TABLE,
	UNWIND_PROLOGUE, /* from the code since the function's start */
	UNWIND_EPILOGUE, /* from the code up to a return, with no call on the way */
	UNWIND_READ,     /* from any other way to a return, or from ARM's index */
	UNWIND_SIGNAL,
	UNWIND_SWITCH, /* Go's runtime has changed stacks here */
	UNWIND_ROOT,
	UNWIND_MISSING,
};

/* Whether a rule leads on from such a place. */
static bool unwind_has_rule(enum unwind_kind kind)
{
	return kind == UNWIND_TABLE || kind == UNWIND_PROLOGUE || kind == UNWIND_EPILOGUE ||
	       kind == UNWIND_READ;
}

/* All that is known of one address of a binary. */
struct unwind_site {
	uint64_t address;
	uint32_t key;
	uint8_t kind;
	bool follows_call, jit, unframed;
	bool interrupts;   /* its caller's pc is exact */
	bool framed;       /* the frame pointer points at its saved value and the return address */
	uint32_t restores; /* the registers that the rule changes */
	const struct cfi_table *table;
	struct unwind_rule rule;
};

/* Code that a return address can point at and that has no table in some C library: the system
 * call that ends a signal handler, and the one that ends a thread. */
static const struct {
	uint8_t machine, kind, size;
	char code[9];
} unwind_landmarks[] = {
#if READS_X86
	{ ELF_X86_64, UNWIND_SIGNAL, 9, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05" },
	{ ELF_X86_64, UNWIND_ROOT, 8, "\x89\xc7\x31\xc0\xb0\x3c\x0f\x05" },
	{ ELF_I386, UNWIND_SIGNAL, 8, "\x58\xb8\x77\0\0\0\xcd\x80" },
	{ ELF_I386, UNWIND_SIGNAL, 7, "\xb8\xad\0\0\0\xcd\x80" },
	{ ELF_I386, UNWIND_ROOT, 7, "\x89\xc3\x31\xc0\x40\xcd\x80" },
#endif
	{ ELF_ARM64, UNWIND_SIGNAL, 8, "\x68\x11\x80\xd2\x01\0\0\xd4" },
	{ ELF_ARM64, UNWIND_ROOT, 8, "\xa8\x0b\x80\xd2\x01\0\0\xd4" },
	{ ELF_ARM, UNWIND_SIGNAL, 8, "\x77\x70\xa0\xe3\0\0\0\xef" },
	{ ELF_ARM, UNWIND_SIGNAL, 8, "\xad\x70\xa0\xe3\0\0\0\xef" },
	{ ELF_ARM, UNWIND_ROOT, 8, "\x01\x70\xa0\xe3\0\0\0\xef" },
	{ ELF_ARM, UNWIND_SIGNAL, 6, "\x4f\xf0\x77\x07\0\xdf" },
	{ ELF_ARM, UNWIND_SIGNAL, 6, "\x4f\xf0\xad\x07\0\xdf" },
	{ ELF_ARM, UNWIND_ROOT, 6, "\x4f\xf0\x01\x07\0\xdf" },
	{ ELF_RISCV, UNWIND_SIGNAL, 8, "\x93\x08\xb0\x08\x73\0\0\0" },
	{ ELF_RISCV, UNWIND_ROOT, 8, "\x93\x08\xd0\x05\x73\0\0\0" },
};

enum { UNWIND_CACHE_BITS = 12 };

/* Starts as zeros. Sites are used in turn, so that few of them take few pages. */
struct unwind_cache {
	uint32_t serials, turn;
	uint32_t vector_length;        /* for samples that lack it; or 0 */
	struct unwind_site unreadable; /* stands for all code that has no file */
	uint16_t slots[4 << UNWIND_CACHE_BITS];
	struct unwind_site sites[1 << UNWIND_CACHE_BITS];
};

static enum unwind_kind unwind_read_code(struct binary *binary, struct prologue_reader *reader,
                                         struct unwind_rule *rule)
{
	if (!PMU_WITH_DECODERS)
		return UNWIND_NO_RULE;
	struct function function;
	struct unwind_rule made;
	bool sure = false;
	bool named = symbol_around(binary, reader->pc - !reader->exact, &function) &&
	             !function.label && !function.unbounded;

	reader->end = named ? function.start + function.size : 0;
	if (reader->exact && reader->cpu->machine == ELF_ARM)
		reader->thumb = named ? function.thumb : prologue_looks_like_thumb(reader);
	if (named ? function.start == (binary->elf.entry & ~(uint64_t)reader->thumb)
	          : prologue_at_entry(reader, binary->elf.entry))
		return UNWIND_ROOT;
	bool returns = prologue_to_return(reader, rule, &sure);
	if (sure)
		return UNWIND_EPILOGUE;
	/* The cold part of a function is entered with the frame already made. */
	named = named && !find_text(function.name, ".cold");
	bool found = named ? prologue_from(reader, function.start, false, &made)
	                   : prologue_guess(reader, &made);
	/* In an interpreter's loop, every way to the pc and from it leads through a jump table. */
	reader->in_case = named && !found && !returns && !reader->cpu->pushes;
	if (!found && !(reader->in_case && prologue_from(reader, function.start, false, &made)))
		/* On i386 a callee may pop its arguments, which only the other reading can show. */
		return returns && reader->cpu->machine != ELF_I386 ? UNWIND_READ : UNWIND_NO_RULE;
	/* After a call that does not return come constants, which may lead anywhere if read as code. */
	struct unwind_place one = rule->places[UNWIND_CFA], other = made.places[UNWIND_CFA];
	if (returns && (one.base != other.base || one.offset == other.offset))
		return UNWIND_READ;
	*rule = made;
	return returns && !named ? UNWIND_NO_RULE : UNWIND_PROLOGUE;
}

static enum unwind_kind unwind_study(struct binary *binary, struct prologue_reader *reader,
                                     struct unwind_site *site)
{
	uint64_t inside = reader->pc - !reader->exact;
	struct unwind_rule *rule = &site->rule;
	const struct pmu__cursor *code = &reader->segment.bytes;
	uint64_t offset = reader->pc - reader->segment.address;
	struct cfi_entry entry;

	EACH_OF (mark, unwind_landmarks) {
		if (mark->machine == reader->cpu->machine && elf_holds(code, offset, mark->size) &&
		    !memcmp(code->at + offset, mark->code, mark->size) &&
		    (mark->kind == UNWIND_SIGNAL || !reader->exact))
			return mark->kind;
	}
	/* GCC's tables for ARM miss some steps of an epilogue. */
	if (reader->exact && reader->cpu->machine == ELF_ARM &&
	    unwind_read_code(binary, reader, rule) == UNWIND_EPILOGUE)
		return UNWIND_EPILOGUE;
	if (cfi_find(binary, inside, &entry) && cfi_rule(&entry, inside, rule)) {
		site->table = entry.table;
		site->interrupts = entry.signal;
		return rule->places[UNWIND_PC].how == UNWIND_UNKNOWN ? UNWIND_ROOT : UNWIND_TABLE;
	}
	if (!reader->exact && exidx_rule(&binary->elf, inside, rule))
		return UNWIND_READ;
	enum unwind_kind kind = unwind_read_code(binary, reader, rule);
	return kind == UNWIND_NO_RULE && exidx_rule(&binary->elf, inside, rule) ? UNWIND_READ
	                                                                        : kind;
}

static bool unwind_is_framed(const struct unwind_cpu *cpu, const struct unwind_site *site,
                             bool exact)
{
	const struct unwind_place *places = site->rule.places, *fp = &places[cpu->fp];

	if (!unwind_has_rule(site->kind))
		return site->kind == UNWIND_NO_RULE;
	if (fp->how == UNWIND_COMPUTE_LOAD) /* a realigned stack */
		return !exact;
	return fp->how == UNWIND_LOAD && places[UNWIND_PC].how == UNWIND_LOAD &&
	       places[UNWIND_PC].offset - (int64_t)fp->offset == cpu->word &&
	       (places[UNWIND_CFA].base == cpu->fp || (cpu->machine == ELF_ARM64 && !exact));
}

/* The scheduler's stack starts anew at mcall and morestack; before Go 1.21, which left no frame pointer
 * to follow back, at every change of stacks. */
static bool unwind_study_go(struct binary *binary, const struct prologue_reader *reader,
                            struct unwind_site *site)
{
	const struct unwind_cpu *cpu = reader->cpu;
	struct function function;
	int32_t depth = go_function(binary, site->address, &function);

	if (depth < 0)
		return false;
	int role = pmu__starts(function.name, "runtime.")
	                   ? pmu__word_index(
	                             "systemstack asmcgocall nanotime1 walltime* goexit mstart "
	                             "rt0_go mcall morestack asyncPreempt sigpanic",
	                             function.name + strlen("runtime."))
	           : equal(function.name, "time.now") && cpu->machine == ELF_X86_64 ? 0
	                                                                            : -1;
	bool switches = role >= 0 && role < 4;

	go_rule(cpu, (uint32_t)depth, &site->rule);
	/* A signal handler made up the call, and first pushed the link register. */
	site->interrupts = role >= 9;
	if (site->interrupts && !cpu->pushes) {
		unwind_load(&site->rule, cpu->link, cpu->sp, (uint32_t)depth);
		site->rule.places[UNWIND_CFA].offset += cpu->machine == ELF_ARM64 ? 16 : cpu->word;
	}
	site->kind = switches && depth                                         ? UNWIND_SWITCH
	             : (role >= 4 && role < 9) || (switches && !reader->exact) ? UNWIND_ROOT
	                                                                       : UNWIND_TABLE;
	site->framed = depth;
	site->follows_call = true;
	return true;
}

/* Of code that a runtime made, only a short way to a return is read: that of a trampoline or a leaf. */
static void unwind_study_jit(const struct address_space *space, struct prologue_reader reader,
                             struct unwind_site *site)
{
	uint8_t bytes[512];
	uint64_t start = reader.pc - MIN(reader.pc % 4096, sizeof bytes / 4);
	size_t got = space->read(space, bytes, start, sizeof bytes);
	bool sure;

	reader.segment.address = start;
	reader.segment.bytes = pmu__cursor_of(bytes, got, false);
	site->kind = PMU_WITH_DECODERS && reader.cpu->machine != ELF_ARM &&
	                             prologue_to_return(&reader, &site->rule, &sure)
	                     ? UNWIND_READ
	                     : UNWIND_NO_RULE;
	site->framed = !site->unframed && (site->kind == UNWIND_NO_RULE ||
	                                   site->rule.places[reader.cpu->fp].how == UNWIND_LOAD);
	site->follows_call = true;
}

/* The result lasts until the next call. */
static const struct unwind_site *unwind_site_in(struct unwind_cache *cache,
                                                const struct unwind_cpu *cpu,
                                                const struct address_space *space,
                                                const struct code *code, bool exact, bool thumb)
{
	enum { BITS = UNWIND_CACHE_BITS };
	struct binary *binary = code->binary;

	if (!binary->serial)
		binary->serial = ++cache->serials;
	uint32_t key = binary->serial << 2 | (uint32_t)exact << 1 | thumb;
	uint16_t *slot = &cache->slots[((uint32_t)code->address + key * 0x10001) * 0x9e3779b1 >>
	                               (30 - BITS)];
	struct unwind_site *site = &cache->sites[*slot];
	if (site->key == key && site->address == code->address)
		return site;

	struct prologue_reader reader = {
		.cpu = cpu, .pc = code->address + !exact, .thumb = thumb, .exact = exact
	};
	elf_segment_around(&binary->elf, code->address, &reader.segment);
	*slot = (uint16_t)(cache->turn++ % (1 << BITS));
	site = &cache->sites[*slot];
	site->key = key;
	site->address = code->address;
	site->interrupts = false;
	site->jit = code->jit;
	site->unframed = code->unframed;
	if (PMU_WITH_RECORD && code->jit) {
		unwind_study_jit(space, reader, site);
	} else if (!unwind_study_go(binary, &reader, site)) {
		site->follows_call = PMU_WITH_DECODERS && !exact && prologue_follows_call(&reader);
		site->kind = (uint8_t)unwind_study(binary, &reader, site);
		site->framed = unwind_is_framed(cpu, site, exact);
	}
	site->restores = 0;
	for (unsigned i = 0; i < cpu->count; i++)
		site->restores |= (uint32_t)(site->rule.places[i].how != UNWIND_SAME) << i;
	return site;
}

/* ==== 34. Unwinding =====================================================
 * From a sample's registers and its copy of the stack to a chain of return addresses. A rule that
 * no table gave counts only if it leads to just after a call. */

/* Recordings hold these numbers. */
enum stack_end {
	STACK_COMPLETE,
	STACK_COPY_ENDED,
	STACK_NO_RULE,
	STACK_NO_FILE,
	STACK_TOO_DEEP,
	STACK_NOT_COPIED, /* the kernel stops at a page that is not in memory */
	STACK_ELSEWHERE,  /* a signal handler has a stack of its own */
	STACK_GONE,       /* there was none to copy, as in exec and exit */
	STACK_IN_JIT,
	STACK_ASLEEP, /* it needs a register that only a stop would give */
	STACK_LOST,   /* the wait is known, but not its sample */
	STACK_ENDS
};
enum { STACK_LIMIT = 1024 };

/* Innermost first. The first address is exact; each of the others is one past what it stands for. */
struct stack {
	uint64_t frames[STACK_LIMIT];
	size_t count;
	enum stack_end end;
	uint64_t copy_end; /* the first address that was not copied */
};

/* A thread's user registers and stack at one moment: from a sample, from ptrace, or from /proc. */
struct snapshot {
	const struct unwind_cpu *cpu;
	uint64_t registers[UNWIND_REGISTERS];
	uint64_t known;           /* a bit for each of those */
	uint64_t vector_length;   /* of SVE, or 0 */
	struct pmu__cursor stack; /* a copy, from the stack pointer up */
	struct pmu__cursor chain; /* the kernel's walk of the frame pointers, if it made one */
	bool stack_full;          /* the copy ends for want of room */
	bool by_kernel;           /* the kernel's walk is to be taken, as for --call-graph fp */
	bool asleep;              /* it is from /proc, which has few of the registers */
};

/* Takes a register by its DWARF number, or the pc for cpu->count. */
static void snapshot_set(struct snapshot *snapshot, unsigned which, uint64_t value)
{
	if (which == snapshot->cpu->count)
		which = UNWIND_PC;
	snapshot->registers[which] = snapshot->cpu->word == 4 ? (uint32_t)value : value;
	snapshot->known |= UINT64_C(1) << which;
}

/* A sample has one word for each bit of the event's sample_regs_user. */
static uint64_t sampled_register(const struct pmu__sample *sample, uint64_t mask, unsigned bit)
{
	return elf_peek(&sample->registers, 8 * pmu__bit_count(mask & ((UINT64_C(1) << bit) - 1)),
	                8);
}

static void snapshot_of_sample(struct snapshot *snapshot, const struct architecture *architecture,
                               uint64_t mask, const struct pmu__sample *sample)
{
	enum { PERF_SAMPLE_REGS_ABI_32 = 1, PERF_REG_ARM64_PC = 32 };
	const struct unwind_cpu *cpu =
	        sample->abi == PERF_SAMPLE_REGS_ABI_32 ? architecture->narrow : architecture->wide;

	*snapshot = (struct snapshot){ .cpu = cpu,
		                       .stack = sample->stack,
		                       .chain = sample->chain,
		                       .stack_full = sample->stack_full };
	for (unsigned i = 0; i <= cpu->count; i++) {
		unsigned bit = unwind_slot(cpu, cpu->sampled, i);

		/* An older arm64 kernel gives a 32-bit task's pc only under its own number. */
		if (i == cpu->count && !cpu->pushes && mask >> PERF_REG_ARM64_PC & 1)
			bit = PERF_REG_ARM64_PC;
		if (mask >> bit & 1)
			snapshot_set(snapshot, i, sampled_register(sample, mask, bit));
	}
	if (mask >> UNWIND_VECTOR_LENGTH & 1)
		snapshot->vector_length = sampled_register(sample, mask, UNWIND_VECTOR_LENGTH);
}

struct unwind_state {
	uint64_t values[UNWIND_REGISTERS], known;
	const struct unwind_site *site;
	bool exact;
};

struct unwinder {
	struct unwind_cache *cache;
	const struct unwind_cpu *cpu;
	const struct snapshot *snapshot;
	const struct address_space *space;
	uint64_t bottom;        /* the address of the copy */
	uint64_t vector_length; /* 0 if it is not known */
	bool scaled;            /* a rule has used it, and the task may have chosen another */
	bool copy_ended;        /* the last step needed what lies beyond it */
	bool rooted;            /* it found that there is no caller */
	bool elsewhere;         /* the frames go on in another stack */
};

/* Cleans a state's pc and finds its site. False if it is not in code. */
static bool unwind_locate(const struct unwinder *unwinder, struct unwind_state *state)
{
	/* Pointer authentication fills the bits above the address space, which has one of these sizes. */
	static const uint8_t address_bits[] = { 48, 47, 42, 39 };
	struct unwind_site *unreadable = &unwinder->cache->unreadable;
	const struct unwind_cpu *cpu = unwinder->cpu;
	uint64_t *pc = &state->values[UNWIND_PC];
	bool thumb = cpu->machine == ELF_ARM && *pc & 1;
	struct code code;

	*pc -= thumb;
	for (size_t i = 0; !unwinder->space->find_code(unwinder->space, *pc - !state->exact, &code);
	     i++) {
		if (cpu->machine != ELF_ARM64 || i == COUNT(address_bits))
			return false;
		*pc &= (UINT64_C(1) << address_bits[i]) - 1;
	}
	if (READS_X86 && cpu->pushes) { /* expressions read the pc under this number */
		state->values[cpu->link] = *pc;
		state->known |= 1U << cpu->link;
	}
	if (code.binary && (code.jit || (code.binary->elf.machine == cpu->machine &&
	                                 code.binary->elf.word == cpu->word))) {
		state->site = unwind_site_in(unwinder->cache, unwinder->cpu, unwinder->space, &code,
		                             state->exact, thumb);
		return true;
	}
	/* The vDSO of another word size cannot be had. Only a signal handler returns to it from
	 * outside, as to ARM's page of such code. */
	bool kernels =
	        code.mapping && (equal(code.mapping, "[sigpage]") || equal(code.mapping, "[vdso]"));
	unreadable->kind = kernels && !state->exact && state->site != unreadable ? UNWIND_SIGNAL
	                   : code.missing || code.binary                         ? UNWIND_MISSING
	                                                                         : UNWIND_NO_RULE;
	unreadable->follows_call = true;
	unreadable->jit = code.jit;
	unreadable->unframed = code.unframed;
	unreadable->framed = unreadable->kind == UNWIND_NO_RULE && !code.unframed;
	state->site = unreadable;
	return true;
}

static bool unwind_read(struct unwinder *unwinder, uint64_t address, uint64_t *value)
{
	uint64_t offset = address - unwinder->bottom;
	bool copied = elf_holds(&unwinder->snapshot->stack, offset, unwinder->cpu->word);

	*value = elf_peek(&unwinder->snapshot->stack, offset, unwinder->cpu->word);
	/* Much further up lies another stack, or nothing. */
	unwinder->copy_ended |= !copied && (offset < 1 << 24 || unwinder->elsewhere);
	return copied;
}

static bool unwind_value(const struct unwind_state *state, uint64_t which, uint64_t *value)
{
	*value = state->values[which % UNWIND_REGISTERS];
	return which < UNWIND_REGISTERS && state->known >> which & 1;
}

static bool unwind_operate(unsigned operation, uint64_t *left, uint64_t right)
{
	enum {
		AND = 0x1a,
		MINUS = 0x1c,
		TIMES = 0x1e,
		OR = 0x21,
		PLUS,
		SHIFT_LEFT = 0x24,
		SHIFT_RIGHT,
		EQUAL = 0x29
	};
	/* For ==, >=, >, <=, < and !=: whether each holds when less, equal and greater. */
	static const uint8_t truths[] = { 2, 6, 4, 3, 1, 5 };

	switch (operation) {
	case AND:
		*left &= right;
		return true;
	case MINUS:
		*left -= right;
		return true;
	case TIMES:
		*left *= right;
		return true;
	case OR:
		*left |= right;
		return true;
	case PLUS:
		*left += right;
		return true;
	case SHIFT_LEFT:
		*left <<= right & 63;
		return true;
	case SHIFT_RIGHT:
		*left >>= right & 63;
		return true;
	default:
		if (operation - EQUAL >= COUNT(truths))
			return false;
		*left = truths[operation - EQUAL] >> (ORDER((int64_t)*left, (int64_t)right) + 1) &
		        1;
		return true;
	}
}

/* The DWARF expressions of PLT stubs, realigned stacks and hand-written code. None has a loop. */
static bool unwind_compute(struct unwinder *unwinder, const struct unwind_state *state,
                           uint32_t offset, uint64_t *result)
{
	enum { DEREF = 6, CONST_1 = 8, CONST_LEB = 0x10, DUP = 0x12, DROP, PLUS_CONST = 0x23 };
	enum { LITERAL = 0x30, BASED = 0x70, BASED_ANY = 0x92, LONGEST = 64 };
	struct pmu__cursor program = state->site->table->section.bytes;
	uint64_t values[LONGEST + 1], *top = values;
	bool valid = true;

	pmu__take(&program, offset);
	uint64_t size = cfi_unsigned(&program);
	elf_slice(&program, &program, 0, size <= LONGEST ? size : UINT64_MAX);
	*top = state->values[UNWIND_CFA];
	while (valid && pmu__left(&program)) {
		unsigned operation = (unsigned)elf_number(&program, 1);

		if (operation - LITERAL < 32) {
			*++top = operation - LITERAL;
		} else if (operation - BASED < 32 || operation == BASED_ANY) {
			uint64_t which =
			        operation == BASED_ANY ? cfi_unsigned(&program) : operation - BASED;

			*++top = 0;
			valid = which == UNWIND_VECTOR_LENGTH
			                ? (unwinder->scaled = (*top = unwinder->vector_length))
			                : which < UNWIND_CFA && unwind_value(state, which, top);
			*top += cfi_leb(&program, true);
		} else if (operation - CONST_1 < 8) {
			*++top =
			        cfi_fixed(&program, 1U << (operation - CONST_1) / 2, operation & 1);
		} else if (operation - CONST_LEB < 2) {
			*++top = cfi_leb(&program, operation & 1);
		} else if (operation == DEREF) {
			valid = unwind_read(unwinder, *top, top);
		} else if (operation == PLUS_CONST) {
			*top += cfi_unsigned(&program);
		} else if (operation == DUP) {
			top[1] = *top;
			top++;
		} else if (top > values) {
			top--;
			valid = operation == DROP || unwind_operate(operation, top, top[1]);
		} else {
			valid = false;
		}
	}
	*result = *top;
	return valid && !program.failed;
}

static void unwind_set(struct unwind_state *state, unsigned which, uint64_t value, bool known)
{
	uint64_t bit = UINT64_C(1) << which;

	state->values[which] = value;
	state->known = known ? state->known | bit : state->known & ~bit;
}

/* Gives one of the caller's registers. */
static bool unwind_restore(struct unwinder *unwinder, const struct unwind_state *state,
                           unsigned which, struct unwind_state *caller)
{
	struct unwind_place place = state->site->rule.places[which];
	uint64_t value = 0;
	bool known = false;

	if (place.how == UNWIND_SUM || place.how == UNWIND_LOAD) {
		known = unwind_value(state, place.base, &value);
		value += (uint64_t)place.offset;
	} else if (place.how == UNWIND_COMPUTE || place.how == UNWIND_COMPUTE_LOAD) {
		known = unwind_compute(unwinder, state, (uint32_t)place.offset, &value);
	}
	if (unwinder->cpu->word == 4)
		value = (uint32_t)value;
	if (known && (place.how == UNWIND_LOAD || place.how == UNWIND_COMPUTE_LOAD)) {
		/* In an epilogue, GCC goes on naming the slot of a register that has been popped. If
		 * it does so by the frame pointer, that is now the caller's. */
		if (state->exact && which < UNWIND_CFA &&
		    (value < state->values[unwinder->cpu->sp] ||
		     (place.how == UNWIND_COMPUTE_LOAD && value >= state->values[UNWIND_CFA])))
			return true;
		known = unwind_read(unwinder, value, &value);
	}
	unwind_set(caller, which, value, known);
	return known;
}

static bool unwind_by_rule(struct unwinder *unwinder, struct unwind_state *state,
                           struct unwind_state *caller)
{
	const struct unwind_cpu *cpu = unwinder->cpu;
	const struct unwind_place *places = state->site->rule.places;

	if (!unwind_restore(unwinder, state, UNWIND_CFA, state)) {
		/* On arm64 a frame pointer says nothing of the caller's sp, but its own frame does. */
		if (places[cpu->fp].base != UNWIND_CFA || !state->site->framed ||
		    unwinder->copy_ended)
			return false;
		unwind_set(state, UNWIND_CFA,
		           state->values[cpu->fp] - (uint64_t)places[cpu->fp].offset,
		           state->known >> cpu->fp & 1);
	}
	unwind_set(caller, cpu->sp, state->values[UNWIND_CFA], true);
	for (uint32_t rest = state->site->restores; rest; rest &= rest - 1)
		unwind_restore(unwinder, state, (unsigned)__builtin_ctz(rest), caller);
	caller->exact = state->site->interrupts;
	return unwind_restore(unwinder, state, UNWIND_PC, caller);
}

static bool unwind_by_pointer(struct unwinder *unwinder, const struct unwind_state *state,
                              struct unwind_state *caller)
{
	const struct unwind_cpu *cpu = unwinder->cpu;
	uint64_t fp;

	if (!unwind_value(state, cpu->fp, &fp) || fp < state->values[cpu->sp] || fp % cpu->word)
		return false;
	fp -= cpu->machine == ELF_RISCV ? 2U * cpu->word : 0; /* there it points past the pair */
	caller->known = 1U << cpu->fp;
	unwind_set(caller, cpu->sp, fp + 2 * cpu->word, cpu->machine != ELF_ARM64);
	return unwind_read(unwinder, fp, &caller->values[cpu->fp]) &&
	       unwind_read(unwinder, fp + cpu->word, &caller->values[UNWIND_PC]);
}

/* On 32-bit processors, a handler without SA_SIGINFO gets a shorter frame. */
static bool unwind_by_signal(struct unwinder *unwinder, const struct unwind_state *state,
                             struct unwind_state *caller)
{
	const struct unwind_cpu *cpu = unwinder->cpu;
	uint64_t sp = state->values[cpu->sp], context = sp + cpu->context, word;
	bool known = state->known >> cpu->sp & 1;

	if (cpu->machine == ELF_ARM && unwind_read(unwinder, sp, &word) && word == 0x5ac3c35a)
		context = sp + 32;
	if (READS_X86 && cpu->machine == ELF_I386 && unwind_read(unwinder, sp + 4, &word) &&
	    word != sp + 12)
		context = sp + 4;
	for (unsigned i = 0; i <= cpu->count && known; i++) {
		known = unwind_read(
		        unwinder, context + unwind_slot(cpu, cpu->signaled, i) * cpu->word, &word);
		unwind_set(caller, i < cpu->count ? i : UNWIND_PC, word, true);
	}
	caller->exact = true;
	return known;
}

static bool unwind_lands(const struct unwinder *unwinder, struct unwind_state *caller, bool trusted)
{
	return unwind_locate(unwinder, caller) &&
	       (trusted || caller->site->follows_call || caller->site->kind == UNWIND_SIGNAL);
}

/* Replaces a state by its caller's. */
static bool unwind_step(struct unwinder *unwinder, struct unwind_state *state)
{
	const struct unwind_cpu *cpu = unwinder->cpu;
	enum unwind_kind kind = state->site->kind;
	struct unwind_state caller = *state;
	bool moved = false;

	caller.exact = unwinder->copy_ended = false;
	bool unframed = state->site->unframed; /* the site does not outlast a step */
	if (PMU_WITH_GO && kind == UNWIND_SWITCH) {
		unwinder->copy_ended = unwinder->elsewhere = true;
	} else if (kind == UNWIND_SIGNAL) {
		moved = unwind_by_signal(unwinder, state, &caller) &&
		        unwind_lands(unwinder, &caller, true);
		/* On the same stack, the interrupted frame would lie just above the signal's. */
		unwinder->elsewhere |=
		        moved && caller.values[cpu->sp] - state->values[cpu->sp] > 1 << 15;
	} else if (kind != UNWIND_NO_RULE && unwind_by_rule(unwinder, state, &caller)) {
		uint64_t sp = state->values[cpu->sp], pc = caller.values[UNWIND_PC];

		/* Some entry points clear the frame pointer and the link register, and jump. */
		if (!pc && !state->exact &&
		    (kind == UNWIND_TABLE ||
		     (kind == UNWIND_PROLOGUE && !cpu->pushes && !caller.values[cpu->fp]))) {
			unwinder->rooted = true;
			return false;
		}
		moved = (caller.exact || caller.values[cpu->sp] > sp ||
		         (caller.values[cpu->sp] == sp && (pc ^ state->values[UNWIND_PC]) > 1)) &&
		        unwind_lands(unwinder, &caller, kind == UNWIND_TABLE && !unwinder->scaled);
	}
	if (!moved && kind != UNWIND_TABLE && kind != UNWIND_SIGNAL && !unwinder->copy_ended &&
	    !unframed)
		moved = unwind_by_pointer(unwinder, state, &caller) &&
		        unwind_lands(unwinder, &caller, false);
	if (moved)
		*state = caller;
	return moved;
}

/* ==== 35. Missing registers =============================================
 * Of a sleeping thread, /proc gives the pc, the stack pointer and the call's arguments. The frame pointer
 * and the link register are worked out from the code, where that proves them. */

/* Code at an address of the process. */
struct code_cursor {
	struct binary *binary;
	uint64_t bias; /* from the binary's addresses to the process's */
	struct prologue_reader reader;
	struct function function;
};

static bool code_cursor_open(const struct unwinder *unwinder, uint64_t address,
                             struct code_cursor *cursor)
{
	struct code code;

	if (!unwinder->space->find_code(unwinder->space, address, &code) || !code.binary ||
	    code.jit || unwind_cpu_of(&code.binary->elf) != unwinder->cpu ||
	    !binary_function(code.binary, code.address, &cursor->function))
		return false;
	cursor->binary = code.binary;
	cursor->bias = address - code.address;
	cursor->reader = (struct prologue_reader){ .cpu = unwinder->cpu, .exact = true };
	elf_segment_around(&code.binary->elf, code.address, &cursor->reader.segment);
	starts_choose_mode(&cursor->reader, code.address);
	if (cursor->function.name && !cursor->function.plt && !cursor->function.label)
		cursor->reader.thumb = cursor->function.thumb;
	cursor->reader.pc = code.address;
	return true;
}

/* Decodes the instruction at an address of the binary. Returns where it jumps or calls to, or 0. */
static uint64_t code_target(const struct code_cursor *cursor, uint64_t at,
                            struct prologue_path *path)
{
	prologue_start(&cursor->reader, path, at);
	prologue_step(&cursor->reader, path);
	return path->distance ? cursor->bias + at + (uint64_t)(int32_t)path->distance : 0;
}

/* Where a call to that address really arrives, past stubs of the PLT and functions that only jump. */
static uint64_t code_destination(const struct unwinder *unwinder, uint64_t address)
{
	enum { MOST_HOPS = 3 };
	struct code_cursor cursor;
	struct prologue_path path;

	for (int hops = 0; hops < MOST_HOPS && code_cursor_open(unwinder, address, &cursor);
	     hops++) {
		uint64_t next = code_target(&cursor, cursor.reader.pc, &path);
		uint8_t word[8] = { 0 };

		if (cursor.function.plt) {
			unwinder->space->read(unwinder->space, word,
			                      cursor.bias + cursor.function.slot, sizeof word);
			struct pmu__cursor slot = pmu__cursor_of(word, sizeof word, false);

			next = elf_peek(&slot, 0, unwinder->cpu->word) & ~UINT64_C(1);
		} else if (path.flow != PROLOGUE_JUMP || path.condition != PROLOGUE_ALWAYS) {
			break;
		}
		address = next;
	}
	return address;
}

/* Looks in a function, and in those that it ends by jumping to, for a call of the code that a leaf is in.
 * Returns the address after that call, as a link register would hold it; or 0. */
static uint64_t find_call_of_leaf(const struct unwinder *unwinder, uint64_t address,
                                  const struct code_cursor *leaf, int tail_calls)
{
	enum { LONGEST_CALLER = 4096, LONGEST_LEAF = 256 };
	struct code_cursor caller;
	struct prologue_path path;

	if (!code_cursor_open(unwinder, code_destination(unwinder, address), &caller))
		return 0;
	uint64_t start = caller.reader.pc;
	uint64_t end = MIN(caller.function.start + caller.function.size, start + LONGEST_CALLER);

	for (uint64_t at = start, next; at < end; at = next) {
		uint64_t target = code_target(&caller, at, &path), found = 0;

		next = path.at;
		if (target && path.flow == PROLOGUE_CALL) {
			target = code_destination(unwinder, target) - leaf->bias;
			if (leaf->reader.pc - target < LONGEST_LEAF &&
			    prologue_search(&leaf->reader, target, true, &path))
				found = caller.bias + next + caller.reader.thumb;
		} else if (target && tail_calls && target - caller.bias - start >= end - start) {
			found = find_call_of_leaf(unwinder, target, leaf, tail_calls - 1);
		}
		if (found)
			return found;
	}
	return 0;
}

/* A frame pointer follows from how far the prologue has moved the stack pointer. */
static void supply_frame_pointer(const struct unwinder *unwinder, struct unwind_state *state)
{
	struct unwind_place cfa = state->site->rule.places[UNWIND_CFA];
	unsigned sp = unwinder->cpu->sp;
	struct code_cursor cursor;
	struct unwind_rule made;
	uint64_t unused;

	if (!unwind_has_rule(state->site->kind) || cfa.how != UNWIND_SUM ||
	    unwind_value(state, cfa.base, &unused) ||
	    !code_cursor_open(unwinder, state->values[UNWIND_PC] - !state->exact, &cursor))
		return;
	cursor.reader.pc += !state->exact;
	cursor.reader.exact = state->exact;
	cursor.reader.thumb = state->site->key & 1;
	if (prologue_from(&cursor.reader, cursor.function.start, false, &made) &&
	    made.places[UNWIND_CFA].base == sp)
		unwind_set(state, cfa.base,
		           state->values[sp] +
		                   (uint64_t)(made.places[UNWIND_CFA].offset - (int64_t)cfa.offset),
		           state->known >> sp & 1);
}

/* Whether that link register leads, in two steps, to the return address `above`. */
static bool link_leads_to(struct unwinder unwinder, struct unwind_state state, uint64_t link,
                          uint64_t above)
{
	unwind_set(&state, unwinder.cpu->link, link, true);
	if (!unwind_locate(&unwinder, &state) || !unwind_step(&unwinder, &state))
		return false;
	supply_frame_pointer(&unwinder, &state);
	return unwind_step(&unwinder, &state) && (state.values[UNWIND_PC] ^ above) <= 1;
}

/* A leaf, such as musl's system call, keeps its return address only in the link register. But its caller
 * has saved its own on the stack. So the register is known if exactly one word there follows a call to a
 * function that calls the leaf, and lies just where that function keeps its return address. */
static void supply_link(const struct unwinder *unwinder, struct unwind_state *state)
{
	enum { MOST_WORDS = 64, CALL_SIZE = 4, MOST_TAIL_CALLS = 2 };
	const struct unwind_cpu *cpu = unwinder->cpu;
	const struct unwind_place *places = state->site->rule.places;
	struct code_cursor leaf, above;
	struct prologue_path path;
	uint64_t proven = 0;

	if (cpu->pushes || !state->exact || state->known >> cpu->link & 1 ||
	    !unwind_has_rule(state->site->kind) || places[cpu->link].how == UNWIND_LOAD ||
	    places[UNWIND_PC].how == UNWIND_LOAD ||
	    !code_cursor_open(unwinder, state->values[UNWIND_PC], &leaf))
		return;
	for (unsigned i = 0; i < MOST_WORDS; i++) {
		uint64_t word = elf_peek(&unwinder->snapshot->stack, i * cpu->word, cpu->word);

		if (!code_cursor_open(unwinder, (word & ~UINT64_C(1)) - CALL_SIZE, &above))
			continue;
		above.reader.thumb = cpu->machine == ELF_ARM && word & 1;
		uint64_t callee = code_target(&above, above.reader.pc, &path);
		uint64_t link =
		        callee && path.flow == PROLOGUE_CALL
		                ? find_call_of_leaf(unwinder, callee, &leaf, MOST_TAIL_CALLS)
		                : 0;

		if (!link || link == proven || !link_leads_to(*unwinder, *state, link, word))
			continue;
		if (proven) {
			proven = 0;
			break;
		}
		proven = link;
	}
	unwind_set(state, cpu->link, proven, proven);
	unwind_locate(unwinder, state); /* the trials may have reused its site */
}

/* ==== 36. Walking a stack ===============================================
 * Takes step after step, and goes on by the kernel's frame pointers where the copy ends. */

/* The kernel followed frame pointers from the sample's own. If they pass through `fp` before they
 * leave the copy, gives the rest of its chain, from the return address stored there. */
static bool unwind_join(struct unwinder *unwinder, uint64_t first, uint64_t fp,
                        struct pmu__cursor *chain)
{
	*chain = unwinder->snapshot->chain;
	while (!chain->failed && elf_number(chain, 8) != PMU__CONTEXT_USER)
		continue;
	elf_number(chain, 8);
	while (first != fp && !chain->failed && unwind_read(unwinder, first, &first))
		elf_number(chain, 8);
	return first == fp && unwind_kernel_follows(unwinder->cpu);
}

/* The same, from after the first time that the chain passes a return address. */
static bool unwind_join_at(struct unwinder *unwinder, uint64_t pc, struct pmu__cursor *chain)
{
	bool follows = unwind_join(unwinder, 0, 0, chain);

	while (!chain->failed && elf_number(chain, 8) != pc)
		continue;
	return follows && !chain->failed;
}

/* Takes the kernel's walk of the frame pointers, after one step of its own. That walk skips the
 * caller of a function that has no frame, and is nonsense if the register holds something else. */
static void unwind_by_kernel(struct unwinder *unwinder, struct unwind_state *state, bool in_code,
                             struct stack *stack)
{
	unsigned fp = unwinder->cpu->fp;
	uint64_t first_fp = state->values[fp];
	struct pmu__cursor chain;

	unwind_join(unwinder, 0, 0, &chain);
	stack->end = STACK_COMPLETE;
	if (in_code && state->site->unframed) {
		stack->end = STACK_IN_JIT;
		return;
	}
	if (in_code && unwind_has_rule(state->site->kind) && unwind_step(unwinder, state) &&
	    state->known >> fp & 1) {
		uint64_t caller = state->values[UNWIND_PC];

		if (state->values[fp] != first_fp && elf_number(&chain, 8) != caller) {
			stack->end = STACK_NO_RULE;
			chain.at = chain.end;
		}
		stack->frames[stack->count++] = caller;
	}
	while (pmu__left(&chain) && stack->count < STACK_LIMIT)
		stack->frames[stack->count++] = elf_number(&chain, 8);
}

static void unwind(struct unwind_cache *cache, const struct snapshot *snapshot,
                   const struct address_space *space, struct stack *stack)
{
	const struct unwind_cpu *cpu = snapshot->cpu;
	struct unwinder unwinder = {
		.cache = cache,
		.cpu = cpu,
		.snapshot = snapshot,
		.space = space,
		.bottom = snapshot->registers[cpu->sp],
		.vector_length =
		        snapshot->vector_length ? snapshot->vector_length : cache->vector_length,
	};
	struct unwind_state state = { .known = snapshot->known, .exact = true };
	struct pmu__cursor chain;

	memcpy(state.values, snapshot->registers, sizeof state.values);
	bool chained = false, moved = unwind_locate(&unwinder, &state);
	uint64_t first_fp = state.values[cpu->fp];

	stack->frames[0] = state.values[UNWIND_PC];
	stack->count = 1;
	stack->end = pmu__left(&snapshot->stack) ? STACK_NO_RULE : STACK_GONE;
	stack->copy_end = unwinder.bottom + pmu__left(&snapshot->stack);
	if (snapshot->by_kernel && unwind_kernel_follows(cpu)) {
		unwind_by_kernel(&unwinder, &state, moved, stack);
		return;
	}
	while (moved) {
		enum unwind_kind kind = state.site->kind;
		bool framed = state.site->framed;

		if (!chained && pmu__left(&snapshot->stack))
			stack->end = state.site->jit ? STACK_IN_JIT : STACK_NO_RULE;
		if (kind == UNWIND_ROOT || kind == UNWIND_MISSING || stack->count == STACK_LIMIT) {
			stack->end = kind == UNWIND_ROOT      ? STACK_COMPLETE
			             : kind == UNWIND_MISSING ? STACK_NO_FILE
			                                      : STACK_TOO_DEEP;
			return;
		}
		if (PMU_WITH_WAITS && snapshot->asleep) {
			supply_frame_pointer(&unwinder, &state);
			supply_link(&unwinder, &state);
		}
		if (!chained && !unwind_step(&unwinder, &state)) {
			if (unwinder.rooted) {
				stack->end = STACK_COMPLETE;
				return;
			}
			if (unwinder.copy_ended)
				stack->end = !pmu__left(&snapshot->stack) ? STACK_GONE
				             : unwinder.elsewhere         ? STACK_ELSEWHERE
				             : snapshot->stack_full       ? STACK_COPY_ENDED
				             : kind == UNWIND_NO_RULE     ? stack->end
				                                          : STACK_NOT_COPIED;
			/* On arm64 only the registers show whether the frame pointer has been set yet. */
			struct unwind_place saved = state.site->rule.places[cpu->fp];
			framed = framed || (unwind_is_framed(cpu, state.site, false) &&
			                    saved.base == UNWIND_CFA &&
			                    state.values[UNWIND_CFA] + (uint64_t)saved.offset ==
			                            state.values[cpu->fp]);
			chained = moved =
			        (unwinder.copy_ended && state.known >> cpu->fp & 1 &&
			         unwind_join(&unwinder, first_fp, state.values[cpu->fp], &chain)) ||
			        (PMU_WITH_GO && kind == UNWIND_SWITCH &&
			         unwind_join_at(&unwinder, state.values[UNWIND_PC], &chain));
			/* On arm64 the kernel's chain ends with the scheduler's stack, which is then whole. */
			if (PMU_WITH_GO && kind == UNWIND_SWITCH && moved && !pmu__left(&chain))
				stack->end = STACK_COMPLETE;
		}
		if (chained) {
			state.values[UNWIND_PC] = elf_number(&chain, 8);
			state.exact = false;
			moved = framed && unwind_lands(&unwinder, &state, false);
		}
		/* A handler returns to the start of its trampoline, which no call precedes. */
		if (moved)
			stack->frames[stack->count++] =
			        state.values[UNWIND_PC] +
			        (state.exact || state.site->kind == UNWIND_SIGNAL);
	}
}

/* ######## LEDGER ###################################################### */

/* ==== 37. Rules =========================================================
 * Everything that can be wrong with a measurement is one row here. docs/statuses.md lists the same ids. */

/* How far a count can be trusted. */
enum status {
	EXACT,
	USER_ONLY,
	RUSAGE,
	SCALED,
	PARTIAL,
	SUSPECT,
	UNDEFINED,
	NOT_COUNTED,
	NOT_SUPPORTED /* of two statuses, the later holds */
};

static const struct {
	char name[14];
	char preface[17]; /* leads its reason in a message */
} statuses[] = {
	[EXACT] = { "exact", "" },
	[USER_ONLY] = { "user-only", "user mode only: " },
	[RUSAGE] = { "rusage", "from rusage: " },
	[SCALED] = { "scaled", "scaled: " },
	[PARTIAL] = { "partial", "partial: " },
	[SUSPECT] = { "suspect", "suspect: " },
	[UNDEFINED] = { "undefined", "" },
	[NOT_COUNTED] = { "not-counted", "" },
	[NOT_SUPPORTED] = { "not-supported", "" },
};

static bool status_has_value(enum status status)
{
	return status < UNDEFINED;
}

enum severity {
	NOTE,
	CAVEAT, /* a note that fails --strict: a count's mark, or an event that was substituted or narrowed */
	WARNING,
};

/* A rule fires when its line's amount is over all of its limits. With none, any amount is. */
struct __attribute__((packed)) rule {
	const char *words; /* the id, a NUL, and the text; ledger_word fills in the {names} */
	uint8_t severity;
	uint8_t status;       /* that it gives a count */
	uint8_t over_percent; /* of the line's whole */
	uint8_t over_ms;      /* for an amount of time */
	uint8_t over_periods; /* of the event's sampling period */
	bool bounded : 1;     /* the work that it stands for fits in the ledger's `missing` */
	bool last_resort : 1; /* it fires only if no earlier line has given a warning */
	bool quiet : 1; /* it is stored and shown in reports, but said only if it fails --strict */
	bool keeps_complete : 1; /* it is about names and stacks, and takes nothing from the samples' total */
};

/* clang-format off */
/* What any mode can find of its target and its events. */
#define TARGET_RULES(X) \
	X(SET_ID_COMMAND, "set-id-command", WARNING, \
	  "the kernel stops measuring at a set-id or unreadable program; {cause}", .status = NOT_COUNTED) \
	X(SET_ID, "set-id", WARNING, "the kernel stops measuring at a set-id or unreadable program, {cause}", \
	  .status = PARTIAL, .bounded = true) \
	/* Healthy runs leave under 1 ms beyond the kernel's share, but a virtual CPU can stall in exec or exit. */ \
	X(UNSEEN_TIME, "unseen-time", WARNING, \
	  "{share} of the target's CPU time passed unseen; if it runs a set-id or unreadable program, {cause}", \
	  .status = PARTIAL, .over_percent = 10, .over_ms = 50, .bounded = true) \
	X(KERNEL_SHARE, "kernel-share", NOTE, \
	  "{share} of the CPU time, {time}, went to exits and switches, which the kernel's counters miss", \
	  .over_percent = 5, .over_ms = 5, .quiet = true) \
	X(CHILDREN_AT_WORK, "children-at-work", WARNING, \
	  "children outlived the command, and their further work is missing; make it wait for them", \
	  .status = PARTIAL) \
	X(CHILDREN_IDLE, "children-idle", WARNING, \
	  "idle children outlived the command, and any later work of theirs is missing; make it wait for them") \
	X(CHILDREN_LEFT_OUT, "children-left-out", WARNING, "{cause}") \
	X(THREADS_MISSED, "threads-missed", WARNING, "{cause}") \
	X(CGROUP_REPLACED, "cgroup-replaced", WARNING, \
	  "the cgroup was removed and made anew, and work in the new one is missing; measure its parent", \
	  .status = PARTIAL, .bounded = true) \
	X(CPU_OFFLINE, "cpu-offline", WARNING, \
	  "CPU {cause} went offline, and the kernel counts no more there", .status = PARTIAL, .bounded = true) \
	X(CPU_ONLINE, "cpu-online", WARNING, "{cause} came online during the run, with no counter", \
	  .status = PARTIAL, .bounded = true) \
	X(CPU_WITHOUT_PMU, "cpu-without-pmu", WARNING, "{cause}", .status = PARTIAL, .bounded = true) \
	X(NEVER_ON, "never-on", WARNING, "measuring was never switched on; see -D and --control", \
	  .status = NOT_COUNTED) \
	X(BAD_CONTROL, "bad-control", WARNING, "--control knows enable, disable, stop and ping, not '{cause}'") \
	X(DEAD_COUNTER, "dead-counter", WARNING, "{cause}", .status = NOT_COUNTED) \
	X(UNPROVEN_ZERO, "unproven-zero", WARNING, "{cause}", .status = PARTIAL) \
	X(MAY_WRAP, "may-wrap", WARNING, \
	  "pmu was held up, and the counter may have wrapped without its overflow interrupt", .status = PARTIAL) \
	X(AFTER_EXIT, "after-exit", WARNING, \
	  "it fires after the kernel has taken a task's counters away; use -a", .status = PARTIAL) \
	X(NARROWED, "user-only", CAVEAT, "{cause}", .status = USER_ONLY, .quiet = true)

/* What only a count can have. */
#define COUNT_RULES(X) \
	X(NOT_OPENED, "not-opened", CAVEAT, "{cause}", .status = NOT_SUPPORTED) \
	X(NO_ROOM, "no-room", CAVEAT, "{cause}", .status = NOT_COUNTED) \
	X(TOOK_TURNS, "took-turns", CAVEAT, "{cause}", .status = SCALED) \
	X(ALL_MODES, "all-modes", CAVEAT, \
	  "a clock counts user and kernel mode together; drop the modifier", .status = SUSPECT) \
	X(FROM_USAGE, "from-rusage", CAVEAT, "{cause}", .status = RUSAGE) \
	X(USAGE_UNCONFIRMED, "rusage-unconfirmed", CAVEAT, "{cause}", .status = RUSAGE) \
	X(USAGE_SHORT, "rusage-short", CAVEAT, "{cause}", .status = PARTIAL) \
	X(TICK_SPLIT, "tick-split", NOTE, \
	  "the kernel splits CPU time by its tick, and these tasks were too short for that; use task-clock", \
	  .status = RUSAGE, .quiet = true) \
	X(THREAD_SHARED, "thread-shared", CAVEAT, \
	  "a thread's row includes threads or children that it started during the run", .status = SUSPECT) \
	X(RUNS_DIFFER, "runs-differ", CAVEAT, \
	  "the runs of --exact did different work; make each start alike, as with --pre", .status = SUSPECT) \
	X(RUNS_SPOILT, "runs-spoilt", WARNING, "{cause}")

#define METRIC_RULES(X) \
	X(UNDEFINED_METRIC, "undefined-metric", CAVEAT, "{cause}", .status = UNDEFINED) \
	X(SHARES_WRONG, "shares-wrong", CAVEAT, "{cause}", .status = SUSPECT) \
	X(CORE_UNUSED, "core-unused", CAVEAT, "the target never ran on that kind of core", .status = NOT_COUNTED) \
	X(NOT_COMPARED, "not-compared", WARNING, "{cause}") \
	X(BASELINE_DOUBTFUL, "baseline-doubtful", WARNING, "{cause}") \
	X(INCONCLUSIVE, "inconclusive", WARNING, "{cause}: inconclusive; allow more runs with --max-time or -r")

/* What only samples can have. */
#define SAMPLE_RULES(X) \
	X(SUBSTITUTED, "substituted", CAVEAT, "sampling cpu-clock in place of cycles: {cause}") \
	X(SETTING_CHANGED, "setting-changed", NOTE, "{cause}") \
	X(ROUND_RATE, "round-rate", NOTE, \
	  "{n} Hz can keep step with a timer's loop, which then gets too much or too little; try the default rate") \
	X(LOST_SAMPLES, "lost-samples", WARNING, "{n} samples ({share}) were lost: {cause}") \
	/* Linux 7.3 drops a few in a thousand among short tasks. */ \
	X(DROPPED_SAMPLES, "dropped-samples", WARNING, \
	  "{n} samples ({share}) were lost: the kernel dropped them, though no buffer was seen full", \
	  .over_percent = 1) \
	X(THROTTLED, "throttled", WARNING, "throttled for up to {time}, {share} of the time; lower -F or " \
	  "raise -c, or raise kernel.perf_event_max_sample_rate", .over_percent = 1) \
	X(OFF_THE_PMU, "off-the-pmu", WARNING, "off the PMU for {share} of the time; {cause}") \
	X(KERNEL_MISSING, "kernel-missing", WARNING, \
	  "{share} of the time was in the kernel, and is missing: {cause}", .over_percent = 25, .over_ms = 20) \
	/* Healthy runs leave up to a quarter unexplained. */ \
	X(NEVER_SAMPLED, "never-sampled", WARNING, "{share} were counted but never sampled; {cause}", \
	  .over_percent = 50) \
	X(COUNTER_STOPPED, "counter-stopped", WARNING, \
	  "the counter stood still for {share} of the time, with no samples; use -e cpu-clock") \
	X(COUNTER_SLOW, "counter-slow", WARNING, \
	  "the counter ran at only {cause} GHz, so it must have stopped; use -e cpu-clock") \
	X(OVERWEIGHT, "overweight", WARNING, "the samples add up to {share} more than was counted; {cause}", \
	  .over_percent = 10, .over_periods = 1, .last_resort = true) \
	X(FEW_SAMPLES, "few-samples", WARNING, \
	  "under ten samples stand for {time} of CPU time; sample more often (-F, -c)", \
	  .over_ms = 50, .last_resort = true) \
	X(HEAVY_SAMPLE, "heavy-sample", WARNING, "one sample carries {share} of the profile; {cause}", \
	  .over_percent = 10, .last_resort = true) \
	/* A script of programs that run for 1 ms each leaves an eighth. */ \
	X(LOW_COVERAGE, "low-coverage", WARNING, \
	  "the samples cover only {rest}, so the shares are biased; {cause}", \
	  .over_percent = 20, .over_periods = 10, .last_resort = true) \
	X(MAX_SIZE, "max-size", WARNING, "the recording was cut short by --max-size") \
	X(MAPPINGS_LOST, "mappings-lost", WARNING, "{cause} records of tasks and mappings were lost, so samples " \
	  "have no name until their process was read again from /proc; raise -m") \
	X(NO_PROC, "no-proc", WARNING, "without a /proc of this pid namespace, processes that were " \
	  "already running have no names; mount one") \
	X(THREAD_COUNTS, "thread-counts", WARNING, "-s leaves out the first thread, and those that the kernel " \
	  "did not report as they ended, and may have cost samples; use `pmu stat --per-thread`") \
	X(FILE_SHRANK, "file-shrank", WARNING, "a file shrank while it was being read, so names may be missing") \
	X(JIT_CLOCK, "jit-clock", WARNING, "JIT code was replaced, and its times are on another clock, so " \
	  "names may be wrong; record with -k mono") \
	X(STACKS_CUT, "stacks-cut", WARNING, "{cause}", .over_percent = 10, .over_periods = 10, \
	  .keeps_complete = true)

/* What only --off-cpu and --wall can have, and what only a reader of a recording can find. */
#define REPORT_RULES(X) \
	X(SWITCHES_LOST, "switches-lost", WARNING, "{cause}; raise -m") \
	X(WAITS_MISSING, "waits-missing", WARNING, \
	  "the accounts miss {share} of the time that the threads lived: {cause}", .over_percent = 2, .over_ms = 1) \
	X(LATE_LOOKS, "late-looks", WARNING, "the sampler was held up, so late samples stand for {share} of " \
	  "the time; record for longer, or lower -F", .over_percent = 10) \
	X(CALLS_CUT, "calls-cut", WARNING, \
	  "stops may have cut short up to {n} of the target's calls; drop --stop-threads") \
	X(RUNNING_UNNAMED, "running-without-stacks", NOTE, \
	  "{share} of the running time has no stack here, and is [running]; --stop-threads gets them", \
	  .over_percent = 25, .over_ms = 50) \
	X(SWITCH_COST, "switch-cost", NOTE, \
	  "sampling {cause} switches took at least {share} of the target's CPU time", .over_percent = 2, .over_ms = 1) \
	X(QUOTA, "quota", NOTE, "the CPU quota of the target's cgroup throttled it for {time}; see its cpu.max") \
	X(CUT_SHORT, "cut-short", WARNING, \
	  "the recording was cut short ({cause}); this is what its first {of} bytes hold") \
	X(DAMAGED, "damaged", WARNING, "{n} damaged records were left out") \
	X(OUT_OF_ORDER, "out-of-order", WARNING, "some records could not be put in time order, so names may " \
	  "be wrong; try pmu record, or perf with a smaller -m and no -z", .keeps_complete = true) \
	X(FOREIGN_LOSS, "foreign-loss", WARNING, "at least {n} samples were lost; record with a larger -m") \
	X(FOREIGN_THROTTLES, "foreign-throttles", WARNING, "throttled {n} times; record with a lower -F", \
	  .over_percent = 1) \
	X(FOREIGN_OPTION, "foreign-option", WARNING, "{cause}") \
	X(VMLINUX_UNPLACED, "vmlinux-unplaced", WARNING, "the recording lacks the kernel's address, so names " \
	  "from --vmlinux are wrong unless it was booted with nokaslr", .keeps_complete = true) \
	X(NO_NAMES, "no-names", WARNING, "{cause}", .keeps_complete = true) \
	X(NO_SYMBOLS, "no-symbols", NOTE, "{cause}") \
	X(ON_TRUST, "taken-on-trust", NOTE, \
	  "{cause} has no build id, so the copy under --symfs is taken on trust") \
	X(HELPER, "helper-program", WARNING, "{cause}", .keeps_complete = true) \
	X(NO_STACKS, "no-stacks", WARNING, \
	  "the recording has no call stacks, so each total is only the row's own share; record with -g", \
	  .keeps_complete = true) \
	X(UNEVEN_SAMPLES, "uneven-samples", WARNING, \
	  "its samples differ in weight, so their numbers are not shares; drop -n", .over_percent = 10, \
	  .keeps_complete = true) \
	X(HINT, "hint", NOTE, "{cause}")
/* clang-format on */

#define RULE_NUMBER(name, ...) RULE_##name,
#define RULE_ROW(name, id, severity_, text, ...) \
	{ id "\0" text, .severity = severity_, __VA_ARGS__ },

enum rule_number {
	TARGET_RULES(RULE_NUMBER) COUNT_RULES(RULE_NUMBER) SAMPLE_RULES(RULE_NUMBER)
	        METRIC_RULES(RULE_NUMBER) REPORT_RULES(RULE_NUMBER)
};

/* A small build ends the table early, and has no code that could name the later rows. */
/* clang-format off */
static const struct rule rules[] = {
	TARGET_RULES(RULE_ROW)
	COUNT_RULES(RULE_ROW)
#if PMU_WITH_RECORD || PMU_WITH_REPORT || PMU_WITH_METRICS || PMU_WITH_COMPARE
	SAMPLE_RULES(RULE_ROW)
#endif
#if PMU_WITH_WAITS || PMU_WITH_REPORT || PMU_WITH_METRICS || PMU_WITH_COMPARE
	METRIC_RULES(RULE_ROW)
	REPORT_RULES(RULE_ROW)
#endif
};
/* clang-format on */

/* ==== 38. The ledger ====================================================
 * The account of one measurement, and the one judge of it. */

/* One gap, or one thing that happened. */
struct ledger_line {
	enum rule_number rule;
	uint64_t amount,
	        of; /* in the rule's own unit: ns, samples, or the event's; 1 of 1 for a plain fact */
	const char *cause; /* for the rule's text */
};

/* It starts as zeros. A run has one, as has each rotated file and each table of top; and so has each
 * event within those. */
struct ledger {
	const char *subject; /* the event that it is about, or NULL for all */
	uint64_t due, seen;  /* what the kernel charged the target, and what pmu measured of it */
	uint64_t missing;    /* the most CPU time that can have gone unseen */
	uint64_t period;     /* of the event's samples */
	VECTOR(struct ledger_line) lines;
};

static void ledger_add(struct ledger *ledger, enum rule_number rule, uint64_t amount, uint64_t of,
                       const char *cause)
{
	if (amount)
		*PUSH(ledger->lines) = (struct ledger_line){ rule, amount, of, cause };
}

/* For a fact that has no figure. */
static void ledger_add_if(struct ledger *ledger, enum rule_number rule, bool holds)
{
	ledger_add(ledger, rule, holds, 1, NULL);
}

/* For a fact that holds if there is a cause. */
static void ledger_add_cause(struct ledger *ledger, enum rule_number rule, const char *cause)
{
	ledger_add(ledger, rule, cause != NULL, 1, cause);
}

/* Books what is due and was not seen, less what other lines have explained. */
static void ledger_close(struct ledger *ledger, enum rule_number rule, uint64_t explained,
                         const char *cause)
{
	uint64_t gap = ledger->due;

	spend(&gap, ledger->seen + explained);
	ledger_add(ledger, rule, gap, ledger->due, cause);
}

/* A rule that has fired, in words. One that a recording has stored may be of a rule that this pmu lacks. */
struct finding {
	const char *id, *text; /* both interned */
	enum severity severity;
	enum status status;
	bool bounded, quiet, keeps_complete;
};

typedef VECTOR(struct finding) findings;

static bool line_is_over_limits(const struct ledger *ledger, const struct ledger_line *line)
{
	const struct rule *rule = &rules[line->rule];

	return percent(line->amount, MAX(line->of, 1)) > rule->over_percent &&
	       line->amount > rule->over_ms * MILLISECOND &&
	       line->amount > rule->over_periods * ledger->period;
}

/* The text for one {name} of a rule. */
static const char *line_figure(const struct ledger_line *line, const char *name)
{
	double share = percent(line->amount, line->of);

	if (pmu__starts(name, "{n}"))
		return grouped(line->amount);
	if (pmu__starts(name, "{of}"))
		return grouped(line->of);
	if (pmu__starts(name, "{time}"))
		return time_text(line->amount);
	if (pmu__starts(name, "{cause}"))
		return line->cause;
	return brief("%.1f%%", pmu__starts(name, "{rest}") ? 100 - share : share);
}

static struct finding ledger_word(const struct ledger *ledger, const struct ledger_line *line)
{
	const struct rule *rule = &rules[line->rule];
	const char *text = ledger->subject ? brief("%s: ", ledger->subject) : "";
	const char *rest = after(rule->words);

	for (const char *name; (name = strchr(rest, '{')); rest = strchr(name, '}') + 1)
		text = brief("%s%.*s%s", text, (int)(name - rest), rest, line_figure(line, name));
	return (struct finding){ intern(rule->words), intern(brief("%s%s", text, rest)),
		                 rule->severity,      rule->status,
		                 rule->bounded,       rule->quiet,
		                 rule->keeps_complete };
}

static void findings_add(findings *found, struct finding finding)
{
	enum { MOST_FINDINGS = 1000 };

	EACH (known, *found)
		if (known->text == finding.text)
			return;
	if (found->count < MOST_FINDINGS)
		*PUSH(*found) = finding;
}

/* Applies the rules, and empties the ledger. Returns whether it closes: that is, with no warning about
 * the amount that was measured. */
static bool ledger_judge(struct ledger *ledger, findings *found)
{
	bool closes = true;

	EACH (line, ledger->lines) {
		const struct rule *rule = &rules[line->rule];

		if (!line_is_over_limits(ledger, line) || (rule->last_resort && !closes))
			continue;
		findings_add(found, ledger_word(ledger, line));
		if (rule->severity == WARNING && !rule->keeps_complete)
			closes = false;
	}
	free(ledger->lines.items);
	memset(&ledger->lines, 0, sizeof ledger->lines);
	return closes;
}

/* The finding of a rule that has a cause and no limits. */
static struct finding finding_of(enum rule_number rule, const char *cause)
{
	return ledger_word(&(struct ledger){ 0 }, &(struct ledger_line){ rule, 1, 1, cause });
}

/* What a count bears: the gravest finding about it. */
struct mark {
	struct finding finding; /* zeros for an exact count */
	uint64_t
	        missing; /* the most CPU time that a partial count can lack; UINT64_MAX if unknown */
};

static void mark_lower(struct mark *mark, struct mark other)
{
	if (other.finding.status > mark->finding.status)
		mark->finding = other.finding;
	mark->missing = MAX(mark->missing, other.missing);
}

/* Judges a ledger for a count, and lowers the count's mark by what it finds. */
static void ledger_mark(struct ledger *ledger, struct mark *mark, findings *found)
{
	findings own = { 0 };

	ledger_judge(ledger, &own);
	EACH (finding, own) {
		struct mark other = { *finding, 0 };

		if (finding->status >= PARTIAL)
			other.missing = finding->bounded ? ledger->missing : UINT64_MAX;
		mark_lower(mark, other);
		if (found)
			findings_add(found, *finding);
	}
	free(own.items);
}

/* ==== 39. The way out ===================================================
 * Every finding reaches the user through here, and only here is the exit status decided. */

static struct {
	bool strict;      /* --strict */
	bool imperfect;   /* some finding that was given to the user fails that */
	struct dict said; /* the texts of those that have been said */
} outcome;

/* For a finding that a view shows in its own way. */
static void finding_count(const struct finding *finding)
{
	outcome.imperfect = outcome.imperfect || finding->severity != NOTE;
}

static bool finding_was_said(const struct finding *finding)
{
	return dict_get(&outcome.said, &finding->text, sizeof finding->text, 0);
}

/* Says a finding on standard error, unless that has been done. */
static void finding_say(const struct finding *finding)
{
	bool fails = outcome.strict && finding->severity != NOTE;

	finding_count(finding);
	if (finding_was_said(finding) || (finding->quiet && !fails))
		return;
	dict_get(&outcome.said, &finding->text, sizeof finding->text, sizeof finding->text);
	message(finding->severity == WARNING ? "warning: " : "", finding->text);
}

static void findings_say(const findings *found)
{
	EACH (finding, *found)
		finding_say(finding);
}

/* For what belongs to no one measurement. */
PRINTF(2) static void say(enum rule_number rule, const char *pattern, ...)
{
	va_list arguments;

	va_start(arguments, pattern);
	char *cause = text_of_list(pattern, arguments);
	va_end(arguments);
	struct finding finding = finding_of(rule, cause);

	finding_say(&finding);
	free(cause);
}

/* The exit status, once the output is safe. A command's failure comes before that of a check. */
static int finish(int status, bool check_failed)
{
	output_close(status);
	if (status)
		return status;
	return check_failed || (outcome.strict && outcome.imperfect) ? EXIT_CHECK : 0;
}

/* ######## SESSION ##################################################### */

/* ==== 40. The session ===================================================
 * What is measured, on what, and for how long. stat, list and record each own one. */

/* One descriptor: an event's part, for one thread and CPU. */
struct tap {
	int fd, cpu, core; /* fd is -1 where the part does not apply, and once closed */
	size_t thread;     /* among the target's */
	size_t site;       /* a thread on a CPU: the same number for the taps of each event there */
	bool opened, leads, pushed_off;
	struct pmu__count now, before, base; /* the first two count from the last */
	uint64_t missed, missed_before;      /* time in which it should have run, and did not */
};

struct event {
	struct pmu__event is;
	size_t index;
	bool internal;   /* pmu has added it for its own use */
	bool always_on;  /* also while measuring is switched off */
	bool resting;    /* not switched on with the others */
	bool any_cgroup; /* whichever the target's is */
	bool per_cpu; /* also for tasks, since an inherited event can have a ring only that way */
	const char *filter; /* on a tracepoint's fields, or NULL */

	/* What opening it has shown. */
	struct pmu__attr attr; /* as it was granted */
	int error;
	const char *problem; /* why it is not open */
	bool some_kinds;     /* only some kinds of core have it */
	VECTOR(struct tap) taps;
	enum pmu__zero zeros[PMU__MAX_CORES]; /* of each part */
};

struct thread {
	int tid,
	        pid; /* -1 stands for all that runs on a CPU; the pid is 0 once the thread has ended */
	bool shared; /* its counts include those of tasks that it has started */
};

/* The options fill in the first part. */
struct target {
	const char *pids, *tids, *cpu_list, *cgroup, *control;
	bool all_cpus, no_inherit, descendants, all_user, all_kernel;
	uint64_t duration; /* or 0 */
	uint64_t delay;    /* UINT64_MAX waits for --control */

	bool is_command, whole_cpus;
	bool gated;    /* it is not measured from start to end */
	bool left_out; /* it has children already, which are not measured */
	int cgroup_fd;
	const char *online; /* the CPUs, as they were at the start */
	VECTOR(int) cpus;
	VECTOR(uint64_t) core_keys; /* of each CPU, once it is known */
	VECTOR(struct thread) threads;
};

/* A process of pmu's that only tells which signals it has been sent. */
struct sentinel {
	pid_t pid;      /* 0 if it could not be started */
	int sockets[2]; /* pmu's end, and its own */
};

struct signals {
	int fd; /* a signalfd */
	struct sentinel in_group, apart;
	/* What pmu was given, and changes for itself. */
	sigset_t inherited_mask;
	void (*inherited_on_child)(int);
};

struct command {
	char **words;
	pid_t pid;   /* 0 unless it has yet to be reaped */
	int channel; /* lets it start; brings back its usage before exec, and why exec failed */
	int status, killed_by;
	int output;                       /* its standard output; 0 for pmu's */
	bool has_elders;                  /* pmu has children that are not the command's */
	struct rusage usage, before_exec; /* `usage` has the orphans' too */
	struct dict children;
	int control_socket;
	struct signals signals;
	struct rlimit inherited_files;
	/* In place of wait4, while it is traced. */
	pid_t (*wait)(void *tracer, int *status, struct rusage *usage);
	void *tracer;
};

struct ring {
	struct pmu__ring map;
	int fd, cpu; /* of the tap that it is polled by */
	int carrier; /* the descriptor that it is mapped from, if that is another */
	size_t wanted;
	const struct event *owner;
	bool hung_up;
	bool muted; /* it is about to be read anyway */
	/* Once it was seen full: how many more bytes are from before the loss. */
	enum { RING_WHOLE, RING_FILLED, RING_DOUBTED } state;
	size_t sure;
};

/* Children that are still there when their grace is over. */
enum survivors { SURVIVORS_NONE, SURVIVORS_IDLE, SURVIVORS_AT_WORK };

struct run {
	uint64_t start, on_since, elapsed; /* elapsed adds up the stretches that were measured */
	uint64_t start_at, end_at;
	uint64_t next_look, look_every; /* at whether the target is still there */
	uint64_t overtime;              /* for which the command ran on after measuring stopped */
	struct {
		uint64_t began, length; /* it begins when the target ends and leaves children */
		uint64_t work;          /* their CPU time shortly before it is over, plus 1 */
	} grace;
	enum survivors survivors;
	bool on, over, ended;
	int interrupted, status;
	int own_signal; /* 0, or one that is pmu's own, and not for the command */
	bool own_signal_came;
	unsigned holders; /* calls of pmu_control(true) that are still in force */
	struct channel {
		int from, ack;
		int reply; /* 0, or a socket that came with this line, for its ack */
		size_t used;
		char text[64];
	} channels[2];
	VECTOR(struct pollfd) watched;
};

/* Events of pmu's own, each NULL unless it is needed, and what they have shown. */
struct witness {
	struct event *clock;    /* how long each thread ran */
	struct event *presence; /* a pinned `cycles`: how long it ran on each kind of core */
	struct event *faults;   /* what the command's rusage must hold at least */
	struct event *pulse;    /* stops for good on a CPU that goes offline, as every event does */
	bool each_kind_apart;   /* every event is counted by kind of core */
	bool switches_clock_apart;   /* the kernel does, before Linux 6.2 */
	bool cgroup_times_are_wrong; /* as they are there too; but no event has to wait */
	bool contended;              /* some event has had to wait for a counter */
	uint64_t last_read, longest_unread;
};

/* Times are in ns, and sizes in bytes. */
enum usage_kind {
	USAGE_CPU,
	USAGE_USER,
	USAGE_SYSTEM,
	USAGE_INTERRUPTS,
	USAGE_IOWAIT,
	USAGE_STEAL,
	USAGE_IDLE, /* only of whole CPUs */
	USAGE_RUNQUEUE,
	USAGE_THROTTLED,
	USAGE_THREADS_RAN, /* the CPU time of the threads whose waiting is known */
	USAGE_MINOR_FAULTS,
	USAGE_MAJOR_FAULTS,
	USAGE_SWITCHES,
	USAGE_READ,
	USAGE_WRITTEN,
	USAGE_RSS, /* from here on they are levels, which do not add up over time */
	USAGE_PEAK_RSS,
	USAGE_ELAPSED,
	USAGE_KINDS
};

struct usage {
	uint64_t of[USAGE_KINDS];
	uint32_t known, incomplete; /* a bit for each kind; the second are only lower bounds */
};

struct usage_book {
	uint32_t wanted;  /* a bit for each kind that is worth reading */
	bool from_rusage; /* the command's rusage will give most of them */
	bool closed;      /* the command has ended */
	bool has_living_children;
	unsigned readings;
	const char *cgroup;
	struct dict sources;
	struct usage total;
	uint64_t first_rss;
};

struct census {
	struct event *event; /* NULL unless it has one of its own */
	bool keeps_ended;    /* tasks, for their names */
	bool is_kept, lost;  /* records come to it; some did not */
	uint64_t forks, execs, exits;
	const char *escaped; /* the last program from which the kernel took the counters, or NULL */
	pid_t escaped_pid;
	bool first_escaped; /* that was the command itself */
	struct dict tasks;
};

struct session {
	VECTOR(struct event *) events;
	VECTOR(struct ring) rings;
	int groups;
	struct target target;
	struct witness witness;
	struct usage_book usage;
	struct census census;
	struct run run;
	struct command command;
	struct pmu__machine machine;
};

/* ==== 41. Event tables ==================================================
 * The built-in names, and the events that the user asked for. */

#if !PMU_WITH_DESCRIPTIONS
#undef PMU_EVENT
#define PMU_EVENT(name, code, description) name "|" code "|\n"
#endif

static const char event_table[] =
#if PMU_WITH_FOREIGN_TABLES || (PMU_WITH_TABLES && (defined(__aarch64__) || defined(__arm__)))
#include "events/apple.def"
#include "events/arm.def"
#endif
#if PMU_WITH_FOREIGN_TABLES || (PMU_WITH_TABLES && ON_X86)
#include "events/amd.def"
#include "events/intel.def"
#endif
#if PMU_WITH_FOREIGN_TABLES || (PMU_WITH_TABLES && defined(__riscv))
#include "events/riscv.def"
#endif
#if PMU_WITH_TABLES
#include "events/portable.def"
#endif
        "";

/* The tool events, which pmu takes from the kernel's accounts and not from perf_event. */
/* clang-format off */
#define TOOL_EVENTS(X) \
	X("duration_time|elapsed time, in ns", USAGE_ELAPSED, MEASURE_TIME) \
	X("user_time|the target's time in user mode, in ns", USAGE_USER, MEASURE_TIME) \
	X("system_time|the target's time in the kernel, in ns", USAGE_SYSTEM, MEASURE_TIME) \
	X("peak_rss|the peak resident size of the command's largest process, in bytes", USAGE_PEAK_RSS, MEASURE_SIZE) \
	TOOL_EVENTS_OF_PROC(X)
#if PMU_WITH_ATTACH
#define TOOL_EVENTS_OF_PROC(X) \
	X("runqueue_time|the time spent waiting for a CPU, in ns", USAGE_RUNQUEUE, MEASURE_TIME) \
	X("throttled_time|the time held back by the cgroup's CPU quota, in ns", USAGE_THROTTLED, MEASURE_TIME) \
	X("rss|the resident size at the end, in bytes", USAGE_RSS, MEASURE_SIZE) \
	X("read_bytes|bytes read from storage", USAGE_READ, MEASURE_SIZE) \
	X("write_bytes|bytes written to storage", USAGE_WRITTEN, MEASURE_SIZE)
#else
#define TOOL_EVENTS_OF_PROC(X)
#endif
#define TOOL_EVENT_WORDS(words, kind, measure) words,
#define TOOL_EVENT_ROW(words, kind, measure) { kind, measure },
/* clang-format on */

static const char *const tool_event_words[] = { TOOL_EVENTS(TOOL_EVENT_WORDS) NULL };

static const struct tool_event {
	uint8_t usage_kind, measure;
} tool_events[] = { TOOL_EVENTS(TOOL_EVENT_ROW) };

enum { EVENT_LIMIT = 4096 };

static char cause[PMU_MESSAGE_SIZE]; /* of the last refusal by pmu.h */

/* The taps lie by site, and in each site by part. */
static struct tap *tap_at(const struct event *event, size_t site, int part)
{
	return &event->taps.items[site * (size_t)MAX(1, event->is.part_count) + (size_t)part];
}

/* The taps that follow one on the same thread end here. */
static struct tap *taps_of_thread_end(const struct event *event, struct tap *tap)
{
	struct tap *end = tap;

	while (end <= LAST(event->taps) && end->thread == tap->thread)
		end++;
	return end;
}

static struct event *event_append(struct session *session, const struct pmu__event *parsed,
                                  bool internal)
{
	struct event *event = allocate(sizeof *event);
	const struct target *target = &session->target;

	*event = (struct event){ .is = *parsed,
		                 .index = session->events.count,
		                 .internal = internal };
	if (PMU_WITH_EXTRAS && !internal && !parsed->levels_given &&
	    (target->all_user || target->all_kernel)) {
		event->is.flags |= PMU__EXCLUDE_HV |
		                   (target->all_user ? PMU__EXCLUDE_KERNEL : PMU__EXCLUDE_USER);
		event->is.levels_given = true;
	}
	return *PUSH(session->events) = event;
}

typedef VECTOR(struct pmu__event) parsed_events;

static int take_parsed(struct pmu__event *parsed, void *context)
{
	parsed_events *list = context;

	if (list->count >= EVENT_LIMIT)
		fail("more than %d events; ask for fewer", EVENT_LIMIT);
	*PUSH(*list) = *parsed;
	return 0;
}

/* One -e, and the --filter that goes with it or NULL. */
struct event_request {
	const char *list, *filter;
};

typedef VECTOR(struct event_request) event_requests;

/* Returns a new vector. */
static parsed_events events_parse(struct session *session, struct event_request request)
{
	parsed_events list = { 0 };
	struct pmu__parser parser = { .machine = &session->machine,
		                      .take = take_parsed,
		                      .context = &list,
		                      .message = cause,
		                      .groups = session->groups };

	if (pmu__parse(&parser, request.list) != 0 || !list.count)
		fail(PMU_WITH_TABLES ? "%s"
		                     : "%s (this build has no event tables: -DPMU_WITH_TABLES=0)",
		     cause);
	if (session->events.count + list.count > EVENT_LIMIT && list.count > 1)
		fail("more than %d events; ask for fewer", EVENT_LIMIT);
	EACH (event, list)
		refuse_if(PMU_WITH_FIELDS && request.filter &&
		                  event->parts[0].type != PMU__TYPE_TRACEPOINT,
		          "--filter must follow an -e that has only tracepoints");
	session->groups = parser.groups;
	return list;
}

/* Returns the last. */
static struct event *events_add(struct session *session, struct event_request request)
{
	parsed_events list = events_parse(session, request);

	EACH (parsed, list)
		event_append(session, parsed, false)->filter = request.filter;
	free(list.items);
	return *LAST(session->events);
}

static int take_one(struct pmu__event *parsed, void *event)
{
	*(struct pmu__event *)event = *parsed;
	return 0;
}

/* Parses one event, for a trial or a formula. False, with the cause, if there is no such event. */
static bool event_parse(struct pmu__machine *machine, const char *name, struct pmu__event *event)
{
	struct pmu__parser parser = {
		.machine = machine, .take = take_one, .context = event, .message = cause
	};

	memset(event, 0, sizeof *event);
	return pmu__parse(&parser, name) == 0;
}

static struct event *event_add_internal(struct session *session, const char *name)
{
	struct pmu__event parsed;

	event_parse(&session->machine, name, &parsed);
	return event_append(session, &parsed, true);
}

static bool is_tool_event(const struct pmu__event *event)
{
	return event->parts[0].type == PMU__TYPE_OWN;
}

static const char *core_name(struct pmu__machine *machine, int core)
{
	char name[32];

	pmu__word(name, sizeof name, pmu__row(machine, core) + 1, " |");
	return brief(*pmu__row(machine, core) == '?' && machine->cores[core].row &&
	                             !machine->foreign
	                     ? "unknown core, taken as plain %s"
	                     : "%s",
	             name);
}

/* A count of user mode alone says so in its name. Clocks count kernel mode regardless. */
static const char *event_name(const struct event *event, bool narrowed)
{
	const char *name = event->is.name, *last = name + strlen(name) - 1;
	const char *colon = strrchr(name, ':');
	bool modified = *last == '/' || (colon && !colon[1 + strspn(colon + 1, PMU__MODIFIERS)]);

	return narrowed ? brief(modified ? "%su" : "%s:u", name) : name;
}

/* ==== 42. Trials ========================================================
 * What the PMU really does, found by using it on this thread. */

/* The CPUs of a kind of core, or "" if that is all of them. */
static const char *core_cpus(const struct pmu__machine *machine, int core)
{
	char list[1024];

	pmu__file(list, sizeof list, PMU__DEVICES "/%s/cpus", machine->cores[core].device);
	return intern(list);
}

static int trial_open(struct pmu__machine *machine, struct pmu__event event, int part,
                      struct pmu__attr attr, int group)
{
	struct pmu__request request = { attr, 0, -1, group, 0 };

	event.flags &= ~(PMU__PINNED | PMU__EXCLUSIVE);
	return pmu__open(machine, &event, part, &request, cause);
}

/* How many of these events can be on one kind of core's PMU at once. */
static size_t trial_fit_core(struct pmu__machine *machine, int core, struct event *const *list,
                             size_t count, bool run)
{
	struct pmu__attr attr = { .flags =
		                          run ? PMU__PINNED : PMU__DISABLED | PMU__ENABLE_ON_EXEC };
	VECTOR(int) fds = { 0 }; /* the first leads the group */
	struct pmu__count unused;
	size_t fit = 0;

	for (bool fits = true; fit < count && fits; fit += fits) {
		const struct pmu__event *event = &list[fit]->is;

		for (int part = 0; part < event->part_count; part++) {
			if (event->parts[part].core != core)
				continue;
			int fd = trial_open(machine, *event, part, attr,
			                    fds.count ? *fds.items : -1);

			if (fd >= 0)
				*PUSH(fds) = fd;
			fits = fd >= 0 ? pmu__count_read(*fds.items, &unused) : fd != PMU_TOO_MANY;
		}
	}
	while (fds.count)
		close(fds.items[--fds.count]);
	free(fds.items);
	return fit;
}

/* The same, on every kind of core; and `beside_cycles` that is pinned there, as a witness is. The kernel
 * checks a group only against an empty PMU, so to learn about the counters that are free, it must `run`. */
static size_t trial_fit(struct pmu__machine *machine, struct event *const *list, size_t count,
                        bool run, bool beside_cycles)
{
	struct pmu__affinity home;
	struct pmu__event cycles;
	bool visits = run && machine->core_count > 1;

	for (int core = 0; core < machine->core_count; core++) {
		int witness = -1;

		if (visits)
			pmu__visit(machine, core, &home);
		if (beside_cycles && event_parse(machine, "cycles", &cycles))
			witness = trial_open(machine, cycles, core,
			                     (struct pmu__attr){ .flags = PMU__PINNED }, -1);
		count = trial_fit_core(machine, core, list, count, run);
		if (witness >= 0)
			close(witness);
		if (visits)
			pmu__set_affinity(&home);
	}
	return count;
}

static bool in_one_group(const struct event *one, const struct event *other)
{
	return one == other || (one->is.group && one->is.group == other->is.group);
}

/* Whether an event, with its group, fits on the PMU; or runs on the counters that are free. */
static bool group_fits(struct session *session, const struct event *event, bool run)
{
	VECTOR(struct event *) group = { 0 };

	EACH (other, session->events)
		if (in_one_group(event, *other))
			*PUSH(group) = *other;
	bool fits = trial_fit(&session->machine, group.items, group.count, run,
	                      session->witness.presence) == group.count;
	free(group.items);
	return fits;
}

static bool events_all_fit(struct session *session, bool run)
{
	return trial_fit(&session->machine, session->events.items, session->events.count, run,
	                 false) == session->events.count;
}

/* Dissolves each weak group that does not fit. */
static void weak_groups_fit(struct session *session)
{
	int tried = 0;

	EACH (event, session->events) {
		int group = (*event)->is.group;

		if (!group || !(*event)->is.weak || group == tried)
			continue;
		tried = group;
		if (!group_fits(session, *event, true))
			EACH (other, session->events)
				(*other)->is.group =
				        (*other)->is.group == group ? 0 : (*other)->is.group;
	}
}

/* The general counters that are free, or that there are. */
static size_t trial_counters(struct pmu__machine *machine, bool free_ones)
{
	const char *name =
	        ON_X86 ? "branches" : "instructions"; /* there, those have a fixed counter */
	struct event general, *list[PMU_MAX_COUNTERS];
	struct pmu__affinity home;

	/* On Apple's cores, both are tied to a few of the counters. */
	event_parse(machine, pmu__starts(machine->cores->device, "apple") ? "r1" : name,
	            &general.is);
	EACH_OF (item, list)
		*item = &general;
	pmu__visit(machine, 0, &home);
	size_t fit = trial_fit_core(machine, 0, list, COUNT(list), free_ones);

	pmu__set_affinity(&home);
	return fit < COUNT(list) ? fit : 0; /* all "fit" if none opens */
}

/* How many cycles pass in a nanosecond on the fastest kind of core, or 0. */
static double trial_rate(struct pmu__machine *machine, const struct pmu__event *event)
{
	struct pmu__count count;
	double rate = 0;

	for (int part = 0; part < event->part_count; part++)
		if (pmu__count_work(machine, *event, part, false, 50000, &count, cause))
			rate = MAX(rate, ratio(count.raw, count.running));
	return rate;
}

/* Returns NULL if overflows of `cycles` bring samples on each kind of core; else why not. */
static const char *trial_interrupt(struct pmu__machine *machine)
{
	/* RISC-V's first overflow can wait for the next tick. */
	const uint64_t patience = 25 * MILLISECOND;
	struct pmu__attr attr = { .sample_period = 100000, .sample_type = PMU__SAMPLE_IP };
	struct pmu__event cycles;
	const char *why = NULL;

	event_parse(machine, "cycles", &cycles);
	for (int part = 0; !why && part < cycles.part_count; part++) {
		struct pmu__affinity home;

		pmu__visit(machine, part, &home);
		int fd = trial_open(machine, cycles, part, attr, -1);
		struct pmu__count count = { 0 };
		struct pmu__ring ring = { 0 };

		if (fd < 0)
			why = intern(cause);
		else if (!pmu__ring_map(&ring, fd, 0))
			why = "the locked-memory limit is used up; raise it (ulimit -l)";
		while (!why && !pmu__ring_head(&ring) && pmu__count_read(fd, &count) &&
		       count.enabled < patience)
			pmu__work(NULL, 10000);
		/* A kind of core that pmu may not run on is not held against the PMU. */
		if (!why && !pmu__ring_head(&ring) &&
		    (count.running || !trial_counters(machine, true)))
			why = count.raw ? "the PMU's overflow interrupt never comes; check its "
			                  "number in the device tree"
			      : count.running ? pmu__dead_counter
			                      : pmu__counters_taken;
		pmu__ring_unmap(&ring);
		close(fd);
		pmu__set_affinity(&home);
	}
	return why;
}

/* ==== 43. Signals =======================================================
 * A signal that is sent to pmu is meant for the command, which must get it exactly once. So pmu passes
 * it on, unless it went to the whole process group.
 *
 * The kernel does not tell which of the two it was. Two sentinel processes do: one in pmu's group, and
 * one apart. A signal to the group reaches only the first, and does so before it reaches pmu. One that
 * is sent by name, as by killall, reaches both, or neither. */

/* Holds a signal back from the first call on, and says whether it has come since the last. */
static bool signal_came(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return sigtimedwait(&set, NULL, &(struct timespec){ 0 }) == number;
}

/* Answers, for each signal's number, whether that has come. It shares pmu's memory, and so errno; but
 * it works only while pmu waits for the answer. */
static int sentinel_serve(void *context)
{
	const struct sentinel *sentinel = context;

	prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L);
	prctl(PR_SET_NAME, "signal-sentinel", 0L, 0L, 0L);
	close(sentinel->sockets[0]);
	for (uint8_t byte; read(sentinel->sockets[1], &byte, 1) == 1;) {
		byte = signal_came(byte);
		send(sentinel->sockets[1], &byte, 1, MSG_NOSIGNAL);
	}
	return 0;
}

/* With no exit signal, wait4 takes it for no child. Sharing memory makes it a fifth as costly as a fork. */
static void sentinel_start(struct sentinel *sentinel)
{
	enum { STACK_SIZE = 64 << 10 };

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sentinel->sockets) != 0)
		return;
	pid_t pid = clone(sentinel_serve,
	                  (void *)(((uintptr_t)allocate(STACK_SIZE) + STACK_SIZE) & ~(uintptr_t)15),
	                  CLONE_VM, sentinel);

	sentinel->pid = MAX(pid, 0);
	close(sentinel->sockets[1]);
}

static bool sentinel_was_sent(const struct sentinel *sentinel, int number)
{
	uint8_t byte = (uint8_t)number;

	if (!sentinel->pid)
		return false;
	kill(sentinel->pid, SIGCONT); /* SIGSTOP may have reached the group, and SIGCONT only pmu */
	return send(sentinel->sockets[0], &byte, 1, MSG_NOSIGNAL) == 1 &&
	       read_some(sentinel->sockets[0], &byte, 1) == 1 && byte;
}

static void sentinel_end(const struct sentinel *sentinel)
{
	if (sentinel->pid && kill(sentinel->pid, SIGKILL) == 0)
		waitpid(sentinel->pid, NULL, (int)__WCLONE);
}

/* For a signal that pmu has just received. */
static bool signal_went_to_group(const struct signals *signals, int number)
{
	bool in_group = sentinel_was_sent(&signals->in_group, number);

	return !sentinel_was_sent(&signals->apart, number) && in_group;
}

/* Whether the signal asks pmu to finish. Any other only passes through it. */
static bool signal_interrupts(int number)
{
	return number == SIGINT || number == SIGTERM || number == SIGQUIT || number == SIGHUP;
}

/* Every signal that would end pmu is blocked and read from a descriptor, which works for PID 1 too. */
static void signals_take(struct signals *signals, bool has_command)
{
	static const uint8_t left_alone[] = { SIGSEGV, SIGBUS,   SIGILL,  SIGFPE,  SIGTRAP,
		                              SIGABRT, SIGSYS,   SIGTSTP, SIGTTIN, SIGTTOU,
		                              SIGCONT, SIGWINCH, SIGURG };
	sigset_t set;

	sigfillset(&set);
	sigprocmask(SIG_BLOCK, &set, &signals->inherited_mask);
	if (has_command) { /* in this order, so that killall cannot reach the second alone */
		sentinel_start(&signals->apart);
		sentinel_start(&signals->in_group);
	}
	if (signals->apart.pid)
		setpgid(signals->apart.pid, 0);
	EACH_OF (number, left_alone)
		sigdelset(&set, *number);
	sigprocmask(SIG_SETMASK, &set, NULL);
	sigdelset(&set, SIGPIPE); /* a write fails instead */
	sigdelset(&set, SIGXFSZ);
	signals->fd = (int)syscall(SYS_signalfd4, -1, &set, _NSIG / 8, O_CLOEXEC | O_NONBLOCK);
	if (signals->fd < 0)
		fail_to("watch", "signals");
	signals->inherited_on_child = signal(SIGCHLD, SIG_DFL);
}

/* The next signal that has come, or 0. */
static int signals_next(const struct signals *signals)
{
	uint32_t info[32]; /* struct signalfd_siginfo, which starts with the number */

	return read_some(signals->fd, info, sizeof info) > 0 ? (int)*info : 0;
}

/* ==== 44. The command ===================================================
 * A child that waits for its counters, and inherits nothing of pmu's doing. */

enum {
	TRACE_CONTINUE = 7,
	TRACE_DETACH = 17,
	TRACE_MESSAGE = 0x4201,
	TRACE_GET = 0x4204,
	TRACE_SET
};
enum { TRACE_SEIZE = 0x4206, TRACE_INTERRUPT, TRACE_LISTEN };
enum { TRACE_BIRTHS = 2 | 4 | 8, TRACE_EXECS = 16 }; /* births by fork, vfork and clone */
enum { TRACE_EVENT_EXEC = 4, TRACE_EVENT_STOP = 128 };

static bool trace(long request, pid_t tid, long data)
{
	return syscall(SYS_ptrace, request, (long)tid, 0L, data) == 0;
}

struct child {
	pid_t pid;
	int sent; /* the last signal */
};

/* In place of a signal: the child is not the command's, such as a shell's 2> >(tee log). */
enum { CHILD_ELDER = -1 };

/* Sends a signal, once, to each child that pmu has adopted and that is in that process group, or for 0
 * in any. False if there are none. */
static bool orphans_signal(struct command *command, pid_t group, int number)
{
	pid_list children = task_children(getpid());
	bool any = false;

	EACH (pid, children) {
		struct child *child = dict_get(&command->children, pid, sizeof *pid, sizeof *child);

		if (child->sent == CHILD_ELDER || *pid == command->signals.apart.pid ||
		    *pid == command->signals.in_group.pid || (group && getpgid(*pid) != group))
			continue;
		if (number > 0 && child->sent != number)
			kill(*pid, number);
		child->sent = number;
		any = true;
	}
	free(children.items);
	return any;
}

/* For a child that is about to exec: undoes what pmu has changed for itself. */
static void command_restore_inherited(const struct command *command)
{
	signal(SIGCHLD, command->signals.inherited_on_child);
	prlimit(0, RLIMIT_NOFILE, &command->inherited_files, NULL);
	sigprocmask(SIG_SETMASK, &command->signals.inherited_mask, NULL);
}

/* Returns why it failed. A script with no #! line is run by the shell, which musl's execvp leaves undone. */
static int command_exec(char **words)
{
	static const char *const shell[] = { "/bin/sh", "-c", "exec \"$0\" \"$@\"" };
	VECTOR(const char *) arguments = { 0 };

	execvp(*words, words);
	if (errno != ENOEXEC)
		return errno;
	APPEND(arguments, shell, COUNT(shell));
	do
		*PUSH(arguments) = *words;
	while (*words++);
	execvp(*shell, (char **)(void *)arguments.items);
	return ENOEXEC;
}

static _Noreturn void command_become(struct command *command, int channel)
{
	char go;

	if (command->output)
		dup2(command->output, STDOUT_FILENO);
	if (command->control_socket >= 0)
		fcntl(command->control_socket, F_SETFD, 0);
	if (read_some(channel, &go, 1) != 1)
		_exit(EXIT_PMU);
	getrusage(RUSAGE_SELF, &command->before_exec);
	write_all(channel, &command->before_exec, sizeof command->before_exec);
	command_restore_inherited(command);
	int error = command_exec(command->words);
	write_all(channel, &error, sizeof error);
	_exit(EXIT_CANNOT_RUN);
}

static uint64_t nanoseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * 1000;
}

static void rusage_add(struct rusage *sum, const struct rusage *part)
{
	timeradd(&sum->ru_utime, &part->ru_utime, &sum->ru_utime);
	timeradd(&sum->ru_stime, &part->ru_stime, &sum->ru_stime);
	sum->ru_maxrss = MAX(sum->ru_maxrss, part->ru_maxrss);
	sum->ru_minflt += part->ru_minflt;
	sum->ru_majflt += part->ru_majflt;
	sum->ru_inblock += part->ru_inblock;
	sum->ru_oublock += part->ru_oublock;
	sum->ru_nvcsw += part->ru_nvcsw;
	sum->ru_nivcsw += part->ru_nivcsw;
}

/* Reaps every child that has ended, the command's orphans among them. False if none is left. */
static bool command_reap(struct command *command)
{
	struct rusage usage = { 0 };
	int status;
	pid_t pid;

	while ((pid = command->wait ? command->wait(command->tracer, &status, &usage)
	                            : wait4(-1, &status, WNOHANG, &usage)) > 0) {
		struct child *child = dict_get(&command->children, &pid, sizeof pid, 0);

		if (!child || child->sent != CHILD_ELDER)
			rusage_add(&command->usage, &usage);
		if (child)
			child->sent = 0;
		if (pid != command->pid || WIFSTOPPED(status))
			continue;
		command->pid = 0;
		command->killed_by = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		command->status =
		        command->killed_by ? 128 + command->killed_by : WEXITSTATUS(status);
	}
	return pid == 0;
}

static bool command_has_orphans(struct command *command)
{
	return command_reap(command) && (!command->has_elders || orphans_signal(command, 0, 0));
}

static void command_prepare(struct command *command)
{
	int ends[2];

	/* Orphans come to pmu, which so learns their usage, and whether they outlive the command. */
	prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
	command->has_elders = command_reap(command);
	if (command->has_elders)
		orphans_signal(command, 0, CHILD_ELDER);
	command->usage = (struct rusage){ 0 };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		fail_to("start", *command->words);
	pid_t pid = fork();
	if (pid < 0)
		fail_to("start", *command->words);
	close(ends[pid == 0 ? 0 : 1]);
	if (pid == 0)
		command_become(command, ends[1]);
	command->pid = pid;
	command->channel = ends[0];
}

/* Waits for the exec, and exits if it failed. */
static void command_check(struct command *command)
{
	int error;

	if (!command->channel)
		return;
	read_some(command->channel, &command->before_exec, sizeof command->before_exec);
	if (read_some(command->channel, &error, sizeof error) > 0) {
		note("cannot run %s: %s", *command->words, strerror(error));
		exit(error == ENOENT || error == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
	}
	close(command->channel);
	command->channel = 0;
}

/* ==== 45. Targets =======================================================
 * The threads and CPUs to measure, and the counters on them. */

static void session_start(struct session *session, const struct target *wanted)
{
	session->machine.table = event_table;
	session->machine.own_events = tool_event_words;
	session->target = *wanted;
	session->command.control_socket = -1;
}

/* "" without /sys. */
static const char *cpus_online(void)
{
	char list[4096];

	pmu__file(list, sizeof list, "/sys/devices/system/cpu/online");
	return intern(list);
}

/* The CPUs of one list that another lacks, as "CPU 2" or "CPUs 2-3,6"; or NULL. */
static const char *cpus_without(const char *list, const char *others)
{
	char text[256] = "";

	for (uint64_t cpu, last; pmu__range(&list, 10, &cpu, &last);) {
		for (uint64_t first; cpu <= last; cpu++) {
			for (first = cpu; cpu <= last && !pmu__listed(others, 10, cpu);)
				cpu++;
			if (cpu > first)
				pmu__append(text, sizeof text, cpu - first > 1 ? ",%d-%d" : ",%d",
				            (int)first, (int)cpu - 1);
		}
	}
	return *text ? brief(strpbrk(text + 1, ",-") ? "CPUs %s" : "CPU %s", text + 1) : NULL;
}

/* Says which of the target's CPUs no PMU serves, or is NULL. */
static const char *cpus_without_pmu(const struct session *session)
{
	const char *served = "";

	for (int core = 0; core < session->machine.core_count; core++) {
		if (!*core_cpus(&session->machine, core))
			return NULL;
		served = brief("%s,%s", core_cpus(&session->machine, core), served);
	}
	const char *rest = cpus_without(
	        session->target.cpu_list ? session->target.cpu_list : cpus_online(), served);
	return rest ? intern(brief("no PMU serves %s", rest)) : NULL;
}

static void target_find_cpus(struct target *target)
{
	struct pmu__attr attr = pmu__plain(PMU__TYPE_SOFTWARE, PMU__USER_ONLY);
	const char *wanted = target->cpu_list;
	char online[4096];
	uint64_t low, high;

	target->online = cpus_online();
	pmu__word(online, sizeof online, target->online, "");
	if (!*online) {
		for (int cpu = 0, refusal = 0; !refusal || refusal == ENODEV; cpu++) {
			refusal = pmu__try(attr, target->whole_cpus ? -1 : 0, cpu, 0);
			if (!refusal || (!cpu && refusal != ENODEV))
				pmu__append(online, sizeof online, "%d,", cpu);
		}
	}
	for (const char *at = wanted ? wanted : online; pmu__range(&at, 10, &low, &high);) {
		for (; low <= high; low++) {
			bool known = false;

			if (!pmu__listed(online, 10, low))
				fail("CPU %d is offline or absent; these are online: %s", (int)low,
				     online);
			EACH (cpu, target->cpus)
				known = known || *cpu == (int)low;
			if (!known)
				*PUSH(target->cpus) = (int)low;
		}
	}
}

static int by_tid(const void *one, const void *other)
{
	return ORDER(*(const int *)one, *(const int *)other);
}

static bool task_lives(int id, bool whole_process)
{
	if (kill(id, 0) != 0 && errno == ESRCH)
		return false;
	return *task_status(id, "State:") != 'Z' ||
	       (whole_process && number_or(task_status(id, "Threads:"), 1) > 1);
}

/* Lists the threads of -p and -t, each once. */
static void target_find_threads(struct target *target, bool must_exist)
{
	struct pmu__directory directory;
	uint64_t id, last;
	size_t kept = 0;

	target->threads.count = 0;
	for (int whole = 0; whole < 2; whole++) {
		const char *list = whole ? target->pids : target->tids, *name;

		while (list && pmu__range(&list, 10, &id, &last)) {
			for (; id <= last; id++) {
				int pid = (int)number_or(task_status((int)id, "Tgid:"), id);

				if (must_exist && (!id || !task_lives((int)id, whole)))
					fail("no such process or thread: %d", (int)id);
				*PUSH(target->threads) =
				        (struct thread){ .tid = (int)id, .pid = pid };
				if (whole &&
				    !pmu__directory_open(&directory, "%s/task", proc(pid)) &&
				    must_exist)
					say(RULE_THREADS_MISSED,
					    "without a /proc of this pid namespace, only the "
					    "first thread of %d is "
					    "measured; mount one",
					    pid);
				while (whole && (name = pmu__directory_next(&directory, "*")))
					*PUSH(target->threads) =
					        (struct thread){ .tid = (int)number_or(name, 0),
						                 .pid = pid };
			}
		}
	}
	SORT(target->threads, by_tid);
	EACH (thread, target->threads)
		if (!kept || thread->tid != target->threads.items[kept - 1].tid)
			target->threads.items[kept++] = *thread;
	target->threads.count = kept;
}

/* The running children of the processes of -p that are not among them, as a list that starts with a
 * comma. pmu is left out, and with `but_own_line` also the shells that it runs under. */
static const char *target_children(const struct target *target, bool but_own_line)
{
	const char *own = intern(decimal((uint64_t)getpid())), *name;
	struct pmu__directory processes;
	VECTOR(char) list = { 0 };

	for (int pid = getppid(); but_own_line && pid > 0;
	     pid = (int)number_or(task_status(pid, "PPid:"), 0))
		own = intern(brief("%s,%d", own, pid));
	pmu__directory_open(&processes, "%s", proc(0));
	while ((name = pmu__directory_next(&processes, "*"))) {
		uint64_t pid = number_or(name, 0);

		if (pid && !pmu__listed(target->pids, 10, pid) && !pmu__listed(own, 10, pid) &&
		    pmu__listed(target->pids, 10, number_or(task_status((int)pid, "PPid:"), 0)) &&
		    task_lives((int)pid, true)) {
			*PUSH(list) = ',';
			APPEND(list, name, strlen(name));
		}
	}
	PUSH(list);
	const char *children = intern(list.items);
	free(list.items);
	return children;
}

static void target_find_tasks(struct target *target, bool must_exist)
{
	if (must_exist)
		target_find_threads(target, true);
	for (const char *more; target->descendants && *(more = target_children(target, false));)
		target->pids = text_of("%s%s", target->pids, more);
	if (!must_exist || target->descendants)
		target_find_threads(target, false);
}

/* Counters pass only to the children that are born from now on. Returns a warning, or NULL. */
static const char *target_left_out(struct target *target)
{
	const char *children =
	        PMU_WITH_ATTACH && target->pids && !target->descendants && !target->no_inherit
	                ? target_children(target, true)
	                : "";

	target->left_out = *children;
	return *children ? intern(brief("children that already run are left out (%.60s%s); add "
	                                "--descendants",
	                                children + 1, strlen(children) > 61 ? "..." : ""))
	                 : NULL;
}

static void target_find_cgroup(struct target *target)
{
	const char *name = target->cgroup;

	for (int root = 0; root < 4; root++) {
		char under[16];

		pmu__nth_word(under, sizeof under, "perf_event . unified", (uint64_t)root);
		target->cgroup = *under ? text_of("/sys/fs/cgroup/%s/%s", under, name) : name;
		if (access(brief("%s/cgroup.procs", target->cgroup), F_OK) == 0) {
			target->cgroup_fd = open(target->cgroup, O_RDONLY | O_CLOEXEC);
			if (target->cgroup_fd < 0)
				fail_to("open", name);
			if (pmu__try(pmu__plain(PMU__TYPE_SOFTWARE, 0), target->cgroup_fd,
			             sched_getcpu(), PMU__FLAG_PID_CGROUP) == ENOENT)
				fail("the cgroup %s has no perf_event controller; it comes with "
				     "any other, so enable one in its parent's "
				     "cgroup.subtree_control",
				     name);
			return;
		}
	}
	fail("no such cgroup: %s; give its path, or one under /sys/fs/cgroup", name);
}

/* Whether a process has that name, as pidof has it: that of its program, or its first word. */
static bool process_is_named(int pid, const char *name)
{
	char comm[64], word[PATH_MAX];

	pmu__file(comm, sizeof comm, "%s/comm", proc(pid));
	pmu__file(word, sizeof word, "%s/cmdline", proc(pid));
	return equal(comm, name) || equal(word, name) || equal(base_name(word), name);
}

/* Replaces each name in the list of -p by the processes that have it. */
static const char *pids_of_names(const char *list)
{
	const char *pids = "";
	struct pmu__directory processes;

	for (const char *item; (item = next_item(&list));) {
		const char *name = intern(item), *before = pids;

		if (!name[strspn(name, "0123456789- \t\r\n")]) {
			pids = text_of("%s,%s", pids, name);
			continue;
		}
		pmu__directory_open(&processes, "%s", proc(0));
		for (const char *entry; (entry = pmu__directory_next(&processes, "*"));) {
			int pid = (int)number_or(entry, 0);

			if (pid && pid != getpid() && process_is_named(pid, name) &&
			    task_lives(pid, true))
				pids = text_of("%s,%d", pids, pid);
		}
		if (pids == before)
			fail("-p: no process is called '%s'", name);
	}
	return pids + (*pids == ',');
}

static void target_choose(struct session *session, char **words)
{
	struct target *target = &session->target;
	bool tasks = PMU_WITH_ATTACH && (target->pids || target->tids);

	session->command.words = *words ? words : NULL;
	target->whole_cpus = target->all_cpus || target->cpu_list || target->cgroup;
	target->is_command = !tasks && !target->whole_cpus;
	target->gated = target->control || target->delay;
	refuse_if(tasks && target->whole_cpus, "-p and -t cannot be combined with -a, -C or -G");
	refuse_if(target->is_command && !*words,
	          "nothing to measure: give a command, -p, -t, -a, -C or -G");
	refuse_if(PMU_WITH_EXTRAS && target->all_user && target->all_kernel,
	          "choose one of --all-user and --all-kernel");
	refuse_if(target->descendants && !target->pids, "--descendants needs -p");
	if (PMU_WITH_ATTACH && target->pids)
		target->pids = number_list(pids_of_names(target->pids), "-p");
	if (PMU_WITH_ATTACH && target->tids)
		target->tids = number_list(target->tids, "-t");
	if (target->cpu_list)
		target->cpu_list = number_list(target->cpu_list, "-C");
	if (PMU_WITH_ATTACH && target->cgroup)
		target_find_cgroup(target);
	if (tasks)
		target_find_tasks(target, true);
	else
		*PUSH(target->threads) = (struct thread){ .tid = -1, .pid = -1 };
}

/* The CPUs that a part counts on, or "" for all: those of its kind of core, or one of each package. */
static const char *part_cpus(const struct pmu__machine *machine, const struct pmu__event *event,
                             int core)
{
	char list[1024] = "";

	if (core >= 0)
		return core_cpus(machine, core);
	if (*event->device)
		pmu__file(list, sizeof list, PMU__DEVICES "/%s/cpumask", event->device);
	return intern(list);
}

/* The descriptor that leads the event's group in a site, or -1. A group cannot span two kinds of
 * core, or two uncore units, so each of those has its own. */
static int group_leader(const struct session *session, const struct event *event, size_t site,
                        int core)
{
	for (size_t i = event->index; event->is.group && i--;) {
		const struct event *other = session->events.items[i];

		if (other->is.group != event->is.group ||
		    (!equal(other->is.device, event->is.device) &&
		     (*part_cpus(&session->machine, &event->is, -1) ||
		      *part_cpus(&session->machine, &other->is, -1))))
			continue;
		for (int part = 0; part < other->is.part_count && other->taps.count; part++) {
			const struct tap *tap = tap_at(other, site, part);

			if (tap->leads && (session->machine.core_count < 2 || tap->core == core))
				return tap->fd;
		}
	}
	return -1;
}

/* Off goes in the reverse order of on, here and among the events. So whatever was opened later
 * counts within the time of what was opened earlier, and can be its witness. */
static void event_switch(const struct event *event, bool on)
{
	for (size_t i = 0, last = event->taps.count - 1; i < event->taps.count; i++) {
		const struct tap *tap = &event->taps.items[on ? i : last - i];

		if (tap->leads)
			pmu__ioctl(tap->fd, on ? PMU__EVENT_IOC_ENABLE : PMU__EVENT_IOC_DISABLE, 0);
	}
}

static void event_close(struct event *event)
{
	EACH (tap, event->taps)
		if (tap->fd >= 0)
			close(tap->fd);
	event->taps.count = 0;
}

/* Opens one part in every site from `first` on. Returns 0 or an error. */
static int part_open(struct session *session, struct event *event, int part, size_t first,
                     size_t cpus, const struct pmu__attr *attr)
{
	const struct target *target = &session->target;
	int core = event->is.parts[part].core;
	bool by_cpu = event->per_cpu || target->whole_cpus,
	     in_cgroup = target->cgroup && !event->any_cgroup;
	const char *only = by_cpu ? part_cpus(&session->machine, &event->is, core) : "";

	for (size_t site = first; site < target->threads.count * cpus; site++) {
		struct tap *tap = tap_at(event, site, part);
		int cpu = by_cpu ? target->cpus.items[site % cpus] : -1;
		int tid = target->threads.items[site / cpus].tid;
		struct pmu__request request = { *attr, in_cgroup ? target->cgroup_fd : tid, cpu,
			                        group_leader(session, event, site, core),
			                        in_cgroup ? PMU__FLAG_PID_CGROUP : 0 };

		*tap = (struct tap){
			.fd = -1, .cpu = cpu, .core = core, .thread = site / cpus, .site = site
		};
		if (*only && !pmu__listed(only, 10, (uint64_t)cpu))
			continue;
		int fd = pmu__open(&session->machine, &event->is, part, &request, cause);
		if (fd == PMU_NO_TARGET && !target->whole_cpus)
			continue; /* the thread has just ended */
		if (fd < 0)
			return fd;
		if (PMU_WITH_FIELDS && event->filter &&
		    syscall(SYS_ioctl, fd, _IOW('$', 6, char *), event->filter) != 0)
			fail("%s: the kernel refuses the filter '%s'; its fields are in the "
			     "event's `format` in tracefs",
			     event->is.name, event->filter);
		tap->fd = fd;
		tap->opened = true;
		tap->leads = request.group < 0;
		event->attr = request.attr;
	}
	return 0;
}

/* Opens an event on the target, or says in `problem` why not. `attr` has what the caller needs.
 * One that is open already is extended to the threads that have been added. */
static bool event_open(struct session *session, struct event *event, struct pmu__attr attr)
{
	struct target *target = &session->target;
	struct pmu__event *is = &event->is;
	size_t cpus = event->per_cpu || target->whole_cpus ? target->cpus.count : 1;
	size_t count = target->threads.count * cpus * (size_t)MAX(1, is->part_count);
	char kinds[PMU__NAME_SIZE] = "";
	size_t first = event->taps.count ? LAST(event->taps)->site + 1 : 0;
	int opened = 0, error = 0;

	attr.flags |= PMU__DISABLED;
	while (event->taps.count < count)
		PUSH(event->taps)->fd = -1;
	for (int part = 0; part == 0 || part < is->part_count; part++) {
		int refusal = part_open(session, event, part, first, cpus, &attr);

		if (refusal == PMU_NO_RESOURCES)
			fail("%s: %s", is->name, cause);
		opened += !refusal;
		if (refusal && (!error || error == PMU_NOT_SUPPORTED)) {
			error = refusal;
			event->problem = intern(cause);
		}
		if (!refusal && is->parts[part].core >= 0)
			pmu__append(kinds, sizeof kinds, *kinds ? "+%s" : "%s",
			            session->machine.cores[is->parts[part].core].device);
	}
	if (opened && error == PMU_NOT_SUPPORTED)
		error = 0;
	bool any = first > 0;
	for (size_t i = 0; i < count && !any; i++)
		any = event->taps.items[i].fd >= 0;
	if (!error && !any) {
		error = PMU_NO_TARGET;
		event->problem = !target->whole_cpus ? "the target has ended"
		                 : pmu__is_on_core(is) && cpus_without_pmu(session)
		                         ? cpus_without_pmu(session)
		                         : "its PMU serves none of these CPUs; use -a";
	}
	event->error = error;
	if (error) {
		event_close(event);
		return false;
	}
	event->problem = NULL;
	if (pmu__is_on_core(is) && opened < session->machine.core_count && !event->some_kinds) {
		char bare[PMU__NAME_SIZE];
		const char *modifiers = pmu__word(bare, sizeof bare, is->name, ":");

		event->some_kinds = true;
		if (!*is->device)
			pmu__word(is->name, sizeof is->name,
			          brief("%s/%s/%s", kinds, bare, modifiers), "");
	}
	return true;
}

/* The flags that make an event follow the target. */
static uint64_t target_flags(const struct target *target)
{
	return (target->no_inherit || target->whole_cpus ? 0 : PMU__INHERIT) |
	       (target->is_command && !target->gated ? PMU__ENABLE_ON_EXEC : 0);
}

static void tap_read(struct tap *tap)
{
	struct pmu__count count;

	if (tap->fd >= 0 && pmu__count_read(tap->fd, &count))
		tap->now = (struct pmu__count){ count.raw - tap->base.raw,
			                        count.enabled - tap->base.enabled,
			                        count.running - tap->base.running, count.id,
			                        count.lost - tap->base.lost };
	else if (tap->fd >= 0)
		tap->pushed_off = true;
}

static void event_read(struct event *event)
{
	EACH (tap, event->taps)
		tap_read(tap);
}

/* Each part of a task's event is enabled all the time, but runs only on its own CPU. */
static struct pmu__count event_total(const struct target *target, const struct event *event)
{
	struct pmu__count total = { 0 }, thread = { 0 };

	EACH (tap, event->taps) {
		pmu__count_add_part(&thread, &tap->now);
		if (!target->whole_cpus && tap < LAST(event->taps) && tap[1].thread == tap->thread)
			continue;
		thread.enabled += total.enabled;
		pmu__count_add_part(&total, &thread);
		thread = (struct pmu__count){ 0 };
	}
	return total;
}

/* ==== 46. Rings =========================================================
 * The buffers that events write to, within the locked-memory limit. */

static uint32_t ring_waiting(const struct pmu__ring *ring)
{
	return pmu__ring_head(ring) - (uint32_t)ring->page->data_tail;
}

/* Gives each CPU of an open event a ring, unless one from `first` on serves it. */
static void rings_add(struct session *session, const struct event *owner, size_t size, size_t first)
{
	EACH (tap, owner->taps) {
		bool needed = tap->fd >= 0;

		for (size_t i = first; needed && i < session->rings.count; i++)
			needed = session->rings.items[i].cpu != tap->cpu;
		if (needed)
			*PUSH(session->rings) = (struct ring){
				.fd = tap->fd, .cpu = tap->cpu, .wanted = size, .owner = owner
			};
	}
}

/* Maps the rings, halving them all until they fit. False if they never do. */
static bool rings_try_to_map(const struct session *session)
{
	for (unsigned halvings = 0;; halvings++) {
		size_t largest = 0;
		bool mapped = true;

		EACH (ring, session->rings) {
			pmu__ring_unmap(&ring->map);
			largest = MAX(largest, ring->wanted >> halvings);
		}
		EACH (ring, session->rings)
			mapped = mapped &&
			         pmu__ring_map(&ring->map, ring->carrier ? ring->carrier : ring->fd,
			                       ring->wanted >> halvings);
		if (mapped || largest <= pmu__page_size())
			return mapped;
	}
}

static void rings_map(const struct session *session)
{
	if (!rings_try_to_map(session))
		fail("no room for the buffers (%s); raise the locked-memory limit (ulimit -l)",
		     strerror(errno));
}

/* Points each of an event's taps at the ring of its CPU, among those from `first` up to `end`. */
static bool rings_share(const struct session *session, const struct event *event, size_t first,
                        size_t end)
{
	EACH (tap, event->taps) {
		for (size_t i = first; tap->fd >= 0 && i < end; i++) {
			const struct ring *ring = &session->rings.items[i];

			if (ring->cpu == tap->cpu && ring->fd != tap->fd &&
			    !pmu__ioctl(tap->fd, PMU__EVENT_IOC_SET_OUTPUT, ring->fd))
				return false;
		}
	}
	return true;
}

static void rings_close(struct session *session)
{
	EACH (ring, session->rings) {
		pmu__ring_unmap(&ring->map);
		if (ring->carrier)
			close(ring->carrier);
	}
	session->rings.count = 0;
}

/* Forks the command, if there is one. It waits for run_start. */
static void target_prepare_command(struct session *session)
{
	struct command *command = &session->command;

	if (command->words && !command->pid)
		command_prepare(command);
	if (session->target.is_command)
		*session->target.threads.items =
		        (struct thread){ .tid = command->pid, .pid = command->pid };
}

/* A thread that is born while its creator is being opened may or may not inherit the counters. So
 * if one appears, all is closed and opened again. */
static void target_open(struct session *session, void (*open_events)(void *), void *context)
{
	struct target *target = &session->target;

	target_prepare_command(session);
	for (int attempt = 1;; attempt++) {
		open_events(context);
		if (!PMU_WITH_ATTACH || !target->pids)
			return;
		__typeof__(target->threads) opened = target->threads;
		size_t known = 0;
		bool born = false;

		memset(&target->threads, 0, sizeof target->threads);
		target_find_tasks(target, false);
		EACH (thread, target->threads) {
			while (known < opened.count && opened.items[known].tid < thread->tid)
				known++;
			born = born || known == opened.count ||
			       opened.items[known].tid != thread->tid;
		}
		if (!born || attempt == 20) {
			if (born)
				say(RULE_THREADS_MISSED,
				    "threads kept being born while attaching, so some may be "
				    "missed");
			free(target->threads.items);
			target->threads = opened;
			return;
		}
		free(opened.items);
		rings_close(session);
		EACH (event, session->events)
			event_close(*event);
	}
}

/* ==== 47. Usage =========================================================
 * The kernel's own accounts of the target: rusage, /proc and the cgroup. They need no perf_event and no
 * privilege, so they are what the counters are held against, and what stands in for them. */

#define USAGE_BIT(kind) (UINT32_C(1) << (kind))

/* What only the threads' own files tell. */
#define USAGE_BY_THREAD \
	(USAGE_BIT(USAGE_RUNQUEUE) | USAGE_BIT(USAGE_SWITCHES) | USAGE_BIT(USAGE_THREADS_RAN))

static void usage_set(struct usage *usage, enum usage_kind kind, uint64_t value)
{
	usage->of[kind] += value;
	usage->known |= USAGE_BIT(kind);
}

static bool usage_knows(const struct usage *usage, enum usage_kind kind)
{
	return usage->known & USAGE_BIT(kind);
}

/* Takes the number after a key, if the file has that. */
static void usage_read(struct usage *usage, enum usage_kind kind, const char *directory,
                       const char *file, const char *key, uint64_t unit)
{
	const char *value = file_field(brief("%s/%s", directory, file), key);

	if (*value)
		usage_set(usage, kind, unit * number_or(value, 0));
}

/* Whether the command's rusage is of the same tasks and time as its counters. */
static bool rusage_covers(const struct target *target)
{
	return target->is_command && !target->gated && !target->no_inherit;
}

/* From the command's exec to its end, with the children that were waited for. */
static void usage_of_command(struct usage *usage, const struct command *command)
{
	enum { BLOCK = 512 };
	const struct rusage *all = &command->usage, *early = &command->before_exec;
	uint64_t user = nanoseconds(all->ru_utime), system = nanoseconds(all->ru_stime),
	         cpu = user + system;
	long switches = all->ru_nvcsw + all->ru_nivcsw - early->ru_nvcsw - early->ru_nivcsw;

	spend(&user, nanoseconds(early->ru_utime));
	spend(&system, nanoseconds(early->ru_stime));
	spend(&cpu, nanoseconds(early->ru_utime) + nanoseconds(early->ru_stime));
	const struct {
		enum usage_kind kind;
		int64_t value;
	} figures[] = {
		{ USAGE_CPU, (int64_t)cpu },
		{ USAGE_USER, (int64_t)user },
		{ USAGE_SYSTEM, (int64_t)system },
		{ USAGE_MINOR_FAULTS, all->ru_minflt - early->ru_minflt },
		{ USAGE_MAJOR_FAULTS, all->ru_majflt - early->ru_majflt },
		{ USAGE_SWITCHES,
		  switches - 1 }, /* no counter sees the last, away from the dead process */
		{ USAGE_READ, (int64_t)all->ru_inblock * BLOCK },
		{ USAGE_WRITTEN, (int64_t)all->ru_oublock * BLOCK },
		{ USAGE_PEAK_RSS, (int64_t)all->ru_maxrss * 1024 },
	};

	EACH_OF (figure, figures) {
		usage->of[figure->kind] = 0;
		usage->incomplete &= ~USAGE_BIT(figure->kind);
		usage_set(usage, figure->kind, (uint64_t)MAX(figure->value, 0));
	}
}

/* What a process and a thread both have. A process's figures include the children that it has waited for. */
static void usage_of_task(struct usage *usage, int id, bool whole_process)
{
	const char *directory = whole_process ? proc(id) : brief("%s/task/%d", proc(id), id);
	struct task_stat status;

	directory = intern(directory);
	usage_read(usage, USAGE_READ, directory, "io", "read_bytes:", 1);
	usage_read(usage, USAGE_WRITTEN, directory, "io", "write_bytes:", 1);
	if (task_stat_read(directory, &status)) {
		const struct task_totals *own = &status.own, *children = &status.children;

		usage_set(usage, USAGE_USER, own->user + whole_process * children->user);
		usage_set(usage, USAGE_SYSTEM, own->system + whole_process * children->system);
		usage_set(usage, USAGE_MINOR_FAULTS,
		          own->minor_faults + whole_process * children->minor_faults);
		usage_set(usage, USAGE_MAJOR_FAULTS,
		          own->major_faults + whole_process * children->major_faults);
		usage->of[USAGE_CPU] += whole_process * (children->user + children->system);
		if (whole_process && status.state != 'Z')
			usage_set(usage, USAGE_RSS, status.rss);
	}
	unintern(directory);
}

static void usage_of_thread(struct usage *usage, int tid, uint32_t wanted)
{
	struct schedstat accounts = task_schedstat(tid);

	if (accounts.ran) {
		usage_set(usage, USAGE_RUNQUEUE, accounts.waited);
		usage_set(usage, USAGE_THREADS_RAN, accounts.ran);
	}
	if (wanted & USAGE_BIT(USAGE_SWITCHES)) {
		usage_read(usage, USAGE_SWITCHES, proc(tid), "status",
		           "voluntary_ctxt_switches:", 1);
		usage_read(usage, USAGE_SWITCHES, proc(tid), "status",
		           "nonvoluntary_ctxt_switches:", 1);
	}
}

/* For how long a CPU quota has throttled a cgroup or one above it, over all CPUs. */
static void usage_of_quota(struct usage *usage, const char *cgroup)
{
	if (access(brief("%s/cpu.stat", cgroup), R_OK) == 0)
		usage_set(usage, USAGE_THROTTLED, 0);
	else
		usage_read(usage, USAGE_THROTTLED, CGROUPS "/cpu", "cpu.stat", "throttled_time",
		           1); /* version 1 */
	for (; cgroup; cgroup = cgroup_parent(cgroup))
		usage_read(usage, USAGE_THROTTLED, cgroup, "cpu.stat", "throttled_usec", 1000);
}

/* The sum of the numbers that follow a word, such as "rbytes=", anywhere in a file. */
static void usage_read_all(struct usage *usage, enum usage_kind kind, const char *path,
                           const char *word)
{
	size_t size;
	char *text = file_text(path, &size);

	if (size || !errno)
		usage_set(usage, kind, 0);
	for (const char *at = text; (at = find_text(at, word));)
		usage->of[kind] += number_or(at += strlen(word), 0);
	free(text);
}

static void usage_of_cgroup(struct usage *usage, const char *cgroup)
{
	static const struct {
		uint8_t kind;
		uint16_t unit;
		char file[12], key[13];
	} rows[] = {
		{ USAGE_CPU, 1000, "cpu.stat", "usage_usec" },
		{ USAGE_USER, 1000, "cpu.stat", "user_usec" },
		{ USAGE_SYSTEM, 1000, "cpu.stat", "system_usec" },
		{ USAGE_MINOR_FAULTS, 1, "memory.stat", "pgfault" },
		{ USAGE_MAJOR_FAULTS, 1, "memory.stat", "pgmajfault" },
		{ USAGE_RSS, 1, "memory.stat", "anon " },
		{ USAGE_RSS, 1, "memory.stat", "file_mapped" },
	};
	const char *stalled =
	        find_text(file_field(brief("%s/cpu.pressure", cgroup), "some "), "total=");

	if (stalled) { /* while several tasks wait, it counts one */
		usage_set(usage, USAGE_RUNQUEUE, 1000 * number_or(stalled + strlen("total="), 0));
		usage->incomplete |= USAGE_BIT(USAGE_RUNQUEUE);
	}
	EACH_OF (row, rows)
		usage_read(usage, row->kind, cgroup, row->file, row->key, row->unit);
	spend(&usage->of[USAGE_MINOR_FAULTS], usage->of[USAGE_MAJOR_FAULTS]);
	usage_read_all(usage, USAGE_READ, brief("%s/io.stat", cgroup), "rbytes=");
	usage_read_all(usage, USAGE_WRITTEN, brief("%s/io.stat", cgroup), "wbytes=");
}

/* The columns of the next line of /proc/stat or /proc/schedstat that is about a listed CPU, or NULL. */
static const char *cpu_line_next(struct lines *lines, const char *cpus)
{
	uint64_t cpu;

	for (const char *at; (at = lines_next(lines));) {
		if (!pmu__starts(at, "cpu"))
			continue;
		at += strlen("cpu");
		if (pmu__number(&at, 10, &cpu) && *at && (!cpus || pmu__listed(cpus, 10, cpu)))
			return at + 1;
	}
	return NULL;
}

/* `cpus` is NULL for the whole machine. */
static void usage_of_cpus(struct usage *usage, const char *cpus)
{
	static const uint8_t columns[] = { USAGE_USER,
		                           USAGE_USER /* niced */,
		                           USAGE_SYSTEM,
		                           USAGE_IDLE,
		                           USAGE_IOWAIT,
		                           USAGE_INTERRUPTS,
		                           USAGE_INTERRUPTS /* soft */,
		                           USAGE_STEAL };
	enum { RUN_DELAY = 7 };
	const char *directory = intern(kernel_file(""));
	struct lines lines;

	lines_open(&lines, kernel_file("stat"));
	for (const char *line; (line = cpu_line_next(&lines, cpus));)
		for (unsigned i = 0; i < COUNT(columns); i++)
			usage_set(usage, columns[i], column_number(line, i) * PROC_TICK);
	if (usage->known)
		usage_set(usage, USAGE_CPU,
		          usage->of[USAGE_USER] + usage->of[USAGE_SYSTEM] +
		                  usage->of[USAGE_INTERRUPTS]);
	lines_open(&lines, kernel_file("schedstat"));
	for (const char *line; (line = cpu_line_next(&lines, cpus));)
		usage_set(usage, USAGE_RUNQUEUE, column_number(line, RUN_DELAY));
	if (cpus)
		return;
	usage_read(usage, USAGE_SWITCHES, directory, "stat", "ctxt", 1);
	usage_read(usage, USAGE_MINOR_FAULTS, directory, "vmstat", "pgfault", 1);
	usage_read(usage, USAGE_MAJOR_FAULTS, directory, "vmstat", "pgmajfault", 1);
	spend(&usage->of[USAGE_MINOR_FAULTS], usage->of[USAGE_MAJOR_FAULTS]);
	usage_read(usage, USAGE_READ, directory, "vmstat", "pgpgin", 1024);
	usage_read(usage, USAGE_WRITTEN, directory, "vmstat", "pgpgout", 1024);
}

/* ==== 48. Usage over a run ==============================================
 * Adds up how the accounts grow while measuring is on. Tasks come and go, so each is followed by itself. */

struct usage_source {
	int id; /* a tid, a pid made negative, or 0 for what belongs to no task */
	int parent;
	unsigned reading; /* the last that found it */
	struct usage last;
};

/* Books what a source has gained. One that appears after the first reading was born during the run. */
static void usage_book_source(struct usage_book *book, int id, const struct usage *now, bool counts)
{
	struct usage_source *source = dict_get(&book->sources, &id, sizeof id, sizeof *source);

	for (enum usage_kind kind = 0; kind < USAGE_RSS; kind++) {
		uint64_t *last = &source->last.of[kind];

		if (counts && now->of[kind] > *last)
			book->total.of[kind] += now->of[kind] - *last;
		*last = MAX(*last, now->of[kind]);
	}
	book->total.of[USAGE_RSS] += now->of[USAGE_RSS];
	book->total.known |= now->known;
	book->total.incomplete |= now->incomplete;
	source->reading = book->readings;
	if (id < 0 && !source->parent)
		source->parent = (int)number_or(task_status(-id, "PPid:"), 0);
}

static void usage_book_thread(struct usage_book *book, int tid, bool alone, bool counts)
{
	struct usage now = { 0 };

	usage_of_thread(&now, tid, book->wanted);
	if (alone)
		usage_of_task(&now, tid, false);
	if (alone && usage_knows(&now, USAGE_THREADS_RAN))
		usage_set(&now, USAGE_CPU, now.of[USAGE_THREADS_RAN]);
	if (now.known)
		usage_book_source(book, tid, &now, counts);
}

static void usage_book_process(struct usage_book *book, const struct target *target, int pid,
                               bool counts)
{
	struct pmu__directory threads = { .fd = -1 };
	struct usage now = { 0 };
	clockid_t clock;

	if (book->wanted & USAGE_BY_THREAD)
		pmu__directory_open(&threads, "%s/task", proc(pid));
	for (const char *name; (name = pmu__directory_next(&threads, "*"));)
		usage_book_thread(book, (int)number_or(name, 0), false, counts);
	if (book->from_rusage || clock_getcpuclockid(pid, &clock) != 0)
		return;
	usage_set(&now, USAGE_CPU, clock_now(clock));
	usage_of_task(&now, pid, true);
	pid_list children = task_children(pid);

	/* Their figures come only when they have been waited for. */
	EACH (child, children)
		if (*child != getpid() &&
		    !(target->pids && pmu__listed(target->pids, 10, (uint64_t)*child)))
			book->has_living_children = true;
	free(children.items);
	usage_book_source(book, -pid, &now, counts);
}

/* What a task did since its last reading is lost with it, unless its parent is a source too. That one
 * gains all of its figures, and so the part that was booked already is taken back. */
static void usage_book_forget(struct usage_book *book, bool threads_alone)
{
	pointers sources = dict_entries(&book->sources);

	EACH (item, sources) {
		struct usage_source *source = *item;

		if (source->reading == book->readings)
			continue;
		if (source->id < 0 &&
		    dict_get(&book->sources, &(int){ -source->parent }, sizeof(int), 0))
			for (enum usage_kind kind = 0; kind < USAGE_RSS; kind++)
				spend(&book->total.of[kind], source->last.of[kind]);
		else if (source->id < 0 || threads_alone)
			book->total.incomplete = UINT32_MAX;
		dict_remove(&book->sources, source);
	}
	free(sources.items);
}

/* Reads the accounts. What they have gained since the last reading `counts` if measuring was on. */
static void usage_update(struct usage_book *book, const struct target *target, bool counts)
{
	struct usage shared = { 0 };
	bool threads_alone = target->tids || target->no_inherit;

	if (!PMU_WITH_ATTACH || !book->wanted || book->closed)
		return;
	book->readings++;
	book->total.of[USAGE_RSS] = 0;
	book->total.known &= ~USAGE_BIT(USAGE_RSS);
	book->has_living_children = false;
	if (target->cgroup && !target->cpu_list)
		usage_of_cgroup(&shared, target->cgroup);
	else if (target->whole_cpus && !target->cgroup)
		usage_of_cpus(&shared, target->cpu_list);
	if (!book->cgroup && (target->cgroup || !target->whole_cpus))
		book->cgroup =
		        target->cgroup ? target->cgroup : task_cgroup(target->threads.items->pid);
	if (book->cgroup && book->wanted & USAGE_BIT(USAGE_THROTTLED))
		usage_of_quota(&shared, book->cgroup);
	usage_book_source(book, 0, &shared, counts);
	for (size_t i = 0;
	     !target->whole_cpus && i < (target->is_command ? 1 : target->threads.count); i++) {
		const struct thread *thread = &target->threads.items[i];

		if (threads_alone)
			usage_book_thread(book, thread->tid, true, counts);
		else if (thread->tid == thread->pid)
			usage_book_process(book, target, thread->pid, counts);
	}
	usage_book_forget(book, threads_alone);
	if (book->readings == 1)
		book->first_rss = book->total.of[USAGE_RSS];
}

/* The target's usage from the start of the run to the last reading. */
static struct usage usage_total(const struct usage_book *book, const struct command *command)
{
	struct usage total = book->total;

	if (book->has_living_children)
		total.incomplete |= ~(USAGE_BIT(USAGE_RSS) | USAGE_BIT(USAGE_THROTTLED));
	uint32_t by_thread = USAGE_BY_THREAD;

	if (book->from_rusage && !command->pid) {
		usage_of_command(&total, command);
		by_thread &= ~USAGE_BIT(USAGE_SWITCHES);
	}
	uint64_t ran = total.of[USAGE_THREADS_RAN];

	/* CPU time that the threads' own accounts lack is that of tasks which came and went unread. */
	if (usage_knows(&total, USAGE_THREADS_RAN) &&
	    total.of[USAGE_CPU] > ran + ran / 50 + PROC_TICK)
		total.incomplete |= by_thread;
	return total;
}

static void usage_book_restart(struct usage_book *book)
{
	dict_clear(&book->sources);
	*book = (struct usage_book){ .wanted = book->wanted, .from_rusage = book->from_rusage };
}

/* ==== 49. The census ====================================================
 * Follows the births, execs and exits of the target's tasks. The kernel takes the counters away from a
 * set-id program and says nothing; but its exec is then followed by an exit, with no mapping between. */

/* A COMM, MMAP, FORK or EXIT record. */
struct task_change {
	uint64_t time;
	uint32_t type, tid, parent;
	bool is_exec;
	char comm[16];
};

struct census_task {
	uint32_t tid;
	bool born;     /* during the run */
	bool in_exec;  /* it has yet to map its new program */
	bool is_first; /* that exec is the command's own */
	bool has_children;
	char comm[16];
	size_t thread; /* under --per-thread, its number among the target's; else 0 */
};

/* Needs the first 24 bytes of the record's body. */
static struct task_change task_change_of(const struct pmu__header *header, const void *body,
                                         uint64_t time)
{
	const uint32_t *ids = body;
	bool is_birth_or_exit =
	        header->type == PMU__RECORD_FORK || header->type == PMU__RECORD_EXIT;
	struct task_change change = { time,   header->type, ids[is_birth_or_exit ? 2 : 1],
		                      ids[3], false,        "" };

	if (header->type == PMU__RECORD_COMM) {
		change.is_exec = header->misc & PMU__RECORD_MISC_COMM_EXEC;
		memcpy(change.comm, ids + 2, sizeof change.comm - 1);
	}
	return change;
}

static struct census_task *census_task(struct census *census, uint32_t tid)
{
	return dict_get(&census->tasks, &tid, sizeof tid, sizeof(struct census_task));
}

/* Takes the changes in time order. */
static void census_note(struct census *census, const struct task_change *change)
{
	struct census_task *task = census_task(census, change->tid);

	switch (change->type) {
	case PMU__RECORD_FORK:
		census->forks++;
		census_task(census, change->parent)->has_children = true;
		*task = (struct census_task){ change->tid, .born = true, .thread = task->thread };
		memcpy(task->comm, census_task(census, change->parent)->comm, sizeof task->comm);
		break;
	case PMU__RECORD_COMM:
		memcpy(task->comm, change->comm, sizeof task->comm);
		task->in_exec = change->is_exec;
		task->is_first = change->is_exec && !census->execs++ && !census->forks;
		break;
	case PMU__RECORD_EXIT:
		if (task->in_exec && !census->lost) {
			census->escaped = intern(task->comm);
			census->escaped_pid = (pid_t)change->tid;
			census->first_escaped = task->is_first;
		}
		census->exits++;
		task->born = false;
		if (!census->keeps_ended)
			dict_remove(&census->tasks, task);
		break;
	default:
		task->in_exec = false;
	}
}

static bool census_has_survivors(const struct census *census)
{
	pointers tasks = dict_entries(&census->tasks);
	bool any = false;

	EACH (item, tasks) {
		const struct census_task *task = *item;

		any = any || (task->born && task_lives((int)task->tid, false));
	}
	free(tasks.items);
	return any;
}

static void census_restart(struct census *census)
{
	dict_clear(&census->tasks);
	*census = (struct census){ .event = census->event, .keeps_ended = census->keeps_ended };
}

/* A recorder feeds the census from its own tracker. Without one, it needs an event and a ring for each CPU.
 * Each fork copies those events, at 1.5 us apiece, so a large machine goes without. */
static void census_choose(struct session *session)
{
	enum { MOST_CPUS = 32, MOST_TAPS = 1024 };
	const struct target *target = &session->target;
	size_t taps = target->threads.count * target->cpus.count;
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	if (target->whole_cpus || target->cpus.count > MOST_CPUS || taps > MOST_TAPS ||
	    taps + target->threads.count * session->events.count > files.rlim_max / 2)
		return;
	session->census.event = event_add_internal(session, "dummy:u");
	session->census.event->per_cpu = session->census.event->always_on = true;
}

/* A census that cannot be had is not whole, and the ledger then goes by CPU time. */
static void census_open(struct session *session)
{
	enum { RING_SIZE = 32 << 10 }; /* for some 25 programs, or 350 threads */
	struct census *census = &session->census;
	struct pmu__attr attr = {
		.sample_type = PMU__SAMPLE_TIME,
		.flags = target_flags(&session->target) | PMU__SAMPLE_ID_ALL | PMU__USE_CLOCKID |
		         PMU__MMAP | PMU__COMM | PMU__COMM_EXEC | PMU__TASK,
		.clockid = run_clock,
	};

	if (session->target.is_command)
		attr.flags |= PMU__ENABLE_ON_EXEC;
	if (!census->event || !event_open(session, census->event, attr))
		return;
	rings_add(session, census->event, RING_SIZE, 0);
	census->is_kept = census->event->attr.flags & PMU__USE_CLOCKID &&
	                  rings_try_to_map(session) &&
	                  rings_share(session, census->event, 0, session->rings.count);
	if (!census->is_kept)
		rings_close(session);
	else if (!session->target.is_command)
		event_switch(census->event, true);
}

static int by_change_time(const void *one, const void *other)
{
	return ORDER(((const struct task_change *)one)->time,
	             ((const struct task_change *)other)->time);
}

/* Takes from the census's own rings all that came before now. */
static void census_drain(struct session *session)
{
	enum { LONGEST_USUAL_RECORD = 512 };
	struct census *census = &session->census;
	VECTOR(struct task_change) changes = { 0 };
	uint64_t limit = now(), body[3], time;
	struct pmu__header header;

	EACH (ring, session->rings) {
		if (ring->owner != census->event)
			continue;
		/* The kernel tells of a loss only with its next record, which may never come. */
		census->lost |= ring_waiting(&ring->map) + LONGEST_USUAL_RECORD > ring->map.size;
		while (pmu__ring_peek(&ring->map, pmu__ring_head(&ring->map), &header)) {
			pmu__ring_word(&ring->map, header.size - sizeof time, &time);
			if (time > limit)
				break;
			pmu__ring_copy(&ring->map, sizeof header, body, sizeof body);
			pmu__ring_skip(&ring->map, header.size);
			if (header.type == PMU__RECORD_LOST)
				census->lost = true;
			else
				*PUSH(changes) = task_change_of(&header, body, time);
		}
	}
	SORT(changes, by_change_time);
	EACH (change, changes)
		census_note(census, change);
	free(changes.items);
}

/* Whether it has seen every task. */
static bool census_is_whole(const struct census *census)
{
	return census->is_kept && !census->lost;
}

/* ==== 50. Switching =====================================================
 * Turns measuring on and off, and keeps the time for which it was on. */

static uint64_t run_elapsed(const struct run *run)
{
	return run->elapsed + (run->on ? now() - run->on_since : 0);
}

/* The time that was measured, up to the end of the target itself. */
static uint64_t run_duration(const struct run *run)
{
	return run_elapsed(run) - MIN(run_elapsed(run), run->grace.length);
}

static void run_switch(struct session *session, bool on)
{
	struct run *run = &session->run;

	if (on == run->on)
		return;
	run->elapsed = run_elapsed(run);
	if (on)
		usage_update(&session->usage, &session->target, false);
	for (size_t i = 0; i < session->events.count; i++) {
		const struct event *event =
		        session->events.items[on ? i : session->events.count - 1 - i];

		if (!event->always_on && !event->resting)
			event_switch(event, on);
	}
	run->on = on;
	run->on_since = now();
	if (!on)
		usage_update(&session->usage, &session->target, true);
}

/* ==== 51. Control =======================================================
 * Obeys the lines of --control's channel, and the command's calls of pmu_control(). */

enum { CHANNEL_GIVEN, CHANNEL_LIBRARY };

static int control_descriptor(const char *name, bool fifo)
{
	uint64_t number = 0;
	struct stat status;

	if (fifo)
		refuse_planted(name, &(int){ 0 });
	int fd = fifo ? open(name, O_RDWR | O_CLOEXEC)
	         : pmu__whole_number(name, 10, &number) && number <= INT_MAX ? (int)number
	                                                                     : -1;

	if (fstat(fd, &status) != 0 || (fifo && !S_ISFIFO(status.st_mode)))
		fail("--control: '%s' is not %s", name,
		     fifo ? "a FIFO that can be opened; make it with mkfifo"
		          : "an open descriptor");
	return fd;
}

static void control_open(struct session *session)
{
	struct run *run = &session->run;
	const struct target *target = &session->target;
	bool fifo = pmu__starts(target->control, "fifo:");
	struct stat status;
	int ends[2];

	if (fifo || pmu__starts(target->control, "fd:")) {
		const char *list = strchr(target->control, ':') + 1;

		run->channels[CHANNEL_GIVEN].from =
		        control_descriptor(*list ? next_item(&list) : "", fifo);
		run->channels[CHANNEL_GIVEN].ack = *list ? control_descriptor(list, fifo) : -1;
	} else if (*target->control) {
		fail("--control takes fd:N[,ACK], fifo:PATH[,ACK] or nothing, not '%s'; put -- "
		     "before the command",
		     target->control);
	} else {
		refuse_if(!session->command.words, "--control with no channel needs a command");
	}
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
	    fstat(ends[1], &status) != 0)
		fail_to("open", "the control channel");
	run->channels[CHANNEL_LIBRARY].from = run->channels[CHANNEL_LIBRARY].ack = ends[0];
	session->command.control_socket = ends[1];
	/* setenv would bring in libc's allocator. */
	VECTOR(char *) variables = { 0 };
	for (char **variable = environ; variable && *variable; variable++)
		if (!pmu__starts(*variable, "PMU_CONTROL="))
			*PUSH(variables) = *variable;
	*PUSH(variables) = text_of("PMU_CONTROL=fd:%d,%" PRIu64, ends[1], (uint64_t)status.st_ino);
	PUSH(variables);
	environ = variables.items;
}

/* Takes one byte. pmu_control() sends a socket along, so that each caller gets its own ack. */
static bool control_read(struct session *session, struct channel *channel, char *byte)
{
	struct pmu__parcel parcel;

	if (channel != &session->run.channels[CHANNEL_LIBRARY])
		return read_some(channel->from, byte, 1) == 1;
	struct cmsghdr *header = pmu__parcel_start(&parcel, byte, 1);

	if (recvmsg(channel->from, &parcel.message, MSG_CMSG_CLOEXEC) != 1)
		return false;
	if (parcel.message.msg_controllen)
		memcpy(&channel->reply, CMSG_DATA(header), sizeof channel->reply);
	return true;
}

/* Calls of pmu_control() nest: measuring is on while any caller has it on. */
static void control_switch(struct session *session, const struct channel *channel, bool on)
{
	struct run *run = &session->run;

	if (channel == &run->channels[CHANNEL_LIBRARY]) {
		if (on)
			run->holders++;
		else if (run->holders)
			run->holders--;
		on = run->holders;
	}
	if (!run->over)
		run_switch(session, on);
}

static void control_obey(struct session *session, struct channel *channel)
{
	enum { DISABLE, ENABLE, STOP };
	char letter, word[sizeof channel->text];

	if (!control_read(session, channel, &letter)) {
		channel->from = -1;
		letter = '\n';
	}
	if (letter != '\n' && letter) {
		if (channel->used < sizeof channel->text - 1)
			channel->text[channel->used++] = letter;
		return;
	}
	channel->text[channel->used] = '\0';
	channel->used = 0;
	pmu__word(word, sizeof word, channel->text, "");
	if (!*word)
		return;
	int order = pmu__word_index("disable enable stop ping", word);

	if (order < 0)
		say(RULE_BAD_CONTROL, "%s", word);
	else if (order == STOP)
		session->run.over = true;
	else if (order == ENABLE || order == DISABLE)
		control_switch(session, channel, order == ENABLE);
	write_all(channel->reply ? channel->reply : channel->ack, "ack\n", strlen("ack\n"));
	if (channel->reply)
		close(channel->reply);
	channel->reply = 0;
}

/* ==== 52. The run =======================================================
 * From start to end. With a command, the run lasts as long as that does, whatever becomes of another
 * target. pmu ends the command only when it is asked to, as by --duration. */

static struct session *session_at_exit;

static void run_prepare(struct session *session)
{
	const struct target *target = &session->target;
	struct rlimit *files = &session->command.inherited_files;

	signals_take(&session->command.signals, session->command.words);
	session_at_exit = session;
	getrlimit(RLIMIT_NOFILE, files);
	prlimit(0, RLIMIT_NOFILE, &(struct rlimit){ files->rlim_max, files->rlim_max }, NULL);
	EACH_OF (channel, session->run.channels)
		channel->from = -1;
	if (PMU_WITH_CONTROL && target->control)
		control_open(session);
	session->run.look_every = 20 * MILLISECOND;
}

static void run_start(struct session *session)
{
	struct run *run = &session->run;
	const struct target *target = &session->target;
	uint64_t delay = target->delay;

	run->elapsed = run->holders = 0;
	run->on = target_flags(target) & PMU__ENABLE_ON_EXEC;
	run->over = run->ended = false;
	run->survivors = SURVIVORS_NONE;
	memset(&run->grace, 0, sizeof run->grace);
	usage_book_restart(&session->usage);
	if (run->on)
		usage_update(&session->usage, target, false);
	if (!delay)
		run_switch(session, true);
	run->start = run->on_since = now();
	run->start_at = delay && delay != UINT64_MAX ? run->start + delay : UINT64_MAX;
	run->end_at = target->duration ? run->start + target->duration : UINT64_MAX;
	run->next_look = session->command.words ? UINT64_MAX : run->start;
	if (target->whole_cpus && !target->cgroup)
		run->next_look = UINT64_MAX;
	if (session->command.pid)
		send(session->command.channel, "", 1, MSG_NOSIGNAL);
}

/* Whether pmu was started with the signal ignored, as by nohup. A shell ignores SIGINT and SIGQUIT in
 * every background job, and a script that then sends one means it. */
static bool signal_is_ignored(int number)
{
	struct sigaction action;

	return number != SIGINT && number != SIGQUIT && sigaction(number, NULL, &action) == 0 &&
	       action.sa_handler == SIG_IGN;
}

/* The command's accounts in /proc go when it is reaped, so they are read just before. */
static void run_reap(struct session *session)
{
	struct command *command = &session->command;
	siginfo_t ended = { 0 };

	if (PMU_WITH_ATTACH && session->usage.wanted && session->target.is_command &&
	    command->pid &&
	    waitid(P_PID, (id_t)command->pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	    ended.si_pid && ended.si_code != CLD_TRAPPED) {
		if (session->run.on)
			usage_update(&session->usage, &session->target, true);
		session->usage.closed = true;
	}
	command_reap(command);
}

static void run_take_signals(struct session *session)
{
	struct run *run = &session->run;
	struct command *command = &session->command;

	for (int number; (number = signals_next(&command->signals));) {
		if (number == SIGCHLD) {
			run_reap(session);
			continue;
		}
		if (PMU_WITH_FLIGHT && number == run->own_signal) {
			run->own_signal_came = true;
			continue;
		}
		bool to_group = signal_went_to_group(&command->signals, number);

		if (command->pid && !(to_group && getpgid(command->pid) == getpgid(0)))
			kill(command->pid, number);
		if (!signal_is_ignored(number) && (signal_interrupts(number) || !command->words))
			run->interrupted = number;
	}
	run->over = run->over || (!command->words && run->interrupted);
}

static bool target_lives(const struct target *target)
{
	uint64_t id, last;

	for (int whole = 0; whole < 2; whole++)
		for (const char *list = whole ? target->pids : target->tids;
		     list && pmu__range(&list, 10, &id, &last);)
			for (; id <= last; id++)
				if (task_lives((int)id, whole))
					return true;
	return target->cgroup &&
	       fstatat(target->cgroup_fd, "cgroup.procs", &(struct stat){ 0 }, 0) == 0;
}

/* Sleeps until that time, or until a ring wants reading. Meanwhile it serves signals and --control. */
static void run_sleep(struct session *session, uint64_t until)
{
	struct run *run = &session->run;
	uint64_t time = now(), left = until > time ? MIN(until - time, 1000 * SECOND) : 0;

	run->watched.count = 0;
	*PUSH(run->watched) = (struct pollfd){ session->command.signals.fd, POLLIN, 0 };
	EACH_OF (channel, run->channels)
		*PUSH(run->watched) = (struct pollfd){ channel->from, POLLIN, 0 };
	EACH (ring, session->rings)
		*PUSH(run->watched) =
		        (struct pollfd){ ring->hung_up || ring->muted || run->over ? -1 : ring->fd,
			                 POLLIN, 0 };
	ppoll(run->watched.items, run->watched.count,
	      &(struct timespec){ (time_t)(left / SECOND), (long)(left % SECOND) }, NULL);
	const struct pollfd *result = run->watched.items;

	if (result++->revents)
		run_take_signals(session);
	EACH_OF (channel, run->channels)
		if (result++->revents && PMU_WITH_CONTROL)
			control_obey(session, channel);
	EACH (ring, session->rings)
		ring->hung_up |= (result++->revents & ~POLLIN) != 0;
}

static bool run_has_survivors(struct session *session)
{
	if (session->target.is_command)
		return !session->target.no_inherit && command_has_orphans(&session->command);
	return PMU_WITH_ATTACH && !session->command.words && census_has_survivors(&session->census);
}

/* The target has ended. Children that it leaves get a grace, so that those which are on their way out
 * are measured to their end. Of the rest, the last part of the grace shows whether they are at work. */
static void run_give_grace(struct session *session)
{
	const uint64_t grace = 250 * MILLISECOND, last_part = 100 * MILLISECOND, idle = MILLISECOND;
	struct run *run = &session->run;
	struct event *clock = session->witness.clock;
	uint64_t time = now();

	if (!run->grace.began)
		run->grace.began = time;
	run->grace.length = time - run->grace.began;
	run->next_look = time + 2 * MILLISECOND;
	run->over = !run->on || !run_has_survivors(session);
	if (run->over || run->grace.length < grace - last_part)
		return;
	uint64_t work = UINT64_MAX; /* without a clock, they are taken to be at work */

	if (clock && clock->taps.count) {
		event_read(clock);
		work = 1 + event_total(&session->target, clock).raw;
	}
	if (!run->grace.work) {
		run->grace.work = work;
		run->next_look = time + last_part;
	} else if (run->grace.length >= grace) {
		run->survivors = work == UINT64_MAX || work > run->grace.work + idle
		                         ? SURVIVORS_AT_WORK
		                         : SURVIVORS_IDLE;
		run->over = true;
	}
}

/* The same, and it keeps to the delay and the duration. False once the run is over. */
static bool run_wait(struct session *session, uint64_t until)
{
	struct run *run = &session->run;
	const struct command *command = &session->command;

	if (command->words && !command->pid && !run->grace.began) /* something else has reaped it */
		until = 0;
	run_sleep(session, MIN(MIN(until, run->next_look), MIN(run->start_at, run->end_at)));
	uint64_t time = now();
	bool ended = run->grace.began || (command->words && !command->pid);

	if (time >= run->start_at && !run->over && !ended) {
		run->start_at = UINT64_MAX;
		run_switch(session, true);
	}
	if (PMU_WITH_ATTACH && !ended && time >= run->next_look) {
		run->next_look = time + run->look_every;
		ended = !target_lives(&session->target);
	}
	if (ended && !run->over) {
		run->start_at = run->end_at = UINT64_MAX;
		run_give_grace(session);
	}
	run->over = run->over || time >= run->end_at;
	return !run->over;
}

static void run_stop(struct session *session)
{
	uint64_t elapsed = run_elapsed(&session->run);

	run_switch(session, false);
	session->run.elapsed = elapsed;
	session->run.over = true;
}

/* Ends the command and, as timeout(1) does, those of its children that are still in its process group.
 * A daemon has left that. All have two seconds before SIGKILL. */
static void run_end_command(struct session *session)
{
	struct command *command = &session->command;
	uint64_t deadline = now() + 2 * SECOND;
	pid_t group = getpgid(command->pid);

	kill(command->pid, SIGTERM);
	while (command_reap(command) && now() < deadline + SECOND) {
		bool late = now() >= deadline;

		if (command->pid && late)
			kill(command->pid, SIGKILL);
		if (!command->pid && !orphans_signal(command, group, late ? SIGKILL : SIGTERM))
			break;
		run_sleep(session, now() + 2 * MILLISECOND);
	}
}

/* Ends the command, once measuring has stopped, and returns the exit status. */
static int run_end(struct session *session)
{
	struct run *run = &session->run;
	struct command *command = &session->command;
	bool cut_short = command->pid;

	if (run->ended)
		return run->status;
	run->ended = true;
	command_check(command);
	if (cut_short)
		run_end_command(session);
	if (command->killed_by && !cut_short && !run->interrupted)
		note("%s was killed by signal %d", *command->words, command->killed_by);
	run->overtime = cut_short ? now() - run->on_since : 0;
	/* Beside another target, the command only sets the duration. */
	return run->status = cut_short && !session->target.is_command ? 0 : command->status;
}

/* The signal that pmu is to die of, or 0. A shell leaves a loop only if its child died of SIGINT; and
 * with no command, a signal that is no request to finish does what it would have done. */
static int run_fatal_signal(const struct session *session)
{
	int number = session->run.interrupted;

	if (!session->command.words)
		return signal_interrupts(number) ? 0 : number;
	return number == SIGINT && session->command.killed_by == SIGINT ? SIGINT : 0;
}

/* Every exit comes through here. If pmu itself has failed, the command runs on to its end unmeasured. */
__attribute__((destructor)) static void clean_up(void)
{
	struct session *session = session_at_exit;

	output_abandon();
	terminal_leave();
	if (!session)
		return;
	session_at_exit = NULL;
	struct command *command = &session->command;
	int fatal = run_fatal_signal(session);

	if (command->channel) /* one that has not been let go then exits */
		shutdown(command->channel, SHUT_WR);
	if (command->pid)
		run_stop(session);
	uint64_t end_at = session->run.start ? session->run.end_at : UINT64_MAX;

	while (command->pid && now() < end_at)
		run_sleep(session, end_at);
	if (command->pid)
		run_end_command(session);
	sentinel_end(&command->signals.in_group);
	sentinel_end(&command->signals.apart);
	if (!fatal)
		return;
	signal(fatal, SIG_DFL);
	sigprocmask(SIG_SETMASK, &command->signals.inherited_mask, NULL);
	kill(getpid(), fatal);
}

/* ==== 53. Witnesses =====================================================
 * A counter's own account of itself is not enough: kernels lose its time, CPUs leave, and PMUs open
 * events that they cannot count. So each is held against something that does not share its faults. */

static bool is_open(const struct event *event)
{
	return event && event->taps.count;
}

static bool kernel_is_before(uint64_t major, uint64_t minor)
{
	struct utsname system;

	uname(&system);
	uint64_t own = number_or(system.release, 0);

	return own < major ||
	       (own == major && number_or(strchrnul(system.release, '.') + 1, 0) < minor);
}

/* Whether the event's time is that which the target spent on its kind of core. */
static bool is_by_kind(const struct witness *witness, const struct event *event)
{
	return witness->presence && pmu__is_on_core(&event->is) && event != witness->presence &&
	       (event->some_kinds || witness->each_kind_apart);
}

/* The taps in a row that share one time, and so are scaled as one. */
struct span {
	struct tap *first, *end;
};

/* Steps to the next span that was opened. Start with zeros. */
static bool span_next(const struct session *session, const struct event *event, struct span *span)
{
	bool apart = session->target.whole_cpus || is_by_kind(&session->witness, event);
	bool opened = false;

	while (!opened && event->taps.count && span->end != LAST(event->taps) + 1) {
		span->first = span->end ? span->end : event->taps.items;
		span->end = span->first + (apart ? 1 : event->is.part_count);
		for (const struct tap *part = span->first; part < span->end; part++)
			opened = opened || part->opened;
	}
	return opened;
}

/* How far task-clock may run ahead of a healthy counter. Before Linux 6.2 the clock is switched apart
 * from the PMU, and gains microseconds on it with each child and each switch. So there a small lead
 * counts only where an event is known to have waited, or cannot wait. */
static uint64_t allowed_clock_lead(const struct session *session, const struct event *event,
                                   uint64_t ran)
{
	const uint64_t rounding = ran / 1024 + 20 * MICROSECOND, most = ran / 8;
	const uint64_t per_child = 100 * MICROSECOND;
	const struct witness *witness = &session->witness;

	if (witness->contended)
		return ran / 1024;
	if (!witness->switches_clock_apart)
		return MIN(most, rounding);
	if (event->is.flags & PMU__PINNED && event != witness->presence)
		return MIN(most, MILLISECOND);
	if (event != witness->presence && !census_is_whole(&session->census))
		return most;
	return MIN(most, MILLISECOND + ran / 32 + session->census.forks * per_child);
}

/* The time for which a span's parts were enabled. Parts that are switched or read one after the other
 * share only the shortest. */
static uint64_t span_enabled(const struct session *session, struct span span)
{
	const struct run *run = &session->run;
	bool together = run->over && !run->overtime && !run->survivors &&
	                session->target.is_command && !session->target.gated;
	uint64_t shortest = UINT64_MAX, longest = 0;

	for (const struct tap *part = span.first; part < span.end; part++) {
		if (part->opened) {
			shortest = MIN(shortest, part->now.enabled);
			longest = MAX(longest, part->now.enabled);
		}
	}
	return together ? longest : shortest;
}

/* The time for which a span of counters should have run, and did not. */
static uint64_t span_missed(const struct session *session, const struct event *event,
                            struct span span)
{
	const struct witness *witness = &session->witness;
	uint64_t running = 0, due = span_enabled(session, span);

	for (const struct tap *part = span.first; part < span.end; part++)
		running += part->now.running;
	if (witness->cgroup_times_are_wrong)
		return running ? 0 : due;
	if (is_by_kind(witness, event) && is_open(witness->presence)) {
		due = tap_at(witness->presence, span.first->site, span.first->core)->now.running;
	} else if (is_open(witness->clock)) {
		/* Some kernels forget how long an event had waited when its task exits. */
		uint64_t ran = tap_at(witness->clock, span.first->site, 0)->now.enabled;

		if (ran - allowed_clock_lead(session, event, ran) > due)
			due = ran;
	}
	uint64_t rounding = session->machine.core_count > 1 ? due / 1024 : 0;

	return due - rounding > running ? due - running : 0;
}

/* The pulse is read twice, and one that has not moved in between is dead. */
static void pulse_take(struct event *pulse)
{
	event_read(pulse);
	EACH (tap, pulse->taps) {
		uint64_t before = tap->now.running;

		tap_read(tap);
		tap->pushed_off = tap->now.running == before;
	}
}

/* Reads every event, the witnesses first, and notes what each has missed. */
static void witnesses_hear(struct session *session)
{
	struct witness *witness = &session->witness;
	const struct run *run = &session->run;
	uint64_t time = now(), counted_until = run->on ? time : run->on_since;

	spend(&counted_until, MAX(witness->last_read, run->start));
	witness->longest_unread = MAX(witness->longest_unread, counted_until);
	witness->last_read = time;
	for (size_t i = session->events.count; i--;)
		event_read(session->events.items[i]);
	/* Once an event is seen to have waited, all are held to the stricter limit. */
	for (int pass = 0; pass < 1 + witness->contended; pass++) {
		EACH (event, session->events) {
			for (struct span span = { 0 };
			     !(*event)->per_cpu && span_next(session, *event, &span);) {
				uint64_t missed = span_missed(session, *event, span);

				span.first->missed = MAX(span.first->missed, missed);
				witness->contended = witness->contended || missed;
			}
		}
	}
	if (is_open(witness->pulse))
		pulse_take(witness->pulse);
}

/* Adds the clock that the target's time is measured by, or for whole CPUs the pulse of each. */
static void witnesses_choose(struct session *session)
{
	struct witness *witness = &session->witness;

	witness->switches_clock_apart = kernel_is_before(6, 2);
	if (session->target.whole_cpus) {
		witness->pulse = event_add_internal(session, "cpu-clock:u");
		witness->pulse->always_on = witness->pulse->any_cgroup = true;
	} else {
		witness->clock = event_add_internal(session, "task-clock:u");
	}
}

/* A 32-bit counter whose overflow interrupt does not come must be read before it wraps. */
static bool may_wrap(const struct event *event)
{
	return !ON_X86 && pmu__is_on_core(&event->is) && is_open(event);
}

/* Whether a steady event has stayed at 0 through work that must have moved it. It may move in a trial,
 * and not beside a second copy of itself: so it is on RISC-V. */
static bool steady_event_is_dead(const struct target *target, const struct event *event)
{
	uint64_t excluded =
	        event->attr.flags & (PMU__EXCLUDE_USER | PMU__EXCLUDE_KERNEL | PMU__EXCLUDE_HOST);
	struct pmu__count total = event_total(target, event);

	if (!pmu__is_steady(&event->is) || !total.running || total.raw)
		return false;
	if (!excluded)
		return total.running >= MIN(total.enabled, MILLISECOND);
	/* Only a whole command is sure to have been in user mode. */
	return excluded == PMU__EXCLUDE_KERNEL && target->is_command && !target->gated &&
	       total.running >= total.enabled;
}

/* Judges each kind of core on which the event has run and stayed at 0, and returns the worst. */
static enum pmu__zero event_zero(struct session *session, struct event *event)
{
	enum pmu__zero worst = PMU__ZERO_TRUE;

	/* Each of Intel's top-down shares is one byte of the slots, so a small one is truly 0. */
	if (!pmu__is_on_core(&event->is) || pmu__needs_slots(&event->is))
		return worst;
	if (steady_event_is_dead(&session->target, event))
		return PMU__ZERO_DEAD;
	for (int part = 0; part < event->is.part_count; part++) {
		struct pmu__count sum = { 0 };
		enum pmu__zero *zero = &event->zeros[part];

		EACH (tap, event->taps)
			if (tap->core == event->is.parts[part].core)
				pmu__count_add_part(&sum, &tap->now);
		if (sum.raw)
			*zero = PMU__ZERO_TRUE;
		if (sum.running && *zero == PMU__ZERO_UNTRIED)
			*zero = pmu__judge_zero(&session->machine, &event->is, part);
		worst = MAX(worst, *zero);
	}
	return worst;
}

/* ==== 54. The target's ledger ===========================================
 * The lines that every mode has: work that no counter saw, and counters that cannot be believed. */

static void ledger_add_survivors(struct ledger *ledger, const struct run *run)
{
	ledger_add_if(ledger, RULE_CHILDREN_AT_WORK, run->survivors == SURVIVORS_AT_WORK);
	ledger_add_if(ledger, RULE_CHILDREN_IDLE, run->survivors == SURVIVORS_IDLE);
}

/* Whether another directory now stands at the path of -G. */
static bool cgroup_was_replaced(const struct target *target)
{
	struct stat old, new;

	return PMU_WITH_ATTACH && target->cgroup && fstat(target->cgroup_fd, &old) == 0 &&
	       stat(target->cgroup, &new) == 0 && old.st_ino != new.st_ino;
}

/* The most that the kernel does for tasks after their counters have gone, or between them at a switch.
 * In a virtual machine 0.4 to 1.2 us for each fault and 10 to 20 us for each switch were measured. */
static uint64_t kernel_share_at_most(const struct usage *usage)
{
	return 4 * MICROSECOND * (usage->of[USAGE_MINOR_FAULTS] + usage->of[USAGE_MAJOR_FAULTS]) +
	       60 * MICROSECOND * usage->of[USAGE_SWITCHES];
}

/* Holds the CPU time that the clock saw against the kernel's account. While the census is whole, no task
 * can have escaped unnoticed, and so all of the gap is the kernel's own share. */
static void ledger_close_time(struct ledger *ledger, const struct session *session, const char *fix)
{
	struct usage usage = usage_total(&session->usage, &session->command);

	if (!is_open(session->witness.clock) || !usage_knows(&usage, USAGE_CPU) ||
	    session->run.overtime || session->target.left_out || session->run.survivors)
		return;
	ledger->due = usage.of[USAGE_CPU];
	ledger->seen = event_total(&session->target, session->witness.clock).enabled;
	uint64_t gap = ledger->due - MIN(ledger->due, ledger->seen), kernel = gap;

	if (session->usage.from_rusage)
		ledger->missing = gap;
	if (session->census.escaped)
		return;
	if (!census_is_whole(&session->census))
		kernel = MIN(gap, kernel_share_at_most(&usage));
	if (session->usage.from_rusage)
		ledger_add(ledger, RULE_KERNEL_SHARE, kernel, ledger->due, NULL);
	ledger_close(ledger, RULE_UNSEEN_TIME, kernel, fix);
}

/* A program cannot start without a page fault, so a command that had none was detached at its exec. */
static bool command_escaped(const struct session *session)
{
	const struct event *faults = session->witness.faults;

	if (!session->target.is_command)
		return false;
	if (session->census.is_kept)
		return session->census.first_escaped;
	return is_open(faults) && !session->command.pid &&
	       !event_total(&session->target, faults).raw;
}

/* Fills in the ledger of the run so far. Its CPU time is judged only if the counters cover the `whole_run`. */
static void ledger_of_target(struct ledger *ledger, const struct session *session, bool whole_run)
{
	const struct target *target = &session->target;
	const char *fix = geteuid() ? "run pmu as root" : "use -a or -G";

	ledger->missing = run_elapsed(&session->run) * target->cpus.count;
	if (command_escaped(session))
		ledger_add_cause(ledger, RULE_SET_ID_COMMAND, fix);
	else if (session->census.escaped)
		ledger_add_cause(
		        ledger, RULE_SET_ID,
		        intern(brief("as it did at %s; %s", session->census.escaped, fix)));
	else
		ledger_add_if(ledger, RULE_CGROUP_REPLACED, cgroup_was_replaced(target));
	ledger_add_survivors(ledger, &session->run);
	ledger_add_if(ledger, RULE_NEVER_ON,
	              whole_run && target->gated && !run_elapsed(&session->run));
	if (whole_run && !command_escaped(session))
		ledger_close_time(ledger, session, fix);
}

/* The lines of one CPU of a target of whole CPUs. */
static void ledger_add_cpu(struct ledger *ledger, const struct witness *witness, size_t site)
{
	const struct tap *pulse = is_open(witness->pulse) ? tap_at(witness->pulse, site, 0) : NULL;

	if (pulse && pulse->pushed_off)
		ledger_add_cause(ledger, RULE_CPU_OFFLINE, intern(decimal((uint64_t)pulse->cpu)));
}

/* Some kernels take a task's counters away before its last tracepoints fire. */
static bool event_misses_exits(const struct session *session, const struct event *event)
{
	uint64_t exits =
	        MAX(session->census.exits, session->target.is_command && !session->command.pid);

	return PMU_WITH_TRACEPOINTS && !session->target.whole_cpus && !session->target.gated &&
	       !event->filter &&
	       (pmu__starts(event->is.name, "sched:sched_process_exit") ||
	        pmu__starts(event->is.name, "sched:sched_process_free")) &&
	       event_total(&session->target, event).raw < exits;
}

/* The lines of an event that is open. */
static void ledger_add_event(struct ledger *ledger, struct session *session, struct event *event)
{
	const struct target *target = &session->target;
	enum pmu__zero zero =
	        command_escaped(session) ? PMU__ZERO_TRUE : event_zero(session, event);

	if (zero == PMU__ZERO_DEAD)
		ledger_add_cause(ledger, RULE_DEAD_COUNTER, pmu__dead_counter);
	if (zero == PMU__ZERO_UNPROVEN)
		ledger_add_cause(ledger, RULE_UNPROVEN_ZERO, pmu__unproven_zero);
	if ((target->whole_cpus || event->per_cpu) && !target->cpu_list) {
		const char *cpus = cpus_without(cpus_online(), target->online);

		ledger_add_cause(ledger, RULE_CPU_ONLINE, cpus ? intern(cpus) : NULL);
	}
	if (target->whole_cpus && pmu__is_on_core(&event->is) && !*event->is.device)
		ledger_add_cause(ledger, RULE_CPU_WITHOUT_PMU, cpus_without_pmu(session));
	ledger_add_if(ledger, RULE_MAY_WRAP,
	              may_wrap(event) && !event->attr.sample_period &&
	                      session->witness.longest_unread > SECOND &&
	                      trial_interrupt(&session->machine));
	ledger_add_if(ledger, RULE_AFTER_EXIT, event_misses_exits(session, event));
}

/* Why an event was narrowed to user mode. `what` is that which was not permitted. */
static const char *why_narrowed(const char *what)
{
	pmu__refuse_level(cause, what, 1);
	return intern(cause);
}

/* ==== 55. Figures =======================================================
 * The rows that `stat` fills in. Each is an event, a tool event, or a metric over other figures. */

/* Why a figure is there, which decides where it is shown. */
enum role {
	ROLE_NAMED, /* the user asked for it */
	ROLE_DEFAULT,
	ROLE_INPUT,       /* a metric needs it */
	ROLE_HIDDEN,      /* only a budget needs it */
	ROLE_FOOTER,      /* under a text, and among the default rows of CSV and JSON */
	ROLE_TEXT_FOOTER, /* only under a text */
};

struct figure {
	size_t index; /* of its cells */
	enum role role;
	struct event *event;    /* NULL for the other two kinds */
	struct metric *metric;  /* NULL for the other two */
	struct tool_event tool; /* where both are NULL */
	const char *name;       /* unless it is an event, which has its own */

	int pass;            /* the run that counts it under --exact, from 1; 0 for the first */
	const char *starved; /* why it does not get on the PMU, once that is known; "" if it can */
	unsigned explained;  /* a bit for each status whose reason has been given */
	struct gate {
		bool on, by_name; /* --max-regression holds it */
		double limit;     /* on its growth, in percent */
		struct saved
		        *saved; /* what the baseline has for it, once that has been looked up */
	} gate;
};

/* What gets a row of its own. */
enum split { SPLIT_NONE, SPLIT_CPU, SPLIT_CORE, SPLIT_SOCKET, SPLIT_THREAD, SPLIT_CORE_TYPE };

/* The figures of one `stat`, and how they are to be kept. */
struct sheet {
	struct session *session;
	VECTOR(struct figure *) figures;
	enum split split;
	bool unscaled;   /* an event that took turns is left as it was counted */
	bool keeps_runs; /* the value of each, for comparisons */
};

static bool is_tool(const struct figure *figure)
{
	return !figure->event && !figure->metric;
}

static bool is_tool_of(const struct figure *figure, enum usage_kind kind)
{
	return is_tool(figure) && figure->tool.usage_kind == kind;
}

static bool is_metric(const struct figure *figure)
{
	return PMU_WITH_METRICS && figure->metric;
}

static bool is_clock(const struct figure *figure)
{
	return figure->event && pmu__is_clock(&figure->event->is);
}

static const char *figure_name(const struct figure *figure)
{
	return figure->event ? figure->event->is.name : figure->name;
}

static enum measure figure_measure(const struct figure *figure)
{
	if (is_tool(figure))
		return figure->tool.measure;
	return is_clock(figure) ? MEASURE_TIME : MEASURE_COUNT;
}

static struct figure *figure_new(struct sheet *sheet, enum role role, const char *name)
{
	struct figure *figure = allocate(sizeof *figure);

	*figure = (struct figure){ .index = sheet->figures.count,
		                   .role = role,
		                   .name = intern(name) };
	return *PUSH(sheet->figures) = figure;
}

static struct figure *figure_add(struct sheet *sheet, const struct pmu__event *parsed,
                                 enum role role)
{
	struct figure *figure = figure_new(sheet, role, parsed->name);

	if (is_tool_event(parsed))
		figure->tool = tool_events[parsed->parts[0].config[0]];
	else
		figure->event = event_append(sheet->session, parsed, false);
	return figure;
}

static void figures_add(struct sheet *sheet, struct event_request request, enum role role)
{
	parsed_events list = events_parse(sheet->session, request);

	EACH (parsed, list) {
		struct figure *figure = figure_add(sheet, parsed, role);

		if (parsed->period)
			fail("%s: period and freq are for `pmu record`", parsed->name);
		if (figure->event)
			figure->event->filter = request.filter;
	}
	free(list.items);
}

/* The kinds of usage that add up to what an event counts; or 0. */
static uint32_t usage_standing_for(const struct target *target, const struct pmu__event *event)
{
	const uint32_t minor = USAGE_BIT(USAGE_MINOR_FAULTS), major = USAGE_BIT(USAGE_MAJOR_FAULTS);
	const uint32_t not_busy =
	        USAGE_BIT(USAGE_IDLE) | USAGE_BIT(USAGE_IOWAIT) | USAGE_BIT(USAGE_STEAL);

	if (event->host_given || event->parts[0].type != PMU__TYPE_SOFTWARE)
		return 0;
	switch (event->parts[0].config[0]) {
	case PMU__COUNT_SW_CPU_CLOCK:
	case PMU__COUNT_SW_TASK_CLOCK:
		if (pmu__counts_all_modes(event))
			return USAGE_BIT(event->flags & PMU__EXCLUDE_KERNEL ? USAGE_USER
			                                                    : USAGE_SYSTEM);
		/* The clock of a whole CPU runs while that is idle. */
		return USAGE_BIT(USAGE_CPU) |
		       (target->whole_cpus && !target->cgroup ? not_busy : 0);
	case PMU__COUNT_SW_CONTEXT_SWITCHES:
		return USAGE_BIT(USAGE_SWITCHES);
	case PMU__COUNT_SW_PAGE_FAULTS:
		return event->levels_given ? 0 : minor | major;
	case PMU__COUNT_SW_PAGE_FAULTS_MIN:
		return event->levels_given ? 0 : minor;
	case PMU__COUNT_SW_PAGE_FAULTS_MAJ:
		return event->levels_given ? 0 : major;
	default:
		return 0;
	}
}

/* The kinds of usage that a figure is, or that could stand in for it. */
static uint32_t figure_usage(const struct sheet *sheet, const struct figure *figure)
{
	if (is_tool(figure))
		return USAGE_BIT(figure->tool.usage_kind);
	if (!figure->event || (sheet->split && !sheet->session->usage.from_rusage))
		return 0;
	return usage_standing_for(&sheet->session->target, &figure->event->is);
}

/* ==== 56. Readings ======================================================
 * Turns what the kernel returned into a value, and into the mark that its ledger gives it. */

struct reading {
	struct mark mark;
	uint64_t value, enabled, running;
	uint64_t never_ran; /* enabled time of the sites where it never ran */
	double real;        /* a metric's, in place of the value */
};

/* What all the readings of one run or one interval share. */
struct stretch {
	struct mark target; /* from the target's ledger; it holds for every counter */
	struct usage usage;
};

static enum status status_of(const struct reading *reading)
{
	return reading->mark.finding.status;
}

/* Lowers a reading's mark by one rule, if there is a cause. */
static void reading_mark(struct reading *reading, enum rule_number rule, const char *cause)
{
	struct ledger ledger = { 0 };

	ledger_add_cause(&ledger, rule, cause);
	ledger_mark(&ledger, &reading->mark, NULL);
}

/* Adds what a span of counters has counted since the last interval. */
static void reading_add(const struct sheet *sheet, struct reading *reading,
                        const struct event *event, struct span span)
{
	const struct session *session = sheet->session;
	struct pmu__count count = { .enabled = span.first->missed - span.first->missed_before };
	struct ledger ledger = { .missing = run_elapsed(&session->run) };

	for (const struct tap *part = span.first; part < span.end; part++) {
		count.raw += part->now.raw - (event->is.snapshot ? 0 : part->before.raw);
		count.running += part->now.running - part->before.running;
	}
	count.enabled += count.running;
	reading->enabled += count.enabled;
	reading->running += count.running;
	if (!count.running)
		reading->never_ran += count.enabled;
	if (count.running && count.running < count.enabled && !sheet->unscaled)
		count.raw = pmu__count_scaled(&count);
	reading->value += count.raw;
	ledger_add_cpu(&ledger, &session->witness, span.first->site);
	if (PMU_WITH_SPLIT)
		ledger_add_if(&ledger, RULE_THREAD_SHARED,
		              session->target.threads.items[span.first->thread].shared);
	ledger_mark(&ledger, &reading->mark, NULL);
}

static const char *why_no_room(struct session *session, const struct event *event)
{
	size_t free_ones = trial_counters(&session->machine, true);

	if (!free_ones)
		return pmu__counters_taken;
	return text_of(
	        "%s: %zu counters are free, of %zu; split the group, or add :W to let pmu do so",
	        group_fits(session, event, false) ? "a watchdog or another program holds a counter"
	                                          : "the group is too large",
	        free_ones, trial_counters(&session->machine, false));
}

/* Why an event ran for part of its time, or never. */
static const char *why_short(const struct sheet *sheet, struct figure *figure, bool never)
{
	struct session *session = sheet->session;
	const char *why = "events took turns on the counters; --exact reruns instead";

	if (never && !figure->starved)
		figure->starved = group_fits(session, figure->event, true)
		                          ? ""
		                          : why_no_room(session, figure->event);
	if (never && *figure->starved)
		return figure->starved;
	if (never)
		why = "it had no turn on the PMU in so short a time; use --exact";
	else if (sheet->unscaled)
		why = "counted part of the time, and left so by --no-scale";
	const char *unserved = session->target.whole_cpus ? NULL : cpus_without_pmu(session);

	if (!unserved)
		return why;
	if (events_all_fit(session, false))
		why = "keep the target off there with taskset";
	return intern(brief("%s; %s", unserved, why));
}

/* Whether a hypervisor has ever taken a CPU from this machine. */
static bool time_is_stolen(void)
{
	enum { STEAL = 7 };
	const char *line = file_field("/proc/stat", "cpu ");

	return !*line || column_number(line, STEAL);
}

/* Whether the clock saw more time than the rusage has. The clock holds the time that interrupts and a
 * hypervisor take, and the rusage may not; so the margin is wide. */
static bool clock_exceeds_rusage(uint64_t seen, uint64_t used)
{
	if (seen <= used + used / 4 + 2 * MILLISECOND)
		return false;
	return seen > 2 * used + 50 * MILLISECOND || !time_is_stolen();
}

/* Holds the command's rusage against the counters. */
static void ledger_add_rusage(struct ledger *ledger, const struct session *session,
                              const struct usage *usage)
{
	const struct witness *witness = &session->witness;
	const struct run *run = &session->run;
	uint64_t used = usage->of[USAGE_CPU];

	if (!is_open(witness->clock) || !is_open(witness->faults)) {
		ledger_add_cause(ledger, RULE_USAGE_UNCONFIRMED, witness->faults->problem);
		return;
	}
	uint64_t seen = event_total(&session->target, witness->clock).enabled;
	bool lacks_faults =
	        event_total(&session->target, witness->faults).raw > usage->of[USAGE_MINOR_FAULTS];
	/* Where the census shows no other task, the surplus can only be the interrupts'. */
	bool alone = census_is_whole(&session->census) && !session->census.forks;

	if (!alone && (lacks_faults ||
	               (!census_is_whole(&session->census) && clock_exceeds_rusage(seen, used))))
		ledger_add_cause(ledger, RULE_USAGE_SHORT,
		                 "the counters saw more than rusage has, which lacks children that "
		                 "nobody waits for, as when SIGCHLD is ignored; use task-clock");
	if (run->overtime > run->elapsed / 64 && used > seen + seen / 32)
		ledger_add_cause(
		        ledger, RULE_USAGE_UNCONFIRMED,
		        "it includes what the command did after measuring stopped; use task-clock");
}

/* A reading from the kernel's own accounts: the sum of some kinds of usage. False if it keeps none. */
static bool usage_reading(const struct session *session, const struct usage *usage, uint32_t kinds,
                          struct reading *reading)
{
	const uint32_t split_by_ticks = USAGE_BIT(USAGE_USER) | USAGE_BIT(USAGE_SYSTEM);
	const uint32_t not_in_rusage =
	        USAGE_BIT(USAGE_RUNQUEUE) | USAGE_BIT(USAGE_THROTTLED) | USAGE_BIT(USAGE_RSS);
	const uint64_t enough_ticks =
	        250 * MILLISECOND; /* at 250 Hz, the split is then good to 6 points */
	const uint64_t own_peak = (uint64_t)session->command.before_exec.ru_maxrss * 1024;
	struct ledger ledger = { 0 };

	if (!kinds || (usage->known & kinds) != kinds)
		return false;
	*reading = (struct reading){ .enabled = usage->of[USAGE_ELAPSED],
		                     .running = usage->of[USAGE_ELAPSED] };
	for (enum usage_kind kind = 0; kind < USAGE_KINDS; kind++)
		if (kinds & USAGE_BIT(kind))
			reading->value += usage->of[kind];
	if (kinds == USAGE_BIT(USAGE_ELAPSED))
		return true;
	ledger_add_if(&ledger, RULE_CHILDREN_AT_WORK, session->run.survivors == SURVIVORS_AT_WORK);
	if (usage->incomplete & kinds)
		ledger_add_cause(&ledger, RULE_USAGE_SHORT,
		                 session->target.cgroup
		                         ? "while several tasks wait, cpu.pressure counts one"
		                         : "the kernel's accounts lack children that still run, "
		                           "and tasks that have ended");
	if (session->usage.from_rusage && !(kinds & not_in_rusage))
		ledger_add_rusage(&ledger, session, usage);
	if (kinds == USAGE_BIT(USAGE_PEAK_RSS) && own_peak > 2 << 20 &&
	    reading->value < own_peak + (256 << 10))
		ledger_add_cause(&ledger, RULE_USAGE_UNCONFIRMED,
		                 "it is pmu's own size, which the command had until its exec");
	ledger_add_if(&ledger, RULE_TICK_SPLIT,
	              kinds & split_by_ticks &&
	                      usage->of[USAGE_CPU] / (session->census.forks + 1) < enough_ticks);
	ledger_mark(&ledger, &reading->mark, NULL);
	return true;
}

static struct reading tool_reading(const struct session *session, const struct figure *figure,
                                   const struct usage *usage)
{
	enum usage_kind kind = figure->tool.usage_kind;
	const char *why = "the kernel keeps no such account of this target, or pmu may not read it";
	struct reading reading = { 0 };

	if (usage_reading(session, usage, USAGE_BIT(kind), &reading))
		return reading;
	if (kind == USAGE_PEAK_RSS || !PMU_WITH_ATTACH)
		why = "it is known only for the whole run of a command and its children";
	else if (kind == USAGE_RSS && !session->target.whole_cpus && !session->target.tids)
		why = "the target has ended; use peak_rss, or -I";
	reading_mark(&reading, RULE_NOT_OPENED, why);
	return reading;
}

/* A task that has ended no longer shows that a pinned event lost its counter, but for its time. */
static bool is_pushed_off(const struct session *session, const struct event *event)
{
	EACH (tap, event->taps)
		if (tap->pushed_off ||
		    (tap->missed && event->is.flags & PMU__PINNED && !cpus_without_pmu(session)))
			return true;
	return false;
}

/* The mark of all of an event's readings since the start. */
static struct mark event_mark(struct session *session, struct event *event, struct mark of_target)
{
	struct ledger ledger = { .missing =
		                         run_elapsed(&session->run) * session->target.cpus.count };
	struct mark mark = { 0 };

	if (!is_open(event)) {
		bool possible = event->error == PMU_BUSY || event->error == PMU_TOO_MANY;

		ledger_add_cause(&ledger, possible ? RULE_NO_ROOM : RULE_NOT_OPENED,
		                 event->problem);
	} else if (is_pushed_off(session, event)) {
		ledger_add_cause(
		        &ledger, RULE_NO_ROOM,
		        "it is pinned, but others took its counter; drop :D, or count fewer");
	} else if (is_by_kind(&session->witness, event) &&
	           is_pushed_off(session, session->witness.presence)) {
		ledger_add_cause(&ledger, RULE_NO_ROOM, pmu__counters_taken);
	} else {
		mark = of_target;
		ledger_add_event(&ledger, session, event);
		ledger_add_if(&ledger, RULE_ALL_MODES, pmu__counts_all_modes(&event->is));
	}
	ledger_mark(&ledger, &mark, NULL);
	return mark;
}

static bool is_narrowed(const struct event *event)
{
	return event->is.narrowed && !pmu__is_clock(&event->is);
}

/* Why the kernel's accounts would serve better than an event's counters, or NULL. */
static const char *why_usage_is_better(const struct session *session, const struct event *event,
                                       struct mark mark)
{
	if (!status_has_value(mark.finding.status) || pmu__counts_all_modes(&event->is))
		return mark.finding.text;
	if (!session->usage.from_rusage)
		return NULL;
	if (is_narrowed(event))
		return why_narrowed("measuring kernel mode");
	return session->census.escaped ? mark.finding.text : NULL;
}

/* Gives a reading its mark, once all of its sites have been added. `mark` is the event's. */
static void reading_finish(const struct sheet *sheet, struct reading *reading,
                           struct figure *figure, struct mark mark, const struct usage *usage)
{
	const struct session *session = sheet->session;
	const char *why_usage = why_usage_is_better(session, figure->event, mark);
	struct reading from_usage;

	if (why_usage && usage->of[USAGE_ELAPSED] &&
	    usage_reading(session, usage, figure_usage(sheet, figure), &from_usage)) {
		*reading = (struct reading){ .value = from_usage.value,
			                     .enabled = usage->of[USAGE_CPU],
			                     .running = usage->of[USAGE_CPU] };
		reading_mark(reading, RULE_FROM_USAGE, why_usage);
		mark_lower(&reading->mark, from_usage.mark);
		return;
	}
	mark_lower(&reading->mark, mark);
	if (!status_has_value(mark.finding.status))
		return;
	if (reading->running < reading->enabled) {
		struct pmu__count where_it_ran = { reading->value, reading->enabled,
			                           reading->enabled - reading->never_ran, 0, 0 };

		if (reading->never_ran && reading->running && !sheet->unscaled)
			reading->value = pmu__count_scaled(&where_it_ran);
		reading_mark(reading, reading->running ? RULE_TOOK_TURNS : RULE_NO_ROOM,
		             why_short(sheet, figure, !reading->running));
	}
	if (is_narrowed(figure->event))
		reading_mark(reading, RULE_NARROWED, why_narrowed("measuring kernel mode"));
}

/* Judges the target so far, and takes its usage since `before`, which it then brings up to date. */
static struct stretch stretch_end(struct session *session, struct usage *before, bool last,
                                  findings *found)
{
	struct stretch stretch = { .usage = usage_total(&session->usage, &session->command) };
	struct ledger ledger = { 0 };

	usage_set(&stretch.usage, USAGE_ELAPSED, run_duration(&session->run));
	stretch.usage.incomplete &= ~USAGE_BIT(USAGE_ELAPSED);
	for (enum usage_kind kind = 0; kind < USAGE_KINDS; kind++) {
		if (kind == USAGE_RSS || kind == USAGE_PEAK_RSS)
			continue;
		spend(&stretch.usage.of[kind], before->of[kind]);
		before->of[kind] += stretch.usage.of[kind];
	}
	ledger_of_target(&ledger, session, last);
	ledger_mark(&ledger, &stretch.target, found);
	return stretch;
}

/* ==== 57. Scopes ========================================================
 * Readings by CPU, core or thread, and over repeated runs. */

typedef VECTOR(double) numbers;

/* One figure in one scope. */
struct cell {
	struct reading open;   /* of the run that is being added up */
	struct reading latest; /* of the last that has ended */
	struct reading all;    /* the gravest mark of any run, and the sum of their times */
	numbers values;        /* of each run */
	uint64_t runs, first, min, max;
	double shift, squares; /* the mean less `first`; the sum of squared deviations */
	bool seen;
};

/* A CPU, a core, a thread or a kind of core. That of key 0 holds what is not split. */
struct scope {
	uint64_t key;
	const char *label;
	int cpus; /* in this core */
	struct cell cells[];
};

/* The scopes of one command or other target. */
struct results {
	const struct sheet *sheet;
	enum split split;
	struct dict scopes;
};

static struct scope *scope_get(struct results *results, uint64_t key)
{
	return dict_get(&results->scopes, &key, sizeof key,
	                sizeof(struct scope) + results->sheet->figures.count * sizeof(struct cell));
}

static struct cell *cell_of(struct results *results, const struct figure *figure)
{
	return &scope_get(results, 0)->cells[figure->index];
}

static uint64_t cpu_topology(int cpu, const char *part)
{
	char text[16];

	if (!pmu__file(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/%s_id", cpu,
	               part) &&
	    equal(part, "core"))
		fail("--per-core needs /sys, to tell which core CPU %d is in; use -A", cpu);
	return number_or(text, 0) & UINT16_MAX;
}

/* A core's key has 16 bits for each level of the topology. */
enum { SOCKET_SHIFT = 48, DIE_SHIFT = 32, CLUSTER_SHIFT = 16 };

static uint64_t core_key(struct target *target, int cpu, enum split split)
{
	while (target->core_keys.count <= (size_t)cpu)
		*PUSH(target->core_keys) = UINT64_MAX;
	uint64_t *key = &target->core_keys.items[cpu];

	if (*key == UINT64_MAX)
		*key = cpu_topology(cpu, "physical_package") << SOCKET_SHIFT |
		       cpu_topology(cpu, "die") << DIE_SHIFT |
		       cpu_topology(cpu, "cluster") << CLUSTER_SHIFT | cpu_topology(cpu, "core");
	return split == SPLIT_SOCKET ? *key >> SOCKET_SHIFT << SOCKET_SHIFT : *key;
}

/* Arm's cores are numbered anew in each cluster. Elsewhere the cluster would add nothing. */
static void scope_name_core(struct target *target, struct scope *scope, uint64_t key,
                            enum split split)
{
	const uint64_t cluster = (uint64_t)UINT16_MAX << CLUSTER_SHIFT;
	bool ambiguous = false;

	EACH (cpu, target->cpus) {
		uint64_t difference = core_key(target, *cpu, split) ^ key;

		scope->cpus += !difference;
		ambiguous = ambiguous || (difference && !(difference & ~cluster));
	}
	scope->label = text_of(split == SPLIT_SOCKET ? "S%d" : "S%d-D%d%s-C%d",
	                       (int)(key >> SOCKET_SHIFT), (uint16_t)(key >> DIE_SHIFT),
	                       ambiguous ? brief("-CLS%d", (uint16_t)(key >> CLUSTER_SHIFT)) : "",
	                       (uint16_t)key);
}

/* A tid may be used again, so a thread's scope goes by its number among the target's too. */
static struct scope *thread_scope(struct results *results, size_t thread)
{
	uint64_t tid = (uint64_t)results->sheet->session->target.threads.items[thread].tid;

	return scope_get(results, tid << 32 | thread);
}

static struct scope *scope_of(struct results *results, const struct tap *tap)
{
	struct session *session = results->sheet->session;
	struct scope *scope;

	switch (PMU_WITH_SPLIT ? results->split : SPLIT_NONE) {
	case SPLIT_CPU:
		scope = scope_get(results, (uint64_t)tap->cpu + 1);
		if (!scope->label)
			scope->label = text_of("CPU%d", tap->cpu);
		return scope;
	case SPLIT_CORE:
	case SPLIT_SOCKET:
		scope = scope_get(results,
		                  core_key(&session->target, tap->cpu, results->split) + 1);
		if (!scope->label)
			scope_name_core(&session->target, scope, scope->key - 1, results->split);
		return scope;
	case SPLIT_CORE_TYPE:
		scope = scope_get(results, (uint64_t)(tap->core + 1));
		if (tap->core >= 0)
			scope->label = *session->machine.cores[tap->core].device
			                       ? session->machine.cores[tap->core].device
			                       : "cpu";
		return scope;
	case SPLIT_THREAD:
		return thread_scope(results, tap->thread);
	default:
		return scope_get(results, 0);
	}
}

/* Ends a run: its reading joins the mean and the spread, by Welford's method. */
static void cell_end_run(struct cell *cell, bool keeps_runs)
{
	uint64_t value = cell->open.value;

	if (!cell->runs++)
		cell->first = cell->min = cell->max = value;
	if (PMU_WITH_COMPARE && keeps_runs)
		*PUSH(cell->values) = (double)value + cell->open.real;
	double offset = (double)(int64_t)(value - cell->first) + cell->open.real;
	double step = offset - cell->shift;

	cell->shift += step / (double)cell->runs;
	cell->squares += step * (offset - cell->shift);
	cell->min = MIN(cell->min, value);
	cell->max = MAX(cell->max, value);
	cell->all.enabled += cell->open.enabled;
	cell->all.running += cell->open.running;
	mark_lower(&cell->all.mark, cell->open.mark);
	cell->latest = cell->open;
	cell->open = (struct reading){ 0 };
}

/* Adds an event's or a tool event's reading of this stretch to each of its scopes. */
static void results_add(struct results *results, struct figure *figure,
                        const struct stretch *stretch)
{
	const struct sheet *sheet = results->sheet;
	struct session *session = sheet->session;
	struct event *event = figure->event;
	struct mark mark = event ? event_mark(session, event, stretch->target) : stretch->target;

	if (!is_open(event))
		cell_of(results, figure)->seen = true;
	for (struct span span = { 0 }; event && span_next(session, event, &span);) {
		struct cell *cell = &scope_of(results, span.first)->cells[figure->index];

		reading_add(sheet, &cell->open, event, span);
		cell->seen = true;
	}
	pointers scopes = dict_entries(&results->scopes);

	EACH (scope, scopes) {
		struct cell *cell = &((struct scope *)*scope)->cells[figure->index];

		if (!cell->seen)
			continue;
		if (event)
			reading_finish(sheet, &cell->open, figure, mark, &stretch->usage);
		else
			cell->open = tool_reading(session, figure, &stretch->usage);
		cell_end_run(cell, sheet->keeps_runs);
	}
	free(scopes.items);
}

/* Lowers the mark of a figure's latest readings, in every scope. */
static void results_mark(struct results *results, const struct figure *figure,
                         enum rule_number rule)
{
	pointers scopes = dict_entries(&results->scopes);

	EACH (scope, scopes) {
		struct cell *cell = &((struct scope *)*scope)->cells[figure->index];

		reading_mark(&cell->latest, rule, "");
		mark_lower(&cell->all.mark, cell->latest.mark);
	}
	free(scopes.items);
}

/* Empties the cells for the next interval, and keeps the scopes' labels. */
static void results_clear(struct results *results)
{
	pointers scopes = dict_entries(&results->scopes);

	EACH (scope, scopes)
		memset(((struct scope *)*scope)->cells, 0,
		       results->sheet->figures.count * sizeof(struct cell));
	free(scopes.items);
}

static enum status cell_status(const struct cell *cell)
{
	return status_of(&cell->all);
}

static bool cell_counted(const struct cell *cell)
{
	return cell->runs && status_has_value(cell_status(cell));
}

/* Whether its value may be far from the truth, and so can prove nothing. */
static bool cell_is_doubtful(const struct cell *cell)
{
	return cell_status(cell) == PARTIAL || cell_status(cell) == SUSPECT;
}

static double cell_mean(const struct cell *cell)
{
	return (double)cell->first + cell->shift;
}

static uint64_t cell_count(const struct cell *cell)
{
	return cell->first + (uint64_t)(int64_t)(cell->shift + (cell->shift < 0 ? -0.5 : 0.5));
}

static double cell_variance(const struct cell *cell)
{
	return cell->runs > 1 ? cell->squares / (double)(cell->runs - 1) : 0;
}

/* ==== 58. The table of metrics ==========================================
 * From a metric's name to a formula over the events of one kind of core. docs/metrics.md has the rules. */

/* The table is pairs of strings. The first character of a pair says what it is. */
enum { MARK_GROUP = '[', MARK_SHARES = '%', MARK_CORES = '@' };
#define PMU_GROUP(names, unit) "[" names "\0" unit "\0"
#define PMU_SHARES(names, unit) "%" names "\0" unit "\0"
#define PMU_CORES(list) "@" list "\0\0"
#define PMU_METRIC(name, formula) name "\0" formula "\0"
#define PMU_RATIO(event, base, unit)
static const char metric_table[] =
#include "events/metrics.def"
        "";

struct metric_row {
	const char *name, *formula;
	const char *groups, *unit; /* a term, which only other formulas use, has no groups */
	const char *cores;         /* that it is for, with any conditions; "" for all */
	bool is_share;             /* of the core's issue slots, as top-down divides them */
};

/* Start with zeros. */
static bool metric_row_next(struct metric_row *row)
{
	for (;;) {
		row->name = row->name ? after(row->formula) : metric_table;
		if (!*row->name)
			return false;
		row->formula = after(row->name);
		if (*row->name == MARK_CORES) {
			row->cores = row->name + 1;
		} else if (*row->name == MARK_GROUP || *row->name == MARK_SHARES) {
			row->groups = row->name + 1;
			row->unit = row->formula;
			row->cores = "";
			row->is_share = *row->name == MARK_SHARES;
		} else {
			return true;
		}
	}
}

/* What a formula is written out for. */
struct metric_core {
	struct pmu__machine *machine;
	int core;
	bool whole_cores; /* every thread of each core is counted, and none apart */
};

/* Writes a formula out in events. */
struct expansion {
	struct formula formula;
	struct metric_core on;
	bool is_users;      /* then it may have any event, and no term */
	bool unsplit;       /* some event of it is not that of one kind of core */
	const char *copied; /* how far the formula has been added to the text */
	const char *lacks;  /* NULL, or the first event that the core does not have */
	VECTOR(char) text;
};

static bool smt_is_active(const struct pmu__machine *machine)
{
	char text[4];

	return !machine->foreign &&
	       pmu__file(text, sizeof text, "/sys/devices/system/cpu/smt/active") && *text == '1';
}

/* Whether an Arm core is of a revision before r0p3, some of which count their slots wrongly. */
static bool is_early_revision(struct metric_core on)
{
	enum { MIDR_VARIANT_AND_REVISION = 0xf0000f, FIRST_MENDED = 3 };
	uint64_t midr;
	char text[32];

	return !on.machine->foreign &&
	       pmu__file(text, sizeof text,
	                 "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
	                 on.machine->cores[on.core].first_cpu) &&
	       pmu__whole_number(text, 16, &midr) &&
	       (midr & MIDR_VARIANT_AND_REVISION) < FIRST_MENDED;
}

static bool metric_row_applies(const struct metric_row *row, struct metric_core on)
{
	char name[32];

	if ((find_text(row->cores, "+smt") && !smt_is_active(on.machine)) ||
	    (find_text(row->cores, "+whole-cores") && !on.whole_cores) ||
	    (find_text(row->cores, "+early") && !is_early_revision(on)))
		return false;
	pmu__word(name, sizeof name, pmu__row(on.machine, on.core) + 1, " |");
	return !*row->cores ||
	       (pmu__word_index(row->cores, name) >= 0 && !pmu__is_shared(on.machine));
}

/* In a formula, @ stands for the slashes of an event. */
static const char *event_in_formula(const char *name)
{
	char *copy = text_of("%s", name);

	for (char *at; (at = strchr(copy, '@'));)
		*at = '/';
	return copy;
}

static struct metric_row metric_expand(struct expansion *into, const char *name);

static bool is_in_metric_table(const char *name, bool terms_too)
{
	for (struct metric_row row = { 0 }; metric_row_next(&row);)
		if (pmu__match(row.name, name) && (*row.groups || terms_too))
			return true;
	return false;
}

/* Any event may stand in a user's formula. Returns NULL, or what is wrong with this one. */
static const char *users_event_problem(struct expansion *to, const char *name)
{
	struct pmu__event event;
	bool known = event_parse(to->on.machine, event_in_formula(name), &event);

	to->unsplit |= (event.part_count && !pmu__is_on_core(&event)) || *event.device;
	if (event.unit_count > 1)
		return "several units have this event; name one, as in UNIT@EVENT@";
	if (known)
		return NULL;
	return intern(
	        brief(strchr(name, '-') ? "%s (a minus needs spaces around it)" : "%s", cause));
}

/* What a name in one of the table's formulas comes to on this core; or NULL, with what it lacks. */
static const char *table_event_text(struct expansion *to, const char *name)
{
	struct pmu__machine *machine = to->on.machine;
	struct pmu__event event = { 0 };
	char width[16];

	if (machine->foreign && (equal(name, "slots") || pmu__starts(name, "topdown-")))
		return name; /* only that machine's kernel has these */
	if (equal(name, "slots")) {
		pmu__file(width, sizeof width, PMU__DEVICES "/%s/caps/slots",
		          machine->cores[to->on.core].device);
		if (number_or(width, 0))
			return decimal(number_or(width, 0));
		name = "stall_slot, with the core's width";
	} else if (pmu__core_event(machine, name, &event, pmu__new_part(&event, to->on.core), 0)) {
		return name;
	}
	if (!to->lacks)
		to->lacks = name;
	return NULL;
}

/* Called for each name in a formula: adds what it stands for to the text. */
static double expansion_name(struct formula *formula, const char *name)
{
	struct expansion *to = (struct expansion *)formula;
	const char *text = name;

	APPEND(to->text, to->copied, (size_t)(formula->at - to->copied));
	to->copied = formula->at + strlen(name);
	if (is_in_metric_table(name, !to->is_users)) {
		*PUSH(to->text) = '(';
		text = metric_expand(to, name).name ? ")" : NULL;
	} else if (to->is_users) {
		formula->error = users_event_problem(to, name);
	} else {
		text = table_event_text(to, name);
	}
	if (text)
		APPEND(to->text, text, strlen(text));
	else
		formula->error = "this core lacks an event of that metric";
	return 1;
}

static bool expansion_run(struct expansion *to, const char *formula)
{
	to->formula = (struct formula){ formula, expansion_name, FORMULA_DEPTH, NULL, false };
	to->copied = formula;
	formula_value(&to->formula);
	APPEND(to->text, to->copied, strlen(to->copied));
	return !to->formula.error;
}

/* Adds the formula of the first row of that name that the core can use. Returns the row, or zeros. */
static struct metric_row metric_expand(struct expansion *into, const char *name)
{
	for (struct metric_row row = { 0 }; metric_row_next(&row);) {
		struct expansion inner = { .on = into->on };

		if (!pmu__match(row.name, name) || !metric_row_applies(&row, into->on))
			continue;
		bool usable = expansion_run(&inner, row.formula);

		if (usable)
			APPEND(into->text, inner.text.items, inner.text.count);
		free(inner.text.items);
		if (usable)
			return row;
		if (!into->lacks)
			into->lacks = inner.lacks;
	}
	return (struct metric_row){ 0 };
}

/* Whether the core can use this row, and no earlier one of its name. Else `lacks` may name an event. */
static bool metric_row_wins(const struct metric_row *row, struct metric_core on,
                            struct expansion *result)
{
	*result = (struct expansion){ .on = on };
	bool wins = metric_expand(result, row->name).name == row->name;

	PUSH(result->text);
	return wins;
}

/* The name of a kind of core, where there are several; else NULL. Two clusters of one core may each have
 * a PMU, and then go by its name. */
static const char *core_kind(struct pmu__machine *machine, int core)
{
	const char *name = intern(core_name(machine, core));

	for (int other = 0; other < machine->core_count; other++)
		if (other != core && equal(core_name(machine, other), name))
			return machine->cores[core].device;
	return machine->core_count > 1 ? name : NULL;
}

/* ==== 59. Choosing metrics ==============================================
 * Adds a metric to the sheet, after the figures that it needs. Its events share a group, so that they
 * count the same moments. */

struct metric_input {
	const char *name; /* in the formula; inputs of one name are added up */
	struct figure *figure;
};

struct metric {
	const char *formula, *unit;
	const char *kind; /* of core, where there are several; else NULL */
	int core;
	bool is_share;
	bool with_all_shares; /* all of its level were asked for, so they must add up */
	bool is_users;
	VECTOR(struct metric_input) inputs;
};

/* A metric's events, before they have a group. */
struct wanted_inputs {
	struct formula formula;
	texts names;
	VECTOR(struct event) events;
};

static double note_input(struct formula *formula, const char *name)
{
	struct wanted_inputs *wanted = (struct wanted_inputs *)formula;

	EACH (known, wanted->names)
		if (*known == name)
			return 1;
	*PUSH(wanted->names) = name;
	return 1;
}

/* False if the metric's kind of core lacks one. */
static bool inputs_find(struct pmu__machine *machine, const struct metric *metric,
                        struct wanted_inputs *wanted)
{
	char bare[PMU__NAME_SIZE];

	if (find_text(metric->formula, "topdown-")) /* Intel's slots must lead those */
		note_input(&wanted->formula, intern("topdown.slots"));
	wanted->formula = (struct formula){ metric->formula, note_input, INT_MAX, NULL, false };
	formula_value(&wanted->formula);
	EACH (name, wanted->names) {
		const char *modifiers = pmu__word(bare, sizeof bare, *name, ":");
		const char *event = metric->kind
		                            ? brief("%s/%s/%s", machine->cores[metric->core].device,
		                                    bare, modifiers)
		                            : event_in_formula(*name);

		if (!event_parse(machine, event, &PUSH(wanted->events)->is))
			return false;
	}
	return true;
}

static int figure_group(const struct figure *figure)
{
	return figure->event ? figure->event->is.group : 0;
}

/* The figure that other metrics already take under that name in that group, or NULL. */
static struct figure *input_find(const struct sheet *sheet, const char *name, int group)
{
	EACH (figure, sheet->figures)
		if ((*figure)->role == ROLE_INPUT && figure_group(*figure) == group &&
		    equal(figure_name(*figure), name))
			return *figure;
	return NULL;
}

/* Whether the events can all be on the PMU with those that a group has already. */
static bool inputs_fit(const struct sheet *sheet, const struct wanted_inputs *wanted, int group)
{
	struct session *session = sheet->session;
	const struct pmu__event *first = &wanted->events.items->is;
	VECTOR(struct event *) set = { 0 };
	bool fits = group > session->groups; /* a group without inputs is the user's own */

	EACH (figure, sheet->figures)
		if ((*figure)->role == ROLE_INPUT && figure_group(*figure) == group)
			*PUSH(set) = (*figure)->event;
	if (set.count) {
		const struct pmu__event *leader = &(*set.items)->is;

		fits = equal(leader->device, first->device) &&
		       (!find_text(first->name, "slots") || equal(leader->name, first->name));
	}
	EACH (event, wanted->events)
		if (pmu__is_on_core(&event->is) && !input_find(sheet, event->is.name, group))
			*PUSH(set) = event;
	/* With mixed cores, a task's time on each kind will take a counter too. */
	bool beside_cycles = session->machine.core_count > 1 && !session->target.whole_cpus;

	fits = fits &&
	       trial_fit(&session->machine, set.items, set.count, true, beside_cycles) == set.count;
	free(set.items);
	return fits;
}

static struct figure *metric_append(struct sheet *sheet, const char *name, struct metric metric,
                                    enum role role)
{
	struct figure *figure = figure_new(sheet, role, name);

	figure->metric = memcpy(allocate(sizeof metric), &metric, sizeof metric);
	return figure;
}

/* Its events join the first group that has room for them all. False if its kind of core lacks one. */
static bool metric_add(struct sheet *sheet, const char *name, struct metric metric, enum role role)
{
	struct session *session = sheet->session;
	struct wanted_inputs wanted = { 0 };
	int group = 1;

	EACH (figure, sheet->figures)
		if ((*figure)->metric && equal((*figure)->name, name) &&
		    (*figure)->metric->kind == metric.kind)
			return true;
	if (!inputs_find(&session->machine, &metric, &wanted))
		return false;
	if (!wanted.names.count)
		fail("the formula of %s has no event", name);
	while (group <= session->groups + 1 && !inputs_fit(sheet, &wanted, group))
		group++;
	if (group > session->groups + 1) /* not even a new one has room, so they take turns */
		group = 0;
	session->groups = MAX(session->groups, group);
	for (size_t i = 0; i < wanted.names.count; i++) {
		struct pmu__event *event = &wanted.events.items[i].is;

		event->group = pmu__is_on_core(event) ? group : 0;
		struct figure *input = input_find(sheet, event->name, event->group);

		*PUSH(metric.inputs) = (struct metric_input){
			wanted.names.items[i], input ? input : figure_add(sheet, event, ROLE_INPUT)
		};
	}
	free(wanted.names.items);
	free(wanted.events.items);
	metric_append(sheet, name, metric, role);
	return true;
}

/* For a metric that has a row for each kind of core, adds one over all of them: the same formula, on the sums
 * of their counts. NULL where the kinds differ in their formulas. */
static struct figure *metric_add_whole(struct sheet *sheet, const char *name, enum role role)
{
	struct metric whole = { 0 };
	int kinds = 0;

	EACH (figure, sheet->figures) {
		const struct metric *part = (*figure)->metric;

		if (!part || !equal((*figure)->name, name))
			continue;
		if (!part->kind)
			return *figure;
		if (kinds++ && !equal(part->formula, whole.formula))
			return NULL;
		whole.formula = part->formula;
		whole.unit = part->unit;
		APPEND(whole.inputs, part->inputs.items, part->inputs.count);
	}
	return kinds > 1 && kinds == sheet->session->machine.core_count
	               ? metric_append(sheet, name, whole, role)
	               : NULL;
}

static struct metric_core sheet_core(const struct sheet *sheet, int core)
{
	const struct target *target = &sheet->session->target;

	return (struct metric_core){ &sheet->session->machine, core,
		                     target->all_cpus && !target->cgroup && !target->cpu_list &&
		                             sheet->split != SPLIT_CPU };
}

static _Noreturn void refuse_formula(const char *name, const char *text,
                                     const struct formula *formula)
{
	note("-M %s: %s", name, formula->error ? formula->error : cause);
	if (formula->error) {
		size_t column = strlen(plain(brief("%.*s", (int)(formula->at - text), text)));

		to_standard_error(text_of("  %s\n  %*s^\n", plain(text), (int)column, ""));
	}
	exit(EXIT_PMU);
}

static void metrics_add_formula(struct sheet *sheet, const char *name, const char *formula)
{
	enum { LONGEST_NAME = 64 };
	struct pmu__machine *machine = &sheet->session->machine;
	struct expansion expansion = { 0 };
	bool any = false;

	if (!*name || strlen(name) != formula_name_length(name) || strlen(name) > LONGEST_NAME ||
	    strlen(formula) > FORMULA_LENGTH)
		fail("-M takes NAME=FORMULA, with a plain name and at most 1,000 characters; not "
		     "'%.40s='",
		     name);
	EACH (figure, sheet->figures)
		if (equal(figure_name(*figure), name) && (*figure)->role != ROLE_INPUT)
			fail("-M: %s is defined twice", name);
	for (int core = 0; core < machine->core_count && !(any && expansion.unsplit); core++) {
		free(expansion.text.items);
		expansion = (struct expansion){ .on = sheet_core(sheet, core), .is_users = true };
		if (!expansion_run(&expansion, formula))
			continue;
		PUSH(expansion.text);
		struct metric metric = { .formula = intern(expansion.text.items),
			                 .unit = "",
			                 .core = core,
			                 .kind = expansion.unsplit ? NULL
			                                           : core_kind(machine, core),
			                 .is_users = true };

		any |= metric_add(sheet, name, metric, ROLE_NAMED);
	}
	free(expansion.text.items);
	if (!any)
		refuse_formula(name, formula, &expansion.formula);
}

/* What a search for a metric or a group has found. */
struct metric_search {
	struct metric_row row; /* one of that name; zeros if the table has none */
	const char *lacks;     /* NULL, or an event that some kind of core lacks for it */
	bool usable;           /* on some kind of core */
};

/* Looks for the metric or the group of that name, and adds it for each kind of core that has it, unless
 * `role` is NULL. */
static struct metric_search metrics_search(struct sheet *sheet, const char *name,
                                           const enum role *role)
{
	struct pmu__machine *machine = &sheet->session->machine;
	struct metric_search search = { 0 };
	struct expansion expansion;

	pmu__discover(machine);
	for (int core = 0; core < machine->core_count; core++) {
		for (struct metric_row row = { 0 }; metric_row_next(&row);) {
			bool by_group = pmu__word_index(row.groups, name) >= 0;

			if (!*row.groups || (!by_group && !pmu__match(row.name, name)))
				continue;
			search.row = row;
			if (metric_row_wins(&row, sheet_core(sheet, core), &expansion)) {
				struct metric metric = { .formula = expansion.text.items,
					                 .unit = row.unit,
					                 .kind = core_kind(machine, core),
					                 .core = core,
					                 .is_share = row.is_share,
					                 .with_all_shares =
					                         by_group && row.is_share };

				search.usable |=
				        !role || metric_add(sheet, row.name, metric, *role);
			}
			if (!search.lacks)
				search.lacks = expansion.lacks;
		}
	}
	return search;
}

/* Says what this core lacks for a metric or a group, and what it could count instead. */
static const char *why_no_metric(struct sheet *sheet, const char *name, struct metric_search search)
{
	struct pmu__machine *machine = &sheet->session->machine;
	const char *wider_group = strrchr(search.row.groups, ' '), *nearest = "ipc";

	if (search.row.is_share)
		nearest = "stalls";
	else if (wider_group)
		nearest = wider_group + 1;
	if (!metrics_search(sheet, nearest, NULL).usable)
		nearest = "ipc";
	/* Of the names that all makers share, the first rows are Arm's, and so is what they lack. */
	if (!search.lacks ||
	    (equal(search.row.groups, "topdown") && !pmu__starts(machine->cores->device, "armv")))
		search.lacks = "for stalled issue slots";
	return text_of("%s needs the event %s, which this core (%s) lacks; the nearest is -M %s",
	               name, search.lacks, core_name(machine, 0), nearest);
}

/* The end of the first item of a list, in which commas may stand inside brackets and events. */
static const char *metric_item_end(const char *at)
{
	int depth = 0;

	for (bool in_event = false; *at && (*at != ',' || depth > 0 || in_event); at++) {
		depth += (*at == '(') - (*at == ')');
		in_event ^= *at == '@';
	}
	return at;
}

/* Adds a list of names and of NAME=FORMULA. Why a name cannot be had on this core goes to `refusals`. */
static void metrics_add(struct sheet *sheet, const char *list, texts *refusals)
{
	char name[PMU__NAME_SIZE];

	pmu__discover(&sheet->session->machine);
	do {
		const char *end = metric_item_end(list),
		           *formula = pmu__word(name, sizeof name, list, ",=");

		if (list[strcspn(list, ",=")] == '=') {
			metrics_add_formula(sheet, name,
			                    text_of("%.*s", (int)(end - formula), formula));
		} else {
			struct metric_search search =
			        metrics_search(sheet, name, &(enum role){ ROLE_NAMED });

			if (!search.row.name)
				fail("no metric or group is called '%s'; see `pmu list --metrics`, "
				     "or give NAME=FORMULA",
				     name);
			if (!search.usable)
				*PUSH(*refusals) = why_no_metric(sheet, name, search);
		}
		list = end;
	} while (*list++);
}

/* ==== 60. Values of metrics =============================================
 * Evaluates each metric in each scope, once its inputs have their readings. */

struct evaluation {
	struct formula formula;
	const struct metric *metric;
	const struct scope *scope, *unsplit;
};

/* NULL if the input has no reading there. */
static const struct reading *input_reading(const struct evaluation *at,
                                           const struct metric_input *input)
{
	const struct cell *cell = &at->scope->cells[input->figure->index];

	if (!cell->seen)
		cell = &at->unsplit->cells[input->figure->index];
	return cell->seen ? &cell->latest : NULL;
}

static double input_worth(struct formula *formula, const char *name)
{
	const struct evaluation *at = (struct evaluation *)formula;
	double sum = 0;

	EACH (input, at->metric->inputs) {
		const struct event *event = input->figure->event;
		/* Intel's shares come as slots, whatever their scale says. */
		bool scaled = event && event->is.scale > 0 && !pmu__is_on_core(&event->is);

		if (input->name == name)
			sum += (double)input_reading(at, input)->value *
			       (scaled ? event->is.scale : 1);
	}
	return sum;
}

/* One percent, in the unit of a share. */
static double share_point(const struct metric *metric)
{
	return *metric->unit == '%' ? 1 : 0.01;
}

/* Takes the gravest mark of the inputs, and the times of the one that ran least. False if the scope has
 * not counted them. */
static bool metric_gather(const struct evaluation *at, struct reading *reading)
{
	bool here = false;

	EACH (input, at->metric->inputs) {
		const struct reading *fed = input_reading(at, input);

		if (!fed)
			return false;
		here = here || at->scope->cells[input->figure->index].seen;
		mark_lower(&reading->mark, fed->mark);
		if (!reading->enabled ||
		    (fed->enabled && ratio(fed->running, fed->enabled) <
		                             ratio(reading->running, reading->enabled))) {
			reading->enabled = fed->enabled;
			reading->running = fed->running;
		}
	}
	return here;
}

/* Whether the target was never on the kind of core that a metric is for. */
static bool metric_is_idle(const struct metric *metric, const struct reading *reading)
{
	return metric->kind && !reading->enabled && !reading->mark.missing &&
	       (status_of(reading) == EXACT || status_of(reading) == USER_ONLY);
}

static void metric_evaluate(struct evaluation *at, struct reading *reading)
{
	const double largest = 1e19;
	const struct metric *metric = at->metric;

	if (metric_is_idle(metric, reading)) {
		reading_mark(reading, RULE_CORE_UNUSED, "");
		return;
	}
	at->formula = (struct formula){ metric->formula, input_worth, INT_MAX, NULL, false };
	double value = formula_value(&at->formula);

	if (at->formula.undefined)
		reading_mark(reading, RULE_UNDEFINED_METRIC, "it divides by a count of 0");
	else if (!(value < largest && value > -largest))
		reading_mark(reading, RULE_UNDEFINED_METRIC, "it passes 1e19");
	else if (metric->is_share && value < 0 && value >= -share_point(metric))
		reading->real = 0; /* the counts that it is a difference of are not that exact */
	else
		reading->real = value;
	if (metric->is_share && reading->real < 0)
		reading_mark(reading, RULE_SHARES_WRONG,
		             "the share is negative, so the core's counts do not fit the formula");
}

/* The shares of one level must add up to the whole, within five points. */
static void shares_check(const struct sheet *sheet, struct scope *scope,
                         const struct figure *figure)
{
	const struct metric *metric = figure->metric;
	double sum = 0;

	EACH (other, sheet->figures) {
		const struct metric *share = (*other)->metric;

		if (share && share->is_share && share->kind == metric->kind &&
		    equal(share->unit, metric->unit))
			sum += scope->cells[(*other)->index].open.real / share_point(share);
	}
	if (sum < 95 || sum > 105)
		reading_mark(&scope->cells[figure->index].open, RULE_SHARES_WRONG,
		             brief("the shares add up to %.0f%%, and not 100%%", sum));
}

/* Whether a metric of the same name has a value for another kind of core. */
static bool other_kind_ran(const struct sheet *sheet, const bool *idle, const struct figure *figure)
{
	EACH (other, sheet->figures)
		if ((*other)->metric && (*other)->name == figure->name && !idle[(*other)->index])
			return true;
	return false;
}

static void scope_evaluate(const struct sheet *sheet, struct scope *scope,
                           const struct scope *unsplit)
{
	bool *idle = allocate(sheet->figures.count);

	EACH (figure, sheet->figures) {
		struct evaluation at = { .metric = (*figure)->metric,
			                 .scope = scope,
			                 .unsplit = unsplit };
		struct cell *cell = &scope->cells[(*figure)->index];

		if (!at.metric)
			continue;
		cell->open = (struct reading){ 0 };
		cell->seen = metric_gather(&at, &cell->open);
		idle[(*figure)->index] = !cell->seen || metric_is_idle(at.metric, &cell->open);
		if (cell->seen)
			metric_evaluate(&at, &cell->open);
	}
	EACH (figure, sheet->figures) {
		const struct metric *metric = (*figure)->metric;

		/* A kind of core that went unused has no row, if another has one. */
		if (metric && idle[(*figure)->index] && other_kind_ran(sheet, idle, *figure))
			scope->cells[(*figure)->index].seen = false;
		if (metric && metric->with_all_shares)
			shares_check(sheet, scope, *figure);
	}
	EACH (figure, sheet->figures)
		if ((*figure)->metric && scope->cells[(*figure)->index].seen)
			cell_end_run(&scope->cells[(*figure)->index], sheet->keeps_runs);
	free(idle);
}

/* Ends a run or an interval, once all other figures have been added. */
static void results_add_metrics(struct results *results)
{
	if (!PMU_WITH_METRICS)
		return;
	const struct scope *unsplit = scope_get(results, 0);
	pointers scopes = dict_entries(&results->scopes);

	EACH (scope, scopes)
		scope_evaluate(results->sheet, *scope, unsplit);
	free(scopes.items);
}

/* ==== 61. Threads as they end ===========================================
 * For --per-thread on a command. Its threads inherit the counters, and the kernel reports each one's count as
 * it ends. What is left of the total is the first thread's. */

/* A ring cannot be mapped from an event that is inherited, unless that is bound to one CPU. But it can be
 * pointed at the ring of another on the same thread. Its reports are written under a lock. */
static int carrier_open(pid_t pid)
{
	return pmu__event_open(pmu__plain(PMU__TYPE_SOFTWARE, PMU__USER_ONLY), pid, -1, -1,
	                       PMU__FLAG_FD_CLOEXEC);
}

/* Some kernels, such as recent ones of the 6.1 series, never send the reports. */
static bool kernel_reports_threads(void)
{
	struct pmu__attr attr = { .type = PMU__TYPE_SOFTWARE,
		                  .flags = PMU__USER_ONLY | PMU__INHERIT | PMU__INHERIT_STAT };
	int carrier = carrier_open(0), fd = pmu__event_open(attr, 0, -1, -1, 0);
	struct pmu__ring ring = { 0 };
	bool reports = false;

	/* Before Linux 5.19, a hardware event could not use the ring of a software one. */
	if (!kernel_is_before(5, 19) && pmu__ring_map(&ring, carrier, 0) &&
	    pmu__ioctl(fd, PMU__EVENT_IOC_SET_OUTPUT, carrier)) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		if (child > 0)
			waitpid(child, NULL, 0);
		reports = pmu__ring_head(&ring);
	}
	pmu__ring_unmap(&ring);
	close(fd);
	close(carrier);
	return reports;
}

/* Gives each open counter a ring for its reports. They are mapped with those of the census. */
static void thread_reports_prepare(struct session *session)
{
	enum { RING_SIZE = 32 << 10 }; /* for 680 reports */

	EACH (event, session->events)
		EACH (tap, (*event)->taps)
			if (tap->fd >= 0)
				*PUSH(session->rings) =
				        (struct ring){ .fd = tap->fd,
					               .cpu = -1,
					               .wanted = RING_SIZE,
					               .carrier =
					                       carrier_open(session->command.pid),
					               .owner = *event };
}

static void thread_reports_start(const struct session *session)
{
	refuse_if(!session->census.is_kept, "--per-thread has no room for its buffers; raise the "
	                                    "locked-memory limit (ulimit -l)");
	EACH (ring, session->rings)
		if (ring->carrier &&
		    !pmu__ioctl(ring->fd, PMU__EVENT_IOC_SET_OUTPUT, ring->carrier))
			fail_to("follow the threads with", ring->owner->is.name);
}

/* Adds a thread that has ended to the target, with taps that wait for its reports. Returns its number. */
static size_t thread_add_ended(struct session *session, pid_t tid)
{
	size_t thread = session->target.threads.count;

	*PUSH(session->target.threads) = (struct thread){ .tid = tid };
	EACH (event, session->events)
		for (int part = 0;
		     is_open(*event) && !(*event)->per_cpu && part < (*event)->is.part_count;
		     part++)
			*PUSH((*event)->taps) = (struct tap){ .fd = -1,
				                              .cpu = -1,
				                              .core = (*event)->is.parts[part].core,
				                              .thread = thread,
				                              .site = thread };
	return thread;
}

/* Moves a thread's count from the first thread's tap, which has the total, to one of its own. */
static void thread_take_report(struct session *session, const struct ring *ring, uint32_t tid,
                               const struct pmu__count *count)
{
	struct census_task *task = census_task(&session->census, tid);
	int part = 0;

	while (tap_at(ring->owner, 0, part)->fd != ring->fd)
		part++;
	if (!task->thread ||
	    tap_at(ring->owner, task->thread, part)->opened) /* a tid may be used again */
		task->thread = thread_add_ended(session, (pid_t)tid);
	struct tap *own = tap_at(ring->owner, task->thread, part),
	           *total = tap_at(ring->owner, 0, part);

	own->opened = true;
	own->now = *count;
	total->base.raw += count->raw;
	total->base.enabled += count->enabled;
	total->base.running += count->running;
}

static void thread_reports_drain(struct session *session)
{
	struct pmu__header header;
	struct {
		uint32_t pid, tid;
		uint64_t raw, enabled, running;
	} report;

	EACH (ring, session->rings) {
		while (ring->carrier &&
		       pmu__ring_peek(&ring->map, pmu__ring_head(&ring->map), &header)) {
			pmu__ring_copy(&ring->map, sizeof header, &report, sizeof report);
			pmu__ring_skip(&ring->map, header.size);
			if (header.type == PMU__RECORD_READ)
				thread_take_report(session, ring, report.tid,
				                   &(struct pmu__count){ report.raw, report.enabled,
				                                         report.running, 0, 0 });
		}
	}
}

/* Once the command has ended: whatever was not reported is still in the first thread's count. */
static void thread_reports_end(struct session *session)
{
	struct target *target = &session->target;

	thread_reports_drain(session);
	target->threads.items->shared =
	        session->census.lost || target->threads.count <= session->census.forks;
	EACH (event, session->events) {
		EACH (tap, (*event)->taps) {
			tap->missed =
			        0; /* earlier readings were of counts that had yet to be split */
			if (tap->thread && !tap->opened &&
			    (*event)->taps
			            .items[(tap - (*event)->taps.items) % (*event)->is.part_count]
			            .opened)
				target->threads.items->shared = true;
		}
	}
}

/* ==== 62. Tracing threads ===============================================
 * For --per-thread on a command, where the kernel sends no reports, or where -I needs the counts of threads
 * that still run. ptrace holds each new thread or child until it has counters of its own. */

/* A thread that is gone keeps the name that it last had. */
static void thread_name(struct results *results, const struct thread *thread)
{
	struct session *session = results->sheet->session;
	struct scope *scope =
	        thread_scope(results, (size_t)(thread - session->target.threads.items));
	struct task_stat status = { .comm = "" };

	if (thread->pid &&
	    task_stat_read(brief("%s/task/%d", proc(thread->tid), thread->tid), &status))
		scope->label = NULL;
	else if (!scope->label)
		memcpy(status.comm, census_task(&session->census, (uint32_t)thread->tid)->comm,
		       sizeof status.comm);
	if (!scope->label)
		scope->label = intern(brief("%s-%d", status.comm, thread->tid));
}

/* Brings the labels of the rows up to date. Under -p, a row also has what its thread has started. */
static void threads_review(struct results *results)
{
	struct session *session = results->sheet->session;

	if (!PMU_WITH_SPLIT || results->split != SPLIT_THREAD)
		return;
	EACH (thread, session->target.threads) {
		thread_name(results, thread);
		if (!session->target.is_command && !session->target.no_inherit)
			thread->shared =
			        census_task(&session->census, (uint32_t)thread->tid)->has_children;
	}
}

/* The living thread of that id, or NULL. */
static struct thread *thread_find(const struct target *target, pid_t tid)
{
	for (size_t i = target->threads.count; i--;)
		if (target->threads.items[i].tid == tid)
			return target->threads.items[i].pid ? &target->threads.items[i] : NULL;
	return NULL;
}

/* Reads and closes the counters of a thread that has ended. */
static void thread_close(const struct session *session, struct thread *thread)
{
	size_t site = (size_t)(thread - session->target.threads.items);

	EACH (event, session->events) {
		for (int part = 0; is_open(*event) && part < (*event)->is.part_count; part++) {
			struct tap *tap = tap_at(*event, site, part);

			tap_read(tap);
			close(tap->fd);
			tap->fd = -1;
		}
	}
	thread->pid = 0;
}

static struct thread *thread_open(struct session *session, pid_t tid)
{
	size_t site = session->target.threads.count;

	*PUSH(session->target.threads) = (struct thread){ .tid = tid, .pid = tid };
	EACH (event, session->events)
		if (is_open(*event))
			event_open(session, *event, (struct pmu__attr){ 0 });
	EACH (event, session->events)
		for (int part = 0;
		     session->run.on && is_open(*event) && part < (*event)->is.part_count; part++)
			if (tap_at(*event, site, part)->leads)
				pmu__ioctl(tap_at(*event, site, part)->fd, PMU__EVENT_IOC_ENABLE,
				           0);
	return LAST(session->target.threads);
}

/* An exec from a second thread ends the first, unannounced, and takes over its tid. */
static bool thread_replaced(const struct session *session, struct thread *first)
{
	unsigned long former = 0;

	trace(TRACE_MESSAGE, first->tid, (long)&former);
	struct thread *second = thread_find(&session->target, (pid_t)former);

	if (second == first)
		return false;
	if (second)
		thread_close(session, second);
	thread_close(session, first);
	return true;
}

/* In place of wait4. It asks for no rusage, which the kernel would add up over every thread at each stop. */
static pid_t threads_wait(void *tracer, int *status, struct rusage *usage)
{
	struct results *results = tracer;
	struct session *session = results->sheet->session;
	siginfo_t next = { 0 };

	(void)usage;
	/* A look before reaping, while a thread still has its name. It fails before Linux 4.7. */
	if (waitid(P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && !next.si_pid)
		return 0;
	if (next.si_code != CLD_TRAPPED && thread_find(&session->target, next.si_pid))
		thread_name(results, thread_find(&session->target, next.si_pid));
	pid_t tid = wait4(next.si_pid ? next.si_pid : -1, status, WNOHANG | __WALL, NULL);
	struct thread *thread = tid > 0 ? thread_find(&session->target, tid) : NULL;

	if (tid > 0 && WIFSTOPPED(*status)) {
		int event = *status >> 16, number = WSTOPSIG(*status);
		bool job_stop = event == TRACE_EVENT_STOP && number != SIGTRAP;

		if (!thread || (event == TRACE_EVENT_EXEC && thread_replaced(session, thread)))
			thread = thread_open(session, tid);
		if (event)
			thread_name(results, thread);
		trace(job_stop ? TRACE_LISTEN : TRACE_CONTINUE, tid, event ? 0 : number);
	} else if (thread) {
		thread_close(session, thread);
	}
	return tid;
}

static void threads_trace(struct results *results)
{
	struct command *command = &results->sheet->session->command;

	if (!trace(TRACE_SEIZE, command->pid, TRACE_BIRTHS | TRACE_EXECS))
		fail("--per-thread cannot trace the command (%s); start it first, and use -p",
		     strerror(errno));
	command->wait = threads_wait;
	command->tracer = results;
}

/* ==== 63. Comparisons ===================================================
 * Whether a change stands out from the noise, and whether it lies within a limit. */

struct estimate {
	double mean, variance, runs; /* runs is 0 if there is no value */
};

enum verdict_kind { VERDICT_NONE, VERDICT_PASS, VERDICT_FAIL, VERDICT_INCONCLUSIVE };

struct change {
	bool known, has_interval, significant;
	double base, percent, low, high; /* the base is the old mean */
	struct estimate old, new;
	enum verdict_kind verdict;
};

static double square_root(double value)
{
	double root = MAX(value, 1);

	for (int step = 0; step < 200; step++)
		root = (root + value / root) / 2;
	return value > 0 ? root : 0;
}

/* The t beyond which Student's distribution has `tail` of its mass, both sides together. With
 * t = sqrt(freedom) tan(a), the density of the angle a is cos(a) to the power freedom - 1. */
static double student_t(unsigned freedom, double tail)
{
	enum { STEPS = 4000 };
	const double step = 3.141592653589793 / 2 / STEPS;
	double whole = 0, cosine = 0, sine = 0;

	for (int pass = 0; pass < 2; pass++) {
		double mass = 0;

		cosine = step / 2;
		sine = 1;
		for (int i = 0; i < STEPS; i++) {
			double density = 1;

			for (unsigned power = 1; power < freedom && density > 1e-30; power++)
				density *= cosine;
			mass += density;
			if (pass && mass >= whole * tail)
				break;
			sine -= cosine * step;
			cosine += sine * step;
		}
		whole = mass;
	}
	return square_root(freedom) * sine / cosine;
}

static int by_number(const void *one, const void *other)
{
	return ORDER(*(const double *)one, *(const double *)other);
}

/* A new vector of a cell's runs, less those of another, in order of size. */
static numbers cell_sorted(const struct cell *cell, const struct cell *less)
{
	numbers values = { 0 };

	for (size_t i = 0; i < cell->values.count && (!less || i < less->values.count); i++)
		*PUSH(values) = cell->values.items[i] - (less ? less->values.items[i] : 0);
	SORT(values, by_number);
	return values;
}

static double cell_median(const struct cell *cell)
{
	numbers values = cell_sorted(cell, NULL);
	double median = (values.items[values.count / 2] + values.items[(values.count - 1) / 2]) / 2;

	free(values.items);
	return median;
}

/* The mean without some of the runs at either end, so that a few slow ones cannot move it. The
 * variance is Yuen's, with which Student's t applies to the runs that are left. */
static struct estimate cell_estimate(const struct cell *cell, const struct cell *less,
                                     size_t percent_cut)
{
	numbers values = cell_sorted(cell, less);
	size_t cut = values.count * percent_cut / 100, last = values.count - 1 - cut;
	double kept = (double)(values.count - 2 * cut), sum = 0, all = 0, squares = 0;

	for (size_t i = 0; i < values.count; i++) {
		all += values.items[i] = values.items[MAX(cut, MIN(i, last))];
		sum += i >= cut && i <= last ? values.items[i] : 0;
	}
	EACH (value, values)
		squares += (*value - all / (double)values.count) *
		           (*value - all / (double)values.count);
	free(values.items);
	return (struct estimate){ sum / MAX(kept, 1), squares / MAX(kept - 1, 1), kept };
}

static struct estimate cell_trimmed(const struct cell *cell, const struct cell *less)
{
	return cell_estimate(cell, less, 20);
}

static struct estimate cell_plain(const struct cell *cell, const struct cell *less)
{
	return cell_estimate(cell, less, 0);
}

/* A difference, and the interval that misses the truth with the chance `risk`. */
static struct change change_within(struct estimate old, struct estimate new, double difference,
                                   double variance, double freedom, double risk)
{
	enum { NORMAL_ENOUGH = 200 }; /* degrees of freedom */
	double scale = 100 / MAX(absolute(old.mean), 1e-9), margin = 0;

	if (variance > 0)
		margin = square_root(variance) *
		         student_t((unsigned)MIN(MAX(freedom, 1), NORMAL_ENOUGH), risk);
	return (struct change){ .known = true,
		                .has_interval = old.runs + new.runs > 2,
		                .significant = absolute(difference) > margin,
		                .percent = difference *scale,
		                .low = (difference - margin) * scale,
		                .high = (difference + margin) * scale,
		                .old = old,
		                .new = new };
}

/* For runs that were taken in pairs, whose differences are `pairs`. */
static struct change change_of_pairs(struct estimate old, struct estimate new,
                                     struct estimate pairs, double risk)
{
	return change_within(old, new, pairs.mean, pairs.variance / pairs.runs, pairs.runs - 1,
	                     risk);
}

/* For runs that were not: Welch's interval, in which a single point is taken to be as noisy as the other side. */
static struct change change_of(struct estimate old, struct estimate new, double risk)
{
	double of_old = (old.runs > 1 ? old.variance : new.variance) / old.runs;
	double of_new = (new.runs > 1 ? new.variance : old.variance) / new.runs;
	double variance = of_old + of_new, freedom = old.runs + new.runs - 2;

	if (old.runs > 1 && new.runs > 1 && variance > 0)
		freedom = variance * variance /
		          (of_old * of_old / (old.runs - 1) + of_new * of_new / (new.runs - 1));
	return change_within(old, new, new.mean - old.mean, variance, freedom, risk);
}

static enum verdict_kind change_verdict(const struct change *change, double limit,
                                        bool less_is_worse)
{
	double least = less_is_worse ? -change->high : change->low;
	double most = less_is_worse ? -change->low : change->high;

	if (least > limit)
		return VERDICT_FAIL;
	return most <= limit ? VERDICT_PASS : VERDICT_INCONCLUSIVE;
}

/* ==== 64. Baselines =====================================================
 * The counts that an earlier `stat --json` has saved, pmu's or perf's. */

struct saved {
	const char *name, *command, *machine, *status; /* all but the first may be NULL */
	struct estimate all, trimmed;
	bool in_units;           /* the mean is in the event's unit, and not a count */
	bool no_inherit, failed; /* it was counted under -i; its command did not exit with 0 */
	bool is_older;           /* than those two fields, so it may have been either way */
	bool is_ambiguous; /* an earlier result has the same name, and neither says of which command */
	bool used;
};

struct baseline {
	VECTOR(struct saved) counts;
	double runs; /* the most of any */
};

/* Reads a JSON string or bare word. Escapes outside ASCII are not needed to match an event. */
static const char *json_token(const char *at, char *to, size_t size)
{
	bool quoted = *at == '"';
	size_t used = 0;

	for (at += quoted; *at && !strchr(quoted ? "\"\n" : " \t\r\n,:{}[]\"", *at); at++) {
		at += quoted && *at == '\\' && at[1];
		if (used < size - 1)
			to[used++] = *at;
	}
	to[used] = '\0';
	return at + (quoted && *at == '"');
}

/* The keys that matter: first those of numbers. */
/* clang-format off */
#define SAVED_KEYS(X) \
	X(COUNT, "count") X(VALUE, "counter-value") X(METRIC_VALUE, "value") X(RUNS, "runs") \
	X(STDDEV, "stddev") X(TRIMMED, "trimmed-mean") X(TRIMMED_STDDEV, "trimmed-stddev") \
	X(EVENT, "event") X(METRIC, "metric") X(UNIT, "unit") X(COMMAND, "command-line") \
	X(NUMBER, "command") X(HOST, "host") X(MODEL, "cpu-model") X(STATUS, "status") X(CORE, "core") \
	X(NO_INHERIT, "no-inherit") X(EXIT_STATUS, "exit-status")
#define SAVED_FIELD(name, key) SAVED_##name,
#define SAVED_WORD(name, key) key " "
enum saved_field { SAVED_KEYS(SAVED_FIELD) SAVED_FIELDS };
/* clang-format on */

/* After those come the keys that show a split. */
static const char saved_keys[] = SAVED_KEYS(SAVED_WORD) "interval cpu thread core-type socket";

/* Below 0 if there is none. */
static double saved_number(const char *text)
{
	double value;

	return text && pmu__decimal(&text, &value) && !*text ? value : -1;
}

/* perf has only "counter-value", in the event's unit. In pmu's own files that is the mean before
 * rounding, unless the event has a unit. */
static double saved_mean(const char *const *fields, bool has_unit)
{
	double count = saved_number(fields[SAVED_COUNT]);
	double value =
	        saved_number(fields[fields[SAVED_METRIC] ? SAVED_METRIC_VALUE : SAVED_VALUE]);

	return count < 0 || (!has_unit && value >= 0 && absolute(value - count) < 1) ? value
	                                                                             : count;
}

static void baseline_keep(struct baseline *baseline, const char *const *fields, const char *path)
{
	const char *metric = fields[SAVED_METRIC], *core = fields[SAVED_CORE];
	bool has_unit = !metric && fields[SAVED_UNIT] && *fields[SAVED_UNIT];
	double mean = saved_mean(fields, has_unit), spread = saved_number(fields[SAVED_STDDEV]);
	double runs = spread < 0 ? 1 : MIN(MAX(saved_number(fields[SAVED_RUNS]), 1), 1e15);
	double trimmed = saved_number(fields[SAVED_TRIMMED]);
	double trimmed_spread = saved_number(fields[SAVED_TRIMMED_STDDEV]);

	if (core && !metric)
		fail("%s is split by core; a baseline needs plain totals", path);
	if (!metric && !fields[SAVED_EVENT])
		return;
	struct saved *saved = PUSH(baseline->counts);

	saved->name = metric ? metric : fields[SAVED_EVENT];
	if (core)
		saved->name = intern(brief("%s (%s)", metric, core));
	saved->command = fields[SAVED_COMMAND] ? fields[SAVED_COMMAND] : fields[SAVED_NUMBER];
	if (fields[SAVED_HOST] && fields[SAVED_MODEL])
		saved->machine = intern(brief("%s (%s)", fields[SAVED_HOST], fields[SAVED_MODEL]));
	saved->status = fields[SAVED_STATUS];
	saved->all = (struct estimate){ mean, spread * spread, mean < 0 ? 0 : runs };
	if (trimmed >= 0 && trimmed_spread >= 0)
		saved->trimmed = (struct estimate){ trimmed, trimmed_spread * trimmed_spread,
			                            runs - 2 * (double)(uint64_t)(runs / 5) };
	saved->in_units = has_unit && saved_number(fields[SAVED_COUNT]) < 0;
	saved->is_older = !fields[SAVED_NO_INHERIT];
	saved->no_inherit = fields[SAVED_NO_INHERIT] && equal(fields[SAVED_NO_INHERIT], "true");
	saved->failed = saved_number(fields[SAVED_EXIT_STATUS]) > 0;
}

/* Takes the events out of JSON objects, however they are laid out and whatever lies between them.
 * perf 6.1 leaves some without their closing brace. */
static void baseline_parse(struct baseline *baseline, const char *text, const char *path)
{
	char key[PMU__NAME_SIZE], value[PATH_MAX];
	const char *fields[SAVED_FIELDS] = { 0 };
	bool inside = false;

	for (const char *at = text; *at;) {
		if (*at == '{' || *at == '}') {
			baseline_keep(baseline, fields, path);
			inside = *at++ == '{';
			memset(fields, 0, sizeof fields);
			continue;
		}
		if (!inside || *at != '"') {
			at++;
			continue;
		}
		at = json_token(at, key, sizeof key);
		at = json_token(at + strspn(at, " \t\r\n:"), value, sizeof value);
		int field = word_index(saved_keys, key);

		if (field >= SAVED_FIELDS)
			fail("%s is split by %s; a baseline needs plain totals", path, key);
		if (field >= 0 && field < SAVED_EVENT && *value != '<' && !equal(value, "null") &&
		    saved_number(value + (*value == '-')) < 0)
			fail("%s: \"%s\" should be a number, not '%s'", path, key, value);
		if (field >= 0)
			fields[field] = intern(value);
	}
	if (inside && !pmu__match("*\"pcnt-running\" : *.??,", strrchr(text, '{')))
		fail("%s is cut short", path);
	baseline_keep(baseline, fields, path);
}

/* A text as it would come back from a baseline. */
static const char *as_saved(const char *text)
{
	char value[PATH_MAX];

	json_token(text_of("\"%s\"", escape(text, FOR_JSON)), value, sizeof value);
	return intern(value);
}

/* Of a file with several commands, keeps the one that is to be compared. */
static void baseline_choose(struct baseline *baseline, const char *path, const char *command)
{
	const char *first = baseline->counts.items->command;
	bool matches = false, several = false;
	size_t kept = 0;

	command = as_saved(command);
	EACH (saved, baseline->counts) {
		matches = matches || saved->command == command;
		several = several || saved->command != first;
	}
	if (!matches && several)
		fail("%s holds several commands, and none of them is '%s'", path, command);
	if (!matches && first)
		say(RULE_BASELINE_DOUBTFUL, "the baseline is of another command, '%s'", first);
	EACH (saved, baseline->counts) {
		if (matches && saved->command != command)
			continue;
		baseline->runs = MAX(baseline->runs, saved->all.runs);
		baseline->counts.items[kept++] = *saved;
	}
	baseline->counts.count = kept;
}

static void baseline_load(struct baseline *baseline, const char *path, const char *command)
{
	int fd = equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	size_t size;
	char *text = descriptor_text(fd, &size);

	if (!size && errno)
		fail_to("read", path);
	if (size >= TEXT_LIMIT)
		fail("%s is not a baseline: it passes the limit of 16 MiB", path);
	if (strlen(text) < size)
		fail("%s is binary or UTF-16; save it as UTF-8", path);
	baseline_parse(baseline, trimmed(text, text + size), path);
	free(text);
	if (!baseline->counts.count)
		fail("%s holds no events; save one with `pmu stat --json -r 10 -o FILE`", path);
	baseline_choose(baseline, path, command);
}

/* The last of that name, as --append leaves the newest there. `scale` leads from a count to the
 * event's unit, or is 0. */
static struct saved *baseline_take(const struct baseline *baseline, const char *name, double scale)
{
	struct saved *last = NULL;

	EACH (saved, baseline->counts) {
		if (!pmu__match(name, saved->name))
			continue;
		if (!saved->used && saved->in_units && scale > 0)
			saved->all.mean /= scale;
		saved->is_ambiguous = last && !saved->command;
		saved->used = true;
		last = saved;
	}
	return last;
}

/* ######## MODEL ####################################################### */

/* ==== 65. Strangers' files ==============================================
 * Opens a path that came from a recording or another process: only a regular file, only beneath
 * its root, and unharmed if it shrinks. */

/* The descriptor of a regular file, unless that is huge and mostly holes: those cost their owner
 * nothing, and their reader hours. */
static int if_readable(int fd)
{
	struct stat status;
	bool regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);

	if (regular && (status.st_size < 1 << 28 || status.st_size >> 15 <= status.st_blocks))
		return fd;
	close(fd);
	errno = regular ? EFBIG : EINVAL;
	return -1;
}

/* Returns a descriptor, or -1. Links are followed by hand, so that none leads out of the root. With
 * O_NOFOLLOW, the last part must be no link. */
static int open_beneath(int root, const char *path, int flags)
{
	char done[PATH_MAX], rest[PATH_MAX], name[NAME_MAX + 2], link[PATH_MAX];
	struct stat status;

	pmu__word(rest, sizeof rest, path, "");
	for (int restarts = 0; restarts < 64; restarts++) {
		int directory = fcntl(root, F_DUPFD_CLOEXEC, 0);
		const char *at = rest;

		*done = '\0';
		while (directory >= 0) {
			at += strspn(at, "/");
			size_t length = strcspn(at, "/");
			ssize_t linked = -1;
			int next = -1;

			*name = '\0';
			pmu__append(name, sizeof name, "%.*s", (int)length, at);
			at += length;
			if (equal(name, "..")) {
				*(*done ? strrchr(done, '/') : done) = '\0';
				linked = 0;
			} else if ((linked = readlinkat(directory, name, link, sizeof link - 1)) >=
			           0) {
				/* followed below */
			} else if (*at) {
				next = openat(directory, name,
				              O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
			} else if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
				errno = EINVAL;
				if (S_ISREG(status.st_mode))
					next = openat(directory, name,
					              O_RDONLY | O_NOFOLLOW | O_NONBLOCK |
					                      O_CLOEXEC);
			}
			close(directory);
			if (linked >= 0) {
				errno = ELOOP;
				if (flags & O_NOFOLLOW && !*at)
					return -1;
				link[linked] = '\0';
				pmu__word(rest, sizeof rest,
				          brief("%s/%s%s", *link == '/' ? "" : done, link, at), "");
				break;
			}
			if (next < 0)
				return -1;
			if (!*at)
				return if_readable(next);
			if (!equal(name, "."))
				pmu__append(done, sizeof done, "/%s", name);
			directory = next;
		}
	}
	return -1;
}

static volatile sig_atomic_t file_shrank;

/* What is gone of a mapped file reads as zeros. */
static void on_bus_error(int number, siginfo_t *info, void *context)
{
	uintptr_t page = (uintptr_t)info->si_addr & ~(uintptr_t)(pmu__page_size() - 1);

	(void)context;
	file_shrank = true;
	if (info->si_code != BUS_ADRERR ||
	    mmap((void *)page, pmu__page_size(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
	         -1, 0) == MAP_FAILED)
		signal(number, SIG_DFL);
}

static void elf_unmap(struct elf *elf)
{
	if (elf->file.at)
		munmap((void *)(uintptr_t)elf->file.at, pmu__left(&elf->file));
	*elf = (struct elf){ 0 };
}

static bool elf_map(struct elf *elf, int fd, struct stat *status)
{
	errno = 0;
	if (fstat(fd, status) != 0 || !S_ISREG(status->st_mode) ||
	    (uint64_t)status->st_size > SIZE_MAX / 2)
		return false;
	void *data = mmap(NULL, (size_t)status->st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return false;
	sigaction(SIGBUS,
	          &(struct sigaction){ .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO },
	          NULL);
	if (!elf_open(elf, data, (size_t)status->st_size))
		munmap(data, (size_t)status->st_size);
	return elf->file.at;
}

/* A build id as text. The kernel keeps 20 bytes at most, and old perf pads shorter ones with zeros. */
static const char *build_id_text(struct pmu__cursor id)
{
	char text[41] = "";

	for (int i = 0; i < 20 && pmu__left(&id); i++)
		pmu__append(text, sizeof text, "%02x", pmu__u8(&id));
	return brief("%s", text);
}

static bool same_build(const char *recorded, const char *found)
{
	return *found && pmu__starts(recorded, found) &&
	       !recorded[strlen(found) + strspn(recorded + strlen(found), "0")];
}

/* ==== 66. Images ========================================================
 * The files that code was mapped from. One that is not the file recorded is never used. */

enum image_kind { IMAGE_FILE, IMAGE_VDSO, IMAGE_JIT, IMAGE_KERNEL, IMAGE_NONE, IMAGE_WAIT };

struct image {
	/* The identity is a build id; or "inode N GENERATION"; for JIT code, "pid N BIRTH"; or "". */
	const char *path, *identity;

	enum image_kind kind;
	const char *name, *build_id;
	const char *problem;      /* why it cannot name its code */
	const char *file, *debug; /* where those were found under the root, for binutils */
	bool loaded, problem_stored;
	bool missed;              /* some frame in it has no name */
	uint64_t mapped_at;       /* the time of day, if known */
	uint64_t number;          /* in the recording being written; 0 until stored */
	VECTOR(uint64_t) unnamed; /* the weight of the samples that have no name, for each event */
	struct range *names;      /* by file offset; for the kernel and JIT code, by address */
	struct range *late_names;
	struct range *inlined;  /* by the offset of one instruction */
	struct lines *source;   /* the answers of addr2line */
	elf_spans chosen;       /* the functions that --symbols names */
	struct name *last_name; /* of all that were made for it */
	struct jit_map *jit;
	bool unframed; /* JIT code whose runtime is not known to keep frame pointers */

	/* For the recorder, under which files change and go. */
	uint32_t stamp;   /* of the file's content, or 0 */
	int fd;           /* while it is loaded; else 0 */
	size_t holds;     /* by mappings and processes */
	uint64_t held_at; /* when it last had one */
	int pid;          /* that it was loaded for, and where that has it */
	uint64_t start, end;

	struct binary binary; /* last, so that the rest has short offsets */
};

struct kernel_symbol {
	uint64_t address;
	uint32_t
	        name; /* an offset into the text; the next string there has any lines that follow */
	uint32_t module; /* a number; 0 outside modules */
};

/* JIT code that waits for its time to get its name. */
struct jit_load {
	struct image *image;
	struct name *name;
};

/* The machine and the moment that the samples come from, and the images and names of both. */
struct origin {
	bool live;      /* their processes are there to be asked, and their files may change */
	bool has_names; /* they come with their names */
	const char *host, *release, *machine, *command, *kernel_anchor;
	uint64_t kernel_anchor_address;
	uint64_t written; /* the time of day that no recorded file can be newer than */
	uint64_t boot;    /* the time of day at which the samples' clock read 0, if known */
	uid_t owner;
	int own_root;
	uint64_t time; /* of the sample at hand */
	uint64_t first_time,
	        last_time; /* of the recording; or, where it does not tell, of its samples */
	uint64_t measured; /* how much of that measuring was on for; 0 if it does not tell */
	bool monotonic;    /* that is on the clock that runtimes use */
	bool has_source;   /* addr2line has answered */
	bool jit_in_doubt; /* code was replaced at a time that is not known */
	VECTOR(struct jit_load) loads;
	heap loads_due;
	struct dict images, build_ids, copies;
	uint32_t names_version; /* grows whenever an address may have a new name */
	size_t names_made;
	bool retires;  /* it may last for days, so strings that are out of use must go */
	texts retired; /* those, which a profile may still point to */
	struct {
		VECTOR(struct kernel_symbol) symbols;
		VECTOR(char) text;
		struct lines lines; /* open while there is more */
		const char *module; /* of the last symbol */
		uint32_t modules;
		bool unsorted;
		uint64_t anchored; /* the address of the symbol that anchors the table, or 0 */
		uint64_t shift;    /* from a recorded address to the table's, after a reboot */
		bool modules_moved;
	} kallsyms;
};

static const char *symfs, *kallsyms_path, *vmlinux;

/* A process's view of the files, and one of its mappings. */
struct vantage {
	int root, pid;
	const struct range *mapping;
};

/* Gives up one use of an interned string, at the next call of strings_release. Returns it. */
static const char *string_retire(struct origin *origin, const char *text)
{
	if (origin->retires && text)
		*PUSH(origin->retired) = text;
	return text;
}

static void strings_release(struct origin *origin)
{
	while (origin->retired.count)
		unintern(origin->retired.items[--origin->retired.count]);
}

struct path_build_id {
	const char *path, *build_id;
};

static struct path_build_id *build_id_of_path(struct origin *origin, const char *path, bool add)
{
	return dict_get(&origin->build_ids, &path, sizeof path,
	                add ? sizeof(struct path_build_id) : 0);
}

static struct image *image_get(struct origin *origin, enum image_kind kind, const char *path,
                               const char *identity)
{
	const char *key[] = { intern(path), intern(identity) };
	struct image *image = dict_get(&origin->images, key, sizeof key, sizeof *image);
	char name[NAME_MAX + 1];

	if (image->name) {
		unintern(image->path);
		unintern(image->identity);
		return image;
	}
	image->kind = kind;
	image->build_id =
	        kind == IMAGE_FILE && !strchr(identity, ' ') ? intern(image->identity) : intern("");
	if (pmu__starts(image->identity, "inode "))
		image->stamp = (uint32_t)(number_or(strrchr(image->identity, ' ') + 1, 0) >> 32);
	pmu__word(name, sizeof name, base_name(path),
	          kind == IMAGE_KERNEL && *path == '/' ? "." : "");
	for (char *dash; kind == IMAGE_KERNEL && (dash = strchr(name, '-'));)
		*dash = '_';
	image->name = intern(
	        kind == IMAGE_JIT
	                ? brief("[JIT] tid %d",
	                        (int)number_or(identity + strcspn(identity, "0123456789"), 0))
	        : kind == IMAGE_KERNEL && *path == '/' ? brief("[%s]", name)
	                                               : name);
	return image;
}

static struct image *kernel_image(struct origin *origin)
{
	return image_get(origin, IMAGE_KERNEL, "[kernel.kallsyms]", "");
}

static const char *image_build_id(struct origin *origin, const struct image *image)
{
	const struct path_build_id *listed = build_id_of_path(origin, image->path, false);

	return *image->build_id || !listed ? image->build_id : listed->build_id;
}

/* Where files are looked for, unless a process has a root of its own. */
static int own_root(struct origin *origin)
{
	if (!origin->own_root)
		origin->own_root = open(symfs ? symfs : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (origin->own_root < 0)
		fail_to("open", symfs ? symfs : "/");
	return origin->own_root;
}

static bool is_this_machine(const struct origin *origin, bool same_kernel)
{
	struct utsname system;

	uname(&system);
	return origin->live ||
	       (origin->host && equal(origin->host, system.nodename) &&
	        (!same_kernel || (origin->release && equal(origin->release, system.release))));
}

static uint64_t modified(const struct stat *status)
{
	return (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec;
}

/* A stamp tells apart the contents that one inode has had, unless that is deleted. A mapping record
 * bears it in the upper half of the inode's generation. */
enum { STAMP_IN_DOUBT = 1 };

static uint64_t changed(const struct stat *status)
{
	return (uint64_t)status->st_ctim.tv_sec * SECOND + (uint64_t)status->st_ctim.tv_nsec;
}

static uint32_t stamp_of(const struct stat *status)
{
	return (uint32_t)(changed(status) ^ changed(status) >> 32) | 2;
}

/* Why this file is not the one that was mapped, or NULL. */
static const char *image_mismatch(struct origin *origin, const struct image *image, int fd,
                                  const struct stat *status)
{
	const char *recorded = image_build_id(origin, image), *at = image->identity;
	uint64_t inode, since = origin->live ? image->mapped_at : origin->written;
	long generation = 0;
	uint32_t found;

	if (*recorded)
		return same_build(recorded, build_id_text(elf_build_id(&image->binary.elf)))
		               ? NULL
		               : "it is not the file that was recorded: its build id differs";
	if (symfs) /* a copy has its own inode and time */
		return NULL;
	if (origin->host && !is_this_machine(origin, false))
		return "it has no build id, and was recorded on another machine";
	if (pmu__starts(at, "inode ") && (at += strlen("inode "), pmu__number(&at, 10, &inode))) {
		uint32_t wanted = (uint32_t)number_or(at + (*at == ' '), 0);
		bool known = wanted && syscall(SYS_ioctl, fd, _IOR('v', 1, long), &generation) == 0;

		memcpy(&found, &generation, sizeof found); /* FS_IOC_GETVERSION stores an int */
		/* An overlay may put its layer's number in the high bits. */
		if ((uint32_t)inode != (uint32_t)status->st_ino || (known && found != wanted))
			return "it is not the file that was recorded: it has been replaced";
	}
	if (image->stamp && (status->st_nlink || image->stamp == STAMP_IN_DOUBT))
		return image->stamp == stamp_of(status)
		               ? NULL
		               : "it is not the file that was recorded: it has changed";
	/* On a board without a clock, every file comes from the future. */
	if (since && modified(status) > since && modified(status) <= clock_now(CLOCK_REALTIME))
		return "it is not the file that was recorded: it is newer";
	return NULL;
}

static bool image_try(struct origin *origin, struct image *image, int fd)
{
	const char *problem = "it is not an ELF file";
	struct stat status;

	if (fd < 0) {
		if (!image->problem)
			image->problem = errno == ENOENT   ? "the file is missing"
			                 : errno == EINVAL ? "it is not a regular file"
			                                   : intern(strerror(errno));
		return false;
	}
	if (elf_map(&image->binary.elf, fd, &status))
		problem = image_mismatch(origin, image, fd, &status);
	else if (errno == ENOMEM)
		problem = "there is no room to map it; raise the limit (ulimit -v)";
	if (problem)
		elf_unmap(&image->binary.elf);
	if (problem || !origin->live) {
		close(fd);
	} else {
		image->fd = fd;
		image->stamp = stamp_of(&status);
	}
	image->problem = problem;
	return !problem;
}

static uint32_t checksum(struct pmu__cursor bytes)
{
	uint32_t crc = UINT32_MAX;

	for (const uint8_t *at = bytes.at; at < bytes.end; at++) {
		crc ^= *at;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (0xedb88320 & (0 - (crc & 1)));
	}
	return ~crc;
}

/* The files under --symfs that have one build id. */
struct copies {
	const char *build_id, *with_code, *with_symbols;
};

static void copies_find(struct origin *origin, const char *path, int depth, size_t *allowance)
{
	struct pmu__directory directory = { .fd = openat(own_root(origin), brief(".%s", path),
		                                         O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) };
	struct stat status;
	struct elf elf = { 0 };

	for (const char *name; (name = pmu__directory_next(&directory, NULL));) {
		if (equal(name, ".") || equal(name, "..") || depth > 32 || !*allowance ||
		    (!depth && pmu__word_index("proc sys dev", name) >= 0))
			continue;
		char *entry = text_of("%s/%s", path, name);
		int fd = open_beneath(directory.fd, name, O_NOFOLLOW);

		--*allowance;
		if (fd < 0) {
			copies_find(origin, entry, depth + 1, allowance);
		} else if (elf_map(&elf, fd, &status)) {
			const char *id = intern(build_id_text(elf_build_id(&elf)));
			struct copies *copies =
			        dict_get(&origin->copies, &id, sizeof id, sizeof *copies);

			if (elf_has_code(&elf))
				copies->with_code = intern(entry);
			if (elf_has(&elf, ".symtab") &&
			    (!copies->with_symbols || elf_has(&elf, ".debug_line")))
				copies->with_symbols = intern(entry);
		}
		elf_unmap(&elf);
		close(fd);
		free(entry);
	}
}

static const char *debug_path(const char *build_id)
{
	return brief("/usr/lib/debug/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

/* A file of that build, wherever it lies under --symfs; else where its debug file belongs. */
static const char *copy_path(struct origin *origin, const char *build_id, bool for_code)
{
	const char *id = intern(build_id);

	if (symfs && !origin->copies.size)
		copies_find(origin, "", 0, &(size_t){ 200000 });
	const struct copies *copies = dict_get(&origin->copies, &id, sizeof id, sizeof *copies);
	return for_code && copies->with_code ? copies->with_code
	       : copies->with_symbols        ? copies->with_symbols
	                                     : intern(debug_path(id));
}

/* Looks for a separate debug file by build id and by debuglink, where gdb would; then anywhere. */
static void image_find_debug(struct origin *origin, struct image *image, int root)
{
	struct pmu__cursor section = elf_section(&image->binary.elf, ".gnu_debuglink");
	const char *id = image->build_id, *link = pmu__string(&section);
	int directory = (int)(base_name(image->path) - image->path);
	struct elf *debug = &image->binary.debug;
	struct stat status;

	pmu__take(&section, 3 - strlen(link) % 4);
	uint32_t crc = pmu__u32(&section);
	bool searches =
	        PMU_WITH_REPORT && symfs && *id && !elf_has(&image->binary.elf, ".debug_line");
	for (int place = !*id; place < 4 + searches && !debug->file.at; place++) {
		const char *path =
		        place == 4 ? copy_path(origin, id, false)
		        : place ? brief("%s%.*s%s%s", place == 3 ? "/usr/lib/debug" : "", directory,
		                        image->path, place == 2 ? ".debug/" : "", link)
		                : debug_path(id);
		char found[PATH_MAX];

		pmu__word(found, sizeof found, path, "");
		int fd = equal(path, image->path) ? -1 : open_beneath(root, path, 0);

		if (fd >= 0 && elf_map(debug, fd, &status) &&
		    (*id ? equal(build_id_text(elf_build_id(debug)), id)
		         : checksum(debug->file) == crc))
			image->debug = text_of("%s", found);
		else
			elf_unmap(debug);
		if (fd >= 0)
			close(fd);
	}
}

/* A vDSO has no file. pmu's own is the same one, given the same kernel and word size. */
static void image_load_vdso(struct origin *origin, struct image *image,
                            const struct vantage *vantage)
{
	const void *own = (const void *)getauxval(AT_SYSINFO_EHDR);
	size_t size =
	        vantage->mapping
	                ? (size_t)MIN(vantage->mapping->end - vantage->mapping->start, 1 << 20)
	                : 0;
	struct elf *elf = &image->binary.elf;

	if (own && equal(image->identity, sizeof own == 8 ? "64" : "32")) {
		if (origin->live || *image_build_id(origin, image) || is_this_machine(origin, true))
			elf_open(elf, own, 1 << 20);
		if (*image_build_id(origin, image) &&
		    !same_build(image_build_id(origin, image), build_id_text(elf_build_id(elf))))
			*elf = (struct elf){ 0 };
	} else if (origin->live && size) {
		int fd = open(brief("%s/mem", proc(vantage->pid)), O_RDONLY | O_CLOEXEC);
		void *copy = allocate(size);

		if (pread(fd, copy, size, (off_t)vantage->mapping->start) != (ssize_t)size ||
		    !elf_open(elf, copy, size))
			free(copy);
		close(fd);
	}
	if (!elf->file.at)
		image->problem = "it belongs to another kernel or word size";
}

static void image_load(struct origin *origin, struct image *image, const struct vantage *vantage)
{
	const char *stored_problem = image->problem;

	if (image->loaded || image->kind == IMAGE_KERNEL)
		return;
	image->loaded = true;
	if (image->kind == IMAGE_VDSO && !origin->has_names)
		image_load_vdso(origin, image, vantage);
	/* Without a build id, nothing can overrule the recorder's verdict on a file. */
	if (image->kind != IMAGE_FILE || (stored_problem && !*image->build_id && !symfs))
		return;
	if ((vantage->root &&
	     image_try(origin, image, open_beneath(vantage->root, image->path, 0))) ||
	    image_try(origin, image, open_beneath(own_root(origin), image->path, 0))) {
		image->file = image->path;
	} else if (origin->live && vantage->mapping) { /* a deleted file lives on in its process */
		const char *mapped = brief("%s/map_files/%" PRIx64 "-%" PRIx64, proc(vantage->pid),
		                           vantage->mapping->start, vantage->mapping->end);
		const char *paths[] = { mapped, brief("%s/exe", proc(vantage->pid)) },
		           *problem = image->problem;
		struct stat status;

		EACH_OF (path, paths)
			if (image->problem && stat(*path, &status) == 0 &&
			    S_ISREG(status.st_mode) &&
			    !image_try(origin, image,
			               open(*path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)))
				image->problem = problem;
	} else if (PMU_WITH_REPORT && strlen(image_build_id(origin, image)) > 2) {
		const char *copy = copy_path(origin, image_build_id(origin, image), true),
		           *problem = image->problem;

		if (image_try(origin, image, open_beneath(own_root(origin), copy, 0)))
			image->file = copy;
		else
			image->problem = problem;
	}
	if (image->problem) {
		image->problem = origin->has_names ? stored_problem : image->problem;
		return;
	}
	const char *recorded = image->build_id;
	image->build_id = intern(build_id_text(elf_build_id(&image->binary.elf)));
	unintern(recorded);
	if (vantage->mapping) {
		image->pid = vantage->pid;
		image->start = vantage->mapping->start;
		image->end = vantage->mapping->end;
	}
	if (vantage->root)
		image_find_debug(origin, image, vantage->root);
	image_find_debug(origin, image, own_root(origin));
}

/* Lets go of the file. It is loaded and checked anew if it is needed again. */
static void image_unload(struct image *image)
{
	struct binary *binary = &image->binary;

	elf_unmap(&binary->elf);
	elf_unmap(&binary->debug);
	binary_free(binary);
	*binary = (struct binary){ 0 };
	free((char *)image->debug);
	if (image->fd)
		close(image->fd);
	image->debug = NULL;
	image->fd = 0;
	image->loaded = false;
}

/* A file that is overwritten changes under its mapping. Unloads it, if that has happened. */
static bool image_is_intact(struct image *image, struct stat *status)
{
	if (!image->fd || (fstat(image->fd, status) == 0 &&
	                   (!status->st_nlink || stamp_of(status) == image->stamp)))
		return true;
	image_unload(image);
	return false;
}

/* ==== 67. Function names ================================================
 * From ELF files and kallsyms into each image's ranges. */

/* Longer names are cut, and then shown mangled. */
enum { NAME_LIMIT = 16383 };

struct name {
	uint64_t address, size; /* as the file's symbols give them */
	uint64_t loaded_at;     /* of code from a jitdump, if its time is known */
	size_t holds;           /* of JIT code: by ranges, and by a load that is not yet due */
	const char *shown;
	struct name *earlier; /* of the same image */
	struct name *outer;   /* NULL, or the function that this one was inlined into */
	char raw[];           /* empty for a function that only the unwind table knows */
};

static struct name *name_new(struct origin *origin, struct image *image, const char *raw,
                             uint64_t address, uint64_t size)
{
	size_t length = strnlen(raw, NAME_LIMIT);
	struct name *name = allocate(sizeof *name + length + sizeof "@plt");

	*name = (struct name){ .address = address, .size = size, .earlier = image->last_name };
	image->last_name = name;
	memcpy(name->raw, raw, length);
	origin->names_made++;
	return name;
}

static struct range *name_put(struct origin *origin, struct range **names, uint64_t start,
                              struct name *name, uint64_t wanted)
{
	origin->names_version += ranges_put(names, start, name->size, start, name, NULL);
	return range_find(*names, wanted);
}

static struct range *file_function(struct origin *origin, struct image *image, uint64_t offset)
{
	struct range *known = range_find(image->names, offset);
	struct function function;
	struct stat status;
	uint64_t address;

	if (!elf_address(&image->binary.elf, offset, &address) ||
	    !binary_function(&image->binary, address, &function))
		return known;
	const struct name *name = known ? known->value : NULL;
	if (name && name->address == function.start &&
	    (*name->raw || !function.name || !*function.name))
		return known;
	struct name *fresh = name_new(origin, image, function.name ? function.name : "",
	                              function.start, function.size);
	if (!image_is_intact(image, &status))
		return known;
	if (function.plt && *fresh->raw)
		memcpy(fresh->raw + strlen(fresh->raw), "@plt", sizeof "@plt");
	return name_put(origin, &image->names, offset - (address - function.start), fresh, offset);
}

/* Reads a number of kallsyms or a JIT map, and the space after it. */
HOT static bool read_hex(const char **text, uint64_t *value)
{
	const char *first = *text + (**text == '0' && pmu__fold((*text)[1]) == 'x' ? 2 : 0),
	           *at = first;
	uint64_t sum = 0;

	for (unsigned digit; (digit = (uint8_t)*at - '0') < 10 ||
	                     (digit = ((uint8_t)*at | 32U) - 'a' + 10) - 10 < 6;
	     at++)
		sum = sum << 4 | digit;
	bool valid = at > first && at - first <= 16 && (*at == ' ' || *at == '\t');
	while (*at == ' ' || *at == '\t')
		at++;
	*text = at;
	*value = sum;
	return valid;
}

static int by_kernel_address(const void *one, const void *other)
{
	const struct kernel_symbol *a = one, *b = other;

	return a->address != b->address ? ORDER(a->address, b->address) : ORDER(a->name, b->name);
}

/* The name on a line of kallsyms, if that is a function's; else NULL. */
static const char *kallsyms_line(const char *at, uint64_t *address)
{
	if (!read_hex(&at, address) || (pmu__fold(*at) != 't' && pmu__fold(*at) != 'w') || !at[1])
		return NULL;
	at += 1 + strspn(at + 1, " \t");
	return *at == '$' ? NULL : at;
}

/* How many of the bytes that have been read are lines of the kernel's own, just past an address: all
 * or none. */
static size_t kallsyms_neighbours(const struct lines *lines, uint64_t address)
{
	const char *rest = lines->buffer + lines->at;
	size_t size = lines->end - lines->at;
	const char *last = size ? memrchr(rest, '\n', size - 1) : NULL;
	uint64_t reach;

	return last && rest[size - 1] == '\n' && rest[size - 2] != ']' &&
	                       kallsyms_line(last + 1, &reach) && reach - address < 1 << 19
	               ? size
	               : 0;
}

/* The kernel takes a microsecond to print each line, and its own symbols come first, in order. So this
 * reads only until it passes the address, or for 0 the end of the kernel's code; and most of those
 * lines are kept as they come, to be looked at only if a sample falls among them. */
static void kallsyms_read(struct origin *origin, uint64_t wanted)
{
	__typeof__(&origin->kallsyms) table = &origin->kallsyms;
	const char *anchor = origin->kernel_anchor ? origin->kernel_anchor : "_stext", *at;
	struct lines *lines = &table->lines;
	uint64_t address;

	for (bool ended = false;
	     !ended &&
	     (kallsyms_path || table->modules || !table->anchored ||
	      wanted < table->symbols.items->address || wanted >= LAST(table->symbols)->address) &&
	     (at = lines_next(lines));) {
		if (!(at = kallsyms_line(at, &address)) || table->text.count > INT32_MAX)
			continue;
		if (!address && !kallsyms_path)
			lines_close(lines);
		if (!address)
			continue;
		size_t length = strcspn(at, " \t"), start = table->text.count;
		const char *module = at + length;

		if (*module && !(table->module && equal(module, table->module))) {
			table->module = intern(module);
			table->modules++;
		}
		table->unsorted |= table->symbols.count && LAST(table->symbols)->address > address;
		*PUSH(table->symbols) = (struct kernel_symbol){ address, (uint32_t)start,
			                                        *module ? table->modules : 0 };
		const char *name = memcpy(vector_add(&table->text, 1, length + 1), at, length);
		table->anchored =
		        !table->anchored && equal(name, anchor) ? address : table->anchored;
		bool in_order = !kallsyms_path && table->anchored && !table->modules;
		ended = in_order && !wanted && equal(name, "_etext");
		size_t kept = in_order && !ended ? kallsyms_neighbours(lines, address) : 0;
		APPEND(table->text, lines->buffer + lines->at, kept);
		PUSH(table->text);
		lines->at += kept;
	}
	if (table->unsorted)
		SORT(table->symbols, by_kernel_address);
	table->unsorted = false;
}

static const char *running_kernel_build_id(void)
{
	uint32_t notes[512];
	int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	ssize_t got = read_some(fd, notes, sizeof notes);

	close(fd);
	return build_id_text(
	        elf_note_build_id(pmu__cursor_of(notes, got > 0 ? (size_t)got : 0, false)));
}

/* Its addresses are those of the link, so a symbol that the recording knows says how far it has moved. */
static void vmlinux_load(struct origin *origin, struct image *kernel)
{
	const char *recorded = image_build_id(origin, kernel);
	struct binary *binary = &kernel->binary;
	struct symbol symbol;
	struct stat status;

	if (!elf_map(&binary->elf, open(vmlinux, O_RDONLY | O_NONBLOCK | O_CLOEXEC), &status) ||
	    !symbol_table_open(&binary->dynamic, &binary->elf, true))
		fail("%s is not an ELF file with symbols; --vmlinux takes the uncompressed kernel",
		     vmlinux);
	if (*recorded && !same_build(recorded, build_id_text(elf_build_id(&binary->elf))))
		fail("%s is not the kernel that was recorded, whose build id is %s", vmlinux,
		     recorded);
	for (size_t i = 0; origin->kernel_anchor_address && symbol_at(&binary->dynamic, i, &symbol);
	     i++)
		if (equal(symbol.name, origin->kernel_anchor))
			origin->kallsyms.shift = symbol.value - origin->kernel_anchor_address;
	kernel->file = vmlinux;
	kernel->problem = NULL;
}

/* The host's symbols serve only the kernel that they belong to. */
static void kernel_load(struct origin *origin, struct image *kernel)
{
	const char *recorded = image_build_id(origin, kernel);

	kernel->loaded = true;
	if (PMU_WITH_REPORT && vmlinux) {
		vmlinux_load(origin, kernel);
		return;
	}
	if (!kallsyms_path && !origin->live &&
	    !(origin->kernel_anchor_address &&
	      (*recorded ? same_build(recorded, running_kernel_build_id())
	                 : !origin->host || is_this_machine(origin, true)))) {
		kernel->problem = "it is not known to be this machine's kernel; give its symbols "
		                  "with --kallsyms or --vmlinux";
		return;
	}
	if (!lines_open(&origin->kallsyms.lines,
	                kallsyms_path ? kallsyms_path : kernel_file("kallsyms")) &&
	    kallsyms_path)
		fail_to("read", kallsyms_path);
	if (PMU_WITH_REPORT) /* page faults would be most of what pmu adds to the kernel's own time */
		vector_reserve_huge(&origin->kallsyms.text, 8 << 20);
	kallsyms_read(origin, 0);
	uint64_t anchored = origin->kallsyms.anchored;
	if (origin->live)
		origin->kernel_anchor_address = anchored;
	if (anchored && origin->kernel_anchor_address)
		origin->kallsyms.shift = anchored - origin->kernel_anchor_address;
	origin->kallsyms.modules_moved =
	        origin->kallsyms.shift || (!kallsyms_path && !is_this_machine(origin, true));
	kernel->problem = origin->kallsyms.symbols.count ? NULL
	                  : kallsyms_path ? "the --kallsyms file holds no function with an address"
	                  : access(kernel_file("kallsyms"), F_OK) == 0
	                          ? why_symbols_are_hidden()
	                          : "there is no /proc/kallsyms; mount /proc";
	if (!kallsyms_path && !*recorded && !kernel->problem &&
	    (origin->kallsyms.shift || !anchored) && !origin->live) {
		lines_close(&origin->kallsyms.lines);
		origin->kallsyms.symbols.count = 0;
		kernel->problem = "the kernel has moved since; give its symbols with --kallsyms";
	}
}

static struct range *kernel_function(struct origin *origin, uint64_t address)
{
	struct image *kernel = kernel_image(origin);
	struct range *known = range_find(kernel->names, address);
	struct function function;

	if (known && !vmlinux)
		return known;
	if (!kernel->loaded)
		kernel_load(origin, kernel);
	if (PMU_WITH_REPORT && vmlinux)
		return !symbol_around(&kernel->binary, address + origin->kallsyms.shift,
		                      &function) ||
		                       (known &&
		                        ((struct name *)known->value)->address == function.start)
		               ? known
		               : name_put(origin, &kernel->names,
		                          function.start - origin->kallsyms.shift,
		                          name_new(origin, kernel, function.name, function.start,
		                                   function.size),
		                          address);
	if (origin->kallsyms.lines.buffer && address >= origin->kernel_anchor_address / 2)
		kallsyms_read(origin, address + origin->kallsyms.shift);
	const struct kernel_symbol *symbols = origin->kallsyms.symbols.items;
	size_t low = 0, high = origin->kallsyms.symbols.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symbols[middle].address <= address + origin->kallsyms.shift)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || (origin->kallsyms.modules_moved && symbols[low - 1].module))
		return NULL;
	const struct kernel_symbol *symbol = &symbols[low - 1];
	const char *raw = origin->kallsyms.text.items + symbol->name;
	uint64_t start = symbol->address, next;
	uint64_t end = low < origin->kallsyms.symbols.count && symbol[1].module == symbol->module
	                       ? symbol[1].address
	                       : start - 1;
	for (const char *line = after(raw); *line; line = pmu__next_line(line)) {
		const char *name = kallsyms_line(line, &next);

		if (name && next > address + origin->kallsyms.shift) {
			end = next;
			break;
		}
		raw = name ? name : raw;
		start = name ? next : start;
	}
	raw = brief("%.*s", (int)strcspn(raw, "\n"), raw);
	/* The last function of the kernel or of a module is trusted to the end of its page. */
	uint64_t size = end - start < 1 << 20 ? end - start : 4096 - start % 4096;
	start -= origin->kallsyms.shift;
	if (address - start >= size || pmu__word_index("_etext _einittext", raw) >= 0)
		return NULL;
	return name_put(origin, &kernel->names, start, name_new(origin, kernel, raw, start, size),
	                address);
}

/* Frees an image's names: all, or those of JIT code that has been replaced. Returns how many are left. */
static size_t image_forget_names(struct origin *origin, struct image *image, bool all)
{
	size_t left = 0;

	for (struct name **link = &image->last_name, *name; (name = *link);) {
		if (!all && name->holds) {
			link = &name->earlier;
			left++;
			continue;
		}
		*link = name->earlier;
		string_retire(origin, name->shown);
		free(name);
	}
	return left;
}

/* For an image that nothing holds any more. */
static void image_drop(struct origin *origin, struct image *image)
{
	image_unload(image);
	ranges_free(image->names);
	image_forget_names(origin, image, true);
	free(image->jit);
	free(image->unnamed.items);
	const char *strings[] = { image->path, image->identity, image->name, image->build_id };
	dict_remove(&origin->images, image);
	EACH_OF (string, strings)
		unintern(*string);
}

static bool no_demangle;

/* A new string, without a symbol's version and glibc's mark for its own calls. */
static char *name_bare(const char *raw)
{
	raw += pmu__starts(raw, "__GI_") ? strlen("__GI_") : 0;
	return text_of("%.*s", (int)strcspn(raw, "@"), raw);
}

static const char *name_shown(struct name *name, const struct image *image)
{
	char text[NAME_LIMIT + 1];

	if (name->shown)
		return name->shown;
	if (!*name->raw)
		return name->shown = intern(brief("%s+0x%" PRIx64, image->name, name->address));
	if (image->kind != IMAGE_FILE)
		return name->shown = intern(name->raw);
	char *bare = name_bare(name->raw);
	char *whole = text_of(pmu__match("*@plt", name->raw) ? "%s@plt" : "%s",
	                      PMU_WITH_DEMANGLE && !no_demangle && demangle(bare, text, sizeof text)
	                              ? text
	                              : bare);
	name->shown = intern(whole);
	free(bare);
	free(whole);
	return name->shown;
}

/* ==== 68. JIT names =====================================================
 * From a runtime's perf-PID.map or jit-PID.dump, which is read as it grows. */

struct jit_line {
	uint64_t start;
	uint32_t size, name; /* an offset into the text */
};

struct jit_map {
	/* Of a map that is read once: the lines that overlap no other, in order, which become names on demand. */
	VECTOR(struct jit_line) lines;
	VECTOR(char) text;
	int root, pid; /* as the process sees them */
	int tmp;       /* held open, since a container's mounts go when it ends; else -1 */
	int dump;      /* likewise; it is read in place of the map */
	uid_t owner;
	uint64_t born; /* the time of day; an older map is that of an earlier process */
	uint64_t modified;
	off_t size, offset;
	char tail[32]; /* what precedes the offset, unless the file was rewritten */
	bool ended, is_dump;
	size_t next_sweep;  /* the count of all names at which the replaced ones are freed */
	struct dict misses; /* addresses that were sampled, and have no name yet */
};

static void jit_tail(const struct jit_map *map, int fd, char *tail)
{
	off_t size = MIN(map->offset, (off_t)sizeof map->tail);

	memset(tail, 0, sizeof map->tail);
	(void)!pread(fd, tail, (size_t)size, map->offset - size);
}

static void jit_load_add(struct origin *origin, struct image *image, const char *raw,
                         uint64_t start, uint64_t size, uint64_t time)
{
	struct name *name = name_new(origin, image, raw, start, size);

	name->loaded_at = time;
	name->holds++;
	image->holds++;
	heap_add(&origin->loads_due, time, origin->loads.count);
	*PUSH(origin->loads) = (struct jit_load){ image, name };
}

/* Addresses are used again, so each name waits for its time. */
static __attribute__((noinline)) void jit_catch_up(struct origin *origin)
{
	for (heap *due = &origin->loads_due; due->count && due->items->time <= origin->time;
	     heap_advance(due, false, 0)) {
		const struct jit_load *load = &origin->loads.items[due->items->source];
		struct name *name = load->name;

		origin->jit_in_doubt |= ranges_put(&load->image->names, name->address, name->size,
		                                   name->address, name, &name->holds) &&
		                        !name->loaded_at;
		name->holds--;
		load->image->holds--;
		origin->names_version++;
	}
}

/* Takes the records of code that is loaded or moved, as far as they are whole. */
static void jit_read_dump(struct origin *origin, struct image *image)
{
	enum { MAGIC = 0x4a695444, LOAD = 0, MOVE, OWN_CLOCK = 1, MOST_SEARCHED = 1 << 12 };
	struct jit_map *map = image->jit;
	char bytes[2048] = "";
	struct pmu__cursor record = pmu__cursor_of(bytes, sizeof bytes, false);

	(void)!pread(map->dump, bytes, 40, 0);
	record.swap = elf_peek(&record, 0, 4) != MAGIC;
	if (elf_peek(&record, 0, 4) != MAGIC) {
		image->problem = "its jit-PID.dump is empty, or of an unknown format";
		return;
	}
	bool timed = origin->monotonic && !(elf_peek(&record, 32, 8) & OWN_CLOCK);
	for (map->offset = MAX(map->offset, (off_t)elf_peek(&record, 8, 4));
	     pread(map->dump, bytes, sizeof bytes - 1, map->offset) >= 16;) {
		uint64_t kind = elf_peek(&record, 0, 4), size = elf_peek(&record, 4, 4);
		const struct name *moved = kind == MOVE ? image->last_name : NULL;

		if (size < 16 || map->offset + (off_t)size > map->size)
			break;
		map->offset += (off_t)size;
		for (int i = 0; moved && moved->address != elf_peek(&record, 32, 8); i++)
			moved = i < MOST_SEARCHED ? moved->earlier : NULL;
		if ((kind == LOAD && size > 56) || kind == MOVE)
			jit_load_add(origin, image,
			             moved          ? moved->raw
			             : kind == LOAD ? bytes + 56
			                            : "",
			             elf_peek(&record, 32 + 8 * kind, 8),
			             elf_peek(&record, 40 + 8 * kind, 8),
			             timed ? elf_peek(&record, 8, 8) : 0);
	}
}

static int by_jit_start(const void *one, const void *other)
{
	return ORDER(((const struct jit_line *)one)->start,
	             ((const struct jit_line *)other)->start);
}

static int by_jit_place(const void *one, const void *other)
{
	return ORDER(((const struct jit_line *)one)->name, ((const struct jit_line *)other)->name);
}

static void jit_name_line(struct origin *origin, struct image *image, const struct jit_line *line)
{
	ranges_put(&image->names, line->start, line->size, line->start,
	           name_new(origin, image, image->jit->text.items + line->name, line->start,
	                    line->size),
	           NULL);
}

/* Where lines overlap, the later one holds. */
static void jit_settle(struct origin *origin, struct image *image)
{
	struct jit_map *map = image->jit;
	__typeof__(map->lines) overlapping = { 0 };
	uint64_t reach = 0;
	size_t kept = 0;

	SORT(map->lines, by_jit_start);
	EACH (line, map->lines) {
		uint64_t end = line->start + MIN(line->size, ~line->start);

		if (line->start < reach || (line < LAST(map->lines) && line[1].start < end))
			*PUSH(overlapping) = *line;
		else
			map->lines.items[kept++] = *line;
		reach = MAX(reach, end);
	}
	map->lines.count = kept;
	SORT(overlapping, by_jit_place);
	EACH (line, overlapping)
		jit_name_line(origin, image, line);
	free(overlapping.items);
}

static struct range *jit_function(struct origin *origin, struct image *image, uint64_t address)
{
	const struct jit_map *map = image->jit;
	size_t low = 0,
	       high = PMU_WITH_REPORT && !range_find(image->names, address) ? map->lines.count : 0;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (map->lines.items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low && address - map->lines.items[low - 1].start < map->lines.items[low - 1].size)
		jit_name_line(origin, image, &map->lines.items[low - 1]);
	return range_find(image->names, address);
}

static void jit_read_map(struct origin *origin, struct image *image, int fd)
{
	struct jit_map *map = image->jit;
	char tail[sizeof map->tail];
	struct lines lines;
	uint64_t start, size;

	jit_tail(map, fd, tail);
	lseek(fd, memcmp(tail, map->tail, sizeof tail) == 0 ? map->offset : 0, SEEK_SET);
	lines_start(&lines, fcntl(fd, F_DUPFD_CLOEXEC, 0));
	for (const char *at; (at = lines_next(&lines));) {
		if ((!map->ended && lines.unfinished) || !read_hex(&at, &start) ||
		    !read_hex(&at, &size) || !size)
			continue;
		if (PMU_WITH_REPORT && !origin->live && map->text.count < INT32_MAX) {
			*PUSH(map->lines) =
			        (struct jit_line){ start, (uint32_t)MIN(size, UINT32_MAX),
				                   (uint32_t)map->text.count };
			APPEND(map->text, at, strlen(at) + 1);
		} else {
			struct name *name = name_new(origin, image, at, start, size);

			ranges_put(&image->names, start, size, start, name, &name->holds);
		}
	}
	if (PMU_WITH_REPORT)
		jit_settle(origin, image);
	origin->names_version++;
	map->offset = lseek(fd, 0, SEEK_CUR) - (off_t)lines.unfinished;
	jit_tail(map, fd, map->tail);
}

/* Reads what is new, and says whether there was any. A line without its newline may still be being
 * written, so it counts only once the process has ended. */
static bool jit_read(struct origin *origin, struct image *image)
{
	struct jit_map *map = image->jit;
	int fd = map->dump >= 0 ? map->dump
	                        : open_beneath(map->tmp >= 0 ? map->tmp : map->root,
	                                       brief("%s/perf-%d.map", map->tmp >= 0 ? "" : "/tmp",
	                                             map->pid),
	                                       symfs ? 0 : O_NOFOLLOW);
	struct stat status;
	bool fresh = false;

	if (fd >= 0 && fstat(fd, &status) == 0) {
		image->problem = !symfs && status.st_uid && status.st_uid != map->owner
		                         ? "its perf-PID.map belongs to another user"
		                 : modified(&status) + SECOND < map->born
		                         ? "its perf-PID.map was left by an earlier process"
		                         : NULL;
		fresh = !image->problem && (map->modified != modified(&status) ||
		                            map->size != status.st_size || map->ended);
	} else if (!map->size) {
		image->problem = errno == ELOOP ? "its perf-PID.map is a symbolic link"
		                 : errno != ENOENT
		                         ? intern(strerror(errno))
		                         : "it has no /tmp/perf-PID.map (node --perf-basic-prof; "
		                           "python -X perf; java "
		                           "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, "
		                           "or jcmd PID Compiler.perfmap)";
	}
	if (fresh) {
		map->modified = modified(&status);
		map->size = status.st_size;
		if (PMU_WITH_JITDUMP && fd == map->dump)
			jit_read_dump(origin, image);
		else
			jit_read_map(origin, image, fd);
	}
	if (fd != map->dump || map->ended)
		close(fd);
	if (map->ended) {
		close(map->tmp);
		map->tmp = map->dump = -1;
	}
	return fresh;
}

/* ==== 69. Tasks and mappings ============================================
 * Who ran what, and where, as of the record being handled. */

/* A forked child shares its parent's until one of them maps something. */
struct space {
	struct range *mappings;
	size_t users;
};

/* A root directory, and the mount namespace that its mounts go with. */
struct root {
	uint64_t device, inode, namespace;
	int fd, namespace_fd;
	size_t holds;
};

struct process {
	uint32_t pid, version;
	size_t tasks, exited_tasks;
	uint64_t born;     /* the time of its fork or exec */
	struct root *root; /* NULL unless it is known */
	uint32_t trusted;  /* the last loss of records that its mappings have been read since */
	uint32_t blanked;  /* the version in which they were hidden, as in doubt */
	struct space *space;
	struct image *jit;
};

struct task {
	uint32_t tid;
	bool exited;
	struct process *process;
	const char *comm;
};

enum mode { MODE_KERNEL = PMU__RECORD_MISC_KERNEL, MODE_USER, MODE_OTHER };

/* What a thread is doing. Recordings hold these numbers: the stack of a wait ends in one, as the address
 * of a frame in neither mode. So does running time that has no stack. */
enum activity { ACTIVITY_UNKNOWN, ACTIVITY_BLOCKED, ACTIVITY_RUNNABLE, ACTIVITY_RUNNING };

static const char *const activity_names[] = { [ACTIVITY_BLOCKED] = "[blocked]",
	                                      [ACTIVITY_RUNNABLE] = "[runnable]",
	                                      [ACTIVITY_RUNNING] = "[running]" };

/* An address, and all that has been worked out about it. */
struct place {
	uint64_t ip, offset;
	uint32_t process_version, names_version;
	struct image *image;
	const struct range *mapping;
	struct range *function;
	void *user; /* what record or report made of it */
	char *text; /* as --script prints it, in one of its forms */
	uint32_t length;
	uint8_t form;
	bool looked_up, named;
};

enum { PLACE_CACHE = 1 << 13, EXITS_KEPT = 1024, RECENT_TASKS = 64 };

struct model;

/* One way to find the function at a place. They are tried in turn. */
struct name_source {
	unsigned kinds; /* a bit for each enum image_kind that it serves; 0 ends a list */
	struct range *(*find)(struct model *model, struct place *place,
	                      const struct process *process);
};

struct model {
	const struct name_source *name_sources;
	/* NULL, or what gives a place that has its function the ones inlined there. */
	struct range *(*inliner)(struct model *model, struct place *place,
	                         const struct process *process);
	bool without_comms; /* no one will ask for them */
	VECTOR(struct series *) series;
	struct unwind_cache *unwind_cache;
	struct origin origin;
	struct dict tasks, processes, roots;
	struct process kernel, nobody;
	struct task *recent[RECENT_TASKS];
	uint32_t versions, exits[EXITS_KEPT], exit_count, exits_released;
	struct place *cache;
	VECTOR(struct image *) jits; /* whose maps may still grow */
};

static void process_forget(struct model *model, struct process *process, uint64_t time)
{
	if (process->space && !--process->space->users) {
		ranges_free(process->space->mappings);
		free(process->space);
	}
	if (process->jit)
		process->jit->holds--;
	if (process->jit && process->jit->jit)
		process->jit->jit->ended = true;
	process->space = NULL;
	process->jit = NULL;
	process->born = time;
	process->version = ++model->versions;
}

static void process_set_root(struct process *process, struct root *root)
{
	if (root)
		root->holds++;
	if (process->root)
		process->root->holds--;
	process->root = root;
}

static int process_root(const struct process *process)
{
	return process->root ? process->root->fd : 0;
}

static void process_release(struct model *model, struct process *process)
{
	process_forget(model, process, 0);
	process_set_root(process, NULL);
}

static void task_set_exited(struct task *task, bool exited)
{
	task->process->exited_tasks += (size_t)(exited - task->exited);
	task->exited = exited;
}

static void task_leave(struct model *model, struct task *task)
{
	if (!task->process)
		return;
	task_set_exited(task, false);
	if (!--task->process->tasks) {
		process_release(model, task->process);
		dict_remove(&model->processes, task->process);
	}
}

static __attribute__((noinline)) struct task *task_get(struct model *model, uint32_t pid,
                                                       uint32_t tid)
{
	struct task *task = dict_get(&model->tasks, &tid, sizeof tid, sizeof *task);

	model->recent[tid % RECENT_TASKS] = task;
	if (!task->process || (task->process->pid != pid && pid != UINT32_MAX)) {
		task_leave(model, task);
		task->process =
		        dict_get(&model->processes, &pid, sizeof pid, sizeof *task->process);
		if (!task->process->tasks++)
			process_forget(model, task->process, 0);
	}
	return task;
}

/* The same, without a call for a task that was seen lately. */
PMU__INLINE struct task *task_again(struct model *model, uint32_t pid, uint32_t tid)
{
	struct task *task = model->recent[tid % RECENT_TASKS];

	return task && task->tid == tid && task->process->pid == pid ? task
	                                                             : task_get(model, pid, tid);
}

static const char *task_comm(struct task *task)
{
	return task->comm ? task->comm
	                  : intern(task->tid ? brief(":%d", (int)task->tid) : "swapper");
}

/* `comm` may be NULL. */
static void task_set_comm(struct model *model, struct task *task, const char *comm)
{
	string_retire(&model->origin, task->comm);
	task->comm = comm ? intern(comm) : NULL;
}

/* A task can still be sampled on its way out, so it is forgotten only after many more exits. */
static void task_exit(struct model *model, struct task *task)
{
	uint32_t *oldest = &model->exits[model->exit_count++ % EXITS_KEPT];
	struct task *old = dict_get(&model->tasks, oldest, sizeof *oldest, 0);

	*oldest = task->tid;
	task_set_exited(task, true);
	if (old && old != task && old->exited) {
		task_leave(model, old);
		task_set_comm(model, old, NULL);
		model->recent[old->tid % RECENT_TASKS] = NULL;
		dict_remove(&model->tasks, old);
	}
}

static void task_fork(struct model *model, uint32_t pid, uint32_t tid, uint32_t parent_pid,
                      uint32_t parent_tid, uint64_t time)
{
	const struct task *parent = task_get(model, parent_pid, parent_tid);
	const struct process *from = parent->process;
	struct task *task = tid == parent_tid ? NULL : task_get(model, pid, tid);

	if (!task)
		return;
	task_set_comm(model, task, parent->comm);
	task_set_exited(task, false);
	if (task->process == from || pid != tid)
		return;
	process_forget(model, task->process, time);
	process_set_root(task->process, from->root);
	task->process->trusted = from->trusted;
	task->process->space = from->space;
	if (from->space)
		from->space->users++;
}

/* Holds on to a live process's root, which its short-lived children then share. */
static void process_find_root(struct model *model, struct process *process)
{
	const char *path = brief("%s/root", proc((int)process->pid));
	const char *mounts = brief("%s/ns/mnt", proc((int)process->pid));
	struct stat status, namespace = { 0 }, own = { 0 };

	if (stat(path, &status) != 0)
		return;
	stat(mounts, &namespace);
	uint64_t key[] = { status.st_dev, status.st_ino, namespace.st_ino };
	struct root *root = dict_get(&model->roots, key, sizeof key, sizeof *root);
	if (!root->fd) {
		root->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		root->namespace_fd = open(mounts, O_RDONLY | O_CLOEXEC);
	}
	if (fstat(root->fd, &own) == 0 && own.st_ino == status.st_ino)
		process_set_root(process, root);
}

static void process_map(struct model *model, struct process *process, uint64_t start, uint64_t size,
                        uint64_t offset, struct image *image)
{
	struct space *space = process->space;

	if (!space || space->users > 1) {
		/* Forks multiply mappings. The other ranges are names, at most two for each. */
		refuse_if(!model->origin.live &&
		                  ranges_alive / 2 > (1 << 20) + model->origin.names_made,
		          "the recording has more than 2,097,152 mappings at once");
		process->space = allocate(sizeof *space);
		*process->space = (struct space){ space ? ranges_copy(space->mappings) : NULL, 1 };
		if (space)
			space->users--;
		if (model->origin.live)
			process_find_root(model, process);
	}
	ranges_put(&process->space->mappings, start, size, start - offset, image,
	           image ? &image->holds : NULL);
	process->version = ++model->versions;
}

static void apply_mapping(struct model *model, const struct pmu__header *header,
                          struct pmu__cursor body, uint64_t time)
{
	struct origin *origin = &model->origin;
	uint32_t pid = pmu__u32(&body), tid = pmu__u32(&body);
	uint64_t start = pmu__u64(&body), size = pmu__u64(&body), offset = pmu__u64(&body);
	struct pmu__cursor file = pmu__part(&body, header->type == PMU__RECORD_MMAP2 ? 32 : 0);
	const char *path = pmu__string(&body), *identity = "";
	int mode = header->misc & PMU__RECORD_MISC_CPUMODE_MASK;

	if (body.failed || header->misc & PMU__RECORD_MISC_MMAP_DATA || mode > MODE_USER)
		return;
	if (mode == MODE_KERNEL && pmu__starts(path, "[kernel.kallsyms]")) {
		origin->kernel_anchor = intern(path + strlen("[kernel.kallsyms]"));
		origin->kernel_anchor_address = offset;
		return;
	}
	if (mode == MODE_KERNEL) {
		if (*path == '[' || find_text(path, ".ko"))
			process_map(model, &model->kernel, start, size, start,
			            image_get(origin, IMAGE_KERNEL, path, "module"));
		return;
	}
	if (header->misc & PMU__RECORD_MISC_MMAP_BUILD_ID) {
		identity = build_id_text(pmu__slice(file, 4, (uint8_t)elf_peek(&file, 0, 1)));
	} else if (pmu__take(&file, 8)) {
		uint64_t inode = pmu__u64(&file), generation = pmu__u64(&file);

		identity = inode ? brief("inode %" PRIu64 " %" PRIu64, inode, generation) : "";
	}
	enum image_kind kind = equal(path, "[vdso]") ? IMAGE_VDSO
	                       : !*path || pmu__word_index("//anon /dev/zero* /anon_hugepage* "
	                                                   "/SYSV* /memfd:* [heap] [stack* [anon*",
	                                                   path) >= 0
	                               ? IMAGE_JIT
	                       : *path == '/' ? IMAGE_FILE
	                                      : IMAGE_NONE;
	/* A memfd may hold a whole program. */
	if (kind == IMAGE_JIT && path[1] == 'm' && header->misc & PMU__RECORD_MISC_MMAP_BUILD_ID)
		kind = IMAGE_FILE;
	if (kind == IMAGE_VDSO)
		identity = start >> 32 ? "64" : "32";
	struct image *image = kind == IMAGE_JIT ? NULL : image_get(origin, kind, path, identity);
	if (image && kind == IMAGE_FILE && image->problem && origin->live)
		image->loaded = false; /* it may be back */
	if (image && !image->mapped_at && origin->boot && time)
		image->mapped_at = origin->boot + time;
	struct task *task = task_get(model, pid, tid);

	task_set_exited(task, false); /* a set-id exec is reported as an exit */
	process_map(model, task->process, start, size, kind == IMAGE_FILE ? offset : 0, image);
}

/* Takes in a record that is not a sample. `body` has lost its trailer. */
static void tasks_apply(struct model *model, const struct pmu__header *header,
                        struct pmu__cursor body, uint64_t time)
{
	enum { FORK_OF_OLD_TASK = 1 << 13 }; /* perf made it up, and the mappings follow */

	if (header->type == PMU__RECORD_MMAP || header->type == PMU__RECORD_MMAP2)
		apply_mapping(model, header, body, time);
	uint32_t pid = pmu__u32(&body), second = pmu__u32(&body);
	if (header->type == PMU__RECORD_COMM) {
		struct task *task = task_get(model, pid, second);

		if (!model->without_comms)
			task_set_comm(model, task, brief("%.64s", pmu__string(&body)));
		task_set_exited(task, false);
		if (header->misc & PMU__RECORD_MISC_COMM_EXEC)
			process_forget(model, task->process, time);
	}
	uint32_t tid = pmu__u32(&body), parent = pmu__u32(&body);
	if (header->type == PMU__RECORD_FORK && !body.failed && !(header->misc & FORK_OF_OLD_TASK))
		task_fork(model, pid, tid, second, parent, time);
	if (header->type == PMU__RECORD_EXIT && !body.failed)
		task_exit(model, task_get(model, pid, tid));
}

/* A mapped file whose path matches, or NULL. */
static const char *mapped_file(const struct range *mappings, const char *pattern)
{
	const char *path = NULL;

	for (; mappings && !path; mappings = mappings->sides[1]) {
		const struct image *image = mappings->value;

		path = image && pmu__match(pattern, image->path)
		               ? image->path
		               : mapped_file(mappings->sides[0], pattern);
	}
	return path;
}

/* Without this flag, a JVM's frame pointers skip its compiled methods, and nothing in a stack shows it. */
static bool jvm_keeps_frames(const struct origin *origin, int pid)
{
	const char *flag = "-XX:+PreserveFramePointer";
	bool found = origin->command && find_text(origin->command, flag);

	for (int file = 0; file < 2 && origin->live; file++) {
		size_t size;
		char *words =
		        file_text(brief(file ? "%s/environ" : "%s/cmdline", proc(pid)), &size);

		for (const char *word = words; word < words + size; word = after(word))
			found = found || find_text(word, flag);
		free(words);
	}
	return found;
}

static struct image *process_jit(struct origin *origin, struct process *process)
{
	int pid = (int)process->pid;

	if (process->jit)
		return process->jit;
	process->jit = image_get(origin, IMAGE_JIT, brief("/tmp/perf-%d.map", pid),
	                         brief("pid %d %" PRIu64, pid, process->born));
	process->jit->holds++;
	process->jit->unframed = mapped_file(process->space->mappings, "*/libjvm.so") &&
	                         !jvm_keeps_frames(origin, pid);
	return process->jit;
}

static void place_name_activity(struct origin *origin, struct place *place, enum activity activity)
{
	struct image *image = activity == ACTIVITY_RUNNING
	                              ? image_get(origin, IMAGE_NONE, "[running]", "")
	                              : image_get(origin, IMAGE_WAIT, "[waiting]", "");

	if (!range_find(image->names, activity))
		name_put(origin, &image->names, activity,
		         name_new(origin, image, activity_names[activity], activity, 1), activity);
	place->image = image;
	place->function = range_find(image->names, activity);
	place->looked_up = true;
}

static void place_fill(struct model *model, struct place *place, struct process *process,
                       uint64_t ip)
{
	struct origin *origin = &model->origin;
	const struct range *mapping =
	        process->space ? range_find(process->space->mappings, ip) : NULL;
	/* Skid can give a user's address the kernel's mode. */
	bool in_kernel = process == &model->kernel && ip >= origin->kernel_anchor_address / 2;

	free(place->text);
	*place = (struct place){ .ip = ip,
		                 .offset = mapping && mapping->value ? ip - mapping->base : ip,
		                 .process_version = process->version,
		                 .names_version = origin->names_version,
		                 .mapping = mapping };
	place->image = mapping ? (mapping->value ? mapping->value : process_jit(origin, process))
	               : in_kernel ? kernel_image(origin)
	                           : image_get(origin, IMAGE_NONE, "[unknown]", "");
	if ((PMU_WITH_WAITS || PMU_WITH_REPORT) && process == &model->nobody &&
	    ip >= ACTIVITY_BLOCKED && ip <= ACTIVITY_RUNNING)
		place_name_activity(origin, place, (enum activity)ip);
}

/* The result lasts until the next call. */
PMU__INLINE struct place *locate(struct model *model, struct process *process, uint64_t ip,
                                 enum mode mode)
{
	process = mode == MODE_USER     ? process
	          : mode == MODE_KERNEL ? &model->kernel
	                                : &model->nobody;
	struct place *place =
	        &model->cache[(uint32_t)((ip + process->version) * 0x9e3779b97f4a7c15 >> 40) %
	                      PLACE_CACHE];

	if (RARELY(place->ip != ip || place->process_version != process->version ||
	           place->names_version != model->origin.names_version))
		place_fill(model, place, process, ip);
	return place;
}

static void place_load(struct origin *origin, const struct place *place,
                       const struct process *process)
{
	image_load(origin, place->image,
	           &(struct vantage){ process_root(process), (int)process->pid, place->mapping });
}

/* ==== 70. Name sources ==================================================
 * Where the function at a place is looked for. Whoever starts a model gives it a list of these. */

/* A map that is older than `born`, a time of day, is not used. */
static void jit_start(struct model *model, struct image *image, const struct process *process,
                      uint64_t born)
{
	struct origin *origin = &model->origin;
	int pid = (int)process->pid;
	struct jit_map *map = image->jit = allocate(sizeof *map);
	bool here = !symfs && is_this_machine(origin, false); /* the process may still be there */
	const char *last = here ? strrchr(task_status(pid, "NSpid:"), '\t') : NULL;
	const char *users = origin->live || last ? strchr(task_status(pid, "Uid:"), '\t')
	                                         : NULL; /* the effective one */
	const char *dump =
	        PMU_WITH_JITDUMP ? mapped_file(process->space->mappings, "*/jit-*.dump") : NULL;

	map->root = process->root ? process->root->fd
	            : last        ? open(brief("%s/root", proc(pid)), O_PATH | O_CLOEXEC)
	                          : own_root(origin);
	map->dump = dump ? open_beneath(map->root, dump, 0) : -1;
	map->is_dump = map->dump >= 0;
	map->tmp = origin->live
	                   ? openat(map->root, "tmp", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
	                   : -1;
	map->pid = last ? (int)number_or(last + 1, 0) : pid;
	map->owner = users ? (uid_t)number_or(users + 1, 0) : origin->owner;
	map->born = born;
	map->ended = !origin->live;
	if (symfs || !origin->host || is_this_machine(origin, false))
		jit_read(origin, image);
	else
		image->problem =
		        "its perf-PID.map is on another machine; copy it to tmp/ under --symfs";
	if (origin->live)
		(*PUSH(model->jits) = image)->holds++;
}

static struct range *name_from_kallsyms(struct model *model, struct place *place,
                                        const struct process *process)
{
	(void)process;
	return kernel_function(&model->origin, place->ip);
}

static struct range *name_from_jit_map(struct model *model, struct place *place,
                                       const struct process *process)
{
	if (!place->image->jit)
		jit_start(model, place->image, process,
		          model->origin.boot && process->born ? model->origin.boot + process->born
		                                              : 0);
	if (PMU_WITH_JITDUMP)
		jit_catch_up(&model->origin);
	return jit_function(&model->origin, place->image, place->offset);
}

static struct range *name_from_symbols(struct model *model, struct place *place,
                                       const struct process *process)
{
	place_load(&model->origin, place, process);
	return file_function(&model->origin, place->image, place->offset);
}

/* For samples that come with no names. */
static const struct name_source machine_name_sources[] = {
	{ 1 << IMAGE_KERNEL, name_from_kallsyms },
	{ 1 << IMAGE_JIT, name_from_jit_map },
	{ 1 << IMAGE_FILE | 1 << IMAGE_VDSO, name_from_symbols },
	{ 0 },
};

/* The function at a place, or NULL. */
static struct range *place_function(struct model *model, struct place *place,
                                    const struct process *process)
{
	for (const struct name_source *source = model->name_sources;
	     source->kinds && !place->looked_up && !place->function; source++)
		if (source->kinds >> place->image->kind & 1)
			place->function = source->find(model, place, process);
	if (PMU_WITH_BINUTILS && model->inliner && place->function && !place->looked_up)
		place->function = model->inliner(model, place, process);
	place->looked_up = true;
	return place->function;
}

/* The address that the file's symbols give a place, once its function has been looked for. */
static uint64_t place_address(const struct place *place)
{
	const struct name *name = place->function ? place->function->value : NULL;
	uint64_t address = place->offset;

	while (name && name->outer)
		name = name->outer;
	if (name)
		return name->address - place->function->base +
		       (place->image->kind == IMAGE_KERNEL ? place->ip : place->offset);
	elf_address(&place->image->binary.elf, place->offset, &address);
	return address;
}

/* Brings the names of JIT code up to the time of the sample at hand. */
static inline void model_advance(struct model *model, uint64_t time)
{
	model->origin.time = time;
	if (PMU_WITH_JITDUMP && model->origin.loads_due.count)
		jit_catch_up(&model->origin);
}

/* The model starts as zeros. */
static void model_start(struct model *model)
{
	model->name_sources = machine_name_sources;
	model->cache = allocate(PLACE_CACHE * sizeof *model->cache);
	model->kernel.version = ++model->versions;
	model->origin.names_version = 1;
	model->origin.owner = geteuid();
}

/* ==== 71. Letting go ====================================================
 * What no live process needs is given up, so that a long recording neither grows in memory nor keeps
 * deleted files on the target's disk. */

/* Forgets the mappings of processes whose last thread has exited, up to that count of exits. */
static void processes_release(struct model *model, uint32_t until)
{
	for (; model->exits_released != until; model->exits_released++) {
		const uint32_t *tid = &model->exits[model->exits_released % EXITS_KEPT];
		const struct task *task = dict_get(&model->tasks, tid, sizeof *tid, 0);

		if (task && task->process->exited_tasks == task->process->tasks)
			process_release(model, task->process);
	}
}

static void roots_release(struct model *model)
{
	pointers roots = dict_entries(&model->roots);

	EACH (item, roots) {
		struct root *root = *item;

		if (root->holds)
			continue;
		close(root->fd);
		close(root->namespace_fd);
		dict_remove(&model->roots, root);
	}
	free(roots.items);
}

/* No record tells of an munmap, so a process is asked whether it still has a deleted file. */
static bool image_is_unmapped(const struct image *image)
{
	struct stat unused;

	return access(brief("%s/map_files", proc(image->pid)), F_OK) == 0 &&
	       lstat(brief("%s/map_files/%" PRIx64 "-%" PRIx64, proc(image->pid), image->start,
	                   image->end),
	             &unused) != 0 &&
	       errno == ENOENT;
}

/* A script runs the same programs again and again, so some that are idle stay for a while. Those in
 * use are looked at only if `thorough`. */
static void images_release(struct origin *origin, bool thorough)
{
	enum { MOST_IDLE = 64 };
	pointers images = dict_entries(&origin->images);
	uint64_t time = now();
	size_t idle = 0;

	EACH (item, images) {
		struct image *image = *item;
		struct stat status = { .st_nlink = 1 };

		if (image->holds || !image->held_at)
			image->held_at = time;
		if ((image->kind != IMAGE_FILE && image->kind != IMAGE_JIT) ||
		    (image->holds && !thorough))
			continue;
		bool usable = image_is_intact(image, &status) && image->fd && status.st_nlink;
		if (!image->holds &&
		    (!usable || ++idle > MOST_IDLE || time > image->held_at + 2 * SECOND))
			image_drop(origin, image);
		else if (!status.st_nlink && image->holds == 1 && image_is_unmapped(image))
			image_unload(image);
	}
	free(images.items);
}

/* ==== 72. Call chains ===================================================
 * One sample's chain as the kernel lays it out, with the user part unwound if there is a stack copy.
 * One that could not be finished ends in its enum stack_end, where no code can be. */

enum { CHAIN_LIMIT = 2 * STACK_LIMIT, KERNEL_CHAIN_LIMIT = 127 };

/* Marks the frame of an enum activity. To perf it is PERF_CONTEXT_HV. */
#define CONTEXT_ACTIVITY ((uint64_t)-32)

/* The kernel copies only as much stack as there is, but takes the whole size in the ring. The most
 * is just short of what would make it shorten some copies. */
enum { MOST_STACK_COPY = 63488, LEAST_STACK_COPY = 24576, LEAF_STACK_COPY = 256 };

struct chain {
	size_t count;
	enum stack_end end;
	uint64_t copy_end;
	uint64_t items[CHAIN_LIMIT + 3];
};

struct process_view {
	struct address_space space;
	struct model *model;
	struct process *process;
};

static size_t read_process(const struct address_space *space, void *to, uint64_t address,
                           size_t size)
{
	return task_read_memory((int)((const struct process_view *)space)->process->pid, to,
	                        address, size);
}

static bool find_code(const struct address_space *space, uint64_t address, struct code *code)
{
	struct model *model = ((const struct process_view *)space)->model;
	struct process *process = ((const struct process_view *)space)->process;
	const struct place *place = locate(model, process, address, MODE_USER);
	struct image *image = place->image;

	if (!place->mapping)
		return false;
	place_load(&model->origin, place, process);
	*code = (struct code){
		NULL, address, image->path, false, image->kind == IMAGE_JIT, image->unframed
	};
	if (code->jit ? model->origin.live
	              : elf_address(&image->binary.elf, place->offset, &code->address))
		code->binary = &image->binary;
	code->missing = !code->binary && (image->kind == IMAGE_FILE || image->kind == IMAGE_VDSO);
	return true;
}

/* Unwinds a thread's user stack, and adds it to a chain. */
static void chain_unwind(struct model *model, struct chain *chain, const struct snapshot *snapshot,
                         struct process *process)
{
	enum { SVE_GET_VL = 51 }; /* PR_SVE_GET_VL */
	struct process_view view = { { find_code, read_process }, model, process };
	struct stack stack;

	NEED(UNWIND, "the unwinder, which this recording needs");
	if (!model->unwind_cache) {
		/* A clock cannot sample SVE's length, but a program starts with the same as pmu. */
		int bytes = model->origin.live ? prctl(SVE_GET_VL, 0L, 0L, 0L, 0L) : 0;

		model->unwind_cache = allocate(sizeof *model->unwind_cache);
		model->unwind_cache->vector_length = (uint16_t)MAX(bytes, 0) / 8U;
	}
	unwind(model->unwind_cache, snapshot, &view.space, &stack);
	chain->items[chain->count++] = PMU__CONTEXT_USER;
	memcpy(chain->items + chain->count, stack.frames, stack.count * sizeof *stack.frames);
	chain->count += stack.count;
	chain->end = stack.end;
	chain->copy_end = stack.copy_end;
}

/* Takes a sample's chain. If the sample has registers, the user part is unwound from those. */
HOT static void chain_build(struct model *model, struct chain *chain,
                            const struct architecture *architecture, uint64_t registers,
                            const struct pmu__sample *sample, bool by_kernel,
                            struct process *process)
{
	bool unwinds = architecture && sample->abi;
	size_t count = MIN(pmu__left(&sample->chain) / 8, unwinds ? STACK_LIMIT : CHAIN_LIMIT);
	struct snapshot snapshot;

	for (size_t i = 0; i < count; i++)
		chain->items[i] = key_word(sample->chain.at, 8 * i);
	for (size_t i = 0; sample->chain.swap && i < count; i++)
		chain->items[i] = __builtin_bswap64(chain->items[i]);
	for (size_t i = 0; unwinds && i < count; i++)
		if (chain->items[i] == PMU__CONTEXT_USER)
			count = i;
	chain->count = count;
	chain->end = count == CHAIN_LIMIT ? STACK_TOO_DEEP : STACK_COMPLETE;
	if (!unwinds)
		return;
	snapshot_of_sample(&snapshot, architecture, registers, sample);
	snapshot.by_kernel = by_kernel;
	chain_unwind(model, chain, &snapshot, process);
}

struct step {
	size_t next;
	uint64_t address;
	enum mode mode;
	bool is_return, exact_next; /* a return address belongs to the call before it */
};

/* Steps outwards through a chain. Start with the sample's own mode, and exact_next. */
PMU__INLINE bool chain_step(const struct chain *chain, struct step *step)
{
	while (step->next < chain->count) {
		uint64_t item = chain->items[step->next++];

		if (!RARELY(item >= PMU__CONTEXT_MAX)) {
			step->address = item;
			step->is_return = !step->exact_next;
			step->exact_next = false;
			return true;
		}
		step->mode = item == PMU__CONTEXT_KERNEL ? MODE_KERNEL
		             : item == PMU__CONTEXT_USER ? MODE_USER
		                                         : MODE_OTHER;
		step->exact_next = true;
	}
	return false;
}

PMU__INLINE enum mode mode_of(const struct pmu__header *header)
{
	int mode = header->misc & PMU__RECORD_MISC_CPUMODE_MASK;

	return mode == MODE_KERNEL || mode == MODE_USER ? (enum mode)mode : MODE_OTHER;
}

/* How the stacks of some samples end. */
struct stack_tally {
	uint64_t samples, whole;
	uint64_t weight, weights[STACK_ENDS];
};

static inline void stack_tally_add(struct stack_tally *tally, const struct chain *chain,
                                   uint64_t weight)
{
	if (chain->count == 2 && *chain->items == CONTEXT_ACTIVITY && chain->end == STACK_COMPLETE)
		return; /* only [running] or [runnable], which is no stack at all */
	tally->samples++;
	tally->whole += chain->end == STACK_COMPLETE;
	tally->weight += weight;
	tally->weights[chain->end] += weight;
}

/* Why stacks were cut, and the fix. */
static const char *stack_end_text(enum stack_end end, uint32_t stack_copy)
{
	static const char *const texts[STACK_ENDS] = {
		[STACK_COPY_ENDED] = "passed the stack copy; only frame pointers lead further, so "
		                     "build with -fno-omit-frame-pointer",
		[STACK_NO_RULE] = "met code without unwind tables; build with -funwind-tables or "
		                  "-fno-omit-frame-pointer",
		[STACK_NO_FILE] = "met a file that could not be read",
		[STACK_TOO_DEEP] = "passed the limit on depth",
		[STACK_NOT_COPIED] = "met a page of stack that the kernel could not copy, as it "
		                     "was untouched or swapped out",
		[STACK_ELSEWHERE] = "went on in another stack (sigaltstack, cgo); only frame "
		                    "pointers lead there",
		[STACK_GONE] = "had no user stack just then, as in exec and exit",
		[STACK_IN_JIT] = "met JIT code without frame pointers; run Java with "
		                 "-XX:+PreserveFramePointer",
		[STACK_ASLEEP] = "needed a register of a sleeping thread; --stop-threads gets it, "
		                 "in the calls that restart",
		[STACK_LOST] = "were not caught, as threads switched too fast",
	};

	if (end == STACK_COPY_ENDED && stack_copy < MOST_STACK_COPY)
		return "passed the stack copy; raise it with --call-graph dwarf,65528";
	return texts[end];
}

static double stacks_whole_percent(const struct stack_tally *tally)
{
	return percent(tally->weights[STACK_COMPLETE], tally->weight);
}

/* The share of whole stacks, and the reasons for the rest; each with its fix, from 1% on. */
static const char *stacks_text(const struct stack_tally *tally, uint32_t stack_copy)
{
	const char *text = brief("%.1f%% of stacks whole", stacks_whole_percent(tally));

	for (enum stack_end end = STACK_COPY_ENDED; end < STACK_ENDS; end++) {
		const char *reason = stack_end_text(end, stack_copy);
		double share = percent(tally->weights[end], tally->weight);

		if (tally->weights[end])
			text = brief("%s; %.1f%% %.*s", text, share,
			             (int)strcspn(reason, share < 1 ? ";" : ""), reason);
	}
	return text;
}

/* Why chains that the kernel took from the frame pointers are cut short. */
static const char *pointer_stacks_text(const struct stack_tally *tally)
{
	const char *why = "in code whose frame pointers cannot be followed; use -g";

	if (tally->weights[STACK_TOO_DEEP] > tally->weight / 20)
		why = "at the limit in kernel.perf_event_max_stack; use -g";
	else if (tally->weights[STACK_IN_JIT])
		why = "in Java; run it with -XX:+PreserveFramePointer";
	return brief("%.1f%% of stacks are cut short, %s", 100 - stacks_whole_percent(tally), why);
}

/* ==== 73. Accounts ======================================================
 * What the samples of each event add up to, and where the rest of its count went. */

/* Where an event's total went, in its own unit. */
enum share {
	SHARE_KEPT,
	SHARE_LOST,
	SHARE_THROTTLED,
	SHARE_MULTIPLEXED,
	SHARE_EXCLUDED,
	SHARE_REMAINDER,
	SHARE_UNEXPLAINED,
	SHARES
};

/* An OWN_ACCOUNTS record holds these numbers, in this order. */
struct accounts {
	uint64_t event, complete, counted, lost, throttles, throttled_time;
	uint64_t shares[SHARES];
};

static uint64_t accounts_total(const struct accounts *accounts)
{
	uint64_t total = 0;

	EACH_OF (share, accounts->shares)
		total += *share;
	return total;
}

/* The coverage of samples that weigh that much. Beyond the count, the total holds estimates. */
static const char *coverage_text(const struct accounts *accounts, uint64_t sampled)
{
	uint64_t total = accounts_total(accounts);

	return !total ? "nothing counted"
	              : brief("%s%.1f%% coverage", total != accounts->counted ? "~" : "",
	                      percent(sampled, total));
}

enum { FEWEST_SAMPLES = 10 };

/* "" unless the samples are only a choice among the events, and too few. */
static const char *scarcity_text(const struct pmu__attr *attr, uint64_t samples)
{
	return samples < FEWEST_SAMPLES && attr->sample_period != 1 ? "; too few for a profile"
	                                                            : "";
}

/* The samples of one event. */
struct series {
	const char *name;
	const char *format; /* of a tracepoint's fields, as tracefs gives it; or NULL */
	size_t index;
	struct pmu__attr attr;
	uint64_t time_offset; /* in a sample */
	bool is_wait;         /* each sample stands for the time that ends with it */
	uint32_t stack_copy;  /* the size from which its stacks were unwound; 0 if they were not */

	/* How whole it is. A file that is not pmu's has no accounts, but only its own records of loss. */
	bool has_accounts, is_complete;
	struct accounts accounts;
	uint64_t lost, lost_samples, throttles;

	/* Of the samples that a profile has taken. */
	struct series_sums {
		uint64_t samples, period, named, named_period;
		double squares; /* of the periods */
		struct stack_tally stacks;
	} taken;
	unsigned column; /* in a table */
};

static bool is_clock_attr(const struct pmu__attr *attr)
{
	return attr->type == PMU__TYPE_SOFTWARE && attr->config <= PMU__COUNT_SW_TASK_CLOCK;
}

static struct series *series_new(struct model *model, const struct pmu__attr *attr,
                                 const char *name)
{
	struct series *series = allocate(sizeof *series);

	*series = (struct series){ .attr = *attr, .name = name, .index = model->series.count };
	return *PUSH(model->series) = series;
}

/* Judges how an event's stacks end, by their weight. Samples that had no user stack are no fault. */
static void stacks_judge(const struct series *series, const struct stack_tally *tally,
                         findings *found)
{
	uint64_t cut = tally->weight - tally->weights[STACK_COMPLETE] - tally->weights[STACK_GONE];
	struct ledger ledger = { .subject = series->name,
		                 .period = series->is_wait
		                                   ? MILLISECOND
		                                   : tally->weight / MAX(tally->samples, 1) };
	const char *text = series->stack_copy
	                           ? brief("only %s", stacks_text(tally, series->stack_copy))
	                           : pointer_stacks_text(tally);

	ledger_add(&ledger, RULE_STACKS_CUT, cut, tally->weight, text);
	ledger_judge(&ledger, found);
}

/* What views are made from: a model, and what is known against it. */
struct dataset {
	struct model model;
	const char *path; /* NULL if it is live */
	findings findings;
	struct dict thread_totals; /* from record -s */
};

static void dataset_note(struct dataset *data, enum rule_number rule, const char *cause)
{
	findings_add(&data->findings, finding_of(rule, cause));
}

/* One sample, with what the model knows of it. */
struct sighting {
	struct series *series;
	const struct pmu__sample *sample;
	struct task *task;
	const struct chain *chain; /* NULL if it has none, or none is wanted */
	enum mode mode;
	uint16_t misc; /* of its record */
};

/* ==== 74. The profile ===================================================
 * One tree of interned frames, which every view walks. It grows with distinct stacks, not samples. */

enum key {
	KEY_COMM,
	KEY_PID,
	KEY_TID,
	KEY_CPU,
	KEY_DADDR,
	KEY_DSO,
	KEY_SYM,
	KEY_ADDR,
	KEY_SRCLINE,
	KEYS
};

/* What makes two frames one. */
enum grain {
	GRAIN_FUNCTION,     /* the same function of the same file */
	GRAIN_NAME_IN_FILE, /* the same name there, so that two builds can be compared */
	GRAIN_NAME,
};

/* Which samples a profile takes, and what it tells apart. */
struct profile_wanted {
	const char *event, *comms, *dsos, *symbols, *pids, *tids, *cpus;
	uint64_t from, until;
	bool from_start; /* those count from the first sample */
	enum key keys[KEYS];
	size_t key_count;
	unsigned key_set;
	enum grain grain;
	bool stacks, from_leaf;
	bool hidden_leaves; /* a sample counts for its callers, though its own function is hidden */
};

/* What a view does not tell apart is left as zeros, and so merges. */
struct frame {
	uint64_t start, address; /* the file's own addresses of the function and the instruction */
	const char *sym, *dso;
	struct image *image;
	struct frame *outer; /* NULL, or the next that the same address gives */
	enum image_kind kind;
	uint32_t hidden; /* by --dsos or --symbols */

	uint64_t size;
	const char *line;
	struct node *node; /* the last one taken, in a profile without stacks */
};

/* What the samples under one root share. */
struct context {
	struct series *series;
	const char *comm;
	uint64_t address;
	uint32_t pid, tid, cpu, unused; /* a key has no padding */

	const char *owner; /* the latest name of that thread or process */
};

struct node {
	struct node *parent;
	const void *what; /* a root's context; else a frame */

	uint64_t period, samples;
	struct node *child;
	struct row *row;

	/* Only in a profile with stacks */
	uint64_t total, total_samples;
	uint64_t waiting; /* of the total */
	struct node *sibling;
};

struct profile {
	struct profile_wanted wanted;
	bool filtered;       /* by anything but files and functions */
	struct model *model; /* of the samples that are coming */
	struct dict frames, contexts, nodes;
	VECTOR(struct node *) in_order; /* parents first */
	struct node *last_root;
	struct dict stacks; /* from a stack that was seen lately to its node */
	size_t stack_bytes;
};

static inline bool has_key(const struct profile *profile, enum key key)
{
	return profile->wanted.key_set >> key & 1;
}

static bool is_listed(const char *list, const char *name)
{
	size_t length = list ? strlen(name) : 0;

	for (const char *at = list; at; at = strchr(at, ',')) {
		at += strspn(at, ", ");
		if (strncmp(at, name, length) == 0 &&
		    strchr(",", at[length + strspn(at + length, " ")]))
			return true;
	}
	return !list;
}

/* A function goes by any of the names that its file has for it. */
static bool is_function_listed(const char *list, const struct name *name, struct image *image)
{
	uint64_t thumb_bit = image->binary.elf.machine == ELF_ARM;
	struct function function;
	struct symbol symbol;

	if (image->binary.elf.file.at && !image->chosen.items) {
		symbol_around(&image->binary, 0, &function);
		for (size_t i = 0; symbol_at(&image->binary.named, i, &symbol); i++) {
			char *bare = name_bare(symbol.name);

			if (*bare && is_listed(list, bare) && symbol.section)
				elf_span_add(&image->chosen, symbol.value & ~thumb_bit, 1, 0);
			free(bare);
		}
		PUSH(image->chosen);
		elf_spans_sort(&image->chosen);
	}
	return (*name->raw && is_listed(list, name->raw)) ||
	       is_listed(list, brief("%s (0x%" PRIx64 ")", name->shown, name->address)) ||
	       elf_span_around(&image->chosen, name->address);
}

static struct frame *frame_get(struct profile *profile, struct frame key)
{
	return dict_get(&profile->frames, &key, offsetof(struct frame, hidden) + sizeof key.hidden,
	                sizeof key);
}

/* The innermost of the frames that a name and those around it give. */
static struct frame *frame_named(struct profile *profile, struct name *name, struct image *image,
                                 struct frame key)
{
	enum grain grain = profile->wanted.grain;

	key.outer = name && name->outer ? frame_named(profile, name->outer, image, key) : NULL;
	key.sym = name ? name_shown(name, image) : intern("[unknown]");
	key.start = name && grain == GRAIN_FUNCTION ? name->address : 0;
	if (grain == GRAIN_NAME)
		key.dso = intern("");
	else if (grain == GRAIN_NAME_IN_FILE && image->kind == IMAGE_JIT)
		key.dso = intern("[JIT]"); /* pids differ between runs */
	else                               /* it may outlast the image */
		key.dso = string_retire(&profile->model->origin, intern(image->name));
	if (grain == GRAIN_NAME && !name && image->kind != IMAGE_NONE)
		key.sym = intern(*image->name == '[' ? image->name : brief("[%s]", image->name));
	key.hidden = !(is_listed(profile->wanted.symbols, key.sym) ||
	               (name && is_function_listed(profile->wanted.symbols, name, image))) ||
	             !(is_listed(profile->wanted.dsos, image->name) ||
	               is_listed(profile->wanted.dsos, image->path));
	struct frame *frame = frame_get(profile, key);
	frame->size = name ? name->size : 0;
	return frame;
}

static struct frame *frame_of(struct profile *profile, struct place *place,
                              const struct process *process)
{
	const struct range *function = place_function(profile->model, place, process);
	struct name *name = function ? function->value : NULL;
	struct image *image = place->image;
	struct frame key = { .kind = image->kind };

	if (!name)
		(image->kind == IMAGE_KERNEL ? kernel_image(&profile->model->origin) : image)
		        ->missed = true;
	bool by_address = has_key(profile, KEY_ADDR) || has_key(profile, KEY_SRCLINE);
	if (by_address || profile->wanted.symbols)
		place_load(&profile->model->origin, place, process);
	if (by_address) {
		key.image = image;
		key.address = place_address(place);
	}
	place->named = name && *name->raw;
	return place->user = frame_named(profile, name, image, key);
}

PMU__INLINE struct node *node_get(struct profile *profile, struct node *parent, const void *what)
{
	if (parent && parent->child && parent->child->what == what) /* the last one taken */
		return parent->child;
	const void *key[] = { parent, what };
	size_t known = profile->nodes.count;
	struct node *node =
	        dict_get(&profile->nodes, key, sizeof key,
	                 profile->wanted.stacks ? sizeof *node : offsetof(struct node, total));

	if (profile->nodes.count > known)
		*PUSH(profile->in_order) = node;
	if (parent)
		parent->child = node;
	return node;
}

static const struct context *node_context(const struct node *node)
{
	while (node->parent)
		node = node->parent;
	return node->what;
}

/* Time, CPUs and the event choose what the shares are of. */
static bool is_chosen(const struct profile *profile, const struct sighting *seen)
{
	const struct profile_wanted *wanted = &profile->wanted;
	uint64_t time = seen->sample->time;

	time -= wanted->from_start ? MIN(profile->model->origin.first_time, time) : 0;
	return time >= wanted->from && time <= wanted->until &&
	       (!wanted->cpus || pmu__listed(wanted->cpus, 10, seen->sample->cpu)) &&
	       (!wanted->event || pmu__match(wanted->event, seen->series->name));
}

/* The other filters only hide. */
static bool is_task_shown(const struct profile_wanted *wanted, const struct sighting *seen)
{
	return (!wanted->comms || is_listed(wanted->comms, task_comm(seen->task))) &&
	       (!wanted->pids || pmu__listed(wanted->pids, 10, seen->sample->pid)) &&
	       (!wanted->tids || pmu__listed(wanted->tids, 10, seen->sample->tid));
}

static __attribute__((noinline)) void image_add_unnamed(struct origin *origin, struct image *image,
                                                        const struct sighting *seen)
{
	if (image->kind == IMAGE_KERNEL)
		image = kernel_image(origin);
	while (image->unnamed.count <= seen->series->index)
		PUSH(image->unnamed);
	image->unnamed.items[seen->series->index] += seen->sample->period;
}

/* Adds a sample to its event's totals, and returns its frame if it passes the filters. */
PMU__INLINE struct frame *profile_admit(struct profile *profile, const struct sighting *seen)
{
	const struct pmu__sample *sample = seen->sample;
	struct series *series = seen->series;

	if (RARELY(profile->filtered) && !is_chosen(profile, seen))
		return NULL;
	struct place *place = locate(profile->model, seen->task->process, sample->ip, seen->mode);
	struct frame *frame =
	        place->user ? place->user : frame_of(profile, place, seen->task->process);
	series->taken.samples++;
	series->taken.period += sample->period;
	series->taken.squares += (double)sample->period * (double)sample->period;
	if (place->named) {
		series->taken.named++;
		series->taken.named_period += sample->period;
	} else {
		image_add_unnamed(&profile->model->origin, place->image, seen);
	}
	if (seen->chain)
		stack_tally_add(&series->taken.stacks, seen->chain, sample->period);
	if (RARELY(profile->filtered) && !is_task_shown(&profile->wanted, seen))
		return NULL;
	return profile->wanted.hidden_leaves || !frame->hidden ? frame : NULL;
}

static struct node *root_of(struct profile *profile, const struct sighting *seen)
{
	const struct pmu__sample *sample = seen->sample;
	struct context key = { seen->series,
		               has_key(profile, KEY_COMM) ? task_comm(seen->task) : NULL,
		               has_key(profile, KEY_DADDR) ? sample->address : 0,
		               has_key(profile, KEY_PID) ? sample->pid : 0,
		               has_key(profile, KEY_TID) ? sample->tid : 0,
		               has_key(profile, KEY_CPU) ? sample->cpu : 0,
		               0,
		               NULL };
	struct context *context =
	        dict_get(&profile->contexts, &key,
	                 offsetof(struct context, unused) + sizeof key.unused, sizeof key);
	struct task *first =
	        has_key(profile, KEY_PID) && !has_key(profile, KEY_TID)
	                ? dict_get(&profile->model->tasks, &sample->pid, sizeof sample->pid, 0)
	                : NULL;

	context->owner = task_comm(first && first->comm ? first : seen->task);
	return profile->last_root = node_get(profile, NULL, context);
}

/* The same, without a search where only the event and the command tell roots apart. */
PMU__INLINE struct node *root_again(struct profile *profile, const struct sighting *seen)
{
	const unsigned by_sample = 1 << KEY_PID | 1 << KEY_TID | 1 << KEY_CPU | 1 << KEY_DADDR;
	const struct context *last = profile->last_root ? profile->last_root->what : NULL;

	if (last && last->series == seen->series && !(profile->wanted.key_set & by_sample) &&
	    (!last->comm || last->comm == seen->task->comm))
		return profile->last_root;
	return root_of(profile, seen);
}

/* Finds or adds the node of a stack whose innermost frame is known. */
HOT static struct node *stack_node(struct profile *profile, struct node *node, struct frame *frame,
                                   const struct sighting *seen)
{
	struct frame *frames[CHAIN_LIMIT + 4];
	struct process *process = seen->task->process;
	struct step step = { .mode = seen->mode, .exact_next = true };
	size_t depth = 0;

	for (bool first = true;; first = false) {
		for (; frame && depth < COUNT(frames) - 1; frame = frame->outer)
			frames[depth++] = frame;
		if (!seen->chain || !chain_step(seen->chain, &step))
			break;
		if (first && step.mode == seen->mode) /* the innermost again, give or take skid */
			continue;
		struct place *place =
		        locate(profile->model, process, step.address - step.is_return, step.mode);
		frame = place->user ? place->user : frame_of(profile, place, process);
	}
	if (frame || (seen->chain && seen->chain->end != STACK_COMPLETE))
		frames[depth++] =
		        frame_get(profile, (struct frame){ .sym = intern("[truncated]"),
		                                           .dso = intern("[unknown]"),
		                                           .kind = IMAGE_NONE,
		                                           .hidden = profile->wanted.dsos ||
		                                                     profile->wanted.symbols });
	for (size_t i = 0; i < depth; i++)
		node = node_get(profile, node,
		                frames[profile->wanted.from_leaf ? i : depth - 1 - i]);
	return node;
}

/* A stack that was seen lately is looked up by all that decides its node. */
HOT static struct node *stack_node_again(struct profile *profile, struct node *root,
                                         struct frame *innermost, const struct sighting *seen)
{
	enum { HEAD = 4, MOST_BYTES = 4 << 20 };
	const struct chain *chain = seen->chain;
	uint64_t key[HEAD + COUNT(chain->items)];

	key[0] = (uintptr_t)root;
	key[1] = (uintptr_t)innermost;
	key[2] = (uint64_t)seen->task->process->version << 32 | profile->model->kernel.version;
	key[3] = (uint64_t)profile->model->origin.names_version << 32 | (unsigned)seen->mode << 8 |
	         chain->end;
	for (size_t i = 0; i < chain->count; i++)
		key[HEAD + i] = chain->items[i];
	/* Anywhere in the innermost is the same. */
	if (chain->count > 1 && chain->items[1] == seen->sample->ip && seen->mode != MODE_OTHER &&
	    chain->items[0] == (seen->mode == MODE_USER ? PMU__CONTEXT_USER : PMU__CONTEXT_KERNEL))
		key[HEAD + 1] = 1;
	if (profile->stack_bytes > MOST_BYTES) {
		dict_clear(&profile->stacks);
		profile->stack_bytes = 0;
	}
	/* Kept sparse, as a second probe is a wait for memory. */
	if (profile->stacks.count * 8 > profile->stacks.size)
		dict_grow(&profile->stacks);
	size_t size = 8 * (HEAD + chain->count);
	char *entry = dict_get(&profile->stacks, key, size, size + sizeof root);
	struct node **node = (struct node **)(void *)(entry + size);
	if (!*node) {
		*node = stack_node(profile, root, innermost, seen);
		profile->stack_bytes += size;
	}
	return *node;
}

PMU__INLINE void profile_add(struct profile *profile, const struct sighting *seen)
{
	struct frame *frame = profile_admit(profile, seen);

	if (!frame)
		return;
	struct node *root = root_again(profile, seen), *node = frame->node;

	if (profile->wanted.stacks)
		node = seen->chain ? stack_node_again(profile, root, frame, seen)
		                   : stack_node(profile, root, frame, seen);
	else if (!node || node->parent != root)
		node = frame->node = node_get(profile, root, frame);
	node->period += seen->sample->period;
	node->samples++;
}

/* Forgets every sample. Places point to frames, so those are looked up anew. */
static void profile_clear(struct profile *profile)
{
	dict_clear(&profile->nodes);
	dict_clear(&profile->contexts);
	dict_clear(&profile->frames);
	profile->in_order.count = 0;
	profile->last_root = NULL;
	profile->model->origin.names_version++;
}

/* ######## STREAMS ##################################################### */

/* ==== 75. perf.data =====================================================
 * The format, and pmu's own records in it. docs/format.md describes those. */

#define FILE_MAGIC UINT64_C(0x32454c4946524550) /* PERFILE2 */
#define OWN_MAGIC "pmu.data"

enum {
	FORMAT_VERSION = 1,
	FILE_HEADER = 104,
	STREAM_HEADER = 16,
	STORED_ATTR = 128,
	RECORD_LIMIT = 1 << 16
};

enum file_record {
	RECORD_ATTR = 64,
	RECORD_OWN = 65,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_ROUND = 68,
	RECORD_AUXTRACE_INFO = 70,
	RECORD_AUXTRACE,
	RECORD_STAT_CONFIG = 75,
	RECORD_EVENT_UPDATE = 78,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED2 = 83
};

enum feature {
	FEATURE_TRACING = 1,
	FEATURE_BUILD_IDS,
	FEATURE_HOST,
	FEATURE_RELEASE,
	FEATURE_MACHINE = 6,
	FEATURE_CPUS,
	FEATURE_COMMAND = 11,
	FEATURE_EVENTS,
	FEATURE_DIRECTORY = 24
};

enum { UPDATE_NAME = 2 };

enum own_kind {
	OWN_START = 1,
	OWN_IMAGE,
	OWN_PROBLEM,
	OWN_NAME,
	OWN_MESSAGE,
	OWN_ACCOUNTS,
	OWN_END,
	OWN_LOAD,
	OWN_WINDOW
};

/* ==== 76. Sinks =========================================================
 * Where a source delivers. A sink is this struct at the start of its own, and three functions. Samples
 * come as sightings; a live source puts all else into `buffer`, as records of perf.data. */

struct sink {
	void (*sample)(struct sink *sink, const struct sighting *seen);
	/* Before a live source looks at what has come. May be NULL. */
	void (*begin)(struct sink *sink);
	/* Empties the buffer: once it holds `batch` bytes, and when all up to now has been delivered. */
	void (*flush)(struct sink *sink, bool round_ends);
	struct model *model; /* of the source that feeds it */
	bool wants_stacks;
	bool full; /* the source is to stop */
	size_t batch;
	VECTOR(uint8_t) buffer;
	size_t record; /* where the one being built starts */
	uint64_t time; /* of the latest sample, for records that pmu makes up among them */
};

enum { SINK_BATCH = 128 << 10 };

static void put(struct sink *sink, const void *data, size_t size)
{
	APPEND(sink->buffer, data, size);
}

static void put_word(struct sink *sink, uint64_t word)
{
	put(sink, &word, sizeof word);
}

static void put_pair(struct sink *sink, uint32_t first, uint32_t second)
{
	put(sink, (uint32_t[]){ first, second }, 8);
}

static void put_padding(struct sink *sink, size_t from)
{
	vector_add(&sink->buffer, 1, (from - sink->buffer.count) % 8);
}

static size_t stored_length(const char *text)
{
	size_t length = strlen(text);

	return MIN(length, NAME_LIMIT + strlen("@plt"));
}

static void put_text(struct sink *sink, const char *text)
{
	size_t start = sink->buffer.count;

	put(sink, text, stored_length(text));
	PUSH(sink->buffer);
	put_padding(sink, start);
}

static void record_begin(struct sink *sink, uint32_t type, uint16_t misc)
{
	sink->record = sink->buffer.count;
	put(sink, &(struct pmu__header){ type, misc, 0 }, sizeof(struct pmu__header));
}

static void record_end(struct sink *sink)
{
	put_padding(sink, sink->record);
	uint16_t size = (uint16_t)(sink->buffer.count - sink->record);
	memcpy(sink->buffer.items + sink->record + offsetof(struct pmu__header, size), &size,
	       sizeof size);
}

/* A stored event's id is its position, from 1. */
static void record_end_with(struct sink *sink, const struct pmu__sample *trailer, uint64_t id)
{
	put_pair(sink, trailer->pid, trailer->tid);
	put_word(sink, trailer->time);
	put_pair(sink, trailer->cpu, 0);
	put_word(sink, id);
	record_end(sink);
}

static void put_own(struct sink *sink, enum own_kind kind, const uint64_t *numbers, size_t count,
                    const char *first, const char *second, const char *third)
{
	enum { SHORTEST = 80 }; /* that perf takes without a warning */

	record_begin(sink, RECORD_OWN, 0);
	put(sink, OWN_MAGIC, 8);
	put(sink, (uint16_t[]){ FORMAT_VERSION, (uint16_t)kind, (uint16_t)count, 0 }, 8);
	while (count--)
		put_word(sink, *numbers++);
	put_text(sink, first);
	put_text(sink, second);
	put_text(sink, third);
	while (sink->buffer.count - sink->record < SHORTEST)
		put_word(sink, 0);
	record_end(sink);
}

static void put_findings(struct sink *sink, const findings *found)
{
	EACH (finding, *found)
		put_own(sink, OWN_MESSAGE,
		        (uint64_t[]){ finding->severity == WARNING, finding->severity == NOTE }, 2,
		        finding->text, finding->id, "");
}

struct profile_sink {
	struct sink sink;
	struct profile profile;
};

HOT static void profile_sink_sample(struct sink *sink, const struct sighting *seen)
{
	profile_add(&((struct profile_sink *)sink)->profile, seen);
}

static void profile_sink_flush(struct sink *sink, bool round_ends)
{
	(void)round_ends;
	sink->buffer.count = 0;
}

static void profile_sink_start(struct profile_sink *into, const struct profile_wanted *wanted)
{
	into->sink = (struct sink){ .sample = profile_sink_sample,
		                    .flush = profile_sink_flush,
		                    .wants_stacks = wanted->stacks,
		                    .batch = SINK_BATCH };
	into->profile.wanted = *wanted;
	into->profile.filtered = wanted->from || ~wanted->until || wanted->cpus || wanted->event ||
	                         wanted->comms || wanted->pids || wanted->tids;
}

/* ==== 77. Writing a recording ===========================================
 * Only whole records reach the file, and the header always tells how many, so that it can be read
 * whenever the recorder dies. */

struct writer {
	struct sink sink;
	struct session *session;
	int fd;
	int home; /* the directory that pmu started in */
	bool stream;
	const char *path, *command_line;
	uint64_t written, data_start, limit, images;
	uint64_t round_start; /* what was written when the last round ended */
	uint32_t serial;      /* of the file, from 1 */
	bool in_parts;        /* each is hidden until it is whole */
};

static void writer_patch(const struct writer *writer, const void *data, size_t size, off_t offset)
{
	if (!writer->stream && pwrite(writer->fd, data, size, offset) != (ssize_t)size)
		fail_to("write to", writer->path);
}

/* Writes to a reader that may stall, while the run still ends on time. After a signal, the reader has
 * two seconds for each step. Returns how much was written. */
static size_t stream_write(const struct writer *writer, const uint8_t *data, size_t size)
{
	const struct run *run = &writer->session->run;
	uint64_t looked = now(), moved = looked;
	size_t done = 0;

	while (done < size) {
		if (poll(&(struct pollfd){ writer->fd, POLLOUT, 0 }, 1, 10) > 0) {
			size_t piece = MIN(size - done, PIPE_BUF);

			if (write_all(writer->fd, data + done, piece) < piece)
				break;
			done += piece;
			moved = now();
		}
		if (now() < looked + 5 * MILLISECOND)
			continue;
		looked = now();
		moved = run->interrupted ? moved : looked;
		if (!run->start || run->ended) {
			run_take_signals(writer->session);
		} else if (!run_wait(writer->session, 0)) {
			run_stop(writer->session);
			run_end(writer->session);
		}
		if (looked > moved + 2 * SECOND)
			fail("the reader of %s has stalled, so the recording is cut short",
			     writer->path);
	}
	return done;
}

static void writer_flush(struct writer *writer)
{
	struct sink *sink = &writer->sink;
	enum { DATA_SIZE = 48 }; /* its place in the header */
	size_t size = sink->buffer.count,
	       done = writer->stream ? stream_write(writer, sink->buffer.items, size)
	                             : write_all(writer->fd, sink->buffer.items, size);
	const char *why = done < size ? strerror(errno) : NULL;
	struct pmu__header header;

	if (why && (writer->stream || output.temporary))
		fail_to("write to", writer->path);
	/* Of a batch that did not fit, the whole records count. */
	for (size = why ? 0 : size; why; size += header.size) {
		memcpy(&header, sink->buffer.items + size, sizeof header);
		if (size + header.size > done)
			break;
	}
	sink->buffer.count = 0;
	writer->written += size;
	sink->batch = (size_t)MIN(SINK_BATCH, writer->limit - MIN(writer->limit, writer->written));
	writer_patch(writer, &(uint64_t){ writer->written - writer->data_start }, 8, DATA_SIZE);
	if (why)
		fail("cannot write to %s: %s; it is cut short, and holds what came before",
		     writer->path, why);
}

/* A recorder keeps its file locked. */
static void refuse_second_recorder(const struct writer *writer)
{
	int fd = openat(writer->home, writer->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)
		fail("another recorder is writing %s; name another file with -o", writer->path);
	close(fd);
}

static void writer_open(struct writer *writer, const char *path)
{
	struct stat status;

	writer->stream = equal(path, "-") ||
	                 (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) ||
	                 pmu__starts(path, "/dev/std");
	writer->path = equal(path, "-") ? "standard output" : path;
	if (writer->stream) {
		writer->fd = equal(path, "-") ? STDOUT_FILENO : open_for_writing(path, 0);
		if (equal(path, "-") || equal(path, "/dev/stdout"))
			writer->session->command.output = STDERR_FILENO;
		refuse_if(isatty(writer->fd),
		          "a recording is not for a terminal; pipe it, or name a file");
		return;
	}
	refuse_planted(path, &(int){ 0 });
	writer->home = open(".", O_PATH | O_CLOEXEC);
	refuse_second_recorder(writer);
	writer->fd = create_beside(writer->home, path);
	if (writer->fd < 0)
		fail_to("write to", path);
	flock(writer->fd, LOCK_EX);
}

/* An earlier recording gives way only once this one has really started. */
static void writer_commit(const struct writer *writer)
{
	if (!output.temporary || writer->in_parts)
		return;
	refuse_second_recorder(writer);
	if ((renameat(writer->home, writer->path, writer->home, brief("%s.old", writer->path)) !=
	             0 &&
	     errno != ENOENT) ||
	    renameat(writer->home, output.temporary, writer->home, writer->path) != 0)
		fail_to("replace", writer->path);
	output.temporary = NULL;
}

/* perf refuses a tracepoint whose format it cannot find, so until then it passes for a software event. */
static struct pmu__attr stored_attr(const struct series *series, bool with_format)
{
	struct pmu__attr attr = series->attr;

	attr.size = STORED_ATTR;
	attr.sample_type &= PMU__SAMPLE_ADDR | PMU__SAMPLE_CALLCHAIN | PMU__SAMPLE_RAW;
	attr.sample_type |= PMU__SAMPLE_IDENTIFIER | PMU__SAMPLE_IP | PMU__SAMPLE_TID |
	                    PMU__SAMPLE_TIME | PMU__SAMPLE_CPU | PMU__SAMPLE_PERIOD;
	attr.read_format =
	        PMU__FORMAT_TOTAL_TIME_ENABLED | PMU__FORMAT_TOTAL_TIME_RUNNING | PMU__FORMAT_ID;
	attr.sample_regs_user = attr.sample_stack_user = 0;
	if (attr.type == PMU__TYPE_TRACEPOINT && !(with_format && series->format)) {
		attr.type = PMU__TYPE_SOFTWARE;
		attr.config |= (uint64_t)1 << 31;
	}
	return attr;
}

static void put_attr(struct sink *sink, const struct series *series, bool with_format)
{
	struct pmu__attr attr = stored_attr(series, with_format);

	put(sink, &attr, STORED_ATTR);
}

/* A file of tracefs, under `events`; or NULL. */
static const char *tracing_text(const char *path)
{
	struct pmu__directory systems;
	const char *root = PMU_WITH_FIELDS ? pmu__tracing_open(&systems) : NULL;
	size_t size = 0;

	if (!root)
		return NULL;
	pmu__directory_close(&systems);
	char *text = file_text(brief("%s/%s", root, path), &size);
	const char *kept = size ? intern(text) : NULL;
	free(text);
	return kept;
}

static void put_long_text(struct sink *sink, const char *text)
{
	put_word(sink, strlen(text));
	put(sink, text, strlen(text));
}

static uint32_t format_count_of(const struct model *model)
{
	uint32_t count = 0;

	for (size_t i = 0; PMU_WITH_FIELDS && i < model->series.count; i++)
		count += model->series.items[i]->format != NULL;
	return count;
}

/* The layout of trace-cmd's version 6, with each tracepoint as a system of its own. */
static void put_tracing_data(struct sink *sink)
{
	const char *page = tracing_text("header_page");

	put(sink, "\x17\x08\x44tracing0.6", 14);
	put(sink, (uint8_t[]){ __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__, sizeof(long) }, 2);
	put(sink, &(uint32_t){ (uint32_t)pmu__page_size() }, 4);
	put(sink, "header_page", 12);
	put_long_text(sink, page ? page : "");
	put(sink, "header_event", 13);
	put_word(sink, 0);
	put_pair(sink, 0, format_count_of(sink->model));
	EACH (series, sink->model->series) {
		if (!(*series)->format)
			continue;
		put(sink, (*series)->name, strcspn((*series)->name, ":"));
		PUSH(sink->buffer);
		put(sink, &(uint32_t){ 1 }, 4);
		put_long_text(sink, (*series)->format);
	}
	vector_add(&sink->buffer, 1, 16); /* no kernel symbols, printk formats or command lines */
}

static void put_sized_text(struct sink *sink, const char *text)
{
	put(sink, &(uint32_t){ (uint32_t)(stored_length(text) + 8) / 8 * 8 }, 4);
	put_text(sink, text);
}

static const uint8_t stored_features[] = { FEATURE_TRACING, FEATURE_HOST, FEATURE_RELEASE,
	                                   FEATURE_MACHINE, FEATURE_CPUS, FEATURE_COMMAND,
	                                   FEATURE_EVENTS };

static void put_feature(struct writer *writer, enum feature feature)
{
	struct sink *sink = &writer->sink;
	uint32_t cpus = 0;
	struct utsname system;

	uname(&system);
	EACH (cpu, writer->session->target.cpus)
		cpus = MAX(cpus, (uint32_t)*cpu + 1);
	if (PMU_WITH_FIELDS && feature == FEATURE_TRACING) {
		put_tracing_data(sink);
	} else if (feature == FEATURE_CPUS) {
		put_pair(sink, cpus, (uint32_t)writer->session->target.cpus.count);
	} else if (feature == FEATURE_COMMAND) {
		put(sink, &(uint32_t){ 1 }, 4);
		put_sized_text(sink, writer->command_line);
	} else if (feature == FEATURE_EVENTS) {
		put_pair(sink, (uint32_t)sink->model->series.count, STORED_ATTR);
		for (size_t i = 0; i < sink->model->series.count; i++) {
			put_attr(sink, sink->model->series.items[i], true);
			put(sink, &(uint32_t){ 1 }, 4);
			put_sized_text(sink, sink->model->series.items[i]->name);
			put_word(sink, i + 1);
		}
	} else {
		put_sized_text(sink, feature == FEATURE_HOST      ? system.nodename
		                     : feature == FEATURE_RELEASE ? system.release
		                                                  : system.machine);
	}
}

static void writer_start(struct writer *writer, uint32_t stack_copy)
{
	struct sink *sink = &writer->sink;
	size_t count = sink->model->series.count, ids = FILE_HEADER + count * (STORED_ATTR + 16);
	uint64_t header[FILE_HEADER / 8] = {
		FILE_MAGIC,        writer->stream ? STREAM_HEADER : FILE_HEADER,
		STORED_ATTR + 16,  FILE_HEADER,
		ids - FILE_HEADER, ids + 8 * count
	};
	struct utsname system;

	put(sink, header, (size_t)header[1]);
	for (size_t i = 0; i < count; i++) {
		if (writer->stream)
			record_begin(sink, RECORD_ATTR, 0);
		put_attr(sink, sink->model->series.items[i], writer->stream);
		put_word(sink, writer->stream ? i + 1 : ids + 8 * i);
		if (writer->stream)
			record_end(sink);
		else
			put_word(sink, 8);
	}
	for (size_t i = 0; i < count && !writer->stream; i++)
		put_word(sink, i + 1);
	writer->data_start = sink->buffer.count;
	if (writer->stream && format_count_of(sink->model)) {
		record_begin(sink, RECORD_TRACING_DATA, 0);
		put_word(sink, 0);
		record_end(sink);
		size_t start = sink->buffer.count;
		put_tracing_data(sink);
		put_padding(sink, start);
		memcpy(sink->buffer.items + start - 8,
		       &(uint32_t){ (uint32_t)(sink->buffer.count - start) }, 4);
	}
	uname(&system);
	put_own(sink, OWN_START, (uint64_t[]){ stack_copy != 0, true, stack_copy }, 3,
	        system.nodename, brief("%s %s", system.release, system.machine),
	        writer->command_line);
	for (size_t i = 1; writer->stream && stored_features[i] != FEATURE_EVENTS; i++) {
		record_begin(sink, RECORD_FEATURE, 0);
		put_word(sink, stored_features[i]);
		put_feature(writer, stored_features[i]);
		record_end(sink);
	}
	for (size_t i = 0; i < count; i++) {
		record_begin(sink, RECORD_EVENT_UPDATE, 0);
		put_word(sink, UPDATE_NAME);
		put_word(sink, i + 1);
		put_text(sink, sink->model->series.items[i]->name);
		record_end(sink);
	}
	writer_flush(writer);
}

static void writer_finish(struct writer *writer)
{
	struct sink *sink = &writer->sink;
	enum { FEATURE_MAP = 72 }; /* its place in the header */
	unsigned long bits = 0;
	struct stat own, there;

	put_own(sink, OWN_END, NULL, 0, "", "", "");
	writer_flush(writer);
	if (writer->stream)
		return;
	const uint8_t *first = stored_features + !format_count_of(sink->model),
	              *end = stored_features + COUNT(stored_features);
	vector_add(&sink->buffer, 1, 16 * (size_t)(end - first));
	for (const uint8_t *feature = first; feature < end; feature++) {
		size_t start = sink->buffer.count;

		put_feature(writer, *feature);
		memcpy(sink->buffer.items + 16 * (feature - first),
		       (uint64_t[]){ writer->written + start, sink->buffer.count - start }, 16);
		bits |= 1UL << *feature;
	}
	if (write_all(writer->fd, sink->buffer.items, sink->buffer.count) < sink->buffer.count)
		fail_to("write to", writer->path);
	writer->written += sink->buffer.count;
	writer_patch(writer, &bits, sizeof bits, FEATURE_MAP);
	for (size_t i = 0; format_count_of(sink->model) && i < sink->model->series.count; i++) {
		struct pmu__attr attr = stored_attr(sink->model->series.items[i], true);

		writer_patch(writer, &attr, STORED_ATTR,
		             (off_t)(FILE_HEADER + i * (STORED_ATTR + 16)));
	}
	if (PMU_WITH_FLIGHT && writer->in_parts &&
	    renameat(writer->home, output.temporary, writer->home, writer->path) != 0)
		fail_to("write to", writer->path);
	output.temporary = NULL;
	if (fstat(writer->fd, &own) != 0 || close(writer->fd) != 0)
		fail_to("write to", writer->path);
	if (fstatat(writer->home, writer->path, &there, 0) != 0 || there.st_ino != own.st_ino)
		fail("%s was %s while it was being recorded; give each recorder its own -o",
		     writer->path, own.st_nlink ? "renamed" : "deleted");
}

/* After a file that is finished, begins another beside it. */
static void writer_next_file(struct writer *writer, const char *path)
{
	writer->path = path;
	writer->fd = create_beside(writer->home, path);
	if (writer->fd < 0)
		fail_to("write to", path);
	writer->sink.buffer.count = 0;
	writer->written = writer->round_start = writer->images = 0;
	writer->serial++;
}

/* ==== 78. What was there before =========================================
 * The kernel reports only what happens from now on. The rest is made up from /proc. */

/* Ends a task's record, and takes it in just as a reader will. */
static void task_record_end(struct sink *sink, const struct pmu__sample *trailer)
{
	struct pmu__header header;
	size_t start = sink->record + sizeof header, size = sink->buffer.count - start;

	record_end_with(sink, trailer, 1);
	memcpy(&header, sink->buffer.items + sink->record, sizeof header);
	tasks_apply(sink->model, &header, pmu__cursor_of(sink->buffer.items + start, size, false),
	            trailer->time);
}

static void describe_name(struct sink *sink, const struct pmu__sample *task, const char *comm)
{
	record_begin(sink, PMU__RECORD_COMM, 0);
	put_pair(sink, task->pid, task->tid);
	put_text(sink, comm);
	task_record_end(sink, task);
}

/* A line of /proc/PID/maps: START-END r-xp OFFSET MAJOR:MINOR INODE PATH */
static void describe_mapping(struct sink *sink, const char *at, const struct pmu__sample *trailer)
{
	uint64_t start, end, offset, major, minor, inode;

	if (!pmu__range(&at, 16, &start, &end) || strlen(at) < 6 || at[3] != 'x' ||
	    (at += 6, !read_hex(&at, &offset)) || !pmu__number(&at, 16, &major) || *at++ != ':' ||
	    !read_hex(&at, &minor) || !pmu__number(&at, 10, &inode))
		return;
	at += strspn(at, " ");
	record_begin(sink, PMU__RECORD_MMAP2, MODE_USER);
	put_pair(sink, trailer->pid, trailer->pid);
	put(sink, (uint64_t[]){ start, end - start, offset }, 24);
	put_pair(sink, (uint32_t)major, (uint32_t)minor);
	put(sink, (uint64_t[]){ inode, 0 }, 16);
	put_pair(sink, PROT_READ | PROT_EXEC, MAP_PRIVATE);
	put_text(sink, *at ? at : "//anon");
	task_record_end(sink, trailer);
}

static void describe_process(struct sink *sink, int pid, uint64_t time)
{
	struct pmu__sample trailer = { .pid = (uint32_t)pid, .time = time };
	struct pmu__directory threads;
	struct lines lines;
	bool mapped = false;
	char comm[64];

	pmu__directory_open(&threads, "%s/task", proc(pid));
	for (const char *tid; (tid = pmu__directory_next(&threads, "*"));) {
		trailer.tid = (uint32_t)number_or(tid, 0);
		if (!pmu__file(comm, sizeof comm, "%s/task/%s/comm", proc(pid), tid))
			continue;
		describe_name(sink, &trailer, comm);
		/* The first thread has none, if it has exited. */
		if (!mapped && lines_open(&lines, brief("%s/task/%s/maps", proc(pid), tid)))
			for (const char *line; (line = lines_next(&lines)); mapped = true)
				describe_mapping(sink, line, &trailer);
	}
	if (sink->buffer.count >= sink->batch)
		sink->flush(sink, false);
}

/* Where no /proc is mounted, root can have one that is mounted nowhere: as its working directory. */
static void proc_provide(void)
{
	enum { FSOPEN = 430, FSCONFIG, FSMOUNT, CREATE = 6, CLOSE_ON_EXEC = 1 }; /* Linux 5.2 */

	if (access(proc(0), X_OK) == 0)
		return;
	long context = syscall(FSOPEN, "proc", (long)CLOSE_ON_EXEC);
	syscall(FSCONFIG, context, (long)CREATE, NULL, NULL, 0L);
	if (syscall(SYS_fchdir, syscall(FSMOUNT, context, (long)CLOSE_ON_EXEC, 0L)) == 0)
		proc_root = ".";
}

static const char kernel_mapping[] = "[kernel.kallsyms]_stext";

static void describe_kernel_part(struct sink *sink, const char *name, uint64_t start, uint64_t size,
                                 uint64_t offset)
{
	record_begin(sink, PMU__RECORD_MMAP, MODE_KERNEL);
	put_pair(sink, UINT32_MAX, 0);
	put(sink, (uint64_t[]){ start, size, offset }, 24);
	put_text(sink, name);
	task_record_end(sink, &(struct pmu__sample){ .pid = UINT32_MAX, .time = sink->time });
}

/* ==== 79. The file sink =================================================
 * Writes each sample, and before it the name of each function that it is the first to meet. */

static void store_image(struct writer *writer, struct image *image)
{
	if (!image->number) {
		image->number = ++writer->images;
		put_own(&writer->sink, OWN_IMAGE, (uint64_t[]){ image->number, image->kind }, 2,
		        image->path, image->identity, image->build_id);
	}
	if (image->problem_stored != (image->problem != NULL))
		put_own(&writer->sink, OWN_PROBLEM, &image->number, 1,
		        image->problem ? image->problem : "", "", "");
	image->problem_stored = image->problem;
}

static void store_load(struct writer *writer, const struct image *image, const struct name *name)
{
	put_own(&writer->sink, OWN_LOAD,
	        (uint64_t[]){ image->number, name->address, name->size, name->loaded_at }, 4,
	        name->raw, "", "");
}

static void store_name(struct writer *writer, struct image *image, struct range *function)
{
	const struct name *name = function->value;

	store_image(writer, image);
	if (function->stored == writer->serial)
		return;
	if (PMU_WITH_JITDUMP && image->jit && image->jit->is_dump)
		store_load(writer, image, name);
	else
		put_own(&writer->sink, OWN_NAME,
		        (uint64_t[]){ image->number, function->start,
		                      function->end - function->start, function->base,
		                      name->address, name->size },
		        6, name->raw, "", "");
	function->stored = writer->serial;
}

/* The pass over kallsyms takes tens of milliseconds, so it waits until it is needed. */
static void store_kernel(struct writer *writer, struct image *kernel)
{
	struct origin *origin = &writer->sink.model->origin;
	uint64_t start, end = 0;
	struct lines lines;
	char name[64];

	if (!kernel->loaded)
		kernel_load(origin, kernel);
	kernel->build_id = intern(running_kernel_build_id());
	store_image(writer, kernel);
	if (!(start = origin->kernel_anchor_address))
		return;
	EACH (symbol, origin->kallsyms.symbols)
		end = symbol->module ? end : symbol->address + 4096;
	describe_kernel_part(&writer->sink, kernel_mapping, start, end - start, start);
	lines_open(&lines, kernel_file("modules"));
	for (const char *line;
	     (line = lines_next(&lines));) { /* NAME SIZE USERS LIST STATE ADDRESS */
		const char *size = pmu__word(name, sizeof name, line, " "),
		           *address = find_text(size, " 0x");

		if (address && number_or(address + 1, 0))
			describe_kernel_part(&writer->sink, brief("[%s]", name),
			                     number_or(address + 1, 0), number_or(size, 0), 0);
	}
}

static void store_place(struct writer *writer, struct place *place, const struct process *process,
                        enum mode mode)
{
	struct image *image =
	        mode == MODE_KERNEL ? kernel_image(&writer->sink.model->origin) : place->image;

	if (mode == MODE_KERNEL && !image->number)
		store_kernel(writer, image);
	if (place_function(writer->sink.model, place, process))
		store_name(writer, image, place->function);
	else if (image->kind != IMAGE_NONE)
		store_image(writer, image);
	if (!place->function && image->jit)
		dict_get(&image->jit->misses, &place->ip, sizeof place->ip, sizeof place->ip);
}

/* Stores the name of the function at an address, the first time that it is met. */
PMU__INLINE void name_address(struct writer *writer, struct process *process, uint64_t address,
                              enum mode mode)
{
	struct place *place = locate(writer->sink.model, process, address, mode);

	if (!place->looked_up)
		store_place(writer, place, process, mode);
}

/* Whether the file has a name for any address in that range. */
static bool is_any_stored(const struct writer *writer, const struct range *tree, uint64_t start,
                          uint64_t end)
{
	if (!tree)
		return false;
	if (tree->start < end && tree->end > start && tree->stored == writer->serial)
		return true;
	return (start < tree->start && is_any_stored(writer, tree->sides[0], start, end)) ||
	       (end > tree->end && is_any_stored(writer, tree->sides[1], start, end));
}

/* A runtime may tell of new code only after it has run. Stores such a load, from `first` on, if samples
 * may have been given the name of the code that it replaced. */
static void store_late_loads(struct writer *writer, size_t first)
{
	const struct origin *origin = &writer->sink.model->origin;

	for (size_t i = first; PMU_WITH_JITDUMP && i < origin->loads.count; i++) {
		const struct image *image = origin->loads.items[i].image;
		const struct name *name = origin->loads.items[i].name;

		if (name->loaded_at <= origin->time &&
		    is_any_stored(writer, image->names, name->address, name->address + name->size))
			store_load(writer, image, name);
	}
}

/* Stores the names that have come for addresses which had none. */
static void store_missed_names(struct writer *writer, struct image *image)
{
	pointers misses = dict_entries(&image->jit->misses);

	EACH (address, misses) {
		struct range *function = range_find(image->names, *(uint64_t *)*address);

		if (function) {
			store_name(writer, image, function);
			dict_remove(&image->jit->misses, *address);
		}
	}
	free(misses.items);
}

/* Some runtimes write their map late, or only as they exit. The writer may be NULL. */
static void jits_refresh(struct model *model, struct writer *writer, bool last_time)
{
	enum { SWEEP_AFTER = 4096 };
	struct origin *origin = &model->origin;
	size_t kept = 0;

	EACH (item, model->jits) {
		struct image *image = *item;
		struct jit_map *map = image->jit;
		size_t first_new = origin->loads.count;

		map->ended = map->ended || last_time;
		bool fresh = jit_read(origin, image);

		if (writer)
			store_late_loads(writer, first_new);
		if (PMU_WITH_JITDUMP)
			jit_catch_up(origin);
		if (writer && fresh)
			store_missed_names(writer, image);
		if (writer && image->number)
			store_image(writer, image);
		if (origin->names_made > map->next_sweep)
			map->next_sweep = origin->names_made + SWEEP_AFTER +
			                  image_forget_names(origin, image, false);
		if (map->ended) {
			dict_clear(&map->misses);
			image->holds--;
		} else {
			model->jits.items[kept++] = image;
		}
	}
	model->jits.count = kept;
}

HOT static void file_sink_sample(struct sink *sink, const struct sighting *seen)
{
	struct writer *writer = (struct writer *)sink;
	const struct pmu__sample *sample = seen->sample;
	const struct chain *chain = seen->chain;
	bool has_address = seen->series->attr.sample_type & PMU__SAMPLE_ADDR;
	size_t depth = chain ? chain->count + (chain->end != STACK_COMPLETE) : 0;

	name_address(writer, seen->task->process, sample->ip, seen->mode);
	for (struct step step = { .mode = seen->mode, .exact_next = true };
	     chain && chain_step(chain, &step);)
		name_address(writer, seen->task->process, step.address - step.is_return, step.mode);

	/* Word by word, in place: every record so far has been padded to a whole word. */
	size_t raw = PMU_WITH_FIELDS && seen->series->format ? 4 + pmu__left(&sample->raw) : 0;
	size_t size = 8 * (7U + has_address + !!chain + depth) + raw;
	uint64_t *word = vector_grow(&sink->buffer, 1, size);

	__builtin_memcpy(
	        word++, &(struct pmu__header){ PMU__RECORD_SAMPLE, seen->misc, (uint16_t)size }, 8);
	*word++ = seen->series->index + 1;
	*word++ = sample->ip;
	__builtin_memcpy(word++, (uint32_t[]){ sample->pid, sample->tid }, 8);
	*word++ = sample->time;
	if (has_address)
		*word++ = sample->address;
	__builtin_memcpy(word++, (uint32_t[]){ sample->cpu, 0 }, 8);
	*word++ = sample->period;
	if (chain)
		*word++ = depth;
	for (size_t i = 0; i < depth; i++) /* one that is cut short ends in its mark */
		word[i] = i < chain->count ? chain->items[i] : chain->end;
	if (raw) /* with its size, as the kernel has padded it */
		memcpy(word + depth, sample->raw.at - 4, raw);
}

static void file_sink_begin(struct sink *sink)
{
	jits_refresh(sink->model, (struct writer *)sink, false);
	strings_release(&sink->model->origin);
}

static void file_sink_flush(struct sink *sink, bool round_ends)
{
	struct writer *writer = (struct writer *)sink;

	if (round_ends && !sink->buffer.count && writer->written == writer->round_start)
		return;
	if (round_ends) {
		record_begin(sink, RECORD_ROUND, 0);
		record_end(sink);
	}
	writer_flush(writer);
	sink->full = !sink->batch;
	writer->round_start = round_ends ? writer->written : writer->round_start;
}

static struct writer *file_sink_new(struct session *session, struct model *model, const char *path,
                                    uint64_t limit)
{
	enum { TAIL_ROOM = 4096 }; /* for the accounts */
	struct writer *writer = allocate(sizeof *writer);

	*writer = (struct writer){ .sink = { .sample = file_sink_sample,
		                             .begin = file_sink_begin,
		                             .flush = file_sink_flush,
		                             .model = model },
		                   .session = session,
		                   .serial = 1,
		                   .command_line = joined(arguments_given),
		                   .limit = limit - MIN(limit / 2, TAIL_ROOM) };
	writer_open(writer, path);
	return writer;
}

/* ==== 80. The recorder ==================================================
 * The live source: from a session's rings, through a model, into a sink. It costs more for each
 * sample than copying the rings unread would, and so the recording needs nothing from this machine. */

/* What its owner asks of a recorder. */
struct sampling {
	event_requests events; /* none for the default */
	uint64_t period;       /* 0 to go by the frequency */
	uint64_t frequency;    /* 0 for the default, and UINT64_MAX for the highest */
	uint64_t ring_size;    /* 0 for the default */
	uint32_t stack_copy;   /* 0 for the default */
	bool stacks, frame_pointers, addresses, thread_counts, switch_events;
	bool off_cpu, wall, stop_threads;
	bool needs_clock; /* run_clock was chosen, and no other will do */
};

/* What that comes to on this machine. */
struct sample_plan {
	struct pmu__attr attr; /* what each sampled event asks for */
	uint64_t frequency;
	const struct architecture *architecture; /* NULL unless registers are sampled */
	bool by_kernel;                          /* which follows the frame pointers */
	uint64_t kernel_depth;                   /* its limit on a chain */
	bool copy_may_shrink;                    /* the size of the stack copy is pmu's choice */
	bool rings_shrank;                       /* to fit the locked-memory limit */
	bool sees_outsiders; /* whole CPUs, from inside a pid namespace; tasks outside it have the id 0 */
};

/* The recorder's own events. Each is NULL unless it is needed. */
struct helper_events {
	struct event *tracker;  /* reports tasks and mappings */
	struct event *switches; /* reports context switches */
	struct event *clock;    /* the target's CPU time */
	struct event *anchor;   /* under -s, an event that children do not inherit */
};

/* One event's samples over a window. */
struct tally {
	uint64_t samples, period, largest_period, lost_in_records, throttles, throttled_time,
	        stopped_time;
	uint64_t threads_reported; /* under -s */
	uint64_t carried;          /* counted for an earlier window, and not sampled by its end */
	uint64_t advance, repaid; /* of the next window's count, sampled in this one; the reverse */
	double throttled_events;  /* each throttle's length, at the pace that led to it */
	struct stack_tally stacks;
};

/* What lasts for one file, or one table of top. */
struct window {
	bool is_first;
	uint64_t start,
	        elapsed_before; /* the time; and how much of the run had been measured by then */
	struct usage usage_before;
	struct tally *tallies;              /* for each event */
	uint64_t tasks;                     /* that may each have begun a period */
	uint64_t exits_served;              /* by the stand-in */
	uint64_t tasks_lost, switches_lost; /* records */
	bool ring_was_full, mappings_in_doubt, threads_unreported;
};

/* A second copy of the event with another period, which samples in its stead at times. The period of the
 * event itself cannot be changed in the tasks that have inherited it. It has two uses:
 * - Each new task starts a whole period, so a short one is never seen. While many are short, the stand-in
 *   samples more often.
 * - Every Nth page fault would keep step with a loop of N. So two periods take turns. */
struct stand_in {
	struct event *event; /* NULL if there is none */
	struct event
	        *total; /* only for the second use: counts all the time, also between the turns */
	uint64_t pace;  /* the original's period, in ns; 0 if it is not one of time */
	uint64_t time, exits; /* where the recent past begins */
	uint64_t samples;     /* at the last turn */
};

/* What --off-cpu and --wall know of the time that threads lived. */
struct waits {
	struct series *series; /* NULL without either */
	struct event *event;   /* of switches; NULL under --wall */
	struct dict threads;   /* struct watched, by tid */

	/* Time that has yet to be delivered. */
	struct dict folds;
	pointers folds_in_order;
	uint64_t next_fold;
	unsigned kept_apart; /* waits since the last tenth of a second that were not summed */
	bool any_apart;      /* some of those have yet to be delivered */

	/* Stacks that are read from outside. */
	bool may_stop;    /* --stop-threads */
	pointers copied;  /* threads whose copy has yet to be unwound */
	pointers to_stop; /* threads whose registers are wanted */
	size_t stopping;  /* threads that have been told to stop, and have not yet */

	struct wall_clock {
		uint64_t step;         /* between looks; 0 without --wall */
		uint64_t next, count;  /* the time of the next look, and how many there have been */
		uint64_t elapsed;      /* of the run, at the last look */
		uint64_t stack_period; /* how often a running thread's stack is taken, or 0 */
		uint64_t running;      /* all the running time that has been delivered */
		struct dict processes;
	} wall;

	struct wait_sums { /* over the window */
		const char *unseen_cause;
		uint64_t lived, unseen, late, switches, cost, disturbed, running, without_stack;
		uint32_t gap_tid; /* of a thread whose own accounts do not close */
	} sums;
};

/* Rings of pmu's own, into which a timer moves the kernel's while one record takes long. */
struct spill {
	struct pmu__ring *rings;
	int timer;
	volatile sig_atomic_t allowed, used;
};

/* After a loss of task records, any mapping may have been replaced unseen. So a process's mappings are
 * hidden when it is next sampled, until the loss is over and it has been read again. */
struct lost_maps {
	uint32_t losses; /* so far */
	uint64_t until;
	VECTOR(uint32_t) pids; /* that wait to be read */
};

/* Tells which counter a record is from. */
struct sources {
	struct dict by_id;
	struct event_id *last;
	struct dict thread_parts; /* under -s, the counts of threads that have begun to report */
};

struct recorder {
	struct session session;
	struct sampling settings;
	struct sample_plan plan;
	struct helper_events helpers;
	findings standing; /* what holds for the whole run */

	struct model *model;
	struct sink *sink;
	void (*round_ends)(struct recorder *recorder); /* NULL, or its owner's turn */
	void *owner;

	struct window window;
	struct sources sources;
	struct stand_in stand_in;
	struct waits waits;
	struct spill spill;
	struct lost_maps lost_maps;
	struct chain chain; /* of the sample at hand */
};

/* Adds to what holds for the whole run, if there is a cause. */
static void recorder_note(struct recorder *recorder, enum rule_number rule, const char *cause)
{
	if (cause)
		findings_add(&recorder->standing, finding_of(rule, cause));
}

/* ==== 81. Waits =========================================================
 * What --off-cpu and --wall share: each thread's state and stacks, and samples that weigh time. */

/* A line of /proc/TID/syscall. */
struct call {
	uint64_t number, arguments[6], sp, pc; /* the number is UINT64_MAX outside a call */
};

struct kept_stack {
	VECTOR(uint64_t) items; /* as in a chain */
	enum stack_end end;
};

/* A thread whose time is accounted for. */
struct watched {
	uint32_t tid, pid, cpu;
	enum activity activity;
	struct schedstat schedstat; /* as last read */
	struct kept_stack asleep;   /* where it last left the CPU */
	struct kept_stack
	        awake; /* --wall: where it was last seen at work, unless it has slept since */

	/* What has been read from outside. */
	struct call call;
	struct snapshot *copy; /* NULL unless it waits to be unwound; the stack's bytes follow it */
	bool stopping;

	struct switch_times { /* --off-cpu, in the time of the run */
		uint64_t born, since;
		uint64_t gap;                /* lost with its switches */
		uint64_t sampled_at;         /* 0 once the switch that follows a sample has come */
		uint64_t blocked, preempted; /* since schedstat was read */
		double waking;               /* the share of its sleeps that was a wait for a CPU */
	} switches;

	struct wall_times {              /* --wall */
		uint64_t look;           /* the number of the last look that found it, from 1 */
		uint64_t unbooked;       /* time that it has lived, and that is not yet explained */
		uint64_t asleep_at_most; /* how much of that it can have slept */
		uint64_t runnable;       /* explained, and not yet delivered */
		int64_t running;         /* the same, less what its samples have delivered */
		uint64_t sleeps, faults; /* its own counts, as last read */
		char comm[16];
	} wall;
};

/* Time that a thread spent in one state with one stack. All but the weight is the key. */
struct fold {
	uint64_t time; /* at which a single wait ended; 0 for a sum of several */
	uint32_t pid, tid, cpu;
	uint16_t activity, end;
	uint64_t items[]; /* the chain, and then the weight */
};

/* How much of the run had passed at a recent time. */
static uint64_t run_time_at(const struct run *run, uint64_t time)
{
	if (run->on)
		return run->elapsed + (time - MIN(time, run->on_since));
	return run->elapsed - MIN(run->elapsed, run->on_since - MIN(time, run->on_since));
}

static struct watched *watched_find(struct waits *waits, uint32_t tid)
{
	return dict_get(&waits->threads, &tid, sizeof tid, 0);
}

static struct watched *watched_get(struct waits *waits, uint32_t pid, uint32_t tid)
{
	struct watched *thread = dict_get(&waits->threads, &tid, sizeof tid, sizeof *thread);

	if (!thread->pid)
		*thread = (struct watched){ tid, pid, .asleep.end = STACK_GONE };
	return thread;
}

static void watched_drop(struct waits *waits, struct watched *thread)
{
	waits->stopping -= thread->stopping;
	free(thread->asleep.items.items);
	free(thread->awake.items.items);
	dict_remove(&waits->threads, thread);
}

/* Keeps a chain, from that item on. */
static void stack_keep(struct kept_stack *stack, const struct chain *chain, size_t from)
{
	stack->items.count = 0;
	APPEND(stack->items, chain->items + from, chain->count - from);
	stack->end = chain->end;
}

static void stack_forget(struct kept_stack *stack, enum stack_end why)
{
	stack->items.count = 0;
	stack->end = why;
}

/* Books a thread's time under a stack. It joins its like, unless it is given the time at which it ended. */
static void waits_add(struct waits *waits, const struct watched *thread, enum activity activity,
                      const struct kept_stack *stack, uint64_t weight, uint64_t ended)
{
	union {
		struct fold fold;
		uint64_t room[sizeof(struct fold) / 8 + CHAIN_LIMIT];
	} key = { .fold = { ended, thread->pid, thread->tid, thread->cpu, (uint16_t)activity,
		            (uint16_t)stack->end } };
	size_t count = MIN(stack->items.count, CHAIN_LIMIT), size = sizeof key.fold + 8 * count;

	if (!weight)
		return;
	if (count)
		memcpy(key.fold.items, stack->items.items, 8 * count);
	struct fold *fold = dict_get(&waits->folds, &key, size, size + sizeof weight);

	if (!fold->items[count])
		*PUSH(waits->folds_in_order) = fold;
	fold->items[count] += weight;
	waits->any_apart = waits->any_apart || ended;
}

/* Hands the sink a sample with a fold's thread and stack. */
static void fold_sample(struct recorder *recorder, const struct fold *fold, size_t depth,
                        enum activity activity, uint64_t weight, uint64_t time)
{
	struct series *series = recorder->waits.series;
	struct chain *chain = &recorder->chain;
	enum mode mode = MODE_OTHER;

	if (!weight)
		return;
	chain->count = 0;
	if (activity != ACTIVITY_RUNNING || !depth) {
		chain->items[chain->count++] = CONTEXT_ACTIVITY;
		chain->items[chain->count++] = activity;
	} else {
		mode = *fold->items == PMU__CONTEXT_KERNEL ? MODE_KERNEL : MODE_USER;
	}
	if (!depth && fold->end != STACK_COMPLETE) /* the mark of a cut stack is a user frame */
		chain->items[chain->count++] = PMU__CONTEXT_USER;
	memcpy(chain->items + chain->count, fold->items, 8 * depth);
	chain->count += depth;
	chain->end = fold->end;
	struct pmu__sample sample = { .ip = chain->items[1],
		                      .time = time,
		                      .period = weight,
		                      .pid = fold->pid,
		                      .tid = fold->tid,
		                      .cpu = fold->cpu };

	recorder->window.tallies[series->index].samples++;
	recorder->window.tallies[series->index].period += weight;
	stack_tally_add(&recorder->window.tallies[series->index].stacks, chain, weight);
	recorder->sink->sample(recorder->sink, &(struct sighting){ series, &sample,
	                                                           task_get(recorder->model,
	                                                                    sample.pid, sample.tid),
	                                                           chain, mode, (uint16_t)mode });
}

/* No switch shows when a sleeper was woken. But the scheduler counts all of a thread's waiting for a CPU,
 * so what preemptions do not explain came at the ends of its sleeps. Returns that share of them. */
static double waking_share(struct watched *thread)
{
	struct switch_times *times = &thread->switches;

	if (!times->blocked)
		return times->waking;
	struct schedstat now = task_schedstat((int)thread->tid);

	if (now.ran) { /* else it has ended, and its last share stands */
		uint64_t waited =
		        now.waited - MIN(now.waited, thread->schedstat.waited + times->preempted);

		times->waking = ratio(MIN(waited, times->blocked), times->blocked);
		thread->schedstat = now;
	}
	times->blocked = times->preempted = 0;
	return times->waking;
}

/* Must come before a name or a mapping changes. */
static void folds_deliver(struct recorder *recorder)
{
	struct waits *waits = &recorder->waits;

	if (!PMU_WITH_WAITS)
		return;
	EACH (item, waits->folds_in_order) {
		struct fold *fold = *item;
		size_t depth = (dict_key_size(fold) - sizeof *fold) / 8;
		struct watched *thread = watched_find(waits, fold->tid);
		uint64_t weight = fold->items[depth], waking = 0;
		uint64_t ended = fold->time ? fold->time : recorder->sink->time;

		if (thread && fold->activity == ACTIVITY_BLOCKED)
			waking = scaled_by(weight, waking_share(thread));
		fold_sample(recorder, fold, depth, fold->activity, weight - waking, ended - waking);
		fold_sample(recorder, fold, depth, ACTIVITY_RUNNABLE, waking, ended);
		dict_remove(&waits->folds, fold);
	}
	waits->folds_in_order.count = 0;
	waits->any_apart = false;
}

/* Sums go out ten times a second, and single waits at once. */
static void folds_deliver_due(struct recorder *recorder)
{
	struct waits *waits = &recorder->waits;

	if (!PMU_WITH_WAITS || !waits->series)
		return;
	bool due = now() >= waits->next_fold;

	if (due) {
		waits->next_fold = now() + 100 * MILLISECOND;
		waits->kept_apart = 0;
	}
	if (due || waits->any_apart)
		folds_deliver(recorder);
}

/* ==== 82. Sleeping threads ==============================================
 * A sleeper's system call, pc and stack are read through /proc, and it never feels that. */

/* How a program makes a system call. Registers go by their DWARF numbers. */
static const struct call_convention {
	uint16_t machine;
	uint8_t number, result, arguments[6];
	uint32_t instruction, short_instruction; /* of four bytes and of two; 0 if there is none */
} call_conventions[] = {
#if ON_X86
	/* The result takes the place of the number, which the kernel keeps in orig_ax. */
	{ ELF_X86_64, 0, 0, { 5, 4, 1, 10, 8, 9 }, 0, 0x050f },
	{ ELF_I386, 0, 0, { 3, 1, 2, 6, 7, 5 }, 0, 0x80cd },
#elif ON_RISCV
	{ ELF_RISCV, 17, 10, { 10, 11, 12, 13, 14, 15 }, 0x73, 0 },
#else
	{ ELF_ARM64, 8, 0, { 0, 1, 2, 3, 4, 5 }, 0xd4000001, 0 },
	{ ELF_ARM, 7, 0, { 0, 1, 2, 3, 4, 5 }, 0xef000000, 0xdf00 },
#endif
};

static const struct call_convention *call_convention_of(const struct unwind_cpu *cpu)
{
	return &call_conventions[call_conventions->machine == cpu->machine
	                                 ? 0
	                                 : COUNT(call_conventions) - 1];
}

/* Fills in the call of a thread that is blocked. One that is awake counts as running. */
static enum activity call_read(uint32_t tid, struct call *call)
{
	char text[256];

	if (!pmu__file(text, sizeof text, "%s/task/%u/syscall", proc((int)tid), tid))
		return ACTIVITY_UNKNOWN;
	if (equal(text, "running"))
		return ACTIVITY_RUNNING;
	*call = (struct call){ .number = number_or(text, UINT64_MAX) };
	unsigned arguments = *text == '-' ? 0 : COUNT(call->arguments);

	for (unsigned i = 0; i < arguments; i++)
		call->arguments[i] = column_number(text, 1 + i);
	call->sp = column_number(text, 1 + arguments);
	call->pc = column_number(text, 2 + arguments);
	return ACTIVITY_BLOCKED;
}

static bool thread_is_still_in_call(const struct watched *thread)
{
	struct call again;

	return call_read(thread->tid, &again) == ACTIVITY_BLOCKED &&
	       memcmp(&again, &thread->call, sizeof again) == 0;
}

/* Copies the stack that goes with these registers. It is unwound later, once the mappings are known. */
static void thread_copy(struct waits *waits, struct watched *thread,
                        const struct snapshot *registers)
{
	static uint8_t bytes[MOST_STACK_COPY];
	size_t size = task_read_memory((int)thread->tid, bytes,
	                               registers->registers[registers->cpu->sp], sizeof bytes);

	if (!thread->copy)
		*PUSH(waits->copied) = thread;
	thread->copy = reallocate(thread->copy, sizeof *registers + size, 1);
	*thread->copy = *registers;
	thread->copy->stack = pmu__cursor_of(memcpy(thread->copy + 1, bytes, size), size, false);
	thread->copy->stack_full = size == sizeof bytes;
}

/* Copies the stack of a thread that is in `thread->call`. False if it has woken meanwhile. */
static bool thread_copy_asleep(struct waits *waits, const struct architecture *architecture,
                               struct watched *thread)
{
	struct snapshot registers = {
		.cpu = thread->call.sp >> 32 ? architecture->wide : architecture->narrow,
		.asleep = true,
	};

	/* The arguments are registers too. On x86-64, vfork keeps its return address in one. */
	for (size_t i = 0; thread->call.number != UINT64_MAX && i < COUNT(thread->call.arguments);
	     i++)
		snapshot_set(&registers, call_convention_of(registers.cpu)->arguments[i],
		             thread->call.arguments[i]);
	snapshot_set(&registers, registers.cpu->sp, thread->call.sp);
	snapshot_set(&registers, registers.cpu->count, thread->call.pc);
	thread_copy(waits, thread, &registers);
	if (thread_is_still_in_call(thread) &&
	    task_schedstat((int)thread->tid).ran == thread->schedstat.ran)
		return true;
	free(thread->copy);
	thread->copy = NULL;
	waits->copied.count--;
	return false;
}

/* Why a process cannot be looked at, with the fix. */
static const char *why_unreadable(int pid)
{
	const char *user = strchr(task_status(pid, "Uid:"), '\t');
	long scope = pmu__sysctl("yama/ptrace_scope", 0);

	if (access(brief("%s/syscall", proc(getpid())), F_OK) != 0)
		return "it needs /proc/PID/syscall; mount a /proc of this pid namespace";
	if (user && geteuid() && number_or(user + 1, 0) != geteuid())
		return intern(
		        brief("process %d belongs to another user; run pmu as that one, or as root",
		              pid));
	if (scope)
		return intern(brief("Yama forbids tracing process %d, as kernel.yama.ptrace_scope "
		                    "is %ld; let pmu "
		                    "start it, or add CAP_SYS_PTRACE, or lower that",
		                    pid, scope));
	return intern(brief("process %d is set-id, not dumpable, or shielded by a filter; %s "
	                    "--cap-add SYS_PTRACE",
	                    pid, geteuid() ? "run pmu as root, with" : "start the container with"));
}

/* ==== 83. Stopping threads ==============================================
 * Only under --stop-threads, since any stop can cut a system call short. A thread is traced from the stop
 * until its copy is made, and pmu does nothing that could block in between. */

#ifndef SYS_clock_nanosleep /* in 32-bit musl */
#define SYS_clock_nanosleep SYS_clock_nanosleep_time32
#endif

/* Whether a sleeper's call restarts by itself after a stop. Most others would fail, start their timeout
 * anew, or return what they had done so far. */
static bool call_restarts(const struct watched *thread)
{
	static const uint16_t restarting[] = {
		SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll,           SYS_pselect6,
		SYS_wait4, SYS_waitid,    SYS_rt_sigsuspend,   SYS_restart_syscall,
#ifdef SYS_poll
		SYS_poll,  SYS_pause,
#endif
	};
	const struct call *call = &thread->call;
	struct stat file;

	if ((sizeof(long) == 8) != (call->sp >> 32 != 0)) /* another word size has other numbers */
		return false;
	EACH_OF (number, restarting)
		if (call->number == *number)
			return true;
	if (call->number == SYS_read ||
	    (call->number == SYS_write && call->arguments[2] <= PIPE_BUF))
		return stat(brief("%s/fd/%d", proc((int)thread->tid), (int)*call->arguments),
		            &file) == 0 &&
		       S_ISFIFO(file.st_mode);
	return call->number == UINT64_MAX;
}

/* A system call from which a stopped thread is about to return. */
struct finished_call {
	int64_t number; /* -1 for a program of another word size, whose numbers are not known */
	int64_t result;
	uint64_t arguments[4]; /* but for the first, which the result may have replaced */
};

/* The bytes that a vector call was asked to move. */
static uint64_t vector_size(pid_t tid, uint64_t address, uint64_t count)
{
	struct iovec parts[IOV_MAX];
	size_t size = task_read_memory(tid, parts, address,
	                               (size_t)MIN(count, COUNT(parts)) * sizeof *parts);
	uint64_t total = 0;

	for (size_t i = 0; i < size / sizeof *parts; i++)
		total += parts[i].iov_len;
	return total;
}

/* Whether the stop may have made a call return early. A read looks for signals between pages. */
static bool call_may_be_cut(pid_t tid, const struct finished_call *call)
{
	const uint64_t *arguments = call->arguments, moved = (uint64_t)call->result;
	bool whole_pages = moved % 4096 == 0;
	struct msghdr message = { 0 };

	if (call->result <= 0)
		return call->result == -EINTR;
	switch (call->number) {
	case SYS_read:
	case SYS_pread64:
		return whole_pages && moved < arguments[2];
	case SYS_readv:
		return whole_pages && moved < vector_size(tid, arguments[1], arguments[2]);
	case SYS_write:
	case SYS_sendto:
	case SYS_sendmmsg:
		return moved < arguments[2];
	case SYS_writev:
		return moved < vector_size(tid, arguments[1], arguments[2]);
	case SYS_recvfrom:
		return arguments[3] & MSG_WAITALL && moved < arguments[2];
	case SYS_recvmsg:
	case SYS_sendmsg:
		task_read_memory(tid, &message, arguments[1], sizeof message);
		return (call->number == SYS_sendmsg || arguments[2] & MSG_WAITALL) &&
		       moved < vector_size(tid, (uintptr_t)message.msg_iov,
		                           (uint64_t)message.msg_iovlen);
	case SYS_getrandom:
		return moved < arguments[1];
	case SYS_sendfile:
		return moved < arguments[3];
	case SYS_splice:
		return true;
	default:
		return call->number < 0 && whole_pages;
	}
}

/* Finds the call that a stop has come at the end of. False if there is none. */
static bool call_finished(pid_t tid, const struct snapshot *registers, struct finished_call *call)
{
	const struct call_convention *convention = call_convention_of(registers->cpu);
	const uint64_t *values = registers->registers;
	uint32_t instruction = 0;
	uint16_t short_instruction = 0;

	task_read_memory(tid, &instruction, values[UNWIND_PC] - 4, 4);
	task_read_memory(tid, &short_instruction, values[UNWIND_PC] - 2, 2);
	call->number = (int64_t)values[convention->number];
	call->result = registers->cpu->word == 4 ? (int32_t)values[convention->result]
	                                         : (int64_t)values[convention->result];
	for (size_t i = 0; i < COUNT(call->arguments); i++)
		call->arguments[i] = values[convention->arguments[i]];
	return (instruction && instruction == convention->instruction) ||
	       (short_instruction && short_instruction == convention->short_instruction);
}

/* Takes the registers and the stack of a thread that has stopped, and counts a call that this may have cut. */
static void thread_copy_stopped(struct waits *waits, const struct architecture *architecture,
                                struct watched *thread)
{
	enum { NT_GENERAL = 1 }; /* NT_PRSTATUS */
	enum { LARGEST_32_BIT_SET = 18 * 4, X86_ORIG_AX = sizeof(long) == 8 ? 15 : 11 };
	enum { X86_AX = sizeof(long) == 8 ? 10 : 6, ERESTARTNOHAND = 514 };
	long words[64];
	struct iovec set = { words, sizeof words };
	pid_t tid = (pid_t)thread->tid;
	struct finished_call call;

	if (syscall(SYS_ptrace, (long)TRACE_GET, (long)tid, (long)NT_GENERAL, &set) != 0)
		return;
	const struct unwind_cpu *cpu =
	        set.iov_len > LARGEST_32_BIT_SET ? architecture->wide : architecture->narrow;
	struct pmu__cursor all = pmu__cursor_of(words, set.iov_len, false);
	struct snapshot registers = { .cpu = cpu };
	bool native = cpu->word == sizeof(long);

	for (unsigned i = 0; i <= cpu->count; i++)
		snapshot_set(
		        &registers, i,
		        elf_peek(&all, unwind_slot(cpu, cpu->traced, i) * cpu->word, cpu->word));
	thread_copy(waits, thread, &registers);
	if (!call_finished(tid, &registers, &call))
		return;
	if (!native)
		call.number = -1;
	else if (ON_X86)
		call.number = words[X86_ORIG_AX];
	/* Only on x86 does the kernel decide after the stop whether to restart a call. */
	if (ON_X86 && call.number >= 0 && call.number != SYS_close && call.result == -EINTR) {
		words[X86_AX] = -ERESTARTNOHAND;
		syscall(SYS_ptrace, (long)TRACE_SET, (long)tid, (long)NT_GENERAL, &set);
	} else if (call_may_be_cut(tid, &call)) {
		waits->sums.disturbed++;
	}
}

/* In place of wait4: lets each thread go as soon as it has stopped. */
static pid_t stops_wait(void *tracer, int *status, struct rusage *usage)
{
	struct recorder *recorder = tracer;
	struct waits *waits = &recorder->waits;
	pid_t tid = wait4(-1, status, WNOHANG, usage);
	struct watched *thread = tid > 0 ? watched_find(waits, (uint32_t)tid) : NULL;
	bool stopped = tid > 0 && WIFSTOPPED(*status), expected = thread && thread->stopping;

	/* Its real parent will count the usage of a process that ends while it is traced. */
	if (stopped || (expected && tid != recorder->session.command.pid))
		*usage = (struct rusage){ 0 };
	if (stopped && expected)
		thread_copy_stopped(waits, recorder->plan.architecture, thread);
	if (stopped) {
		bool for_signal = *status >> 16 == 0;

		trace(TRACE_DETACH, tid, for_signal ? WSTOPSIG(*status) : 0);
	}
	if (expected) {
		thread->stopping = false;
		thread->wall.sleeps++; /* the kernel counts a stop as one */
		waits->stopping--;
	}
	return tid;
}

/* Stops the threads whose registers are wanted, and waits until all have been let go again. Until then
 * Ctrl-Z must not stop pmu, or they would stay as they are. */
static void threads_stop(struct recorder *recorder)
{
	struct session *session = &recorder->session;
	struct waits *waits = &recorder->waits;
	sigset_t all, before;

	if (!waits->to_stop.count)
		return;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	EACH (item, waits->to_stop) {
		struct watched *thread = *item;

		if (thread->stopping ||
		    (thread->activity == ACTIVITY_BLOCKED && !thread_is_still_in_call(thread)))
			continue;
		thread->stopping = trace(TRACE_SEIZE, (pid_t)thread->tid, 0) &&
		                   trace(TRACE_INTERRUPT, (pid_t)thread->tid, 0);
		waits->stopping += thread->stopping;
		command_reap(&session->command);
	}
	waits->to_stop.count = 0;
	while (waits->stopping && run_wait(session, UINT64_MAX))
		continue;
	/* One that is stuck in the kernel must not keep the run from ending. */
	for (uint64_t until = now() + SECOND; waits->stopping && now() < until;)
		run_sleep(session, until);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Turns the copies into stacks. A sleeper whose stack needs a register is then stopped for it, if it
 * may be and will not notice. */
static void threads_unwind(struct recorder *recorder)
{
	struct waits *waits = &recorder->waits;
	struct chain *chain = &recorder->chain;

	while (waits->copied.count) {
		struct watched *thread = waits->copied.items[--waits->copied.count];

		chain->count = 0;
		chain_unwind(recorder->model, chain, thread->copy,
		             task_get(recorder->model, thread->pid, thread->tid)->process);
		if (thread->copy->asleep &&
		    (chain->end == STACK_NO_RULE || chain->end == STACK_IN_JIT)) {
			chain->end = STACK_ASLEEP;
			if (waits->may_stop && call_restarts(thread))
				*PUSH(waits->to_stop) = thread;
		}
		/* One that has woken before its stop tells nothing of where it slept. */
		if (thread->activity != ACTIVITY_BLOCKED)
			stack_keep(&thread->awake, chain, 0);
		else if (thread->copy->registers[thread->copy->cpu->sp] == thread->call.sp)
			stack_keep(&thread->asleep, chain, 0);
		free(thread->copy);
		thread->copy = NULL;
		if (!waits->copied.count)
			threads_stop(recorder);
	}
}

/* ==== 84. Time off the CPU ==============================================
 * --off-cpu. A sample at each switch out gives the stack. The times come from the switch records, which
 * have a ring of their own, so that they outlast the loss of a sample. */

static void off_cpu_sample(struct recorder *recorder, const struct pmu__sample *sample,
                           struct process *process)
{
	struct watched *thread = watched_get(&recorder->waits, sample->pid, sample->tid);
	struct chain *chain = &recorder->chain;
	size_t from = 0;

	chain_build(recorder->model, chain, recorder->plan.architecture,
	            recorder->waits.event->attr.sample_regs_user, sample, recorder->plan.by_kernel,
	            process);
	/* Kernel frames that have no names would only split the stacks. */
	while (kernel_image(&recorder->model->origin)->problem && from < chain->count &&
	       chain->items[from] != PMU__CONTEXT_USER)
		from++;
	stack_keep(&thread->asleep, chain, from);
	thread->switches.sampled_at = sample->time;
}

static void off_cpu_add_wait(struct waits *waits, struct watched *thread, uint64_t length,
                             uint64_t ended)
{
	enum {
		MOST_APART = 200
	}; /* in a tenth of a second; the rest are summed, as short waits are */
	bool blocked = thread->activity == ACTIVITY_BLOCKED;
	bool apart = length >= MILLISECOND && ++waits->kept_apart <= MOST_APART;

	if (blocked)
		thread->switches.blocked += length;
	else
		thread->switches.preempted += length;
	waits_add(waits, thread, blocked ? ACTIVITY_BLOCKED : ACTIVITY_RUNNABLE, &thread->asleep,
	          length, apart ? ended : 0);
}

/* Ends a thread's stretch on or off the CPU. `was_off` is what the record at hand implies. */
static void off_cpu_settle(struct recorder *recorder, struct watched *thread, uint64_t time,
                           bool was_off)
{
	struct waits *waits = &recorder->waits;
	struct switch_times *times = &thread->switches;
	uint64_t began = times->since;
	/* At the start its state came from /proc, and may have changed since. */
	bool state_is_sure = thread->activity != ACTIVITY_UNKNOWN && began;

	times->since = MAX(began, run_time_at(&recorder->session.run, time));
	uint64_t length = times->since - began;

	waits->sums.lived += length;
	recorder->sink->time = MAX(recorder->sink->time, time);
	if (state_is_sure &&
	    was_off == (thread->activity == ACTIVITY_RUNNING)) { /* a switch was lost */
		times->gap += length;
		waits->sums.unseen += length;
		if (times->gap > (times->since - times->born) / 50 + MILLISECOND)
			waits->sums.gap_tid = thread->tid;
	} else if (was_off) {
		off_cpu_add_wait(waits, thread, length, time);
	}
}

static void off_cpu_switch(struct recorder *recorder, const struct pmu__header *header,
                           const struct pmu__sample *sample)
{
	struct waits *waits = &recorder->waits;
	bool out = header->misc & PMU__RECORD_MISC_SWITCH_OUT;

	if (!sample->tid || sample->tid == UINT32_MAX) /* it has been reaped */
		return;
	struct watched *thread = watched_get(waits, sample->pid, sample->tid);
	uint64_t sampled_at = thread->switches.sampled_at;

	off_cpu_settle(recorder, thread, sample->time, !out);
	thread->cpu = sample->cpu;
	thread->switches.sampled_at = 0;
	thread->activity = ACTIVITY_RUNNING;
	if (!out)
		return;
	thread->activity = header->misc & PMU__RECORD_MISC_SWITCH_OUT_PREEMPT ? ACTIVITY_RUNNABLE
	                                                                      : ACTIVITY_BLOCKED;
	waits->sums.switches++;
	if (sampled_at)
		waits->sums.cost += sample->time - sampled_at;
	else
		stack_forget(&thread->asleep, STACK_LOST);
}

static void off_cpu_thread_ends(struct recorder *recorder, struct watched *thread, uint64_t time,
                                bool was_off)
{
	off_cpu_settle(recorder, thread, time, was_off);
	folds_deliver(recorder);
	watched_drop(&recorder->waits, thread);
}

/* An exec from a second thread ends the first, and gives the second its id. Nothing else is left. */
static void off_cpu_exec(struct recorder *recorder, uint32_t pid, uint64_t time)
{
	struct waits *waits = &recorder->waits;

	if (watched_find(waits, pid))
		return;
	pointers threads = dict_entries(&waits->threads);

	EACH (item, threads)
		if (((struct watched *)*item)->pid == pid)
			off_cpu_thread_ends(recorder, *item, time, false);
	free(threads.items);
	struct watched *thread = watched_get(waits, pid, pid);

	thread->switches.born = thread->switches.since = run_time_at(&recorder->session.run, time);
}

/* A thread's life begins at its fork, with a wait for its first turn; the command's, at its exec. */
static void off_cpu_task(struct recorder *recorder, const struct pmu__header *header,
                         struct pmu__cursor body, uint64_t time)
{
	struct waits *waits = &recorder->waits;
	uint32_t pid = (uint32_t)elf_peek(&body, 0, 4), tid = (uint32_t)elf_peek(&body, 8, 4);

	if (header->type == PMU__RECORD_COMM && header->misc & PMU__RECORD_MISC_COMM_EXEC)
		off_cpu_exec(recorder, pid, time);
	if (header->type == PMU__RECORD_FORK && !recorder->session.target.no_inherit) {
		struct switch_times *times = &watched_get(waits, pid, tid)->switches;

		times->born = times->since = run_time_at(&recorder->session.run, time);
	}
	if (header->type == PMU__RECORD_EXIT && watched_find(waits, tid))
		off_cpu_thread_ends(recorder, watched_find(waits, tid), time, false);
}

/* No switch shows a thread that is asleep already. */
static void off_cpu_attach(struct recorder *recorder)
{
	struct waits *waits = &recorder->waits;

	EACH (target, recorder->session.target.threads) {
		if (!task_lives(target->tid, false))
			continue;
		struct watched *thread =
		        watched_get(waits, (uint32_t)target->pid, (uint32_t)target->tid);
		enum activity activity = call_read(thread->tid, &thread->call);

		thread->schedstat = task_schedstat(target->tid);
		if (activity == ACTIVITY_UNKNOWN)
			waits->sums.unseen_cause = intern(
			        brief("threads that were asleep at the start cannot be read: %s",
			              why_unreadable(target->pid)));
		if (activity == ACTIVITY_BLOCKED) {
			thread->activity = activity;
			thread_copy_asleep(waits, recorder->plan.architecture, thread);
		}
	}
	threads_unwind(recorder);
}

/* Nor does one end the wait of a thread that is still asleep. */
static void off_cpu_catch_up(struct recorder *recorder, uint64_t time)
{
	pointers threads = dict_entries(&recorder->waits.threads);

	EACH (item, threads) {
		struct watched *thread = *item;

		off_cpu_settle(recorder, thread, time,
		               thread->activity == ACTIVITY_BLOCKED ||
		                       thread->activity == ACTIVITY_RUNNABLE);
	}
	free(threads.items);
}

/* ==== 85. The wall clock ================================================
 * --wall, which needs no perf_event. At each look, every thread has lived for the time since the last.
 * The scheduler says how much of that it ran and waited for a CPU, and it slept for the rest. Only the
 * stacks are sampled: a sleeper's through /proc, and a running thread's by cpu-clock or by a stop. */

struct wall_process {
	int pid;
	bool left_out;   /* it was a child already */
	bool untracked;  /* no perf_event reports its names and mappings, so /proc must */
	bool faulted;    /* since its mappings were read; new code cannot run without a fault */
	uint32_t layout; /* a hash of those */
};

/* One look at all the threads. */
struct look {
	uint64_t elapsed;   /* since the last */
	pointers processes; /* it grows as children are found */
};

static void wall_know(struct wall_clock *wall, int pid, bool left_out, struct look *look)
{
	if (dict_get(&wall->processes, &pid, sizeof pid, 0))
		return;
	struct wall_process *process =
	        dict_get(&wall->processes, &pid, sizeof pid, sizeof *process);

	process->left_out = left_out;
	*PUSH(look->processes) = process;
}

static void wall_find_children(struct wall_clock *wall, int tid, struct look *look)
{
	pid_list children = task_children(tid);

	EACH (child, children)
		wall_know(wall, *child, !wall->count, look);
	free(children.items);
}

/* Whether perf_event follows the process. It lets go of one that runs a set-id program. */
static bool wall_is_tracked(struct recorder *recorder, struct wall_process *process, uint32_t tid)
{
	const struct task *task = dict_get(&recorder->model->tasks, &tid, sizeof tid, 0);

	process->untracked =
	        process->untracked || !recorder->helpers.tracker || (task && task->exited);
	return !process->untracked;
}

/* Notes the CPU and the name of a thread that has run. False if it has ended. */
static bool wall_describe_thread(struct recorder *recorder, struct wall_process *process,
                                 struct watched *thread)
{
	struct task_stat now;

	if (!task_stat_read(brief("%s/task/%u", proc((int)thread->pid), thread->tid), &now) ||
	    now.state == 'Z' || now.state == 'X')
		return false;
	thread->cpu = now.cpu;
	if (wall_is_tracked(recorder, process, thread->tid))
		return true;
	uint64_t faults = now.own.minor_faults + now.own.major_faults;

	process->faulted = process->faulted || !process->layout || faults != thread->wall.faults;
	thread->wall.faults = faults;
	if (!equal(now.comm, thread->wall.comm)) {
		folds_deliver(recorder);
		strcpy(thread->wall.comm, now.comm);
		describe_name(recorder->sink,
		              &(struct pmu__sample){ .pid = thread->pid,
		                                     .tid = thread->tid,
		                                     .time = recorder->sink->time },
		              now.comm);
	}
	return true;
}

/* `tid` is any thread of it that lives. */
static void wall_describe_mappings(struct recorder *recorder, struct wall_process *process,
                                   uint32_t tid)
{
	uint32_t layout = 1;
	struct lines lines;

	process->faulted = false;
	lines_open(&lines, brief("%s/maps", proc((int)tid)));
	for (const char *line; (line = lines_next(&lines));)
		if (pmu__match("* ??x? *", line))
			layout += key_hash(line, strlen(line));
	if (layout == process->layout)
		return;
	process->layout = layout;
	folds_deliver(recorder);
	describe_process(recorder->sink, process->pid, recorder->sink->time);
}

/* Whether a thread that is awake has slept since this was last asked. */
static bool wall_has_slept(struct watched *thread)
{
	uint64_t before = thread->wall.sleeps;

	thread->wall.sleeps =
	        number_or(task_status((int)thread->tid, "voluntary_ctxt_switches:"), 0);
	return thread->wall.sleeps != before;
}

/* Adds to a thread's life, and explains as much of it as the scheduler's accounts do. */
static void wall_book(struct watched *thread, struct schedstat now, uint64_t elapsed, bool slept)
{
	struct wall_times *times = &thread->wall;
	uint64_t ran = now.ran - MIN(now.ran, thread->schedstat.ran);
	uint64_t waited = now.waited - MIN(now.waited, thread->schedstat.waited);

	if (!now.ran && !now.waited && thread->activity == ACTIVITY_RUNNING)
		ran = elapsed; /* the kernel keeps no such accounts, so its state stands for them */
	if (!times->look && !slept)
		elapsed = MIN(elapsed, ran + waited); /* it is new, and that is its whole life */
	times->unbooked += elapsed;
	if (slept)
		times->asleep_at_most += elapsed;
	times->running += (int64_t)spend(&times->unbooked, ran);
	times->runnable += spend(&times->unbooked, waited);
	thread->schedstat = now;
}

static void wall_examine_thread(struct recorder *recorder, struct wall_process *process,
                                struct watched *thread, struct look *look)
{
	struct waits *waits = &recorder->waits;
	struct call call;
	enum activity activity = call_read(thread->tid, &call);
	struct schedstat now = task_schedstat((int)thread->tid);
	bool moved = !now.ran || now.ran != thread->schedstat.ran || activity != thread->activity;

	if (moved && !wall_describe_thread(recorder, process, thread))
		return;
	if (moved && !recorder->session.target.no_inherit)
		wall_find_children(&waits->wall, (int)thread->tid, look);
	bool slept = activity == ACTIVITY_BLOCKED || (moved && wall_has_slept(thread)) ||
	             thread->activity == ACTIVITY_BLOCKED;

	thread->activity = activity;
	if (activity == ACTIVITY_UNKNOWN) {
		if (!task_lives((int)thread->tid, false))
			return;
		waits->sums.unseen += look->elapsed;
		waits->sums.unseen_cause = why_unreadable(process->pid);
	}
	waits->sums.lived += look->elapsed;
	if (moved && slept && look->elapsed > 4 * waits->wall.step + 200 * MILLISECOND)
		waits->sums.late += look->elapsed;
	wall_book(thread, now, activity == ACTIVITY_UNKNOWN ? 0 : look->elapsed, slept);
	thread->wall.look = waits->wall.count + 1;
	if (slept && !waits->may_stop)
		stack_forget(&thread->awake, STACK_COMPLETE);
	if (activity == ACTIVITY_BLOCKED && moved) {
		thread->call = call;
		if (!thread_copy_asleep(waits, recorder->plan.architecture, thread))
			thread->activity = ACTIVITY_RUNNING;
	} else if (activity == ACTIVITY_RUNNING && waits->may_stop && look->elapsed &&
	           (moved || !thread->awake.items.count)) {
		*PUSH(waits->to_stop) = thread;
	}
}

static bool wall_wants_thread(struct recorder *recorder, const struct wall_process *process,
                              uint32_t tid)
{
	const struct target *target = &recorder->session.target;

	if (process->left_out)
		return false;
	if (target->no_inherit && recorder->waits.wall.count)
		return watched_find(&recorder->waits, tid);
	return !target->tids || pmu__listed(target->tids, 10, tid) ||
	       (target->pids && pmu__listed(target->pids, 10, (uint64_t)process->pid));
}

static void wall_examine_process(struct recorder *recorder, struct wall_process *process,
                                 struct look *look)
{
	struct waits *waits = &recorder->waits;
	struct pmu__directory threads;

	if (!pmu__directory_open(&threads, "%s/task", proc(process->pid))) {
		dict_remove(&waits->wall.processes, process);
		return;
	}
	uint32_t living = 0;

	for (const char *name; (name = pmu__directory_next(&threads, "*"));) {
		uint32_t tid = (uint32_t)number_or(name, 0);

		if (!wall_wants_thread(recorder, process, tid))
			continue;
		struct watched *thread = watched_get(waits, (uint32_t)process->pid, tid);

		wall_examine_thread(recorder, process, thread, look);
		if (thread->wall.look > waits->wall.count)
			living = tid;
	}
	if (process->faulted && living)
		wall_describe_mappings(recorder, process, living);
}

/* The first half of a look: reads each thread's state, and copies its stack. */
static void wall_examine(struct recorder *recorder)
{
	struct wall_clock *wall = &recorder->waits.wall;
	const struct target *target = &recorder->session.target;
	struct look look = { .processes = dict_entries(&wall->processes) };
	uint64_t time = now();

	if (wall->count) {
		look.elapsed = run_elapsed(&recorder->session.run) - wall->elapsed;
	} else {
		EACH (thread, target->threads)
			wall_know(wall, thread->pid, false, &look);
		wall->next = time;
	}
	wall->elapsed += look.elapsed;
	wall->next += (time - MIN(time, wall->next)) / wall->step * wall->step + wall->step;
	recorder->sink->time = time;
	if (target->is_command && !target->no_inherit) /* orphans come to pmu */
		wall_find_children(wall, getpid(), &look);
	for (size_t i = 0; i < look.processes.count; i++)
		wall_examine_process(recorder, look.processes.items[i], &look);
	free(look.processes.items);
	wall->count++;
	threads_stop(recorder);
}

/* A sample of cpu-clock delivers some of a thread's running time. */
static void wall_sample_taken(struct waits *waits, const struct pmu__sample *sample,
                              const struct chain *chain)
{
	struct watched *thread = watched_get(waits, sample->pid, sample->tid);

	thread->wall.running -= (int64_t)sample->period;
	stack_keep(&thread->awake, chain, 0);
	waits->wall.running += sample->period;
	waits->sums.running += sample->period;
}

/* Delivers the running time that no sample has. Without a stack from a stop, it is [running]. */
static void wall_pay_running(struct waits *waits, struct watched *thread, bool has_stack)
{
	const struct kept_stack none = { 0 };
	uint64_t time = (uint64_t)MAX(thread->wall.running, 0);

	waits_add(waits, thread, ACTIVITY_RUNNING, has_stack ? &thread->awake : &none, time, 0);
	thread->wall.running -= (int64_t)time;
	waits->wall.running += time;
	waits->sums.running += time;
	if (!has_stack)
		waits->sums.without_stack += time;
}

/* Explains the rest of a thread's life so far. It slept for as much of that as it can have. What is
 * left is a wait for a CPU that has not ended, or was taken from it by interrupts and the hypervisor. */
static void wall_settle(struct waits *waits, struct watched *thread)
{
	struct wall_times *times = &thread->wall;

	if (!thread->asleep.items.count)
		thread->asleep.end = STACK_LOST;
	waits_add(waits, thread, ACTIVITY_BLOCKED, &thread->asleep,
	          spend(&times->unbooked, times->asleep_at_most), 0);
	if (thread->activity == ACTIVITY_RUNNING &&
	    task_schedstat((int)thread->tid).ran == thread->schedstat.ran &&
	    times->unbooked > 10 * MILLISECOND) /* more than the accounts lag by */
		waits_add(waits, thread, ACTIVITY_RUNNABLE, &thread->awake, times->unbooked, 0);
	else
		times->running += (int64_t)times->unbooked;
	times->unbooked = times->asleep_at_most = 0;
}

static void wall_thread_ends(struct recorder *recorder, struct watched *thread)
{
	struct waits *waits = &recorder->waits;
	struct sink *sink = recorder->sink;
	const struct task *task =
	        dict_get(&recorder->model->tasks, &thread->tid, sizeof thread->tid, 0);

	thread->activity = ACTIVITY_UNKNOWN;
	wall_settle(waits, thread);
	wall_pay_running(waits, thread, waits->may_stop && thread->awake.items.count);
	if (task && !task->exited && *thread->wall.comm) { /* no perf_event will tell the model */
		folds_deliver(recorder);
		record_begin(sink, PMU__RECORD_EXIT, 0);
		put_pair(sink, thread->pid, thread->pid);
		put_pair(sink, thread->tid, thread->tid);
		put_word(sink, sink->time);
		task_record_end(sink, &(struct pmu__sample){ .pid = thread->pid,
		                                             .tid = thread->tid,
		                                             .time = sink->time });
	}
	watched_drop(waits, thread);
}

/* The second half of a look, once the mappings are known: gives each thread's time to its stacks. */
static void wall_account(struct recorder *recorder)
{
	/* Running time waits for a stack for this many periods; by chance, hardly ever that long. */
	enum { PATIENCE = 8 };
	struct waits *waits = &recorder->waits;

	threads_unwind(recorder);
	pointers threads = dict_entries(&waits->threads);

	EACH (item, threads) {
		struct watched *thread = *item;

		if (thread->wall.look != waits->wall.count) {
			wall_thread_ends(recorder, thread);
			continue;
		}
		if (thread->activity == ACTIVITY_BLOCKED)
			wall_settle(waits, thread);
		waits_add(waits, thread, ACTIVITY_RUNNABLE, &thread->awake, thread->wall.runnable,
		          0);
		thread->wall.runnable = 0;
		if (waits->may_stop && thread->activity == ACTIVITY_RUNNING &&
		    thread->awake.items.count)
			wall_pay_running(waits, thread, true);
		else if (thread->wall.running > PATIENCE * (int64_t)waits->wall.stack_period)
			wall_pay_running(waits, thread, false);
	}
	free(threads.items);
}

/* The rusage has the CPU time of tasks that ended between two looks. That gets a row of its own. */
static void wall_add_ended_tasks(struct recorder *recorder)
{
	struct waits *waits = &recorder->waits;
	uint64_t used =
	        usage_total(&recorder->session.usage, &recorder->session.command).of[USAGE_CPU];
	const struct watched nobody = { 0 };

	if (!recorder->session.usage.from_rusage ||
	    used < waits->wall.running + 2 * waits->wall.step)
		return;
	describe_name(recorder->sink, &(struct pmu__sample){ .time = recorder->sink->time },
	              "[ended tasks]");
	waits_add(waits, &nobody, ACTIVITY_RUNNING, &nobody.awake, used - waits->wall.running, 0);
}

/* Books all that the last look has found, as a file or a table ends. */
static void wall_catch_up(struct recorder *recorder, bool last_time)
{
	struct waits *waits = &recorder->waits;
	pointers threads = dict_entries(&waits->threads);

	EACH (item, threads) {
		struct watched *thread = *item;

		wall_settle(waits, thread);
		if (last_time || !waits->wall.stack_period)
			wall_pay_running(waits, thread,
			                 waits->may_stop && thread->awake.items.count);
	}
	free(threads.items);
	if (last_time)
		wall_add_ended_tasks(recorder);
}

/* Delivers all the waits up to that time. */
static void waits_catch_up(struct recorder *recorder, uint64_t time, bool last_time)
{
	if (PMU_WITH_WAITS && recorder->waits.event)
		off_cpu_catch_up(recorder, time);
	if (PMU_WITH_WAITS && recorder->waits.wall.step)
		wall_catch_up(recorder, last_time);
	folds_deliver(recorder);
}

/* ==== 86. Reconciling ===================================================
 * Sets each event's samples against its counter's own total, and gives each gap its share.
 * docs/statuses.md describes the shares. */

static const char *sampled_name(const struct event *event)
{
	return event_name(event, event->is.narrowed);
}

/* Its position among the stored events. */
static size_t stored_index(const struct stand_in *stand_in, const struct event *event)
{
	return event == stand_in->event ? 0 : event->index;
}

/* Whether the event must tick all the time that the target runs. */
static bool is_task_cycles(const struct target *target, const struct event *event)
{
	return pmu__is(&event->is, PMU__TYPE_HARDWARE, PMU__COUNT_HW_CPU_CYCLES) &&
	       !(event->attr.flags & PMU__EXCLUDE_USER) && !event->is.host_given &&
	       !target->whole_cpus;
}

/* A stopped counter's total stops with its samples, so only watching it can tell. */
static void cycles_watch(const struct recorder *recorder)
{
	enum { MOST_TAPS = 4096 };
	const uint64_t long_enough = 100 * MILLISECOND;

	EACH (item, recorder->session.events) {
		struct event *event = *item;

		if (!is_task_cycles(&recorder->session.target, event) ||
		    event->attr.flags & PMU__EXCLUDE_KERNEL || event->taps.count > MOST_TAPS)
			continue;
		event_read(event);
		EACH (tap, event->taps) {
			uint64_t still = tap->now.running - tap->before.running;

			if (tap->now.raw == tap->before.raw && still < long_enough)
				continue;
			if (tap->now.raw == tap->before.raw)
				recorder->window.tallies[event->index].stopped_time += still;
			tap->before = tap->now;
		}
	}
}

/* One event over one window. */
struct reconciliation {
	const struct event *event;
	const struct tally *tally;
	struct usage usage;      /* the target's, by the kernel's accounts */
	struct pmu__count total; /* with that of its stand-in */
	uint64_t time;           /* the target's CPU time */
	uint64_t user_time;      /* of that; all of it unless the rusage tells */
	uint64_t period;         /* between samples; in frequency mode, about the longest */
	uint64_t idle;           /* of a clock's total, what whole CPUs spent idle and unsampled */
	uint64_t left;           /* of the total, what has no share yet */
	struct accounts accounts;
};

static void reconcile_start(struct reconciliation *at, const struct recorder *recorder)
{
	const struct session *session = &recorder->session;
	const struct stand_in *stand_in = &recorder->stand_in;
	const struct event *event = at->event;
	bool is_clock = pmu__is_clock(&event->is);

	at->tally = &recorder->window.tallies[event->index];
	at->total = event_total(&session->target, event);
	if (stand_in->event) {
		struct pmu__count more = event_total(&session->target, stand_in->event);

		at->total.raw = stand_in->total ? event_total(&session->target, stand_in->total).raw
		                                : at->total.raw + more.raw;
		at->total.enabled += more.enabled;
		at->total.running += more.running;
	}
	at->time = at->user_time = event_total(&session->target, recorder->helpers.clock).raw;
	if (event->attr.flags & PMU__EXCLUDE_KERNEL && session->usage.from_rusage &&
	    usage_knows(&at->usage, USAGE_USER))
		at->user_time = MIN(at->time, at->usage.of[USAGE_USER]);
	at->left = (is_clock ? at->time : at->total.raw) + at->tally->advance;
	spend(&at->left, at->tally->repaid);
	at->period = event->attr.sample_period;
	if (event->attr.flags &
	    PMU__FREQ) { /* then that is a rate, which the kernel may miss fourfold */
		double seconds = (double)MAX(at->time, 1) / 1e9;

		at->period = MAX(at->tally->largest_period,
		                 scaled_by(at->left, 4 / (double)at->period / seconds));
	}
	at->accounts =
	        (struct accounts){ .event = event->index,
		                   .counted = at->left,
		                   .lost = at->total.lost + at->tally->lost_in_records,
		                   .throttles = at->tally->throttles,
		                   .throttled_time = MIN(at->tally->throttled_time, at->time) };
}

/* What a sample that was lost stood for. */
static uint64_t mean_period(const struct reconciliation *at)
{
	const struct pmu__attr *attr = &at->event->attr;
	bool varies = attr->flags & PMU__FREQ || attr->sample_type & PMU__SAMPLE_PERIOD;

	return varies && at->tally->samples ? at->tally->period / at->tally->samples : at->period;
}

static void reconcile_losses(struct reconciliation *at, const struct recorder *recorder)
{
	const struct event *stand_in = recorder->stand_in.event;
	struct accounts *accounts = &at->accounts;

	/* The kernel counts the reports of threads among the lost samples. */
	if (recorder->settings.thread_counts && mean_period(at))
		accounts->lost = MIN(accounts->lost, at->left / mean_period(at));
	accounts->shares[SHARE_LOST] = spend(&at->left, accounts->lost * mean_period(at));
	if (stand_in) {
		uint64_t lost = event_total(&recorder->session.target, stand_in).lost;

		accounts->lost += lost;
		accounts->shares[SHARE_LOST] += spend(&at->left, lost * stand_in->is.period);
	}
}

/* While it is throttled or off the PMU a counter stands still, so what it missed is an estimate. */
static void reconcile_standstills(struct reconciliation *at)
{
	struct accounts *accounts = &at->accounts;
	const struct pmu__count *total = &at->total;

	if (pmu__is_clock(&at->event->is)) {
		/* A throttle may span a sleep, so it cannot be believed beyond the time that is left. */
		accounts->throttled_time = spend(&at->left, at->tally->throttled_time);
		accounts->shares[SHARE_THROTTLED] = accounts->throttled_time;
	} else {
		double pace =
		        at->tally->throttled_events / (double)MAX(at->tally->throttled_time, 1);

		accounts->shares[SHARE_THROTTLED] = scaled_by(accounts->throttled_time, pace);
	}
	if (pmu__is_on_core(&at->event->is) &&
	    total->running < total->enabled - total->enabled / 100)
		accounts->shares[SHARE_MULTIPLEXED] =
		        MAX(1, total->running ? pmu__count_scaled(total) - total->raw : at->time);
}

/* A clock counts what it does not sample: a mode that is left out, and on some kernels an idle CPU. */
static void reconcile_excluded(struct reconciliation *at, const struct session *session)
{
	const struct usage *usage = &at->usage;
	uint64_t flags = at->event->attr.flags, excluded = 0;

	if (!pmu__is_clock(&at->event->is))
		return;
	at->idle = spend(&at->left, usage->of[USAGE_IDLE] + usage->of[USAGE_IOWAIT]);
	if (flags & PMU__EXCLUDE_KERNEL && session->usage.from_rusage &&
	    usage_knows(usage, USAGE_USER))
		excluded = at->time - at->user_time;
	else if (flags & (PMU__EXCLUDE_KERNEL | PMU__EXCLUDE_USER))
		excluded = at->left;
	at->accounts.shares[SHARE_EXCLUDED] = at->idle + spend(&at->left, excluded);
}

/* A task leaves up to a period on each CPU; under the stand-in, one of that on a CPU or two. */
static void reconcile_remainders(struct reconciliation *at, const struct recorder *recorder)
{
	const struct target *target = &recorder->session.target;
	uint64_t tasks = target->threads.count + (target->whole_cpus ? 0 : recorder->window.tasks);
	uint64_t served = recorder->window.exits_served,
	         *share = &at->accounts.shares[SHARE_REMAINDER];
	uint64_t each = at->event->attr.flags & PMU__FREQ ? at->period : at->period - 1;

	tasks -= MIN(tasks - 1, served);
	*share = spend(&at->left, scaled_by(each, (double)tasks * (double)target->cpus.count));
	if (recorder->stand_in.event)
		*share += spend(&at->left, 2 * served * recorder->stand_in.event->is.period);
}

static struct reconciliation reconcile(const struct recorder *recorder, const struct event *event,
                                       struct usage usage)
{
	struct reconciliation at = { .event = event, .usage = usage };
	uint64_t *shares = at.accounts.shares;

	reconcile_start(&at, recorder);
	shares[SHARE_KEPT] = spend(&at.left, at.tally->period);
	reconcile_losses(&at, recorder);
	reconcile_standstills(&at);
	reconcile_excluded(&at, &recorder->session);
	reconcile_remainders(&at, recorder);
	/* Before Linux 6.0, nothing tells of what was lost after the last record that fitted. */
	if (!(event->attr.read_format & PMU__FORMAT_LOST) && recorder->window.ring_was_full &&
	    !recorder->sink->full && mean_period(&at) && at.left >= mean_period(&at)) {
		at.accounts.lost += at.left / mean_period(&at);
		shares[SHARE_LOST] += spend(&at.left, at.left);
	}
	shares[SHARE_UNEXPLAINED] = at.left;
	return at;
}

/* ==== 87. The ledger of samples =========================================
 * The lines of one window: a recording, a file of the flight recorder, or a table of top. */

static const char *why_samples_were_lost(const struct recorder *recorder)
{
	enum { LARGE_RING = 32 << 20 };
	const struct sample_plan *plan = &recorder->plan;
	const char *fix = LAST(recorder->session.rings)->map.size < LARGE_RING
	                          ? "raise -m, or sample less often (-F, -c)"
	                          : "sample less often (-F, -c)";

	if (plan->rings_shrank)
		return "a buffer was full, and could be no larger; raise the locked-memory limit "
		       "(ulimit -l)";
	if (!plan->architecture || plan->by_kernel)
		return intern(brief("a buffer was full; %s", fix));
	return intern(brief(
	        "unwinding could not keep up; %s%s", fix,
	        architecture_has_pointers(plan->architecture) ? ", or use --call-graph fp" : ""));
}

static const char *why_off_the_pmu(const struct session *session, const struct event *event)
{
	if (event->some_kinds)
		return "only some kinds of core have it";
	if (cpus_without_pmu(session))
		return intern(brief("%s; use -e cpu-clock", cpus_without_pmu(session)));
	return "sample fewer events, or stop what holds the counters";
}

/* Samples that were taken and lost, and time in which none could be taken. */
static void ledger_add_losses(struct ledger *ledger, const struct recorder *recorder,
                              const struct reconciliation *at)
{
	const struct accounts *accounts = &at->accounts;
	uint64_t off_the_pmu = accounts->shares[SHARE_MULTIPLEXED];

	ledger_add(ledger,
	           recorder->window.ring_was_full ? RULE_LOST_SAMPLES : RULE_DROPPED_SAMPLES,
	           accounts->lost, accounts->lost + at->tally->samples,
	           why_samples_were_lost(recorder));
	ledger_add(ledger, RULE_THROTTLED, accounts->throttled_time, at->time, NULL);
	EACH (tap, at->event->taps)
		off_the_pmu = MAX(off_the_pmu, tap->pushed_off);
	if (off_the_pmu)
		ledger_add(ledger, RULE_OFF_THE_PMU, off_the_pmu, accounts_total(accounts),
		           why_off_the_pmu(&recorder->session, at->event));
	if (!at->event->is.narrowed)
		return;
	/* The rusage leaves out children that were not waited for, whose time is not the kernel's. */
	uint64_t kernel_time = pmu__is_clock(&at->event->is)
	                               ? accounts->shares[SHARE_EXCLUDED]
	                               : MIN(at->time - at->user_time, at->usage.of[USAGE_SYSTEM]);

	ledger_add(ledger, RULE_KERNEL_MISSING, kernel_time, at->time,
	           why_narrowed("sampling there"));
	ledger_add_cause(ledger, RULE_NARROWED, "kernel mode was not permitted");
}

/* Whether the counter ran, and its overflows brought no sample at all. */
static bool is_silent(struct session *session, const struct reconciliation *at)
{
	enum { ENOUGH_FOR_ANY_RATE = 10000 };

	if (pmu__is_clock(&at->event->is) || at->tally->samples || at->accounts.lost)
		return false;
	if (at->event->attr.flags & PMU__FREQ)
		return at->accounts.counted > ENOUGH_FOR_ANY_RATE;
	return pmu__is_on_core(&at->event->is) && at->accounts.counted > at->period &&
	       trial_interrupt(&session->machine);
}

/* A counter whose interrupt does not come, or that has stopped. */
static void ledger_add_stoppages(struct ledger *ledger, struct session *session,
                                 const struct reconciliation *at)
{
	const double slowest_ghz = 0.05;
	const struct event *event = at->event;
	const uint64_t *shares = at->accounts.shares;
	bool is_clock = pmu__is_clock(&event->is),
	     user_only = event->attr.flags & PMU__EXCLUDE_KERNEL;
	const char *cause = pmu__is_on_core(&event->is)
	                            ? "the PMU's overflow interrupt may not arrive: see `pmu list "
	                              "--probe`, or use -e cpu-clock"
	                            : "the kernel gives no cause";
	/* The split of the rusage is by ticks, so a user-mode clock may seem to lack some of those. */
	uint64_t least =
	        MAX(FEWEST_SAMPLES * at->period, is_clock && user_only ? 100 * MILLISECOND : 0);

	if (is_silent(session, at))
		ledger_add_cause(ledger, RULE_NEVER_SAMPLED, cause);
	else if (shares[SHARE_UNEXPLAINED] >
	         least + (at->idle ? PROC_TICK * session->target.cpus.count : 0))
		ledger_add(ledger, RULE_NEVER_SAMPLED, shares[SHARE_UNEXPLAINED],
		           at->accounts.counted - shares[SHARE_EXCLUDED], cause);
	ledger_add(ledger, RULE_COUNTER_STOPPED, MIN(at->tally->stopped_time, at->time), at->time,
	           NULL);
	double ghz = ratio(accounts_total(&at->accounts), at->user_time);
	bool long_enough = user_only
	                           ? at->user_time < at->time && at->user_time >= 100 * MILLISECOND
	                           : at->time >= MILLISECOND;

	if (is_task_cycles(&session->target, event) && !event->some_kinds &&
	    !at->tally->stopped_time && at->total.raw && ghz < slowest_ghz &&
	    (long_enough || (session->usage.from_rusage && at->user_time >= 100 * MILLISECOND)))
		ledger_add_cause(ledger, RULE_COUNTER_SLOW, intern(brief("%.3f", ghz)));
}

/* What the samples should add up to. */
static uint64_t weight_due(const struct reconciliation *at)
{
	const uint64_t *shares = at->accounts.shares;
	uint64_t due = accounts_total(&at->accounts), stolen = at->accounts.counted;

	if (!pmu__is_clock(&at->event->is))
		return due;
	/* A mode that the user left out is no gap. Its time is known only by ticks, so it may hide in the
	 * unexplained. */
	if (pmu__counts_all_modes(&at->event->is))
		return due - shares[SHARE_EXCLUDED] - shares[SHARE_UNEXPLAINED];
	/* Nor is idle time, or the time that a hypervisor took, which the clock has and the accounts lack. */
	spend(&stolen,
	      usage_knows(&at->usage, USAGE_CPU) ? at->usage.of[USAGE_CPU] + at->idle : stolen);
	return due - at->idle - MIN(shares[SHARE_UNEXPLAINED], stolen);
}

static const char *why_coverage_is_low(const struct reconciliation *at, uint64_t gap)
{
	const uint64_t *shares = at->accounts.shares;

	if (pmu__is_clock(&at->event->is) && at->event->is.narrowed &&
	    shares[SHARE_REMAINDER] < gap)
		return why_narrowed("sampling the kernel");
	if (at->event->attr.flags & PMU__FREQ)
		return "the kernel's frequency mode is to blame; use -c";
	if (shares[SHARE_REMAINDER] > shares[SHARE_UNEXPLAINED])
		return "short tasks ended before their next sample; sample more often (-F, -c)";
	return "cause unknown";
}

/* Whatever explains the gap, samples that stand for too little of the count, or for too much, give wrong shares. */
static void ledger_close_weight(struct ledger *ledger, const struct reconciliation *at)
{
	const struct tally *tally = at->tally;
	const struct event *event = at->event;
	uint64_t counted = at->accounts.counted, surplus = tally->period, busy = at->time;

	ledger->due = weight_due(at);
	ledger->seen = tally->period;
	const char *cause = why_coverage_is_low(at, ledger->due - MIN(ledger->due, ledger->seen));

	spend(&surplus, counted + tally->carried);
	ledger_add(ledger, RULE_OVERWEIGHT, surplus, counted, cause);
	if (usage_knows(&at->usage, USAGE_IDLE))
		busy = at->usage.of[USAGE_CPU];
	if (pmu__is_clock(&event->is))
		busy = MIN(busy, ledger->due);
	if (tally->samples < FEWEST_SAMPLES && event->attr.sample_period != 1 &&
	    counted >= FEWEST_SAMPLES)
		ledger_add(ledger, RULE_FEW_SAMPLES, busy, busy, NULL);
	if (event->attr.flags & PMU__FREQ) {
		if (tally->samples < FEWEST_SAMPLES && at->time < FEWEST_SAMPLES * MILLISECOND)
			return;
		ledger_add(ledger, RULE_HEAVY_SAMPLE, tally->largest_period,
		           MAX(ledger->due, ledger->seen), cause);
		ledger->period = 0; /* it is only a guess */
	}
	ledger_close(ledger, RULE_LOW_COVERAGE, 0, cause);
}

static struct accounts event_accounts(struct recorder *recorder, struct event *event,
                                      struct usage usage, struct ledger *ledger)
{
	struct reconciliation at = reconcile(recorder, event, usage);
	double stopped = MIN(ratio(at.tally->stopped_time, at.time), 0.999);

	ledger->period = at.event->attr.flags & PMU__FREQ ? 0 : at.period;
	ledger_add_losses(ledger, recorder, &at);
	ledger_add_event(ledger, &recorder->session, event);
	if (!recorder->sink->full) {
		ledger_add_stoppages(ledger, &recorder->session, &at);
		ledger_close_weight(ledger, &at);
	}
	at.accounts.shares[SHARE_UNEXPLAINED] +=
	        scaled_by(accounts_total(&at.accounts), stopped / (1 - stopped));
	return at.accounts;
}

/* The waits, with the CPU time where they leave that out, must add up to the time that the threads lived. */
static struct accounts waits_accounts(const struct recorder *recorder, struct usage usage,
                                      struct ledger *ledger)
{
	const struct waits *waits = &recorder->waits;
	const struct wait_sums *sums = &waits->sums;
	uint64_t kept = recorder->window.tallies[waits->series->index].period, gap = sums->unseen;
	struct accounts accounts = { waits->series->index, .counted = kept + gap,
		                     .shares = { kept } };
	const char *cause = sums->unseen ? "switches were lost; raise -m"
	                                 : "the clocks disagree about so many switches";

	if (waits->event) {
		uint64_t ran =
		        MIN(sums->lived,
		            event_total(&recorder->session.target, recorder->helpers.clock).raw);

		gap = MAX(kept + ran, sums->lived) - MIN(kept + ran, sums->lived);
		accounts.counted = MAX(sums->lived - ran, kept);
		ledger_add(ledger, RULE_SWITCH_COST, sums->cost, ran,
		           intern(grouped(sums->switches)));
	}
	accounts.shares[SHARE_UNEXPLAINED] = accounts.counted - kept;
	ledger_add(ledger, RULE_WAITS_MISSING, gap, sums->lived,
	           sums->unseen_cause ? sums->unseen_cause : cause);
	if (sums->gap_tid)
		ledger_add_cause(
		        ledger, RULE_SWITCHES_LOST,
		        intern(brief("the accounts of thread %u have a gap, as switches were lost",
		                     sums->gap_tid)));
	ledger_add(ledger, RULE_LATE_LOOKS, sums->late, sums->lived, NULL);
	ledger_add(ledger, RULE_CALLS_CUT, sums->disturbed, sums->disturbed, NULL);
	if (!waits->may_stop)
		ledger_add(ledger, RULE_RUNNING_UNNAMED, sums->without_stack, sums->running, NULL);
	ledger_add(ledger, RULE_QUOTA, usage.of[USAGE_THROTTLED], usage.of[USAGE_THROTTLED], NULL);
	return accounts;
}

/* The lines that hold for all of a window's events. */
static void ledger_of_window(struct ledger *ledger, struct recorder *recorder, bool whole_run)
{
	struct session *session = &recorder->session;
	const struct window *window = &recorder->window;
	const struct event *tracker = recorder->helpers.tracker;
	uint64_t tasks_lost =
	        MAX(window->tasks_lost, tracker ? event_total(&session->target, tracker).lost : 0);

	if (PMU_WITH_WAITS && recorder->waits.wall.step) { /* it needs no counter to see a task */
		ledger_add_survivors(ledger, &session->run);
		ledger_add_if(ledger, RULE_NEVER_ON,
		              whole_run && session->target.gated && !session->run.elapsed);
	} else {
		ledger_of_target(ledger, session, whole_run);
	}
	for (size_t site = 0; session->target.whole_cpus && site < session->target.cpus.count;
	     site++)
		ledger_add_cpu(ledger, &session->witness, site);
	ledger_add_if(ledger, RULE_MAX_SIZE, recorder->sink->full);
	if (PMU_WITH_WAITS && window->switches_lost)
		ledger_add_cause(ledger, RULE_SWITCHES_LOST,
		                 intern(brief("%s records of switches were lost",
		                              grouped(window->switches_lost))));
	if (tasks_lost || window->mappings_in_doubt)
		ledger_add_cause(ledger, RULE_MAPPINGS_LOST,
		                 tasks_lost ? intern(grouped(tasks_lost)) : "some");
	ledger_add_if(ledger, RULE_THREAD_COUNTS, window->threads_unreported);
	ledger_add_if(ledger, RULE_JIT_CLOCK, recorder->model->origin.jit_in_doubt);
	ledger_add_if(ledger, RULE_FILE_SHRANK, file_shrank);
}

/* The target's usage since the window began. */
static struct usage window_usage(const struct recorder *recorder)
{
	struct usage usage = usage_total(&recorder->session.usage, &recorder->session.command);

	for (enum usage_kind kind = 0; kind < USAGE_RSS; kind++)
		spend(&usage.of[kind], recorder->window.usage_before.of[kind]);
	return usage;
}

/* Judges the window, and gives each event its accounts. Returns a new vector of all that was found, after
 * what holds for the whole run. */
static findings window_judge(struct recorder *recorder, bool whole_run)
{
	struct usage usage = window_usage(recorder);
	struct ledger ledger = { 0 };
	findings found = { 0 };

	ledger_of_window(&ledger, recorder, whole_run);
	bool closes = ledger_judge(&ledger, &found);

	EACH (finding, recorder->standing)
		closes = closes && finding->severity != WARNING;
	EACH (item, recorder->model->series) {
		struct series *series = *item;

		ledger = (struct ledger){ .subject = series->name };
		if (PMU_WITH_WAITS && series == recorder->waits.series)
			series->accounts = waits_accounts(recorder, usage, &ledger);
		else
			series->accounts = event_accounts(
			        recorder, recorder->session.events.items[series->index], usage,
			        &ledger);
		series->accounts.complete = series->is_complete =
		        ledger_judge(&ledger, &found) && closes;
		series->has_accounts = true;
	}
	return found;
}

/* ==== 88. Spilling ======================================================
 * While one record takes long (a symbol table, a slow pipe), a timer moves the rings' contents to
 * larger rings of pmu's own. Those take memory only while they hold something. */

enum { SPILL_SQUEEZED = 1 << 15 }; /* a spare bit of `misc` */

static void ring_look(struct recorder *recorder, size_t index, size_t largest_record)
{
	struct ring *ring = &recorder->session.rings.items[index];
	size_t waiting = ring_waiting(&ring->map);

	if (ring->owner == recorder->helpers.switches)
		return;
	if (ring->owner != recorder->helpers.tracker) {
		recorder->window.ring_was_full |= waiting + largest_record > ring->map.size;
	} else if (waiting + 512 > ring->map.size && ring->state != RING_FILLED) {
		/* The kernel would say so only with its next record. One with a long path may have been lost
		 * while there was still room for others. */
		ring->state = RING_FILLED;
		ring->sure = ring_waiting(&recorder->spill.rings[index]) + waiting -
		             MIN(waiting, PATH_MAX);
	}
}

/* The room that a sample's stack copy has in the ring, and does not use. Near the limit on a record's
 * size, the kernel shortens the copy instead. */
PMU__INLINE size_t sample_slack(const struct pmu__header *header, size_t copy, uint64_t used)
{
	return header->type == PMU__RECORD_SAMPLE && used && used < copy && copy < header->size &&
	                       header->size < 65000
	               ? (copy - (size_t)used) / 8 * 8
	               : 0;
}

static void spill_put(struct pmu__ring *to, const struct pmu__ring *from, size_t offset,
                      size_t size)
{
	size_t at = (size_t)to->page->data_head & (to->size - 1), first = MIN(size, to->size - at);
	char *data = (char *)to->page + to->page_size;

	pmu__ring_copy(from, offset, data + at, first);
	pmu__ring_copy(from, offset + first, data, size - first);
	to->page->data_head += size;
}

static void spill_patch(const struct pmu__ring *ring, size_t at, const void *word)
{
	for (size_t i = 0; i < 8; i++)
		((char *)ring->page)[ring->page_size + ((at + i) & (ring->size - 1))] =
		        ((const char *)word)[i];
}

static struct recorder *spilling; /* for the timer's handler */

/* A record leaves its slack behind, and notes how much that was beside its last word. */
static void spill_rings(int number)
{
	struct recorder *recorder = spilling;

	(void)number;
	for (size_t i = 0; recorder->spill.allowed && i < recorder->session.rings.count; i++) {
		struct pmu__ring *from = &recorder->session.rings.items[i].map,
		                 *to = &recorder->spill.rings[i];
		size_t copy = recorder->session.rings.items[i].owner->attr.sample_stack_user;
		uint32_t head = pmu__ring_head(from);
		struct pmu__header header;
		uint64_t used;

		ring_look(recorder, i, from->size / 8);
		if (ring_waiting(from) < from->size / 8)
			continue;
		while (pmu__ring_peek(from, head, &header) &&
		       header.size <= to->size - ring_waiting(to)) {
			size_t at = (size_t)to->page->data_head, size = header.size;

			pmu__ring_word(from, size - 8, &used);
			size_t slack = copy ? sample_slack(&header, copy, used) : 0;
			spill_put(to, from, 0, size - slack);
			pmu__ring_skip(from, size);
			recorder->spill.used = true;
			if (!slack)
				continue;
			header.size = (uint16_t)(size - slack);
			header.misc |= SPILL_SQUEEZED;
			used |= (uint64_t)slack << 32;
			spill_patch(to, at, &header);
			spill_patch(to, at + header.size - 8, &used);
		}
	}
}

/* Takes up to `room` bytes in all, and goes without what cannot be had. */
static void spill_start(struct recorder *recorder, uint64_t room)
{
	const struct session *session = &recorder->session;
	size_t size = 32 << 20;

	while (size * session->target.cpus.count > MIN(room, 128 << 20))
		size /= 2;
	recorder->spill.rings = allocate(session->rings.count * sizeof *recorder->spill.rings);
	for (size_t i = 0; i < session->rings.count; i++) {
		struct pmu__ring *ring = &recorder->spill.rings[i];

		*ring = session->rings.items[i].map;
		ring->size =
		        MIN(ring->size * 64,
		            session->rings.items[i].owner == recorder->helpers.tracker ? size / 8
		                                                                       : size);
		ring->page = mmap(NULL, ring->page_size + ring->size, PROT_READ | PROT_WRITE,
		                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (ring->page == MAP_FAILED)
			*ring = (struct pmu__ring){ .page = allocate(sizeof *ring->page) };
	}
	spilling = recorder;
	/* Not SIGALRM, which is passed on to the command. libc's timers would bring in threads. */
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = spill_rings, .sa_flags = SA_RESTART },
	          NULL);
	syscall(SYS_timer_create, (long)CLOCK_MONOTONIC,
	        &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG },
	        &recorder->spill.timer);
}

#ifndef SYS_timer_settime /* in 32-bit musl */
#define SYS_timer_settime SYS_timer_settime32
#endif

static void spill_timer(const struct recorder *recorder, bool on)
{
	long every = on ? 2 * (long)MILLISECOND : 0;

	if (recorder->session.rings.count)
		syscall(SYS_timer_settime, (long)recorder->spill.timer, 0L,
		        (long[]){ 0, every, 0, every }, NULL);
}

static inline void spill_allow(struct recorder *recorder, bool allowed)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	recorder->spill.allowed = allowed;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static void spill_release(struct recorder *recorder)
{
	bool used = false;

	for (struct pmu__ring *ring = recorder->spill.rings;
	     recorder->spill.used && ring < recorder->spill.rings + recorder->session.rings.count;
	     ring++) {
		used = used || ring_waiting(ring);
		if (ring->page->data_head && !ring_waiting(ring))
			madvise(ring->page, ring->page_size + ring->size, MADV_DONTNEED);
	}
	recorder->spill.used = used;
}

/* ==== 89. Taking records ================================================
 * Applies each of the kernel's records to the model, and passes it on to the sink. */

struct event_id {
	uint64_t id;
	struct event *event;
	size_t siblings; /* the event's counters on the same thread, this one included */
	uint64_t period, period_began, throttled_at;
	double pace;          /* events a nanosecond, in the period that brought on the throttle */
	uint64_t of_children; /* under -s, what the threads that inherited it have reported */
};

static void maps_lost(struct recorder *recorder)
{
	recorder->session.census.lost = recorder->window.mappings_in_doubt = true;
	recorder->lost_maps.losses++;
	recorder->lost_maps.until = UINT64_MAX;
}

static __attribute__((noinline)) void maps_hide(struct recorder *recorder, struct process *process,
                                                const struct pmu__sample *sample)
{
	describe_name(recorder->sink, sample, "[unknown]");
	describe_mapping(recorder->sink, "1000-100000000000000 r-xp 0 0:0 0 [lost mappings]",
	                 sample);
	process->blanked = process->version;
	*PUSH(recorder->lost_maps.pids) = process->pid;
}

/* Every record up to `time` has been taken. */
static void maps_read_again(struct recorder *recorder, uint64_t time)
{
	if (recorder->lost_maps.until == UINT64_MAX)
		recorder->lost_maps.until = now();
	if (time < recorder->lost_maps.until)
		return;
	EACH (pid, recorder->lost_maps.pids) {
		struct process *process =
		        dict_get(&recorder->model->processes, pid, sizeof *pid, 0);

		if (process && process->trusted != recorder->lost_maps.losses &&
		    process->exited_tasks < process->tasks) {
			process->trusted = recorder->lost_maps.losses;
			describe_process(recorder->sink, (int)*pid, recorder->sink->time);
		}
	}
	recorder->lost_maps.pids.count = 0;
}

static struct event_id *event_by_id(struct recorder *recorder, uint64_t id)
{
	if (!recorder->sources.last || recorder->sources.last->id != id)
		recorder->sources.last = dict_get(&recorder->sources.by_id, &id, sizeof id, 0);
	return recorder->sources.last;
}

/* Unwinds a sample, and notes how its stack ends. */
HOT static const struct chain *take_chain(struct recorder *recorder, const struct event *event,
                                          const struct pmu__sample *sample, struct process *process)
{
	struct chain *chain = &recorder->chain;
	size_t links = pmu__left(&sample->chain) / 8;

	chain_build(recorder->model, chain, recorder->plan.architecture,
	            event->attr.sample_regs_user, sample, recorder->plan.by_kernel, process);
	if (recorder->plan.by_kernel && links > recorder->plan.kernel_depth &&
	    links - 1 - (*chain->items == PMU__CONTEXT_KERNEL) >= recorder->plan.kernel_depth)
		chain->end = STACK_TOO_DEEP;
	/* A read brings the missing pages in, so that the next copies go further. */
	if (chain->end == STACK_NOT_COPIED) {
		char scratch[RECORD_LIMIT];
		size_t rest = event->attr.sample_stack_user - pmu__left(&sample->stack);

		task_read_memory((int)sample->pid, scratch, chain->copy_end, rest);
	}
	return chain;
}

HOT static void take_sample(struct recorder *recorder, const struct pmu__header *header,
                            const uint64_t *words)
{
	const uint8_t *bytes = (const uint8_t *)words;
	struct pmu__cursor body = { bytes, bytes + header->size - sizeof *header, false, false };
	struct event_id *source = event_by_id(recorder, words[3 + recorder->settings.addresses]);
	struct pmu__sample sample;

	if (!source || !pmu__decode(&source->event->attr, true, &body, &sample))
		return;
	source->period = sample.period;
	source->period_began = sample.time;
	struct sighting seen = {
		recorder->model->series.items[stored_index(&recorder->stand_in, source->event)],
		&sample,
		task_again(recorder->model, sample.pid, sample.tid),
		NULL,
		mode_of(header),
		header->misc
	};
	struct tally *tally = &recorder->window.tallies[seen.series->index];
	struct process *process = seen.task->process;

	recorder->sink->time = sample.time;
	model_advance(recorder->model, sample.time);
	if (process->trusted != recorder->lost_maps.losses &&
	    process->blanked != process->version && sample.pid + 1 > 1)
		maps_hide(recorder, process, &sample);
	if (PMU_WITH_WAITS && source->event == recorder->waits.event) {
		off_cpu_sample(recorder, &sample, process);
		return;
	}
	tally->samples++;
	tally->period += sample.period;
	tally->largest_period = MAX(tally->largest_period, sample.period);
	if (recorder->settings.stacks) {
		seen.chain = take_chain(recorder, source->event, &sample, process);
		stack_tally_add(&tally->stacks, seen.chain, sample.period);
	}
	if (PMU_WITH_WAITS && recorder->waits.wall.step && seen.chain)
		wall_sample_taken(&recorder->waits, &sample, seen.chain);
	recorder->sink->sample(recorder->sink, &seen);
}

static void put_thread_count(struct sink *sink, const struct event *event,
                             const struct pmu__sample *trailer, const struct pmu__count *count)
{
	record_begin(sink, PMU__RECORD_READ, 0);
	put_pair(sink, trailer->pid, trailer->tid);
	put(sink, (uint64_t[]){ count->raw, count->enabled, count->running, event->index + 1 }, 32);
	record_end_with(sink, trailer, event->index + 1);
}

/* A thread that inherited an event reports once for each CPU as it ends. Only all of those make a
 * count. */
static void take_thread_part(struct recorder *recorder, struct event_id *source,
                             const struct pmu__sample *trailer, const struct pmu__count *part)
{
	const struct event *event = source->event;
	uint32_t key[] = { trailer->tid, (uint32_t)event->index };
	struct {
		uint32_t key[2];
		size_t parts;
		struct pmu__count count;
	} *thread = dict_get(&recorder->sources.thread_parts, key, sizeof key, sizeof *thread);

	source->of_children += part->raw;
	pmu__count_add_part(&thread->count, part);
	if (++thread->parts < source->siblings)
		return;
	put_thread_count(recorder->sink, event, trailer, &thread->count);
	recorder->window.tallies[event->index].threads_reported++;
	dict_remove(&recorder->sources.thread_parts, thread);
}

/* The kernel lifts a throttle at its next tick, but says so only when the task next runs. */
static void take_throttle(const struct recorder *recorder, struct event_id *source, bool begins,
                          uint64_t time)
{
	struct tally *tally =
	        &recorder->window.tallies[stored_index(&recorder->stand_in, source->event)];
	struct timespec tick = { 0 };

	if (source->throttled_at)
		clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	uint64_t length = MIN(time - source->throttled_at, (uint64_t)tick.tv_nsec);

	tally->throttled_time += length;
	tally->throttled_events += source->pace * (double)length;
	tally->throttles += begins;
	source->throttled_at = begins ? time : 0;
	source->pace = ratio(source->period, time - source->period_began);
	source->period_began = time;
}

/* No record ends a throttle that the run ends in. */
static void throttles_end(const struct recorder *recorder, uint64_t time)
{
	pointers sources = dict_entries(&recorder->sources.by_id);

	EACH (source, sources)
		take_throttle(recorder, *source, false, time);
	free(sources.items);
}

/* A file with no build id is known by its inode, which it keeps when it is overwritten. So the record
 * gets the stamp of the content, if that is still the one that was mapped. */
static void mapping_stamp(struct model *model, uint64_t *words, const struct pmu__sample *sample)
{
	enum { INODE = 5, GENERATION, PATH = 8 };
	struct process *process = task_get(model, sample->pid, sample->tid)->process;
	struct stat status;

	if (!words[INODE] || !model->origin.boot)
		return;
	if (!process->space)
		process_find_root(model, process);
	int fd = open_beneath(process->root ? process->root->fd : own_root(&model->origin),
	                      (const char *)(words + PATH), 0);
	if (fstat(fd, &status) == 0 && (uint32_t)status.st_ino == (uint32_t)words[INODE]) {
		bool since = changed(&status) > model->origin.boot + sample->time &&
		             changed(&status) <= clock_now(CLOCK_REALTIME);

		words[GENERATION] |= (uint64_t)(since ? STAMP_IN_DOUBT : stamp_of(&status)) << 32;
	}
	close(fd);
}

static void take_task_record(struct recorder *recorder, const struct pmu__header *header,
                             uint64_t *words, struct ring *ring)
{
	struct pmu__cursor body = pmu__cursor_of(words, header->size - sizeof *header, false);
	struct pmu__sample sample;

	if (!pmu__decode(&ring->owner->attr, false, &body, &sample))
		return;
	if (header->type == PMU__RECORD_LOST) {
		recorder->window.tasks_lost += words[1];
		if (ring->state != RING_DOUBTED)
			maps_lost(recorder);
		ring->state = RING_WHOLE;
		return;
	}
	if (!*(const uint32_t *)
	             words) /* its pid: it is outside this pid namespace, as any number of others are */
		return;
	if (recorder->session.census.is_kept) {
		struct task_change change = task_change_of(header, words, sample.time);

		census_note(&recorder->session.census, &change);
	}
	folds_deliver(recorder);
	if (PMU_WITH_WAITS && recorder->waits.event)
		off_cpu_task(recorder, header, body, sample.time);
	if (header->type == PMU__RECORD_MMAP2 && !(header->misc & PMU__RECORD_MISC_MMAP_BUILD_ID))
		mapping_stamp(recorder->model, words, &sample);
	recorder->window.tasks += header->type == PMU__RECORD_FORK;
	recorder->window.exits_served += header->type == PMU__RECORD_EXIT &&
	                                 recorder->stand_in.event &&
	                                 !recorder->stand_in.event->resting;
	record_begin(recorder->sink, header->type, header->misc);
	put(recorder->sink, words, pmu__left(&body));
	task_record_end(recorder->sink, &sample);
	if (header->type == PMU__RECORD_COMM && header->misc & PMU__RECORD_MISC_COMM_EXEC &&
	    sample.time > recorder->lost_maps.until)
		task_get(recorder->model, sample.pid, sample.tid)->process->trusted =
		        recorder->lost_maps.losses;
	if (ring->state == RING_FILLED && !(ring->sure -= MIN(ring->sure, header->size))) {
		ring->state = RING_DOUBTED;
		maps_lost(recorder);
	}
}

static void take_record(struct recorder *recorder, const struct pmu__header *header,
                        const uint64_t *words, const struct event *owner)
{
	struct sink *sink = recorder->sink;
	struct pmu__cursor body = pmu__cursor_of(words, header->size - sizeof *header, false);
	struct event_id *source;
	struct pmu__sample sample;

	if (!pmu__decode(&owner->attr, false, &body, &sample))
		return;
	if (PMU_WITH_WAITS && owner == recorder->helpers.switches &&
	    header->type == PMU__RECORD_SWITCH && recorder->waits.event)
		off_cpu_switch(recorder, header, &sample);
	if (PMU_WITH_WAITS && owner == recorder->helpers.switches &&
	    recorder->settings.switch_events) {
		if (header->type == PMU__RECORD_LOST) {
			recorder->window.switches_lost += words[1];
			return;
		}
		record_begin(sink, header->type, header->misc);
		put(sink, words, pmu__left(&body));
		record_end_with(sink, &sample, 1);
	}
	if (owner == recorder->helpers.switches || !(source = event_by_id(recorder, sample.id)) ||
	    source->event == recorder->waits.event)
		return;
	if (header->type == PMU__RECORD_READ) {
		sample.pid = pmu__u32(&body);
		sample.tid = pmu__u32(&body);
		take_thread_part(recorder, source, &sample,
		                 &(struct pmu__count){ words[1], words[2], words[3], 0, 0 });
		return;
	}
	uint64_t id = stored_index(&recorder->stand_in, source->event) + 1;
	record_begin(sink, header->type, header->misc);
	if (header->type == PMU__RECORD_LOST) {
		/* It bears the id of whichever event writes next, so the counters' own figures are better. */
		recorder->window.tallies[id - 1].lost_in_records +=
		        owner->attr.read_format & PMU__FORMAT_LOST ? 0 : words[1];
		recorder->window.ring_was_full = true;
		put(sink, (uint64_t[]){ id, words[1] }, 16);
	} else if (header->type == PMU__RECORD_THROTTLE || header->type == PMU__RECORD_UNTHROTTLE) {
		/* An idle CPU has no tick to end its allowance of interrupts, and nothing to miss. */
		take_throttle(recorder, source,
		              header->type == PMU__RECORD_THROTTLE &&
		                      (sample.tid || !recorder->session.target.whole_cpus),
		              sample.time);
		put(sink, (uint64_t[]){ words[0], id, id }, 24);
	} else {
		recorder->window.tallies[id - 1].lost_in_records +=
		        header->type == PMU__RECORD_LOST_SAMPLES ? words[0] : 0;
		put(sink, words, pmu__left(&body));
	}
	record_end_with(sink, &sample, id);
}

/* ==== 90. Draining ======================================================
 * Moves records from the rings to the sink, in time order. */

/* The ring that holds a source's oldest record, or NULL. */
static inline struct pmu__ring *source_peek(const struct recorder *recorder, size_t source,
                                            struct pmu__header *header, uint64_t *time)
{
	struct pmu__ring *ring =
	        recorder->spill.used && ring_waiting(&recorder->spill.rings[source])
	                ? &recorder->spill.rings[source]
	                : &recorder->session.rings.items[source].map;

	if (!pmu__ring_peek(ring, pmu__ring_head(ring), header))
		return NULL;
	/* A sample starts with IP, TID and TIME; all else ends with TIME, ID and CPU. */
	pmu__ring_word(ring, header->type == PMU__RECORD_SAMPLE ? 24 : header->size - 24U, time);
	return ring;
}

/* Copies the oldest record's body but for its slack, and frees its room. */
PMU__INLINE void source_take(struct pmu__ring *ring, struct pmu__header *header, size_t copy,
                             uint64_t *words)
{
	size_t size = header->size, slack;
	uint64_t last;

	pmu__ring_word(ring, size - 8, &last);
	if (header->misc & SPILL_SQUEEZED) {
		slack = (size_t)(last >> 32);
		last = (uint32_t)last;
		header->size += (uint16_t)slack;
		header->misc &= (uint16_t)~SPILL_SQUEEZED;
	} else {
		slack = copy ? sample_slack(header, copy, last) : 0;
	}
	pmu__ring_copy(ring, sizeof *header, words, header->size - slack - sizeof *header);
	__builtin_memcpy((char *)words + MAX(header->size, 16) - 16, &last, 8);
	pmu__ring_skip(ring, size);
}

/* Takes the records up to a time. A mapping is in its ring before any sample can fall in it, so all
 * is in order up to the moment that the rings were first looked at. Returns whether any task did
 * something. */
static bool drain(struct recorder *recorder, bool last_time)
{
	struct sink *sink = recorder->sink;
	struct origin *origin = &recorder->model->origin;
	uint64_t words[RECORD_LIMIT / 8];
	heap heads = { 0 };
	uint64_t limit = origin->boot && !last_time ? now() : UINT64_MAX, time = 0;
	size_t allowance = 0; /* ends the look where the clock is unknown, before Linux 4.1 */
	struct pmu__header header = { 0 };
	bool active = false;

	if (origin->boot) /* the time of day may have been set */
		origin->boot = clock_now(CLOCK_REALTIME) - now() + 1;
	spill_timer(recorder, true);
	for (size_t i = 0; i < recorder->session.rings.count; i++) {
		const struct ring *ring = &recorder->session.rings.items[i];

		ring_look(recorder, i, ring->map.size / 8 + ring->owner->attr.sample_stack_user);
		if (source_peek(recorder, i, &header, &time))
			heap_add(&heads, time, i);
		allowance += ring_waiting(&ring->map) + ring_waiting(&recorder->spill.rings[i]);
	}
	spill_allow(recorder, true);
	if (sink->begin)
		sink->begin(sink);
	spill_allow(recorder, false);
	while (heads.count && heads.items->time <= limit && (allowance || origin->boot) &&
	       !sink->full) {
		size_t source = heads.items->source;
		struct pmu__ring *ring = source_peek(recorder, source, &header, &time);
		struct ring *from = &recorder->session.rings.items[source];

		allowance -= MIN(allowance, header.size);
		source_take(ring, &header, from->owner->attr.sample_stack_user, words);
		spill_allow(recorder, true);
		if (header.type == PMU__RECORD_SAMPLE)
			take_sample(recorder, &header, words);
		else if (from->owner == recorder->helpers.tracker)
			take_task_record(recorder, &header, words, from);
		else
			take_record(recorder, &header, words, from->owner);
		active = active || from->owner == recorder->helpers.tracker;
		if (sink->buffer.count >= sink->batch)
			sink->flush(sink, false);
		spill_allow(recorder, false);
		bool more = source_peek(recorder, source, &header, &time);
		heap_advance(&heads, more, time);
	}
	spill_allow(recorder, true);
	if (recorder->lost_maps.losses)
		maps_read_again(recorder, limit);
	folds_deliver_due(recorder);
	model_advance(recorder->model, limit);
	if (!origin->loads_due.count)
		origin->loads.count = 0;
	sink->flush(sink, true);
	spill_allow(recorder, false);
	spill_timer(recorder, false);
	spill_release(recorder);
	free(heads.items);
	return active;
}

/* Whether the tasks that have lately ended had few periods each. */
static bool tasks_are_short(struct recorder *recorder)
{
	enum { FEW_PERIODS = 32, RECENT_PERIODS = 128 };
	struct stand_in *stand_in = &recorder->stand_in;

	event_read(recorder->helpers.clock);
	uint64_t time = event_total(&recorder->session.target, recorder->helpers.clock).raw -
	                stand_in->time;
	uint32_t exits = recorder->model->exit_count - (uint32_t)stand_in->exits;

	if (time > RECENT_PERIODS * stand_in->pace) { /* half of the past is forgotten */
		stand_in->time += time / 2;
		stand_in->exits += (exits + 1) / 2;
	}
	return exits > 1 && time < FEW_PERIODS * stand_in->pace * exits;
}

/* Switches between the event and its stand-in, when it is time to. */
static void stand_in_steer(struct recorder *recorder)
{
	struct stand_in *stand_in = &recorder->stand_in;
	struct event *original = *recorder->session.events.items;
	uint64_t samples = recorder->window.tallies->samples;

	if (stand_in->total ? samples == stand_in->samples
	                    : tasks_are_short(recorder) == original->resting)
		return;
	stand_in->samples = samples;
	original->resting = !original->resting;
	stand_in->event->resting = !original->resting;
	if (!recorder->session.run.on)
		return;
	event_switch(original->resting ? original : stand_in->event, false);
	event_switch(original->resting ? stand_in->event : original, true);
}

static uint64_t wall_next_look(const struct recorder *recorder)
{
	return PMU_WITH_WAITS && recorder->waits.wall.step ? recorder->waits.wall.next : UINT64_MAX;
}

/* Follows the run to its end. While tasks come and go it looks often, to catch their files while they
 * are there, and to let go of them soon after. */
static void drain_until_end(struct recorder *recorder)
{
	struct model *model = recorder->model;
	const uint64_t shortest = 4 * MILLISECOND, check_every = 100 * MILLISECOND;
	/* A thread's wait for a CPU can be read only while it lives. */
	const uint64_t longest =
	        PMU_WITH_WAITS && recorder->waits.event ? 20 * MILLISECOND : check_every;
	uint64_t pause = MILLISECOND, next = now() + pause, next_check = now() + check_every;
	uint32_t exits = 0;

	EACH (ring, recorder->session.rings)
		ring->muted = ring->owner == recorder->helpers.tracker;
	while (!recorder->sink->full && !recorder->session.run.over &&
	       run_wait(&recorder->session, MIN(MIN(next, next_check), wall_next_look(recorder)))) {
		bool looks = PMU_WITH_WAITS && now() >= wall_next_look(recorder);

		if (looks)
			wall_examine(recorder);
		bool active = drain(recorder, false), thorough = now() >= next_check;

		if (looks)
			wall_account(recorder);
		if (recorder->round_ends)
			recorder->round_ends(recorder);
		if (recorder->stand_in.event)
			stand_in_steer(recorder);
		/* Whole CPUs go on sampling a process on its way out, and --wall books its last time. */
		if (looks || wall_next_look(recorder) == UINT64_MAX) {
			if (looks && exits != model->exit_count)
				folds_deliver(recorder);
			processes_release(model, looks || recorder->session.target.whole_cpus
			                                 ? exits
			                                 : model->exit_count);
			exits = model->exit_count;
		}
		if (active || thorough) {
			images_release(&model->origin, thorough);
			roots_release(model);
		}
		if (thorough) {
			cycles_watch(recorder);
			next_check = now() + check_every;
		}
		if (!active && now() < next)
			continue;
		pause = MIN(2 * pause, active ? shortest : longest);
		next = pause < check_every ? now() + pause : UINT64_MAX;
		EACH (ring, recorder->session.rings)
			ring->muted = active && ring->owner == recorder->helpers.tracker;
	}
}

/* ==== 91. Choosing samples ==============================================
 * From the settings to the fields, events and rates that a recorder asks for. */

/* Rates are far from those of timers, so that a sample soon drifts through a timer's whole period. */
enum {
	DEFAULT_FREQUENCY = 947,
	WALL_FREQUENCY = 49,
	WALL_CPU_FREQUENCY = 237,
	WALL_HIGHEST = 1000
};

/* Faults come faster than stacks can be unwound, so by default only some are sampled. */
enum { FAULTS_FOR_A_STACK = 11, FAULTS_FOR_A_STACK_IN_TURN = 13 };

static void plan_stacks(struct recorder *recorder)
{
	const struct sampling *settings = &recorder->settings;
	struct sample_plan *plan = &recorder->plan;
	struct utsname system;

	uname(&system);
	plan->attr.sample_type |= PMU__SAMPLE_CALLCHAIN;
	plan->kernel_depth = (uint64_t)pmu__sysctl("perf_event_max_stack", KERNEL_CHAIN_LIMIT);
	plan->architecture = PMU_WITH_UNWIND ? architecture_of(system.machine) : NULL;
	plan->by_kernel = !plan->architecture || (settings->frame_pointers &&
	                                          architecture_has_pointers(plan->architecture));
	if (plan->by_kernel && !settings->frame_pointers)
		recorder_note(recorder, RULE_SETTING_CHANGED,
		              brief(PMU_WITH_UNWIND ? "there is no unwinder for %s, so stacks "
		                                      "follow frame pointers"
		                                    : "this build for %s has -DPMU_WITH_UNWIND=0, "
		                                      "so stacks follow frame pointers",
		                    system.machine));
	if (!plan->by_kernel && settings->frame_pointers)
		recorder_note(recorder, RULE_SETTING_CHANGED,
		              brief("the kernel cannot follow frame pointers on %s, so stacks are "
		                    "unwound, as by -g",
		                    system.machine));
	if (!plan->architecture)
		return;
	plan->attr.sample_type |= PMU__SAMPLE_REGS_USER | PMU__SAMPLE_STACK_USER;
	plan->attr.sample_regs_user = plan->architecture->registers;
	plan->copy_may_shrink = !settings->stack_copy && !plan->by_kernel;
	if (plan->by_kernel)
		plan->attr.sample_stack_user = LEAF_STACK_COPY;
	else
		plan->attr.sample_stack_user =
		        settings->stack_copy ? (settings->stack_copy + 7) / 8 * 8 : MOST_STACK_COPY;
}

static bool is_in_pid_namespace(void)
{
	const uint64_t first_namespace = 0xeffffffc; /* PROC_PID_INIT_INO */
	const pid_t kthreadd = 2;
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace) == 0)
		return namespace.st_ino != first_namespace;
	return getpgid(kthreadd) != 0;
}

static void plan_fields(struct recorder *recorder)
{
	const struct sampling *settings = &recorder->settings;
	const struct target *target = &recorder->session.target;
	struct sample_plan *plan = &recorder->plan;

	plan->attr = (struct pmu__attr){
		.sample_type = PMU__SAMPLE_IP | PMU__SAMPLE_TID | PMU__SAMPLE_TIME |
		               PMU__SAMPLE_ID | PMU__SAMPLE_CPU,
		.read_format = PMU__FORMAT_LOST,
		.flags = target_flags(target) | PMU__SAMPLE_ID_ALL | PMU__USE_CLOCKID,
		.clockid = run_clock,
	};
	if (settings->addresses)
		plan->attr.sample_type |= PMU__SAMPLE_ADDR;
	if (settings->stacks)
		plan_stacks(recorder);
	plan->sees_outsiders = target->whole_cpus && is_in_pid_namespace();
	plan->frequency = settings->frequency;
	if (!plan->frequency)
		plan->frequency = settings->wall ? WALL_FREQUENCY : DEFAULT_FREQUENCY;
	else if (plan->frequency == UINT64_MAX && settings->wall)
		plan->frequency = WALL_HIGHEST;
}

static uint64_t highest_sample_rate(void)
{
	return (uint64_t)pmu__sysctl("perf_event_max_sample_rate", 100000);
}

static bool is_page_fault(const struct pmu__event *event)
{
	return pmu__is(event, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_PAGE_FAULTS) ||
	       pmu__is(event, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_PAGE_FAULTS_MIN);
}

/* Whether each occurrence is a sample of its own, unless a rate is asked for. */
static bool is_sampled_each_time(const struct pmu__event *event)
{
	uint32_t type = event->parts[0].type;

	return type == PMU__TYPE_TRACEPOINT || type == PMU__TYPE_BREAKPOINT ||
	       (type == PMU__TYPE_SOFTWARE && !pmu__is_clock(event));
}

/* Gives an event that has neither a period nor a frequency of its own that of the settings. */
static void event_take_rate(const struct recorder *recorder, struct pmu__event *event)
{
	const struct sampling *settings = &recorder->settings;

	if (settings->period) {
		event->period = settings->period;
	} else if (is_sampled_each_time(event) && !settings->frequency) {
		event->period = is_page_fault(event) && recorder->plan.copy_may_shrink
		                        ? FAULTS_FOR_A_STACK
		                        : 1;
	} else {
		event->flags |= PMU__FREQ;
		event->period = recorder->plan.frequency == UINT64_MAX ? highest_sample_rate()
		                                                       : recorder->plan.frequency;
	}
}

/* How many of the event come in a nanosecond of running; 0 if that cannot be known. */
static double events_per_ns(struct pmu__machine *machine, const struct pmu__event *event)
{
	const double slowest_ghz = 0.05;

	if (pmu__is_clock(event))
		return 1;
	if (!pmu__is(event, PMU__TYPE_HARDWARE, PMU__COUNT_HW_CPU_CYCLES) &&
	    !pmu__is(event, PMU__TYPE_HARDWARE, PMU__COUNT_HW_REF_CPU_CYCLES))
		return 0;
	double rate = trial_rate(machine, event);

	return rate < slowest_ghz ? 0 : rate;
}

/* Sets the period of an event. The kernel's frequency mode starts each run at a period of 1 and then
 * overshoots, so it is used only where the event's rate cannot be known. Returns the period in ns, if
 * it was chosen as a time; else 0. */
static uint64_t plan_period(struct recorder *recorder, struct pmu__event *event)
{
	uint64_t most = highest_sample_rate(), shortest = pmu__shortest_period(event, false);

	if (is_tool_event(event))
		fail("%s can be counted, but not sampled", event->name);
	if (!event->period)
		event_take_rate(recorder, event);
	if (!(event->flags & PMU__FREQ)) {
		if (event->period >= shortest)
			return 0;
		if (!pmu__is_clock(event))
			fail("%s: a period under 10,000 can stall the machine; raise -c",
			     event->name);
		recorder_note(recorder, RULE_SETTING_CHANGED,
		              brief("%s: the period is raised to 10,000 ns, the kernel's shortest",
		                    event->name));
		event->period = shortest;
		return 0;
	}
	if (event->period > most) {
		recorder_note(recorder, RULE_SETTING_CHANGED,
		              brief("%s: %" PRIu64 " Hz is lowered to %" PRIu64
		                    ", the limit in kernel.perf_event_max_sample_rate",
		                    event->name, event->period, most));
		event->period = most;
	}
	double rate = events_per_ns(&recorder->session.machine, event);
	uint64_t pace = SECOND / event->period;

	if (rate <= 0)
		return 0;
	event->flags &= ~PMU__FREQ;
	event->period = MAX(scaled_by(pace, rate), shortest);
	return pace;
}

/* A clock on a whole CPU runs on while a task sleeps, and so can keep step with the task's timer. */
static void plan_check_round_rate(struct recorder *recorder, const struct pmu__event *event)
{
	enum { ROUND = 50 }; /* timers mostly run at a multiple of this rate */
	struct ledger ledger = { 0 };

	if (!pmu__is_clock(event) || !recorder->session.target.whole_cpus)
		return;
	uint64_t rate = (SECOND + event->period / 2) / event->period,
	         nearest = (rate + ROUND / 2) / ROUND * ROUND;

	if (rate <= nearest + nearest / 500 && rate >= nearest - nearest / 500)
		ledger_add(&ledger, RULE_ROUND_RATE, rate, rate, NULL);
	ledger_judge(&ledger, &recorder->standing);
}

/* Samples that may come in bursts would overrun a ring of the largest stack copies. */
static bool comes_steadily(const struct pmu__event *event, uint64_t pace)
{
	enum { HIGHEST_STEADY_RATE = 2000 };

	if (event->flags & PMU__FREQ)
		return event->period <= HIGHEST_STEADY_RATE;
	return (pmu__is_clock(event) ? event->period : pace) >= SECOND / HIGHEST_STEADY_RATE;
}

/* A stand-in serves a single event. At four times the default rate a script of short programs is slowed less
 * than by perf's default, and keeps seven eighths of its time. */
static void plan_stand_in(struct recorder *recorder, size_t sampled_events)
{
	enum { MOST_FASTER = 4, HIGHEST_RATE = 4000 };
	struct session *session = &recorder->session;
	struct stand_in *stand_in = &recorder->stand_in;
	struct pmu__event copy = session->events.items[0]->is;
	uint64_t faster = MIN(MOST_FASTER, MIN(highest_sample_rate() / 2, HIGHEST_RATE) *
	                                           stand_in->pace / SECOND);

	if (sampled_events > 1 || recorder->settings.thread_counts || recorder->settings.wall)
		return;
	copy.group = 0;
	if (is_page_fault(&copy) && copy.period == FAULTS_FOR_A_STACK &&
	    !recorder->settings.period) {
		stand_in->total = event_append(session, &copy, true);
		copy.period = FAULTS_FOR_A_STACK_IN_TURN;
	} else if (faster > 1 && !session->target.whole_cpus && !session->target.no_inherit) {
		copy.period /= faster;
	} else {
		return;
	}
	stand_in->event = event_append(session, &copy, true);
	stand_in->event->per_cpu = stand_in->event->resting = true;
}

static void plan_switches(struct recorder *recorder)
{
	if (recorder->settings.off_cpu) {
		struct event *event = events_add(
		        &recorder->session, (struct event_request){ "context-switches", NULL });

		strcpy(event->is.name, "offcpu-time");
		event->is.period = 1;
		event->per_cpu = event->always_on = true;
		recorder->waits.event = event;
	}
	recorder->helpers.switches = event_add_internal(&recorder->session, "dummy:u");
	recorder->helpers.switches->per_cpu = recorder->helpers.switches->always_on = true;
}

/* Waits are in time, and so is the CPU's work beside them. Else cycles are best, if they can be sampled. */
static const char *default_event(struct recorder *recorder)
{
	if (recorder->settings.off_cpu || recorder->settings.wall)
		return "cpu-clock";
	const char *why_not = trial_interrupt(&recorder->session.machine);

	if (!why_not)
		why_not = cpus_without_pmu(&recorder->session);
	recorder_note(recorder, RULE_SUBSTITUTED, why_not);
	return why_not ? "cpu-clock" : "cycles";
}

static void plan_events(struct recorder *recorder)
{
	struct session *session = &recorder->session;
	struct helper_events *helpers = &recorder->helpers;

	EACH (request, recorder->settings.events)
		events_add(session, *request);
	if (!session->events.count)
		events_add(session, (struct event_request){ default_event(recorder), NULL });
	size_t sampled_events = session->events.count;

	EACH (event, session->events) {
		(*event)->per_cpu = true;
		recorder->stand_in.pace = plan_period(recorder, &(*event)->is);
		plan_check_round_rate(recorder, &(*event)->is);
		if (recorder->plan.copy_may_shrink &&
		    !comes_steadily(&(*event)->is, recorder->stand_in.pace))
			recorder->plan.attr.sample_stack_user = LEAST_STACK_COPY;
	}
	weak_groups_fit(session);
	if (PMU_WITH_WAITS && (recorder->settings.off_cpu || recorder->settings.switch_events))
		plan_switches(recorder);
	helpers->tracker = event_add_internal(session, "dummy:u");
	helpers->tracker->per_cpu = helpers->tracker->always_on = true;
	session->census.is_kept = !session->target.whole_cpus;
	witnesses_choose(session);
	helpers->clock = session->target.whole_cpus ? event_add_internal(session, "cpu-clock:u")
	                                            : session->witness.clock;
	/* When like tasks switch, the kernel trades their counts pair by pair, and between the first
	 * thread and its children it pairs the wrong ones. An event that they do not inherit makes
	 * them unlike. */
	if (recorder->settings.thread_counts)
		helpers->anchor = event_add_internal(session, "dummy:u");
	plan_stand_in(recorder, sampled_events);
}

/* Under --wall, running threads get their stacks from cpu-clock, where that can be had. */
static bool wall_can_sample(const struct target *target)
{
	enum { EVENTS = 3 };
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	return EVENTS * target->threads.count * target->cpus.count < files.rlim_max / 2 &&
	       pmu__try(pmu__plain(PMU__TYPE_SOFTWARE, PMU__USER_ONLY),
	                MAX(target->threads.items->tid, 0), -1, 0) == 0;
}

static void plan_wall(struct recorder *recorder)
{
	struct wall_clock *wall = &recorder->waits.wall;

	wall->step = SECOND / recorder->plan.frequency;
	if (recorder->settings.stop_threads) {
		wall->stack_period = wall->step;
	} else if (wall_can_sample(&recorder->session.target)) {
		recorder->plan.frequency = MAX(recorder->plan.frequency, WALL_CPU_FREQUENCY);
		wall->stack_period = SECOND / recorder->plan.frequency;
		plan_events(recorder);
	}
}

/* ==== 92. Running a recorder ============================================
 * Opens its events and rings, and follows the target to its end. */

/* The format of a tracepoint's fields, or NULL. */
static const char *tracepoint_format(const struct pmu__event *event)
{
	char system[PMU__NAME_SIZE], name[PMU__NAME_SIZE];

	if (!PMU_WITH_FIELDS || event->parts[0].type != PMU__TYPE_TRACEPOINT)
		return NULL;
	pmu__word(name, sizeof name, pmu__word(system, sizeof system, event->name, ":"), ":/");
	return tracing_text(brief("%s/%s/format", system, name));
}

/* What the tracker, or the event of switches, asks for. */
static struct pmu__attr reporter_attr(const struct recorder *recorder, const struct event *event)
{
	struct pmu__attr attr = recorder->plan.attr;

	attr.sample_type &= PMU__SAMPLE_TID | PMU__SAMPLE_TIME | PMU__SAMPLE_ID | PMU__SAMPLE_CPU;
	attr.sample_regs_user = attr.sample_stack_user = 0;
	if (event == recorder->helpers.switches) {
		attr.flags |= PMU__CONTEXT_SWITCH;
		return attr;
	}
	attr.flags |= PMU__MMAP | PMU__MMAP2 | PMU__BUILD_ID | PMU__COMM | PMU__COMM_EXEC |
	              PMU__TASK | PMU__WATERMARK;
	attr.wakeup_watermark = 1;
	return attr;
}

static struct pmu__attr sampled_attr(const struct recorder *recorder, const struct event *event)
{
	struct pmu__attr attr = recorder->plan.attr;

	attr.sample_period = event->is.period;
	attr.flags |= event->is.flags & PMU__FREQ;
	/* Asking for the period makes a software event sample every time, whatever its period. At 1
	 * that is right, also for a tracepoint that counts nanoseconds. */
	if (event->is.flags & PMU__FREQ || event->is.period == 1)
		attr.sample_type |= PMU__SAMPLE_PERIOD;
	if (recorder->settings.thread_counts)
		attr.flags |= PMU__INHERIT_STAT;
	if (event->resting)
		attr.flags &= ~PMU__ENABLE_ON_EXEC;
	if (recorder->plan.sees_outsiders &&
	    pmu__is_clock(&event->is)) /* the idle task has their id */
		attr.flags |= PMU__EXCLUDE_IDLE;
	return attr;
}

/* The events that have rings of their own. */
static bool is_reporter(const struct recorder *recorder, const struct event *event)
{
	return event == recorder->helpers.tracker || event == recorder->helpers.switches;
}

static bool is_sampled(const struct recorder *recorder, const struct event *event)
{
	return !event->internal || event == recorder->stand_in.event;
}

/* A tracepoint comes with its fields, if their format is known and this user may see them. */
static bool recorder_open_event(struct recorder *recorder, struct event *event)
{
	struct session *session = &recorder->session;
	struct pmu__attr attr = { .flags = event == recorder->helpers.anchor
		                                   ? 0
		                                   : target_flags(&session->target) };

	if (is_reporter(recorder, event))
		attr = reporter_attr(recorder, event);
	else if (is_sampled(recorder, event))
		attr = sampled_attr(recorder, event);
	if (event->always_on && session->target.is_command)
		attr.flags |= PMU__ENABLE_ON_EXEC;
	struct pmu__attr with_fields = attr;

	with_fields.sample_type |= PMU__SAMPLE_RAW;
	return (tracepoint_format(&event->is) && event_open(session, event, with_fields)) ||
	       event_open(session, event, attr);
}

static void recorder_open_events(void *context)
{
	struct recorder *recorder = context;

	EACH (item, recorder->session.events) {
		struct event *event = *item;

		if (recorder_open_event(recorder, event))
			continue;
		bool shut_out = event->error == PMU_BLOCKED || event->error == PMU_NO_PERF_EVENTS ||
		                event->error == PMU_NOT_PERMITTED;
		const char *other_way = "";

		if (PMU_WITH_WAITS && shut_out)
			other_way = recorder->session.target.whole_cpus
			                    ? "; or use --wall on a command or -p, or `pmu stat`, "
			                      "which need no perf_event"
			                    : "; or use --wall, which needs no perf_event";
		fail("%s: %s%s", event->is.name, event->problem, other_way);
	}
}

/* Notes the ids that an event's records will bear. */
static void sources_add(struct sources *sources, struct event *event)
{
	event_read(event);
	for (struct tap *first = event->taps.items, *end; first <= LAST(event->taps); first = end) {
		size_t siblings = 0;

		end = taps_of_thread_end(event, first);
		for (const struct tap *tap = first; tap < end; tap++)
			siblings += tap->fd >= 0;
		for (const struct tap *tap = first; tap < end; tap++) {
			struct event_id source = { .id = tap->now.id,
				                   .event = event,
				                   .siblings = siblings };

			if (tap->fd >= 0)
				memcpy(dict_get(&sources->by_id, &source.id, sizeof source.id,
				                sizeof source),
				       &source, sizeof source);
		}
	}
}

/* Points an event's counters at their rings: a reporter's own, or those that all samples share. */
static void recorder_connect(struct recorder *recorder, struct event *event)
{
	const struct session *session = &recorder->session;
	size_t first = session->rings.count, end = 0;

	for (size_t i = 0; i < session->rings.count; i++) {
		const struct event *owner = session->rings.items[i].owner;

		if (is_reporter(recorder, event) ? owner == event : !is_reporter(recorder, owner)) {
			first = MIN(first, i);
			end = i + 1;
		}
	}
	if (!rings_share(session, event, first, end))
		fail_to("share the buffer of", event->is.name);
}

/* What pmu may spend on each of its two kinds of buffer: an eighth of the memory at hand. */
static uint64_t buffer_room(void)
{
	struct sysinfo system;
	struct rlimit space;
	char text[24];

	sysinfo(&system);
	getrlimit(RLIMIT_AS, &space);
	/* MemAvailable counts on caches that a small board cannot all give up, and on the kernel's reserve. */
	uint64_t unused = (uint64_t)system.freeram * system.mem_unit;
	uint64_t available =
	        1024 * number_or(file_field("/proc/meminfo", "MemAvailable:"), unused / 1024);
	uint64_t room = available - MIN(available / 2, 16 << 20);
	/* The limit of pmu's cgroup and of each above it; then that of a container under cgroup v1. */
	for (const char *group = task_cgroup(getpid()); group; group = cgroup_parent(group)) {
		pmu__file(text, sizeof text, "%s/memory.max", group);
		room = MIN(room, number_or(text, UINT64_MAX));
	}
	pmu__file(text, sizeof text, "/sys/fs/cgroup/memory/memory.limit_in_bytes");
	return MIN(MIN(room, number_or(text, UINT64_MAX)), space.rlim_cur) / 8;
}

/* The size of each CPU's ring of samples. A default is as large as there is `room` for. */
static size_t sample_ring_size(const struct recorder *recorder, uint64_t room)
{
	enum { MANY_CPUS = 16, LEAST_RING = 32 << 10, SAMPLE_HEAD = 2048 };
	const struct sample_plan *plan = &recorder->plan;
	size_t cpus = recorder->session.target.cpus.count, size = pmu__page_size();
	uint32_t copy = plan->copy_may_shrink ? LEAST_STACK_COPY : plan->attr.sample_stack_user;
	uint64_t wanted = 512 << 10;

	if (plan->architecture)
		wanted = cpus <= MANY_CPUS ? 4 << 20 : 1 << 20;
	while (wanted > MAX(LEAST_RING, 2 * copy + SAMPLE_HEAD) && wanted * cpus > room)
		wanted /= 2;
	if (recorder->settings.ring_size)
		wanted = recorder->settings.ring_size;
	while (size < wanted)
		size *= 2;
	if (size <= copy + SAMPLE_HEAD)
		fail("-m is too small for one stack copy of %u bytes", copy);
	return size;
}

/* Samples share one ring a CPU. Tasks and mappings have their own, so that neither's loss is taken
 * for the other's. */
static void recorder_map_rings(struct recorder *recorder, size_t size)
{
	struct session *session = &recorder->session;

	rings_add(session, recorder->helpers.tracker,
	          MAX(MIN(size / 4, 512 << 10), MIN(size, 64 << 10)), 0);
	if (recorder->helpers.switches)
		rings_add(session, recorder->helpers.switches, MAX(size / 4, pmu__page_size()),
		          session->rings.count);
	size_t first = session->rings.count;

	for (size_t i = 0; !session->events.items[i]->internal; i++)
		rings_add(session, session->events.items[i], size, first);
	rings_map(session);
	recorder->plan.rings_shrank = LAST(session->rings)->map.size < size;
}

/* The size from which stacks are unwound, or 0 if they are not. */
static uint32_t unwound_from(const struct sample_plan *plan)
{
	return plan->architecture && !plan->by_kernel ? plan->attr.sample_stack_user : 0;
}

static void recorder_add_series(struct recorder *recorder, const struct event *event)
{
	struct series *series =
	        series_new(recorder->model, &event->attr, intern(sampled_name(event)));

	series->stack_copy = unwound_from(&recorder->plan);
	if (event->attr.sample_type & PMU__SAMPLE_RAW)
		series->format = tracepoint_format(&event->is);
	if (PMU_WITH_WAITS && event == recorder->waits.event) {
		series->attr.config = PMU__COUNT_SW_BPF_OUTPUT; /* as perf has it */
		series->is_wait = true;
		recorder->waits.series = series;
	}
}

/* Opens the events and their rings. If those turn out to hold few stack copies, starts again with
 * smaller copies. */
static void recorder_open_rings(struct recorder *recorder)
{
	enum { FEWEST_COPIES = 12 };
	struct session *session = &recorder->session;
	struct sample_plan *plan = &recorder->plan;
	uint64_t room = buffer_room();

	for (;;) {
		target_open(session, recorder_open_events, recorder);
		recorder_map_rings(recorder, sample_ring_size(recorder, room));
		uint32_t fits = (uint32_t)MAX(
		        LAST(session->rings)->map.size / FEWEST_COPIES / 8 * 8, LEAST_STACK_COPY);

		if (!plan->copy_may_shrink || fits >= plan->attr.sample_stack_user)
			break;
		plan->attr.sample_stack_user = fits;
		rings_close(session);
		EACH (event, session->events)
			event_close(*event);
	}
	EACH (event, session->events) {
		if (is_sampled(recorder, *event))
			sources_add(&recorder->sources, *event);
		if (is_sampled(recorder, *event) || is_reporter(recorder, *event))
			recorder_connect(recorder, *event);
		if (!(*event)->internal && !recorder->settings.wall)
			recorder_add_series(recorder, *event);
	}
	spill_start(recorder, room);
}

static void wall_refuse_unreadable(const struct target *target, bool may_stop)
{
	EACH (thread, target->threads) {
		uint64_t tracer =
		        may_stop ? number_or(task_status(thread->tid, "TracerPid:"), 0) : 0;

		if (tracer)
			fail("--stop-threads: process %d has another tracer, %d; end that first",
			     thread->pid, (int)tracer);
		if (call_read((uint32_t)thread->tid, &(struct call){ 0 }) == ACTIVITY_UNKNOWN &&
		    task_lives(thread->tid, false))
			fail("--wall: %s", why_unreadable(thread->pid));
	}
}

static void recorder_open_wall(struct recorder *recorder)
{
	struct session *session = &recorder->session;
	struct pmu__attr attr = { .type = PMU__TYPE_SOFTWARE,
		                  .config = PMU__COUNT_SW_TASK_CLOCK,
		                  .sample_period = SECOND / recorder->waits.wall.step,
		                  .sample_type = PMU__SAMPLE_CALLCHAIN | PMU__SAMPLE_PERIOD,
		                  .flags = PMU__FREQ | PMU__SAMPLE_ID_ALL | PMU__USE_CLOCKID,
		                  .clockid = run_clock };

	target_prepare_command(session);
	wall_refuse_unreadable(&session->target, recorder->settings.stop_threads);
	if (access(brief("%s/thread-self/children", proc(0)), F_OK) != 0 &&
	    !session->target.no_inherit)
		recorder_note(recorder, RULE_CHILDREN_LEFT_OUT,
		              "this kernel lacks CONFIG_PROC_CHILDREN, so new child processes are "
		              "left out");
	struct series *series = recorder->waits.series =
	        series_new(recorder->model, &attr, intern("wall-clock"));

	series->is_wait = true;
	series->stack_copy = MOST_STACK_COPY;
}

static void describe_target(struct recorder *recorder)
{
	struct sink *sink = recorder->sink;
	const struct command *command = &recorder->session.command;
	const struct target *target = &recorder->session.target;
	struct pmu__directory processes = { .fd = -1 };
	struct dict described = { 0 };

	/* Samples inside the exec come before the kernel tells its name. */
	if (command->pid && target->is_command)
		describe_name(sink,
		              &(struct pmu__sample){ .pid = (uint32_t)command->pid,
		                                     .tid = (uint32_t)command->pid },
		              brief("%.15s", base_name(*command->words)));
	if (target->whole_cpus && !pmu__directory_open(&processes, "%s", proc(0)))
		recorder_note(recorder, RULE_NO_PROC, "");
	if (recorder->plan.sees_outsiders)
		describe_name(sink, &(struct pmu__sample){ 0 }, "[outside]");
	for (const char *name; (name = pmu__directory_next(&processes, "*"));)
		if (number_or(name, 0))
			describe_process(sink, (int)number_or(name, 0), 0);
	EACH (thread, target->threads) {
		if (thread->pid > 0 && !target->is_command &&
		    !dict_get(&described, &thread->pid, sizeof(int), 0))
			describe_process(sink, thread->pid, 0);
		dict_get(&described, &thread->pid, sizeof(int), sizeof(int));
	}
	dict_clear(&described);
}

/* Under -s, what the threads that pmu opened have counted is what their descendants have not
 * reported. That is known only if every one of those has. */
static void record_first_threads(struct recorder *recorder, const struct event *event)
{
	const struct target *target = &recorder->session.target;
	struct tap *tap = event->taps.items;

	if (recorder->sink->full || recorder->window.mappings_in_doubt ||
	    recorder->window.tallies[event->index].threads_reported !=
	            (target->no_inherit ? 0 : recorder->window.tasks)) {
		recorder->window.threads_unreported = true;
		return;
	}
	EACH (thread, target->threads) {
		struct pmu__count count = { 0 };

		for (const struct tap *end = taps_of_thread_end(event, tap); tap < end; tap++) {
			pmu__count_add_part(&count, &tap->now);
			if (tap->fd >= 0)
				count.raw -= event_by_id(recorder, tap->now.id)->of_children;
		}
		put_thread_count(recorder->sink, event,
		                 &(struct pmu__sample){ .pid = (uint32_t)thread->pid,
		                                        .tid = (uint32_t)thread->tid },
		                 &count);
	}
}

/* Chooses what is to be sampled. */
static struct recorder *recorder_new(const struct sampling *settings, const struct target *target,
                                     char **words, struct model *model)
{
	struct recorder *recorder = allocate(sizeof *recorder);
	struct session *session = &recorder->session;
	bool waits = PMU_WITH_WAITS && (settings->off_cpu || settings->wall);

	recorder->settings = *settings;
	recorder->model = model;
	model_start(model);
	model->origin.live = model->origin.retires = true;
	session_start(session, target);
	target_choose(session, words);
	target_find_cpus(&session->target);
	refuse_if(settings->thread_counts && session->target.whole_cpus,
	          "-s needs a command, -p or -t; not -a, -C or -G");
	refuse_if(waits && session->target.whole_cpus,
	          "--off-cpu and --wall need a command, -p or -t; for a cgroup, give -p its "
	          "cgroup.procs");
	plan_fields(recorder);
	refuse_if(waits && !recorder->plan.architecture,
	          "--off-cpu and --wall need an unwinder, and this architecture has none");
	if (PMU_WITH_WAITS && settings->wall)
		plan_wall(recorder);
	else
		plan_events(recorder);
	session->usage.from_rusage = rusage_covers(&session->target);
	if (session->target.whole_cpus && !session->target.cgroup)
		session->usage.wanted = USAGE_BIT(USAGE_IDLE);
	else if (waits)
		session->usage.wanted = USAGE_BIT(USAGE_THROTTLED);
	run_prepare(session);
	session->run.look_every = 100 * MILLISECOND;
	return recorder;
}

static void recorder_open(struct recorder *recorder, struct sink *sink)
{
	struct session *session = &recorder->session;
	const struct event *tracker = recorder->helpers.tracker;

	recorder->sink = sink;
	recorder_note(recorder, RULE_CHILDREN_LEFT_OUT, target_left_out(&session->target));
	if (tracker)
		recorder_open_rings(recorder);
	if (PMU_WITH_WAITS && recorder->settings.wall)
		recorder_open_wall(recorder);
	bool has_clock = !tracker || tracker->attr.flags & PMU__USE_CLOCKID;

	refuse_if(PMU_WITH_EXTRAS && recorder->settings.needs_clock && !has_clock,
	          "-k needs Linux 4.1");
	recorder->model->origin.monotonic = has_clock && run_clock == CLOCK_MONOTONIC;
	if (has_clock)
		recorder->model->origin.boot = clock_now(CLOCK_REALTIME) - now() + 1;
	recorder->window = (struct window){ .is_first = true,
		                            .tallies = allocate((session->events.count + 1) *
		                                                sizeof(struct tally)) };
	proc_provide();
	if (PMU_WITH_WAITS && recorder->settings.stop_threads) {
		recorder->waits.may_stop = true;
		session->command.wait = stops_wait;
		session->command.tracer = recorder;
	}
}

/* Starts the run. */
static void recorder_run(struct recorder *recorder)
{
	struct session *session = &recorder->session;

	EACH (event, session->events)
		if ((*event)->always_on && !session->target.is_command)
			event_switch(*event, true);
	if (recorder->helpers.tracker)
		describe_target(recorder);
	findings_say(&recorder->standing);
	run_start(session);
	recorder->window.start = session->run.start;
	command_check(&session->command);
	if (PMU_WITH_WAITS && recorder->waits.event && !session->target.is_command)
		off_cpu_attach(recorder);
}

/* Follows the target to its end, and returns its status. The last window can then be judged. */
static int recorder_follow(struct recorder *recorder)
{
	struct session *session = &recorder->session;

	drain_until_end(recorder);
	if (PMU_WITH_WAITS && recorder->waits.wall.step)
		wall_examine(recorder);
	run_stop(session);
	uint64_t stopped = now();

	EACH (event, session->events)
		if ((*event)->always_on && *event != session->witness.pulse)
			event_switch(*event, false);
	cycles_watch(recorder);
	drain(recorder, true);
	throttles_end(recorder, stopped);
	if (PMU_WITH_WAITS && recorder->waits.wall.step)
		wall_account(recorder);
	waits_catch_up(recorder, stopped, true);
	int status = run_end(session);

	witnesses_hear(session);
	for (size_t i = 0; recorder->settings.thread_counts && i < recorder->model->series.count;
	     i++)
		record_first_threads(recorder, session->events.items[i]);
	return status;
}

/* ==== 93. Windows =======================================================
 * Ends one window and begins the next while the run goes on: for a table of top, or a new file. */

/* Samples go on coming after the counters were read. The count grows to cover those, but never past
 * a second reading: in frequency mode, samples may stand for more than was counted. */
static void count_advance(const struct recorder *recorder, const struct event *event)
{
	struct tally *tally = &recorder->window.tallies[event->index];
	const struct event *counter = pmu__is_clock(&event->is) ? recorder->helpers.clock : event;
	uint64_t surplus = tally->period;

	spend(&surplus,
	      tally->carried + reconcile(recorder, event, (struct usage){ 0 }).accounts.counted);
	for (size_t i = 0; surplus && i < counter->taps.count; i++) {
		struct tap again = counter->taps.items[i];

		tap_read(&again);
		tally->advance += spend(&surplus, again.now.raw - counter->taps.items[i].now.raw);
	}
}

/* Brings the sink and the counts up to this moment, so that the window can be judged. */
static void window_catch_up(struct recorder *recorder)
{
	struct session *session = &recorder->session;
	uint64_t time = now();

	session->usage.from_rusage = false; /* the command's rusage is of no one window */
	witnesses_hear(session);
	if (session->run.on)
		usage_update(&session->usage, &session->target, true);
	drain(recorder, false);
	for (size_t i = 0; i < recorder->model->series.count && !recorder->settings.wall; i++)
		count_advance(recorder, session->events.items[i]);
	waits_catch_up(recorder, time, false);
}

/* The counters run on, and count from the last reading. */
static void taps_rebase(const struct session *session)
{
	EACH (event, session->events) {
		EACH (tap, (*event)->taps) {
			tap->base.raw += tap->now.raw;
			tap->base.enabled += tap->now.enabled;
			tap->base.running += tap->now.running;
			tap->base.lost += tap->now.lost;
			tap->now = tap->before = (struct pmu__count){ .id = tap->now.id };
		}
	}
}

/* Begins the next window, once the last has been judged. */
static void window_begin(struct recorder *recorder)
{
	struct session *session = &recorder->session;
	struct tally *tallies = recorder->window.tallies;

	taps_rebase(session);
	EACH (item, recorder->model->series) {
		const struct accounts *accounts = &(*item)->accounts;
		struct tally *tally = &tallies[(*item)->index];
		uint64_t carried = tally->carried + accounts->shares[SHARE_REMAINDER];

		spend(&carried, tally->period - MIN(tally->period, accounts->counted));
		*tally = (struct tally){ .carried = carried, .repaid = tally->advance };
	}
	recorder->window =
	        (struct window){ .start = session->witness.last_read,
		                 .elapsed_before = run_elapsed(&session->run),
		                 .usage_before = usage_total(&session->usage, &session->command),
		                 .tallies = tallies,
		                 .tasks = recorder->model->tasks.count };
	recorder->waits.sums = (struct wait_sums){ 0 };
	recorder->stand_in.time = 0;
	recorder->stand_in.exits = recorder->model->exit_count;
	if (session->census.escaped && !task_lives(session->census.escaped_pid, true))
		session->census.escaped = NULL;
}

/* ==== 94. Switching files ===============================================
 * The flight recorder: each file starts with all that the model knows, and has accounts of its own. */

struct flight {
	const char *path;
	uint64_t every, size, due; /* when to switch; 0 for never */
	uint64_t stamp;            /* of the last file, in hundredths of a second */
	uint64_t most_files;       /* to keep; 0 for all */
	texts files;
};

/* As perf names them, but in UTC. Years are taken to start in March, so that leap days come last. */
static const char *flight_name(struct flight *flight)
{
	uint64_t stamp = flight->stamp =
	        MAX(clock_now(CLOCK_REALTIME) / (SECOND / 100), flight->stamp + 1);
	unsigned time = (unsigned)(stamp % 8640000),
	         days = (unsigned)(stamp / 8640000) + 671; /* since March 1968 */
	unsigned year = (4 * days + 3) / 1461, day = days - 1461 * year / 4,
	         month = (5 * day + 2) / 153;

	return text_of("%s.%u%02u%02u%02u%02u%04u", flight->path, 1968 + year + month / 10,
	               (month + 2) % 12 + 1, day - (153 * month + 2) / 5 + 1, time / 360000,
	               time / 6000 % 60, time % 6000);
}

/* The inverse of apply_mapping. */
static void retell_mappings(struct sink *sink, const struct range *mapping, uint32_t pid)
{
	for (; mapping; mapping = mapping->sides[1]) {
		const struct image *image = mapping->value;
		const char *identity = image && image->kind == IMAGE_FILE ? image->identity : "";
		bool by_inode = !*identity || pmu__starts(identity, "inode ");
		uint64_t file[3] = { 0, *identity && by_inode ? number_or(identity + 6, 0) : 0,
			             *identity && by_inode
			                     ? number_or(strrchr(identity, ' ') + 1, 0)
			                     : 0 },
		         byte;

		retell_mappings(sink, mapping->sides[0], pid);
		for (uint8_t *id = (uint8_t *)file;
		     !by_inode && pmu__whole_number(brief("%.2s", identity + 2 * *id), 16, &byte);
		     ++*id)
			id[4 + *id] = (uint8_t)byte;
		record_begin(sink, PMU__RECORD_MMAP2,
		             by_inode ? MODE_USER : MODE_USER | PMU__RECORD_MISC_MMAP_BUILD_ID);
		put_pair(sink, pid, pid);
		put(sink,
		    (uint64_t[]){ mapping->start, mapping->end - mapping->start,
		                  mapping->start - mapping->base, file[0], file[1], file[2] },
		    48);
		put_pair(sink, PROT_READ | PROT_EXEC, MAP_PRIVATE);
		put_text(sink, image ? image->path : "//anon");
		record_end_with(sink,
		                &(struct pmu__sample){ .pid = pid, .tid = pid, .time = sink->time },
		                1);
	}
}

static void retell_name(struct sink *sink, uint32_t pid, uint32_t tid, uint16_t misc, uint64_t time)
{
	const struct task *task = dict_get(&sink->model->tasks, &tid, sizeof tid, 0);

	record_begin(sink, PMU__RECORD_COMM, misc);
	put_pair(sink, pid, tid);
	put_text(sink, task && task->comm ? task->comm : brief(":%u", tid));
	record_end_with(sink, &(struct pmu__sample){ .pid = pid, .tid = tid, .time = time }, 1);
}

/* From the model and not from /proc, since a task that has just ended may still have samples to come. */
static void retell_model(struct sink *sink)
{
	struct model *model = sink->model;
	pointers processes = dict_entries(&model->processes), tasks = dict_entries(&model->tasks),
	         images = dict_entries(&model->origin.images);

	EACH (item, processes) {
		const struct process *process = *item;

		if (!process->space)
			continue;
		retell_name(sink, process->pid, process->pid, PMU__RECORD_MISC_COMM_EXEC,
		            process->born);
		retell_mappings(sink, process->space->mappings, process->pid);
	}
	EACH (item, tasks) {
		const struct task *task = *item;

		if (task->comm && (!task->exited || task->process->space))
			retell_name(sink, task->process->pid, task->tid, 0, sink->time);
	}
	EACH (item, images) {
		struct image *image = *item;

		image->number = 0;
		image->problem_stored = false;
	}
	model->origin.names_version++;
	free(processes.items);
	free(tasks.items);
	free(images.items);
}

/* ==== 95. Files of a recording ==========================================
 * Begins and ends each file that a recorder writes. There is one, unless it is a flight recorder. */

/* A recorder, with its file sink. */
struct taping {
	struct recorder *recorder;
	struct writer *writer;
	bool quiet;            /* no line sums up each file */
	struct flight *flight; /* NULL for a single file */
};

static void file_begin(const struct taping *taping)
{
	struct recorder *recorder = taping->recorder;

	writer_start(taping->writer, unwound_from(&recorder->plan));
	/* perf complains of a file with none. */
	describe_kernel_part(recorder->sink, kernel_mapping, 0, 0,
	                     recorder->model->origin.kernel_anchor_address);
}

/* When the window began; and once it has ended, when that was and how much of it was measured. */
static void put_window(const struct recorder *recorder, bool ended)
{
	const struct run *run = &recorder->session.run;
	uint64_t numbers[] = { recorder->window.start, run->on ? now() : run->on_since,
		               run_elapsed(run) - recorder->window.elapsed_before };

	if (recorder->model->origin.boot) /* else the samples are on another clock */
		put_own(recorder->sink, OWN_WINDOW, numbers, ended ? COUNT(numbers) : 1, "", "",
		        "");
}

/* What holds for the whole run goes first, so that it is there even if the recorder is killed. */
static void file_put_standing(const struct recorder *recorder)
{
	put_findings(recorder->sink, &recorder->standing);
	put_window(recorder, false);
}

static void put_accounts(struct sink *sink, const struct series *series)
{
	put_own(sink, OWN_ACCOUNTS, &series->accounts.event, sizeof series->accounts / 8, "", "",
	        "");
	if (series->accounts.lost) { /* for perf's own total */
		record_begin(sink, PMU__RECORD_LOST_SAMPLES, 0);
		put_word(sink, series->accounts.lost);
		record_end_with(sink, &(struct pmu__sample){ 0 }, series->index + 1);
	}
}

/* The line that sums up a window. Of several events, it gives the stacks of the one that fared worst. */
static const char *window_summary(const struct recorder *recorder)
{
	enum { MOST_EVENTS = 8 };
	size_t events = recorder->model->series.count;
	const char *line = "";
	double whole = -1;

	EACH (item, recorder->model->series) {
		const struct series *series = *item;
		const struct tally *tally = &recorder->window.tallies[series->index];

		if (series->stack_copy && tally->stacks.weight &&
		    (whole < 0 || stacks_whole_percent(&tally->stacks) < whole))
			whole = stacks_whole_percent(&tally->stacks);
		if (series->index < MOST_EVENTS)
			line = brief("%s%s%s samples of %s (%s%s%s)", line, *line ? ", " : "",
			             grouped(tally->samples), series->name,
			             coverage_text(&series->accounts, tally->period),
			             series->accounts.lost
			                     ? brief(", %s lost", grouped(series->accounts.lost))
			                     : "",
			             scarcity_text(&series->attr, tally->samples));
	}
	if (events > MOST_EVENTS)
		line = brief("%s and %zu more events", line, events - MOST_EVENTS);
	return whole < 0 ? line : brief("%s, %.1f%% of stacks whole", line, whole);
}

/* Judges the window, and says and stores what is found. Unwound stacks are left to a reader to judge again,
 * for the samples that it takes. */
static void file_put_ledger(struct recorder *recorder, bool last_time)
{
	findings found = window_judge(recorder, last_time && recorder->window.is_first);

	put_findings(recorder->sink, &found);
	findings_say(&found);
	found.count = 0;
	EACH (series, recorder->model->series) {
		stacks_judge(*series, &recorder->window.tallies[(*series)->index].stacks, &found);
		put_accounts(recorder->sink, *series);
	}
	if (recorder->plan.by_kernel)
		put_findings(recorder->sink, &found);
	findings_say(&found);
	put_window(recorder, true);
	free(found.items);
}

static void file_end(const struct taping *taping, bool last_time)
{
	struct writer *writer = taping->writer;
	struct flight *flight = PMU_WITH_FLIGHT ? taping->flight : NULL;

	jits_refresh(taping->recorder->model, writer, last_time);
	file_put_ledger(taping->recorder, last_time);
	if (flight)
		writer->path = *PUSH(flight->files) = flight_name(flight);
	writer_finish(writer);
	if (!taping->quiet)
		note("%s: %s, %s KiB", writer->path, window_summary(taping->recorder),
		     grouped((writer->written + 1023) / 1024));
	if (!flight || !flight->most_files || flight->files.count <= flight->most_files)
		return;
	unlinkat(writer->home, *flight->files.items, 0);
	free((char *)*flight->files.items);
	SHIFT(flight->files, 1);
}

static bool flight_is_due(struct flight *flight, struct run *run, uint64_t written)
{
	uint64_t time = now() - run->start;
	bool signalled = run->own_signal_came;

	run->own_signal_came = false;
	if (!signalled && (!flight->every || time < flight->due) &&
	    (!flight->size || written < flight->size))
		return false;
	if (flight->every)
		flight->due = (time / flight->every + 1) * flight->every;
	return true;
}

static void flight_round(struct recorder *recorder)
{
	const struct taping *taping = recorder->owner;
	struct writer *writer = taping->writer;
	struct flight *flight = taping->flight;

	if (!flight_is_due(flight, &recorder->session.run, writer->written))
		return;
	window_catch_up(recorder);
	file_end(taping, false);
	window_begin(recorder);
	writer_next_file(writer, flight->path);
	file_begin(taping);
	retell_model(&writer->sink);
	if (recorder->plan.sees_outsiders)
		describe_name(&writer->sink, &(struct pmu__sample){ 0 }, "[outside]");
	file_put_standing(recorder);
	if (flight->size) /* else a file could be full before its first sample */
		flight->size = MAX(flight->size, 2 * writer->sink.buffer.count);
}

static void flight_start(struct taping *taping, struct flight *flight)
{
	refuse_if(taping->writer->stream, "--switch-output needs a file");
	flight->path = taping->writer->path;
	flight->due = flight->every;
	taping->flight = flight;
	taping->writer->in_parts = true;
	taping->recorder->owner = taping;
	taping->recorder->round_ends = flight_round;
	taping->recorder->model->without_comms = false;
	taping->recorder->session.run.own_signal = SIGUSR2;
}

/* ==== 96. Input =========================================================
 * A recording's bytes, from a file or a pipe, a record at a time. */

enum { INPUT_WINDOW = 4 * RECORD_LIMIT, SECTION_LIMIT = 16 << 20 };

struct input {
	int fd;
	const char *path;
	bool swap, seekable;
	uint64_t offset,
	        end; /* in the file: of the next byte to take, and of the end of the records */
	uint64_t size;
	size_t at, filled;
	uint8_t *window, *section;
	bool lent;     /* records in the window are still needed, and must stay where they are */
	pointers full; /* earlier windows that were lent, oldest first */
	size_t spare;  /* how many of those have been given back */
	const char *fault; /* why the records ended early */
	int packed;        /* 0, or a file of the compressed records so far */
	pid_t unpacker;
};

static uint8_t *input_fresh_window(struct input *input)
{
	if (!input->spare)
		return allocate(INPUT_WINDOW);
	uint8_t *window = *input->full.items;

	input->spare--;
	SHIFT(input->full, 1);
	return window;
}

/* Moves the bytes that are waiting to the start of a window: another one, if this one is lent. */
static void input_move(struct input *input)
{
	uint8_t *old = input->window;

	if (input->lent) {
		*PUSH(input->full) = old;
		input->window = input_fresh_window(input);
	}
	memmove(input->window, old + input->at, input->filled -= input->at);
	input->at = 0;
	input->lent = false;
}

/* Reads until that many bytes are waiting. False if the input ends first. */
static bool input_fill(struct input *input, size_t size)
{
	if (!input->lent || input->at + size > INPUT_WINDOW)
		input_move(input);
	for (size_t waiting; (waiting = input->filled - input->at) < size;) {
		uint8_t *to = input->window + input->filled;
		size_t room = INPUT_WINDOW - input->filled;
		ssize_t got = input->seekable
		                      ? pread(input->fd, to, room, (off_t)(input->offset + waiting))
		                      : read(input->fd, to, room);

		if (got < 0 && errno != EINTR)
			fail_to("read", input->path);
		if (!got)
			return false;
		input->filled += (size_t)MAX(got, 0);
	}
	return true;
}

/* The next bytes, without taking them. The cursor has failed if there are not that many. */
static struct pmu__cursor input_peek(struct input *input, size_t size)
{
	if (input->filled - input->at < size && !input_fill(input, size))
		return (struct pmu__cursor){ .failed = true };
	return pmu__cursor_of(input->window + input->at, size, input->swap);
}

/* Copies to `to`, unless that is NULL. False if the input ends first. */
static bool input_take(struct input *input, uint64_t size, uint8_t *to)
{
	while (size && !input_peek(input, 1).failed) {
		size_t step = (size_t)MIN(size, input->filled - input->at);

		to = to ? mempcpy(to, input->window + input->at, step) : NULL;
		input->at += step;
		input->offset += step;
		size -= step;
	}
	return !size;
}

static void input_skip(struct input *input, uint64_t size)
{
	input_take(input, size, NULL);
}

/* Two kinds of record are followed by more than their size says. Makes that the body. */
static __attribute__((noinline)) bool input_take_rest(struct input *input, uint32_t type,
                                                      struct pmu__cursor *body)
{
	uint64_t size = type == RECORD_AUXTRACE ? pmu__u64(body) : pmu__u32(body);
	size_t kept = type == RECORD_AUXTRACE || size > SECTION_LIMIT ? 0 : (size_t)size;

	input->section = reallocate(input->section, kept, 1);
	*body = pmu__cursor_of(input->section, kept, input->swap);
	if (!input_take(input, size, kept ? input->section : NULL))
		input->fault = "it ends early";
	return !input->fault;
}

static void input_hold(const struct input *input, int *fd, const void *bytes, ssize_t size)
{
	*fd = *fd ? *fd : (int)syscall(SYS_memfd_create, "pmu", 1 /* MFD_CLOEXEC */);
	if (*fd < 0 || size < 0 || write_all(*fd, bytes, (size_t)size) < (size_t)size)
		fail("cannot hold %s in memory (%s); save it to a file, without -z", input->path,
		     strerror(errno));
}

/* Moves what is left of a pipe into memory, for the few cases that need to look ahead. */
static void input_make_seekable(struct input *input)
{
	if (input->seekable)
		return;
	uint8_t *piece = allocate(RECORD_LIMIT);
	int fd = 0;

	input_hold(input, &fd, piece, 0);
	lseek(fd, (off_t)input->offset, SEEK_SET);
	input_hold(input, &fd, input->window + input->at, (ssize_t)(input->filled - input->at));
	for (ssize_t got; (got = read_some(input->fd, piece, RECORD_LIMIT));)
		input_hold(input, &fd, piece, got);
	free(piece);
	input->size = (uint64_t)lseek(fd, 0, SEEK_CUR);
	input->fd = fd;
	input->seekable = true;
}

/* A part of the file, which lasts until the next call. The cursor has failed if it is not all there. */
static struct pmu__cursor input_section(struct input *input, struct pmu__cursor *place)
{
	uint64_t offset = pmu__u64(place), size = pmu__u64(place);

	if (place->failed || offset > input->size ||
	    size > MIN(input->size - offset, SECTION_LIMIT))
		return (struct pmu__cursor){ .failed = true };
	input->section = reallocate(input->section, (size_t)size, 1);
	if (pread(input->fd, input->section, (size_t)size, (off_t)offset) != (ssize_t)size)
		fail_to("read", input->path);
	return pmu__cursor_of(input->section, (size_t)size, input->swap);
}

static inline struct pmu__header header_read(struct pmu__cursor *from)
{
	struct pmu__header header;

	header.type = pmu__u32(from);
	header.misc = pmu__u16(from);
	header.size = pmu__u16(from);
	return header;
}

/* Takes the next record. `body` lasts until the next call, unless its window is lent. */
PMU__INLINE bool input_next(struct input *input, struct pmu__header *header,
                            struct pmu__cursor *body)
{
	if (input->offset >= input->end || input->fault)
		return false;
	if (!input->swap && input->filled - input->at >= sizeof *header) {
		__builtin_memcpy(header, input->window + input->at, sizeof *header);
		body->failed = false;
	} else {
		*body = input_peek(input, sizeof *header);
		*header = header_read(body);
	}
	if (!body->failed && header->size < sizeof *header) {
		input->fault = "a record has no size";
		return false;
	}
	if (body->failed || header->size > input->end - input->offset ||
	    (input->filled - input->at < header->size && !input_fill(input, header->size))) {
		input->fault = input->end == UINT64_MAX && input->at == input->filled
		                       ? NULL
		                       : "it ends early";
		return false;
	}
	*body = pmu__cursor_of(input->window + input->at + sizeof *header,
	                       header->size - sizeof *header, input->swap);
	input->at += header->size;
	input->offset += header->size;
	return (header->type != RECORD_TRACING_DATA && header->type != RECORD_AUXTRACE) ||
	       input_take_rest(input, header->type, body);
}

static int input_start_zstd(const struct input *input, const char *flag, pid_t *pid)
{
	lseek(input->packed, 0, SEEK_SET);
	return tool_start("", (const char *[]){ "zstd", flag, NULL }, input->packed, pid);
}

/* Goes on with the records that were compressed. perf leaves their frame without an end, and zstd would
 * then drop the last block without a word; so an empty last block is added. */
static void input_unpack(struct input *input)
{
	input_hold(input, &input->packed, "\1\0", 3);
	input->seekable = false;
	input->offset = 0;
	input->end = UINT64_MAX;
	input->at = input->filled = INPUT_WINDOW;
	input->fault = NULL;
	input->fd = input_start_zstd(input, "-dc", &input->unpacker);
}

/* A frame that had its end already is spoilt by the added one, after all its data. */
static bool input_was_unpacked(struct input *input)
{
	int status = 0;

	close(input->fd);
	waitpid(input->unpacker, &status, 0);
	if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
		fail("%s is compressed (perf record -z); install the zstd program to read it",
		     input->path);
	if (status && ftruncate(input->packed, lseek(input->packed, 0, SEEK_END) - 3) == 0) {
		close(input_start_zstd(input, "-t", &input->unpacker));
		waitpid(input->unpacker, &status, 0);
	}
	return !status;
}

/* ==== 97. Reading a recording ===========================================
 * Headers, features and pmu's own records: all that is not a sample or a task's doing. */

enum { ID_LIMIT = 1 << 21, FORMAT_LIMIT = 1 << 14 };

struct series_id {
	uint64_t id;
	struct series *series;
};

/* A record that waits for its turn. */
struct queued {
	uint64_t time; /* 0 after the last of a round */
	struct series *series;
	const uint8_t *bytes; /* in one of the input's windows */
	struct pmu__header header;
};

/* The source that reads a file or a stream. */
struct recording {
	struct dataset data;
	struct sink *sink;
	struct input input;
	struct dict ids;
	size_t id_count, format_count;
	VECTOR(struct image *) images; /* by number, from 1 */
	const struct architecture *architecture;
	uint32_t stack_copy; /* from which the recorder unwound the stacks; 0 if it did not */
	bool marked;         /* a chain that was cut short says so */
	bool traced;         /* by hardware, such as Intel PT */
	bool ended, damaged, out_of_order, looked_ahead;
	uint64_t unreadable; /* records */
	struct {
		VECTOR(struct queued) queue;
		heap heads; /* the next of each stretch of the queue in which time does not go back */
		size_t earlier, earlier_windows; /* how many are of the round before this */
		uint64_t last_time, newest, limit, played;
	} playback;
	struct chain chain;
};

static _Noreturn void refuse_recording(const struct recording *recording, const char *why)
{
	fail("%s: %s", recording->input.path, why);
}

/* For a recording that does not name its events. */
static const char *attr_name(const struct pmu__attr *attr)
{
	const char *const *row = attr->type == PMU__TYPE_HARDWARE   ? pmu__hardware_events
	                         : attr->type == PMU__TYPE_SOFTWARE ? pmu__software_events
	                                                            : NULL;
	uint64_t levels = attr->flags & (PMU__EXCLUDE_USER | PMU__EXCLUDE_KERNEL);
	char name[48], cache[48];

	for (uint32_t n = (uint32_t)attr->config; row && n && *row; n--)
		row++;
	pmu__word(name, sizeof name, row && *row ? *row : "", " |");
	for (unsigned n = 0; attr->type == PMU__TYPE_HW_CACHE && n < PMU__CACHE_EVENTS; n++)
		if (pmu__cache_event(n, cache, sizeof cache) == (uint32_t)attr->config)
			memcpy(name, cache, sizeof name);
	if (!*name && attr->type != PMU__TYPE_RAW)
		pmu__append(name, sizeof name, "type%u/config=0x%" PRIx64 "/", attr->type,
		            attr->config);
	else if (!*name)
		pmu__append(name, sizeof name, "r%" PRIx64, attr->config);
	return intern(brief("%s%s", name,
	                    !levels                       ? ""
	                    : levels == PMU__EXCLUDE_USER ? ":k"
	                                                  : ":u"));
}

static struct series *series_add(struct recording *recording, struct pmu__cursor from)
{
	struct pmu__attr *attr = &(struct pmu__attr){ 0 };
	uint64_t *words[] = { &attr->config, &attr->sample_period, &attr->sample_type,
		              &attr->read_format, &attr->flags };

	if (recording->data.model.series.count == EVENT_LIMIT)
		refuse_recording(recording, "it has more than 4096 events");
	attr->type = pmu__u32(&from);
	attr->size = pmu__u32(&from);
	EACH_OF (word, words)
		**word = pmu__u64(&from);
	pmu__take(&from, 24);
	attr->branch_sample_type = pmu__u64(&from);
	attr->sample_regs_user = pmu__u64(&from);
	attr->clockid = (int32_t)elf_peek(&from, 4, 4);
	if (from.swap) { /* bit-fields fill their word from the other end */
		uint64_t flags = attr->flags;

		for (int bit = 0; bit < 64; bit++, flags >>= 1)
			attr->flags = attr->flags << 1 | (flags & 1);
	}
	recording->data.model.origin.monotonic |=
	        attr->flags & PMU__USE_CLOCKID && attr->clockid == CLOCK_MONOTONIC;
	struct series *series = series_new(&recording->data.model, attr, attr_name(attr));
	if (attr->sample_type & PMU__SAMPLE_STACK_USER)
		series->stack_copy = MAX((uint32_t)elf_peek(&from, 0, 4), 1);
	series->is_wait = attr->type == PMU__TYPE_SOFTWARE &&
	                  attr->config == PMU__COUNT_SW_BPF_OUTPUT &&
	                  attr->sample_type & PMU__SAMPLE_CALLCHAIN;
	series->time_offset =
	        8 * pmu__bit_count(attr->sample_type &
	                           (PMU__SAMPLE_IDENTIFIER | PMU__SAMPLE_IP | PMU__SAMPLE_TID));
	return series;
}

static void series_add_ids(struct recording *recording, struct series *series,
                           struct pmu__cursor ids)
{
	while (pmu__left(&ids) >= 8) {
		uint64_t id = pmu__u64(&ids);

		if (++recording->id_count > ID_LIMIT)
			refuse_recording(recording, "it has more than 2,097,152 counters");
		((struct series_id *)dict_get(&recording->ids, &id, sizeof id,
		                              sizeof(struct series_id)))
		        ->series = series;
	}
}

/* perf gives the records that it makes up the id 0. */
static struct series *series_by_id(struct recording *recording, uint64_t id)
{
	const struct model *model = &recording->data.model;

	if (model->series.count < 2 || !id)
		return model->series.count ? *model->series.items : NULL;
	const struct series_id *found = dict_get(&recording->ids, &id, sizeof id, 0);
	return found ? found->series : NULL;
}

static const char *sized_text(struct pmu__cursor *from)
{
	struct pmu__cursor text = pmu__part(from, pmu__u32(from));

	return intern(brief("%s", pmu__string(&text)));
}

static void read_build_id(struct origin *origin, const struct pmu__header *header,
                          struct pmu__cursor body)
{
	enum { HAS_SIZE = 1 << 15 };
	uint64_t size = header->misc & HAS_SIZE ? elf_peek(&body, 24, 1) : 20;
	const char *id = build_id_text(pmu__slice(body, 4, size));

	pmu__take(&body, 28);
	if ((header->misc & PMU__RECORD_MISC_CPUMODE_MASK) <= MODE_USER)
		build_id_of_path(origin, intern(brief("%s", pmu__string(&body))), true)->build_id =
		        intern(id);
}

/* Gives each tracepoint its format, and its name if it has no other. */
static void read_tracing_data(struct recording *recording, struct pmu__cursor from)
{
	pmu__string(&from);
	pmu__take(&from, 6);
	for (int header = 0; header < 2; header++) {
		pmu__string(&from);
		pmu__take(&from, pmu__u64(&from));
	}
	for (uint32_t own = pmu__u32(&from); own-- && !from.failed;) /* ftrace's own events */
		pmu__take(&from, pmu__u64(&from));
	for (uint32_t systems = pmu__u32(&from); systems-- && !from.failed;) {
		const char *system = pmu__string(&from);

		for (uint32_t events = pmu__u32(&from); events-- && !from.failed;) {
			struct pmu__cursor text = pmu__part(&from, pmu__u64(&from));
			char *format = text_of("%.*s", (int)pmu__left(&text),
			                       text.at ? (const char *)text.at : "");
			const char *id = find_text(format, "\nID: ");
			uint64_t config = id && pmu__starts(format, "name: ")
			                          ? number_or(id + 5, UINT64_MAX)
			                          : UINT64_MAX;

			if (++recording->format_count > FORMAT_LIMIT)
				refuse_recording(recording,
				                 "it has more than 16,384 formats of tracepoints");
			EACH (item, recording->data.model.series) {
				struct series *series = *item;

				if (series->attr.type != PMU__TYPE_TRACEPOINT ||
				    series->attr.config != config || series->format ||
				    config == UINT64_MAX)
					continue;
				series->format = intern(format);
				if (series->name == attr_name(&series->attr))
					series->name =
					        intern(brief("%s:%.*s", system,
					                     (int)(id - format) - 6, format + 6));
			}
			free(format);
		}
	}
}

static void read_feature(struct recording *recording, uint64_t feature, struct pmu__cursor from)
{
	struct origin *origin = &recording->data.model.origin;

	if (feature == FEATURE_DIRECTORY)
		refuse_recording(recording, "its samples are in other files (perf record "
		                            "--threads); record without --threads");
	if (feature == FEATURE_TRACING)
		read_tracing_data(recording, from);
	if (feature == FEATURE_HOST)
		origin->host = sized_text(&from);
	if (feature == FEATURE_RELEASE)
		origin->release = sized_text(&from);
	if (feature == FEATURE_MACHINE) {
		origin->machine = sized_text(&from);
		recording->architecture = architecture_of(origin->machine);
	}
	while (feature == FEATURE_BUILD_IDS && pmu__left(&from)) {
		struct pmu__header header = header_read(&from);

		read_build_id(origin, &header, pmu__part(&from, header.size - sizeof header));
	}
	uint32_t count = pmu__u32(&from);
	for (uint32_t i = 0; feature == FEATURE_COMMAND && i < MIN(count, 256) && !from.failed; i++)
		origin->command = intern(i ? brief("%s %s", origin->command, sized_text(&from))
		                           : sized_text(&from));
	uint32_t attr_size = pmu__u32(&from);
	for (size_t i = 0;
	     feature == FEATURE_EVENTS && i < MIN(count, recording->data.model.series.count); i++) {
		pmu__take(&from, attr_size);
		uint64_t ids = pmu__u32(&from);
		const char *name = sized_text(&from);

		if (pmu__take(&from, 8 * ids) && *name)
			recording->data.model.series.items[i]->name = name;
	}
}

/* Reads a file's attrs and features, and leaves the input at its records. */
static void read_file_header(struct recording *recording, struct input *input, uint64_t header_size)
{
	struct pmu__cursor header = input_peek(input, (size_t)MIN(header_size, FILE_HEADER));
	uint64_t entry_size = elf_peek(&header, 16, 8), attrs = elf_peek(&header, 24, 8);
	uint64_t attrs_size = elf_peek(&header, 32, 8), data = elf_peek(&header, 40, 8),
	         size = elf_peek(&header, 48, 8);
	uint64_t features = elf_peek(&header, 72, 8);

	input_make_seekable(input);
	if (header.failed || entry_size < 64 + 16 || entry_size > 4096 || attrs > input->size ||
	    data > input->size)
		refuse_recording(recording, "its header is damaged, or cut short");
	input->at = input->filled = 0;
	input->offset = attrs;
	for (; attrs_size >= entry_size; attrs_size -= entry_size) {
		struct pmu__cursor entry = input_peek(input, (size_t)entry_size);
		struct series *series = series_add(recording, pmu__part(&entry, entry_size - 16));
		struct pmu__cursor ids = input_section(input, &entry);

		if (ids.failed)
			refuse_recording(recording, "its list of events is damaged, or cut short");
		series_add_ids(recording, series, ids);
		input_skip(input, entry_size);
	}
	/* A 32-bit big-endian writer's map of features is made of 32-bit words. */
	if (input->swap == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) &&
	    !(features >> FEATURE_HOST & 1))
		features >>= 32;
	bool whole = size && size <= input->size - data;
	input->at = input->filled = 0;
	input->offset = data + (whole ? size : 0);
	for (unsigned feature = 0; whole && feature < 32; feature++) {
		if (!(features >> feature & 1))
			continue;
		struct pmu__cursor place = input_peek(input, 16),
		                   section = input_section(input, &place);
		if (!section.failed)
			read_feature(recording, feature, section);
		recording->damaged = recording->damaged || (section.failed && feature > 1);
		input_skip(input, 16);
	}
	input->at = input->filled = 0;
	input->offset = data;
	input->end = whole ? data + size : UINT64_MAX;
	recording->damaged =
	        recording->damaged || (!whole && (size || input->size > data + 4096 || !features));
}

static void recording_open(struct recording *recording, const char *path)
{
	struct origin *origin = &recording->data.model.origin;
	struct input *input = &recording->input;
	struct stat status, result;

	model_start(&recording->data.model);
	if (access(brief("%s/data", path), F_OK) == 0 &&
	    !equal(path, "-")) /* as perf record --kcore leaves it */
		path = text_of("%s/data", path);
	*input = (struct input){ .fd = equal(path, "-") ? STDIN_FILENO
		                                        : open(path, O_RDONLY | O_CLOEXEC),
		                 .path = equal(path, "-") ? "standard input" : path,
		                 .end = UINT64_MAX,
		                 .window = allocate(INPUT_WINDOW) };
	recording->data.path = input->path;
	if (input->fd < 0 || fstat(input->fd, &status) != 0)
		fail("cannot read %s: %s%s", path, strerror(errno),
		     errno == ENOENT ? "; make one with `pmu record`" : "");
	input->seekable = S_ISREG(status.st_mode);
	if (input->seekable && fstat(output.fd, &result) == 0 && result.st_dev == status.st_dev &&
	    result.st_ino == status.st_ino)
		refuse_recording(
		        recording,
		        "the report would overwrite it; -i names the recording, and -o the result");
	input->size = (uint64_t)status.st_size;
	origin->written = input->seekable ? modified(&status) : 0;
	origin->owner = status.st_uid;
	struct pmu__cursor start = input_peek(input, STREAM_HEADER);
	uint64_t magic = pmu__u64(&start);

	start.swap = input->swap = magic == __builtin_bswap64(FILE_MAGIC);
	if (magic != FILE_MAGIC && !input->swap)
		refuse_recording(recording,
		                 input->filled ? "it is not a perf.data file" : "it is empty");
	uint64_t header_size = pmu__u64(&start);
	if (header_size == STREAM_HEADER)
		input_skip(input, STREAM_HEADER);
	else
		read_file_header(recording, input, header_size);
}

static struct image *image_by_number(const struct recording *recording, uint64_t number)
{
	return number - 1 < recording->images.count ? recording->images.items[number - 1] : NULL;
}

/* A finding from before they had ids keeps its verdict: then every note failed --strict. */
static void read_finding(struct dataset *data, const uint64_t *numbers, const char *text,
                         const char *id)
{
	struct finding finding = { .id = intern(*id ? id : "stored"),
		                   .text = intern(text),
		                   .severity = CAVEAT };

	if (numbers[0])
		finding.severity = WARNING;
	else if (numbers[1])
		finding.severity = NOTE;
	findings_add(&data->findings, finding);
}

/* With `ahead`, takes only the names of JIT code, and keeps them apart. */
static void read_own(struct recording *recording, struct pmu__cursor body, bool ahead)
{
	struct model *model = &recording->data.model;
	struct origin *origin = &model->origin;
	const uint8_t *magic = pmu__take(&body, 8);
	unsigned version = pmu__u16(&body), kind = pmu__u16(&body), count = pmu__u16(&body);
	uint64_t numbers[sizeof(struct accounts) / 8] = { 0 };
	char word[128];

	if (!magic || memcmp(magic, OWN_MAGIC, 8) != 0)
		return;
	if (version != FORMAT_VERSION)
		refuse_recording(
		        recording,
		        brief("it has format version %u, and this pmu reads %d; use a newer pmu",
		              version, FORMAT_VERSION));
	pmu__u16(&body);
	struct pmu__cursor list = pmu__part(&body, 8 * count);
	EACH_OF (number, numbers)
		*number = pmu__u64(&list);
	const char *strings[3];
	EACH_OF (string, strings) {
		*string = pmu__string(&body);
		pmu__take(&body, 7 - strlen(*string) % 8);
	}
	struct image *image = image_by_number(recording, numbers[0]);
	if (body.failed) {
		recording->unreadable += !ahead;
	} else if (kind == OWN_NAME && image && (!ahead || image->kind == IMAGE_JIT)) {
		origin->names_version +=
		        ranges_put(ahead ? &image->late_names : &image->names, numbers[1],
		                   numbers[2], numbers[3],
		                   name_new(origin, image, strings[0], numbers[4], numbers[5]),
		                   NULL) ||
		        image->kind == IMAGE_JIT;
	} else if (PMU_WITH_JITDUMP && kind == OWN_LOAD && image &&
	           ahead == recording->looked_ahead) {
		jit_load_add(origin, image, strings[0], numbers[1], numbers[2], numbers[3]);
	} else if (kind == OWN_IMAGE && numbers[1] < IMAGE_NONE &&
	           numbers[0] == recording->images.count + 1) {
		image = *PUSH(recording->images) =
		        image_get(origin, (enum image_kind)numbers[1], strings[0], strings[1]);
		image->build_id = intern(strings[2]);
	} else if (ahead) {
		return;
	} else if (kind == OWN_START) {
		origin->has_names = true;
		origin->host = intern(strings[0]);
		origin->machine = intern(pmu__word(word, sizeof word, strings[1], " "));
		origin->release = intern(word);
		origin->command = intern(strings[2]);
		if (numbers[0])
			recording->stack_copy = numbers[2] ? (uint32_t)numbers[2] : MOST_STACK_COPY;
		EACH (series, model->series) {
			(*series)->stack_copy = recording->stack_copy;
			/* pmu gives a sampled clock a period, so one with a frequency is the wall clock. */
			(*series)->is_wait |= is_clock_attr(&(*series)->attr) &&
			                      (*series)->attr.flags & PMU__FREQ;
		}
		recording->marked = numbers[0] || numbers[1];
	} else if (kind == OWN_PROBLEM && image) {
		image->problem = *strings[0] ? intern(strings[0]) : NULL;
	} else if (kind == OWN_MESSAGE) {
		read_finding(&recording->data, numbers, strings[0], strings[1]);
	} else if (kind == OWN_WINDOW) {
		origin->first_time = numbers[0];
		origin->last_time = numbers[1];
		origin->measured = numbers[2];
	} else if (kind == OWN_ACCOUNTS && numbers[0] < model->series.count) {
		memcpy(&model->series.items[numbers[0]]->accounts, numbers, sizeof numbers);
		model->series.items[numbers[0]]->has_accounts = true;
	}
	recording->ended = recording->ended || (kind == OWN_END && !ahead);
}

/* The recorder names JIT code once its runtime does, which may be long after the sample. */
static void look_ahead(struct recording *recording)
{
	struct pmu__header header;
	struct pmu__cursor body;

	if (recording->looked_ahead)
		return;
	recording->looked_ahead = true;
	input_make_seekable(&recording->input);
	struct input ahead = recording->input;

	ahead.window = allocate(INPUT_WINDOW);
	ahead.section = NULL;
	ahead.lent = false;
	ahead.at = ahead.filled = 0;
	while (input_next(&ahead, &header, &body))
		if (header.type == RECORD_OWN)
			read_own(recording, body, true);
	free(ahead.window);
	free(ahead.section);
	jit_catch_up(&recording->data.model.origin);
}

/* Java may be asked for its map only after the recording. */
static struct range *name_from_later(struct model *model, struct place *place,
                                     const struct process *process)
{
	look_ahead((struct recording *)model);
	struct range *function = range_find(place->image->names, place->offset);

	function = function ? function : range_find(place->image->late_names, place->offset);
	if (function || !(model->origin.written || symfs))
		return function;
	struct image *later = image_get(&model->origin, IMAGE_JIT, place->image->path, "later");
	if (!later->jit)
		jit_start(model, later, process, symfs ? 0 : model->origin.written + SECOND);
	jit_catch_up(&model->origin);
	return jit_function(&model->origin, later, place->offset);
}

static struct range *name_from_recording(struct model *model, struct place *place,
                                         const struct process *process)
{
	if (model->origin.loads.count)
		look_ahead((struct recording *)model);
	struct image *image =
	        place->image->kind == IMAGE_KERNEL ? kernel_image(&model->origin) : place->image;
	struct range *function = range_find(
	        image->names, place->image->kind == IMAGE_KERNEL ? place->ip : place->offset);

	if (image->kind == IMAGE_KERNEL && (vmlinux || (!function && kallsyms_path)))
		return name_from_kallsyms(model, place, process);
	if (image->kind != IMAGE_FILE || !function || *((struct name *)function->value)->raw)
		return function;
	/* The recorder has tried the file itself, so only a debug file or another copy can add. */
	place_load(&model->origin, place, process);
	return symfs || image->debug ? NULL : function;
}

/* For a recording of pmu's own. */
static const struct name_source recorded_name_sources[] = {
	{ ~0U, name_from_recording },
	{ 1 << IMAGE_FILE, name_from_symbols },
	{ 1 << IMAGE_JIT, name_from_later },
	{ 0 },
};

static void read_file_record(struct recording *recording, const struct pmu__header *header,
                             struct pmu__cursor body)
{
	struct origin *origin = &recording->data.model.origin;
	struct pmu__cursor whole = body;
	uint64_t first = pmu__u64(&body);

	if (header->type == RECORD_COMPRESSED2)
		whole = pmu__part(&body, first);
	if ((header->type == RECORD_COMPRESSED || header->type == RECORD_COMPRESSED2) &&
	    !recording->input.unpacker)
		input_hold(&recording->input, &recording->input.packed, whole.at,
		           (ssize_t)pmu__left(&whole));
	recording->unreadable += header->type == RECORD_COMPRESSED2 && whole.failed;
	if (header->type == RECORD_STAT_CONFIG)
		refuse_recording(recording, "it holds the counts of `perf stat record`, and no "
		                            "samples; read it with perf");
	recording->traced |= header->type == RECORD_AUXTRACE_INFO;
	if (header->type == RECORD_TRACING_DATA)
		read_tracing_data(recording, whole);
	if (header->type == RECORD_OWN)
		read_own(recording, whole, false);
	if (origin->has_names)
		recording->data.model.name_sources = recorded_name_sources;
	if (header->type == RECORD_FEATURE)
		read_feature(recording, first, body);
	if (header->type == RECORD_BUILD_ID)
		read_build_id(origin, header, whole);
	if (header->type == RECORD_ATTR) {
		uint64_t size = elf_peek(&whole, 4, 4);
		struct series *series = series_add(recording, pmu__part(&whole, size ? size : 64));

		series_add_ids(recording, series, whole);
	}
	if (header->type == RECORD_EVENT_UPDATE && first == UPDATE_NAME) {
		struct series *series = series_by_id(recording, pmu__u64(&body));

		if (series)
			series->name = intern(brief("%s", pmu__string(&body)));
	}
}

/* ==== 98. Playing it back ===============================================
 * Hands each sample over in time order, with the tasks and mappings as they were then. */

/* perf writes one CPU's records after another's. A round's records are no older than those of the
 * round before last, so two rounds are kept. A longer one than the limit is cut in two. */
enum { ROUND_LIMIT = 48 << 20 };

/* All events agree on the fields up to the id, or have it first and last. */
PMU__INLINE struct series *series_of(struct recording *recording, const struct pmu__header *header,
                                     const struct pmu__cursor *body)
{
	const uint64_t before =
	        PMU__SAMPLE_IP | PMU__SAMPLE_TID | PMU__SAMPLE_TIME | PMU__SAMPLE_ADDR;

	if (recording->data.model.series.count < 2)
		return series_by_id(recording, 0);
	const struct pmu__attr *first = &(*recording->data.model.series.items)->attr;
	uint64_t type = first->sample_type, is_first = type & PMU__SAMPLE_IDENTIFIER;
	if (!(type & (PMU__SAMPLE_ID | PMU__SAMPLE_IDENTIFIER)) ||
	    (header->type != PMU__RECORD_SAMPLE && !(first->flags & PMU__SAMPLE_ID_ALL)))
		return series_by_id(recording, 0);
	if (header->type == PMU__RECORD_SAMPLE)
		return series_by_id(
		        recording,
		        elf_peek(body, is_first ? 0 : 8 * pmu__bit_count(type & before), 8));
	uint64_t from_end =
	        1 +
	        (is_first ? 0 : pmu__bit_count(type & (PMU__SAMPLE_STREAM_ID | PMU__SAMPLE_CPU)));
	struct series *series =
	        series_by_id(recording, elf_peek(body, pmu__left(body) - 8 * from_end, 8));
	return series ? series : series_by_id(recording, 0);
}

struct thread_total {
	uint32_t tid, series;
	uint64_t count;
	const char *comm;
};

/* A sample's chain, less the mark that says why it ends. */
HOT __attribute__((noinline)) static const struct chain *
play_chain(struct recording *recording, const struct series *series,
           const struct pmu__sample *sample, struct process *process)
{
	struct origin *origin = &recording->data.model.origin;
	struct chain *chain = &recording->chain;
	struct utsname system;

	if (sample->abi && !origin->machine) {
		uname(&system);
		recording->architecture = architecture_of(origin->machine = intern(system.machine));
	}
	chain_build(&recording->data.model, chain, recording->architecture,
	            series->attr.sample_regs_user, sample, false, process);
	if (recording->marked && chain->count > 2 &&
	    (chain->items[chain->count - 2] < PMU__CONTEXT_MAX ||
	     chain->items[chain->count - 2] == PMU__CONTEXT_USER) &&
	    chain->items[chain->count - 1] - 1 < STACK_ENDS - 1)
		chain->end = (enum stack_end)chain->items[--chain->count];
	else if (!recording->marked && !sample->abi && chain->count > KERNEL_CHAIN_LIMIT)
		chain->end = STACK_TOO_DEEP;
	return chain;
}

static __attribute__((noinline)) void play_other(struct recording *recording,
                                                 const struct pmu__header *header,
                                                 const uint8_t *bytes, struct series *series)
{
	struct pmu__cursor whole = pmu__cursor_of(bytes, header->size - sizeof *header,
	                                          recording->input.swap),
	                   body = whole;
	struct pmu__sample sample;
	bool decoded = pmu__decode(&series->attr, false, &body, &sample);

	/* Old versions of perf make up records with no trailer. */
	tasks_apply(&recording->data.model, header, whole, decoded ? sample.time : 0);
	series->throttles += header->type == PMU__RECORD_THROTTLE;
	series->lost += header->type == PMU__RECORD_LOST ? elf_peek(&whole, 8, 8) : 0;
	series->lost_samples +=
	        header->type == PMU__RECORD_LOST_SAMPLES ? elf_peek(&whole, 0, 8) : 0;
	if (header->type == PMU__RECORD_READ) {
		uint32_t pid = pmu__u32(&whole),
		         key[] = { pmu__u32(&whole), (uint32_t)series->index };
		struct thread_total *total =
		        dict_get(&recording->data.thread_totals, key, sizeof key, sizeof *total);

		total->count += pmu__u64(&whole);
		total->comm = task_comm(task_get(&recording->data.model, pid, key[0]));
	}
}

HOT __attribute__((flatten)) static void play_record(struct recording *recording,
                                                     const struct pmu__header *header,
                                                     const uint8_t *bytes, struct series *series)
{
	struct pmu__cursor body =
	        pmu__cursor_of(bytes, header->size - sizeof *header, recording->input.swap);
	struct pmu__sample sample;

	if (header->type != PMU__RECORD_SAMPLE) {
		play_other(recording, header, bytes, series);
	} else if (pmu__decode(&series->attr, true, &body, &sample)) {
		struct sighting seen = { series,
			                 &sample,
			                 task_again(&recording->data.model, sample.pid, sample.tid),
			                 NULL,
			                 mode_of(header),
			                 header->misc };

		if (!recording->data.model.origin.first_time)
			recording->data.model.origin.first_time = sample.time;
		model_advance(&recording->data.model, sample.time);
		if (!(series->attr.sample_type & PMU__SAMPLE_STACK_USER))
			sample.abi = 0; /* registers alone are of no use */
		if (recording->stack_copy || sample.abi ||
		    (recording->sink->wants_stacks &&
		     series->attr.sample_type & PMU__SAMPLE_CALLCHAIN))
			seen.chain = play_chain(recording, series, &sample, seen.task->process);
		recording->sink->sample(recording->sink, &seen);
	} else {
		recording->unreadable++;
	}
}

/* The memory that the round under way is holding. */
static size_t round_bytes(const struct recording *recording)
{
	__typeof__(&recording->playback) playback = &recording->playback;
	const struct input *input = &recording->input;

	return (input->full.count - input->spare - playback->earlier_windows) * INPUT_WINDOW +
	       (playback->queue.count - playback->earlier) * sizeof(struct queued);
}

/* Ends a round, and so plays what is no newer than the one before. */
HOT static void play_round(struct recording *recording, bool last)
{
	__typeof__(&recording->playback) playback = &recording->playback;
	struct input *input = &recording->input;
	uint64_t limit = last ? UINT64_MAX : playback->limit;
	heap heads = playback->heads;

	PUSH(playback->queue);
	for (const struct queued *queue = playback->queue.items;
	     heads.count && heads.items->time <= limit;) {
		const struct queued *record = queue + heads.items->source++;

		heap_advance(&heads, record[1].time >= record->time, record[1].time);
		play_record(recording, &record->header, record->bytes, record->series);
	}
	EACH (head, heads)
		head->source -= playback->earlier;
	playback->heads = heads;
	SHIFT(playback->queue, playback->earlier);
	playback->earlier = playback->queue.count;
	input->spare += playback->earlier_windows;
	playback->earlier_windows = input->full.count - input->spare;
	playback->played = limit;
	playback->limit = playback->newest;
	playback->last_time = 0;
}

PMU__INLINE uint64_t record_time(const struct pmu__header *header, const struct pmu__cursor *body,
                                 const struct series *series)
{
	struct pmu__cursor at = { body->at, body->end, body->swap, false };
	struct pmu__sample sample;

	if (header->type != PMU__RECORD_SAMPLE) {
		struct pmu__cursor copy = *body;

		return pmu__decode(&series->attr, false, &copy, &sample) ? sample.time : 0;
	}
	at.at += MIN(series->time_offset, pmu__left(&at));
	return pmu__field(&at, PMU__SAMPLE_TIME, PMU__SAMPLE_TIME);
}

PMU__INLINE void play_later(struct recording *recording, const struct pmu__header *header,
                            const struct pmu__cursor *body, struct series *series)
{
	__typeof__(&recording->playback) playback = &recording->playback;
	uint64_t time = record_time(header, body, series);
	size_t count = playback->queue.count;

	if (!time || time == UINT64_MAX) {
		play_record(recording, header, body->at, series);
		return;
	}
	if (time < playback->last_time || !playback->last_time) {
		heap_add(&playback->heads, time, count);
		if (time < playback->played)
			recording->out_of_order = true;
	}
	if (count == playback->queue.capacity)
		PUSH(playback->queue);
	playback->queue.items[count] = (struct queued){ time, series, body->at, *header };
	playback->queue.count = count + 1;
	recording->input.lent = true;
	playback->last_time = time;
	playback->newest = MAX(playback->newest, time);
}

static uint64_t series_lost(const struct series *series)
{
	return series->has_accounts ? series->accounts.lost
	                            : MAX(series->lost, series->lost_samples);
}

/* perf adds such an event to track tasks. */
static bool is_dummy(const struct pmu__attr *attr)
{
	return attr->type == PMU__TYPE_SOFTWARE && attr->config == PMU__COUNT_SW_DUMMY;
}

/* What an option of perf record has done to an event's samples, or NULL. */
static const char *series_flaw(const struct recording *recording, const struct series *series)
{
	const uint64_t write_backward = PMU__BIT(27);
	const struct pmu__attr *attr = &series->attr;

	if (is_dummy(attr))
		return NULL;
	if (recording->traced)
		return "the recording holds a hardware trace, which only perf can turn into "
		       "samples";
	if (attr->sample_type & PMU__SAMPLE_READ)
		return "its counts are in the samples' read values (:S), which are not shown; "
		       "record without :S";
	if (attr->flags & write_backward)
		return "older samples may have been overwritten; record without --overwrite";
	return attr->flags & PMU__FREQ && !(attr->sample_type & PMU__SAMPLE_PERIOD)
	               ? "its samples lack their periods, so each weighs 1; record without "
	                 "--no-period"
	               : NULL;
}

/* The lines of a recording as a whole, once it has all been read. */
static void ledger_of_file(struct ledger *ledger, struct recording *recording)
{
	const struct input *input = &recording->input;
	struct origin *origin = &recording->data.model.origin;

	if (input->fault || recording->damaged || (origin->has_names && !recording->ended))
		ledger_add(ledger, RULE_CUT_SHORT, MAX(input->offset, 1), input->offset,
		           input->fault ? input->fault : "its end is missing");
	ledger_add(ledger, RULE_DAMAGED, recording->unreadable, recording->unreadable, NULL);
	ledger_add_if(ledger, RULE_OUT_OF_ORDER, recording->out_of_order);
	ledger_add_if(ledger, RULE_JIT_CLOCK, origin->jit_in_doubt);
	ledger_add_if(ledger, RULE_VMLINUX_UNPLACED,
	              vmlinux && kernel_image(origin)->loaded && !origin->kernel_anchor_address);
	ledger_add_if(ledger, RULE_FILE_SHRANK, file_shrank);
}

/* pmu's own recordings have been judged as they were made. Others tell only of their losses. */
static void recording_judge(struct recording *recording)
{
	struct dataset *data = &recording->data;
	struct ledger ledger = { 0 };

	if (!data->model.series.count)
		refuse_recording(recording, "it has no events");
	data->model.origin.last_time = MAX(data->model.origin.last_time, data->model.origin.time);
	ledger_of_file(&ledger, recording);
	bool closes = ledger_judge(&ledger, &data->findings);

	EACH (item, data->model.series) {
		struct series *series = *item;

		ledger = (struct ledger){ .subject = series->name };
		if (!series->has_accounts) {
			ledger_add(&ledger, RULE_FOREIGN_LOSS, series_lost(series),
			           series_lost(series), NULL);
			ledger_add(&ledger, RULE_FOREIGN_THROTTLES, series->throttles,
			           series->taken.samples, NULL);
		}
		ledger_add_cause(&ledger, RULE_FOREIGN_OPTION, series_flaw(recording, series));
		series->is_complete = ledger_judge(&ledger, &data->findings) && closes &&
		                      (!series->has_accounts || series->accounts.complete);
	}
}

HOT static void play_input(struct recording *recording)
{
	struct input *input = &recording->input;
	uint64_t next_look = 0, started = now();
	bool ends_in_attr = false; /* every writer has more to say after those */
	struct pmu__header header;
	struct pmu__cursor body;

	while (input_next(input, &header, &body)) {
		struct series *series =
		        header.type < RECORD_ATTR ? series_of(recording, &header, &body) : NULL;

		ends_in_attr = header.type == RECORD_ATTR;
		if (header.type == RECORD_ROUND && !input->packed)
			play_round(recording, false);
		else if (header.type >= RECORD_ATTR)
			read_file_record(recording, &header, body);
		else if (!recording->data.model.series.count)
			refuse_recording(recording, "its records come before its events; stream it "
			                            "without --tail-synthesize and --overwrite");
		else if (!series)
			recording->unreadable++;
		else if (recording->data.model.origin.has_names ||
		         !(series->attr.sample_type & PMU__SAMPLE_TIME &&
		           series->attr.flags & PMU__SAMPLE_ID_ALL))
			play_record(recording, &header, body.at, series);
		else
			play_later(recording, &header, &body, series);
		if (input->offset < next_look)
			continue;
		next_look = input->offset + (1 << 20);
		if (round_bytes(recording) > ROUND_LIMIT)
			play_round(recording, false);
		if (input->seekable && now() > started + SECOND / 2)
			progress(brief("read %.0f%%", percent(input->offset, input->size)));
	}
	recording->damaged = recording->damaged || ends_in_attr;
}

static void play(struct recording *recording, const char *path)
{
	struct input *input = &recording->input;

	recording_open(recording, path);
	play_input(recording);
	if (input->packed) {
		const char *fault = input->fault;

		input_unpack(input);
		play_input(recording);
		if (!input_was_unpacked(input) || fault)
			input->fault = fault ? fault : "its compressed data is damaged";
	}
	play_round(recording, true);
	progress_end();
	recording_judge(recording);
}

/* ######## APPLETS ##################################################### */

/* ==== 99. Options of a target ===========================================
 * What `stat`, `record` and `top` all take. */

static struct {
	struct target target;
	struct seconds duration;
	const char *delay;
	texts events, filters;
} targeting;

static const struct option target_options[] = {
	OPTION_AS(OPTION_LIST, ATTACH, 'p', "pid", "PIDS",
	          "measure these processes, by number or name", targeting.target.pids),
	OPTION_WITH(ATTACH, 0, "descendants", "",
	            "with -p, also the processes that they have started",
	            targeting.target.descendants),
	OPTION_AS(OPTION_LIST, ATTACH, 't', "tid", "TIDS", "measure these threads",
	          targeting.target.tids),
	OPTION('a', "all-cpus", "", "measure everything, on all CPUs", targeting.target.all_cpus),
	LIST_OPTION('C', "cpu", "CPUS", "measure everything on these CPUs",
	            targeting.target.cpu_list),
	OPTION_AS(OPTION_SOLE, ATTACH, 'G', "cgroup", "CGROUP", "measure this cgroup",
	          targeting.target.cgroup),
	OPTION(0, "duration", "SECONDS", "stop after this long", targeting.duration),
	OPTION('D', "delay", "MS", "start after this long; -1 waits for --control",
	       targeting.delay),
	OPTION('i', "no-inherit", "", "leave out new threads and children",
	       targeting.target.no_inherit),
	OPTION_WITH(FIELDS, 0, "filter", "EXPRESSION", "on the fields of the -e before it",
	            targeting.filters),
	OPTION(0, "inherit", "", "", ignored),
	OPTION_WITH(EXTRAS, 0, "all-user", "", "only user mode, as with :u",
	            targeting.target.all_user),
	OPTION_WITH(EXTRAS, 0, "all-kernel", "", "only kernel mode, as with :k",
	            targeting.target.all_kernel),
	OPTION_WITH(CONTROL, 0, "control", "[CHANNEL]",
	            "obey pmu_control(), fd:N[,ACK] or fifo:PATH[,ACK]", targeting.target.control),
	OPTION(0, "strict", "", "exit with 124 unless every figure is exact", outcome.strict),
	{ 0 },
};

/* The target that the options ask for. */
static struct target target_given(void)
{
	struct target target = targeting.target;
	const char *delay = targeting.delay;

	target.duration = targeting.duration.time;
	if (!delay && target.control && !*target.control)
		delay = "-1"; /* the command will say when */
	if (delay && target.control && equal(delay, "-1"))
		target.delay = UINT64_MAX;
	else if (delay && !parse_time(delay, MILLISECOND, &target.delay))
		fail("-D takes milliseconds or a time such as 2s, or -1 with --control; not '%s'",
		     delay);
	return target;
}

/* Each -e. As in perf, a --filter is for every event of the -e before it. */
static event_requests events_given(void)
{
	const char **list = targeting.events.items, **filter = targeting.filters.items;
	event_requests requests = { 0 };

	EACH (flag, options_given) {
		if (equal(*flag, "event"))
			PUSH(requests)->list = *list++;
		if (!PMU_WITH_FIELDS || !equal(*flag, "filter"))
			continue;
		refuse_if(!requests.count, "--filter must follow an -e that has only tracepoints");
		struct event_request *last = LAST(requests);

		last->filter =
		        last->filter ? text_of("(%s) && (%s)", last->filter, *filter) : *filter;
		filter++;
	}
	return requests;
}

/* ==== 100. Options of stat ==============================================
 * Its flags, and which of them go together. */

static struct {
	struct milliseconds interval, timeout;
	uint64_t interval_count, log_fd;
	int detail;
	bool append, value, no_scale, no_commas, nothing, topdown;
	const char *commands_output;
	texts ceilings, floors, metrics;
} counting;

static struct {
	bool per_cpu, per_core, per_socket, per_thread, per_core_type, no_merge;
} splitting;

static struct {
	struct tries warmup;
	uint64_t repeat;
	bool exact;
	const char *pre, *post;
} rerunning;

static struct {
	bool compare;
	const char *baseline;
	texts limits;
	struct seconds max_time;
} comparing = { .max_time = { 3 * SECOND } };

static const struct option stat_options[] = {
	OPTION('e', "event", "EVENTS", "what to count; see `pmu list`", targeting.events),
	OPTION_WITH(METRICS, 'M', "metrics", "METRICS",
	            "as in ipc,cache or NAME=FORMULA; see `pmu list --metrics`", counting.metrics),
	OPTION_WITH(METRICS, 0, "topdown", "", "where the core's time goes", counting.topdown),
	OPTION_WITH(EXTRAS, 'n', "null", "", "count nothing; only take the time", counting.nothing),
	OPTION('v', "verbose", "", "also show the events that a text leaves out", verbose),
	OPTION('d', "detailed", "", "add cache events; up to three times", counting.detail),
	OPTION_WITH(RERUNS, 'r', "repeat", "N", "run N times; print mean and spread",
	            rerunning.repeat),
	OPTION_WITH(RERUNS, 0, "warmup", "N", "first run N times without counting",
	            rerunning.warmup),
	OPTION_WITH(COMPARE, 0, "pre", "COMMAND", "run by sh before each run, uncounted",
	            rerunning.pre),
	OPTION_WITH(COMPARE, 0, "post", "COMMAND", "the same after each run", rerunning.post),
	OPTION_WITH(COMPARE, 0, "stdout", "FILE", "where the command's own output goes",
	            counting.commands_output),
	OPTION('I', "interval-print", "MS", "print the counts this often", counting.interval),
	OPTION(0, "interval-count", "N", "stop after N intervals", counting.interval_count),
	OPTION(0, "timeout", "MS", "stop after this long", counting.timeout),
	OPTION_WITH(SPLIT, 'A', "no-aggr", "", "a line for each CPU", splitting.per_cpu),
	OPTION_WITH(SPLIT, 0, "per-core", "", "a line for each core", splitting.per_core),
	OPTION_WITH(SPLIT, 0, "per-socket", "", "a line for each socket", splitting.per_socket),
	OPTION_WITH(SPLIT, 0, "no-merge", "", "", splitting.no_merge),
	OPTION_WITH(SPLIT, 0, "per-core-type", "", "a line for each kind of core",
	            splitting.per_core_type),
	OPTION_WITH(SPLIT, 0, "per-thread", "",
	            "a line for each thread; traces a command under -I or on older kernels",
	            splitting.per_thread),
	OPTION('x', "field-separator", "SEP", "CSV, with perf's columns", separator),
	OPTION('j', "json", "", "one JSON object a line", json),
	OPTION(0, "json-output", "", "", json),
	OPTION(0, "value", "", "only the counts, on standard output", counting.value),
	OPTION('o', "output", "FILE", "write the results there; - is standard output", output_path),
	OPTION(0, "append", "", "add to that file", counting.append),
	OPTION(0, "log-fd", "N", "write the results to this descriptor", counting.log_fd),
	OPTION(0, "no-big-num", "", "no commas in numbers", counting.no_commas),
	OPTION('B', "big-num", "", "", ignored),
	OPTION(0, "no-scale", "", "do not scale events that took turns", counting.no_scale),
	OPTION_WITH(RERUNS, 0, "exact", "", "rerun the command, so that none takes turns",
	            rerunning.exact),
	OPTION(0, "max", "NAME=N", "exit with 124 if an event or metric passes N",
	       counting.ceilings),
	OPTION(0, "min", "NAME=N", "or if it falls short of N", counting.floors),
	OPTION_WITH(COMPARE, 0, "compare", "", "compare commands: -- A... ::: B...",
	            comparing.compare),
	OPTION_WITH(COMPARE, 0, "baseline", "FILE", "compare with saved --json output",
	            comparing.baseline),
	OPTION_WITH(COMPARE, 0, "max-regression", "PERCENT",
	            "exit with 124 on more growth; also NAME=PERCENT", comparing.limits),
	OPTION_WITH(COMPARE, 0, "max-time", "SECONDS",
	            "for each command to come to a verdict; 3 by default", comparing.max_time),
	{ 0 },
};

static bool has_defaults(void)
{
	return !targeting.events.count && !counting.metrics.count && !counting.topdown;
}

static bool is_comparison(void)
{
	return PMU_WITH_COMPARE && (comparing.compare || comparing.baseline);
}

static bool is_text(void)
{
	return !json && !separator && !counting.value;
}

static enum split split_given(struct pmu__machine *machine)
{
	const bool flags[] = { [SPLIT_CPU] = splitting.per_cpu,
		               [SPLIT_CORE] = splitting.per_core,
		               [SPLIT_SOCKET] = splitting.per_socket,
		               [SPLIT_THREAD] = splitting.per_thread,
		               [SPLIT_CORE_TYPE] = splitting.per_core_type };
	enum split chosen = SPLIT_NONE;

	for (enum split split = SPLIT_CPU; PMU_WITH_SPLIT && split < COUNT(flags); split++) {
		refuse_if(flags[split] && chosen, "choose one of -A and the --per- flags");
		if (flags[split])
			chosen = split;
	}
	if (!PMU_WITH_SPLIT || chosen || !splitting.no_merge)
		return chosen;
	pmu__discover(machine); /* nothing but kinds of core is ever merged */
	return machine->core_count > 1 ? SPLIT_CORE_TYPE : SPLIT_NONE;
}

static void stat_check_options(const struct session *session, enum split split)
{
	const struct target *target = &session->target;
	bool reruns = rerunning.repeat > 1 || rerunning.warmup.count || rerunning.exact ||
	              comparing.compare;
	bool intervals = counting.interval.time;

	refuse_if(json + !!separator + counting.value > 1, "choose one of -x, --json and --value");
	fields_choose();
	refuse_if(PMU_WITH_EXTRAS && counting.nothing &&
	                  (!has_defaults() || counting.detail || intervals || counting.value),
	          "-n counts nothing, so it takes no -e, -d, -M, -I or --value");
	refuse_if(PMU_WITH_SPLIT && split && split <= SPLIT_SOCKET && !target->whole_cpus,
	          "-A, --per-core and --per-socket need -a, -C or -G");
	refuse_if(PMU_WITH_SPLIT && split == SPLIT_THREAD && target->whole_cpus,
	          "--per-thread needs a command, -p or -t");
	refuse_if(PMU_WITH_SPLIT && split == SPLIT_THREAD && target->is_command && reruns,
	          "--per-thread cannot be combined with reruns of a command, whose threads are new "
	          "each time");
	refuse_if(PMU_WITH_RERUNS && reruns && (!session->command.words || intervals),
	          "-r, --warmup, --exact and --compare need a command, and no -I");
	refuse_if(counting.interval_count && !intervals, "--interval-count needs -I");
	refuse_if(PMU_WITH_SPLIT && split && (counting.value || is_comparison()),
	          "--value and comparisons work on totals only");
	refuse_if(is_comparison() && (intervals || counting.value ||
	                              (comparing.compare && comparing.baseline)),
	          "choose one of --compare, --baseline, --value and -I");
	refuse_if(PMU_WITH_COMPARE && comparing.limits.count && !is_comparison(),
	          "--max-regression needs --compare or --baseline");
	refuse_if(PMU_WITH_COMPARE && option_was_given("max-time") &&
	                  (!comparing.limits.count || rerunning.repeat),
	          "--max-time needs --max-regression, and no -r");
	refuse_if(PMU_WITH_COMPARE && counting.commands_output && !session->command.words,
	          "--stdout needs a command");
	refuse_if(output_path && counting.log_fd, "choose one of -o and --log-fd");
}

/* ==== 101. Rows of counts ===============================================
 * What is shown of one figure in one scope, in any format. */

/* What is shown beside an event. */
struct rate {
	double value;
	const char *unit; /* NULL if there is none */
	bool percentage;
};

struct count_row {
	struct figure *figure;
	const struct scope *scope;
	const struct cell *cell;
	const char *name;
	struct rate rate;
	struct change change;
};

/* The rows of one command, or of one interval. */
struct count_table {
	VECTOR(struct count_row) rows;
	const struct sheet *sheet;
	const char *subject; /* the command line, or what else was counted */
	const char *time;    /* NULL without -I */
	int command;         /* from 1 under --compare; else 0 */
	int status;          /* of the command's first run */
};

#undef PMU_GROUP
#undef PMU_SHARES
#undef PMU_CORES
#undef PMU_METRIC
#undef PMU_RATIO
#define PMU_GROUP(names, unit)
#define PMU_SHARES(names, unit)
#define PMU_CORES(list)
#define PMU_METRIC(name, formula)
#define PMU_RATIO(event, base, unit) event "\0" base "\0" unit "\0"
static const char ratio_table[] =
#include "events/metrics.def"
        "";

/* The unit of the event's ratio, or NULL; and the config of the generic event that it is a ratio of. */
static const char *ratio_base(const struct pmu__event *event, uint64_t *base)
{
	enum { CACHE_RESULT_MISS = 1 << 16 };
	const struct pmu__part *part = event->parts;

	*base = part->config[0] & UINT16_MAX;
	if (part->type == PMU__TYPE_HW_CACHE && part->config[0] & CACHE_RESULT_MISS)
		return "of all accesses";
	if (part->type != PMU__TYPE_HARDWARE ||
	    (uint32_t)part->config[0] > PMU__COUNT_HW_REF_CPU_CYCLES)
		return NULL;
	for (const char *row = ratio_table; *row; row = after(after(after(row))))
		if (pmu__word_index(pmu__hardware_events[*base], row) >= 0 &&
		    pmu__find_name(pmu__hardware_events, after(row), base))
			return after(after(row));
	return NULL;
}

/* The figure that an event is shown as a ratio of, or NULL. One in its own group is best. */
static struct figure *ratio_partner(const struct sheet *sheet, const struct figure *figure)
{
	const struct pmu__event *event = figure->event ? &figure->event->is : NULL;
	struct figure *found = NULL;
	uint64_t base;

	if (!event || figure->role == ROLE_INPUT || !ratio_base(event, &base))
		return NULL;
	EACH (other, sheet->figures) {
		if (!(*other)->event || (*other)->role == ROLE_INPUT)
			continue;
		const struct pmu__event *partner = &(*other)->event->is;

		if (pmu__is(partner, (enum pmu__type)event->parts[0].type, (uint32_t)base) &&
		    partner->flags == event->flags && equal(partner->device, event->device) &&
		    (!found || partner->group == event->group))
			found = *other;
	}
	return found;
}

/* The mean of a scope's first clock of all modes, or 0. */
static double scope_clock(const struct sheet *sheet, const struct scope *scope)
{
	EACH (figure, sheet->figures) {
		const struct cell *cell = &scope->cells[(*figure)->index];

		if (is_clock(*figure) && !pmu__counts_all_modes(&(*figure)->event->is) &&
		    cell_counted(cell))
			return cell_mean(cell);
	}
	return 0;
}

static struct rate rate_per_second(double value)
{
	struct rate rate = { value, "/sec\0K/sec\0M/sec\0G/sec", false };

	for (int steps = 0; steps < 3 && rate.value >= 1000; steps++) {
		rate.value /= 1000;
		rate.unit = after(rate.unit);
	}
	return rate;
}

static struct rate rate_of(const struct sheet *sheet, const struct scope *scope,
                           const struct figure *figure, double elapsed)
{
	const struct event *event = figure->event;
	const struct figure *partner = ratio_partner(sheet, figure);
	const struct cell *cell = &scope->cells[figure->index];
	const struct cell *base = partner ? &scope->cells[partner->index] : NULL;

	if (!event || !cell_counted(cell) || event->is.scale > 0)
		return (struct rate){ 0 };
	if (is_clock(figure))
		return (struct rate){ cell_mean(cell) / MAX(elapsed, 1), "CPUs utilized", false };
	if (base && cell_counted(base) && base->max) {
		bool percentage =
		        !pmu__is(&event->is, PMU__TYPE_HARDWARE, PMU__COUNT_HW_INSTRUCTIONS);

		return (struct rate){ cell_mean(cell) / cell_mean(base) * (percentage ? 100 : 1),
			              ratio_base(&event->is, &(uint64_t){ 0 }), percentage };
	}
	double clock = scope_clock(sheet, scope);

	if (clock <= 0)
		return (struct rate){ 0 };
	if (!pmu__is(&event->is, PMU__TYPE_HARDWARE, PMU__COUNT_HW_CPU_CYCLES))
		return rate_per_second(cell_mean(cell) / clock * 1e9);
	/* The clock includes kernel mode, so cycles of one mode give no frequency. */
	if (event->attr.flags & PMU__LEVELS || event->is.host_given || event->some_kinds)
		return (struct rate){ 0 };
	return (struct rate){ cell_mean(cell) / clock, "GHz", false };
}

static const char *figure_unit(const struct figure *figure)
{
	if (is_metric(figure))
		return figure->metric->unit;
	if (!figure->event)
		return figure_measure(figure) == MEASURE_SIZE ? "bytes" : "ns";
	return is_clock(figure) ? "msec" : figure->event->is.unit;
}

/* From a count to the unit that it is shown in, or 0 if it is shown as it is. */
static double figure_scale(const struct figure *figure)
{
	if (is_clock(figure))
		return 1e-6;
	return figure->event ? figure->event->is.scale : 0;
}

static bool is_footer(const struct figure *figure)
{
	return figure->role == ROLE_FOOTER || figure->role == ROLE_TEXT_FOOTER;
}

static bool is_shown(const struct sheet *sheet, const struct figure *figure, bool in_text)
{
	switch (figure->role) {
	case ROLE_INPUT:
		return !counting.value && (!in_text || verbose);
	case ROLE_HIDDEN:
		return false;
	case ROLE_FOOTER:
		return !counting.value && !counting.interval.time &&
		       (in_text || (has_defaults() && !sheet->split));
	case ROLE_TEXT_FOOTER:
		return in_text;
	default:
		return !(counting.value && figure->event && figure->event->is.implied);
	}
}

/* A count of user mode alone says so, and a metric that has a row for each kind of core names that. */
static const char *row_name(const struct cell *cell, const struct figure *figure)
{
	if (is_metric(figure) && figure->metric->kind)
		return intern(brief("%s (%s)", figure->name, figure->metric->kind));
	if (!figure->event)
		return figure->name;
	return intern(event_name(figure->event,
	                         is_narrowed(figure->event) && cell_status(cell) != RUSAGE));
}

static const char *row_value(const struct count_row *row, bool for_people)
{
	const struct cell *cell = row->cell;
	double scale = figure_scale(row->figure);

	if (!cell_counted(cell)) {
		if (cell_status(cell) == UNDEFINED)
			return "<undefined>";
		return cell_status(cell) == NOT_COUNTED ? "<not counted>" : "<not supported>";
	}
	if (is_metric(row->figure))
		return precise(cell_mean(cell), for_people ? 3 : 6);
	if (scale > 0)
		return brief("%.2f", (double)cell_count(cell) * scale);
	return for_people && !counting.no_commas ? grouped(cell_count(cell))
	                                         : decimal(cell_count(cell));
}

/* As perf has it: the standard error of the mean, as a percentage of the mean. */
static double cell_spread(const struct cell *cell)
{
	return 100 * square_root(cell_variance(cell) / (double)cell->runs) /
	       MAX(absolute(cell_mean(cell)), 1e-9);
}

/* The percentage of its time for which it was counted. It is 100 only if that is so. */
static double cell_running(const struct cell *cell)
{
	if (cell->all.running >= cell->all.enabled)
		return cell_counted(cell) ? 100 : 0;
	return MIN(percent(cell->all.running, cell->all.enabled), 99.99);
}

static const char *scope_label(const struct scope *scope)
{
	return scope->label ? scope->label : "all";
}

/* A default event that the machine lacks is named in a note, and has no row in a text. */
static bool is_omitted(const struct count_row *row)
{
	return row->figure->role == ROLE_DEFAULT && !verbose &&
	       cell_status(row->cell) == NOT_SUPPORTED;
}

/* A PMU that works need not have each of the default events. */
static bool is_excused(const struct count_table *table, const struct count_row *row)
{
	if (row->figure->role != ROLE_DEFAULT || row->figure->event->error != PMU_NOT_SUPPORTED)
		return false;
	EACH (other, table->rows)
		if (other->figure->event && pmu__is_on_core(&other->figure->event->is) &&
		    cell_counted(other->cell))
			return true;
	return false;
}

/* A row's finding, as severe as it is for that row. A footer that only a text has never fails --strict,
 * so that every format comes to the same verdict. */
static struct finding row_finding(const struct count_table *table, const struct count_row *row)
{
	struct finding finding = row->cell->all.mark.finding;

	finding.quiet = finding.severity == NOTE && row->figure->role != ROLE_NAMED;
	finding.severity = CAVEAT;
	if (finding.quiet || !is_shown(table->sheet, row->figure, false) || is_excused(table, row))
		finding.severity = NOTE;
	return finding;
}

/* The names of the rows from this one on that share its mark, and have yet to be explained. */
static char *rows_alike(const struct count_table *table, const struct count_row *first)
{
	const struct finding *finding = &first->cell->all.mark.finding;
	struct dict named = { 0 };
	VECTOR(char) names = { 0 };

	for (const struct count_row *row = first; row <= LAST(table->rows); row++) {
		const struct finding *other = &row->cell->all.mark.finding;

		if (other->status != finding->status || other->text != finding->text ||
		    row->figure->explained & 1U << other->status ||
		    row->figure->role == ROLE_TEXT_FOOTER)
			continue;
		row->figure->explained |= 1U << other->status;
		if (dict_get(&named, &row->name, sizeof row->name, 0))
			continue;
		dict_get(&named, &row->name, sizeof row->name, sizeof row->name);
		APPEND(names, ", ", names.count ? 2 : 0);
		APPEND(names, row->name, strlen(row->name));
	}
	dict_clear(&named);
	PUSH(names);
	return names.items;
}

/* Gives each reason once, with all the figures that share it. JSON has it in each row. */
static void rows_explain(const struct count_table *table)
{
	EACH (row, table->rows) {
		struct finding finding = row_finding(table, row);

		if (finding.status == EXACT)
			continue;
		finding_count(&finding);
		if (json || finding.quiet || finding_was_said(&finding))
			continue;
		char *names = rows_alike(table, row);
		char *text =
		        text_of("%s: %s%s", names, statuses[finding.status].preface, finding.text);

		finding.text = intern(text);
		if (*names)
			finding_say(&finding);
		free(names);
		free(text);
	}
}

/* ==== 102. Counts for programs ==========================================
 * CSV and JSON, with perf's columns and keys and then pmu's own; and the bare values of --value. */

/* The host's name, or its processor's. */
static const char *machine_name(bool processor)
{
	static const char *model;
	struct utsname system;

	uname(&system);
	if (!model) {
		model = file_field("/proc/cpuinfo", "model name");
		if (!*model)
			model = file_field("/proc/cpuinfo", "CPU part");
		model = intern(*model ? model + strspn(model, ": ") : system.machine);
	}
	return processor ? model : intern(system.nodename);
}

/* Where and when it was counted. */
static void fields_of_scope(const struct count_table *table, const struct scope *scope)
{
	static const char keys[][10] = { [SPLIT_CPU] = "cpu",
		                         [SPLIT_CORE] = "core",
		                         [SPLIT_SOCKET] = "socket",
		                         [SPLIT_THREAD] = "thread",
		                         [SPLIT_CORE_TYPE] = "core-type" };
	enum split split = PMU_WITH_SPLIT ? table->sheet->split : SPLIT_NONE;

	if (table->command)
		field_count("command", (uint64_t)table->command);
	if (table->time)
		field_number("interval", table->time);
	if (!split || (json && !scope->label))
		return;
	field_text(keys[split],
	           json && split == SPLIT_CPU ? decimal(scope->key - 1) : scope_label(scope));
	if (split == SPLIT_CORE || split == SPLIT_SOCKET)
		field_count("aggregate-number", (uint64_t)scope->cpus);
}

/* CSV has a column for a number that is not known, and JSON no key. */
static void field_change(const char *key, double value, bool known)
{
	if (known)
		field_decimal(key, value, json ? 4 : 3);
	else if (!json)
		field_number(key, NULL);
}

static void fields_of_change(const struct change *change)
{
	bool has_percent = change->known && change->old.mean != 0;

	if (json && change->known) {
		field_number("baseline", precise(change->base, 6));
		if (change->has_interval)
			field_flag("significant", change->significant);
		else
			field_number("significant", NULL);
	}
	field_change("change", change->percent, has_percent);
	field_change("change-low", change->low, has_percent && change->has_interval);
	field_change("change-high", change->high, has_percent && change->has_interval);
}

static const char *const verdict_names[] = { [VERDICT_NONE] = "",
	                                     [VERDICT_PASS] = "pass",
	                                     [VERDICT_FAIL] = "fail",
	                                     [VERDICT_INCONCLUSIVE] = "inconclusive" };

static void csv_of_comparison(const struct count_table *table, const struct count_row *row)
{
	bool has_runs = cell_counted(row->cell) && row->cell->values.count;
	double scale = figure_scale(row->figure);

	fields_of_change(&row->change);
	field_number("median",
	             has_runs ? precise(cell_median(row->cell) * (scale > 0 ? scale : 1), 6)
	                      : NULL);
	field_text("verdict", verdict_names[row->change.verdict]);
	field_text("command-line", table->subject);
}

/* What a comparison adds, and what a later run needs to take this one as its baseline. */
static void json_of_comparison(const struct count_table *table, const struct count_row *row)
{
	const struct cell *cell = row->cell;

	fields_of_change(&row->change);
	if (cell_counted(cell) && cell->values.count) {
		struct estimate trimmed = cell_trimmed(cell, NULL);

		field_number("median", precise(cell_median(cell), 6));
		field_number("trimmed-mean", precise(trimmed.mean, 6));
		field_number("trimmed-stddev", precise(square_root(trimmed.variance), 6));
	}
	if (row->change.verdict)
		field_text("verdict", verdict_names[row->change.verdict]);
	if (table->time || table->sheet->split)
		return;
	field_text("command-line", table->subject);
	field_text("host", machine_name(false));
	field_text("cpu-model", machine_name(true));
	field_flag("no-inherit", table->sheet->session->target.no_inherit);
	field_count("exit-status", (uint64_t)table->status);
}

static void json_of_metric(const struct count_row *row, enum split split)
{
	const struct metric *metric = row->figure->metric;

	field_text("metric", row->figure->name);
	field_number("value", cell_counted(row->cell) ? row_value(row, false) : NULL);
	field_text("unit", metric->unit);
	if (metric->kind && split != SPLIT_CORE_TYPE)
		field_text(split == SPLIT_CORE || split == SPLIT_SOCKET ? "core-type" : "core",
		           metric->kind);
}

/* perf's JSON gives each value six places, which a double could not hold for a large count. */
static const char *json_counter_value(const struct count_row *row)
{
	double scale = figure_scale(row->figure);

	if (scale > 0)
		return brief("%.6f", cell_mean(row->cell) * scale);
	if (row->cell->runs > 1)
		return brief("%.6f", cell_mean(row->cell));
	return brief("%" PRIu64 ".000000", row->cell->first);
}

static void fields_of_count(const struct count_row *row)
{
	const struct cell *cell = row->cell;
	const char *unit = row->rate.unit;

	field("counter-value",
	      json && cell_counted(cell) ? json_counter_value(row) : row_value(row, false),
	      is_metric(row->figure) ? FIELD_NUMBER : FIELD_TEXT, 0);
	field_text("unit", figure_unit(row->figure));
	field_text("event", row->name);
	if (rerunning.repeat > 1)
		field_number("variance", brief(json ? "%.2f" : "%.2f%%", cell_spread(cell)));
	field_count("event-runtime", cell->all.running / cell->runs);
	field_decimal("pcnt-running", cell_running(cell), 2);
	field_number("metric-value",
	             unit || json ? brief("%.*f", json ? 6 : 3, row->rate.value) : NULL);
	field_text("metric-unit", unit ? unit : "");
	if (json)
		field_number("count", cell_counted(cell) ? decimal(cell_count(cell)) : NULL);
}

static void row_print_csv(const struct count_table *table, const struct count_row *row)
{
	fields_of_scope(table, row->scope);
	fields_of_count(row);
	if (is_comparison())
		csv_of_comparison(table, row);
	fields_end("\n");
}

static void row_print_json(const struct count_table *table, const struct count_row *row)
{
	const struct cell *cell = row->cell;
	const struct finding *finding = &cell->all.mark.finding;

	fields.as_perf = !is_metric(row->figure);
	fields_of_scope(table, row->scope);
	if (is_metric(row->figure))
		json_of_metric(row, table->sheet->split);
	else
		fields_of_count(row);
	field_text("status", statuses[finding->status].name);
	if (finding->status != EXACT)
		field_text("reason", finding->text);
	if (PMU_WITH_RERUNS && rerunning.repeat && cell_counted(cell)) {
		field_count("runs", cell->runs);
		field_number("stddev", precise(square_root(cell_variance(cell)), 6));
		if (!is_metric(row->figure)) {
			field_count("min", cell->min);
			field_count("max", cell->max);
		}
	}
	if (PMU_WITH_COMPARE)
		json_of_comparison(table, row);
	if (finding->status != EXACT)
		field_text("rule", finding->id);
	fields_end("\n");
}

static bool all_are_counted(const struct count_table *table)
{
	EACH (row, table->rows)
		if (!cell_counted(row->cell))
			return false;
	return true;
}

/* A script that reads them by their order gets all or none. */
static void values_print(const struct count_table *table)
{
	if (!all_are_counted(table))
		return;
	EACH (row, table->rows)
		print("%s%s",
		      is_metric(row->figure) ? row_value(row, false)
		                             : decimal(cell_count(row->cell)),
		      row == LAST(table->rows) ? "\n" : " ");
}

/* ==== 103. Counts for people ============================================
 * The text table, and under it the budget: where the time went, and what was read, written and resident. */

/* "" for an exact one. */
static const char *cell_mark(const struct cell *cell)
{
	if (cell_status(cell) == SCALED)
		return brief(" (scaled, %.2f%%)", cell_running(cell));
	if (cell_status(cell) == EXACT || !cell_counted(cell))
		return "";
	return brief(" (%s)", statuses[cell_status(cell)].name);
}

static bool has_spread(const struct cell *cell)
{
	return PMU_WITH_RERUNS && cell->runs > 1 && cell_counted(cell);
}

/* Ends a line with the spread over the runs, and the mark. */
static void line_print(const char *text, const struct cell *cell, const char *mark)
{
	print("%s%s\n",
	      has_spread(cell) ? brief("%-69s +- %5.2f%%", text, cell_spread(cell)) : text, mark);
}

static int label_width(const struct sheet *sheet)
{
	if (!PMU_WITH_SPLIT || !sheet->split)
		return 0;
	return sheet->split == SPLIT_THREAD ? 24 : 12;
}

static void row_print_text(const struct count_table *table, const struct count_row *row)
{
	const char *unit = figure_unit(row->figure), *comment = "";
	int name_width = 0;

	if (row->rate.unit) {
		comment = brief(row->rate.percentage ? " # %7.2f%% %s" : " # %8.3f %s",
		                row->rate.value, row->rate.unit);
		name_width = 19;
	} else if (is_metric(row->figure) &&
	           strlen(unit) > 1) { /* too long for the column of units */
		comment = brief(" # %s", unit);
		unit = "";
		name_width = has_spread(row->cell) ? 23 : 26;
	}
	if (table->time)
		print("%14s ", table->time);
	if (label_width(table->sheet))
		print("%-*s", label_width(table->sheet), plain(scope_label(row->scope)));
	line_print(brief("%16s %-4s %-*s%s", row_value(row, true), plain(unit), name_width,
	                 plain(row->name), comment),
	           row->cell, cell_mark(row->cell));
}

/* The footer's figures that have a value, by their kind; NULL for the others. */
struct footer {
	const struct cell *cells[USAGE_KINDS];
	int indent, places;
};

static double footer_value(const struct footer *footer, enum usage_kind kind)
{
	return footer->cells[kind] ? cell_mean(footer->cells[kind]) : 0;
}

/* Prints a line, unless its figure is missing or under the least that is worth a line. */
static void footer_line(const struct footer *footer, enum usage_kind kind, double least,
                        const char *text)
{
	const struct cell *cell = footer->cells[kind];
	bool is_size = kind >= USAGE_READ && kind <= USAGE_PEAK_RSS;

	if (!cell || cell_mean(cell) < least)
		return;
	const char *value = is_size ? rounded(cell_mean(cell) / (1 << 20))
	                            : brief("%.*f", footer->places, cell_mean(cell) / 1e9);

	line_print(brief("%*s %-4s %s", footer->indent, value, is_size ? "MiB" : "s", text), cell,
	           cell_status(cell) == PARTIAL ? " (at least)" : cell_mark(cell));
}

/* A ~ says that the kernel's tick was too coarse for the split. */
static const char *footer_split(const struct footer *footer)
{
	const struct cell *user = footer->cells[USAGE_USER];
	const char *rough = user && cell_status(user) != EXACT ? "~" : "";
	int places = footer->places > 3 ? 3 : 2;

	if (!user)
		return "on a CPU";
	return brief("on a CPU (%s%.*f user, %s%.*f sys)", rough, places, cell_mean(user) / 1e9,
	             rough, places, footer_value(footer, USAGE_SYSTEM) / 1e9);
}

static void footer_print(const struct count_table *table, const findings *found)
{
	const double least_bytes = 64 << 10;
	struct footer footer = { .indent = 16 + label_width(table->sheet) };

	EACH (row, table->rows)
		if (is_footer(row->figure) && cell_counted(row->cell))
			footer.cells[row->figure->tool.usage_kind] = row->cell;
	double elapsed = footer_value(&footer, USAGE_ELAPSED), least_time = MAX(elapsed / 100, 1e6);

	footer.places = elapsed < 1e9 ? 6 : 3;
	footer_line(&footer, USAGE_ELAPSED, 0, "elapsed");
	footer_line(&footer, USAGE_CPU, 0, footer_split(&footer));
	if (PMU_WITH_ATTACH) {
		/* The quota's figure is of the whole cgroup, and of all CPUs. */
		double throttled = MIN(footer_value(&footer, USAGE_THROTTLED),
		                       footer_value(&footer, USAGE_RUNQUEUE));
		double growth = footer_value(&footer, USAGE_RSS) -
		                (double)table->sheet->session->usage.first_rss;

		footer_line(&footer, USAGE_RUNQUEUE, least_time,
		            brief(throttled < least_time ? "waiting for a CPU"
		                                         : "waiting for a CPU, %.2f of it "
		                                           "throttled by the cgroup's quota",
		                  throttled / 1e9));
		footer_line(
		        &footer, USAGE_RSS, 1,
		        brief(absolute(growth) < least_bytes ? "resident" : "resident (%s%s MiB)",
		              growth > 0 ? "+" : "", rounded(growth / (1 << 20))));
	}
	footer_line(&footer, USAGE_PEAK_RSS, 0, "resident at the peak, in the largest process");
	footer_line(&footer, USAGE_READ, least_bytes, "read");
	footer_line(&footer, USAGE_WRITTEN, least_bytes, "written");
	EACH (finding, *found)
		if (finding->severity == NOTE)
			print("\n %s\n", finding->text);
}

/* Whether a row is of a tracepoint that a pattern brought. */
static bool is_from_pattern(const struct count_row *row)
{
	const struct event *event = row->figure->event;

	if (!PMU_WITH_TRACEPOINTS || !event || event->is.parts[0].type != PMU__TYPE_TRACEPOINT)
		return false;
	EACH (list, targeting.events)
		if (find_text(*list, event->is.name))
			return false;
	return true;
}

static int by_count(const void *one, const void *other)
{
	return ORDER(cell_mean(((const struct count_row *)other)->cell),
	             cell_mean(((const struct count_row *)one)->cell));
}

/* Puts the largest first, in each stretch of rows that a pattern brought. */
static void rows_sort_patterns(struct count_table *table)
{
	for (size_t first = 0, end; PMU_WITH_TRACEPOINTS && first < table->rows.count;
	     first = end + 1) {
		for (end = first;
		     end < table->rows.count && is_from_pattern(&table->rows.items[end]);)
			end++;
		sort((char *)&table->rows.items[first], end - first, sizeof(struct count_row),
		     by_count);
	}
}

static void text_print(struct count_table *table, const findings *found)
{
	const char *quote = table->sheet->session->target.is_command ? "'" : "";
	uint64_t runs = table->rows.items->cell->runs;
	size_t quiet = 0; /* tracepoints of a pattern that counted nothing */

	if (!table->time)
		print("\n Counts for %s%s%s%s:\n\n", quote, plain(table->subject), quote,
		      runs > 1 ? brief(" (%" PRIu64 " runs)", runs) : "");
	rows_sort_patterns(table);
	EACH (row, table->rows) {
		if (!verbose && is_from_pattern(row) && !row->cell->max &&
		    cell_status(row->cell) == EXACT)
			quiet++;
		else if (!is_footer(row->figure) && !is_omitted(row))
			row_print_text(table, row);
	}
	if (quiet)
		print("%*d      each of %zu other tracepoints\n", table->time ? 31 : 16, 0, quiet);
	if (table->time)
		return;
	if (!is_footer(table->rows.items->figure))
		print("\n");
	footer_print(table, found);
	print("\n");
}

/* ==== 104. Printing conclusions =========================================
 * What the counts come to: a table against the first command or the baseline, and the largest loss. */

enum { COMPARED_WIDTH = 18 };

/* The more uncertain a change is, the fewer places it gets. */
static const char *change_text(const struct change *change)
{
	double width = change->high - change->low;
	int places = 2;

	if (change->percent >= 100 || width >= 10)
		places = 0;
	else if (width >= 0.2 || absolute(change->percent) >= 1)
		places = 1;
	if (!change->significant &&
	    (change->verdict != VERDICT_INCONCLUSIVE || change->old.mean == 0))
		return "no change";
	if (change->old.mean == 0)
		return "up from 0";
	return brief(change->has_interval ? "%+.*f%% (%+.*f..%+.*f)" : "%+.*f%% (one run)", places,
	             change->percent, places, change->low, places, change->high);
}

/* All times of a table have one unit. */
static const char *compared_amount(const struct figure *figure, struct estimate estimate,
                                   bool in_seconds)
{
	const char *unit = plain(figure_unit(figure));
	double scale = figure_scale(figure), value = estimate.mean * (scale > 0 ? scale : 1);

	if (figure_measure(figure) == MEASURE_TIME)
		return brief(in_seconds ? "%s s" : "%s ms",
		             rounded(estimate.mean / (in_seconds ? 1e9 : 1e6)));
	if (figure_measure(figure) == MEASURE_SIZE)
		return brief("%s MiB", rounded(value / (1 << 20)));
	if (*unit && (!is_metric(figure) || *unit == '%'))
		return brief("%s %s", rounded(value), unit);
	if (value >= 1e8)
		return brief(value < 1e9 ? "%s M" : "%s G",
		             rounded(value / (value < 1e9 ? 1e6 : 1e9)));
	if (is_metric(figure) || scale > 0 || (value < 10 && estimate.variance != 0))
		return rounded(value);
	return grouped(scaled_by(1, value + 0.5));
}

/* The robust mean and its standard error. */
static void compared_print(const struct figure *figure, struct estimate estimate, bool in_seconds)
{
	const char *text = estimate.runs > 0 ? compared_amount(figure, estimate, in_seconds) : "-";
	bool spreads = estimate.runs > 1 && estimate.mean != 0;

	if (spreads) /* the sign takes two bytes, and one column */
		text = brief("%s \xc2\xb1 %.1f%%", text,
		             100 * square_root(estimate.variance / estimate.runs) /
		                     absolute(estimate.mean));
	print("%-*s ", COMPARED_WIDTH - 1 + spreads, text);
}

static void compared_row_print(const struct count_row *row, int width, bool in_seconds)
{
	static const char footer_names[USAGE_KINDS][13] = { [USAGE_ELAPSED] = "time elapsed",
		                                            [USAGE_USER] = "user",
		                                            [USAGE_SYSTEM] = "sys",
		                                            [USAGE_PEAK_RSS] = "peak RSS" };
	const struct change *change = &row->change;
	const struct figure *figure = row->figure;
	bool only_new = !change->known && cell_counted(row->cell);

	if (is_omitted(row) || (is_footer(figure) && !change->known))
		return;
	print("%-*s ", width,
	      is_footer(figure) ? footer_names[figure->tool.usage_kind]
	                        : fitted(row->name, (size_t)width));
	compared_print(figure, change->old, in_seconds);
	compared_print(figure, only_new ? cell_trimmed(row->cell, NULL) : change->new, in_seconds);
	print("%s%s%s%s\n", change->known ? change_text(change) : "not compared",
	      change->verdict ? ": " : "",
	      change->verdict == VERDICT_INCONCLUSIVE ? "unsure" : verdict_names[change->verdict],
	      cell_mark(row->cell));
}

static void comparison_print(const struct count_table *table, const char *old_name)
{
	const char *new_name = table->subject;
	uint64_t runs = LAST(table->rows)->cell->runs;
	bool in_seconds = false;
	int width = 16;

	EACH (row, table->rows) {
		if (figure_measure(row->figure) == MEASURE_TIME && cell_mean(row->cell) >= 1e10)
			in_seconds = true;
		if (!is_omitted(row))
			width = MAX(width, (int)strnlen(plain(row->name), 40));
	}
	if (MAX(strlen(plain(old_name)), strlen(plain(new_name))) >= COMPARED_WIDTH) {
		print("(1) %s\n", fitted(old_name, screen_width() - 4));
		print("(2) %s\n", fitted(new_name, screen_width() - 4));
		old_name = "(1)";
		new_name = "(2)";
	}
	print("%-*s %-*s%-*schange (95%%)\n", width,
	      brief("%" PRIu64 " run%s", runs, runs > 1 ? "s" : ""), COMPARED_WIDTH,
	      plain(old_name), COMPARED_WIDTH, plain(new_name));
	/* The elapsed time is what most come for. */
	EACH (row, table->rows)
		if (is_tool_of(row->figure, USAGE_ELAPSED))
			compared_row_print(row, width, in_seconds);
	EACH (row, table->rows)
		if (!is_tool_of(row->figure, USAGE_ELAPSED))
			compared_row_print(row, width, in_seconds);
}

/* Whether more of a metric is better. */
static bool is_useful_work(const struct figure *figure)
{
	return is_metric(figure) && pmu__word_index("ipc *retiring", figure->name) >= 0;
}

/* The last line of --topdown, for each kind of core. The table has a term where_NAME for each loss. */
static void topdown_print_advice(const struct count_table *table)
{
	for (int core = 0; core < table->sheet->session->machine.core_count; core++) {
		struct expansion where = { .on = sheet_core(table->sheet, core) };
		const struct count_row *worst = NULL;

		EACH (row, table->rows) {
			const struct figure *figure = row->figure;

			if (figure->metric && figure->metric->is_share && !is_useful_work(figure) &&
			    figure->metric->core == core && cell_counted(row->cell) &&
			    is_in_metric_table(brief("where_%s", figure->name), true) &&
			    (!worst || cell_mean(row->cell) > cell_mean(worst->cell)))
				worst = row;
		}
		if (worst &&
		    metric_expand(&where, intern(brief("where_%s", worst->figure->name))).name)
			print("The largest loss is %s, %.1f%%%s; to find where: pmu record -e "
			      "%.*s\n",
			      worst->name, cell_mean(worst->cell), cell_mark(worst->cell),
			      (int)where.text.count, where.text.items);
	}
}

/* ==== 105. Planning counts ==============================================
 * From the options to the figures: budgets, limits, groups, and the runs of --exact. */

struct budget {
	const struct figure *figure;
	double limit;
	bool is_floor;
};

typedef VECTOR(struct budget) budgets;
typedef VECTOR(struct figure *) figure_list;

/* The figures that NAME=N names, as a new vector. If there are none, it adds them in that role. */
static figure_list figures_named(struct sheet *sheet, const char *text, const char *sign,
                                 enum role role)
{
	size_t first_new = sheet->figures.count;
	char name[PMU__NAME_SIZE];
	figure_list found = { 0 };

	pmu__word(name, sizeof name, brief("%.*s", (int)(sign - text), text), "");
	EACH (figure, sheet->figures)
		if ((*figure)->role != ROLE_INPUT && pmu__match(name, figure_name(*figure)))
			*PUSH(found) = *figure;
	if (found.count)
		return found;
	struct metric_search search =
	        PMU_WITH_METRICS ? metrics_search(sheet, name, &role) : (struct metric_search){ 0 };

	if (!search.row.name)
		figures_add(sheet, (struct event_request){ name, NULL }, role);
	else if (!search.usable)
		fail("%s", why_no_metric(sheet, name, search));
	for (size_t i = first_new; i < sheet->figures.count; i++)
		if (sheet->figures.items[i]->role != ROLE_INPUT)
			*PUSH(found) = sheet->figures.items[i];
	return found;
}

static double budget_limit(const struct figure *figure, const char *flag, const char *text)
{
	static const char *const examples[] = { [MEASURE_COUNT] =
		                                        "a plain number, as in 5e9 or 20M",
		                                [MEASURE_TIME] = "a time in ns, or as in 20ms",
		                                [MEASURE_SIZE] = "a size in bytes, or as in 4M" };
	enum measure measure = figure_measure(figure);
	const char *number = strrchr(text, '=') + 1;
	uint64_t time;
	double limit;

	if (measure == MEASURE_TIME && parse_time(number, 1, &time))
		return (double)time;
	if (measure == MEASURE_TIME || !parse_amount(number, measure, &limit))
		fail("%s takes NAME=N, and %s is %s; not '%s'", flag, figure_name(figure),
		     examples[measure], text);
	return limit;
}

static void budget_add(struct sheet *sheet, budgets *list, const char *text, bool is_floor)
{
	const char *sign = strrchr(text, '='), *flag = is_floor ? "--min" : "--max";
	enum role role = counting.value ? ROLE_HIDDEN : ROLE_NAMED;

	if (!sign)
		fail("%s takes NAME=N, as in instructions=5e9 or task-clock=20ms; not '%s'", flag,
		     text);
	figure_list named = figures_named(sheet, text, sign, role);
	/* A user's formula may be a sum, of which each kind of core has only a part. */
	struct figure *whole = is_metric(*named.items) && (*named.items)->metric->is_users
	                               ? metric_add_whole(sheet, (*named.items)->name, role)
	                               : NULL;

	if (whole)
		named = (figure_list){ &whole, 1, 1 };
	EACH (figure, named)
		*PUSH(*list) =
		        (struct budget){ *figure, budget_limit(*figure, flag, text), is_floor };
}

/* A limit without a name leaves out the defaults that the scheduler and its ticks decide more than the
 * command does. */
static bool bare_limit_holds(const struct sheet *sheet, const struct figure *figure)
{
	if (figure->role == ROLE_INPUT || !is_shown(sheet, figure, false))
		return false;
	if (figure->role == ROLE_FOOTER)
		return !is_tool_of(figure, USAGE_USER) && !is_tool_of(figure, USAGE_SYSTEM);
	return figure->role != ROLE_DEFAULT || !pmu__is_kernel_only(&figure->event->is);
}

/* Takes the limit if it has a name, or if it has none, as `by_name` says. */
static void limit_add(struct sheet *sheet, const char *text, bool by_name)
{
	const char *sign = strrchr(text, '='), *at = sign ? sign + 1 : text;
	struct gate gate = { .on = true, .by_name = by_name };

	at += strspn(at, " +");
	if (!pmu__decimal(&at, &gate.limit) || at[strspn(at, " %")])
		fail("--max-regression takes a percentage, as in 5 or task-clock=10; not '%s'",
		     text);
	if (!sign && !by_name)
		EACH (figure, sheet->figures)
			if (bare_limit_holds(sheet, *figure))
				(*figure)->gate = gate;
	figure_list named =
	        sign && by_name ? figures_named(sheet, text, sign, ROLE_NAMED) : (figure_list){ 0 };

	EACH (figure, named) {
		(*figure)->gate = gate;
		if (is_footer(*figure))
			(*figure)->role = ROLE_NAMED;
	}
}

/* Two commands may run on different kinds of core, so they are compared over all of those. */
static void gates_join_kinds(struct sheet *sheet)
{
	for (size_t i = 0; i < sheet->figures.count; i++) {
		struct figure *figure = sheet->figures.items[i];
		struct figure *whole = is_metric(figure) && figure->metric->kind
		                               ? metric_add_whole(sheet, figure->name, ROLE_NAMED)
		                               : NULL;

		if (whole) {
			whole->gate = figure->gate;
			figure->gate.on = false;
		}
	}
}

static void footers_add(struct sheet *sheet)
{
	static const struct tool_event for_text[] = {
		{ USAGE_CPU, MEASURE_TIME },
#if PMU_WITH_ATTACH
		{ USAGE_RUNQUEUE, MEASURE_TIME },
		{ USAGE_THROTTLED, MEASURE_TIME },
		{ USAGE_RSS, MEASURE_SIZE },
#endif
		{ USAGE_READ, MEASURE_SIZE },
		{ USAGE_WRITTEN, MEASURE_SIZE },
	};
	bool has_rusage = sheet->session->usage.from_rusage;

	figures_add(sheet, (struct event_request){ "duration_time", NULL }, ROLE_FOOTER);
	if (has_rusage)
		figures_add(sheet, (struct event_request){ "user_time,system_time,peak_rss", NULL },
		            ROLE_FOOTER);
	if (!is_text() || counting.interval.time || is_comparison())
		return;
	if (!has_rusage)
		figures_add(sheet, (struct event_request){ "user_time,system_time", NULL },
		            ROLE_TEXT_FOOTER);
	EACH_OF (tool, for_text)
		figure_new(sheet, ROLE_TEXT_FOOTER, "")->tool = *tool;
}

/* A list of metrics gets the part that this core has, and is refused only if that is nothing. */
static void metrics_add_given(struct sheet *sheet)
{
	size_t before = sheet->figures.count;
	texts refusals = { 0 };

	EACH (list, counting.metrics)
		metrics_add(sheet, *list, &refusals);
	if (counting.topdown)
		metrics_add(sheet, "topdown", &refusals);
	EACH (why, refusals) {
		refuse_if(sheet->figures.count == before, *why);
		say(RULE_NOT_OPENED, "%s", *why);
	}
}

static void stat_choose_figures(struct sheet *sheet, budgets *budgets)
{
	static const char *const details[] = {
		"L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
		"L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-"
		"load-misses",
		"L1-dcache-prefetches,L1-dcache-prefetch-misses",
	};
	const char *clock = sheet->session->target.whole_cpus ? "cpu-clock" : "task-clock";
	event_requests requests = events_given();

	if (has_defaults() && !counting.nothing)
		PUSH(requests)->list =
		        text_of("%s,context-switches,cpu-migrations,page-faults,cycles,"
		                "instructions,branches,branch-misses",
		                clock);
	EACH (request, requests)
		figures_add(sheet, *request, has_defaults() ? ROLE_DEFAULT : ROLE_NAMED);
	if (PMU_WITH_METRICS)
		metrics_add_given(sheet);
	for (size_t level = 0; level < MIN((size_t)counting.detail, COUNT(details)); level++)
		figures_add(sheet, (struct event_request){ details[level], NULL },
		            has_defaults() ? ROLE_DEFAULT : ROLE_NAMED);
	EACH (text, counting.ceilings)
		budget_add(sheet, budgets, *text, false);
	EACH (text, counting.floors)
		budget_add(sheet, budgets, *text, true);
	footers_add(sheet);
	if (!PMU_WITH_COMPARE)
		return;
	EACH (text, comparing.limits)
		limit_add(sheet, *text, false);
	EACH (text, comparing.limits) /* last, since a limit with a name comes before one without */
		limit_add(sheet, *text, true);
	if (PMU_WITH_METRICS && comparing.compare)
		gates_join_kinds(sheet);
}

/* Whether some kind of core lacks the event. */
static bool is_for_some_kinds(struct pmu__machine *machine, const struct event *event)
{
	int kinds = 0;

	for (int part = 0; part < event->is.part_count; part++) {
		int fd = trial_open(machine, event->is, part,
		                    (struct pmu__attr){ .flags = PMU__DISABLED }, -1);

		kinds += fd >= 0;
		close(fd);
	}
	return kinds && kinds < machine->core_count;
}

static void stat_choose_witnesses(const struct sheet *sheet)
{
	struct session *session = sheet->session;
	struct witness *witness = &session->witness;
	bool by_kind = false;

	witness->each_kind_apart = PMU_WITH_SPLIT && sheet->split == SPLIT_CORE_TYPE;
	refuse_if(
	        witness->each_kind_apart && pmu__is_shared(&session->machine),
	        "one PMU serves several kinds of core here, and cannot tell them apart; use -a -A");
	EACH (event, session->events)
		if (pmu__is_on_core(&(*event)->is) && session->machine.core_count > 1 &&
		    !session->target.whole_cpus)
			by_kind = by_kind || witness->each_kind_apart ||
			          is_for_some_kinds(&session->machine, *event);
	if (by_kind)
		witness->presence = event_add_internal(session, "cycles:D");
	if (session->usage.from_rusage)
		witness->faults = event_add_internal(session, "minor-faults");
	witnesses_choose(session);
}

/* Events that form a ratio are grouped, so that it is of the same moments. */
static void ratios_group(const struct sheet *sheet)
{
	EACH (figure, sheet->figures) {
		const struct figure *partner = ratio_partner(sheet, *figure);

		if (!partner)
			continue;
		struct pmu__event *event = &(*figure)->event->is, *base = &partner->event->is;

		if (!event->group && !base->group && !(base->flags & PMU__PINNED)) {
			event->group = base->group = ++sheet->session->groups;
			event->weak = base->weak = true;
		}
	}
}

/* For --exact: gives each group a run in which it fits, and returns how many runs that takes. */
static int passes_plan(const struct sheet *sheet)
{
	struct session *session = sheet->session;
	VECTOR(struct event *) set = { 0 }; /* of the last pass so far */
	int passes = 1;

	EACH (first, sheet->figures) {
		const struct event *event = (*first)->event;
		size_t earlier = set.count;

		if (!event || (*first)->pass || (!event->is.group && !pmu__is_on_core(&event->is)))
			continue;
		EACH (other, session->events)
			if (in_one_group(event, *other))
				*PUSH(set) = *other;
		if (earlier && trial_fit(&session->machine, set.items, set.count, true,
		                         session->witness.presence) < set.count) {
			passes++;
			SHIFT(set, earlier);
		}
		EACH (other, sheet->figures)
			if ((*other)->event && in_one_group(event, (*other)->event))
				(*other)->pass = passes;
	}
	free(set.items);
	return passes;
}

/* ==== 106. Opening counts ===============================================
 * Opens the events of one run, and refuses a run in which nothing could be counted. */

/* How --per-thread learns the counts of a command's threads. */
enum thread_source { THREADS_FIXED, THREADS_REPORTED, THREADS_TRACED };

struct opening {
	const struct sheet *sheet;
	int pass; /* from 1 */
	enum thread_source threads;
};

static bool is_in_pass(const struct figure *figure, int pass)
{
	return MAX(figure->pass, 1) == pass;
}

static enum thread_source thread_source_choose(const struct session *session)
{
	enum { MOST_RINGS = 64 };
	bool has_room = session->census.event && session->events.count <= MOST_RINGS;

	if (!session->target.is_command || session->target.no_inherit)
		return THREADS_FIXED;
	if (has_room && !counting.interval.time && kernel_reports_threads())
		return THREADS_REPORTED;
	note("--per-thread traces the command %s: an ignored signal can then fail a wait with "
	     "EINTR, "
	     "debuggers and leak checks cannot attach, and set-id programs gain nothing",
	     counting.interval.time ? "under -I" : "here");
	return THREADS_TRACED;
}

/* A group counts whole or not at all. */
static void group_refuse(struct session *session, const struct event *event)
{
	const char *why =
	        pmu__is_on_core(&event->is) ? why_no_room(session, event) : event->problem;

	EACH (other, session->events) {
		if (!in_one_group(event, *other))
			continue;
		event_close(*other);
		(*other)->error = PMU_TOO_MANY;
		(*other)->problem = why;
	}
}

static void count_open(struct session *session, struct event *event, struct pmu__attr attr)
{
	if (event->error != PMU_TOO_MANY && !event_open(session, event, attr) &&
	    event->error == PMU_TOO_MANY)
		group_refuse(session, event);
}

/* The kinds of usage that are worth reading, now that it is known which events have opened. */
static uint32_t usage_wanted(const struct sheet *sheet)
{
	const struct session *session = sheet->session;
	const uint32_t only_in_proc =
	        USAGE_BIT(USAGE_RUNQUEUE) | USAGE_BIT(USAGE_THROTTLED) | USAGE_BIT(USAGE_RSS);
	/* Without a census, only the CPU time can show that some task has escaped. */
	uint32_t wanted =
	        session->target.whole_cpus || session->census.is_kept ? 0 : USAGE_BIT(USAGE_CPU);

	EACH (figure, sheet->figures) {
		const struct event *event = (*figure)->event;

		if (!is_open(event) || pmu__counts_all_modes(&event->is))
			wanted |= figure_usage(sheet, *figure);
	}
	return wanted & (session->usage.from_rusage ? only_in_proc : ~USAGE_BIT(USAGE_ELAPSED));
}

static void stat_open(void *context)
{
	const struct opening *opening = context;
	const struct sheet *sheet = opening->sheet;
	struct session *session = sheet->session;
	struct witness *witness = &session->witness;
	struct pmu__attr attr = { .flags = target_flags(&session->target) };

	if (opening->threads == THREADS_REPORTED)
		attr.flags |= PMU__INHERIT_STAT;
	else if (sheet->split == SPLIT_THREAD && !session->census.event)
		attr.flags &=
		        ~PMU__INHERIT; /* nothing could tell which row a new thread had joined */
	witness->contended = false;
	witness->longest_unread = 0;
	EACH (figure, sheet->figures)
		if ((*figure)->event && is_in_pass(*figure, opening->pass))
			count_open(session, (*figure)->event, attr);
	EACH (event, session->events)
		if ((*event)->internal && *event != session->census.event)
			count_open(session, *event, attr);
	if (witness->pulse)
		event_switch(witness->pulse, true);
	witness->cgroup_times_are_wrong = PMU_WITH_ATTACH && session->target.cgroup &&
	                                  witness->switches_clock_apart &&
	                                  events_all_fit(session, true);
	census_restart(&session->census);
	if (PMU_WITH_SPLIT && opening->threads == THREADS_REPORTED)
		thread_reports_prepare(session);
	census_open(session);
	if (PMU_WITH_SPLIT && opening->threads == THREADS_REPORTED)
		thread_reports_start(session);
	session->usage.wanted = usage_wanted(sheet);
}

/* Why a figure can have no value, or NULL. `known` is the kinds of usage that the kernel keeps. */
static const char *figure_problem(const struct sheet *sheet, const struct figure *figure,
                                  uint32_t known)
{
	uint32_t kinds = figure_usage(sheet, figure);

	if (is_metric(figure)) {
		EACH (input, figure->metric->inputs) {
			const char *problem = figure_problem(sheet, input->figure, known);

			if (problem)
				return problem;
		}
		return NULL;
	}
	if (kinds && (known & kinds) == kinds)
		return NULL;
	if (figure->event)
		return figure->event->problem;
	return tool_reading(sheet->session, figure, &(struct usage){ 0 }).mark.finding.text;
}

/* The kinds of usage that the run will have, as a first reading shows. */
static uint32_t usage_expected(struct session *session)
{
	struct usage usage = { .known = USAGE_BIT(USAGE_ELAPSED) };

	usage_update(&session->usage, &session->target, false);
	if (session->usage.from_rusage)
		usage_of_command(&usage, &session->command);
	if (session->target.is_command && session->usage.wanted) /* it has yet to run */
		usage.known |= USAGE_BIT(USAGE_RUNQUEUE) | USAGE_BIT(USAGE_RSS);
	return usage.known | session->usage.total.known;
}

static void refuse_if_nothing_counts(const struct sheet *sheet)
{
	const char *last = NULL;

	EACH (event, sheet->session->events)
		if (is_open(*event) && !(*event)->internal)
			return;
	uint32_t known = usage_expected(sheet->session);

	EACH (figure, sheet->figures)
		if (counting.nothing ||
		    ((*figure)->role <= ROLE_DEFAULT && !figure_problem(sheet, *figure, known)))
			return;
	EACH (figure, sheet->figures) {
		const char *problem = (*figure)->role <= ROLE_DEFAULT
		                              ? figure_problem(sheet, *figure, known)
		                              : NULL;

		/* What stops the first of the default events stops them all. */
		if (problem && !(last && (has_defaults() || equal(problem, last))))
			note("%s: %s", figure_name(*figure), problem);
		last = problem ? problem : last;
	}
	fail("nothing can be counted%s",
	     sheet->session->command.words ? ", so the command was not started" : "");
}

/* ==== 107. Checks =======================================================
 * Budgets, and the gate on regressions. */

/* A command that is counted; or the one target of another kind. */
struct subject {
	char **words;
	int status; /* of its first run */
	struct results results,
	        totals; /* the second is unsplit and of all intervals, for the budgets */
};

/* What the gate needs. */
struct comparison {
	const struct sheet *sheet;
	VECTOR(struct subject) subjects;
	struct baseline baseline;
	double risk; /* that some interval misses the truth */
	bool failed;
};

/* The most that a partial count can have been, had it seen all the time that the ledger lacks. */
static double cell_upper_bound(const struct cell *cell, const struct figure *figure)
{
	const double most_events_per_ns = 64; /* eight a cycle, at 8 GHz */

	return cell_mean(cell) +
	       (double)cell->all.mark.missing * (is_clock(figure) ? 1 : most_events_per_ns);
}

/* Whether a count that is in doubt is within its budget all the same. A partial one is a lower bound. */
static bool budget_holds_anyway(const struct budget *budget, const struct cell *cell)
{
	if (cell_status(cell) != PARTIAL || is_metric(budget->figure))
		return false;
	return budget->is_floor || (cell->all.mark.missing != UINT64_MAX &&
	                            cell_upper_bound(cell, budget->figure) <= budget->limit);
}

/* Says why a budget is not met, if it is not. */
static bool budget_is_met(const struct budget *budget, struct results *totals)
{
	const struct figure *figure = budget->figure;
	const struct cell *cell = cell_of(totals, figure);
	const char *name = row_name(cell, figure);
	bool scaled = figure->event && figure->event->is.scale > 0;
	double amount = cell_mean(cell) * (scaled ? figure->event->is.scale : 1);
	int places = scaled || cell->runs > 1 ? 2 : 0;

	if (is_metric(figure) && figure->metric->kind && !cell->runs)
		return true; /* the target was never on that kind of core */
	if (is_metric(figure))
		places = 3;
	if (!cell_counted(cell))
		note("%s was not counted, so its budget cannot be met", name);
	else if (budget->is_floor ? amount < budget->limit : amount > budget->limit)
		note("%s is %s: %.*f%s, against %.*f", name,
		     budget->is_floor ? "under its floor" : "over its budget", places, amount,
		     is_clock(figure) ? " ns" : "", places, budget->limit);
	else if (cell_is_doubtful(cell) && !budget_holds_anyway(budget, cell))
		note("%s %s, so its budget cannot be met", name,
		     cell_status(cell) == SUSPECT ? "is suspect" : "was counted only in part");
	else
		return true;
	return false;
}

/* The risk for one figure. It is shared among those that are gated, or else shown in every format, so that it
 * holds for the comparison as a whole. */
static double risk_for_each(const struct comparison *comparison, struct subject *subject)
{
	size_t tests = 0;

	EACH (figure, comparison->sheet->figures) {
		bool tested = comparing.limits.count
		                      ? (*figure)->gate.on
		                      : is_shown(comparison->sheet, *figure, false) &&
		                                (*figure)->role != ROLE_INPUT;

		tests += tested && cell_variance(cell_of(&subject->results, *figure)) > 0;
	}
	return comparison->risk / (double)MAX(tests * MAX(comparison->subjects.count - 1, 1), 1);
}

/* Why a baseline's count is not of the same thing as this one, or NULL. */
static const char *why_unlike(const struct saved *saved, const struct figure *figure,
                              const struct cell *cell, const struct target *target)
{
	bool was_from_usage = saved->status && equal(saved->status, statuses[RUSAGE].name);

	if (figure->event && was_from_usage != (cell_status(cell) == RUSAGE) &&
	    !cell_is_doubtful(cell))
		return "one side is from rusage and the other from a counter, which count "
		       "differently";
	if (saved->no_inherit != target->no_inherit && !saved->is_older)
		return "only one side was counted with -i";
	return saved->failed ? "the baseline's command failed; save it anew" : NULL;
}

static enum verdict_kind figure_verdict(const struct figure *figure, const struct change *change)
{
	return figure->gate.on ? change_verdict(change, figure->gate.limit, is_useful_work(figure))
	                       : VERDICT_NONE;
}

/* By trimmed means where both sides have them, and else by plain ones. */
static struct change change_from_baseline(const struct saved *saved, const struct cell *cell,
                                          bool trimmed, double risk)
{
	if (trimmed && saved->trimmed.runs > 0)
		return change_of(saved->trimmed, cell_trimmed(cell, NULL), risk);
	return change_of(saved->all, cell_plain(cell, NULL), risk);
}

/* Round by round, unless a metric has had no value in some. */
static struct change change_from_first(const struct cell *first, const struct cell *cell,
                                       bool trimmed, double risk)
{
	struct estimate (*estimate)(const struct cell *, const struct cell *) =
	        trimmed ? cell_trimmed : cell_plain;

	return change_of_pairs(estimate(first, NULL), estimate(cell, NULL), estimate(cell, first),
	                       risk);
}

/* From the baseline, or from the first command. Trimming hides a regression that strikes few runs, so the
 * plain means have the last word on a pass. */
static struct change figure_change(struct comparison *comparison, struct subject *subject,
                                   struct figure *figure)
{
	const struct cell *cell = cell_of(&subject->results, figure);
	const struct cell *first = cell_of(&comparison->subjects.items->results, figure);
	struct change change = { 0 };

	if (comparing.baseline && !figure->gate.saved && cell->runs)
		figure->gate.saved = baseline_take(&comparison->baseline, row_name(cell, figure),
		                                   figure_scale(figure));
	const struct saved *saved = figure->gate.saved;

	if (saved)
		change.old = saved->all;
	else if (cell != first && cell_counted(first))
		change.old = cell_trimmed(first, NULL);
	if (change.old.runs <= 0 || !cell_counted(cell) ||
	    (saved && why_unlike(saved, figure, cell, &comparison->sheet->session->target)))
		return change;
	double risk = risk_for_each(comparison, subject);
	struct change plain = saved ? change_from_baseline(saved, cell, false, risk)
	                            : change_from_first(first, cell, false, risk);
	struct change mean_alone = { .low = plain.percent, .high = plain.percent };

	change = saved ? change_from_baseline(saved, cell, true, risk)
	               : change_from_first(first, cell, true, risk);
	if (figure_verdict(figure, &change) == VERDICT_PASS &&
	    figure_verdict(figure, &mean_alone) == VERDICT_FAIL)
		change = plain;
	change.base = plain.old.mean;
	change.verdict = figure_verdict(figure, &change);
	/* One run proves nothing, and what was not seen may have grown. */
	if (change.verdict == VERDICT_PASS && (!change.has_interval || cell_is_doubtful(cell)))
		change.verdict = VERDICT_INCONCLUSIVE;
	return change;
}

static bool gate_is_decided(struct comparison *comparison)
{
	EACH (subject, comparison->subjects)
		EACH (figure, comparison->sheet->figures)
			if ((*figure)->gate.on &&
			    figure_change(comparison, subject, *figure).verdict ==
			            VERDICT_INCONCLUSIVE)
				return false;
	return true;
}

static void cannot_compare(struct comparison *comparison, const char *name, bool gated,
                           const char *why)
{
	say(RULE_NOT_COMPARED, "%s cannot be compared: %s", name, why);
	comparison->failed = comparison->failed || gated;
}

/* For a row that has no change. A default that nobody named and that the first side lacks is let go. */
static void row_not_compared(struct comparison *comparison, const struct count_row *row)
{
	const struct figure *figure = row->figure;
	const struct saved *saved = figure->gate.saved;
	const char *why =
	        saved ? why_unlike(saved, figure, row->cell, &comparison->sheet->session->target)
	              : NULL;

	if (figure->role > ROLE_DEFAULT && !(why && figure->gate.on))
		return;
	if (has_defaults() && !figure->gate.by_name && row->change.old.runs <= 0)
		return;
	if (comparing.compare && is_metric(figure) && figure->metric->kind && !figure->gate.on)
		return;
	if (!cell_counted(row->cell))
		why = "it was not counted";
	else if (!why)
		why = comparing.compare ? "the first command has no count of it"
		                        : "the baseline has no count by that name";
	cannot_compare(comparison, row->name, figure->gate.on, why);
}

static void baseline_say_doubts(const struct count_table *table)
{
	const char *here = as_saved(brief("%s (%s)", machine_name(false), machine_name(true))),
	           *machine = NULL;
	bool drifts = false;

	EACH (row, table->rows) {
		const struct saved *saved = row->figure->gate.saved;

		if (!saved || !row->change.known || !is_shown(table->sheet, row->figure, false) ||
		    row->figure->role == ROLE_INPUT)
			continue;
		if (saved->status && (equal(saved->status, statuses[PARTIAL].name) ||
		                      equal(saved->status, statuses[SUSPECT].name)))
			say(RULE_BASELINE_DOUBTFUL, "the baseline's %s is %s; save it anew",
			    row->name, saved->status);
		if (saved->is_ambiguous)
			say(RULE_BASELINE_DOUBTFUL,
			    "the baseline is ambiguous: it has several results for %s and names no "
			    "command, so the last is taken; keep only the one that is meant",
			    row->name);
		if (figure_measure(row->figure) == MEASURE_TIME) {
			machine = saved->machine;
			drifts = drifts || row->change.significant || row->figure->gate.on;
		}
	}
	if (machine && machine != here)
		say(RULE_BASELINE_DOUBTFUL,
		    "the baseline's times are from another machine, %s; use --compare", machine);
	else if (drifts)
		say(RULE_BASELINE_DOUBTFUL, "a baseline of times cannot see the machine's load "
		                            "drift; confirm with --compare");
}

/* Says what the changes come to. The footer of a text stays out, so that every format comes to the same
 * verdict. */
static void changes_judge(struct comparison *comparison, const struct count_table *table)
{
	const char *unsure = "";
	bool any = false, gated = comparing.limits.count;

	EACH (row, table->rows) {
		const struct change *change = &row->change;

		if (!change->known)
			row_not_compared(comparison, row);
		if (!change->known || !is_shown(table->sheet, row->figure, false) ||
		    row->figure->role == ROLE_INPUT)
			continue;
		any = any || change->verdict || !gated;
		if (change->verdict == VERDICT_INCONCLUSIVE)
			unsure = intern(brief("%s, %s", unsure, row->name));
		if (change->verdict != VERDICT_FAIL)
			continue;
		note("%s %s by more than %.2f%%: %s", row->name,
		     change->percent > 0 ? "grew" : "fell", row->figure->gate.limit,
		     change_text(change));
		comparison->failed = true;
	}
	if (*unsure)
		say(RULE_INCONCLUSIVE, "%s", unsure + strlen(", "));
	baseline_say_doubts(table);
	if (!has_defaults())
		return;
	EACH (saved, comparison->baseline.counts)
		if (!saved->used && saved->all.runs > 0)
			cannot_compare(comparison, saved->name, gated,
			               "it is only in the baseline; name it with -e");
	if (!any)
		cannot_compare(comparison, "the run", gated, "no event has a count on both sides");
}

/* ==== 108. Around each run ==============================================
 * Gives every run of a command the same start: its standard input, and the scripts of --pre and --post. */

struct shared_input {
	bool shared;
	off_t start; /* -1 if it cannot be rewound */
	int watch, waiting;
};

static void stdin_share(struct shared_input *input)
{
	struct stat status;

	input->start = lseek(STDIN_FILENO, 0, SEEK_CUR);
	input->shared = fstat(STDIN_FILENO, &status) == 0 && !S_ISCHR(status.st_mode);
	if (!input->shared || input->start >= 0)
		return;
	input->watch = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	inotify_add_watch(input->watch, "/proc/self/fd/0", IN_ACCESS);
}

/* Gives each run the input that the first had. A pipe that was read has less waiting in it, or, if
 * its writer has made that up, has told inotify. */
static void stdin_rewind(struct shared_input *input)
{
	struct inotify_event access;
	int waited = input->waiting;

	if (!PMU_WITH_RERUNS || !input->shared || lseek(STDIN_FILENO, input->start, SEEK_SET) >= 0)
		return;
	ioctl(STDIN_FILENO, FIONREAD, &input->waiting);
	if (input->waiting >= waited && read(input->watch, &access, sizeof access) <= 0)
		return;
	say(RULE_RUNS_SPOILT, "a run read from the pipe on standard input, so the next gets other "
	                      "input; redirect from a file");
	input->shared = false;
}

static void hook_run(const struct command *command, const char *flag, const char *script)
{
	int status = 0;

	if (!PMU_WITH_COMPARE || !script)
		return;
	pid_t pid = fork();
	if (!pid) {
		command_restore_inherited(command);
		if (output.fd == STDOUT_FILENO)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp("sh", (char **)(void *)(const char *[]){ "sh", "-c", script, NULL });
		_exit(EXIT_NOT_FOUND);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0 || status)
		fail("%s failed with status %d: %s", flag,
		     WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), script);
}

/* ==== 109. stat =========================================================
 * Runs the target, and prints and checks the results. */

/* All of one `pmu stat`. */
struct job {
	struct session session;
	struct sheet sheet;
	struct comparison comparison;
	budgets budgets;
	struct opening opening;
	int passes;
	struct shared_input input;
	struct usage before_interval;
	findings found; /* about the target: the first of each rule, over all runs */
};

static int by_key(const void *one, const void *other)
{
	/* The unsplit scope, whose key is 0, comes last. */
	return ORDER((*(struct scope *const *)one)->key - 1,
	             (*(struct scope *const *)other)->key - 1);
}

static const char *subject_name(const struct target *target, const struct subject *subject)
{
	if (target->is_command || comparing.compare)
		return joined(subject->words);
	if (target->cgroup)
		return target->cgroup;
	if (target->whole_cpus)
		return target->cpu_list ? intern(brief("CPUs %s", target->cpu_list)) : "all CPUs";
	return intern(target->pids ? brief("process %s", target->pids)
	                           : brief("thread %s", target->tids));
}

static void table_fill(struct count_table *table, struct comparison *comparison,
                       struct subject *subject, bool compared)
{
	const struct sheet *sheet = table->sheet;
	double elapsed = 0;

	EACH (figure, sheet->figures)
		if (is_tool_of(*figure, USAGE_ELAPSED))
			elapsed = cell_mean(cell_of(&subject->results, *figure));
	pointers scopes = dict_entries(&subject->results.scopes);

	SORT(scopes, by_key);
	EACH (figure, sheet->figures) {
		EACH (item, scopes) {
			struct count_row row = { .figure = *figure, .scope = *item };

			row.cell = &row.scope->cells[row.figure->index];
			if (!row.cell->runs)
				continue;
			/* One that is not shown still claims its count in a baseline. */
			if (compared)
				row.change = figure_change(comparison, subject, row.figure);
			if (!is_shown(sheet, row.figure, is_text()))
				continue;
			row.name = row_name(row.cell, row.figure);
			row.rate = rate_of(sheet, row.scope, row.figure, elapsed);
			*PUSH(table->rows) = row;
		}
	}
	free(scopes.items);
}

static void stat_print(struct job *job, struct subject *subject, const char *time)
{
	const struct target *target = &job->session.target;
	struct subject *first = job->comparison.subjects.items;
	struct count_table table = { .sheet = &job->sheet,
		                     .subject = subject_name(target, subject),
		                     .time = time,
		                     .command = comparing.compare ? (int)(subject - first) + 1 : 0,
		                     .status = subject->status };
	bool compared = is_comparison() && table.command != 1;

	table_fill(&table, &job->comparison, subject, compared);
	if (!table.rows.count) /* the runs ended before this command's first */
		return;
	if (counting.value)
		values_print(&table);
	else if (is_text() && compared)
		comparison_print(&table,
		                 comparing.compare ? subject_name(target, first) : "baseline");
	else if (is_text() && !is_comparison())
		text_print(&table, &job->found);
	EACH (row, table.rows) {
		if (json)
			row_print_json(&table, row);
		else if (separator)
			row_print_csv(&table, row);
	}
	flush();
	rows_explain(&table);
	if (compared)
		changes_judge(&job->comparison, &table);
	if (PMU_WITH_METRICS && counting.topdown && is_text() && !time)
		topdown_print_advice(&table);
	if (counting.value && !all_are_counted(&table))
		exit(EXIT_PMU);
	free(table.rows.items);
}

/* Says what has been found of the target, once for each rule however many runs there are. */
static void job_take_findings(struct job *job, findings found)
{
	EACH (finding, found) {
		bool known = false;

		EACH (earlier, job->found)
			known = known || earlier->id == finding->id;
		if (known)
			continue;
		*PUSH(job->found) = *finding;
		finding_say(finding);
	}
	free(found.items);
}

/* Adds the figures of this pass to the results, as they have grown since `before`. */
static void stat_collect(struct job *job, struct results *results, struct usage *before, bool last)
{
	findings found = { 0 };
	struct stretch stretch = stretch_end(&job->session, before, last, &found);

	job_take_findings(job, found);
	threads_review(results);
	EACH (figure, job->sheet.figures)
		if (!(*figure)->metric && is_in_pass(*figure, job->opening.pass))
			results_add(results, *figure, &stretch);
}

/* Takes what waits in the rings. */
static void stat_drain(struct job *job)
{
	census_drain(&job->session);
	if (PMU_WITH_SPLIT && job->opening.threads == THREADS_REPORTED)
		thread_reports_drain(&job->session);
}

static void stat_read(struct session *session)
{
	witnesses_hear(session);
	if (session->run.on)
		usage_update(&session->usage, &session->target, true);
}

/* The next interval counts from the last reading; or with `from_start`, from the start of the run. */
static void taps_mark(const struct session *session, bool from_start)
{
	EACH (event, session->events) {
		EACH (tap, (*event)->taps) {
			tap->before = from_start ? (struct pmu__count){ 0 } : tap->now;
			tap->missed_before = from_start ? 0 : tap->missed;
		}
	}
}

static void stat_print_interval(struct job *job, struct subject *subject, bool last)
{
	char *time = text_of("%.9f", (double)(now() - job->session.run.start) / 1e9);

	stat_read(&job->session);
	stat_collect(job, &subject->results, &job->before_interval, last);
	results_add_metrics(&subject->results);
	stat_print(job, subject, time);
	taps_mark(&job->session, false);
	results_clear(&subject->results);
	free(time);
}

/* Whether the run needs readings on the way, and not only at its end. */
static bool needs_watching(const struct job *job)
{
	EACH (event, job->session.events)
		if (may_wrap(*event))
			return true;
	/* A task's accounts go with it, and another's process may end at any time. */
	return job->session.usage.wanted && !job->session.usage.from_rusage &&
	       !job->session.target.whole_cpus;
}

/* Waits for the end of the run, and prints its intervals. Returns whether --interval-count has ended it. */
static bool stat_watch(struct job *job, struct subject *subject)
{
	/* Within this time, no core whose counters have 32 bits can fill them. */
	const uint64_t read_every = 250 * MILLISECOND, step = counting.interval.time;
	struct session *session = &job->session;
	struct run *run = &session->run;
	uint64_t next = step ? run->start + step : UINT64_MAX, intervals = 0;
	uint64_t next_read = needs_watching(job) ? run->start + read_every : UINT64_MAX;

	while (run_wait(session, MIN(next, next_read))) {
		stat_drain(job);
		if (now() >= next) {
			stat_print_interval(job, subject, false);
			next += (now() - next) / step * step + step;
			if (++intervals == counting.interval_count)
				return true;
		} else if (now() >= next_read) {
			stat_read(session);
		}
		if (next_read != UINT64_MAX)
			next_read = MAX(session->witness.last_read, run->start) + read_every;
	}
	return false;
}

/* How much a run has done, as far as that is known without a counter of the PMU. */
struct work {
	uint64_t time, faults;
};

/* Runs the target once. A run that fails would spoil the mean of whole ones, so it is kept only if it is
 * the first. */
static int stat_run(struct job *job, struct subject *subject, bool first, struct work *work)
{
	struct session *session = &job->session;
	const struct witness *witness = &session->witness;
	bool traced = PMU_WITH_SPLIT && job->opening.threads == THREADS_TRACED;

	session->command.words = subject->words;
	hook_run(&session->command, "--pre", rerunning.pre);
	stdin_rewind(&job->input);
	target_open(session, stat_open, &job->opening);
	if (job->opening.pass == 1)
		refuse_if_nothing_counts(&job->sheet);
	if (traced)
		threads_trace(&subject->results);
	threads_review(&subject->results);
	run_start(session);
	if (counting.interval.time && !traced) /* a traced command may have to be let on first */
		command_check(&session->command);
	bool had_last_interval = stat_watch(job, subject);

	run_stop(session);
	stat_drain(job); /* before pmu ends the command, whose exit is then no part of the run */
	int status = run_end(session);
	bool kept = first || (!status && !session->run.interrupted);

	if (first)
		subject->status = status;
	if (PMU_WITH_SPLIT && job->opening.threads == THREADS_REPORTED) {
		census_drain(session);
		thread_reports_end(session);
	}
	if (counting.interval.time && !had_last_interval)
		stat_print_interval(job, subject, true);
	else
		witnesses_hear(session);
	if (!counting.interval.time && kept)
		stat_collect(job, &subject->results, &(struct usage){ 0 }, true);
	taps_mark(session, true);
	if (job->budgets.count && kept)
		stat_collect(job, &subject->totals, &(struct usage){ 0 }, true);
	if (is_open(witness->clock))
		work->time = event_total(&session->target, witness->clock).raw;
	if (is_open(witness->faults))
		work->faults = event_total(&session->target, witness->faults).raw;
	rings_close(session);
	EACH (event, session->events)
		event_close(*event);
	hook_run(&session->command, "--post", rerunning.post);
	return status;
}

/* Whether two runs differ by more than a busy machine explains. */
static bool work_differs(struct work one, struct work other)
{
	uint64_t least_time = MIN(one.time, other.time),
	         least_faults = MIN(one.faults, other.faults);

	return MAX(one.time, other.time) > least_time + least_time / 2 + 2 * MILLISECOND ||
	       MAX(one.faults, other.faults) > least_faults + least_faults / 5 + 50;
}

/* What a failure under --exact leaves uncounted is shown as such. */
static void pass_skip(struct job *job, struct subject *subject)
{
	EACH (figure, job->sheet.figures) {
		if ((*figure)->pass != job->opening.pass)
			continue;
		(*figure)->event->error = PMU_BUSY;
		(*figure)->event->problem = "--exact stopped before the run that would count it";
		results_add(&subject->results, *figure, &(struct stretch){ 0 });
	}
}

/* Runs the target once for each pass. */
static int stat_run_passes(struct job *job, struct subject *subject, bool first)
{
	const struct run *run = &job->session.run;
	struct work first_work = { 0 }, work = { 0 };
	bool differs = false;

	job->opening.pass = 1;
	int status = stat_run(job, subject, first, &first_work);

	while (PMU_WITH_RERUNS && job->opening.pass++ < job->passes) {
		if (!status && !run->interrupted) {
			status = stat_run(job, subject, first, &work);
			differs = differs || (!status && work_differs(first_work, work));
		} else if (first) {
			pass_skip(job, subject);
		}
	}
	if (!first && (status || run->interrupted))
		return status;
	EACH (figure, job->sheet.figures) {
		if (differs && (*figure)->pass) {
			results_mark(&subject->results, *figure, RULE_RUNS_DIFFER);
			results_mark(&subject->totals, *figure, RULE_RUNS_DIFFER);
		}
	}
	if (!counting.interval.time)
		results_add_metrics(&subject->results);
	if (job->budgets.count)
		results_add_metrics(&subject->totals);
	return status;
}

static void stat_choose_output(struct command *command)
{
	if (counting.log_fd) {
		output.fd = (int)MIN(counting.log_fd, INT_MAX);
		output.name = text_of("descriptor %d", output.fd);
		if (fcntl(output.fd, F_GETFL) < 0)
			fail_to("write to", output.name);
	} else if (!output_path && !counting.value) {
		output.fd = STDERR_FILENO;
		output.name = "standard error";
	}
	output_open(output_path, counting.append, counting.interval.time);
	output.messages_are_comments = separator && output.fd == STDERR_FILENO;
	if (!counting.commands_output)
		command->output = counting.value && output.fd == STDOUT_FILENO ? STDERR_FILENO : 0;
	else if (!equal(counting.commands_output, "-"))
		command->output = open_for_writing(counting.commands_output, O_CREAT | O_TRUNC);
}

static struct subject subject_of(const struct sheet *sheet, char **words)
{
	return (struct subject){ .words = words,
		                 .results = { .sheet = sheet, .split = sheet->split },
		                 .totals = { .sheet = sheet } };
}

#define GATE_RISK 0.05

/* A gate that chooses its own number of runs looks after 10, 20, 40... rounds with a quarter, an eighth... of
 * the risk, and keeps half for when its time is up; so all its looks together stay within the risk. */
struct gate_looks {
	uint64_t end, next_round;
	double risk;
};

static bool gate_wants_more(struct comparison *comparison, struct gate_looks *looks,
                            uint64_t rounds)
{
	bool in_time = now() < looks->end;

	if (in_time && rounds == looks->next_round) {
		looks->next_round *= 2;
		comparison->risk = looks->risk /= 2;
		if (gate_is_decided(comparison))
			return false;
	}
	comparison->risk = GATE_RISK / 2;
	return in_time;
}

/* Commands take turns in the order A B B A, so that a steady drift favours neither. */
static int stat_repeat(struct job *job, bool until_decided)
{
	struct comparison *comparison = &job->comparison;
	const struct run *run = &job->session.run;
	uint64_t count = comparison->subjects.count, warmups = rerunning.warmup.count;
	uint64_t runs = (warmups + MAX(rerunning.repeat, 1)) * count, done = 0;
	struct gate_looks looks = { now() + count * comparing.max_time.time, rerunning.repeat,
		                    GATE_RISK / 2 };
	int status = 0;

	if (PMU_WITH_RERUNS && (runs > 1 || job->passes > 1))
		stdin_share(&job->input);
	while (done < runs && !status && !run->interrupted) {
		uint64_t round = done / count, turn = done % count;
		struct subject *subject =
		        &comparison->subjects.items[round % 2 ? count - 1 - turn : turn];
		struct subject discarded = subject_of(&job->sheet, subject->words);

		if (PMU_WITH_RERUNS && runs > 1)
			progress(brief(until_decided ? "run %" PRIu64 ", until there is a verdict"
			                             : "run %" PRIu64 " of %" PRIu64,
			               done + 1, runs));
		status = stat_run_passes(job, round < warmups ? &discarded : subject,
		                         round <= warmups);
		if (++done == runs && PMU_WITH_COMPARE && until_decided && !status &&
		    gate_wants_more(comparison, &looks, round + 1 - warmups))
			runs += count;
	}
	if (!PMU_WITH_RERUNS || runs < 2 || (!status && !run->interrupted))
		return status;
	say(RULE_RUNS_SPOILT, "stopped at run %" PRIu64 " of %" PRIu64 ", %s%s", done, runs,
	    status ? brief("which ended with status %d", status) : "by a signal",
	    done > (warmups + 1) * count ? "; that run is left out" : "");
	return status ? status : 128 + run->interrupted;
}

/* Under --compare, ::: parts the commands. */
static void stat_choose_subjects(struct job *job, char **words)
{
	struct comparison *comparison = &job->comparison;

	*PUSH(comparison->subjects) = subject_of(&job->sheet, job->session.command.words);
	for (char **word = words; PMU_WITH_COMPARE && *word; word++) {
		if (!equal(*word, ":::"))
			continue;
		if (!comparing.compare) {
			note("the command gets the ::: as an argument; to compare two commands, "
			     "add --compare");
			return;
		}
		*word = NULL;
		*PUSH(comparison->subjects) = subject_of(&job->sheet, word + 1);
	}
	EACH (subject, comparison->subjects)
		refuse_if(PMU_WITH_COMPARE && comparing.compare &&
		                  (comparison->subjects.count < 2 || !*subject->words),
		          "--compare needs commands on both sides of :::");
}

/* Loads the baseline, and chooses the number of runs if -r has not. Returns whether the gate may add more. */
static bool stat_prepare_comparison(struct job *job)
{
	enum { FIRST_LOOK = 10, MOST_LIKE_BASELINE = 100 };
	struct baseline *baseline = &job->comparison.baseline;
	bool chooses_runs = !rerunning.repeat && job->session.command.words;

	if (comparing.baseline)
		baseline_load(baseline, comparing.baseline,
		              subject_name(&job->session.target, job->comparison.subjects.items));
	if (comparing.baseline && baseline->runs < 2)
		note("the baseline is a single point, with no spread of its own; save it with -r");
	if (chooses_runs && (comparing.compare || comparing.limits.count))
		rerunning.repeat = FIRST_LOOK;
	else if (chooses_runs && baseline->runs > 1)
		rerunning.repeat = (uint64_t)MIN(baseline->runs, MOST_LIKE_BASELINE);
	job->sheet.keeps_runs = (rerunning.repeat || comparing.baseline) && !counting.interval.time;
	return chooses_runs && comparing.limits.count;
}

static void stat_plan(struct job *job, char **words)
{
	struct session *session = &job->session;
	struct sheet *sheet = &job->sheet;
	struct target target = target_given();

	if (counting.timeout.time)
		target.duration = counting.timeout.time;
	session_start(session, &target);
	target_choose(session, words);
	*sheet = (struct sheet){ .session = session,
		                 .split = split_given(&session->machine),
		                 .unscaled = counting.no_scale };
	stat_check_options(session, sheet->split);
	output.messages_are_comments = separator && !output_path && !counting.log_fd;
	job->comparison = (struct comparison){ .sheet = sheet, .risk = GATE_RISK };
	job->opening.sheet = sheet;
	stat_choose_subjects(job, words);
	target_find_cpus(&session->target);
	session->usage.from_rusage = rusage_covers(&session->target) && !counting.interval.time &&
	                             sheet->split != SPLIT_THREAD;
	stat_choose_figures(sheet, &job->budgets);
	stat_choose_witnesses(sheet);
	ratios_group(sheet);
	weak_groups_fit(session);
	job->passes = PMU_WITH_RERUNS && rerunning.exact ? passes_plan(sheet) : 1;
	if (!counting.nothing)
		census_choose(session);
	if (!PMU_WITH_SPLIT || sheet->split != SPLIT_THREAD)
		return;
	session->census.keeps_ended = true;
	job->opening.threads = thread_source_choose(session);
	if (job->opening.threads == THREADS_TRACED && session->census.event) {
		session->census.event = NULL; /* it could not be extended to each new thread */
		session->events.count--;
	}
}

static int stat_main(char **words)
{
	struct job *job = allocate(sizeof *job);
	struct comparison *comparison = &job->comparison;

	if (*words && (equal(*words, "record") || equal(*words, "report")) &&
	    !equal(words[-1], "--"))
		fail("pmu has no `stat %s`; save counts with --json -o FILE, or put -- before a "
		     "command of that name",
		     *words);
	stat_plan(job, words);
	bool until_decided = PMU_WITH_COMPARE && stat_prepare_comparison(job);

	stat_choose_output(&job->session.command);
	const char *left_out = target_left_out(&job->session.target);

	if (left_out)
		say(RULE_CHILDREN_LEFT_OUT, "%s", left_out);
	run_prepare(&job->session);
	int status = stat_repeat(job, until_decided);

	/* In a text, the first command has only notes of its own, and those follow the tables. */
	for (size_t i = 0; i < comparison->subjects.count; i++) {
		struct subject *subject =
		        &comparison->subjects.items[(i + is_text()) % comparison->subjects.count];

		if (!counting.interval.time)
			stat_print(job, subject, NULL);
		EACH (budget, job->budgets)
			if (!budget_is_met(budget, &subject->totals))
				comparison->failed = true;
	}
	return finish(status, comparison->failed);
}

/* ==== 110. list =========================================================
 * The events of this machine or of a named core, and their encodings. */

static struct {
	const char *core, *pattern;
	texts encode;
	bool probe, verify, metrics, no_descriptions;
} listing;

/* What `pmu list` has shown so far. */
struct catalog {
	struct session session;
	const char *last_kind, *last_reason;
	struct dict aliases;
	size_t shown;
};

static const struct option list_options[] = {
	OPTION(0, "cpu", "NAME", "the built-in table of that core; `help` names them",
	       listing.core),
	OPTION(0, "encode", "EVENT", "what the event turns into, without opening it",
	       listing.encode),
	OPTION_WITH(METRICS, 0, "metrics", "", "the metrics of this core or that one",
	            listing.metrics),
	OPTION(0, "no-desc", "", "only the names", listing.no_descriptions),
	OPTION_WITH(PROBE, 0, "probe", "", "what this machine permits, found by trying",
	            listing.probe),
	OPTION_WITH(PROBE, 0, "verify", "", "hold the counters against work of known size",
	            listing.verify),
	OPTION('j', "json", "", "one JSON object a line", json),
	{ 0 },
};

/* Why stat could not count an event, or NULL. */
static const char *list_refusal(struct pmu__machine *machine, const char *name)
{
	struct pmu__event event;
	struct pmu__count count;

	if (!event_parse(machine, name, &event)) /* the parser's message starts with the name */
		return cause + (pmu__starts(cause, name) ? strlen(name) + strlen(": ") : 0);
	if (is_tool_event(&event))
		return NULL;
	int cpu = (int)number_or(part_cpus(machine, &event, -1), UINT64_MAX);
	for (int part = 0; part == 0 || part < event.part_count; part++) {
		/* Pinned, it runs at once if any counter can be had. */
		struct pmu__request request = {
			{ .flags = PMU__PINNED }, cpu < 0 ? 0 : -1, cpu, -1, 0
		};
		int fd = pmu__open(machine, &event, part, &request, cause);

		if (fd < 0)
			return cause;
		bool runs = pmu__count_read(fd, &count);
		close(fd);
		if (!runs)
			return pmu__counters_taken;
		if (!pmu__is_on_core(&event) || count.raw)
			continue;
		if (machine->core_count < 2 &&
		    !pmu__count_work(machine, event, part, false, 1, &count, cause))
			return cause;
		enum pmu__zero zero = pmu__judge_zero(machine, &event, part);
		if (zero != PMU__ZERO_TRUE)
			return zero == PMU__ZERO_DEAD ? pmu__dead_counter : pmu__unproven_zero;
	}
	return NULL;
}

static bool list_wants(const char *kind, const char *name, const char *text)
{
	const char *pattern = brief("*%s*", listing.pattern);

	if (pmu__word_index("hardware software tool cache portable core sysfs tracepoint",
	                    listing.pattern) >= 0)
		return pmu__match(listing.pattern, kind);
	return pmu__match(pattern, name) ||
	       (!strpbrk(listing.pattern, "*?") && pmu__match(pattern, text));
}

/* `tried` is the name to open, or NULL. */
static void list_print(struct catalog *catalog, const char *kind, int core, const char *name,
                       const char *text, const char *tried)
{
	struct pmu__machine *machine = &catalog->session.machine;
	const char *reason = tried ? list_refusal(machine, tried) : NULL;
	const char *heading =
	        intern(core < 0 ? kind : brief("%s (%s)", kind, core_name(machine, core)));

	catalog->shown++;
	if (json) {
		reason = reason ? intern(reason) : NULL;
		field_text("name", name);
		field_text("kind", kind);
		field_text("description", text);
		field_number("available", !tried ? NULL : reason ? "false" : "true");
		struct pmu__event event;

		if (core >= 0 && event_parse(machine, tried ? tried : name, &event) &&
		    event.part_count) {
			field_text("core", core_name(machine, core));
			field_text("config", brief("0x%" PRIx64, event.parts[0].config[0]));
		}
		if (reason)
			field_text("reason", reason);
		fields_end("\n");
		return;
	}
	text = listing.no_descriptions ? "" : text;
	if (heading != catalog->last_kind)
		print(catalog->last_kind ? "\n%s:\n" : "%s:\n", heading);
	catalog->last_kind = heading;
	print("  %s%-*s%s\n",
	      !tried   ? ""
	      : reason ? "no   "
	               : "yes  ",
	      *text ? 31 : 0, plain(brief(*text ? "%s " : "%s", name)), plain(text));
	if (reason && !catalog->last_reason)
		catalog->last_reason = text_of("%s: %s", name, reason);
}

static void list_visit(const struct pmu__listing *item, void *context)
{
	struct catalog *catalog = context;
	struct pmu__machine *machine = &catalog->session.machine;
	bool from_table = item->kind == PMU__KIND_PORTABLE || item->kind == PMU__KIND_CORE;
	char kind[16], text[2 * PMU__NAME_SIZE] = "", tried[2 * PMU__NAME_SIZE] = "";
	const char *device = machine->cores[item->core].device;

	pmu__nth_word(kind, sizeof kind, "hardware software tool cache portable core sysfs",
	              item->kind);
	pmu__append(text, sizeof text, item->kind == PMU__KIND_PORTABLE ? "= %s" : "%s",
	            item->text);
	if (item->kind == PMU__KIND_CACHE)
		pmu__append(text, sizeof text, "the kernel's generic cache event");
	if ((machine->foreign && !from_table) || !list_wants(kind, item->name, text))
		return;
	if (item->kind == PMU__KIND_PORTABLE) {
		struct pmu__event event = { 0 };
		const char *key = brief("%d %s", item->core, item->name);

		/* Of the rows for one name, the first that this core has is its meaning. */
		if (dict_get(&catalog->aliases, key, strlen(key), 0) ||
		    !pmu__core_event(machine, item->text, &event, pmu__new_part(&event, item->core),
		                     1))
			return;
		dict_get(&catalog->aliases, key, strlen(key), strlen(key));
	}
	if (from_table && machine->core_count > 1)
		pmu__append(tried, sizeof tried, "%s/%s/", device, item->name);
	else
		pmu__append(tried, sizeof tried, "%s", item->name);
	list_print(catalog, kind, from_table ? item->core : -1, item->name, text,
	           machine->foreign ? NULL : tried);
}

/* Closing a tracepoint takes tens of milliseconds, so none is tried. */
static void list_tracepoints(struct catalog *catalog)
{
	NEED(TRACEPOINTS, "tracepoints");
	struct pmu__directory systems, names;
	const char *root = pmu__tracing_open(&systems), *system, *name;

	if (!root) {
		pmu__tracing_refusal(cause, "tracepoints");
		fail("%s", cause);
	}
	while ((system = pmu__directory_next(&systems, "*"))) {
		pmu__directory_open(&names, "%s/%s", root, system);
		while ((name = pmu__directory_next(&names, "*")))
			if (access(brief("%s/%s/%s/id", root, system, name), F_OK) == 0 &&
			    list_wants("tracepoint", brief("%s:%s", system, name), ""))
				list_print(catalog, "tracepoint", -1,
				           intern(brief("%s:%s", system, name)), "", NULL);
	}
}

static double list_try_input(struct formula *formula, const char *name)
{
	struct expansion *of = (struct expansion *)formula;
	struct pmu__machine *machine = of->on.machine;
	const char *refusal =
	        of->lacks || pmu__starts(name, "topdown-")
	                ? NULL
	                : list_refusal(
	                          machine,
	                          intern(machine->core_count > 1
	                                         ? brief("%s/%s/",
	                                                 machine->cores[of->on.core].device, name)
	                                         : name));

	of->lacks = refusal ? intern(brief("%s: %s", name, refusal)) : of->lacks;
	return 1;
}

/* `tried` has the formula, and why stat could not count it. */
static void list_print_metric(struct catalog *catalog, const struct metric_row *row,
                              const struct expansion *tried)
{
	struct pmu__machine *machine = &catalog->session.machine;
	const char *kind = core_kind(machine, tried->on.core),
	           *core = kind ? kind : intern(core_name(machine, tried->on.core)),
	           *group = intern(brief("%.*s", (int)strcspn(row->groups, " "), row->groups));
	const char *heading = intern(brief("%s (%s), in %s", row->groups, core, row->unit));

	catalog->shown++;
	if (json) {
		field_text("name", row->name);
		field_text("kind", "metric");
		field_text("group", group);
		field_text("groups", row->groups);
		field_text("unit", row->unit);
		field_flag("available", !tried->lacks);
		field_text("formula", tried->text.items);
		field_text("core", core);
		if (tried->lacks)
			field_text("reason", tried->lacks);
		fields_end("\n");
		return;
	}
	if (heading != catalog->last_kind)
		print(catalog->last_kind ? "\n%s:\n" : "%s:\n", heading);
	catalog->last_kind = heading;
	print("  %s%-*s%s\n",
	      machine->foreign ? ""
	      : tried->lacks   ? "no   "
	                       : "yes  ",
	      listing.no_descriptions ? 0 : 28, row->name,
	      listing.no_descriptions ? "" : fitted(tried->text.items, screen_width() - 35));
	catalog->last_reason = catalog->last_reason ? catalog->last_reason : tried->lacks;
}

static void list_metrics(struct catalog *catalog)
{
	struct pmu__machine *machine = &catalog->session.machine;
	struct expansion expansion;

	pmu__discover(machine);
	for (int core = 0; core < machine->core_count; core++) {
		for (struct metric_row row = { 0 }; metric_row_next(&row);) {
			if (!*row.groups || !list_wants("metric", row.name, row.groups) ||
			    !metric_row_wins(&row, (struct metric_core){ machine, core, false },
			                     &expansion))
				continue;
			expansion.formula = (struct formula){ expansion.text.items, list_try_input,
				                              INT_MAX, NULL, false };
			expansion.lacks = NULL;
			if (!machine->foreign)
				formula_value(&expansion.formula);
			list_print_metric(catalog, &row, &expansion);
		}
	}
}

/* Makes the named core the machine's only one; or, for "help", names them all. */
static void list_choose_core(struct pmu__machine *machine)
{
	bool help = pmu__match("help", listing.core);
	char names[256];

	for (const char *row = pmu__core_row(event_table); row;
	     row = pmu__core_row(pmu__next_line(row))) {
		const char *others = pmu__word(names, sizeof names, row + 1, " |");
		size_t length = others[-1] == '|' ? 0 : strcspn(others, "|");

		if (help)
			print(json     ? "{\"name\": \"%s\", \"aliases\": \"%.*s\"}\n"
			      : length ? "%-20s also %.*s\n"
			               : "%s\n",
			      names, (int)length, others);
		if (!help && pmu__word_index(row + 1, listing.core) >= 0) {
			machine->cores[0] = (struct pmu__core){ .type = PMU__TYPE_RAW,
				                                .row = row,
				                                .identified = true };
			machine->core_count = 1;
			machine->foreign = true;
			return;
		}
	}
	if (!help)
		fail(PMU_WITH_FOREIGN_TABLES
		             ? "no table for the core '%s'; `pmu list --cpu help` names them"
		             : "no table for the core '%s' in this build; all come with "
		               "-DPMU_WITH_FOREIGN_TABLES=1",
		     listing.core);
	exit(finish(0, false));
}

static void list_encode(struct pmu__machine *machine, const struct event *event)
{
	const char *names = "pinned exclusive exclude_user exclude_kernel exclude_hv exclude_host "
	                    "exclude_guest";
	const uint64_t bits[] = { PMU__PINNED,         PMU__EXCLUSIVE,  PMU__EXCLUDE_USER,
		                  PMU__EXCLUDE_KERNEL, PMU__EXCLUDE_HV, PMU__EXCLUDE_HOST,
		                  PMU__EXCLUDE_GUEST };
	const char *number = json ? ", \"%s\": %u" : " %s=%u";
	char name[16];

	if (!event->is.part_count)
		pmu__refuse_lacking(machine, 0,
		                    event->is.portable ? "has no exact equal" : "lacks the event",
		                    cause);
	if (!event->is.part_count || is_tool_event(&event->is))
		fail("%s: %s", event->is.name,
		     is_tool_event(&event->is) ? "pmu measures it without the kernel" : cause);
	for (const struct pmu__part *part = event->is.parts;
	     part < event->is.parts + event->is.part_count; part++) {
		if (json)
			print("{\"name\": \"%s\", ", escape(event->is.name, FOR_JSON));
		print(json ? "\"type\": %u" : "type=%u", part->type);
		for (unsigned i = 0; i < 3 || (i == 3 && part->config[i]); i++)
			print(json ? ", \"config%s\": \"0x%" PRIx64 "\"" : " config%s=0x%" PRIx64,
			      i ? decimal(i) : "", part->config[i]);
		if (part->bp_type)
			print(number, "bp_type", part->bp_type);
		EACH_OF (bit, bits) {
			pmu__nth_word(name, sizeof name, names, (uint64_t)(bit - bits));
			if (event->is.flags & *bit)
				print(number, name, 1);
		}
		if (event->is.flags & 3 * PMU__PRECISE_IP)
			print(number, "precise_ip",
			      (unsigned)(event->is.flags / PMU__PRECISE_IP & 3));
		print(json ? "}\n" : "\n");
	}
}

/* ==== 111. Probe ========================================================
 * What this machine permits, each answer found by trying it. */

/* `detail` is the cause and the fix of a "no", or else more to know. */
static void probe_print(const char *key, const char *label, const char *for_json, const char *shown,
                        const char *detail)
{
	if (json)
		field_number(key, for_json);
	else
		print("%-22s%s%s%s\n", label, shown, detail ? ": " : "",
		      detail ? plain(detail) : "");
}

static void probe_number(const char *key, const char *label, long value)
{
	const char *text = value == LONG_MIN ? NULL : brief("%ld", value);

	probe_print(key, label, text, text ? text : "unknown", NULL);
}

static void probe_answer(const char *key, const char *label, bool yes, const char *refusal)
{
	probe_print(key, label, yes ? "true" : "false", yes ? "yes" : "no", refusal);
	if (json && refusal)
		field_text(brief("%s_reason", key), refusal);
}

static void probe_refusal(const char *key, const char *label, const char *refusal)
{
	probe_answer(key, label, !refusal, refusal);
}

static void probe_pmus(struct pmu__machine *machine)
{
	struct pmu__directory devices;
	const char *name, *between = "";

	pmu__discover(machine);
	field(json ? "pmus" : "", json ? "[" : "PMUs", FIELD_NUMBER, -22);
	pmu__directory_open(&devices, PMU__DEVICES);
	for (; (name = pmu__directory_next(&devices, "*")); between = ", ")
		print(json ? "%s\"%s\"" : "%s%s", between, escape(name, FOR_JSON));
	print(json ? "], \"cores\": [" : "\ncores                 ");
	for (int core = 0; core < machine->core_count; core++)
		print(json                           ? "%s{\"core\": \"%s\", \"pmu\": \"%s\"}"
		      : *machine->cores[core].device ? "%s%s (%s)"
		                                     : "%s%s",
		      core ? ", " : "", core_name(machine, core),
		      escape(machine->cores[core].device, FOR_JSON));
	print(json ? "]" : "\n");
}

/* The mean time of a read, by the library's own path or by read(2). */
static uint64_t probe_read_cost(struct pmu_counters *counters, bool by_library)
{
	enum { READS = 200 };
	struct pmu__count count;
	uint64_t start = now();

	for (int i = 0; i < READS; i++)
		if (by_library)
			pmu_read(counters, &count.raw);
		else
			pmu__count_read(counters->counter[0].pmu__fds[0], &count);
	return (now() - start) / READS;
}

static void probe_hardware(struct pmu__machine *machine)
{
	const char *refusal = list_refusal(machine, "cycles");
	struct pmu_counters counters = { 0 };

	refusal = refusal ? intern(refusal) : NULL;
	size_t free_ones = refusal ? 0 : trial_counters(machine, true),
	       all = refusal ? 0 : trial_counters(machine, false);
	bool watchdog = !refusal && pmu__sysctl("nmi_watchdog", 0) == 1;
	const char *held = decimal(all - MIN(all, free_ones));

	probe_refusal("hardware", "hardware events", refusal);
	probe_number("counters", "free counters", (long)free_ones);
	probe_print("counters_held", "held by others", held, held,
	            all <= free_ones ? NULL
	            : watchdog       ? "to free it, run `sysctl kernel.nmi_watchdog=0`"
	                             : "another program pins it; stop that one");
	probe_answer("watchdog", "NMI watchdog", watchdog, NULL);
	bool opened = !refusal && pmu_open(&counters, "cycles") == 0;
	const char *slow = refusal  ? "no hardware events"
	                   : opened ? counters.counter[0].slow
	                            : counters.message;
	probe_refusal("user_read", "user-space reads", slow);
	if (!slow)
		probe_number("user_read_ns", "  such a read, ns",
		             (long)probe_read_cost(&counters, true));
	if (opened)
		probe_number("read_ns", "  read(2), ns", (long)probe_read_cost(&counters, false));
	pmu_close(&counters);
	probe_refusal("overflow_interrupt", "overflow interrupts",
	              refusal ? "no hardware events" : trial_interrupt(machine));
}

static const char *probe_whole_cpus(struct pmu__machine *machine)
{
	struct pmu__request request = { pmu__plain(PMU__TYPE_SOFTWARE, 0), -1, sched_getcpu(), -1,
		                        0 };
	struct pmu__event clock;

	event_parse(machine, "cpu-clock", &clock);
	int fd = pmu__open(machine, &clock, 0, &request, cause);

	close(fd);
	return fd < 0 ? cause : NULL;
}

static const char *probe_tracepoints(struct pmu__machine *machine)
{
	struct pmu__directory systems;

	if (!pmu__tracing_open(&systems)) {
		pmu__tracing_refusal(cause, "");
		return cause + strlen(": ");
	}
	pmu__directory_close(&systems);
	return list_refusal(machine, "sched:sched_process_exit");
}

static const char *probe_kernel_symbols(void)
{
	struct lines lines;
	uint64_t address = 0;

	if (!lines_open(&lines, "/proc/kallsyms"))
		return "there is no /proc/kallsyms; mount /proc";
	for (const char *line; (line = lines_next(&lines));)
		if (pmu__number(&line, 16, &address) && pmu__fold(line[1]) == 't')
			break;
	lines_close(&lines);
	return address ? NULL : why_symbols_are_hidden();
}

static void probe(struct pmu__machine *machine)
{
	struct utsname system;
	struct rlimit locked;

	uname(&system);
	getrlimit(RLIMIT_MEMLOCK, &locked);
	field(json ? "kernel" : "",
	      brief(json ? "%s %s" : "kernel                %s %s", system.release, system.machine),
	      FIELD_TEXT, 0);
	print("%s", json ? "" : "\n");
	probe_pmus(machine);
	probe_number("paranoid", "perf_event_paranoid",
	             pmu__sysctl("perf_event_paranoid", LONG_MIN));
	probe_refusal("perf_events", "own tasks", list_refusal(machine, "cpu-clock:u"));
	probe_refusal("kernel_mode", "kernel mode", list_refusal(machine, "cpu-clock:k"));
	probe_refusal("system_wide", "whole CPUs", probe_whole_cpus(machine));
	probe_refusal("tracepoints", "tracepoints", probe_tracepoints(machine));
	probe_refusal("kernel_symbols", "kernel symbols", probe_kernel_symbols());
	probe_hardware(machine);
	probe_number("max_sample_rate", "most samples a second",
	             pmu__sysctl("perf_event_max_sample_rate", LONG_MIN));
	probe_number("mlock_kb", "buffer KiB per CPU",
	             pmu__sysctl("perf_event_mlock_kb", LONG_MIN));
	probe_number("memlock_kb", "and by ulimit -l",
	             locked.rlim_cur == RLIM_INFINITY ? -1 : (long)(locked.rlim_cur / 1024));
	fields_end(json ? "\n" : "");
}

/* ==== 112. Verification =================================================
 * Holds the portable events against the known work, on each kind of core. */

/* What a turn of the work must count, in hundredths. The kernel's interrupts add a little to each. */
static const struct expectation {
	char name[22];
	bool missing; /* the work misses the cache, and its branch goes at random */
	uint16_t expected, least, most;
} expectations[] = {
	/* Retired, so speculation adds none, and instructions that were fused still count each. */
	{ "instructions", false, 600, 590, 630 },
	/* Both are taken, since some cores count no others. Arm's kernel may count them as fetched. */
	{ "branches", false, 200, 195, 230 },
	/* A coin is guessed wrong half the time; a predictor may learn a little, or count a wrong path's. */
	{ "branch-misses", true, 50, 30, 110 },
	{ "loads", false, 100, 98, 115 },
	{ "stores", false, 100, 98, 115 },
	/* No core loads less often; some count a load again when they replay it. */
	{ "L1-dcache-loads", false, 100, 98, 330 },
	/* Prefetchers add their own lines, page walks miss too, and a line may be half of a cell. */
	{ "L1-dcache-load-misses", true, 100, 80, 500 },
};

/* Prints the verdict on one event, and returns whether it is sound. */
static bool verify_event(struct pmu__machine *machine, const struct expectation *row, int core)
{
	size_t turns = row->missing ? PMU__CELLS : 16 * PMU__CELLS;
	uint64_t counted = UINT64_MAX;
	struct pmu__count count;
	uint64_t least = (uint64_t)turns * row->least / 100,
	         most = (uint64_t)turns * row->most / 100;
	struct pmu__event event;
	int part = 0;

	event_parse(machine, row->name, &event);
	while (part < event.part_count && event.parts[part].core != core)
		part++;
	if (part == event.part_count)
		pmu__refuse_lacking(machine, core, "has no exact equal", cause);
	/* Whatever disturbs a try can only add to it. */
	for (int try = 0; try < 3 && part < event.part_count &&
	                  pmu__count_work(machine, event, part, row->missing, turns, &count, cause);
	     try++)
		counted = MIN(counted, count.raw);
	bool absent = counted == UINT64_MAX, right = counted >= least && counted <= most;
	const char *verdict = absent ? "absent" : right ? "right" : counted ? "wrong" : "dead";
	const char *reason = intern(absent ? cause : "");

	if (json) {
		field_text("name", row->name);
		field_text("core", core_name(machine, core));
		field_text("pmu", machine->cores[core].device);
		field_count("expected", turns * row->expected / 100);
		field_count("least", least);
		field_count("most", most);
		field_number("counted", absent ? NULL : decimal(counted));
		field_text("verdict", verdict);
		field_text("reason", reason);
		fields_end("\n");
	} else if (absent)
		print("  %-8s%-23s%s\n", verdict, row->name, plain(reason));
	else
		print("  %-8s%-23s%9s, for %s (%s to %s)\n", verdict, row->name, grouped(counted),
		      grouped(turns * row->expected / 100), grouped(least), grouped(most));
	return absent || right;
}

static bool verify(struct pmu__machine *machine)
{
	bool sound = true;

#ifndef PMU__WORK
	fail("--verify has no work of known size for this architecture");
#endif
	pmu__discover(machine);
	for (int core = 0; core < machine->core_count; core++) {
		if (!json)
			print(*core_cpus(machine, core) ? "%s, CPUs %s:\n" : "%s:\n",
			      core_name(machine, core), core_cpus(machine, core));
		EACH_OF (row, expectations)
			sound = verify_event(machine, row, core) && sound;
	}
	return sound;
}

static int list_main(char **words)
{
	struct catalog *catalog = &(struct catalog){ 0 };
	struct pmu__machine *machine = &catalog->session.machine;

	session_start(&catalog->session, &(struct target){ 0 });
	refuse_if(*words && words[1], "list takes one pattern; quote it if it holds a *");
	refuse_if(!!*words + !!listing.encode.count + listing.probe + listing.verify > 1 ||
	                  (listing.core && (listing.probe || listing.verify)),
	          "choose one of a pattern, --encode, --probe and --verify; only the first two "
	          "take --cpu");
	/* A file of /sys that cannot be opened would pass for one that is absent. */
	int spare = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 8);
	refuse_if(spare < 0, "too few descriptors to read /sys; raise the limit (ulimit -n)");
	close(spare);
	listing.pattern = *words ? *words : "";
	if (PMU_WITH_METRICS &&
	    pmu__word_index("metric metricgroup", listing.pattern) >= 0) { /* as perf has it */
		listing.metrics = true;
		listing.pattern = "";
	}
	int short_kind = pmu__word_index("hw sw pmu", listing.pattern); /* as perf spells them */
	if (short_kind >= 0)
		listing.pattern = short_kind == 0   ? "hardware"
		                  : short_kind == 1 ? "software"
		                                    : "sysfs";
	if (listing.core)
		list_choose_core(machine);
	EACH (text, listing.encode)
		events_add(&catalog->session, (struct event_request){ *text, NULL });
	EACH (event, catalog->session.events)
		list_encode(machine, *event);
	if (PMU_WITH_PROBE && listing.verify)
		return finish(0, !verify(machine));
	if (PMU_WITH_PROBE && listing.probe)
		probe(machine);
	if (listing.probe || listing.encode.count)
		return finish(0, false);
	if (PMU_WITH_METRICS && listing.metrics)
		list_metrics(catalog);
	else if (strchr(listing.pattern, ':') || pmu__match("tracepoint", listing.pattern))
		list_tracepoints(catalog);
	else
		pmu__list(machine, list_visit, catalog);
	flush();
	if (!catalog->shown && *listing.pattern)
		note("no event matches '%s'; `pmu list tracepoint` lists those", listing.pattern);
	if (catalog->last_reason)
		note("%s", catalog->last_reason);
	return finish(0, false);
}

/* ==== 113. Options of sampling ==========================================
 * What `record` and `top` both turn into the settings of a recorder. */

static struct {
	struct sampling settings; /* the flags that need no reading */
	const char *frequency, *call_graph, *pages, *clock;
} sampling;

static uint64_t size_option(const char *flag, const char *text)
{
	double size;

	if (!parse_amount(text, MEASURE_SIZE, &size) || size < 1)
		fail("%s takes a size such as 512K or 4M, not '%s'", flag, text);
	return (uint64_t)size;
}

static clockid_t clock_given(const char *name)
{
	static const struct {
		char names[28]; /* the last is its number */
		clockid_t clock;
	} clocks[] = {
		{ "real* 0", CLOCK_REALTIME },
		{ "mono monotonic 1", CLOCK_MONOTONIC },
		{ "raw monotonic_raw 4", CLOCK_MONOTONIC_RAW },
		{ "boot* 7", CLOCK_BOOTTIME },
		{ "tai 11", 11 /* CLOCK_TAI */ },
	};
	const char *bare = name + (pmu__match("CLOCK_*", name) ? strlen("CLOCK_") : 0);

	EACH_OF (known, clocks)
		if (pmu__word_index(known->names, bare) >= 0)
			return known->clock;
	fail("-k takes monotonic, monotonic_raw, boottime, realtime or tai; not '%s'", name);
}

static void call_graph_given(struct sampling *settings, const char *text)
{
	enum { KERNELS_MOST = 65528 };
	char how[8];
	const char *size = pmu__word(how, sizeof how, text, ",");
	uint64_t copy = *size ? size_option("--call-graph", size) : 0;

	settings->stacks = true;
	settings->frame_pointers = pmu__match("fp", how);
	settings->stack_copy = (uint32_t)copy;
	if (settings->frame_pointers ? *size : !pmu__match("dwarf", how) || copy > KERNELS_MOST)
		fail("--call-graph takes fp, or dwarf[,SIZE] up to 65528; not '%s'", text);
}

static uint64_t frequency_given(const char *text)
{
	double rate;

	if (pmu__match("max", text))
		return UINT64_MAX;
	if (!parse_amount(text, MEASURE_COUNT, &rate) || rate < 1)
		fail("-F takes samples a second, or max; not '%s'", text);
	return (uint64_t)rate;
}

/* As in perf, a bare number is of pages. */
static uint64_t ring_size_given(const char *text)
{
	enum { LARGEST = 1 << 30 };
	uint64_t size = size_option("-m", text);

	if (size <= LARGEST && pmu__whole_number(text, 10, &size))
		size *= pmu__page_size();
	refuse_if(size > LARGEST, "-m is at most 1G");
	return size;
}

static void waits_check_options(const struct sampling *settings)
{
	enum { HIGHEST_WALL_RATE = 10000 };
	bool waits = settings->off_cpu || settings->wall;
	bool too_fast =
	        settings->frequency > HIGHEST_WALL_RATE && settings->frequency != UINT64_MAX;

	refuse_if(settings->stop_threads && !waits, "--stop-threads needs --wall or --off-cpu");
	refuse_if(settings->thread_counts && waits,
	          "-s cannot be combined with --off-cpu or --wall");
	refuse_if(settings->wall && (settings->off_cpu || settings->switch_events ||
	                             settings->events.count || settings->period ||
	                             settings->addresses || sampling.call_graph || too_fast),
	          "--wall takes no --off-cpu, --switch-events, -e, -c, -d or --call-graph, and -F "
	          "up to 10,000");
}

static struct recorder *recorder_given(char **words, struct model *model)
{
	struct sampling settings = sampling.settings;
	struct target target = target_given();

	refuse_if(sampling.frequency && settings.period, "choose one of -F and -c");
	settings.events = events_given();
	settings.stacks = settings.stacks || settings.off_cpu || settings.wall;
	settings.needs_clock = sampling.clock;
	if (sampling.frequency)
		settings.frequency = frequency_given(sampling.frequency);
	if (sampling.call_graph)
		call_graph_given(&settings, sampling.call_graph);
	if (sampling.pages)
		settings.ring_size = ring_size_given(sampling.pages);
	if (PMU_WITH_EXTRAS && sampling.clock)
		run_clock = clock_given(sampling.clock);
	if (PMU_WITH_WAITS)
		waits_check_options(&settings);
	return recorder_new(&settings, &target, words, model);
}

/* ==== 114. record =======================================================
 * Wires a recorder to the file sink. */

static struct {
	const char *max_size, *switch_output;
	uint64_t most_files;
	bool quiet;
} recording_options;

static const struct option record_options[] = {
	OPTION('e', "event", "EVENTS", "what to sample; cycles, else cpu-clock", targeting.events),
	OPTION('F', "freq", "HZ", "samples a second, or max; 947 by default", sampling.frequency),
	OPTION('c', "count", "N", "a sample every N events", sampling.settings.period),
	OPTION('g', "stacks", "", "whole call stacks, unwound as they come",
	       sampling.settings.stacks),
	OPTION(0, "call-graph", "HOW", "fp, or dwarf[,SIZE] as -g with that stack copy",
	       sampling.call_graph),
	OPTION_WITH(WAITS, 0, "off-cpu", "", "also where threads wait, and for how long",
	            sampling.settings.off_cpu),
	OPTION_WITH(WAITS, 0, "wall", "", "all of each thread's time; needs no perf_event",
	            sampling.settings.wall),
	OPTION_WITH(WAITS, 0, "stop-threads", "",
	            "with those, stop threads for stacks; can cut a system call short",
	            sampling.settings.stop_threads),
	OPTION('d', "data", "", "store data addresses", sampling.settings.addresses),
	OPTION('s', "stat", "", "store each thread's count", sampling.settings.thread_counts),
	OPTION('m', "mmap-pages", "SIZE", "each CPU's buffer, in pages or as in 4M",
	       sampling.pages),
	OPTION('o', "output", "FILE", "perf.data by default; - streams", output_path),
	OPTION(0, "max-size", "SIZE", "stop when the file is this large",
	       recording_options.max_size),
	OPTION_WITH(FLIGHT, 0, "switch-output", "[=WHEN]",
	            "start a new file on SIGUSR2; also as in 10s or 5M",
	            recording_options.switch_output),
	OPTION_WITH(FLIGHT, 0, "switch-max-files", "N", "keep only the last N of those",
	            recording_options.most_files),
	OPTION_WITH(WAITS, 0, "switch-events", "", "store each context switch, for perf",
	            sampling.settings.switch_events),
	OPTION_WITH(EXTRAS, 'k', "clockid", "CLOCK", "that of the samples; monotonic by default",
	            sampling.clock),
	OPTION('q', "quiet", "", "print only warnings", recording_options.quiet),
	OPTION('z', "compression-level", "[=N]", "", ignored_text),
	OPTION(0, "aio", "[=N]", "", ignored_text),
	OPTION('N', "no-buildid-cache", "", "", ignored),
	OPTION('B', "no-buildid", "", "", ignored),
	OPTION(0, "no-bpf-event", "", "", ignored),
	OPTION('T', "timestamp", "", "", ignored),
	OPTION('P', "period", "", "", ignored),
	OPTION(0, "sample-cpu", "", "", ignored),
	{ 0 },
};

/* As in perf, m is for minutes and M for mebibytes; and a bare number is neither. */
static struct flight *flight_given(const char *when)
{
	struct flight *flight = allocate(sizeof *flight);
	double size;

	refuse_if(sampling.settings.thread_counts || recording_options.max_size,
	          "--switch-output needs a file, and no -s or --max-size");
	flight->most_files = recording_options.most_files;
	if (!*when || pmu__match("signal", when))
		return flight;
	if (!parse_time(when, 0, &flight->every) && when[strspn(when, "0123456789.")] &&
	    parse_amount(when, MEASURE_SIZE, &size))
		flight->size = (uint64_t)size;
	if (!flight->every && !flight->size)
		fail("--switch-output takes signal, a time as in 10s, 5m or 1h, or a size as in "
		     "4M; not '%s'",
		     when);
	return flight;
}

static int record_main(char **words)
{
	uint64_t limit = recording_options.max_size
	                         ? size_option("--max-size", recording_options.max_size)
	                         : UINT64_MAX;
	struct taping taping = { .recorder = recorder_given(words, allocate(sizeof(struct model))),
		                 .quiet = recording_options.quiet };
	struct recorder *recorder = taping.recorder;
	struct session *session = &recorder->session;

	taping.writer = file_sink_new(session, recorder->model,
	                              output_path ? output_path : "perf.data", limit);
	recorder->model->without_comms = true;
	refuse_if(PMU_WITH_FLIGHT && recording_options.most_files &&
	                  !recording_options.switch_output,
	          "--switch-max-files needs --switch-output");
	if (PMU_WITH_FLIGHT && recording_options.switch_output)
		flight_start(&taping, flight_given(recording_options.switch_output));
	recorder_open(recorder, &taping.writer->sink);
	file_begin(&taping);
	/* Later, this work would be in the profile, or hold up the stack copies or the stand-in. */
	if (session->target.whole_cpus ||
	    ((recorder->settings.stacks || recorder->stand_in.event) && recorder->helpers.tracker &&
	     !(session->events.items[0]->attr.flags & PMU__EXCLUDE_KERNEL)))
		store_kernel(taping.writer, kernel_image(&recorder->model->origin));
	recorder_run(recorder);
	file_put_standing(recorder);
	writer_commit(taping.writer);
	int status = recorder_follow(recorder);

	file_end(&taping, true);
	return finish(status, false);
}

/* ==== 115. Headings =====================================================
 * What comes before every view: how whole the recording is, and how much of it has names. */

#define KEY_NAMES "comm pid tid cpu daddr dso sym addr srcline"

static struct {
	const char *input, *sort, *tree, *annotate, *diff, *time;
	texts fields;
	unsigned field_set; /* that --script prints */
	bool in_percent;    /* --time is */
	bool samples, children, no_children, header, inlines, wall, quiet, inverted, in_periods,
	        in_samples, as_perf;
	struct percentage percent_limit;
	struct profile_wanted wanted;
} reporting = { .percent_limit = { -1 } };

/* What --script prints of a thread and an event. */
struct label {
	const struct series *series;
	const char *name, *comm;
	uint32_t tid, pid;
	size_t events, before, length;
	char *text;
};

/* All of one `pmu report`. */
struct report {
	struct profile_sink into;
	struct dataset *data, *old; /* the second is NULL without --diff */
	void (*sample)(struct sink *sink, const struct sighting *seen); /* the view's */
	struct dict rows;
	pointers row_list; /* at first in the order of their memory, which sorts fastest */
	bool has_twins;    /* two of them differ only in their function's address */
	struct series *on_cpu, *off_cpu; /* of the dataset that is being read, under --wall */
	const char *newline;             /* in a table */
	size_t most_rows;                /* 0 for all */
	struct label labels[RECENT_TASKS];
	size_t names_measured, name_width;
};

static void print_comment(const char *text)
{
	if (!reporting.quiet)
		print("# %s\n", plain(text));
}

/* Without the last clauses, as far as those pass the screen. */
static const char *shortened(const char *text)
{
	size_t end = strlen(text);

	for (size_t at = end; !verbose && end + 2 > screen_width() && at-- > 32;)
		end = (text[at] == ';' || text[at] == ':') && text[at + 1] == ' ' ? at : end;
	return brief("%.*s", (int)end, text);
}

static bool is_time(const struct series *series)
{
	return is_clock_attr(&series->attr) || series->is_wait;
}

static const char *amount_text(const struct series *series, uint64_t amount)
{
	return is_time(series) ? time_text(amount) : grouped(amount);
}

static bool is_reported(const struct origin *origin, const struct series *series)
{
	return (series->taken.samples || !is_dummy(&series->attr) || origin->has_names) &&
	       (!reporting.wanted.event || pmu__match(reporting.wanted.event, series->name));
}

static bool has_unwound_stacks(const struct series *series)
{
	return series->stack_copy && series->taken.stacks.samples;
}

static int by_path(const void *one, const void *other)
{
	const struct image *a = *(struct image *const *)one, *b = *(struct image *const *)other;

	return a->path != b->path ? strcmp(a->path, b->path) : strcmp(a->identity, b->identity);
}

/* An image's samples that have no name, in the event where they weigh most. */
struct unnamed {
	const struct image *image;
	const struct series *series;
	double percent;
};

static struct unnamed unnamed_in(const struct model *model, const struct image *image)
{
	struct unnamed most = { .image = image };

	EACH (series, model->series) {
		size_t index = (*series)->index;
		double share = index < image->unnamed.count ? percent(image->unnamed.items[index],
		                                                      (*series)->taken.period)
		                                            : 0;

		if (share > most.percent)
			most = (struct unnamed){ image, *series, share };
	}
	return most;
}

static int by_unnamed(const void *one, const void *other)
{
	const struct unnamed *a = one, *b = other;

	return a->percent != b->percent ? ORDER(b->percent, a->percent)
	                                : by_path(&a->image, &b->image);
}

static const char *why_unnamed(const struct image *image)
{
	if (image->problem)
		return image->problem;
	if (image->kind == IMAGE_FILE)
		return "it lacks their symbols";
	return image->kind == IMAGE_NONE ? "they fell outside every known mapping"
	                                 : "its table does not list them";
}

static const char *unnamed_text(struct model *model, const struct unnamed *unnamed)
{
	const struct image *image = unnamed->image;
	const char *id = image_build_id(&model->origin, image), *what = "callers", *fix = "";

	if (unnamed->series)
		what = brief("%.1f%% of samples%s%s", unnamed->percent,
		             model->series.count > 1 ? " of " : "",
		             model->series.count > 1 ? unnamed->series->name : "");
	if (image->kind == IMAGE_FILE && strlen(id) > 2)
		fix = brief("; put the debug file of build id %s at %s%s", id, symfs ? symfs : "",
		            debug_path(id));
	return brief("%s: %s have no name: %s%s", image->path, what, why_unnamed(image), fix);
}

/* Says which files would name more samples. One that is missing or wrong gets a warning. Files that are only
 * stripped share one note, unless -v asks for the details. */
static void names_judge(struct dataset *data)
{
	enum { MOST_WARNINGS = 8, MOST_NOTES = 4 };
	pointers images = dict_entries(&data->model.origin.images);
	VECTOR(struct unnamed) list = { 0 };
	int warnings = 0, notes = 0;
	const char *stripped = "";

	EACH (image, images)
		*PUSH(list) = unnamed_in(&data->model, *image);
	SORT(list, by_unnamed);
	EACH (unnamed, list) {
		const struct image *image = unnamed->image;
		bool matters = unnamed->percent > 1;

		if (symfs && image->file && !*image->build_id && warnings++ < MOST_WARNINGS)
			dataset_note(data, RULE_ON_TRUST, image->path);
		if (image->missed && image->problem &&
		    (matters || image->kind == IMAGE_FILE || image->kind == IMAGE_KERNEL) &&
		    warnings++ < MOST_WARNINGS)
			dataset_note(data, RULE_NO_NAMES, unnamed_text(&data->model, unnamed));
		else if (!matters || notes++ >= MOST_NOTES)
			continue;
		else if (image->kind == IMAGE_FILE && !image->problem && !verbose && !json)
			stripped = intern(
			        brief("%s, %s (%.1f%%)", stripped, image->name, unnamed->percent));
		else
			dataset_note(data, RULE_NO_SYMBOLS, unnamed_text(&data->model, unnamed));
	}
	if (*stripped)
		dataset_note(data, RULE_NO_SYMBOLS,
		             brief("no symbols for %s; -v says which debug files would name them",
		                   stripped + strlen(", ")));
	free(images.items);
	free(list.items);
}

#define SHARE_NAMES "kept lost throttled multiplexed excluded remainders unexplained"

/* What was sampled, and for how long. */
static const char *series_extent(const struct dataset *data, const struct series *series)
{
	const struct origin *origin = &data->model.origin;
	const char *text =
	        brief("%s: %s samples, for %s%s", series->name, grouped(series->taken.samples),
	              amount_text(series, series->taken.period),
	              reporting.time || reporting.wanted.cpus ? " in the chosen part" : "");

	if (origin->measured)
		return brief("%s; recorded over %s", text, time_text(origin->measured));
	if (origin->last_time > origin->first_time)
		return brief("%s; its samples span %s", text,
		             time_text(origin->last_time - origin->first_time));
	return text;
}

/* What was kept is known; the other shares are estimates. */
static const char *series_wholeness(const struct series *series)
{
	const struct accounts *accounts = &series->accounts;
	uint64_t total = accounts_total(accounts), sampled = reporting.time || reporting.wanted.cpus
	                                                             ? accounts->shares[SHARE_KEPT]
	                                                             : series->taken.period;
	const char *text =
	        series->has_accounts ? brief("; %s", coverage_text(accounts, sampled)) : "";
	char name[16];

	if (verbose && total)
		text = brief(total != accounts->counted ? "; %s of ~%s, with %s counted%s"
		                                        : "; %s of %s%.0s counted%s",
		             grouped(sampled), grouped(total), grouped(accounts->counted), text);
	for (enum share share = SHARE_LOST; verbose && total && share < SHARES; share++) {
		double part = percent(accounts->shares[share], total);

		pmu__nth_word(name, sizeof name, SHARE_NAMES, share);
		if (part >= 0.05)
			text = brief("%s, ~%.1f%% %s", text, part, name);
	}
	text = brief("%s%s", text, scarcity_text(&series->attr, series->taken.samples));
	if (series->taken.samples)
		text = brief("%s; %.1f%% named", text,
		             percent(series->taken.named_period, series->taken.period));
	if (has_unwound_stacks(series))
		text = verbose ? brief("%s; %s", text,
		                       stacks_text(&series->taken.stacks, series->stack_copy))
		               : brief("%s; %.1f%% of stacks whole", text,
		                       stacks_whole_percent(&series->taken.stacks));
	return intern(text + (*text ? 2 : 0));
}

static void print_header(const struct dataset *data)
{
	const struct origin *origin = &data->model.origin;

	print_comment(brief("recording: %s, made by %s", data->path,
	                    origin->has_names ? "pmu" : "another tool"));
	if (origin->host)
		print_comment(brief("host: %s %s %s", origin->host,
		                    origin->release ? origin->release : "",
		                    origin->machine ? origin->machine : ""));
	if (origin->command)
		print_comment(brief("command: %s", origin->command));
	EACH (item, data->model.series) {
		const struct pmu__attr *attr = &(*item)->attr;

		print_comment(brief("event: %s, type %u, config 0x%" PRIx64 ", %s %" PRIu64,
		                    (*item)->name, attr->type, attr->config,
		                    attr->flags & PMU__FREQ ? "frequency" : "period",
		                    attr->sample_period));
	}
}

/* For a view that programs read, and that has no place for them. */
static void say_warnings(const struct dataset *data)
{
	flush();
	EACH (finding, data->findings)
		if (finding->severity == WARNING || (outcome.strict && finding->severity == CAVEAT))
			finding_say(finding);
}

static void print_accounts(const struct report *report)
{
	const struct dataset *data = report->data;
	size_t events = 0;

	if (reporting.quiet)
		say_warnings(data);
	if (reporting.header)
		print_header(data);
	EACH (series, data->model.series)
		events += is_reported(&data->model.origin, *series);
	EACH (series, data->model.series) {
		if (!is_reported(&data->model.origin, *series))
			continue;
		const char *wholeness = series_wholeness(*series);

		print_comment(brief(events > 1 && *wholeness ? "%s; %s" : "%s",
		                    series_extent(data, *series), wholeness));
		if (events == 1 && *wholeness)
			print_comment(wholeness);
	}
	EACH (finding, data->findings)
		if (finding->severity == WARNING)
			print_comment(brief("warning: %s", finding->text));
		else if (finding->severity == CAVEAT)
			print_comment(shortened(brief("note: %s", finding->text)));
		else
			print_comment(brief("note: %s", finding->text));
}

static void print_accounts_json(const struct series *series)
{
	const struct accounts *accounts = &series->accounts;
	char name[16], estimated[128] = "";

	field_text("name", series->name);
	field_count("samples", series->taken.samples);
	field_count("period", series->taken.period);
	field_number("counted", series->has_accounts ? decimal(accounts->counted) : NULL);
	field_count("lost", series_lost(series));
	field_count("throttled", series->has_accounts ? accounts->throttles : series->throttles);
	field_flag("complete", series->is_complete);
	field_count("named", series->taken.named);
	if (has_unwound_stacks(series))
		field_count("whole_stacks", series->taken.stacks.whole);
	if (!series->has_accounts)
		return;
	field_count("throttled_ns", accounts->throttled_time);
	field_number("accounts", "");
	fields.started = false;
	for (enum share share = 0; share < SHARES; share++) {
		pmu__nth_word(name, sizeof name, SHARE_NAMES, share);
		field_count(name, accounts->shares[share]);
		if (share != SHARE_KEPT && accounts->shares[share])
			pmu__append(estimated, sizeof estimated, *estimated ? ", \"%s\"" : "\"%s\"",
			            name);
	}
	print("}, \"estimated\": [%s]", estimated);
}

static void print_texts_json(const struct report *report, const char *key, bool warnings)
{
	const char *between = "";

	print("],%s \"%s\": [", report->newline, key);
	EACH (finding, report->data->findings) {
		if ((finding->severity == WARNING) != warnings)
			continue;
		print("%s\"%s\"", between, escape(finding->text, FOR_JSON));
		between = ", ";
	}
}

/* Ends the list of events, and the whole object. */
static void print_findings_json(const struct report *report)
{
	print_texts_json(report, "warnings", true);
	print_texts_json(report, "notes", false);
	print("],%s \"findings\": [", report->newline);
	EACH (finding, report->data->findings) {
		print(finding == report->data->findings.items ? "" : ", ");
		fields.started = false;
		field_text("id", finding->id);
		field_text("severity", finding->severity == WARNING ? "warning" : "note");
		field_text("text", finding->text);
		fields_end("");
	}
	print("]}\n");
}

/* ==== 116. Binutils =====================================================
 * Source lines, inlined functions and disassembly, where the host has the tools. */

#define SOURCE_NEEDS "addr2line (or CROSS_COMPILE) and the recorded files, built with -g"

/* GNU addr2line calls an inlined function that has no linkage name after the symbol around it: the first
 * time, and for good if both start at one address. Returns a copy with blank symbols, or -1. */
static int copy_without_symbols(const struct elf *elf)
{
	struct pmu__cursor link = elf_section(elf, ".gnu_debugaltlink");
	size_t size = pmu__left(&elf->file);
	int fd = (int)syscall(SYS_memfd_create, "pmu", 0);
	struct elf_part table;

	if (size >> 30 || (pmu__left(&link) && *pmu__string(&link) != '/') ||
	    write_all(fd, elf->file.at, size) < size) {
		close(fd);
		return -1;
	}
	for (int full = 0; full < 2; full++)
		if (elf_section_named(elf, full ? ".symtab" : ".dynsym", &table))
			fallocate(fd, 3 /* a hole */, (off_t)table.offset,
			          (off_t)pmu__left(&table.bytes));
	return fd;
}

static const char *binutil_prefixes(const struct image *image)
{
	const char *given = getenv("CROSS_COMPILE");
	unsigned machine = image->binary.elf.machine;
	struct elf own;

	elf_open(&own, (const void *)getauxval(AT_SYSINFO_EHDR),
	         getauxval(AT_SYSINFO_EHDR) ? 64 : 0);
	return given                                ? given
	       : !machine || machine == own.machine ? ""
	       : machine == ELF_ARM64               ? "aarch64-linux-gnu-"
	       : machine == ELF_ARM                 ? "arm-linux-gnueabihf-:arm-linux-gnueabi-"
	       : machine == ELF_RISCV               ? "riscv64-linux-gnu-"
	                                            : "x86_64-linux-gnu-";
}

/* Starts one of binutils on `fd`, or else on an image's file, in the place of the argument "". Under
 * --symfs that goes as a descriptor too, since the tool would follow links out of there. */
static void binutil_start(struct origin *origin, const struct image *image, const char *file,
                          int fd, const char **arguments, struct lines *lines)
{
	const char **place = arguments;
	bool beneath = fd < 0 && symfs && file != vmlinux;

	while (**place)
		place++;
	fd = beneath ? open_beneath(own_root(origin), file, 0) : fd;
	*place = beneath || fd >= 0 ? brief("/proc/self/fd/%d", fd) : file;
	fcntl(fd, F_SETFD, 0);
	lines_start(lines, tool_start(binutil_prefixes(image), arguments, -1, &(pid_t){ 0 }));
	close(fd);
}

/* Asks addr2line about an address. Returns its functions and their lines in turn, innermost first. */
static texts source_at(struct origin *origin, struct image *image, uint64_t address)
{
	const struct elf *elf = image->debug ? &image->binary.debug : &image->binary.elf;
	/* The second answer is surer than the first, and the third shows where it ends. */
	const char *once = brief("%" PRIx64 "\n", address),
	           *question = intern(brief("%s%s%s", once, once, once));
	texts answer = { 0 };
	int headings = 0;

	if (!image->source) {
		image->source = allocate(sizeof *image->source);
		if (image->file && elf_has(elf, ".debug_line"))
			binutil_start(origin, image, image->debug ? image->debug : image->file,
			              reporting.inlines ? copy_without_symbols(elf) : -1,
			              (const char *[]){ "addr2line", "-afise", "", NULL },
			              image->source);
	}
	if (image->source->buffer)
		send(image->source->fd, question, strlen(question), MSG_NOSIGNAL);
	unintern(question);
	for (char *line; headings < 3 && (line = lines_next(image->source));) {
		char *remark_start = find_text(line, " (discriminator");

		if (remark_start)
			*remark_start = '\0';
		if (pmu__starts(line, "0x") && pmu__whole_number(line, 16, &address))
			headings++;
		else if (headings == 2)
			*PUSH(answer) = intern(line);
	}
	origin->has_source |= answer.count;
	return answer;
}

static struct range *name_inlined(struct model *model, struct place *place,
                                  const struct process *process)
{
	struct image *image = place->image;
	struct range *known = range_find(image->inlined, place->offset);
	struct name *name = place->function->value;

	if (known)
		return known;
	place_load(&model->origin, place, process);
	texts answer = source_at(&model->origin, image, place_address(place));
	for (size_t i = answer.count / 2; i > 1; i--) {
		struct name *outer = name;

		name = name_new(&model->origin, image, answer.items[2 * i - 4], 0, 0);
		name->outer = outer;
	}
	free(answer.items);
	if (image->source->buffer)
		ranges_put(&image->inlined, place->offset, 1, place->function->base, name, NULL);
	known = range_find(image->inlined, place->offset);
	return known ? known : place->function;
}

static int by_image_and_address(const void *one, const void *other)
{
	const struct frame *a = *(struct frame *const *)one, *b = *(struct frame *const *)other;

	if (a->image != b->image)
		return !a->image || !b->image ? ORDER(!b->image, !a->image)
		                              : by_path(&a->image, &b->image);
	return a->start != b->start ? ORDER(a->start, b->start) : ORDER(a->address, b->address);
}

/* As in `inner.h:7 < outer.c:20`, where a call was inlined. */
static const char *frame_line(struct origin *origin, struct frame *frame)
{
	texts answer = PMU_WITH_BINUTILS && frame->image && !frame->line
	                       ? source_at(origin, frame->image, frame->address)
	                       : (texts){ 0 };

	for (size_t i = 1; i < answer.count; i += 2)
		if (!pmu__match("*:0", answer.items[i]) && !find_text(answer.items[i], ":?"))
			frame->line =
			        intern(frame->line ? brief("%s < %s", frame->line, answer.items[i])
			                           : answer.items[i]);
	free(answer.items);
	if (!frame->line)
		frame->line = intern(brief("%s+0x%" PRIx64, frame->dso, frame->address));
	return frame->line;
}

static void annotate_line(const struct node *node, uint64_t total, const char *text)
{
	char *spaced = text_of("%s", text),
	     *path = spaced + (pmu__starts(text, "inlined by /") ? strlen("inlined by ") : 0);

	if (pmu__match("/*:*", path) &&
	    !strchr("/*", path[1])) { /* a place in the source; its directory only takes room */
		const char *name = memrchr(path, '/', strcspn(path, ":"));

		memmove(path, name + 1, strlen(name));
		*(find_text(path, " (_") ? find_text(path, " (_") : strchr(path, '\0')) =
		        '\0'; /* a mangled caller */
	}
	for (char *tab; (tab = strchr(spaced, '\t'));)
		*tab = ' ';
	print("%7s %7s  %s\n", node ? brief("%.2f%%", percent(node->period, total)) : "",
	      node ? decimal(node->samples) : "", fitted(spaced, screen_width() - 17));
	free(spaced);
}

static const struct frame *node_frame(const struct node *node)
{
	return node->what;
}

static int by_node_address(const void *one, const void *other)
{
	return by_image_and_address(&(*(struct node *const *)one)->what,
	                            &(*(struct node *const *)other)->what);
}

/* The nodes are one function's addresses, in order. */
static void annotate_function(struct origin *origin, struct node *const *nodes, size_t count,
                              const struct series *series)
{
	const struct frame *first = node_frame(*nodes);
	struct lines lines = { 0 };
	uint64_t total = 0, address;
	size_t next = 0;
	bool listed = false;

	for (size_t i = 0; i < count; i++)
		total += nodes[i]->period;
	if (!*reporting.annotate && percent(total, series->taken.period) < 5)
		return;
	print("\n");
	print_comment(brief("%s in %s: %.2f%% of %s", first->sym, first->image->path,
	                    percent(total, series->taken.period), series->name));
	if (first->image->file && first->size)
		binutil_start(origin, first->image, first->image->file, -1,
		              (const char *[]){ "objdump", "-dSl", no_demangle ? "-d" : "-C",
		                                "--inlines", "--no-show-raw-insn",
		                                brief("--start-address=0x%" PRIx64, first->start),
		                                brief("--stop-address=0x%" PRIx64,
		                                      first->start + first->size),
		                                "", NULL },
		              &lines);
	for (const char *line; (line = lines_next(&lines));) {
		const char *at = line;
		bool has_address =
		        pmu__number(&at, 16, &address) && address - first->start < first->size;
		bool instruction = has_address && at[0] == ':' && at[1] == '\t';

		for (; instruction && next < count && node_frame(nodes[next])->address < address;
		     next++)
			annotate_line(nodes[next], total,
			              brief("%" PRIx64 ": (within the instruction above)",
			                    node_frame(nodes[next])->address));
		if (listed && *line)
			annotate_line(instruction && next < count &&
			                              node_frame(nodes[next])->address == address
			                      ? nodes[next++]
			                      : NULL,
			              total, instruction ? brief("  %s", line) : line);
		listed = listed || has_address;
	}
	for (; next < count; next++)
		annotate_line(nodes[next], total,
		              brief("%" PRIx64 ": +0x%" PRIx64, node_frame(nodes[next])->address,
		                    node_frame(nodes[next])->address - first->start));
	const char *prefixes = binutil_prefixes(first->image);
	if (!listed)
		print_comment(brief(
		        "disassembly needs %.*sobjdump (or CROSS_COMPILE) and the recorded file",
		        (int)strcspn(prefixes, ":"), prefixes));
}

static void view_annotate(struct report *report, const struct series *series)
{
	VECTOR(struct node *) nodes = { 0 };

	EACH (node, report->into.profile.in_order)
		if ((*node)->samples && node_context(*node)->series == series &&
		    !node_frame(*node)->hidden)
			*PUSH(nodes) = *node;
	if (!nodes.count)
		fail("no sample fell in '%s'; give a name as `pmu report -s sym -x,` shows it",
		     reporting.annotate);
	print_accounts(report);
	SORT(nodes, by_node_address);
	for (size_t first = 0, end = 0; first < nodes.count; first = end) {
		const struct frame *frame = node_frame(nodes.items[first]);

		while (end < nodes.count && node_frame(nodes.items[end])->image == frame->image &&
		       node_frame(nodes.items[end])->start == frame->start)
			end++;
		annotate_function(&report->data->model.origin, nodes.items + first, end - first,
		                  series);
	}
	free(nodes.items);
}

/* ==== 117. Table view ===================================================
 * The profile by sort keys: as text, CSV or JSON, and against an older one. */

enum { COLUMNS = 4 }; /* events side by side */

static const struct sort_key {
	char name[8];
	bool is_number, is_long;
} sort_keys[KEYS] = {
	[KEY_COMM] = { "comm", false, false },      [KEY_PID] = { "pid", true, false },
	[KEY_TID] = { "tid", true, false },         [KEY_CPU] = { "cpu", true, false },
	[KEY_DADDR] = { "daddr", false, false },    [KEY_DSO] = { "dso", false, false },
	[KEY_SYM] = { "sym", false, true },         [KEY_ADDR] = { "addr", false, true },
	[KEY_SRCLINE] = { "srcline", false, true },
};

/* There may be very many, so one has only as many texts and weights as the table. */
struct row {
	uint64_t start;      /* functions of one name stay apart */
	uintptr_t group;     /* of COLUMNS events */
	const char *texts[]; /* they end with NULL, and the figures follow */
};

struct figures {
	const char *owner;
	uint8_t columns, sort_column;
	bool has_twin; /* another function's row looks the same */
	struct weight {
		uint64_t period, samples, total;
		const struct node *last; /* so that recursion counts once */
	} weights[];
};

static struct figures *row_figures(const struct row *row)
{
	const char *const *end = row->texts;

	while (*end++)
		continue;
	return (struct figures *)(((uintptr_t)end + 7) / 8 * 8);
}

struct layout {
	size_t widths[KEYS];
	bool has_twins, has_owners;
};

static const char *key_text(struct origin *origin, enum key key, const struct context *context,
                            const struct frame *frame)
{
	switch (key) {
	case KEY_COMM:
		return context->comm;
	case KEY_DSO:
		return frame->dso;
	case KEY_SYM:
		return frame->sym;
	case KEY_SRCLINE:
		return frame_line(origin, (struct frame *)(uintptr_t)frame);
	case KEY_ADDR:
	case KEY_DADDR:
		return string_retire(
		        origin, intern(brief("0x%" PRIx64,
		                             key == KEY_ADDR ? frame->address : context->address)));
	default:
		return string_retire(origin,
		                     intern(brief("%d", (int)(key == KEY_PID   ? context->pid
		                                              : key == KEY_TID ? context->tid
		                                                               : context->cpu))));
	}
}

static struct row *node_row(struct report *report, struct node *node, const struct context *context)
{
	const struct profile *profile = &report->into.profile;
	size_t size = offsetof(struct row, texts) + profile->wanted.key_count * sizeof(char *);
	union {
		struct row row;
		uint64_t room[2 + KEYS];
	} key;

	if (node->row)
		return node->row;
	key.row.start = has_key(profile, KEY_SYM) ? node_frame(node)->start : 0;
	key.row.group = context->series->column / COLUMNS;
	for (size_t i = 0; i < profile->wanted.key_count; i++)
		key.row.texts[i] = key_text(&report->data->model.origin, profile->wanted.keys[i],
		                            context, node_frame(node));
	uint8_t columns = (uint8_t)(report->old ? 2 : MIN(profile->model->series.count, COLUMNS));
	node->row = dict_get(&report->rows, &key, size,
	                     size / 8 * 8 + 8 + sizeof(struct figures) +
	                             columns * sizeof(struct weight));
	struct figures *figures = row_figures(node->row);
	if (!figures->columns)
		*PUSH(report->row_list) = node->row;
	figures->owner = context->owner;
	figures->columns = columns;
	return node->row;
}

static void rows_build(struct report *report)
{
	EACH (item, report->into.profile.in_order) {
		struct node *leaf = *item;
		const struct context *context = leaf->samples ? node_context(leaf) : NULL;

		if (context && context->series->column == UINT_MAX)
			continue;
		for (struct node *node = leaf; context && node->parent; node = node->parent) {
			if (node_frame(node)->hidden)
				continue;
			struct weight *weight =
			        &row_figures(node_row(report, node, context))
			                 ->weights[context->series->column % COLUMNS];

			weight->period += node == leaf ? leaf->period : 0;
			weight->samples += node == leaf ? leaf->samples : 0;
			weight->total += weight->last == leaf ? 0 : leaf->period;
			weight->last = leaf;
		}
	}
}

static uint64_t row_change(const struct weight *pair)
{
	return MAX(pair[0].total, pair[1].total) - MIN(pair[0].total, pair[1].total);
}

static int by_weight(const void *one, const void *other)
{
	const struct row *a = *(struct row *const *)one, *b = *(struct row *const *)other;
	const struct figures *of_a = row_figures(a), *of_b = row_figures(b);
	int order =
	        reporting.diff ? ORDER(row_change(of_b->weights), row_change(of_a->weights)) : 0;

	for (unsigned i = 0; !order && i < of_a->columns; i++)
		order = ORDER(of_b->weights[(of_a->sort_column + i) % of_a->columns].total,
		              of_a->weights[(of_a->sort_column + i) % of_a->columns].total);
	for (size_t i = 0; !order && a->texts[i]; i++)
		order = a->texts[i] == b->texts[i] ? 0 : strcmp(a->texts[i], b->texts[i]);
	return order ? order : ORDER(a->start, b->start);
}

/* The rows in which one of these neighbouring events reaches the limit, as far as there is room. */
static pointers rows_of(const struct report *report, struct series *const *series, size_t count)
{
	pointers rows = report->row_list;
	size_t kept = 0;

	EACH (item, rows) {
		struct row *row = *item;
		bool shown = false;

		row_figures(row)->sort_column = (*series)->column % COLUMNS;
		for (size_t i = 0; i < count && row->group == (*series)->column / COLUMNS; i++) {
			const struct weight *weight =
			        &row_figures(row)->weights[series[i]->column % COLUMNS];

			shown = shown ||
			        (weight->last && percent(weight->total, series[i]->taken.period) >=
			                                 reporting.percent_limit.value);
		}
		if (shown) {
			*item = rows.items[kept];
			rows.items[kept++] = row;
		}
	}
	rows.count = kept;
	if (report->most_rows) {
		SORT(rows, by_weight);
		rows.count = MIN(kept, report->most_rows);
	}
	return rows;
}

/* Shares what is left of the screen among the keys, by narrowing the widest first. */
static void keys_measure(const struct profile *profile, pointers rows, size_t used, size_t *widths,
                         bool has_owners)
{
	used += has_owners ? 17 : 0;
	for (size_t i = 0; i < profile->wanted.key_count; i++) {
		widths[i] = strlen(sort_keys[profile->wanted.keys[i]].name);
		EACH (row, rows) {
			size_t width =
			        strnlen(plain(((struct row *)*row)->texts[i]), screen_width());

			widths[i] = MAX(widths[i], width);
		}
		used += widths[i] + 2;
	}
	for (; used > screen_width(); used--) {
		size_t widest = 0, most = 0;

		for (size_t i = 0; i < profile->wanted.key_count; i++) {
			size_t claim =
			        widths[i] * (sort_keys[profile->wanted.keys[i]].is_long ? 1 : 2);

			if (widths[i] > 8 && claim > most) {
				widest = i;
				most = claim;
			}
		}
		widths[widest] -= most > 0;
	}
	widths[profile->wanted.key_count - 1] += has_owners ? 0 : screen_width() - used;
}

/* Finds the rows that only their function's address tells apart, at these widths. A first pass finds the
 * few names that could be such, so that the other rows need no entry. */
static bool rows_find_twins(const struct profile *profile, pointers rows, const size_t *widths)
{
	struct dict names = { 0 }, looks = { 0 };
	bool any = false;

	for (size_t n = 0; n < 2 * rows.count && has_key(profile, KEY_SYM); n++) {
		struct row *row = rows.items[n % rows.count];
		const void *key[1 + KEYS] = { (void *)row->group };
		size_t count = 1, sym = 0;

		for (size_t i = 0; row->texts[i]; i++) {
			sym = profile->wanted.keys[i] == KEY_SYM ? i : sym;
			key[count++] = widths && profile->wanted.keys[i] == KEY_SYM &&
			                               strlen(row->texts[i]) > widths[i]
			                       ? intern(fitted(row->texts[i], widths[i]))
			                       : row->texts[i];
		}
		struct {
			const void *text;
			const struct row *row;
			bool shared;
		} *name = dict_get(&names, &key[1 + sym], sizeof *key, sizeof *name);
		name->row = name->row ? name->row : row;
		name->shared |=
		        name->row->start != row->start || name->row->texts[sym] != row->texts[sym];
		if (n < rows.count || !name->shared)
			continue;
		struct figures **first =
		                       (struct figures **)dict_get(&looks, key, count * sizeof *key,
		                                                   (count + 1) * sizeof *key) +
		                       count,
		               *own = row_figures(row);
		own->has_twin = *first;
		*first = *first ? *first : own;
		any |= (*first)->has_twin = own->has_twin;
	}
	dict_clear(&names);
	dict_clear(&looks);
	return any;
}

/* Ends a line with a row's keys; with no row, with their names. */
static void keys_print(const struct report *report, const struct row *row,
                       const struct layout *layout)
{
	const struct profile_wanted *wanted = &report->into.profile.wanted;
	bool text = !json && !separator;
	const char *start = row && row->start ? intern(brief("0x%" PRIx64, row->start)) : "inlined";

	for (size_t i = 0; i < wanted->key_count; i++) {
		const struct sort_key *key = &sort_keys[wanted->keys[i]];
		const char *value = row ? row->texts[i] : key->name;
		size_t width = layout->widths[i];

		if (!text) {
			field(key->name, value, key->is_number ? FIELD_NUMBER : FIELD_TEXT, 0);
			continue;
		}
		if (row && row_figures(row)->has_twin && wanted->keys[i] == KEY_SYM)
			value = brief("%s (%s)",
			              fitted(value, width - MIN(width, strlen(start) + 3)), start);
		else
			value = fitted(value, width);
		for (const char *at = value; *at; at++)
			width += (uint8_t)*at >> 6 == 2; /* the rest of a character takes no room */
		print("  %-*s", i + 1 < wanted->key_count || layout->has_owners ? (int)width : 0,
		      value);
	}
	if (layout->has_owners) {
		print(text ? "  " : "");
		field_text("comm", row ? row_figures(row)->owner : "");
	}
	if (layout->has_twins && !text)
		field_text("start", start);
	fields_end(json ? "" : report->newline);
}

static void field_share(const char *key, uint64_t part, const struct series *series)
{
	field(key, brief(json ? "%.4f" : "%.2f", percent(part, series->taken.period)),
	      FIELD_PERCENT, 8);
}

/* An amount in a difference. Text has room for six digits, in a unit that suits the totals. */
static const char *diff_amount(const char *sign, uint64_t amount, struct series *const *pair)
{
	const char *unit = " kMGTP";
	uint64_t most = MAX(pair[0]->taken.period, pair[1]->taken.period);
	bool in_seconds = most >= 10 * SECOND;

	if (!json && !separator && is_time(*pair))
		return brief("%s%.*f %s", sign,
		             most >= MILLISECOND &&
		                     most < (in_seconds ? 1000 * SECOND : SECOND / 10),
		             (double)amount / (in_seconds            ? 1e9
		                               : most >= MILLISECOND ? 1e6
		                                                     : 1e3),
		             in_seconds            ? "s"
		             : most >= MILLISECOND ? "ms"
		                                   : "us");

	for (; !json && !separator && most >= 1000000; most /= 1000, unit++)
		amount = amount / 1000 + (amount % 1000 >= 500);
	return brief("%s%" PRIu64 "%.*s", sign, amount, *unit != ' ', unit);
}

static void figures_print(const struct row *row, struct series *const *series, size_t count)
{
	const struct weight *weights =
	        row ? row_figures(row)->weights : (const struct weight[COLUMNS]){ { 0 } };
	bool text = !json && !separator;

	fields.started = false;
	fields.heading = !row;
	if (separator)
		field_text("event", series[count - 1]->name);
	if (reporting.diff) {
		const char *sign = weights[1].total < weights[0].total ? "-" : text ? "+" : "";

		field("old", diff_amount("", weights[0].total, series), FIELD_NUMBER, 8);
		field("new", diff_amount("", weights[1].total, series), FIELD_NUMBER, 8);
		field("change", diff_amount(sign, row_change(weights), series), FIELD_NUMBER, 9);
		field_share(text ? "was" : "old_percent", weights[0].total, series[0]);
		field_share(text ? "is" : "percent", weights[1].total, series[1]);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		const struct weight *weight = &weights[series[i]->column % COLUMNS];

		if (reporting.children && text)
			field_share("total", weight->total, series[i]);
		field_share(!text       ? "percent"
		            : count > 1 ? brief("(%zu)", i + 1)
		                        : "self",
		            weight->period, series[i]);
		if (reporting.samples || !text)
			field("samples", decimal(weight->samples), FIELD_NUMBER, 9);
		if (!text)
			field_count("period", weight->period);
		if (reporting.children && !text)
			field_share("children", weight->total, series[i]);
	}
}

/* Prints the table of some neighbouring events: of one, unless it is text or a difference. */
static void table_print(const struct report *report, struct series *const *series, size_t count,
                        bool first)
{
	const struct profile *profile = &report->into.profile;
	pointers rows = (*series)->taken.samples || reporting.diff ? rows_of(report, series, count)
	                                                           : (pointers){ 0 };
	struct layout layout = { .has_twins = report->has_twins,
		                 .has_owners =
		                         (has_key(profile, KEY_PID) || has_key(profile, KEY_TID)) &&
		                         !has_key(profile, KEY_COMM) };

	if (json) {
		if (!first)
			print(",%s ", report->newline);
		print_accounts_json(series[count - 1]);
		if (reporting.diff)
			field_count("old_period", (*series)->taken.period);
		field_number("rows", "[");
		fields.started = false;
	} else if (!separator) {
		print(first ? "" : "\n");
		for (size_t i = 0; i < count && !reporting.diff && profile->model->series.count > 1;
		     i++)
			print_comment(count > 1 ? brief("(%zu) %s", i + 1, series[i]->name)
			                        : series[i]->name);
		if (reporting.diff)
			print_comment(brief("%s in all: from %s to %s, %+.1f%%", series[1]->name,
			                    amount_text(series[0], series[0]->taken.period),
			                    amount_text(series[1], series[1]->taken.period),
			                    series[0]->taken.period
			                            ? percent(series[1]->taken.period,
			                                      series[0]->taken.period) -
			                                      100
			                            : 0));
	}
	if (!json && (first || !separator)) {
		keys_measure(profile, rows,
		             reporting.diff ? 41
		                            : count * (8 + (reporting.children ? 8U : 0) +
		                                       (reporting.samples ? 9U : 0)),
		             layout.widths, layout.has_owners);
		if (!reporting.quiet) {
			figures_print(NULL, series, count);
			keys_print(report, NULL, &layout);
		}
	}
	if (!json && !separator)
		rows_find_twins(profile, rows, layout.widths);
	SORT(rows, by_weight); /* only now, as a walk in this order waits for memory */
	EACH (row, rows) {
		__builtin_prefetch(row[MIN(2, LAST(rows) - row)]);
		if (json)
			print(row == rows.items ? "%s  " : ",%s  ", report->newline);
		figures_print(*row, series, count);
		keys_print(report, *row, &layout);
	}
	if (json)
		print("]}");
}

/* The events of an older recording are paired with these by name. */
static void view_table(struct report *report, const struct series *first)
{
	const struct dataset *old = report->old;
	VECTOR(struct series *) shown = { 0 };
	size_t step = old                                       ? 2
	              : json || separator                       ? 1
	              : reporting.children || reporting.samples ? 2
	                                                        : COLUMNS;
	bool for_programs = json || separator;

	(void)first;
	EACH (item, report->data->model.series) {
		struct series *series = *item, *partner = NULL;

		if (!is_reported(&report->data->model.origin, series) ||
		    (!series->taken.samples && !for_programs && !old))
			continue;
		for (size_t i = 0; old && i < old->model.series.count && !partner; i++)
			if (old->model.series.items[i]->name == series->name &&
			    old->model.series.items[i]->column == UINT_MAX)
				partner = old->model.series.items[i];
		if (old && !partner) {
			dataset_note(report->data, RULE_NOT_COMPARED,
			             brief("%s is not in %s, so it is not compared", series->name,
			                   old->path));
			continue;
		}
		if (old) {
			partner->column = (unsigned)shown.count / 2 * COLUMNS;
			*PUSH(shown) = partner;
		}
		series->column = old ? partner->column + 1 : (unsigned)shown.count;
		*PUSH(shown) = series;
	}
	if (old && !shown.count)
		fail("%s and %s have no event in common", old->path, report->data->path);
	rows_build(report);
	report->has_twins =
	        for_programs && rows_find_twins(&report->into.profile, report->row_list, NULL);
	if (has_key(&report->into.profile, KEY_SRCLINE) && !report->data->model.origin.has_source)
		dataset_note(report->data, RULE_HINT, "source lines need " SOURCE_NEEDS);
	if (json) {
		field_number("events", "[");
		fields.started = false;
	} else if (!separator && report->data->path) {
		print_accounts(report);
	}
	for (size_t i = 0; i < shown.count; i += step)
		table_print(report, shown.items + i, MIN(step, shown.count - i), !i);
	if (json)
		print_findings_json(report);
	else if (separator)
		say_warnings(report->data);
	free(shown.items);
}

static int by_thread(const void *one, const void *other)
{
	const struct thread_total *a = *(void *const *)one, *b = *(void *const *)other;

	return a->series != b->series ? ORDER(a->series, b->series) : ORDER(a->tid, b->tid);
}

static void view_threads(struct report *report, const struct series *first)
{
	pointers totals = dict_entries(&report->data->thread_totals);

	(void)first;
	refuse_if(!totals.count, "the recording has no counts by thread; record with -s");
	print_accounts(report);
	SORT(totals, by_thread);
	print("\n%20s %8s  %-16s  event\n", "count", "tid", "comm");
	EACH (item, totals) {
		const struct thread_total *total = *item;

		print("%20" PRIu64 " %8d  %-16s  %s\n", total->count, (int)total->tid,
		      fitted(total->comm, 16),
		      fitted(report->data->model.series.items[total->series]->name, 30));
	}
	free(totals.items);
}

/* ==== 118. Stack views ==================================================
 * Call trees, folded stacks and the flame graph. */

static const char *node_name(const struct node *node)
{
	return node->parent               ? node_frame(node)->sym
	       : node_context(node)->comm ? node_context(node)->comm
	                                  : "";
}

/* So that two runs look alike. */
static int by_name(const void *one, const void *other)
{
	const struct node *a = *(struct node *const *)one, *b = *(struct node *const *)other;
	int order = strcmp(node_name(a), node_name(b));

	if (order || !a->parent)
		return order;
	return node_frame(a)->kind != node_frame(b)->kind
	               ? ORDER(node_frame(a)->kind, node_frame(b)->kind)
	               : ORDER(node_frame(a)->hidden, node_frame(b)->hidden);
}

static int by_total(const void *one, const void *other)
{
	const struct node *a = *(struct node *const *)one, *b = *(struct node *const *)other;

	return a->total != b->total ? ORDER(b->total, a->total) : by_name(one, other);
}

static void tree_sort(struct node *parent, int (*order)(const void *, const void *))
{
	VECTOR(struct node *) children = { 0 };
	struct node **link = &parent->child;

	for (struct node *node = parent->child; node; node = node->sibling)
		*PUSH(children) = node;
	SORT(children, order);
	EACH (node, children) {
		*link = *node;
		link = &(*node)->sibling;
	}
	*link = NULL;
	free(children.items);
	for (struct node *node = parent->child; node; node = node->sibling)
		tree_sort(node, order);
}

/* Links one event's nodes to their parents, and its roots to `top`. */
static void tree_build(const struct profile *profile, struct node *top, const struct series *series,
                       int (*order)(const void *, const void *))
{
	if (!(series->attr.sample_type & PMU__SAMPLE_CALLCHAIN))
		note("the recording has no call stacks; record with -g");
	EACH (node, profile->in_order)
		(*node)->child = NULL;
	for (size_t i = profile->in_order.count; i--;) {
		struct node *node = profile->in_order.items[i],
		            *parent = node->parent ? node->parent : top;

		if (!node->parent && node_context(node)->series != series)
			continue;
		node->total += node->period;
		node->total_samples += node->samples;
		node->waiting +=
		        node->parent && node_frame(node)->kind == IMAGE_WAIT ? node->period : 0;
		parent->waiting += node->waiting;
		parent->total += node->total;
		parent->total_samples += node->total_samples;
		node->sibling = parent->child;
		parent->child = node;
	}
	tree_sort(top, order);
}

/* A chain without branches stays at one indentation, so that deep stacks fit the screen. */
static void tree_print(const struct profile *profile, const struct node *parent, uint64_t whole,
                       size_t indent)
{
	bool branches = parent->child && parent->child->total < parent->total;

	for (const struct node *node = parent->child; node; node = node->sibling) {
		if (percent(node->total, whole) < reporting.percent_limit.value)
			break;
		size_t at = MIN(indent + (branches ? 2 : 0), screen_width() / 2);

		print("%7.2f%% %7s %*s%s\n", percent(node->total, whole),
		      reporting.samples ? decimal(node->total_samples)
		      : node->period && !profile->wanted.from_leaf
		              ? brief("%.2f%%", percent(node->period, whole))
		              : "",
		      (int)at, branches ? "- " : "",
		      fitted(node_name(node), screen_width() - 17 - at));
		tree_print(profile, node, whole, at);
	}
}

static void view_tree(struct report *report, const struct series *series)
{
	const struct profile *profile = &report->into.profile;
	bool from_leaf = profile->wanted.from_leaf;
	struct node top = { 0 };

	tree_build(profile, &top, series, by_total);
	print_accounts(report);
	if (!reporting.quiet)
		print("   total %7s %s\n",
		      reporting.samples ? "samples"
		      : from_leaf       ? ""
		                        : "self",
		      from_leaf ? "function, then its callers" : "caller, then what it calls");
	tree_print(profile, from_leaf && top.child ? top.child : &top, series->taken.period, 0);
}

typedef VECTOR(char) folded_line;

/* As perf report has them, each command is a row, and the figure leads the stack. */
static void folded_print(const struct node *parent, uint64_t whole, folded_line *line, bool as_perf)
{
	size_t length = line->count;

	for (const struct node *node = parent->child; node;
	     node = node->sibling, line->count = length) {
		const char *name = escape(node_name(node), FOR_FOLDED);
		uint64_t figure = (as_perf ? reporting.in_samples : reporting.samples)
		                          ? node->samples
		                          : node->period;

		if (as_perf && !node->parent) {
			print("\n%9.2f%%%*s  %s\n", percent(node->total, whole),
			      reporting.samples ? 14 : 0,
			      reporting.samples ? decimal(node->total_samples) : "", name);
			folded_print(node, whole, line, as_perf);
			continue;
		}
		APPEND(*line, name, strlen(name));
		bool shown = node->samples &&
		             percent(node->period, whole) >= reporting.percent_limit.value;
		if (shown && as_perf)
			print("%s %.*s\n",
			      reporting.in_samples || reporting.in_periods
			              ? decimal(figure)
			              : brief("%.2f%%", percent(figure, whole)),
			      (int)line->count, line->items);
		else if (shown)
			print("%.*s %" PRIu64 "\n", (int)line->count, line->items, figure);
		*PUSH(*line) = ';';
		folded_print(node, whole, line, as_perf);
	}
}

/* Numbers of samples stand for shares only if all weigh about the same. The line holds the variance of
 * their weights against the square of the mean. */
static void evenness_judge(struct dataset *data, const struct series *series)
{
	enum { SCALE = 1000 };
	const struct series_sums *taken = &series->taken;
	double spread = taken->squares * (double)taken->samples /
	                        ((double)taken->period * (double)taken->period + 1) -
	                1;
	struct ledger ledger = { .subject = series->name };

	ledger_add(&ledger, RULE_UNEVEN_SAMPLES, scaled_by(SCALE, MAX(spread, 0)), SCALE, NULL);
	ledger_judge(&ledger, &data->findings);
}

static void view_folded(struct report *report, const struct series *series)
{
	struct node top = { 0 };
	folded_line line = { 0 };

	if (reporting.as_perf ? reporting.in_samples : reporting.samples)
		evenness_judge(report->data, series);
	tree_build(&report->into.profile, &top, series, by_name);
	folded_print(&top, series->taken.period, &line, reporting.as_perf);
	free(line.items);
	say_warnings(report->data);
}

enum { FLAME_ROW = 17 };

/* Each frame is an svg element of its own, which clips its label; zooming only moves and sizes it. */
static const char flame_script[] =
        "const $=s=>document.querySelector(s),say=t=>$('#status').textContent=t,\n"
        "F=[...document.querySelectorAll('.f')].map(e=>({e,x:parseFloat(e.getAttribute('x')),"
        "w:parseFloat(e.getAttribute('width')),y:+e.getAttribute('y'),n:e.lastChild.textContent}));"
        "\n"
        "const zoom=z=>{const room=innerWidth;for(const f of F){const "
        "m=f.x+f.w/2,c=z.x+z.w/2,up=f.y>z.y;\n"
        "f.e.lastChild.style.display=f.w/z.w*room<26?'none':'';f.e.style.opacity=up?.5:'';\n"
        "f.e.style.display=(up?c>f.x&&c<f.x+f.w:m>z.x&&m<z.x+z.w)?'':'none';\n"
        "f.e.setAttribute('x',(up?0:(f.x-z.x)*100/z.w)+'%');"
        "f.e.setAttribute('width',(up?100:f.w*100/z.w)+'%')}};\n"
        "for(const f of "
        "F){f.e.onmouseover=()=>say(f.e.firstChild.textContent);f.e.onclick=()=>zoom(f)}\n"
        "zoom(F[0]);\n"
        "$('input').oninput=v=>{let q=v.target.value.toLowerCase(),end=0,sum=0;\n"
        "for(const f of F){const "
        "hit=!!q&&f.n.toLowerCase().includes(q);f.e.classList.toggle('hit',hit);\n"
        "if(hit&&f.x+f.w/2>end){sum+=f.w;end=f.x+f.w}}\n"
        "say(q?'matched: '+(sum*shown).toFixed(2)+'%':'')}\n"
        "]]></script></svg>\n";

static size_t flame_depth(const struct node *node, uint64_t least)
{
	size_t depth = 0;

	for (node = node->child; node; node = node->sibling) {
		size_t below = node->total >= least ? 1 + flame_depth(node, least) : 0;

		depth = MAX(depth, below);
	}
	return depth;
}

static void flame_print(const struct node *node, const struct node *top, uint64_t whole,
                        uint64_t least, uint64_t before, size_t y)
{
	const char *name = node == top ? "all" : node_name(node);
	uintptr_t kind = node->parent ? node_frame(node)->kind : IMAGE_NONE;
	unsigned shade = 0;

	for (const char *at = name; *at; at++)
		shade = (shade * 31 + (uint8_t)*at) % 997;
	name = escape(name, FOR_XML);
	print("<svg class=\"f\" x=\"%.5f%%\" y=\"%zu\" width=\"%.5f%%\" height=\"16\"><title>%s "
	      "(%s samples, %.2f%%)</title>"
	      "<rect fill=\"hsl(%u,%u%%,%u%%)\" width=\"100%%\" height=\"16\"/><text x=\"3\" "
	      "y=\"12\">%s</text></svg>\n",
	      percent(before, top->total), y, percent(node->total, top->total), name,
	      grouped(node->total_samples), percent(node->total, whole),
	      (node->waiting > node->total / 2 ? 250
	       : kind == IMAGE_KERNEL          ? 190
	       : kind == IMAGE_JIT             ? 95
	                                       : 15) +
	              shade % 30,
	      kind == IMAGE_NONE  ? 0
	      : kind == IMAGE_JIT ? 55
	                          : 80,
	      (node->waiting > node->total / 2 ? 76 : 64) + shade % 13, name);
	for (node = node->child; node; before += node->total, node = node->sibling)
		if (node->total >= least)
			flame_print(node, top, whole, least, before, y - FLAME_ROW);
}

static void view_flame(struct report *report, const struct series *series)
{
	const struct dataset *data = report->data;
	struct node *top = &(struct node){ 0 };

	tree_build(&report->into.profile, top, series, by_name);
	uint64_t least = scaled_by(top->total, MAX(reporting.percent_limit.value, 0) / 100);
	size_t y = 46, height = (flame_depth(top, least) + 1) * FLAME_ROW + 92;

	EACH (finding, data->findings)
		height += finding->severity == WARNING ? FLAME_ROW : 0;
	print("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%zu\" "
	      "font-family=\"sans-serif\" font-size=\"12\" "
	      "style=\"background:#fff\">\n<style>.f{cursor:pointer}.f rect{stroke:#fff}.f:hover "
	      "rect{stroke:#000}.hit rect{fill:#e6e}</style>\n"
	      "<text x=\"1%%\" y=\"22\" font-size=\"16\">%s</text>\n",
	      height,
	      escape(fitted(data->model.origin.command ? data->model.origin.command : data->path,
	                    90),
	             FOR_XML));
	print("<text x=\"1%%\" y=\"42\" fill=\"#555\">%s</text>\n",
	      escape(brief("%s; %s", series_extent(data, series), series_wholeness(series)),
	             FOR_XML));
	EACH (finding, data->findings)
		if (finding->severity == WARNING)
			print("<text x=\"1%%\" y=\"%zu\" fill=\"#c00\">warning: %s</text>\n",
			      (y += FLAME_ROW) - 4, escape(finding->text, FOR_XML));
	print("<foreignObject y=\"4\" width=\"99%%\" height=\"26\"><input "
	      "xmlns=\"http://www.w3.org/1999/xhtml\" placeholder=\"search\" "
	      "style=\"float:right\"/></foreignObject>\n<text id=\"status\" x=\"1%%\" "
	      "y=\"%zu\">Click to zoom; click all to return.</text>\n"
	      "<text x=\"99%%\" y=\"%zu\" text-anchor=\"end\"><tspan fill=\"#ea6\">&#9632;</tspan> "
	      "user <tspan fill=\"#6be\">&#9632;</tspan> kernel "
	      "<tspan fill=\"#8d7\">&#9632;</tspan> JIT%s</text>\n"
	      "<svg x=\"1%%\" width=\"98%%\">\n",
	      height - 8, y + 14,
	      top->waiting ? " <tspan fill=\"#b9f\">&#9632;</tspan> mostly waiting" : "");
	flame_print(top, top, series->taken.period, least, 0, height - 42);
	print("</svg><script><![CDATA[\nconst shown=%f;\n%s",
	      ratio(top->total, series->taken.period), flame_script);
	say_warnings(data);
}

/* ==== 119. pprof ========================================================
 * The profile as profile.proto. Its fields may come in any order, so each thing is written when it is
 * first met. The numbers beside the calls are those of the fields. */

typedef VECTOR(char) proto;

struct pprof {
	struct dict numbers;
	uint64_t counts[7]; /* of the things in each field */
	struct origin *origin;
};

enum { PPROF_MAPPING = 3, PPROF_LOCATION, PPROF_FUNCTION, PPROF_STRING };

static void proto_varint(proto *to, uint64_t value)
{
	do
		*PUSH(*to) = (char)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
	while (value >>= 7);
}

static void proto_number(proto *to, unsigned field, uint64_t value)
{
	proto_varint(to, field << 3);
	proto_varint(to, value);
}

static void proto_bytes(proto *to, unsigned field, const char *bytes, size_t size)
{
	proto_varint(to, field << 3 | 2);
	proto_varint(to, size);
	APPEND(*to, bytes, size);
}

static void proto_print(proto message)
{
	print_bytes(message.items, message.count);
	free(message.items);
}

/* Adds a message of numbers, which are in the fields from 1 on, to another. */
static proto proto_add(proto to, unsigned field, const uint64_t *values, unsigned count)
{
	proto inner = { 0 };

	for (unsigned i = 0; i < count; i++)
		proto_number(&inner, i + 1, values[i]);
	proto_bytes(&to, field, inner.items, inner.count);
	free(inner.items);
	return to;
}

static void pprof_print(unsigned field, proto message)
{
	proto outer = { 0 };

	proto_bytes(&outer, field, message.items, message.count);
	proto_print(outer);
	free(message.items);
}

/* Numbers a thing, from 1. Returns whether it is new. */
static bool pprof_meets(struct pprof *pprof, unsigned field, const void *one, const void *other,
                        uint64_t *number)
{
	uint64_t key[] = { field, (uintptr_t)one, (uintptr_t)other },
	         *entry = dict_get(&pprof->numbers, key, sizeof key, sizeof key + 8);
	bool is_new = !entry[3];

	*number = entry[3] = is_new ? ++pprof->counts[field] : entry[3];
	return is_new;
}

static uint64_t pprof_string(struct pprof *pprof, const char *text)
{
	proto message = { 0 };
	uint64_t number;

	text = intern(plain(text));
	if (pprof_meets(pprof, PPROF_STRING, text, NULL, &number)) {
		proto_bytes(&message, PPROF_STRING, text, strlen(text));
		proto_print(message);
	}
	return number - 1;
}

/* Addresses are those of the file's symbols, so its mapping starts at 0. */
static uint64_t pprof_location(struct pprof *pprof, const struct frame *frame)
{
	uint64_t number, mapping = 0, function;

	if (!pprof_meets(pprof, PPROF_LOCATION, frame, NULL, &number))
		return number;
	if (frame->image && pprof_meets(pprof, PPROF_MAPPING, frame->image, NULL, &mapping)) {
		uint64_t path = pprof_string(pprof, frame->image->path),
		         id = pprof_string(pprof, image_build_id(pprof->origin, frame->image));

		proto_print(proto_add((proto){ 0 }, PPROF_MAPPING,
		                      (uint64_t[]){ mapping, 0, INT64_MAX, 0, path, id, 1 }, 7));
	}
	if (pprof_meets(pprof, PPROF_FUNCTION, frame->sym, frame->dso, &function))
		proto_print(proto_add((proto){ 0 }, PPROF_FUNCTION,
		                      (uint64_t[]){ function, pprof_string(pprof, frame->sym) },
		                      2));
	proto location = proto_add((proto){ 0 }, 4, &function, 1);
	proto_number(&location, 1, number);
	proto_number(&location, 2, mapping);
	proto_number(&location, 3, frame->address);
	pprof_print(PPROF_LOCATION, location);
	return number;
}

static void pprof_sample(struct pprof *pprof, const struct model *model, const struct node *leaf)
{
	const struct context *context = node_context(leaf);
	proto sample = { 0 };

	for (const struct node *node = leaf; node->parent; node = node->parent)
		proto_number(&sample, 1, pprof_location(pprof, node_frame(node)));
	EACH (series, model->series)
		if (is_reported(&model->origin, *series))
			proto_number(&sample, 2, *series == context->series ? leaf->period : 0);
	for (const char *key = "comm\0pid\0tid\0"; *key; key = after(key)) {
		uint64_t name = pprof_string(pprof, key);

		sample = proto_add(
		        sample, 3,
		        (uint64_t[]){ name,
		                      pprof_string(pprof,
		                                   *key == 'c'
		                                           ? context->comm
		                                           : decimal(*key == 'p' ? context->pid
		                                                                 : context->tid)) },
		        2);
	}
	pprof_print(2, sample);
}

static void view_pprof(struct report *report, const struct series *first)
{
	struct model *model = &report->data->model;
	struct pprof pprof = { .origin = &model->origin };
	proto rest = { 0 };

	refuse_if(isatty(output.fd), "--pprof is not for a terminal; name a file with -o");
	pprof_string(&pprof, "");
	EACH (series, model->series) {
		if (!is_reported(&model->origin, *series))
			continue;
		uint64_t name = pprof_string(&pprof, (*series)->name);

		rest = proto_add(
		        rest, 1,
		        (uint64_t[]){ name, pprof_string(&pprof, is_time(*series) ? "nanoseconds"
		                                                                  : "count") },
		        2);
	}
	EACH (node, report->into.profile.in_order)
		if ((*node)->samples)
			pprof_sample(&pprof, model, *node);
	proto_number(&rest, 10,
	             model->origin.measured
	                     ? model->origin.measured
	                     : model->origin.last_time -
	                               MIN(model->origin.last_time, model->origin.first_time));
	EACH (finding, report->data->findings)
		proto_number(&rest, 13,
		             pprof_string(&pprof,
		                          brief("%s: %s",
		                                finding->severity == WARNING ? "warning" : "note",
		                                finding->text)));
	proto_number(&rest, 14, pprof_string(&pprof, first->name));
	proto_print(rest);
	say_warnings(report->data);
}

/* ==== 120. Tracepoint fields ============================================
 * A sample's raw data as name=value, by lines such as "field:char comm[16]; offset:8; size:16; signed:0;". */

static uint64_t format_number(const char *line, const char *key)
{
	const char *at = find_text(line, key);

	return at ? number_or(at + strlen(key), 0) : 0;
}

/* Arrays of char are strings. Any other is a list, of bytes unless its length is given. */
static void field_print(const char *line, struct pmu__cursor raw)
{
	const char *end = strchrnul(line, ';'),
	           *bracket = end > line && end[-1] == ']'
	                              ? memrchr(line, '[', (size_t)(end - line))
	                              : NULL,
	           *name = bracket ? bracket : end;
	uint64_t offset = format_number(end, "offset:"), size = format_number(end, "size:"),
	         count = bracket ? number_or(bracket + 1, 0) : 1;
	bool dynamic = pmu__word_index("__data_loc* __rel_loc*", line) >= 0;
	int length = 0;

	for (; name > line && name[-1] != ' ' && name[-1] != '*'; name--)
		length++;
	if (pmu__starts(name, "common_"))
		return;
	if (dynamic) {
		uint64_t place = elf_peek(&raw, offset, 4);

		offset = (place & 0xffff) + (line[2] == 'r' ? offset + size : 0);
		count = size = place >> 16;
	}
	struct pmu__cursor value = pmu__slice(
	        raw, offset,
	        bracket && !size ? pmu__left(&raw) - MIN(offset, pmu__left(&raw)) : size);
	uint64_t step = count && size % count == 0 ? size / count : 1;
	bool is_list = dynamic || bracket || (step != 1 && step != 2 && step != 4 && step != 8),
	     is_pointer = memchr(line, '*', (size_t)(end - line));

	step = step == 2 || step == 4 || step == 8 ? step : 1;
	print("%s=", plain(brief("%.*s", length, name)));
	if (value.failed)
		print("?");
	else if ((dynamic || bracket) && step == 1 &&
	         pmu__word_index("char* const?char* *_loc?char*", line) >= 0)
		print("%s", plain(brief("%.*s", (int)pmu__left(&value),
		                        value.at ? (const char *)value.at : "")));
	else
		for (const char *before = is_list ? "{" : ""; pmu__left(&value) >= step;
		     before = ",") {
			bool is_signed = format_number(end, "signed:") && !is_pointer;
			uint64_t number = cfi_fixed(&value, (unsigned)step, is_signed);

			print(is_pointer  ? "%s0x%" PRIx64 "%s"
			      : is_signed ? "%s%" PRId64 "%s"
			                  : "%s%" PRIu64 "%s",
			      before, number, is_list && pmu__left(&value) < step ? "}" : "");
		}
	print(" ");
}

static __attribute__((noinline)) void fields_print(const char *format, struct pmu__cursor raw)
{
	char line[256];

	for (int count = 0; count < 256 && (format = find_text(format, "\tfield:")); count++) {
		format = pmu__word(line, sizeof line, format + strlen("\tfield:"), "\n");
		field_print(line, raw);
	}
}

/* ==== 121. Each sample ==================================================
 * --script is a sink of its own, which prints as it goes. */

#define SCRIPT_FIELDS "comm pid tid cpu time period event trace addr ip sym symoff dso"
enum script_field {
	SCRIPT_COMM,
	SCRIPT_PID,
	SCRIPT_TID,
	SCRIPT_CPU,
	SCRIPT_TIME,
	SCRIPT_PERIOD,
	SCRIPT_EVENT,
	SCRIPT_TRACE,
	SCRIPT_ADDR,
	SCRIPT_IP,
	SCRIPT_SYM,
	SCRIPT_SYMOFF,
	SCRIPT_DSO
};

PMU__INLINE bool script_has(enum script_field which)
{
	return reporting.field_set >> which & 1;
}

/* A list replaces the usual fields; +NAME and -NAME change them. */
static void script_choose_fields(void)
{
	reporting.field_set = ~(1U << SCRIPT_PID | 1U << SCRIPT_ADDR);
	EACH (text, reporting.fields) {
		const char *list = *text + strspn(*text, " ");

		reporting.field_set = *list == '+' || *list == '-' ? reporting.field_set : 0;
		for (const char *name; (name = next_item(&list));) {
			int which = pmu__word_index(SCRIPT_FIELDS,
			                            name + (*name == '+' || *name == '-'));

			if (which < 0)
				fail("-F takes " SCRIPT_FIELDS "; not '%s'", name);
			reporting.field_set = (reporting.field_set & ~(1U << which)) |
			                      (unsigned)(*name != '-') << which;
		}
	}
}

/* A line takes less time to copy in strides than memcpy takes to start. So each text is followed by a
 * stride that may be read. */
enum { SCRIPT_STRIDE = 32 };
static const char script_newline[SCRIPT_STRIDE] = "\n";

static char *script_padded(char *text)
{
	return reallocate(text, strlen(text) + SCRIPT_STRIDE, 1);
}

PMU__INLINE void script_print(const char *text, size_t length)
{
	size_t used = output.used, at = 0;

	if (RARELY(used + length + SCRIPT_STRIDE > sizeof output_buffer)) {
		flush();
		print_bytes(text, length);
		return;
	}
	do
		__builtin_memcpy(output_buffer + used + at, text + at, SCRIPT_STRIDE);
	while ((at += SCRIPT_STRIDE) < length);
	output.used = used + length;
}

/* An inlined function has a line of its own in a chain, marked as perf marks it. */
static __attribute__((noinline)) void script_describe(struct model *model, struct place *place,
                                                      struct process *process, bool is_return,
                                                      bool in_chain)
{
	const struct range *function = place_function(model, place, process);
	struct name *name = function ? function->value : NULL;
	uint64_t offset = place->offset + is_return;

	free(place->text);
	place->text = NULL;
	do {
		char *before = place->text;

		const char *file = name && name->outer && in_chain      ? "inlined"
		                   : place->image->kind == IMAGE_KERNEL ? place->image->name
		                                                        : place->image->path;

		place->text =
		        text_of("%s%c%16" PRIx64 "%s%s%s%s%s%s\n", before ? before : "",
		                in_chain ? '\t' : ' ', in_chain ? offset : place->ip + is_return,
		                script_has(SCRIPT_SYM) ? " " : "",
		                !script_has(SCRIPT_SYM) ? ""
		                : name                  ? plain(name_shown(name, place->image))
		                                        : "[unknown]",
		                name && script_has(SCRIPT_SYM) && script_has(SCRIPT_SYMOFF)
		                        ? brief("+0x%" PRIx64, offset - function->base)
		                        : "",
		                script_has(SCRIPT_DSO) ? " (" : "",
		                script_has(SCRIPT_DSO) ? plain(file) : "",
		                script_has(SCRIPT_DSO) ? ")" : "");
		free(before);
	} while (name && in_chain && (name = name->outer));
	place->text = script_padded(place->text);
	place->length = (uint32_t)strlen(place->text);
}

/* The text of an address is kept with its place, since making it would be most of the time. */
PMU__INLINE void script_place(struct model *model, struct process *process, uint64_t address,
                              enum mode mode, bool is_return, bool in_chain)
{
	struct place *place = locate(model, process, address, mode);
	uint8_t form = (uint8_t)(1 + is_return + 2 * in_chain);

	if (RARELY(place->form != form)) {
		script_describe(model, place, process, is_return, in_chain);
		place->form = form;
	}
	script_print(place->text, place->length);
}

/* Writes backwards from `at`, as format_digits does, but without dividing by a variable. */
HOT __attribute__((noinline)) static char *script_number(char *at, uint64_t value, int width,
                                                         char fill)
{
	const char *first = at - width;

	do
		*--at = (char)('0' + value % 10);
	while (value /= 10);
	while (at > first)
		*--at = fill;
	return at;
}

static __attribute__((noinline)) void script_label(struct report *report, struct label *label,
                                                   const struct series *series, struct task *task,
                                                   bool has_chain)
{
	const struct model *model = &report->data->model;
	const char *before = script_has(SCRIPT_COMM)
	                             ? brief("%*s ", has_chain ? 0 : 16, plain(task_comm(task)))
	                             : "";

	if (script_has(SCRIPT_PID) || script_has(SCRIPT_TID))
		before = brief(
		        script_has(SCRIPT_PID) && script_has(SCRIPT_TID) ? "%s%5d/%-5d " : "%s%5d ",
		        before, (int)(script_has(SCRIPT_PID) ? task->process->pid : task->tid),
		        (int)task->tid);
	for (; report->names_measured < model->series.count; report->names_measured++)
		report->name_width = MAX(report->name_width,
		                         strlen(model->series.items[report->names_measured]->name));
	free(label->text);
	*label = (struct label){ series,
		                 series->name,
		                 task->comm,
		                 task->tid,
		                 task->process->pid,
		                 report->names_measured,
		                 strlen(before),
		                 0,
		                 text_of(script_has(SCRIPT_EVENT) ? "%s%*s: " : "%s", before,
		                         (int)report->name_width, plain(series->name)) };
	label->text = script_padded(label->text);
	label->length = strlen(label->text);
}

/* Prints "COMM TID [CPU] TIME: PERIOD EVENT: ". Only the numbers are made anew for each sample. */
PMU__INLINE void script_heading(struct report *report, const struct sighting *seen, bool has_chain)
{
	const struct series *series = seen->series;
	const struct pmu__sample *sample = seen->sample;
	struct label *label = &report->labels[(sample->tid + 7 * series->index) % RECENT_TASKS];
	char numbers[80 + SCRIPT_STRIDE], *end = numbers + 80, *at = end;

	if (label->series != series || label->name != series->name ||
	    label->comm != seen->task->comm || label->tid != sample->tid ||
	    label->pid != sample->pid || label->events != report->data->model.series.count)
		script_label(report, label, series, seen->task, has_chain);
	if (script_has(SCRIPT_PERIOD)) {
		*--at = ' ';
		at = script_number(at, sample->period, 10, ' ');
	}
	if (series->attr.sample_type & PMU__SAMPLE_TIME && script_has(SCRIPT_TIME)) {
		__builtin_memcpy(at -= 2, ": ", 2);
		at = script_number(at, sample->time % SECOND / 1000, 6, '0');
		*--at = '.';
		at = script_number(at, sample->time / SECOND, 5, ' ');
	}
	if (series->attr.sample_type & PMU__SAMPLE_CPU && script_has(SCRIPT_CPU)) {
		__builtin_memcpy(at -= 2, "] ", 2);
		at = script_number(at, sample->cpu, 3, '0');
		*--at = '[';
	}
	script_print(label->text, label->before);
	script_print(at, (size_t)(end - at));
	script_print(label->text + label->before, label->length - label->before);
	if (series->format && series->attr.sample_type & PMU__SAMPLE_RAW &&
	    script_has(SCRIPT_TRACE))
		fields_print(series->format, sample->raw);
	if (script_has(SCRIPT_ADDR))
		print("%16" PRIx64, sample->address);
	if (has_chain || !script_has(SCRIPT_IP))
		script_print(script_newline, 1);
}

HOT static void script_sample(struct sink *sink, const struct sighting *seen)
{
	struct report *report = (struct report *)sink;
	const struct pmu__sample *sample = seen->sample;
	const struct chain *chain = seen->chain;
	struct process *process = seen->task->process;
	struct model *model = sink->model;
	struct step step = { .mode = seen->mode, .exact_next = true };
	bool has_chain = seen->series->attr.sample_type & PMU__SAMPLE_CALLCHAIN &&
	                 script_has(SCRIPT_IP) && !reporting.inverted;

	if (!profile_admit(&report->into.profile, seen))
		return;
	if (reporting.header)
		print_header(report->data);
	reporting.header = false;
	if (script_has(SCRIPT_ADDR))
		refuse_if(!(seen->series->attr.sample_type & PMU__SAMPLE_ADDR),
		          "the recording has no data addresses; record with -d");
	script_heading(report, seen, has_chain);
	if (!has_chain && script_has(SCRIPT_IP))
		script_place(model, process, sample->ip, seen->mode, false, false);
	/* perf shows the call itself where it has unwound the stack, and else the return address. */
	for (bool unwound = sample->abi; has_chain && chain_step(chain, &step);)
		script_place(model, process, step.address - step.is_return, step.mode,
		             step.is_return && !(unwound && step.mode == MODE_USER), true);
	if (has_chain && chain->end != STACK_COMPLETE)
		print("\t%16d [truncated] ([unknown])\n", 0);
	if (has_chain)
		script_print(script_newline, 1);
}

static void view_script(struct report *report, const struct series *first)
{
	(void)first;
	say_warnings(report->data);
}

/* ==== 122. Time on the wall =============================================
 * Stands between a recording and a view. --wall makes one event of the first clock and the time off the
 * CPU, and --time cuts each wait to its window. */

static void wall_join(struct report *report)
{
	EACH (series, report->data->model.series) {
		struct series **which =
		        is_clock_attr(&(*series)->attr) ? &report->on_cpu : &report->off_cpu;

		if (!*which && is_time(*series))
			*which = *series;
	}
	if (!report->on_cpu && report->off_cpu)
		fail("%s: --wall needs its CPU samples in time; record with -e cpu-clock",
		     report->data->path);
	if (!report->on_cpu || (!report->off_cpu && !report->on_cpu->is_wait))
		fail("%s: it does not tell where threads waited; record with --off-cpu or --wall",
		     report->data->path);
	report->on_cpu->name = intern("wall-clock");
}

/* A wait's sample comes at its end. False if none of it lies in the window. */
static bool wait_clip(const struct profile *profile, struct pmu__sample *sample)
{
	const struct profile_wanted *wanted = &profile->wanted;
	uint64_t base = wanted->from_start ? profile->model->origin.first_time : 0;
	uint64_t from = MAX(base + wanted->from, sample->time - MIN(sample->time, sample->period));

	sample->time = MIN(sample->time, base + MIN(wanted->until, ~base));
	sample->period = sample->time - from;
	return sample->time > from;
}

static void wall_sample(struct sink *sink, const struct sighting *seen)
{
	struct report *report = (struct report *)sink;
	struct pmu__sample sample = *seen->sample;
	struct sighting passed = *seen;

	passed.sample = &sample;
	if (reporting.time && seen->series->is_wait && !wait_clip(&report->into.profile, &sample))
		return;
	if (reporting.wall) {
		if (!report->on_cpu)
			wall_join(report);
		if (seen->series != report->on_cpu && seen->series != report->off_cpu)
			return;
		passed.series = report->on_cpu;
	}
	report->sample(sink, &passed);
}

/* Leaves the dataset with the one event, and with the accounts of both. */
static void wall_close(struct report *report)
{
	if (!report->on_cpu)
		wall_join(report);
	struct series *on = report->on_cpu;
	const struct series *off = report->off_cpu;

	*report->data->model.series.items = on;
	report->data->model.series.count = 1;
	report->on_cpu = report->off_cpu = NULL;
	if (!off)
		return;
	on->is_wait = true;
	on->attr.sample_period = 1; /* no wait was left to chance */
	on->lost += off->lost;
	on->is_complete = on->is_complete && off->is_complete;
	on->accounts.counted += off->accounts.counted;
	for (enum share share = 0; share < SHARES; share++)
		on->accounts.shares[share] += off->accounts.shares[share];
}

/* ==== 123. report =======================================================
 * Chooses the view, and plays the recording into it. */

static const struct option report_options[] = {
	OPTION('i', "input", "FILE", "perf.data by default; - is standard input", reporting.input),
	OPTION('o', "output", "FILE", "write there, not to standard output", output_path),
	LIST_OPTION('s', "sort", "KEYS", "of " KEY_NAMES, reporting.sort),
	OPTION('n', "show-nr-samples", "", "show numbers of samples", reporting.samples),
	OPTION(0, "children", "", "add each row's share with all that it calls",
	       reporting.children),
	OPTION(0, "no-children", "", "only each row's own share, as by default",
	       reporting.no_children),
	OPTION(0, "percent-limit", "PERCENT", "leave out what is smaller", reporting.percent_limit),
	OPTION('g', "call-graph", "[HOW]", "a call tree, from caller or callee; or as in perf",
	       reporting.tree),
	OPTION('G', "inverted", "", "as -g; with --script, no stacks", reporting.inverted),
	OPTION(0, "hide-call-graph", "", "", reporting.inverted),
	OPTION(0, "folded", "", "one line a stack, for flame graph tools", ignored),
	OPTION_WITH(FLAME, 0, "flame", "", "a flame graph, as SVG", ignored),
	OPTION_WITH(PPROF, 0, "pprof", "", "profile.proto, for go tool pprof", ignored),
	OPTION(0, "script", "", "each sample, as perf script prints it", ignored),
	OPTION('F', "fields", "FIELDS", "its fields, as in comm,ip,sym or +pid", reporting.fields),
	OPTION_WITH(BINUTILS, 0, "annotate", "SYMBOL", "a function's samples by instruction",
	            reporting.annotate),
	OPTION(0, "wall", "", "CPU time and waiting as one profile", reporting.wall),
	OPTION(0, "diff", "OLD", "the change from that recording", reporting.diff),
	OPTION('T', "threads", "", "each thread's count, from record -s", ignored),
	OPTION('x', "field-separator", "SEP", "the table as CSV", separator),
	OPTION('t', "field-separator", "SEP", "", separator),
	OPTION('j', "json", "", "the accounts and the table as JSON", json),
	OPTION('v', "verbose", "", "the full accounts", verbose),
	OPTION('q', "quiet", "", "no headings; warnings go to standard error", reporting.quiet),
	OPTION(0, "header", "", "say where and how it was recorded", reporting.header),
	OPTION(0, "header-only", "", "say only that", ignored),
	OPTION('e', "event", "NAME", "only this event", reporting.wanted.event),
	LIST_OPTION('c', "comms", "NAMES", "only these commands", reporting.wanted.comms),
	LIST_OPTION('d', "dsos", "NAMES", "only these files", reporting.wanted.dsos),
	LIST_OPTION('S', "symbols", "NAMES", "only these functions", reporting.wanted.symbols),
	LIST_OPTION(0, "pid", "PIDS", "only these processes", reporting.wanted.pids),
	LIST_OPTION(0, "tid", "TIDS", "only these threads", reporting.wanted.tids),
	LIST_OPTION('C', "cpu", "CPUS", "only these CPUs", reporting.wanted.cpus),
	OPTION(0, "time", "START,STOP", "as --script has them; or as in +2,+4 or 10%-20%",
	       reporting.time),
	OPTION(0, "symfs", "DIRECTORY", "look for files under it; also --root", symfs),
	OPTION(0, "root", "DIRECTORY", "", symfs),
	OPTION(0, "kallsyms", "FILE", "the recorded kernel's symbols", kallsyms_path),
	OPTION('k', "vmlinux", "FILE", "the recorded kernel itself", vmlinux),
	OPTION_WITH(BINUTILS, 0, "inline", "", "show inlined functions, through addr2line",
	            reporting.inlines),
	OPTION(0, "no-demangle", "", "leave C++ and Rust names as they are", no_demangle),
	OPTION(0, "strict", "", "exit with 124 unless the recording is whole", outcome.strict),
	OPTION(0, "stdio", "", "", ignored),
	OPTION('f', "force", "", "", ignored),
	OPTION(0, "no-inline", "", "", ignored),
	{ 0 },
};

static void view_header(struct report *report, const struct series *first)
{
	(void)first;
	print_header(report->data);
}

#define NOT_A_TABLE "json field-separator sort"
#define NO_SHARES "children no-children show-nr-samples percent-limit"

static const struct view {
	const char *flag, *value;      /* that asks for it; the value may be NULL */
	const char *keys;              /* unless --sort gives others */
	const char *refuses, *ignores; /* long flags */
	/* Takes the first event that has samples. */
	void (*print)(struct report *report, const struct series *first);
	void (*sample)(struct sink *sink, const struct sighting *seen); /* NULL for the profile */
	float least; /* the default --percent-limit */
	uint8_t grain;
	bool stacks, one_event;
} views[] = {
	{ "", NULL, "comm,dso,sym", "", "", view_table, .grain = GRAIN_FUNCTION },
	{ "diff", NULL, "dso,sym", "", "show-nr-samples", view_table, .grain = GRAIN_NAME_IN_FILE },
	{ "call-graph", "caller", "comm", NOT_A_TABLE, "children no-children", view_tree,
	  .least = 0.5F, .grain = GRAIN_NAME, .stacks = true, .one_event = true },
	{ "call-graph", "callee", "sym", NOT_A_TABLE, "children no-children", view_tree,
	  .least = 0.5F, .grain = GRAIN_NAME, .stacks = true, .one_event = true },
	{ "folded", NULL, "comm", NOT_A_TABLE " header", "children no-children", view_folded,
	  .grain = GRAIN_NAME, .stacks = true, .one_event = true },
	{ "call-graph", "folded", "comm", NOT_A_TABLE " header", "children", view_folded,
	  .least = 0.5F, .grain = GRAIN_NAME, .stacks = true, .one_event = true },
	{ "pprof", NULL, "comm,pid,tid,addr", NOT_A_TABLE " header", NO_SHARES,
	  PMU_WITH_PPROF ? view_pprof : NULL, .grain = GRAIN_FUNCTION, .stacks = true },
	{ "flame", NULL, "comm", NOT_A_TABLE " header", "children no-children show-nr-samples",
	  PMU_WITH_FLAME ? view_flame : NULL, .least = 0.01F, .grain = GRAIN_NAME, .stacks = true,
	  .one_event = true },
	{ "script", NULL, "comm", NOT_A_TABLE, NO_SHARES, view_script, script_sample,
	  .grain = GRAIN_NAME, .stacks = true },
	{ "annotate", NULL, "addr", NOT_A_TABLE, NO_SHARES " inline symbols",
	  PMU_WITH_BINUTILS ? view_annotate : NULL, .grain = GRAIN_FUNCTION, .one_event = true },
	{ "threads", NULL, "comm", NOT_A_TABLE " wall",
	  NO_SHARES " comms dsos symbols pid tid cpu time event no-demangle inline", view_threads,
	  .grain = GRAIN_NAME },
	{ "header-only", NULL, "comm", NOT_A_TABLE " quiet",
	  NO_SHARES " comms dsos symbols pid tid cpu time event no-demangle symfs root kallsyms "
	            "vmlinux inline",
	  view_header, .grain = GRAIN_NAME },
};

/* Reads perf's TYPE,THRESHOLD,ORDER,KEY,VALUE, and returns the view's own word. */
static const char *report_choose_tree(const char *list)
{
	enum { NONE, CALLER, CALLEE, FOLDED, COUNTS, PERIODS };
	bool given[PERIODS + 4] = { 0 }, has_limit = false;

	for (const char *word; (word = next_item(&list));) {
		int which = pmu__word_index(
		        "none caller callee folded count period graph function percent", word);
		const char *number = word;

		if (which >= 0)
			given[which] = true;
		else if (has_limit ||
		         !(has_limit = pmu__decimal(&number, &reporting.percent_limit.value)) ||
		         *number)
			fail("-g takes graph, folded or none; a least percentage; caller or "
			     "callee; and percent, count or period; not '%s'",
			     word);
	}
	refuse_if(given[PERIODS] && !given[FOLDED], "-g period needs -g folded");
	reporting.as_perf = given[FOLDED] && !given[NONE];
	reporting.in_samples = given[COUNTS];
	reporting.in_periods = given[PERIODS];
	reporting.samples |= given[COUNTS] && !given[FOLDED];
	/* perf's own layout has perf's own default. */
	given[CALLEE] |=
	        given[FOLDED] && reporting.no_children && !given[CALLER] && !reporting.inverted;
	reporting.wanted.from_leaf = given[CALLEE] && !given[NONE];
	return given[NONE]     ? "none"
	       : given[FOLDED] ? "folded"
	       : given[CALLEE] ? "callee"
	                       : "caller";
}

static const struct view *report_choose_view(void)
{
	const char *order = report_choose_tree(reporting.tree ? reporting.tree : "");
	const struct view *chosen = views;

	EACH_OF (view, views) {
		EACH (flag, options_given) {
			if (!equal(*flag, view->flag) ||
			    (view->value && !pmu__match(view->value, order)))
				continue;
			if (chosen != views && chosen != view)
				fail("choose one of the views --%s and --%s", chosen->flag,
				     view->flag);
			chosen = view;
		}
	}
	if (reporting.inverted && chosen == views && !reporting.tree) {
		*PUSH(options_given) = "call-graph";
		return report_choose_view();
	}
	refuse_if(reporting.fields.count && !chosen->sample,
	          "-F is for --script; the table's columns follow -s");
	if (reporting.inverted && !chosen->sample && (!chosen->value || reporting.wanted.from_leaf))
		note("--inverted has no effect with --%s", chosen->flag);
	if (reporting.as_perf && reporting.sort &&
	    pmu__match("comm", reporting.sort)) /* as it is sorted anyway */
		EACH (flag, options_given)
			*flag = equal(*flag, "sort") ? "stdio" : *flag;
	verbose |= reporting.header;
	refuse_if(reporting.wall && reporting.wanted.event, "choose one of --wall and -e");
	refuse_if(json && separator, "choose one of -x and --json");
	refuse_if(reporting.header && (json || separator), "--header is for text");
	fields_choose();
	EACH (flag, options_given) {
		if (pmu__word_index(chosen->refuses, *flag) >= 0)
			fail("--%s is for %s, not for --%s", *flag,
			     equal(*flag, "header") ? "text" : "the table and --diff",
			     chosen->flag);
		if (pmu__word_index(chosen->ignores, *flag) >= 0)
			note("--%s has no effect with --%s", *flag, chosen->flag);
	}
	return chosen;
}

static void report_choose_shape(const struct view *view)
{
	struct profile_wanted *wanted = &reporting.wanted;

	reporting.children =
	        reporting.children && !reporting.no_children && view->print == view_table;
	if (reporting.percent_limit.value < 0)
		reporting.percent_limit.value = view->least;
	wanted->grain = view->grain;
	wanted->stacks = view->stacks || reporting.children;

	wanted->hidden_leaves = reporting.children;
	for (const char *list = reporting.sort ? reporting.sort : view->keys, *name;
	     (name = next_item(&list));) {
		enum key key = 0;

		while (key < KEYS &&
		       !pmu__match(sort_keys[key].name, pmu__match("symbol", name) ? "sym" : name))
			key++;
		if (key == KEY_SRCLINE)
			NEED(BINUTILS, "srcline");
		if (key == KEYS && *name)
			fail("--sort takes " KEY_NAMES "; not '%s'", name);
		if (key < KEYS && !(wanted->key_set >> key & 1))
			wanted->keys[wanted->key_count++] = key;
		wanted->key_set |= key < KEYS ? 1U << key : 0;
	}
	refuse_if(!wanted->key_count, "--sort needs a key");
}

/* How the ends of --time are written. Both must be of one kind. */
enum time_kind { TIME_UNSET, TIME_ABSOLUTE, TIME_FROM_START, TIME_PERCENT };

/* One end of --time. A percentage comes out as that many seconds would. */
static uint64_t time_option(const char *text, uint64_t otherwise, enum time_kind *kind)
{
	enum time_kind own = *text == '+' ? TIME_FROM_START : TIME_ABSOLUTE;
	size_t length = strcspn(text, "%");
	uint64_t time;

	if (!*text)
		return otherwise;
	if (text[length])
		own = TIME_PERCENT;
	if ((*kind && *kind != own) || (text[length] && text[length + 1]) ||
	    !parse_time(brief("%.*s", (int)length - (*text == '+'), text + (*text == '+')), SECOND,
	                &time))
		fail("--time takes START,STOP in seconds, as in 12.5,13; +2.5,+4 from the start; "
		     "or 10%%-20%%; not '%s'",
		     reporting.time);
	*kind = own;
	return time;
}

static void report_choose_time(struct profile_wanted *wanted, const char *text)
{
	enum time_kind kind = TIME_UNSET;
	char start[64], stop[64];
	const char *rest = pmu__word(start, sizeof start, text, strchr(text, '%') ? "-" : ",");

	rest = pmu__word(stop, sizeof stop, rest, ",");
	wanted->from = time_option(start, 0, &kind);
	wanted->until = time_option(stop, UINT64_MAX, &kind);
	refuse_if(kind == TIME_PERCENT && !*stop,
	          "--time takes percentages as a range, as in 0%-10%");
	refuse_if(*rest || wanted->from > wanted->until,
	          "--time takes one START,STOP, the earlier first");
	wanted->from_start = kind == TIME_FROM_START || kind == TIME_PERCENT;
	reporting.in_percent = kind == TIME_PERCENT;
}

static void report_choose_filters(void)
{
	report_choose_time(&reporting.wanted, reporting.time ? reporting.time : "");
	reporting.wanted.pids =
	        reporting.wanted.pids ? number_list(reporting.wanted.pids, "--pid") : NULL;
	reporting.wanted.tids =
	        reporting.wanted.tids ? number_list(reporting.wanted.tids, "--tid") : NULL;
	reporting.wanted.cpus =
	        reporting.wanted.cpus ? number_list(reporting.wanted.cpus, "--cpu") : NULL;
	if (reporting.annotate && *reporting.annotate)
		reporting.wanted.symbols = reporting.annotate;
	for (const char *list = reporting.wanted.symbols, *name; list && (name = next_item(&list));)
		if (!pmu__match("*@plt", name) && !equal(name, name_bare(name)))
			reporting.wanted.symbols =
			        text_of("%s,%s", reporting.wanted.symbols, name_bare(name));
	refuse_if(vmlinux && kallsyms_path, "choose one of --kallsyms and --vmlinux");
	if (vmlinux && access(vmlinux, R_OK) != 0)
		fail_to("read", vmlinux);
	if (symfs && access(brief("%s/", symfs), F_OK) != 0)
		fail_to("open", symfs);
	if (kallsyms_path && access(kallsyms_path, R_OK) != 0)
		fail_to("read", kallsyms_path);
}

static void ignore_sample(struct sink *sink, const struct sighting *seen)
{
	(void)sink;
	(void)seen;
}

/* Percentages of a recording's time take a first pass, to learn its length. */
static void report_measure(struct profile_wanted *wanted, const char *path)
{
	struct recording *recording = allocate(sizeof *recording);
	const struct origin *origin = &recording->data.model.origin;
	struct sink sink = { .sample = ignore_sample };
	struct stat status;

	refuse_if(equal(path, "-") || (stat(path, &status) == 0 && S_ISFIFO(status.st_mode)),
	          "--time with percentages needs a file, and not a stream");
	recording->sink = &sink;
	play(recording, path);
	recording->sink = NULL;
	double length = (double)(origin->last_time - MIN(origin->last_time, origin->first_time)) /
	                (100 * 1e9);

	wanted->from = scaled_by(reporting.wanted.from, length);
	wanted->until = reporting.wanted.until >= 100 * SECOND
	                        ? UINT64_MAX
	                        : scaled_by(reporting.wanted.until, length);
}

/* Plays a recording, and returns the first event that has samples. */
static struct series *report_read(struct report *report, const char *path)
{
	struct series *chosen = NULL;

	if (reporting.in_percent)
		report_measure(&report->into.profile.wanted, path);
	report->old = report->data;
	struct recording *recording = allocate(sizeof *recording);
	struct dataset *data = report->data = &recording->data;

	recording->sink = &report->into.sink;
	report->into.sink.model = report->into.profile.model = &data->model;
	if (PMU_WITH_BINUTILS && reporting.inlines && !reporting.annotate)
		data->model.inliner = name_inlined;
	play(recording, path);
	if (reporting.wall)
		wall_close(report);
	if (data->model.inliner && !data->model.origin.has_source)
		dataset_note(data, RULE_HELPER, "--inline needs " SOURCE_NEEDS);
	EACH (item, report->data->model.series) {
		struct series *series = *item;
		uint64_t type = series->attr.sample_type;

		series->column = UINT_MAX;
		if (!is_reported(&report->data->model.origin, series))
			continue;
		chosen = chosen && (chosen->taken.samples || !series->taken.samples) ? chosen
		                                                                     : series;
		if (has_unwound_stacks(series))
			stacks_judge(series, &series->taken.stacks, &data->findings);
		if (reporting.children && series->taken.samples && !(type & PMU__SAMPLE_CALLCHAIN))
			dataset_note(data, RULE_NO_STACKS, "");
		refuse_if((reporting.wanted.cpus || has_key(&report->into.profile, KEY_CPU)) &&
		                  !(type & PMU__SAMPLE_CPU),
		          "the recording has no CPU numbers; perf needs --sample-cpu");
		refuse_if(reporting.time && !(type & PMU__SAMPLE_TIME),
		          "the recording has no times; perf needs -T");
		refuse_if(has_key(&report->into.profile, KEY_DADDR) && !(type & PMU__SAMPLE_ADDR),
		          "the recording has no data addresses; record with -d");
	}
	if (!chosen && reporting.wanted.event)
		fail("the recording has no event '%s'; see `pmu report --header-only`",
		     reporting.wanted.event);
	names_judge(data);
	return chosen ? chosen : *report->data->model.series.items;
}

/* A script's standard input is often a pipe that has nothing to do with pmu, so the file comes first. */
static const char *default_input(void)
{
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
	struct stat status;

	if (fstat(STDIN_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode) ||
	    (poll(&input, 1, 0) && input.revents == POLLHUP))
		return "perf.data";
	if (access("perf.data", F_OK) != 0)
		return "-";
	note("reading perf.data; for standard input, use -i -");
	return "perf.data";
}

static int report_main(char **words)
{
	struct report *report = allocate(sizeof *report);

	if (*words)
		fail("report takes no argument '%s'; name the recording with -i", *words);
	const struct view *view = report_choose_view();
	report_choose_shape(view);
	report_choose_filters();
	script_choose_fields();
	report->newline = "\n";
	output_open(output_path, false, false);
	profile_sink_start(&report->into, &reporting.wanted);
	report->sample = view->sample ? view->sample : report->into.sink.sample;
	report->into.sink.sample = reporting.wall || reporting.time ? wall_sample : report->sample;
	if (reporting.diff)
		report_read(report, reporting.diff);
	const struct series *series =
	        report_read(report, reporting.input ? reporting.input : default_input());
	for (size_t i = 0; report->old && i < report->old->findings.count; i++) {
		struct finding finding = report->old->findings.items[i];

		finding.text = intern(brief("%s: %s", report->old->path, finding.text));
		findings_add(&report->data->findings, finding);
	}
	EACH (other, report->data->model.series)
		if (view->one_event && *other != series && (*other)->taken.samples)
			note("this shows %s; for %s, use -e", series->name, (*other)->name);
	if (view == views && !reporting.children && !json && series->is_wait)
		dataset_note(report->data, RULE_HINT,
		             "for where the threads wait, use -g or --children");
	view->print(report, series);
	EACH (finding, report->data->findings)
		finding_count(finding);
	return finish(0, false);
}

static int script_main(char **words)
{
	*PUSH(options_given) = "script";
	return report_main(words);
}

/* perf annotate takes its symbol as an argument, or with -s. */
static int annotate_main(char **words)
{
	NEED(BINUTILS, "annotate");
	reporting.annotate = *words ? *words++ : reporting.sort ? reporting.sort : "";
	reporting.sort = NULL;
	EACH (flag, options_given)
		*flag = equal(*flag, "sort") ? "stdio" : *flag;
	*PUSH(options_given) = "annotate";
	return report_main(words);
}

static int diff_main(char **words)
{
	reporting.diff = *words ? *words++ : "perf.data.old";
	reporting.input = *words ? *words++ : reporting.input;
	*PUSH(options_given) = "diff";
	return report_main(words);
}

/* ==== 124. The terminal =================================================
 * A screen of its own, in plain escape codes, that is left as it was found. */

static void terminal_take(void)
{
	terminal.has_keys = tcgetattr(STDIN_FILENO, &terminal.modes) == 0;
	struct termios modes = terminal.modes;

	modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	terminal.taken = true;
	terminal.size.ws_row = USHRT_MAX;
	print("\033[?1049h\033[?25l\033[?7l"); /* another screen, no cursor, no wrapping */
	flush();
}

/* Obeys Ctrl-Z, and returns whether the screen wants drawing anew. A serial line tells no size. */
static bool terminal_changed(void)
{
	struct winsize size = { 0 };

	if (signal_came(SIGTSTP)) {
		signal_came(SIGCONT);
		terminal_leave();
		/* If a shell has taken the terminal back already, that has stopped pmu until now. */
		if (!signal_came(SIGCONT))
			kill(getpid(), SIGSTOP);
		terminal_take();
	}
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	size = (struct winsize){ .ws_row = size.ws_row ? size.ws_row : 24,
		                 .ws_col = size.ws_col ? size.ws_col : 80 };
	bool changed = memcmp(&size, &terminal.size, sizeof size) != 0;
	terminal.size = size;
	output.width = size.ws_col - 1U;
	return changed;
}

/* ==== 125. top ==========================================================
 * Wires a recorder to the table. Each table is of the time since the last. */

static struct {
	struct seconds delay;
	uint64_t iterations, entries;
} topping = { .delay = { SECOND } };

static const struct option top_options[] = {
	OPTION('e', "event", "EVENTS", "what to sample; cycles, else cpu-clock", targeting.events),
	OPTION('F', "freq", "HZ", "samples a second; 947 by default", sampling.frequency),
	OPTION('c', "count", "N", "a sample every N events", sampling.settings.period),
	OPTION_WITH(WAITS, 0, "wall", "", "by the scheduler's accounts; needs no perf_event",
	            sampling.settings.wall),
	OPTION_WITH(WAITS, 0, "stop-threads", "",
	            "with it, stop threads to see where; can cut a system call short",
	            sampling.settings.stop_threads),
	LIST_OPTION('s', "sort", "KEYS", "of comm pid tid cpu dso sym addr", reporting.sort),
	OPTION('n', "show-nr-samples", "", "show numbers of samples", reporting.samples),
	OPTION('d', "delay", "SECONDS", "between tables; 1 by default", topping.delay),
	OPTION('E', "entries", "N", "show only that many rows", topping.entries),
	OPTION(0, "iterations", "N", "stop after N tables", topping.iterations),
	OPTION('j', "json", "", "one report object a line", json),
	OPTION('m', "mmap-pages", "SIZE", "each CPU's buffer, in pages or as in 4M",
	       sampling.pages),
	OPTION(0, "stdio", "", "", ignored),
	{ 0 },
};

struct top {
	struct report report;
	const struct recorder *recorder;
	uint64_t tables, step; /* the second in units of -d */
	uint64_t running;      /* under --wall, the time of the samples that were */
	bool ended;            /* by top itself */
};

/* An idle CPU and a blocked thread have no row. A runnable thread is shown where it stands. */
static void top_sample(struct sink *sink, const struct sighting *seen)
{
	enum { FIRST_FRAME = 2 }; /* in the chain of a wait, after its activity */
	struct top *top = (struct top *)sink;
	struct pmu__sample sample = *seen->sample;
	struct sighting shown = { seen->series, &sample, seen->task, NULL, seen->mode, seen->misc };
	struct step step = { .next = FIRST_FRAME };
	bool is_idle = !sample.tid && !seen->series->is_wait && !top->recorder->plan.sees_outsiders;

	if (!seen->series->is_wait || seen->mode != MODE_OTHER || sample.ip == ACTIVITY_RUNNING) {
		top->running += sample.period;
	} else if (sample.ip == ACTIVITY_BLOCKED) {
		return;
	} else if (chain_step(seen->chain, &step)) {
		sample.ip = step.address;
		shown.mode = step.mode;
	}
	if (!is_idle || seen->series->attr.type == PMU__TYPE_TRACEPOINT)
		profile_sink_sample(&top->report.into.sink, &shown);
}

static void top_begin(struct sink *sink)
{
	jits_refresh(sink->model, NULL, false);
}

/* The parts of the machine's time, as the heading names them. */
static const struct {
	char name[11];
	uint8_t usage_kind;
} top_shares[] = {
	{ "user", USAGE_USER },     { "system", USAGE_SYSTEM }, { "interrupts", USAGE_INTERRUPTS },
	{ "iowait", USAGE_IOWAIT }, { "steal", USAGE_STEAL },   { "idle", USAGE_IDLE }
};

/* How the CPUs spent a table's time. */
struct top_load {
	uint64_t elapsed;
	uint64_t
	        machine; /* all of the CPUs' time by /proc/stat; 0 unless the target is whole CPUs */
	struct usage usage;
	double busy; /* the percentage that the target took; below 0 if nothing tells */
};

static struct top_load top_load(const struct top *top)
{
	const struct recorder *recorder = top->recorder;
	const struct target *target = &recorder->session.target;
	struct top_load load = { .elapsed = now() - recorder->window.start,
		                 .usage = window_usage(recorder),
		                 .busy = -1 };

	if (!target->whole_cpus || target->cgroup) {
		uint64_t used = recorder->settings.wall
		                        ? top->running
		                        : event_total(target, recorder->helpers.clock).raw;

		load.busy = percent(used, load.elapsed * target->cpus.count);
		return load;
	}
	EACH_OF (share, top_shares)
		load.machine += load.usage.of[share->usage_kind];
	if (load.machine)
		load.busy = percent(load.usage.of[USAGE_CPU], load.machine);
	return load;
}

static void top_print_json_heading(const struct top *top, const struct top_load *load)
{
	field_decimal("seconds", (double)load->elapsed / 1e9, 6);
	field_count("cpus", top->recorder->session.target.cpus.count);
	field_number("busy", load->busy < 0 ? NULL : brief("%.2f", load->busy));
	EACH_OF (share, top_shares)
		if (load->machine)
			field_decimal(share->name,
			              percent(load->usage.of[share->usage_kind], load->machine), 2);
}

/* Returns how many lines it has printed. */
static size_t top_print_heading(const struct top *top, const struct top_load *load)
{
	const struct dataset *data = top->report.data;
	const struct series *first = *data->model.series.items;
	const char *newline = top->report.newline, *busy = "of unknown load";
	size_t cpus = top->recorder->session.target.cpus.count, lines = 1;
	bool warned = false;

	EACH (finding, data->findings)
		warned = warned || finding->severity == WARNING;
	if (load->busy >= 0)
		busy = brief(load->machine ? "%.1f%% busy" : "%.1f%% busy with the target",
		             load->busy);
	if (terminal.taken)
		print(data->model.series.count > 1 ? "\033[H\033[J" : "\033[H");
	else if (top->tables)
		print("\n");
	print("%s: %s samples in %s; %zu CPU%s %s%s%s", plain(first->name),
	      grouped(first->taken.samples), time_text(load->elapsed), cpus, cpus > 1 ? "s" : "",
	      busy, warned ? "" : "; no loss", newline);
	for (size_t i = 0; load->machine && i < COUNT(top_shares); i++)
		print("%.1f%% %s%s",
		      percent(load->usage.of[top_shares[i].usage_kind], load->machine),
		      top_shares[i].name, i + 1 < COUNT(top_shares) ? ", " : newline);
	lines += load->machine != 0;
	EACH (finding, data->findings) {
		if (finding->severity != WARNING)
			continue;
		print("warning: %s%s", plain(finding->text), newline);
		lines++;
	}
	return lines;
}

/* So that memory stays flat, nothing outlasts its table. */
static void top_forget(struct top *top)
{
	struct report *report = &top->report;
	struct model *model = &report->data->model;

	strings_release(&model->origin);
	dict_clear(&report->rows);
	report->row_list.count = 0;
	profile_clear(&report->into.profile);
	top->running = 0;
	EACH (series, model->series)
		(*series)->taken = (struct series_sums){ 0 };
}

/* How many rows each event's table has room for. */
static size_t top_rows(size_t heading_lines, size_t events)
{
	size_t tables = (events - 1) / (reporting.samples ? 2 : COLUMNS) + 1;
	size_t other_lines = heading_lines + events + 2 * tables;
	size_t rows = SIZE_MAX;

	if (terminal.taken)
		rows = (MAX(terminal.size.ws_row, other_lines + tables) - other_lines) / tables;
	return topping.entries ? (size_t)MIN(rows, topping.entries) : rows;
}

static void top_print(struct top *top, struct recorder *recorder, bool last_time)
{
	struct report *report = &top->report;
	struct dataset *data = report->data;
	struct top_load load = top_load(top);
	size_t heading_lines = 0;

	data->findings = window_judge(recorder, last_time && recorder->window.is_first);
	EACH (finding, recorder->standing)
		findings_add(&data->findings, *finding);
	if (json)
		top_print_json_heading(top, &load);
	else
		heading_lines = top_print_heading(top, &load);
	report->most_rows = top_rows(heading_lines, data->model.series.count);
	view_table(report, *data->model.series.items);
	print(terminal.taken ? "\033[J" : "");
	flush();
	EACH (finding, data->findings) {
		finding_count(finding);
		if (finding->severity != WARNING && !json && !terminal.taken && !top->tables)
			finding_say(finding);
	}
	free(data->findings.items);
	top_forget(top);
	window_begin(recorder);
	top->ended |= ++top->tables == topping.iterations;
}

static void top_round(struct recorder *recorder)
{
	struct top *top = recorder->owner;
	bool changed = terminal.taken && terminal_changed();
	uint64_t step = (now() - recorder->session.run.start) / topping.delay.time;
	char key;

	while (terminal.taken && terminal.has_keys &&
	       poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0) > 0 &&
	       read(STDIN_FILENO, &key, 1) == 1)
		top->ended |= pmu__fold(key) == 'q';
	if (!top->ended && (changed || step > top->step)) {
		top->step = step;
		window_catch_up(recorder);
		top_print(top, recorder, false);
	}
	recorder->session.run.over |= top->ended;
}

/* A single table is printed as any text is, so that it stays. */
static bool top_wants_screen(void)
{
	const char *kind = getenv("TERM");

	return !json && topping.iterations != 1 && isatty(STDOUT_FILENO) &&
	       !(kind && equal(kind, "dumb"));
}

static int top_main(char **words)
{
	struct top *top = allocate(sizeof *top);
	struct report *report = &top->report;
	struct target *target = &targeting.target;

	target->all_cpus |= !*words && !target->pids && !target->tids;
	refuse_if(topping.delay.time < SECOND / 10, "-d is at least 0.1 seconds");
	report_choose_shape(views);
	report_choose_filters();
	refuse_if(reporting.wanted.key_set & (1 << KEY_DADDR | 1 << KEY_SRCLINE),
	          "top has no daddr or srcline; record, and report");
	report->data = allocate(sizeof *report->data);
	struct recorder *recorder = recorder_given(words, &report->data->model);

	top->recorder = recorder;
	profile_sink_start(&report->into, &reporting.wanted);
	report->into.sink.model = report->into.profile.model = recorder->model;
	report->into.sink.sample = top_sample;
	report->into.sink.begin = top_begin;
	recorder->round_ends = top_round;
	recorder->owner = top;
	recorder->session.command.output = json ? STDERR_FILENO : 0;
	recorder_open(recorder, &report->into.sink);
	if (recorder->session.target.whole_cpus)
		kernel_load(&recorder->model->origin, kernel_image(&recorder->model->origin));
	recorder_run(recorder);
	report->newline = json ? "" : "\n";
	if (top_wants_screen()) {
		terminal_take();
		terminal_changed();
		report->newline = "\033[K\n";
	}
	int status = recorder_follow(recorder);
	bool was_drawn = terminal.taken;

	terminal_leave();
	if (top->ended)
		return finish(0, false);
	if (!was_drawn && (*recorder->model->series.items)->taken.samples) {
		top_print(top, recorder, true);
	} else { /* the last window has no table, but what it found still counts */
		findings found = window_judge(recorder, recorder->window.is_first);

		findings_say(&found);
	}
	return finish(status, false);
}

/* ==== 126. main =========================================================
 * Chooses the subcommand. */

/* clang-format off */
#define SUBCOMMAND_WITH(with, name, usage, summary, options, more, run) \
	{ name, PMU_WITH_##with ? usage : NULL, PMU_WITH_##with ? summary : NULL, \
	  { PMU_WITH_##with ? options : NULL, more }, PMU_WITH_##with ? run : NULL, #with }

static const struct subcommand subcommands[] = {
	{ "stat", "[OPTION...] [--] [COMMAND...]", "count events",
	  { stat_options, target_options }, stat_main, NULL },
	SUBCOMMAND_WITH(RECORD, "record", "[OPTION...] [--] [COMMAND...]",
	                "sample events into perf.data", record_options, target_options, record_main),
	SUBCOMMAND_WITH(REPORT, "report", "[OPTION...]",
	                "show where the samples fell", report_options, NULL, report_main),
	SUBCOMMAND_WITH(REPORT, "script", "[OPTION...]",
	                "print each sample, as report --script does", report_options, NULL, script_main),
	SUBCOMMAND_WITH(REPORT, "annotate", "[OPTION...] [SYMBOL]",
	                "as report --annotate", report_options, NULL, annotate_main),
	SUBCOMMAND_WITH(REPORT, "diff", "[OPTION...] [OLD [NEW]]",
	                "as report --diff", report_options, NULL, diff_main),
	SUBCOMMAND_WITH(TOP, "top", "[OPTION...] [--] [COMMAND...]",
	                "show where the time goes, as it goes", top_options, target_options, top_main),
	SUBCOMMAND_WITH(LIST, "list", "[OPTION...] [PATTERN]",
	                "show the events, and what this machine permits", list_options, NULL, list_main),
};
/* clang-format on */

static int subcommand_run(const struct subcommand *subcommand, char **words)
{
	if (!subcommand->run)
		refuse_switched_off(subcommand->name, subcommand->with);
	char **rest = options_parse(subcommand, words);
	VECTOR(char *) arguments = { 0 };

	if (subcommand->options[1]) /* what follows is a command */
		return subcommand->run(rest);
	for (; *rest; rest = options_parse(subcommand, rest + 1))
		*PUSH(arguments) = *rest;
	PUSH(arguments);
	return subcommand->run(arguments.items);
}

#define SWITCH_NAME(name, needed) PMU_WITH_##name ? "" : " " #name,

static void print_version(void)
{
	static const char *const names[] = { SWITCHES(SWITCH_NAME) };
	const char *off = "";

	EACH_OF (name, names)
		off = brief("%s%s", off, *name);
	print(*off ? "pmu " PMU_VERSION "\nswitched off:%s\n" : "pmu " PMU_VERSION "%s\n", off);
}

/* If a standard stream is closed, no file of pmu's may take its number. */
static void reserve_standard_streams(void)
{
	int fd;

	do
		fd = open("/", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

int main(int count, char **words)
{
	arguments_given = words;
	hash_seed = now() * 0x9e3779b97f4a7c15;
	const char *link = count ? base_name(*words++) : "";
	const char *name = *words ? *words : "";

	reserve_standard_streams();
	EACH_OF (subcommand, subcommands)
		if (equal(link, brief("pmu-%s", subcommand->name)))
			return subcommand_run(subcommand, words);
	EACH_OF (subcommand, subcommands) {
		if (equal(name, subcommand->name))
			return subcommand_run(subcommand, words + 1);
		if (equal(name, "help") && words[1] && equal(words[1], subcommand->name))
			return subcommand_run(subcommand, (char *[]){ "--help", NULL });
	}
	if (equal(name, "--version") || equal(name, "version") || equal(name, "-v")) {
		print_version();
		return finish(0, false);
	}
	if (*name && !equal(name, "--help") && !equal(name, "-h") && !equal(name, "help"))
		fail("'%s' is not a subcommand; see `pmu --help`", name);
	output.fd = *name ? STDOUT_FILENO : STDERR_FILENO;
	print("usage: pmu SUBCOMMAND [OPTION...]\n\n");
	EACH_OF (subcommand, subcommands)
		if (subcommand->run)
			print("  %-10s%s\n", subcommand->name, subcommand->summary);
	print("\n`pmu SUBCOMMAND --help` lists the options, and `pmu --version` the version.\n");
	return finish(*name ? 0 : EXIT_PMU, false);
}
