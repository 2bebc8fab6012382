# shellcheck shell=sh
# tags: full no-sanitize timeout=1200
# Every architecture, compiler, libc and preset builds without a warning; the presets keep to their
# sizes and do their main jobs on a board; and all builds give the same reports.
#
# The optimiser takes most of the time. So a build that is not released, and shows nothing about
# optimised code that another does not, is made with -O0.

STRICT='-Wall -Wextra -Wconversion -Werror'

# OUTPUT MAKE_ARGUMENT...
make_static() {
	output=$PWD/$1
	shift
	make -s -C "$ROOT" static OUTPUT="$output" CFLAGS="$STRICT" LAUNCHER=tests/compile-once "$@"
}

bytes() { wc -c <"$1"; }

# TRIPLET NAME PRESET KIB
check_preset() {
	expect "$2-$3 builds with musl" make_static "$2-$3" CC="$1-gcc" MUSL_SPECS="$musl" PRESET="$3" || return
	echo "$2-$3: $(bytes "$2-$3") of $(($4 * 1024)) bytes"
	expect_between "$2-$3 is within $4 KiB" 32768 $(($4 * 1024)) bytes "$2-$3"
}

# COMMAND...: the switches that are on in that build, as one line.
switched_on() {
	off=$("$@" --version | sed -n 's/^switched off://p')
	sed -n 's/^#ifndef PMU_WITH_\([A-Z_]*\).*/\1/p' "$ROOT/pmu.c" | while read -r switch; do
		case "$off " in *" $switch "*) ;; *) echo "$switch" ;; esac
	done | xargs
}

# Prints each view of each recording, and its exit status. Names come from the recording alone:
# qemu-user and the host would not find the same files.
reports() {
	for recording in $recordings; do
		for view in '' --json --folded --script --flame; do
			echo "== ${recording##*/} $view"
			# shellcheck disable=SC2086 # the table has no flag
			"$@" report -i "$recording" --symfs empty --kallsyms /dev/null $view 2>&1
			echo "status $?"
		done
	done
}

# COMMAND...: all of its help, which a static build has packed.
helps() {
	"$@" --help
	for subcommand in stat record report top; do
		"$@" $subcommand -h
		"$@" $subcommand --help
	done
}

# NAME [EMULATOR]
check_reports() {
	[ -z "${2-}" ] || need "$2" || return
	reports ${2:+"$2"} "./$1" >"$1.reports"
	expect "$1 gives the same reports as the host" diff -a -U1 host.reports "$1.reports"
	helps ${2:+"$2"} "./$1" >"$1.helps"
	expect "and the same help" diff -U1 host.helps "$1.helps"
}

mkdir empty
helps pmu >host.helps
recordings=$(find "$TESTS/samples" -name '*.data' | sort)
expect "there are recordings to report" test -n "$recordings"
for recording in $recordings; do
	expect_match "the host reports ${recording##*/}" '^.+ [0-9]+$' \
		pmu report -i "$recording" --symfs empty --kallsyms /dev/null --folded
done
need_shared perfdata && recordings="$recordings $(find "$SHARED/perfdata" -name '*.data' | sort)"
reports pmu >host.reports

while read -r name triplet emulator; do
	# A ceiling that was not checked is a failure, with or without --full.
	expect "$name's compiler and emulator are installed" sh -c "command -v $triplet-gcc && command -v $emulator" || continue
	expect "musl for $name is at hand" "$TESTS/board/fetch" "$triplet" musl || continue
	musl=$(cat "$OUT")/musl-gcc.specs
	check_preset "$triplet" "$name" full 360
	expect_no_match "$name-full has every switch" 'switched off' "$emulator" "./$name-full" --version
	check_reports "$name-full" "$emulator"
	check_preset "$triplet" "$name" board 200
	expect_match "$name-board lists events" page-faults "$emulator" "./$name-board" list
	expect_output "$name-board has its switches" "RECORD LIST TABLES TRACEPOINTS ATTACH RERUNS" \
		switched_on "$emulator" "./$name-board"
	check_preset "$triplet" "$name" tiny 88
	expect_output "$name-tiny has none" '' switched_on "$emulator" "./$name-tiny"
	expect_error "$name-tiny refuses record" 125 PMU_WITH_RECORD "$emulator" "./$name-tiny" record true
done <<'EOF'
x86-64 x86_64-linux-gnu qemu-x86_64
arm64 aarch64-linux-gnu qemu-aarch64
armv7 arm-linux-gnueabihf qemu-arm
riscv64 riscv64-linux-gnu qemu-riscv64
EOF

# Each preset's main job. The board's own pmu is the full one, and reports what `board` recorded.
for name in arm64 armv7; do
	[ -e $name-tiny ] || continue
	cp $name-board pmu-board
	cp $name-tiny pmu-tiny
	on_board $name --put pmu-board --put pmu-tiny <<'EOF'
for build in pmu ./pmu-board ./pmu-tiny; do
	for event in instructions:u r8:u; do
		expect_near "$build counts $event" 20000000 1% $build stat --strict --value -e $event -- run-instructions 20000000
	done
	expect_match "$build marks events that take turns" scaled sh -c "$build stat -e r8,r8,r8,r8,r8,r8,r8,r8,r8 -- run-instructions 50000000 2>&1"
done
expect_near "board knows its core's names" 20000000 1% ./pmu-board stat --value -e inst_retired:u -- run-instructions 20000000
expect_error "tiny says why it does not" 125 PMU_WITH_TABLES ./pmu-tiny stat -e l1d_cache_rd true
heavy_share() {
	$1 record -q -g -e cycles:u -o split.data -- split 200 >/dev/null &&
		pmu report -i split.data --folded | awk '{ all += $NF } /main;.*heavy/ { part += $NF } END { print 100 * part / all }'
}
for build in pmu ./pmu-board; do
	expect_near "$build records whole stacks" 75 4 heavy_share $build
done
EOF
done

if need musl-gcc && expect "musl's own wrapper builds it" make_static wrapped CC=musl-gcc \
	CPPFLAGS='-DPMU_WITH_RECORD=0 -DPMU_WITH_REPORT=0' OPTIMIZE=-O0; then
	expect_match "a build without the profiler keeps list" page-faults ./wrapped list
	expect_error "and refuses record" 125 PMU_WITH_RECORD ./wrapped record true
fi

expect "it builds without LIST" make_static terse CPPFLAGS=-DPMU_WITH_LIST=0 OPTIMIZE=-O0 CFLAGS= &&
	expect_match "and its help is then only the flags" '^ +--strict *$' ./terse stat -h

if need aarch64-linux-gnu-gcc qemu-aarch64 &&
	expect "arm64 builds without FOREIGN_TABLES" make_static native CC=aarch64-linux-gnu-gcc \
		CPPFLAGS=-DPMU_WITH_FOREIGN_TABLES=0 OPTIMIZE=-O0; then
	expect_match "it keeps its own tables" l1d_cache_refill qemu-aarch64 ./native list --cpu cortex-a53
	expect_status "it has no others" 125 qemu-aarch64 ./native list --cpu skylake
fi

# The optimiser matters most where alignment is strict, and where the bytes are in the other order.
while read -r name triplet emulator level; do
	need "$triplet-gcc" &&
		expect "$name builds with glibc" \
			make_static "$name" CC="$triplet-gcc" MUSL_SPECS= ${level:+"OPTIMIZE=$level"} &&
		check_reports "$name" "$emulator"
done <<'EOF'
i386 i686-linux-gnu qemu-i386 -O0
armv5 arm-linux-gnueabi qemu-arm
powerpc powerpc-linux-gnu qemu-ppc
s390x s390x-linux-gnu qemu-s390x -O0
EOF

# COMPILER FLAG...
one_command() {
	output=$PWD/$1-pmu
	# shellcheck disable=SC2086 # a list of flags
	(cd "$ROOT" && tests/compile-once "$@" -static $STRICT -Wl,--fatal-warnings -o "$output" pmu.c)
}

# gcc has the flags of the pmu under test, and so its object. clang warns alike at every level, and
# its optimised code runs in the sanitizer pass.
need gcc && expect "one gcc command builds it" one_command gcc -O2 -g && check_reports gcc-pmu
need clang && expect "one clang command builds it" one_command clang -O0 && check_reports clang-pmu

# TARGET: for the configuration of x86-64-full, which `size` then need not compile again.
make_measure() {
	make -s -C "$ROOT" "$1" BUILD="$PWD" CROSS_COMPILE=x86_64-linux-gnu- \
		MUSL_SPECS="$("$TESTS/board/fetch" x86_64-linux-gnu musl)/musl-gcc.specs" \
		LAUNCHER="env BUILD=$BUILD tests/compile-once" SWITCHES=DEMANGLE
}

need x86_64-linux-gnu-gcc || exit 0
if expect "make sections runs" make_measure sections; then
	cp "$OUT" size.txt
	for table in "$ROOT"/events/*.def; do
		expect "make sections lists ${table##*/}" grep -q "events/${table##*/}" size.txt
	done
	expect_between "it finds the source of most bytes" 0 40 \
		awk '/libc/ { rest = $1 } /in all/ { print 100 * rest / $1 }' size.txt
fi

if expect "make size runs" make_measure size; then
	cp "$OUT" prices.txt
	expect_between "the demanglers cost about what their sections hold" 0.8 1.3 awk '
		/C\+\+ name|Rust names$|Demangling/ && FILENAME == "size.txt" { held += $1 }
		/PMU_WITH_DEMANGLE/ { price = $1 } END { print price / held }' size.txt prices.txt
fi
