# shellcheck shell=sh
# The unchanged pmu.c under the fake kernel: machines that neither the host nor the boards are. There,
# a command's hardware events are its page faults, so the real page-faults:u gives the right answer.

# shellcheck source=tests/fake/lib.sh
. "$TESTS/fake/lib.sh"

need_fake || exit 0
expect "pmu.c links with the fake kernel" fake_compile_pmu || exit 0

# EVENT COUNT
list_of() { yes "$1" | head -n "$2" | paste -sd, -; }

# TEXT COUNT
repeated() { yes "$1" | head -n "$2" | paste -sd';' -; }

# STATUS MACHINE ARGUMENT... Prints every cause that the output names.
causes() {
	wanted_status=$1
	shift
	on "$@" >said 2>&1
	got_status=$?
	cat said >&2
	[ $got_status = "$wanted_status" ] || echo "status $got_status"
	while read -r cause pattern; do
		! grep -Eq "$pattern" said || echo "$cause"
	done <<-'END' | paste -sd' ' -
		paranoid paranoid(=| is)
		capability CAP_|cap-add
		seccomp seccomp
		security-module SELinux
		no-perf-events CONFIG_PERF_EVENTS
		device-tree device tree
		virtual-machine virtual machine
		lacking lacks the event
		too-large too large
		busy is busy
		other-user another user
		descriptors descriptors
		dead stays at 0
		modes cannot tell user from kernel
		packages whole packages
		offline offline
		old-kernel need Linux
	END
}

# ---- A command's counts

while IFS='|' read -r machine events options wanted; do
	# shellcheck disable=SC2086 # a list of options
	expect_output "'$machine': stat -e $events $options" "$wanted" shares "$machine" "$events" $options
done <<END
|instructions||100 instructions exact
hybrid|instructions,branches||100 instructions exact;100 branches exact
hybrid|{instructions,branches}||100 instructions exact;100 branches exact
hybrid|L1-dcache-load-misses||100 L1-dcache-load-misses exact
hybrid|instructions|-r 2|100 instructions exact
hybrid|instructions|--per-core-type|75 cpu_core instructions exact;25 cpu_atom instructions exact
hybrid|cpu_atom/instructions/||25 cpu_atom/instructions/ exact
hybrid stays|instructions||100 instructions exact
hybrid stays|cpu_atom/instructions/||0 cpu_atom/instructions/ exact
hybrid stays|instructions|--per-core-type|100 cpu_core instructions exact;0 cpu_atom instructions exact
hybrid counters=2|$(list_of branches 4)||$(repeated '100 branches scaled' 4)
hybrid counters=2|$(list_of branches 4)|--exact|$(repeated '100 branches exact' 4)
hybrid counters=3|$(list_of cpu_atom/branches/ 4)||$(repeated '25 cpu_atom/branches/ scaled' 4)
hybrid held=6|cpu_atom/instructions/||none cpu_atom/instructions/ not-counted
hybrid held=6|instructions|--per-core-type|none cpu_core instructions not-counted;none cpu_atom instructions not-counted
hybrid paranoid=2|instructions||100 instructions:u user-only
biglittle|instructions,branches||100 instructions exact;100 branches exact
biglittle|l1d_cache_refill,r3||100 l1d_cache_refill exact;100 r3 exact
biglittle|instructions|--per-core-type|75 armv8_cortex_a53 instructions exact;25 armv8_cortex_a72 instructions exact
biglittle|ld_spec||25 armv8_cortex_a72/ld_spec/ exact
biglittle|ld_spec:u||25 armv8_cortex_a72/ld_spec/u exact
biglittle|L1-dcache-load-misses||none L1-dcache-load-misses not-supported
biglittle linux=510|instructions||100 instructions exact
biglittle linux=510|L1-dcache-load-misses||none L1-dcache-load-misses not-supported
biglittle linux=510|instructions|--per-core-type|75 armv8_cortex_a53 instructions exact;25 armv8_cortex_a72 instructions exact
apple|instructions||100 instructions exact
apple paranoid=2|instructions||100 instructions:u user-only
no-exclude|instructions||100 instructions exact
no-exclude|instructions:u||none instructions:u not-supported
linux=310|instructions,{branches,branch-misses}||100 instructions exact;100 branches exact;100 branch-misses exact
linux=310 paranoid=2|instructions||100 instructions:u user-only
dead|cycles,instructions||none cycles not-counted;none instructions not-counted
dead|cycles,branch-misses||none cycles not-counted;none branch-misses not-counted
dead|instructions:u||none instructions:u not-counted
dead hybrid|instructions||none instructions not-counted
dead paranoid=2|instructions||none instructions:u not-counted
busy|instructions||none instructions not-counted
held=1|{$(list_of branches 6)}||$(repeated 'none branches not-counted' 6)
held=1|{$(list_of branches 6)}:W||$(repeated '100 branches:W scaled' 6)
held=1|$(list_of branches 6)|--exact|$(repeated '100 branches exact' 6)
held=5|branches,branch-misses||100 branches scaled;100 branch-misses scaled
held=6|branches||none branches not-counted
END

# MACHINE Prints how many threads took their 1,000 faults.
busy_threads() {
	on "$1" stat -j -o counts --per-thread -e instructions -- equal-threads 4 0 1000 >/dev/null &&
		values count status <counts | grep -c '^10[0-9][0-9] exact'
}
for machine in linux=310 hybrid biglittle; do
	expect_output "'$machine' counts each thread" 4 busy_threads $machine
done

# MACHINE Prints the statuses of the default events.
default_statuses() {
	on "$1" stat -j -o counts -- split 20 &&
		values event status <counts | grep -E '^(cycles|instructions|branch)' | cut -d' ' -f2 | uniq -c | xargs
}
for machine in hybrid biglittle apple no-exclude linux=310; do
	expect_output "'$machine' counts the default events" "4 exact" default_statuses $machine
done
expect_match "cycles over both kinds of core give the frequency" ',(0\.99.|1\.00.),GHz' \
	on biglittle stat -x, -e task-clock,cycles -- split 100
expect_error "--value prints no dead count" 125 'stays at 0' on dead stat --value -e cycles -- split 20
expect_status "and a dead counter meets no budget" 124 on dead stat --max instructions=1G -- split 20
expect_match "a group beside a watchdog is told how many counters are free" '5 counters are free' \
	on held=1 stat -e "{$(list_of branches 6)}" -- true

# ---- Whole CPUs: 1,000 events a tick on each; an uncore event's own config

while IFS='|' read -r machine options wanted; do
	# shellcheck disable=SC2086 # a list of options
	expect_output "'$machine': stat $options" "$wanted" whole_cpus "$machine" 2 $options
done <<'END'
cpus=256|-a -e instructions|instructions 504000 exact
cpus=256 linux=310|-a -e instructions|instructions 504000 exact
cpus=256|-C 99,104,255 -A -e branches|104 branches 2000 exact;255 branches 2000 exact;99 branches 2000 exact
cpus=256|-C 0,1,130 --per-core -e branches|S0-D0-C0 branches 4000 exact;S1-D0-C1 branches 2000 exact
cpus=256 hybrid|-a -e instructions|instructions 504000 exact
cpus=256 hybrid|-a --per-core-type -e instructions|cpu_atom instructions 256000 exact;cpu_core instructions 248000 exact
cpus=8 hybrid|-C 6,7 -e {instructions,branches}|branches 4000 exact;instructions 4000 exact
cpus=8 hybrid|-a -e cpu_atom/instructions/|cpu_atom/instructions/ 8000 exact
cpus=8 biglittle|-a -e instructions|instructions 16000 exact
cpus=8 biglittle linux=510|-C 3,4 -A -e instructions|3 instructions 2000 exact;4 instructions 2000 exact
cpus=8 apple|-a -e instructions|instructions 16000 exact
cpus=8|-a -e uncore_imc_0/event=5/|uncore_imc_0/event=5/ 20 exact
cpus=8|-a -A -e uncore_imc_0/event=5/|0 uncore_imc_0/event=5/ 10 exact;4 uncore_imc_0/event=5/ 10 exact
cpus=8|-a -e uncore_imc_0/event=0x101,name=split/|split 17179869188 exact
cpus=8|-a -e uncore_imc_1/reads/|uncore_imc_1/reads/ 16 MiB exact
cpus=8|-a -e uncore_imc/reads/|uncore_imc_0/reads/ 16 MiB exact;uncore_imc_1/reads/ 16 MiB exact
cpus=8|-a -e branches,uncore_imc_0/reads/|branches 16000 exact;uncore_imc_0/reads/ 16 MiB exact
END

# The soft limit is too low for 252 CPUs times 8 events.
default_on_many() {
	# shellcheck disable=SC3045 # dash and busybox have it
	ulimit -Sn 1024 && ticking cpus=256 1 -a -A && values event count status <counts |
		grep -c '^instructions 1000 exact'
}
# shellcheck disable=SC3045
if [ "$(ulimit -Hn)" = unlimited ] || [ "$(ulimit -Hn)" -ge 4096 ]; then
	expect_output "the default events, on each of 252 CPUs" 252 default_on_many
else
	skip_unavoidable "the default events on 252 CPUs" "the descriptor limit is under 4096"
fi

# ---- list

while IFS='|' read -r machine event wanted; do
	expect_match "'$machine': $event encodes" "$wanted" on "$machine" list --encode "$event"
done <<'END'
|uncore_imc_0/event=0xabc,umask=3,edge/|^type=20 config=0xa000403bc config1=0x0 config2=0x0$
|uncore_imc_1/queued,channel=9/|^type=21 config=0x5 config1=0x90 config2=0x0$
|cpu/event=0xc0,umask=1,cmask=2/u|^type=4 config=0x20001c0 .*exclude_kernel
hybrid|instructions|^type=0 config=0x400000001 
hybrid|instructions|^type=0 config=0xa00000001 
biglittle|l1d_cache_refill|^type=8 config=0x3 
biglittle|l1d_cache_refill|^type=10 config=0x3 
END

# MACHINE NAME Prints the cores that list an event, and whether it opens there.
listed() {
	on "$1" list --json >listing && values name core available <listing | sed -n "s|^$2 ||p" |
		paste -sd';' -
}

while IFS='|' read -r machine event wanted; do
	expect_output "'$machine': list on $event" "$wanted" listed "$machine" "$event"
done <<'END'
biglittle|inst_retired|cortex-a53 true;cortex-a72 true
biglittle|ld_spec|cortex-a72 true
biglittle|l2d_cache|cortex-a53 false;cortex-a72 false
biglittle|cycles|true
biglittle|L1-dcache-loads|false
no-exclude|cycles|true
no-exclude paranoid=2|cycles|false
apple|cycles|true
dead|cycles|false
busy|cycles|false
held=6|cycles|false
linux=310|instructions|true
linux=310|dummy|false
|uncore_imc_0/reads/|true
paranoid=2|uncore_imc_0/reads/|false
END

headings() { on "$1" list core | grep '^core' | xargs; }
expect_output "big.LITTLE gets two tables" "core (cortex-a53): core (cortex-a72):" headings biglittle
expect_no_match "list leaves out .scale and .unit files" '\.(scale|unit)' on '' list sysfs

probed() {
	on "$1" list --probe --json >probe && values hardware counters counters_held overflow_interrupt <probe
}
while IFS='|' read -r machine wanted; do
	expect_output "'$machine': --probe" "$wanted" probed "$machine"
done <<'END'
|true 6 0 true
counters=4 held=1|true 3 1 true
hybrid|true 6 0 true
biglittle|true 6 0 true
apple|true 6 0 true
no-exclude|true 6 0 true
linux=310|true 6 0 true
dead|false 0 0 false
no-pmu|false 0 0 false
enosys|false 0 0 false
END

# ---- Refusals

while IFS='|' read -r machine status arguments wanted; do
	# shellcheck disable=SC2086 # a list of arguments
	expect_output "'$machine': $arguments names only: $wanted" "$wanted" \
		causes "$status" "$machine" $arguments
done <<END
paranoid=4|125|stat -e cycles true|paranoid
paranoid=4|125|stat -a -e cycles true|paranoid
paranoid=4|0|stat true|paranoid
paranoid=4|0|list cycles|paranoid
paranoid=4|125|record true|paranoid
paranoid=1|125|stat -a -e cycles true|paranoid
paranoid=1|0|stat -a true|paranoid
no-exclude paranoid=2|125|stat -e cycles true|paranoid
enosys|125|stat -e cycles true|no-perf-events
enosys|125|stat -a -e cycles true|no-perf-events
enosys|0|stat -a true|no-perf-events
enosys|0|stat true|no-perf-events
enosys|0|list cycles|no-perf-events
enosys|125|record true|no-perf-events
no-pmu|125|record -e cycles true|device-tree
no-pmu|125|stat -e cycles true|device-tree
no-pmu|0|stat true|device-tree
no-pmu|0|list cycles|device-tree
busy|125|stat -e cycles true|busy
busy|125|record -e cycles true|busy
busy|0|stat true|busy
busy|0|list cpu-cycles|busy
dead|0|stat -e instructions split 20|dead
no-exclude|125|stat -e cycles:u true|modes
biglittle|125|stat -e l2d_cache true|lacking
biglittle|125|stat -e L1-dcache-loads true|old-kernel
|0|stat -e task-clock,{$(list_of branches 7)} true|too-large
|125|stat -e uncore_imc_0/reads/ true|packages
cpus=256|125|stat -C 101 true|offline
END

expect_error "Ubuntu's level is given with its fix" 125 'paranoid is 4.*paranoid=2' \
	on paranoid=4 stat -e cycles true
expect_error "an uncore event needs one of its CPUs" 125 'none of these CPUs' \
	on cpus=8 stat -C 1 -e uncore_imc_0/reads/ true
expect_error "a value must fit its split range" 125 'too large' \
	on '' list --encode uncore_imc_0/event=0x1000/

# MACHINE
faults_from_rusage() {
	on "$1" stat -j -o counts -- touch-pages 10000 && values event status count <counts |
		sed -n 's/^page-faults rusage //p'
}
for machine in paranoid=4 enosys; do
	expect_between "'$machine' gets its page faults from rusage" 10000 10300 faults_from_rusage $machine
done

# ---- record

# MACHINE ARGUMENT... Records, and writes the report's totals and rows to `report`, one a line.
profile() {
	machine=$1
	shift
	rm -f perf.data
	on "$machine" record "$@" >/dev/null && on "$machine" report --json -s sym >report.json &&
		tr -d '\n' <report.json | tr '{' '\n' >report
}

# MACHINE OPTION... Prints the share of `heavy`, if the recording is complete.
heavy_share() {
	profile "$@" -- split 300 && grep -q '"complete": true' report &&
		values sym percent <report | sed -n 's/^heavy //p'
}

for machine in '' hybrid biglittle 'biglittle linux=510' apple no-exclude linux=310 cpus=256; do
	expect_near "'$machine': cycles split 3:1" 75 6 heavy_share "$machine" -e cycles -F 4000
done
if need perf; then
	for machine in hybrid linux=310; do
		profile $machine -e cycles -- split 100 2>/dev/null
		expect_match "'$machine': perf reads the recording" ' heavy' perf report --stdio -i perf.data
	done
fi

last_cpu=$(($(getconf _NPROCESSORS_CONF) - 1))

# MACHINE Takes 3,000 faults on the first CPU and 1,000 on the last, and samples each as a hardware
# event and as itself. For both, prints the samples in `touch`, kept + lost - counted, whether it is
# complete, and how far its count is from the first's.
sample_on_both() {
	profile "$1" -e branch-misses,page-faults:u -c 1 -- \
		sh -c "taskset -c 0 touch-pages 3000; taskset -c $last_cpu touch-pages 1000" &&
		values samples counted lost complete <report | awk 'NF == 4 { print $1 + $3 - $2, $4, $2 }' >totals &&
		values sym samples <report | sed -n 's/^touch //p' | paste - totals |
		awk 'NR == 1 { truth = $4 } { print $1, $2, $3, $4 - truth }' | paste -sd';' -
}

has_exited() { [ -s ids ] && grep -q '^State:.Z' "/proc/$(cut -d' ' -f2 ids)/status"; }

# MACHINE The recorder is stopped until the command has exited, so no record tells of the loss.
lose_the_end() {
	rm -f ids
	on "$1" record --strict -e branch-misses -c 1 -m 128 -- taskset -c 0 \
		sh -c 'echo $PPID $$ >ids; kill -STOP $PPID; exec touch-pages 14000' &
	wait_for has_exited
	kill -CONT "$(cut -d' ' -f1 ids)"
	wait $!
}

if have taskset && taskset -c 0 true 2>/dev/null && taskset -c $last_cpu true 2>/dev/null; then
	for machine in hybrid biglittle linux=310; do
		expect_output "'$machine': every event of a task that migrates is sampled" \
			"4000 0 true 0;4000 0 true 0" sample_on_both $machine
	done
	for machine in hybrid linux=310; do
		expect_error "'$machine': samples lost at the very end are reported" 124 'lost.*full' \
			lose_the_end $machine
	done
else
	skip_unavoidable "sampling a task that migrates" "taskset cannot reach the first and last CPUs"
fi

expect_no_match "a healthy cycle counter gives no warning" warning \
	on '' record --strict -e cycles -- split 500
expect_error "one that stops halfway is caught" 124 'warning: cycles: .*stood still' \
	on stall=500 record --strict -e cycles -- split 1000
cp "$ERR" stalled
expect_between "and about half is said to be missing" 15 55 \
	sed -n 's/.*stood still for \([0-9.]*\)%.*/\1/p' stalled
expect_match "and the recording says so" '"complete": false' on '' report --json

expect "an event that is sampled each time loses none" on '' record --strict -e page-faults:u -- touch-pages 2000
expect_error "those that were counted and brought no sample are lost" 124 'warning: .* 10[0-9] samples \(4\.[78]%\) were lost' \
	on drops record --strict -e page-faults:u -- touch-pages 2000

# MACHINE
fallback() { profile "$1" -- split 100 && grep -q '"heavy"' report && values name <report | grep .; }
for machine in no-pmu dead busy; do
	expect_match "'$machine': the default event falls back to cpu-clock" '^cpu-clock' fallback $machine
done
for event in cycles instructions; do
	expect_error "dead $event that were asked for get a warning" 124 "warning: $event" \
		on dead record --strict -e $event -- split 200
	cp "$ERR" dead
	expect_no_match "and no claim of full coverage" '100.0% coverage' cat dead
done
