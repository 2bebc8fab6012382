/* synthesize FILE SAMPLES THREADS MAPPINGS SYMBOLS STACKS
 * Writes a recording as perf would on two CPUs, with stacks of depth 11, so that large ones need
 * not be sampled. With 0 symbols, the frames are this program's own functions, mapped that many
 * times. Otherwise they are JIT code, and tmp/perf-4242.map is written too. With a further
 * argument, each thread is a process. */
#define PMU_IMPLEMENTATION
#include "pmu.h"

enum { PID = 4242, DEPTH = 11, ROUND = 1500, CODE_SIZE = 1 << 20 };

#define FUNCTION(n) \
	static __attribute__((noinline)) int function_##n(volatile int *x) \
	{ \
		return *x += 0x##n; \
	}
#define NAME(n) function_##n,
#define EIGHT(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define ALL(F) \
	EIGHT(F, 1) \
	EIGHT(F, 2) EIGHT(F, 3) EIGHT(F, 4) EIGHT(F, 5) EIGHT(F, 6) EIGHT(F, 7) EIGHT(F, 8)
ALL(FUNCTION)
static int (*const functions[])(volatile int *) = { ALL(NAME) };

extern const char __executable_start[];
static FILE *file;
static bool forks;
static uint64_t samples, threads, mappings, symbols, stacks;

static uint64_t mixed(uint64_t value)
{
	value = (value + 1) * 0x9e3779b97f4a7c15;
	value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
	return value >> 24;
}

static uint64_t pair(uint64_t first, uint64_t second)
{
	uint32_t halves[] = { (uint32_t)first, (uint32_t)second };

	memcpy(&first, halves, sizeof first);
	return first;
}

static void record(uint32_t type, const uint64_t *words, size_t count, const char *text)
{
	char padded[256 + 24] = "";
	size_t size = text ? (strlen(text) + 8) / 8 * 8 + 16 : 0; /* and a trailer of zeros */
	struct pmu__header header = { type, PMU__RECORD_MISC_USER,
		                      (uint16_t)(8 + 8 * count + size) };

	snprintf(padded, 256, "%s", text ? text : "");
	fwrite(&header, sizeof header, 1, file);
	fwrite(words, 8, count, file);
	fwrite(padded, 1, size, file);
}

static uint64_t mapping_start(uint64_t n)
{
	return (UINT64_C(1) << 40) + n * 2 * CODE_SIZE;
}

/* Stacks share their outer frames, as real ones do: each level has four times the choices. */
static uint64_t frame(uint64_t stack, int level, uint64_t mapping)
{
	uint64_t choice = mixed((stack >> 2 * level) * DEPTH + (uint64_t)level);

	if (symbols)
		return mapping_start(0) + choice % symbols * 64 + 8;
	return mapping_start(mapping) + (uintptr_t)functions[choice % PMU__COUNT(functions)] -
	       (uintptr_t)__executable_start + 2;
}

static void write_tasks(const char *self)
{
	for (uint64_t thread = 0; thread < threads; thread++)
		record(PMU__RECORD_COMM, (uint64_t[]){ pair(PID, PID + thread) }, 1, "work");
	for (uint64_t n = 0; n < mappings; n++)
		record(PMU__RECORD_MMAP,
		       (uint64_t[]){ pair(PID, PID), mapping_start(n),
		                     symbols ? symbols * 64 : CODE_SIZE, 0 },
		       4, symbols ? "//anon" : self);
	for (uint64_t n = 1; forks && n < threads; n++)
		record(PMU__RECORD_FORK,
		       (uint64_t[]){ pair(PID + n, PID), pair(PID + n, PID), 0, 0, 0 }, 5, NULL);
	FILE *map = symbols ? fopen("tmp/perf-4242.map", "w") : NULL;
	for (uint64_t n = 0; map && n < symbols; n++)
		fprintf(map, "%llx 40 compiled_method_%llu\n",
		        (unsigned long long)mapping_start(0) + n * 64, (unsigned long long)n);
	if (map)
		fclose(map);
}

static void write_samples(void)
{
	for (uint64_t n = 0; n < samples; n++) {
		uint64_t stack = mixed(n) % stacks, mapping = mixed(~n) % mappings;
		uint64_t time = n / ROUND / 2 * 2 * ROUND + n % ROUND * 2 + n / ROUND % 2;
		uint64_t words[6 + DEPTH] = { frame(stack, 0, mapping),
			                      pair(PID + forks * n / 16 % threads,
			                           PID + n / 16 % threads),
			                      1000000000 + time * 1000,
			                      1000,
			                      DEPTH + 1,
			                      PMU__CONTEXT_USER };

		for (int level = 0; level < DEPTH; level++)
			words[6 + level] = frame(stack, level, mapping);
		record(PMU__RECORD_SAMPLE, words, PMU__COUNT(words), NULL);
		if ((n + 1) % (2 * ROUND) == 0)
			record(68, words, 0, NULL);
	}
}

int main(int count, char **words)
{
	uint64_t *sizes[] = { &samples, &threads, &mappings, &symbols, &stacks };
	uint64_t header[13] = { 0x32454c4946524550, 104, 128 + 16, 104, 128 + 16, 104 + 128 + 16 },
	         ids[2] = { 0, 0 };
	struct pmu__attr attr = pmu__plain(PMU__TYPE_SOFTWARE, PMU__SAMPLE_ID_ALL);
	char self[256] = "";

	forks = count == 8;
	if (count < 7 || readlink("/proc/self/exe", self, sizeof self - 1) < 0 ||
	    !(file = fopen(words[1], "w")))
		return 2;
	for (int i = 0; i < 5; i++)
		*sizes[i] = strtoull(words[2 + i], NULL, 10);
	if (!threads || !mappings || !stacks)
		return 2;
	attr.size = 128;
	attr.sample_period = 1000;
	attr.sample_type = PMU__SAMPLE_IP | PMU__SAMPLE_TID | PMU__SAMPLE_TIME |
	                   PMU__SAMPLE_PERIOD | PMU__SAMPLE_CALLCHAIN;
	fseek(file, sizeof header, SEEK_SET);
	fwrite(&attr, 128, 1, file);
	fwrite(ids, sizeof ids, 1, file);
	write_tasks(self);
	write_samples();
	header[6] = (uint64_t)ftell(file) - header[5];
	fseek(file, 0, SEEK_SET);
	fwrite(header, sizeof header, 1, file);
	return fclose(file) != 0;
}
