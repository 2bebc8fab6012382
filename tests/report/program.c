/* Code for forged samples to fall in. It is never run. */
#include <unistd.h>

#ifndef FIRST
#define FIRST alpha
#endif

static volatile int sink;

static inline __attribute__((always_inline)) void inlined(void)
{
	sink = 1; /* line: inlined */
}

__attribute__((noinline)) void FIRST(void)
{
	inlined(); /* line: caller */
}

__attribute__((noinline, used)) static void beta(void)
{
	sink = (int)getpid();
}

__attribute__((noinline)) void gamma_(void)
{
	sink = 3;
}

/* A function of 16 bytes, a gap of 48, and then a function of 32 that does not give its size. */
__asm__(".text\n.p2align 4\n"
        ".globl sized\n.type sized, %function\nsized: .skip 16\n.size sized, 16\n.skip 48\n"
        ".globl sizeless\n.type sizeless, %function\nsizeless: .skip 32\n"
        ".globl last\n.type last, %function\nlast: .skip 16\n.size last, 16\n");

int main(void)
{
	return 0;
}
