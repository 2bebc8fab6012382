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

/* Runs exactly two instructions a turn on x86, Arm and RISC-V, and touches no memory. The alignment
 * keeps every copy of the loop equally fast. `turns` is at least 1. */
static inline __attribute__((always_inline)) void spin(unsigned long turns)
{
#if defined(__x86_64__) || defined(__i386__)
	__asm__ volatile(".p2align 4\n1: dec %0\n jnz 1b" : "+r"(turns) : : "cc");
#elif defined(__aarch64__) || defined(__arm__)
	__asm__ volatile(".p2align 4\n1: subs %0, %0, #1\n bne 1b" : "+r"(turns) : : "cc");
#elif defined(__riscv)
	__asm__ volatile(".p2align 4\n1: addi %0, %0, -1\n bnez %0, 1b" : "+r"(turns));
#else
	while (--turns)
		__asm__ volatile("" : "+r"(turns));
#endif
}

#endif
