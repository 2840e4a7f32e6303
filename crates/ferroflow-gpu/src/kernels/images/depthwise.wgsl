const MULTIPLIER = OUTS / INS;

fn convolved(pixel: u32, channel: u32) -> Value {
    var sum = Value();
    for (var tap = 0u; tap < TAP_COUNT; tap++) {
        let source = source_of(pixel, tap);
        var value = Value();
        if source != NOWHERE {
            value = x[source * INS + channel / MULTIPLIER];
        }
        sum = fma(value, weights[tap * OUTS + channel], sum);
    }
    return sum;
}

fn transposed(pixel: u32, channel: u32) -> Value {
    let place = place_of(pixel, INPUT);
    var sum = Value();
    for (var number = 0u; number < PHASE_TAPS.x * PHASE_TAPS.y; number++) {
        let tap = tap_for(place, number);
        let reader = reader_of(image_of(pixel, INPUT), place, tap);
        for (var copy = 0u; copy < MULTIPLIER && reader != NOWHERE; copy++) {
            let out_channel = channel * MULTIPLIER + copy;
            sum = fma(x[reader * OUTS + out_channel], weights[(tap.x * TAPS.y + tap.y) * OUTS + out_channel], sum);
        }
    }
    return sum;
}

fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.count {
        return;
    }
    if IS_TRANSPOSED {
        finish(i * LANES, i % INS * LANES, transposed(i / INS, i % INS));
    } else {
        finish(i * LANES, i % OUTS * LANES, convolved(i / OUTS, i % OUTS));
    }
}
