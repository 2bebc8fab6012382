/* bpf NAME: has the kernel run a BPF program of that name on a made-up packet, for 200 ms. The program only
 * multiplies, and is attached to nothing. */
#include "../workloads/workload.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <time.h>

enum { LENGTH = 200 };

int main(int argc, char **argv)
{
	static struct bpf_insn code[LENGTH];
	static union bpf_attr load, run;
	char packet[64] = "";

	usage_unless(argc == 2, "NAME");
	code[0] = (struct bpf_insn){ .code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = 1 };
	for (int each = 1; each < LENGTH - 1; each++)
		code[each] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL, .imm = 12345 };
	code[LENGTH - 1].code = BPF_JMP | BPF_EXIT;
	load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	load.insn_cnt = LENGTH;
	load.insns = (uintptr_t)code;
	load.license = (uintptr_t) "GPL";
	snprintf(load.prog_name, sizeof load.prog_name, "%s", argv[1]);
	long program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);

	require(program >= 0, "loading");
	run.test.prog_fd = (uint32_t)program;
	run.test.data_in = (uintptr_t)packet;
	run.test.data_size_in = sizeof packet;
	run.test.repeat = 10000;
	while (clock() < CLOCKS_PER_SEC / 5)
		require(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) == 0, "running");
	return 0;
}
