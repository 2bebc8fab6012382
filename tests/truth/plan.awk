# Chooses cells. Writes each board's to BOARD.cells as shell commands, and prints that board's name
# and arguments. Names on standard error whatever the slice does not meet.

# The slice is a set of diagonals. While the stride is no longer than any axis, it pairs each board
# with each workload and each way, and each workload with each way, unless that cell is absent.
function chosen(board, workload, way, diagonal) {
	if (ENVIRON["CELLS"] != "")
		return (board " " workload " " way) ~ ENVIRON["CELLS"]
	return ENVIRON["EVERY_CELL"] != "" || diagonal % stride == 0 ||
	       find_rule("always", board, workload, way)
}

function plan_board(b,    w, y, board, workload, way) {
	board = axis["board", b]
	for (w = 1; w <= size["workload"]; w++) {
		for (y = 1; y <= size["way"]; y++) {
			workload = axis["workload", w]
			way = axis["way", y]
			if (find_rule("absent", board, workload, way) || !chosen(board, workload, way, b + w + y))
				continue
			printf "echo '@cell %s %s %s'; (%s) 2>&1; echo \"@status $?\"\n", board, workload, way,
			       command_of(board, workload, way) >(board ".cells")
			met["board", board] = met["workload", workload] = met["way", way] = 1
		}
	}
	if (("board", board) in met)
		print board, rest["board", board]
}

END {
	for (b = 1; b <= size["board"]; b++)
		plan_board(b)
	for (key in traits) {
		split(key, unmet, SUBSEP)
		if (!(key in met) && ENVIRON["CELLS"] == "")
			print "no cell has the " unmet[1] " " unmet[2] >"/dev/stderr"
	}
}
