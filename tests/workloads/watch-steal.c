/* watch-steal PERCENT: prints the time, in seconds since 1970, at the end of each second in which a
 * hypervisor has taken that much of the machine. */
#include "workload.h"

#include <time.h>

struct ticks {
	unsigned long long stolen, all;
};

static struct ticks ticks_now(void)
{
	enum { COLUMNS = 8 }; /* the last of them is steal */
	struct ticks ticks = { 0 };
	char line[256] = "", *at = line + strlen("cpu");
	FILE *file = fopen("/proc/stat", "r");

	require(file && fgets(line, sizeof line, file), "/proc/stat");
	fclose(file);
	for (int column = 0; column < COLUMNS; column++) {
		ticks.stolen = strtoull(at, &at, 10);
		ticks.all += ticks.stolen;
	}
	return ticks;
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2, "PERCENT");
	for (struct ticks before = ticks_now(), after;; before = after) {
		sleep(1);
		after = ticks_now();
		if (100 * (after.stolen - before.stolen) >=
		    number(argv[1]) * (after.all - before.all))
			dprintf(STDOUT_FILENO, "%lld\n", (long long)time(NULL));
	}
}
