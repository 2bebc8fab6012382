/* properties NAME SEED [FILE]: checks one property on random cases, against a plain model or libc. */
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
} model;

static void model_make(void)
{
	uint64_t time = 1;

	EACH_OF (comm, model.comms)
		*comm = draw_text(15);
	EACH_OF (name, model.functions)
		*name = draw_text(draw(16) ? 40 : NAME_LIMIT);
	EACH_OF (base, model.bases)
		*base = (1 + draw_magnitude(35)) << 12;
	EACH_OF (share, model.accounts.shares)
		*share = draw_magnitude(60);
	model.warning = draw_text(300);
	EACH_OF (each, model.samples) {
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
			each->chain[i] = model.bases[sample->pid - 1] + 1 +
			                 draw(FUNCTIONS * FUNCTION_SIZE - 1);
		sample->ip = each->chain[1];
		sample->chain = pmu__cursor_of(each->chain, 8 * each->depth, false);
	}
}

static void write_processes(void)
{
	struct image *image = image_get(IMAGE_FILE, "/model", "");

	image->loaded = true;
	for (uint64_t i = 0, start = 0; i < FUNCTIONS; i++, start += FUNCTION_SIZE)
		name_put(&image->names, start,
		         name_new(image, model.functions[i], start, FUNCTION_SIZE), 0);
	for (uint32_t i = 0; i < PROCESSES; i++) {
		struct pmu__sample trailer = { .pid = i + 1, .tid = i + 1 };

		record_begin(PMU__RECORD_COMM, 0);
		put_pair(i + 1, i + 1);
		put_text(model.comms[i]);
		task_record_end(&trailer);
		describe_mapping(text_of("%" PRIx64 "-%" PRIx64 " r-xp 0 0:0 0 /model",
		                         model.bases[i], model.bases[i] + 4096),
		                 &trailer);
	}
}

static void check_write(void)
{
	model_make();
	world_start();
	EACH_OF (name, event_names)
		events_add(*name, false)->attr.sample_type =
		        PMU__SAMPLE_ADDR | PMU__SAMPLE_CALLCHAIN;
	events_add("dummy", true);
	sampling.tallies = allocate(events.count * sizeof *sampling.tallies);
	sampling.stacks = sampling.addresses = true;
	command_line = "model";
	writer_open(file);
	writer_start(false);
	writer_commit();
	write_processes();
	EACH_OF (each, model.samples) {
		store_sample(&(struct pmu__header){ PMU__RECORD_SAMPLE, MODE_USER, 0 },
		             events.items[each->event], &each->sample);
		if (!draw(100))
			writer_flush();
	}
	put_own(OWN_MESSAGE, &(uint64_t){ true }, 1, model.warning, "", "");
	put_own(OWN_ACCOUNTS, &model.accounts.event, sizeof model.accounts / 8, "", "", "");
	writer_finish();
}

static size_t samples_read;

static void compare_sample(struct series *series, enum mode mode, const struct pmu__sample *got,
                           struct task *task)
{
	CHECK(samples_read < SAMPLES);
	const struct modelled *each = &model.samples[samples_read++];
	const struct pmu__sample *wanted = &each->sample;

	CHECK(equal(series->name, event_names[each->event]) && mode == MODE_USER);
	CHECK(got->ip == wanted->ip && got->pid == wanted->pid && got->tid == wanted->tid);
	CHECK(got->time == wanted->time && got->cpu == wanted->cpu);
	CHECK(got->address == wanted->address && got->period == wanted->period);
	CHECK(pmu__left(&got->chain) == 8 * each->depth);
	CHECK(!memcmp(got->chain.at, each->chain, 8 * each->depth));
	CHECK(equal(task_comm(task), model.comms[got->pid - 1]));
	for (size_t i = 1; i < each->depth; i++) {
		uint64_t address = each->chain[i] - (i > 1);
		struct range *function =
		        named_place(locate(task->process, address, mode), task->process);

		CHECK(function && equal(((struct name *)function->value)->raw,
		                        model.functions[(address - model.bases[got->pid - 1]) /
		                                        FUNCTION_SIZE]));
	}
}

static void check_read(void)
{
	model_make();
	playback.take = compare_sample;
	play(file);
	CHECK(samples_read == SAMPLES && !recording.damaged && equal(recording.command, "model"));
	CHECK(recording.messages.count == 1 &&
	      equal(recording.messages.items->text, model.warning));
	CHECK(!memcmp(&recording.series.items[0]->accounts, &model.accounts,
	              sizeof model.accounts));
}

/* Prints the first event's sum of periods, for the views to be held to. */
static void print_total(void)
{
	uint64_t total = 0;

	model_make();
	EACH_OF (each, model.samples)
		total += each->event ? 0 : each->sample.period;
	printf("%" PRIu64 "\n", total);
}

/* ==== 2. Shares ==========================================================
 * Whatever the kernel reports, each event that was counted lands in exactly one share. */

static void check_shares(void)
{
	struct event *both[] = { events_add("page-faults:u", false),
		                 events_add("cpu-clock:u", false) };

	sampling.clock = events_add("task-clock:u", true);
	events_add("dummy", true);
	sampling.tallies = allocate(events.count * sizeof *sampling.tallies);
	PUSH(target.threads);
	PUSH(target.cpus);
	EACH (event, events)
		PUSH((*event)->counters);
	for (int turn = 0; turn < 100000; turn++) {
		struct event *event = both[turn % 2];
		struct tally *tally = &sampling.tallies[event->index];
		uint64_t counted = draw_magnitude(44);

		event->counters.items->now.raw = counted;
		event->counters.items->now.lost = draw_magnitude(16);
		sampling.clock->counters.items->now.raw = turn % 2 ? counted : draw_magnitude(44);
		event->attr.flags = draw(2) ? PMU__FREQ : 0;
		event->attr.flags |= draw(2) ? PMU__EXCLUDE_KERNEL : 0;
		event->attr.sample_period = 1 + draw_magnitude(17);
		target.is_command = draw(2);
		command.usage.ru_utime.tv_sec = (time_t)draw_magnitude(12);
		sampling.forks = draw_magnitude(10);
		tally->samples = draw_magnitude(20);
		tally->period = draw_magnitude(44);
		tally->throttled_time = draw(2) ? draw_magnitude(44) : 0;
		tally->throttled_events = (double)draw_magnitude(44);

		struct accounts accounts = accounts_reconcile(event).accounts;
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

static void ring_run(uint64_t start)
{
	static uint8_t stream[STREAM + RING];
	struct pmu__ring *kernel = &rings.items->map;
	size_t written = 0, taken = 0;

	kernel->page->data_head = kernel->page->data_tail = start;
	spill.rings->page->data_head = spill.rings->page->data_tail = 8 * draw(SPILL / 8);
	while (written < STREAM || taken < written) {
		struct pmu__header header;
		uint64_t words[RING / 8], time, used;

		for (uint32_t burst = draw(4); burst && written < STREAM; burst--)
			written += ring_write(kernel, stream + written);
		if (!draw(4))
			spill_rings(SIGALRM);
		struct pmu__ring *ring = source_peek(0, &header, &time);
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
	struct pmu__ring own = ring_new(SPILL);
	static const struct event owner = { .attr.sample_stack_user = STACK_COPY };

	*PUSH(rings) = (struct ring){ .map = ring_new(RING), .owner = &owner };
	spill.rings = &own;
	spill.allowed = true;
	for (uint64_t position = 0; position < RING; position += 8) {
		ring_run(position);
		ring_run((UINT64_C(1) << 32) - RING + position);
	}
	CHECK(spill.used);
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

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*check)(void);
	} properties[] = {
		{ "write", check_write },   { "read", check_read },   { "total", print_total },
		{ "shares", check_shares }, { "rings", check_rings }, { "ranges", check_ranges },
		{ "printf", check_printf },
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
