# shellcheck shell=sh
# A recording from a board, read on a host that has other files and other tools. Forged recordings put
# samples at addresses that binutils give, and a sample's period says which one it is.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
need python3 jq gcc nm readelf objcopy objdump strip || exit 0

NAMED='3 alpha|2 beta|1 gamma_'
UNNAMED='6 [unknown]'

# PREFIX OUTPUT [FLAG...]
build() {
	prefix=$1 output=$2
	shift 2
	"${prefix}gcc" -O1 -g -Wl,--build-id -o "$output" "$TESTS/report/program.c" "$@"
}

# PREFIX ARCHITECTURE NAME BASE [FLAG...]: NAME.data, from a board whose program the host lacks. The
# host has NAME.whole, NAME.debug and NAME.stripped.
from_board() {
	prefix=$1 architecture=$2 name=$3 base=$4
	shift 4
	build "$prefix" "$name" "$@"
	forge "$name.data" <<-END
		event e
		host board 6.1.0
		arch $architecture
		load $base $name $(build_id "$name")
		sample 3 $base+$(address "$name" alpha "${prefix}nm")
		sample 2 $base+$(address "$name" beta "${prefix}nm")+4
		sample 1 $base+$(address "$name" gamma_ "${prefix}nm")
	END
	"${prefix}objcopy" --only-keep-debug "$name" "$name.debug"
	"${prefix}strip" -o "$name.stripped" "$name"
	mv "$name" "$name.whole"
}

# FILE PLACE...: a fresh root, with each file at its place.
root_with() {
	rm -rf root
	mkdir root
	while [ $# -gt 0 ]; do
		mkdir -p "root/$(dirname "$2")"
		cp "$1" "root/$2"
		shift 2
	done
}

by_id() { echo "usr/lib/debug/.build-id/$(build_id "$1" | sed 's,..,&/,').debug"; }

# NAME
check_found() {
	root_with "$1.debug" "$(by_id "$1.whole")"
	expect_output "$1: the debug file alone" "$NAMED" rows "$1.data" --symfs root
	root_with "$1.whole" build/out/any-name
	expect_output "$1: an unstripped copy anywhere" "$NAMED" rows "$1.data" --symfs root
}

# ---- --symfs

# A debug file has no code, so its segments do not say at what offsets the code was.
from_board '' x86_64 pie 0x55550000 -fPIE -pie && check_found pie
from_board '' x86_64 fixed 0 -fno-pie -no-pie && check_found fixed
! need ld.lld || { from_board '' x86_64 lld 0x55550000 -fPIE -pie -fuse-ld=lld && check_found lld; }

build '' other -fPIE -pie -DFIRST=wrong
root_with other build/pie other "$(by_id pie.whole)"
expect_output "another build is not used, whatever its name" "$UNNAMED" rows pie.data --symfs root
root_with other a/pie pie.stripped b/pie pie.whole c/pie pie.stripped d/pie other e/pie
expect_output "the unstripped copy is picked from among others" "$NAMED" rows pie.data --symfs root
root_with pie.stripped "$PWD/pie" pie.whole build/pie
expect_output "also where the stripped one is at the board's path" "$NAMED" rows pie.data --symfs root
root_with other "$PWD/pie" pie.whole build/pie
expect_output "or another build is" "$NAMED" rows pie.data --symfs root
root_with pie.whole m/pie
mkfifo root/a root/z
ln -s . root/b
ln -s .. root/m/up
expect_output "FIFOs and loops of links do not hold up the search" "$NAMED" rows pie.data --symfs root

# NAME RECORDING PROGRAM WANTED: the report names a build id and a path, and a file there gives names.
check_advice() {
	root_with
	expect_match "$1: the report gives the build id" "$(build_id "$3.whole")" pmu report -v -i "$2" --symfs root
	place=$(cat "$OUT" "$ERR" | grep -o -m 1 '[^ ]*\.build-id/[0-9a-f/]*\.debug')
	expect_match "$1: and a path under --symfs" "^($PWD/)?root/" echo "$place" || return
	mkdir -p "${place%/*}"
	cp "$3.debug" "$place"
	expect_match "$1: a debug file at that path gives names" "$4" rows "$2" --symfs root
	expect_no_match "$1: and ends the advice" "$(build_id "$3.whole")" pmu report -v -i "$2" --symfs root
}

check_advice "a missing program" pie.data pie '^3 alpha.2 beta.1 gamma_$'
expect_match "the build id is given without --symfs too" "$(build_id pie.whole)" pmu report -i pie.data

if need_events; then
	gcc -O2 -g -Wl,--build-id -o nested.whole "$TESTS/runtimes/nested.c"
	objcopy --only-keep-debug nested.whole nested.debug
	strip -o nested nested.whole
	pmu record -q -e cpu-clock:u -o nested.data -- ./nested 30000000
	rm nested
	expect_match "a stripped program is recorded by its functions' starts" \
		"^[0-9]+ nested\\+$(printf 0x%x "$(address nested.whole heavy)")\\|" rows nested.data
	check_advice "a stripped program" nested.data nested '^[0-9]+ heavy\|[0-9]+ light'
fi

# ---- Cross tools

# TOOL... -- OPTION...: the report, with no other program on PATH.
report_with() {
	rm -rf tools
	mkdir tools
	while [ "$1" != -- ]; do
		ln -s "$(command -v "$1")" tools
		shift
	done
	shift
	env -u CROSS_COMPILE PATH="$PWD/tools" "$PMU" report "$@"
}

# The address and mnemonic of each instruction in a listing.
instructions() { sed -n 's/.* \([0-9a-f][0-9a-f]*\):[[:space:]]*\([a-z.][a-z.0-9]*\).*/\1 \2/p' | xargs; }

line=$(grep -n 'line: caller' "$TESTS/report/program.c" | cut -d : -f 1)
for target in aarch64:aarch64-linux-gnu armv7l:arm-linux-gnueabihf riscv64:riscv64-linux-gnu; do
	machine=${target%:*} cross=${target#*:}-
	need "${cross}gcc" || continue
	from_board "$cross" "$machine" "$machine" 0x40000000 -fPIE -pie
	check_found "$machine"
	set -- -i "$machine.data" --symfs root
	expect_equal "$machine: --annotate finds the cross objdump" \
		"$("${cross}objdump" --disassemble=alpha --no-show-raw-insn "$machine.whole" | instructions)" \
		"$(report_with objdump addr2line "${cross}objdump" -- "$@" --annotate alpha | instructions)"
	expect_match "$machine: source lines find the cross addr2line" 'program\.c:[0-9]' \
		report_with "${cross}addr2line" -- "$@" -s srcline
	run report_with -- "$@" --annotate alpha
	expect_match "$machine: without the tool, it is named" "${cross}objdump|binutils-${cross%-}" echo "$(cat "$OUT" "$ERR")"
	mkdir -p own
	ln -sf "$(command -v "${cross}objdump")" own/vendor-objdump
	ln -sf "$(command -v "${cross}addr2line")" own/vendor-addr2line
	expect_match "$machine: CROSS_COMPILE names other tools" "program\\.c:$line" \
		env PATH="$PWD/own" CROSS_COMPILE=vendor- "$PMU" report "$@" --annotate alpha
done

# ---- --vmlinux

LINKED=0xffffffff81000000
# OUTPUT [FLAG...]
build_kernel() {
	output=$1
	shift
	build '' "$output" -nostdlib -static -fno-pie -mcmodel=kernel -Dgetpid=getppid \
		-Wl,-Ttext=$LINKED,--defsym=_text=$LINKED,--defsym=_stext=$LINKED,--defsym=getppid=$LINKED,-e,main "$@"
}

# START: kernel.data, from a boot that put the kernel there.
boot_at() {
	forge kernel.data <<-END
		event e
		host board 6.1.0
		buildid [kernel.kallsyms] $(build_id vmlinux)
		kernel $1
		sample 3 $1-$LINKED+$(address vmlinux alpha)
		sample 2 $1-$LINKED+$(address vmlinux beta)+4
		sample 1 $1-$LINKED+$(address vmlinux gamma_)
	END
}

if [ "$(uname -m)" = x86_64 ]; then
	build_kernel vmlinux
	build_kernel vmlinux-other -DFIRST=wrong
	boot_at $LINKED
	expect_output "a board's kernel has no names here" "$UNNAMED" rows kernel.data
	expect_output "--vmlinux gives them" "$NAMED" rows kernel.data --vmlinux vmlinux
	boot_at 0xffffffff9a200000
	expect_output "also where the kernel was moved at boot" "$NAMED" rows kernel.data --vmlinux vmlinux
	expect_match "and its source lines" 'program\.c:[0-9]' rows kernel.data --vmlinux vmlinux -s srcline
	expect_match "and its code" "100.00% .* $(address vmlinux alpha | cut -c 3-):.*mov" \
		pmu report -i kernel.data --vmlinux vmlinux --annotate alpha
	run pmu report -i kernel.data --vmlinux vmlinux-other
	cat "$OUT" "$ERR" >refusal
	expect_no_match "another build's vmlinux gives no names" 'wrong|beta' cat refusal
	expect_match "and the report says why" 'build id' cat refusal
	expect_error "a missing vmlinux is an error" 125 absent pmu report -i kernel.data --vmlinux absent
else
	skip_unavoidable --vmlinux "the stand-in kernel is built for x86-64"
fi

# ---- One name for one function

cat >versions <<'END'
OLD_1 { global: *; };
NEW_2 { } OLD_1;
END
cat >one.c <<'END'
__attribute__((used)) static int helper(int x) { return x + 1; }
int (*const helper_one)(int) = helper;

int versioned(int x) { return x + 2; }
__asm__(".symver versioned, start@@NEW_2, remove");

__attribute__((visibility("hidden"))) int __GI_fetch(int x) { return x + 3; }
__attribute__((alias("__GI_fetch"))) int __fetch(int);
__attribute__((alias("__GI_fetch"), weak)) int fetch(int);
END
cat >two.c <<'END'
__attribute__((used)) static int helper(int x) { return x + 4; }
int (*const helper_two)(int) = helper;

int of_int(int x) __asm__("_ZN5space4overEi");
int of_int(int x) { return x + 5; }
int of_long(long x) __asm__("_ZN5space4overEl");
int of_long(long x) { return x > 6; }
END
gcc -O1 -fPIC -shared -Wl,--version-script=versions -o names.so one.c two.c
# SYMBOL...: names.data, with a sample in each function of those names. The periods halve from 8.
sample_each() {
	for symbol; do
		nm names.so | awk -v name="$symbol" '$3 == name { print $1 }'
	done | awk 'BEGIN { print "event e\nload 0 names.so" } { print "sample", 16 / 2 ^ NR, "0x" $1 }' | forge names.data
}

sample_each start@@NEW_2 __GI_fetch
expect_output "a name has no version, and is the public alias" '8 start|4 fetch' rows names.data
expect_output "in stacks too" 'fetch 4 start 8' sh -c 'pmu report -i names.data --folded | sed "s/.*;//" | sort | xargs'
for spelling in start start@@NEW_2; do
	expect_output "-S $spelling" '8 start' rows names.data -S $spelling
done
for spelling in fetch __GI_fetch; do
	expect_output "-S $spelling" '4 fetch' rows names.data -S $spelling
done

sample_each helper _ZN5space4overEi _ZN5space4overEl
expect_match "four functions of two names are four rows" '^8 helper[^|]*\|4 helper[^|]*\|2 space::over[^|]*\|1 space::over[^|]*$' \
	rows names.data
expect_output "no two look the same in the table" 4 \
	sh -c 'pmu report -i names.data | sed -n "s/^ *[0-9.]*%//p" | sort -u | wc -l'
expect_output "or in JSON" 4 query '.events[0].rows | map(del(.percent, .samples, .period)) | unique | length' -i names.data
expect_output "-S takes the name that both have" 12 query '[.events[0].rows[].period] | add' -i names.data -S helper
expect_output "or a mangled one" 1 query '[.events[0].rows[].period] | add' -i names.data -S _ZN5space4overEl
expect_output "or the one that its row shows" 4 query '[.events[0].rows[].period] | add' -i names.data \
	-S "$(pmu report -i names.data -s sym | sed -n 's/^ *26.67% *//p')"

forge processes.data <<'END'
event e
exec server
fork 100 101
fork 200
sample 4 0x1000
task 100 101
comm worker
sample 2 0x1000
task 200
exec client
sample 1 0x1000
END
expect_match "-s pid shows the process's name, and not a thread's" '85\.7[0-9]*% +100[ :]+server *$' pmu report -i processes.data -s pid
expect_match "and the name that it took last" '14\.[23][0-9]*% +200[ :]+client *$' pmu report -i processes.data -s pid
expect_output "JSON still has the number" '[100,200]' query '[.events[0].rows[].pid | tonumber]' -i processes.data -s pid
