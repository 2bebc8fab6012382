# shellcheck shell=sh
# The ways of profiles.table. Each prints what record said, then the profile, and has the status of
# --strict.

# ARGUMENT...
sample() {
	rm -f perf.data
	${WRAPPER-} pmu record -q --strict ${EVENT:+-e "$EVENT"} "$@"
	recorded=$?
	${WRAPPER-} pmu report --strict --json -s sym ${ONLY:+--comms "$ONLY"} >profile.json 2>/dev/null
	reported=$?
	sed -n 's/^ *{/{/p' profile.json
	# For a plain user pmu adds :u, which record --strict refuses whatever the profile is like.
	[ -z "${WRAPPER-}" ] || [ $recorded != 124 ] || return $reported
	return $recorded
}

# OPTION...
launched() { sample "$@" -- sh -c "$SCRIPT"; }

attached() {
	sh -c "kill -STOP \$\$; $SCRIPT" &
	wait_for grep -q '^State:.T' /proc/$!/status
	sample -p $! -- sh -c 'kill -CONT $0; exec sleep 100' $!
}
