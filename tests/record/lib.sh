# shellcheck shell=sh
# What the subjects on record share, on the host and on the boards. The helpers read perf.data,
# unless they are given report's -i.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

# A command that sends a signal to a process, and lasts as long as it does: sh -c "$until_gone" PID SIGNAL
# shellcheck disable=SC2034 # for the subjects
until_gone='kill -$1 $0; while grep -qs "^State:.[^ZX]" /proc/$0/status; do sleep 0.02; done'

# 'KEY...' [REPORT_ARGUMENT...]: those values of each event's accounts, all on one line.
accounts() {
	_keys=$1
	shift
	pmu report --json "$@" >report.json && grep '{"name":' report.json >events.json &&
		values "$_keys" events.json | xargs
}

# FIELD KEY VALUE [REPORT_ARGUMENT...]: the percent, samples or period of one row, for each event.
row() {
	_field=$1 _key=$2 _value=$3
	shift 3
	pmu report --json -s "$_key" "$@" >report.json &&
		values "$_key $_field" report.json | awk -v key="$_value" '$1 == key { print $2 }' | xargs
}

# SYMBOL FILE: its percentage, as perf sees it.
perf_share() {
	perf report --stdio -q --no-children -g none -s sym -i "$2" |
		awk -v name="$1" '$3 == name { print $1 + 0 }'
}

# SYMBOL RECORD_ARGUMENT...: records, and prints the samples in that function.
samples_in() {
	_symbol=$1
	shift
	pmu record "$@" >/dev/null && row samples sym "$_symbol"
}

# The same, as a percentage.
share_of() {
	_symbol=$1
	shift
	pmu record "$@" >/dev/null && row percent sym "$_symbol"
}

# Which function did a change make slower? It is neither the hottest before, nor after.
check_slower_function() {
	pmu record -q -e cpu-clock -o before.data -- sh -c 'split 500; waits crowd 1 100' >/dev/null
	pmu record -q -e cpu-clock -o after.data -- sh -c 'split 500; waits crowd 1 300' >/dev/null
	pmu report after.data --diff before.data -s sym -x, | sed -n 2p >slower
	expect_output "--diff puts the function that became slower first" compute cut -d, -f7 slower
	expect_near "with the time that it gained" 200000000 20% cut -d, -f4 slower
}

# Prints kept + lost - counted for each event that lost something.
imbalance() { accounts 'samples lost counted' | xargs -n 3 | awk '$2 { print $1 + $2 - $3 }' | xargs; }

# A command that stops the recorder while it takes 5,000 of its page faults.
# shellcheck disable=SC2034 # for the subjects
stop_for_a_while='touch-pages 500; kill -STOP $PPID; touch-pages 5000; kill -CONT $PPID; touch-pages 500'

is_zombie() { [ -s "$1" ] && grep -q '^State:.Z' "/proc/$(cat "$1")/status"; }

# RECORD_ARGUMENT...: the recorder stays stopped until the command has taken 5,000 faults and ended.
lose_the_end() {
	rm -f command.pid
	pmu record "$@" -- sh -c 'echo $$ >command.pid; kill -STOP $PPID; exec touch-pages 5000' &
	wait_for is_zombie command.pid
	kill -CONT $!
	wait $!
}

# FILE: of the threads listed in it, prints how many have samples, and how many of those are within
# 10% of an equal share.
equal_shares() {
	pmu report -x, -s tid | awk -F, 'NR == FNR { listed[$1]; next }
		$5 in listed { period[$5] = $4; sum += $4; count++ }
		END {
			for (tid in period)
				fair += period[tid] > 0.9 * sum / count && period[tid] < 1.1 * sum / count
			print count, fair
		}' "$1" -
}

# FILE: prints the samples that perf finds in a file or stream, and any complaint of perf's.
perf_samples() {
	if [ "$(od -An -j8 -N1 -tu1 "$1" | xargs)" = 16 ]; then
		set -- - "$1"
	else
		set -- "$1" /dev/null
	fi
	# shellcheck disable=SC2002 # perf takes a stream only from a pipe
	{ cat "$2" | perf report --stdio -i "$1" >/dev/null; } 2>&1
	# shellcheck disable=SC2002
	{ cat "$2" | perf script -G -F tid -i "$1" >perf.script; } 2>&1 && wc -l <perf.script
}

# NAME FILE
expect_perf_reads() {
	_total=$(accounts samples -i "$2" | tr ' ' '\n' | awk '{ sum += $1 } END { print sum ? sum : "some" }')
	expect_output "perf reads $1" "$_total" perf_samples "$2"
}

# A script for a shell with PID and mount namespaces of its own. Its program exists only there, and
# runs for $0 milliseconds.
# shellcheck disable=SC2034 # for the subjects
contained='mkdir -p inside && mount -t tmpfs none inside && cp "$(command -v split)" inside/boxed &&
	inside/boxed $0; true'

# While the recorder is stopped, 300 forks overflow the ring of task records, and a program starts
# unseen. Prints the command and file that its function `touch` is reported under.
mended_samples() {
	pmu record -e page-faults:u -c 100 -m 4 -- sh -c '
		kill -STOP $PPID
		taskset -c 0 fork-many 300
		taskset -c 0 touch-pages 1000 100000 &
		until grep -q touch-pages /proc/$!/comm && grep -q "^VmRSS:.*[0-9]\{4\} kB" /proc/$!/status; do :; done
		kill -STOP $!
		kill -CONT $PPID
		until [ "$(pmu report -S touch -x, 2>/dev/null | wc -l)" -gt 1 ] || [ $((tries += 1)) -gt 100 ]; do
			kill -CONT $!
			sleep 0.01
			kill -STOP $!
			sleep 0.1
		done
		kill -KILL $!' && pmu report -S touch -x, 2>/dev/null | cut -d, -f5-7 | sed 1d
}
