# shellcheck shell=sh
# tags: alone no-sanitize
# A program that splits its time 3:1 is reported so: by pmu and by perf, from each other's files.

need_events || exit 0
# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"

expect_near "pmu gives heavy 75%" 75 3 share_of heavy -e cpu-clock:u -- split 2000
expect_near "and light 25%" 25 3 row percent sym light
need perf || exit 0
expect_near "perf gives heavy 75% from pmu's file" 75 3 perf_share heavy perf.data
expect_near "and light 25%" 25 3 perf_share light perf.data
expect "perf records" perf record -q -N --no-bpf-event -e cpu-clock:u -F 999 -o theirs.data -- split 2000
expect_near "pmu gives heavy 75% from perf's file" 75 3 row percent sym heavy -i theirs.data
expect_near "and light 25%" 25 3 row percent sym light -i theirs.data
