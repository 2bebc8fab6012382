/* one-function MILLISECONDS [stop]: spends that much CPU time in the function that -DWORK names;
 * with `stop`, once SIGCONT has come. Builds whose names are equally long have the same size and
 * layout. It also serves as a library. */
#include "busy.h"

#include <signal.h>

#ifndef WORK
#define WORK old_work
#endif

PROFILED void WORK(unsigned long milliseconds)
{
	stay_busy(milliseconds);
}

int main(int argc, char **argv)
{
	usage_unless(argc == 2 || argc == 3, "MILLISECONDS [stop]");
	if (argc == 3)
		raise(SIGSTOP);
	WORK((unsigned long)number(argv[1]));
	return 0;
}
