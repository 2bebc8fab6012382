/* What the workloads share. Include it first. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Keeps a function whole, and under its own name, for a profile to find. */
#ifdef __clang__
#define PROFILED __attribute__((noinline))
#else
#define PROFILED __attribute__((noipa))
#endif

/* Gives a leaf function a frame, so that a walk of frame pointers finds its caller. */
#define KEEP_FRAME() __asm__ volatile("" : : "r"(__builtin_frame_address(0)))

static inline void require(bool succeeded, const char *what)
{
	if (succeeded)
		return;
	fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, strerror(errno));
	exit(2);
}

static inline void usage_unless(bool well_formed, const char *arguments)
{
	if (well_formed)
		return;
	fprintf(stderr, "usage: %s %s\n", program_invocation_short_name, arguments);
	exit(2);
}

static inline unsigned long long number(const char *text)
{
	char *end;
	unsigned long long value = strtoull(text, &end, 10);

	errno = EINVAL;
	require(end != text && *end == '\0', text);
	return value;
}

static inline int become(char **command)
{
	execvp(command[0], command);
	perror(command[0]);
	return 127;
}

/* Spelt out, since the compiler takes the size of assembly from its lines. */
#define FIVE_TIMES(text) text text text text text
#define SIXTY_NOPS FIVE_TIMES(FIVE_TIMES("nop\nnop\n") "nop\nnop\n")

/* Runs exactly two instructions a turn on x86, Arm and RISC-V, and touches no memory. The alignment
 * keeps every copy of the loop equally fast. `turns` is at least 1.
 *
 * An emulator takes its time over each branch and none over a nop, so the boards take 32 turns in
 * one stride, for a few more instructions a call. */
static inline __attribute__((always_inline)) void spin(unsigned long turns)
{
#if defined(__x86_64__) || defined(__i386__)
	__asm__ volatile(".p2align 4\n1: dec %0\n jnz 1b" : "+r"(turns) : : "cc");
#elif defined(__aarch64__) || defined(__arm__)
	__asm__ volatile("b 2f\n1:" SIXTY_NOPS "nop\n sub %0, %0, #32\n"
	                 "2: cmp %0, #32\n bhi 1b\n"
	                 "3: subs %0, %0, #1\n bne 3b"
	                 : "+r"(turns)
	                 :
	                 : "cc");
#elif defined(__riscv)
	__asm__ volatile("j 2f\n1:" SIXTY_NOPS "nop\n nop\n addi %0, %0, -32\n"
	                 "2: bgtu %0, %1, 1b\n"
	                 "3: addi %0, %0, -1\n bnez %0, 3b"
	                 : "+&r"(turns)
	                 : "r"(32UL));
#else
	while (--turns)
		__asm__ volatile("" : "+r"(turns));
#endif
}

#endif
