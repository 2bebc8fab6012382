/* run-steps STEP...: does the work that the words describe; steps.h lists them. */
#include "steps.h"

int main(int argc, char **argv)
{
	usage_unless(argc > 1, "STEP...");
	run_steps(argv + 1);
	return 0;
}
