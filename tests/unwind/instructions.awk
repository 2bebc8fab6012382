# Turns `objdump -dw` into the input of inspect.c. Thumb code is shown in groups of four digits.
BEGIN { FS = "\t" }
$1 ~ /^ *[0-9a-f]+:$/ && $3 !~ /^[.]/ {
	sub(/:/, "", $1)
	mode = $2 ~ /^[0-9a-f][0-9a-f][0-9a-f][0-9a-f] / ? "thumb" : ""
	gsub(/ /, "", $2)
	printf "%s %x %s\n", $1, length($2) / 2, mode
}
