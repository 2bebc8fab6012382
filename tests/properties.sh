# shellcheck shell=sh
# Seeded properties, against plain models and libc. PROPERTY_SEEDS lists other seeds.

expect "the checker builds" compile properties "$TESTS/properties.c" -O0 || exit 0

# COLUMN ARGUMENT...: sums a column of the first event's table.
table_sum() {
	column=$1
	shift
	pmu report -i model.data -e page-faults:u -x , "$@" 2>/dev/null |
		awk -F , -v name="$column" '
			NR == 1 { for (i = 1; i <= NF; i++) if ($i == name) at = i }
			NR > 1 { sum += $at }
			END { printf "%.2f\n", sum }'
}

folded_sum() {
	pmu report -i model.data -e page-faults:u --folded 2>/dev/null |
		awk '{ sum += $NF } END { printf "%.0f\n", sum }'
}

for seed in ${PROPERTY_SEEDS:-1 2}; do
	expect "seed $seed: a file is written" ./properties write "$seed" model.data
	expect "seed $seed: the file reads back" ./properties read "$seed" model.data
	expect "seed $seed: a stream reads back" \
		sh -c "./properties write $seed - | ./properties read $seed -"
	expect_status "seed $seed: another model's file does not" 125 \
		./properties read $((seed + 1)) model.data

	total=$(./properties total "$seed")
	for keys in comm,dso,sym pid cpu,addr daddr; do
		expect_near "seed $seed: rows by $keys add up to the total" "$total" 0 \
			table_sum period -s $keys
	done
	expect_near "seed $seed: own periods add up under --children" "$total" 0 \
		table_sum period --children
	expect_near "seed $seed: folded stacks add up to the total" "$total" 0 folded_sum
	expect_near "seed $seed: five percentages add up to 100" 100 0.03 table_sum percent -s pid

	expect "seed $seed: the accounts' shares add up to the count" ./properties shares "$seed"
	expect "seed $seed: rings are read right from every position" ./properties rings "$seed"
	expect "seed $seed: the range map agrees with an array" ./properties ranges "$seed"
	expect "seed $seed: printf agrees with libc's" ./properties printf "$seed"
	expect "seed $seed: a new name source gives a profile two frames an address" ./properties wiring "$seed"
	expect "seed $seed: blocks are zeroed, kept and apart" ./properties blocks "$seed"
	expect "seed $seed: the sort agrees with libc's" ./properties sort "$seed"
done
