fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    let piece = i / WIDTH;
    if piece >= p.pieces {
        return;
    }
    var plain = Value();
    var squares = Value();
    let end = table[p.pieces + piece + 1u];
    for (var place = table[p.pieces + piece]; place < end; place++) {
        let value = values[table[2u * p.pieces + 1u + place] * WIDTH + i % WIDTH];
        plain += value;
        squares += value * value;
    }
    plain_sums[i] = plain;
    if HAS_SQUARES {
        square_sums[i] = squares;
    }
}
