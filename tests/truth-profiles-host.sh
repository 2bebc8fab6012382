# shellcheck shell=sh
# tags: alone no-sanitize
# The host's column of the truth table of profiles.

# shellcheck source=tests/truth/profiles-lib.sh
. "$TESTS/truth/profiles-lib.sh"

need_root && need_events cpu || exit 0
plan_profiles
run_profiles_on_host
