# Takes two files of lines CASE METRIC VALUE [GROUP...]. Prints each line of the first that the second
# lacks, or has with another value, or has with groups that do not include the one wanted.

FILENAME == ARGV[1] {
	wanted[++lines] = $0
	next
}

{ got[$1, $2] = $0 }

END {
	if (!lines)
		print "nothing is wanted"
	for (line = 1; line <= lines; line++) {
		split(wanted[line], a, " ")
		found = got[a[1], a[2]]
		fields = split(found, b, " ")
		if (a[3] !~ /^-?[0-9]/ || b[3] !~ /^-?[0-9]/ ||
		    (a[3] - b[3]) ^ 2 > (1e-5 * a[3]) ^ 2 + 1e-12 ||
		    fields > 3 && a[4] != "" && !index(found " ", " " a[4] " "))
			print "wanted " wanted[line] ", got " (found == "" ? "nothing" : found)
	}
}
