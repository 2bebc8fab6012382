/* Looks inside one binary with pmu's own ELF reader and unwinder.
 *
 *	inspect names FILE    prints the function at each address on standard input
 *	inspect rules FILE    reads the code at each line of instructions.awk as if there were no tables;
 *	                      prints the percentages of rules that agree with the tables and that differ
 *	inspect damage FILE   unwinds random stacks through damaged copies; prints the frames found
 */
static __attribute__((unused)) int pmu_main(int, char **); /* and so is not compiled */
#define main pmu_main
#include "pmu.c"
#undef main

#include <sys/stat.h>

enum agreement { AGREES, DIFFERS, UNREAD, INCOMPARABLE };

/* Gives a place in terms of a real register. */
static struct unwind_source resolve(const struct unwind_rule *rule, unsigned which)
{
	struct unwind_source place = rule->sources[which], cfa = rule->sources[UNWIND_CFA];

	if (place.base == UNWIND_CFA) {
		place.base = cfa.base;
		place.offset += cfa.offset;
	}
	return place;
}

static enum agreement compare(const struct unwind_rule *table, const struct unwind_rule *read)
{
	struct unwind_source cfa = resolve(table, UNWIND_CFA), own_cfa = resolve(read, UNWIND_CFA);
	struct unwind_source pc = resolve(table, UNWIND_PC), own_pc = resolve(read, UNWIND_PC);

	if (cfa.how != UNWIND_SUM || cfa.base != own_cfa.base)
		return INCOMPARABLE;
	if (cfa.offset != own_cfa.offset)
		return DIFFERS;
	/* For a while, the return address is both in the link register and on the stack. */
	return pc.how != own_pc.how || pc.base != own_pc.base || pc.offset == own_pc.offset
	               ? AGREES
	               : DIFFERS;
}

static enum agreement judge(struct binary *binary, struct code_reader reader)
{
	uint64_t inside = reader.pc - !reader.exact;
	struct unwind_rule table, read;
	struct cfi_entry entry;

	if (!(cfi_find(binary, inside, &entry) && cfi_rule(&entry, inside, &table)) &&
	    (reader.exact || !exidx_rule(&binary->elf, inside, &table)))
		return INCOMPARABLE;
	enum unwind_kind kind = unwind_read_code(binary, &reader, &read);
	enum agreement verdict = kind == UNWIND_NO_RULE ? UNREAD
	                         : kind == UNWIND_ROOT  ? INCOMPARABLE
	                                                : compare(&table, &read);
	if (verdict == DIFFERS)
		fprintf(stderr, "%" PRIx64 ", %s, kind %d: the CFA is at %d, not %d\n", reader.pc,
		        reader.exact ? "sampled" : "returned to", kind,
		        table.sources[UNWIND_CFA].offset, read.sources[UNWIND_CFA].offset);
	return verdict;
}

static int check_rules(struct binary *binary, const struct unwind_cpu *cpu)
{
	struct code_reader reader = { .cpu = cpu };
	uint64_t verdicts[4] = { 0 };
	char line[64];

	while (fgets(line, sizeof line, stdin)) {
		struct code_path path;
		char *rest;

		reader.pc = strtoull(line, &rest, 16);
		uint64_t next = reader.pc + strtoull(rest, &rest, 16);
		reader.thumb = strstr(rest, "thumb");
		reader.exact = true;
		elf_segment_around(&binary->elf, reader.pc, &reader.segment);
		path_start(&reader, &path, reader.pc);
		decode_next(&reader, &path);
		if (path.at != next && path.flow != FLOW_STOP) {
			fprintf(stderr, "%" PRIx64 ": the instruction has another size\n",
			        reader.pc);
			verdicts[DIFFERS]++;
		} else if (path.flow != FLOW_PADDING) {
			verdicts[judge(binary, reader)]++;
		}
		reader.pc = next;
		reader.exact = false;
		if (path.flow == FLOW_CALL)
			verdicts[judge(binary, reader)]++;
	}
	uint64_t total = verdicts[AGREES] + verdicts[DIFFERS] + verdicts[UNREAD];
	printf("%.3f %.3f\n", percent(verdicts[AGREES], total), percent(verdicts[DIFFERS], total));
	return total < 1000;
}

static int print_names(struct binary *binary)
{
	char line[4096];

	while (fgets(line, sizeof line, stdin)) {
		struct function function;

		if (!binary_function(binary, strtoull(line, NULL, 16), &function))
			puts("none");
		else
			printf("%" PRIx64 " %s%s\n", function.start,
			       function.name ? function.name : "-", function.plt ? "@plt" : "");
	}
	return 0;
}

static size_t draw(size_t limit)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005 + 1442695040888963407;
	return limit ? (size_t)(state >> 33) % limit : 0;
}

struct one_binary {
	struct address_space space;
	struct binary *binary;
};

static bool find_anywhere(const struct address_space *space, uint64_t address, struct code *code)
{
	*code = (struct code){ ((const struct one_binary *)space)->binary, address,
		               .mapping = "damaged" };
	return address >> 24 == 0;
}

/* The stack holds addresses of code and of itself. */
static size_t unwind_at_random(struct binary *binary, const struct unwind_cpu *cpu,
                               const struct elf_region *text)
{
	enum { BOTTOM = 1 << 28 };
	static struct stack stack;
	const struct architecture *architecture =
	        architecture_of(cpu->pushes ? "x86_64" : "aarch64");
	uint64_t registers[33], copy[256];
	struct function function;

	EACH_OF (word, copy) {
		*word = draw(4) ? text->address + draw(text->size) : BOTTOM + draw(256) * 8;
		*word |= cpu->word == 4 ? *word << 32 : 0;
	}
	EACH_OF (word, registers)
		*word = BOTTOM + draw(64) * 8;
	registers[cpu->pushes ? 8 : 32] = text->address + draw(text->size);
	registers[cpu->link] = text->address + draw(text->size);
	struct pmu__sample sample = { .abi = cpu->word / 4,
		                      .registers =
		                              pmu__cursor_of(registers, sizeof registers, false),
		                      .stack = pmu__cursor_of(copy, sizeof copy, false) };
	static struct unwind_cache cache;
	struct snapshot snapshot;

	snapshot_of_sample(&snapshot, &(struct register_map){ 0 }, architecture,
	                   architecture->registers, &sample);
	unwind(&cache, &snapshot,
	       &(struct one_binary){ { .find_code = find_anywhere }, binary }.space, &stack);
	for (size_t i = 0; i < stack.count; i++)
		if (binary_function(binary, stack.frames[i], &function) && function.name)
			draw(strlen(function.name));
	return stack.count - 1;
}

/* Each round damages the headers or one section, and some cut the file short. */
static int survive_damage(const struct elf *elf, const struct unwind_cpu *cpu, int rounds)
{
	struct elf_region text, part;
	size_t frames = 0;

	elf_section_named(elf, ".text", &text);
	for (int round = 0; round < rounds; round++) {
		size_t size = draw(16) ? pmu__left(&elf->file) : draw(pmu__left(&elf->file));
		uint8_t *copy = memcpy(allocate(size), elf->file.at, size);
		struct binary binary = { 0 };

		if (!elf_section_at(elf, draw(48), &part))
			part.bytes = draw(2) ? elf->sections : pmu__slice(elf->file, 0, 512);
		for (size_t i = draw(1 + pmu__left(&part.bytes) / 16); i; i--) {
			size_t at = (size_t)(part.bytes.at - elf->file.at) +
			            draw(pmu__left(&part.bytes));

			if (at < size)
				copy[at] = (uint8_t)(draw(4) ? draw(256) : 255);
		}
		elf_open(&binary.elf, copy, size);
		elf_build_id(&binary.elf);
		for (int i = 0; i < 50; i++)
			frames += unwind_at_random(&binary, cpu, &text);
		binary_free(&binary);
		free(copy);
	}
	printf("%zu\n", frames);
	return 0;
}

int main(int count, char **arguments)
{
	static struct binary binary;
	struct stat status;
	int fd = count >= 3 ? open(arguments[2], O_RDONLY) : -1;

	if (fd < 0 || fstat(fd, &status))
		return 2;
	size_t size = (size_t)status.st_size;
	elf_open(&binary.elf, mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0), size);
	if (equal(arguments[1], "names"))
		return print_names(&binary);
	const struct unwind_cpu *cpu = unwind_cpu_of(&binary.elf);
	if (!cpu)
		return 2;
	if (equal(arguments[1], "rules"))
		return check_rules(&binary, cpu);
	return survive_damage(&binary.elf, cpu,
	                      count > 3 ? (int)strtol(arguments[3], NULL, 10) : 200);
}
