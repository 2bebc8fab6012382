# shellcheck shell=sh
# tags: alone no-sanitize
# The hardware counters of this machine, where it has any, by tests/silicon/check. The arm64 board runs
# that too, so that it is known to work.

# shellcheck source=tests/silicon/lib.sh
. "$TESTS/silicon/lib.sh"

if need_events hardware; then
	take_report "this machine" "$TESTS/silicon/check" "$PMU"
	cat report
else
	expect_error "with no PMU, the report says why" 77 '^no PMU to use: .' "$TESTS/silicon/check" "$PMU"
fi

on_board arm64 --perf --sysctl kernel.perf_user_access=1 --sysctl kernel.perf_event_paranoid=2 <<'END'
. "$TESTS/silicon/lib.sh"
export UNIT_MS=15
parts() { sed -n 's/^right *\([^:]*\):.*/\1/p' report | sort -u | tr '\n' ,; }

take_report "with perf and the workloads" "$TESTS/silicon/check" "$PMU"
expect_output "every part is judged" 'known work,metrics,multiplexing,perf,rdpmc,record -g,stat,top,' parts
expect_match "the report names the core" '^cores .*cortex-a53' cat report
expect_match "and the kernel" "^kernel .*$(uname -r)" cat report

take_report "a plain user with busybox" as_user env PATH=/usr/bin sh "$TESTS/silicon/check" "$PMU"
expect_output "which leaves out only perf" 'known work,metrics,multiplexing,rdpmc,record -g,stat,top,' parts
END
