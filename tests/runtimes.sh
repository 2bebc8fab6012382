# shellcheck shell=sh
# tags: full no-sanitize timeout=480
# Names and stacks for what containers and boards run: each runtime itself, on a program that splits
# its time 3:1. The first run also downloads runtimes, and compiles Go's library for each target.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
# shellcheck source=tests/runtimes/conda.sh
. "$TESTS/runtimes/conda.sh"
# shellcheck source=tests/runtimes/checks.sh
. "$TESTS/runtimes/checks.sh"
SOURCES=$TESTS/runtimes
NO_TABLES='-fno-asynchronous-unwind-tables -fno-unwind-tables'
need python3 jq gcc nm strip && need_events || exit 0

# COMMAND...: as `profile`, and removes the map that the runtime leaves in /tmp.
profile_jit() {
	# shellcheck disable=SC2016 # for the inner shell
	profile sh -c 'echo $$ >pid && exec "$@"' sh "$@"
	rm -f "/tmp/perf-$(cat pid).map"
}

# ---- Go

# OUTPUT ARCHITECTURE [FLAG...], by $GO. With cgo.go among the flags, gcc links it.
build_go() {
	output=$1 architecture=$2 cgo=0
	shift 2
	case $* in *cgo.go) cgo=1 ;; esac
	expect "$output builds" env -u GOROOT GOFLAGS= GOTOOLCHAIN=local GOCACHE="$CACHE/go-build" CC=gcc \
		GOARCH="$architecture" CGO_ENABLED=$cgo "$GO" build -o "$output" "$@" "$SOURCES/split.go"
}

# PROGRAM [PREFIX]: a sample at the first and the last byte of each function, with the symbols gone.
# Left out are names that the symbol table spells differently, and those that it has twice.
check_go_names() {
	"${2-}nm" -S "$1" | awk '$3 ~ /^[tT]$/ && $4 ~ /^(main|runtime|strconv)\.[(*)A-Za-z0-9_.]+$/ && $2 !~ /^0*$/ {
		name = $4; sub(/\.abi0$/, "", name); count[name]++; line[name] = $1 " " $2 }
		END { for (name in count) if (count[name] == 1 && name !~ /^runtime\.e?text$/) print line[name], name }' >functions
	"${2-}strip" -o "$1.stripped" "$1"
	awk -v file="$1.stripped" 'BEGIN { print "event e\nload 0", file }
		{ print "sample", NR, "0x" $1 "\nsample", NR, "0x" $1 "+0x" $2 "-1" }' functions | forge names.data
	awk '{ print 2 * NR "\t" $3 }' functions | sort >wanted
	pmu report -i names.data -s sym -x '\t' 2>/dev/null | sed 1d | cut -f 4- | sort >named
	expect_between "$1: nm lists its functions" 500 5000 grep -c . wanted
	expect "$1: stripped, each has the name that nm gave" diff wanted named
}

# NAME PROFILE: each function's share, with all that it calls, against the runtime's own profile.
check_against_pprof() {
	go tool pprof -top -symbolize=none "$2" >pprof.top
	for function in heavy light leaf worker; do
		expect_near "$1: go tool pprof agrees on main.$function" \
			"$(awk -v name="main.$function" '$6 == name { print $5 + 0 }' pprof.top)" 8 \
			share ";main[.]$function(;|\$)"
	done
}

# VERSION: each release lays out the table of functions in its own way.
check_go_release() {
	native=$("$GO" env GOHOSTARCH)
	build_go "go$1" "$native" -buildmode=pie -ldflags=-w || return
	check_go_names "go$1"
	check_go "Go $1, stripped PIE" "./go$1.stripped" 200000000
	check_go_detours "Go $1" "./go$1.stripped" 200000000
	# From 1.21 on, systemstack has a frame that leads back to the goroutine.
	[ "$(echo "$1" | cut -d . -f 2)" -lt 21 ] || expect_between "Go $1: they are whole" 95 100 complete ';runtime[.]gcDrain'
	build_go "go$1-cgo" "$native" -buildmode=pie -ldflags='-s -w -linkmode=external' "$SOURCES/cgo.go" &&
		check_go "Go $1, stripped and linked by gcc" "./go$1-cgo" 200000000
}

if need go; then
	GO=go version=$(go env GOVERSION | cut -c 3-)
	check_go_release "$version"
	check_go "Go $version" "./go$version" 200000000
	build_go go-stripped "$native" -ldflags='-s -w' "$SOURCES/pprof.go"
	check_go "Go $version, stripped" ./go-stripped 800000000
	check_against_pprof "Go $version" own.pprof
	! need arm-linux-gnueabihf-nm || { build_go go-arm arm -ldflags=-w && check_go_names go-arm arm-linux-gnueabihf-; }
fi
# The oldest release is a large download.
for version in 1.26 ${EVERY_CELL:+1.16}; do
	need_conda go-nocgo "$version" || continue
	GO=$CONDA/go
	check_go_release "$version"
done

# ---- musl

# The static library says how long each function is.
check_musl_sizes() {
	libc=$(readlink -f "$(readelf -l copy | sed -n 's/.*interpreter: \(.*\)]/\1/p')")
	for function in memcpy memset; do
		bytes=$(size "${libc%.so}.a" | awk -v object=$function.lo '$6 == object { print $1 }')
		start=$(nm -D "$libc" | awk -v name=$function '$3 == name { print "0x" $1 }')
		printf 'event e\nload 0 %s\nsweep %s-64 2048\n' "$libc" "$start" | forge sweep.data
		expect_between "musl: $function has its own bytes, and no neighbour's" $((bytes * 9 / 10)) $((bytes + 15)) \
			query "[.events[0].rows[].samples] | add" -i sweep.data -S $function
	done
}

if need musl-gcc readelf size && expect "copy.c builds" musl-gcc -O2 -o copy "$SOURCES/copy.c"; then
	profile ./copy 200
	copying=$(cat printed)
	expect_near "musl: memcpy has the time that the program measured" "$copying" 5 self '^memcpy$'
	expect_near "musl: memset has the rest" $((100 - ${copying%.*})) 5 self '^memset$'
	expect_between "musl: main calls them" 95 100 share ';_start;.*;main;mem(cpy|set)$'
	check_musl_sizes
fi

# ---- Java

JAVA='java -XX:-UsePerfData -Xbatch -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Split::*'
JAVA_MAP='-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit'
IN_JAVA='Split[.](heavy|light)[^;]*$'
JAVA_CHAIN=";JavaMain;.*;[^;]*Split[.]outer[^;]*;[^;]*Split[.]inner[^;]*;[^;]*$IN_JAVA"

# shellcheck disable=SC2086 # lists of flags
check_java() {
	profile_jit $JAVA $JAVA_MAP -XX:+PreserveFramePointer Split 240
	check_split Java 'Split[.]heavy' 'Split[.]light'
	expect_between "Java: stacks are whole" 95 100 accounted whole_stacks
	expect_between "Java: and exact" 95 100 share "$JAVA_CHAIN" "$IN_JAVA"
	expect_no_match "Java: a healthy run gets no advice" 'PreserveFramePointer|perfmap|PerfMap' pmu report -i stacks.data

	# The first compiler leaves the frame pointer alone, so it still points to a frame further out.
	profile_jit $JAVA $JAVA_MAP -XX:TieredStopAtLevel=1 Split 240
	check_split "Java without frame pointers" 'Split[.]heavy' 'Split[.]light'
	expect_between "Java without frame pointers: a stack is exact, or marked" 99 100 \
		share "$JAVA_CHAIN|$TRUNCATED" "$IN_JAVA"
	expect_near "Java without frame pointers: the accounts count only those whole" \
		"$(share "$JAVA_CHAIN|^[^;]*;[^[]([^S]|S[^p])*\$" 2>/dev/null)" 10 accounted whole_stacks
	expect_match "Java without frame pointers: the advice is the JVM's flag" 'XX:\+PreserveFramePointer' \
		pmu report -i stacks.data
	expect_no_match "Java without frame pointers: and not gcc's" '-funwind-tables|-fno-omit' pmu report -i stacks.data

	profile_jit $JAVA Split 120
	expect_match "Java without a map: the advice says how to get one" 'Compiler.perfmap|DumpPerfMapAtExit' \
		pmu report -i stacks.data

	if ! is_root || ! unshare -mpf --mount-proc true 2>/dev/null; then
		skip_unavoidable "Java in a container" "no namespace can be made here"
		return
	fi
	# The directory stays in reach as the current one, though /tmp is covered.
	# shellcheck disable=SC2016 # for the inner shell
	profile unshare -mpf --mount-proc sh -c 'mount -t tmpfs none /tmp && cp Split.class /tmp && cd /tmp &&
		echo $$ && exec "$@"' sh $JAVA $JAVA_MAP -XX:+PreserveFramePointer Split 240
	expect_output "Java in a container: it is process 1" 1 cat printed
	check_split "Java in a container" 'Split[.]heavy' 'Split[.]light'
}

! need java javac || { expect "Split.java builds" javac -J-XX:TieredStopAtLevel=1 -d . "$SOURCES/Split.java" && check_java; }

# ---- Python

if need_conda python 3.12; then
	profile_jit "$CONDA/python" -I -S -X perf "$SOURCES/split.py" 500
	check_split Python ';py::heavy:' ';py::light:'
	expect_between "Python: stacks are whole" 95 100 accounted whole_stacks
	expect_between "Python: and exact" 98 100 share \
		'^[^;]*;_start;.*;py::<module>:[^:]*;py::outer:[^:]*;py::(heavy|light):[^:]*;py::spin:[^:]*$' ';py::spin:'
fi

# ---- jitdump

check_node() {
	profile node --perf-prof --interpreted-frames-native-stack --no-turbo-inlining "$SOURCES/split.js" 200
	expect "Node writes a jitdump" rm jit-*.dump
	expect_between "Node: samples are named" 95 100 accounted named
	expect_between "Node: stacks are whole" 95 100 accounted whole_stacks
	check_split Node '[*]heavy' '[*]light'
	expect_between "Node: the caller is named too" 98 100 share 'outer[^;]*;[^;]*[*](heavy|light)' '[*](heavy|light)'
	pmu report -i stacks.data --folded >again
	expect "Node: the recording keeps the names" cmp stacks again

	need perf || return
	perf record -q -N -k mono -e cpu-clock:u -F 4000 -o stacks.data -- \
		node --perf-prof --no-turbo-inlining "$SOURCES/split.js" 200
	pmu report -i stacks.data --folded >stacks 2>/dev/null
	check_split "Node under perf, with no perf inject" '[*]heavy' '[*]light'
	# A runtime that is killed leaves part of a record.
	truncate -s -7 jit-*.dump
	pmu report -i stacks.data --folded >stacks 2>/dev/null
	check_split "Node, with the dump cut short" '[*]heavy' '[*]light'
}

! need node || check_node

# ---- Inlined functions

inlined() { pmu report -i stacks.data --inline "$@"; }
# FUNCTION FIELD OPTION...: that field of the function's row in CSV.
inlined_field() {
	function=$1 field=$2
	shift 2
	inlined -s sym -x '\t' "$@" | awk -F '\t' -v name="(^|::)$function( |\$)" -v field="$field" '
		NR == 1 { while ($++sym != "sym" && sym < NF); }
		$sym ~ name { print $field }'
}
# OPTION...: the first percentage on the first line that names heavy.
heavy_in() { inlined "$@" | grep -m 1 'heavy' | grep -o '[0-9.]*%' | sed 's/%//; q'; }
heavy_in_flame() { inlined --flame | sed -n 's/.*<title>heavy (.* \([0-9.]*\)%).*/\1/p'; }
heavy_in_script() {
	inlined --script | awk -v RS= '{ heavy += /heavy/ } END { print 100 * heavy / NR }'
}

# LANGUAGE PROGRAM
check_inlined() {
	profile "$2" 80
	expect_between "$1: without --inline, the work is in outer" 95 100 self '::outer$'
	inlined --folded >stacks
	check_split "$1 --inline" 'heavy' 'light'
	expect_between "$1 --inline: frames are in order, also those of a caller" 98 100 \
		share 'main;([a-z]+::)?drive[^;]*;[a-z]+::outer;([a-z]+::)?both[^;]*;([a-z]+::)?(heavy|light)' 'heavy|light'
	expect_near "$1 --inline --children" 75 5 inlined_field heavy 5 --children
	expect_between "$1 --inline --children: an inlined caller has it all" 95 100 inlined_field drive 5 --children
}

check_inlined_views() {
	expect_near "--inline in the table" 75 5 heavy_in
	expect_near "--inline in CSV" 75 5 inlined_field heavy 2
	expect_near "--inline in JSON" 75 5 query '.events[0].rows[] | select(.sym | test("heavy")) | .percent' \
		-i stacks.data --inline
	expect_near "--inline in the callers' tree" 75 5 heavy_in -g caller
	expect_near "--inline in the callees' tree" 75 5 heavy_in -g callee
	expect_near "--inline in the flame graph" 75 5 heavy_in_flame
	expect_near "--inline in the script" 75 5 heavy_in_script
	heavy=$(query '.events[0].rows[0].sym' -i stacks.data --inline)
	expect_near "--inline with -S" 75 5 query '[.events[0].rows[].percent] | add' -i stacks.data --inline -S "$heavy"
	pmu record -q -e cpu-clock:u -F 4000 -o flat.data -- ./inlined-cpp 40
	expect_near "--inline in a recording with no stacks" 75 5 heavy_in -i flat.data
	expect_match "--inline in a difference, on both sides" ',[1-9][0-9]*,[1-9][0-9]*,.*heavy' inlined --diff flat.data -x,
	expect_match "--inline says that it needs addr2line" addr2line env PATH=/nowhere "$PMU" report -i stacks.data --inline
	# The first instruction of outer is also that of both, which GNU addr2line then renames for good.
	start=$(address inlined-cpp _ZN4work5outerEj)
	printf 'event e\nload 0 inlined-cpp\nsample 1 %s\n' "$start" | forge first.data
	expect_match "--inline at a function's first instruction" ';work::outer;both(;heavy)? 1$' \
		pmu report -i first.data --inline --folded
	strip -g inlined-cpp
	inlined --folded >stacks 2>/dev/null
	expect_between "--inline without debug information keeps the frames" 95 100 share ';main;work::outer$'
}

if need g++ addr2line && expect "inlined.cpp builds" g++ -O2 -g -o inlined-cpp "$SOURCES/inlined.cpp"; then
	check_inlined C++ ./inlined-cpp
	check_inlined_views
fi
if need rustc addr2line && expect "inlined.rs builds" rustc -O -g -o inlined-rs "$SOURCES/inlined.rs"; then
	check_inlined Rust ./inlined-rs
fi
if need go llvm-addr2line && expect "inlined.go builds" env GOFLAGS= GOCACHE="$CACHE/go-build" CGO_ENABLED=0 \
	go build -o inlined-go "$SOURCES/inlined.go"; then
	profile ./inlined-go 120
	expect_between "Go: without --inline, the work is in outer" 95 100 self '^main[.]outer$'
	expect_no_match "Go --inline has no warning" warning inlined --folded -o stacks
	check_split "Go --inline" ';main[.]outer;main[.]heavy$' ';main[.]outer;main[.]light$'
fi

# ---- The boards

# TRIPLET NAME FLAG...: board/NAME for check_starts, and ./NAME.whole with its symbols.
build_stripped() {
	triplet=$1 name=$2
	shift 2
	# shellcheck disable=SC2086 # a list of flags
	"$triplet-gcc" -O2 -static -Wl,--build-id $NO_TABLES "$@" -o "$name.whole" "$SOURCES/nested.c"
	"$triplet-strip" -o "board/$name" "$name.whole"
	printf '0x%x 0x%x\n' $(($(address "$name.whole" heavy "$triplet-nm") & ~1)) \
		$(($(address "$name.whole" light "$triplet-nm") & ~1)) >"board/$name.starts"
}

check_arm64() {
	aarch64-linux-gnu-gcc -O2 -static -fomit-frame-pointer -march=armv8.2-a+sve -o board/sve "$SOURCES/nested.c"
	expect_match "the SVE frame is described by DW_OP_bregx" DW_OP_bregx readelf -wf board/sve
	build_stripped aarch64-linux-gnu stripped
	GO=go
	build_go board/go arm64 -ldflags='-s -w' "$SOURCES/pprof.go"
	on_board arm64 --cpu max,pauth-impdef=on --put board --get own.pprof --get go.stacks --get stripped.data \
		<"$SOURCES/board.sh" || return
	cp go.stacks stacks
	check_against_pprof "Go on arm64" own.pprof
	mkdir symbols
	cp stripped.whole symbols
	pmu report -i stripped.data --symfs symbols --folded >stacks 2>/dev/null
	check_split "the board's recording, with an unstripped copy on the host" ';heavy$' ';light$'
	expect_match "and its code, by the cross objdump" '[0-9]%.*(ldr|str|add|subs|b\.ne)[[:space:]]' \
		pmu report -i stripped.data --symfs symbols --annotate heavy
}

check_armv7() {
	build_stripped arm-linux-gnueabihf thumb -mthumb
	build_stripped arm-linux-gnueabihf arm -marm
	on_board armv7 --put board --package sqlite3 <"$SOURCES/board.sh"
}

check_riscv64() {
	set -- riscv64-linux-gnu-gcc -O2 -fomit-frame-pointer -fasynchronous-unwind-tables
	"$@" -static -o board/nested "$SOURCES/nested.c"
	cp /usr/riscv64-linux-gnu/lib/libc.so.6 board
	cp /usr/riscv64-linux-gnu/lib/ld-linux*.so.* board/ld.so
	"$@" -static -o board/stray-pointer "$SOURCES/stray-pointer.c"
	"$@" -shared -fPIC -o board/librelay.so "$TESTS/unwind/relay.c"
	"$@" -pthread -o board/shared "$TESTS/unwind/chain.c" -Lboard -lrelay \
		-Wl,-z,now,-rpath,/work/board,--dynamic-linker=/work/board/ld.so
	on_board riscv64 --put board <"$SOURCES/board.sh"
}

if [ -z "$BOARDS" ]; then
	skip "runtimes on the boards" "they run under --boards or --full"
elif need go aarch64-linux-gnu-gcc arm-linux-gnueabihf-gcc riscv64-linux-gnu-gcc; then
	for board in arm64 armv7 riscv64; do
		rm -rf board
		mkdir board
		"check_$board"
	done
fi
