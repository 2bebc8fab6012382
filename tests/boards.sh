# shellcheck shell=sh
# tags: no-sanitize timeout=300
# The boards are what the other subjects take them for. perf is the judge.

cat >judge.sh <<'EOF'
count() {
	event=$1
	shift
	perf stat -x, -e "$event" -- "$@" 2>&1 >/dev/null | awk -F, 'NF > 3 { print $1; exit }'
}
samples() {
	perf record -q -e cycles:u -c 100000 -o "$1" -- run-instructions 100000000 &&
		perf script -i "$1" -F ip | wc -l
}
EOF

for board in arm64 armv7; do
	if on_board $board --perf --put judge.sh --get board.data <<'EOF'; then
. ./judge.sh
expect_near "run-instructions runs as many" 20000000 0.1% count instructions:u run-instructions 20000000
expect_near "overflow interrupts arrive" 1000 1% samples board.data
perf record -q -e cycles:u -c 100000 split 300
expect_near "split spends 75% in heavy" 75 1 sh -c "perf report -q -s sym | awk '/heavy/ { print \$1 + 0 }'"
full=instructions,instructions,instructions,instructions
[ "$(uname -m)" != aarch64 ] || full=$full,instructions,instructions
expect_no_match "a full group counts" 'not counted|not supported' perf stat -e "{$full}" true
expect_match "but not beside a watchdog" 'not counted' hold-counter perf stat -e "{$full}" true
expect_error "a plain user is locked out" 2 'Permission denied' as_user can-count user
EOF
		need perf && expect_near "a recording comes back from $board" 1000 1% \
			sh -c 'perf script -i board.data -F ip | wc -l'
		rm board.data
	fi
done

on_board arm64 --fault wrong-interrupt --perf --put judge.sh <<'EOF'
. ./judge.sh
expect_near "a miswired PMU counts" 20000000 0.1% count instructions:u run-instructions 20000000
expect_between "and does not sample" 0 10 samples none.data
EOF

on_board arm64 --fault no-pmu --fault full-disk --fault throttle --cpus 2 <<'EOF'
expect_error "no-pmu has no hardware events" 2 'No such file' can-count hardware
expect_error "full-disk fills up" 1 'No space' dd if=/dev/zero of=/small/file bs=1k count=100
expect_output "throttle lowers the rate" 1000 cat /proc/sys/kernel/perf_event_max_sample_rate
expect_output "--cpus sets the number of CPUs" 2 nproc
EOF

# RELEASE PAGE_SIZE PMUS BOARD...: PMUS is each core PMU in sysfs, with its CPUs.
board_is() {
	printf "release='%s' page=%s pmus='%s'\n" "$1" "$2" "$3" >facts.sh
	shift 3
	on_board "$@" --put facts.sh --get back <<'EOF' || return
. ./facts.sh
core_pmus() {
	cd /sys/bus/event_source/devices || return
	for pmu in arm* cpu; do
		[ ! -d $pmu ] || echo $pmu $(cat $pmu/cpus 2>/dev/null)
	done | xargs
}
expect_match "the kernel is $release" "^$release" uname -rmv
expect_match "a page is $page KiB" "^KernelPageSize: +$page kB" cat /proc/self/smaps
expect_match "the PMUs are $pmus" "^$pmus\$" core_pmus
expect "a hardware event opens" can-count hardware
echo sent >back
EOF
	expect_output "a file comes back from $*" sent cat back
	rm -f back
}

board_is '5\.10\..*aarch64' 4 'armv8_pmuv3 0' arm64 --kernel 5.10
board_is '.* 6\.1\.176-' 4 'armv8_pmuv3 0' arm64 --kernel 6.1.176
board_is '6\.12\.' 16 'armv8_pmuv3[_0]* 0' arm64 --kernel 6.12-16k
board_is '([7-9]|[1-9][0-9])\.' 4 'armv8_cortex_a53 0-1 armv8_cortex_a72 2-3' \
	arm64 --kernel newest --pmus big-little
board_is '6\.12\.' 4 'armv8_cortex_a53 0-1' arm64 --kernel 6.12 --pmus partial
board_is '6\.12\..*riscv64' 4 cpu riscv64

on_board arm64 --memory 512 <<'EOF'
expect_between "--memory sets the memory" 400000 524288 awk '/^MemTotal/ { print $2 }' /proc/meminfo
expect_match "test.sh passes under busybox" '^[1-9][0-9]* passed, 0 failed' \
	"$ROOT/test.sh" $(grep -l '^# tags:.* busybox' "$TESTS"/*.sh)
EOF
