// inlined ROUNDS: 75% in heavy and 25% in light. Both are inlined into both, and that into outer.
#include <cstdlib>

#define INLINED inline __attribute__((always_inline))

namespace work
{
static volatile unsigned sink;

static INLINED unsigned heavy(unsigned x, unsigned turns)
{
	for (unsigned i = 0; i < 3 * turns; i++)
		x = x * x + 1;
	return x;
}

static INLINED unsigned light(unsigned x, unsigned turns)
{
	for (unsigned i = 0; i < turns; i++)
		x = x * x + 3;
	return x;
}

static INLINED void both(unsigned turns)
{
	sink = light(heavy(sink, turns), turns);
}

__attribute__((noinline)) void outer(unsigned turns)
{
	both(turns);
}

// An inlined caller: the return address is in its code.
static INLINED void drive(unsigned rounds)
{
	for (unsigned round = 0; round < rounds; round++)
		outer(500000 + round * 618 % 1000 * 500);
}
} // namespace work

int main(int, char **argv)
{
	work::drive(std::atoi(argv[1]));
	return 0;
}
