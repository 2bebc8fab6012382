# shellcheck shell=sh
# What the subjects no-harm, signals and shared-machine share.

# NAME COMMAND...: runs checks in the background, in a directory of their own.
aside() {
	mkdir "$1"
	(
		cd "$1" || exit
		# shellcheck disable=SC2034 # for tests/lib.sh
		OUT=$PWD/check.out ERR=$PWD/check.err
		shift
		"$@"
	) &
}

# Whether stat --per-thread can do without tracing: from Linux 6.12.
kernel_reports_threads() { uname -r | awk -F. '{ exit $1 * 100 + $2 < 612 }'; }
