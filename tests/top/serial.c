/* serial COMMAND...: runs it on a terminal that tells no size, as a serial line is, and copies what it
 * draws. Types q after two screens. Fails unless the command succeeds and restores the terminal's modes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int master = posix_openpt(O_RDWR), status = 1, screens = 0;
	struct termios before = { 0 }, after = { 0 };
	char last = 0, letter;

	if (argc < 2 || master < 0 || unlockpt(master) != 0 || tcgetattr(master, &before) != 0)
		return 2;
	int line = open(ptsname(master), O_RDWR | O_NOCTTY);
	if (!fork()) {
		dup2(line, STDIN_FILENO);
		dup2(line, STDOUT_FILENO);
		execvp(argv[1], argv + 1);
		_exit(127);
	}
	close(line);
	for (; read(master, &letter, 1) == 1; last = letter) {
		putchar(letter);
		if (last == '[' && letter == 'J' && ++screens == 2 && write(master, "q", 1) != 1)
			return 2;
	}
	wait(&status);
	tcgetattr(master, &after);
	return status || before.c_lflag != after.c_lflag ||
	       memcmp(before.c_cc, after.c_cc, sizeof before.c_cc) != 0;
}
