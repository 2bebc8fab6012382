/* nested TURNS: 75% in heavy and 25% in light, under outer and inner. Built for SVE, inner's frame
 * holds two vectors, so the unwind table gives its size in terms of the register VG. */
#include <stdlib.h>

#define KEPT __attribute__((noinline, noclone))

static volatile unsigned sink;

KEPT static void heavy(unsigned long turns)
{
	for (unsigned long i = 3 * turns; i > 0; i--)
		sink++;
}

KEPT static void light(unsigned long turns)
{
	for (unsigned long i = turns; i > 0; i--)
		sink++;
}

KEPT static void inner(unsigned long turns)
{
#ifdef __ARM_FEATURE_SVE
	__SVInt8_t first, second;

	__asm__ volatile("" : : "r"(&first), "r"(&second) : "memory");
#endif
	heavy(turns);
	light(turns);
	sink++;
}

KEPT static void outer(unsigned long turns)
{
	for (int round = 0; round < 10; round++)
		inner(turns / 10);
	sink++;
}

int main(int argc, char **argv)
{
	if (argc == 2)
		outer(strtoul(argv[1], NULL, 10));
	return 0;
}
