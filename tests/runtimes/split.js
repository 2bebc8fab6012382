// split.js ROUNDS: 75% of the time in heavy and 25% in light, once they are compiled. A round takes
// about 4 ms. The work is fixed, so that a busy machine does not change its share beside the start-up.

function heavy(x, turns) {
	for (let i = 0; i < 3 * turns; i++)
		x = (Math.imul(x, x) + 1) & 0xfffffff;
	return x;
}

function light(x, turns) {
	for (let i = 0; i < turns; i++)
		x = (Math.imul(x, x) + 1) & 0xfffffff;
	return x;
}

function outer(x, turns) {
	return light(heavy(x, turns), turns);
}

let sink = 0;
for (let round = 0; round < 10000; round++)
	sink = outer(sink, 100);
const rounds = Number(process.argv[2]);
for (let round = 0; round < rounds; round++)
	sink = outer(sink, 500000 + round * 618 % 1000 * 500);
