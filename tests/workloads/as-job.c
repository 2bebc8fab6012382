/* as-job [-stu] COMMAND...: runs the command as an interactive shell would: as the foreground job
 * of a new terminal, with every signal at its default. Prints the job's process id, and later how
 * it ended: "exit N" or "signal N". Exits with the status that a shell would give it.
 *
 * The job reads the terminal, and writes to the file `output`. What is written to the FIFO `keys`,
 * if there is one, is typed.
 *   -s  the job starts only once a line has been typed
 *   -t  it writes to the terminal, which is copied to `output`; a last line says whether the
 *       terminal's modes were "untouched", "restored" or "left changed"
 *   -u  it inherits unusual signals and limits */
#include "workload.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>

enum { LIMIT_SECONDS = 20, FEW_FILES = 200 };

static bool starts_on_key, writes_to_terminal, unusual;
static int master, terminal, output;
static struct termios first_modes;

static void open_terminal(void)
{
	require(setsid() > 0, "setsid");
	master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
	require(master >= 0 && !grantpt(master) && !unlockpt(master), "a new terminal");
	terminal = open(ptsname(master), O_RDWR | O_CLOEXEC);
	require(terminal >= 0 && !ioctl(terminal, TIOCSCTTY, 0) &&
	                !tcgetattr(terminal, &first_modes),
	        "taking the terminal");
}

static bool modes_differ(void)
{
	struct termios modes;

	require(!tcgetattr(terminal, &modes), "tcgetattr");
	return modes.c_lflag != first_modes.c_lflag || modes.c_iflag != first_modes.c_iflag ||
	       modes.c_oflag != first_modes.c_oflag;
}

static void set_limit(int resource, rlim_t most)
{
	struct rlimit limit;

	getrlimit(resource, &limit);
	limit.rlim_cur = most;
	require(!setrlimit(resource, &limit), "setrlimit");
}

static int become_job(char **command)
{
	sigset_t blocked;
	char key;

	require(!setpgid(0, 0) && !tcsetpgrp(terminal, getpid()), "taking the foreground");
	for (int each = 1; each < NSIG; each++)
		signal(each, SIG_DFL);
	sigemptyset(&blocked);
	set_limit(RLIMIT_CORE, 0);
	if (unusual) {
		signal(SIGHUP, SIG_IGN);
		signal(SIGPIPE, SIG_IGN);
		signal(SIGCHLD, SIG_IGN);
		signal(SIGALRM, SIG_IGN);
		signal(SIGUSR1, SIG_IGN);
		sigaddset(&blocked, SIGUSR2);
		sigaddset(&blocked, SIGTERM);
		set_limit(RLIMIT_NOFILE, FEW_FILES);
	}
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	dprintf(STDOUT_FILENO, "%ld\n", (long)getpid());
	dup2(terminal, STDIN_FILENO);
	dup2(writes_to_terminal ? terminal : output, STDOUT_FILENO);
	require(!starts_on_key || read(STDIN_FILENO, &key, 1) == 1, "waiting for a key");
	return become(command);
}

static bool relay(int from, int to)
{
	char bytes[BUFSIZ];
	ssize_t got = read(from, bytes, sizeof bytes);

	return got > 0 && write(to, bytes, (size_t)got) == got;
}

/* Returns the job's wait status. A job that outlasts the limit is killed. */
static int attend(pid_t job, const sigset_t *awaited, bool *modes_changed)
{
	enum { SCREEN, KEYS, SIGNALS, WATCHED };
	struct pollfd watched[WATCHED] = {
		[SCREEN] = { master, POLLIN, 0 },
		[KEYS] = { open("keys", O_RDWR), POLLIN, 0 },
		[SIGNALS] = { signalfd(-1, awaited, 0), POLLIN, 0 },
	};
	struct signalfd_siginfo came;
	int status;

	alarm(LIMIT_SECONDS);
	while (waitpid(job, &status, WNOHANG) != job) {
		poll(watched, WATCHED, -1);
		*modes_changed |= modes_differ();
		if (watched[SCREEN].revents)
			relay(master, output);
		if (watched[KEYS].revents)
			relay(watched[KEYS].fd, master);
		if (watched[SIGNALS].revents && read(watched[SIGNALS].fd, &came, sizeof came) > 0 &&
		    came.ssi_signo == SIGALRM) {
			fprintf(stderr, "as-job: killed after %d seconds\n", LIMIT_SECONDS);
			kill(-job, SIGKILL);
		}
	}
	while (relay(master, output))
		continue;
	return status;
}

int main(int argc, char **argv)
{
	bool modes_changed = false;
	sigset_t awaited;

	for (int option; (option = getopt(argc, argv, "+stu")) != -1;) {
		usage_unless(option != '?', "[-stu] COMMAND...");
		starts_on_key |= option == 's';
		writes_to_terminal |= option == 't';
		unusual |= option == 'u';
	}
	usage_unless(optind < argc, "[-stu] COMMAND...");
	output = open("output", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
	require(output >= 0, "output");
	open_terminal();
	signal(SIGTTOU, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	sigaddset(&awaited, SIGALRM);
	sigprocmask(SIG_BLOCK, &awaited, NULL);

	pid_t job = fork();
	require(job >= 0, "fork");
	if (job == 0)
		return become_job(argv + optind);
	int status = attend(job, &awaited, &modes_changed);

	/* Or else what the job left running would get SIGHUP when this program ends. */
	tcsetpgrp(terminal, getpid());
	if (WIFEXITED(status))
		printf("exit %d\n", WEXITSTATUS(status));
	else
		printf("signal %d\n", WTERMSIG(status));
	if (writes_to_terminal && modes_differ())
		puts("left changed");
	else if (writes_to_terminal)
		puts(modes_changed ? "restored" : "untouched");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
