fn value_at(place: u32, column: u32) -> Value {
    return values[table[2u * p.pieces + 1u + place] * WIDTH + column];
}

fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    let piece = i / WIDTH;
    if piece >= p.pieces {
        return;
    }
    // Starting from the first row, rather than from zero, a lone row keeps its bits.
    let first = table[p.pieces + piece];
    let end = table[p.pieces + piece + 1u];
    var plain = value_at(first, i % WIDTH);
    var squares = plain * plain;
    for (var place = first + 1u; place < end; place++) {
        let value = value_at(place, i % WIDTH);
        plain += value;
        squares += value * value;
    }
    plain_sums[i] = plain;
    if HAS_SQUARES {
        square_sums[i] = squares;
    }
}
