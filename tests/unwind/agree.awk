# Reads `perf script` output, then pmu's of the same recording. Of the samples that perf unwinds to
# __libc_start_main, prints the percentage with the same files at the same depths, and the same
# function wherever perf names one outside the C library, whose functions have several names.
FNR == 1 { file++ }
/^[^ \t]|^ +[^ ]+ +[0-9]+ .*[0-9]: / {
	match($0, /[0-9]+\.[0-9]+:/)
	time = substr($0, RSTART, RLENGTH)
	depth = 0
	next
}
NF >= 3 {
	sub(/\+0x[0-9a-f]+$/, "", $2)
	sub(/.*\//, "", $NF)
	depth++
	if (file == 2) {
		same[time] += $NF == place[time, depth] && depth <= whole[time] &&
		              (name[time, depth] == "" || name[time, depth] == $2)
		next
	}
	place[time, depth] = $NF
	name[time, depth] = $2 == "[unknown]" || $2 ~ /@plt$/ || $NF ~ /^(libc\.|ld-)/ ? "" : $2
	if ($2 ~ /^__libc_start_main/)
		whole[time] = depth
}
END {
	for (time in whole) {
		samples += whole[time] > 0
		agreed += whole[time] > 0 && same[time] == whole[time]
	}
	print (samples >= 100 ? 100 * agreed / samples : "only " samples + 0 " samples")
}
