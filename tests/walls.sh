# shellcheck shell=sh
# tags: no-sanitize
# Each part of pmu.c uses only the doors of those above it, and only the last reads flags.

# SED-SCRIPT The breaches in pmu.c, once it is edited so.
breaches() { sed "$1" "$ROOT/pmu.c" | awk -f "$TESTS/walls.awk"; }

# PART STATEMENT A script that adds a function to the start of that part.
planted() { printf '/^\\/\\* ######## %s /a static void planted(void) { %s }' "$1" "$2"; }

# The names in a door that no later part uses.
idle_doors() {
	awk -v doors=1 -f "$TESTS/walls.awk" "$ROOT/pmu.c" | sort >needed
	awk '/^\/\* ######## / { part = $3 } /^ \* Door:/ { on = 1 }
		on { for (i = 1; i <= NF; i++) if ($i ~ /^[a-z]/) print part, $i; on = !/\*\// }' "$ROOT/pmu.c" |
		sort | comm -23 - needed
}

expect_output "no part goes through a wall" "" breaches ''
expect_output "a door lists only what is used" "" idle_doors
expect_match "a private function is noticed" '^MODEL uses cfi_run of BINARIES: it is not in the door$' \
	breaches "$(planted MODEL 'cfi_run();')"
expect_match "so is a private type" '^APPLETS uses wall_process of STREAMS' \
	breaches "$(planted APPLETS 'struct wall_process one;')"
expect_match "so is one that stands below" '^SESSION uses locate of MODEL: it stands below$' \
	breaches "$(planted SESSION 'locate();')"
expect_match "so is a flag" '^STREAMS uses verbose of BASE: it is a flag$' \
	breaches "$(planted STREAMS 'verbose = true;')"
