/* Includes pmu.c so that it can run many times in one process. After each input its memory is freed,
 * its descriptors are closed, its children are reaped and its static variables are put back. It sees
 * the current directory as the root of the file system, and what it prints is checked and dropped. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNWATCHED __attribute__((no_sanitize("address", "undefined", "coverage"), no_builtin))

enum { MEMORY_LIMIT = 256 << 20, DESCRIPTORS = 16 };

static void insist(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "ERROR: %s\n", what);
	abort();
}

/* Precedes each allocation. It is poisoned, so that a read before the start is still caught. */
struct block {
	_Alignas(16) struct block *next;
	struct block *previous;
	size_t size;
};

static struct block blocks = { &blocks, &blocks, 0 };
static size_t memory_held;
static jmp_buf exited;

UNWATCHED static void *contained_calloc(size_t count, size_t size)
{
	size *= count;
	insist(size <= MEMORY_LIMIT - memory_held, "more than 256 MiB are allocated");
	struct block *block = calloc(1, sizeof *block + size);

	block->next = blocks.next;
	block->previous = &blocks;
	block->size = size;
	blocks.next = block->next->previous = block;
	memory_held += size;
	ASAN_POISON_MEMORY_REGION(block, sizeof *block);
	return block + 1;
}

UNWATCHED static void contained_free(void *memory)
{
	if (!memory)
		return;
	struct block *block = (struct block *)memory - 1;

	block->previous->next = block->next;
	block->next->previous = block->previous;
	memory_held -= block->size;
	ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block);
	free(block);
}

UNWATCHED static void *contained_realloc(void *old, size_t size)
{
	size_t before = old ? ((struct block *)old - 1)->size : 0;
	void *memory = contained_calloc(1, size);

	if (old)
		memcpy(memory, old, before < size ? before : size);
	contained_free(old);
	return memory;
}

/* A copy on the heap has an exact end, which a mapping lacks. */
static void *contained_mmap(size_t size, int fd)
{
	void *copy = contained_calloc(1, size);

	return size && pread(fd, copy, size, 0) == (ssize_t)size ? copy : MAP_FAILED;
}

static int contained_open(const char *path, int flags)
{
	return open(strstr(path, "..")  ? ""
	            : strcmp(path, "/") ? path + strspn(path, "/")
	                                : ".",
	            flags, 0600);
}

UNWATCHED static ssize_t contained_write(int fd, const void *data, size_t size)
{
	const uint8_t *bytes = data;

	if (fd > STDERR_FILENO)
		return write(fd, data, size);
	for (size_t i = 0; i < size; i++)
		if ((bytes[i] < ' ' && bytes[i] != '\n' && bytes[i] != '\t') || bytes[i] == 0x7f)
			insist(false, "a control character reaches the terminal");
	return (ssize_t)size;
}

#define calloc contained_calloc
#define realloc contained_realloc
#define free contained_free
#define mmap(address, size, protection, flags, fd, offset) \
	((void)(address), contained_mmap(size, fd))
#define munmap(address, size) contained_free(address)
#define open(path, flags, ...) contained_open(path, flags)
#define write contained_write
#define isatty(fd) 0
#define exit(status) _longjmp(exited, 1)
#define main pmu_main
#pragma clang section data = "pmu_data" bss = "pmu_bss"
#include "pmu.c"
#pragma clang section data = "" bss = ""
#undef main
#undef exit
#undef open
#undef free
#undef calloc

extern char __start_pmu_data[], __stop_pmu_data[], __start_pmu_bss[], __stop_pmu_bss[];

/* The sections hold ASan's red zones too, which memcpy would refuse to touch. */
UNWATCHED static void copy_section(char *to, const char *from, size_t size)
{
	typedef char line __attribute__((vector_size(64), aligned(1)));
	size_t at = 0;

	for (; at + sizeof(line) <= size; at += sizeof(line))
		*(line *)(to + at) = from ? *(const line *)(from + at) : (line){ 0 };
	for (; at < size; at++)
		to[at] = from ? from[at] : 0;
}

UNWATCHED static void contain(void (*target)(const uint8_t *, size_t), const uint8_t *data,
                              size_t size)
{
	static char *first_data;
	size_t data_size = (size_t)(__stop_pmu_data - __start_pmu_data);
	int first_free = dup(STDERR_FILENO);

	close(first_free);
	if (!first_data) {
		first_data = malloc(data_size);
		copy_section(first_data, __start_pmu_data, data_size);
	}
	if (!_setjmp(exited))
		target(data, size);
	while (blocks.next != &blocks)
		contained_free(blocks.next + 1);
	for (int fd = first_free; fd < first_free + DESCRIPTORS; fd++)
		close(fd);
	while (wait(NULL) > 0)
		continue;
	copy_section(__start_pmu_data, first_data, data_size);
	copy_section(__start_pmu_bss, NULL, (size_t)(__stop_pmu_bss - __start_pmu_bss));
}
