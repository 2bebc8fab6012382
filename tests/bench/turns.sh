# shellcheck shell=sh
# turns.sh script|xz ROUNDS: does the job once for each line of input, and prints the time that it took.
# Round 0 warms up.

for _ in $(seq 0 "$2"); do
	read -r _
	began=$(now)
	case $1 in
	script) for _ in $(seq 20); do /usr/bin/env true; done ;;
	xz) /bin/xz -2 -c numbers >/dev/null ;;
	esac
	echo $(($(now) - began))
done
