/* properties NAME SEED [FILE]: checks one property on random cases, against a plain model or libc. */
#ifndef __SANITIZE_ADDRESS__
#define PMU_SMALL_ALLOCATOR
#endif
static __attribute__((unused)) int pmu_main(int, char **); /* and so is not compiled */
#define main pmu_main
#include "../pmu.c"
#undef main

#define CHECK(condition) ((condition) ? (void)0 : fail("line %d: %s", __LINE__, #condition))

static uint64_t state;
static const char *file;

static uint64_t draw_word(void)
{
	uint64_t word = state += 0x9e3779b97f4a7c15;

	word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
	word = (word ^ word >> 27) * 0x94d049bb133111eb;
	return word ^ word >> 31;
}

static uint32_t draw(uint64_t limit)
{
	return (uint32_t)(draw_word() % limit);
}

/* Every number of bits is as likely as any other. */
static uint64_t draw_magnitude(unsigned bits)
{
	unsigned shift = 64 - bits + draw(bits);

	return draw_word() >> shift;
}

static const char *draw_text(size_t longest)
{
	char *text = allocate(longest + 1);

	for (size_t length = 1 + draw(longest); length--;)
		text[length] = (char)(1 + draw(255));
	return text;
}

/* ==== 1. Recordings ======================================================
 * `write` stores a random model; `read` makes the same model again and compares. */

enum { PROCESSES = 5, FUNCTIONS = 64, FUNCTION_SIZE = 32, SAMPLES = 3000, DEEPEST = 40 };

static const char *const event_names[] = { "page-faults:u", "minor-faults:u", "cpu-clock:u" };

static struct {
	const char *comms[PROCESSES], *functions[FUNCTIONS], *warning;
	uint64_t bases[PROCESSES];
	struct accounts accounts;
	struct modelled {
		struct pmu__sample sample;
		size_t event, depth;
		uint64_t chain[DEEPEST + 2];
	} samples[SAMPLES];
} made;

static void model_make(void)
{
	uint64_t time = 1;

	EACH_OF (comm, made.comms)
		*comm = draw_text(15);
	EACH_OF (name, made.functions)
		*name = draw_text(draw(16) ? 40 : NAME_LIMIT);
	EACH_OF (base, made.bases)
		*base = (1 + draw_magnitude(35)) << 12;
	EACH_OF (share, made.accounts.shares)
		*share = draw_magnitude(60);
	made.warning = draw_text(300);
	EACH_OF (each, made.samples) {
		struct pmu__sample *sample = &each->sample;

		sample->pid = sample->tid = 1 + draw(PROCESSES);
		sample->time = time += draw_magnitude(40);
		sample->address = draw_word();
		sample->period = 1 + draw_magnitude(36);
		sample->cpu = draw(4096);
		each->event = draw(COUNT(event_names));
		each->depth = 2 + draw(DEEPEST);
		each->chain[0] = PMU__CONTEXT_USER;
		for (size_t i = 1; i < each->depth; i++)
			each->chain[i] = made.bases[sample->pid - 1] + 1 +
			                 draw(FUNCTIONS * FUNCTION_SIZE - 1);
		sample->ip = each->chain[1];
		sample->chain = pmu__cursor_of(each->chain, 8 * each->depth, false);
	}
}

static struct session *session_new(void)
{
	struct session *session = allocate(sizeof *session);

	session_start(session, &(struct target){ 0 });
	return session;
}

static struct event *event_new(struct session *session, const char *name)
{
	return events_add(session, (struct event_request){ .list = name });
}

static void write_processes(struct sink *sink)
{
	struct origin *origin = &sink->model->origin;
	struct image *image = image_get(origin, IMAGE_FILE, "/model", (struct identity){ 0 });

	image->loaded = true;
	for (uint64_t i = 0, start = 0; i < FUNCTIONS; i++, start += FUNCTION_SIZE)
		name_put(origin, &image->names, start,
		         name_new(origin, image, made.functions[i], start, FUNCTION_SIZE), 0);
	for (uint32_t i = 0; i < PROCESSES; i++) {
		struct pmu__sample trailer = { .pid = i + 1, .tid = i + 1 };

		describe_name(sink, &trailer, made.comms[i]);
		describe_mapping(
		        sink,
		        &(struct mapping){ .start = made.bases[i], .size = 4096, .path = "/model" },
		        &trailer);
	}
}

/* A source: hands the made samples to a sink. */
static void feed(struct sink *sink)
{
	static struct chain chain;

	write_processes(sink);
	EACH_OF (each, made.samples) {
		struct task *task = task_get(sink->model, each->sample.pid, each->sample.tid);

		chain.count = each->depth;
		memcpy(chain.items, each->chain, 8 * each->depth);
		sink->sample(sink, &(struct resolved_sample){
		                           .series = sink->model->series.items[each->event],
		                           .sample = &each->sample,
		                           .task = task,
		                           .chain = &chain,
		                           .mode = MODE_USER,
		                           .misc = MODE_USER });
		if (!draw(100))
			sink->flush(sink, false);
	}
}

static struct model *model_new(void)
{
	struct dataset *data = allocate(sizeof *data);
	struct model *model = &data->model;
	struct session *session = session_new();

	model_make();
	model_start(model);
	EACH_OF (name, event_names) {
		struct event *event = event_new(session, *name);

		event->attr.sample_type = PMU__SAMPLE_ADDR | PMU__SAMPLE_CALLCHAIN;
		series_new(model, &event->attr, *name);
	}
	return model;
}

static void check_write(void)
{
	arguments_given = (char *[]){ "model", NULL };
	struct writer *writer = file_sink_new(session_new(), model_new(), file, UINT64_MAX);
	struct sink *sink = &writer->sink;

	writer_start(writer, false);
	writer_commit(writer);
	feed(sink);
	put_own(sink, OWN_MESSAGE, &(uint64_t){ true }, 1, made.warning, "", "");
	put_own(sink, OWN_ACCOUNTS, &made.accounts.event, sizeof made.accounts / 8, "", "", "");
	writer_finish(writer);
	arguments_given = NULL;
}

/* Names every address `inner`, inlined into `outer`. */
static struct range *name_with_outer(struct model *model, struct place *place,
                                     const struct process *process)
{
	struct name *inner = name_new(&model->origin, place->image, "inner", 0, 4096);

	(void)process;
	inner->outer = name_new(&model->origin, place->image, "outer", 0, 4096);
	return range_new((struct range){ .end = 4096, .value = inner });
}

/* A name source of the test's own gives two frames for each address, and a live source feeds a
 * profile. So a chain of n addresses must end 2n nodes below its root. */
static void check_wiring(void)
{
	static const struct name_source sources[] = { { 1 << IMAGE_FILE, name_with_outer }, { 0 } };
	static struct profile_sink into;
	uint64_t wanted[DEEPEST + 2] = { 0 };

	profile_sink_start(&into, &(struct profile_wanted){ .until = UINT64_MAX,
	                                                    .stacks = true,
	                                                    .grain = GRAIN_NAME });
	into.sink.model = into.profile.model = model_new();
	into.sink.model->name_sources = sources;
	feed(&into.sink);
	EACH_OF (each, made.samples)
		wanted[each->depth - 1] += each->sample.period;
	EACH (leaf, into.profile.in_order) {
		size_t depth = 0;

		for (const struct node *node = *leaf; (*leaf)->samples && node->parent;
		     node = node->parent)
			CHECK(equal(node_frame(node)->sym, depth++ % 2 ? "outer" : "inner"));
		CHECK(depth % 2 == 0 && depth / 2 < COUNT(wanted));
		wanted[depth / 2] -= (*leaf)->period;
	}
	EACH_OF (left, wanted)
		CHECK(!*left);
}

static size_t samples_read;

static void compare_sample(struct sink *sink, const struct resolved_sample *seen)
{
	const struct pmu__sample *got = seen->sample;
	struct task *task = seen->task;

	CHECK(samples_read < SAMPLES);
	const struct modelled *each = &made.samples[samples_read++];
	const struct pmu__sample *wanted = &each->sample;

	CHECK(equal(seen->series->name, event_names[each->event]) && seen->mode == MODE_USER);
	CHECK(got->ip == wanted->ip && got->pid == wanted->pid && got->tid == wanted->tid);
	CHECK(got->time == wanted->time && got->cpu == wanted->cpu);
	CHECK(got->address == wanted->address && got->period == wanted->period);
	CHECK(pmu__left(&got->chain) == 8 * each->depth);
	CHECK(!memcmp(got->chain.at, each->chain, 8 * each->depth));
	CHECK(equal(task_comm(task), made.comms[got->pid - 1]));
	for (size_t i = 1; i < each->depth; i++) {
		uint64_t address = each->chain[i] - (i > 1);
		struct range *function = place_function(
		        sink->model, locate(sink->model, task->process, address, seen->mode),
		        task->process);

		CHECK(function &&
		      equal(((struct name *)function->value)->raw,
		            made.functions[(address - made.bases[got->pid - 1]) / FUNCTION_SIZE]));
	}
}

static void check_read(void)
{
	static struct recording recording;
	static struct sink sink = { .sample = compare_sample, .model = &recording.data.model };

	model_make();
	recording.sink = &sink;
	play(&recording, file);
	CHECK(samples_read == SAMPLES && !recording.damaged &&
	      equal(recording.data.model.origin.command, "model"));
	CHECK(recording.data.findings.count == 1 &&
	      equal(recording.data.findings.items->text, made.warning));
	CHECK(!memcmp(&recording.data.model.series.items[0]->accounts, &made.accounts,
	              sizeof made.accounts));
}

/* Prints the first event's sum of periods, for the views to be held to. */
static void print_total(void)
{
	uint64_t total = 0;

	model_make();
	EACH_OF (each, made.samples)
		total += each->event ? 0 : each->sample.period;
	printf("%" PRIu64 "\n", total);
}

/* ==== 2. Shares ==========================================================
 * Whatever the kernel reports, each event that was counted lands in exactly one share. */

static void check_shares(void)
{
	static struct recorder recorder;
	struct session *session = &recorder.session;

	session_start(session, &(struct target){ 0 });
	recorder.sink = allocate(sizeof *recorder.sink);
	struct event *both[] = { event_new(session, "page-faults:u"),
		                 event_new(session, "cpu-clock:u") };

	recorder.helpers.clock = event_new(session, "task-clock");
	recorder.window.tallies = allocate(session->events.count * sizeof *recorder.window.tallies);
	PUSH(session->target.threads);
	PUSH(session->target.cpus);
	EACH (event, session->events)
		PUSH((*event)->taps);
	for (int turn = 0; turn < 100000; turn++) {
		struct event *event = both[turn % 2];
		struct tally *tally = &recorder.window.tallies[event->index];
		uint64_t counted = draw_magnitude(44);
		struct usage usage = { 0 };

		event->taps.items->now.raw = counted;
		event->taps.items->now.lost = draw_magnitude(16);
		recorder.helpers.clock->taps.items->now.raw =
		        turn % 2 ? counted : draw_magnitude(44);
		event->attr.flags = draw(2) ? PMU__FREQ : 0;
		event->attr.flags |= draw(2) ? PMU__EXCLUDE_KERNEL : 0;
		event->attr.sample_period = 1 + draw_magnitude(17);
		session->target.is_command = session->usage.from_rusage = draw(2);
		usage_set(&usage, USAGE_USER, draw_magnitude(44));
		usage_set(&usage, USAGE_IDLE, draw(2) ? draw_magnitude(44) : 0);
		recorder.window.tasks = draw_magnitude(10);
		tally->samples = draw_magnitude(20);
		tally->period = draw_magnitude(44);
		tally->throttled_time = draw(2) ? draw_magnitude(44) : 0;
		tally->throttled_events = (double)draw_magnitude(44);

		struct accounts accounts = reconcile(&recorder, event, usage).accounts;
		/* Only a clock goes on counting while it is throttled. */
		uint64_t uncounted = turn % 2 ? 0 : accounts.shares[SHARE_THROTTLED];
		CHECK(accounts.counted == counted &&
		      accounts_total(&accounts) - uncounted == counted);
		CHECK(accounts.shares[SHARE_KEPT] == MIN(tally->period, counted));
	}
}

/* ==== 3. Rings ===========================================================
 * Records come out as they went in, whether or not they pass through the spill ring. */

enum { RING = 1024, SPILL = 4096, STREAM = 4 * SPILL, STACK_COPY = 256 };

static struct pmu__ring ring_new(size_t size)
{
	return (struct pmu__ring){ allocate(4096 + size), 4096, size };
}

/* Adds a sample as the kernel does, if there is room, and returns its size. */
static size_t ring_write(struct pmu__ring *ring, uint8_t *record)
{
	struct pmu__header header = { PMU__RECORD_SAMPLE, 0,
		                      (uint16_t)(32 + 8 * draw(draw(8) ? 8 : 100)) };
	uint8_t *data = (uint8_t *)ring->page + ring->page_size;

	if (ring->page->data_head - ring->page->data_tail + header.size >= ring->size)
		return 0;
	memcpy(record, &header, sizeof header);
	for (size_t i = sizeof header; i < header.size; i++)
		record[i] = (uint8_t)draw(256);
	if (header.size >
	    STACK_COPY + 32) /* it ends in a stack copy, and how much of that is used */
		memcpy(record + header.size - 8, &(uint64_t){ draw(STACK_COPY + 1) }, 8);
	for (size_t i = 0; i < header.size; i++)
		data[ring->page->data_head++ % ring->size] = record[i];
	return header.size;
}

static void ring_run(struct recorder *recorder, uint64_t start)
{
	static uint8_t stream[STREAM + RING];
	struct pmu__ring *kernel = &recorder->session.rings.items->map;
	size_t written = 0, taken = 0;

	kernel->page->data_head = kernel->page->data_tail = start;
	recorder->spill.rings->page->data_head = recorder->spill.rings->page->data_tail =
	        8 * draw(SPILL / 8);
	while (written < STREAM || taken < written) {
		struct pmu__header header;
		uint64_t words[RING / 8], time, used;

		for (uint32_t burst = draw(4); burst && written < STREAM; burst--)
			written += ring_write(kernel, stream + written);
		if (!draw(4))
			spill_rings(SIGALRM);
		struct pmu__ring *ring = source_peek(recorder, 0, &header, &time);
		CHECK(!ring == (taken == written));
		if (!ring)
			continue;
		source_take(ring, &header, STACK_COPY, words);
		const uint8_t *wanted = stream + taken;
		memcpy(&used, wanted + header.size - 8, 8);
		size_t unused = header.size > STACK_COPY + 32 ? STACK_COPY - (size_t)used : 0;
		CHECK(!memcmp(&header, wanted, 8) && !memcmp(&time, wanted + 24, 8) &&
		      !memcmp(words, wanted + 8, header.size - 16 - unused) &&
		      words[header.size / 8 - 2] == used);
		taken += header.size;
	}
}

static void check_rings(void)
{
	struct recorder *recorder = spilling = allocate(sizeof *recorder);
	struct pmu__ring own = ring_new(SPILL);
	static const struct event owner = { .attr.sample_stack_user = STACK_COPY };

	*PUSH(recorder->session.rings) = (struct ring){ .map = ring_new(RING), .owner = &owner };
	recorder->spill.rings = &own;
	recorder->spill.allowed = true;
	for (uint64_t position = 0; position < RING; position += 8) {
		ring_run(recorder, position);
		ring_run(recorder, (UINT64_C(1) << 32) - RING + position);
	}
	CHECK(recorder->spill.used);
}

/* ==== 4. Ranges and formats ============================================== */

static void check_ranges(void)
{
	enum { SPACE = 256 };

	for (int turn = 0; turn < 100; turn++) {
		/* The last address belongs to no range, since an end cannot lie past it. */
		uint64_t low = turn % 2 ? UINT64_MAX - SPACE : 0, bases[SPACE] = { 0 };
		struct range *tree = NULL;

		for (uint64_t base = 1; base <= 100; base++) {
			uint64_t start = draw(SPACE),
			         size = draw_magnitude(turn % 2 && !draw(10) ? 64 : 7);
			struct range *old = tree;

			tree = ranges_copy(old);
			ranges_free(old);
			ranges_put(&tree, low + start, size, base, NULL, NULL);
			for (uint64_t at = start; at < SPACE && at - start < size; at++)
				bases[at] = base;
			for (uint64_t at = 0; at < SPACE; at++) {
				const struct range *found = range_find(tree, low + at);

				CHECK((found ? found->base : 0) == bases[at]);
			}
		}
		ranges_free(tree);
	}
}

static size_t (*const own_printf)(char *, size_t, const char *, va_list) = format_list;
#undef vsnprintf

PRINTF(1) static void same_format(const char *pattern, ...)
{
	char own[256] = "", libcs[256] = "";
	size_t size = draw(4) ? sizeof own : draw(12);
	va_list arguments;

	va_start(arguments, pattern);
	size_t length = own_printf(own, size, pattern, arguments);
	int wanted = vsnprintf(libcs, size, pattern, arguments);
	va_end(arguments);
	if (length != (size_t)wanted || memcmp(own, libcs, sizeof own))
		fail("%s gives '%s', and libc '%s'", pattern, own, libcs);
}

static void check_printf(void)
{
	for (int turn = 0; turn < 20000; turn++) {
		uint64_t wide = turn < 64 ? UINT64_C(1) << turn : draw_magnitude(64);
		int64_t with_sign = (int64_t)(turn % 2 ? wide : 0 - wide);
		int width = (int)draw(50) - 25, places = (int)draw(7);
		const char *text = &"a text of some length"[draw(22)];

		same_format("%d %u %x %5d|%-5d|%+d", (int)with_sign, (unsigned)with_sign,
		            (unsigned)wide, (int)with_sign, (int)wide, (int)with_sign);
		same_format("%" PRIu64 " %" PRId64 " %+" PRId64 " %16" PRIx64, wide, with_sign,
		            with_sign, wide);
		same_format("%02x %06u %zu %lu %lld%%%c", (unsigned)wide, (unsigned)wide,
		            (size_t)wide, (unsigned long)wide, (long long)with_sign,
		            ' ' + (int)draw(95));
		same_format("%s|%*s|%-*s|%.*s|%7.3s", text, width, text, abs(width), text, width,
		            text, text);

		/* pmu differs on purpose in two cases: a tie rounds up, and there is no -0. So the value
		 * has one digit more than is shown, which is not a 5, and it does not round to 0. */
		uint64_t digits = 10 * (1 + draw_magnitude(40)) + (6 + draw(9)) % 10;
		double value = (double)digits / 10;
		for (int i = 0; i < places; i++)
			value /= 10;
		value = turn % 2 ? value : -value;
		same_format("%.*f %+.*f %*.*f", places, value, places, value, width, places, value);
		same_format("%.0f %.2f", (double)(wide >> 1), (double)(wide >> 1));
	}
}

/* ==== 5. Memory and order ================================================
 * The allocator of the static builds, and the sort. */

/* Each block is filled with its own number, so one that overlaps another is found. */
static void check_blocks(void)
{
	static struct {
		uint8_t *bytes;
		size_t size;
	} held[200];

	for (int turn = 0; turn < 20000; turn++) {
		uint8_t which = (uint8_t)draw(COUNT(held));
		size_t size = draw(8) ? draw_magnitude(17) : (32 << 10) - 16 + draw(32), kept = 0;
		uint8_t *bytes = held[which].bytes;

		if (draw(2)) {
			kept = MIN(size, held[which].size);
			bytes = reallocate(bytes, size, 1);
		} else {
			free(bytes);
			bytes = allocate(size);
			CHECK(!size || (!*bytes && !memcmp(bytes, bytes + 1, size - 1)));
		}
		CHECK((uintptr_t)bytes % 8 == 0);
		CHECK(!kept || (*bytes == which && !memcmp(bytes, bytes + 1, kept - 1)));
		held[which].bytes = memset(bytes, which, size);
		held[which].size = size;
	}
}

static void check_sort(void)
{
	int ours[300], theirs[COUNT(ours)];

	for (size_t count = 0; count < COUNT(ours); count++) {
		for (size_t i = 0; i < count; i++)
			ours[i] = theirs[i] = (int)draw(count);
		sort((char *)ours, count, sizeof *ours, by_tid);
		qsort(theirs, count, sizeof *theirs, by_tid);
		CHECK(!memcmp(ours, theirs, count * sizeof *ours));
	}
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*check)(void);
	} properties[] = {
		{ "write", check_write },   { "read", check_read },     { "total", print_total },
		{ "shares", check_shares }, { "rings", check_rings },   { "ranges", check_ranges },
		{ "printf", check_printf }, { "wiring", check_wiring }, { "blocks", check_blocks },
		{ "sort", check_sort },
	};

	CHECK(count > 2);
	state = number_or(words[2], 0);
	file = words[3];
	EACH_OF (property, properties) {
		if (equal(property->name, words[1])) {
			property->check();
			return 0;
		}
	}
	fail("no property is called %s", words[1]);
}
