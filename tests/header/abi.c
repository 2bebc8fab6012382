/* Compares the ABI that pmu.h declares with the kernel's own headers. The script writes names.h: a
 * line for each constant and attribute bit of pmu.h, so that none can be left out. */
#include "check.h"

#include <linux/perf_event.h>
#include <linux/version.h>

#define SAME(ours, theirs) CHECK((uint64_t)(ours) == (uint64_t)(theirs));
#define CONSTANT(name) SAME(PMU__##name, PERF_##name)
#define BIT(name, field) CHECK(PMU__##name == flags_of((struct perf_event_attr){ .field = 1 }));
#define FIELD(ours, our_field, theirs, their_field) \
	SAME(offsetof(struct ours, our_field), offsetof(struct theirs, their_field)) \
	SAME(sizeof((struct ours *)0)->our_field, sizeof((struct theirs *)0)->their_field)
#define ATTR(field) FIELD(pmu__attr, field, perf_event_attr, field)
#define PAGE(field) FIELD(pmu__page, field, perf_event_mmap_page, field)
#define HEADER(field) FIELD(pmu__header, field, perf_event_header, field)

/* Linux 6.8 added this, so older headers cannot judge it. */
#ifndef PERF_BRANCH_ENTRY_INFO_BITS_MAX
#define PERF_SAMPLE_BRANCH_COUNTERS PMU__SAMPLE_BRANCH_COUNTERS
#endif

/* Linux 6.19 added these. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 19, 0)
#define PERF_RECORD_CALLCHAIN_DEFERRED PMU__RECORD_CALLCHAIN_DEFERRED
#define PERF_CONTEXT_USER_DEFERRED PMU__CONTEXT_USER_DEFERRED
#endif

static uint64_t flags_of(struct perf_event_attr theirs)
{
	struct pmu__attr ours;

	memcpy(&ours, &theirs, offsetof(struct pmu__attr, config1));
	return ours.flags;
}

static void all(void)
{
	/* clang-format off */
#if __has_include("names.h")
#include "names.h"
#else
	CHECK(!"names.h was written");
#endif
	ATTR(type) ATTR(size) ATTR(config) ATTR(sample_period) ATTR(sample_type) ATTR(read_format)
	ATTR(wakeup_watermark) ATTR(bp_type) ATTR(config1) ATTR(config2) ATTR(branch_sample_type)
	ATTR(sample_regs_user) ATTR(sample_stack_user) ATTR(clockid)
	PAGE(version) PAGE(compat_version) PAGE(lock) PAGE(index) PAGE(offset) PAGE(time_enabled)
	PAGE(time_running) PAGE(capabilities) PAGE(pmc_width) PAGE(data_head) PAGE(data_tail)
	HEADER(type) HEADER(misc) HEADER(size)
	SAME(offsetof(struct pmu__attr, config3), PERF_ATTR_SIZE_VER7)
	SAME(3 * PMU__PRECISE_IP, flags_of((struct perf_event_attr){ .precise_ip = 3 }))
	SAME(PMU__CAP_USER_RDPMC, (struct perf_event_mmap_page){ .cap_user_rdpmc = 1 }.capabilities)
	SAME(PMU__F_SETSIG, F_SETSIG) SAME(PMU__F_SETOWN_EX, F_SETOWN_EX) SAME(0, F_OWNER_TID)
	SAME(PMU__MAP_ANONYMOUS, MAP_ANONYMOUS) SAME(PMU__MADV_WIPEONFORK, MADV_WIPEONFORK)
	/* clang-format on */
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { { "all", all } };

	(void)argc;
	return RUN_CASE(cases, argv);
}
