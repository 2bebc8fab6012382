/* Spends its time in the C library's memcpy and qsort. */
#include "../workloads/workload.h"

enum { ITEMS = 4096, COPIES = 400 };

static unsigned items[ITEMS], shuffled[ITEMS];

static int compare(const void *a, const void *b)
{
	unsigned left = *(const unsigned *)a;
	unsigned right = *(const unsigned *)b;

	return (left > right) - (left < right);
}

int main(int count, char **arguments)
{
	volatile size_t size = sizeof items;

	usage_unless(count == 2, "ROUNDS");
	for (unsigned i = 0; i < ITEMS; i++)
		shuffled[i] = i * 2654435761U;
	for (unsigned long long round = number(arguments[1]); round; round--) {
		for (int i = 0; i < COPIES; i++)
			memcpy(items, shuffled, size);
		qsort(items, ITEMS, sizeof *items, compare);
	}
	return 0;
}
