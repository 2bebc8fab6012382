# shellcheck shell=sh
# tags: full no-sanitize
# Each subcommand ends cleanly when memory, descriptors or the disk run out, when calls are
# interrupted or cut short, and when its pipe closes: no child is left, and no earlier file is lost.

need_events || exit 0
expect "the supervisor builds" compile supervise "$TESTS/faults/supervise.c" || exit 0
expect "pmu builds with faults" compile faulty "$ROOT/pmu.c" "$TESTS/faults/inject.c" -O0 \
	-U_FORTIFY_SOURCE "-Wl$(printf ',--wrap=%s' calloc realloc mmap64 read write ppoll clock_gettime)" || exit 0
expect_status "the supervisor sees a child that is left" 99 ./supervise sh -c 'true & exec true'

STAT='stat -e page-faults:u,task-clock -r 2 --json -o out -- touch-pages 300'
RECORD='record -q -e page-faults:u -c 20 -g -o out -- touch-pages 300'
REPORT='report -i given.data --children -o out'
LIST='list'
pmu record -q -e page-faults:u -c 20 -g -o given.data -- touch-pages 300
pmu report -i given.data --children >report.wanted
pmu list >list.wanted 2>/dev/null

# WORDS [SUPERVISION]: leaves the status in $status, and the streams in `printed` and `said`.
attempt() {
	rm -f injected out.old
	echo earlier >out
	# shellcheck disable=SC2086 # lists of words
	./supervise ${2-} ./faulty $1 >printed 2>said
	status=$?
}

# WORDS: the result is that of an undisturbed run.
is_right() {
	case $1 in
	stat*) grep -Eq '"counter-value" : "[34][0-9][0-9]\..*page-faults' out && grep -q '"[0-9.]*".*task-clock' out ;;
	record*) pmu report -i out --strict --folded | grep -q 'main;touch [23][0-9]0$' ;;
	report*) cmp -s out report.wanted ;;
	list*) cmp -s printed list.wanted ;;
	esac
}

# REGEX: pmu failed with that message, and left no temporary file.
failed_with() {
	set -- "$1" .pmu-*
	[ "$status" = 125 ] && grep -Eq "^pmu: .*($1)" said && [ ! -e "$2" ]
}

earlier_is_kept() { grep -qsx earlier out out.old; }

complain() {
	echo "$1: status $status; out begins '$(head -c 60 out | tr -cd ' -~')'"
	cat said
	return 1
}

# KIND REGEX WORDS: fails the first call, then the second, until the run needs no more.
each_in_turn() {
	turn=0
	while turn=$((turn + 1)) && export FAULT="$1=$turn" && attempt "$3" && [ -e injected ]; do
		failed_with "$2" || complain "$FAULT" || return
		# Text is written in place, so a full disk finds the earlier text already gone.
		[ "$1" = disk ] && [ "$3" != "$RECORD" ] && continue
		earlier_is_kept || complain "$FAULT" || return
	done
	[ $turn -gt 1 ] && [ "$status" = 0 ] && is_right "$3" && return
	complain "after $turn turns"
}

# WORDS: under each limit, the result is right, or the shortage is named.
with_few_descriptors() {
	limit=3 shortage='[Tt]oo many open files|descriptors|ulimit -n'
	until limit=$((limit + 1)) && attempt "$1" descriptors=$limit && [ "$status" = 0 ] && is_right "$1"; do
		if [ "$status" = 0 ]; then
			grep -Eaq "$shortage" said printed out
		else
			failed_with "$shortage" && earlier_is_kept
		fi && [ $limit -lt 4096 ] || complain "$limit descriptors" || return
	done
}

# FAULT WORDS
unharmed_by() {
	export FAULT="$1"
	attempt "$2"
	[ "$status" = 0 ] && [ -e injected ] && is_right "$2" && return
	complain "$1"
}

# FAULT
stream_unharmed_by() {
	export FAULT="$1"
	./faulty record -q -e page-faults:u -c 20 -g -o - -- touch-pages 300 |
		./faulty report -i - --strict --folded
}

for words in "$STAT" "$RECORD" "$REPORT" "$LIST"; do
	name=${words%% *}
	expect "$name: each allocation fails in turn" each_in_turn memory 'out of memory' "$words"
	expect "$name: each write finds the disk full" each_in_turn disk 'No space left' "$words"
	expect "$name: descriptors run out" with_few_descriptors "$words"
	for fault in interrupt=2 interrupt=3 short=1 short=13; do
		expect "$name: $fault changes nothing" unharmed_by $fault "$words"
	done
done
for fault in interrupt=2 short=13; do
	expect_match "a stream passes $fault" 'main;touch [23][0-9]0$' stream_unharmed_by $fault
done

# The target works on between the reading of its counts and the end of a file.
if need jq; then
	mkdir ring
	FAULT=late=3 ./faulty record -q --switch-output=0.02s -o ring/r -e page-faults:u -c 100 -- touch-pages 500 1000
	each() { for file in ring/*; do pmu report "$@" -i "$file" || return; done; }
	expect "a recorder that is held up at each seam leaves whole files" each --strict
	surplus() { each --json | jq -s 'map(.events[0] | .samples * 100 - .counted) | max'; }
	expect_between "none with more sampled than counted, but for a period on each CPU" -100 $((100 * $(nproc))) surplus
	counted() { each --json | jq -s 'map(.events[0].counted) | add'; }
	expect_between "whose counts add up" 500000 500300 counted
	rm ring/*
	FAULT=late=3 ./faulty record -q --switch-output=0.02s -o ring/r -e page-faults:u -F 1000 -- \
		sh -c 'for _ in 1 2 3 4; do touch-pages 500 100; sleep 0.12; done' 2>/dev/null
	expect_between "also in frequency mode, whose samples may stand for too much" 200000 201000 counted
fi

# WORD...: prints pmu's status, and what the command had written by the time pmu ended.
outlasted() {
	rm -f ending
	./supervise "$@" -o - -- sh -c 'touch-pages 500 40; sleep 0.2; echo finished >ending'
	echo "status $?, $(cat ending)" >&2
}
expect_match "stat: after a closed pipe, the command runs to its end" '^status 125, finished$' \
	outlasted closed-pipe pmu stat -e page-faults:u -I 10
cp "$ERR" said
expect "and the cause is named" grep -q 'Broken pipe' said
expect_error "record: a pipe that is closed from the start is an error" 125 'Broken pipe' \
	./supervise closed-pipe pmu record -e page-faults:u -o - -- sleep 0.2
closed_later() { outlasted pmu record -e page-faults:u -c 1 | head -c 4000 >/dev/null; }
expect_match "record: after one that closes later, the command runs to its end" '^status 125, finished$' closed_later
for words in 'report -i given.data' 'script -i given.data' list; do
	# shellcheck disable=SC2086 # a list of words
	expect_status "$words: a closed pipe ends it as any filter" 141 ./supervise closed-pipe pmu $words
	expect_error "$words: or with a message, if SIGPIPE is ignored" 125 'Broken pipe' \
		sh -c "trap '' PIPE; ./supervise closed-pipe pmu $words"
done
