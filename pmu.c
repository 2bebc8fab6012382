/* pmu: count and sample performance events on Linux. `cc -O2 -static -o pmu pmu.c` builds it.
 *
 *	stat    names -> events -> open on the target -> readings -> text, CSV, JSON
 *	record  rings -> time order -> tasks and mappings -> unwind -> perf.data, with names, accounts
 *	report  perf.data -> time order -> tasks and mappings -> frames -> one profile -> a view
 *
 * pmu.h talks to perf_event; this file talks to people and files. A section has one job and uses
 * only those above it. Helpers that fail exit, so the main paths run straight.
 *
 *   1. Formatting                  11. Rings                       21. Demangling
 *   2. Base                        12. The run                     22. Reading C++ names
 *   3. Output                      13. Readings                    23. Printing C++ names
 *   4. Files                       14. Rows                        24. Rust names
 *   5. Hash tables                 15. Threads of a command        25. ELF
 *   6. Options                     16. Comparisons                 26. Symbols
 *   7. Event tables                17. Printing counts             27. Unwinding
 *   8. Trials                      18. stat                        28. main
 *   9. The command                 19. list
 *  10. Targets                     20. Probe
 */

#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>

/* ==== 1. Formatting ======================================================
 * The part of printf that pmu uses. libc's costs a tenth of the size budget on arm64, where it
 * brings 128-bit floating point, and would be most of the time of `report --script`. */

/* Writes digits backwards from `at`, and returns the first. */
static char *format_digits(char *at, uint64_t value, unsigned base, int least)
{
	for (; value || least > 0; least--) {
		*--at = "0123456789abcdef"[base == 16 ? value % 16 : value % 10];
		value = base == 16 ? value / 16 : value / 10;
	}
	return at;
}

static char *format_decimal(char *at, double value, int places, bool plus)
{
	double size = value < 0 ? -value : value, unit = 1;

	for (int i = 0; i < places; i++)
		unit *= 10;
	for (; size >= 1e19 && size < 1e40; size /= 10, places = 0, unit = 1)
		*--at = '0';
	uint64_t whole = size < 1e19 ? (uint64_t)size : 0;
	uint64_t fraction = size < 1e19 ? (uint64_t)((size - (double)whole) * unit + 0.5) : 0;
	if (fraction >= (uint64_t)unit) {
		fraction = 0;
		whole++;
	}
	if (places) {
		at = format_digits(at, fraction, 10, places);
		*--at = '.';
	}
	at = format_digits(at, whole, 10, 1);
	if (value < 0 && (whole || fraction))
		*--at = '-';
	else if (plus)
		*--at = '+';
	return at;
}

static int format_count(const char **pattern, va_list *arguments)
{
	int count = 0;

	if (**pattern == '*') {
		++*pattern;
		return va_arg(*arguments, int);
	}
	while (**pattern >= '0' && **pattern <= '9')
		count = count * 10 + *(*pattern)++ - '0';
	return count;
}

struct conversion {
	const char *text;
	size_t length;
	int width; /* negative to pad on the right */
	char digits[64];
};

/* Knows the flags - + 0, a width, a precision, the sizes l ll z, and the types d u x c s f. */
static const char *format_conversion(struct conversion *to, const char *at, va_list *arguments)
{
	bool left = *at == '-', plus = at[left] == '+', zeros = at[left + plus] == '0';
	char *end = to->digits + sizeof to->digits, *first = end;
	int precision = -1, longs = 0;

	at += left + plus;
	to->width = format_count(&at, arguments) * (left ? -1 : 1);
	if (*at == '.') {
		at++;
		precision = format_count(&at, arguments);
	}
	for (; *at == 'l' || *at == 'z'; at++)
		longs++;
	if (*at == 's') {
		to->text = va_arg(*arguments, const char *);
		to->length =
		        precision < 0 ? strlen(to->text) : strnlen(to->text, (size_t)precision);
		return at + 1;
	}
	if (*at == 'f') {
		first = format_decimal(end, va_arg(*arguments, double), precision, plus);
	} else if (*at == 'c' || *at == '%') {
		*--first = *at == 'c' ? (char)va_arg(*arguments, int) : '%';
	} else {
		int64_t value = longs == 2 || (longs && sizeof(long) == 8)
		                        ? va_arg(*arguments, int64_t)
		                : *at == 'd' ? (int64_t)va_arg(*arguments, int32_t)
		                             : (int64_t)va_arg(*arguments, uint32_t);
		bool negative = *at == 'd' && value < 0;

		first = format_digits(end, negative ? 0 - (uint64_t)value : (uint64_t)value,
		                      *at == 'x' ? 16 : 10, zeros ? to->width : 1);
		if (negative || plus)
			*--first = negative ? '-' : '+';
	}
	to->text = first;
	to->length = (size_t)(end - first);
	return at + 1;
}

/* As vsnprintf, which it replaces in pmu.h too. */
static size_t format_list(char *to, size_t size, const char *pattern, va_list list)
{
	size_t used = 0;
	va_list arguments;

	va_copy(arguments, list);
	while (*pattern) {
		struct conversion piece;

		if (*pattern != '%') {
			if (++used < size)
				to[used - 1] = *pattern;
			pattern++;
			continue;
		}
		pattern = format_conversion(&piece, pattern + 1, &arguments);
		for (int pad = piece.width - (int)piece.length; pad > 0; pad--)
			if (++used < size)
				to[used - 1] = ' ';
		for (size_t i = 0; i < piece.length; i++)
			if (++used < size)
				to[used - 1] = piece.text[i];
		for (int pad = -piece.width - (int)piece.length; pad > 0; pad--)
			if (++used < size)
				to[used - 1] = ' ';
	}
	va_end(arguments);
	if (size)
		to[used < size ? used : size - 1] = '\0';
	return used;
}

#undef vsnprintf
#define vsnprintf format_list
#define PMU_IMPLEMENTATION
#include "pmu.h"

/* ==== 2. Base ============================================================
 * Failure, memory, vectors, strings and time. */

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COUNT PMU__COUNT
#define PRINTF PMU__PRINTF
/* -1, 0 or 1, for qsort. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

enum { EXIT_CHECK = 124, EXIT_PMU = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static _Noreturn void out_of_memory(void)
{
	static const char message[] = "pmu: out of memory\n";

	(void)!write(STDERR_FILENO, message, sizeof message - 1);
	exit(EXIT_PMU);
}

static void *reallocate(void *old, size_t count, size_t size)
{
	void *memory =
	        __builtin_mul_overflow(count, size, &size) ? NULL : realloc(old, size + !size);

	if (!memory)
		out_of_memory();
	return memory;
}

/* Zeroed. */
static void *allocate(size_t size)
{
	void *memory = calloc(1, size + !size);

	if (!memory)
		out_of_memory();
	return memory;
}

/* A vector starts as zeros. PUSH adds a zeroed item and gives its address; it may move the rest. */
#define VECTOR(type) \
	struct { \
		type *items; \
		size_t count, capacity; \
	}
#define PUSH(vector) ((__typeof__((vector).items))vector_add(&(vector), sizeof *(vector).items, 1))
#define APPEND(vector, from, count) \
	memcpy(vector_add(&(vector), sizeof *(vector).items, count), from, \
	       (count) * sizeof *(vector).items)
#define LAST(vector) (&(vector).items[(vector).count - 1])
#define EACH(item, vector) \
	for (__typeof__(&*(vector).items) item = (vector).items; \
	     item && item < (vector).items + (vector).count; item++)
#define EACH_OF(item, array) \
	for (__typeof__(&*(array)) item = (array); item < (array) + COUNT(array); item++)
#define SORT(vector, compare) \
	((vector).count ? qsort((vector).items, (vector).count, sizeof *(vector).items, compare) \
	                : (void)0)

static void *vector_add(void *any, size_t size, size_t count)
{
	struct __attribute__((may_alias)) {
		char *items;
		size_t count, capacity;
	} *vector = any;

	if (!vector->items || count > vector->capacity - vector->count) {
		vector->capacity += vector->capacity / 2 + count + 3;
		vector->items = reallocate(vector->items, vector->capacity, size);
	}
	vector->count += count;
	return memset(vector->items + (vector->count - count) * size, 0, count * size);
}

static bool equal(const char *one, const char *other)
{
	return strcmp(one, other) == 0;
}

static char *text_of_list(const char *pattern, va_list arguments)
{
	size_t size = format_list(NULL, 0, pattern, arguments) + 1;
	char *text = allocate(size);

	format_list(text, size, pattern, arguments);
	return text;
}

/* A new string. */
PRINTF(1) static char *text_of(const char *pattern, ...)
{
	va_list arguments;

	va_start(arguments, pattern);
	char *text = text_of_list(pattern, arguments);
	va_end(arguments);
	return text;
}

/* A string that lasts until eight more have been made. It is cut at the length of a path. */
PRINTF(1) static const char *brief(const char *pattern, ...)
{
	static char texts[8][PATH_MAX];
	static unsigned turn;
	char *text = texts[turn++ % COUNT(texts)];
	va_list arguments;

	va_start(arguments, pattern);
	format_list(text, sizeof *texts, pattern, arguments);
	va_end(arguments);
	return text;
}

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

static uint64_t clock_now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t now(void)
{
	return clock_now(CLOCK_MONOTONIC);
}

static double ratio(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : 0;
}

static double percent(uint64_t part, uint64_t whole)
{
	return 100 * ratio(part, whole);
}

/* ==== 3. Output ==========================================================
 * Checked writes, messages, and escapes that keep a stranger's text mere text. */

/* The length of the printable UTF-8 character at `at`, or 0. */
static size_t printable_length(const uint8_t *at)
{
	size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
	uint32_t code = *at & 0xffU >> length;

	if (*at < 0xc2)
		return *at >= ' ' && *at < 0x7f;
	for (size_t i = 1; i < length; i++) {
		if (at[i] >> 6 != 2)
			return 0;
		code = code << 6 | (at[i] & 0x3fU);
	}
	uint32_t least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0xa0;
	bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	bool invalid = code > 0x10ffff || code >> 11 == 0xd800 >> 11 || code >> 1 == 0xfffe >> 1;
	return code < least || reorders || invalid ? 0 : length;
}

enum medium { FOR_TERMINAL, FOR_JSON, FOR_XML, FOR_FOLDED, FOR_QUOTED_CSV };

/* The result lasts until four more have been made. */
static const char *escape(const char *text, enum medium medium)
{
	static const char specials[][6] = { "", "\"\\", "<>&\"'", ";", "\"" };
	static VECTOR(char) results[4];
	static unsigned turn;
	__typeof__(&*results) result = &results[turn++ % COUNT(results)];
	const char *copied = text;

	result->count = 0;
	for (const char *at = text; *at;) {
		unsigned byte = (uint8_t)*at;
		size_t length = printable_length((const uint8_t *)at);
		char form[8] = "";

		if (length && ((byte >= '?' && byte != '\\') || !strchr(specials[medium], *at))) {
			at += length;
			continue;
		}
		if (medium == FOR_JSON)
			pmu__append(form, sizeof form, length ? "\\%c" : "\\u%04x",
			            byte < 0x80 ? byte : 0xfffd);
		else if (!length || medium == FOR_XML)
			pmu__append(form, sizeof form, length ? "&#%u;" : "\\x%02x", byte);
		else
			strcpy(form, medium == FOR_FOLDED ? ":" : "\"\"");
		APPEND(*result, copied, (size_t)(at - copied));
		APPEND(*result, form, strlen(form));
		copied = ++at;
	}
	if (copied == text)
		return text;
	APPEND(*result, copied, strlen(copied) + 1);
	return result->items;
}

static const char *plain(const char *text)
{
	return escape(text, FOR_TERMINAL);
}

/* Returns how much was written; if that is short, errno says why. */
static size_t write_all(int fd, const void *data, size_t size)
{
	size_t done = 0;

	while (done < size) {
		ssize_t wrote = write(fd, (const char *)data + done, size - done);

		if (wrote >= 0)
			done += (size_t)wrote;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
		else if (errno != EINTR)
			break;
	}
	return done;
}

/* Where results go. */
static struct {
	int fd;
	const char *name;
	bool stale; /* it holds an earlier result, which stays until there is a new one */
	bool messages_are_comments, progress_shown;
	size_t used;
} output = { .fd = STDOUT_FILENO, .name = "standard output" };
static char output_buffer[1 << 16];

static void to_standard_error(const char *text)
{
	write_all(STDERR_FILENO, text, strlen(text));
}

static bool is_terminal(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDERR_FILENO) && !(kind && equal(kind, "dumb"));
}

static void progress_end(void)
{
	if (output.progress_shown)
		to_standard_error("\r\033[K");
	output.progress_shown = false;
}

static void progress(const char *text)
{
	if (!is_terminal())
		return;
	to_standard_error(brief("\r\033[Kpmu: %s\r", text));
	output.progress_shown = true;
}

static void message(const char *kind, const char *pattern, va_list arguments)
{
	const char *no_colour = getenv("NO_COLOR");
	bool colour = *kind && !(no_colour && *no_colour) && is_terminal();
	char *text = text_of_list(pattern, arguments);
	char *line = text_of(colour ? "%spmu: \033[33m%s\033[m%s\n" : "%spmu: %s%s\n",
	                     output.messages_are_comments ? "# " : "", kind, plain(text));

	progress_end();
	to_standard_error(line);
	free(line);
	free(text);
}

PRINTF(1) static void note(const char *pattern, ...)
{
	va_list arguments;

	va_start(arguments, pattern);
	message("", pattern, arguments);
	va_end(arguments);
}

PRINTF(1) static _Noreturn void fail(const char *pattern, ...)
{
	va_list arguments;

	va_start(arguments, pattern);
	message("", pattern, arguments);
	va_end(arguments);
	exit(EXIT_PMU);
}

static _Noreturn void fail_to(const char *verb, const char *object)
{
	fail("cannot %s %s: %s", verb, object, strerror(errno));
}

/* Whether some figure is less than exact and whole, which is what --strict asks. */
static bool inexact;

PRINTF(1) static void warn(const char *pattern, ...)
{
	va_list arguments;

	inexact = true;
	va_start(arguments, pattern);
	message("warning: ", pattern, arguments);
	va_end(arguments);
}

static void output_write(const char *data, size_t size)
{
	progress_end();
	if (output.stale)
		(void)!ftruncate(output.fd, 0);
	output.stale = false;
	if (write_all(output.fd, data, size) < size)
		fail_to("write to", output.name);
}

static void flush(void)
{
	if (output.used)
		output_write(output_buffer, output.used);
	output.used = 0;
}

PRINTF(1) static void print(const char *pattern, ...)
{
	size_t room = sizeof output_buffer - output.used;
	va_list arguments;

	va_start(arguments, pattern);
	size_t length = format_list(output_buffer + output.used, room, pattern, arguments);
	if (length < room) {
		output.used += length;
	} else {
		char *text = text_of_list(pattern, arguments);

		flush();
		output_write(text, length);
		free(text);
	}
	va_end(arguments);
}

static void print_csv(const char *field, const char *separator, const char *after)
{
	if (strstr(plain(field), separator) || strchr(field, '"'))
		print("\"%s\"%s", escape(field, FOR_QUOTED_CSV), after);
	else
		print("%s%s", plain(field), after);
}

static const char *json_boolean(bool value)
{
	return value ? "true" : "false";
}

static const char *decimal(uint64_t value)
{
	return brief("%" PRIu64, value);
}

/* With commas, in every locale. */
static const char *grouped(uint64_t value)
{
	char text[32] = "", *at = text + sizeof text - 1;

	for (; value >= 1000; value /= 1000) {
		at = format_digits(at, value % 1000, 10, 3);
		*--at = ',';
	}
	return brief("%s", format_digits(at, value, 10, 1));
}

/* ==== 4. Files ===========================================================
 * Text files by the line, what /proc says of a task, and safe creation. */

enum { LINE_LIMIT = 1 << 16 };

struct lines {
	int fd;
	bool unfinished; /* the last line had no newline */
	bool skipping;   /* the rest of a line past the limit */
	size_t at, end;
	char *buffer;
};

static bool lines_start(struct lines *lines, int fd)
{
	*lines = (struct lines){ .fd = fd };
	if (fd >= 0)
		lines->buffer = reallocate(NULL, LINE_LIMIT + 1, 1);
	return fd >= 0;
}

static bool lines_open(struct lines *lines, const char *path)
{
	return lines_start(lines, open(path, O_RDONLY | O_CLOEXEC));
}

static void lines_close(struct lines *lines)
{
	if (lines->buffer)
		close(lines->fd);
	free(lines->buffer);
	lines->buffer = NULL;
}

static ssize_t read_some(int fd, void *to, size_t size)
{
	ssize_t got;

	do
		got = read(fd, to, size);
	while (got < 0 && errno == EINTR);
	return got;
}

static char *trimmed(char *start, char *end)
{
	while (end > start && (uint8_t)end[-1] <= ' ')
		end--;
	*end = '\0';
	if (*start == '\xef' && pmu__starts(start, "\xef\xbb\xbf")) /* a byte-order mark */
		start += 3;
	while (*start == ' ' || *start == '\t')
		start++;
	return start;
}

/* The next line without outer white space, or NULL: then the file has been closed. */
static char *lines_next(struct lines *lines)
{
	while (lines->buffer) {
		size_t left = lines->end - lines->at;
		char *start = lines->buffer + lines->at, *end = memchr(start, '\n', left);

		if (end || left == LINE_LIMIT) {
			bool skip = lines->skipping;

			lines->skipping = !end;
			lines->at += end ? (size_t)(end - start) + 1 : left;
			if (!skip)
				return trimmed(start, end ? end : start + left);
			continue;
		}
		memmove(lines->buffer, start, left);
		ssize_t got = read_some(lines->fd, lines->buffer + left, LINE_LIMIT - left);
		lines->at = 0;
		lines->end = got > 0 ? left + (size_t)got : 0;
		if (got <= 0 && left && !lines->skipping) {
			lines->unfinished = true;
			return trimmed(lines->buffer, lines->buffer + left);
		}
		if (got <= 0)
			lines_close(lines);
	}
	return NULL;
}

/* A field of /proc/TID/status, such as "Tgid:"; or "". */
static const char *task_status(int tid, const char *key)
{
	const char *value = "";
	struct lines lines;

	lines_open(&lines, brief("/proc/%d/status", tid));
	for (const char *line; !*value && (line = lines_next(&lines));)
		if (pmu__starts(line, key))
			value = brief("%s", line + strlen(key) + strspn(line + strlen(key), " \t"));
	lines_close(&lines);
	return value;
}

/* The number that a text starts with, or `otherwise`. */
static uint64_t number_or(const char *text, uint64_t otherwise)
{
	uint64_t value;

	return pmu__number(&text, 10, &value) ? value : otherwise;
}

/* Follows a symbolic link only if it is the user's own or root's, as /dev/stdout is. */
static int open_for_writing(const char *path, int flags)
{
	struct stat link;
	int fd = open(path, flags | O_WRONLY | O_CLOEXEC | O_NOFOLLOW, 0666);

	if (fd < 0 && lstat(path, &link) == 0 && S_ISLNK(link.st_mode)) {
		if (link.st_uid != geteuid() && link.st_uid != 0)
			fail("%s is another user's symbolic link; write somewhere else", path);
		fd = open(path, flags | O_WRONLY | O_CLOEXEC, 0666);
	}
	if (fd < 0)
		fail_to("write to", path);
	return fd;
}

static void output_open(const char *path, bool append)
{
	if (!path || equal(path, "-"))
		return;
	output.fd = open_for_writing(path, O_CREAT | (append ? O_APPEND : 0));
	output.name = path;
	output.stale = !append && !pmu__starts(path, "/dev/std");
}

/* ==== 5. Hash tables =====================================================
 * Entries that start with their key, and never move. */

struct table_header {
	uint32_t hash, key_size;
};

struct table {
	struct table_header **slots;
	size_t count, size;
};

typedef VECTOR(void *) pointers;

static inline uint64_t key_word(const void *key, size_t at, size_t size)
{
	uint64_t word = 0;

	if (size - at >= 8)
		__builtin_memcpy(&word, (const char *)key + at, 8);
	else
		while (at < size)
			word = word << 8 | ((const uint8_t *)key)[at++];
	return word;
}

static uint32_t key_hash(const void *key, size_t size)
{
	uint64_t hash = size;

	for (size_t at = 0; at < size; at += 8) {
		hash = (hash ^ key_word(key, at, size)) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return (uint32_t)(hash * 0x9e3779b97f4a7c15 >> 32);
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct table_header **table_slot(const struct table *table, uint32_t hash, const void *key,
                                        size_t size)
{
	for (size_t i = hash;; i++) {
		struct table_header **slot = &table->slots[i & (table->size - 1)];
		size_t at = 0;

		if (!*slot)
			return slot;
		if ((*slot)->hash != hash || (*slot)->key_size != size)
			continue;
		while (at < size && key_word(key, at, size) == key_word(*slot + 1, at, size))
			at += 8;
		if (at >= size)
			return slot;
	}
}

static void table_place(struct table *table, struct table_header *header)
{
	*table_slot(table, header->hash, header + 1, header->key_size) = header;
}

/* Finds an entry. Given its size, adds one if need be, as zeros after the key. A key must have no
 * padding. */
static void *table_get(struct table *table, const void *key, size_t key_size, size_t entry_size)
{
	if (table->count * 3 >= table->size * 2) {
		struct table old = *table;

		table->size = MAX(16, 2 * old.size);
		table->slots = allocate(table->size * sizeof(void *));
		for (size_t i = 0; i < old.size; i++)
			if (old.slots[i])
				table_place(table, old.slots[i]);
		free(old.slots);
	}
	uint32_t hash = key_hash(key, key_size);
	struct table_header **slot = table_slot(table, hash, key, key_size);

	if (!*slot && entry_size) {
		*slot = allocate(sizeof **slot + entry_size);
		**slot = (struct table_header){ hash, (uint32_t)key_size };
		memcpy(*slot + 1, key, key_size);
		table->count++;
	}
	return *slot ? *slot + 1 : NULL;
}

/* A new vector of the entries, in no fixed order. */
static pointers table_entries(const struct table *table)
{
	pointers entries = { 0 };

	for (size_t i = 0; i < table->size; i++)
		if (table->slots[i])
			*PUSH(entries) = table->slots[i] + 1;
	return entries;
}

/* The one copy of a string, so that equal strings are equal pointers. */
static const char *intern(const char *text)
{
	static struct table strings;
	size_t length = strlen(text);

	return table_get(&strings, text, length, length + 1);
}

#ifndef PMU_NO_PROFILER
static void table_remove(struct table *table, void *entry)
{
	struct table_header *header = (struct table_header *)entry - 1;
	size_t at =
	        (size_t)(table_slot(table, header->hash, entry, header->key_size) - table->slots);

	table->slots[at] = NULL;
	table->count--;
	free(header);
	while ((header = table->slots[at = (at + 1) & (table->size - 1)])) {
		table->slots[at] = NULL;
		table_place(table, header);
	}
}

static void table_clear(struct table *table)
{
	for (size_t i = 0; i < table->size; i++)
		free(table->slots[i]);
	free(table->slots);
	*table = (struct table){ 0 };
}
#endif

/* ==== 6. Options =========================================================
 * One row for each flag, from which both the parser and --help work. */

typedef VECTOR(const char *) texts;

enum option_kind {
	OPTION_FLAG,
	OPTION_TALLY,
	OPTION_COUNT,
	OPTION_AMOUNT,
	OPTION_TEXT,
	OPTION_TEXTS
};

struct option {
	const char *words; /* the long name, the argument and the help, each ending in a NUL */
	void *value;
	char letter;
	enum option_kind kind;
};

/* The variable's type says how the argument is read. An [ARGUMENT] may be left out, and is then "".
 * A row without help is another spelling, or a flag of perf's that could change nothing. */
/* clang-format off */
#define OPTION(letter, name, argument, help, variable) \
	{ name "\0" argument "\0" help, &(variable), letter, \
	  _Generic(variable, bool: OPTION_FLAG, int: OPTION_TALLY, uint64_t: OPTION_COUNT, \
	           double: OPTION_AMOUNT, const char *: OPTION_TEXT, texts: OPTION_TEXTS) }
/* clang-format on */

static bool ignored, strict, json;
static const char *output_path, *separator;

struct subcommand {
	const char *name, *usage, *summary;
	const struct option *options[2]; /* each list ends with a row of zeros */
	int (*run)(char **arguments);
};

static const char *after(const char *word)
{
	return word + strlen(word) + 1;
}

/* Reads a number such as 12, 0.5, 5e9, 20M or 64KiB. A bare k, M, G or T is a power of `thousand`;
 * times come out in nanoseconds. */
static bool parse_amount(const char *text, double thousand, double *value)
{
	text += strspn(text, " ");
	if (!pmu__decimal(&text, value))
		return false;
	text += strspn(text, " ");
	int power = pmu__word_index("ns us ms s", text);
	if (power < 0 && *text) {
		const char *prefixes = "bkmgt", *prefix = strchr(prefixes, pmu__fold(*text));

		if (!prefix || (text[1] && pmu__word_index("b i ib", text + 1) < 0))
			return false;
		power = (int)(prefix - prefixes);
		thousand = pmu__fold(text[1]) == 'i' ? 1024 : thousand;
	}
	for (; power > 0; power--)
		*value *= thousand;
	return *value < 1.8e19;
}

static void option_set(const struct option *option, const char *text)
{
	const char *name = option->words, *rest = text;
	double amount = 0;

	switch (option->kind) {
	case OPTION_FLAG:
		*(bool *)option->value = true;
		break;
	case OPTION_TALLY:
		++*(int *)option->value;
		break;
	case OPTION_COUNT:
		if (pmu__match("*s", text) || !parse_amount(text, 1000, &amount) ||
		    amount != (double)(uint64_t)amount || amount > 1e15 ||
		    (amount < 1 && !equal(name, "warmup")))
			fail("--%s takes a whole number above 0 (%s), not '%s'", name, after(name),
			     text);
		*(uint64_t *)option->value = (uint64_t)amount;
		break;
	case OPTION_AMOUNT: /* a percentage, or seconds */
		if (!pmu__decimal(&rest, option->value) || *(double *)option->value > 1e9 ||
		    (*rest && !equal(rest, *after(name) == 'P' ? "%" : "s")))
			fail("--%s takes a number (%s), not '%s'", name, after(name), text);
		break;
	case OPTION_TEXT:
		*(const char **)option->value = text;
		break;
	case OPTION_TEXTS:
		*PUSH(*(texts *)option->value) = text;
	}
}

static _Noreturn void print_help(const struct subcommand *subcommand)
{
	print("usage: pmu %s %s\n%s\n\n", subcommand->name, subcommand->usage, subcommand->summary);
	EACH_OF (list, subcommand->options) {
		for (const struct option *option = *list; option && option->words; option++) {
			const char *argument = after(option->words);

			if (*after(argument))
				print("  %-4s%-24s %s\n",
				      option->letter ? brief("-%c,", option->letter) : "",
				      brief("--%s %s", option->words, argument), after(argument));
		}
	}
	flush();
	exit(0);
}

/* By letter, or else by name. */
static const struct option *option_find(const struct subcommand *subcommand, char letter,
                                        const char *name)
{
	if (letter ? letter == 'h' : equal(name, "help"))
		print_help(subcommand);
	EACH_OF (list, subcommand->options)
		for (const struct option *option = *list; option && option->words; option++)
			if (letter ? option->letter == letter : equal(option->words, name))
				return option;
	fail("%s has no option -%c%s; see `pmu %s --help`", subcommand->name, letter ? letter : '-',
	     name, subcommand->name);
}

/* Takes the options at the front, and returns what follows them. */
static char **options_parse(const struct subcommand *subcommand, char **words)
{
	while (*words && **words == '-' && (*words)[1]) {
		const char *at = *words++ + 1;
		bool is_long = *at == '-';

		if (equal(at, "-"))
			break;
		while (*at) {
			size_t length = is_long ? strcspn(at, "=") : 1;
			const struct option *option =
			        is_long ? option_find(subcommand, 0,
			                              brief("%.*s", (int)length - 1, at + 1))
			                : option_find(subcommand, *at, "");
			const char *argument = after(option->words), *value = "";

			at += length;
			if (!*argument && is_long && *at)
				fail("--%s takes no value", option->words);
			if (*argument && *at)
				value = at + is_long;
			else if (*argument && *words && (*argument != '[' || **words != '-'))
				value = *words++;
			else if (*argument && *argument != '[')
				fail("--%s needs a value: %s", option->words, argument);
			option_set(option, value);
			if (*argument)
				break;
		}
	}
	return words;
}

static void refuse_if(bool condition, const char *why)
{
	if (condition)
		fail("%s", why);
}

/* The exit status, once the output is safe. A command's failure comes before that of a check. */
static int finish(int status, bool check_failed)
{
	flush();
	if (output.fd > STDERR_FILENO && close(output.fd) != 0)
		fail_to("write to", output.name);
	return status ? status : check_failed || (strict && inexact) ? EXIT_CHECK : 0;
}

/* The next item of a comma-separated list, or NULL. */
static const char *next_item(const char **list)
{
	char item[PATH_MAX];

	if (!**list)
		return NULL;
	*list = pmu__word(item, sizeof item, *list, ",");
	return brief("%s", item);
}

/* Checks a list such as "0-3, 8", and returns it without spaces. */
static const char *number_list(const char *text, const char *flag)
{
	char *list = allocate(strlen(text) + 2), *end = list;
	uint64_t low = 1, high = 0;

	for (const char *at = text; *at; at++)
		if (!strchr(", \t\r\n", *at))
			*end++ = *at;
		else if (end > list && end[-1] != ',')
			*end++ = ',';
	for (const char *at = list;
	     pmu__range(&at, 10, &low, &high) && low <= high && high <= INT_MAX;)
		if (!*at)
			return list;
	fail("%s takes numbers such as 1,4-6, not '%s'", flag, text);
}

/* ==== 7. Event tables ====================================================
 * The built-in names, and the events that the user asked for. */

static const char event_table[] =
#if !defined(PMU_NATIVE_EVENTS) || defined(__aarch64__) || defined(__arm__)
#include "events/apple.def"
#include "events/arm.def"
#endif
#if !defined(PMU_NATIVE_EVENTS) || defined(__x86_64__) || defined(__i386__)
#include "events/amd.def"
#include "events/intel.def"
#endif
#if !defined(PMU_NATIVE_EVENTS) || defined(__riscv)
#include "events/riscv.def"
#endif
#include "events/portable.def"
        ;

enum own_event { OWN_ELAPSED, OWN_USER, OWN_SYSTEM, OWN_PEAK_RSS };

static struct pmu__machine machine = {
	.table = event_table,
	.own_events = "duration_time|elapsed time, in ns\n"
	              "user_time|the command's time in user mode, in ns\n"
	              "system_time|the command's time in the kernel, in ns\n"
	              "peak_rss|the command's largest resident size, in bytes\n",
};

enum { EVENT_LIMIT = 4096 };

/* One descriptor: an event's part, for one thread and CPU. */
struct counter {
	int fd, thread, cpu, core; /* fd is -1 where the part does not apply */
	bool leads, pushed_off;
	struct pmu__count now, before;
};

struct event {
	struct pmu__event is;
	size_t index;
	bool added;   /* by pmu, for its own use */
	bool per_cpu; /* also for tasks, since an inherited event can have a ring only that way */
	bool partial; /* only some kinds of core have it */
	struct pmu__attr attr; /* what to ask for beyond the event; once open, what was granted */
	int error;
	const char *problem; /* why it is not open */
	VECTOR(struct counter) counters;

	int pass;           /* stat: the run that counts it, under --exact */
	unsigned explained; /* stat: the statuses whose reason has been given */
};

static VECTOR(struct event *) events;
static texts event_lists;
static char cause[PMU_MESSAGE_SIZE]; /* of the last refusal by pmu.h */
static struct pmu__parser event_parser;

static int take_event(struct pmu__event *parsed, void *added)
{
	struct event *event = allocate(sizeof *event);

	if (events.count == EVENT_LIMIT)
		fail("more than %d events; ask for fewer", EVENT_LIMIT);
	*event = (struct event){ .is = *parsed, .index = events.count, .added = added != NULL };
	event->attr.flags = PMU__DISABLED;
	*PUSH(events) = event;
	return 0;
}

static bool events_parse(const char *list, bool added)
{
	event_parser.machine = &machine;
	event_parser.take = take_event;
	event_parser.context = added ? &machine : NULL;
	event_parser.message = cause;
	return pmu__parse(&event_parser, list) == 0;
}

/* Returns the last. */
static struct event *events_add(const char *list, bool added)
{
	if (!events_parse(list, added))
		fail("%s", cause);
	return *LAST(events);
}

static bool is_own(const struct event *event)
{
	return event->is.parts[0].type == PMU__TYPE_OWN;
}

/* A count of user mode alone says so in its name. Clocks count kernel mode regardless. */
static const char *event_name(const struct event *event, bool narrowed)
{
	const char *name = event->is.name, *last = name + strlen(name) - 1;
	const char *colon = strrchr(name, ':');
	bool modified = *last == '/' || (colon && !colon[1 + strspn(colon + 1, PMU__MODIFIERS)]);

	return narrowed ? brief(modified ? "%su" : "%s:u", name) : name;
}

/* ==== 8. Trials ==========================================================
 * What the PMU really does, found by using it on this thread. */

static int trial_open(struct pmu__event event, int part, struct pmu__attr attr, int group)
{
	struct pmu__request request = { attr, 0, -1, group, 0 };

	event.flags &= ~(PMU__PINNED | PMU__EXCLUSIVE);
	return pmu__open(&machine, &event, part, &request, cause);
}

/* How many of these events can be on the PMU at once. The kernel checks a group only against an
 * empty PMU, so to learn about the counters that are free, the group must run. */
static size_t trial_fit(struct event *const *list, size_t count, bool run)
{
	struct pmu__attr attr = { .flags =
		                          run ? PMU__PINNED : PMU__DISABLED | PMU__ENABLE_ON_EXEC };
	int leaders[PMU__MAX_CORES] = { -1, -1, -1, -1 };
	VECTOR(int) fds = { 0 };
	struct pmu__count unused;
	size_t fit = 0;

	for (bool fits = true; fit < count && fits; fit += fits) {
		const struct pmu__event *event = &list[fit]->is;

		for (int part = 0; pmu__is_on_core(event) && part < event->part_count && fits;
		     part++) {
			int *leader = &leaders[event->parts[part].core];
			int fd = trial_open(*event, part, attr, *leader);

			if (fd >= 0)
				*PUSH(fds) = fd;
			if (fd >= 0 && *leader < 0)
				*leader = fd;
			fits = fd >= 0 ? pmu__count_read(*leader, &unused) : fd != PMU_TOO_MANY;
		}
	}
	while (fds.count)
		close(fds.items[--fds.count]);
	free(fds.items);
	return fit;
}

/* The general counters that are free, or that there are. */
static size_t trial_counters(bool free_ones)
{
#if defined(__x86_64__) || defined(__i386__)
	struct event *general =
	        events_add("branches", true); /* instructions have a fixed counter */
#else
	struct event *general = events_add("instructions", true);
#endif
	struct event *list[PMU_MAX_COUNTERS];

	events.count--;
	EACH_OF (item, list)
		*item = general;
	size_t fit = trial_fit(list, COUNT(list), free_ones);
	return fit < COUNT(list) ? fit : 0; /* all "fit" if none opens */
}

static void spin(void)
{
	for (volatile int turn = 0; turn < 10000; turn++)
		continue;
}

/* Returns NULL if overflows of `cycles` bring samples; else why not. */
static const char *trial_interrupt(void)
{
	enum { PERIOD = 100000, ENOUGH = 20 * PERIOD };
	struct pmu__attr attr = { .sample_period = PERIOD, .sample_type = PMU__SAMPLE_IP };
	const struct pmu__event *cycles = &events_add("cycles", true)->is;
	struct pmu__ring rings[PMU__MAX_CORES] = { 0 };
	struct pmu__count count, sum = { 0 };
	int fds[PMU__MAX_CORES] = { 0 }, parts = 0;
	const char *why = NULL;
	bool arrived = false;

	events.count--;
	while (!why && parts < cycles->part_count) {
		fds[parts] = trial_open(*cycles, parts, attr, -1);
		if (fds[parts] < 0)
			why = intern(cause);
		else if (!pmu__ring_map(&rings[parts], fds[parts], 0))
			why = "the locked-memory limit is used up; raise it (ulimit -l)";
		parts++;
	}
	while (!why && !arrived && sum.raw < ENOUGH && sum.enabled < 100 * MILLISECOND) {
		spin();
		sum = (struct pmu__count){ 0 };
		for (int part = 0; part < parts; part++) {
			arrived = arrived || pmu__ring_head(&rings[part]);
			if (!pmu__count_read(fds[part], &count))
				count.enabled = SECOND;
			pmu__count_add_part(&sum, &count);
		}
	}
	while (parts--) {
		pmu__ring_unmap(&rings[parts]);
		close(fds[parts]);
	}
	if (why || arrived)
		return why;
	return sum.raw ? "the PMU's overflow interrupt never comes; check its number in the device "
	                 "tree"
	       : sum.running ? "the cycle counter stays at 0; firmware or a hypervisor blocks it"
	                     : "other programs hold every counter";
}

/* ==== 9. The command =====================================================
 * A child that waits for its counters, inherits nothing of pmu's doing, and is never left behind. */

static struct {
	char **words;
	pid_t pid;   /* 0 unless it has yet to be reaped */
	int channel; /* lets it start; brings back its usage before exec, and why exec failed */
	int status, signalled;
	bool output_to_error;
	struct rusage usage, before_exec;
} command;

/* What pmu was given, and changes for itself. */
static struct {
	sigset_t mask;
	void (*on_child)(int);
	struct rlimit files;
} inherited;

static int signal_fd = -1, control_socket = -1;

/* Signals are blocked and read from a descriptor, which works for PID 1 too. */
static void signals_take(void)
{
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGQUIT);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
		sigaddset(&set, SIGHUP);
	signal_fd = (int)syscall(SYS_signalfd4, -1, &set, _NSIG / 8, O_CLOEXEC | O_NONBLOCK);
	if (signal_fd < 0)
		fail_to("watch", "signals");
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &set, &inherited.mask);
	inherited.on_child = signal(SIGCHLD, SIG_DFL);
	getrlimit(RLIMIT_NOFILE, &inherited.files);
	setrlimit(RLIMIT_NOFILE,
	          &(struct rlimit){ inherited.files.rlim_max, inherited.files.rlim_max });
}

static _Noreturn void command_become(int channel)
{
	char go;

	signal(SIGCHLD, inherited.on_child);
	setrlimit(RLIMIT_NOFILE, &inherited.files);
	if (command.output_to_error)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (control_socket >= 0)
		fcntl(control_socket, F_SETFD, 0);
	if (read_some(channel, &go, 1) != 1)
		_exit(EXIT_PMU);
	getrusage(RUSAGE_SELF, &command.before_exec);
	write_all(channel, &command.before_exec, sizeof command.before_exec);
	sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
	execvp(*command.words, command.words);
	int error = errno;
	write_all(channel, &error, sizeof error);
	_exit(EXIT_CANNOT_RUN);
}

static void command_prepare(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		fail_to("start", *command.words);
	pid_t pid = fork();
	if (pid < 0)
		fail_to("start", *command.words);
	close(ends[pid == 0 ? 0 : 1]);
	if (pid == 0)
		command_become(ends[1]);
	command.pid = pid;
	command.channel = ends[0];
}

/* Waits for the exec, and exits if it failed. */
static void command_check(void)
{
	int error;

	if (!command.channel)
		return;
	read_some(command.channel, &command.before_exec, sizeof command.before_exec);
	if (read_some(command.channel, &error, sizeof error) > 0) {
		note("cannot run %s: %s", *command.words, strerror(error));
		exit(error == ENOENT || error == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
	}
	close(command.channel);
	command.channel = 0;
}

/* Reaps every child, since as PID 1 pmu inherits orphans. False if none is left. */
static bool command_reap(void)
{
	struct rusage usage;
	int status;
	pid_t pid;

	while ((pid = wait4(-1, &status, WNOHANG, &usage)) > 0) {
		if (pid != command.pid)
			continue;
		command.pid = 0;
		command.usage = usage;
		command.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	}
	return pid == 0;
}

static void command_signal(int number)
{
	if (!command.pid)
		return;
	prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
	kill(command.pid, number);
	command.signalled = number;
}

/* Ends the command if it still runs. A shell that a signal killed does not pass it on, so its
 * orphans get it from here. The command has two seconds before SIGKILL. */
static void command_end(void)
{
	uint64_t deadline = now() + 2 * SECOND;
	struct table told = { 0 };
	char children[4096];

	if (command.channel)
		shutdown(command.channel, SHUT_WR);
	command_signal(SIGTERM);
	while (command.signalled && command_reap() && (command.pid || now() < deadline)) {
		uint64_t child;

		if (command.pid && now() >= deadline)
			kill(command.pid, SIGKILL);
		pmu__file(children, sizeof children, "/proc/thread-self/children");
		for (const char *at = children;
		     !command.pid && pmu__number(&at, 10, &child) && *at++ == ' ';) {
			if (!table_get(&told, &child, sizeof child, 0))
				kill((pid_t)child, command.signalled);
			table_get(&told, &child, sizeof child, sizeof child);
		}
		poll(NULL, 0, 2);
	}
	command.signalled = 0;
}

static uint64_t nanoseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * 1000;
}

/* ==== 10. Targets ========================================================
 * The threads and CPUs to measure, and the counters on them. */

struct thread {
	int tid, pid; /* -1 stands for all that runs on a CPU */
};

static struct {
	const char *pids, *tids, *cpu_list, *cgroup, *delay, *control;
	bool all_cpus, no_inherit;
	double duration;

	bool is_command, whole_cpus;
	bool gated; /* it is not measured from start to end */
	int cgroup_fd;
	VECTOR(int) cpus;
	VECTOR(struct thread) threads;
} target;

static const struct option target_options[] = {
	OPTION('p', "pid", "PIDS", "measure these processes", target.pids),
	OPTION('t', "tid", "TIDS", "measure these threads", target.tids),
	OPTION('a', "all-cpus", "", "measure everything, on all CPUs", target.all_cpus),
	OPTION('C', "cpu", "CPUS", "measure everything on these CPUs", target.cpu_list),
	OPTION('G', "cgroup", "CGROUP", "measure this cgroup", target.cgroup),
	OPTION(0, "duration", "SECONDS", "stop after this long", target.duration),
	OPTION('D', "delay", "MS", "start after this long; -1 waits for --control", target.delay),
	OPTION('i', "no-inherit", "", "leave out new threads and children", target.no_inherit),
	OPTION(0, "control", "[CHANNEL]", "obey pmu_control(), fd:N[,ACK] or fifo:PATH[,ACK]",
	       target.control),
	OPTION(0, "strict", "", "exit with 124 unless every figure is exact", strict),
	{ 0 },
};

static void target_find_cpus(void)
{
	struct pmu__attr attr = pmu__plain(PMU__TYPE_SOFTWARE, PMU__USER_ONLY);
	const char *wanted = target.cpu_list ? number_list(target.cpu_list, "-C") : NULL;
	char online[4096];
	uint64_t low, high;

	if (!pmu__file(online, sizeof online, "/sys/devices/system/cpu/online")) {
		for (int cpu = 0, refusal = 0; !refusal || refusal == ENODEV; cpu++) {
			refusal = pmu__try(attr, target.whole_cpus ? -1 : 0, cpu, 0);
			if (!refusal || (!cpu && refusal != ENODEV))
				pmu__append(online, sizeof online, "%d,", cpu);
		}
	}
	for (const char *at = wanted ? wanted : online; pmu__range(&at, 10, &low, &high);) {
		for (; low <= high; low++) {
			bool known = false;

			if (!pmu__listed(online, 10, low))
				fail("CPU %d is offline or absent; these are online: %s", (int)low,
				     online);
			EACH (cpu, target.cpus)
				known = known || *cpu == (int)low;
			if (!known)
				*PUSH(target.cpus) = (int)low;
		}
	}
}

static int by_tid(const void *one, const void *other)
{
	return ORDER(*(const int *)one, *(const int *)other);
}

static bool task_lives(int id, bool whole_process)
{
	if (kill(id, 0) != 0 && errno == ESRCH)
		return false;
	return *task_status(id, "State:") != 'Z' ||
	       (whole_process && number_or(task_status(id, "Threads:"), 1) > 1);
}

/* Lists the threads of -p and -t, each once. */
static void target_find_threads(bool must_exist)
{
	struct pmu__directory directory;
	uint64_t id, last;
	size_t kept = 0;

	target.threads.count = 0;
	for (int whole = 0; whole < 2; whole++) {
		const char *list = whole ? target.pids : target.tids, *name;

		while (list && pmu__range(&list, 10, &id, &last)) {
			for (; id <= last; id++) {
				int pid = (int)number_or(task_status((int)id, "Tgid:"), id);

				if (must_exist && (!id || !task_lives((int)id, whole)))
					fail("no such process or thread: %d", (int)id);
				*PUSH(target.threads) = (struct thread){ (int)id, pid };
				if (whole &&
				    !pmu__directory_open(&directory, "/proc/%d/task", pid) &&
				    must_exist)
					warn("without /proc, only the first thread of %d is "
					     "measured",
					     pid);
				while (whole && (name = pmu__directory_next(&directory, "*")))
					*PUSH(target.threads) =
					        (struct thread){ (int)number_or(name, 0), pid };
			}
		}
	}
	SORT(target.threads, by_tid);
	EACH (thread, target.threads)
		if (!kept || thread->tid != target.threads.items[kept - 1].tid)
			target.threads.items[kept++] = *thread;
	target.threads.count = kept;
}

static void target_find_cgroup(void)
{
	const char *name = target.cgroup;

	for (int root = 0; root < 4; root++) {
		char under[16];

		pmu__nth_word(under, sizeof under, "perf_event . unified", (uint64_t)root);
		target.cgroup = *under ? text_of("/sys/fs/cgroup/%s/%s", under, name) : name;
		if (access(brief("%s/cgroup.procs", target.cgroup), F_OK) == 0) {
			target.cgroup_fd = open(target.cgroup, O_RDONLY | O_CLOEXEC);
			if (target.cgroup_fd < 0)
				fail_to("open", name);
			return;
		}
	}
	fail("no such cgroup: %s; give its path, or one under /sys/fs/cgroup", name);
}

static void target_choose(char **words)
{
	bool tasks = target.pids || target.tids;

	command.words = *words ? words : NULL;
	target.whole_cpus = target.all_cpus || target.cpu_list || target.cgroup;
	target.is_command = !tasks && !target.whole_cpus;
	target.gated = target.control || (target.delay && !equal(target.delay, "0"));
	refuse_if(tasks && target.whole_cpus, "-p and -t cannot be combined with -a, -C or -G");
	refuse_if(target.is_command && !*words,
	          "nothing to measure: give a command, -p, -t, -a, -C or -G");
	if (target.pids)
		target.pids = number_list(target.pids, "-p");
	if (target.tids)
		target.tids = number_list(target.tids, "-t");
	if (target.cgroup)
		target_find_cgroup();
	if (tasks)
		target_find_threads(true);
	else
		*PUSH(target.threads) = (struct thread){ -1, -1 };
}

/* The CPUs that a part counts on, if not all: those of its kind of core, or one of each package. */
static bool part_cpus(const struct event *event, int core, char *list, size_t size)
{
	if (core >= 0)
		return machine.core_count > 1 &&
		       pmu__file(list, size, PMU__DEVICES "/%s/cpus", machine.cores[core].device);
	return *event->is.device &&
	       pmu__file(list, size, PMU__DEVICES "/%s/cpumask", event->is.device);
}

/* The descriptor that leads the event's group in a place, or -1. A group cannot span two kinds of
 * core, so on such a machine each kind has its own. */
static int group_leader(const struct event *event, size_t place, int core)
{
	for (size_t i = event->index; event->is.group && i--;) {
		const struct event *other = events.items[i];
		size_t parts = (size_t)other->is.part_count;

		if (other->is.group != event->is.group)
			continue;
		for (size_t part = 0; part < parts && other->counters.count; part++) {
			const struct counter *counter =
			        &other->counters.items[place * parts + part];

			if (counter->leads && (machine.core_count < 2 || counter->core == core))
				return counter->fd;
		}
	}
	return -1;
}

static void event_close(struct event *event)
{
	EACH (counter, event->counters)
		if (counter->fd >= 0)
			close(counter->fd);
	event->counters.count = 0;
}

/* Opens one part in every place. Returns 0 or an error. */
static int part_open(struct event *event, int part, size_t cpus, const struct pmu__attr *attr)
{
	size_t parts = (size_t)MAX(1, event->is.part_count);
	int core = event->is.parts[part].core;
	char only[1024];
	bool restricted = part_cpus(event, core, only, sizeof only);

	for (size_t place = 0; place < target.threads.count * cpus; place++) {
		struct counter *counter = &event->counters.items[place * parts + (size_t)part];
		int cpu =
		        event->per_cpu || target.whole_cpus ? target.cpus.items[place % cpus] : -1;
		int tid = target.threads.items[place / cpus].tid;
		struct pmu__request request = { *attr, target.cgroup ? target.cgroup_fd : tid, cpu,
			                        group_leader(event, place, core),
			                        target.cgroup ? PMU__FLAG_PID_CGROUP : 0 };

		*counter = (struct counter){ .fd = -1, .thread = tid, .cpu = cpu, .core = core };
		if (restricted && cpu >= 0 && !pmu__listed(only, 10, (uint64_t)cpu))
			continue;
		int fd = pmu__open(&machine, &event->is, part, &request, cause);
		if (fd == PMU_NO_TARGET && !target.whole_cpus)
			continue; /* the thread has just ended */
		if (fd < 0)
			return fd;
		counter->fd = fd;
		counter->leads = request.group < 0;
		event->attr = request.attr;
	}
	return 0;
}

/* Opens an event on the target, or says in `problem` why not. `attr` has what the caller needs. */
static bool event_open(struct event *event, struct pmu__attr attr)
{
	struct pmu__event *is = &event->is;
	size_t cpus = event->per_cpu || target.whole_cpus ? target.cpus.count : 1;
	size_t count = target.threads.count * cpus * (size_t)MAX(1, is->part_count);
	char kinds[PMU__NAME_SIZE] = "";
	int opened = 0, error = 0;

	attr.flags |= PMU__DISABLED;
	while (count--)
		PUSH(event->counters)->fd = -1;
	for (int part = 0; part == 0 || part < is->part_count; part++) {
		int refusal = part_open(event, part, cpus, &attr);

		if (refusal == PMU_NO_RESOURCES)
			fail("%s: %s", is->name, cause);
		opened += !refusal;
		if (refusal && (!error || error == PMU_NOT_SUPPORTED)) {
			error = refusal;
			event->problem = intern(cause);
		}
		if (!refusal && is->parts[part].core >= 0)
			pmu__append(kinds, sizeof kinds, *kinds ? "+%s" : "%s",
			            machine.cores[is->parts[part].core].device);
	}
	if (opened && error == PMU_NOT_SUPPORTED)
		error = 0;
	bool any = false;
	EACH (counter, event->counters)
		any = any || counter->fd >= 0;
	if (!error && !any) {
		error = PMU_NO_TARGET;
		event->problem = target.whole_cpus ? "its PMU serves none of these CPUs; use -a"
		                                   : "the target has ended";
	}
	event->error = error;
	if (error) {
		event_close(event);
		return false;
	}
	event->problem = NULL;
	if (pmu__is_on_core(is) && opened < machine.core_count && !event->partial) {
		event->partial = true;
		if (!*is->device)
			pmu__word(is->name, sizeof is->name, brief("%s/%s/", kinds, is->name), "");
	}
	return true;
}

/* The flags that make an event follow the target. */
static uint64_t target_flags(void)
{
	return (target.no_inherit || target.whole_cpus ? 0 : PMU__INHERIT) |
	       (target.is_command && !target.gated ? PMU__ENABLE_ON_EXEC : 0);
}

/* A thread that is born while its creator is being opened may or may not inherit the counters. So
 * if one appears, all is closed and opened again. */
static void target_open(void (*open_events)(void))
{
	if (command.words)
		command_prepare();
	if (target.is_command)
		*target.threads.items = (struct thread){ command.pid, command.pid };
	for (int attempt = 1;; attempt++) {
		open_events();
		if (!target.pids)
			return;
		__typeof__(target.threads) opened = target.threads;
		size_t known = 0;
		bool born = false;

		memset(&target.threads, 0, sizeof target.threads);
		target_find_threads(false);
		EACH (thread, target.threads) {
			while (known < opened.count && opened.items[known].tid < thread->tid)
				known++;
			born = born || known == opened.count ||
			       opened.items[known].tid != thread->tid;
		}
		if (!born || attempt == 20) {
			if (born)
				warn("threads kept being born while attaching, so some may be "
				     "missed");
			free(target.threads.items);
			target.threads = opened;
			return;
		}
		free(opened.items);
		EACH (event, events)
			event_close(*event);
	}
}

static void event_read(struct event *event)
{
	EACH (counter, event->counters) {
		struct pmu__count count;

		if (counter->fd >= 0 && pmu__count_read(counter->fd, &count))
			counter->now = count;
		else if (counter->fd >= 0)
			counter->pushed_off = true;
	}
}

/* ==== 11. Rings ==========================================================
 * The buffers that events write to, within the locked-memory limit. */

struct ring {
	struct pmu__ring map;
	struct counter *counter;
	size_t wanted;
	const struct event *owner;
	bool hung_up;
};

static VECTOR(struct ring) rings;

/* Gives each CPU of an open event a ring. */
static void rings_add(const struct event *owner, size_t size)
{
	size_t first = rings.count;

	EACH (counter, owner->counters) {
		bool needed = counter->fd >= 0;

		for (size_t i = first; needed && i < rings.count; i++)
			needed = rings.items[i].counter->cpu != counter->cpu;
		if (needed)
			*PUSH(rings) =
			        (struct ring){ .counter = counter, .wanted = size, .owner = owner };
	}
}

/* Maps the rings, halving them all until they fit. */
static void rings_map(void)
{
	for (unsigned halvings = 0;; halvings++) {
		size_t largest = 0;
		bool mapped = true;

		EACH (ring, rings) {
			largest = MAX(largest, ring->wanted >> halvings);
			mapped = mapped && pmu__ring_map(&ring->map, ring->counter->fd,
			                                 ring->wanted >> halvings);
		}
		if (mapped)
			return;
		if (largest <= pmu__page_size())
			fail("no room for the buffers (%s); raise the locked-memory limit (ulimit "
			     "-l)",
			     strerror(errno));
		EACH (ring, rings)
			pmu__ring_unmap(&ring->map);
	}
}

/* ==== 12. The run ========================================================
 * From start to end: signals, the control channel, the delay and the duration. */

static struct {
	uint64_t start, on_since, elapsed; /* elapsed adds up the stretches that were measured */
	uint64_t start_at, end_at, next_look;
	bool on, over;
	int interrupted;
	struct channel {
		int from, ack;
		size_t used;
		char text[64];
	} channels[2];
} run;

static int control_descriptor(const char *name, bool fifo)
{
	uint64_t number = 0;
	struct stat status;
	int fd = fifo ? open(name, O_RDWR | O_CLOEXEC)
	         : pmu__whole_number(name, 10, &number) && number <= INT_MAX ? (int)number
	                                                                     : -1;

	if (fstat(fd, &status) != 0 || (fifo && !S_ISFIFO(status.st_mode)))
		fail("--control: '%s' is not %s", name,
		     fifo ? "a FIFO that can be opened; make it with mkfifo"
		          : "an open descriptor");
	return fd;
}

static void control_open(void)
{
	bool fifo = pmu__starts(target.control, "fifo:");
	struct stat status;
	int ends[2];

	if (fifo || pmu__starts(target.control, "fd:")) {
		const char *list = strchr(target.control, ':') + 1;

		run.channels[0].from = control_descriptor(*list ? next_item(&list) : "", fifo);
		run.channels[0].ack = *list ? control_descriptor(list, fifo) : -1;
	} else if (*target.control) {
		fail("--control takes fd:N[,ACK], fifo:PATH[,ACK] or nothing, not '%s'; put -- "
		     "before "
		     "the command",
		     target.control);
	} else {
		refuse_if(!command.words, "--control with no channel needs a command");
		target.delay = target.delay ? target.delay : "-1";
	}
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
	    fstat(ends[1], &status) != 0)
		fail_to("open", "the control channel");
	run.channels[1].from = run.channels[1].ack = ends[0];
	control_socket = ends[1];
	if (setenv("PMU_CONTROL", brief("fd:%d,%" PRIu64, ends[1], (uint64_t)status.st_ino), 1) !=
	    0)
		out_of_memory();
}

static void run_prepare(void)
{
	uint64_t delay;

	run.channels[0].from = run.channels[1].from = -1;
	if (target.control)
		control_open();
	if (target.delay &&
	    (equal(target.delay, "-1")
	             ? !target.control
	             : !pmu__whole_number(target.delay, 10, &delay) || delay > INT_MAX))
		fail("-D takes milliseconds, or -1 with --control; not '%s'", target.delay);
	signals_take();
	atexit(command_end);
}

static void event_switch(const struct event *event, bool on)
{
	EACH (counter, event->counters)
		if (counter->leads)
			pmu__ioctl(counter->fd, on ? PMU__EVENT_IOC_ENABLE : PMU__EVENT_IOC_DISABLE,
			           0);
}

static uint64_t run_elapsed(void)
{
	return run.elapsed + (run.on ? now() - run.on_since : 0);
}

/* Events that only track tasks are the caller's to switch, as they must run all the time. */
static void run_switch(bool on)
{
	if (on == run.on)
		return;
	run.elapsed = run_elapsed();
	EACH (event, events)
		if (!((*event)->attr.flags & PMU__TASK))
			event_switch(*event, on);
	run.on = on;
	run.on_since = now();
}

static void run_start(void)
{
	uint64_t delay = target.delay ? number_or(target.delay, UINT64_MAX) : 0;

	run.elapsed = 0;
	run.on = target_flags() & PMU__ENABLE_ON_EXEC;
	run.over = false;
	if (!delay)
		run_switch(true);
	run.start = run.on_since = now();
	run.start_at = delay && delay != UINT64_MAX ? run.start + delay * MILLISECOND : UINT64_MAX;
	run.end_at =
	        target.duration > 0 ? run.start + (uint64_t)(target.duration * 1e9) : UINT64_MAX;
	run.next_look = target.pids || target.tids || target.cgroup ? run.start : UINT64_MAX;
	if (command.pid)
		send(command.channel, "", 1, MSG_NOSIGNAL);
}

static void control_obey(struct channel *channel)
{
	char letter, word[sizeof channel->text];

	if (read_some(channel->from, &letter, 1) != 1) {
		channel->from = -1;
		letter = '\n';
	}
	if (letter != '\n' && letter) {
		if (channel->used < sizeof channel->text - 1)
			channel->text[channel->used++] = letter;
		return;
	}
	channel->text[channel->used] = '\0';
	channel->used = 0;
	pmu__word(word, sizeof word, channel->text, "");
	if (!*word)
		return;
	int which = pmu__word_index("disable enable stop ping", word);
	if (which < 0)
		warn("--control knows enable, disable, stop and ping, not '%s'", word);
	else if (which < 2)
		run_switch(which == 1);
	run.over = run.over || which == 2;
	write_all(channel->ack, "ack\n", 4);
}

static void run_take_signals(void)
{
	struct {
		int32_t number, error, code;
		char rest[116];
	} info; /* struct signalfd_siginfo */

	while (read_some(signal_fd, &info, sizeof info) > 0) {
		if (info.number == SIGCHLD) {
			command_reap();
			continue;
		}
		run.interrupted = info.number;
		/* A key at the terminal has already signalled the whole process group. */
		if (info.code != SI_KERNEL || info.number == SIGHUP ||
		    (command.pid && getpgid(command.pid) != getpgrp()))
			command_signal(info.number);
	}
	run.over = run.over || (command.words ? !command.pid : run.interrupted);
}

static bool target_lives(void)
{
	uint64_t id, last;

	for (int whole = 0; whole < 2; whole++)
		for (const char *list = whole ? target.pids : target.tids;
		     list && pmu__range(&list, 10, &id, &last);)
			for (; id <= last; id++)
				if (task_lives((int)id, whole))
					return true;
	return target.cgroup && access(target.cgroup, F_OK) == 0;
}

/* Sleeps until that time, or until a ring wants reading. False once the run is over. */
static bool run_wait(uint64_t until)
{
	static VECTOR(struct pollfd) watched;
	uint64_t time = now(), wake = MIN(MIN(until, run.next_look), MIN(run.start_at, run.end_at));
	uint64_t left = wake > time ? MIN(wake - time, 1000 * SECOND) : 0;

	watched.count = 0;
	*PUSH(watched) = (struct pollfd){ signal_fd, POLLIN, 0 };
	EACH_OF (channel, run.channels)
		*PUSH(watched) = (struct pollfd){ channel->from, POLLIN, 0 };
	EACH (ring, rings)
		*PUSH(watched) =
		        (struct pollfd){ ring->hung_up ? -1 : ring->counter->fd, POLLIN, 0 };
	ppoll(watched.items, watched.count,
	      &(struct timespec){ (time_t)(left / SECOND), (long)(left % SECOND) }, NULL);
	const struct pollfd *result = watched.items;
	if (result++->revents)
		run_take_signals();
	EACH_OF (channel, run.channels)
		if (result++->revents)
			control_obey(channel);
	EACH (ring, rings)
		ring->hung_up |= (result++->revents & ~POLLIN) != 0;

	time = now();
	if (time >= run.start_at) {
		run.start_at = UINT64_MAX;
		run_switch(true);
	}
	if (time >= run.next_look) {
		run.next_look = time + 20 * MILLISECOND;
		run.over = run.over || !target_lives();
	}
	run.over = run.over || time >= run.end_at;
	return !run.over;
}

/* Stops measuring, ends the command, and returns the exit status. */
static int run_end(void)
{
	bool cut_short = command.pid;

	run_switch(false);
	command_check();
	command_end();
	if (target.gated && !run.elapsed)
		warn("measuring was never switched on; see -D and --control");
	/* Beside another target, the command only sets the duration. */
	return cut_short && !target.is_command ? 0 : command.status;
}

/* ==== 13. Readings =======================================================
 * Turns what the kernel returned into a value and how far to trust it. */

/* From best to worst. */
enum status { EXACT, USER_ONLY, RUSAGE, SCALED, NOT_COUNTED, NOT_SUPPORTED };

static const char *status_name(enum status status)
{
	static const char names[][14] = { "exact",  "user-only",   "rusage",
		                          "scaled", "not-counted", "not-supported" };

	return names[status];
}

struct reading {
	enum status status;
	const char *reason; /* unless exact */
	uint64_t value, enabled, running;
	uint64_t missed; /* enabled time of the places where it never ran */
};

static struct {
	uint64_t repeat, warmup, interval, interval_count, timeout, log_fd;
	int detail;
	bool per_cpu, per_core, per_thread, per_core_type;
	bool append, value, exact, no_scale, no_commas, compare;
	const char *baseline;
	texts budgets;
	double max_regression;
} counting = { .max_regression = -1 };

/* A pinned `cycles`, whose running times say how long the target was on each kind of core. */
static struct event *presence;

static void reading_lower(struct reading *reading, enum status status, const char *reason)
{
	if (status > reading->status) {
		reading->status = status;
		reading->reason = reason;
	}
}

/* Adds what was counted in one place: a thread, or a CPU. */
static void reading_add(struct reading *reading, const struct pmu__count *count, bool in_parts)
{
	enum pmu_status status = pmu__count_status(count, in_parts);

	reading->enabled += count->enabled;
	reading->running += status == PMU_EXACT ? count->enabled : count->running;
	reading->missed += status == PMU_NOT_COUNTED ? count->enabled : 0;
	reading->value +=
	        status == PMU_SCALED && !counting.no_scale ? pmu__count_scaled(count) : count->raw;
}

static const char *why_never_ran(const struct event *event)
{
	VECTOR(struct event *) group = { 0 };
	const char *why = "it had no turn on the PMU in so short a time; use --exact";

	EACH (other, events)
		if (*other == event || (event->is.group && (*other)->is.group == event->is.group))
			*PUSH(group) = *other;
	if (event->error == PMU_TOO_MANY || trial_fit(group.items, group.count, true) < group.count)
		why = intern(brief(group.count > 1
		                           ? "the group is too large: %zu counters are free, of "
		                             "%zu; split it, or add :W to let pmu do so"
		                           : "%zu counters are free, of %zu; stop what holds them",
		                   trial_counters(true), trial_counters(false)));
	free(group.items);
	return why;
}

static uint64_t command_time(void)
{
	return nanoseconds(command.usage.ru_utime) + nanoseconds(command.usage.ru_stime);
}

/* Whether the command's rusage covers just what is being counted. */
static bool usage_applies(void)
{
	return target.is_command && !target.gated && !target.no_inherit && !counting.interval &&
	       !counting.per_thread;
}

/* What rusage has for an event, from exec on. False if it has nothing. */
static bool usage_value(const struct event *event, uint64_t *value)
{
	const struct rusage *all = &command.usage, *before = &command.before_exec;
	long minor = all->ru_minflt - before->ru_minflt, major = all->ru_majflt - before->ru_majflt;
	long switches = all->ru_nvcsw + all->ru_nivcsw - before->ru_nvcsw - before->ru_nivcsw;
	/* Less the last switch, away from the dead process, which no counter sees. */
	long counts[] = { -1, -1, minor + major, MAX(0, switches - 1), -1, minor, major };
	uint64_t config = event->is.parts[0].config[0];
	uint64_t early = nanoseconds(before->ru_utime) + nanoseconds(before->ru_stime);

	if (!usage_applies() || event->is.parts[0].type != PMU__TYPE_SOFTWARE ||
	    config >= COUNT(counts))
		return false;
	*value = pmu__is_clock(&event->is) ? command_time() - MIN(early, command_time())
	                                   : (uint64_t)MAX(0, counts[config]);
	return pmu__is_clock(&event->is) || config == PMU__COUNT_SW_CONTEXT_SWITCHES ||
	       (config != PMU__COUNT_SW_CPU_MIGRATIONS && !event->is.levels_given);
}

/* Why one of pmu's own events cannot be had, or NULL. */
static const char *own_problem(const struct event *event)
{
	if (pmu__is(&event->is, PMU__TYPE_OWN, OWN_ELAPSED) || usage_applies())
		return NULL;
	return "it is known only for the whole run of a command and its children";
}

static struct reading own_reading(const struct event *event, uint64_t elapsed)
{
	uint64_t values[] = { elapsed, nanoseconds(command.usage.ru_utime),
		              nanoseconds(command.usage.ru_stime),
		              (uint64_t)command.usage.ru_maxrss * 1024 };

	if (own_problem(event))
		return (struct reading){ .status = NOT_SUPPORTED, .reason = own_problem(event) };
	return (struct reading){ .value = values[event->is.parts[0].config[0]],
		                 .enabled = elapsed,
		                 .running = elapsed };
}

/* Why an open event's counts since the start cannot be believed, or NULL. */
static const char *event_fault(const struct event *event)
{
	struct pmu__count sum = { 0 };
	bool ran_throughout = target.is_command && !target.gated;
	uint64_t excluded = event->attr.flags & (PMU__EXCLUDE_USER | PMU__EXCLUDE_KERNEL);

	EACH (counter, event->counters) {
		pmu__count_add_part(&sum, &counter->now);
		if (counter->pushed_off)
			return "it is pinned, but others took its counter; drop :D, or count fewer";
	}
	if (target.gated && !run_elapsed())
		return "counting was never switched on";
	if (ran_throughout && !command.pid &&
	    (!sum.enabled ||
	     (usage_applies() && command_time() > 8 * sum.enabled + 50 * MILLISECOND)))
		return "the kernel stops counting at a set-id or unreadable program; run pmu as "
		       "root";
	bool must_count = excluded ? ran_throughout && excluded == PMU__EXCLUDE_KERNEL &&
	                                     sum.running >= sum.enabled
	                           : sum.running >= MIN(sum.enabled, MILLISECOND);
	if (pmu__is_steady(&event->is) && !sum.raw && sum.running && must_count &&
	    !(event->attr.flags & PMU__EXCLUDE_HOST))
		return "the counter opens but stays at 0; firmware or a hypervisor blocks it";
	return NULL;
}

/* Gives a reading its status, once all of its places have been added. */
static void reading_judge(struct reading *reading, const struct event *event, const char *fault)
{
	bool narrowed = event->is.narrowed && !pmu__is_clock(&event->is);
	const char *narrowing =
	        narrowed ? intern((pmu__refuse_level(cause, "kernel mode", 1), cause)) : "";
	uint64_t value;

	if ((event->problem || narrowed) && usage_value(event, &value)) {
		*reading = (struct reading){ RUSAGE,         narrowed ? narrowing : event->problem,
			                     value,          command_time(),
			                     command_time(), 0 };
	} else if (event->error == PMU_TOO_MANY) {
		reading_lower(reading, NOT_COUNTED, why_never_ran(event));
	} else if (event->problem) {
		reading_lower(reading, event->error == PMU_BUSY ? NOT_COUNTED : NOT_SUPPORTED,
		              event->problem);
	} else if (fault) {
		reading_lower(reading, NOT_COUNTED, fault);
	} else if (reading->enabled && !reading->running) {
		reading_lower(reading, NOT_COUNTED, why_never_ran(event));
	} else if (reading->running < reading->enabled) {
		if (reading->missed && !counting.no_scale)
			reading->value = pmu__count_scaled(
			        &(struct pmu__count){ reading->value, reading->enabled,
			                              reading->enabled - reading->missed, 0, 0 });
		reading_lower(
		        reading, SCALED,
		        counting.no_scale
		                ? "counted part of the time, and left so by --no-scale"
		                : "events took turns on the counters; --exact reruns instead");
	} else if (narrowed) {
		reading_lower(reading, USER_ONLY, narrowing);
	}
}

/* ==== 14. Rows ===========================================================
 * Readings by CPU, core or thread, and over repeated runs. */

struct cell {
	struct reading last, worst; /* `worst` also adds up the times */
	uint64_t runs, first, min, max;
	double shift, squares; /* the mean less `first`; the sum of squared deviations */
	bool seen;
};

struct row {
	uint64_t key;
	const char *label;
	int cpus; /* in this core */
	struct cell cells[];
};

struct results {
	char **words;
	struct table rows;
};

static bool is_split(void)
{
	return counting.per_cpu || counting.per_core || counting.per_thread ||
	       counting.per_core_type;
}

static struct row *row_get(struct results *results, uint64_t key)
{
	return table_get(&results->rows, &key, sizeof key,
	                 sizeof(struct row) + events.count * sizeof(struct cell));
}

static uint64_t cpu_topology(int cpu, const char *part)
{
	char text[16];

	if (!pmu__file(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/%s_id", cpu,
	               part) &&
	    *part == 'c')
		fail("--per-core needs /sys, to tell which core CPU %d is in; use -A", cpu);
	return number_or(text, 0) & 0xfffff;
}

static uint64_t core_key(int cpu)
{
	static VECTOR(uint64_t) keys;

	while (keys.count <= (size_t)cpu)
		*PUSH(keys) = UINT64_MAX;
	if (keys.items[cpu] == UINT64_MAX)
		keys.items[cpu] = cpu_topology(cpu, "physical_package") << 40 |
		                  cpu_topology(cpu, "die") << 20 | cpu_topology(cpu, "core");
	return keys.items[cpu];
}

static void row_name_thread(struct row *row, const char *name)
{
	row->label = intern(brief("%s-%d", name, (int)row->key));
}

/* Row 0 holds what cannot be split. */
static struct row *row_of(struct results *results, const struct counter *counter)
{
	uint64_t key = counting.per_cpu         ? (uint64_t)counter->cpu + 1
	               : counting.per_core      ? core_key(counter->cpu) + 1
	               : counting.per_thread    ? (uint64_t)counter->thread
	               : counting.per_core_type ? (uint64_t)(counter->core + 1)
	                                        : 0;
	struct row *row = row_get(results, key);

	if (row->label || !key--)
		return row;
	if (counting.per_cpu)
		row->label = text_of("CPU%d", counter->cpu);
	else if (counting.per_core)
		row->label = text_of("S%d-D%d-C%d", (int)(key >> 40), (int)(key >> 20 & 0xfffff),
		                     (int)(key & 0xfffff));
	else if (counting.per_thread)
		row_name_thread(row, task_status(counter->thread, "Name:"));
	else
		row->label = *machine.cores[key].device ? machine.cores[key].device : "cpu";
	EACH (cpu, target.cpus)
		row->cpus += counting.per_core && core_key(*cpu) == key;
	return row;
}

static struct pmu__count counter_change(const struct counter *counter, bool snapshot)
{
	return (struct pmu__count){ counter->now.raw - (snapshot ? 0 : counter->before.raw),
		                    counter->now.enabled - counter->before.enabled,
		                    counter->now.running - counter->before.running, 0, 0 };
}

/* Adds an event's counts since the last interval to its rows. */
static void rows_add(struct results *results, const struct event *event, bool split)
{
	size_t parts = (size_t)event->is.part_count;
	/* A part that rests while its task is on another kind of core has missed nothing. */
	bool by_kind = presence && pmu__is_on_core(&event->is) &&
	               (event->partial || (split && counting.per_core_type));
	struct pmu__count sum = { 0 };

	for (size_t i = 0; i < event->counters.count; i++) {
		const struct counter *counter = &event->counters.items[i];
		struct pmu__count count = counter_change(counter, event->is.snapshot);

		if (by_kind && counter->fd >= 0 && presence->counters.count)
			count.enabled =
			        counter_change(
			                &presence->counters
			                         .items[i / parts * (size_t)machine.core_count +
			                                (size_t)counter->core],
			                false)
			                .running;
		pmu__count_add_part(&sum, &count);
		if (!by_kind && !target.whole_cpus &&
		    (i + 1) % (event->counters.count / target.threads.count))
			continue;
		if (counter->fd >= 0 || sum.enabled) {
			struct cell *cell =
			        &(split ? row_of(results, counter) : row_get(results, 0))
			                 ->cells[event->index];

			reading_add(&cell->last, &sum,
			            event->per_cpu || (pmu__is_on_core(&event->is) &&
			                               machine.core_count > 1));
			cell->seen = true;
		}
		sum = (struct pmu__count){ 0 };
	}
}

/* Ends a run: its reading joins the mean and the spread, by Welford's method. */
static void cell_fold(struct cell *cell)
{
	uint64_t value = cell->last.value;

	if (!cell->runs++)
		cell->first = cell->min = cell->max = value;
	double offset = (double)(int64_t)(value - cell->first), step = offset - cell->shift;
	cell->shift += step / (double)cell->runs;
	cell->squares += step * (offset - cell->shift);
	cell->min = MIN(cell->min, value);
	cell->max = MAX(cell->max, value);
	cell->worst.enabled += cell->last.enabled;
	cell->worst.running += cell->last.running;
	reading_lower(&cell->worst, cell->last.status, cell->last.reason);
	cell->last = (struct reading){ 0 };
}

static void rows_fold(struct results *results, const struct event *event, uint64_t elapsed)
{
	const char *fault = event->counters.count ? event_fault(event) : NULL;

	if (!event->counters.count)
		row_get(results, 0)->cells[event->index].seen = true;
	pointers rows = table_entries(&results->rows);
	EACH (row, rows) {
		struct cell *cell = &((struct row *)*row)->cells[event->index];

		if (cell->seen && is_own(event))
			cell->last = own_reading(event, elapsed);
		else if (cell->seen)
			reading_judge(&cell->last, event, fault);
		if (cell->seen)
			cell_fold(cell);
	}
	free(rows.items);
}

static bool cell_counted(const struct cell *cell)
{
	return cell->runs && cell->worst.status < NOT_COUNTED;
}

static double cell_mean(const struct cell *cell)
{
	return (double)cell->first + cell->shift;
}

static uint64_t cell_count(const struct cell *cell)
{
	return cell->first + (uint64_t)(int64_t)(cell->shift + (cell->shift < 0 ? -0.5 : 0.5));
}

static double cell_variance(const struct cell *cell)
{
	return cell->runs > 1 ? cell->squares / (double)(cell->runs - 1) : 0;
}

static const char *cell_name(const struct cell *cell, const struct event *event)
{
	return event_name(event, event->is.narrowed && !pmu__is_clock(&event->is) &&
	                                 cell->worst.status != RUSAGE);
}

/* ==== 15. Threads of a command ===========================================
 * Under --per-thread, the kernel reports each inherited counter as its thread exits. */

static struct event *thread_tracker;
static bool threads_lost;

/* Each counter gets a ring of its own, as threads that exit on different CPUs would race in a shared
 * one. A twin that is not inherited stops the kernel from swapping the first thread's counters with
 * a child's. */
static void threads_watch(void)
{
	struct pmu__attr attr = { .flags = PMU__INHERIT | PMU__ENABLE_ON_EXEC | PMU__COMM |
		                           PMU__TASK };

	if (!event_open(thread_tracker, attr))
		fail("--per-thread: %s", thread_tracker->problem);
	EACH (event, events) {
		struct event twin = { .is = (*event)->is };

		twin.is.group = 0;
		if ((*event)->counters.count)
			event_open(&twin, (struct pmu__attr){ 0 });
		rings_add(*event, target.cpus.count <= 16 ? 256 << 10 : 32 << 10);
	}
	rings_map();
}

/* The counts of each thread and event, until their parts can be scaled together. */
struct thread_count {
	uint32_t tid, event;
	struct pmu__count sum;
};

static struct table thread_counts;

/* Who made each thread, and the name that it took, if any. */
struct thread_origin {
	uint32_t tid, parent;
	const char *name;
};

static struct table thread_origins;

static struct thread_origin *thread_origin(uint32_t tid)
{
	return table_get(&thread_origins, &tid, sizeof tid, sizeof(struct thread_origin));
}

static void threads_drain(void)
{
	EACH (ring, rings) {
		uint32_t head = pmu__ring_head(&ring->map);
		struct pmu__header header;
		union {
			uint32_t ids[4]; /* pid and tid; in a fork: pid, ppid, tid and ptid */
			uint64_t words[4];
			char text[33];
		} body = { 0 };

		threads_lost |= head - (uint32_t)ring->map.page->data_tail > ring->map.size - 64;
		for (; pmu__ring_peek(&ring->map, head, &header);
		     pmu__ring_skip(&ring->map, header.size)) {
			pmu__ring_copy(&ring->map, sizeof header, &body, sizeof body.words);
			threads_lost |= header.type == PMU__RECORD_LOST;
			if (header.type == PMU__RECORD_FORK)
				thread_origin(body.ids[2])->parent = body.ids[3];
			if (header.type == PMU__RECORD_COMM)
				thread_origin(body.ids[1])->name = intern(body.text + 8);
			if (header.type != PMU__RECORD_READ)
				continue;
			uint32_t key[] = { body.ids[1], (uint32_t)ring->owner->index };
			struct thread_count *count =
			        table_get(&thread_counts, key, sizeof key, sizeof *count);

			pmu__count_add_part(&count->sum,
			                    &(struct pmu__count){ body.words[1], body.words[2],
			                                          body.words[3], 0, 0 });
			ring->counter->before.raw += body.words[1];
			ring->counter->before.enabled += body.words[2];
			ring->counter->before.running += body.words[3];
		}
	}
}

static struct row *thread_row(struct results *results, uint32_t tid)
{
	const struct thread_origin *origin = thread_origin(tid);
	struct row *row = row_get(results, tid);

	for (int step = 0; !origin->name && origin->parent && step < 1000; step++)
		origin = thread_origin(origin->parent);
	row_name_thread(row, origin->name ? origin->name : "");
	return row;
}

/* Gives each exited thread its row. What is left of the totals is the first thread's. */
static void threads_settle(struct results *results)
{
	pointers counts = table_entries(&thread_counts), origins = table_entries(&thread_origins);
	struct row *rest = thread_row(results, (uint32_t)target.threads.items->tid);

	EACH (item, counts) {
		const struct thread_count *count = *item;
		struct cell *cell = &thread_row(results, count->tid)->cells[count->event];

		if (events.items[count->event] == presence)
			continue;
		reading_add(&cell->last, &count->sum, true);
		cell->seen = true;
	}
	EACH (item, origins) {
		uint64_t tid = ((const struct thread_origin *)*item)->tid;

		threads_lost |= !table_get(&results->rows, &tid, sizeof tid, 0);
	}
	if (threads_lost) {
		row_name_thread(rest, "[others]");
		warn("some threads outlived the command or went unreported; [others] holds them, "
		     "with "
		     "the first");
	}
}

/* ==== 16. Comparisons ====================================================
 * Baselines, and whether a change stands out from the noise. */

struct estimate {
	const char *name;
	double mean, variance, runs; /* runs is 0 if there is no value */
	bool used;
};

struct change {
	bool known, has_interval, significant;
	double base, percent, low, high;
};

static VECTOR(struct estimate) saved;

static double square_root(double value)
{
	double root = MAX(value, 1);

	for (int step = 0; step < 200; step++)
		root = (root + value / root) / 2;
	return value > 0 ? root : 0;
}

/* The t beyond which Student's distribution has `tail` of its mass, both sides together. With
 * t = sqrt(freedom) tan(a), the density of the angle a is cos(a) to the power freedom - 1. */
static double student_t(unsigned freedom, double tail)
{
	enum { STEPS = 4000 };
	const double step = 3.141592653589793 / 2 / STEPS;
	double whole = 0, cosine = 0, sine = 0;

	for (int pass = 0; pass < 2; pass++) {
		double mass = 0;

		cosine = step / 2;
		sine = 1;
		for (int i = 0; i < STEPS; i++) {
			double density = 1;

			for (unsigned power = 1; power < freedom && density > 1e-30; power++)
				density *= cosine;
			mass += density;
			if (pass && mass >= whole * tail)
				break;
			sine -= cosine * step;
			cosine += sine * step;
		}
		whole = mass;
	}
	return square_root(freedom) * sine / cosine;
}

/* Welch's interval. The 5% chance of a false alarm is shared among `tests` events, so that it holds
 * for the comparison as a whole. A single point is taken to be as noisy as the other side. */
static struct change change_of(struct estimate old, struct estimate new, size_t tests)
{
	double difference = new.mean - old.mean, scale = 100 / MAX(old.mean, 1e-9), margin = 0;
	double a = (old.runs > 1 ? old.variance : new.variance) / old.runs;
	double b = (new.runs > 1 ? new.variance : old.variance) / new.runs;

	if (a + b > 0) {
		double freedom =
		        old.runs < 2 || new.runs < 2
		                ? old.runs + new.runs - 2
		                : (a + b) * (a + b) /
		                          (a * a / (old.runs - 1) + b * b / (new.runs - 1));

		margin = square_root(a + b) * student_t((unsigned)MIN(MAX(freedom, 1), 200),
		                                        0.05 / (double)MAX(tests, 1));
	}
	return (struct change){ .known = true,
		                .has_interval = old.runs + new.runs > 2,
		                .significant = difference > margin || difference < -margin,
		                .base = old.mean,
		                .percent = difference *scale,
		                .low = (difference - margin) * scale,
		                .high = (difference + margin) * scale };
}

/* Reads a JSON string or bare word. Escapes outside ASCII are not needed to match an event. */
static const char *json_token(const char *at, char *to, size_t size)
{
	bool quoted = *at == '"';
	size_t used = 0;

	for (at += quoted; *at && !strchr(quoted ? "\"\n" : " \t\r\n,:{}[]\"", *at); at++) {
		at += quoted && *at == '\\' && at[1];
		if (used < size - 1)
			to[used++] = *at;
	}
	to[used] = '\0';
	return at + (quoted && *at == '"');
}

enum saved_field { SAVED_COUNT, SAVED_VALUE, SAVED_RUNS, SAVED_STDDEV, SAVED_FIELDS };

/* perf has only "counter-value", with clocks in milliseconds. In pmu's own files that is the mean
 * before rounding. */
static void baseline_keep(const char *name, const double *fields, bool milliseconds)
{
	double count = fields[SAVED_COUNT], value = fields[SAVED_VALUE] * (milliseconds ? 1e6 : 1);
	double mean = count < 0 || (value - count < 1 && count - value < 1) ? value : count;
	bool spread = fields[SAVED_RUNS] > 1 && fields[SAVED_STDDEV] >= 0;

	if (name)
		*PUSH(saved) =
		        (struct estimate){ name, mean, fields[SAVED_STDDEV] * fields[SAVED_STDDEV],
			                   mean < 0 ? 0
			                   : spread ? fields[SAVED_RUNS]
			                            : 1,
			                   false };
}

/* Takes the events out of JSON objects, however they are laid out and whatever lies between them.
 * perf 6.1 leaves some without their closing brace. */
static void baseline_parse(const char *text, const char *path)
{
	char key[PMU__NAME_SIZE], value[PMU__NAME_SIZE];
	double fields[SAVED_FIELDS] = { 0 };
	const char *name = NULL;
	bool inside = false, milliseconds = false;

	for (const char *at = text; *at;) {
		if (*at == '{' || *at == '}') {
			baseline_keep(name, fields, milliseconds);
			inside = *at++ == '{';
			name = NULL;
			milliseconds = false;
			EACH_OF (field, fields)
				*field = -1;
			continue;
		}
		if (!inside || *at != '"') {
			at++;
			continue;
		}
		at = json_token(at, key, sizeof key);
		at = json_token(at + strspn(at, " \t\r\n:"), value, sizeof value);
		int field =
		        pmu__word_index("count counter-value runs stddev interval cpu core thread "
		                        "core-type command",
		                        key);
		const char *number = value;

		if (field >= SAVED_FIELDS)
			fail("%s is split by %s; a baseline needs plain totals", path, key);
		if (field >= 0 && !pmu__decimal(&number, &fields[field]))
			fields[field] = -1;
		if (field >= 0 && *value != '<' && !equal(value, "null") &&
		    (*number || fields[field] < 0))
			fail("%s: \"%s\" should be a number, not '%s'", path, key, value);
		name = equal(key, "event") ? intern(value) : name;
		milliseconds = milliseconds || (equal(key, "unit") && equal(value, "msec"));
	}
	if (inside && !pmu__match("*\"pcnt-running\" : 1??.??,*", strrchr(text, '{')))
		fail("%s is cut short", path);
	baseline_keep(name, fields, milliseconds);
}

static void baseline_load(const char *path)
{
	enum { LIMIT = 16 << 20 };
	int fd = equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	char *text = allocate(LIMIT + 1);
	size_t size = 0;
	ssize_t got = -1;

	while (fd >= 0 && (got = read_some(fd, text + size, LIMIT - size)) > 0)
		size += (size_t)got;
	if (got < 0)
		fail_to("read", path);
	close(fd);
	if (size == LIMIT)
		fail("%s is not a baseline: it passes the limit of 16 MiB", path);
	if (strlen(text) < size)
		fail("%s is binary or UTF-16; save it as UTF-8", path);
	baseline_parse(text, path);
	free(text);
	if (!saved.count)
		fail("%s holds no events; save one with `pmu stat --json -r 10 -o FILE`", path);
}

static struct estimate estimate_of(const struct cell *cell)
{
	return (struct estimate){ NULL, cell_mean(cell), cell_variance(cell),
		                  cell_counted(cell) ? (double)cell->runs : 0, false };
}

static struct estimate baseline_take(const char *name)
{
	EACH (estimate, saved) {
		if (!estimate->used && pmu__match(name, estimate->name)) {
			estimate->used = true;
			return *estimate;
		}
	}
	return (struct estimate){ 0 };
}

/* ==== 17. Printing counts ================================================
 * Text, CSV, JSON and bare values. None of them decides a status. */

struct metric {
	double value;
	const char *unit; /* NULL if there is none; a percentage's starts with "of" */
};

/* The event that this one is a ratio of, as a generic event's type and config. */
static const char *ratio_base(const struct event *event, uint64_t *base)
{
	static const struct {
		uint8_t config, base;
		char unit[18];
	} ratios[] = { { 1, 0, "insn per cycle" },
		       { 3, 2, "of all cache refs" },
		       { 5, 4, "of all branches" },
		       { 7, 0, "of all cycles" },
		       { 8, 0, "of all cycles" } };
	const struct pmu__part *part = event->is.parts;

	*base = part->config[0] & 0xffff;
	if (part->type == PMU__TYPE_HW_CACHE && part->config[0] & 0x10000)
		return "of all accesses";
	EACH_OF (row, ratios) {
		*base = row->base;
		if (pmu__is(&event->is, PMU__TYPE_HARDWARE, row->config))
			return row->unit;
	}
	return NULL;
}

static struct event *ratio_partner(const struct event *event)
{
	struct event *found = NULL;
	uint64_t base;

	if (ratio_base(event, &base))
		EACH (other, events)
			if (pmu__is(&(*other)->is, (enum pmu__type)event->is.parts[0].type,
			            (uint32_t)base) &&
			    (*other)->is.flags == event->is.flags && *other != presence &&
			    equal((*other)->is.device, event->is.device) &&
			    (!found || (*other)->is.group == event->is.group))
				found = *other;
	return found;
}

/* The mean of a row's first event that passes the test, or 0. */
static double row_find(const struct row *row, enum pmu__type type, uint32_t config)
{
	EACH (event, events)
		if (pmu__is(&(*event)->is, type, config) &&
		    cell_counted(&row->cells[(*event)->index]))
			return cell_mean(&row->cells[(*event)->index]);
	return 0;
}

static struct metric metric_of(const struct row *row, const struct event *event, double elapsed)
{
	const struct event *partner = ratio_partner(event);
	double mean = cell_mean(&row->cells[event->index]);
	double clock = row_find(row, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_TASK_CLOCK);
	uint64_t base;

	if (clock <= 0)
		clock = row_find(row, PMU__TYPE_SOFTWARE, PMU__COUNT_SW_CPU_CLOCK);
	if (!cell_counted(&row->cells[event->index]) || is_own(event) || event->is.scale > 0)
		return (struct metric){ 0 };
	if (pmu__is_clock(&event->is))
		return (struct metric){ mean / MAX(elapsed, 1), "CPUs utilized" };
	if (partner && cell_counted(&row->cells[partner->index]) &&
	    row->cells[partner->index].max) {
		const char *unit = ratio_base(event, &base);

		return (struct metric){ mean / cell_mean(&row->cells[partner->index]) *
			                        (*unit == 'o' ? 100 : 1),
			                unit };
	}
	if (clock <= 0)
		return (struct metric){ 0 };
	/* The clock includes kernel mode, so cycles of one mode give no frequency. */
	if (pmu__is(&event->is, PMU__TYPE_HARDWARE, PMU__COUNT_HW_CPU_CYCLES))
		return (struct metric){ mean / clock,
			                event->attr.flags & PMU__LEVELS || event->partial ? NULL
			                                                                  : "GHz" };
	struct metric rate = { mean / clock * 1e9, "/sec\0K/sec\0M/sec\0G/sec" };
	for (; rate.value >= 1000 && *rate.unit != 'G'; rate.value /= 1000)
		rate.unit = after(rate.unit);
	return rate;
}

static const char *event_unit(const struct event *event)
{
	if (is_own(event))
		return pmu__is(&event->is, PMU__TYPE_OWN, OWN_PEAK_RSS) ? "bytes" : "ns";
	return pmu__is_clock(&event->is) ? "msec" : event->is.unit;
}

/* From a count to the unit that it is shown in, or 0 if it is shown as it is. */
static double event_scale(const struct event *event)
{
	return pmu__is_clock(&event->is) ? 1e-6 : event->is.scale;
}

/* One event of one row, ready to print. */
struct line {
	const struct event *event;
	const struct row *row;
	const struct cell *cell;
	const char *name, *time; /* time is NULL without -I */
	int command;             /* from 1 under --compare; else 0 */
	struct metric metric;
	struct change change;
};

static bool is_comparison(void)
{
	return counting.compare || counting.baseline;
}

static const char *amount_text(const struct event *event, uint64_t count, bool commas)
{
	if (event_scale(event) > 0)
		return brief("%.2f", (double)count * event_scale(event));
	return commas ? grouped(count) : decimal(count);
}

static const char *line_value(const struct line *line, bool commas)
{
	if (cell_counted(line->cell))
		return amount_text(line->event, cell_count(line->cell), commas);
	return line->cell->worst.status == NOT_COUNTED ? "<not counted>" : "<not supported>";
}

/* As perf has it: the standard error of the mean, as a percentage of the mean. */
static double line_spread(const struct line *line)
{
	return 100 * square_root(cell_variance(line->cell) / (double)line->cell->runs) /
	       MAX(cell_mean(line->cell), 1e-9);
}

static double line_running(const struct line *line)
{
	const struct reading *reading = &line->cell->worst;

	if (reading->running >= reading->enabled)
		return cell_counted(line->cell) ? 100 : 0;
	return MIN(percent(reading->running, reading->enabled), 99.99);
}

static const char *line_label(const struct line *line)
{
	return line->row->label ? line->row->label : "all";
}

static void line_print_csv(const struct line *line)
{
	const struct change *change = &line->change;
	bool has_change = change->known && change->base > 0;

#define FIELD(text) print_csv(text, separator, separator)
	if (line->command)
		FIELD(decimal((uint64_t)line->command));
	if (line->time)
		FIELD(line->time);
	if (is_split())
		FIELD(line_label(line));
	if (counting.per_core)
		FIELD(decimal((uint64_t)line->row->cpus));
	FIELD(line_value(line, false));
	FIELD(event_unit(line->event));
	FIELD(line->name);
	if (counting.repeat > 1)
		FIELD(brief("%.2f%%", line_spread(line)));
	FIELD(decimal(line->cell->worst.running / line->cell->runs));
	FIELD(brief("%.2f", line_running(line)));
	FIELD(line->metric.unit ? brief("%.3f", line->metric.value) : "");
	print_csv(line->metric.unit ? line->metric.unit : "", separator,
	          is_comparison() ? separator : "\n");
	if (!is_comparison())
		return;
	FIELD(has_change ? brief("%.3f", change->percent) : "");
	FIELD(has_change && change->has_interval ? brief("%.3f", change->low) : "");
	print_csv(has_change && change->has_interval ? brief("%.3f", change->high) : "", separator,
	          "\n");
#undef FIELD
}

static void line_print_json(const struct line *line)
{
	const struct cell *cell = line->cell;
	const struct change *change = &line->change;
	double scale = event_scale(line->event);
	bool counted = cell_counted(cell);

	print("{");
	if (line->command)
		print("\"command\" : %d, ", line->command);
	if (line->time)
		print("\"interval\" : %s, ", line->time);
	if (is_split() && line->row->label)
		print("\"%s\" : \"%s\", ",
		      counting.per_cpu      ? "cpu"
		      : counting.per_core   ? "core"
		      : counting.per_thread ? "thread"
		                            : "core-type",
		      escape(line->row->label + (counting.per_cpu ? strlen("CPU") : 0), FOR_JSON));
	if (line->row->cpus)
		print("\"aggregate-number\" : %d, ", line->row->cpus);
	print("\"counter-value\" : \"%s\", \"unit\" : \"%s\", \"event\" : \"%s\", ",
	      !counted ? line_value(line, false)
	      : scale > 0 || cell->runs > 1
	              ? brief("%.6f", cell_mean(cell) * (scale > 0 ? scale : 1))
	              : brief("%" PRIu64 ".000000", cell->first),
	      escape(event_unit(line->event), FOR_JSON), escape(line->name, FOR_JSON));
	if (counting.repeat > 1)
		print("\"variance\" : %.2f, ", line_spread(line));
	print("\"event-runtime\" : %" PRIu64 ", \"pcnt-running\" : %.2f, \"metric-value\" : %.6f, "
	      "\"metric-unit\" : \"%s\", \"count\" : %s, \"status\" : \"%s\"",
	      cell->worst.running / cell->runs, line_running(line),
	      line->metric.unit ? line->metric.value : 0,
	      line->metric.unit ? line->metric.unit : "",
	      counted ? decimal(cell_count(cell)) : "null", status_name(cell->worst.status));
	if (cell->worst.status != EXACT)
		print(", \"reason\" : \"%s\"", escape(cell->worst.reason, FOR_JSON));
	if (counting.repeat && counted)
		print(", \"runs\" : %" PRIu64 ", \"stddev\" : %.6f, \"min\" : %" PRIu64
		      ", \"max\" : %" PRIu64,
		      cell->runs, square_root(cell_variance(cell)), cell->min, cell->max);
	if (change->known)
		print(", \"baseline\" : %.6f, \"significant\" : %s", change->base,
		      change->has_interval ? json_boolean(change->significant) : "null");
	if (change->known && change->base > 0)
		print(change->has_interval
		              ? ", \"change\" : %.4f, \"change-low\" : %.4f, \"change-high\" : %.4f"
		              : ", \"change\" : %.4f",
		      change->percent, change->low, change->high);
	print("}\n");
}

static const char *change_text(const struct change *change)
{
	if (change->has_interval && !change->significant)
		return change->base > 0 ? brief("no significant change (95%%: %+.2f%% to %+.2f%%)",
		                                change->low, change->high)
		                        : "no significant change";
	if (change->base <= 0)
		return change->significant ? "up from 0" : "no change";
	return brief(change->has_interval ? "%+.2f%% (95%%: %+.2f%% to %+.2f%%)"
	                                  : "%+.2f%% (single points)",
	             change->percent, change->low, change->high);
}

static void line_print_text(const struct line *line)
{
	const struct event *event = line->event;
	const struct cell *cell = line->cell;
	bool footer = is_own(event) && event->added, commas = !counting.no_commas;
	const char *notes = "", *unit = line->metric.unit;

	if (line->time)
		print("%14s ", line->time);
	if (is_split())
		print("%-*s", counting.per_thread ? 24 : 12, footer ? "" : plain(line_label(line)));
	if (unit)
		notes = brief(*unit == 'o' ? "# %7.2f%% %s" : "# %8.3f %s", line->metric.value,
		              unit);
	if (cell->worst.status == SCALED)
		notes = brief("%s (scaled, %.2f%%)", notes, line_running(line));
	else if (cell->worst.status != EXACT && cell_counted(cell))
		notes = brief("%s (%s)", notes, status_name(cell->worst.status));
	if (!footer)
		print("%16s %-4s %-*s%s\n", line_value(line, commas), plain(event_unit(event)),
		      *notes ? 19 : 0, plain(line->name), *notes ? brief(" %s", notes) : "");
	else if (pmu__is(&event->is, PMU__TYPE_OWN, OWN_PEAK_RSS))
		print("%16s KiB peak RSS\n", amount_text(event, cell_count(cell) / 1024, commas));
	else
		print("%16.9f seconds %s\n", cell_mean(cell) / 1e9,
		      *line->name == 'd'   ? "time elapsed"
		      : *line->name == 'u' ? "user"
		                           : "sys");
	if (cell->runs > 1 && cell_counted(cell))
		print("%22s+- %.2f%%, from %s to %s%s%s\n", "", line_spread(line),
		      amount_text(event, cell->min, commas), amount_text(event, cell->max, commas),
		      *event_unit(event) ? " " : "", plain(event_unit(event)));
	if (line->change.known)
		print("%22s%s\n", "", change_text(&line->change));
}

/* Gives each reason once, with all the events that share it. */
static void lines_explain(const struct line *lines, size_t count)
{
	for (const struct line *line = lines; line < lines + count; line++) {
		const struct reading *reading = &line->cell->worst;
		unsigned bit = 1U << reading->status;
		VECTOR(char) names = { 0 };

		inexact = inexact || reading->status != EXACT;
		if (reading->status == EXACT || json || line->event->explained & bit)
			continue;
		for (const struct line *other = line; other < lines + count; other++) {
			if (other->cell->worst.status != reading->status ||
			    other->event->explained & bit ||
			    !equal(other->cell->worst.reason, reading->reason))
				continue;
			events.items[other->event->index]->explained |= bit;
			APPEND(names, ", ", 2);
			APPEND(names, other->name, strlen(other->name));
		}
		PUSH(names);
		note("%s: %s%s", names.items + 2,
		     reading->status == RUSAGE      ? "from rusage: "
		     : reading->status == USER_ONLY ? "user mode only: "
		     : reading->status == SCALED    ? "scaled: "
		                                    : "",
		     reading->reason);
		free(names.items);
	}
}

/* ==== 18. stat ===========================================================
 * Plans the events, runs the target, and checks the results. */

static const struct option stat_options[] = {
	OPTION('e', "event", "EVENTS", "what to count; see `pmu list`", event_lists),
	OPTION('d', "detailed", "", "add cache events; up to three times", counting.detail),
	OPTION('r', "repeat", "N", "run N times; print mean and spread", counting.repeat),
	OPTION(0, "warmup", "N", "first run N times without counting", counting.warmup),
	OPTION('I', "interval-print", "MS", "print the counts this often", counting.interval),
	OPTION(0, "interval-count", "N", "stop after N intervals", counting.interval_count),
	OPTION(0, "timeout", "MS", "stop after this long", counting.timeout),
	OPTION('A', "no-aggr", "", "a line for each CPU", counting.per_cpu),
	OPTION(0, "per-core", "", "a line for each core", counting.per_core),
	OPTION(0, "per-core-type", "", "a line for each kind of core", counting.per_core_type),
	OPTION(0, "per-thread", "", "a line for each thread", counting.per_thread),
	OPTION('x', "field-separator", "SEP", "CSV, with perf's columns", separator),
	OPTION('j', "json", "", "one JSON object a line", json),
	OPTION(0, "json-output", "", "", json),
	OPTION(0, "value", "", "only the counts, on standard output", counting.value),
	OPTION('o', "output", "FILE", "write the results there; - is standard output", output_path),
	OPTION(0, "append", "", "add to that file", counting.append),
	OPTION(0, "log-fd", "N", "write the results to this descriptor", counting.log_fd),
	OPTION(0, "no-big-num", "", "no commas in numbers", counting.no_commas),
	OPTION('B', "big-num", "", "", ignored),
	OPTION(0, "no-scale", "", "do not scale events that took turns", counting.no_scale),
	OPTION(0, "exact", "", "rerun the command, so that none takes turns", counting.exact),
	OPTION(0, "max", "EVENT=N", "exit with 124 if the count passes N", counting.budgets),
	OPTION(0, "compare", "", "compare commands: -- A... ::: B...", counting.compare),
	OPTION(0, "baseline", "FILE", "compare with saved --json output", counting.baseline),
	OPTION(0, "max-regression", "PERCENT", "exit with 124 if an event grew by more",
	       counting.max_regression),
	{ 0 },
};

struct budget {
	const struct event *event;
	double limit;
};

static VECTOR(struct budget) budgets;
static bool check_failed;
static int current_pass, last_pass;

static void stat_check_options(void)
{
	bool reruns = counting.repeat > 1 || counting.warmup || counting.exact || counting.compare;

	refuse_if(json + !!separator + counting.value > 1, "choose one of -x, --json and --value");
	refuse_if(separator && (!*separator || strchr(separator, '"')),
	          "-x needs a separator, and not a quote");
	refuse_if(counting.per_cpu + counting.per_core + counting.per_thread +
	                          counting.per_core_type >
	                  1,
	          "choose one of -A, --per-core, --per-core-type and --per-thread");
	refuse_if((counting.per_cpu || counting.per_core) && !target.whole_cpus,
	          "-A and --per-core need -a, -C or -G");
	refuse_if(counting.per_thread && target.whole_cpus,
	          "--per-thread needs a command, -p or -t");
	refuse_if(counting.per_thread && target.is_command && (reruns || counting.interval),
	          "--per-thread on a command cannot be combined with -I or reruns; use -p");
	refuse_if(reruns && (!command.words || counting.interval),
	          "-r, --warmup, --exact and --compare need a command, and no -I");
	refuse_if(counting.interval_count && !counting.interval, "--interval-count needs -I");
	refuse_if(is_split() && (counting.value || is_comparison()),
	          "--value and comparisons work on totals only");
	refuse_if(is_comparison() && (counting.interval || counting.value ||
	                              (counting.compare && counting.baseline)),
	          "choose one of --compare, --baseline, --value and -I");
	refuse_if(counting.max_regression >= 0 && !is_comparison(),
	          "--max-regression needs --compare or --baseline");
	refuse_if(output_path && counting.log_fd, "choose one of -o and --log-fd");
	refuse_if(counting.interval > INT_MAX || counting.timeout > INT_MAX,
	          "-I and --timeout reach 24 days at most");
}

static void budget_add(const char *text)
{
	const char *sign = strrchr(text, '=');
	struct budget *budget = PUSH(budgets);
	char name[PMU__NAME_SIZE];

	if (!sign || !parse_amount(sign + 1, 1000, &budget->limit))
		fail("--max takes EVENT=N, as in instructions=5e9 or task-clock=20ms; not '%s'",
		     text);
	pmu__word(name, sizeof name, brief("%.*s", (int)(sign - text), text), "");
	EACH (event, events)
		if (!budget->event && pmu__match(name, (*event)->is.name))
			budget->event = *event;
	if (!budget->event)
		budget->event = events_add(name, counting.value);
}

static void stat_choose_events(void)
{
	const char *details = "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses\0"
	                      "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,"
	                      "iTLB-loads,iTLB-load-misses\0"
	                      "L1-dcache-prefetches,L1-dcache-prefetch-misses\0";

	EACH (list, event_lists)
		events_add(*list, false);
	if (!event_lists.count) {
		events_add(target.whole_cpus ? "cpu-clock" : "task-clock", false);
		events_add("context-switches,cpu-migrations,page-faults,cycles,instructions,"
		           "branches,branch-misses",
		           false);
	}
	for (int level = 0; level < counting.detail && *details; level++, details = after(details))
		events_add(details, false);
	EACH (text, counting.budgets)
		budget_add(*text);
	events_add(usage_applies() ? "duration_time,user_time,system_time,peak_rss"
	                           : "duration_time",
	           true);
	EACH (event, events) {
		if ((*event)->is.period)
			fail("%s: period and freq are for `pmu record`", (*event)->is.name);
		if (!presence && pmu__is_on_core(&(*event)->is) && machine.core_count > 1 &&
		    !target.whole_cpus &&
		    (counting.per_core_type || (*event)->is.part_count < machine.core_count))
			presence = *event;
	}
	if (presence)
		presence = events_add("cycles:D", true);
	if (counting.per_thread && target.is_command)
		thread_tracker = events_add("dummy:u", true);
}

/* Events that form a ratio are grouped, so that it is of the same moments; a weak group that does
 * not fit is dissolved; and under --exact, each group gets a run in which it fits. */
static void stat_plan(void)
{
	VECTOR(struct event *) set = { 0 };

	EACH (event, events) {
		struct event *pair[] = { ratio_partner(*event), *event };

		if (pair[0] && !pair[0]->is.group && !pair[1]->is.group &&
		    !(pair[0]->is.flags & PMU__PINNED)) {
			pair[0]->is.group = pair[1]->is.group = ++event_parser.groups;
			pair[0]->is.weak = pair[1]->is.weak = true;
		}
	}
	for (int group = 1; group <= event_parser.groups; group++) {
		bool weak = false;

		set.count = 0;
		EACH (event, events) {
			if ((*event)->is.group == group) {
				*PUSH(set) = *event;
				weak = weak || (*event)->is.weak;
			}
		}
		if (weak && trial_fit(set.items, set.count, true) < set.count)
			EACH (event, set)
				(*event)->is.group = 0;
	}
	set.count = 0;
	for (size_t i = 0; counting.exact && i < events.count; i++) {
		struct event *event = events.items[i];
		size_t earlier = set.count;

		if (event->pass || event == presence ||
		    (!event->is.group && !pmu__is_on_core(&event->is)))
			continue;
		if (!set.count && presence)
			*PUSH(set) = presence;
		size_t start = set.count;
		EACH (other, events)
			if (*other == event ||
			    (event->is.group && (*other)->is.group == event->is.group))
				*PUSH(set) = *other;
		bool overflows = earlier && trial_fit(set.items, set.count, true) < set.count;
		last_pass += overflows || !last_pass;
		for (size_t member = start; member < set.count; member++)
			set.items[member]->pass = last_pass;
		if (overflows) {
			size_t kept = presence != NULL;

			memmove(set.items + kept, set.items + start,
			        (set.count - start) * sizeof(void *));
			set.count -= start - kept;
		}
	}
	free(set.items);
}

/* Passes count from 1. An event without one belongs to the first. */
static bool is_in_pass(const struct event *event)
{
	return event == presence || MAX(event->pass, 1) == current_pass;
}

static void stat_open(void)
{
	struct pmu__attr attr = { .flags = target_flags() |
		                           (thread_tracker ? PMU__INHERIT_STAT : 0) };
	bool any = false;
	uint64_t unused;

	EACH (item, events) {
		struct event *event = *item;

		event->per_cpu = thread_tracker;
		if (!is_in_pass(event) || is_own(event) || event == thread_tracker)
			continue;
		if (event->is.parts[0].type == PMU__TYPE_SOFTWARE &&
		    pmu__is_kernel_only(&event->is) && event->is.flags & PMU__EXCLUDE_KERNEL)
			event->problem =
			        "it happens only in the kernel, so :u would give a false 0";
		else if (!event_open(event, attr) && event->error == PMU_TOO_MANY)
			EACH (other, events) {
				if ((*other)->is.group != event->is.group)
					continue;
				event_close(*other);
				(*other)->error = PMU_TOO_MANY;
				(*other)->problem = event->problem;
			}
	}
	EACH (item, events) {
		struct event *event = *item;

		if (is_own(event))
			event->problem = own_problem(event);
		any = any || (!event->added && (!event->problem || usage_value(event, &unused) ||
		                                event->error == PMU_TOO_MANY));
	}
	if (any || current_pass > 1)
		return;
	EACH (event, events)
		if (!(*event)->added &&
		    !(event > events.items && equal((*event)->problem, event[-1]->problem)))
			note("%s: %s", (*event)->is.name, (*event)->problem);
	fail("nothing can be counted%s", command.words ? ", so the command was not started" : "");
}

static int by_key(const void *one, const void *other)
{
	return ORDER((*(struct row *const *)one)->key - 1, (*(struct row *const *)other)->key - 1);
}

static bool is_shown(const struct event *event)
{
	if (event->added && is_own(event) && !counting.value && !counting.interval)
		return json || separator ? !event_lists.count && !is_split() : true;
	return !event->added;
}

/* Fills in the change of each line from the baseline, or from the first command. */
static void lines_compare(struct line *lines, size_t count, const struct row *first)
{
	size_t tests = 0, compared = 0;

	for (size_t i = 0; i < count; i++)
		tests += cell_counted(lines[i].cell) && lines[i].cell->max > lines[i].cell->min;
	for (struct line *line = lines; line < lines + count; line++) {
		const struct event *event = line->event;
		struct estimate old = first ? estimate_of(&first->cells[event->index])
		                            : baseline_take(line->name);
		bool judged = counting.max_regression >= 0 && !event->added;

		if (old.runs > 0 && cell_counted(line->cell)) {
			line->change = change_of(old, estimate_of(line->cell), tests);
			compared += !event->added;
		} else if (!event->added &&
		           (event_lists.count || cell_counted(line->cell) || old.runs > 0)) {
			warn("%s cannot be compared: %s", line->name,
			     cell_counted(line->cell) ? "the baseline has no count by that name"
			                              : "it was not counted");
			check_failed = check_failed || judged;
		}
		if (judged && line->change.known && line->change.low > counting.max_regression) {
			note("%s grew by more than %.2f%%: %s", line->name, counting.max_regression,
			     change_text(&line->change));
			check_failed = true;
		}
	}
	check_failed = check_failed || (counting.max_regression >= 0 && !compared);
}

static void stat_print_heading(const struct results *results, uint64_t runs)
{
	print("\n Counts for ");
	if (target.is_command)
		for (char **word = results->words; *word; word++)
			print("%s%s%s", word == results->words ? "'" : "", plain(*word),
			      word[1] ? " " : "'");
	else if (target.whole_cpus)
		print("%s", target.cgroup     ? plain(target.cgroup)
		            : target.cpu_list ? brief("CPUs %s", target.cpu_list)
		                              : "all CPUs");
	else
		print(target.pids ? "process %s" : "thread %s",
		      target.pids ? target.pids : target.tids);
	print(runs > 1 ? " (%" PRIu64 " runs):\n\n" : ":\n\n", runs);
}

static void stat_print(struct results *results, int number, const struct row *first,
                       const char *time)
{
	const struct row *totals = row_get(results, 0);
	double elapsed = row_find(totals, PMU__TYPE_OWN, OWN_ELAPSED);
	pointers rows = table_entries(&results->rows);
	VECTOR(struct line) lines = { 0 };
	bool whole = true, text = !json && !separator && !counting.value, gap = false;

	SORT(rows, by_key);
	EACH (event, events) {
		EACH (item, rows) {
			const struct row *row = *item;
			const struct cell *cell = &row->cells[(*event)->index];

			if (!cell->runs || !is_shown(*event))
				continue;
			*PUSH(lines) = (struct line){ *event,
				                      row,
				                      cell,
				                      intern(cell_name(cell, *event)),
				                      time,
				                      number,
				                      metric_of(row, *event, elapsed),
				                      { 0 } };
			whole = whole && cell_counted(cell);
		}
	}
	if (counting.baseline || first)
		lines_compare(lines.items, lines.count, first);
	if (text && !time && lines.count)
		stat_print_heading(results, lines.items->cell->runs);
	EACH (line, lines) {
		if (text && line->event->added && !gap)
			print("\n");
		gap = gap || line->event->added;
		if (json)
			line_print_json(line);
		else if (separator)
			line_print_csv(line);
		else if (text)
			line_print_text(line);
		else if (whole)
			print("%" PRIu64 "%s", cell_count(line->cell),
			      line == LAST(lines) ? "\n" : " ");
	}
	print(text && !time ? "\n" : "%s", "");
	flush();
	lines_explain(lines.items, lines.count);
	if (counting.value && !whole)
		exit(EXIT_PMU);
	free(lines.items);
	free(rows.items);
}

/* Reads the events of this pass into the results. */
static void stat_collect(struct results *results, bool split, uint64_t elapsed)
{
	EACH (event, events)
		event_read(*event);
	if (thread_tracker && split)
		threads_settle(results);
	EACH (event, events) {
		if (!is_in_pass(*event) || *event == thread_tracker || *event == presence)
			continue;
		rows_add(results, *event, split);
		rows_fold(results, *event, elapsed);
	}
}

static void stat_print_interval(void)
{
	static struct results results;
	static uint64_t before;
	uint64_t elapsed = run_elapsed();
	char *time = text_of("%.9f", (double)(now() - run.start) / 1e9);

	stat_collect(&results, true, elapsed - before);
	stat_print(&results, 0, NULL, time);
	before = elapsed;
	EACH (event, events)
		EACH (counter, (*event)->counters)
			counter->before = counter->now;
	pointers rows = table_entries(&results.rows);
	EACH (row, rows)
		memset(((struct row *)*row)->cells, 0, events.count * sizeof(struct cell));
	free(rows.items);
	free(time);
}

/* Runs the target once. `totals` gets the counts unsplit, for the budgets. */
static int stat_run(struct results *results, struct results *totals)
{
	uint64_t step = counting.interval * MILLISECOND, intervals = 0;

	command.words = results->words;
	target_open(stat_open);
	if (thread_tracker)
		threads_watch();
	else if (counting.per_thread) /* names must be read while the threads live */
		EACH (thread, target.threads)
			row_of(results, &(struct counter){ .thread = thread->tid });
	run_start();
	if (step)
		command_check();
	for (uint64_t next = step ? run.start + step : UINT64_MAX;
	     !run.over && run_wait(thread_tracker ? now() + 20 * MILLISECOND : next);) {
		threads_drain();
		if (now() < next)
			continue;
		stat_print_interval();
		next += (now() - next) / step * step + step;
		run.over = ++intervals == counting.interval_count;
	}
	int status = run_end();
	threads_drain();
	if (!step)
		stat_collect(results, true, run.elapsed);
	else if (!intervals || intervals != counting.interval_count)
		stat_print_interval();
	EACH (event, events)
		EACH (counter, (*event)->counters)
			counter->before = (struct pmu__count){ 0 };
	if (budgets.count)
		stat_collect(totals, false, run.elapsed);
	EACH (event, events)
		event_close(*event);
	return status;
}

static void budgets_check(struct results *totals)
{
	EACH (budget, budgets) {
		const struct cell *cell = &row_get(totals, 0)->cells[budget->event->index];
		const char *name = cell_name(cell, budget->event);

		if (!cell_counted(cell))
			note("%s was not counted, so its budget cannot be met", name);
		else if (cell_mean(cell) > budget->limit)
			note("%s is over its budget: %" PRIu64 ", against %.0f", name,
			     cell_count(cell), budget->limit);
		else
			continue;
		check_failed = true;
	}
}

static void stat_choose_output(void)
{
	if (separator && equal(separator, "\\t"))
		separator = "\t";
	if (counting.log_fd) {
		output.fd = (int)MIN(counting.log_fd, INT_MAX);
		output.name = text_of("descriptor %d", output.fd);
		if (fcntl(output.fd, F_GETFL) < 0)
			fail_to("write to", output.name);
	} else if (!output_path && !counting.value) {
		output.fd = STDERR_FILENO;
		output.name = "standard error";
	}
	output_open(output_path, counting.append);
	output.messages_are_comments = separator && output.fd == STDERR_FILENO;
	command.output_to_error = counting.value && output.fd == STDOUT_FILENO;
}

static int stat_main(char **words)
{
	struct subject {
		struct results results, totals;
	};
	VECTOR(struct subject) subjects = { 0 };
	int status = 0;

	target_choose(words);
	stat_check_options();
	PUSH(subjects)->results.words = command.words;
	for (char **word = words; counting.compare && *word; word++) {
		if (equal(*word, ":::")) {
			*word = NULL;
			PUSH(subjects)->results.words = word + 1;
		}
	}
	EACH (subject, subjects)
		refuse_if(counting.compare && (subjects.count < 2 || !*subject->results.words),
		          "--compare needs commands on both sides of :::");
	if (counting.baseline)
		baseline_load(counting.baseline);
	if (!counting.repeat &&
	    (counting.compare || (saved.count && saved.items->runs > 1 && command.words)))
		counting.repeat = counting.compare ? 10 : (uint64_t)MIN(saved.items->runs, 100);
	if (counting.timeout)
		target.duration = (double)counting.timeout / 1000;
	if (target.whole_cpus || counting.per_thread)
		target_find_cpus();
	stat_choose_events();
	stat_plan();
	stat_choose_output();
	if (saved.count && saved.items->runs < 2)
		note("the baseline is a single point, with no spread of its own; save it with -r");
	run_prepare();

	/* Commands take turns in the order A B B A, so that a steady drift favours neither. */
	uint64_t runs = (counting.warmup + MAX(counting.repeat, 1)) * subjects.count, done = 0;
	for (; done < runs && !status && !run.interrupted; done++) {
		uint64_t round = done / subjects.count, turn = done % subjects.count;
		struct subject *subject =
		        &subjects.items[round % 2 ? subjects.count - 1 - turn : turn];
		struct subject discarded = { .results.words = subject->results.words };

		if (runs > 1)
			progress(brief("run %" PRIu64 " of %" PRIu64, done + 1, runs));
		subject = round < counting.warmup ? &discarded : subject;
		for (current_pass = 1; current_pass <= MAX(last_pass, 1); current_pass++)
			if (current_pass == 1 || (!status && !run.interrupted))
				status = stat_run(&subject->results, &subject->totals);
			else
				warn("--exact: run %d of %d did not take place", current_pass,
				     last_pass);
	}
	if (done < runs)
		warn("stopped after run %" PRIu64 " of %" PRIu64 ", %s", done, runs,
		     status ? brief("which ended with status %d", status) : "by a signal");
	if (done < runs && !status)
		status = 128 + run.interrupted;
	EACH (subject, subjects) {
		int number = counting.compare ? (int)(subject - subjects.items) + 1 : 0;

		if (!counting.interval)
			stat_print(&subject->results, number,
			           number > 1 ? row_get(&subjects.items->results, 0) : NULL, NULL);
		budgets_check(&subject->totals);
	}
	return finish(status, check_failed);
}

/* ==== 19. list ===========================================================
 * The events of this machine or of a named core, and their encodings. */

static struct {
	const char *core, *pattern;
	texts encode;
	bool probe;
	const char *last_kind, *last_reason;
	struct table aliases; /* those already listed */
	size_t shown;
} listing;

static const struct option list_options[] = {
	OPTION(0, "cpu", "NAME", "the built-in table of that core; `help` names them",
	       listing.core),
	OPTION(0, "encode", "EVENT", "what the event turns into, without opening it",
	       listing.encode),
	OPTION(0, "probe", "", "what this machine permits, found by trying", listing.probe),
	OPTION('j', "json", "", "one JSON object a line", json),
	{ 0 },
};

static const char *core_name(int core)
{
	char name[32];

	pmu__word(name, sizeof name, pmu__row(&machine, core) + 1, " |");
	return brief(*pmu__row(&machine, core) == '?' && machine.cores[core].row && !machine.foreign
	                     ? "unknown core, taken as plain %s"
	                     : "%s",
	             name);
}

/* Why stat could not count an event, or NULL. */
static const char *list_refusal(const char *name)
{
	struct pmu__count count, sum = { 0 };
	char cpus[16];

	events.count = 0;
	if (!events_parse(name, false))
		return cause;
	struct event *event = *events.items;
	if (is_own(event))
		return NULL;
	int cpu = part_cpus(event, -1, cpus, sizeof cpus) ? (int)number_or(cpus, 0) : -1;
	for (int part = 0; part == 0 || part < event->is.part_count; part++) {
		struct pmu__request request = { { 0 }, cpu < 0 ? 0 : -1, cpu, -1, 0 };
		int fd = pmu__open(&machine, &event->is, part, &request, cause);

		if (fd < 0)
			return cause;
		pmu__count_read(fd, &count);
		pmu__count_add_part(&sum, &count);
		close(fd);
	}
	return pmu__is_steady(&event->is) && sum.running && !sum.raw
	               ? "the counter opens but stays at 0; firmware or a hypervisor blocks it"
	               : NULL;
}

static bool list_wants(const char *kind, const char *name, const char *text)
{
	const char *pattern = brief("*%s*", listing.pattern);

	if (pmu__word_index("hardware software tool cache portable core sysfs tracepoint",
	                    listing.pattern) >= 0)
		return pmu__match(listing.pattern, kind);
	return pmu__match(pattern, name) ||
	       (!strpbrk(listing.pattern, "*?") && pmu__match(pattern, text));
}

/* `tried` is the name to open, or NULL. */
static void list_print(const char *kind, int core, const char *name, const char *text,
                       const char *tried)
{
	const char *reason = tried ? list_refusal(tried) : NULL;
	const char *heading = intern(core < 0 ? kind : brief("%s (%s)", kind, core_name(core)));

	listing.shown++;
	if (json) {
		print("{\"name\": \"%s\", \"kind\": \"%s\", \"description\": \"%s\", "
		      "\"available\": %s",
		      escape(name, FOR_JSON), kind, escape(text, FOR_JSON),
		      tried ? json_boolean(!reason) : "null");
		events.count = 0;
		if (core >= 0 && events_parse(tried ? tried : name, false) &&
		    (*events.items)->is.part_count)
			print(", \"core\": \"%s\", \"config\": \"0x%" PRIx64 "\"", core_name(core),
			      (*events.items)->is.parts[0].config[0]);
		print(reason ? ", \"reason\": \"%s\"}\n" : "}\n",
		      reason ? escape(intern(reason), FOR_JSON) : "");
		return;
	}
	if (heading != listing.last_kind)
		print(listing.last_kind ? "\n%s:\n" : "%s:\n", heading);
	listing.last_kind = heading;
	print("  %s%-*s%s\n",
	      !tried   ? ""
	      : reason ? "no   "
	               : "yes  ",
	      *text ? 31 : 0, plain(brief(*text ? "%s " : "%s", name)), plain(text));
	if (reason && !listing.last_reason)
		listing.last_reason = text_of("%s: %s", name, reason);
}

static void list_visit(const struct pmu__listing *item, void *unused)
{
	bool from_table = item->kind == PMU__KIND_PORTABLE || item->kind == PMU__KIND_CORE;
	char kind[16], text[2 * PMU__NAME_SIZE] = "", tried[2 * PMU__NAME_SIZE] = "";
	const char *device = machine.cores[item->core].device;

	(void)unused;
	pmu__nth_word(kind, sizeof kind, "hardware software tool cache portable core sysfs",
	              item->kind);
	pmu__append(text, sizeof text, item->kind == PMU__KIND_PORTABLE ? "= %s" : "%s",
	            item->text);
	if (item->kind == PMU__KIND_CACHE)
		pmu__append(text, sizeof text, "the kernel's generic cache event");
	if ((machine.foreign && !from_table) || !list_wants(kind, item->name, text))
		return;
	if (item->kind == PMU__KIND_PORTABLE) {
		struct pmu__event event = { 0 };
		const char *key = brief("%d %s", item->core, item->name);

		/* Of the rows for one name, the first that this core has is its meaning. */
		if (table_get(&listing.aliases, key, strlen(key), 0) ||
		    !pmu__core_event(&machine, item->text, &event,
		                     pmu__new_part(&event, item->core), 1))
			return;
		table_get(&listing.aliases, key, strlen(key), strlen(key));
	}
	if (from_table && machine.core_count > 1)
		pmu__append(tried, sizeof tried, "%s/%s/", device, item->name);
	else
		pmu__append(tried, sizeof tried, "%s", item->name);
	list_print(kind, from_table ? item->core : -1, item->name, text,
	           machine.foreign ? NULL : tried);
}

/* Closing a tracepoint takes tens of milliseconds, so none is tried. */
static void list_tracepoints(void)
{
	struct pmu__directory systems, names;
	const char *root = pmu__tracing_open(&systems), *system, *name;

	if (!root) {
		pmu__tracing_refusal(cause, "tracepoints");
		fail("%s", cause);
	}
	while ((system = pmu__directory_next(&systems, "*"))) {
		pmu__directory_open(&names, "%s/%s", root, system);
		while ((name = pmu__directory_next(&names, "*")))
			if (access(brief("%s/%s/%s/id", root, system, name), F_OK) == 0 &&
			    list_wants("tracepoint", brief("%s:%s", system, name), ""))
				list_print("tracepoint", -1, intern(brief("%s:%s", system, name)),
				           "", NULL);
	}
}

/* Makes the named core the machine's only one; or, for "help", names them all. */
static void list_choose_core(void)
{
	bool help = pmu__match("help", listing.core);
	char names[256];

	for (const char *row = pmu__core_row(event_table); row;
	     row = pmu__core_row(pmu__next_line(row))) {
		const char *others = pmu__word(names, sizeof names, row + 1, " |");
		size_t length = others[-1] == '|' ? 0 : strcspn(others, "|");

		if (help)
			print(json     ? "{\"name\": \"%s\", \"aliases\": \"%.*s\"}\n"
			      : length ? "%-20s also %.*s\n"
			               : "%s\n",
			      names, (int)length, others);
		if (!help && pmu__word_index(row + 1, listing.core) >= 0) {
			machine.cores[0] = (struct pmu__core){ .type = PMU__TYPE_RAW,
				                               .row = row,
				                               .identified = true };
			machine.core_count = 1;
			machine.foreign = true;
			return;
		}
	}
	if (!help)
		fail("no table for the core '%s'; `pmu list --cpu help` names them", listing.core);
	exit(finish(0, false));
}

static void list_encode(const struct event *event)
{
	const char *names = "pinned exclusive exclude_user exclude_kernel exclude_hv exclude_host "
	                    "exclude_guest";
	const uint64_t bits[] = { PMU__PINNED,         PMU__EXCLUSIVE,  PMU__EXCLUDE_USER,
		                  PMU__EXCLUDE_KERNEL, PMU__EXCLUDE_HV, PMU__EXCLUDE_HOST,
		                  PMU__EXCLUDE_GUEST };
	const char *number = json ? ", \"%s\": %u" : " %s=%u";
	char name[16];

	if (!event->is.part_count)
		pmu__refuse_lacking(&machine, 0,
		                    event->is.portable ? "has no exact equal" : "lacks the event",
		                    cause);
	if (!event->is.part_count || is_own(event))
		fail("%s: %s", event->is.name,
		     is_own(event) ? "pmu measures it without the kernel" : cause);
	for (const struct pmu__part *part = event->is.parts;
	     part < event->is.parts + event->is.part_count; part++) {
		if (json)
			print("{\"name\": \"%s\", ", escape(event->is.name, FOR_JSON));
		print(json ? "\"type\": %u" : "type=%u", part->type);
		for (unsigned i = 0; i < 3 || (i == 3 && part->config[i]); i++)
			print(json ? ", \"config%s\": \"0x%" PRIx64 "\"" : " config%s=0x%" PRIx64,
			      i ? decimal(i) : "", part->config[i]);
		if (part->bp_type)
			print(number, "bp_type", part->bp_type);
		EACH_OF (bit, bits) {
			pmu__nth_word(name, sizeof name, names, (uint64_t)(bit - bits));
			if (event->is.flags & *bit)
				print(number, name, 1);
		}
		if (event->is.flags & 3 * PMU__PRECISE_IP)
			print(number, "precise_ip",
			      (unsigned)(event->is.flags / PMU__PRECISE_IP & 3));
		print(json ? "}\n" : "\n");
	}
}

/* ==== 20. Probe ==========================================================
 * What this machine permits, each answer found by trying it. */

static const char *probe_before = "{";

/* `value` is JSON. `detail` is the cause and the fix of a "no", or else more to know. */
static void probe_print(const char *key, const char *label, const char *value, const char *detail)
{
	if (json) {
		print("%s\"%s\": %s", probe_before, key, value);
		if (detail && pmu__word_index("false 0 null", value) >= 0)
			print(", \"%s_reason\": \"%s\"", key, escape(detail, FOR_JSON));
	} else {
		print("%-22s%s%s%s\n", label,
		      *value == 't'   ? "yes"
		      : *value == 'f' ? "no"
		      : *value == 'n' ? "unknown"
		                      : value,
		      detail ? ": " : "", detail ? plain(detail) : "");
	}
	probe_before = ", ";
}

static void probe_answer(const char *key, const char *label, const char *refusal)
{
	probe_print(key, label, json_boolean(!refusal), refusal);
}

static void probe_sysctl(const char *key, const char *label, const char *name)
{
	long value = pmu__sysctl(name, LONG_MIN);

	probe_print(key, label, value == LONG_MIN ? "null" : brief("%ld", value), NULL);
}

static void probe_pmus(void)
{
	struct pmu__directory devices;
	const char *name, *between = "";

	pmu__discover(&machine);
	print(json ? "%s\"pmus\": [" : "%sPMUs                  ", json ? probe_before : "");
	pmu__directory_open(&devices, PMU__DEVICES);
	for (; (name = pmu__directory_next(&devices, "*")); between = ", ")
		print(json ? "%s\"%s\"" : "%s%s", between, escape(name, FOR_JSON));
	print(json ? "], \"cores\": [" : "\ncores                 ");
	for (int core = 0; core < machine.core_count; core++)
		print(json                          ? "%s{\"core\": \"%s\", \"pmu\": \"%s\"}"
		      : *machine.cores[core].device ? "%s%s (%s)"
		                                    : "%s%s",
		      core ? ", " : "", core_name(core),
		      escape(machine.cores[core].device, FOR_JSON));
	print(json ? "]" : "\n");
}

/* The mean time of a read, by the library's own path or by read(2). */
static uint64_t probe_read_cost(struct pmu_counters *counters, bool by_library)
{
	enum { READS = 200 };
	struct pmu__count count;
	uint64_t start = now();

	for (int i = 0; i < READS; i++)
		if (by_library)
			pmu_read(counters, &count.raw);
		else
			pmu__count_read(counters->counter[0].pmu__fds[0], &count);
	return (now() - start) / READS;
}

static void probe_hardware(void)
{
	const char *refusal = list_refusal("cycles");
	static struct pmu_counters counters;

	refusal = refusal ? intern(refusal) : NULL;
	size_t free_ones = refusal ? 0 : trial_counters(true),
	       all = refusal ? 0 : trial_counters(false);
	const char *holder = pmu__sysctl("nmi_watchdog", 0) == 1
	                             ? "to free it, run `sysctl kernel.nmi_watchdog=0`"
	                             : "another program pins it; stop that one";

	probe_answer("hardware", "hardware events", refusal);
	probe_print("counters", "free counters", decimal(free_ones), NULL);
	probe_print("counters_held", "held by others", decimal(all - MIN(all, free_ones)),
	            all > free_ones ? holder : NULL);
	probe_print("watchdog", "NMI watchdog", json_boolean(!refusal && *holder == 't'), NULL);
	bool opened = !refusal && pmu_open(&counters, "cycles") == 0;
	const char *slow = refusal  ? "no hardware events"
	                   : opened ? counters.counter[0].slow
	                            : counters.message;
	probe_answer("user_read", "user-space reads", slow);
	if (!slow)
		probe_print("user_read_ns", "  such a read, ns",
		            decimal(probe_read_cost(&counters, true)), NULL);
	if (opened)
		probe_print("read_ns", "  read(2), ns", decimal(probe_read_cost(&counters, false)),
		            NULL);
	pmu_close(&counters);
	probe_answer("overflow_interrupt", "overflow interrupts",
	             refusal ? "no hardware events" : trial_interrupt());
}

static const char *probe_whole_cpus(void)
{
	struct pmu__request request = { pmu__plain(PMU__TYPE_SOFTWARE, 0), -1, sched_getcpu(), -1,
		                        0 };
	int fd = pmu__open(&machine, &events_add("cpu-clock", true)->is, 0, &request, cause);

	close(fd);
	return fd < 0 ? cause : NULL;
}

static const char *probe_tracepoints(void)
{
	struct pmu__directory systems;

	if (!pmu__tracing_open(&systems)) {
		pmu__tracing_refusal(cause, "");
		return cause + strlen(": ");
	}
	pmu__directory_close(&systems);
	return list_refusal("sched:sched_process_exit");
}

static const char hidden_symbols[] =
        "the kernel hides its addresses; run as root, with `sysctl kernel.kptr_restrict=1` or 0";

static const char *probe_kernel_symbols(void)
{
	struct lines lines;
	uint64_t address = 0;

	if (!lines_open(&lines, "/proc/kallsyms"))
		return "there is no /proc/kallsyms; mount /proc";
	for (const char *line; (line = lines_next(&lines));)
		if (pmu__number(&line, 16, &address) && pmu__fold(line[1]) == 't')
			break;
	lines_close(&lines);
	return address ? NULL : hidden_symbols;
}

static void probe(void)
{
	struct utsname system;
	struct rlimit locked;

	uname(&system);
	getrlimit(RLIMIT_MEMLOCK, &locked);
	probe_print("kernel", "kernel",
	            brief(json ? "\"%s %s\"" : "%s %s", escape(system.release, FOR_JSON),
	                  system.machine),
	            NULL);
	probe_pmus();
	probe_sysctl("paranoid", "perf_event_paranoid", "perf_event_paranoid");
	probe_answer("perf_events", "own tasks", list_refusal("cpu-clock:u"));
	probe_answer("kernel_mode", "kernel mode", list_refusal("cpu-clock:k"));
	probe_answer("system_wide", "whole CPUs", probe_whole_cpus());
	probe_answer("tracepoints", "tracepoints", probe_tracepoints());
	probe_answer("kernel_symbols", "kernel symbols", probe_kernel_symbols());
	probe_hardware();
	probe_sysctl("max_sample_rate", "most samples a second", "perf_event_max_sample_rate");
	probe_sysctl("mlock_kb", "buffer KiB per CPU", "perf_event_mlock_kb");
	probe_print("memlock_kb", "and by ulimit -l",
	            locked.rlim_cur == RLIM_INFINITY ? "-1" : decimal(locked.rlim_cur / 1024),
	            NULL);
	print(json ? "}\n" : "%s", "");
}

static int list_main(char **words)
{
	refuse_if(*words && words[1], "list takes one pattern; quote it if it holds a *");
	refuse_if((listing.probe && (listing.core || listing.encode.count)) ||
	                  (*words && (listing.probe || listing.encode.count)),
	          "choose one of a pattern, --encode and --probe");
	listing.pattern = *words ? *words : "";
	if (pmu__word_index("hw sw pmu", listing.pattern) >= 0) /* as perf spells them */
		listing.pattern = pmu__fold(**words) == 'h'   ? "hardware"
		                  : pmu__fold(**words) == 's' ? "software"
		                                              : "sysfs";
	if (listing.core)
		list_choose_core();
	EACH (text, listing.encode)
		events_add(*text, false);
	EACH (event, events)
		list_encode(*event);
	if (listing.probe)
		probe();
	if (listing.probe || listing.encode.count)
		return finish(0, false);
	if (strchr(listing.pattern, ':') || pmu__match("tracepoint", listing.pattern))
		list_tracepoints();
	else
		pmu__list(&machine, list_visit, NULL);
	flush();
	if (!listing.shown && *listing.pattern)
		note("no event matches '%s'; `pmu list tracepoint` lists those", listing.pattern);
	if (listing.last_reason)
		note("%s", listing.last_reason);
	return finish(0, false);
}

/* ==== 21. Demangling =====================================================
 * What the demanglers of C++ and Rust share. They show a name as `c++filt -p` does, or refuse it.
 *
 * Names come from files that anyone may have written, so each is limited to 256 levels of nesting,
 * 1,280 nodes, 256 substitutions and 100,000 steps, and its lengths to 2^24. A failure is sticky
 * and empties the input: every loop then ends by itself, and only demangle() has to check. */

enum {
	DEMANGLE_DEPTH = 256,
	DEMANGLE_NODES = 1280,
	DEMANGLE_SUBSTITUTIONS = 256,
	DEMANGLE_STEPS = 100000,
	DEMANGLE_NUMBER = 1 << 24,
};

#define DEMANGLE_HEXADECIMAL "0123456789abcdef"

static struct demangler {
	const char *at;
	char *out;
	size_t used, size;
	unsigned depth, steps;
	char last; /* the latest character written, even if it was taken back */
	bool failed;
	bool muted; /* the input is read, but nothing is written */
} demangler;

static void demangle_fail(void)
{
	demangler.failed = true;
	demangler.at = "";
}

static void demangle_require(bool condition)
{
	if (!condition)
		demangle_fail();
}

/* Takes a step, one level down. The caller comes back up by lowering the depth. */
static bool demangle_enter(void)
{
	demangle_require(++demangler.steps <= DEMANGLE_STEPS && demangler.depth < DEMANGLE_DEPTH);
	demangler.depth += !demangler.failed;
	return !demangler.failed;
}

static bool demangle_eat(char letter)
{
	if (*demangler.at != letter)
		return false;
	demangler.at++;
	return true;
}

static bool demangle_eat_word(const char *word)
{
	if (!pmu__starts(demangler.at, word))
		return false;
	demangler.at += strlen(word);
	return true;
}

static void demangle_expect(char letter)
{
	demangle_require(demangle_eat(letter));
}

/* Whether a list that ends in E has another item. */
static bool demangle_more(void)
{
	return !demangler.failed && !demangle_eat('E');
}

/* Whether the next character is one of some, or the input is at its end. */
static bool demangle_sees(const char *letters)
{
	return strchr(letters, *demangler.at) != NULL;
}

/* The value of the next character among 0-9, a-z and A-Z, or 62. */
static unsigned demangle_digit(void)
{
	unsigned letter = (unsigned char)*demangler.at;

	if (letter - '0' < 10)
		return letter - '0';
	if (letter - 'a' < 26)
		return letter - 'a' + 10;
	return letter - 'A' < 26 ? letter - 'A' + 36 : 62;
}

static bool demangle_sees_digit(void)
{
	return demangle_digit() < 10;
}

/* Zero if there are no digits. */
static unsigned demangle_decimal(void)
{
	unsigned value = 0;

	while (demangle_sees_digit()) {
		value = value * 10 + (unsigned)(*demangler.at++ - '0');
		demangle_require(value < DEMANGLE_NUMBER);
	}
	return value;
}

/* Passes over some characters, and returns the first. */
static const char *demangle_take(size_t length)
{
	const char *text = demangler.at;

	if (strnlen(text, length) == length)
		demangler.at += length;
	else
		demangle_fail();
	return text;
}

/* A table is rows of a code, a space and a meaning, each ended by a zero. Takes the first code that
 * the input starts with, and returns its meaning; or NULL. */
static const char *demangle_look_up(const char *row)
{
	for (; *row; row += strlen(row) + 1) {
		size_t length = 0;

		while (row[length] != ' ' && row[length] == demangler.at[length])
			length++;
		if (row[length] == ' ') {
			demangler.at += length;
			return row + length + 1;
		}
	}
	return NULL;
}

static void demangle_put(char letter)
{
	if (demangler.muted)
		return;
	demangle_require(demangler.used + 1 < demangler.size);
	if (!demangler.failed)
		demangler.out[demangler.used++] = demangler.last = letter;
}

static void demangle_write(const char *text, size_t length)
{
	while (length-- && !demangler.failed && !demangler.muted)
		demangle_put(*text++);
}

static void demangle_print(const char *text)
{
	demangle_write(text, strlen(text));
}

static void demangle_print_number(uint64_t value)
{
	char digits[24], *end = digits + sizeof digits, *first = format_digits(end, value, 10, 1);

	demangle_write(first, (size_t)(end - first));
}

/* ==== 22. Reading C++ names ==============================================
 * The mangling of the Itanium C++ ABI, read into a graph of nodes.
 *
 * Most nodes are printed by a pattern. In it, $1 to $3 are the children, @1 to @3 the same as
 * operands, which may need parentheses, and $n is the number. $< and $> are angle brackets, which
 * keep their distance from another of their kind. */

enum cxx_kind {
	CXX_PLAIN,
	/* Operands that need no parentheses */
	CXX_TEXT,  /* `number` characters, and no pattern */
	CXX_SCOPE, /* scope, name */
	CXX_ATOM,
	/* Types that are written around their second child */
	CXX_REFERENCE,
	CXX_RVALUE_REFERENCE,
	CXX_POINTER,
	CXX_MEMBER_POINTER,
	CXX_SUFFIX,
	CXX_QUALIFIED,
	CXX_ARRAY,
	CXX_FUNCTION, /* parameters, result, qualifiers */
	/* The rest */
	CXX_LIST,      /* item, rest; the last node has neither */
	CXX_TEMPLATE,  /* name, arguments */
	CXX_PARAMETER, /* of a template, numbered from 1 */
	CXX_EXPANSION,
	CXX_PACK_SIZE,
	CXX_LAMBDA,
	CXX_STRUCTOR,   /* a constructor or destructor */
	CXX_CONVERSION, /* type, nothing, template arguments */
	CXX_LOCAL,      /* function, name */
	CXX_METHOD,     /* name, qualifiers; the number is 1 inside a default argument */
	CXX_ENCODING,   /* name, function type, template arguments */
};

struct cxx_node {
	enum cxx_kind kind;
	unsigned number;
	const char *text;
	struct cxx_node *child[3];
};

/* The template arguments that parameters stand for. They are looked up only when printed, since a
 * substitution can carry a parameter from one function into another. */
struct cxx_frame {
	struct cxx_node *arguments;
	const struct cxx_frame *outer;
};

static struct cxx_state {
	unsigned nodes, substitutions, pack_index;
	bool in_conversion, in_lambda;
	bool after_dimension;        /* the next dimension of an array needs no space */
	bool old_scopes;             /* the scope after sr is a type, as older compilers have it */
	struct cxx_node *class_name; /* what a constructor would be called */
	const struct cxx_frame *frame;
} cxx_state;

static struct cxx_node cxx_nodes[DEMANGLE_NODES], *cxx_substitutions[DEMANGLE_SUBSTITUTIONS];

/* Rules are rows of a code, its operands (see cxx_operand) and a pattern. */
static const char cxx_special_rules[] =
        "TV t vtable for $1\0TT t VTT for $1\0TI t typeinfo for $1\0TS t typeinfo name for $1\0"
        "Th of non-virtual thunk to $1\0Tv oof virtual thunk to $1\0"
        "Tc ccf covariant return thunk to $1\0TC tot construction vtable for $2-in-$1\0"
        "TH n TLS init function for $1\0TW n TLS wrapper function for $1\0"
        "TA a template parameter object for $1\0GV n guard variable for $1\0"
        "GTt f transaction clone for $1\0GTn f non-transaction clone for $1\0";

static const char cxx_qualifier_rules[] =
        "K q $1 const\0V q $1 volatile\0r q $1 restrict\0Do q $1 noexcept\0"
        "DO eEq $2 noexcept($1)\0";

static const char cxx_builtin_rules[] =
        "v  void\0i  int\0c  char\0b  bool\0m  unsigned long\0j  unsigned int\0l  long\0"
        "h  unsigned char\0a  signed char\0s  short\0t  unsigned short\0x  long long\0"
        "y  unsigned long long\0n  __int128\0o  unsigned __int128\0w  wchar_t\0f  float\0"
        "d  double\0e  long double\0g  __float128\0z  ...\0Dn  decltype(nullptr)\0Da  auto\0"
        "Dc  decltype(auto)\0Du  char8_t\0Ds  char16_t\0Di  char32_t\0Dh  half\0"
        "Dd  decimal64\0De  decimal128\0Df  decimal32\0DF16b  std::bfloat16_t\0DF v_ _Float$1\0";

static const char cxx_modifier_rules[] =
        "R -t &\0O -t &&\0P -t *\0M tt $1::*\0A dt [$1]\0C -t  _Complex\0G -t  _Imaginary\0"
        "U ut  $1\0Dv dt  __vector($1)\0";

static const char cxx_type_rules[] = "DT eE decltype ($1)\0Dt eE decltype ($1)\0u s $1\0";

static const char cxx_atom_rules[] = "fpT  this\0fp # {parm#$n}\0il l {$1}\0tl tl $1{$2}\0";

static const char cxx_expression_rules[] =
        "gt ee (@1>@2)\0ix ee @1[$2]\0qu eee @1?@2 : @3\0dt ee @1.@2\0st t sizeof ($1)\0"
        "sz e sizeof @1\0az e alignof @1\0sc te static_cast<$1>($2)\0"
        "dc te dynamic_cast<$1>($2)\0cc te const_cast<$1>($2)\0rc te reinterpret_cast<$1>($2)\0"
        "pp_ e ++@1\0mm_ e --@1\0pp e @1++\0mm e @1--\0ds ee @1.*@2\0gs e ::$1\0tw e throw @1\0"
        "nw_ tE new $1\0dl e delete @1\0da e delete[] @1\0";

/* The code, the number of operands (0 if an expression has a form of its own), and the symbol. */
static const char cxx_operators[] =
        "nw 0 new\0na 0 new[]\0dl 0 delete\0da 0 delete[]\0aw 0 co_await\0cl 0()\0ix 0[]\0"
        "pp 0++\0mm 0--\0ps 1+\0ng 1-\0ad 1&\0de 1*\0co 1~\0nt 1!\0pl 2+\0mi 2-\0ml 2*\0dv 2/\0"
        "rm 2%\0an 2&\0or 2|\0eo 2^\0aS 2=\0pL 2+=\0mI 2-=\0mL 2*=\0dV 2/=\0rM 2%=\0aN 2&=\0"
        "oR 2|=\0eO 2^=\0ls 2<<\0rs 2>>\0lS 2<<=\0rS 2>>=\0eq 2==\0ne 2!=\0lt 2<\0gt 2>\0le 2<=\0"
        "ge 2>=\0ss 2<=>\0aa 2&&\0oo 2||\0cm 2,\0pm 2->*\0pt 2->\0";

/* The code, the name of the class, and the pattern. */
static const char cxx_abbreviations[] =
        "a allocator std::$1\0b basic_string std::$1\0"
        "s basic_string std::$1<char, std::char_traits<char>, std::allocator<char> >\0"
        "i basic_istream std::$1<char, std::char_traits<char> >\0"
        "o basic_ostream std::$1<char, std::char_traits<char> >\0"
        "d basic_iostream std::$1<char, std::char_traits<char> >\0";

static const char cxx_literals[] =
        "b0E false\0b1E true\0DnE decltype(nullptr)\0i $2\0j $2u\0l $2l\0m $2ul\0x $2ll\0y $2ull\0";

static struct cxx_node *cxx_type(void);
static struct cxx_node *cxx_expression(void);
static struct cxx_node *cxx_argument(void);
static struct cxx_node *cxx_name(void);
static struct cxx_node *cxx_encoding(void);
static struct cxx_node *cxx_rule(const char *rules);

/* When the nodes run out, the last is handed out again. That can make cycles, so whatever follows
 * children in a loop stops at a failure. */
static struct cxx_node *cxx_node(enum cxx_kind kind, const char *text, struct cxx_node *first,
                                 struct cxx_node *second)
{
	struct cxx_node *node = &cxx_nodes[cxx_state.nodes];

	if (cxx_state.nodes + 1 < DEMANGLE_NODES)
		cxx_state.nodes++;
	else
		demangle_fail();
	*node = (struct cxx_node){ kind, 0, text, { first, second } };
	return node;
}

static struct cxx_node *cxx_wrap(const char *pattern, struct cxx_node *child)
{
	return cxx_node(CXX_PLAIN, pattern, child, NULL);
}

static struct cxx_node *cxx_text(const char *text, size_t length)
{
	struct cxx_node *node = cxx_node(CXX_TEXT, text, NULL, NULL);

	node->number = (unsigned)length;
	return node;
}

/* Fails, with a node that spares the caller a check. */
static struct cxx_node *cxx_refuse(void)
{
	demangle_fail();
	return cxx_wrap("", NULL);
}

static struct cxx_node *cxx_scope(struct cxx_node *scope, struct cxx_node *name)
{
	return scope ? cxx_node(CXX_SCOPE, "$1::$2", scope, name) : name;
}

static struct cxx_node *cxx_remember(struct cxx_node *node)
{
	if (cxx_state.substitutions < DEMANGLE_SUBSTITUTIONS)
		cxx_substitutions[cxx_state.substitutions++] = node;
	else
		demangle_fail();
	return node;
}

/* _ is the first, 0_ the second, and so on. */
static unsigned cxx_ordinal(void)
{
	unsigned ordinal = demangle_sees_digit() ? demangle_decimal() + 2 : 1;

	demangle_expect('_');
	return ordinal;
}

static struct cxx_node *cxx_numbered(enum cxx_kind kind, const char *pattern,
                                     struct cxx_node *child)
{
	struct cxx_node *node = cxx_node(kind, pattern, child, NULL);

	node->number = cxx_ordinal();
	return node;
}

/* The digits of a number, which are shown as they are. */
static struct cxx_node *cxx_value(void)
{
	size_t length = strspn(demangler.at, DEMANGLE_HEXADECIMAL);

	demangle_require(length > 0 && length < DEMANGLE_NUMBER);
	return cxx_text(demangle_take(length), length);
}

/* Tells apart things of the same name in one function, and is not shown. */
static void cxx_discriminator(void)
{
	if (!demangle_eat('_'))
		return;
	bool is_long = demangle_eat('_');
	if (demangle_decimal() >= 10 && is_long)
		demangle_expect('_');
}

/* Reads items up to an E, which it leaves, or to what else may end parameters. */
static struct cxx_node *cxx_list(struct cxx_node *(*item)(void))
{
	struct cxx_node *list = cxx_node(CXX_LIST, NULL, NULL, NULL), *end = list;

	while (!demangle_sees("E.") && !(demangle_sees("RO") && demangler.at[1] == 'E')) {
		end->child[0] = item();
		struct cxx_node *next = cxx_node(CXX_LIST, NULL, NULL, NULL);
		end->child[1] = next;
		end = next;
	}
	return list;
}

static struct cxx_node *cxx_closed_list(struct cxx_node *(*item)(void))
{
	struct cxx_node *list = cxx_list(item);

	demangle_expect('E');
	return list;
}

static struct cxx_node *cxx_parameters(void)
{
	bool none = demangle_eat('v');
	struct cxx_node *list = cxx_list(cxx_type);

	demangle_require(none == !list->child[0]);
	return list;
}

static struct cxx_node *cxx_source_name(void)
{
	unsigned length = demangle_decimal();
	const char *text = demangle_take(length);

	demangle_require(length > 0);
	if (pmu__starts(text, "_GLOBAL__N"))
		length = (unsigned)strlen(text = "(anonymous namespace)");
	return cxx_state.class_name = cxx_text(text, length);
}

/* The last part of a name, without its scopes. */
static struct cxx_node *cxx_innermost(struct cxx_node *name)
{
	while (!demangler.failed && (name->kind == CXX_SCOPE || name->kind == CXX_LOCAL))
		name = name->child[1];
	return name;
}

/* Gives a name the template arguments that follow it, if any do. */
static struct cxx_node *cxx_template(struct cxx_node *name)
{
	struct cxx_node *class_name = cxx_state.class_name;
	bool in_conversion = cxx_state.in_conversion;

	if (!demangle_eat('I'))
		return name;
	demangle_require(name->kind != CXX_TEMPLATE);
	cxx_state.in_conversion = false;
	struct cxx_node *arguments = cxx_closed_list(cxx_argument), *last = cxx_innermost(name);
	cxx_state.in_conversion = in_conversion;
	cxx_state.class_name = class_name;
	if (last->kind == CXX_CONVERSION)
		last->child[2] = arguments;
	return cxx_node(CXX_TEMPLATE, "$1$<$2$>", name, arguments);
}

static struct cxx_node *cxx_operator_name(void)
{
	if (demangle_eat_word("cv")) {
		cxx_state.in_conversion = true;
		struct cxx_node *type = cxx_type();
		cxx_state.in_conversion = false;
		return cxx_node(CXX_CONVERSION, "operator $1", type, NULL);
	}
	if (demangle_eat_word("li"))
		return cxx_wrap("operator\"\" $1", cxx_source_name());
	const char *row = demangle_look_up(cxx_operators);
	return row ? cxx_wrap("operator$1", cxx_wrap(row + 1, NULL)) : cxx_refuse();
}

static struct cxx_node *cxx_structor(void)
{
	bool destroys = *demangler.at == 'D';

	demangle_take(1);
	bool inherited = demangle_eat('I');
	demangle_require(demangle_digit() <= 5 && cxx_state.class_name);
	demangle_take(1);
	if (inherited)
		cxx_type();
	return cxx_node(CXX_STRUCTOR, destroys ? "~$1" : "$1", cxx_state.class_name, NULL);
}

static struct cxx_node *cxx_unqualified_name(void)
{
	struct cxx_node *name;

	if (demangle_sees_digit()) {
		name = cxx_source_name();
	} else if (demangle_eat('L')) {
		name = cxx_source_name();
		cxx_discriminator();
	} else if (demangle_eat_word("Ul")) {
		name = cxx_parameters();
		demangle_expect('E');
		name = cxx_numbered(CXX_LAMBDA, "{lambda($1)#$n}", name);
	} else if (demangle_eat_word("Ut")) {
		name = cxx_remember(cxx_numbered(CXX_PLAIN, "{unnamed type#$n}", NULL));
	} else if (demangle_eat_word("DC")) {
		name = cxx_wrap("[$1]", cxx_closed_list(cxx_source_name));
	} else if (demangle_sees("CD")) {
		name = cxx_structor();
	} else {
		demangle_eat_word("on");
		name = cxx_operator_name();
	}
	struct cxx_node *class_name = cxx_state.class_name;
	while (demangle_eat('B')) {
		bool has_no_result = name->kind == CXX_STRUCTOR || name->kind == CXX_CONVERSION;

		name = cxx_node(has_no_result ? CXX_STRUCTOR : CXX_PLAIN, "$1[abi:$2]", name,
		                cxx_source_name());
	}
	cxx_state.class_name = class_name;
	return name;
}

/* What follows an S. */
static struct cxx_node *cxx_substitution(void)
{
	const char *row = demangle_look_up(cxx_abbreviations);
	unsigned index = 0;

	if (row) {
		size_t length = strcspn(row, " ");

		cxx_state.class_name = cxx_text(row, length);
		return cxx_wrap(row + length + 1, cxx_state.class_name);
	}
	if (demangle_eat('t'))
		return cxx_wrap("std", NULL);
	bool is_first = *demangler.at == '_';
	for (unsigned digit; (digit = demangle_digit()) < 62; demangler.at++) {
		if (index >= DEMANGLE_SUBSTITUTIONS || (digit >= 10 && digit < 36))
			break;
		index = index * 36 + (digit < 10 ? digit : digit - 26);
	}
	index += !is_first;
	demangle_expect('_');
	return index < cxx_state.substitutions ? cxx_substitutions[index] : cxx_refuse();
}

static struct cxx_node *cxx_template_parameter(void)
{
	return cxx_numbered(CXX_PARAMETER, "auto:$n", NULL);
}

/* The parts of a name up to an E. All but the whole may become substitutions. */
static struct cxx_node *cxx_nested_name(bool remembers)
{
	struct cxx_node *name = NULL;

	if (demangle_eat('S'))
		name = cxx_substitution();
	do {
		if (name && *demangler.at == 'I')
			name = cxx_template(name);
		else if (!name && demangle_eat('T'))
			name = cxx_template_parameter();
		else
			name = cxx_scope(name, cxx_unqualified_name());
		if (remembers && *demangler.at != 'E')
			cxx_remember(name);
		/* Marks a variable whose initializer holds a lambda. */
		demangle_eat('M');
	} while (demangle_more());
	return name;
}

static struct cxx_node *cxx_reference_qualifier(struct cxx_node *qualifiers)
{
	if (demangle_eat('R'))
		return cxx_wrap("$1 &", qualifiers);
	return demangle_eat('O') ? cxx_wrap("$1 &&", qualifiers) : qualifiers;
}

/* What follows a Z. The qualifiers of a method move to the outside of the whole name. */
static struct cxx_node *cxx_local_name(void)
{
	struct cxx_node *scope = cxx_encoding();

	if (scope->kind == CXX_ENCODING)
		scope->child[1]->child[1] = NULL; /* the result is not shown */
	demangle_expect('E');
	bool in_default = demangle_eat('d');
	if (in_default)
		scope = cxx_numbered(CXX_PLAIN, "$1::{default arg#$n}", scope);
	struct cxx_node *name = demangle_eat('s') ? cxx_wrap("string literal", NULL) : cxx_name();
	cxx_discriminator();
	if (name->kind != CXX_METHOD)
		return cxx_node(CXX_LOCAL, "$1::$2", scope, name);
	name->child[0] = cxx_node(CXX_LOCAL, "$1::$2", scope, name->child[0]);
	name->number = in_default;
	return name;
}

static struct cxx_node *cxx_any_name(void)
{
	if (demangle_eat('Z'))
		return cxx_local_name();
	if (demangle_eat('N')) {
		struct cxx_node *qualifiers =
		        cxx_reference_qualifier(cxx_rule(cxx_qualifier_rules));
		struct cxx_node *name = cxx_nested_name(true);

		return qualifiers ? cxx_node(CXX_METHOD, "$1$2", name, qualifiers) : name;
	}
	struct cxx_node *scope = demangle_eat_word("St") ? cxx_wrap("std", NULL) : NULL;
	if (!scope && demangle_eat('S'))
		return cxx_template(cxx_substitution());
	struct cxx_node *name = cxx_scope(scope, cxx_unqualified_name());
	return *demangler.at == 'I' ? cxx_template(cxx_remember(name)) : name;
}

/* Every cycle of calls passes through here. */
static struct cxx_node *cxx_descend(struct cxx_node *(*read)(void))
{
	if (!demangle_enter())
		return cxx_refuse();
	struct cxx_node *node = read();
	demangler.depth--;
	return node;
}

static struct cxx_node *cxx_name(void)
{
	return cxx_descend(cxx_any_name);
}

static struct cxx_node *cxx_function(struct cxx_node *result, struct cxx_node *qualifiers)
{
	struct cxx_node *function = cxx_node(CXX_FUNCTION, "($1)$3", cxx_parameters(), result);

	function->child[2] = cxx_reference_qualifier(qualifiers);
	return function;
}

static struct cxx_node *cxx_encoding(void)
{
	struct cxx_node *name = cxx_rule(cxx_special_rules);
	struct cxx_node *qualifiers = NULL, *arguments = NULL, *result = NULL;

	if (name)
		return name;
	name = cxx_name();
	if (demangle_sees("E"))
		return name;
	if (name->kind == CXX_METHOD) {
		qualifiers = name->child[1];
		name = name->child[0];
	}
	struct cxx_node *last = cxx_innermost(name);
	if (last->kind == CXX_TEMPLATE) {
		arguments = last->child[1];
		last = cxx_innermost(last->child[0]);
		if (last->kind != CXX_STRUCTOR && last->kind != CXX_CONVERSION)
			result = cxx_type();
	}
	struct cxx_node *encoding =
	        cxx_node(CXX_ENCODING, NULL, name, cxx_function(result, qualifiers));
	encoding->child[2] = arguments;
	return encoding;
}

/* A pointer, an array or the like; or NULL. */
static struct cxx_node *cxx_modified_type(void)
{
	const char *code = demangler.at;
	struct cxx_node *type = cxx_rule(cxx_modifier_rules);

	if (type)
		type->kind = *code == 'R'   ? CXX_REFERENCE
		             : *code == 'O' ? CXX_RVALUE_REFERENCE
		             : *code == 'P' ? CXX_POINTER
		             : *code == 'M' ? CXX_MEMBER_POINTER
		             : *code == 'A' ? CXX_ARRAY
		                            : CXX_SUFFIX;
	return type;
}

static struct cxx_node *cxx_any_type(void)
{
	struct cxx_node *type = cxx_rule(cxx_builtin_rules);

	if (type)
		return type;
	struct cxx_node *qualifiers = cxx_rule(cxx_qualifier_rules);
	if (demangle_eat('F')) {
		demangle_eat('Y');
		type = cxx_function(cxx_type(), qualifiers);
		demangle_expect('E');
	} else if (qualifiers) {
		type = cxx_node(CXX_QUALIFIED, "$1", qualifiers, cxx_type());
	} else if (demangle_eat('T')) {
		type = cxx_template_parameter();
		/* In `operator T<int>`, the arguments are the operator's. */
		if (*demangler.at == 'I' && !cxx_state.in_conversion)
			type = cxx_template(cxx_remember(type));
	} else if (demangle_eat_word("Dp")) {
		type = cxx_node(CXX_EXPANSION, "@1...", cxx_type(), NULL);
	} else if (*demangler.at == 'S' && demangler.at[1] != 't') {
		demangler.at++;
		type = cxx_substitution();
		if (*demangler.at != 'I')
			return type;
		type = cxx_template(type);
	} else {
		type = cxx_modified_type();
		type = type ? type : cxx_rule(cxx_type_rules);
		type = type ? type : cxx_name();
	}
	return cxx_remember(type);
}

static struct cxx_node *cxx_type(void)
{
	return cxx_descend(cxx_any_type);
}

/* What follows an L. */
static struct cxx_node *cxx_literal(void)
{
	struct cxx_node *literal, *type = NULL;

	if (demangle_eat_word("_Z") || demangle_eat('Z')) {
		literal = cxx_encoding();
	} else {
		const char *pattern = demangle_look_up(cxx_literals);

		if (pattern && *pattern != '$')
			return cxx_wrap(pattern, NULL);
		if (!pattern) {
			pattern = demangle_sees("fdeg") ? "($1)[$2]" : "($1)$2";
			type = cxx_type();
		}
		literal = demangle_eat('n') ? cxx_wrap("-$1", cxx_value()) : cxx_value();
		literal = cxx_node(CXX_PLAIN, pattern, type, literal);
	}
	demangle_expect('E');
	return literal;
}

/* What follows an sr: a name in a scope that depends on a template. */
static struct cxx_node *cxx_dependent_name(void)
{
	bool is_path = demangle_sees_digit() && !cxx_state.old_scopes;
	struct cxx_node *scope = is_path ? cxx_nested_name(false) : cxx_type();

	return cxx_template(cxx_scope(scope, cxx_unqualified_name()));
}

static struct cxx_node *cxx_operation(void)
{
	const char *row = demangle_look_up(cxx_operators);

	if (!row || *row == '0')
		return cxx_refuse();
	struct cxx_node *symbol = cxx_wrap(row + 1, NULL), *operand = cxx_expression();
	if (*row == '2') {
		operand = cxx_node(CXX_PLAIN, "@1$2", operand, symbol);
		return cxx_node(CXX_PLAIN, "$1@2", operand, cxx_expression());
	}
	/* The address of a method without qualifiers is shown without its parameters. */
	if (row[1] == '&' && operand->kind == CXX_ENCODING &&
	    operand->child[0]->kind == CXX_SCOPE && !operand->child[1]->child[2])
		operand = operand->child[0];
	return cxx_node(CXX_PLAIN, "$1@2", symbol, operand);
}

static struct cxx_node *cxx_any_expression(void)
{
	struct cxx_node *node = cxx_rule(cxx_atom_rules);

	if (node) {
		node->kind = CXX_ATOM;
		return node;
	}
	if (demangle_eat('L'))
		return cxx_literal();
	if (demangle_eat('T'))
		return cxx_template_parameter();
	if (demangle_sees_digit() || demangle_eat_word("on"))
		return cxx_template(cxx_unqualified_name());
	if (demangle_eat_word("sr"))
		return cxx_dependent_name();
	if (demangle_eat_word("sp"))
		return cxx_node(CXX_EXPANSION, "@1...", cxx_expression(), NULL);
	if (demangle_eat_word("sZ"))
		return cxx_node(CXX_PACK_SIZE, NULL, cxx_expression(), NULL);
	if (demangle_eat_word("cl")) {
		node = cxx_expression();
		if (node->kind == CXX_ENCODING) {
			demangle_require(!node->child[1]->child[2]);
			node = node->child[0];
		}
		return cxx_node(CXX_PLAIN, "@1($2)", node, cxx_closed_list(cxx_expression));
	}
	if (demangle_eat_word("cv")) {
		node = cxx_type();
		return cxx_node(CXX_PLAIN, "($1)@2", node,
		                demangle_eat('_') ? cxx_closed_list(cxx_expression)
		                                  : cxx_expression());
	}
	node = cxx_rule(cxx_expression_rules);
	return node ? node : cxx_operation();
}

static struct cxx_node *cxx_expression(void)
{
	return cxx_descend(cxx_any_expression);
}

static struct cxx_node *cxx_any_argument(void)
{
	if (demangle_eat('L'))
		return cxx_literal();
	if (demangle_eat('J') || demangle_eat('I'))
		return cxx_closed_list(cxx_argument);
	if (!demangle_eat('X'))
		return cxx_any_type();
	struct cxx_node *expression = cxx_expression();
	demangle_expect('E');
	return expression;
}

static struct cxx_node *cxx_argument(void)
{
	return cxx_descend(cxx_any_argument);
}

/* What a thunk adds to `this`, which is not shown. */
static void cxx_skip_offset(void)
{
	demangle_eat('n');
	demangle_decimal();
	demangle_expect('_');
}

/* Reads the operand of a rule that a small letter stands for. */
static struct cxx_node *cxx_operand(char letter)
{
	struct cxx_node *node = NULL;

	switch (letter) {
	case 't':
		return cxx_type();
	case 'e':
		return cxx_expression();
	case 'l':
		return cxx_closed_list(cxx_expression);
	case 'a':
		return cxx_argument();
	case 'n':
		return cxx_name();
	case 'f':
		return cxx_descend(cxx_encoding);
	case 's':
		return cxx_source_name();
	case 'u':
		return cxx_template(cxx_source_name());
	case 'v':
		return cxx_value();
	case 'q':
		if (demangle_enter()) {
			node = cxx_rule(cxx_qualifier_rules);
			demangler.depth--;
		}
		return node;
	case 'd': /* a dimension */
		if (*demangler.at != '_')
			node = demangle_sees_digit() ? cxx_value() : cxx_expression();
		demangle_expect('_');
		return node;
	default:
		return NULL;
	}
}

/* Reads by the first rule that applies, or returns NULL. Besides the operands that give a child,
 * there are: - for no child, E and _ for themselves, # for the node's number, o for an offset, and
 * c for one or two offsets after an h or a v. */
static struct cxx_node *cxx_rule(const char *rules)
{
	const char *rule = demangle_look_up(rules);

	if (!rule)
		return NULL;
	struct cxx_node *node = cxx_wrap(rule + strcspn(rule, " ") + 1, NULL);
	for (struct cxx_node **child = node->child; *rule != ' '; rule++) {
		if (*rule == 'E' || *rule == '_') {
			demangle_expect(*rule);
		} else if (*rule == '#') {
			node->number = cxx_ordinal();
		} else if (*rule == 'o' || *rule == 'c') {
			if (*rule == 'c' && !demangle_eat('h')) {
				demangle_expect('v');
				cxx_skip_offset();
			}
			cxx_skip_offset();
		} else {
			*child++ = cxx_operand(*rule);
		}
	}
	return node;
}

/* ==== 23. Printing C++ names =============================================
 * A type is written around what it declares, as in `int (*name)[3]`, so it has two halves. */

static void cxx_print(const struct cxx_node *node);

/* The nth item of a list, or NULL. */
static const struct cxx_node *cxx_item(const struct cxx_node *list, unsigned n)
{
	for (; n && list->child[0]; n--)
		list = list->child[1];
	return list->child[0];
}

/* What a template parameter stands for, which may be a whole pack; or NULL. */
static const struct cxx_node *cxx_argument_of(const struct cxx_node *parameter)
{
	if (!cxx_state.frame || cxx_state.in_lambda)
		return NULL;
	return cxx_item(cxx_state.frame->arguments, parameter->number - 1);
}

/* Replaces a template parameter by its argument, and moves to the frame in which that was written.
 * The caller restores the frame. Those of a lambda stay, to be shown as `auto`. */
static const struct cxx_node *cxx_resolve(const struct cxx_node *node)
{
	while (node->kind == CXX_PARAMETER && !cxx_state.in_lambda) {
		const struct cxx_node *argument = cxx_argument_of(node);

		if (argument && argument->kind == CXX_LIST)
			argument = cxx_item(argument, cxx_state.pack_index);
		if (!argument) {
			demangle_fail();
			break;
		}
		node = argument;
		cxx_state.frame = cxx_state.frame->outer;
	}
	return node;
}

/* The length of the first pack that a node mentions, or -1. */
static int cxx_pack_length(const struct cxx_node *node)
{
	int length = -1;

	if (!node || node->kind == CXX_EXPANSION || node->kind == CXX_LAMBDA || !demangle_enter())
		return -1;
	if (node->kind == CXX_PARAMETER) {
		const struct cxx_node *pack = cxx_argument_of(node);

		for (; pack && pack->kind == CXX_LIST; pack = pack->child[1])
			length++;
	}
	for (int i = 0; i < 3 && length < 0; i++)
		length = cxx_pack_length(node->child[i]);
	demangler.depth--;
	return length;
}

static void cxx_print_pattern(const struct cxx_node *node)
{
	for (const char *at = node->text; *at; at++) {
		char mark = *at;

		if (mark != '$' && mark != '@') {
			demangle_put(mark);
		} else if (*++at == 'n') {
			demangle_print_number(node->number);
		} else if (*at == '<' || *at == '>') {
			if (demangler.last == *at)
				demangle_put(' ');
			demangle_put(*at);
		} else {
			const struct cxx_node *child = node->child[*at - '1'];
			bool bare =
			        mark == '$' || (child->kind >= CXX_TEXT && child->kind <= CXX_ATOM);

			demangle_print(bare ? "" : "(");
			cxx_print(child);
			demangle_print(bare ? "" : ")");
		}
	}
}

/* Empty packs at the end take their commas with them. */
static void cxx_print_list(const struct cxx_node *list)
{
	size_t end = demangler.used;

	for (const char *comma = ""; list->child[0] && !demangler.failed; comma = ", ") {
		demangle_print(comma);
		size_t start = demangler.used;
		cxx_print(list->child[0]);
		if (demangler.used > start)
			end = demangler.used;
		list = list->child[1];
	}
	demangler.used = end;
}

static void cxx_print_expansion(const struct cxx_node *node)
{
	int length = cxx_pack_length(node->child[0]);
	unsigned outer_index = cxx_state.pack_index;

	if (node->kind == CXX_PACK_SIZE) {
		demangle_print_number(length < 0 ? 0 : (unsigned)length);
		return;
	}
	if (length < 0)
		cxx_print_pattern(node);
	for (int i = 0; i < length; i++) {
		cxx_state.pack_index = (unsigned)i;
		demangle_print(i ? ", " : "");
		cxx_print(node->child[0]);
	}
	cxx_state.pack_index = outer_index;
}

static bool cxx_print_half(const struct cxx_node *node, bool right);

/* The kind of a type, whatever its qualifiers and through template parameters. */
static enum cxx_kind cxx_kind_of(const struct cxx_node *type)
{
	const struct cxx_frame *frame = cxx_state.frame;

	type = cxx_resolve(type);
	while (type->kind == CXX_QUALIFIED && demangle_enter()) {
		demangler.depth--;
		type = cxx_resolve(type->child[1]);
	}
	cxx_state.frame = frame;
	return type->kind;
}

/* The left half of a modifier, after that of its target. */
static void cxx_print_modifier(const struct cxx_node *node, enum cxx_kind target, bool is_open)
{
	bool is_member = node->kind == CXX_MEMBER_POINTER;
	size_t start = demangler.used;

	if (target == CXX_ARRAY || target == CXX_FUNCTION) {
		bool touches = is_open && target == CXX_FUNCTION && !is_member &&
		               (demangler.last == '*' || demangler.last == '(');

		demangle_print(touches || demangler.last == ' ' ? "(" : " (");
	} else if (is_member) {
		demangle_put(' ');
	}
	cxx_print_pattern(node);
	/* `const T` is const only once, though T be const. */
	size_t length = demangler.used - start;
	if (node->kind == CXX_QUALIFIED && length <= start &&
	    !memcmp(demangler.out + start - length, demangler.out + start, length))
		demangler.used = start;
}

/* For a left half, returns whether there is a right half. */
static bool cxx_print_type(const struct cxx_node *node, bool right)
{
	const struct cxx_node *target = node->child[1];

	/* A reference to a reference is one reference, and && only if both are. */
	while (node->kind <= CXX_RVALUE_REFERENCE) {
		target = cxx_resolve(target);
		if (target->kind != CXX_REFERENCE && target->kind != CXX_RVALUE_REFERENCE)
			break;
		node = node->kind == CXX_REFERENCE ? node : target;
		target = target->child[1];
	}
	enum cxx_kind kind = target && node->kind < CXX_QUALIFIED ? cxx_kind_of(target) : CXX_PLAIN;
	if (right) {
		if (kind == CXX_ARRAY || kind == CXX_FUNCTION)
			demangle_put(')');
		if (node->kind == CXX_ARRAY && !cxx_state.after_dimension)
			demangle_put(' ');
		if (node->kind >= CXX_ARRAY)
			cxx_print_pattern(node);
		if (node->kind != CXX_QUALIFIED)
			cxx_state.after_dimension = node->kind == CXX_ARRAY;
		return cxx_print_half(target, true);
	}
	bool is_open = cxx_print_half(target, false);
	if (node->kind < CXX_ARRAY)
		cxx_print_modifier(node, kind, is_open);
	else if (node->kind == CXX_FUNCTION && target && !is_open)
		demangle_put(' ');
	return is_open || node->kind >= CXX_ARRAY;
}

/* Anything that is all left half. */
static void cxx_print_whole(const struct cxx_node *node)
{
	const struct cxx_frame *outer = cxx_state.frame, own = { node->child[2], outer };
	bool in_lambda = cxx_state.in_lambda;

	if (node->child[2] && (node->kind == CXX_ENCODING || node->kind == CXX_CONVERSION))
		cxx_state.frame = &own;
	if (node->kind == CXX_TEXT) {
		demangle_write(node->text, node->number);
	} else if (node->kind == CXX_LIST) {
		cxx_print_list(node);
	} else if (node->kind == CXX_EXPANSION || node->kind == CXX_PACK_SIZE) {
		cxx_print_expansion(node);
	} else if (node->kind == CXX_ENCODING) {
		const struct cxx_frame *inner = cxx_state.frame;

		cxx_print_half(node->child[1], false);
		cxx_state.frame = outer;
		cxx_print(node->child[0]);
		cxx_state.frame = inner;
		cxx_print_half(node->child[1], true);
	} else {
		cxx_state.in_lambda = in_lambda || node->kind == CXX_LAMBDA;
		cxx_print_pattern(node);
		cxx_state.in_lambda = in_lambda;
	}
	cxx_state.frame = outer;
}

static bool cxx_print_half(const struct cxx_node *node, bool right)
{
	const struct cxx_frame *frame = cxx_state.frame;
	bool has_right = false;

	if (!node || !demangle_enter())
		return false;
	node = cxx_resolve(node);
	if (node->kind >= CXX_REFERENCE && node->kind <= CXX_FUNCTION)
		has_right = cxx_print_type(node, right);
	else if (!right)
		cxx_print_whole(node);
	cxx_state.frame = frame;
	demangler.depth--;
	return has_right;
}

static void cxx_print(const struct cxx_node *node)
{
	if (cxx_print_half(node, false)) {
		cxx_state.after_dimension = false;
		cxx_print_half(node, true);
	}
}

/* What follows _Z. The parameters of a function come after its name, and are not even read. */
static void cxx_symbol(bool old_scopes)
{
	cxx_state = (struct cxx_state){ .old_scopes = old_scopes };
	const struct cxx_node *name = cxx_rule(cxx_special_rules);
	if (!name)
		name = cxx_name();
	cxx_print(name->kind == CXX_METHOD && !name->number ? name->child[0] : name);
}

/* ==== 24. Rust names =====================================================
 * Both manglings are printed as they are read. The legacy one is a nested C++ name that ends in a
 * hash, with escapes for punctuation; v0 is that of Rust's RFC 2603. */

static const char rust_escapes[] =
        "$SP$ @\0$BP$ *\0$RF$ &\0$LT$ <\0$GT$ >\0$LP$ (\0$RP$ )\0$C$ ,\0.. ::\0";

/* The patterns are those of rust_print. */
static const char rust_types[] =
        "a i8\0b bool\0c char\0d f64\0e str\0f f32\0h u8\0i isize\0j usize\0l i32\0m u32\0n i128\0"
        "o u128\0p _\0s i16\0t u16\0u ()\0v ...\0x i64\0y u64\0z !\0A [$t; $c]\0S [$t]\0"
        "R &$l$t\0Q &$lmut $t\0P *const $t\0O *mut $t\0";

static const char rust_paths[] = "M $i<$t>\0X $i<$t as $p>\0Y <$t as $p>\0";

static struct rust_state {
	const char *start;  /* what back references count from */
	unsigned lifetimes; /* how many are bound, each to a letter */
} rust_state;

/* In a value, as opposed to a type, generic arguments follow a `::`. In a trait they stay open. */
enum rust_place { RUST_IN_VALUE, RUST_IN_TYPE, RUST_IN_TRAIT, RUST_TYPE, RUST_CONSTANT };

static bool rust_item(enum rust_place place);

/* Hexadecimal digits up to a mark. */
static uint64_t rust_hexadecimal(char end)
{
	uint64_t value = 0;

	for (unsigned digit; (digit = demangle_digit()) < 16 && !(value >> 60); demangler.at++)
		value = value * 16 + digit;
	demangle_expect(end);
	return value;
}

static void rust_legacy_part(const char *end)
{
	if (pmu__starts(demangler.at, "_$"))
		demangler.at++;
	while (!demangler.failed && demangler.at < end) {
		const char *escape = demangle_look_up(rust_escapes);

		if (escape) {
			demangle_print(escape);
		} else if (*demangler.at != '$') {
			demangle_put(*demangler.at++);
		} else if (demangler.at[1] == 'u' && strspn(demangler.at + 2, "234567") &&
		           strspn(demangler.at + 2, DEMANGLE_HEXADECIMAL) == 2) {
			demangler.at += 2;
			demangle_put((char)rust_hexadecimal('$'));
		} else {
			/* From an escape beyond ASCII on, the part stays as it is. */
			size_t rest = (size_t)(end - demangler.at);

			demangle_write(demangle_take(rest), rest);
		}
	}
	demangle_require(demangler.at == end);
}

/* What follows _ZN. */
static void rust_legacy_symbol(void)
{
	for (const char *separator = ""; !demangler.failed; separator = "::") {
		unsigned length = demangle_decimal();
		const char *text = demangle_take(length), *end = demangler.at;

		demangle_require(length > 0);
		if (demangler.failed)
			return;
		if (length == 17 && *text == 'h' && strspn(text + 1, DEMANGLE_HEXADECIMAL) == 16 &&
		    demangle_eat('E')) {
			demangle_require(demangle_sees("."));
			return;
		}
		demangler.at = text;
		demangle_print(separator);
		rust_legacy_part(end);
	}
}

/* One more than some digits of base 62, or 0 for none. A crate's hash may wrap: it is unused. */
static uint64_t rust_number(void)
{
	uint64_t value = 0;

	if (demangle_eat('_'))
		return 0;
	for (unsigned digit; (digit = demangle_digit()) < 62; demangler.at++)
		value = value * 62 + digit;
	demangle_expect('_');
	return value + 1;
}

static uint64_t rust_optional_number(char tag)
{
	return demangle_eat(tag) ? rust_number() + 1 : 0;
}

/* Prints an identifier after a prefix, unless it is empty. One in Punycode is refused. */
static void rust_identifier(const char *prefix)
{
	demangle_require(demangle_sees_digit());
	unsigned length = demangle_eat('0') ? 0 : demangle_decimal();
	demangle_eat('_');
	const char *text = demangle_take(length);
	demangle_print(length ? prefix : "");
	demangle_write(text, length);
}

/* The index counts back from the latest that was bound; 0 is an erased one. */
static void rust_print_lifetime(uint64_t index)
{
	uint64_t order = rust_state.lifetimes - index;

	demangle_require(index <= rust_state.lifetimes);
	demangle_put('\'');
	demangle_put((char)(index ? 'a' + order : '_'));
}

static void rust_optional_lifetime(const char *before, const char *after)
{
	uint64_t index = demangle_eat('L') ? rust_number() : 0;

	if (index) {
		demangle_print(before);
		rust_print_lifetime(index);
		demangle_print(after);
	}
}

static void rust_binder(void)
{
	uint64_t count = rust_optional_number('G');

	demangle_require(count <= 26 - rust_state.lifetimes);
	for (const char *before = "for<"; count && !demangler.failed; before = ", ") {
		demangle_print(before);
		rust_state.lifetimes++;
		rust_print_lifetime(1);
		demangle_print(--count ? "" : "> ");
	}
}

/* Reads a path that is not shown. */
static void rust_skip_path(void)
{
	bool muted = demangler.muted;

	demangler.muted = true;
	rust_item(RUST_IN_TYPE);
	demangler.muted = muted;
}

/* In a pattern, $t reads a type, $p a path, $c a constant, $l a lifetime if there is one, and $i
 * the place of an impl. */
static void rust_print(const char *pattern)
{
	for (; *pattern; pattern++) {
		if (*pattern != '$') {
			demangle_put(*pattern);
		} else if (*++pattern == 'l') {
			rust_optional_lifetime("", " ");
		} else if (*pattern == 'i') {
			rust_optional_number('s');
			rust_skip_path();
		} else {
			rust_item(*pattern == 't'   ? RUST_TYPE
			          : *pattern == 'p' ? RUST_IN_TYPE
			                            : RUST_CONSTANT);
		}
	}
}

/* Types or generic arguments, up to an E. Returns how many. */
static unsigned rust_list(const char *opening)
{
	unsigned count = 0;

	demangle_print(opening);
	while (demangle_more()) {
		demangle_print(count++ ? ", " : "");
		if (demangle_eat('L'))
			rust_print_lifetime(rust_number());
		else
			rust_item(demangle_eat('K') ? RUST_CONSTANT : RUST_TYPE);
	}
	return count;
}

/* What follows an N. A capital letter marks something that the compiler made. */
static void rust_nested_path(enum rust_place place)
{
	unsigned digit = demangle_digit();
	char space = *demangle_take(1);

	demangle_require(digit >= 10 && digit < 62);
	rust_item(place);
	uint64_t number = rust_optional_number('s');
	if (digit < 36) {
		rust_identifier("::");
		return;
	}
	demangle_print("::{");
	if (space == 'C' || space == 'S')
		demangle_print(space == 'C' ? "closure" : "shim");
	else
		demangle_put(space);
	rust_identifier(":");
	demangle_put('#');
	demangle_print_number(number);
	demangle_put('}');
}

/* Returns whether it left generic arguments open. */
static bool rust_path(enum rust_place place)
{
	const char *pattern = demangle_look_up(rust_paths);
	enum rust_place inner = place == RUST_IN_VALUE ? RUST_IN_VALUE : RUST_IN_TYPE;

	if (pattern) {
		rust_print(pattern);
	} else if (demangle_eat('N')) {
		rust_nested_path(inner);
	} else if (demangle_eat('I')) {
		rust_item(inner);
		rust_list(place == RUST_IN_VALUE ? "::<" : "<");
		if (place == RUST_IN_TRAIT)
			return true;
		demangle_put('>');
	} else {
		demangle_expect('C');
		rust_optional_number('s');
		rust_identifier("");
	}
	return false;
}

static void rust_function_type(void)
{
	if (demangle_eat('U'))
		demangle_print("unsafe ");
	if (demangle_eat('K')) {
		size_t at = demangler.used;

		demangle_print("extern \"");
		if (demangle_eat('C'))
			demangle_put('C');
		else
			rust_identifier("");
		for (; at < demangler.used; at++)
			if (demangler.out[at] == '_')
				demangler.out[at] = '-';
		demangle_print("\" ");
	}
	rust_list("fn(");
	rust_print(demangle_eat('u') ? ")" : ") -> $t");
}

/* The traits of a dyn type, each with its associated types. */
static void rust_traits(void)
{
	for (const char *separator = ""; demangle_more(); separator = " + ") {
		demangle_print(separator);
		bool is_open = rust_item(RUST_IN_TRAIT);
		for (; demangle_eat('p'); is_open = true) {
			rust_identifier(is_open ? ", " : "<");
			rust_print(" = $t");
		}
		demangle_print(is_open ? ">" : "");
	}
}

static void rust_type(void)
{
	const char *pattern = demangle_look_up(rust_types);
	unsigned lifetimes = rust_state.lifetimes;

	if (pattern) {
		rust_print(pattern);
	} else if (demangle_eat('T')) {
		demangle_print(rust_list("(") == 1 ? ",)" : ")");
	} else if (demangle_eat('F')) {
		rust_binder();
		rust_function_type();
		rust_state.lifetimes = lifetimes;
	} else if (demangle_eat('D')) {
		demangle_print("dyn ");
		rust_binder();
		rust_traits();
		rust_state.lifetimes = lifetimes;
		rust_optional_lifetime(" + ", "");
	} else {
		rust_path(RUST_IN_TYPE);
	}
}

/* An integer of up to 64 bits, a bool or a visible ASCII char. */
static void rust_constant(void)
{
	char code = *demangler.at;

	if (demangle_eat('p')) {
		demangle_put('_');
		return;
	}
	demangle_require(demangle_sees("abchijlmnostxy"));
	const char *type = demangle_look_up(rust_types);
	if (demangle_eat('n'))
		demangle_put('-');
	uint64_t value = rust_hexadecimal('_');
	if (code == 'b') {
		demangle_require(value <= 1);
		demangle_print(value ? "true" : "false");
	} else if (code == 'c') {
		demangle_require(value > ' ' && value < '~');
		demangle_put('\'');
		demangle_put((char)value);
		demangle_put('\'');
	} else {
		demangle_print_number(value);
	}
	demangle_print(": ");
	demangle_print(type ? type : "");
}

/* A path, a type or a constant, or a reference back to one. Every cycle of calls passes through
 * here. Returns whether it left generic arguments open. */
static bool rust_item(enum rust_place place)
{
	const char *here = demangler.at;
	bool is_open = false;

	if (!demangle_enter())
		return false;
	if (demangle_eat('B')) {
		uint64_t offset = rust_number();
		const char *next = demangler.at;

		demangle_require(offset < (uint64_t)(here - rust_state.start));
		if (!demangler.failed && !demangler.muted) {
			demangler.at = rust_state.start + offset;
			is_open = rust_item(place);
			demangler.at = demangler.failed ? "" : next;
		}
	} else if (place == RUST_CONSTANT) {
		rust_constant();
	} else if (place == RUST_TYPE) {
		rust_type();
	} else {
		is_open = rust_path(place);
	}
	demangler.depth--;
	return is_open;
}

/* What follows _R: a path, maybe the crate that instantiated it, and maybe a suffix. */
static void rust_symbol(void)
{
	rust_state = (struct rust_state){ demangler.at, 0 };
	rust_item(RUST_IN_VALUE);
	if (!demangle_sees("."))
		rust_skip_path();
	demangle_require(demangle_sees("."));
}

/* Writes the name of a C++ or Rust symbol, without parameters or hashes. False if it is neither,
 * is beyond this code or its limits, or does not fit; `out` then holds nothing of use. */
static bool demangle(const char *name, char *out, size_t size)
{
	/* A legacy Rust name is also a C++ name, and C++ has two ways to write dependent scopes. */
	enum { RUST, CXX, OLD_CXX };

	for (int reading = RUST; reading <= OLD_CXX; reading++) {
		demangler = (struct demangler){ .at = name, .out = out, .size = size };
		if (reading != RUST && demangle_eat_word("_Z"))
			cxx_symbol(reading == OLD_CXX);
		else if (reading == RUST && demangle_eat_word("_R"))
			rust_symbol();
		else if (reading == RUST && demangle_eat_word("_ZN"))
			rust_legacy_symbol();
		if (!demangler.failed && demangler.used) {
			out[demangler.used] = '\0';
			return true;
		}
	}
	return false;
}

/* ==== 25. ELF ============================================================
 * Segments, sections and notes of a file in memory, of either word size and byte order. */

enum { ELF_I386 = 3, ELF_ARM = 40, ELF_X86_64 = 62, ELF_ARM64 = 183, ELF_RISCV = 243 };
enum { ELF_LOAD = 1, ELF_NOTES = 4, ELF_EH_FRAME = 0x6474e550, ELF_EXIDX = 0x70000001 };
enum { ELF_RELA = 4, ELF_NOBITS = 8 };
enum { ELF_SEGMENT_RUNS = 1, ELF_SECTION_RUNS = 4, ELF_COMPRESSED = 0x800 };

/* A segment or a section. */
struct elf_part {
	struct pmu__cursor bytes;
	uint64_t address, offset, size;
	uint32_t type, flags, name, link;
};

struct elf {
	struct pmu__cursor file, segments, sections, names;
	uint64_t entry;
	uint16_t machine;
	bool wide;
	unsigned word;
};

/* Reads 1, 2, 4 or 8 bytes. */
static uint64_t elf_number(struct pmu__cursor *from, unsigned size)
{
	return size == 1   ? pmu__u8(from)
	       : size == 2 ? pmu__u16(from)
	       : size == 4 ? pmu__u32(from)
	                   : pmu__u64(from);
}

static uint64_t elf_peek(const struct pmu__cursor *from, uint64_t offset, unsigned size)
{
	struct pmu__cursor at = *from;

	pmu__take(&at, offset);
	return elf_number(&at, size);
}

/* As pmu__slice, but with no cursor to copy at each call. */
static void elf_slice(struct pmu__cursor *to, const struct pmu__cursor *from, uint64_t offset,
                      uint64_t size)
{
	*to = pmu__slice(*from, offset, size);
}

/* Extends the sign of the low `bits` bits. */
static int32_t elf_signed(uint32_t value, unsigned bits)
{
	return (int32_t)(value << (32 - bits)) >> (32 - bits);
}

static bool elf_segment_at(const struct elf *elf, size_t index, struct elf_part *segment)
{
	size_t word = elf->word, size = 8 + 6 * word;
	struct pmu__cursor header;

	elf_slice(&header, &elf->segments, index * size, size);
	segment->type = (uint32_t)elf_peek(&header, 0, 4);
	segment->flags = (uint32_t)elf_peek(&header, elf->wide ? 4 : 24, 4);
	segment->offset = elf_peek(&header, word, elf->word);
	segment->address = elf_peek(&header, 2 * word, elf->word);
	segment->size = elf_peek(&header, 4 * word, elf->word);
	elf_slice(&segment->bytes, &elf->file, segment->offset, segment->size);
	return !header.failed;
}

static bool elf_section_at(const struct elf *elf, size_t index, struct elf_part *section)
{
	uint64_t size = 16 + 6 * elf->word;
	struct pmu__cursor header;

	elf_slice(&header, &elf->sections, index * size, size);
	section->name = pmu__u32(&header);
	section->type = pmu__u32(&header);
	section->flags = (uint32_t)elf_number(&header, elf->word);
	section->address = elf_number(&header, elf->word);
	section->offset = elf_number(&header, elf->word);
	section->size = elf_number(&header, elf->word);
	section->link = pmu__u32(&header);
	bool absent = section->type == ELF_NOBITS || section->flags & ELF_COMPRESSED;
	elf_slice(&section->bytes, &elf->file, section->offset, absent ? 0 : section->size);
	return !header.failed;
}

static bool elf_open(struct elf *elf, const void *data, size_t size)
{
	enum { MOST_SEGMENTS = 256 }; /* they are searched for each new address */
	const uint8_t *identity = data;
	struct elf_part part;

	memset(elf, 0, sizeof *elf);
	if (size < 52 || memcmp(data, "\177ELF", 4) || identity[4] - 1U > 1 || identity[5] - 1U > 1)
		return false;
	bool swap = (identity[5] == 2) != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	struct pmu__cursor *file = &elf->file;
	unsigned word = identity[4] * 4U;

	*file = pmu__cursor_of(data, size, swap);
	elf->word = word;
	elf->wide = word == 8;
	elf->machine = (uint16_t)elf_peek(file, 18, 2);
	elf->entry = elf_peek(file, 24, word);
	uint64_t segments = elf_peek(file, 32 + 3 * word, 2);
	elf_slice(&elf->segments, file, elf_peek(file, 24 + word, word),
	          MIN(segments, MOST_SEGMENTS) * (8 + 6 * word));
	elf_slice(&elf->sections, file, elf_peek(file, 24 + 2 * word, word),
	          elf_peek(file, 36 + 3 * word, 2) * (16 + 6 * word));
	elf_section_at(elf, (size_t)elf_peek(file, 38 + 3 * word, 2), &part);
	elf->names = part.bytes;
	return true;
}

/* Leaves an empty section if there is none. */
static bool elf_section_named(const struct elf *elf, const char *name, struct elf_part *section)
{
	size_t size = strlen(name) + 1;
	struct pmu__cursor own;

	for (size_t i = 0; elf_section_at(elf, i, section); i++) {
		elf_slice(&own, &elf->names, section->name, size);
		if (own.at && !memcmp(own.at, name, size))
			return true;
	}
	return false;
}

static struct pmu__cursor elf_section(const struct elf *elf, const char *name)
{
	struct elf_part section;

	elf_section_named(elf, name, &section);
	return section.bytes;
}

/* Leaves an empty segment if there is none. */
static bool elf_segment_of_type(const struct elf *elf, uint32_t type, struct elf_part *segment)
{
	for (size_t i = 0; elf_segment_at(elf, i, segment); i++)
		if (segment->type == type)
			return true;
	return false;
}

/* The loaded segment that holds an address, or an empty one. */
static void elf_segment_around(const struct elf *elf, uint64_t address, struct elf_part *segment)
{
	for (size_t i = 0; elf_segment_at(elf, i, segment); i++)
		if (segment->type == ELF_LOAD && address - segment->address < segment->size)
			return;
}

/* What is loaded from an address to the end of its segment. */
static void elf_loaded(const struct elf *elf, uint64_t address, struct pmu__cursor *bytes)
{
	struct elf_part segment;

	elf_segment_around(elf, address, &segment);
	pmu__take(&segment.bytes, address - segment.address);
	*bytes = segment.bytes;
}

/* lld puts several segments in one page of the file, so only the exact offset tells them apart. */
static bool elf_address(const struct elf *elf, uint64_t offset, uint64_t *address)
{
	struct elf_part segment;

	for (size_t i = 0; elf_segment_at(elf, i, &segment); i++) {
		if (segment.type == ELF_LOAD && segment.flags & ELF_SEGMENT_RUNS &&
		    offset - segment.offset < segment.size) {
			*address = offset - segment.offset + segment.address;
			return true;
		}
	}
	return false;
}

static struct pmu__cursor elf_note_build_id(struct pmu__cursor notes)
{
	enum { BUILD_ID = 3, MOST_NOTES = 256 };

	for (int i = 0; i < MOST_NOTES && !notes.failed; i++) {
		uint64_t name_size = pmu__u32(&notes), size = pmu__u32(&notes);
		uint32_t type = pmu__u32(&notes);
		const uint8_t *name = pmu__take(&notes, (name_size + 3) / 4 * 4);

		if (name && type == BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4))
			return pmu__part(&notes, size);
		pmu__take(&notes, (size + 3) / 4 * 4);
	}
	return pmu__cursor_of(NULL, 0, false);
}

static struct pmu__cursor elf_build_id(const struct elf *elf)
{
	struct elf_part part;

	elf_section_named(elf, ".note.gnu.build-id", &part);
	for (size_t i = 0;; i++) {
		struct pmu__cursor id = elf_note_build_id(part.bytes);

		if (pmu__left(&id) || !elf_segment_at(elf, i, &part))
			return id;
		if (part.type != ELF_NOTES)
			part.bytes.end = part.bytes.at;
	}
}

/* ==== 26. Symbols ========================================================
 * The function around an address, from a binary's symbol tables and the stubs of its PLT. */

/* Addresses, and the number or offset of what describes them. */
struct elf_span {
	uint64_t start;
	uint32_t size, item;
};

typedef VECTOR(struct elf_span) elf_spans;

struct symbol_table {
	struct pmu__cursor entries, names;
	const struct elf *elf;
};

/* .eh_frame or .debug_frame. */
struct cfi_table {
	struct elf_part section, search; /* the second is .eh_frame_hdr's sorted array */
	elf_spans index;                 /* stands in for that array */
	unsigned word;
	bool debug;
};

/* The owner sets `elf` and `debug`. The rest starts as zeros and is read on first use; from
 * then on the binary must not move. */
struct binary {
	struct elf elf, debug;
	struct symbol_table named, dynamic;
	elf_spans symbols, slots; /* slots of the GOT */
	struct elf_part stubs[4];
	uint64_t got;
	struct cfi_table cfi[2];
	uint32_t serial; /* stands for it in the cache of unwind rules */
};

struct function {
	uint64_t start, size;
	const char *name; /* mangled; NULL if only the unwind table knows the function */
	bool plt, thumb;
};

struct symbol {
	const char *name;
	uint64_t value, size;
	unsigned type, binding, section;
};

enum { SYMBOL_LABEL = 0, SYMBOL_FUNCTION = 2, SYMBOL_INDIRECT = 10 };
enum { SYMBOL_GLOBAL = 1, SYMBOL_WEAK = 2 };

static void elf_span_add(elf_spans *spans, uint64_t start, uint64_t size, size_t item)
{
	*PUSH(*spans) = (struct elf_span){ start, (uint32_t)MIN(size, UINT32_MAX), (uint32_t)item };
}

/* A stable radix sort. musl's qsort would hold up the recorder for most of a second on the symbols
 * of a browser. */
static void elf_spans_sort(elf_spans *spans)
{
	struct elf_span *spare = reallocate(NULL, spans->count, sizeof *spare);
	uint64_t varying = 0;

	EACH (span, *spans)
		varying |= span->start ^ spans->items->start;
	for (unsigned shift = 0; varying; shift += 8, varying >>= 8) {
		size_t places[257] = { 0 };
		struct elf_span *sorted = spare;

		EACH (span, *spans)
			places[(span->start >> shift & 255) + 1]++;
		for (int i = 0; i < 256; i++)
			places[i + 1] += places[i];
		EACH (span, *spans)
			sorted[places[span->start >> shift & 255]++] = *span;
		spare = spans->items;
		spans->items = sorted;
	}
	spans->capacity = spans->count;
	free(spare);
}

/* The innermost span around an address. */
static const struct elf_span *elf_span_around(const elf_spans *spans, uint64_t address)
{
	enum { MOST_NESTED = 16 };
	size_t low = 0;

	for (size_t high = spans->count; low < high;) {
		size_t middle = (low + high) / 2;

		if (spans->items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (int i = 0; i < MOST_NESTED && low--; i++)
		if (address - spans->items[low].start < spans->items[low].size)
			return &spans->items[low];
	return NULL;
}

static bool symbol_table_open(struct symbol_table *table, const struct elf *elf, const char *name)
{
	struct elf_part section;

	table->elf = elf;
	elf_section_named(elf, name, &section);
	table->entries = section.bytes;
	elf_section_at(elf, section.link, &section);
	table->names = section.bytes;
	/* With a NUL at the end, every offset is a string. */
	if (pmu__left(&table->names) && table->names.end[-1])
		table->names.end = table->names.at;
	return pmu__left(&table->entries) && pmu__left(&table->names);
}

static bool symbol_at(const struct symbol_table *table, size_t index, struct symbol *symbol)
{
	unsigned word = table->elf->word, kind = table->elf->wide ? 4 : 12;
	struct pmu__cursor entry;

	elf_slice(&entry, &table->entries, index * (8 + 2ULL * word), 8 + 2 * word);
	uint64_t name = elf_peek(&entry, 0, 4);
	unsigned information = (unsigned)elf_peek(&entry, kind, 1);
	symbol->name = name < pmu__left(&table->names) ? (const char *)table->names.at + name : "";
	symbol->value = elf_peek(&entry, word, word);
	symbol->size = elf_peek(&entry, 2 * word, word);
	symbol->type = information & 15;
	symbol->binding = information >> 4;
	symbol->section = (unsigned)elf_peek(&entry, kind + 2, 2);
	return !entry.failed;
}

/* Of the names for one address, perf shows the one that ranks highest here. */
static uint32_t symbol_rank(const struct symbol_table *table, size_t index)
{
	struct symbol symbol;
	uint32_t underscores = 0;

	symbol_at(table, index, &symbol);
	while (underscores < 15 && symbol.name[underscores] == '_')
		underscores++;
	return (symbol.size ? 1U << 19 : 0) | (symbol.type != SYMBOL_LABEL ? 1U << 18 : 0) |
	       (symbol.binding != SYMBOL_WEAK ? 1U << 17 : 0) |
	       (symbol.binding == SYMBOL_GLOBAL ? 1U << 16 : 0) | (15 - underscores) << 12 |
	       (uint32_t)strnlen(symbol.name, 4095);
}

/* Keeps one name for each address, and gives a size to those that have none. */
static void symbols_settle(struct binary *binary)
{
	struct elf_span *spans = binary->symbols.items;
	size_t count = binary->symbols.count, kept = 0;
	uint64_t covered = 0;

	for (size_t i = 0; i < count;) {
		struct elf_span best = spans[i];
		struct elf_part section;
		struct symbol symbol;

		while (++i < count && spans[i].start == best.start)
			if (symbol_rank(&binary->named, spans[i].item) >
			    symbol_rank(&binary->named, best.item))
				best = spans[i];
		if (!best.size) {
			if (best.start < covered)
				continue; /* a label inside a function */
			symbol_at(&binary->named, best.item, &symbol);
			elf_section_at(binary->named.elf, symbol.section, &section);
			uint64_t end = section.address + section.size;
			if (i < count && spans[i].start < end)
				end = spans[i].start;
			best.size = end > best.start ? (uint32_t)(end - best.start) : 0;
		}
		covered = MAX(covered, best.start + best.size);
		spans[kept++] = best;
	}
	binary->symbols.count = kept;
}

static void symbols_read(struct binary *binary)
{
	struct symbol_table *table = &binary->named;
	bool full = symbol_table_open(table, &binary->elf, ".symtab") ||
	            symbol_table_open(table, &binary->debug, ".symtab");
	struct elf_part section = { .flags = 0 };
	unsigned last_section = 0;
	struct symbol symbol;

	symbol_table_open(&binary->dynamic, &binary->elf, ".dynsym");
	if (!full)
		*table = binary->dynamic;
	for (size_t i = 0; symbol_at(table, i, &symbol); i++) {
		bool function = symbol.type == SYMBOL_FUNCTION || symbol.type == SYMBOL_INDIRECT;
		/* $a, $t, $x and $d mark kinds of code and data, and .L the assembler's own labels. */
		bool label =
		        symbol.type == SYMBOL_LABEL && *symbol.name != '$' && *symbol.name != '.';

		if (!(function || label) || !*symbol.name || !(full || symbol.size))
			continue;
		if (symbol.section != last_section)
			elf_section_at(table->elf, last_section = symbol.section, &section);
		if (table->elf->machine == ELF_ARM)
			symbol.value &= ~UINT64_C(1);
		if (section.flags & ELF_SECTION_RUNS &&
		    symbol.value - section.address < section.size)
			elf_span_add(&binary->symbols, symbol.value, symbol.size, i);
	}
	elf_spans_sort(&binary->symbols);
	symbols_settle(binary);
}

/* The item of a slot is a dynamic symbol. In a slot of size 2, it is an ifunc's own symbol. */
static void symbol_slots_read(struct binary *binary, const char *name)
{
	const struct elf *elf = &binary->elf;
	struct elf_part section;
	bool plt = name[strlen(name) - 1] == 't';

	elf_section_named(elf, name, &section);
	while (pmu__left(&section.bytes)) {
		uint64_t slot = elf_number(&section.bytes, elf->word);
		uint64_t index = elf_number(&section.bytes, elf->word) >> (elf->wide ? 32 : 8);
		struct pmu__cursor content, *addend = &section.bytes;

		if (section.type != ELF_RELA && plt && !index)
			elf_loaded(elf, slot, addend = &content);
		uint64_t target = section.type == ELF_RELA || addend == &content
		                          ? elf_number(addend, elf->word)
		                          : 0;
		const struct elf_span *ifunc =
		        plt && !index ? elf_span_around(&binary->symbols, target) : NULL;
		if (index)
			elf_span_add(&binary->slots, slot, 1, (size_t)index);
		else if (ifunc)
			elf_span_add(&binary->slots, slot, 2, ifunc->item);
	}
}

static void symbol_stubs_read(struct binary *binary)
{
	static const char stubs[][9] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	static const char relocations[][10] = { ".rela.plt", ".rel.plt", ".rela.dyn", ".rel.dyn" };
	struct elf_part got;

	for (size_t i = 0; i < COUNT(stubs); i++) {
		elf_section_named(&binary->elf, stubs[i], &binary->stubs[i]);
		symbol_slots_read(binary, relocations[i]);
	}
	elf_spans_sort(&binary->slots);
	if (!elf_section_named(&binary->elf, ".got.plt", &got))
		elf_section_named(&binary->elf, ".got", &got);
	binary->got = got.address;
}

/* ARM's 8 bits, rotated. */
static uint32_t elf_arm_constant(uint32_t instruction)
{
	uint32_t value = instruction & 255, rotation = instruction >> 7 & 30;

	return value >> rotation | value << (-rotation & 31);
}

/* If a stub starts here, gives its size and the slot through which it jumps. Linkers order stubs
 * and relocations as they please, so only the code says which belong together. */
static unsigned symbol_stub(const struct binary *binary, struct pmu__cursor *code, uint64_t address,
                            uint64_t *slot)
{
	const uint32_t endbr = 0xfa1e0ff3, bti = 0xd503245f;
	uint32_t first = (uint32_t)elf_peek(code, 0, 4);
	unsigned at = (first & ~(1U << 24)) == endbr || first == bti ? 4 : 0;
	uint32_t one = (uint32_t)elf_peek(code, at, 4), two = (uint32_t)elf_peek(code, at + 4, 4);

	switch (binary->elf.machine) {
	case ELF_I386:
	case ELF_X86_64:
		at += (one & 255) == 0xf2; /* bnd */
		one = (uint32_t)elf_peek(code, at, 2);
		*slot = (uint64_t)(int32_t)elf_peek(code, at + 2, 4);
		if (binary->elf.machine == ELF_X86_64)
			*slot += address + at + 6;
		else
			*slot = (uint32_t)(*slot + (one == 0xa3ff ? binary->got : 0));
		if (one != 0x25ff && one != 0xa3ff) /* jmp *slot, jmp *slot(%ebx) */
			return 0;
		return at < 4 && elf_peek(code, 7, 1) == 0x90 ? 8 : 16;
	case ELF_ARM64: /* adrp x16, page; ldr x17, [x16, offset] */
		*slot = (((address + at) >> 12) +
		         (uint64_t)elf_signed((one >> 3 & ~3U) | (one >> 29 & 3), 21)) *
		                4096 +
		        (two >> 10 & 4095) * 8;
		return (one & 0x9f00001f) == 0x90000010 ? at + 16 : 0;
	case ELF_ARM: /* add ip, pc, #a; add ip, ip, #b, once or twice; ldr pc, [ip, #c]! */
		*slot = address + 8 + elf_arm_constant(one);
		for (at = 8; at < 16 && two >> 12 == 0xe28cc; at += 4) {
			*slot += elf_arm_constant(two);
			two = (uint32_t)elf_peek(code, at, 4);
		}
		*slot = (uint32_t)(*slot + (two & 4095));
		return one >> 12 == 0xe28fc ? at : 0;
	case ELF_RISCV: /* auipc t3, high; ld t3, low(t3) */
		*slot = address + (uint64_t)(int32_t)(one & ~4095U) +
		        (uint64_t)((int32_t)two >> 20);
		return (one & 4095) == 0xe17 ? 16 : 0;
	default:
		return 0;
	}
}

static bool symbol_stub_around(const struct binary *binary, uint64_t address,
                               struct function *function)
{
	EACH_OF (section, binary->stubs) {
		for (unsigned back = 20; back <= 20; back -= 4) {
			uint64_t start = (address & ~UINT64_C(3)) - back, slot = 0;
			struct pmu__cursor code = section->bytes;
			struct symbol symbol;

			if (address - section->address >= section->size)
				break;
			pmu__take(&code, start - section->address);
			unsigned size = symbol_stub(binary, &code, start, &slot);
			const struct elf_span *span = elf_span_around(&binary->slots, slot);
			if (back >= size || !span)
				continue;
			symbol_at(span->size == 1 ? &binary->dynamic : &binary->named, span->item,
			          &symbol);
			*function = (struct function){ start, size, symbol.name, true, false };
			return *symbol.name;
		}
	}
	return false;
}

static bool symbol_around(struct binary *binary, uint64_t address, struct function *function)
{
	struct symbol symbol;

	if (!binary->named.elf) {
		symbols_read(binary);
		symbol_stubs_read(binary);
	}
	const struct elf_span *span = elf_span_around(&binary->symbols, address);
	if (!span)
		return symbol_stub_around(binary, address, function);
	symbol_at(&binary->named, span->item, &symbol);
	*function = (struct function){ span->start, span->size, symbol.name, false,
		                       symbol.value != span->start };
	return true;
}

/* ==== 27. Unwinding ======================================================
 * Interface only, for the moment. */
struct architecture {
	uint64_t registers;
};
struct code {
	struct binary *binary;
	uint64_t address;
	const char *mapping;
	bool missing;
};
typedef bool code_finder(void *context, uint64_t address, struct code *code);
enum stack_end { STACK_COMPLETE, STACK_COPY_ENDED, STACK_NO_RULE, STACK_NO_FILE, STACK_TOO_DEEP };
enum { STACK_LIMIT = 1024 };
struct stack {
	uint64_t frames[STACK_LIMIT];
	size_t count;
	enum stack_end end;
};
static bool binary_function(struct binary *binary, uint64_t address, struct function *function)
{
	return symbol_around(binary, address, function);
}
static void binary_free(struct binary *binary)
{
	free(binary->symbols.items);
	free(binary->slots.items);
}
static const struct architecture *architecture_of(const char *machine)
{
	(void)machine;
	return NULL;
}
static uint64_t architecture_registers(const struct architecture *architecture)
{
	return architecture->registers;
}
static void unwind(const struct architecture *a, uint64_t m, const struct pmu__sample *s,
                   code_finder *f, void *c, struct stack *stack)
{
	(void)a;
	(void)m;
	(void)s;
	(void)f;
	(void)c;
	stack->count = 0;
	stack->end = STACK_NO_RULE;
}

/* ==== 28. main ===========================================================
 * Chooses the subcommand. */

static const struct subcommand subcommands[] = {
	{ "stat",
	  "[OPTION...] [--] [COMMAND...]",
	  "count events",
	  { stat_options, target_options },
	  stat_main },
#ifdef HAVE_RECORD
#ifndef PMU_NO_PROFILER
	{ "record",
	  "[OPTION...] [--] [COMMAND...]",
	  "sample events into perf.data",
	  { record_options, target_options },
	  record_main },
	{ "report", "[OPTION...]", "show where the samples fell", { report_options }, report_main },
	{ "script",
	  "[OPTION...]",
	  "print each sample, as report --script does",
	  { report_options },
	  script_main },
#endif
#endif
	{ "list",
	  "[OPTION...] [PATTERN]",
	  "show the events, and what this machine permits",
	  { list_options },
	  list_main },
};

/* If a standard stream is closed, no file of pmu's may take its number. */
static void reserve_standard_streams(void)
{
	int fd;

	do
		fd = open("/", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

int main(int count, char **words)
{
	const char *link = count ? base_name(*words++) : "";
	const char *name = *words ? *words : "";

	reserve_standard_streams();
	EACH_OF (subcommand, subcommands)
		if (equal(link, brief("pmu-%s", subcommand->name)))
			return subcommand->run(options_parse(subcommand, words));
	EACH_OF (subcommand, subcommands) {
		if (equal(name, subcommand->name))
			return subcommand->run(options_parse(subcommand, words + 1));
		if (equal(name, "help") && words[1] && equal(words[1], subcommand->name))
			print_help(subcommand);
	}
	if (equal(name, "--version") || equal(name, "version") || equal(name, "-v")) {
		print("pmu " PMU_VERSION "\n");
		return finish(0, false);
	}
#ifdef PMU_NO_PROFILER
	refuse_if(pmu__word_index("record report script", name) >= 0,
	          "this build has only stat and list");
#endif
	if (*name && !equal(name, "--help") && !equal(name, "-h") && !equal(name, "help"))
		fail("'%s' is not a subcommand; see `pmu --help`", name);
	output.fd = *name ? STDOUT_FILENO : STDERR_FILENO;
	print("usage: pmu SUBCOMMAND [OPTION...]\n\n");
	EACH_OF (subcommand, subcommands)
		print("  %-8s%s\n", subcommand->name, subcommand->summary);
	print("\n`pmu SUBCOMMAND --help` lists the options, and `pmu --version` the version.\n");
	return finish(*name ? 0 : EXIT_PMU, false);
}
