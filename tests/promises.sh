# shellcheck shell=sh
# What a user of release a234d9f has must work with today's build: scripts, programs, recordings and
# baselines. Text for people may change, and JSON may gain fields. The release itself passes this
# subject, so a failure is mended in the product, and not here or in samples/.
#
# samples/a234d9f holds what the release wrote, or a part of its files:
#   flags            each flag of its --help, with a value
#   reports, counts  commands, each after a $, and what they printed
#   baseline*.json   from stat --json
#   header           the manual and the public part of its pmu.h
#   readme           the commands in its README

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"

RELEASE=$TESTS/samples/a234d9f
F=page-faults:u
cp "$TESTS"/samples/*.data "$RELEASE"/*.json .

# The CSV of report names its columns, and may gain some at the end.
keeps_columns() {
	separator=$(head -c 6 old | tail -c 1)
	cut -d "$separator" -f "1-$(awk -F "$separator" 'NR == 1 { print NF }' old)" new | diff old -
}

# TRANSCRIPT [PERCENT]: runs each of its commands, and holds the output against the release's.
replay() {
	awk -v name="$1" '/^\$ / { close(file); file = sprintf("%s-%02d.wanted", name, ++count) }
		{ print >file }' "$RELEASE/$1"
	for wanted in "$1"-*.wanted; do
		line=$(sed -n '1s/^\$ //p' "$wanted")
		sed 1d "$wanted" >old
		# Names must come from the recording, and not from this machine's files.
		case $line in 'pmu report'*) line="$line --symfs empty --kallsyms /dev/null" ;; esac
		expect "$line" eval "$line" || continue
		cp "$OUT" new
		case $line in
		*--json*) need python3 && expect "$line keeps its fields" python3 "$TESTS/promises/keeps.py" old new ${2:+"$2"} ;;
		*' -x'*) expect "$line keeps its columns" keeps_columns ;;
		*) expect "$line prints the same" diff old new ;;
		esac
	done
}

# ---- Flags

# A flag that came to take a value would swallow --help, and one that ceased to would leave a word.
while read -r subcommand flags; do
	# shellcheck disable=SC2086 # a list of flags
	expect_match "$subcommand takes $flags" "^usage: pmu $subcommand" pmu "$subcommand" $flags --help
done <"$RELEASE/flags"
expect_status "--help does not excuse an unknown flag" 125 pmu stat --nonsense --help
expect_match "--version gives a number" '^pmu [0-9]+\.[0-9]+\.[0-9]+$' pmu --version

# ---- Recordings

mkdir empty
replay reports
expect_status "--strict passes a whole recording" 0 pmu report --strict -i v1-arm64-frame-pointers.data
expect_status "and gives 124 for one with a loss" 124 pmu report --strict -i v1-armv7-lost.data
expect_status "what is no recording gives 125" 125 pmu report -i baseline.json
ln -s "$PMU" pmu-report
expect_match "a link names the subcommand" ';main;heavy 85$' ./pmu-report --folded -n -i v1-arm64-frame-pointers.data
expect_output "script is a subcommand" 303 sh -c 'pmu script -i v1-arm64-stream.data | grep -c page-faults:u'

version=$(sed -n 's/^[[:space:]]*FORMAT_VERSION = \([0-9]*\).*/\1/p' "$ROOT/pmu.c")
expect "samples/ has a recording of today's format, version $version" ls "$TESTS/samples/v$version"-*.data

# ---- pmu.h

# The release's prototypes must agree with today's, and its constants have their values.
{
	echo '#include "pmu.h"'
	sed -n '/^[a-z].*[ *]pmu_[a-z_]*(/{ :more
		/;/!{ N; b more
		}
		p
	}' "$RELEASE/header"
	sed -n 's/^[[:space:]]*\(PMU_[A-Z_]*\) = \(-[0-9]*\).*/_Static_assert(\1 == \2, "");/p' "$RELEASE/header"
	echo '_Static_assert(!PMU_EXACT && PMU_SCALED == 1 && PMU_USER_ONLY == 2 && PMU_NOT_COUNTED == 3, "");'
	echo '_Static_assert(PMU_MAX_COUNTERS >= 32 && sizeof PMU_VERSION > 1, "");'
	echo 'const char table[] = PMU_CORE("a", "b", "c") PMU_ARCH("a", "b", "c") PMU_SET("a") PMU_STEM("a")'
	echo '	PMU_EVENT("a", "1", "c") PMU_ALIAS("a", "b");'
} >declarations.c
expect_output "the release declares 14 functions and 13 errors" 27 grep -cE '^(int|void|const char \*) ?pmu_|== -' declarations.c
expect "pmu.h agrees with them" compile declarations.o -c -Werror declarations.c

need_events || exit 0

awk '/#define PMU_IMPLEMENTATION$/ { file = "example-" ++count ".c" }
	/^ \* / { file = "" }
	file { print substr($0, 4) >file }' "$RELEASE/header"
# A buffered puts can take less than the clock varies, so the best of example 2 may be 0.
while read -r number printed; do
	expect "example $number compiles" compile example -O0 -std=c99 -pedantic -Werror "example-$number.c" &&
		expect_match "example $number measures" "$printed" ./example
done <<'END'
1 ^[1-9][0-9]* ns$
2 ^at best [0-9]{1,6} ns$
3 ^[1-9][0-9]* delivered, 0 lost$
END

# A sanitizer's shadow memory takes faults of its own.
if ! is_sanitized && expect "a program that uses all of it compiles" compile program -O0 "$TESTS/promises/program.c"; then
	expect_output "and counts its thousands of faults" "$F 3
region 3 6 1 3
sampler 2 20" ./program
	expect_near "pmu_control switches stat" 7000 1% pmu stat --value -e $F --control -- ./program
fi

# ---- The fields of stat and list

replay counts 2

# OPTION...: the last line of CSV, for 20,000 faults.
csv() { pmu stat -x, -o lines "$@" touch-pages 20000 && tail -n 1 lines; }
count="20[0-3][0-9]{2},,$F" spread='[0-9]+\.[0-9]{2}%' rest='[0-9]+,100\.00,,'
while IFS='|' read -r options columns; do
	# shellcheck disable=SC2086 # a list of options
	expect_match "CSV keeps its columns with $options" "^$columns\$" csv $options
done <<END
-e $F --|$count,$rest
-e $F -r 3 --|$count,$spread,$rest
-e $F -I 100000 --|[0-9]+\.[0-9]{9},$count,$rest
-e $F --per-thread --|touch-pages-[0-9]+,$count,$rest
-e $F --baseline baseline.json --|$count,$spread,$rest(,-?[01]\.[0-9]{3}){3}(,.*)?
-e $F -r 3 --compare -- touch-pages 10000 :::|2,$count,$spread,$rest(,9[7-9]\.[0-9]{3}){3}(,.*)?
-e task-clock --|[0-9]+\.[0-9]{2},msec,task-clock,[0-9]+,100\.00,[0-9]+\.[0-9]{3},CPUs utilized
END
expect_match "--value gives integers on one line" '^20[0-3][0-9]{2} 0$' pmu stat --value -e $F,dummy:u -- touch-pages 20000

if need_events cpu; then
	expect_match "CSV names a CPU" '^CPU[0-9]+,[0-9]+,,dummy,' csv -e dummy -a -A --
	expect_match "and a core" '^S[0-9]+-D[0-9]+-C[0-9]+,[0-9]+,0,,dummy,' csv -e dummy -a --per-core --
	expect_match "JSON names a CPU" '^[0-9]+ 0$' stat_values 'cpu count' -e dummy -a -A true
	expect_match "and a core" '^S[0-9]+-D[0-9]+-C[0-9]+ [0-9]+$' stat_values 'core aggregate-number' -e dummy -a --per-core true
fi

expect "list --probe runs" pmu list --probe --json
cp "$OUT" probe
for key in perf_events kernel_mode system_wide tracepoints kernel_symbols hardware watchdog user_read overflow_interrupt; do
	expect_match "--probe has $key" '^(true|false)$' values $key probe
done
for key in paranoid counters counters_held max_sample_rate mlock_kb; do
	expect_between "--probe has $key" -1 - values $key probe
done
expect_match "--probe names the machine" '"kernel": ".*"pmus": \[.*"cores": \[.*"memlock_kb": ' cat probe
expect_match "and gives a false its reason" '"perf_events": false.*"perf_events_reason": "' deny-perf EPERM pmu list --probe --json

# ---- Baselines, and the exit statuses

expect_output "a baseline gives each mean, and the number of runs" "20048.400000 5
57061418.000000 5
83044762.000000 5" stat_values 'baseline runs' -e $F,task-clock,peak_rss --baseline baseline.json -- true
expect_output "one of a single run opens" "$(values counter-value baseline-one-run.json)" \
	stat_values baseline -e $F --baseline baseline-one-run.json -- true
expect_output "so does one from a board" 2.000000 stat_values baseline -e $F --baseline baseline-arm64.json -- true

while read -r status options; do
	# shellcheck disable=SC2086 # a list of options
	expect_status "stat $options gives $status" "$status" pmu stat -e $F $options
done <<END
0 --baseline baseline.json --max-regression 5 -- touch-pages 20000
124 --baseline baseline.json --max-regression 5 -- touch-pages 22000
0 --baseline baseline-one-run.json --max-regression 5 -- touch-pages 20000
124 --baseline baseline-one-run.json --max-regression 5 -- touch-pages 22000
0 --max $F=2K -- touch-pages 1000
124 --max $F=2K -- touch-pages 3000
0 --strict -- true
1 --max $F=1 -- false
125 --baseline absent -- true
126 -- ./baseline.json
127 -- ./absent
END
expect_status "--strict gives 124 for a substitute" 124 deny-perf EPERM pmu stat --strict -e page-faults true
expect_status "record gives the command's status" 7 pmu record -e $F -- sh -c 'exit 7'
expect_output "and a sample for each fault" 2000 samples_in touch -e $F -c 1 -- touch-pages 2000

# ---- The README

need gzip make || exit 0
mkdir readme readme/board && cd readme && cp "$ROOT/pmu.c" . || exit

# The subjects build and docs really compile and use a board. Here the binary under test stands in
# for each build, and a directory for the board.
cc() { cp "$PMU" pmu; }
make() { env -u CC make -n -C "$ROOT" "$@" | grep -q '^aarch64-linux-gnu-gcc .* -o pmu-arm64 ' && cp "$PMU" pmu-arm64; }
scp() { cp "$1" "board/${2#board:}"; }
ssh() { (cd "$1" && shift && "$@"); }

while read -r line <&3; do
	expect "$line" eval "$line" || continue
	cp "$OUT" ../printed
	case $line in
	*' record -g -- '*) expect_between "it has samples" 1 - accounts samples ;;
	*' report' | *' report -i -') expect_match "it names the event" 'cycles|cpu-clock' cat ../printed ;;
	*--flame*) expect "it draws gzip" grep -q gzip profile.svg ;;
	faults=*) expect_between "it prints a number" 10 2000 cat ../printed ;;
	*'-o baseline.json'*) expect_output "it stores ten runs" 10 values runs baseline.json ;;
	esac
done 3<"$RELEASE/readme"
