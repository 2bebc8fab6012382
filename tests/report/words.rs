// words ROUNDS: a Rust program to profile, with generics, traits and calls into the standard library.
use std::collections::HashMap;

#[inline(never)]
fn spell<T: std::fmt::Display>(number: T) -> String {
    format!("{}th", number)
}

fn main() {
    let rounds: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut counts: HashMap<String, u64> = HashMap::new();

    for i in 0..rounds {
        let word = if i % 2 == 1 { spell(i % 9973) } else { spell((i % 997) as f64 * 0.5) };
        *counts.entry(word).or_insert(0) += 1;
    }
    assert!(!counts.is_empty());
}
