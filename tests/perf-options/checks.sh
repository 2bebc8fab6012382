# shellcheck shell=sh
# What tests/perf-options.sh runs for each perf. $WHICH is `system` or `newest`.

perf() { HOME=$PWD DEBUGINFOD_URLS='' command perf "$@"; }
# With --no-group in its place, perf 6.1 crashes on some streams.
printf '[report]\ngroup = false\n' >.perfconfig

# A copy under a name of its own, since -a also sees other subjects' programs, which may soon be gone.
cp "$(command -v split)" own-split

# Each prints a line for each event that has samples: its name, its samples, their period, and the
# period in that copy's `heavy`.
perf_figures() {
	perf report -i "$1" --stdio --no-children --no-branch-stack -g none \
		-n --show-total-period -s dso,sym </dev/null 2>perf.err | awk -F "'" '
		/^# Samples:/ { name = $2 }
		/^ *[0-9]/ {
			split($0, word, " ")
			samples[name] += word[2]
			period[name] += word[3]
			heavy[name] += word[4] == "own-split" && word[6] == "heavy" ? word[3] : 0
		}
		END { for (name in samples) printf "%s %d %.0f %.0f\n", name, samples[name], period[name], heavy[name] }' | sort
}
our_figures() {
	jq -r '.events[] | select(.samples > 0) |
		"\(.name) \(.samples) \(.period) \([.rows[] | select(.dso == "own-split" and .sym == "heavy").period] | add // 0)"' ours.json | sort
}

# FILE [PERF'S FILE]. A busy machine may lose samples, and may lack some names.
same() {
	perf_figures "${2:-$1}" >theirs
	pmu report --json -s dso,sym -i "$1" >ours.json && our_figures >ours && [ -s ours ] && diff theirs ours &&
		! jq -r '.warnings[]' ours.json | grep -Ev 'no name|were lost|throttled|stacks whole'
}

# CAUSE FILE [PERF'S FILE]. Even in a marked report, an event that is called complete must be right.
either() {
	same "$2" "${3-}" && return
	marked "$1" "$2" || return
	jq -r '.events[] | select(.complete).name + " "' ours.json >whole
	our_figures | grep -Ff whole >ours
	grep -Ff whole theirs | diff - ours
}

# CAUSE FILE, for a stream that perf cannot read back.
unaided() {
	marked "$1" "$2" || query '.events[0] | .complete and .rows[0].sym == "heavy"' -s sym -i "$2" | grep -x true
}

# FILE: the frames in the program's own functions, which both tools can name.
own_frames() {
	perf script --no-inline -i "$1" | grep -Eo ' (heavy|light|main)\+0x[0-9a-f]+' >theirs
	pmu script -i "$1" | grep -Eo ' (heavy|light|main)\+0x[0-9a-f]+' >ours
	grep -q ' main+' theirs
}

stacks() { same "$1" && own_frames "$1" && ours_has_theirs 3; }

# FILE: each part that --switch-output made of it, if it holds samples.
pieces() {
	_judged=
	for piece in "$1".[0-9]*; do
		[ -n "$(perf_figures "$piece")" ] || continue
		same "$piece" || return
		_judged=1
	done
	[ -n "$_judged" ]
}

# NAME FORMS JUDGE CAUSE OPTION...
# Options that only add a field or a kind of record share a row: a misread one spoils the rest.
cat >table <<'END'
fields     file,stream stacks  -               -g -d -W -R -I -T -P --phys-data --data-page-size --code-page-size --transaction --sample-cpu --sample-identifier
records    file,stream same    -               --switch-events --buildid-mmap -k monotonic --aio -s --timestamp-boundary -e cpu-clock:u,task-clock:u
sparse     file,stream same    -               --no-timestamp --per-thread --synth=no --no-buffering -i -c 700000 --no-period
delayed    file        same    -               -D 5 --buildid-all -e {cpu-clock,task-clock}:u
terms      file,stream same    -               -e cpu-clock/name=mine,call-graph=fp,period=900000/u,task-clock/time=0/u
dwarf      file,stream stacks  -               --call-graph dwarf,1024
registers  file        stacks  -               -g --user-regs
zstd       file,stream stacks  -               -z -m 8 --call-graph dwarf,4096
threads    file        either  --threads       --threads
threads-z  file        either  --threads       --threads -z
leader     file,stream either  :S              --running-time -e {cpu-clock,task-clock}:Su
read       file        either  :S              -e cpu-clock:Su
unweighed  file        marked  period          --no-period
overwrite  file        either  overwrit        --overwrite
wrapped    file,stream marked  overwrit        --overwrite -m 1 -F 4000
tail       file        same    -               --tail-synthesize
tail       stream      unaided tail-synthesize --tail-synthesize
switched   file        pieces  -               --switch-output=2K -m 1
END
[ "$WHICH" = system ] || cat >>table <<'END'
memory     file,stream stacks  -               -g -d --data-mmap --sample-mem-info
latency    file,stream same    -               --latency
inodes     file,stream same    -               --no-buildid-mmap
deferred   file,stream stacks  -               --call-graph fp,defer -e cpu-clock
deferred-z file        stacks  -               --call-graph fp,defer -e cpu-clock,task-clock -z
END
if is_root && have_events cpu; then
	echo 'system file same - -a --namespaces --all-cgroups' >>table
fi

# FILE OPTION...
perf_record() {
	_file=$1
	shift
	case " $* " in *' -e '*) ;; *) set -- -e cpu-clock:u "$@" ;; esac
	case " $* " in *' -c '* | *' -F '*) ;; *) set -- -F 1500 "$@" ;; esac
	set -- perf record -N --no-bpf-event "$@"
	case $_file in
	*.stream) "$@" -o - ./own-split 60 >"$_file" ;;
	*) "$@" -o "$_file" ./own-split 60 ;;
	esac </dev/null 2>"$_file.log" || mv "$_file.log" "$_file.refused"
}

# FUNCTION: calls it with FILE JUDGE CAUSE OPTION... for each form of each row.
each_row() {
	while read -r name forms judge cause options; do
		for form in file stream; do
			# shellcheck disable=SC2086 # a list of options
			case $forms in *$form*) "$1" "$name.$form" "$judge" "$cause" $options ;; esac
		done
	done <table
}

# perf mostly sleeps, so six run at a time.
started=0
record_row() {
	file=$1
	shift 3
	perf_record "$file" "$@" &
	[ $((started += 1)) -lt 6 ] || { wait && started=0; }
}

judge_row() {
	file=$1 judge=$2 cause=$3
	shift 3
	if [ -e "$file.refused" ]; then
		skip_unavoidable "$file: $*" "perf refuses: $(head -n 2 "$file.refused" | xargs)"
	elif [ "$cause" = - ]; then
		expect "$file: $*" "$judge" "$file"
	else
		expect "$file: $*" "$judge" "$cause" "$file"
	fi
}

each_row record_row
wait
each_row judge_row

# pmu's own recordings

# FILE: perf finds every sample, and has no complaint.
perf_reads() {
	pmu report --json -s dso,sym -i "$1" >ours.json && our_figures >ours && [ -s ours ] || return
	perf_figures "$1" | diff - ours && ! grep . perf.err
}

# FILE: and the same frames in the program's own functions.
perf_reads_stacks() { perf_reads "$1" && own_frames "$1" && diff theirs ours; }

# FILE: and the switches of tasks.
perf_reads_switches() {
	perf_reads "$1" && perf script --show-switch-events -i "$1" | grep -m 1 'PERF_RECORD_SWITCH.* OUT'
}

# FILE: and each thread's count.
perf_reads_counts() {
	perf_reads "$1" || return
	perf report --stdio -T -i "$1" | awk 'on && $3 ~ /^[1-9]/ { print $2, $3 } /PID +TID/ { on = 1 }' | sort >theirs
	pmu report -T -i "$1" | awk '$1 ~ /^[0-9]/ { print $2, $1 }' | sort >ours
	[ -s theirs ] && diff theirs ours
}

cat >table <<'END'
own          file,stream perf_reads          - -e cpu-clock:u
own-default  file,stream perf_reads          - -F 1500
own-events   file,stream perf_reads          - -e cpu-clock:u,page-faults:u -c 500000 -d -k realtime
own-group    file,stream perf_reads          - -e {cpu-clock,task-clock}:u -i
own-delayed  file        perf_reads          - -e cpu-clock:u -D 5 -m 1 --all-user
own-stacks   file,stream perf_reads_stacks   - -e cpu-clock:u -g
own-fp       file,stream perf_reads_stacks   - -e cpu-clock:u --call-graph fp
own-dwarf    file        perf_reads_stacks   - -e cpu-clock:u --call-graph dwarf,1024
own-counts   file        perf_reads_counts   - -e cpu-clock:u -s
own-switches file,stream perf_reads_switches - -e cpu-clock:u --switch-events
own-pieces   file        pieces              - -e cpu-clock:u -F 4000 --switch-output=8K
own-limited  file        perf_reads          - -e cpu-clock:u -F 4000 -m 1 --max-size 12K
own-wall     file,stream perf_reads          - --wall -F 500
own-stopped  file        perf_reads          - --wall -F 500 --stop-threads
END
! have_events kernel || echo 'own-waits file,stream perf_reads - --off-cpu -e cpu-clock' >>table
! have_events cpu || echo 'own-system file,stream perf_reads - -a -g -e cpu-clock' >>table

record_own_row() {
	file=$1
	shift 3
	set -- "$@" -- sh -c 'sleep 0.02; exec ./own-split 60'
	case $file in
	*.stream) pmu record -q -o - "$@" >"$file" ;;
	*) pmu record -q -o "$file" "$@" ;;
	esac </dev/null 2>"$file.log"
}
each_row record_own_row
each_row judge_row

# Directories

if [ -s threads.file/data ]; then
	expect "the data file of --threads is not the recording" either --threads threads.file/data threads.file
fi
# What --kcore makes, less its copy of the kernel's memory.
mkdir -p kcore/kcore_dir
cp dwarf.file kcore/data
expect "the directory of --kcore" either '--kcore|/data' kcore dwarf.file

# Other commands that write the format

perf inject -b -i terms.file -o injected.file
perf inject -b -i terms.file -o - >injected.stream
perf inject -i - -o from-stream.file <terms.stream
for file in injected.file injected.stream from-stream.file; do
	expect "perf inject: $file" same $file
done
perf stat record -e task-clock:u -o counts.file true 2>/dev/null
perf stat record -e task-clock:u -o - true 2>/dev/null >counts.stream
for file in counts.file counts.stream; do
	expect "perf stat record: $file is not 0 samples" marked 'perf stat' $file
done

# Tracepoints

cat >trace <<'END'
events=sched:sched_process_exec,sched:sched_switch,syscalls:sys_enter_exit_group
perf record -q -N --no-bpf-event -e $events -o traced-perf.file sleep-often 5 10 &
perf record -q -N --no-bpf-event -e $events -o - sleep-often 5 10 >traced-perf.stream &
pmu record -q -e $events,cpu-clock -g -o traced-own.file sleep-often 5 10
pmu record -q -e $events -o - sleep-often 5 10 >traced-own.stream
pmu record -q -e $events -o traced-killed.file sh -c '
	for try in $(seq 20); do
		sleep 0.5
		pmu script -i traced-killed.file 2>&1 | grep -q sched_process_exec && break
	done
	kill -KILL $PPID' &
wait
END
# In a namespace, so that the host's mounts stay as they are.
with_tracefs() { unshare -m sh -c 'cd /sys/kernel && { [ -d tracing/events ] || mount -t tracefs none tracing; } && cd "$0" && "$@"' "$PWD" "$@"; }
if with_tracefs test -d /sys/kernel/tracing/events/syscalls 2>/dev/null && have_events kernel; then
	with_tracefs sh trace 2>trace.log
else
	on_board arm64 --perf --get 'traced-*' <trace || exit 0
fi

expect "perf's tracepoints: file" same traced-perf.file
expect "perf's tracepoints: stream" same traced-perf.stream

# shellcheck disable=SC2002 # perf takes a stream only from a pipe
perf_on() {
	case $1 in
	*.stream) cat "$1" | perf "$2" -i - ;;
	*) perf "$2" -i "$1" ;;
	esac
}
quiet_report() { { perf_on "$1" report >/dev/null; } 2>&1; }
for file in traced-own.file traced-own.stream; do
	expect_match "$file has the fields of an exec" 'sched_process_exec: filename=.*sleep-often pid=[0-9]+' perf_on $file script
	expect_match "and of a switch" 'sched_switch: .*sleep-often.* ==> ' perf_on $file script
	expect_match "and of another system's event" 'sys_enter_exit_group: error_code: 0x0+$' perf_on $file script
	expect_output "perf report has no complaint about $file" '' quiet_report $file
	expect_output "pmu still names the events of $file" 'sched:sched_process_exec 1' \
		query '.events[0] | "\(.name) \(.samples)"' -i $file
done
expect_match "perf reads a killed recording of tracepoints" 'sched_process_exec' perf_on traced-killed.file script
if need_conda samply 0.13; then
	expect "samply imports pmu's tracepoints" env HOME="$PWD" "$CONDA/samply" import --save-only -o samply.json traced-own.file
	expect_match "and has a marker by its name" '^syscalls:sys_enter_exit_group$' jq -r '.. | strings' samply.json
fi
