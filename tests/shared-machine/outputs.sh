# shellcheck shell=sh
# shellcheck disable=SC2086 # a writer is a list of words
# The checks of outputs. They change a sysctl and fill a disk, and so are for a board only.
# The caller records good.data.

# ---- What another user has put in a shared directory
# WRITER PATH
write_with() {
	case $1 in
	report) time-limit 10 pmu report -i good.data -o "$2" ;;
	*) time-limit 10 pmu $1 -e page-faults:u -o "$2" -- true ;;
	esac
}

# KIND PATH OWNER
plant() {
	rm -f "$2" "$2.old"
	case $1 in
	FIFO) mkfifo "$2" ;;
	file) : >"$2" ;;
	device) mknod "$2" c 1 3 ;; # as /dev/null
	socket) bind-socket "$2" ;;
	esac
	chown "$3" "$2"
	chmod 666 "$2"
}

# OWNER PATH COMMAND...: makes a FIFO. Prints the command's status, and the bytes that the FIFO got.
with_fifo() {
	plant FIFO "$2" 0
	exec 5<>"$2"
	exec 6<"$2"
	chown "$1" "$2"
	shift 2
	"$@" 5>&- 6<&-
	printf '%s ' $?
	exec 5>&-
	wc -c <&6
}

# OWNER PATH
write_to_fifo() { with_fifo "$1" "$2" write_with "$writer" "$2"; }

describe_shared() { stat -c '%n %i %u %s %F' shared/*; }

check_planted() {
	mkdir -m 1777 shared
	mkdir private
	for writer in stat 'stat --append' 'stat -I 100' record report; do
		for kind in file device socket; do
			plant $kind shared/out 65534
			before=$(describe_shared)
			expect_error "$writer -o refuses another user's $kind in a shared directory" 125 'another user' \
				write_with "$writer" shared/out
			expect_output "$writer -o leaves that $kind as it was" "$before" describe_shared
		done
		for protected in 0 1; do
			sysctl -qw fs.protected_fifos=$protected
			expect_output "$writer -o sends nothing to another user's FIFO (protected_fifos=$protected)" "125 0" \
				write_to_fifo 65534 shared/out
		done
		expect_match "$writer -o writes to one's own FIFO there" '^0 [1-9]' write_to_fifo 0 shared/out
		expect_match "$writer -o writes to another's FIFO in a private directory" '^0 [1-9]' \
			write_to_fifo 65534 private/out
	done
	expect_output "record sends nothing to such a FIFO at its default path" "125 0" with_fifo 65534 shared/perf.data \
		sh -c 'cd shared && time-limit 10 pmu record -e page-faults:u -- true'
}

# ---- A full disk
check_full_disk() {
	for writer in report stat; do
		rm -f /small/*
		expect "$writer -o succeeds while there is room" write_with $writer /small/old
		expect "and $writer leaves its result" grep -q page-faults /small/old
		cat /dev/zero >/small/filler 2>/dev/null
		expect_error "$writer -o fails on a full disk" 125 'No space' write_with $writer /small/new
		expect_output "and $writer leaves no file" "filler old" sh -c 'ls -A /small | xargs'
	done
}
