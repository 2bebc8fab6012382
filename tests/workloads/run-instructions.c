/* run-instructions N: runs N user instructions in loop(), beyond those of starting and exiting. */
#include "workload.h"

PROFILED static void loop(unsigned long long turns)
{
	/* A 32-bit register holds the count. */
	const unsigned long most = 1UL << 30;

	for (; turns > most; turns -= most)
		spin(most);
	if (turns > 0)
		spin((unsigned long)turns);
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2, "N");
	loop(number(argv[1]) / 2);
	return 0;
}
