# shellcheck shell=sh
# tags: no-sanitize timeout=600
# The truth table: each figure is right, or is marked and fails --strict; and no healthy cell is
# marked. docs/testing.md describes its parts, which are in truth/.

# shellcheck source=tests/truth/lib.sh
. "$TESTS/truth/lib.sh"

check_the_judge
run_table counts
