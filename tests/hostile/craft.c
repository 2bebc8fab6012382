/* Writes a perf.data stream from lines on standard input. Numbers may be in hex. It shares no code
 * with pmu.
 *
 *	start                       the stream's header
 *	event IDS                   page faults, with that many counters
 *	map PID START SIZE PATH
 *	fork PID PARENT
 *	sample PID ADDRESS DEPTH    a user-mode stack of that address, repeated
 *	kernel ADDRESS
 */
#include "../workloads/workload.h"

#include <linux/perf_event.h>

static void put(const void *data, size_t size)
{
	require(fwrite(data, 1, size, stdout) == size, "write");
}

static void put_word(uint64_t word)
{
	put(&word, sizeof word);
}

static void put_pair(uint64_t first, uint64_t second)
{
	put((uint32_t[]){ (uint32_t)first, (uint32_t)second }, 8);
}

static void begin(uint32_t type, uint16_t mode, uint64_t size)
{
	put(&(struct perf_event_header){ type, mode, (uint16_t)(8 + size) }, 8);
}

static void put_event(uint64_t ids)
{
	enum { RECORD_ATTR = 64 };
	static uint64_t id;
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = PERF_ATTR_SIZE_VER0,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CALLCHAIN,
	};

	begin(RECORD_ATTR, 0, attr.size + 8 * ids);
	put(&attr, attr.size);
	while (ids--)
		put_word(++id);
}

static void put_map(const uint64_t *numbers, const char *path)
{
	size_t length = strlen(path), padding = 8 - length % 8;

	begin(PERF_RECORD_MMAP, PERF_RECORD_MISC_USER, 32 + length + padding);
	put_pair(numbers[0], numbers[0]);
	put((uint64_t[]){ numbers[1], numbers[2], 0 }, 24);
	put(path, length);
	put((char[8]){ 0 }, padding);
}

static void put_sample(uint16_t mode, uint64_t pid, uint64_t address, uint64_t depth)
{
	begin(PERF_RECORD_SAMPLE, mode, 32 + 8 * depth);
	put_word(address);
	put_pair(pid, pid);
	put_word(1 + depth);
	put_word(mode == PERF_RECORD_MISC_USER ? PERF_CONTEXT_USER : PERF_CONTEXT_KERNEL);
	while (depth--)
		put_word(address);
}

int main(void)
{
	static char line[1 << 15];

	while (fgets(line, sizeof line, stdin)) {
		char *at = line + strcspn(line, " \n");
		uint64_t numbers[3];

		at[strcspn(at, "\n")] = '\0';
		for (int i = 0; i < 3; i++)
			numbers[i] = strtoull(at, &at, 0);
		if (!strcmp(line, "start")) {
			put((uint64_t[]){ 0x32454c4946524550, 16 }, 16);
		} else if (*line == 'e') {
			put_event(numbers[0]);
		} else if (*line == 'm') {
			put_map(numbers, at + 1);
		} else if (*line == 'f') {
			begin(PERF_RECORD_FORK, 0, 24);
			put_pair(numbers[0], numbers[1]);
			put_pair(numbers[0], numbers[1]);
			put_word(0);
		} else if (*line == 's') {
			put_sample(PERF_RECORD_MISC_USER, numbers[0], numbers[1], numbers[2]);
		} else {
			usage_unless(*line == 'k', "<LINES");
			put_sample(PERF_RECORD_MISC_KERNEL, 1, numbers[0], 1);
		}
	}
	return fflush(stdout) != 0;
}
