# shellcheck shell=sh
# The ways of counts.table, on the board.

# OPTION...
launched() {
	# shellcheck disable=SC2086 # lists of words
	${WRAPPER-} pmu stat --json --strict -e "$EVENTS" "$@" -- run-steps $STEPS
}

attached() {
	# shellcheck disable=SC2086 # a list of words
	run-steps stop , $STEPS &
	wait_for grep -q '^State:.T' /proc/$!/status
	pmu stat --json --strict -e "$EVENTS" -p $! -- sh -c 'kill -CONT $0; exec sleep 100' $!
}

# LEVEL COMMAND...: with kernel.perf_user_access at that level, where there is one.
with_user_access() {
	switch=/proc/sys/kernel/perf_user_access level=$1
	shift
	[ -e $switch ] || exec "$@"
	read -r former <$switch
	trap 'echo "$former" >$switch' EXIT
	echo "$level" >$switch
	"$@"
}
