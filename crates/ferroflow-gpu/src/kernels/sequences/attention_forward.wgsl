fn main(group: u32, thread: u32) {
    let place = place_of(group, thread, p.heads, p.queries);
    let position = min(place.z, p.queries - 1u);
    let row = query_row(place.x, place.y, position);
    let seed = seed_of(place.x, place.y, position);
    var own: KeyRow;
    for (var i = 0u; i < KEY_WIDTH; i++) {
        own[i] = query[row * KEY_WIDTH + i];
    }

    // The softmax is kept relative to the greatest score so far.
    var greatest = -0x1.fffffep127f;
    var sum = 0.0;
    var mixed: ValueRow;
    for (var first = 0u; first < p.keys; first += TILE) {
        load_keys(thread, place.x, place.y, first);
        for (var slot = 0u; slot < min(TILE, p.keys - first); slot++) {
            let found = score_of(vec4(place.xy, position, first + slot), dot_with_key(&own, slot), seed);
            let peak = max(greatest, found.score);
            let fading = exp(max(greatest - peak, -110.0));
            let power = exponential(found.score - peak);
            greatest = peak;
            sum = fma(sum, fading, power);
            for (var i = 0u; i < VALUE_WIDTH; i++) {
                mixed[i] = fma(Value(power * found.factor), value_tile[slot * VALUE_WIDTH + i], mixed[i] * fading);
            }
        }
    }

    if place.z < p.queries {
        for (var i = 0u; i < VALUE_WIDTH; i++) {
            output[row * VALUE_WIDTH + i] = mixed[i] / sum;
        }
        statistics[statistic_of(place.x, place.y, position)] = greatest;
        statistics[statistic_of(place.x, place.y, position) + p.queries] = sum;
    }
}
