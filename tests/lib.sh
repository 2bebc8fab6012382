# shellcheck shell=sh
# The assertions. test.sh loads this file, then a subject, in an empty scratch directory with pmu
# and the workloads on PATH. A subject does not load it itself. docs/testing.md has the rest.
#
# Checks. COMMAND may be a shell function, and must exit with 0 unless a STATUS is given. A check
# that fails prints the command and its output, returns 1, and lets the subject go on.
#   expect          NAME COMMAND...                   it succeeds
#   expect_status   NAME STATUS COMMAND...
#   expect_output   NAME TEXT COMMAND...              standard output is TEXT
#   expect_match    NAME REGEX COMMAND...             a line of either stream matches (grep -E)
#   expect_no_match NAME REGEX COMMAND...             no line of either stream does
#   expect_error    NAME STATUS REGEX COMMAND...      both the status and a match
#   expect_near     NAME NUMBER TOLERANCE COMMAND...  it prints one number; TOLERANCE is 200 or 2%
#   expect_between  NAME LOW HIGH COMMAND...          it prints one number; - leaves an end open
#   expect_equal    NAME WANTED GOT                   two strings, the same and not empty
#   pass NAME; fail NAME WHY                          for a check of your own
#   run COMMAND...                                    checks nothing
# After run or a check, $STATUS is the command's status, and the files $OUT and $ERR hold its output.
#
# Skips. Each need returns 1 and records a skip if the thing is missing, so write
# `need xz && expect ...`, `if need xz; then ...`, or `need xz || exit 0` to end the subject.
#   need TOOL...               programs on PATH; tests/packages must bring them
#   need_events [KIND]         perf_event_open works here; KIND is user (default), kernel, cpu
#                              (system-wide) or hardware
#   need_root
#   need_shared PATH           $SHARED/PATH exists: data kept beside the checkout
#   skip NAME WHY              a failure under --full, which should have avoided it
#   skip_unavoidable NAME WHY  no package can help. test.sh prints one line for each WHY.
#   have TOOL; have_events [KIND]; is_root; is_full; is_sanitized     ask without recording
#
# Helpers.
#   as_user COMMAND...         as a plain user, who is given the current directory
#   compile OUTPUT ARGS...     $CC with pmu.h in reach, and with the sanitizers in their pass
#   wait_for COMMAND...        polls until it succeeds; returns 1 after 20 seconds
#   on_board BOARD [OPTION...] <<'EOF'
#                              runs standard input on arm64, armv7, riscv64 or mipsel, with these same
#                              checks; `tests/board/run --help` lists the options. Returns 1 if the
#                              board did not run, so `if on_board ...; then` guards use of --get files.
#
# Variables: $ROOT (the checkout), $TESTS, $BUILD, $SHARED, $PMU (the binary's path), $CC.

OUT=$RESULTS.out
ERR=$RESULTS.err
STATUS=0

# Verdicts go to a file, so that those given in a pipeline or a subshell count too.
pass() {
	printf 'pass %s\n' "$1" >>"$RESULTS"
	[ -z "${VERBOSE-}" ] || printf 'ok   %s\n' "$1"
}

fail() {
	printf 'fail %s\n' "$1" >>"$RESULTS"
	date +%s >>"$RESULTS.failed-at"
	printf 'FAIL %s: %s\n' "$1" "$2"
	return 1
}

skip_unavoidable() {
	printf 'skip %s\t%s\n' "$1" "$2" >>"$RESULTS"
	printf 'skip %s: %s\n' "$1" "$2"
}

skip() {
	if is_full; then
		fail "$1" "skipped under --full: $2" || :
	else
		skip_unavoidable "$1" "$2"
	fi
}

have() { command -v "$1" >/dev/null 2>&1; }
have_events() { can-count "${1:-user}" 2>/dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }
is_full() { [ -n "${FULL-}" ]; }
is_sanitized() { [ -n "${SANITIZE-}" ]; }

need() {
	for _tool; do
		have "$_tool" && continue
		skip "checks that use $_tool" "$_tool is not installed"
		return 1
	done
}

need_events() {
	_refusal=$(can-count "${1:-user}" 2>&1) && return
	skip_unavoidable "checks that open ${1:-user} events" "$_refusal"
	return 1
}

need_root() {
	is_root && return
	skip_unavoidable "checks that need root" "running as user $(id -u)"
	return 1
}

need_shared() {
	[ -e "$SHARED/$1" ] && return
	skip_unavoidable "checks that read ../shared/$1" "../shared/$1 is not there"
	return 1
}

run() {
	_command=$*
	("$@") >"$OUT" 2>"$ERR"
	STATUS=$?
}

_fail_command() {
	fail "$1" "$2"
	printf '%s\n' "$_command" | sed 's/^/     $ /'
	for _stream in "out:$OUT" "err:$ERR"; do
		awk -v label="${_stream%%:*}" '
			NR <= 40 || /warning/ && ++warnings <= 5 { print "     " label "| " substr($0, 1, 300) }
			END { if (NR > 40) print "     " label "| ... " NR - 40 " more lines" }
		' "${_stream#*:}"
	done
	return 1
}

# NAME STATUS COMMAND...
_run_for_status() {
	_name=$1 _status=$2
	shift 2
	run "$@"
	[ "$STATUS" = "$_status" ] || _fail_command "$_name" "status $STATUS, wanted $_status"
}

# WHY TEST...
_verdict() {
	_why=$1
	shift
	if "$@"; then
		pass "$_name"
	else
		_fail_command "$_name" "$_why"
	fi
}

_matches() { grep -Eq -e "$1" "$OUT" "$ERR"; }

# A regex that grep rejects gives 2, and must not count as an absence.
_lacks() {
	_matches "$1"
	[ $? = 1 ]
}

_within() {
	awk -v low="$1" -v high="$2" '
		BEGIN { number = "^[-+]?[0-9]+([.][0-9]*)?([eE][-+]?[0-9]+)?$" }
		NF { words += NF; value = $1 }
		END {
			exit !(words == 1 && value ~ number &&
			       (low == "-" || low ~ number && value + 0 >= low + 0) &&
			       (high == "-" || high ~ number && value + 0 <= high + 0))
		}' "$OUT"
}

expect_status() {
	_run_for_status "$@" && pass "$1"
}

expect() {
	_name=$1
	shift
	expect_status "$_name" 0 "$@"
}

expect_output() {
	_name=$1 _text=$2
	shift 2
	_run_for_status "$_name" 0 "$@" && _verdict "wanted '$_text'" [ "$(cat "$OUT")" = "$_text" ]
}

expect_error() {
	_name=$1 _status=$2 _regex=$3
	shift 3
	_run_for_status "$_name" "$_status" "$@" && _verdict "nothing matches /$_regex/" _matches "$_regex"
}

expect_match() {
	_name=$1
	shift
	expect_error "$_name" 0 "$@"
}

expect_no_match() {
	_name=$1 _regex=$2
	shift 2
	_run_for_status "$_name" 0 "$@" && _verdict "nothing should match /$_regex/" _lacks "$_regex"
}

expect_between() {
	_name=$1 _low=$2 _high=$3
	shift 3
	_run_for_status "$_name" 0 "$@" &&
		_verdict "wanted one number from $_low to $_high" _within "$_low" "$_high"
}

expect_near() {
	case $2 in
	'' | *[!-+.0-9eE]*)
		fail "$1" "the wanted value '$2' is not a number"
		return
		;;
	esac
	_name=$1
	_range=$(awk -v wanted="$2" -v slack="$3" 'BEGIN {
		if (sub(/%$/, "", slack))
			slack *= (wanted < 0 ? -wanted : wanted) / 100
		printf "%.15g %.15g", wanted - slack, wanted + slack
	}')
	shift 3
	expect_between "$_name" "${_range% *}" "${_range#* }" "$@"
}

# Two commands that both broke print the same nothing, so that is no agreement.
expect_equal() {
	if [ "$2" != "$3" ]; then
		fail "$1" "wanted '$2', got '$3'"
	elif [ -z "$2" ]; then
		fail "$1" "both sides are empty"
	else
		pass "$1"
	fi
}

as_user() {
	! is_root || chown 65534 .
	as-nobody "$@"
}

compile() {
	# shellcheck disable=SC2086 # CC and SANITIZE are lists of words
	$CC -O2 -g -Wall -Wextra ${SANITIZE-} -I"$ROOT" -pthread -o "$@"
}

wait_for() {
	_tries=400
	until "$@"; do
		_tries=$((_tries - 1))
		[ $_tries -gt 0 ] || return 1
		sleep 0.05
	done
}

on_board() {
	# The board runs its own build of pmu, so the sanitizer pass would only repeat it.
	! is_sanitized || return 1
	if [ -z "${BOARDS-}" ]; then
		skip "checks on the board ($*)" "they run under --boards or --full"
		return 1
	fi
	"$TESTS/board/run" "$@" --results "$RESULTS" - >"$RESULTS.board" 2>&1
	_board_status=$?
	if [ $_board_status = 77 ]; then
		skip_unavoidable "checks on the board ($*)" "$(tail -n 1 "$RESULTS.board")"
		return 1
	fi
	sed -E "s/^(FAIL|skip|ok  ) /&[$1] /" "$RESULTS.board"
	# Only this board runs in the host's time.
	[ "$1" != mipsel ] || ! grep -q '^FAIL' "$RESULTS.board" || date +%s >>"$RESULTS.failed-at"
	[ $_board_status = 0 ] || fail "the board ($*) runs its script to the end" "status $_board_status"
}

# Runs a file of checks. The shell's own complaints, such as a misspelt check, fail it.
run_checks() {
	# shellcheck disable=SC1090 # any subject
	(. "$1"; exit 0) 2>"$RESULTS.stray"
	_checks_status=$?
	cat "$RESULTS.stray"
	if [ $_checks_status != 0 ]; then
		fail "the script runs to its end" "status $_checks_status"
	elif grep -Eq '[0-9]: .*(: (command )?not found$|[Ii]llegal number|unexpected operator|bad number|integer expression)' "$RESULTS.stray"; then
		fail "the script runs cleanly" "see the shell's complaint above"
	fi
	return 0
}
