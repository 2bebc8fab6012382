/* floor software|default COMMAND...
 * The least that `stat` could do: fork, open the same events, exec, and read. */
#define PMU_IMPLEMENTATION
#include "pmu.h"
#include <sys/wait.h>

int main(int count, char **words)
{
	static const uint64_t configs[] = { 1, 3, 4, 2, 0, 1, 4, 5 };
	int events = count > 2 && *words[1] == 'd' ? 8 : 4, fds[8], gate[2];
	char go;

	if (count < 3 || pipe(gate) != 0)
		return 2;
	pid_t pid = fork();
	if (pid == 0) {
		if (read(gate[0], &go, 1) == 1)
			execvp(words[2], words + 2);
		_exit(127);
	}
	for (int i = 0; i < events; i++) {
		struct pmu__attr attr = pmu__plain(i < 4 ? PMU__TYPE_SOFTWARE : PMU__TYPE_HARDWARE,
		                                   PMU__INHERIT | PMU__ENABLE_ON_EXEC);

		attr.config = configs[i];
		fds[i] = pmu__event_open(attr, pid, -1, -1, PMU__FLAG_FD_CLOEXEC);
	}
	if (write(gate[1], "", 1) != 1 || waitpid(pid, NULL, 0) != pid)
		return 1;
	for (int i = 0; i < events; i++) {
		struct pmu__count value;

		if (pmu__count_read(fds[i], &value))
			fprintf(stderr, "%llu\n", (unsigned long long)value.raw);
		else if (i < 4)
			return 1;
	}
	return 0;
}
