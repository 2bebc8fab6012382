/* as-nobody COMMAND...: gives up root, if it has it, and runs the command. */
#include "workload.h"

#include <grp.h>

enum { NOBODY = 65534 };

int main(int argc, char **argv)
{
	usage_unless(argc > 1, "COMMAND...");
	if (getuid() == 0)
		require(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY),
		        "giving up root");
	return become(argv + 1);
}
