# shellcheck shell=sh
# stat --compare and --baseline.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

F=page-faults:u
need_events || exit 0

# ---- Two commands

# A few dozen faults come with starting, so 3,000 pages are a little under 50% more than 2,000.
expect_match "a change comes with its interval" "^$F +2,0[0-9]{2} ± [0-9.]+% +3,0[0-9]{2} ± [0-9.]+% +"'\+4[6-9]\.[0-9]% \(\+4[0-9.]+\.\.\+[45][0-9.]+\)$' \
	pmu stat -e $F -r 5 --compare -- touch-pages 2000 ::: touch-pages 3000
expect_match "equal counts are no change" '^dummy:u +0 +0 +no change$' \
	pmu stat -e dummy:u --compare -- true ::: true
expect_output "JSON numbers the commands, each run 10 times" "1 10
2 10 true
3 10 true" stat_values 'command runs significant' -e $F --compare -- \
	touch-pages 1000 ::: touch-pages 500 ::: touch-pages 2000
expect_match "each is compared with the first" '^9[0-9]\.' values change counts
expect_output "and named" "touch-pages 1000
touch-pages 500
touch-pages 2000" values command-line counts
expect_match "CSV ends with the change, its interval, the median, the verdict and the command" \
	'^2,.*(,-4[0-9]\.[0-9]{3}){3},[56][0-9]{2}\.[0-9]+,pass,touch-pages 500$' \
	pmu stat -x, -e $F --max-regression 5 --compare -- touch-pages 1000 ::: touch-pages 500
expect_output "the commands take turns" "$(printf '%s\n' a b b a a b b a)" \
	pmu stat -e dummy:u --warmup 1 -r 3 --compare -- echo a ::: echo b
expect_error "growth beyond the limit gives 124" 124 "^pmu: $F grew by more than 10.00%" \
	pmu stat -e $F --max-regression 10 --compare -- touch-pages 1000 ::: touch-pages 1200
expect "growth within it passes" \
	pmu stat -e $F --max-regression 30% --compare -- touch-pages 1000 ::: touch-pages 1200
expect "and so does a fall" \
	pmu stat -e $F --max-regression 0 --compare -- touch-pages 1200 ::: touch-pages 1000
expect_error "one command is not a comparison" 125 ':::' pmu stat --compare -- true
expect_error "nor is an empty one" 125 ':::' pmu stat --compare -- true :::
expect_output "without --compare, the command gets its :::" "a ::: echo b" pmu stat -e $F -- echo a ::: echo b
cp "$ERR" said
expect_output "and one note names the flag" 1 grep -c '^pmu: .*--compare' said

# Widths are in characters, so the two bytes of ± become one. A plain user's marks are left out.
table() {
	pmu stat -o table --max-regression page-faults=90 -r 5 --compare -- "$@" && sed 's/±/+/g; s/ ([a-z-]*)$//' table
}
expect_match "the default comparison starts with the time, in one unit" '^time elapsed +[0-9.]+ ms .* [0-9.]+ ms ' \
	table touch-pages 800 ::: touch-pages 990
cp "$OUT" shown
expect_between "it has at most 16 lines" 9 16 grep -c . shown
expect_between "which fit 80 columns" 60 80 awk '{ most = length > most ? length : most } END { print most }' shown
expect_output "and line up with the heading" "" awk '
	NR == 1 { at = index($0, "change") } NR > 1 && !/^(user|sys) / && substr($0, at - 1, 2) !~ /^ [-+nu]/' shown
expect_match "a long command is named above the table" '^\(2\) true .*\\x1b\[2J' \
	table true ::: true "$(printf 'a long and hostile\033[2J')"

if need script; then
	on_terminal() { TERM=xterm script -qec "$*" /dev/null; }
	expect_match "a terminal shows progress" 'run 3 of 4' \
		on_terminal pmu stat -e dummy:u -r 2 --compare -- true ::: true
fi
expect_no_match "a file does not" 'run [0-9]' pmu stat -e dummy:u -r 2 --compare -- true ::: true

# ---- The spread

# 'KEY...' ARGUMENT...: three runs, of 2,000, 1,000 and 3,000 pages and some 200 faults to start
uneven() {
	echo 2000 1000 3000 >sizes
	stat_values "$@" -r 3 -- sh -c 'read -r size rest <sizes; echo "$rest" >sizes; exec touch-pages "$size"'
}
expect_near "the deviation is that of a sample" 1000 2% uneven stddev -e $F
expect_between "the least run" 1000 1400 values min counts
expect_between "the median" 2000 2400 values median counts
expect_between "the greatest" 3000 3400 values max counts
expect_between "the spread is the mean's standard error, 577 of the mean" 24 29 values variance counts

# ---- The interval, against a table of Student's t

# RUNS STDDEV: the upper end of the fall from a mean of 100 to `dummy`, which is always 0.
upper_end() {
	echo "{\"event\": \"dummy:u\", \"count\": 100, \"runs\": $1, \"stddev\": $2}" >made
	stat_values change-high -e dummy:u -r 2 --baseline made -- true
}
expect_near "1 degree of freedom: 12.706" -87.294 0.1 upper_end 2 1.41421
expect_near "3 degrees: 3.182" -68.18 0.05 upper_end 4 20
expect_near "24 degrees: 2.064" -79.36 0.05 upper_end 25 50
expect_near "an interval may hold 0" 27.3 0.2 upper_end 4 80
expect_output "and the change is then not significant" false values significant counts

# Two events share the 5%. With 2 degrees of freedom t is then 6.205, and not 4.303.
printf '{"event": "%s", "count": 1000, "runs": 9, "stddev": 0}\n' $F minor-faults:u >steady
half_width() { uneven 'change-high change' -e $F,minor-faults:u --baseline steady | awk 'NR == 1 { print $1 - $2 }'; }
expect_near "each of two intervals is wider than one alone" 358 3% half_width

# Growth of about 100% from a mean of 1,000, whose own interval is 64% wide on either side.
echo "{\"event\": \"$F\", \"count\": 1000, \"runs\": 4, \"stddev\": 400}" >noisy
expect "growth within the noise passes" \
	pmu stat -e $F --baseline noisy --max-regression 60 -- touch-pages 2000
expect_status "growth beyond it does not" 124 \
	pmu stat -e $F --baseline noisy --max-regression 20 -- touch-pages 2000

# ---- Verdicts

# OPTION... -- COMMAND...: prints the runs and each verdict, and the status.
verdicts() {
	pmu stat -j -o counts "$@" >/dev/null
	status=$?
	echo "$(grep verdict counts | values 'event runs verdict' - | xargs) $status"
}

# SIZE...: `sh sized` then touches that many pages in each run, over and over.
sizes() { echo "$*" >sizes; }
echo 'read -r size rest <sizes; echo "$rest $size" >sizes; exec touch-pages "$size"' >sized
echo 'read -r size rest <level; echo "$rest $size" >level; exec touch-pages "$size"' >constant
echo 1000 >level
GATE="-e $F --compare --max-regression"

# shellcheck disable=SC2086 # lists of options
{
	expect_output "growth of 19% passes a limit of 25% at the first look" "$F 10 pass 0" \
		verdicts $GATE 25 --max-time 100 --strict -- touch-pages 1000 ::: touch-pages 1200
	expect_output "and fails one of 15%" "$F 10 fail 124" \
		verdicts $GATE 15 --max-time 100 -- touch-pages 1000 ::: touch-pages 1200
	sizes 600 1400
	expect_output "noise around the limit is inconclusive" "$F 10 inconclusive 0" \
		verdicts $GATE 5 --max-time 0 -- sh constant ::: sh sized
	expect_error "which is a warning, and 124 under --strict" 124 "^pmu: warning: $F: inconclusive" \
		pmu stat $GATE 5 -r 4 --strict -- sh constant ::: sh sized
	# These runs are 100 pages from their mean. After 10 of them the interval reaches 220 pages, and
	# after 20 it reaches 131; the limit is some 160.
	sizes 900 1100
	expect_output "with time left, it runs until it knows" "$F 20 pass 0" \
		verdicts $GATE 15 --max-time 100 -- sh constant ::: sh sized
	expect_output "one run proves nothing" "$F 1 inconclusive 0" verdicts $GATE 50 -r 1 -- true ::: true

	# The plain mean is 1,800 pages, and the trimmed one 1,000.
	sizes 1000 1000 5000 1000 1000
	expect_output "two slow runs of ten neither fail a gate nor pass it" "$F 10 inconclusive 0" \
		verdicts $GATE 5 -r 10 -- sh constant ::: sh sized
	expect_between "and the change is then that of the plain mean" 68 80 values change counts
	expect_output "they pass a limit that the plain mean is under" "$F 10 pass 0" \
		verdicts $GATE 90 -r 10 -- sh constant ::: sh sized
	expect_near "and then do not move the change" 0 1 values change counts
	expect_between "though they are in the mean" 1800 2000 eval 'values count counts | tail -n 1'
	sizes 1000
	pmu stat -j -r 5 -e $F -o even -- sh sized
	sizes 1000 1000 20000 1000 1000
	expect_output "against a baseline too, one bad run in five does not pass" "$F 10 inconclusive 124" \
		verdicts -e $F --baseline even --max-regression 5 -r 10 --strict -- sh sized

	# Both commands take the next size, so each pair differs by 100 while the sizes drift by 1,500.
	sizes 500 600 1100 1000 1500 1600 2100 2000
	expect_output "a drift that both commands share cancels" "$F 4 fail 124" \
		verdicts $GATE 5 -r 4 -- sh sized ::: sh sized

	# By hand: the differences are 0 to 900 pages. Those kept are 200 to 700, with a mean of 450; the
	# winsorized squares add up to 425,000, so the error is sqrt(425000 / 30) = 119.0; t is 2.571.
	sizes 1000 1900 1100 1800 1200 1700 1300 1600 1400 1500
	in_pages() { values "$1 baseline" counts | awk 'NF == 2 { print $1 * $2 / 100 }'; }
	run stat_values change -e $F -r 10 --compare -- sh constant ::: sh sized
	expect_near "the change is the trimmed mean of the differences" 450 5 in_pages change
	expect_near "with Yuen's interval" 756 8 in_pages change-high
	expect_near "on both sides" 144 8 in_pages change-low
}

gated() { verdicts -r 2 --compare "$@" -- true ::: true >/dev/null; grep verdict counts | values event - | sed 's/:u$//' | xargs; }
expect_match "a bare limit leaves out switches, migrations, user and system time" \
	'^task-clock page-faults (cycles .* )?duration_time peak_rss$' gated --max-regression 5
expect_output "but they can be named" system_time gated --max-regression system_time=5
expect_output "a named limit overrides a bare one, in any order" "$F 3 fail minor-faults:u 3 pass 124" \
	verdicts -e $F,minor-faults:u -r 3 --max-regression ' Minor_Faults:u = 90 %' --max-regression 5 \
	--compare -- touch-pages 1000 ::: touch-pages 1500
have_events hardware || expect_error "a limit on a default event that is not counted cannot pass" 124 \
	'cycles cannot be compared' pmu stat -r 2 --max-regression cycles=5 --max-regression page-faults=500 --compare -- true ::: true

# ---- Baselines

E=task-clock,$F
expect "a baseline is saved" pmu stat -j -r 4 -e $E -o saved -- touch-pages 2000
wanted=$(values counter-value saved | tail -n 1)

# FILE
loaded() { stat_values 'baseline runs' -e $F --baseline "$1" -- true; }

expect_output "it gives the mean, and the number of runs" "$wanted 4" loaded saved
sed 's/$/\r/' saved >crlf
sed G saved >blank-lines
printf '\357\273\277' | cat - saved >byte-order-mark
printf %s "$(cat saved)" >no-last-newline
echo '# before the rewrite' | cat - saved >comment
forms='crlf blank-lines byte-order-mark no-last-newline comment'
if need jq; then
	jq . saved >pretty
	jq -cS . saved >sorted
	jq -s --tab . saved | sed 's/$/\r/' >array
	forms="$forms pretty sorted array"
fi
for form in $forms; do
	expect_output "a baseline loads as: $form" "$wanted 4" loaded "$form"
done
expect_output "or from standard input" "$wanted 4" loaded - <saved

expect_status "a regression against it fails" 124 \
	pmu stat -e $F --baseline saved --max-regression 10 -- touch-pages 3000
expect "the same work passes" pmu stat -e $F --baseline saved --max-regression 10 -- touch-pages 2000
cp saved rolling
expect "a baseline can be replaced by the run that is compared with it" \
	pmu stat -j -e $F --baseline rolling -o rolling -- touch-pages 1000
expect_between "and then holds the new count" 1000 1200 values count rolling

pmu stat -j -e $F -o single -- touch-pages 2000
expect_match "one run is called a single point" 'baseline is a single point' \
	pmu stat -e $F --baseline single -- true
expect_output "and has no significance" null stat_values significant -e $F --baseline single -- true
expect_output "a gate against it makes its own spread" "$F 10 pass 0" \
	verdicts -e $F --baseline single --max-regression 20 -- touch-pages 2000
expect_error "an event that the baseline lacks fails the check" 124 'dummy:u cannot be compared' \
	pmu stat -e $F,dummy:u --baseline single --max-regression 1000 -- true
expect_error "so does one that only the baseline has, without -e" 124 "$F cannot be compared.*-e" \
	pmu stat --baseline single --max-regression 1000 -- true
pmu stat -j -e task-clock -o clock -- split 20
expect "a default event that the baseline lacks does not" \
	pmu stat --baseline clock --max-regression 100000 -- true

echo "{\"event\": \"$F\", \"count\": 3, \"runs\": 10, \"stddev\": 9, \"trimmed-mean\": 0, \"trimmed-stddev\": 0}" >rare
expect_output "growth from nothing has no percentage" true stat_values 'significant change' -e $F -r 3 --baseline rare -- touch-pages 1000

# ---- Whose baseline it is

expect_output "a baseline names its command and host" "touch-pages 2000 $(uname -n)" \
	eval 'values "command-line host" single'
expect_no_match "the same command gets no warning" warning pmu stat -e $F --baseline single -- touch-pages 2000
expect_match "another does" "warning: .*another command, 'touch-pages 2000'" \
	pmu stat -e $F --baseline single -- touch-pages 10
for key in host cpu-model; do
	sed "s/\"$key\" : \"/&other-/" saved >elsewhere
	expect_match "so do times from another $key" 'warning: .*another machine.*other-' \
		pmu stat -e $E -r 2 --baseline elsewhere -- touch-pages 2000
done
expect_no_match "but not counts" warning pmu stat -e $F -r 2 --baseline elsewhere -- touch-pages 2000
sed 's/"exact"/"partial"/' saved >flawed
expect_match "a count that was marked when it was saved gets a warning" "warning: the baseline's $F is partial" \
	pmu stat -e $F -r 2 --baseline flawed -- touch-pages 2000

odd=$(printf '{"caf\303\251\377}\\\r\n')
for pages in 500 1000 1500; do
	pmu stat -j -r 2 -e $F -o several --append -- touch-pages $pages
done
pmu stat -j -r 2 -e $F -o several --append -- true "$odd"
expect_between "of several benchmarks, the matching one is used" 1000 1200 \
	stat_values baseline -e $F --baseline several -- touch-pages 1000
expect_between "whatever its words" 10 300 stat_values baseline -e $F --baseline several -- true "$odd"
expect_error "and none is an error" 125 "none of them is 'touch-pages 7'" pmu stat -e $F --baseline several -- touch-pages 7
for pages in 500 1500; do
	sizes $pages
	pmu stat -j -r 2 -o history --append -- sh sized
done
expect "of two results for one command, the later is used" \
	pmu stat --baseline history --max-regression page-faults=20 -- sh sized

printf '{"event": "%s", "count": %d, "runs": 3, "stddev": 0}\n' $F 1025 $F 5025 >nameless
expect_error "two results that name no command are ambiguous" 124 'warning: the baseline is ambiguous' \
	pmu stat --strict -e $F --baseline nameless --max-regression 20 -- touch-pages 2000
sed 1d nameless >last
expect "and one is not" pmu stat --strict -e $F --baseline last --max-regression 20 -- touch-pages 2000

# ---- How it was counted. The work is the same on both sides, so only that can fail the gate.

SAME='-r 2 -e page-faults -- touch-pages 2000'
HELD='--baseline unlike --max-regression 50'
# shellcheck disable=SC2086 # lists of options
{
	deny-perf EPERM pmu stat -j -o unlike $SAME 2>/dev/null
	expect "a baseline from rusage passes against rusage" deny-perf EPERM pmu stat $HELD $SAME
	if need_events kernel; then
		expect_error "but not against a counter" 124 'cannot be compared: .*rusage' pmu stat $HELD $SAME
		pmu stat -j -o unlike $SAME
		expect_error "nor the other way round" 124 'cannot be compared: .*rusage' \
			deny-perf EPERM pmu stat $HELD $SAME
	fi
	SAME="-r 2 -e $F -- touch-pages 2000"
	pmu stat -j -o unlike -i $SAME
	expect "one saved under -i passes under -i" pmu stat $HELD -i $SAME
	expect_error "but not without" 124 'cannot be compared: .* -i' pmu stat $HELD $SAME
	pmu stat -j -o unlike $SAME
	expect_error "nor the other way round, with -i" 124 'cannot be compared: .* -i' pmu stat $HELD -i $SAME
	crashing='touch-pages 2000; [ -e mended ] || kill -s KILL $$'
	run pmu stat -j -o unlike -e $F -- sh -c "$crashing"
	expect_output "a baseline holds its command's status" 137 values exit-status unlike
	: >mended
	expect_error "and one from a crash cannot pass" 124 "cannot be compared: the baseline's command failed" \
		pmu stat $HELD -r 2 -e $F -- sh -c "$crashing"
}

# ---- perf's baselines, and files that are none

# As perf 6.1 writes it: clocks in milliseconds, and no closing brace where there is no metric.
cat >perfs <<'END'
# started on Mon Jan  1 00:00:00 2024

{"counter-value" : "12.500000", "unit" : "msec", "event" : "task-clock", "event-runtime" : 12500000, "pcnt-running" : 100.00, "metric-value" : 0.9, "metric-unit" : "CPUs utilized"}
{"counter-value" : "<not supported>", "unit" : "", "event" : "cycles", "event-runtime" : 0, "pcnt-running" : 100.00, 
{"counter-value" : "2051.000000", "unit" : "", "event" : "page-faults:u", "event-runtime" : 12500000, "pcnt-running" : 100.00, 
END
expect_output "perf's units are converted" "12500000.000000
2051.000000" stat_values baseline -e $E --baseline perfs -- true
expect_match "a changed time is put in doubt" '^pmu: warning: .*load.*--compare' \
	pmu stat -e $E --baseline perfs -- true
expect_no_match "and a changed count is not" load pmu stat -e $F --baseline perfs -- true
if need perf; then
	perf stat -j -r 2 -e $F -o real -- touch-pages 2000
	expect_near "a baseline from perf itself loads" 0 2 \
		stat_values change -e $F --baseline real -- touch-pages 2000
fi

: >empty
head -c 150 single >short
sed 's/"count" : /&x/' single >garbled
printf '{\0"\0' >utf-16
pmu stat -x, -e $F -o csv -- true
pmu stat -j -I 1000 -e $F -o intervals -- true
while IFS='|' read -r file message; do
	expect_error "the baseline '$file' is refused" 125 "$message" \
		pmu stat -e $F --baseline "$file" -- touch started
done <<'END'
absent|No such file
.|Is a directory
empty|holds no events
csv|holds no events
short|cut short
garbled|"count" should be a number
utf-16|UTF-16
intervals|split by interval
END
expect "and no command is started" test ! -e started
