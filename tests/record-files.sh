# shellcheck shell=sh
# A recording is complete in itself, is hard to destroy, and stays a file that perf reads.

need_events || exit 0
# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"
faults() { pmu record -q -e page-faults:u -c 1 "$@"; }
has_touched() { [ "$(row samples sym touch -i "$1" 2>/dev/null)" = "$2" ]; }

# ---- Names
cp "$(command -v touch-pages)" program
faults -- ./program 1000
rm program
expect_output "names outlive the binary" 1000 row samples sym touch
cp "$(command -v split)" program
expect_output "and another in its place" 1000 row samples sym touch
faults -- sh -c 'exec ./program 30'
expect_status "only names that were hit are stored" 1 grep -q heavy perf.data
expect_between "a binary that is deleted while it runs has names" 65 85 share_of heavy -e cpu-clock:u -- \
	sh -c './program 400 & until [ "$(cat /proc/$!/comm)" = program ]; do :; done; rm program; wait'
if need_events kernel && head -n 1 /proc/kallsyms >symbol && need_root; then
	pmu record -q -e cpu-clock:k -- dd if=/dev/zero of=/dev/null bs=64k count=20000 2>/dev/null
	name=$(pmu report -x, -s sym | sed -n '2s/.*,//p')
	expect "kernel functions have their names" grep -q " [tTwW] $name\$" /proc/kallsyms
fi

# ---- The file
rm -f perf.data perf.data.old
faults -- touch-pages 100
expect_match "only its owner may read it" '^-rw------- ' ls -l perf.data
expect_match "it says where it was made" "^# host: $(uname -n) $(uname -r) $(uname -m)\$" env COLUMNS=500 pmu report --header-only
need perf && expect_output "and perf finds the same there" "$(uname -n) $(uname -r)" \
	sh -c 'perf report --header-only | sed -n "s/^# \(hostname\|os release\) : //p" | xargs'
faults -- touch-pages 200
expect_output "an earlier one becomes perf.data.old" 100 row samples sym touch -i perf.data.old
: >unrunnable
before=$(cksum perf.data perf.data.old && ls -A)
expect_status "a missing command gives 127" 127 faults -- ./missing
expect_status "one that cannot run gives 126" 126 faults -- ./unrunnable
expect_status "a refused event gives 125" 125 deny-perf EPERM pmu record -e cpu-clock -- true
expect_equal "no failed start touches a file, or leaves one" "$before" "$(cksum perf.data perf.data.old && ls -A)"
expect_error "a path that cannot be written is named" 125 'cannot write to nowhere/x' faults -o nowhere/x -- touch ran
expect_error "so is a full device" 125 'No space left' faults -o /dev/full -- touch ran
expect "and the command is not run" test ! -e ran
expect_status "the command's status is passed on" 7 faults -- sh -c 'exit 7'
expect_status "a killed command gives 128+N" 137 faults -- sh -c 'kill -9 $$'
expect_output "the command's output is its own" hello faults -- echo hello

# ---- Cut short
pmu record -e page-faults:u -c 1 -o killed.data -- sh -c 'echo $$ >pid; touch-pages 1000; exec sleep 100' &
expect "samples reach the file while the command runs" wait_for has_touched killed.data 1000
kill -KILL $!
wait $! 2>/dev/null
kill "$(cat pid)" 2>/dev/null
expect "after SIGKILL they read back, with names" has_touched killed.data 1000
expect_error "marked as cut short" 124 'cut short' pmu report --strict -i killed.data
expect_output "with no total, and not complete" "null false" accounts 'counted complete' -i killed.data

expect_error "--max-size ends the run" 143 'cut short by --max-size' \
	faults --max-size 64K -o limited.data -- sh -c 'touch-pages 3000; exec sleep 100'
expect_between "within the size" 56000 65536 sh -c 'wc -c <limited.data'
expect_between "what fitted reads back" 700 1200 row samples sym touch -i limited.data
expect_output "and is not complete" false accounts complete -i limited.data

expect_error "a limit on file size is an error" 125 'too large; it is cut short' \
	sh -c 'ulimit -f 128; exec pmu record -e page-faults:u -c 1 -o capped.data -- touch-pages 5000'
expect_between "and all that was written reads back" 1000 2400 row samples sym touch -i capped.data

# ---- Signals
for signal in INT:130 TERM:143 HUP:129; do
	expect_status "SIG${signal%:*} passes to the command" "${signal#*:}" time-limit 20 pmu record -e page-faults:u -c 1 -- \
		sh -c 'touch-pages 500; kill -$0 $PPID; exec sleep 100' "${signal%:*}"
	expect_equal "and finishes the file" "500 true" "$(row samples sym touch) $(accounts complete)"
done
expect_output "a command that handles it is sampled to its end" 300 samples_in touch -e page-faults:u -c 1 -- \
	sh -c 'trap "touch-pages 300; exit 0" TERM; kill $PPID; while :; do sleep 0.05; done'
hold_threads 1 1
pmu record -q -e cpu-clock:u -o attached.data -p "$held" &
wait_for test -e attached.data
kill $!
wait $!
expect_equal "with -p, SIGTERM is the normal end" "0 true" "$? $(accounts complete -i attached.data)"
expect "and the process lives on" kill "$held"

# ---- Streams
expect_match "a stream reports, with names" '^page-faults:u,.*,1000,1000,touch(,|$)' \
	sh -c 'pmu record -e page-faults:u -c 1 -o - -- sh -c "echo noise; touch-pages 1000" | pmu report -i - -x, -s sym'
cp "$ERR" said
expect "the command's output goes to standard error" grep -qx noise said
faults -o - -- touch-pages 1000 >stream.data
expect_equal "a stream has the accounts" "$(accounts samples -i stream.data) true" "$(accounts 'counted complete' -i stream.data)"
head -c 30000 stream.data >torn.data
expect_error "one that breaks off is marked" 124 'cut short' pmu report --strict -i torn.data
mkfifo pipe
cat pipe >piped.data &
faults -o pipe -- touch-pages 1000
wait $!
expect "a FIFO gets a stream" has_touched piped.data 1000
{
	pmu record -e page-faults:u -c 1 -o - -- sh -c 'touch-pages 5000; sleep 0.3; touch finished' 2>said
	echo $? >status
} | head -c 20000 >/dev/null
expect_equal "a reader that leaves is an error" "125 1" "$(cat status) $(grep -c 'Broken pipe' said)"
expect "and the command runs on to its end" test -e finished

# ---- perf
! is_sanitized || exit 0 # it would read the same files again
need perf || exit 0
expect_perf_reads "a file whose recorder was killed" killed.data
expect_perf_reads "one cut by --max-size" limited.data
expect_perf_reads "one cut by a failed write" capped.data
while read -r arguments; do
	case $arguments in
	-a*) have_events cpu ;;
	*mem:*) pmu stat -e mem:0x20000000:w:u -- true 2>/dev/null ;;
	esac || continue
	# shellcheck disable=SC2086 # a list of options
	pmu record -q $arguments >/dev/null 2>&1
	expect_perf_reads "a file of $arguments" perf.data
	# shellcheck disable=SC2086
	pmu record -q -o - $arguments >stream.data 2>/dev/null
	expect_perf_reads "a stream of $arguments" stream.data
done <<'END'
-g split 30
--call-graph fp -d -e {page-faults,cpu-clock} touch-pages 3000
-s -e page-faults,task-clock equal-threads 4 10000000 100
-e mem:0x20000000:w:u write-word 100
-a -e cpu-clock split 30
END

# ---- A reader that stalls for longer than the rings last: they hold some 64 stack copies.
record_to_stalled_pipe() {
	{ head -c 57344 /dev/zero && pmu record -q -g -e cpu-clock:u -F 947 -o - -- split 500; } |
		{ sleep 1 && tail -c +57345 >stalled.data; }
	accounts lost -i stalled.data
}
expect_output "no sample is lost while the pipe is full" 0 record_to_stalled_pipe
expect_near "and all of them arrive" 473 10% accounts samples -i stalled.data

# ---- hotspot
PATH=$PATH:$(echo /usr/lib/*/libexec | tr ' ' :)
need hotspot-perfparser || exit 0
# FILE: the samples that it finds, and any complaint. It names each type of record that it skips, in
# perf's own files too.
hotspot_samples() {
	DEBUGINFOD_URLS='' hotspot-perfparser --input "$1" --print-stats 2>said | sed -n 's/^samples: //p'
	! grep -Ev '^unhandled event type (65|78) |automatic buffering' said
}
faults --call-graph fp -- touch-pages 1000
expect_output "hotspot reads a file" "$(accounts samples)" hotspot_samples perf.data
expect_output "and one whose recorder was stopped by --max-size" "$(accounts samples -i limited.data)" \
	hotspot_samples limited.data
