# shellcheck shell=sh
# tags: full timeout=400
# No wrong name, and no invented caller: where the truth cannot be had, a profile gives none and
# says why.

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"

# What runs both on the host and on the boards. EVENT is the one to sample.
cat >common.sh <<'END'
. "$TESTS/record/lib.sh"
. "$TESTS/unwind/checks.sh"

# RECORD_ARGUMENT...: leaves the stacks in "stacks", and all that record and report said in "said".
profile() {
	rm -f perf.data
	pmu record -e "$EVENT" "$@" >/dev/null 2>said
	pmu report --folded >stacks 2>/dev/null
	pmu report -v 2>&1 | grep -E '^(#|pmu:)' >>said
}

# KEY VALUE: its percentage, which is 0 if it has no row.
percent_of() { row percent "$@" 2>/dev/null | awk '{ sum += $1 } END { print sum + 0 }'; }

# NAME KEY VALUE PERCENT: the row has its true share, or is not there.
expect_own_or_none() {
	if [ "$(percent_of "$2" "$3")" = 0 ]; then
		expect_match "$1, or none and the reason" 'no name' cat said
	else
		expect_near "$1" "$4" 5 percent_of "$2" "$3"
	fi
}

# The programs have no build id, and differ only in the name of their function.
check_changed_files() {
	while IFS='|' read -r how change; do
		rm -f program
		cp "$(command -v old)" program
		touch -r program stamp
		profile -- sh -c "./program 60; $change; ./program 180" "$(command -v new)"
		expect_own_or_none "$how: the old program has its own names" sym old_work 25
		expect_own_or_none "$how: the new program has its own names" sym new_work 75
	done <<-'CHANGES'
		overwritten at once|cat $0 >program
		overwritten after a pause|sleep 0.5; cat $0 >program
		overwritten, with its time set back|sleep 0.5; cat $0 >program; touch -r stamp program
		deleted and made again|sleep 0.5; rm program; cp $0 program
		renamed over|cp $0 next; mv next program
	CHANGES
	cp "$(command -v old)" program
	profile -- sh -c './program 100; sleep 0.5; : >program; sleep 0.3'
	expect_own_or_none "a program that is emptied has its own names" sym old_work 100
	expect_output "and the recording is whole" true accounts complete
}

check_frame_pointers() {
	profile --call-graph fp -- framed leaf 100
	expect_between "fp: a leaf with no frame has its caller" 99 100 share ';main;outer;caller;leaf$' ';leaf$'
	expect_no_match "fp: and no warning of depth" max_stack cat said
	profile --call-graph fp -- framed returned 100
	expect_between "fp: a stale link register adds no caller" 99 100 share ';main;outer;returned$' ';returned$'
	profile --call-graph fp -- framed deep 100 100
	expect_between "fp: a chain of 100 is whole" 99 100 share ";main;$(times_over 100 'recurse;')caller;leaf$" ';leaf$'
	expect_output "fp: and is not marked" 0 share "$TRUNCATED" ';leaf$'
}

times_over() { yes "$2" | head -n "$1" | tr -d '\n'; }

check_depth_limit() {
	profile --call-graph fp -- framed deep 100 $(($(cat /proc/sys/kernel/perf_event_max_stack) + 50))
	expect_output "fp: a chain cut at the kernel's limit is marked" 100 share "$TRUNCATED" ';leaf$'
	expect_match "fp: and the limit is named" 'warning: .*kernel\.perf_event_max_stack' cat said
}

# NAME CAUSE: every stack of the leaf is whole, or that is the cause given.
expect_whole_or_cause() {
	[ "$(complete ';leaf$' 2>/dev/null)" = 100 ] || expect_match "$1: the cause is given" "$2" cat said
	expect_no_match "$1: unwind tables are not blamed" 'unwind tables' cat said
}

check_awkward_stacks() {
	profile -g -- frameless untouched 400
	expect_between "untouched stack: later stacks are whole" 95 100 share ';main;sparse;later;caller;leaf$' ';later;caller;leaf$'
	expect_output "untouched stack: each is right or marked" 100 \
		share ';main;sparse;(later;)?caller;leaf$' ';leaf$' "$TRUNCATED"
	expect_whole_or_cause "untouched stack" 'could not copy'
	for program in frameless framed; do
		profile -g -- $program alternate 100
		expect_output "sigaltstack, $program: each stack is right or marked" 100 \
			share "$TRUNCATED.*;handler;caller;leaf\$|;main;(interrupted;)?([^;]+;)?handler;caller;leaf\$" ';leaf$'
		expect_whole_or_cause "sigaltstack, $program" 'another stack'
	done
	# Thumb code has no chain of frames.
	[ "$(uname -m)" = armv7l ] ||
		expect_between "sigaltstack: frame pointers lead back to main" 95 100 share ';main;.*handler;caller;leaf$' ';leaf$'
}

# Starts a shell whose child and grandchild already run. The grandchild has 2,000 faults to take.
start_family() {
	rm -f held.pid child.pid
	sh -c 'sh -c "held-threads 4 500 >held.pid; true" & echo $! >child.pid; wait' &
	parent=$!
	wait_for test -s held.pid && wait_for test -s child.pid
	held=$(cat held.pid) child=$(cat child.pid)
}

check_descendants() {
	start_family
	for verb in stat record; do
		expect_error "$verb -p warns of running children" 124 'warning: .*--descendants' \
			pmu $verb --strict -e page-faults:u -p $parent --duration 0.1
		cp "$ERR" said
		expect_match "$verb -p names them" "warning: (.*[^0-9])?$child([^0-9]|\$)" cat said
		expect_no_match "$verb -p is silent where there are none" descendants \
			pmu $verb -e page-faults:u -p $held --duration 0.1
	done
	expect_between "stat --descendants counts a grandchild" 2000 2200 \
		pmu stat --strict --value -e page-faults:u -p $parent --descendants -- sh -c "$until_gone" $held USR1
	kill $held 2>/dev/null
	wait $parent
	start_family
	expect_no_match "record --descendants has no warning" warning \
		pmu record --strict -e page-faults:u -c 1 -p $parent --descendants -- sh -c "$until_gone" $held USR1
	expect_output "and samples a grandchild, with names" 2000 row samples sym worker
	kill $held 2>/dev/null
	wait $parent
}

check_other_namespace() {
	mkdir -p inside
	for length in 40 200; do
		unshare -m sh -c 'mount -t tmpfs none inside && cp "$(command -v old)" inside/boxed &&
			exec inside/boxed $0 stop' $length &
		wait_for grep -q '^State:.T' /proc/$!/status
		profile -p $! -- sh -c "$until_gone" $! CONT
		expect_between "-p names a process in another mount namespace that ends in $length ms" 90 100 percent_of sym old_work
		wait $!
	done
}

# Each child that ends adds a record of its count to a buffer that is already full.
check_thread_counts() {
	pmu record -q -s -e page-faults:u -c 1 -m 1 -- sh -c 'kill -STOP $PPID; fork-many 300; kill -CONT $PPID' 2>/dev/null
	accounts 'samples lost counted' >figures
	expect_between "-s: kept + lost is the count, in percent" 99 100 awk '$2 { print 100 * ($1 + $2) / $3 }' figures
}
END

# NAME SOURCE [LINE]: a source file of that name, as the board names a program after its source.
variant() { printf '%s\n#include "%s"\n' "${3-}" "$TESTS/record/$2.c" >"$1.c"; }
variant old one-function '#define WORK old_work'
variant new one-function '#define WORK new_work'
variant framed stack-shapes
variant frameless stack-shapes
no_id=-Wl,--build-id=none
frameless='-fomit-frame-pointer -fasynchronous-unwind-tables'
framed='-fno-omit-frame-pointer -fasynchronous-unwind-tables'

# The sanitizers would add frames of their own.
build() { SANITIZE='' compile "$@"; }

check_lost_mappings() {
	build old.so -shared -fPIC old.c
	build new.so -shared -fPIC new.c
	build swap-unseen "$TESTS/record/swap-unseen.c" -ldl
	for ending in gone stays restored; do
		expect_error "lost mappings, $ending: a warning" 124 'warning: .*mappings were lost' \
			pmu record --strict -e cpu-clock:u -m 16 -- ./swap-unseen $ending
		expect_output "lost mappings, $ending: the library that never ran has nothing" 0 percent_of dso old.so
		# 100 ms and 200 ms at 947 Hz. On a crowded CPU some samples fall in context switches, which :u leaves out.
		expect_between "lost mappings, $ending: what came before has its name" 65 110 row samples sym before
		expect_between "lost mappings, $ending: the samples in doubt are kept" 200 320 accounts samples
		expect_output "lost mappings, $ending: not complete" false accounts complete
	done
}

check_clang() {
	profile -g -- clang -O2 -c -I"$ROOT" -o kernel.o "$TESTS/fake/kernel.c"
	expect_between "-g on clang -O2: the percentage of stacks that are whole" 95 100 eval 'complete 2>/dev/null'
}

# shellcheck disable=SC2086 # lists of flags
check_host() {
	# shellcheck source=/dev/null
	. ./common.sh
	# shellcheck disable=SC2034 # for common.sh
	EVENT=cpu-clock:u
	mkdir bin
	PATH=$PWD/bin:$PATH
	build bin/old $no_id old.c
	build bin/new $no_id new.c
	build bin/frameless $frameless frameless.c
	check_changed_files
	check_lost_mappings
	check_descendants
	if grep -q '^\([6-9]\|[1-9][0-9]\)\.' /proc/sys/kernel/osrelease; then
		check_thread_counts
	else
		skip_unavoidable "exact counts of lost samples" "they need Linux 6.0"
	fi
	case $(uname -m) in
	x86_64 | aarch64)
		build bin/framed $framed -momit-leaf-frame-pointer framed.c
		check_frame_pointers
		check_depth_limit
		check_awkward_stacks
		# Under the sanitizers, the unwinder cannot keep up.
		is_sanitized || { need clang && check_clang; }
		;;
	*) skip_unavoidable "the shapes of stacks" "they are known for x86-64 and arm64" ;;
	esac
	if need_root && need unshare; then
		if unshare -m true 2>/dev/null; then
			check_other_namespace
		else
			skip_unavoidable "other namespaces" "unshare is not permitted here"
		fi
	fi
}

need_events && (check_host)

on_board arm64 --put common.sh --build "old.c $no_id" --build "new.c $no_id" \
	--build "framed.c $framed -momit-leaf-frame-pointer" --build "frameless.c $frameless" <<'EOF'
. ./common.sh
EVENT=cycles:u
check_changed_files
check_frame_pointers
check_depth_limit
check_awkward_stacks
check_descendants
check_other_namespace
check_thread_counts

# This tracepoint fires inside exec, just before the kernel reports the new name.
pmu record -q -e task:task_rename -- run-instructions 0
expect_output "a sample inside exec bears the command's name" 100 percent_of comm run-instruction

old 100000 &
umount -l /proc
EVENT=cycles profile -a -- sh -c 'mount -t proc proc /proc; sleep 0.5'
kill $!
# If a sample falls in busybox, which is stripped, pmu takes a sixth of the run to find its functions.
beside_pmu() { awk -v part="$(percent_of "$@")" -v own="$(percent_of comm pmu)" 'BEGIN { print int(100 * part / (100 - own)) }'; }
expect_between "-a, begun before /proc is mounted, names what was running" 90 100 beside_pmu sym old_work
expect_between "and its command" 90 100 beside_pmu comm old
umount -l /proc
EVENT=cycles profile -a -- sh -c 'mount -t proc proc /proc; dd if=/dev/zero of=/dev/null bs=64k count=3000'
expect_between "and the kernel's functions" 80 100 eval 'accounts "named samples" | awk "{ print 100 * \$1 / \$2 }"'

profile -- sh -c 'old 50; date -s "@$(($(date +%s) + 86400))"; cp /bin/new fresh; ./fresh 150'
expect_near "a forward step of the clock withholds no names" 75 5 percent_of sym new_work
expect_near "nor those from before it" 25 5 percent_of sym old_work
expect_no_match "and no file is called newer" newer cat said
EOF

on_board armv7 --put common.sh --build "framed.c $framed -mthumb" --build "frameless.c $frameless" <<'EOF'
. ./common.sh
EVENT=cycles:u
check_frame_pointers
expect_match "fp on 32-bit ARM says that it unwinds instead" 'fp.*unw[io]u?nd|unw[io]u?nd.*fp|frame pointers.*unw[io]u?nd' cat said
check_awkward_stacks
profile -g -m 32 -F 5000 -- sh -c 'kill -STOP $PPID; frameless leaf 50; kill -CONT $PPID'
expect_match "stacks overflow a buffer" 'were lost' cat said
expect_no_match "and fp is not the advice" 'call-graph fp' cat said
expect_no_match "nor for a buffer that is too small" 'call-graph fp' sh -c '! pmu record -g -m 1 -- true'
EOF
