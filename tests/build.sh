# shellcheck shell=sh
# tags: full no-sanitize timeout=480
# Every architecture, compiler, libc and switch builds without a warning; the musl builds keep to
# their budgets; and all give the same reports.

STRICT='-Wall -Wextra -Wconversion -Werror'

# OUTPUT MAKE_ARGUMENT...
make_static() {
	output=$PWD/$1
	shift
	make -s -C "$ROOT" static OUTPUT="$output" CFLAGS="$STRICT" "$@"
}

bytes() { wc -c <"$1"; }

# TRIPLET NAME KIB [SWITCH]
check_budget() {
	expect "$2 builds with musl" make_static "$2" CC="$1-gcc" MUSL_SPECS="$musl" CPPFLAGS="${4-}" &&
		expect_between "$2 is within $3 KiB" 1 $(($3 * 1024)) bytes "$2" &&
		echo "$2: $(bytes "$2") of $(($3 * 1024)) bytes"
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

# NAME [EMULATOR]
check_reports() {
	[ -z "${2-}" ] || need "$2" || return
	reports ${2:+"$2"} "./$1" >"$1.reports"
	expect "$1 gives the same reports as the host" diff -a -U1 host.reports "$1.reports"
}

mkdir empty
recordings=$(find "$TESTS/samples" -name '*.data' | sort)
expect "there are recordings to report" test -n "$recordings"
for recording in $recordings; do
	expect_match "the host reports ${recording##*/}" '^.+ [0-9]+$' \
		pmu report -i "$recording" --symfs empty --kallsyms /dev/null --folded
done
need_shared perfdata && recordings="$recordings $(find "$SHARED/perfdata" -name '*.data' | sort)"
reports pmu >host.reports

# The budgets are in KiB, with and without the profiler. They are above the targets of 200 and 96:
# docs/performance.md says why.
while read -r name triplet emulator whole small; do
	need "$triplet-gcc" "$emulator" || continue
	expect "musl for $name is at hand" "$TESTS/board/fetch" "$triplet" musl || continue
	musl=$(cat "$OUT")/musl-gcc.specs
	check_budget "$triplet" "$name" "$whole"
	check_reports "$name" "$emulator"
	check_budget "$triplet" "$name-no-profiler" "$small" -DPMU_NO_PROFILER
	expect_match "$name-no-profiler lists events" page-faults "$emulator" "./$name-no-profiler" list
	expect_status "$name-no-profiler refuses record" 125 "$emulator" "./$name-no-profiler" record true
done <<'EOF'
x86-64 x86_64-linux-gnu qemu-x86_64 284 165
arm64 aarch64-linux-gnu qemu-aarch64 284 165
armv7 arm-linux-gnueabihf qemu-arm 246 144
EOF

need musl-gcc && expect "musl's own wrapper builds it" make_static wrapped CC=musl-gcc \
	CPPFLAGS=-DPMU_NO_PROFILER

if need aarch64-linux-gnu-gcc qemu-aarch64 &&
	expect "PMU_NATIVE_EVENTS builds" make_static native CC=aarch64-linux-gnu-gcc \
		CPPFLAGS=-DPMU_NATIVE_EVENTS; then
	expect_match "it keeps its own tables" l1d_cache_refill qemu-aarch64 ./native list --cpu cortex-a53
	expect_status "it has no others" 125 qemu-aarch64 ./native list --cpu skylake
fi

while read -r name triplet emulator; do
	need "$triplet-gcc" &&
		expect "$name builds with glibc" make_static "$name" CC="$triplet-gcc" MUSL_SPECS= &&
		check_reports "$name" "$emulator"
done <<'EOF'
i386 i686-linux-gnu qemu-i386
armv5 arm-linux-gnueabi qemu-arm
riscv64 riscv64-linux-gnu qemu-riscv64
powerpc powerpc-linux-gnu qemu-ppc
s390x s390x-linux-gnu qemu-s390x
EOF

for compiler in gcc clang; do
	# shellcheck disable=SC2086 # a list of flags
	need $compiler &&
		expect "one $compiler command builds it" \
			$compiler -O2 -static $STRICT -Wl,--fatal-warnings -o $compiler-pmu "$ROOT/pmu.c" &&
		check_reports $compiler-pmu
done

if expect "make size runs" make -s -C "$ROOT" size BUILD="$PWD"; then
	cp "$OUT" size.txt
	for table in "$ROOT"/events/*.def; do
		expect "make size lists ${table##*/}" grep -q "events/${table##*/}" size.txt
	done
	expect_between "it finds the source of most bytes" 1 40 \
		awk '/libc/ { rest = $1 } /in all/ { print 100 * rest / $1 }' size.txt
fi
