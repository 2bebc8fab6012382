# shellcheck shell=sh
# record --switch-output: each file is whole on its own, and no sample is lost or doubled at a seam.
# Also report --time, from the start and in percent.

need_events || exit 0
need jq python3 || exit 0
# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"

# For a command: finishes a file, and waits until it is there.
cat >switch <<'END'
seam() {
	before=$(echo ring/*)
	kill -USR2 $PPID
	while [ "$(echo ring/*)" = "$before" ]; do sleep 0.01; done
}
END

fly() { rm -rf ring && mkdir ring && pmu record -q -o ring/r "$@"; }

# SCRIPT OPTION...
fly_script() {
	script=$1
	shift
	fly --switch-output "$@" -- sh -c ". ./switch; $script"
}

each() { for file in ring/*; do "$@" -i "$file" || return; done; }
files() { find ring -type f | wc -l; }
last() { find ring -type f | sort | tail -n 1; }

# ---- Seams

expect "a ring is recorded" fly --switch-output=32K -e page-faults:u -c 1 -d -m 4M -- \
	sh -c 'for _ in 1 2 3; do touch-pages 500 10; sleep 0.11; done'
expect_between "in several files" 3 40 files
expect "each is whole" each pmu report --strict
# How many pages had each number of faults.
faults() {
	each pmu script -F pid,addr,ip,sym | awk '$4 == "touch" && $2 ~ /000$/ { faults[$1 " " $2]++ }
		END { for (page in faults) pages[faults[page]]++; for (n in pages) print pages[n], n }'
}
expect_output "each of 1,500 pages has its 10 faults" '1500 10' faults
counted() { each pmu report --json | jq -s 'map(.events[0] | .counted - .samples) | add'; }
expect_output "the files' counts add up to their samples" 0 counted

for way in --off-cpu --wall; do
	expect "$way: a wait spans two seams" fly_script \
		'run-steps sleep 600 & sleep 0.1; seam; sleep 0.1; seam; wait' $way
	waited() { each pmu report --wall --folded | awk '/^run-steps;/ { sum += $NF } END { print sum / 1e6 }'; }
	expect_between "$way: its parts add up, in ms" 550 800 waited
done

# ---- What each file knows

# The shell starts after the last sample of the first file, and works in the second.
mkfifo go
cat >late <<'END'
touch ready
read -r _ <go
i=0
while [ $i -lt 30000 ]; do i=$((i + 1)); done
END
fly_script 'split 60; sh late & until [ -e ready ]; do sleep 0.01; done; seam; echo >go; wait' \
	-e cpu-clock:u -c 10000000
expect_output "a process that had no sample yet keeps its name and mappings" 'true' \
	query '.events[0].rows | length > 0 and all(.comm == "sh" and .dso != "[unknown]")' -i "$(last)"

compile bare -Wl,--build-id=none "$TESTS/workloads/split.c"
fly_script './bare 300 & sleep 0.05; seam; rm bare; wait' -e cpu-clock:u -g
expect_match "a file with no build id has names after it is deleted" '^bare;.*;main;heavy ' \
	pmu report --folded -i "$(last)"

if need perf && need_events kernel; then
	fly_script 'touch-pages 2000 5; seam; touch-pages 2000 20' -e cpu-clock
	perf report --stdio -i "$(last)" >table 2>&1
	expect_match "perf names a later file's functions" '\[\.\] touch$' cat table
	! grep -q '^0*[1-9a-f].* _stext$' /proc/kallsyms ||
		expect_no_match "and knows where the kernel was" 'restricted|\[k\] 0xffff' cat table
fi

if need node; then
	cat >spin.js <<'END'
function spin(until) { let x = 1; while (Date.now() < until) for (let i = 0; i < 1e5; i++) x = x * 3 | 1; return x }
const fs = require('fs'), memory = () => /RssAnon:\s*(\d+)/.exec(fs.readFileSync(`/proc/${process.ppid}/status`))[1]
function seams(count) {
	for (count += fs.readdirSync('ring').length; fs.readdirSync('ring').length < count; spin(Date.now() + 5))
		process.kill(process.ppid, 'SIGUSR2')
}
spin(Date.now() + 100), seams(2)
const before = memory()
seams(8), spin(Date.now() + 200)
console.log(memory() - before)
END
	run fly --switch-output -e cpu-clock:u -F 200 -- node --perf-prof spin.js
	cp "$OUT" growth
	is_sanitized || expect_between "a jitdump is not kept once for each file, in KiB" -600 600 cat growth
	rm jit-*.dump
	expect_match "the last file has its names" 'spin ' pmu report -i "$(last)"
fi

# ---- The files

stamp() { date -u +%Y%m%d%H%M%S; }
from=$(stamp)00
expect "only finished files are to be seen" fly_script 'echo ring/* >seen; seam; seam; seam' --switch-max-files 2
expect_output "so at first there is none" 'ring/*' cat seen
expect_output "--switch-max-files keeps that many, and nothing hidden" 2 files
expect_between "a name is the time, in UTC" "$from" "$(stamp)99" echo "$(last | sed 's/.*\.//')"

fly --switch-output=0.2s -e cpu-clock:u -- sleep 0.7
expect_between "a time switches" 3 5 files
fly --switch-output=1K -e cpu-clock:u -- sleep 0.7
expect_between "a size that no file can keep to does not churn the ring" 1 4 files

for when in 10 0s soon; do
	expect_error "--switch-output=$when is refused" 125 'takes signal, a time' fly --switch-output=$when -- true
done
expect_error "so is a stream" 125 'needs a file' pmu record --switch-output -o - -- true
expect_error "and a ring that never switches" 125 'needs --switch-output' fly --switch-max-files 2 -- true

# ---- --time, on 101 samples that are 0.1 s apart

{
	echo 'event cpu-clock'
	for tenth in $(seq 0 100); do printf 'time %s*10**8\nsample 1 0x1000\n' $((500 + tenth)); done
} | forge timed.data
for row in '+2.55,+4.05 15' '+9.05, 10' ',+0.95 10' '10.5%-20.5% 10' '0%-100% 101' '52.55,54.05 15'; do
	expect_output "--time ${row% *}" "${row#* }" query '.events[0].samples' -i timed.data --time "${row% *}"
done
# To perf, 10% alone is the first tenth.
for time in 10% 10%,20% +1,54 20%-10%; do
	expect_error "--time $time is refused" 125 'time takes' pmu report -i timed.data --time $time
done

on_board armv7 <<'END'
mkdir ring && mount -t tmpfs -o size=8M none ring
each() { for file in ring/*; do "$@" -i "$file" || return; done; }
faults() { each pmu report -x , -s sym | awk -F , '$5 == "touch" { sum += $3 } END { print sum }'; }
# Of the time of split, as the recorder has some of the one CPU.
heavy() { pmu report -i "$1" -x , -s sym -c split | awk -F , '$5 == "heavy" { heavy = $2 } { all += $2 } END { print 100 * heavy / all }'; }

pmu record -q --switch-output=100K -e page-faults:u -c 1 -m 1M -o ring/r -- \
	sh -c 'for _ in 1 2 3; do touch-pages 1000 3; sleep 0.11; done'
expect_between "a ring in a tmpfs has several files" 3 40 sh -c 'ls -A ring | wc -l'
expect_between "which hold each fault once" 9000 9003 faults

rm ring/*
split 60000 &
pmu record -q -a -g --switch-output=0.2s --switch-max-files 2 -o ring/r -- sleep 0.55
kill $!
expect_output "a ring of the whole machine keeps the last files" 2 sh -c 'ls -A ring | wc -l'
expect "each is whole" each pmu report --strict
for file in ring/*; do break; done
expect_near "and knows a process that was there before" 75 12 heavy "$file"
END
