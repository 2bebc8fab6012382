// inlined ROUNDS: 75% in heavy and 25% in light. Both are inlined into both, and that into outer.

#[inline(always)]
fn heavy(mut x: u32, turns: u32) -> u32 {
    for _ in 0..3 * turns {
        x = x.wrapping_mul(x) ^ 1;
    }
    x
}

#[inline(always)]
fn light(mut x: u32, turns: u32) -> u32 {
    for _ in 0..turns {
        x = x.wrapping_mul(x) ^ 3;
    }
    x
}

#[inline(always)]
fn both(x: u32, turns: u32) -> u32 {
    light(heavy(x, turns), turns)
}

#[inline(never)]
fn outer(x: u32, turns: u32) -> u32 {
    both(x, turns)
}

// An inlined caller: the return address is in its code.
#[inline(always)]
fn drive(rounds: u32) -> u32 {
    let mut x = rounds;
    for round in 0..rounds {
        x = outer(x, 500000 + round * 618 % 1000 * 500);
    }
    x
}

fn main() {
    println!("{}", drive(std::env::args().nth(1).unwrap().parse().unwrap()));
}
