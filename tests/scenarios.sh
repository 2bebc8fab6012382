# shellcheck shell=sh
# tags: early no-sanitize timeout=600
# Generated scenarios, on fixed seeds: each figure is right, or is marked and fails --strict; and no
# healthy run is marked. docs/testing.md describes the parts, which are in scenarios/.

need python3 || exit 0

# OPTION...
play() {
	"$TESTS/scenarios/run" --tries 3 --results "$RESULTS" "$@" || fail "the scenarios are played" "status $?"
}

# SCRIPT SUBCOMMAND: plays a few plain scenarios with a pmu whose JSON has been through that sed script.
play_with_liar() {
	cat >liar <<-END
		#!/bin/sh
		"$PMU" "\$@" >said
		status=\$?
		sed '$1' said
		[ ! -f counts ] || sed -i '$1' counts
		exit \$status
	END
	chmod +x liar
	PMU=$PWD/liar "$TESTS/scenarios/run" --board host --seeds 1-900 --tries 1 \
		--match "^inside measure pmu $2 .*--strict -e [^ ]* -- actor" --match '^(?!.*(setid|orphan|daemon|page-faults --))'
}

check_the_oracle() {
	expect_error "a count that is too high is found" 1 'silent wrong figure: stat' \
		play_with_liar 's/"count" : /&9/' stat
	expect_error "so is a needless mark" 1 'false alarm: stat' play_with_liar 's/"exact"/"partial"/' stat
	cp "$OUT" marked
	expect "and a mark that passes --strict" grep -q 'a mark passes --strict' marked
	expect_error "and a wrong name" 1 'silent wrong figure: record' play_with_liar 's/spin_[ab]/main/' record
}

if need_events && { ! is_root || need_events cpu; }; then
	if [ -z "$BOARDS" ]; then
		play --board host --seeds 1-15
	else
		play --board host --seeds "1-$((EVERY_CELL ? 1000 : 100))" --cover "$TESTS/scenarios/cover.table"
		! is_root || check_the_oracle
	fi
	! need_events hardware || play --board host-pmu --seeds "1-$((EVERY_CELL ? 500 : BOARDS ? 50 : 15))"
fi

if [ -n "$BOARDS" ]; then
	play --board all --board as-silicon --seeds "1-$((EVERY_CELL ? 100 : 10))" --cover "$TESTS/scenarios/cover.table"
else
	skip "scenarios on the boards" "they run under --boards or --full"
fi
