/* A fake kernel, for the hardware that neither the host nor the boards have. tests/fake/lib.sh links
 * it with unchanged sources, by --wrap, and makes up the /sys and /proc/sys that go with it under
 * $FAKE_ROOT. It serves one thread. $FAKE_KERNEL holds words that describe the machine:
 *
 *   (none)       one x86 PMU with 6 counters, rdpmc, and uncore PMUs
 *   hybrid       Intel's cpu_core and cpu_atom; generic events take a PMU's type in their config
 *   alderlake    hybrid, where only cpu_core has L1-dcache-load-misses
 *   biglittle    Cortex-A53 and A72 under Linux 5.15, where such an event is ENOENT
 *   apple        Icestorm and Firestorm, which refuse an event without exclude_guest
 *   m1           apple with 10 counters, of which most events can use only some
 *   rk3399       biglittle with those cores' own events: only the A53 counts branches
 *   rk3588       Cortex-A55 and A76 behind one PMU, under Linux 5.10
 *   partial      a Cortex-A53's PMU on the first half of the CPUs, and none on the rest
 *   arm=PART     one PMUv3, of the Arm core with that part number (in decimal)
 *   midr=N       the same by its whole MIDR, as in 0x410fd493; slots=N gives its caps/slots
 *   intel=N      cpuid says Intel, and N in EAX of leaf 1; zen=N says AMD
 *   no-slots     an x86 PMU without the events slots and topdown-*
 *   smt          each core has two threads
 *   weighted     each code has a count of its own; see below
 *   armv7        a Cortex-A7, which accepts exclude_host and counts the host
 *   armv6        the ARM1176 of a Raspberry Pi 1, whose /proc/cpuinfo says architecture 7
 *   no-exclude   a Cortex-A9, which refuses every exclude bit
 *   no-interrupt the PMU cannot sample
 *   amd          precise events go to IBS, which refuses every exclude bit
 *   clusters     core_id starts from 0 in each cluster of two CPUs
 *   gvisor       every open is ENODEV
 *   no-pmu       a device tree with no PMU
 *   enosys       no perf events at all
 *   linux=510    biglittle's answer is EINVAL, and a cache event's type is ignored
 *   linux=419    also no names in sysfs for Arm's events above 0x30, and no caps/
 *   linux=310    also none of the bits, flags and events that came later
 *   paranoid=N   a plain user at that level; from 3 on, nothing is allowed
 *   cpus=N       that many CPUs; 100 to 103 are offline
 *   counters=N   on each PMU
 *   held=N       a watchdog holds N of them
 *   no-watchdog  the kernel has no sysctl nmi_watchdog, so the holder is some program
 *   busy         another program holds the PMU exclusively
 *   dead         hardware events open, run, and stay at 0
 *   drops        a software event that samples each time counts a twentieth more than it samples
 *   stall=MS     a task's cycle counter stops after that much CPU time, while its times go on
 *   vmm          the task spends 99% of its time in a guest
 *   stays        the task never leaves the first kind of core
 *   width=N      of a counter, in bits; 48 by default
 *   no-rdpmc     the page has an index, and denies the capability
 *   index0       the page has the capability, and no index
 *   race         the thread is preempted around some rdpmc instructions
 *   guest        there is a hypervisor: x86's cpuid says so, and /proc/stat has stolen time
 *   interrupts=N N% of a command's time goes to interrupts, which its rusage lacks
 *
 * The name of a machine in tests/fake/machines.sh stands for some of those, and of these. With a 2
 * before the =, the words marked * are for the second kind of core.
 *
 *   mhz=N *      the highest clock; this word selects the timed counts, below
 *   idle-mhz=N   the clock that a governor leaves an idle CPU at
 *   counters=N * the general counters; the fixed ones come on top
 *   has=CODES *  the common events of a PMUv3, in hex, as in 0-5,8
 *   second=N     the first CPU of the second kind
 *   filtered=CODES  these open, run and count nothing; a guest's driver does not list them
 *   skid=N       one in N samples of user mode lands in the kernel
 *   tight-loop   the command loses next to no slot to the front end, or to speculation
 *
 * What the events count:
 *   - A task's hardware events are real software events, samples included. Cycles are nanoseconds of
 *     task-clock. All others are page faults; a thread that measures itself also gets one for each
 *     look at a counter, and what it gives to fake_retire.
 *   - With two kinds of core, a task runs half its time on each, and has three quarters of its
 *     events on the first. The first half of the CPUs are of the first kind.
 *   - Counts of a whole CPU are made up. Clocks and cycles are wall time. For each byte that is added
 *     to $FAKE_ROOT/ticks, an uncore event counts its own config, and any other 1000.
 *   - Under `weighted` every hardware event, cycles too, counts its weight for each page fault or
 *     tick, so that the ratio of any two is known. A generic event has the weight of the code that
 *     the driver gives it. $FAKE_WEIGHTS may hold words CODE=WEIGHT; the first for a code wins, and
 *     one that starts with + is only for the second kind of core.
 *   - Timed counts: every hardware event is task-clock, times the clock, times its rate in the tables
 *     below. A command runs at the highest clock, and half its time on each kind of core. The calling
 *     thread is on whichever kind it asks about, starts at the idle clock, and has the true counts of
 *     a loop that follows the first read of its only event (stepper.h). CPUs idle but for the command.
 *
 * If $FAKE_LOG names a file, it gets a line "GROUP CODE" for each hardware event of another task
 * that is ever read. */
#define _GNU_SOURCE
#include "fake.h"
#include "stepper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

long __real_syscall(long number, ...);
ssize_t __real_read(int fd, void *to, size_t size);
int __real_ioctl(int fd, unsigned long command, ...);
void *__real_mmap64(void *at, size_t size, int protection, int flags, int fd, off64_t offset);
int __real_munmap(void *at, size_t size);
int __real_close(int fd);
int __real_open64(const char *path, int flags, ...);
int __real_access(const char *path, int mode);
int __real_clock_gettime(clockid_t clock, struct timespec *time);
pid_t __real_wait4(pid_t pid, int *status, int options, struct rusage *usage);

enum { MAX_FDS = 16384, NO_CORE = -1, FIRST_UNCORE = 20, LAST_UNCORE = 22, UNSET = -99 };

static struct {
	const char *root;
	bool hybrid, biglittle, apple, no_exclude, no_pmu, enosys, busy, dead, drops, stays,
	        no_rdpmc, index0, race, rk3399, rk3588, partial, armv7, no_interrupt, amd, gvisor,
	        x86, small_lacks, m1, vmm, weighted, guest, timed, tight_loop;
	long version, paranoid, cpus, real_cpus, counters, held, stall, width, intel, zen, second,
	        idle_mhz, skid, interrupts;
	struct {
		long mhz, counters;
		const char *has;
	} cores[2];
	const char *filtered;
	uint64_t interrupt_time; /* in microseconds, taken out of rusage so far */
	int kinds;
	uint32_t types[2];
} machine;

struct reading {
	uint64_t raw, enabled, running, rest[2];
};

static struct event {
	bool open, on, failed, cycles, made_up, absent, logged;
	struct perf_event_attr attr;
	int pid, cpu, core, serial;
	int timekeeper; /* 0, or a twin whose times go on once this event has stalled */
	struct event *leader;
	uint64_t retired;
	uint64_t time, ticks;     /* of a made-up leader: a total while off, and a start while on */
	uint64_t count, previous; /* the kernel's total, and the register as of that total */
	uint32_t index;
	struct perf_event_mmap_page *page;
	/* For timed counts. */
	uint64_t code, id, samples;
	bool was_read;
	uint64_t first_count, loop_count; /* the second is NO_LOOP until one has been stepped */
} events[MAX_FDS], *events_end = events;

#define NO_LOOP UINT64_MAX
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define EACH(event) \
	for (struct event *event = events; event < events_end; event++) \
		if (event->open)

volatile unsigned long fake_rdpmcs, fake_reads, fake_races;

static void die(const char *why)
{
	fprintf(stderr, "fake kernel: %s\n", why);
	abort();
}

/* ==== The machine ======================================================== */

/* What follows NAME= in the first such word, "1" for the bare word, or NULL. */
static const char *setting_text(const char *name)
{
	size_t length = strlen(name);

	for (const char *at = getenv("FAKE_KERNEL"); at && *at; at += strcspn(at, " ")) {
		at += strspn(at, " ");
		if (strcspn(at, " =") == length && strncmp(at, name, length) == 0)
			return at[length] == '=' ? at + length + 1 : "1";
	}
	return NULL;
}

static long setting(const char *name, long otherwise)
{
	const char *text = setting_text(name);

	return text ? strtol(text, NULL, 0) : otherwise;
}

static bool is_among(const char *codes, uint64_t code)
{
	for (char *end; codes; codes = *end == ',' ? end + 1 : NULL) {
		uint64_t first = strtoull(codes, &end, 16);
		uint64_t last = *end == '-' ? strtoull(end + 1, &end, 16) : first;

		if (code >= first && code <= last)
			return true;
	}
	return false;
}

/* A named machine may have fewer CPUs than the host, and per-CPU events would miss a task on the rest. */
static void stay_on_own_cpus(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
		return;
	for (size_t cpu = (size_t)machine.cpus; cpu < CPU_SETSIZE; cpu++)
		CPU_CLR(cpu, &allowed);
	if (sched_setaffinity(0, sizeof allowed, &allowed) != 0)
		die("none of the machine's CPUs may be used");
}

static void boot_timed(void)
{
	machine.cores[0].mhz = setting("mhz", 0);
	machine.cores[1].mhz = setting("mhz2", 0);
	machine.cores[0].counters = machine.counters;
	machine.cores[1].counters = setting("counters2", machine.counters);
	machine.cores[0].has = setting_text("has");
	machine.cores[1].has = setting_text("has2");
	machine.idle_mhz = setting("idle-mhz", 0);
	machine.filtered = setting_text("filtered");
	machine.skid = setting("skid", 0);
	machine.tight_loop = setting("tight-loop", 0);
	machine.kinds = machine.cores[1].mhz ? 2 : 1;
	stay_on_own_cpus();
}

__attribute__((constructor)) static void boot(void)
{
	machine.root = getenv("FAKE_ROOT");
	if (!machine.root)
		die("FAKE_ROOT is not set; use `fake` of tests/fake/lib.sh");
	machine.small_lacks = setting("alderlake", 0);
	machine.hybrid = setting("hybrid", 0) || machine.small_lacks;
	machine.rk3399 = setting("rk3399", 0);
	machine.rk3588 = setting("rk3588", 0);
	machine.partial = setting("partial", 0);
	machine.armv7 = setting("armv7", 0);
	machine.no_interrupt = setting("no-interrupt", 0);
	machine.amd = setting("amd", 0);
	machine.gvisor = setting("gvisor", 0);
	machine.biglittle = setting("biglittle", 0) || machine.rk3399;
	machine.m1 = setting("m1", 0);
	machine.apple = setting("apple", 0) || machine.m1;
	machine.vmm = setting("vmm", 0);
	machine.weighted = setting("weighted", 0);
	machine.intel = setting("intel", 0);
	machine.zen = setting("zen", 0);
	machine.no_exclude = setting("no-exclude", 0) || setting("armv6", 0);
	machine.no_pmu = setting("no-pmu", 0);
	machine.enosys = setting("enosys", 0);
	machine.busy = setting("busy", 0);
	machine.dead = setting("dead", 0);
	machine.drops = setting("drops", 0);
	machine.stays = setting("stays", 0);
	machine.no_rdpmc = setting("no-rdpmc", 0);
	machine.index0 = setting("index0", 0);
	machine.race = setting("race", 0);
	machine.version = setting("linux", machine.biglittle ? 515 : machine.rk3588 ? 510 : 612);
	machine.paranoid = setting("paranoid", UNSET);
	machine.real_cpus = sysconf(_SC_NPROCESSORS_CONF);
	machine.cpus = setting("cpus", 2);
	machine.counters = setting("counters", machine.m1 ? 10 : 6);
	machine.held = setting("held", 0);
	machine.stall = setting("stall", 0) * 1000000;
	machine.width = setting("width", 48);
	machine.kinds = machine.hybrid || machine.biglittle || machine.apple ? 2 : 1;
	machine.x86 =
	        !(machine.biglittle || machine.apple || machine.no_exclude || machine.rk3588 ||
	          machine.partial || machine.armv7 || setting("arm", 0) || setting("midr", 0));
	machine.types[0] = machine.x86 ? 4 : 8;
	machine.types[1] = 10;
	machine.second = setting("second", machine.cpus / 2);
	machine.guest = setting("guest", 0);
	machine.interrupts = setting("interrupts", 0);
	machine.timed = setting("mhz", 0);
	if (machine.timed)
		boot_timed();
}

#ifdef FAKE_CPUID_H
#undef __get_cpuid
int fake_cpuid(unsigned leaf, unsigned *eax, unsigned *ebx, unsigned *ecx, unsigned *edx)
{
	const unsigned hypervisor = 1U << 31;
	int known = __get_cpuid(leaf, eax, ebx, ecx, edx);

	/* An Arm guest has no such bit to go by. */
	if (leaf == 1)
		*ecx = machine.guest && machine.x86 ? *ecx | hypervisor : *ecx & ~hypervisor;
	if (leaf == 0 && (machine.intel || machine.zen))
		*ebx = machine.zen ? signature_AMD_ebx : signature_INTEL_ebx;
	if (leaf == 1 && (machine.intel || machine.zen))
		*eax = (unsigned)(machine.intel | machine.zen);
	return known;
}
#endif

static uint64_t now(void)
{
	struct timespec time;

	__real_clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t ticks(void)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof path, "%s/ticks", machine.root);
	if (stat(path, &status) != 0)
		die("there is no ticks file");
	return (uint64_t)status.st_size;
}

static struct event *event_of(int fd)
{
	return fd >= 0 && fd < MAX_FDS && events[fd].open ? &events[fd] : NULL;
}

/* ==== Timed counts ======================================================= */

/* Intel's pseudo-codes, in arch/x86/include/asm/perf_event.h. */
enum {
	REF_CYCLES = 0x300,
	SLOTS = 0x400,
	RETIRING = 0x8000,
	BAD_SPECULATION = 0x8100,
	FRONTEND_BOUND = 0x8200,
	BACKEND_BOUND = 0x8300,
	UOP_DROPPING = 0x10ad
};

/* How often the command makes an event happen, for each 1,000 cycles. Each table ends with the rate of
 * all other codes. The figures are invented, and the same for each maker. */
struct rate {
	uint64_t code;
	double count;
	enum happening happening;
};

static const struct rate arm_rates[] = {
	{ 0x11, 1000, UNSEEN },     /* cpu_cycles */
	{ 0x8, 1500, INSTRUCTION }, /* inst_retired */
	{ 0x21, 300, BRANCH },      /* br_retired */
	{ 0xc, 180, TAKEN_BRANCH }, /* pc_write_retired, as the A53 and A55 count it */
	{ 0x10, 6, MISPREDICTION }, /* br_mis_pred */
	{ 0x22, 6, MISPREDICTION }, /* br_mis_pred_retired */
	{ 0x12, 300, BRANCH },      /* br_pred */
	{ 0x6, 350, LOAD },         /* ld_retired */
	{ 0x7, 150, STORE },        /* st_retired */
	{ 0x4, 500, LOAD },         /* l1d_cache */
	{ 0x3, 15, REFILL },        /* l1d_cache_refill */
	{ 0x14, 400, UNSEEN },      /* l1i_cache */
	{ 0x16, 30, UNSEEN },       /* l2d_cache */
	{ 0x17, 6, UNSEEN },        /* l2d_cache_refill */
	{ 0x37, 3, UNSEEN },        /* ll_cache_miss_rd */
	{ 0x1a, 0, UNSEEN },        /* memory_error */
	{ 0x23, 100, UNSEEN },      /* stall_frontend */
	{ 0x24, 300, UNSEEN },      /* stall_backend */
	{ 0x3a, 1600, UNSEEN },     /* op_retired */
	{ 0x3b, 2000, UNSEEN },     /* op_spec */
	{ 0x3d, 4000, UNSEEN },     /* stall_slot_backend */
	{ 0x3e, 2000, UNSEEN },     /* stall_slot_frontend */
	{ 0x3f, 6000, UNSEEN },     /* stall_slot */
	{ UINT64_MAX, 10, UNSEEN },
};

/* arch/x86/events/intel/core.c, icl_get_metrics_event_value: a share is a whole 255th of the slots. */
#define SHARE(of_255) (6000.0 * (of_255) / 255)

static const struct rate intel_rates[] = {
	{ 0x3c, 1000, UNSEEN },
	{ REF_CYCLES, 500, UNSEEN },
	{ 0xc0, 1500, INSTRUCTION },
	{ 0xc4, 300, BRANCH },
	{ 0xc5, 6, MISPREDICTION },
	{ 0x81d0, 350, LOAD },
	{ 0x82d0, 150, STORE },
	{ 0xe124, 15, REFILL }, /* l2_rqsts.all_demand_data_rd */
	{ 0x151, 15, REFILL },  /* l1d.replacement */
	{ 0xff24, 30, UNSEEN }, /* l2_rqsts.references */
	{ 0x3f24, 6, UNSEEN },  /* l2_rqsts.miss */
	{ SLOTS, 6000, UNSEEN },
	{ RETIRING, SHARE(102), UNSEEN },
	{ BAD_SPECULATION, SHARE(17), UNSEEN },
	{ FRONTEND_BOUND, SHARE(51), UNSEEN },
	{ BACKEND_BOUND, SHARE(85), UNSEEN },
	{ UOP_DROPPING, 0.12, UNSEEN },
	/* The small cores' own. */
	{ 0x24, 30, UNSEEN },   /* l2_request.all */
	{ 0x124, 6, UNSEEN },   /* l2_request.miss */
	{ 0xc2, 2000, UNSEEN }, /* topdown_retiring.all */
	{ 0x73, 500, UNSEEN },  /* topdown_bad_speculation.all */
	{ 0x71, 1000, UNSEEN }, /* topdown_fe_bound.all */
	{ 0x74, 1500, UNSEEN }, /* topdown_be_bound.all */
	{ UINT64_MAX, 10, UNSEEN },
};

static const struct rate tight_loop_rates[] = {
	{ RETIRING, SHARE(204), UNSEEN },
	{ BAD_SPECULATION, 0, UNSEEN },
	{ FRONTEND_BOUND, 0, UNSEEN },
	{ BACKEND_BOUND, SHARE(51), UNSEEN },
};

static const struct rate zen_rates[] = {
	{ 0x76, 1000, UNSEEN },        { 0xc0, 1500, INSTRUCTION }, { 0xc2, 300, BRANCH },
	{ 0xc3, 6, MISPREDICTION },    { 0x40, 500, LOAD }, /* accesses to the L1 data cache */
	{ 0xc860, 15, REFILL },                             /* its requests to L2 */
	{ 0xff44, 15, REFILL },                             /* ls_any_fills_from_sys.all */
	{ 0xf960, 30, UNSEEN },                             /* l2_request_g1.all_no_prefetch */
	{ 0x964, 6, UNSEEN },                               /* l2_cache_req_stat.ic_dc_miss_in_l2 */
	{ 0xc1, 1800, UNSEEN },                             /* ex_ret_ops */
	{ 0x7aa, 2100, UNSEEN },                            /* de_src_op_disp.all */
	{ 0x1000001a0, 1200, UNSEEN }, /* de_no_dispatch_per_slot.no_ops_from_frontend */
	{ 0x100001ea0, 2400, UNSEEN }, /* de_no_dispatch_per_slot.backend_stalls */
	{ 0x1000060a0, 300, UNSEEN },  /* de_no_dispatch_per_slot.smt_contention */
	{ UINT64_MAX, 10, UNSEEN },
};

static bool is_timed(const struct event *event)
{
	return machine.timed && event->core != NO_CORE;
}

/* Whether its samples pass through a copied ring. */
static bool is_sampled(const struct event *event)
{
	return is_timed(event) && event->attr.sample_type & PERF_SAMPLE_ID;
}

static const struct rate *rate_of(const struct event *event)
{
	const struct rate *rate = !machine.x86 ? arm_rates : machine.zen ? zen_rates : intel_rates;

	for (size_t i = 0; machine.tight_loop && i < COUNT(tight_loop_rates); i++)
		if (tight_loop_rates[i].code == event->code)
			return &tight_loop_rates[i];
	while (rate->code != event->code && rate->code != UINT64_MAX)
		rate++;
	return rate;
}

static double per_nanosecond(const struct event *event)
{
	return rate_of(event)->count * (double)machine.cores[event->core].mhz / 1e6;
}

/* drivers/cpufreq/cpufreq_ondemand.c, od_update, raises the clock only once it has seen a busy stretch. */
static uint64_t timed_count(const struct event *event, uint64_t time)
{
	const uint64_t stretch = 20000000;
	uint64_t slow = event->pid != 0 || !machine.idle_mhz ? 0 : time < stretch ? time : stretch;
	double slowness = (double)machine.idle_mhz / (double)machine.cores[event->core].mhz;

	if (event->loop_count != NO_LOOP)
		return event->first_count + event->loop_count;
	return (uint64_t)(per_nanosecond(event) *
	                  ((double)(time - slow) + (double)slow * slowness));
}

/* What an Arm driver finds in PMCEID. arch/arm64/kvm/pmu-emul.c, kvm_pmu_get_pmceid, takes the filtered
 * events out of a guest's. */
static bool arm_lists(int core, uint64_t code)
{
	return is_among(machine.cores[core].has, code) &&
	       !(machine.guest && is_among(machine.filtered, code));
}

/* arch/x86/kvm/pmu.c, reprogram_counter, and arch/arm64/kvm/pmu-emul.c, kvm_pmu_create_perf_event, give a
 * filtered event no counter of the host's, and the guest no error. */
static bool stays_at_zero(const struct event *event)
{
	return is_among(machine.filtered, event->code) || rate_of(event)->count == 0 ||
	       (!machine.x86 && event->code < 0x40 &&
	        !is_among(machine.cores[event->core].has, event->code));
}

/* The code for a generic event, or 0: armv8_pmuv3_perf_map and armv8_pmuv3_perf_cache_map in
 * drivers/perf/arm_pmuv3.c; intel_perfmon_event_map and glc_hw_cache_event_ids in
 * arch/x86/events/intel/core.c; amd_zen4_perfmon_event_map and amd_hw_cache_event_ids_f17h in
 * arch/x86/events/amd/core.c. Of the cache events, only reads of the L1 data cache are modelled. */
static uint64_t generic_code(const struct event *event)
{
	enum { L1D_ACCESS = PERF_COUNT_HW_MAX, L1D_MISS, GENERICS };
	static const uint64_t arm[GENERICS] = { 0x11, 0x8,  0x4,  0x3, 0xc, 0x10,
		                                0x1d, 0x23, 0x24, 0,   0x4, 0x3 },
	                      intel[GENERICS] = { 0x3c,  0xc0, 0x4f2e, 0x412e,     0xc4,   0xc5,
		                                  0x13c, 0,    0,      REF_CYCLES, 0x81d0, 0xe124 },
	                      zen[GENERICS] = { 0x76, 0xc0, 0xff60, 0x964,       0xc2, 0xc3,
		                                0,    0xa9, 0,      0x100000120, 0x40, 0xc860 };
	uint32_t config = (uint32_t)event->attr.config;

	if (event->attr.type == PERF_TYPE_HW_CACHE) {
		if (config && config != PERF_COUNT_HW_CACHE_RESULT_MISS << 16)
			return 0;
		config = config ? L1D_MISS : L1D_ACCESS;
	} else if (config >= PERF_COUNT_HW_MAX) {
		return 0;
	}
	if (machine.x86)
		return (machine.zen ? zen : intel)[config];
	/* __armv8_pmuv3_map_event_id prefers br_retired; Linux 6.1 knows only pc_write_retired. */
	if (config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS && machine.version > 601 &&
	    arm_lists(event->core, 0x21))
		return 0x21;
	return arm_lists(event->core, arm[config]) ? arm[config] : 0;
}

/* What some events ask of one PMU. */
struct demand {
	long general, slots;
	bool cycles, instructions, ref_cycles; /* whether that fixed counter is taken */
};

/* drivers/perf/arm_pmuv3.c, armv8pmu_get_event_idx, and intel_glc_event_constraints in
 * arch/x86/events/intel/core.c: an event takes its fixed counter if that is free, and else a general one.
 * The top-down shares come with slots. AMD has only general counters. */
static void demand_add(struct demand *demand, uint64_t code)
{
	bool *fixed = NULL;

	if (machine.intel && code == SLOTS) {
		demand->slots++;
		return;
	}
	if (machine.intel && code >= RETIRING && code <= BACKEND_BOUND && !(code & 0xff))
		return;
	if (!machine.zen && code == (machine.intel ? 0x3c : 0x11))
		fixed = &demand->cycles;
	else if (machine.intel && code == 0xc0)
		fixed = &demand->instructions;
	else if (machine.intel && code == REF_CYCLES)
		fixed = &demand->ref_cycles;
	demand->general += !fixed || *fixed;
	if (fixed)
		*fixed = true;
}

static struct demand with_group(struct demand demand, const struct event *leader)
{
	EACH (event)
		if (event->leader == leader && event->core != NO_CORE)
			demand_add(&demand, event->code);
	return demand;
}

static bool is_met(struct demand demand, int core)
{
	return demand.general <= machine.cores[core].counters && demand.slots <= 1;
}

/* The tasks that have inherited a sampled event. */
static uint64_t forks;

/* The count of an event that is sampled. Cycles stop in idle, in a mode that is left out, and while the
 * host's own hypervisor has the CPU. The clock behind them does not, so the count is held to the samples:
 * no task or CPU has more than a period beyond them. An idle CPU wakes for a moment now and then. */
static uint64_t sampled_count(const struct event *event, uint64_t time)
{
	uint64_t period =
	        event->attr.freq ? (uint64_t)(per_nanosecond(event) * 1e9) / event->attr.sample_freq
	                         : event->attr.sample_period;
	uint64_t sampled = event->samples * period;

	if (event->pid == -1)
		return sampled + MIN(timed_count(event, time / 128), period - 1);
	return MIN(timed_count(event, time), sampled + (1 + forks) * period);
}

/* ==== Rings of timed samples =============================================
 * The kernel's ring is read-only, so the program gets a copy. Records move there, and are altered on
 * the way, each millisecond and whenever it looks at a clock or an event. */

static struct copied_ring {
	struct perf_event_mmap_page *real, *copy;
	uint64_t sample_type;
	size_t size, real_length;
} copied_rings[1024], *copied_rings_end = copied_rings;
static pid_t ring_owner;
static pthread_mutex_t ring_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

/* Where a field is in a sample, counted in words from its header. */
static size_t field_index(uint64_t sample_type, uint64_t field)
{
	static const uint64_t order[] = { PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP,
		                          PERF_SAMPLE_TID,        PERF_SAMPLE_TIME,
		                          PERF_SAMPLE_ADDR,       PERF_SAMPLE_ID,
		                          PERF_SAMPLE_STREAM_ID,  PERF_SAMPLE_CPU,
		                          PERF_SAMPLE_PERIOD };
	size_t index = 1;

	for (const uint64_t *each = order; *each != field; each++)
		index += !!(sample_type & *each);
	return index;
}

/* All else that runs on the host stands for idle time. */
static bool is_command(pid_t pid)
{
	siginfo_t unused;

	return pid > 0 && waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Makes a sample of the clock one of the event that it stands behind. False if there would be none. */
static bool alter_sample(struct event *event, uint64_t *words)
{
	const uint64_t type = event->attr.sample_type, in_kernel = 0xffffffff81000100;
	struct perf_event_header header;

	if (event->pid == -1 && !is_command((pid_t)words[field_index(type, PERF_SAMPLE_TID)]))
		return false;
	event->samples++;
	if (type & PERF_SAMPLE_PERIOD) {
		uint64_t *period = &words[field_index(type, PERF_SAMPLE_PERIOD)];

		*period = (uint64_t)((double)*period * per_nanosecond(event));
	}
	/* The interrupt comes after the task has entered the kernel. kernel/events/core.c,
	 * perf_instruction_pointer, hides the address on 7.3. */
	if (machine.skid && event->attr.exclude_kernel && !event->attr.precise_ip &&
	    event->samples % (uint64_t)machine.skid == 5) {
		memcpy(&header, words, sizeof header);
		header.misc &= (uint16_t)~PERF_RECORD_MISC_CPUMODE_MASK;
		header.misc |= PERF_RECORD_MISC_KERNEL;
		memcpy(words, &header, sizeof header);
		words[field_index(type, PERF_SAMPLE_IP)] = machine.version >= 703 ? 0 : in_kernel;
	}
	return true;
}

static bool alter_record(const struct copied_ring *ring, uint32_t type, uint64_t *words)
{
	/* It was back_with_clock that asked for these. */
	if (type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) {
		forks += type == PERF_RECORD_FORK;
		return false;
	}
	if (type != PERF_RECORD_SAMPLE)
		return true;
	EACH (event)
		if (is_timed(event) &&
		    event->id == words[field_index(ring->sample_type, PERF_SAMPLE_ID)])
			return alter_sample(event, words);
	return true;
}

static char *ring_byte(const struct copied_ring *ring, struct perf_event_mmap_page *page,
                       uint64_t at)
{
	return (char *)page + getpagesize() + at % ring->size;
}

static void copy_records(const struct copied_ring *ring)
{
	static uint64_t words[(UINT16_MAX + 1) / 8];
	struct perf_event_mmap_page *real = ring->real, *copy = ring->copy;
	struct perf_event_header header;

	while (real->data_tail != __atomic_load_n(&real->data_head, __ATOMIC_ACQUIRE)) {
		memcpy(&header, ring_byte(ring, real, real->data_tail), sizeof header);
		if (copy->data_head - __atomic_load_n(&copy->data_tail, __ATOMIC_ACQUIRE) +
		            header.size >
		    ring->size)
			return;
		size_t early = ring->size - real->data_tail % ring->size;

		early = early < header.size ? early : header.size;
		memcpy(words, ring_byte(ring, real, real->data_tail), early);
		memcpy((char *)words + early, ring_byte(ring, real, 0), header.size - early);
		__atomic_store_n(&real->data_tail, real->data_tail + header.size, __ATOMIC_RELEASE);
		if (!alter_record(ring, header.type, words))
			continue;
		early = ring->size - copy->data_head % ring->size;
		early = early < header.size ? early : header.size;
		memcpy(ring_byte(ring, copy, copy->data_head), words, early);
		memcpy(ring_byte(ring, copy, 0), (char *)words + early, header.size - early);
		__atomic_store_n(&copy->data_head, copy->data_head + header.size, __ATOMIC_RELEASE);
	}
}

/* False in a child, which lacks the kernel's rings, and in a signal's handler that cut into a copy. */
static bool lock_rings(void)
{
	return ring_owner && getpid() == ring_owner && pthread_mutex_lock(&ring_lock) == 0;
}

static void copy_rings(void)
{
	int error = errno;

	if (!lock_rings())
		return;
	for (const struct copied_ring *ring = copied_rings; ring < copied_rings_end; ring++)
		copy_records(ring);
	pthread_mutex_unlock(&ring_lock);
	errno = error;
}

static void *keep_copying(void *unused)
{
	while (usleep(1000) == 0 || errno == EINTR)
		copy_rings();
	return unused;
}

/* It takes none of the program's signals. */
static void start_thread(void *(*work)(void *))
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, work, NULL) != 0)
		die("no thread can be started");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void *map_copied_ring(const struct event *event, size_t size)
{
	/* A CPU that the host lacks has no records, and no share of the host's locked memory. */
	size_t length = event->absent ? 2 * (size_t)getpagesize() : size;
	void *real = __real_mmap64(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED,
	                           (int)(event - events), 0);

	if (real == MAP_FAILED)
		return real;
	void *copy = __real_mmap64(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
	                           -1, 0);

	if (copy == MAP_FAILED || copied_rings_end == copied_rings + COUNT(copied_rings))
		die("no room to copy a ring");
	memcpy(copy, real, sizeof(struct perf_event_mmap_page));
	if (!ring_owner) {
		ring_owner = getpid();
		start_thread(keep_copying);
	}
	pthread_mutex_lock(&ring_lock);
	*copied_rings_end++ = (struct copied_ring){ real, copy, event->attr.sample_type,
		                                    size - (size_t)getpagesize(), length };
	pthread_mutex_unlock(&ring_lock);
	return copy;
}

static void unmap_copied_ring(const void *copy)
{
	if (!lock_rings())
		return;
	for (struct copied_ring *ring = copied_rings; ring < copied_rings_end; ring++) {
		if (ring->copy == copy) {
			__real_munmap(ring->real, ring->real_length);
			*ring = *--copied_rings_end;
		}
	}
	pthread_mutex_unlock(&ring_lock);
}

/* ==== Scheduling and counting ============================================ */

static long group_size(const struct event *leader)
{
	long size = 0;

	EACH (event)
		size += event->leader == leader && event->core != NO_CORE;
	return size;
}

static int group_core(const struct event *leader)
{
	EACH (event)
		if (event->leader == leader && event->core != NO_CORE)
			return event->core;
	return NO_CORE;
}

static bool compete(const struct event *one, const struct event *other, int core)
{
	return other->core == core && other->pid == one->pid && other->cpu == one->cpu;
}

/* Pinned groups take their counters in the order of opening. */
static long counters_left(const struct event *leader, int core)
{
	long left = machine.counters - machine.held;

	EACH (event)
		if (compete(leader, event, core) && event->leader->attr.pinned &&
		    !event->leader->failed && (!leader->attr.pinned || event->leader < leader))
			left--;
	return left;
}

/* kernel/events/core.c, perf_event_sched_in: the CPU's pinned events come first, as the watchdog's
 * `cycles` does (kernel/watchdog_perf.c), and then the task's. The rest share what is left. */
static double timed_turn(const struct event *leader, int core)
{
	struct demand pinned = { 0 }, all;

	for (long held = 0; held < machine.held; held++)
		demand_add(&pinned, machine.zen ? 0x76 : machine.intel ? 0x3c : 0x11);
	EACH (event)
		if (compete(leader, event, core) && event->leader->attr.pinned &&
		    !event->leader->failed && (!leader->attr.pinned || event->leader < leader))
			demand_add(&pinned, event->code);
	if (!is_met(with_group(pinned, leader), core))
		return 0;
	all = pinned;
	EACH (event)
		if (compete(leader, event, core) && !event->leader->attr.pinned)
			demand_add(&all, event->code);
	if (leader->attr.pinned || is_met(all, core))
		return 1;
	if (all.general <= machine.cores[core].counters)
		return 1 / (double)all.slots;
	return (double)(machine.cores[core].counters - pinned.general) /
	       (double)(all.general - pinned.general);
}

/* The share of its time that a group spends on the PMU. */
static double turn(const struct event *leader)
{
	int core = group_core(leader);
	long left = counters_left(leader, core), wanted = 0;

	if (core == NO_CORE)
		return 1;
	if (machine.timed)
		return timed_turn(leader, core);
	if (group_size(leader) > left)
		return 0;
	EACH (event)
		wanted += compete(leader, event, core) && !event->leader->attr.pinned;
	return leader->attr.pinned || wanted <= left ? 1 : (double)left / (double)wanted;
}

/* What falls to one kind of core, if the first has this many quarters. */
static uint64_t portion(uint64_t total, int core, uint64_t quarters)
{
	uint64_t first = machine.stays ? total : total / 4 * quarters;

	return core == 0 ? first : total - first;
}

static bool migrates(const struct event *event)
{
	return (machine.kinds == 2 || machine.partial) && event->cpu < 0 &&
	       group_core(event->leader) != NO_CORE && !(machine.timed && event->pid == 0);
}

static bool is_generic(const struct event *event, uint32_t config)
{
	return event->attr.type == PERF_TYPE_HARDWARE && (uint32_t)event->attr.config == config;
}

static bool is_raw(const struct event *event, uint64_t config)
{
	return event->attr.type >= PERF_TYPE_RAW && event->attr.config == config;
}

/* armv8_pmuv3_perf_map, intel_perfmon_event_map and amd_zen2_perfmon_event_map, in their drivers. */
static uint64_t code_of(const struct event *event)
{
	static const uint64_t arm[] = { 0x11, 0x8, 0x4, 0x3, 0x21, 0x10 },
	                      intel[] = { 0x3c, 0xc0, 0x4f2e, 0x412e, 0xc4, 0xc5 },
	                      zen[] = { 0x76, 0xc0, 0xff60, 0x964, 0xc2, 0xc3 };

	if (machine.timed)
		return event->code;
	for (uint32_t config = 0; config < sizeof arm / sizeof *arm; config++)
		if (is_generic(event, config))
			return (!machine.x86 ? arm : machine.zen ? zen : intel)[config];
	return event->attr.config;
}

/* A multiple of 4, so that the quarters of two kinds of core are whole. */
static uint64_t weight(const struct event *event)
{
	uint64_t code = code_of(event);

	for (char *at = getenv("FAKE_WEIGHTS"); at && *(at += strspn(at, " "));
	     at += strcspn(at, " "))
		if ((*at != '+' || event->core == 1) && strtoull(at, &at, 16) == code)
			return strtoull(at + 1, NULL, 10);
	return 4 * (100 + code * 37 % 997);
}

static bool is_weighted(const struct event *event)
{
	return machine.weighted && event->core != NO_CORE;
}

/* One PMU takes any code on any of its CPUs (drivers/perf/arm_pmuv3.c, __armv8_pmuv3_map_event).
 * The A76 lacks ld_retired and pc_write_retired, and older drivers take the latter for branches. */
static bool counts_on_first_kind_only(const struct event *event)
{
	return machine.rk3588 && (is_raw(event, 0x6) || is_raw(event, 0xc) ||
	                          is_generic(event, PERF_COUNT_HW_BRANCH_INSTRUCTIONS));
}

/* The same function passes on a code that the core lacks; here, those from 0x8000 up. No guest ever
 * runs, but drivers/perf/arm_v7_pmu.c, armv7pmu_set_event_filter, does not look at exclude_host. */
static bool counts_nothing(const struct event *event)
{
	return event->core != NO_CORE &&
	       (machine.dead || (machine.timed && stays_at_zero(event)) ||
	        (event->attr.exclude_host && !machine.armv7) ||
	        (event->attr.exclude_user && event->attr.exclude_kernel) ||
	        (!machine.x86 && !machine.weighted && event->attr.type >= PERF_TYPE_RAW &&
	         event->attr.config >= 0x8000));
}

static void make_up(const struct event *event, struct reading *reading)
{
	const struct event *leader = event->leader;
	bool software = event->attr.type == PERF_TYPE_SOFTWARE;
	uint64_t each = event->attr.type >= FIRST_UNCORE ? event->attr.config
	                : is_weighted(event)             ? 1
	                                                 : 1000;

	reading->enabled = reading->running = leader->on ? now() - leader->time : leader->time;
	reading->raw = each * (leader->on ? ticks() - leader->ticks : leader->ticks);
	if (event->cycles || is_timed(event) ||
	    (software && event->attr.config <= PERF_COUNT_SW_TASK_CLOCK))
		reading->raw = reading->enabled;
}

static struct reading real_reading(int fd)
{
	struct reading reading = { 0 };

	__real_read(fd, &reading, sizeof reading);
	return reading;
}

static ssize_t measure(const struct event *event, struct reading *reading)
{
	ssize_t size = __real_read((int)(event - events), reading, sizeof *reading);
	double share = event->leader->failed ? 1 : turn(event->leader);

	bool idles = machine.timed && event->absent && event->pid == -1;

	reading->raw += event->retired;
	if (event->made_up || idles)
		make_up(event, reading);
	if (is_weighted(event))
		reading->raw *= weight(event);
	if (is_timed(event))
		reading->raw = is_sampled(event) ? sampled_count(event, reading->raw)
		                                 : timed_count(event, reading->raw);
	if (event->absent && !idles)
		reading->raw = reading->running = 0;
	if (counts_nothing(event))
		reading->raw = 0;
	/* arch/x86/events/amd/core.c, amd_core_hw_config; a guest's time is still user time. */
	if (machine.vmm && event->core != NO_CORE && event->attr.exclude_guest)
		reading->raw /= 100;
	if (counts_on_first_kind_only(event))
		reading->raw = portion(reading->raw, 0, 3);
	if (machine.stall && event->cycles && !event->attr.sample_period &&
	    reading->raw > (uint64_t)machine.stall)
		reading->raw = (uint64_t)machine.stall;
	if (machine.drops && event->attr.sample_period == 1)
		reading->raw += reading->raw / 20;
	if (event->timekeeper) {
		struct reading twin = real_reading(event->timekeeper);

		reading->enabled = twin.enabled;
		reading->running = twin.running;
	}
	if (migrates(event)) {
		reading->raw =
		        portion(reading->raw, group_core(event->leader), machine.timed ? 2 : 3);
		reading->running = portion(reading->running, group_core(event->leader), 2);
	}
	if (share < 1) {
		reading->raw = (uint64_t)((double)reading->raw * share);
		reading->running = (uint64_t)((double)reading->running * share);
	}
	return size;
}

static uint64_t true_count(const struct event *event)
{
	struct reading reading;

	measure(event, &reading);
	return reading.raw;
}

static uint64_t width_mask(void)
{
	return UINT64_MAX >> (64 - machine.width);
}

static uint64_t hardware_register(const struct event *event)
{
	return (event->previous + true_count(event) - event->count) & width_mask();
}

static void publish(const struct event *event)
{
	if (!event->page)
		return;
	event->page->lock += 2;
	event->page->index = machine.index0 ? 0 : event->index;
	event->page->offset = (int64_t)(event->count - (event->page->index ? event->previous : 0));
	event->page->pmc_width = (uint16_t)machine.width;
	event->page->cap_user_rdpmc = !machine.no_rdpmc;
}

/* As in the kernel, what is remembered of the register here is not sign-extended. */
static void update(struct event *event)
{
	uint64_t count = true_count(event);

	event->previous = (event->previous + count - event->count) & width_mask();
	event->count = count;
}

/* Puts the calling thread's events on the PMU afresh: each in another register than before, which
 * starts at another negative value. */
static void reschedule(void)
{
	static uint32_t round;

	round++;
	EACH (event) {
		struct event *leader = event->leader;

		if (event == leader && event->on && event->attr.pinned && turn(leader) == 0)
			leader->failed = true;
		if (event->pid != 0 || event->core == NO_CORE)
			continue;
		event->count = true_count(event);
		event->previous = 0 - (width_mask() / 2 - round % 16 * 0x100000);
		event->index = 1 + ((uint32_t)(event - events) + round) % 64 + (round % 2 << 30);
		if (!leader->on || leader->failed)
			event->index = 0;
		publish(event);
	}
}

static void retire(uint64_t count)
{
	EACH (event)
		if (event->pid == 0 && event->core != NO_CORE && !event->cycles &&
		    event->leader->on && !event->leader->failed)
			event->retired += count;
}

/* The overflow interrupt comes late, so that a wrapped register can be seen. */
void fake_retire(uint64_t count)
{
	EACH (event)
		if (event->index && hardware_register(event) <= width_mask() / 2)
			reschedule();
	retire(count);
}

void fake_hold(unsigned counters)
{
	machine.held = counters;
	reschedule();
}

static void *stall(void *unused)
{
	for (uint64_t ran = 0; ran < (uint64_t)machine.stall;) {
		usleep(5000);
		ran = 0;
		EACH (event)
			ran += event->timekeeper ? real_reading(event->timekeeper).running : 0;
	}
	EACH (event)
		if (event->timekeeper)
			__real_ioctl((int)(event - events), PERF_EVENT_IOC_DISABLE, 0);
	return unused;
}

static void start_stall_timer(void)
{
	static bool started;

	if (!started)
		start_thread(stall);
	started = true;
}

/* ==== rdpmc ============================================================== */

#ifdef __x86_64__
static void preempt_if(bool due)
{
	if (!machine.race || !due)
		return;
	fake_races++;
	reschedule();
}

static void emulate_rdpmc(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	uint64_t value = 0x5555555555555555 & width_mask(); /* someone else's counter */

	if (info->si_code != SI_KERNEL || memcmp((void *)registers[REG_RIP], "\x0f\x33", 2) != 0) {
		signal(number, SIG_DFL);
		return;
	}
	if (machine.no_rdpmc || (uint32_t)registers[REG_RCX] == UINT32_MAX)
		die("rdpmc would have trapped");
	preempt_if(++fake_rdpmcs % 7 == 2);
	retire(1);
	EACH (event)
		if (event->page && event->index == (uint32_t)registers[REG_RCX] + 1)
			value = hardware_register(event);
	preempt_if(fake_rdpmcs % 7 == 5);
	registers[REG_RAX] = (uint32_t)value;
	registers[REG_RDX] = (uint32_t)(value >> 32);
	registers[REG_RIP] += 2;
}
#endif

static void *map_counter_page(struct event *event, size_t size)
{
	event->page = __real_mmap64(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
	                            -1, 0);
	madvise(event->page, size, MADV_DONTFORK);
#ifdef __x86_64__
	struct sigaction action = { .sa_sigaction = emulate_rdpmc, .sa_flags = SA_SIGINFO };

	sigaction(SIGSEGV, &action, NULL);
#else
	machine.no_rdpmc = true;
#endif
	publish(event);
	return event->page;
}

/* ==== perf_event_open ====================================================
 * Each check returns 0 or an errno, and they come in the kernel's order. */

static bool has_excludes(const struct perf_event_attr *attr)
{
	return attr->exclude_user || attr->exclude_kernel || attr->exclude_hv ||
	       attr->exclude_idle || attr->exclude_host || attr->exclude_guest;
}

static int check_version(const struct perf_event_attr *attr, unsigned long flags)
{
	enum { FORMAT_LOST = 1 << 4 };
	uint64_t bits;

	memcpy(&bits, &attr->read_format + 1, sizeof bits);
	if (machine.version < 600 && attr->read_format & FORMAT_LOST)
		return EINVAL;
	if (machine.version < 512 && bits >> 34)
		return EINVAL;
	if (machine.version > 310)
		return 0;
	if (flags & PERF_FLAG_FD_CLOEXEC || bits >> 23 ||
	    attr->sample_type >= PERF_SAMPLE_IDENTIFIER)
		return EINVAL;
	return attr->type == PERF_TYPE_SOFTWARE && attr->config >= PERF_COUNT_SW_DUMMY ? ENOENT : 0;
}

static int kind_of_cpu(int cpu)
{
	/* drivers/perf/arm_pmu.c, armpmu_event_init: a CPU outside the PMU's own is ENOENT. */
	return (machine.kinds == 2 || machine.partial) && cpu >= machine.second;
}

/* Finds the kind of core that a hardware event is for. */
static int bind_core(struct event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	bool generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
	uint32_t type = generic ? (uint32_t)(attr->config >> 32) : attr->type;

	if (generic && type && machine.version < 513) {
		if (attr->type == PERF_TYPE_HARDWARE)
			return EINVAL;
		type = 0;
	}
	/* drivers/perf/arm_pmu.c, armpmu_alloc, has PERF_PMU_CAP_EXTENDED_HW_TYPE from Linux 6.6 on. */
	if (machine.no_pmu || (generic && type && !machine.x86 && machine.version < 606 &&
	                       (machine.biglittle || machine.timed)))
		return ENOENT;
	if (!type || (type == PERF_TYPE_RAW && !machine.hybrid))
		type = machine.types[event->cpu < 0 ? 0 : kind_of_cpu(event->cpu)];
	for (int core = 0; core < machine.kinds; core++)
		if (type == machine.types[core] &&
		    (event->cpu < 0 || kind_of_cpu(event->cpu) == core))
			event->core = core;
	event->cycles = generic ? attr->type == PERF_TYPE_HARDWARE && !(uint32_t)attr->config
	                        : attr->config == (machine.x86 ? 0x3c : 0x11);
	event->cycles = event->cycles && !machine.weighted;
	if (event->core == NO_CORE)
		return ENOENT;
	if (!machine.timed)
		return 0;
	event->code = generic ? generic_code(event) : attr->config;
	return generic && !event->code ? ENOENT : 0;
}

static int check_x86(const struct event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	/* arch/x86/events/amd/ibs.c: forward_event_to_ibs, and the capabilities of perf_ibs_op. */
	if (machine.amd && attr->precise_ip)
		return attr->precise_ip > 2                         ? EOPNOTSUPP
		       : !event->cycles                             ? ENOENT
		       : has_excludes(attr) || !attr->sample_period ? EINVAL
		                                                    : 0;
	/* arch/x86/events/core.c, x86_pmu_hw_config. */
	if (attr->precise_ip && !attr->sample_period)
		return EINVAL;
	/* arch/x86/events/intel/core.c, intel_pmu_hw_config: slots must lead a top-down event. */
	if ((is_raw(event, 0x8000) || is_raw(event, 0x8100) || is_raw(event, 0x8200) ||
	     is_raw(event, 0x8300)) &&
	    (attr->sample_period || !is_raw(event->leader, 0x400)))
		return EINVAL;
	/* The same file, glp_hw_cache_event_ids and intel_pmu_init_grt: the small cores have no event
	 * for loads that miss the L1 data cache. */
	if (machine.small_lacks && event->core == 1 && attr->type == PERF_TYPE_HW_CACHE &&
	    (uint32_t)attr->config == PERF_COUNT_HW_CACHE_RESULT_MISS << 16)
		return ENOENT;
	return 0;
}

/* drivers/perf/apple_m1_cpu_pmu.c, m1_pmu_event_affinity: of 10 counters, 2 can take instructions,
 * 3 branches, 9 cycles, and 8 most others. */
static bool has_room_on_m1(const struct event *added)
{
	int room = is_generic(added, PERF_COUNT_HW_INSTRUCTIONS)          ? 2
	           : is_generic(added, PERF_COUNT_HW_BRANCH_INSTRUCTIONS) ? 3
	           : added->cycles                                        ? 9
	                                                                  : 8;

	EACH (event)
		room -= event->leader == added->leader && event->attr.config == added->attr.config;
	return room > 0;
}

/* arch/x86/events/intel/uncore.c, uncore_validate_group; and kernel/events/core.c, perf_event_open:
 * a group holds the events of one PMU, and a unit has four counters. */
static int check_uncore_group(const struct event *added)
{
	int size = 0;

	EACH (event) {
		if (event->leader != added->leader || event->attr.type == PERF_TYPE_SOFTWARE)
			continue;
		if (event->attr.type != added->attr.type || ++size == 4)
			return EINVAL;
	}
	return 0;
}

static int check_hardware(struct event *event)
{
	int error = bind_core(event);

	if (error || (machine.x86 && (error = check_x86(event))))
		return error;
	/* kernel/events/core.c: perf_try_init_event judges the exclude bits before perf_event_open
	 * asks for an interrupt. */
	if (machine.no_interrupt && event->attr.sample_period &&
	    !(machine.no_exclude && has_excludes(&event->attr)))
		return EOPNOTSUPP;
	if (machine.apple && !event->attr.exclude_guest) /* m1_pmu_set_event_filter */
		return EOPNOTSUPP;
	if (machine.m1 && !has_room_on_m1(event))
		return EINVAL;
	if (machine.no_exclude && has_excludes(&event->attr))
		return EINVAL;
	if (machine.busy)
		return EBUSY;
	if (event->leader == event)
		return 0;
	int core = group_core(event->leader);
	/* drivers/perf/arm_pmu.c and arch/x86/events/core.c, validate_group: against an empty PMU. */
	if (machine.timed) {
		struct demand demand = with_group((struct demand){ 0 }, event->leader);

		demand_add(&demand, event->code);
		return is_met(demand, event->core) && (core == NO_CORE || core == event->core)
		               ? 0
		               : EINVAL;
	}
	return group_size(event->leader) >= machine.counters ||
	                       (core != NO_CORE && core != event->core)
	               ? EINVAL
	               : 0;
}

static int check(struct event *event, unsigned long flags)
{
	const struct perf_event_attr *attr = &event->attr;
	bool whole_cpu = event->pid == -1 || flags & PERF_FLAG_PID_CGROUP;
	int error = 0;

	if (machine.enosys)
		return ENOSYS;
	if (machine.gvisor) /* gVisor's pkg/sentry/syscalls/linux/linux64.go */
		return ENODEV;
	if (flags > 15)
		return EINVAL;
	if (machine.paranoid > 2)
		return EACCES;
	if ((error = check_version(attr, flags)))
		return error;
	if (machine.paranoid > 1 && !attr->exclude_kernel)
		return EACCES;
	if (event->cpu >= machine.cpus || (whole_cpu && event->cpu < 0))
		return EINVAL;
	if (attr->type >= FIRST_UNCORE && attr->type <= LAST_UNCORE)
		error = !whole_cpu || attr->sample_period || has_excludes(attr)
		                ? EINVAL
		                : check_uncore_group(event);
	else if (attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
	         attr->type != PERF_TYPE_BREAKPOINT)
		error = check_hardware(event);
	if (error)
		return error;
	if (whole_cpu && machine.paranoid > 0)
		return EACCES;
	if (whole_cpu && event->cpu >= 100 && event->cpu <= 103)
		return ENODEV;
	event->made_up = whole_cpu && !attr->sample_type;
	event->absent = !event->made_up && event->cpu >= machine.real_cpus;
	return 0;
}

/* A clock, at the period in which the event's own would pass. */
static void back_with_clock(const struct event *event, struct perf_event_attr *attr)
{
	attr->config = event->pid == -1 ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK;
	if (!attr->sample_period)
		return;
	if (getuid() == 0)
		attr->exclude_kernel = event->attr.exclude_kernel;
	attr->exclude_callchain_kernel = attr->exclude_kernel;
	attr->task = is_sampled(event);
	if (!attr->freq && !counts_nothing(event))
		attr->sample_period =
		        1 + (uint64_t)((double)attr->sample_period / per_nanosecond(event));
}

/* Opens the real event that stands behind a fake one. It needs no privilege unless it is real. */
static long open_backing(const struct event *event, int group, unsigned long flags)
{
	struct perf_event_attr attr = event->attr;
	bool idle = event->made_up || event->absent;

	attr.size = sizeof attr;
	if (event->core != NO_CORE || idle) {
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = event->cycles ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_PAGE_FAULTS;
		attr.config1 = attr.config2 = 0;
		attr.exclude_kernel = attr.exclude_callchain_kernel = 1;
		attr.precise_ip = 0;
	}
	if (is_timed(event))
		back_with_clock(event, &attr);
	if (idle || counts_nothing(event))
		attr.config = PERF_COUNT_SW_DUMMY;
	if (machine.kinds == 2 && !machine.timed && event->core != NO_CORE && event->cpu < 0 &&
	    !attr.freq)
		attr.sample_period = attr.sample_period * 4 / (event->core ? 1 : 3);
	if (!idle)
		return __real_syscall(SYS_perf_event_open, &attr, event->pid, event->cpu, group,
		                      flags);
	attr.mmap = attr.mmap2 = attr.mmap_data = attr.comm = attr.task = 0;
	return __real_syscall(SYS_perf_event_open, &attr,
	                      event->made_up || event->pid < 0 ? 0 : event->pid, 0, group,
	                      flags & PERF_FLAG_FD_CLOEXEC);
}

static void switch_to(struct event *event, bool on)
{
	if ((event->made_up || event->absent) && event->on != on) {
		event->time = now() - event->time;
		event->ticks = ticks() - event->ticks;
	}
	event->on = on;
	event->failed = event->failed && !on;
	if (event->core != NO_CORE)
		reschedule();
}

static long open_event(const void *attr, int pid, int cpu, int group, unsigned long flags)
{
	const uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	static int opened;
	struct event event = { .pid = pid, .cpu = cpu, .core = NO_CORE, .serial = ++opened };
	uint32_t size = ((const uint32_t *)attr)[1];

	memcpy(&event.attr, attr, size < sizeof event.attr ? size : sizeof event.attr);
	if (event.attr.read_format & PERF_FORMAT_GROUP)
		die("group reads are not modelled");
	event.attr.read_format |= times;
	event.leader = event_of(group) ? event_of(group) : &event;
	int error = check(&event, flags);
	if (error) {
		errno = error;
		return -1;
	}
	long fd = open_backing(&event, group, flags);
	if (fd < 0)
		return fd;
	if (fd >= MAX_FDS)
		die("too many descriptors");
	event.open = true;
	event.loop_count = NO_LOOP;
	if (machine.timed)
		__real_ioctl((int)fd, PERF_EVENT_IOC_ID, &event.id);
	event.leader = &events[group < 0 ? fd : group];
	events[fd] = event;
	if (events_end <= &events[fd])
		events_end = &events[fd + 1];
	switch_to(&events[fd], !event.attr.disabled || event.attr.enable_on_exec);
	if (machine.stall && event.cycles && event.attr.sample_period && pid > 0) {
		event.attr.sample_period = event.attr.freq = 0;
		events[fd].timekeeper = (int)open_backing(&event, -1, PERF_FLAG_FD_CLOEXEC);
		start_stall_timer();
	}
	return fd;
}

/* ==== The wrapped calls ================================================== */

ssize_t __wrap_read(int fd, void *to, size_t size);

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	enum { WIPEONFORK = 18, FIRST_CALL_OF_LINUX_5 = 424 };

	if (number != SYS_madvise)
		stop_stepping();
	if (number == SYS_perf_event_open)
		return open_event((const void *)a, (int)b, (int)c, (int)d, (unsigned long)e);
	if (number == SYS_read)
		return __wrap_read((int)a, (void *)b, (size_t)c);
	if (machine.version <= 310 &&
	    (number >= FIRST_CALL_OF_LINUX_5 || (number == SYS_madvise && (int)c == WIPEONFORK))) {
		errno = number == SYS_madvise ? EINVAL : ENOSYS;
		return -1;
	}
	return __real_syscall(number, a, b, c, d, e, f);
}

static void log_once(struct event *event)
{
	const char *path = getenv("FAKE_LOG");

	if (!path || event->logged || event->core == NO_CORE || event->pid <= 0)
		return;
	FILE *log = fopen(path, "a");
	if (!log)
		die("FAKE_LOG cannot be written");
	fprintf(log, "%d %llx\n", event->leader->serial, (unsigned long long)code_of(event));
	fclose(log);
	event->logged = true;
}

static bool is_alone(const struct event *one)
{
	EACH (event)
		if (event != one && event->pid == one->pid && event->core != NO_CORE)
			return false;
	return true;
}

ssize_t __wrap_read(int fd, void *to, size_t size)
{
	struct event *event = event_of(fd);
	struct reading reading;

	if (!event)
		return __real_read(fd, to, size);
	fake_reads++;
	copy_rings();
	log_once(event);
	if (event->failed)
		return 0;
	retire(1);
	if (event->index)
		update(event);
	ssize_t got = measure(event, &reading);
	if (got < 0 || (size_t)got > size)
		die("a counter cannot be read");
	memcpy(to, &reading, (size_t)got);
	if (is_timed(event) && event->pid == 0 && !event->was_read && rate_of(event)->happening &&
	    !counts_nothing(event) && is_alone(event)) {
		event->first_count = reading.raw;
		step_through_loop(rate_of(event)->happening, &event->loop_count);
	}
	event->was_read = true;
	return got;
}

int __wrap_ioctl(int fd, unsigned long command, unsigned long argument)
{
	struct event *event = event_of(fd);

	if (event && command == PERF_EVENT_IOC_ID && machine.version <= 310) {
		errno = ENOTTY;
		return -1;
	}
	if (event && command == PERF_EVENT_IOC_RESET)
		update(event);
	if (event && event->timekeeper &&
	    (command == PERF_EVENT_IOC_ENABLE || command == PERF_EVENT_IOC_DISABLE))
		__real_ioctl(event->timekeeper, command, argument);
	int result = __real_ioctl(fd, command, argument);

	copy_rings();
	if (event && command == PERF_EVENT_IOC_RESET) {
		event->count = event->retired = 0;
		publish(event);
	}
	if (event && command == (event->on ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE))
		switch_to(event, !event->on);
	else if (event && command == PERF_EVENT_IOC_ENABLE && event->failed)
		switch_to(event, true);
	return result;
}

void *__wrap_mmap64(void *at, size_t size, int protection, int flags, int fd, off64_t offset)
{
	struct event *event = event_of(fd);

	if (event && event->core != NO_CORE && size == (size_t)getpagesize())
		return map_counter_page(event, size);
	if (event && machine.timed && (event->absent || is_sampled(event)))
		return map_copied_ring(event, size);
	return __real_mmap64(at, size, protection, flags, fd, offset);
}

int __wrap_munmap(void *at, size_t size)
{
	EACH (event)
		if (event->page == at)
			event->page = NULL;
	unmap_copied_ring(at);
	return __real_munmap(at, size);
}

int __wrap_close(int fd)
{
	struct event *closed = event_of(fd);

	stop_stepping();
	if (closed) {
		closed->open = false;
		if (closed->timekeeper)
			__real_close(closed->timekeeper);
		EACH (event)
			if (event->leader == closed)
				event->leader = event;
	}
	return __real_close(fd);
}

static const char *redirect(const char *path, char *buffer)
{
	static const char *const trees[] = { "/sys/bus/",       "/sys/devices/",
		                             "/sys/firmware/",  "/proc/sys/kernel",
		                             "/proc/cpuinfo",   "/sys/class/dmi",
		                             "/sys/hypervisor", "/proc/device-tree" };

	for (size_t i = 0; i < sizeof trees / sizeof *trees; i++) {
		if (strncmp(path, trees[i], strlen(trees[i])) == 0) {
			snprintf(buffer, PATH_MAX, "%s%s", machine.root, path);
			return buffer;
		}
	}
	return path;
}

/* The host's /proc/stat. On bare metal the time that the host's own hypervisor took passes for
 * interrupts, as both are in task-clock and not in rusage. */
static int open_cpu_times(void)
{
	enum { IRQ = 5, STEAL = 7, COLUMNS = 10 };
	int fd = memfd_create("stat", MFD_CLOEXEC);
	FILE *real = fopen("/proc/stat", "re");
	char line[512];

	for (int row = 0; real && fgets(line, sizeof line, real); row++) {
		unsigned long long times[COLUMNS];
		char *at = line + strcspn(line, " ");

		if (strncmp(line, "cpu", 3) != 0) {
			dprintf(fd, "%s", line);
			continue;
		}
		dprintf(fd, row ? "%.*s" : "%.*s ", (int)(at - line), line);
		for (int column = 0; column < COLUMNS; column++)
			times[column] = strtoull(at, &at, 10);
		/* The first row is the sum, and the second CPU 0's; both are in hundredths of a second. */
		times[IRQ] += row < 2 ? machine.interrupt_time / 10000 : 0;
		times[IRQ] += machine.guest ? 0 : times[STEAL];
		times[STEAL] = machine.guest ? times[STEAL] + (row < 2) : 0;
		for (int column = 0; column < COLUMNS; column++)
			dprintf(fd, " %llu", times[column]);
		dprintf(fd, "\n");
	}
	if (real)
		fclose(real);
	lseek(fd, 0, SEEK_SET);
	return fd;
}

int __wrap_open64(const char *path, int flags, mode_t mode)
{
	char buffer[PATH_MAX];

	stop_stepping();
	if (strcmp(path, "/proc/stat") == 0)
		return open_cpu_times();
	return __real_open64(redirect(path, buffer), flags, mode);
}

int __wrap_access(const char *path, int mode)
{
	char buffer[PATH_MAX];

	return __real_access(redirect(path, buffer), mode);
}

uid_t __wrap_geteuid(void)
{
	return machine.paranoid == UNSET ? 0 : 65534;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = __real_clock_gettime(clock, time);

	copy_rings();
	return result;
}

static void take_out_interrupts(struct timeval *time)
{
	long whole = time->tv_sec * 1000000 + time->tv_usec,
	     taken = whole * machine.interrupts / 100;

	machine.interrupt_time += (uint64_t)taken;
	*time = (struct timeval){ (whole - taken) / 1000000, (whole - taken) % 1000000 };
}

/* kernel/sched/core.c, update_rq_clock_task, under CONFIG_IRQ_TIME_ACCOUNTING. */
pid_t __wrap_wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
	copy_rings();
	pid_t ended = __real_wait4(pid, status, options, usage);

	if (ended > 0 && usage) {
		take_out_interrupts(&usage->ru_utime);
		take_out_interrupts(&usage->ru_stime);
	}
	return ended;
}
