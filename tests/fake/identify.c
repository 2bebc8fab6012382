/* identify VENDOR FAMILY MODEL: prints the table's name for a processor that cpuid cannot fake. */
#define PMU_IMPLEMENTATION
#include "pmu.h"

static const char table[] =
#include "events/amd.def"
        ;

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	struct pmu__identity identity = {
		argv[1], { strtoul(argv[2], NULL, 16), strtoul(argv[3], NULL, 16) }
	};
	const char *row = pmu__row_of(table, &identity);

	printf("%.*s\n", (int)strcspn(row + 1, " |"), row + 1);
	return 0;
}
