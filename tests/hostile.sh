# shellcheck shell=sh
# tags: no-sanitize
# Recordings, binaries, maps and links that someone else controls. damage.sh has the recordings
# that are cut or corrupted.

for tool in craft opens jailed; do
	expect "$tool builds" compile $tool "$TESTS/hostile/$tool.c" || exit 0
done
need nm || exit 0
program=$(command -v touch-pages)
touch_at=$((0x$(nm "$program" | awk '$3 == "touch" { print $1 }')))
STRANGER=12345

# Makes perf.data from craft's lines on standard input.
recording() { { printf 'start\nevent 1\n' && cat; } | ./craft >perf.data; }

# PATH: one sample, in touch() if that is touch-pages.
recording_in() { printf 'map 1 0 0x1000000 %s\nsample 1 %s 1\n' "$1" $touch_at | recording; }

# COUNT FORMAT: a line for each number from 1.
lines() { awk -v count="$1" -v format="$2\n" 'BEGIN { while (i++ < count) printf format, i, i }'; }

# shellcheck disable=SC3045 # dash, bash and busybox have it
in_256_mib() (ulimit -v 262144 && "$@")

check_limits() {
	lines 4095 'event 1' | recording
	expect "4096 events are read" in_256_mib pmu report
	lines 4096 'event 1' | recording
	expect_error "4097 events are refused" 125 'more than 4096 events' pmu report
	expect_error "and cannot be asked for" 125 'more than 4096 events' \
		pmu stat -e "$(lines 4097 cs | paste -s -d , -)" -- true
	lines 262 'event 8000' | recording
	expect "two million counters are read" in_256_mib pmu report
	lines 263 'event 8000' | recording
	expect_error "more are refused" 125 'more than 2,097,152 counters' in_256_mib pmu report

	echo 'sample 1 4096 8000' | recording
	expect_match "a stack past the limit says so" '^[^;]*;\[truncated\];' pmu report --folded
	expect_between "and keeps 2048 entries" 2040 2050 sh -c 'pmu report --folded | tr ";" "\n" | wc -l'

	mkdir -p long/tmp
	printf 'map 1 0 4096 //anon\nsample 1 1 1\nsample 1 17 1\nsample 1 33 1\n' | recording
	awk 'BEGIN { for (name = "x"; length(name) < 200000;) name = name name
		print "0 10 " substr(name, 1, 16383); print "10 10 y" name; print "20 10 z" }' \
		>long/tmp/perf-1.map
	expect_output "a name is cut at 16,383 bytes, and the next line is read" '16383 16383 1' sh -c \
		"pmu report --symfs long -s sym -x , | awk -F , 'NR > 1 { print length(\$NF) }' | xargs"

	head -c 16777216 /dev/zero | tr '\0' ' ' >large.json
	expect_error "a baseline of 16 MiB is refused" 125 'limit of 16 MiB' \
		pmu stat --baseline large.json -- true

	# Each child maps something, and so needs a copy of its parent's mappings.
	{ lines 5000 'map 1 0x%x000 4096 /a' && lines 5000 'fork 1%d 1\nmap 1%d 0 1 /b'; } | recording
	expect_error "forks cannot multiply mappings without limit" 125 'more than 2,097,152 mappings' \
		in_256_mib pmu report

	truncate -s 1024G long/tmp/perf-1.map
	recording_in //anon
	expect_match "a terabyte of holes is not read" 'too large' time-limit 20 pmu report --symfs long
	rm long/tmp/perf-1.map
}

check_special_files() {
	cp "$program" regular
	recording_in "$PWD/regular"
	expect_match "a recorded file is opened" 'it was opened' ./opens regular pmu report
	mkfifo fifo
	ln -s fifo link-to-fifo
	set -- fifo link-to-fifo
	if mknod device c 1 3 2>/dev/null; then
		set -- "$@" device
	else
		skip_unavoidable "a recorded device" "this user cannot make one"
	fi
	for path; do
		recording_in "$PWD/$path"
		expect_match "a recorded $path is not opened" 'left alone' \
			./opens "$path" pmu report -s sym,srcline
		expect_match "and the report says why" 'not a regular file' pmu report
	done
	mkdir -p special/tmp
	mkfifo special/tmp/perf-1.map
	recording_in //anon
	expect_match "nor is a FIFO in place of a JIT map" 'left alone' \
		./opens special/tmp/perf-1.map pmu report --symfs special
}

check_symfs() {
	mkdir -p outside symfs/outside "symfs$PWD/outside"
	for directory in outside symfs/outside "symfs$PWD/outside"; do
		cp "$program" "$directory/program"
	done
	ln -s "$PWD/outside/program" symfs/absolute
	ln -s ../outside/program symfs/relative
	ln -s "$PWD/outside" symfs/directory
	ln -s loop symfs/loop
	for path in /absolute /relative /directory/program /../outside/program; do
		recording_in $path
		expect_match "$path is found inside --symfs" ' touch$' pmu report --symfs symfs
		for view in --children --sort=srcline --annotate=touch; do
			expect_match "$path does not lead $view outside" 'left alone' \
				./opens outside/program pmu report --symfs symfs $view
		done
	done
	recording_in /loop
	expect_match "a loop of links ends" 'warning: /loop' pmu report --symfs symfs
}

# What the jailed process's code is called, with its map as it now is.
jailed_name() {
	pmu record -q -e page-faults:u -c 1 -p "$jailed" -o jailed.data -- \
		sh -c 'echo >&3 && read -r _ <&4' && pmu report -i jailed.data -s sym
}

# DIRECTORY NAME OWNER
jit_map() {
	mkdir -p "$1"
	echo "$code 100 $2" >"$1/perf-$jailed.map"
	chown "$3" "$1/perf-$jailed.map"
}

check_container() {
	mkdir jail
	mkfifo to-jail from-jail
	./jailed jail 65534 <to-jail >from-jail &
	jailed=$!
	exec 3>to-jail 4<from-jail
	if ! read -r code <&4; then
		skip_unavoidable "checks in a container" "chroot is not permitted"
		return
	fi
	jit_map jail/tmp by_its_user 65534
	expect_match "the JIT map of the process's user is read" by_its_user jailed_name
	jit_map jail/tmp by_root 0
	expect_match "so is root's" by_root jailed_name
	jit_map jail/tmp by_stranger $STRANGER
	expect_no_match "another user's is not" by_stranger jailed_name
	expect_match "and the report says why" 'belongs to another user' pmu report -i jailed.data
	jit_map jail/private by_link 0
	ln -sf "/private/perf-$jailed.map" jail/tmp
	chown -h $STRANGER "jail/tmp/perf-$jailed.map"
	expect_no_match "nor is another user's link to a file of root's" by_link jailed_name

	jit_map outside escaped 0
	jit_map jail/outside stayed 0
	for link in /outside ../outside; do
		rm -r jail/tmp
		ln -s $link jail/tmp
		expect_match "a link to $link stays in the container" stayed jailed_name
	done
	ln -sfn "$PWD/outside" jail/tmp
	expect_no_match "a link to a path of the host leads nowhere" escaped jailed_name
	exec 3>&- 4<&-
	wait $jailed
}

# The file is emptied between two samples of a stream.
report_while_shrinking() {
	cp "$program" shrinking
	mkfifo feed
	pmu report -i feed &
	{
		printf 'start\nevent 1\nmap 1 0 0x1000000 %s\nsample 1 %s 1\n' "$PWD/shrinking" $touch_at | ./craft
		wait_for grep -q shrinking "/proc/$!/maps"
		: >shrinking
		echo "sample 1 $((touch_at + 1)) 1" | ./craft
	} >feed
	wait $!
}

check_shell() {
	need objdump addr2line || return
	# shellcheck disable=SC2016 # it must never be expanded
	name='a $(touch ran) `touch ran`;touch ran;"'\'';touch ran;'
	cp "$program" "$name"
	recording_in "$PWD/$name"
	expect_match "addr2line gets a file whose name is a script" 'touch-pages\.c:[0-9]' pmu report -s srcline
	expect_match "so does objdump" 'touch-pages\.c:[0-9]' pmu report --annotate touch
	expect "and no shell ran it" test ! -e ran
}

check_output_links() {
	mkdir -m 1777 shared
	mkdir private
	ln -s "$PWD/private" shared/directory
	ln -s shared/file own-link
	recording_in /missing
	for path in shared/file shared/dangling shared/directory/file own-link; do
		for subcommand in stat 'stat --append' record report; do
			rm -f private/* shared/file* shared/dangling* own-link*
			echo precious >private/file
			ln -s "$PWD/private/file" shared/file
			ln -s "$PWD/private/new" shared/dangling
			ln -s shared/file own-link
			chown -h $STRANGER shared/*
			set -- -e page-faults:u -- true
			[ "$subcommand" != report ] || set --
			# shellcheck disable=SC2086 # a list of words
			run pmu $subcommand -o $path "$@"
			expect_output "$subcommand -o $path follows no link of another user" \
				private/file:precious grep -ra '' private
		done
	done
	ln -sf private/mine own-link
	expect "the user's own link is followed" sh -c 'pmu report -o own-link && test -s private/mine'
}

check_edited_text() {
	mkdir -p edited/tmp
	printf 'map 1 0 4096 //anon\nsample 1 0xab 1\nkernel 0xffffffff810000ab\n' | recording
	for form in '%sa0 %s\n' '%sa0 %s\r\n' '\n\r\n%sa0 %s\n\n' '0x%sa0 %s\n' '%sA0 %s\n' '%sa0 %s'; do
		# shellcheck disable=SC2059 # the form is the point
		printf "$form" '' '1f jitted' >edited/tmp/perf-1.map
		# shellcheck disable=SC2059
		printf "$form" ffffffff810000 'T in_kernel' >edited/kallsyms
		expect_output "a JIT map and kallsyms are read as $form" 'in_kernel jitted' sh -c \
			'pmu report --symfs edited --kallsyms edited/kallsyms -s sym -x , | sed "1d; s/.*,//" | xargs'
	done
}

check_limits
check_special_files
check_symfs
check_shell
check_edited_text
expect_match "a binary that is emptied while it is read gives a warning" 'warning: .*shrank' \
	report_while_shrinking
need_events || exit 0
need_root || exit 0
check_container
check_output_links
