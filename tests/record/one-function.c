/* one-function MILLISECONDS: spends that much CPU time in the function that -DWORK names. Builds
 * whose names are equally long have the same size and layout. It also serves as a library. */
#include "busy.h"

#ifndef WORK
#define WORK old_work
#endif

PROFILED void WORK(unsigned long milliseconds)
{
	stay_busy(milliseconds);
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2, "MILLISECONDS");
	WORK((unsigned long)number(argv[1]));
	return 0;
}
