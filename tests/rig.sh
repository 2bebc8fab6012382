# shellcheck shell=sh
# tags: no-sanitize busybox
# The rig itself: each check can fail, and the workloads have the sizes that they claim.

# Prints the verdicts that a script earns, keeping them out of the totals.
verdicts() {
	echo "$1" >inner.sh
	: >inner
	FULL=${2-} RESULTS=$PWD/inner sh -c '. "$TESTS/lib.sh"; run_checks ./inner.sh' >/dev/null
	cut -d ' ' -f 1 inner | xargs
}

while read -r script; do
	expect_output "fails: $script" fail verdicts "$script"
done <<'END'
expect x false
expect_status x 3 true
expect_output x a echo b
expect_output x a sh -c 'echo a; exit 1'
expect_match x a echo b
expect_no_match x a echo a
expect_no_match x a false
expect_no_match x '(' echo a
expect_error x 1 a false
expect_near x 100 2% echo 103
expect_near x 100 2 echo 97
expect_near x 0 2 true
expect_near x 0 2 echo text
expect_near x '' 2 echo 0
expect_near x 100 2 echo 100 100
expect_between x - 5 echo 6
expect_between x '' 5 echo 4
expect_equal x a b
expect_equal x '' ''
expect_misspelt x true
exit 3
echo a | expect x grep -q b
END
expect_output "a tolerance includes its ends" "pass pass" \
	verdicts 'expect_near x 100 2% echo 102; expect_near x 5e9 1 echo 4999999999'
expect_output "a missing tool is a skip" skip verdicts 'need no-such-tool'
expect_output "and a failure under --full" fail verdicts 'need no-such-tool' 1
expect_output "an unavoidable skip stays one" skip verdicts 'skip_unavoidable x y' 1
expect_status "a command that hangs is ended" 124 time-limit 1 sleep 100
expect_status "subjects can be interrupted" 130 sh -c 'kill -INT $$'
expect_between "as_user is not root" 1 - as_user id -u
expect_error "deny-perf refuses events" 2 'not implemented' deny-perf ENOSYS can-count user

faults() {
	perf stat -x, -e page-faults:u -- "$@" 2>&1 >/dev/null | cut -d, -f1
}

if need perf && need_events; then
	expect_near "touch-pages takes its faults" $(($(faults touch-pages 0) + 10000)) 1% \
		faults touch-pages 5000 2
	expect_near "equal-threads takes its faults" $(($(faults equal-threads 4 0 0) + 10000)) 1% \
		faults equal-threads 4 0 2500
fi
