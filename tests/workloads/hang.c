/* hang [KIND]: waits for ever in ordinary library calls, each from a function in_KIND that is called from
 * wait_in. With no KIND it has a thread for each. Prints its pid. */
/* flags: -fomit-frame-pointer -foptimize-sibling-calls */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define WAIT static __attribute__((noinline)) void

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

WAIT in_lock(void)
{
	for (;;)
		pthread_mutex_lock(&held);
}

WAIT in_pipe(void)
{
	static char block[4096];
	int ends[2];

	if (pipe(ends) == 0)
		while (write(ends[1], block, sizeof block) > 0)
			continue;
}

WAIT in_sleep(void)
{
	for (;;)
		sleep(1000);
}

WAIT in_recv(void)
{
	int ends[2];
	char byte;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0)
		while (recv(ends[0], &byte, 1, 0) > 0)
			continue;
}

WAIT in_epoll(void)
{
	struct epoll_event event;
	int fd = epoll_create1(0);

	while (epoll_wait(fd, &event, 1, -1) >= 0)
		continue;
}

WAIT in_poll(void)
{
	while (poll(NULL, 0, -1) >= 0)
		continue;
}

WAIT in_condition(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

	pthread_mutex_lock(&mutex);
	for (;;)
		pthread_cond_wait(&never, &mutex);
}

WAIT in_semaphore(void)
{
	sem_t empty;

	sem_init(&empty, 0, 0);
	while (sem_wait(&empty) == 0)
		continue;
}

static const char *const kinds[] = { "lock",  "pipe", "sleep",     "recv",
	                             "epoll", "poll", "condition", "semaphore" };

static __attribute__((noinline)) void *wait_in(void *kind)
{
	pthread_setname_np(pthread_self(), kind);
	if (!strcmp(kind, "lock"))
		in_lock();
	if (!strcmp(kind, "pipe"))
		in_pipe();
	if (!strcmp(kind, "sleep"))
		in_sleep();
	if (!strcmp(kind, "recv"))
		in_recv();
	if (!strcmp(kind, "epoll"))
		in_epoll();
	if (!strcmp(kind, "poll"))
		in_poll();
	if (!strcmp(kind, "condition"))
		in_condition();
	if (!strcmp(kind, "semaphore"))
		in_semaphore();
	puts("woken");
	return NULL;
}

int main(int count, char **words)
{
	pthread_t thread;

	pthread_mutex_lock(&held);
	for (size_t i = 1; count == 1 && i < sizeof kinds / sizeof *kinds; i++)
		pthread_create(&thread, NULL, wait_in, (void *)kinds[i]);
	printf("pid %d\n", (int)getpid());
	fflush(stdout);
	wait_in(count > 1 ? words[1] : "lock");
	return 1;
}
