/* deny-perf EPERM|ENOSYS COMMAND...: runs the command under a seccomp filter that fails
 * perf_event_open with that error, as container runtimes do. */
#include "workload.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

int main(int argc, char **argv)
{
	usage_unless(argc > 2 && (!strcmp(argv[1], "EPERM") || !strcmp(argv[1], "ENOSYS")),
	             "EPERM|ENOSYS COMMAND...");
	unsigned error = strcmp(argv[1], "EPERM") == 0 ? EPERM : ENOSYS;
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { .len = sizeof filter / sizeof *filter, .filter = filter };

	require(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0, "no_new_privs");
	require(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program) == 0, "seccomp");
	return become(argv + 2);
}
