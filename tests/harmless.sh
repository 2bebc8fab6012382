# shellcheck shell=sh
# tags: full timeout=400
# pmu does no harm: it fits a small board, holds on to nothing, ends on time, and destroys no file.

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"

faults() { pmu record -q -e page-faults:u -c 1 "$@"; }

# ---- Memory
# KIND N: the recorder's peak, in KiB. The buffers are small, as their pages count once touched.
peak_with() {
	pmu stat --value -e peak_rss -- pmu record -q -e page-faults:u -c 10 -m 32 -- ./churn "$@" >peak &&
		echo $(($(cat peak) / 1024))
}

# KIND N
growth() { few=$(peak_with "$1" "$2") && many=$(peak_with "$1" $(($2 * 10))) && echo $((many - few)); }

check_memory() {
	expect_output "record runs in 72,000 KiB of address space" 1000 \
		eval '(ulimit -v 72000 && faults -- touch-pages 1000) && row samples sym touch'
	expect_match "with stacks too" ';main;heavy ' \
		sh -c '(ulimit -v 72000 && pmu record -g -e cpu-clock:u -- split 100) && pmu report --folded'

	compile churn "$TESTS/record/churn.c" -ldl
	compile churn.so -shared -fPIC "$TESTS/record/churn.c"
	# Each thing takes two samples. A MiB leaves some 400 bytes for each further name.
	expect_between "ten times the temporary libraries: KiB more" -1024 1024 growth libraries 300
	expect_between "and they have names" 5400 6600 row samples sym touch_some
	expect_between "ten times the thread names: KiB more" -1024 1024 growth threads 4000
	expect_between "ten times the JIT processes: KiB more" -1024 1024 growth jits 150
	expect_between "and their code has names" 2700 3300 row samples sym generated
}

# ---- Several recorders on one path
# N: takes N faults, and goes on recording until the file "gate" exists.
contend() {
	faults -o shared.data -- sh -c 'touch-pages $0; : >settled.$0; until [ -e gate ]; do sleep 0.05; done' "$1" 2>"said.$1"
	echo $? >"status.$1"
	: >"settled.$1"
}

touched() { row samples sym touch -i "$1"; }

check_recorders() {
	faults -o shared.data -- touch-pages 50
	contend 100 &
	wait_for test -e settled.100
	expect_error "a second recorder on one path is refused" 125 'shared\.data' faults -o shared.data -- touch ran
	expect "and runs nothing" test ! -e ran
	: >gate
	wait $!
	expect_equal "the first has its file, and the one before is kept" "0 100 50" \
		"$(cat status.100) $(touched shared.data) $(touched shared.data.old)"

	for earlier in with without; do
		rm -f gate settled.* status.*
		[ $earlier = with ] || rm shared.data*
		for pages in 101 102 103 104 105 106; do contend $pages & done
		for pages in 101 102 103 104 105 106; do wait_for test -e settled.$pages; done
		: >gate
		wait
		expect_equal "of six at once, $earlier an earlier file, one succeeds" "0 125 125 125 125 125" "$(sort -n status.* | xargs)"
		expect_equal "and the file is that one's" "$(grep -lx 0 status.* | xargs)" "status.$(touched shared.data)"
	done

	run faults -o shared.data -- sh -c 'echo $$ >pid; sleep 0.2; kill -KILL $PPID; exec sleep 100'
	expect "a recorder that was killed leaves the path free" faults -o shared.data -- true
	kill "$(cat pid)" 2>/dev/null
}

# ---- The output of stat and report
counts() { pmu stat -e page-faults:u "$@"; }
inode() { stat -c %i "$1"; }
state() { cat out/file && ls -A out; }

# stat|report FILE: writes the word page-faults there, by -o.
write_with() {
	if [ "$1" = stat ]; then
		pmu stat -e page-faults:u -o "$2" -- true
	else
		pmu report -i good.data -o "$2"
	fi
}

check_outputs() {
	faults -o good.data -- touch-pages 100
	head -c 50 good.data >torn.data
	mkdir out
	while IFS='|' read -r status arguments; do
		echo earlier >out/file
		# shellcheck disable=SC2086 # a list of words
		expect_status "$arguments fails" "$status" $arguments
		expect_equal "$arguments keeps the earlier file, and leaves no other" "earlier file" "$(state | xargs)"
		rm out/file
		# shellcheck disable=SC2086
		run $arguments
		expect_output "$arguments makes no file where there was none" '' ls -A out
	done <<-'END'
		125|pmu report -o out/file -i missing
		125|pmu report -o out/file -i torn.data
		125|pmu report -o out/file -i good.data --annotate absent
		127|counts -o out/file -- ./missing
		125|pmu stat -o out/file -e no-such-event -- true
		125|deny-perf EPERM pmu stat -o out/file -e page-faults:u -p 1 --duration 0.1
	END
	expect_status "a command that fails is still counted" 3 counts -o out/file -- sh -c 'exit 3'
	expect "into the file" grep -q page-faults out/file

	for writer in stat report; do
		rm -rf out && mkdir out
		write_with $writer out/file
		expect_output "$writer -o: a new file follows the umask" 644 stat -c %a out/file
		for mode in 600 664; do
			echo earlier >out/file
			chmod $mode out/file
			write_with $writer out/file
			expect_output "$writer -o keeps the mode $mode" $mode stat -c %a out/file
		done
		expect_no_match "$writer -o replaces what was there" earlier state
		expect_output "$writer -o leaves no other file" file ls -A out
		for link in 'ln -s file' 'ln out/file'; do
			echo earlier >out/file
			$link out/link
			write_with $writer out/link
			expect "$writer -o writes through $link" grep -q page-faults out/file
			rm out/link
		done
	done

	before=$(inode out/file)
	echo earlier >out/file
	counts --append -o out/file -- true
	expect_equal "--append writes in place" "$before earlier" "$(inode out/file) $(head -n 1 out/file)"
	expect "after what was there" grep -q page-faults out/file
	echo earlier >out/file
	expect "-I can be read while it runs" \
		time-limit 20 pmu stat -e page-faults:u -I 20 -o out/file -- sh -c 'until grep -q page-faults out/file; do sleep 0.02; done'
	expect_output "as it writes in place" "$before" inode out/file
}

if need_events; then
	# The sanitizers reserve terabytes, and hold back what is freed.
	is_sanitized || check_memory
	check_recorders
	check_outputs
fi

on_board arm64 --memory 64 --build "$TESTS/record/stack-shapes.c -fasynchronous-unwind-tables" <<'EOF'
. "$TESTS/record/lib.sh"
. "$TESTS/unwind/checks.sh"
expect_between "record -g of a 900-deep recursion fits 8 MiB, on a board of 64" 200000 8388608 \
	pmu stat --value -e peak_rss -- pmu record -g -- stack-shapes deep 1000 900
expect_between "and keeps up with the default rate" 900 1100 row samples sym leaf
expect_output "with nothing lost" "0 true" accounts 'lost complete'
expect_no_match "nothing was killed for memory" 'Out of memory|oom-kill' dmesg
EOF

on_board arm64 --fault full-disk --sysctl kernel.perf_event_paranoid=2 <<'EOF'
. "$TESTS/record/lib.sh"

# ---- Deleted programs. The disk holds 12 of them, and the job has one at a time.
mkdir disk
mount -t tmpfs -o size=$((12 * ($(wc -c </workloads/run-instructions) / 4096 + 1) * 4))k none disk
job='for each in $(seq 24); do
	cp /workloads/run-instructions disk/job$each && disk/job$each 5000000 && sleep 0.3 && rm disk/job$each || exit
done'
expect "a job that makes, runs and deletes programs works alone" sh -c "$job"
expect "and under record" pmu record -e cycles:u -c 100000 -- sh -c "$job"
expect_near "which has their names" 1200 2% row samples sym loop
rm -f disk/*
expect "and under record -g" pmu record -g -e cycles:u -c 1000000 -- sh -c "$job"

# ---- A reader that stalls. 3,000 samples are more than a pipe holds.
now() { cut -d ' ' -f 1 /proc/uptime; }
between() { awk 'NR == 1 { from = $1 } NR == 2 { print $1 - from }' "$1" "$2"; }
stalled() { sleep 6 && cat; }
slow() { for _ in 1 2 3 4 5 6; do sleep 1 && dd bs=16k count=1 2>/dev/null; done && cat; }
command='trap "cat /proc/uptime >ended; kill \$!; exit 0" INT TERM
	touch-pages 3000
	[ $0 = none ] || { sleep 1; cat /proc/uptime >began; }
	sleep 100 &
	[ $0 = none ] || kill -$0 $PPID
	wait'

# READER RECORD_ARGUMENT...
stream_to() {
	reader=$1
	shift
	rm -f ended
	now >began
	{
		pmu record -e page-faults:u -c 1 -o - "$@" 2>said
		echo $? >status
		now >exited
	} | $reader >stream.data
}

whole() { echo "$(row samples sym touch -i stream.data) $(accounts complete -i stream.data)"; }

stream_to stalled --duration 1 -- sh -c "$command" none
expect_between "--duration 1 ends the command on time" 1 1.4 between began ended
expect_between "pmu waits for the reader" 5.9 6.5 between began exited
expect_equal "and the recording is whole" "0 3000 true" "$(cat status) $(whole)"

mkfifo go
sh -c 'read -r _ <go; touch-pages 3000; sleep 2; touch-pages 1000' &
target=$!
{ sleep 0.5 && echo >go; } &
stream_to stalled --duration 1 -p $target
expect_equal "with -p, --duration 1 ends the measuring on time" "0 3000 true" "$(cat status) $(whole)"
wait

for signal in INT TERM; do
	stream_to stalled -- sh -c "$command" $signal
	expect_between "SIG$signal ends the command on time" 0 0.3 between began ended
	expect_between "SIG$signal: the reader gets 2 s" 1.9 2.6 between began exited
	expect_output "SIG$signal: then pmu fails" 125 cat status
	expect_match "SIG$signal: and says why" '^pmu: .*(reader|cut short)' cat said
	expect_status "SIG$signal: what arrived is not whole" 124 pmu report --strict -i stream.data
done
stream_to slow -- sh -c "$command" TERM
expect_equal "after a signal, a slow reader gets everything" "0 3000 true" "$(cat status) $(whole)"

# ---- The output of stat and report
pmu record -q -e page-faults:u -c 1 -o good.data -- touch-pages 100
chmod a+r good.data
# A script for sh, which writes more than a page to $0.
stat="pmu stat -j -e $(list_of page-faults:u 40) -o \$0 -- true"
report='pmu report -i good.data --script -o $0'
for writer in stat report; do
	eval "write=\$$writer"
	rm -rf /small/* bound closed
	echo earlier >/small/file
	cat /dev/zero >/small/filler 2>/dev/null
	expect_error "$writer -o on a full disk fails" 125 'No space left' sh -c "$write" /small/file
	expect_output "$writer -o keeps the earlier file" earlier cat /small/file
	expect_equal "$writer -o leaves no other" "file filler" "$(ls -A /small | xargs)"

	echo earlier >source
	: >bound
	mount -o bind source bound
	expect "$writer -o takes a bind-mounted file" sh -c "$write" bound
	umount bound
	expect "$writer -o writes it in place" grep -q page-faults source

	mkdir closed
	echo earlier >closed/file
	chmod 666 closed/file
	expect "$writer -o takes a file in a directory that it cannot write" as-nobody sh -c "$write" closed/file
	expect "$writer -o writes that in place" grep -q page-faults closed/file

	chmod 777 closed
	echo earlier >closed/file
	chmod 444 closed/file
	chown 65534 closed/file
	expect_status "$writer -o refuses a read-only file" 125 as-nobody sh -c "$write" closed/file
	expect_output "$writer -o leaves that alone" earlier cat closed/file
done
EOF
