/* Counts what a loop of the calling thread executes, on a host with no PMU. It single-steps a few turns
 * of the next loop that ends in `dec; jnz`, and multiplies by the turns that the register holds. */
#ifndef STEPPER_H
#define STEPPER_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

enum happening {
	UNSEEN,
	INSTRUCTION,
	BRANCH,
	TAKEN_BRANCH,
	MISPREDICTION, /* of a predictor that expects each branch to go as it last did */
	LOAD,
	STORE,
	REFILL, /* of a cache with one line */
	HAPPENINGS
};

static struct stepper {
	enum happening wanted;
	uint64_t *result;
	const uint8_t *last; /* the instruction that has just run */
	uint64_t steps, turns, seen[HAPPENINGS], line;
	volatile bool cancelled;
	bool went[256]; /* by the low byte of a branch's address */
} stepper;

/* A step takes microseconds, so what is plainly no known work had better say so. */
static void stop_stepping(void)
{
	stepper.cancelled = true;
}

#ifdef __x86_64__
enum { TRAP_FLAG = 0x100, MOST_STEPS = 20000 };

static bool is_rex_w(const uint8_t *code)
{
	return (code[0] & 0xf8) == 0x48;
}

/* The register in the low bits of a ModRM or SIB byte, after that REX prefix. */
static uint64_t register_value(const greg_t *registers, uint8_t rex, uint8_t byte)
{
	static const int order[] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
		                     REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
		                     REG_R12, REG_R13, REG_R14, REG_R15 };

	return (uint64_t)registers[order[(rex & 1) << 3 | (byte & 7)]];
}

static void note_branch(const uint8_t *code, const uint8_t *next)
{
	if ((code[0] & 0xf0) != 0x70 && code[0] != 0xeb) /* jcc and jmp, by a byte */
		return;
	bool taken = next != code + 2, *went = &stepper.went[(uintptr_t)code % 256];

	stepper.seen[BRANCH]++;
	stepper.seen[TAKEN_BRANCH] += taken;
	stepper.seen[MISPREDICTION] += taken != *went;
	*went = taken;
}

static void note_move(const uint8_t *code, const greg_t *registers)
{
	enum { MOV_TO_MEMORY = 0x89, MOV_FROM_MEMORY = 0x8b, HAS_SIB = 4 };

	if (!is_rex_w(code) || code[2] >> 6 == 3)
		return;
	stepper.seen[STORE] += code[1] == MOV_TO_MEMORY;
	if (code[1] != MOV_FROM_MEMORY)
		return;
	uint64_t line = register_value(registers, code[0], code[2 + (code[2] % 8 == HAS_SIB)]) / 64;

	stepper.seen[LOAD]++;
	stepper.seen[REFILL] += line != stepper.line;
	stepper.line = line;
}

static bool ends_turn(const uint8_t *last, const uint8_t *next)
{
	return last && is_rex_w(last) && last[1] == 0xff && (last[2] & 0xf8) == 0xc8 &&
	       next[0] == 0x75 && next[1] >= 0x80;
}

/* Returns whether enough has been seen. A coin takes many turns to show its odds. */
static bool note_turn(uint64_t left)
{
	if (!stepper.turns) {
		stepper.turns = left + 1;
		memset(stepper.seen, 0, sizeof stepper.seen);
		return !left;
	}
	uint64_t watched = stepper.turns - 1 - left;

	if (left && watched < (stepper.wanted == MISPREDICTION ? 200 : 8))
		return false;
	*stepper.result = stepper.seen[stepper.wanted] * stepper.turns / watched;
	return true;
}

static void on_step(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	const uint8_t *last = stepper.last, *next = (const uint8_t *)registers[REG_RIP];
	bool calls_kernel = next[0] == 0x0f && next[1] == 0x05 && registers[REG_RAX] != SYS_madvise;

	(void)number;
	(void)info;
	stepper.last = next;
	if (stepper.turns) {
		stepper.seen[INSTRUCTION]++;
		note_branch(last, next);
		note_move(next, registers);
	}
	if (calls_kernel || stepper.cancelled || ++stepper.steps > MOST_STEPS ||
	    (ends_turn(last, next) && note_turn(register_value(registers, last[0], last[2]))))
		registers[REG_EFL] &= ~TRAP_FLAG;
}

/* Leaves `result` alone if a system call comes before any such loop. */
static void step_through_loop(enum happening wanted, uint64_t *result)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };
	sigset_t trap;

	stepper = (struct stepper){ .wanted = wanted, .result = result };
	sigemptyset(&trap);
	sigaddset(&trap, SIGTRAP);
	sigaction(SIGTRAP, &action, NULL);
	sigprocmask(SIG_UNBLOCK, &trap, NULL);
	/* The 128 bytes below the stack pointer are the compiler's. */
	__asm__ volatile("sub $128, %%rsp; pushf; orl %0, (%%rsp); popf; add $128, %%rsp"
	                 :
	                 : "i"(TRAP_FLAG)
	                 : "cc", "memory");
}
#else
static void step_through_loop(enum happening wanted, uint64_t *result)
{
	stepper = (struct stepper){ .wanted = wanted, .result = result };
}
#endif

#endif
