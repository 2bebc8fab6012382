# shellcheck shell=sh
# tags: full
# What a user of release a234d9f or 55d1449 has must work with today's build: scripts, programs,
# recordings and baselines. Text for people may change, and JSON may gain fields. Each release passes
# its own checks, so a failure is mended in the product, and not here or in samples/.
#
# samples/RELEASE holds what that release wrote, or a part of its files:
#   flags            each flag that is new in its --help, with a value
#   *.data           recordings from the arm64 board; those of a234d9f are in samples/ itself
#   reports, counts  commands, each after a $, and what they printed
#   baseline*.json   from stat --json, with "host" and "model" for the names of a real machine
#   header           the manual and the public part of its pmu.h
#   readme           the commands that are new in its README

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"

F=page-faults:u
HOME_DIRECTORY=$PWD
for release in a234d9f 55d1449; do
	cp -R "$TESTS/samples/$release" .
	mkdir $release/empty
done
cp "$TESTS"/samples/*.data a234d9f

# RELEASE: goes to the copy of its files.
use() { cd "$HOME_DIRECTORY/$1" || exit; }

# The CSV of report names its columns, and may gain some at the end.
keeps_columns() {
	separator=$(head -c 6 old | tail -c 1)
	cut -d "$separator" -f "1-$(awk -F "$separator" 'NR == 1 { print NF }' old)" new | diff old -
}

# TRANSCRIPT [PERCENT]: runs each of its commands, and holds the output against the release's.
replay() {
	awk -v name="$1" '/^\$ / { close(file); file = sprintf("%s-%02d.wanted", name, ++count) }
		{ print >file }' "$1"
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
# Each spelling is tried alone, since a flag that can hold only one value refuses a second.
awk '$2 ~ /^-[^-]/ { sub(/ --/, "\n" $1 " --") } { print }' ./*/flags | while read -r subcommand flags; do
	# shellcheck disable=SC2086 # a list of flags
	expect_match "$subcommand takes $flags" "^usage: pmu $subcommand" pmu "$subcommand" $flags --help
done
expect_status "--help does not excuse an unknown flag" 125 pmu stat --nonsense --help
expect_match "--version gives a number" '^pmu [0-9]+\.[0-9]+\.[0-9]+$' pmu --version

# ---- Recordings

use 55d1449
replay reports
# `pmu report --header-only` shows the command of each recording, from which these figures follow.
for file in *.data; do
	expect "$file is whole" pmu report --strict -i "$file" --symfs empty --kallsyms /dev/null
done
# Three turns of 10 ms at work and 30 ms asleep.
for file in off-cpu.data wall.data; do
	expect_near "$file has its sleeps" 90e6 1% row period sym '[blocked]' --wall -i $file
	expect_near "and its work" 30e6 2% row period sym compute --wall -i $file
	expect_match "but no rows finer than its sums" 'warning: .*so finely' pmu report -s time --time-quantum 50ms -i $file
done
expect_output "rotated files have 250 M cycles between them" 250000000 \
	sh -c 'for n in 1 2 3; do pmu report -x, -s sym -i rotated-$n.data; done | awk -F, "{ sum += \$4 } END { print sum }"'
# Two functions of a jitdump, one after the other at one address, took 30 and 10 faults.
expect_output "replaced code keeps both names" "30 10" \
	echo "$(row samples sym first_version -i jitdump.data)" "$(row samples sym second_version -i jitdump.data)"
expect_output "five forks keep their fields" 5 \
	sh -c 'pmu script -i tracepoints.data | grep -c "parent_pid=105 child_comm=fork-many child_pid=1[01][0-9] "'

use a234d9f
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
declarations() {
	echo '#include "pmu.h"'
	sed -n '/^[a-z].*[ *]pmu_[a-z_]*(/{ :more
		/;/!{ N; b more
		}
		p
	}' header
	sed -n 's/^[[:space:]]*\(PMU_[A-Z_]*\) = \(-[0-9]*\).*/_Static_assert(\1 == \2, "");/p' header
	echo '_Static_assert(!PMU_EXACT && PMU_SCALED == 1 && PMU_USER_ONLY == 2 && PMU_NOT_COUNTED == 3, "");'
	echo '_Static_assert(PMU_MAX_COUNTERS >= 32 && sizeof PMU_VERSION > 1, "");'
	echo 'const char table[] = PMU_CORE("a", "b", "c") PMU_ARCH("a", "b", "c") PMU_SET("a") PMU_STEM("a")'
	echo '	PMU_EVENT("a", "1", "c") PMU_ALIAS("a", "b");'
}

while read -r release functions more; do
	use "$release"
	{ declarations && echo "$more"; } >declarations.c
	expect_output "$release declares $functions functions and 13 errors" $((functions + 13)) \
		grep -cE '^(int|void|const char \*) ?pmu_|== -' declarations.c
	expect "pmu.h agrees with them" compile declarations.o -c -Werror declarations.c
done <<'END'
a234d9f 14
55d1449 16 _Static_assert(!PMU_TABLE && PMU_JSON == 1, ""); long more(struct pmu_region *r) { return r->depth + *r->name + (long)r->left_out; }
END

need_events || exit 0

# A buffered puts can take less than the clock varies, so the best of example 2 may be 0. The other
# examples of 55d1449 are those of a234d9f.
while read -r release number printed; do
	use "$release"
	awk -v number="$number" '/#define PMU_IMPLEMENTATION$/ { on = ++count == number }
		/^ \* / { on = 0 }
		on { print substr($0, 4) }' header >example.c
	expect "example $number of $release compiles" compile example -O0 -std=c99 -pedantic -Werror example.c &&
		expect_match "and measures" "$printed" ./example
done <<'END'
55d1449 3 ^printing +task-clock +3( +[0-9.]+){4} +exact
a234d9f 1 ^[1-9][0-9]* ns$
a234d9f 2 ^at best [0-9]{1,6} ns$
a234d9f 3 ^[1-9][0-9]* delivered, 0 lost$
END

# A sanitizer's shadow memory takes faults of its own.
if ! is_sanitized && expect "a program that uses all of it compiles" compile program -O0 "$TESTS/promises/program.c"; then
	expect_output "and counts its thousands of faults" "$F 3
region 3 6 1 3
sampler 2 20" ./program
	expect_near "pmu_control switches stat" 7000 1% pmu stat --value -e $F --control -- ./program
fi

# ---- The fields of stat and list

for release in 55d1449 a234d9f; do
	use $release
	replay counts 2
done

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

use 55d1449
expect_output "a baseline of 55d1449 gives each mean" "20048.800000
46798722.000000
83082445.000000" stat_values baseline -e $F,task-clock,peak_rss -r 2 --baseline baseline.json -- touch-pages 20000
expect_output "and so does one from a board" 2.000000 stat_values baseline -e $F -r 2 --baseline baseline-arm64.json -- true
set -f
while read -r status options; do
	# shellcheck disable=SC2086 # a list of options
	expect_status "stat $options gives $status" "$status" pmu stat -e $F $options
done <<END
0 --strict --baseline baseline.json --max-regression 5 -- touch-pages 20000
124 --baseline baseline.json --max-regression 5 -- touch-pages 22000
0 -M twice=2*$F --baseline baseline.json --max-regression twice=5 -- touch-pages 20000
124 -M twice=2*$F --baseline baseline.json --max-regression twice=5 -- touch-pages 22000
0 --strict --baseline baseline-two-commands.json --max-regression 5 -- touch-pages 20000
0 --strict --baseline baseline-two-commands.json --max-regression 5 -- touch-pages 10000
0 --min $F=2K -- touch-pages 3000
124 --min $F=2K -- touch-pages 1000
END
set +f

# ---- The README

need gzip make python3 || exit 0
cd "$HOME_DIRECTORY" && cat a234d9f/readme 55d1449/readme >commands || exit
mkdir readme readme/board && cd readme && cp "$ROOT/pmu.c" . || exit

# The subjects build and docs really compile and use a board. Here the binary under test stands in
# for each build, and a directory for the board.
cc() { cp "$PMU" pmu; }
make() { env -u CC make -n -C "$ROOT" "$@" | grep -q '^[[:space:]]*aarch64-linux-gnu-gcc .* -o pmu-arm64 ' && cp "$PMU" pmu-arm64; }
scp() { cp "$1" "board/${2#board:}"; }
ssh() { (cd "$1" && shift && "$@"); }

while read -r line <&3; do
	expect "$line" eval "$line" || continue
	cp "$OUT" ../printed
	case $line in
	*' record -g -- '*) expect_between "it has samples" 1 - accounts samples ;;
	*' report' | *' --percent-limit '* | *' report -i -') expect_match "it names the event" 'cycles|cpu-clock' cat ../printed ;;
	*--flame*) expect "it draws the command" grep -qE 'gzip|python' profile.svg ;;
	faults=*) expect_between "it prints a number" 10 2000 cat ../printed ;;
	*'-o baseline.json'*) expect_output "it stores ten runs" 10 values runs baseline.json ;;
	esac
done 3<../commands
