# shellcheck shell=sh
# What tests/runtimes.sh checks both on the host and on the boards. Most checks judge the recording
# that `profile` made last.

# shellcheck source=tests/unwind/checks.sh
. "$TESTS/unwind/checks.sh"

# COMMAND...: as `stacks`, but what the command prints stays in the file `printed`.
profile() {
	rm -f stacks stacks.data
	pmu record -g -e cpu-clock:u -F 4000 -o stacks.data -- "$@" >printed 2>stacks.log || cat stacks.log
	pmu report -i stacks.data --folded >stacks 2>stacks.log || cat stacks.log
}

# KEY: the percentage that the accounts give as `named` or as `whole_stacks`.
accounted() {
	pmu report -i stacks.data --json | awk -v key="$1" '
		function value(name) { return substr($0, index($0, "\"" name "\": ") + length(name) + 4) + 0 }
		/\{"name":/ { print 100 * value(key) / value("samples") }'
}

# REGEX: the percentage in the table's rows whose function matches.
self() {
	pmu report -i stacks.data -s sym -x '\t' |
		awk -F '\t' -v wanted="$1" 'NR > 1 && $5 ~ wanted { sum += $2 } END { print NR ? sum + 0 : "no table" }'
}

# NAME HEAVY LIGHT: of the stacks that match either, three quarters match the first.
check_split() {
	expect_between "$1: the work is found" 60 100 share "$2|$3"
	expect_near "$1: it splits 3:1" 75 5 share "$2" "$2|$3"
}

# NAME PROGRAM TURNS, a build of split.go. The compiler wraps a `go` statement from 1.17 on,
# and a goroutine is sometimes stopped by a call that a signal handler makes up.
check_go() {
	label=$1
	shift
	profile "$@"
	expect_between "$label: samples are named" 95 100 accounted named
	expect_between "$label: stacks are whole" 95 100 accounted whole_stacks
	check_split "$label" ';main[.]heavy' ';main[.]light'
	expect_near "$label: half is in the leaf" 50 6 self '^main[.]leaf$'
	expect_between "$label: no caller is missing or made up" 99 100 share \
		'^[^;]*;(runtime[.]goexit[^;]*;)?(runtime[.]main;main[.]main|(main[.]main[^;]+;)?main[.]worker);main[.]outer;main[.]inner;main[.](heavy|light)(;main[.]leaf)?$' \
		';main[.](heavy|light|leaf)$'
	expect_no_match "$label: no advice about C compilers" '-funwind-tables|-fno-omit' pmu report -i stacks.data
}

# NAME PROGRAM TURNS, likewise
check_go_detours() {
	profile "$2" "$3" detours
	expect_between "$1: the collector is at work" 5 95 share ';runtime[.]gcDrain'
	# Go's own profiler interrupts the collector now and then, and its handler has a third stack.
	expect_between "$1: its stacks have their goroutine, or are marked where a stack ends" 99 100 share \
		';runtime[.]gc(BgMarkWorker|AssistAlloc);|^[^;]*;[[]truncated[]];(runtime[.]systemstack|[^;]+;[^;]*sigreturn;)' \
		';runtime[.]gcDrain'
	expect_between "$1: a panic leads back to the fault and its callers" 99 100 \
		share ';main[.]main;main[.]survive;main[.]fault;runtime[.]sigpanic;' ';main[.]leaf$'
}

# NAME PROGRAM TURNS, a build of nested.c
check_nested() {
	profile "$2" "$3"
	check_split "$1" ';heavy$' ';light$'
	expect_between "$1: stacks are whole, and exact" 98 100 \
		share '^[^;]*;_start;.*;main;outer;inner;(heavy|light)$' ';(heavy|light)$'
}

# NAME PROGRAM TURNS, a stripped build of nested.c. PROGRAM.starts has the addresses of heavy and light.
check_starts() {
	read -r heavy light <"$2.starts"
	profile "$2" "$3"
	expect_near "$1: heavy is a row, by its start" 75 5 self "^${2##*/}[+]$heavy\$"
	expect_near "$1: so is light" 25 5 self "^${2##*/}[+]$light\$"
}

# NAME FILE PERCENT COMMAND...: a program of many functions, which spends at least that much of its
# time where that file has no symbols.
check_stripped() {
	label=$1 file=$2 least=$3
	shift 3
	profile "$@"
	expect_between "$label: little is unknown" 0 3 self '^[[]unknown[]]$'
	expect_between "$label: rows have the file and an address" "$least" 100 self "^${file}[^+]*[+]0x"
	pmu report -i stacks.data -s sym -x '\t' | cut -f 5 | grep -c "^${file}[^+]*+0x" >rows
	expect_between "$label: they are functions, not one lump or single addresses" 8 150 cat rows
}
