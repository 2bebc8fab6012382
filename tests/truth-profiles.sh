# shellcheck shell=sh
# tags: no-sanitize timeout=600
# The truth table of profiles, on the boards: each share is within 5 points of the truth, or the run
# has a warning, is not complete and fails --strict; and no healthy cell has a warning.

# shellcheck source=tests/truth/profiles-lib.sh
. "$TESTS/truth/profiles-lib.sh"

check_the_judge_of_profiles
plan_profiles
run_profiles_on_boards
