# shellcheck shell=sh
# Tracepoints: their fields in --script, --filter, and the folding of those that counted zero.

if need python3; then
	# shellcheck source=tests/report/lib.sh
	. "$TESTS/report/lib.sh"
	wanted='wide=18446744073709551614 word=-3 pointer=0xc0001234 negative=-70000 half=-2 byte=-128 flag=1'
	wanted="$wanted"' full=abcd comm=a\x1b[2J ports={80,443} charge={65,0,200,1}'
	wanted="$wanted path=/a/path near=close bytes={1,2,3} outside=? "
	for order in little big; do
		for word in 4 8; do
			"$PYTHON" -S "$TESTS/tracepoints/forge.py" $order $word >forged.data
			expect_output "every kind of field: $order-endian, $word bytes a word" "test:probe: $wanted" \
				pmu script -i forged.data -F event,trace
		done
	done
	"$PYTHON" -S "$TESTS/tracepoints/forge.py" little 8 16384 >forged.data
	expect_output "16,384 formats are read" "test:probe: $wanted" pmu script -i forged.data -F event,trace
	"$PYTHON" -S "$TESTS/tracepoints/forge.py" little 8 16385 >forged.data
	expect_error "one more is refused" 125 'more than 16,384 formats' pmu script -i forged.data
fi

# The fields that both print under one name.
common_fields() {
	"$@" -F event,trace 2>/dev/null | awk '{
		line = $1
		for (i = 2; i <= NF; i++)
			if ($i ~ /^((prev_|next_|old_)?(pid|prio)|(prev|next)_comm|filename|runtime|sig|code)=/)
				line = line " " $i
		print line
	}'
}

against_perf() {
	set -- -e sched:sched_switch,sched:sched_process_exec,sched:sched_stat_runtime,signal:signal_generate
	unshare -m sh traced pmu record -q "$@" -o pmu.data -- sh -c 'sleep-often 20; true'
	unshare -m sh traced perf record -q -N --no-bpf-event "$@" -o perf.data -- sh -c 'sleep-often 20; true'
	for file in pmu.data perf.data; do
		common_fields pmu script -i $file >ours
		common_fields perf script -i $file >theirs
		expect_between "$file has fields" 20 - grep -c = theirs
		expect "$file: they are perf's" diff theirs ours
	done

	unshare -m sh traced pmu record -q "$@" --switch-output=0.1s -o ring -- sleep-often 30 10000
	set -- ring.*
	expect_match "a later file of a ring has the formats" prev_comm=sleep-often pmu script -i "$2"
}

# In a namespace, so that the host's mounts stay as they are.
cat >traced <<'END'
[ -d /sys/kernel/tracing/events ] || mount -t tracefs none /sys/kernel/tracing && "$@"
END
if need_root && need_events kernel; then
	if unshare -m sh traced test -d /sys/kernel/tracing/events/raw_syscalls 2>/dev/null; then
		# shellcheck disable=SC2016 # the inner shell expands it
		unshare -m sh traced sh -c '. "$TESTS/lib.sh"; . "$TESTS/tracepoints/checks.sh"'
		! need perf || against_perf
		expect_output "where tracefs is not mounted, root gets a private one" '1 0' unshare -m sh -c '
			umount -l /sys/kernel/tracing /sys/kernel/debug 2>/dev/null
			echo $(pmu stat --value -e sched:sched_process_exec -- sh -c "! grep -q tracefs /proc/mounts >&2" >value &&
				pmu stat --value -e sched:sched_process_exec -- true) $(grep -c tracefs /proc/mounts)'
	else
		skip_unavoidable "checks of this kernel's tracepoints" "tracefs cannot be mounted, or lacks them"
	fi
fi

on_board armv7 <<'END'
. "$ROOT/tests/tracepoints/checks.sh"
END
