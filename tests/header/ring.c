/* ring all SEED: writes records of random sizes as the kernel does, from every position in the ring
 * and across the wrap of a 32-bit head. The reader must give back the same bytes. */
#include "check.h"

enum { RING = 4096, MOST_RECORDS = RING / 8 };

static union {
	struct pmu__page page;
	uint8_t bytes[2 * RING];
} memory;
static struct pmu__ring ring = { &memory.page, RING, RING };
static uint64_t state;

static uint64_t random_below(uint64_t limit)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 33) % limit;
}

/* Fills `stream` with whole records, and returns their size. The kernel leaves a byte free. */
static size_t make_records(uint8_t *stream)
{
	size_t largest = random_below(2) ? 8 : MOST_RECORDS - 1, used = 0;

	for (;;) {
		struct pmu__header header = { 9, 0, (uint16_t)(8 + random_below(8 * largest)) };

		if (used + header.size >= RING)
			return used;
		for (size_t i = 0; i < header.size; i++)
			stream[used + i] = (uint8_t)random_below(256);
		memcpy(stream + used, &header, sizeof header);
		used += header.size;
	}
}

static void write_and_read(uint64_t start)
{
	uint8_t stream[RING], copy[RING];
	size_t written = make_records(stream), taken = 0;
	struct pmu__header header;

	for (size_t i = 0; i < written; i++)
		memory.bytes[RING + (start + i) % RING] = stream[i];
	memory.page.data_tail = start;
	memory.page.data_head = start + written;
	uint32_t head = pmu__ring_head(&ring);
	CHECK(!pmu__ring_peek(&ring, (uint32_t)start, &header));
	while (pmu__ring_peek(&ring, head, &header)) {
		CHECK(taken + header.size <= written);
		CHECK(!pmu__ring_peek(&ring, (uint32_t)(start + taken + header.size - 1), &header));
		pmu__ring_copy(&ring, 0, copy + taken, sizeof header);
		pmu__ring_copy(&ring, sizeof header, copy + taken + sizeof header,
		               header.size - sizeof header);
		pmu__ring_skip(&ring, header.size);
		taken += header.size;
	}
	CHECK(taken == written && memcmp(copy, stream, written) == 0);
	CHECK(memory.page.data_tail == memory.page.data_head);
}

static void all(void)
{
	struct pmu__header header;

	state = number(events);
	for (uint64_t position = 0; position < RING; position++) {
		write_and_read(position);
		write_and_read(((uint64_t)1 << 32) - RING + position);
	}
	/* A record of size 0 would never be stepped over. */
	memset(&memory, 0, sizeof memory);
	CHECK(!pmu__ring_peek(&ring, 64, &header));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { { "all", all } };

	(void)argc;
	return RUN_CASE(cases, argv);
}
