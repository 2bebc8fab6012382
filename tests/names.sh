# shellcheck shell=sh
# tags: full
# An address gets its function's name, or none: never another's. Forged recordings put samples at
# addresses that binutils give, and a sample's period says which one it is.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
need python3 jq gcc nm readelf objcopy objdump strip || exit 0

build() {
	_output=$1
	shift
	"${COMPILER:-gcc}" -O1 -g -fasynchronous-unwind-tables -Wl,--build-id -o "$_output" "$TESTS/report/program.c" "$@"
}

# PROGRAM BASE [IDENTITY...]: PROGRAM.data, with a sample in each of three functions
three() {
	_file=$1 _base=$2
	shift 2
	forge "$_file.data" <<END
event e
${BEFORE-}
load $_base $_file $*
sample 3 $_base+$(address "$_file" alpha "${NM-}")
sample 2 $_base+$(address "$_file" beta "${NM-}")+2
sample 1 $_base+$(address "$_file" gamma_ "${NM-}")
END
}
NAMED='3 alpha|2 beta|1 gamma_'
BASE=0x7f1234560000

# Layouts

for linker in bfd gold lld; do
	need "ld.$linker" || continue
	build "$linker-pie" -fuse-ld=$linker -fPIE -pie && three "$linker-pie" $BASE
	build "$linker-fixed" -fuse-ld=$linker -fno-pie -no-pie && three "$linker-fixed" 0
	build "$linker-shared" -fuse-ld=$linker -fPIC -shared && three "$linker-shared" $BASE
	for kind in pie fixed shared; do
		expect_output "$linker, $kind" "$NAMED" rows "$linker-$kind.data"
	done
	stub=$(objdump -d "$linker-pie" | sed -n 's/^\([0-9a-f]*\) <getpid@plt>:/0x\1/p')
	printf 'event e\nload %s %s\nsample 1 %s\n' $BASE "$linker-pie" "$BASE+$stub" | forge stub.data
	expect_output "$linker, a PLT stub" '1 getpid@plt' rows stub.data
done
build high -fPIC -shared -Wl,-Ttext-segment=0x234500000000 && three high 0
expect_output "linked above 4 GiB" "$NAMED" rows high.data

for triplet in arm-linux-gnueabihf aarch64-linux-gnu i686-linux-gnu powerpc-linux-gnu s390x-linux-gnu riscv64-linux-gnu; do
	need "$triplet-gcc" || continue
	COMPILER=$triplet-gcc build "$triplet" -fPIC -shared
	(NM=$triplet-nm three "$triplet" 0x40000000)
	expect_output "a file for $triplet" "$NAMED" rows "$triplet.data"
done

# Gaps, and stripped code

build full -fPIC -shared
sized=$(address full sized)
forge gaps.data <<END
event e
load 0 full
sample 8 $sized+15
sample 4 $sized+16
sample 2 $sized+64+31
sample 1 $sized+64+32
END
GAPS="8 sized|4 full+$(printf 0x%x $((sized + 16)))|2 sizeless|1 last"
expect_output "a gap has no name; a symbol without a size reaches to the next" "$GAPS" rows gaps.data
three full $BASE
cp full whole
objcopy --only-keep-debug full full.debug
strip -p full
expect_output "in .dynsym too, where its code runs on that far" "$GAPS" rows gaps.data
beta=$(printf '0x%x' "$(address whole beta)")
STRIPPED="3 alpha|2 full+$beta|1 gamma_"
expect_output "stripped code is shown by its function's start" "$STRIPPED" rows full.data
printf 'event e\nload 0 full\nsample 1 %s\nsample 1 %s+4\nsample 1 %s+8\n' "$beta" "$beta" "$beta" | forge grouped.data
expect_output "and is one row" "3 full+$beta" rows grouped.data
expect_match "the accounts give the share named" '66\.7% named' pmu report -i full.data
expect_match "and the file that would raise it" '/full: 33\.3% .* debug file' query '.notes[]' -i full.data
cp -p full twin
printf 'event e\nload 0 full\nload 0x100000 twin\nsample 3 %s\nsample 1 0x100000+%s\n' "$beta" "$beta" | forge twins.data
expect_output "stripped files share one note, with no paths" \
	'# note: no symbols for full (75.0%), twin (25.0%); -v says which debug files would name them' \
	sh -c 'pmu report twins.data | grep -E "note|debug"'
expect_output "-v has the path for each" 2 sh -c 'pmu report -v twins.data | grep -c "/usr/lib/debug/.build-id/.*\.debug"'

# Debug files

# DEBUG_FILE PLACE: a fresh root with the program, and that debug file
root_with() {
	rm -rf root
	mkdir -p "root$PWD" "root${2%/*}"
	cp full "root$PWD"
	cp "$1" "root$2"
}

id=$(build_id whole)
by_id=/usr/lib/debug/.build-id/$(echo "$id" | sed 's,..,&/,').debug
build other -fPIC -shared -DFIRST=wrong
objcopy --only-keep-debug other other.debug
root_with full.debug "$by_id"
expect_output "a debug file by build id, under --symfs" "$NAMED" rows full.data --symfs root
expect_output "--root is --symfs" "$NAMED" rows full.data --root root/
root_with other.debug "$by_id"
expect_output "another build's debug file is not used" "$STRIPPED" rows full.data --symfs root
objcopy -p --add-gnu-debuglink=full.debug full
expect_output "a debug file by debuglink" "$NAMED" rows full.data
for place in "$PWD" "$PWD/.debug" "/usr/lib/debug$PWD"; do
	root_with full.debug "$place/full.debug"
	expect_output "by debuglink under --symfs, in $(echo "$place" | sed "s,$PWD,/DIR,")" "$NAMED" rows full.data --symfs root
done
mkdir empty
expect_output "--symfs hides the host's files" '6 [unknown]' rows full.data --symfs empty

build bare -fPIC -shared -Wl,--build-id=none && three bare $BASE
objcopy --only-keep-debug bare bare.debug
objcopy --strip-all --add-gnu-debuglink=bare.debug bare
touch bare.data
expect_output "without a build id, the debuglink's checksum decides" "$NAMED" rows bare.data
echo >>bare.debug
expect_match "and a wrong one is refused" '\|2 bare\+0x' rows bare.data

# Files that are not the ones recorded

# NAME RECORDING WHY
check_refused() {
	expect_output "$1: no name" '6 [unknown]' rows "$2"
	expect_match "$1: the report says so" "100.0% of samples have no name: .*$3" query '.warnings[]' -i "$2"
}

cp whole changed && three changed $BASE "$id"
expect_output "the recorded build id is accepted" "$NAMED" rows changed.data
cp other changed && touch changed.data
check_refused "another build id" changed.data 'build id differs'
expect_status "--strict fails on it" 124 pmu report -i changed.data --strict
printf 'event e\nload 0 whole\nload %s changed %s\nsample 1 %s %s\n' $BASE "$id" "$sized" "$BASE+$sized+4" | forge caller.data
expect_match "also where it holds only callers" 'changed: callers .*build id differs' pmu report -i caller.data --folded
cp whole listed && (BEFORE="buildid $PWD/listed $id" three listed $BASE)
touch listed
expect_output "a build id outranks the file's time" "$NAMED" rows listed.data
cp other listed && touch listed.data
check_refused "another build id than the header's" listed.data 'build id differs'

cp whole moved && three moved $BASE "$(stat -c %i moved)" 0
expect_output "the recorded inode is accepted" "$NAMED" rows moved.data
cp other new && mv new moved && touch moved.data
check_refused "another inode" moved.data 'replaced'
cp whole reused
if generation=$(lsattr -v reused 2>/dev/null) && [ "${generation%% *}" != 0 ]; then
	three reused $BASE "$(stat -c %i reused)" "${generation%% *}"
	expect_output "the recorded generation is accepted" "$NAMED" rows reused.data
	three reused $BASE "$(stat -c %i reused)" $((${generation%% *} ^ 1))
	check_refused "a reused inode" reused.data 'replaced'
else
	skip_unavoidable "a reused inode" "this file system shows no generations"
fi
cp whole newer && three newer $BASE
touch -d 2001-01-01 newer.data
check_refused "a newer file" newer.data 'newer'
rm newer
check_refused "a missing file" newer.data 'missing'
mkfifo newer
check_refused "a FIFO" newer.data 'not a regular file'
(BEFORE='host elsewhere 1.0' three whole $BASE)
check_refused "another machine's file" whole.data 'another machine'

# The kernel

forge kernel.data <<'END'
event e
host elsewhere 1.0
kernel 0xffffffff81000000
sample 8 0xffffffff81000100
sample 4 0xffffffff810002ff
sample 2 0xffffffffc0000010
sample 1 0xffffffff81000400
END
printf '%b\n' 'ffffffff81000000 T _text' 'ffffffff81000100 t first' 'ffffffff81000200 T second' \
	'ffffffff81000300 T _etext' 'ffffffff81000400 D data' 'ffffffffc0000000 t probe\t[module]' >symbols
KERNEL='8 first|4 second|2 probe|1 [unknown]'
expect_output "--kallsyms names the kernel and its modules" "$KERNEL" rows kernel.data --kallsyms symbols
sort -r symbols | sed 's/$/\r\n/; s/^ffffffff/0xFFFFFFFF/' | head -c -3 >untidy
expect_output "in any order, with CRLF, blank lines and 0x" "$KERNEL" rows kernel.data --kallsyms untidy
tr '\n' '\r' <symbols >returns
expect_output "with returns alone" "$KERNEL" rows kernel.data --kallsyms returns
sed 's/^ffffffff81/ffffffff9a/' symbols >rebooted
expect_output "after a reboot, the kernel but not the modules" '8 first|4 second|3 [unknown]' rows kernel.data --kallsyms rebooted
sed 's/^[0-9a-f]*/0000000000000000/' symbols >hidden
expect_match "a table of zeros is called that" 'no function with an address' rows kernel.data --kallsyms hidden
expect_error "a missing table is an error" 125 'cannot read absent' pmu report -i kernel.data --kallsyms absent

text=$(awk '$3 == "_text" { print $1; exit }' /proc/kallsyms)
schedule=$(awk '$3 == "schedule" { print $1; exit }' /proc/kallsyms)
# OUTPUT LINE
forge_schedule() { printf 'event e\n%s\nkernel 0x%s\nsample 1 0x%s+4\n' "$2" "$text" "$schedule" | forge "$1"; }
case $text in
ffff*)
	forge_schedule here.data ''
	expect_output "this machine's kernel is named" '1 schedule' rows here.data
	# The first and the last byte of every 29th function, up to the end of the kernel's own code.
	"$PYTHON" -S "$TESTS/report/kernel-functions.py" 29 </proc/kallsyms >functions
	expect_between "it has many functions" 500 100000 grep -c . functions
	{ printf 'event e\nkernel 0x%s\n' "$text" && sed 's/ .*//; s/^/sample 1 0x/' functions; } | forge all-over.data
	pmu script -i all-over.data -F ip,sym 2>/dev/null | awk 'NF { print $1, $2 }' >named
	expect "and each has its name from end to end" diff functions named
	forge_schedule there.data "host elsewhere $(uname -r)"
	expect_output "another machine's is not, even at the same addresses" '1 [unknown]' rows there.data
	expect_match "and the report says what to do" '\-\-kallsyms' query '.warnings[]' -i there.data
	forge_schedule upgraded.data 'buildid [kernel.kallsyms] 0123456789'
	expect_output "nor is another build on this machine" '1 [unknown]' rows upgraded.data
	if is_root && as_user head -n 1 /proc/kallsyms | grep -q '^0000000000000000'; then
		expect_match "hidden addresses are explained" 'kptr_restrict' as_user pmu report -i here.data
	else
		skip_unavoidable "hidden addresses are explained" "no user here has them hidden"
	fi
	;;
*) skip_unavoidable "the running kernel's names" "its addresses are hidden, or not of 64 bits" ;;
esac

# JIT maps

forge jit.data <<'END'
event e
map 0xa000 0x1000 0 //anon
sample 16 0xa000
sample 8 0xa040
sample 4 0xa050
sample 2 0xa1ff
sample 1 0xa200
END
mkdir -p jit/tmp
# NAME TEXT
check_map() {
	printf '%b' "$2" >jit/tmp/perf-100.map
	expect_output "a JIT map $1" '20 old one|8 new|2 Last|1 [unknown]' rows jit.data --symfs jit
}
check_map "whose last entry wins where they overlap" 'a044 4 gone\na000 100 old one\na040 10 new\na100 100 Last\n'
check_map "with CRLF and blank lines" '\r\na000 100 old one\r\n\r\na040 10 new\r\na100 100 Last\r\n'
check_map "with returns alone" 'a000 100 old one\ra040 10 new\ra100 100 Last\r'
check_map "with 0x and upper case" '0xA000 0x100 old one\n0X000A040 0X10 new\nA100\t100\tLast\n'
check_map "with no last newline" 'a000 100 old one\na040 10 new\na100 100 Last'
check_map "with lines that mean nothing" '# a\na000 100 old one\na040 10 new\na040 0 none\na040\na100 100 Last\n'
expect_match "a missing map gets advice" 'perf-basic-prof.*Compiler.perfmap' rows jit.data --symfs empty

# Mappings follow time

alpha=$(address whole alpha)
cp whole first
forge time.data <<END
event e
exec parent
load 0 first
fork 101
fork 100 102
load 0 other
sample 64 $alpha
task 100 102
sample 64 $alpha
task 101
sample 32 $alpha
exec child
sample 16 $alpha
load 0 first
sample 8 $alpha
task 100
fork 101
task 101
sample 4 $alpha
map $alpha-8 8 0 //anon
sample 2 $alpha
time 10**10+1500000
task 100
sample 1 $alpha
END
expect_output "fork, threads, exec, a reused address and pid, and records out of order" \
	'128 100 parent wrong|32 101 parent alpha|16 101 child [unknown]|8 101 child alpha|6 101 parent wrong|1 100 parent alpha' \
	rows time.data -s pid,comm,sym
printf 'event e\nload 0 first\nmap-data 2**40 4096 0 /a/table\nsample 1 2**40\n' | forge data.data
expect_output "a mapping of data holds no code" '1 [unknown]' rows data.data -s dso

# The same from real processes, whose names the recording keeps

need_events || exit 0
gcc -O1 -fno-stack-protector -o host "$TESTS/report/host.c" -ldl
gcc -O1 -fPIC -shared -Wl,--build-id -DNAME=one -DFAULTS=300 -o one.so "$TESTS/report/plugin.c"
gcc -O1 -fPIC -shared -Wl,--build-id -DNAME=two -DFAULTS=200 -o two.so "$TESTS/report/plugin.c"

faults() { pmu record -q -e page-faults:u -c 1 "$@"; }
# RECORDING SYMBOLS: the faults in those. A function's own page may add one.
hundreds() { query '[.events[0].rows[] | "\(.samples / 100 | floor) \(.sym)"] | join("|")' -i "$1" -s sym -S "$2"; }
remove_map() { rm -f "/tmp/perf-$(cut -d ' ' -f 1 "$1").map"; }

faults -o reuse.data ./host ./one.so one ./two.so two >places
expect_equal "the second library takes the first one's address" 1 "$(sort -u places | wc -l)"
expect_output "dlclose and reuse" '3 one|2 two' hundreds reuse.data one,two
expect_output "a recording keeps each function's address" "$(printf 0x%x "$(address one.so one)")" \
	sh -c 'pmu report -i reuse.data --annotate one | sed -n "s/^ *0*\([0-9a-f]*\):.*/0x\1/p" | head -n 1'
faults -o family.data ./host ./one.so one fork - ./two.so two run './host ./two.so two' >places
expect_output "fork and exec" '4 two|3 one' hundreds family.data one,two
cp two.so one.so
expect_output "a rebuild does not change a recording's names" '3 one|2 two' hundreds reuse.data one,two

for when in jit jit-late; do
	faults -o $when.data ./host $when 'made here' >places
	remove_map places
	expect_output "$when: the recording keeps the name" '5 made here' hundreds $when.data 'made here'
done
late_stream() { faults -o - ./host jit-late streamed 2>places | hundreds - streamed; }
expect_output "a late map, through a pipe" '5 streamed' late_stream
remove_map places
faults -o never.data ./host jit-never - >places
read -r pid code <places
expect_match "JIT code without a map gets a warning" 'perf-PID.map' query '.warnings[]' -i never.data
expect_error "also from top, though the process has ended" 124 'warning: .*have no name: .*perf-PID.map' \
	pmu top --strict -e page-faults:u -c 1 -- ./host jit-never -
expect "but not where top shows no function" pmu top --strict -s comm -e page-faults:u -c 1 -- ./host jit-never -
echo "$code 100 afterwards" >"/tmp/perf-$pid.map"
expect_output "a map written after the recording" '5 afterwards' hundreds never.data afterwards
touch -d 2001-01-01 "/tmp/perf-$pid.map"
expect_no_match "but not one left by an earlier process" afterwards pmu report -i never.data
remove_map places

if is_root && unshare -mpf true 2>/dev/null; then
	# The directory stays in reach as the current one, though /tmp is covered.
	faults -o inside.data unshare -mpf sh -c 'mount -t tmpfs none /tmp && exec ./host jit-late inside' >places
	expect_match "the process has a pid of its own" '^1 ' cat places
	expect_output "a map inside the process's namespaces" '5 inside' hundreds inside.data inside
else
	skip_unavoidable "a map inside the process's namespaces" "no namespace can be made here"
fi

pmu record -q -e cpu-clock:u -o clock.data ./host clock -
expect_match "the vDSO's functions are told apart" '^((__kernel_)?clock_gettime$|\[vdso\]\+0x)' \
	query '.events[0].rows[0].sym' -i clock.data -d '[vdso]'
