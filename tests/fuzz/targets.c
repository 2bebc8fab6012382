/* Every libFuzzer target; FUZZ_TARGET chooses one. docs/fuzzing.md says what each covers. */
#include "contain.h"

#include <fnmatch.h>

static void save(const char *path, const uint8_t *data, size_t size)
{
	int fd = open(path, O_WRONLY | O_CREAT, 0600);

	insist(fd >= 0 && write_all(fd, data, size) == size && !ftruncate(fd, (off_t)size),
	       "the input cannot be saved");
	close(fd);
}

/* Of the exact size, so that a read past the end is caught. */
static char *as_text(const uint8_t *data, size_t size)
{
	return memcpy(allocate(strnlen((const char *)data, size) + 1), data,
	              strnlen((const char *)data, size));
}

/* The first byte chooses the view, and the rest is the file. */
static void fuzz_recording(const uint8_t *data, size_t size)
{
	static const char *const views[][4] = {
		{ "-n", "--header" },
		{ "--children", "--json" },
		{ "-x,", "-s", "pid,tid,cpu,addr" },
		{ "-gcaller" },
		{ "-gcallee", "-n" },
		{ "--folded" },
		{ "--flame" },
		{ "--script", "--header" },
		{ "--diff", "old.data" },
		{ "--diff", "input", "--json" },
		{ "-T" },
		{ "--header-only" },
		{ "-s", "daddr,sym", "--no-demangle" },
		{ "--children", "-Stouch,main", "-ctouch-pages", "--time=1," },
		{ "--pprof", "-oprofile" },
		{ "--wall", "--folded" },
		{ "--script", "-F+pid,-sym", "--time=10%-90%" },
		{ "-stime,call,comm", "--time-quantum=1ms", "--wall", "--time=+0.01,+0.05" },
		{ "-gcaller", "--focus=*a*,tou?h", "--ignore=*exit" },
		{ "--diff=old.data", "--flame" },
		{ "--diff=input", "--folded" },
		{ "-spath,wide,ports,pointer,outside", "-x," },
		{ "-esched:sched_process_fork", "-schild_comm", "--weight=child_pid" },
		{ "--weight=wide", "-snear,negative,sym", "--json" },
		{ "-v", "--strict", "-scall,dso" },
	};
	const char *words[16] = { "pmu", "report", "-iinput", "--symfs=root",
		                  "--kallsyms=kallsyms" };

	if (!size)
		return;
	save("input", data + 1, size - 1);
	memcpy(words + 5, views[*data % COUNT(views)], sizeof *views);
	pmu_main(5, (char **)words);
}

static struct model *model_new(void)
{
	struct model *model = allocate(sizeof *model);

	model_start(model);
	model->origin.paths.symfs = "root";
	return model;
}

static void name_offset(struct origin *origin, struct image *image, uint64_t offset)
{
	struct range *function = file_function(origin, image, offset);

	if (function)
		print("%s\n", plain(name_shown(function->value, image)));
}

static void fuzz_elf(const uint8_t *data, size_t size)
{
	struct origin *origin = &model_new()->origin;
	struct image *image = image_get(origin, IMAGE_FILE, "/input", (struct identity){ 0 });
	struct binary *binary = &image->binary;

	if (!elf_open(&binary->elf, data, size))
		return;
	image->build_id = intern(build_id_text(elf_build_id(&binary->elf)));
	image_find_debug(origin, image, own_root(origin));
	for (uint64_t offset = 0; offset < size; offset += size / 64 + 1)
		name_offset(origin, image, offset);
	EACH_OF (stubs, binary->stubs)
		for (uint64_t offset = 0; offset < MIN(stubs->size, 64); offset += 12)
			name_offset(origin, image, stubs->offset + offset);
	flush();
}

struct one_binary {
	struct address_space space;
	struct binary *binary;
};

/* The binary's code repeats through the address space, so that any word can be returned to. */
static bool find_anywhere(const struct address_space *space, uint64_t address, struct code *code)
{
	struct binary *binary = ((const struct one_binary *)space)->binary;
	struct elf_region text;

	if (!elf_section_named(&binary->elf, ".text", &text))
		elf_segment_of_type(&binary->elf, ELF_LOAD, &text);
	*code = (struct code){ .mapping = "/input" };
	if (text.size &&
	    elf_address(&binary->elf, text.offset + address % text.size, &code->address))
		code->binary = binary;
	return address % 61;
}

static size_t read_nothing(const struct address_space *space, void *to, uint64_t address,
                           size_t size)
{
	(void)space, (void)to, (void)address, (void)size;
	return 0;
}

static const struct architecture *architecture_with(const struct unwind_cpu *cpu)
{
	EACH_OF (architecture, architectures)
		if (architecture->narrow == cpu || architecture->wide == cpu)
			return architecture;
	return architectures;
}

/* An ELF file, and then words for the registers, the kernel's chain and the stack. */
static void fuzz_unwind(const uint8_t *data, size_t size)
{
	enum { REGISTERS = 33, CHAIN = 7, STACK = 88, TAIL = 8 * (REGISTERS + CHAIN + STACK) };
	uint64_t *registers = allocate(8 * REGISTERS), *chain = allocate(8 * CHAIN);
	uint64_t *words = allocate(TAIL);
	struct binary *binary = allocate(sizeof *binary);
	struct stack *stack = allocate(sizeof *stack);
	struct unwind_cache *cache = allocate(sizeof *cache);

	if (size < TAIL)
		return;
	size -= TAIL;
	if (!elf_open(&binary->elf, memcpy(allocate(size), data, size), size))
		return;
	memcpy(words, data + size, TAIL);
	/* Most words are made small, to point into the stack. */
	for (size_t i = 0; i < TAIL / 8; i++)
		words[i] &= words[i] >> 60 == 15 ? UINT64_MAX
		            : i < REGISTERS      ? 0xf8
		                                 : 0x3ff000003ff;
	memcpy(registers, words, 8 * REGISTERS);
	memcpy(chain, words + REGISTERS, 8 * CHAIN);
	*chain = PMU__CONTEXT_USER;

	const struct architecture *architecture = architecture_with(unwind_cpu_of(&binary->elf));
	struct pmu__sample sample = {
		.abi = binary->elf.wide ? 2 : 1,
		.chain = pmu__cursor_of(chain, 8 * CHAIN, false),
		.registers = pmu__cursor_of(registers, 8 * REGISTERS, false),
		.stack = pmu__cursor_of(words + REGISTERS + CHAIN, 8 * STACK, false),
		.stack_full = size % 2,
	};
	for (int turn = 0; turn < 2; turn++) {
		struct snapshot snapshot;

		snapshot_of_sample(&snapshot, &(struct register_map){ 0 }, architecture,
		                   architecture->registers, &sample);
		snapshot_set(&snapshot, snapshot.cpu->count,
		             snapshot.registers[UNWIND_PC] +
		                     (words[REGISTERS] % 1024 + 37) * (turn + 1));
		snapshot.by_kernel = size % 8 == 1;
		snapshot.asleep = size % 8 == 2;
		if (snapshot.asleep)
			snapshot.known = UINT64_C(1) << snapshot.cpu->sp | UINT64_C(1) << UNWIND_PC;
		unwind(cache, &snapshot,
		       &(struct one_binary){ { find_anywhere, read_nothing }, binary }.space,
		       stack);
		insist(stack->count >= 1 && stack->count <= STACK_LIMIT,
		       "a stack has no such depth");
	}
}

static void fuzz_demangle(const uint8_t *data, size_t size)
{
	char *name = as_text(data, size), *whole = allocate(NAME_LIMIT + 1);

	if (!demangle(name, whole, NAME_LIMIT + 1))
		return;
	size_t length = strlen(whole);
	char *tight = allocate(length);
	insist(!demangle(name, tight, length) || strlen(tight) < length,
	       "a name passes its buffer");
}

static void fuzz_events(const uint8_t *data, size_t size)
{
	struct session *session = allocate(sizeof *session);

	session_start(session, &(struct target){ 0 });
	events_add(session, (struct event_request){ as_text(data, size), NULL });
	EACH (event, session->events)
		print("%s\n", plain(event_name(*event, true)));
	flush();
}

/* A time, a size, a count, a list of numbers, and a pattern before a newline with a name after it. */
static void fuzz_values(const uint8_t *data, size_t size)
{
	char *text = as_text(data, size), *line_end = strchr(text, '\n');
	double count, bytes;
	uint64_t time;
	bool is_count = parse_amount(text, MEASURE_COUNT, &count);
	bool is_size = parse_amount(text, MEASURE_SIZE, &bytes);

	insist(!is_count || (count >= 0 && count < 0x1p64), "an amount fits no count");
	insist(!is_size || (bytes >= 0 && bytes < 0x1p64), "a size fits no count");
	insist(!is_count || !is_size || bytes >= count, "a size is less than the same count");
	if (parse_time(text, size % 2 ? SECOND : 1, &time))
		print("%s\n", time_text(time));
	if (line_end) {
		size_t length = (size_t)(line_end - text);
		char *pattern = as_text(data, length);

		if (!strpbrk(pattern, "[\\"))
			insist(glob_matches(pattern, length, line_end + 1) ==
			               !fnmatch(pattern, line_end + 1, 0),
			       "a pattern matches otherwise than by fnmatch");
		is_listed(&(struct name_list){ .names = pattern }, line_end + 1);
	}
	flush();
	pmu__listed(number_list(text, "--cpu"), 10, 3);
}

/* The text is each file of /proc and of a cgroup at once: seed_proc links them all to it. */
static void fuzz_proc(const uint8_t *data, size_t size)
{
	struct usage usage = { 0 };
	struct mapping mapping;
	struct lines lines;
	struct call call;

	save("input", data, size);
	proc_root = "/proc";
	usage_of_task(&usage, 1, size % 2);
	usage_of_thread(&usage, 1, UINT32_MAX);
	usage_of_cgroup(&usage, CGROUPS);
	usage_of_quota(&usage, task_cgroup(1));
	usage_of_cpus(&usage, size % 2 ? "0,2-5" : NULL);
	task_children(1);
	insist(call_read(1, &call) != ACTIVITY_UNKNOWN, "the files were not read");
	lines_open(&lines, "input");
	for (const char *line; (line = lines_next(&lines));)
		if (mapping_read(line, &mapping))
			print("%s\n", plain(mapping.path));
	flush();
}

/* The same text as a JIT map, which is read while it grows, and as kallsyms. */
static void fuzz_maps(const uint8_t *data, size_t size)
{
	static const char path[] = "root/tmp/perf-1.map";
	uint64_t addresses[32];
	size_t count = 0;

	struct model *model = model_new();
	struct origin *origin = &model->origin;

	origin->paths.kallsyms = path;
	origin->kernel_anchor_address = size % 2 ? 0xffffffff81000000 : 0;
	struct process *process = task_get(model, 1, 1)->process;

	process_map(model, process, 0, 4096, 0, NULL);
	struct place *place = locate(model, process, 0, MODE_USER);
	struct image *image = place->image;

	save(path, data, size / 2);
	origin->live = true;
	place_function(model, place, process);
	origin->live = false;
	insist(!image->problem, "the map was not read");
	save(path, data, size);
	image->jit.ended = true;
	jit_read(origin, image);
	for (const char *line = as_text(data, size); line && count < COUNT(addresses);) {
		count += pmu__number(&line, 16, &addresses[count]);
		line = strchr(line, '\n');
		line = line ? line + 1 : NULL;
	}
	for (size_t i = 0; i < 2 * count; i++) {
		uint64_t address = addresses[i / 2] - i % 2;
		struct range *found[] = { jit_function(origin, image, address),
			                  kernel_function(origin, address) };

		EACH_OF (function, found)
			if (*function)
				print("%s\n", plain(name_shown((*function)->value, image)));
	}
	flush();
}

/* As the running kernel's list, which is read only as far as each address needs. */
static void fuzz_kallsyms(const uint8_t *data, size_t size)
{
	enum { MOST_LOOKED_UP = 32 };
	struct origin *origin = &model_new()->origin;
	const char *line = as_text(data, size);
	uint64_t address;

	save("proc/kallsyms", data, size);
	proc_root = "/proc";
	origin->live = true;
	for (int i = 0; line && i < MOST_LOOKED_UP; i++, line = strchr(line, '\n')) {
		line += *line == '\n';
		if (!pmu__number(&line, 16, &address))
			continue;
		struct range *function = kernel_function(origin, address + size % 3 - 1);

		if (function)
			print("%s\n", plain(name_shown(function->value, kernel_image(origin))));
	}
	flush();
}

/* The table alone, in either byte order and word size. The seeds of `elf` and `unwind` have whole files. */
static void fuzz_go(const uint8_t *data, size_t size)
{
	struct binary *binary = allocate(sizeof *binary);
	struct function function;

	binary->elf.word = size > 7 && data[7] == 4 ? 4 : 8;
	if (!go_table_at(&binary->go, &binary->elf,
	                 pmu__cursor_of(data, size, size && *data == 0xff)))
		return;
	for (uint64_t i = 0; i < 64; i++) {
		unsigned unit = binary->go.unit;
		uint64_t address = binary->go.text +
		                   elf_peek(&binary->go.functions, i / 8 * 2 * unit, unit) +
		                   i % 8 * 5 - 1;

		if (go_function(binary, address, &function) < 0)
			continue;
		insist(address - function.start < function.size, "a function lacks its address");
		print("%s\n", plain(function.name));
	}
	flush();
}

/* Read while it grows, and then played through time. */
static void fuzz_jitdump(const uint8_t *data, size_t size)
{
	static const char path[] = "root/jit-1.dump";
	struct model *model = model_new();
	struct origin *origin = &model->origin;
	struct process *process = task_get(model, 1, 1)->process;

	origin->live = true;
	origin->monotonic = size % 4;
	process_map(model, process, 0, 4096, 0, NULL);
	process_map(model, process, 4096, 4096, 0,
	            image_get(origin, IMAGE_FILE, path + strlen("root"), (struct identity){ 0 }));
	process_set_root(process, NULL);
	struct place *place = locate(model, process, 0, MODE_USER);
	struct image *image = place->image;

	save(path, data, size / 2);
	place_function(model, place, process);
	insist(image->jit.map->dump >= 0, "the dump was not opened");
	save(path, data, size);
	image->jit.ended = true;
	jit_read(origin, image);
	EACH (load, origin->loads) {
		origin->time = load->name->loaded_at;
		jit_catch_up(origin);
		struct range *function = range_find(image->names, load->name->address);

		if (function)
			print("%s\n", plain(name_shown(function->value, image)));
	}
	flush();
}

/* A sample's raw data, and then what is taken both as a format and as a recording's tracing data. */
static void fuzz_tracepoints(const uint8_t *data, size_t size)
{
	enum { RAW = 128 };

	if (size < RAW)
		return;
	bool swap = size > RAW + 14 && data[RAW + 14] == 1;
	size_t length = RAW - MIN(*data >> 1, RAW) * (size % 2);
	struct pmu__cursor raw =
	        pmu__cursor_of(memcpy(allocate(length), data, length), length, swap);
	struct recording *recording = allocate(sizeof *recording);
	struct pmu__attr attr = { .type = PMU__TYPE_TRACEPOINT, .config = 77 };
	struct series *series = series_new(&recording->data.model, &attr, attr_name(&attr));

	recording->input.path = "input";
	read_tracing_data(recording, pmu__cursor_of(data + RAW, size - RAW, swap));
	print("%s: ", plain(series->name));
	trace_fields_print(series->format ? series->format : as_text(data + RAW, size - RAW), raw);
	flush();
}

static double worth_its_length(struct formula *formula, const char *name)
{
	(void)formula;
	return (double)strlen(name) - 6;
}

/* As -M takes it: written out in the fake machine's events, and then evaluated. */
static void fuzz_formulas(const uint8_t *data, size_t size)
{
	char *text = as_text(data, MIN(size, FORMULA_LENGTH));
	struct formula alone = { text, worth_its_length, FORMULA_DEPTH, NULL, false };
	struct session *session = allocate(sizeof *session);
	struct expansion expansion = { .on.machine = &session->machine, .is_users = true };

	print("%.3f\n", formula_value(&alone));
	insist(alone.at >= text && alone.at <= text + strlen(text),
	       "an error lies outside the formula");
	if (alone.error)
		return;
	session_start(session, &(struct target){ 0 });
	pmu__discover(&session->machine);
	if (!expansion_run(&expansion, text))
		return;
	PUSH(expansion.text);
	struct formula expanded = { expansion.text.items, worth_its_length, INT_MAX, NULL, false };
	print("%.3f\n", formula_value(&expanded));
	insist(!expanded.error, "a formula that was accepted cannot be evaluated");
	flush();
}

static void fuzz_baseline(const uint8_t *data, size_t size)
{
	struct baseline baseline = { 0 };

	save("input", data, size);
	baseline_load(&baseline, "input", "touch-pages 1");
	const struct saved *saved =
	        baseline_take(&baseline, size % 4 ? "page-faults" : "each", size % 2 ? 1e-6 : 0);
	if (!saved)
		return;
	struct estimate old = size % 3 && saved->trimmed.runs > 0 ? saved->trimmed : saved->all;
	if (old.runs <= 0)
		return;
	struct change change =
	        change_of(old, (struct estimate){ .mean = 50, .variance = 4, .runs = 3 }, 0.05);
	print("%.6f %+.2f %+.2f %+.2f\n", old.mean, change.percent, change.low, change.high);
	flush();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		const char *name;
		void (*run)(const uint8_t *data, size_t size);
	} targets[] = {
		{ "recording", fuzz_recording },
		{ "elf", fuzz_elf },
		{ "unwind", fuzz_unwind },
		{ "demangle", fuzz_demangle },
		{ "events", fuzz_events },
		{ "maps", fuzz_maps },
		{ "baseline", fuzz_baseline },
		{ "compressed", fuzz_recording },
		{ "go", fuzz_go },
		{ "jitdump", fuzz_jitdump },
		{ "tracepoints", fuzz_tracepoints },
		{ "formulas", fuzz_formulas },
		{ "values", fuzz_values },
		{ "proc", fuzz_proc },
		{ "kallsyms", fuzz_kallsyms },
	};
	const char *name = getenv("FUZZ_TARGET");

	EACH_OF (each, targets) {
		if (name && equal(name, each->name)) {
			contain(each->run, data, size);
			return 0;
		}
	}
	insist(false, "FUZZ_TARGET names no target");
	return 0;
}
