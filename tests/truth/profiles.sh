# shellcheck shell=sh
# The ways of profiles.table. Each prints what record said, then the profile, and has the status of
# --strict.

# ARGUMENT...
sample() {
	rm -f perf.data
	${WRAPPER-} pmu record -q --strict ${EVENT:+-e "$EVENT"} "$@" 2>said
	status=$?
	cat said
	${WRAPPER-} pmu report --json -s sym ${ONLY:+--comms "$ONLY"} 2>/dev/null | sed -n 's/^ *{/{/p'
	# For a plain user pmu adds :u, which --strict refuses however sound the profile is.
	[ -z "${WRAPPER-}" ] || [ $status != 124 ] || grep -q warning said || status=0
	return $status
}

# OPTION...
launched() { sample "$@" -- sh -c "$SCRIPT"; }

attached() {
	sh -c "kill -STOP \$\$; $SCRIPT" &
	wait_for grep -q '^State:.T' /proc/$!/status
	sample -p $! -- sh -c 'kill -CONT $0; exec sleep 100' $!
}
