# shellcheck shell=sh
# Other tools' recordings in every form, agreement with perf, and pmu in perf's place.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
need python3 jq || exit 0

samples() { query '[.events[].samples] | add' "$@"; }
# shellcheck disable=SC2002 # a pipe cannot seek
piped() { cat "$1" | samples -i -; }

if need_shared perfdata/manifest.tsv; then
	sed 1d "$SHARED/perfdata/manifest.tsv" | cut -f 1,8 | while read -r name count; do
		file=$SHARED/perfdata/$name
		case $name in *zstd*) need zstd || continue ;; esac
		expect_output "$name" "$count" samples -i "$file"
		expect_output "$name, through a pipe" "$count" piped "$file"
	done
	# The library that is mapped last is the parent's only.
	expect_match "a child keeps what its parent unmaps" '^[0-9]+ libfoo' rows "$SHARED/perfdata/remmap-3.4.data" -s dso
fi

# Forms

mkdir -p root/tmp
printf '1000 100 inner\n1100 100 outer\n' >root/tmp/perf-100.map
printf 'ffffffff81000000 T _text\nffffffff81000100 T entry\nffffffff81000200 T _etext\n' >symbols
cat >script <<'END'
event one
event two
kernel 0xffffffff81000000
task 100 100 3
comm name
map 0x1000 0x1000 0 //anon
sample 5 0x1000 0x1110
round
time 12*10**9
sample 2**33 0x1100
use 0
time 11*10**9
sample 7 0xffffffff81000104 0x1004 0x1110
END
JIT='(/tmp/perf-100.map)'
SCRIPT="name 100 [003] 10.00: 5 two:|1000 inner+0x0 $JIT|1110 outer+0x10 $JIT|\
name 100 [003] 11.00: 7 one:|ffffffff81000104 entry+0x4 ([kernel.kallsyms])|1004 inner+0x4 $JIT|1110 outer+0x10 $JIT|\
name 100 [003] 12.00: 8589934592 two:|1100 outer+0x0 $JIT"
each_sample() {
	pmu script --symfs root --kallsyms symbols -i "$1" >script.out 2>script.err &&
		awk 'NF { sub(/[0-9][0-9][0-9][0-9]:/, ":"); $1 = $1; print }' script.out | paste -s -d '|' -
}
for form in '' pipe big 'big pipe' attr=64 attr=136 'attr=256 pipe' fields 'fields big' extras 'extras big pipe'; do
	# shellcheck disable=SC2086 # a list of options
	forge form.data $form <script
	expect_output "the form '$form'" "$SCRIPT" each_sample form.data
	# Every field includes the values of :S, which are not shown.
	case $form in
	fields*) expect_output "has one warning for each event" ':S :S' sh -c "sed 's/.* //' script.err | xargs" ;;
	extras*) expect_error "the unknown record of '$form' is a warning" 124 'warning: .*newer than this pmu' \
		pmu script --symfs root --kallsyms symbols --strict -i form.data ;;
	*) expect "the form '$form' is whole" pmu script --symfs root --kallsyms symbols --strict -i form.data ;;
	esac
done
if need perf; then
	periods() { perf script -i form.data -F period | awk '{ print $1 }' | paste -s -d ' ' -; }
	for form in '' big fields; do
		forge form.data $form <script
		expect_output "perf agrees on what the form '$form' holds" '5 7 8589934592' periods
	done
fi

# Files cut short

{ echo 'event e' && seq 100 | sed 's/.*/sample 1 0x1000/'; } >script
forge stream.data pipe <script
forge file.data <script
expect_output "a whole stream is complete" '[100,true]' query '.events[0] | [.samples, .complete]' -i stream.data
size=$(od -A n -t u8 -j 48 -N 8 file.data) start=$(od -A n -t u8 -j 40 -N 8 file.data)
each=$((size / 100))
head -c -$((40 * each + 3)) stream.data >cut-stream.data
head -c $((start + 59 * each + 20)) file.data >cut-file.data
head -c $((start + 59 * each)) file.data >cut-between.data
{ head -c 48 file.data && head -c 8 /dev/zero && tail -c +57 cut-between.data; } >killed.data
for file in cut-stream cut-file cut-between killed; do
	expect_output "$file gives what it holds" '[59,false]' query '.events[0] | [.samples, .complete]' -i $file.data
	expect_error "$file gets a warning" 124 'warning: .*cut short' pmu report -i $file.data --folded --strict
done
head -c -10 file.data >cut-features.data
expect_output "a cut in the features loses no sample" '[100,false]' query '.events[0] | [.samples, .complete]' -i cut-features.data
head -c 60 file.data >cut-header.data
expect_error "a cut in the header is an error" 125 'header' pmu report -i cut-header.data
expect_error "so is another kind of file" 125 'not a perf.data' pmu report -i script
expect_error "and an empty one" 125 'empty' pmu report -i /dev/null

# Real recordings

need perf && need_events || exit 0
perf() { HOME=$PWD command perf "$@"; }
perf_record() { perf record -q -N --no-bpf-event -e cpu-clock:u -F 2000 "$@"; }

if need zstd && perf_record -z -m 8 --call-graph dwarf,1024 -o zstd.data split 50 2>/dev/null; then
	expect_output "perf record -z" "$(perf script -i zstd.data -G -F tid | wc -l)" samples -i zstd.data
fi
from_perf() { perf_record -o - split 100 | query '.events[0].rows[0].sym' -i -; }
expect_output "perf record -o -" heavy from_perf

# Of the names that libc has for one function, perf may show an internal one; so those go by address.
libc=$(ldd "$PYTHON" | awk '$1 ~ /^libc\.so/ { print $3 }')
nm -D "$libc" >libc.symbols
nm "$(readelf -n "$libc" | sed -n 's,.*Build ID: \(..\)\(.*\),/usr/lib/debug/.build-id/\1/\2.debug,p')" \
	>>libc.symbols 2>/dev/null

# Prints how many of perf's first ten named rows pmu has too, within 0.1 point. perf shortens
# std::basic_ostream and its kin, which c++filt does not, and miscounts the stubs of libc's PLT.
agreeing_rows() {
	perf report -i "$1" --stdio --no-children -g none -s dso,sym -t '	' 2>/dev/null |
		grep -v -e '^#' -e '^$' -e '\] 0x' -e '\] 0000' -e 'std::[io]*stream' -e @plt | head -n 10 >theirs
	pmu report -i "$1" -s dso,sym -x '\t' | awk -F '\t' '
		function trim(text) { sub(/^ *(\[.\] )?/, "", text); sub(/ *$/, "", text); return text }
		function row(file, name) { sub(/@.*/, "", name); return file FS (file ~ /^libc\.so/ && name in address ? address[name] : name) }
		FILENAME == "libc.symbols" { if (split($0, word, "[ @]") > 2 && word[1]) address[word[3]] = word[1]; next }
		FILENAME == "theirs" { share[FNR] = $1 + 0; key[FNR] = row(trim($2), trim($3)); next }
		{ for (i in key) if (key[i] == row($5, $6) && ($2 - share[i]) ^ 2 <= 0.01) agreed[i] }
		END { for (i in key) if (i in agreed) count++; else print "missing: " key[i] >"/dev/stderr"; print count }' \
		libc.symbols theirs -
}

# NAME COMMAND...
check_top_ten() {
	_program=$1
	shift
	perf_record -o "$_program.data" -- "$@" >/dev/null
	expect_output "the top ten of $_program agree with perf report" 10 agreeing_rows "$_program.data"
}
check_top_ten python "$PYTHON" -c 'import json
for i in range(40000): json.loads(json.dumps({"a": [i, str(i)]}))'
need g++ && expect "the C++ program builds" g++ -O1 -o cxx "$TESTS/report/words.cpp" && check_top_ten C++ ./cxx 200000
need rustc && expect "the Rust program builds" rustc -C opt-level=1 -o rust "$TESTS/report/words.rs" && check_top_ten Rust ./rust 600000
if [ -e cxx ]; then
	expect_match "--no-demangle" ',_ZN(4text5spell|St|Ss|So)' pmu report -i C++.data --no-demangle -x,
fi
if need xz; then
	head -c 400000 "$PYTHON" | perf_record -o xz.data xz >/dev/null
	in_liblzma() { query '[.events[0].rows[] | select(.dso | startswith("liblzma"))]'"| $1" -i xz.data; }
	expect_between "stripped xz is a few rows" 3 40 in_liblzma length
	expect_near "that add up to perf's share" "$(perf report -i xz.data --stdio -s dso 2>/dev/null | awk '/liblzma/ { print $1 + 0 }')" 0.1 \
		in_liblzma 'map(.percent) | add'
fi

# The text of every sample in the program's own two functions, whose callers both tools can name.
same_script() {
	perf script --no-inline -i "$1" -S heavy,light >all-theirs && pmu script -i "$1" -S heavy,light >all-ours || return
	for side in theirs ours; do
		grep -v -e 'libc\.so' -e '\[unknown\]' all-$side >$side
	done
	grep -q 'heavy+0x' ours || return
	[ "$1" = dwarf.data ] && most=3 || most=0
	ours_has_theirs "$most"
}
perf_record -o flat.data split 100
perf_record -g -d --sample-cpu -o fp.data split 100
perf_record --call-graph dwarf,2048 -F 500 -o dwarf.data split 100
pmu record -q -e cpu-clock:u,task-clock:u -g -o own.data split 100
for file in flat fp dwarf own; do
	expect "--script is perf script's text: $file" same_script $file.data
done

# Under the name perf

mkdir bin
ln -s "$PMU" bin/perf
as_perf() (
	PATH=$PWD/bin:$PATH
	perf record -F 999 -g -o linked.data -- split 100 && perf script -i linked.data
)
expect_match "perf record -g and perf script" '^	 +[0-9a-f]+ main\+0x[0-9a-f]+ \(/.*/split\)$' as_perf
FLAMEGRAPH=/usr/share/perl5/Devel/NYTProf/flamegraph.pl
if [ -e $FLAMEGRAPH ]; then
	drawn() { pmu report -i linked.data --folded | perl $FLAMEGRAPH; }
	expect_match "flamegraph.pl reads --folded" '<title>heavy \(' drawn
else
	skip "flamegraph.pl reads --folded" "libdevel-nytprof-perl is not installed"
fi
