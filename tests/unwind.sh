# shellcheck shell=sh
# tags: full
# Whole call stacks from `record -g`, in programs that keep no frame pointers.

# shellcheck source=tests/unwind/checks.sh
. "$TESTS/unwind/checks.sh"
SOURCES=$TESTS/unwind
NO_TABLES='-fno-asynchronous-unwind-tables -fno-unwind-tables'
TURNS=10000000

# COMPILER OUTPUT FLAGS...
build_chain() {
	compiler=$1 output=$2
	shift 2
	"$compiler" -O2 -fomit-frame-pointer -pthread "$SOURCES/chain.c" "$SOURCES/relay.c" \
		-o "$output" -Wl,-z,now "$@"
}

# COMPILER DIRECTORY FLAGS...: DIRECTORY/shared, with one link of the chain in a library.
build_shared_chain() {
	compiler=$1 directory=$2
	shift 2
	"$compiler" -O2 -fomit-frame-pointer -shared -fPIC "$SOURCES/relay.c" -o "$directory/librelay.so"
	# shellcheck disable=SC2016 # the loader expands it
	"$compiler" -O2 -fomit-frame-pointer -pthread "$SOURCES/chain.c" -o "$directory/shared" \
		-L"$directory" -lrelay -Wl,-z,now,-rpath,'$ORIGIN' "$@"
}

# shellcheck disable=SC2086 # NO_TABLES is a list of flags
check_host_chains() {
	build_shared_chain gcc .
	check_chain "shared library" ./shared plain signal thread
	expect_no_match "--focus can judge whole stacks" 'may lack' pmu report -i stacks.data --focus thread
	stacks --call-graph dwarf,8 -e cpu-clock:u -F 5000 -- ./shared plain "$TURNS" >/dev/null
	expect_match "but not those that a small copy has cut" 'warning: .*--focus may lack up to (9[0-9]|100)\.' \
		pmu report -i stacks.data --focus _start
	build_chain gcc static -static
	check_chain "no .eh_frame_hdr" ./static plain
	check_clock static ./static
	build_chain gcc debug-frame -g $NO_TABLES
	check_chain .debug_frame ./debug-frame plain
	build_chain gcc pointers -fno-omit-frame-pointer
	check_deep "frame pointers" ./pointers
	stacks -e cpu-clock:u -- ./static deep "$TURNS"
	expect_output "a stack that cannot be finished says so" 100 share "$TRUNCATED" "$IN_CHAIN"

	need musl-gcc || return
	build_chain musl-gcc musl -static
	check_chain musl ./musl signal thread
	musl-gcc -O2 -static "$SOURCES/sort-copy.c" -o sort-copy
	strip sort-copy -o sort-copy-stripped
	check_musl musl ./sort-copy ./sort-copy-stripped 60
}

check_i386() {
	build_chain i686-linux-gnu-gcc i386 -static
	if ! ./i386 plain 1 2>/dev/null; then
		skip_unavoidable "i386 stacks" "this kernel runs no i386 programs"
		return
	fi
	check_chain i386 ./i386 signal siginfo thread
	mkdir i386.d
	build_shared_chain i686-linux-gnu-gcc i386.d \
		-Wl,--dynamic-linker=/usr/i686-linux-gnu/lib/ld-linux.so.2,-rpath,/usr/i686-linux-gnu/lib
	check_chain "i386 shared library" i386.d/shared plain
}

# PERCENT COMMAND...
check_program() {
	least=$1
	shift
	need "$1" || return
	stacks -- "$@"
	expect_between "$1: stacks reach the entry point" "$least" - complete
	expect_between "$1: by way of the C library's start" 90 - share ';__libc_start_main'
}

check_programs() {
	seq 3000000 >numbers
	check_program 99 xz -2 -c numbers
	check_program 99 gzip -c numbers
	check_program 99 sqlite3 :memory: 'create table t(a, b);
		with recursive c(x) as (select 1 union all select x + 1 from c where x < 400000)
		insert into t select x, hex(x * 2654435761 % 1000003) from c;
		create index i on t(b); select count(*) from t p join t q on p.b = q.b;'
	check_program 95 /usr/bin/python3 -c 'import json
for _ in range(30):
	json.loads(json.dumps([{"a": i, "b": str(i)} for i in range(10000)]))
	sorted(range(50000), key=lambda x: -x)'
}

# FILE: its size over the samples that perf finds in it. Two runs need not take the same time.
sample_bytes() { echo $(($(wc -c <"$1") / $(perf script -i "$1" -G -F tid 2>/dev/null | grep -c .))); }

check_against_perf() {
	perf record -q -N -e cpu-clock:u -F 999 --call-graph dwarf -o perf.data -- \
		xz -2 -c numbers >/dev/null
	perf script -i perf.data --no-inline >perf.script 2>/dev/null
	pmu report -i perf.data --script >pmu.script 2>/dev/null
	expect_between "stacks from perf's recording agree with perf script" 99 - \
		awk -f "$SOURCES/agree.awk" perf.script pmu.script
	stacks -e cpu-clock:u -F 999 -- xz -2 -c numbers
	expect_between "a sample takes 25 times less room than in perf's file" 1 $(($(sample_bytes perf.data) / 25)) \
		sample_bytes stacks.data
}

# TRIPLET DIRECTORY: programs that find their own glibc in /work/DIRECTORY, and static musl ones.
# shellcheck disable=SC2086 # lists of flags
build_for_board() {
	mkdir "$2"
	cp "/usr/$1/lib/libc.so.6" "$2"
	cp "/usr/$1"/lib/ld-linux*.so.* "$2/ld.so"
	build_shared_chain "$1-gcc" "$2" -Wl,--dynamic-linker="/work/$2/ld.so"
	musl="-static -specs $("$TESTS/board/fetch" "$1" musl)/musl-gcc.specs"
	build_chain "$1-gcc" "$2/debug-frame" $musl $NO_TABLES -g
	build_chain "$1-gcc" "$2/no-tables" $musl $NO_TABLES
	"$1-gcc" -O2 $musl "$SOURCES/sort-copy.c" -o "$2/sort-copy"
	"$1-strip" "$2/sort-copy" -o "$2/sort-copy-stripped"
}

check_boards() {
	build_for_board aarch64-linux-gnu arm64
	build_chain aarch64-linux-gnu-gcc arm64/signed -static -mbranch-protection=standard
	build_chain aarch64-linux-gnu-gcc arm64/pointers -static -fno-omit-frame-pointer
	build_for_board arm-linux-gnueabihf armv7
	# ARM code with .ARM.exidx, in a C library of Thumb code.
	build_chain arm-linux-gnueabihf-gcc armv7/mixed -static -marm -funwind-tables
	on_board arm64 --cpu max,pauth-impdef=on --put arm64 --put armv7 <"$SOURCES/board.sh"
	on_board armv7 --put armv7 <"$SOURCES/board.sh"
}

# PREFIX FILE: the start and name of each stub, where objdump knows a name.
check_stubs() {
	"$1objdump" -d -j .plt -j .plt.sec -j .plt.got "$2" |
		sed -n 's/^0*\([0-9a-f]*\) <\([^*]*@plt\)>:/\1 \2/p' >stubs
	expect_equal "${2##*/}: the stubs are objdump's" "$(cat stubs)" "$(./inspect names "$2" <stubs)"
}

# PREFIX FILE LEAST MOST: the percentages of rules read from code that agree and differ.
check_reading() {
	"$1objdump" -dw "$2" | awk -f "$SOURCES/instructions.awk" | head -n 30000 >instructions
	./inspect rules "$2" <instructions >shares 2>differences || : >shares
	expect_between "${2##*/}: reading code gives the tables' rules" "$3" - cut -d ' ' -f 1 shares
	expect_between "${2##*/}: and hardly any others" 0 "$4" \
		sh -c 'head -n 20 differences >&2; cut -d " " -f 2 shares'
}

# PREFIX FLAGS...: the names at an alias, a label, a gap, a symbol with no size, and the end.
check_symbols() {
	prefix=$1
	shift
	"${prefix}gcc" -shared -nostdlib -Wl,-Ttext=0x10000 "$@" "$SOURCES/symbols.s" -o symbols.so
	printf '%s\n' 10000 1001f 10020 1004f 1005f 10060 >addresses
	wanted=$(printf '%s\n' '10000 chosen' '10000 chosen' '10020 -' '10030 bare' '10050 last' none)
	expect_output "${prefix}gcc $*: names follow the full symbol table" "$wanted" ./inspect names symbols.so <addresses
	"${prefix}strip" symbols.so
	# Now only its code says how far a symbol with no size reaches, and this has none.
	sed -i s/1004f/10030/ addresses
	expect_output "${prefix}gcc $*: and the dynamic one" "$wanted" ./inspect names symbols.so <addresses
}

# PREFIX NAME FLAGS...
check_binary() {
	prefix=$1 binary=$2
	shift 2
	build_chain "${prefix}gcc" "$binary" -g "$@"
	check_stubs "$prefix" "$binary"
	expect_between "$binary: damaged tables do no harm" 1 - ./inspect damage "$binary"
}

check_binaries() {
	expect "the inspector builds" compile inspect -O1 "$SOURCES/inspect.c" || return
	check_symbols ''
	check_binary '' native
	strip native -o stripped
	start=$(nm native | sed -n 's/^0*\(.*\) t third$/\1/p')
	printf '%x\n' $((0x$start + 4)) >address
	expect_output "a symbol names an address" "$start third" ./inspect names native <address
	expect_output "stripped, the unwind table gives its function" "$start -" \
		./inspect names stripped <address
	[ "$(uname -m)" = x86_64 ] || return
	check_binary '' branch-tracking -fcf-protection -Wl,-z,ibtplt
	! need ld.gold || check_binary '' gold -fuse-ld=gold
	! need gzip || check_reading '' "$(command -v gzip)" 90 0.5
	! need i686-linux-gnu-gcc || check_binary i686-linux-gnu- i386-pie
	if need aarch64-linux-gnu-gcc; then
		check_symbols aarch64-linux-gnu- -mbig-endian
		check_binary aarch64-linux-gnu- arm64-pie
		check_reading aarch64-linux-gnu- /usr/aarch64-linux-gnu/lib/libc.so.6 95 0.1
	fi
	need arm-linux-gnueabihf-gcc || return
	check_symbols arm-linux-gnueabihf- -mbig-endian
	for mode in arm thumb; do
		check_binary arm-linux-gnueabihf- "$mode-pie" "-m$mode" -funwind-tables
		arm-linux-gnueabihf-gcc -O2 -g "-m$mode" -shared -fPIC -xc -DPMU_IMPLEMENTATION \
			"$ROOT/pmu.h" -o "$mode.so"
		check_reading arm-linux-gnueabihf- "$mode.so" 95 0.5
	done
}

! need gcc objdump nm strip || check_binaries
if need_events && need gcc; then
	check_host_chains
	[ "$(uname -m)" != x86_64 ] || ! need i686-linux-gnu-gcc || check_i386
	check_programs
	! need perf xz || check_against_perf
	if need_root && need_events kernel; then
		stacks -- dd if=/dev/zero of=/dev/null bs=1M count=4000
		expect_between "kernel frames join the user frames" 95 - \
			share ';__libc_start_main[^;]*;.*;vfs_read' ';vfs_read'
	fi
fi
if [ -z "$BOARDS" ]; then
	skip "stacks on the boards" "they run under --boards or --full"
elif ! is_sanitized && need aarch64-linux-gnu-gcc arm-linux-gnueabihf-gcc; then
	check_boards
fi
