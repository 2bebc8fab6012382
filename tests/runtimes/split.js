// split.js MILLISECONDS: 75% of the time in heavy and 25% in light, once they are compiled.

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
const end = Date.now() + Number(process.argv[2]);
for (let round = 0; Date.now() < end; round++)
	sink = outer(sink, 500000 + round * 618 % 1000 * 500);
