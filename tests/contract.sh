# shellcheck shell=sh
# What a script may rely on in stat: the exit status, signals, what the command inherits, and output
# that parses.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

F=page-faults:u
need_events || exit 0

# ---- The exit status is the command's

for mode in -B '-x,' --json --value '-I 10' '-r 3' '--warmup 1' --exact --per-thread '-D 1' "-p $$"; do
	# shellcheck disable=SC2086 # a list of options
	{
		expect_status "the status is the command's with $mode" 7 \
			pmu stat -e $F $mode -- sh -c 'exit 7'
		expect_status "a killed command gives 128+N with $mode" 137 \
			pmu stat -e $F $mode -- sh -c 'kill -9 $$'
	}
done
expect_status "and in a comparison" 7 pmu stat -e $F --compare -- true ::: sh -c 'exit 7'
expect_error "a command that is not found gives 127" 127 'cannot run absent' \
	env PATH="$PWD" "$PMU" stat -- absent
expect_status "also with -I" 127 pmu stat -I 10 -- ./absent
: >plain-file
expect_error "one that cannot run gives 126" 126 'Permission denied' pmu stat -- ./plain-file

# ---- A failed run stops -r

third_fails='echo >>runs; [ "$(wc -l <runs)" -lt 3 ] || exit 9; exec touch-pages 2000'
expect_error "a failed run stops -r" 9 'stopped at run 3 of 10, which ended with status 9' \
	pmu stat -r 10 -j -o counts -e $F -- sh -c "$third_fails"
expect_output "no run follows it" 3 grep -c '' runs
expect_output "it is not among the runs" 2 values runs counts
expect_between "nor in their minimum" 2000 3000 values min counts

# ---- A failure of pmu's is 125

for format in -B '-x,' --json --value '-I 10'; do
	# shellcheck disable=SC2086 # a list of options
	expect_error "a failed write with $format is 125" 125 'cannot write to /dev/full: No space' \
		pmu stat -e $F $format -o /dev/full -- true
done
expect_status "so is a full standard error" 125 sh -c 'pmu stat -e dummy true 2>/dev/full'
expect_status "and a closed one" 125 sh -c 'pmu stat -e dummy true 2>&-'
expect_output "and a reader that has left" 125 sh -c \
	'{ { pmu stat -e dummy -I 1 -o - -- sleep 0.3; echo $? >&3; } | true; } 3>&1'
expect_error "nothing to count is 125" 125 'nothing can be counted' \
	deny-perf EPERM pmu stat -e cycles -- touch started
expect "and the command is not started" test ! -e started
expect_status "an unknown event is 125" 125 pmu stat -e $F,nonsense -- touch started
expect "and the command is not started either" test ! -e started

# ---- Signals reach the command, and the counts are printed. signals.sh has the rest.

# SIGNAL COMMAND...: once the file "ready" exists, signals the process that it names. time-limit
# undoes the shell's ignoring of SIGINT in the background.
interrupt() {
	signal=$1
	shift
	rm -f ready counts
	time-limit 30 "$@" &
	wait_for test -s ready && kill -s "$signal" "$(cat ready)"
	wait $!
}

counted='pmu stat --value -o counts -e page-faults:u'
ready='touch-pages 2000; echo $PPID >ready'
idle='while :; do sleep 0.02; done'
# shellcheck disable=SC2086 # a command and its options
{
	for pair in TERM:143 HUP:129; do
		name=${pair%:*}
		expect_status "SIG$name ends the command" "${pair#*:}" \
			interrupt "$name" $counted -- sh -c "$ready; exec sleep 100"
		expect_between "the counts up to SIG$name are printed" 2000 3000 cat counts
	done
	expect_status "a signal stops -r, though the command ends well" 143 \
		interrupt TERM $counted -r 5 -- sh -c "trap 'exit 0' TERM; $ready; $idle"
}

# The script is run by itself, so that time-limit does not end what pmu left.
cat >watched <<'EOF'
pmu stat -e dummy:u "$@"
status=$?
[ -s child ] && ! kill -0 "$(cat child)" 2>/dev/null || status=99
exit $status
EOF
expect_status "a command that ignores the end of --timeout is killed, with its child" 137 \
	time-limit 30 sh watched --timeout 300 -- sh -c 'trap "" TERM; sleep 100 & echo $! >child; wait'
expect_status "a write fails while the command runs" 125 pmu stat -e $F -I 10 -o /dev/full -- \
	sh -c 'sleep 0.2; echo finished >ending'
expect_output "and pmu waits for the command to finish" finished cat ending

expect_status "a child that pmu was born with is left alone" 143 sh -c \
	'sleep 100 & echo $! >elder; exec pmu stat -e dummy --timeout 10 -- sleep 100'
expect "and still runs" kill "$(cat elder)"

# ORPHAN OPTION...: a child that pmu was born with leaves that program behind, once the command runs.
cat >beside-elder <<'END'
rm -f began orphan
(until [ -e began ]; do sleep 0.01; done; $1 >/dev/null 2>&1 & echo $! >orphan) &
shift
exec pmu stat "$@"
END
await_orphan=': >began; until [ -s orphan ]; do sleep 0.01; done'
run sh beside-elder 'sleep 100' -e dummy --timeout 1500 -- sh -c "(sleep 100 & echo \$! >own); $await_orphan; sleep 100"
expect "so is an orphan of that child" kill "$(cat orphan)"
expect_status "but not one of the command's" 1 kill -0 "$(cat own)"
expect "which is no survivor of the command's" sh beside-elder 'sleep 100' --strict -e $F -- sh -c "$await_orphan; sleep 0.1"
kill "$(cat orphan)"
expect_error "though a true one still is" 124 'outlived' sh beside-elder true --strict -e $F -- sh -c "$await_orphan; sleep 2 >&- 2>&- &"
expect_error "the rusage is marked, as it may have that orphan's size" 124 'may include an orphan' \
	sh beside-elder 'run-steps touch 64' --strict -e peak_rss -- \
	sh -c "$await_orphan; while kill -0 \$(cat orphan) 2>/dev/null; do sleep 0.01; done"
expect_between "it lacks that of a daemon from --pre" 100000 20000000 \
	pmu stat --value -e peak_rss -r 2 --pre '(sleep 0.1; run-steps sleep 50 touch 64 &) &' -- sleep 0.5

# With no command, pmu has taken the signals over once it prints.
attached() {
	rm -f counts
	pmu stat -e dummy -I 10 -o counts -p $$ &
	wait_for test -s counts && kill -s TERM $!
	wait $!
}
expect "a signal is the normal end of -p" attached

# In its namespace pmu is process 1, which gets no signal that it has not asked for.
as_init() {
	rm -f ready counts
	time-limit 30 sh -c 'echo $$ >outer; exec "$@"' sh unshare "$namespaces" \
		pmu stat --value -o counts -e $F -- sh -c 'touch-pages 2000; echo $PPID >ready; exec sleep 100' &
	wait_for test -s ready &&
		kill -s "$1" "$(grep -ls "^PPid:.$(cat outer)\$" /proc/[0-9]*/status | cut -d/ -f3)"
	wait $!
}
namespaces=-pf
is_root || namespaces=-Urpf
if unshare $namespaces true 2>/dev/null; then
	for pair in INT:130 TERM:143 HUP:129; do
		expect_status "as PID 1, pmu passes SIG${pair%:*} on" "${pair#*:}" as_init "${pair%:*}"
		expect_between "and prints the counts" 2000 3000 cat counts
	done
	expect_output "it was PID 1" 1 cat ready
	expect_status "as PID 1, it reaps orphans and keeps the command's status" 5 \
		unshare $namespaces pmu stat -e $F -- sh -c '
			orphan=$(sh -c "sleep 0.05 >/dev/null & echo \$!")
			for _ in $(seq 400); do kill -0 "$orphan" 2>/dev/null || exit 5; sleep 0.05; done'
else
	skip_unavoidable "pmu as PID 1" "no pid namespace can be made here"
fi

# ---- The command gets what pmu got, and nothing more

# NAME SETUP COMMAND...: the command prints the same under pmu as without it.
inherits() {
	name=$1 setup=$2
	shift 2
	expect_equal "the command inherits $name" "$(sh -c "$setup; exec \"\$@\"" sh "$@")" \
		"$(sh -c "$setup; exec \"\$@\"" sh pmu stat -o counts -e $F -- "$@")"
}
inherits "the environment" 'export ODD="a b"' sh -c 'env | grep -v ^_='
inherits "the descriptors" 'exec 7</dev/null' ls /proc/self/fd
inherits "a closed standard input" 'exec <&-' sh -c 'test -e /proc/$$/fd/0 || echo closed'
inherits "the limits" 'ulimit -Sn 200' cat /proc/self/limits
inherits "default signals" : grep -E '^Sig(Blk|Ign)' /proc/self/status
inherits "ignored signals" "trap '' HUP INT PIPE" grep -E '^Sig(Blk|Ign)' /proc/self/status
if env --ignore-signal=CHLD true 2>/dev/null; then
	odd='env --ignore-signal=CHLD --block-signal=USR2,TERM'
	inherits "an ignored SIGCHLD, and the mask" "set -- $odd \"\$@\"" \
		grep -E '^Sig(Blk|Ign)' /proc/self/status
	# shellcheck disable=SC2086 # a command and its options
	expect_status "whose status is kept all the same" 7 $odd pmu stat -- sh -c 'exit 7'
else
	skip_unavoidable "an ignored SIGCHLD" "env cannot set signals here"
fi
expect_output "it reads pmu's standard input" typed sh -c 'echo typed | pmu stat -- cat'
expect_match "--control adds PMU_CONTROL" '^PMU_CONTROL=' pmu stat -e $F --control -- env

# ---- -r gives the mean, the spread and the extremes

# The runs take 1,000, 2,000 and 6,000 faults beyond a shell's own: mean 3,000, deviation 2,646.
stepping='read -r pages rest <steps; echo "$rest" >steps; exec touch-pages "$pages"'
repeat() {
	echo 9000 1000 2000 6000 >steps
	pmu stat -e $F --warmup 1 -r 3 "$@" -- sh -c "$stepping"
}
expect "-r runs" repeat -j -o counts
expect_between "it gives the mean, without the warm-up" 3000 3300 values count counts
expect_near "the standard deviation" 2646 1% values stddev counts
expect_between "the minimum" 1000 1300 values min counts
expect_between "the maximum" 6000 6300 values max counts
expect_between "and perf's spread, the error of the mean" 46 51 values variance counts
expect_match "so does the text" '\+- (4[6-9]|50)\.[0-9]+%$' repeat
expect_match "--value gives the mean" '^3[0-2][0-9]{2}$' repeat --value

# ---- Output is the same in every locale, and parses whatever things are called

with_comma() { LC_ALL=comma LOCPATH=$PWD/locales "$@"; }
mkdir locales
printf '%s\n' LC_NUMERIC 'decimal_point ","' 'thousands_sep "."' 'grouping 3' 'END LC_NUMERIC' >numbers
localedef -c -f UTF-8 -i ./numbers locales/comma >/dev/null 2>&1
if [ "$(with_comma env printf %.1f 1 2>/dev/null)" = 1,0 ]; then
	expect_match "a decimal comma changes no text" '^ +2,[0-9]{3} +page-faults:u +# +[0-9]+\.[0-9]{3} ' \
		with_comma pmu stat -e task-clock,$F -- touch-pages 2000
	expect_match "and no CSV" '^[0-9]+\.[0-9]{2},msec,task-clock,[0-9]+,100\.00,' \
		with_comma pmu stat -x, -e task-clock -- true
else
	skip_unavoidable "another locale" "localedef cannot make one here"
fi

renamed() { pmu stat --per-thread -o counts "$@" -- sh -c 'printf "a\"\\\\,\n\033\377é" >/proc/self/comm'; }
odd_event="faults/name='x,\"y\\'/u"
if need python3; then
	expect "odd names can be counted" renamed -j -e "$odd_event"
	expect "and are valid JSON" python3 -c '
import json
line = json.loads(open("counts", "rb").read())
assert line["thread"].startswith("a\"\\,\n\x1b\ufffd\xe9-"), line
assert line["event"] == "x,\"y\\", line'
	renamed -x, -e "$odd_event"
	expect "and valid CSV" python3 -c '
import csv
(row,) = csv.reader(open("counts", encoding="utf-8"))
assert len(row) == 8 and row[0].startswith("a\"\\,") and row[3] == "x,\"y\\", row'
fi
renamed -e $F
expect_no_match "no escape of a thread's name reaches a terminal" "$(printf '\033')" cat counts
expect_match "a field that holds the separator is quoted" '^[0-9]+::"page-faults:u":' \
	pmu stat -x : -e $F -- true
