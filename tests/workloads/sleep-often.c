/* sleep-often N [MICROSECONDS]: sleeps N times, for 1,000 by default: N context switches. */
#include "workload.h"

int main(int argc, char **argv)
{
	usage_unless(argc == 2 || argc == 3, "N [MICROSECONDS]");
	unsigned microseconds = argc == 3 ? (unsigned)number(argv[2]) : 1000;

	for (unsigned long long left = number(argv[1]); left > 0; left--)
		usleep(microseconds);
	return 0;
}
