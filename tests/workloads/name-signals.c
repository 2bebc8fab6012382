/* name-signals: writes its process id to descriptor 3, and then the name of each signal that it is
 * sent. Exits with 7 on SIGWINCH; or says "orphaned" and exits, if its parent ends first. */
#include "workload.h"

#include <signal.h>
#include <sys/prctl.h>

enum { REPORT = 3, DISMISSED = 7, PARENT_ENDED = SIGURG };

int main(void)
{
	static const char *const names[NSIG] = {
		[SIGHUP] = "HUP",   [SIGINT] = "INT",       [SIGQUIT] = "QUIT",
		[SIGUSR1] = "USR1", [SIGUSR2] = "USR2",     [SIGALRM] = "ALRM",
		[SIGTERM] = "TERM", [SIGVTALRM] = "VTALRM", [PARENT_ENDED] = "orphaned",
	};
	sigset_t all;
	int came;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	require(!prctl(PR_SET_PDEATHSIG, PARENT_ENDED), "prctl");
	dprintf(REPORT, "%ld\n", (long)getpid());
	do {
		require(!sigwait(&all, &came), "sigwait");
		if (names[came])
			dprintf(REPORT, "%s\n", names[came]);
	} while (came != SIGWINCH && came != PARENT_ENDED);
	return DISMISSED;
}
