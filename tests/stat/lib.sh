# shellcheck shell=sh
# What the subjects on stat and list share, on the host and on the boards.

# EVENT COUNT
list_of() { yes "$1" | head -n "$2" | tr '\n' , | sed 's/,$//'; }

# 'KEY...' FILE: prints the values that each line of JSON has for those keys.
values() {
	awk -v keys="$1" '{
		line = ""
		for (i = 1; i <= split(keys, key, " "); i++) {
			if (!match($0, "\"" key[i] "\" ?: (\"[^\"]*\"|[^,}]*)"))
				continue
			value = substr($0, RSTART + length(key[i]) + 3, RLENGTH - length(key[i]) - 3)
			gsub(/^[: ]*|"/, "", value)
			line = line (line == "" ? "" : " ") value
		}
		print line
	}' "$2"
}

# 'KEY...' ARGUMENT...: those values from a run of stat, whose JSON stays in the file "counts".
stat_values() {
	_keys=$1
	shift
	pmu stat -j -o counts "$@" >/dev/null && values "$_keys" counts
}

# 'KEY...' ARGUMENT...: the same, with each stretch of equal lines as "NUMBER LINE", on one line.
stat_tally() { stat_values "$@" >tally && uniq -c tally | xargs; }

# ARGUMENT...: the sum of every count.
stat_sum() { stat_values count "$@" >sum && awk '{ sum += $1 } END { printf "%.0f\n", sum }' sum; }

# 'OPTION...' WORKLOAD N: how much more is counted with N than with 0.
beyond_start() {
	# shellcheck disable=SC2086 # a list of options
	_with=$(pmu stat --value $1 -- "$2" "$3") && _without=$(pmu stat --value $1 -- "$2" 0) &&
		echo $((_with - _without))
}

# ARGUMENT...: starts held-threads, and sets $held to its process id.
# shellcheck disable=SC2034 # for the subjects
hold_threads() {
	rm -f held.pid
	held-threads "$@" >held.pid &
	held=$!
	wait_for test -s held.pid
}

# A command that releases the held threads, and then waits for their process to end: sh -c "$release" PID
# shellcheck disable=SC2034 # for the subjects
release='kill -USR1 $0; while grep -qs "^State:.[^Z]" /proc/$0/status; do sleep 0.01; done'

# COMMAND...: prints every cause of refusal that its output names, then its status.
causes() {
	_said=$("$@" 2>&1)
	_status=$?
	printf '%s\n' "$_said" >&2
	while read -r _cause _pattern; do
		! printf '%s\n' "$_said" | grep -Eq "$_pattern" || printf '%s ' "$_cause"
	done <<-'END'
		paranoid paranoid(=| is)
		capability lacks the capability
		seccomp seccomp
		security-module SELinux
		no-perf-events CONFIG_PERF_EVENTS
		device-tree device tree describes
		virtual-machine virtual machine
		lacking lacks the event
		no-equal no exact equal
		too-large group is too large
		held holds? (a|every) counter
		busy is busy
		other-user another user
		descriptors descriptors
		unmounted not mounted
		unreadable may not read tracefs
		set-id set-id
		dead stays at 0
		slots breakpoint slots
		offline offline
	END
	echo "$_status"
}
