# shellcheck shell=sh
# Names and callers that are easy to get wrong: helper programs that misread or die, code that takes
# another's place, ids that are used twice, and call chains that come late.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
need python3 jq gcc nm || exit 0

mkdir -p root/tmp
printf '%s\n' '1000 100 main' '1100 100 outer' '1200 100 inner' >root/tmp/perf-100.map
printf 'ffffffff81000000 T _text\nffffffff81000100 T entry\nffffffff81000200 T _etext\n' >symbols
forged() { pmu report --symfs root --kallsyms symbols "$@"; }

# ---- Ids that are used twice

forge twice.data <<'END'
event e
comm parent
fork 200
task 200
sample 8 0x1000
exit
task 100
fork 200
task 200
sample 4 0x1000
task 100
fork 100 101
task 100 101
sample 2 0x1000
exit
task 100
fork 100 101
task 100 101
sample 1 0x1000
END
expect_output "two processes with one id are two rows" '8 200 parent|4 200 parent|3 100 parent' rows twice.data -s pid
expect_output "so are two threads" '8 200 parent|4 200 parent|2 101 parent|1 101 parent' rows twice.data -s tid

# ---- Deferred call chains, as perf's --call-graph fp,defer has them

cat >deferred <<'END'
event e
comm c
map 0x1000 0x1000 0 //anon
fork 100 101
deferred 1 71 0xffffffff81000100
deferred 2 71 0xffffffff81000100
task 100 101
deferred 4 72 0xffffffff81000100
round
callers 72 0x1100 0x1001
task 100
callers 71 0x1200 0x1101 0x1001
END
forge deferred.data flags=$((1 << 38)) <deferred
expect_output "each sample is joined to the callers that have its cookie" 'c;main;outer;entry 4
c;main;outer;inner;entry 3' forged --strict --folded deferred.data
sed '$d' deferred | forge deferred.data flags=$((1 << 38))
expect_match "one whose callers never come is marked, and its cookie is no frame" '^c;\[truncated\];entry 3$' forged --folded deferred.data
printf 'event e\nmap 0x1000 0x1000 0 //anon\nsample 1 0x1000\n' >plain
forge known.data <plain
expect "a recording with nothing new is whole" forged --strict known.data
forge unknown.data flags=$((1 << 55)) <plain
expect_error "an unknown bit of the attr is a warning" 124 'warning: .*newer than this pmu' forged --strict unknown.data
forge unknown.data later=40 <plain
expect_error "so is an unknown field of the samples" 124 'warning: .*newer than this pmu' forged --strict unknown.data
echo 'chain 1 0x1000 2**64-1000 0x1101' | cat plain - | forge unknown.data
expect_error "so is an unknown marker in a chain" 124 'warning: .*newer than this pmu' forged --strict --folded unknown.data

# ---- Kernel code that comes and goes

forge bpf.data <<'END'
event e
ksymbol 0xffffffffc0000000 0x200 bpf_prog_early
sample 8 0xffffffffc0000010
ksymbol-gone 0xffffffffc0000000 0x200 bpf_prog_early
ksymbol 0xffffffffc0000000 0x100 bpf_prog_later
sample 4 0xffffffffc0000010
ksymbol-gone 0xffffffffc0000000 0x100 bpf_prog_later
sample 1 0xffffffffc0000010
END
expect_output "a BPF program has its name only while it is loaded" '8 bpf_prog_early|4 bpf_prog_later|1 [unknown]' \
	rows bpf.data --kallsyms symbols

# ---- addr2line and objdump

# TOOL... -- OPTION...: the report, with no other program on PATH.
report_with() {
	rm -rf tools && mkdir tools
	while [ "$1" != -- ]; do
		ln -s "$(command -v "$1")" "tools/${1##*/}"
		shift
	done
	shift
	PATH=$PWD/tools "$PMU" report "$@"
}

# The code of `tucked` lies in two pieces, so clang describes it by a list of ranges.
cat >pieces.c <<'END'
volatile int sink, other;
static inline void tucked(int n) { sink = n; if (__builtin_expect(other, 0)) { sink = 0x5151; sink = 7; } }
void around(int n) { other = n; tucked(n); other = 3; }
END
if need clang objcopy objdump addr2line llvm-addr2line llvm-objdump; then
	clang -O2 -gdwarf-5 -ffunction-sections -fPIC -shared -o pieces.so pieces.c
	inside=$(objdump -d pieces.so | awk '/0x5151/ { sub(/:/, ""); print "0x" $1; exit }')
	printf 'event e\ncomm c\nload 0 pieces.so\nsample 3 %s\nsample 1 %s\n' "$inside" "$(address pieces.so around)" | forge pieces.data
	INLINED='c;around 1
c;around;tucked 3'
	expect_output "--inline reads clang's DWARF 5, by llvm-addr2line" "$INLINED" \
		report_with addr2line llvm-addr2line -- pieces.data --inline --folded --strict
	if addr2line -fie pieces.so "$inside" | grep -qx around && addr2line -fie pieces.so "$inside" | grep -qx tucked; then
		expect_output "and by a GNU addr2line that can" "$INLINED" report_with addr2line -- pieces.data --inline --folded
	else
		expect_error "a GNU addr2line that misreads it is a warning" 124 'warning: .*llvm-addr2line' \
			report_with addr2line -- pieces.data --inline --folded --strict
	fi
	expect_match "--annotate works with llvm-objdump alone" "^ +75.00% +1 +${inside#0x}:[[:space:]]+[a-z]+.*(0x5151|20817)" \
		report_with llvm-objdump -- pieces.data --annotate around

	# FILE: pieces.so, with some of its debug information elsewhere. The frames are right, or in doubt.
	right_or_doubted() {
		printf 'event e\ncomm c\nload 0 %s\nsample 3 %s\nsample 1 %s\n' "$1" "$inside" "$(address "$1" around)" | forge apart.data
		report_with addr2line llvm-addr2line -- apart.data --inline --folded --strict >apart 2>said
		set -- $?
		cat apart said
		{ [ "$1" = 0 ] && [ "$(cat apart)" = "$INLINED" ]; } || { [ "$1" = 124 ] && grep -q 'warning: .*inlined calls' said; }
	}
	printf '/no/shared.debug\0%020d' 0 >altlink
	objcopy --add-section .gnu_debugaltlink=altlink pieces.so shared.so
	expect_match "debug information that dwz moved out of reach is a warning" 'warning: .*cannot reach' right_or_doubted shared.so
	clang -O2 -gdwarf-5 -gsplit-dwarf -ffunction-sections -fPIC -c pieces.c && clang -shared -o split.so pieces.o
	expect "split DWARF is read from its .dwo file, or is a warning" right_or_doubted split.so
	rm pieces.dwo
	expect_match "split DWARF without that file is a warning" warning right_or_doubted split.so

	mkdir dying
	printf '#!/bin/sh\nfor _ in 1 2 3 4 5 6; do read -r line; echo "$line"; done | %s "$@"; kill -KILL $$\n' "$(command -v llvm-addr2line)" >dying/llvm-addr2line
	printf '#!/bin/sh\nexit 3\n' >dying/objdump
	chmod +x dying/*
	expect_error "an addr2line that dies part-way is a warning, with the cause" 124 'warning: .*addr2line.*([Kk]illed|signal 9)' \
		report_with "$PWD/dying/llvm-addr2line" -- pieces.data --inline --strict
	run report_with "$PWD/dying/llvm-addr2line" -- pieces.data --inline --json
	cp "$OUT" died.json
	expect_output "and a finding" warning jq -r '[.findings[] | select(.id == "helper-program").severity] | unique[]' died.json
	printf '#!/bin/sh\nkill -KILL $$\n' >dying/llvm-addr2line
	expect_error "so is one that dies at once" 124 'warning: .*addr2line.*signal 9' \
		report_with "$PWD/dying/llvm-addr2line" -- pieces.data --inline --strict
	expect_error "so is an objdump that fails" 124 'warning: .*objdump.* 3' \
		report_with "$PWD/dying/objdump" -- pieces.data --annotate around --strict
fi

# ---- Real processes

need_events || exit 0

gcc -O1 -fno-stack-protector -o jit "$TESTS/report/jit.c"
pmu record -q -e cpu-clock:u -o fork.data -- ./jit fork >map
rm "$(cat map)"
expect_between "a forked child has its parent's JIT names" 90 100 query '.events[0].rows[0].percent' -i fork.data -S compiled
pmu record -q -e cpu-clock:u -o cut.data -- ./jit cut-dump 2>/dev/null
expect_error "a jitdump that ends inside a record is named as the cause" 124 'warning: .*dump' pmu report --strict cut.data
expect_no_match "and no map is blamed" 'perf-([0-9]+|PID)\.map' pmu report cut.data

for name in one two; do gcc -O1 -fPIC -shared -DNAME=$name -o $name.so "$TESTS/report/naps.c"; done
gcc -O1 -o naps "$TESTS/report/naps.c" -ldl
pmu record -q --wall -F 200 -o naps.data -- ./naps
for name in one two; do
	expect_near "--wall: of two libraries in one place, $name has its own half" 50 15 \
		query '[.events[0].rows[].percent] | add' -i naps.data --focus $name
done

on_board arm64 --build "$TESTS/report/bpf.c" --sysctl net.core.bpf_jit_kallsyms=1 <<'END'
pmu record -q -e cycles -- sh -c 'bpf early; sleep 1; bpf later'
share() { pmu report -s sym -x, -S "bpf_prog_*_$1" | awk -F, 'NR > 1 { sum += $2 } END { print sum + 0 }'; }
expect_between "a BPF program has its name" 35 50 share early
expect_between "and the next one has its own" 35 50 share later
END
