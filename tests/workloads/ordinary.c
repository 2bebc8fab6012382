/* ordinary server|signals|inheritance|ids: programs that a careless observer would disturb. Each
 * writes what it saw to descriptor 3, and that is the same in every undisturbed run. */
#include "workload.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { REPORT = 3, CLIENTS = 3, REQUEST_SIZE = 100000, PAUSE_MICROSECONDS = 12000 };

static int arrivals[NSIG];

static void run_client(int connection, int turn)
{
	static char request[REQUEST_SIZE];

	usleep((unsigned)turn * PAUSE_MICROSECONDS);
	_exit(write(connection, request, sizeof request) != sizeof request);
}

/* Clients end while it waits, and their SIGCHLD has no handler. */
static int serve(void)
{
	static char request[REQUEST_SIZE];
	int poller = epoll_create1(0), interrupted = 0, failed = 0, status;
	struct epoll_event event;
	long bytes = 0;

	for (int turn = 1; turn <= CLIENTS; turn++) {
		int ends[2];

		require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
		if (fork() == 0)
			run_client(ends[1], turn);
		close(ends[1]);
		event = (struct epoll_event){ EPOLLIN, { .fd = ends[0] } };
		require(!epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event), "epoll_ctl");
	}
	if (fork() == 0)
		_exit(usleep(PAUSE_MICROSECONDS / 2));
	for (int connected = CLIENTS; connected;) {
		if (epoll_wait(poller, &event, 1, -1) < 0) {
			interrupted++;
			continue;
		}
		ssize_t got = read(event.data.fd, request, sizeof request);

		require(got >= 0, "read");
		bytes += got;
		if (got == 0) {
			epoll_ctl(poller, EPOLL_CTL_DEL, event.data.fd, NULL);
			connected--;
		}
	}
	while (wait(&status) > 0)
		failed += status != 0;
	dprintf(REPORT, "%ld bytes, %d waits interrupted, %d clients failed\n", bytes, interrupted,
	        failed);
	return 0;
}

static void count_arrival(int signal_number)
{
	arrivals[signal_number]++;
}

/* Takes a signal from itself, from a timer and from a child, lists all that came, and dies of one. */
static int take_signals(void)
{
	struct sigaction counting = { .sa_handler = count_arrival };
	sigset_t all, none;

	sigfillset(&all);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &all, NULL);
	for (int each = 1; each < NSIG; each++)
		sigaction(each, &counting, NULL);
	raise(SIGUSR1);
	raise(SIGTRAP);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = PAUSE_MICROSECONDS }, NULL);
	if (fork() == 0)
		_exit(0);
	while (!arrivals[SIGALRM] || !arrivals[SIGCHLD])
		sigsuspend(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	for (int each = 1; each < NSIG; each++)
		if (arrivals[each])
			dprintf(REPORT, "signal %d came %d times\n", each, arrivals[each]);
	signal(SIGTERM, SIG_DFL);
	return raise(SIGTERM);
}

static void copy_lines(const char *path, const char *start)
{
	FILE *file = fopen(path, "r");
	char line[BUFSIZ];

	require(file, path);
	while (fgets(line, sizeof line, file))
		if (!strncmp(line, start, strlen(start)))
			dprintf(REPORT, "%s", line);
	fclose(file);
}

/* Leaves out the one that --control is asked to add. */
static void list_descriptors(void)
{
	const char *control = getenv("PMU_CONTROL");
	long control_fd = control ? strtol(control + strlen("fd:"), NULL, 10) : -1;
	DIR *directory = opendir("/proc/self/fd");

	require(directory, "/proc/self/fd");
	for (const struct dirent *entry; (entry = readdir(directory));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		char target[BUFSIZ] = "a terminal";

		if (*entry->d_name == '.' || fd == dirfd(directory) || fd == control_fd)
			continue;
		if (!isatty(fd)) {
			ssize_t size =
			        readlinkat(dirfd(directory), entry->d_name, target, BUFSIZ - 1);

			require(size > 0, entry->d_name);
			target[size] = '\0';
			target[strcspn(target, "[")] = '\0'; /* a pipe's inode */
		}
		dprintf(REPORT, "descriptor %d is %s, flags %o\n", fd, target, fcntl(fd, F_GETFL));
	}
	closedir(directory);
}

/* The environment may hold secrets, and a difference is printed: so only its sum is. */
static void sum_environment(void)
{
	unsigned long sum = 0;

	for (char **each = environ; *each; each++) {
		if (!strncmp(*each, "PMU_CONTROL=", strlen("PMU_CONTROL=")) ||
		    !strncmp(*each, "_=", strlen("_=")))
			continue;
		for (const char *letter = *each; *letter; letter++)
			sum += (unsigned char)*letter;
	}
	dprintf(REPORT, "the environment sums to %lu\n", sum);
}

static int list_inheritance(void)
{
	static const char *const fields[] = {
		"Umask",  "TracerPid", "SigPnd",     "ShdPnd",   "SigBlk",
		"SigIgn", "CapEff",    "NoNewPrivs", "Seccomp:", "Cpus_allowed_list",
	};

	for (size_t each = 0; each < sizeof fields / sizeof *fields; each++)
		copy_lines("/proc/self/status", fields[each]);
	copy_lines("/proc/self/limits", "Max");
	copy_lines("/proc/self/personality", "");
	copy_lines("/proc/self/oom_score_adj", "");
	list_descriptors();
	sum_environment();
	dprintf(REPORT, "nice %d\nin the %s\n", nice(0),
	        tcgetpgrp(STDIN_FILENO) == getpgrp() ? "foreground" : "background");
	return 0;
}

static int list_ids(void)
{
	dprintf(REPORT, "effective user %ld\n", (long)geteuid());
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(void);
	} programs[] = {
		{ "server", serve },
		{ "signals", take_signals },
		{ "inheritance", list_inheritance },
		{ "ids", list_ids },
	};

	for (size_t each = 0; argc == 2 && each < sizeof programs / sizeof *programs; each++)
		if (!strcmp(argv[1], programs[each].name))
			return programs[each].run();
	usage_unless(false, "server|signals|inheritance|ids");
}
