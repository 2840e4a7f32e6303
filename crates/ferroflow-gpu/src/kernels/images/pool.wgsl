fn nan_flags(value: Value) -> Bits {
    return Bits((bitcast<Bits>(value) & Bits(0x7fffffffu)) > Bits(0x7f800000u));
}

fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.count {
        return;
    }
    // Only the part of the window that lies on the image is visited, since a window may be far larger.
    let start = place_of(i / CHANNELS, OUTPUT) * STRIDE;
    let first = max(start, PADDING) - start;
    let end = min(start + TAPS, INPUT + PADDING) - start;

    var result = Value(select(0.0, p.lowest, IS_MAX));
    var winner = Bits(first.x * TAPS.y + first.y);
    for (var row = first.x; row < end.x; row++) {
        for (var column = first.y; column < end.y; column++) {
            let pixel = pixel_at(image_of(i / CHANNELS, OUTPUT), start + vec2(row, column) - PADDING, INPUT);
            let value = x[pixel * CHANNELS + i % CHANNELS];
            if IS_MAX {
                let wins = ((Bits(value > result) | nan_flags(value)) & ~nan_flags(result)) != Bits();
                result = select(result, value, wins);
                winner = select(winner, Bits(row * TAPS.y + column), wins);
            } else {
                result += value;
            }
        }
    }
    if !IS_MAX {
        result /= f32((end.x - first.x) * (end.y - first.y));
    }
    output[i] = select(bitcast<Bits>(result), winner, FINDS_WINNERS);
}
