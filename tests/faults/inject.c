/* Linked into pmu with --wrap. FAULT is one of these, and the file `injected` appears once it has
 * struck.
 *
 *	memory=N      the Nth allocation or anonymous mapping fails, and all after it
 *	disk=N        the Nth write to a file fails with ENOSPC, and all after it
 *	interrupt=N   every Nth call that can block fails with EINTR
 *	short=N       a write, or a read from a pipe, moves at most N bytes
 *	late=N        pmu loses its CPU for 10 ms before every Nth look at the clock
 */
#define _FILE_OFFSET_BITS 64
#include "../workloads/workload.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#define WRAP(name) \
	__typeof__(name) __real_##name; \
	__typeof__(name) __wrap_##name

WRAP(calloc);
WRAP(realloc);
WRAP(mmap64);
WRAP(read);
WRAP(write);
WRAP(ppoll);
WRAP(clock_gettime);

/* N, or 0 if the fault is of another kind. */
static size_t setting(const char *kind)
{
	const char *fault = getenv("FAULT");

	return fault && !strncmp(fault, kind, strlen(kind))
	               ? (size_t)number(fault + strlen(kind) + 1)
	               : 0;
}

static bool strike(int error)
{
	static bool struck;

	if (!struck)
		close(open("injected", O_WRONLY | O_CREAT, 0600));
	struck = true;
	errno = error;
	return true;
}

static bool runs_out(const char *kind, int error)
{
	static size_t calls;

	return setting(kind) && ++calls >= setting(kind) && strike(error);
}

static bool is_interrupted(void)
{
	static size_t calls;

	return setting("interrupt") && calls++ % setting("interrupt") == 0 && strike(EINTR);
}

static size_t shortened(size_t size)
{
	return setting("short") && size > setting("short") && strike(0) ? setting("short") : size;
}

static mode_t kind_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

void *__wrap_calloc(size_t count, size_t size)
{
	return runs_out("memory", ENOMEM) ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size)
{
	return runs_out("memory", ENOMEM) ? NULL : __real_realloc(old, size);
}

void *__wrap_mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
	if (fd < 0 && runs_out("memory", ENOMEM))
		return MAP_FAILED;
	return __real_mmap64(address, size, protection, flags, fd, offset);
}

ssize_t __wrap_read(int fd, void *to, size_t size)
{
	mode_t kind = kind_of(fd);

	if ((kind == S_IFIFO || kind == S_IFSOCK) && is_interrupted())
		return -1;
	return __real_read(fd, to, kind == S_IFIFO ? shortened(size) : size);
}

/* pmu's socket to its child carries a few bytes, which the kernel never splits. */
ssize_t __wrap_write(int fd, const void *data, size_t size)
{
	mode_t kind = kind_of(fd);

	if (is_interrupted() ||
	    (fd != STDERR_FILENO && kind == S_IFREG && runs_out("disk", ENOSPC)))
		return -1;
	return __real_write(fd, data, kind == S_IFSOCK ? size : shortened(size));
}

int __wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *time,
                 const sigset_t *mask)
{
	return is_interrupted() ? -1 : __real_ppoll(fds, count, time, mask);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	static size_t calls;

	if (setting("late") && ++calls % setting("late") == 0 && strike(0))
		usleep(10000);
	return __real_clock_gettime(clock, time);
}
