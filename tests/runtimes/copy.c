/* copy ROUNDS: lives in memcpy and memset, and prints the percentage of its time in memcpy. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char from[1 << 20], to[1 << 20];

/* Through these, the compiler cannot put its own code in the library's place. */
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;
static void *(*volatile fill)(void *, int, size_t) = memset;

int main(int argc, char **argv)
{
	clock_t copying = 0, start = clock();

	for (long round = argc == 2 ? strtol(argv[1], NULL, 10) : 0; round > 0; round--) {
		clock_t before = clock();

		for (int i = 0; i < 60; i++)
			copy(to, from, sizeof(to));
		copying += clock() - before;
		for (int i = 0; i < 20; i++)
			fill(from, i, sizeof(from));
	}
	printf("%.1f\n", 100.0 * (double)copying / (double)(clock() - start));
	return 0;
}
