# shellcheck shell=sh
# tags: early timeout=400
# Under every mode of stat, record and top, a program has the output, status, signals and lifetime
# that it has alone. tests/no-harm/table.sh lists the programs and the modes.

# shellcheck source=tests/no-harm/table.sh
. "$TESTS/no-harm/table.sh"

BLOCKS=16
! need python3 || PYTHON=$(python3 -c 'import sys; print(sys.executable)')
if [ -n "$BOARDS" ] && ! is_sanitized; then
	check_table 4
else
	check_table 2
fi

# A board gets only the programs of a package, so the one module that Python needs comes from the host.
python=$(basename "$(readlink /usr/bin/python3)")
mkdir -p "python/lib/$python"
cp -Rp "/usr/lib/$python/encodings" "python/lib/$python" 2>/dev/null

# Finding the functions of a stripped Python takes an emulator seconds in each run.
if [ -n "$EVERY_CELL" ]; then echo 4 4; else echo 3 1; fi >levels
for board in arm64 armv7; do
	on_board $board --timeout 600 --sysctl kernel.perf_event_paranoid=-1 \
		--package "$python-minimal" --put python --put levels <<-'EOF'
		. "$TESTS/no-harm/table.sh"
		shorten_kallsyms
		export PYTHONHOME=/work/python
		BLOCKS=1 PYTHON=$(echo /bin/python3.*)
		check_table $(cat levels)
	EOF
done
exit 0
