/** Split ROUNDS: 75% of the time in heavy and 25% in light, once they are compiled. A round takes about 3 ms. */
public class Split {
	static int sink;

	static int heavy(int x, int turns) {
		for (int i = 0; i < 3 * turns; i++)
			x = x * x + 1;
		return x;
	}

	static int light(int x, int turns) {
		for (int i = 0; i < turns; i++)
			x = x * x + 1;
		return x;
	}

	static void inner(int turns) {
		sink = light(heavy(sink, turns), turns);
	}

	static void outer(int turns) {
		inner(turns);
		sink++;
	}

	public static void main(String[] arguments) {
		for (int round = 0; round < 30000; round++)
			outer(100);
		int rounds = Integer.parseInt(arguments[0]);
		for (int round = 0; round < rounds; round++)
			outer(500000 + round * 618 % 1000 * 500);
	}
}
