/* Demangles each line of standard input. A line that is refused comes out as it went in. */
static __attribute__((unused)) int pmu_main(int, char **); /* and so is not compiled */
#define main pmu_main
#include "../pmu.c"
#undef main

int main(void)
{
	static char name[16384];
	char *line = NULL;
	size_t capacity = 0;
	while (getline(&line, &capacity, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		/* A copy of the exact size lets the sanitizers see a read past the end. */
		char *mangled = strdup(line);
		if (!mangled)
			return 1;
		puts(demangle(mangled, name, sizeof name) ? name : mangled);
		free(mangled);
	}
	free(line);
	return 0;
}
