# shellcheck shell=sh
# Each refusal names its cause and no other. A check gives the causes, then the exit status. Those
# that need other hardware or another kernel are in fake.sh.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

F=page-faults:u

if [ -e /proc/sys/kernel/perf_event_paranoid ]; then
	for error in EPERM ENOSYS; do
		expect_output "seccomp's $error" "seccomp 125" causes deny-perf $error pmu stat -e $F true
		expect_output "seccomp's $error, for whole CPUs" "seccomp 125" \
			causes deny-perf $error pmu stat -a -e cpu-migrations true
		expect_output "seccomp's $error, where /proc stands in" "seccomp 0" \
			causes deny-perf $error pmu stat -a true
		expect_output "seccomp's $error, in list" "seccomp 0" causes deny-perf $error pmu list software
	done
	expect_output "the default events outlive seccomp" "seccomp 0" causes deny-perf EPERM pmu stat true
	deny-perf EPERM pmu stat -j -o counts -- sh -c 'touch-pages 10000; sleep-often 20; split 50'
	from_rusage() { values 'event status count' counts | sed -n "s/^$1 rusage //p"; }
	expect_between "with page faults from rusage" 10000 10600 from_rusage page-faults
	expect_between "and context switches" 20 - from_rusage context-switches
	expect_between "and the time" 45e6 - from_rusage task-clock
	expect_between "faults that need no disk are minor" 3000 3600 \
		deny-perf EPERM pmu stat --value -e minor-faults -- touch-pages 3000
	expect_status "which --strict does not take" 124 deny-perf EPERM pmu stat --strict -e faults true
fi

if need_events; then
	# shellcheck disable=SC3045 # dash and busybox have it
	limited() { ulimit "$1" 40 && pmu stat -e "$(list_of $F 50)" true; }
	expect_output "the soft descriptor limit is raised" 0 causes limited -Sn
	expect_output "the hard one is named" "descriptors 125" causes limited -n

	if grep -q '^flags.* hypervisor' /proc/cpuinfo && ! have_events hardware; then
		expect_output "a virtual machine without a PMU" "virtual-machine 125" \
			causes pmu stat -e cycles true
		expect_output "is said once for the default events" 1 \
			sh -c 'pmu stat true 2>&1 | grep -c "no hardware PMU"'
	else
		skip_unavoidable "a virtual machine without a PMU" "this is not one"
	fi
fi

on_board arm64 <<'EOF'
. "$TESTS/stat/lib.sh"
I=instructions:u

expect_output "Debian's level 3" "paranoid 125" causes as_user pmu stat -e $I true
expect_match "is given with its fix" 'paranoid is 3.*paranoid=2' as_user pmu stat true
expect_output "root in a user namespace" "capability 125" causes unshare -r pmu stat -e $I true
sysctl -qw kernel.perf_event_paranoid=4
expect_error "Ubuntu's level 4" 125 'paranoid is 4.*paranoid=2' as_user pmu stat -e $I true

sysctl -qw kernel.perf_event_paranoid=2
expect_output "kernel mode at level 2" "paranoid 125" causes as_user pmu stat -e cycles:k true
expect_error "needs level 1" 125 'paranoid is 2.*paranoid=1' as_user pmu stat -e cycles:k true
expect_output "whole CPUs at level 2" "paranoid 125" causes as_user pmu stat -a -e cycles true
expect_error "need level 0" 125 'paranoid is 2.*paranoid=0' as_user pmu stat -a -e cycles true
expect_error "or a capability, for root" 125 'CAP_PERFMON' unshare -r pmu stat -a -e cycles true
expect_output "another user's process" "other-user 125" causes as_user pmu stat -e $I -p 1 true
expect_output "seccomp, whatever the level" "seccomp 125" causes as_user deny-perf EPERM pmu stat -e $I true

expect_output "an event of another core" "lacking 125" causes pmu stat -e ld_spec true
expect_output "an event that the kernel does not list" "lacking 125" causes pmu stat -e l1d_cache_refill true
expect_output "a generic event that the core lacks" "lacking 125" causes pmu stat -e node-loads true
expect_output "a portable name with no equal" "no-equal 125" causes pmu stat -e fp-ops true
expect_output "a group too large" "too-large 125" causes pmu stat -e "{$(list_of $I 8)}" true
expect_output "a counter that is held" "held 0" causes hold-counter pmu stat -e "{$(list_of $I 6)}" true
expect_output "every counter held" "held 0" causes $(yes hold-counter | head -n 6) pmu stat -e $I true
expect_output "too many breakpoints" "slots 0" causes pmu stat -e "$(list_of mem:0x1000:w 17)" true

expect_output "tracefs closed to a user" "unreadable 125" causes as_user pmu stat -e sched:sched_switch true
umount /sys/kernel/tracing
expect_output "tracefs not mounted" "unmounted 125" causes as_user pmu stat -e sched:sched_switch true
expect_output "also in list" "unmounted 125" causes as_user pmu list tracepoint
expect_output "root mounts one for itself" 25 pmu stat --value -e sched:sched_process_fork -- fork-many 25
expect_match "also in list" '^  sched:sched_switch$' pmu list 'sched:*'
expect_output "which the command does not see" "$(readlink /proc/self/ns/mnt; cat /proc/mounts)" \
	pmu stat -e sched:sched_switch -- sh -c 'readlink /proc/self/ns/mnt; cat /proc/mounts'
expect_output "pmu left nothing mounted, and changed no level" 2 \
	sh -c 'grep tracefs /proc/mounts; cat /proc/sys/kernel/perf_event_paranoid'
EOF
