/* measure ROUNDS A... ::: B... [::: C...]
 * Runs the commands in turn, with their output discarded. Prints a line for each: the medians of its
 * elapsed and CPU milliseconds, its peak KiB, and its elapsed time over A's in the same round, as a
 * median with the lower and upper quartiles. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { COMMANDS = 4, ROUNDS = 1000 };

static double elapsed[COMMANDS][ROUNDS], cpu[COMMANDS][ROUNDS];
static long peak[COMMANDS];

static double milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void run(char **words, int command, int round)
{
	struct rusage usage;
	double start = milliseconds();
	int status;
	pid_t pid = fork();

	if (pid == 0) {
		int nothing = open("/dev/null", O_WRONLY);

		dup2(nothing, 1);
		dup2(nothing, 2);
		execvp(*words, words);
		_exit(127);
	}
	if (pid < 0 || wait4(pid, &status, 0, &usage) != pid || status != 0) {
		fprintf(stderr, "measure: %s %s failed\n", words[0], words[1] ? words[1] : "");
		exit(1);
	}
	elapsed[command][round] = milliseconds() - start;
	cpu[command][round] = (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e3 +
	                      (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e3;
	if (usage.ru_maxrss > peak[command])
		peak[command] = usage.ru_maxrss;
}

static int rising(const void *one, const void *other)
{
	return (*(const double *)one > *(const double *)other) -
	       (*(const double *)one < *(const double *)other);
}

static void print_quartiles(const double *values, const double *over, int rounds)
{
	double sorted[ROUNDS];

	for (int i = 0; i < rounds; i++)
		sorted[i] = over ? values[i] / over[i] : values[i];
	qsort(sorted, (size_t)rounds, sizeof *sorted, rising);
	printf("%.3f ", sorted[rounds / 2]);
	if (over)
		printf("%.3f %.3f ", sorted[rounds / 4], sorted[rounds * 3 / 4]);
}

int main(int count, char **words)
{
	char **commands[COMMANDS] = { words + 2 };
	int rounds = count > 2 ? (int)strtol(words[1], NULL, 10) : 0, known = 1;

	if (rounds < 1 || rounds > ROUNDS)
		return 2;
	for (int i = 2; i < count && known < COMMANDS; i++) {
		if (strcmp(words[i], ":::") == 0) {
			words[i] = NULL;
			commands[known++] = words + i + 1;
		}
	}
	for (int round = 0; round < rounds; round++)
		for (int turn = 0; turn < known; turn++)
			run(commands[(round + turn) % known], (round + turn) % known, round);
	for (int i = 0; i < known; i++) {
		print_quartiles(elapsed[i], NULL, rounds);
		print_quartiles(cpu[i], NULL, rounds);
		printf("%ld ", peak[i]);
		print_quartiles(elapsed[i], elapsed[0], rounds);
		putchar('\n');
	}
	return 0;
}
