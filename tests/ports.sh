# shellcheck shell=sh
# tags: full no-sanitize timeout=600
# The toolchains and files that boards have: gcc 7 with glibc 2.17, uClibc-ng, MIPS, `make static`
# without musl, and libraries without section headers.
#
# pmu is built with -O0, as the optimiser would take most of the time. `build` has the other builds.

# shellcheck source=tests/ports/lib.sh
. "$TESTS/ports/lib.sh"
# shellcheck source=tests/runtimes/conda.sh
. "$TESTS/runtimes/conda.sh"

PLAIN='-O2 -Wall -Wextra -fno-optimize-sibling-calls'
TABLES="$PLAIN -fasynchronous-unwind-tables"

# MAKE_ARGUMENT...: gives ./pmu.
make_static() { make -s -C "$ROOT" static OUTPUT="$PWD/pmu" OPTIMIZE=-O0 LAUNCHER=tests/compile-once "$@"; }

# COMPILER...: what check_main_jobs runs.
build_programs() {
	for source in workloads/split ports/naps ports/faults; do
		# shellcheck disable=SC2086 # a list of flags
		"$@" $TABLES -static -I"$ROOT" -o "${source#*/}" "$TESTS/$source.c" || return
	done
}

# NAME COMPILER...: builds by the README's one command, and runs the result on the host. gcc 7 lacks noipa.
check_toolchain() (
	port=$1
	shift
	mkdir "$port" && cd "$port" || exit
	expect "$port builds pmu with no warning" "$@" -static -Wall -Wextra -Werror -o pmu "$ROOT/pmu.c" &&
		expect "$port builds programs, one with pmu.h" build_programs "$@" -Dnoipa=noinline &&
		need_events || exit 0
	PATH=$PWD:$PATH
	check_main_jobs "$port"
)

# FILE: as sstrip does, cuts off all that follows the segments, and clears the header's fields for sections.
strip_section_headers() {
	end=0
	for segment_end in $(readelf -lW "$1" | awk '$2 ~ /^0x/ { print $2 "+" $5 }'); do
		# shellcheck disable=SC2004 # it holds a sum
		[ $(($segment_end)) -le $end ] || end=$(($segment_end))
	done
	truncate -s $end "$1"
	word=$((4 * $(od -An -tu1 -j4 -N1 "$1")))
	dd if=/dev/zero of="$1" bs=1 seek=$((24 + 2 * word)) count=$word conv=notrunc status=none # e_shoff
	dd if=/dev/zero of="$1" bs=1 seek=$((34 + 3 * word)) count=6 conv=notrunc status=none    # e_shentsize on
	readelf -S "$1" | grep -q 'no sections'
}

# HASH COMPILER...: gives libHASH.so with no section headers, and calls-HASH.
build_library() {
	hash=$1
	shift
	# shellcheck disable=SC2086,SC2016 # a list of flags; the loader expands $ORIGIN
	"$@" $TABLES -shared -fPIC -Wl,--hash-style="$hash" -o "lib$hash.so" "$TESTS/ports/library.c" &&
		"$@" $TABLES -DPROGRAM -o "calls-$hash" "$TESTS/ports/library.c" -L. -l"$hash" -Wl,-rpath,'$ORIGIN' &&
		strip_section_headers "lib$hash.so"
}

# ---- Files with no section headers

if need readelf && need_events; then
	for hash in gnu sysv; do
		# shellcheck disable=SC2086 # a list of words
		expect "a library with only a $hash hash table builds" build_library $hash $CC &&
			check_dynamic_names "no sections, $hash hash" ./calls-$hash
	done
fi

# ---- `make static` where there is no musl. `build` has i386, ARMv5, PowerPC and s390x.

while read -r triplet emulator; do
	need "$triplet-gcc" "$emulator" || continue
	for preset in full board tiny; do
		# The presets differ in size, and only arm64's flags depend on that.
		[ $preset = full ] || [ "$triplet" = aarch64-linux-gnu ] || continue
		expect "make static links $preset for $triplet with glibc" \
			make_static CC="$triplet-gcc" MUSL_SPECS= PRESET=$preset &&
			expect_match "$preset for $triplet with glibc runs" '^pmu ' "$emulator" ./pmu --version
	done
done <<'EOF'
x86_64-linux-gnu qemu-x86_64
aarch64-linux-gnu qemu-aarch64
arm-linux-gnueabihf qemu-arm
riscv64-linux-gnu qemu-riscv64
EOF

# ---- An old compiler, and a small C library

if [ "$(uname -m)" != x86_64 ]; then
	skip_unavoidable "gcc 7 and uClibc-ng" "their builds here are for an x86-64 host"
else
	if need_conda gcc_impl_linux-64 7 sysroot_linux-64=2.17; then
		gcc7=$CONDA/x86_64-conda-linux-gnu-gcc
		expect_output "the old toolchain is gcc 7 with glibc 2.17" '7 2 17' sh -c \
			"echo __GNUC__ __GLIBC__ __GLIBC_MINOR__ | '$gcc7' -include features.h -E -P - | tail -n 1"
		check_toolchain gcc-7 "$gcc7"
		expect "make static works with gcc 7" make_static CC="$gcc7" OPTIMIZE=-Os PRESET=tiny &&
			expect_between "and its optimised build counts" 5000 5250 \
				./pmu stat --value -e page-faults:u -- touch-pages 5000
	fi
	if ! ls /usr/src/uClibc-ng-*.tar.xz >/dev/null 2>&1; then
		skip "checks with uClibc-ng" "uclibc-source is not installed"
	elif need gcc && expect "uClibc-ng builds" "$TESTS/ports/uclibc"; then
		check_toolchain uClibc-ng gcc -specs "$(cat "$OUT")" -fno-pie -no-pie
	fi
fi

# ---- MIPS. Its musl has no unwind tables, so the programs that need whole stacks use glibc.

mips=mipsel-linux-gnu
need $mips-gcc qemu-system-mipsel && expect "musl for MIPS is at hand" "$TESTS/board/fetch" $mips musl || exit 0
mkdir mips && cd mips || exit

# shellcheck disable=SC2086 # lists of flags
build_for_mips() {
	build_programs $mips-gcc &&
		$mips-gcc $TABLES -static -o handlers "$TESTS/ports/handlers.c" &&
		$mips-gcc $PLAIN -static -fno-asynchronous-unwind-tables -fno-omit-frame-pointer \
			-o bare "$TESTS/workloads/split.c" &&
		build_library sysv $mips-gcc -Wl,--dynamic-linker=/work/ld.so.1
}

expect "make static builds for MIPS with musl" make_static CC=$mips-gcc &&
	expect "programs build for MIPS" build_for_mips || exit 0

export BOARD_PMU="$PWD/pmu"
on_board mipsel --put split --put naps --put faults --put handlers --put bare --put calls-sysv --put libsysv.so \
	--put /usr/$mips/lib/ld.so.1 --put /usr/$mips/lib/libc.so.6 --get split.data <<'EOF' || exit 0
. "$TESTS/ports/lib.sh"
check_main_jobs MIPS
check_dynamic_names "MIPS, no sections" ./calls-sysv

# Neither the kernel nor pmu can follow a frame pointer here.
for way in -g '--call-graph fp'; do
	expect_match "$way warns of code without tables" 'warning: .*unwind tables.*-f[a-z-]*unwind-tables' \
		pmu record $way -e cpu-clock:u -- ./bare 600
	cp "$ERR" said
	expect_no_match "$way offers no frame pointers as the fix" 'omit-frame-pointer|stacks follow frame' cat said
	expect_near "$way marks its stacks" 75 10 share '^bare;.truncated.;heavy;$'
	expect_output "$way makes up no caller" 0 share '^bare;(.*[^]];)?(heavy|light);'
	expect_status "$way fails --strict" 124 pmu report --strict --folded
done

pmu record -q -g -e cpu-clock:u -- ./handlers 200
for handler in with_info without_info; do
	all=$(share ";$handler;\$")
	expect_between "$handler has samples" 10 90 echo "$all"
	expect_near "$handler leads back to what it interrupted" "$all" 2 share ";main;interrupted;[^;]*;$handler;\$"
done

pmu record -q --wall --stop-threads -F 200 -- ./split 2000
expect_near "--stop-threads reads a running thread's registers" 75 20 share ';main;heavy;'

pmu record -q --off-cpu -- ./naps 10 2>said
off_cpu_share() {
	pmu report -e offcpu-time --folded | awk '{ all += $NF } /;main;long_nap;/ { part += $NF } END { print 100 * part / all }'
}
expect_near "--off-cpu names a sleep's callers" 75 10 off_cpu_share

# musl's system call is a leaf with no table, and /proc has no link register.
pmu record -q --wall -- waits sleeps 10 >said 2>&1
expect_between "a sleep in musl is whole, or marked" 85 100 share '^waits;(.truncated.|.*;main;.*_nap);.*blocked.;$'

pmu record -q -g -e cpu-clock:u -o split.data -- ./split 600
expect_no_match "the kernel was asked for no register that it lacks" 'WARNING.*perf_reg' dmesg
EOF

mv split.data perf.data
expect_near "the host reports a MIPS recording" 75 10 share ';main;heavy;$'
