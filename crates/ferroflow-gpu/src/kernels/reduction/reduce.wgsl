alias Share = Value;

fn or_nan(extreme: Value, a: Value, b: Value) -> Value {
    let larger = max(bitcast<Bits>(a) & Bits(0x7fffffffu), bitcast<Bits>(b) & Bits(0x7fffffffu));
    return select(extreme, bitcast<Value>(larger), larger > Bits(0x7f800000u));
}

// A GPU's quotient may be a unit short, and the mean of equal values should be that value.
fn divided(total: Value) -> Value {
    let rough = total / p.divisor;
    let is_finite = (bitcast<Bits>(rough) & Bits(0x7fffffffu)) < Bits(0x7f800000u);
    return select(rough, rough + fma(-rough, Value(p.divisor), total) / p.divisor, is_finite);
}

fn main(group: u32, thread: u32) {
    let split = group % p.splits;
    let result = team_of(group / p.splits, thread);
    let outer = result / p.inner;
    let column = result % p.inner;
    var total = Value(p.identity);
    if result < p.results {
        let first = outer * p.len * p.inner + column;
        let step = p.splits * TEAM;
        var row = split * TEAM + member_of(thread);
        // Four loads at a time hide each other's wait.
        for (; row + 3u * step < p.len; row += 4u * step) {
            let early = combine(x[first + row * p.inner], x[first + (row + step) * p.inner]);
            let late = combine(x[first + (row + 2u * step) * p.inner], x[first + (row + 3u * step) * p.inner]);
            total = combine(total, combine(early, late));
        }
        for (; row < p.len; row += step) {
            total = combine(total, x[first + row * p.inner]);
        }
    }
    for (var step = SPACING; step < SPACING * TEAM; step *= 2u) {
        total = combine(total, exchange(thread, step, total));
    }
    if result < p.results && member_of(thread) == 0u {
        output[(outer * p.splits + split) * p.inner + column] = divided(total);
    }
}
