#!/bin/sh
# Runs the subjects in tests/. docs/testing.md says how to write one.

# A clock counts the time that a hypervisor takes, and no program works in it, so the truth that a
# workload knows no longer holds. A busy virtual machine loses under 1% as a rule, and up to 40% in
# spells of a few seconds. A check may judge a recording that was made some seconds before it.
STOLEN_PERCENT=5 STOLEN_LATELY=10 MOST_RUNS=3

usage() {
	cat <<'END'
usage: ./test.sh [OPTION...] [SUBJECT...]     runs tests/SUBJECT.sh; all of them by default
  --boards      also run the checks on the emulated boards
  --sanitize    run the subjects a second time, under ASan and UBSan
  --full        both, with lint and the cross builds; installs the Debian packages that are
                missing, and fails on any skip that could have been avoided
  --every-cell  ten times the scenarios, and all of no-harm and runtimes; implies --boards
  -v            name each check that passes or is skipped
  --keep        keep the scratch directories
environment: BUILD (build directory), CC, PMU (a binary to test in place of building one),
             WORKLOADS (a directory of built workloads), LANES (subjects at a time; 2)
END
}

die() {
	echo "test.sh: $*" >&2
	exit 2
}

absolute() {
	case $1 in
	/*) echo "$1" ;;
	*) echo "$PWD/$1" ;;
	esac
}

# A subject's tags stand on a line such as "# tags: alone timeout=300".
tags() { sed -n 's/^# tags://p' "$TESTS/$1.sh" | tr ' ' '\n'; }
tagged() { tags "$1" | grep -qx "$2"; }

install_packages() {
	command -v dpkg-query >/dev/null || return 0
	wanted=$(sed 's/#.*//' "$TESTS/packages")
	installed=$(dpkg-query -W -f '${Status} ${Package}\n' | sed -n 's/.* ok installed //p')
	set --
	for package in $wanted; do
		echo "$installed" | grep -qxF "$package" || set -- "$@" "$package"
	done
	[ $# -gt 0 ] || return 0
	echo "installing: $*"
	apt='env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600'
	apt="$apt -o DPkg::Options::=--force-unsafe-io"
	# apt uses one CPU. What cannot be built yet is built afterwards, with its errors shown.
	make -s -k -C "$ROOT" BUILD="$BUILD" CC="$CC" "$BUILD/sanitized/pmu" "$BUILD/host/pmu" workloads >/dev/null 2>&1 &
	[ "$(id -u)" = 0 ] || apt="sudo $apt"
	if ! { $apt update && $apt install -y --no-install-recommends "$@"; } >"$run/apt.log" 2>&1; then
		tail -n 20 "$run/apt.log"
		die "could not install the packages"
	fi
	wait
}

# A failed build is one failure: the subjects that do not need the broken program still run.
build() {
	make -s -k -j"$LANES" -C "$ROOT" BUILD="$BUILD" CC="$CC" "$@" && return
	echo "FAIL the build of $*"
	echo "fail build" >>"$run/build.results"
}

# The programs are copied, as a plain user may be unable to reach the checkout.
prepare() {
	mkdir "$run/workloads" "$run/plain" "$run/sanitized"
	set --
	[ -n "${PMU-}" ] || set -- ${sanitize:+"$BUILD/sanitized/pmu"} "$BUILD/host/pmu"
	[ -n "${WORKLOADS-}" ] || set -- "$@" workloads
	[ $# = 0 ] || build "$@"
	cp "${WORKLOADS:-$BUILD/host/workloads}"/* "$run/workloads" || die "no workloads"
	cp "${PMU:-$BUILD/host/pmu}" "$run/plain/pmu"
	[ -z "$sanitize" ] || cp "${PMU:-$BUILD/sanitized/pmu}" "$run/sanitized/pmu"
	chmod -R a+rX "$run"
}

# The watcher is no child of this shell, which waits for all of those.
watch_steal() {
	: >"$run/stolen"
	awk '{ exit !($9 > 0) }' /proc/stat || return 0
	watcher=$("$run/workloads/watch-steal" $STOLEN_PERCENT >>"$run/stolen" 2>/dev/null & echo $!)
}

count() { grep -c "^$1 " "$2"; }

tally() {
	echo "$(count pass "$1") passed, $(count fail "$1") failed, $(count skip "$1") skipped"
}

# One line for each reason: the checks themselves where they are few, and else their number.
sum_up_skips() {
	awk -F '\t' '
		!sub(/^skip /, "") { next }
		{ sub(/^it runs/, "they run", $2) }
		!count[$2]++ { reasons[++last] = $2 }
		!seen[$0]++ { names[$2] = names[$2] (names[$2] == "" ? "" : ", ") $1 }
		END {
			for (i = 1; i <= last; i++) {
				why = reasons[i]
				many = length(names[why]) > 150 && names[why] ~ /, /
				print "skip " (many ? count[why] " groups of checks (-v names them)" : names[why]) ": " why
			}
		}' "$1"
}

# Reports go to files, so that one fails its subject even where no check looks at the status.
use_sanitizers() {
	mkdir -m 1777 "$job/reports"
	export CC=clang SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all'
	export ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:log_path=$job/reports/asan"
	export UBSAN_OPTIONS="print_stacktrace=1:log_path=$job/reports/ubsan"
}

# FROM UNTIL: whether a hypervisor took much of a second between those times.
was_stolen() { awk -v from="$1" -v until="$2" '$1 >= from && $1 <= until { found = 1 } END { exit !found }' "$run/stolen"; }

# Whether that came just before the subject's first failure.
failed_while_stolen() {
	[ -s "$RESULTS.failed-at" ] && read -r failed_at <"$RESULTS.failed-at" || return
	sleep 1 # for the second of the failure to end
	was_stolen $((failed_at - STOLEN_LATELY)) $((failed_at + 1))
}

wait_for_calm() {
	for _ in $(seq 20); do
		now=$(date +%s)
		was_stolen $((now - 3)) "$now" || return 0
		sleep 1
	done
}

# SUBJECT DIRECTORY: runs its checks there, and leaves their results and their log in the job's directory.
run_subject() {
	mkdir "$2" && cd "$2" || exit
	: >"$RESULTS"
	: >"$RESULTS.failed-at"
	limit=$(tags "$1" | sed -n 's/^timeout=//p')
	: "${limit:=180}"
	[ -z "$EVERY_CELL" ] || limit=$((limit * 5))
	began=$(date +%s)
	time-limit "$limit" sh -c '. "$TESTS/lib.sh"; run_checks "$0"' "$TESTS/$1.sh" \
		</dev/null >"$job/log" 2>&1
	status=$?
	{
		[ $status = 0 ] || fail "the subject ends within $limit seconds" "status $status"
		[ -s "$RESULTS" ] || is_sanitized || fail "the subject checks something" "it did not"
		for report in "$job"/reports/*; do
			[ ! -f "$report" ] || fail "the sanitizers find nothing" "$(head -n 30 "$report")"
		done
	} >>"$job/log"
	printf '%-28s %4d s  %s\n' "$label" $(($(date +%s) - began)) "$(tally "$RESULTS")" >"$job/head"
	[ -n "$VERBOSE" ] && hidden='' || hidden='/^skip /d;'
	printf '%s\n' "$(cat "$job/head" && sed "${hidden}s/^/  /" "$job/log")"
}

# PASS SUBJECT, in a subshell. Whichever lane makes the job's directory first has the job.
run_job() {
	job=$run/$2.$1
	mkdir "$job" 2>/dev/null || return 0
	export RESULTS="$job/results" PMU="$run/$1/pmu" PATH="$run/$1:$run/workloads:$PATH"
	label=$2
	if [ "$1" = sanitized ]; then
		use_sanitizers
		label="$2 (sanitized)"
	fi
	# shellcheck source=tests/lib.sh
	. "$TESTS/lib.sh"
	run_subject "$2" "$job/scratch"
	for turn in $(seq 2 $MOST_RUNS); do
		failed_while_stolen || return 0
		echo "$label runs once more, since it failed while a hypervisor took the machine"
		wait_for_calm
		run_subject "$2" "$job/scratch-$turn"
	done
}

run_lane() {
	for subject; do
		(run_job plain "$subject")
	done
	[ -n "$sanitize" ] || return 0
	for subject; do
		tagged "$subject" no-sanitize || (run_job sanitized "$subject")
	done
}

run_subjects() {
	first='' rest='' late='' alone=''
	for subject; do
		if [ -z "$named$FULL" ] && tagged "$subject" full; then
			printf 'skip %s\tthey run under --full, or by name\n' "$subject" >>"$run/full.results"
			[ -z "$VERBOSE" ] || echo "skip $subject: it runs under --full, or by name"
		elif tagged "$subject" alone; then
			alone="$alone $subject"
		elif tagged "$subject" late; then
			late="$late $subject"
		elif tagged "$subject" full || tagged "$subject" early; then
			first="$first $subject"
		else
			rest="$rest $subject"
		fi
	done
	# The long subjects start first, so that the lanes end together.
	for _ in $(seq "$LANES"); do
		# shellcheck disable=SC2086 # lists of names
		run_lane $first $rest $late &
		lanes="$lanes $!"
	done
	wait
	# shellcheck disable=SC2086
	run_lane $alone &
	lanes=$!
	wait
	lanes=''
}

clean_up() {
	# shellcheck disable=SC2086 # a list of process ids
	[ -z "$lanes$watcher" ] || kill $lanes $watcher 2>/dev/null
	if [ -n "$keep" ]; then
		echo "scratch directories are in $run" >&2
	else
		chmod -R u+rwX "$run"
		rm -rf "$run"
	fi
}

main() {
	ROOT=$(cd "$(dirname "$0")" && pwd)
	TESTS=$ROOT/tests SHARED=$ROOT/../shared BUILD=$(absolute "${BUILD:-$ROOT/build}")
	FULL='' BOARDS='' EVERY_CELL='' VERBOSE='' SANITIZE='' sanitize='' keep='' named='' lanes='' watcher=''
	: "${CC:=cc}" "${LANES:=2}"
	export ROOT TESTS SHARED BUILD FULL BOARDS EVERY_CELL VERBOSE CC LC_ALL=C
	unset MAKEFLAGS MAKELEVEL MFLAGS
	umask 022
	for argument; do
		case $argument in
		--full) FULL=1 BOARDS=1 sanitize=1 ;;
		--boards) BOARDS=1 ;;
		--every-cell) EVERY_CELL=1 BOARDS=1 ;;
		--sanitize) sanitize=1 ;;
		--keep) keep=1 ;;
		-v) VERBOSE=1 ;;
		-h | --help) usage && exit ;;
		-*) die "unknown option $argument; try --help" ;;
		*)
			subject=$(basename "$argument" .sh)
			[ -f "$TESTS/$subject.sh" ] || die "there is no tests/$subject.sh"
			named="$named $subject"
			;;
		esac
	done
	subjects=${named:-$(cd "$TESTS" && printf '%s\n' *.sh | sed -e '/^lib\.sh$/d' -e 's/\.sh$//')}

	run=$(mktemp -d "${TMPDIR:-/tmp}/pmu-test.XXXXXX") || exit 2
	trap clean_up EXIT
	trap 'exit 130' INT TERM HUP
	started=$(date +%s)
	[ -z "$FULL" ] || install_packages
	prepare
	printf '%-28s %4d s\n' "(preparation)" $(($(date +%s) - started))
	watch_steal
	# shellcheck disable=SC2086 # a list of names
	run_subjects $subjects

	cat "$run"/*.results "$run"/*/results >"$run/all" 2>/dev/null
	printf '%-28s %4d s\n' "(in all)" $(($(date +%s) - started))
	sum_up_skips "$run/all"
	tally "$run/all"
	[ "$(count fail "$run/all")" = 0 ]
}

# On one line, so that an edit to this file during a run cannot derail it.
main "$@"; exit
