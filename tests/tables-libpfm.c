/* Reads event names, one a line, and prints "NAME CONFIG" for each that libpfm4 knows on the PMU
 * that LIBPFM_FORCE_PMU names. A second word on a line is libpfm4's own name for the event. */
#include <inttypes.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>

/* The user, kernel, interrupt and enable bits of the register, which the kernel sets itself. */
static const uint64_t control_bits = 0x530000;

int main(void)
{
	int error = pfm_initialize();
	if (error != PFM_SUCCESS) {
		fprintf(stderr, "libpfm4: %s\n", pfm_strerror(error));
		return 1;
	}
	char line[256];
	while (fgets(line, sizeof line, stdin)) {
		char name[128];
		char other_name[128];
		int words = sscanf(line, "%127s %127s", name, other_name);
		uint64_t codes[4];
		pfm_pmu_encode_arg_t encoding = { .codes = codes, .count = 4 };
		if (words > 0 && pfm_get_os_event_encoding(words == 2 ? other_name : name, PFM_PLM3,
		                                           PFM_OS_NONE, &encoding) == PFM_SUCCESS)
			printf("%s 0x%" PRIx64 "\n", name, codes[0] & ~control_bits);
	}
	return 0;
}
