# shellcheck shell=sh
# The part of tests/runtimes.sh that runs on each board, with the programs in ./board.

# shellcheck source=tests/runtimes/checks.sh
. "$TESTS/runtimes/checks.sh"
TURNS=500000

case $(uname -m) in
aarch64)
	expect "the core has SVE" grep -qw sve /proc/cpuinfo
	check_nested SVE board/sve 2000000
	check_starts "stripped, with no tables" board/stripped 2000000
	cp stacks.data stripped.data
	check_stripped busybox busybox 50 awk 'BEGIN { for (i = 0; i < 40000; i++) seen[i % 997] += length(i "") }'
	check_go_detours Go board/go 20000000
	check_go "stripped Go" board/go 150000000
	cp stacks go.stacks
	;;
riscv64)
	check_nested "unwind tables" board/nested 2000000
	check_chain "shared library" board/shared plain signal thread
	# The workloads are linked with musl, whose entry point leaves a stale return address here.
	expect_match "musl: stacks are whole" ' (9[5-9]|100)\.[0-9]% of stacks whole' pmu record -g -- split 100
	# A pmu that does not know this machine's name has no unwinder for it, as on 32-bit RISC-V.
	sed s/riscv64/unknown/g "$(command -v pmu)" >pmu-elsewhere && chmod +x pmu-elsewhere
	# This kernel's walk of frame pointers takes page faults, which can deadlock it in a switch.
	for options in --off-cpu '-g -e context-switches' '--call-graph fp -e sched:sched_switch'; do
		# shellcheck disable=SC2086 # a list of words
		expect_output "$options: no frame pointer is followed" untouched \
			pmu record -q $options -- board/stray-pointer
		# shellcheck disable=SC2086
		expect_output "$options: nor where there is no unwinder" untouched \
			./pmu-elsewhere record -q $options -- board/stray-pointer
		expect_match "$options: and those stacks are marked" '100.00%.*truncated' pmu report -g
	done
	;;
*)
	check_starts "stripped Thumb code" board/thumb 2000000
	check_starts "stripped ARM code" board/arm 2000000
	check_stripped sqlite3 libsqlite3 15 sqlite3 :memory: 'create table t(a, b);
		with recursive c(x) as (select 1 union all select x + 1 from c where x < 15000)
		insert into t select x, hex(x * 2654435761 % 1000003) from c; create index i on t(b);'
	expect_between "sqlite3: stacks are whole" 95 100 accounted whole_stacks
	expect_between "sqlite3: its interpreter has its one caller" 99 100 \
		share ';__libc_start_main;.*;sqlite3_step;sqlite3VdbeExec' ';sqlite3VdbeExec'
	;;
esac
