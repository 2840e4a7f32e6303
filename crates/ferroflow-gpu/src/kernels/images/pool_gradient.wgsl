fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.count {
        return;
    }
    // The windows that cover this pixel.
    let place = place_of(i / CHANNELS, INPUT) + PADDING;
    let first = (max(place + STRIDE, TAPS) - TAPS) / STRIDE;
    let end = min(place / STRIDE + 1u, OUTPUT);

    var sum = Value();
    for (var row = first.x; row < end.x; row++) {
        for (var column = first.y; column < end.y; column++) {
            let at = pixel_at(image_of(i / CHANNELS, INPUT), vec2(row, column), OUTPUT) * CHANNELS + i % CHANNELS;
            let start = vec2(row, column) * STRIDE;
            if IS_MAX {
                let tap = place - start;
                sum += select(Value(), dy[at], winners[at] == Bits(tap.x * TAPS.y + tap.y));
            } else {
                let covered = min(start + TAPS, INPUT + PADDING) - max(start, PADDING);
                sum += dy[at] / f32(covered.x * covered.y);
            }
        }
    }
    output[i] = bitcast<Bits>(sum);
}
