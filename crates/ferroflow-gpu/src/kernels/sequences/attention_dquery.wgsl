fn main(group: u32, thread: u32) {
    let place = place_of(group, thread, p.heads, p.queries);
    let position = min(place.z, p.queries - 1u);
    let row = query_row(place.x, place.y, position);
    let seed = seed_of(place.x, place.y, position);
    let greatest = statistics[statistic_of(place.x, place.y, position)];
    let share = 1.0 / statistics[statistic_of(place.x, place.y, position) + p.queries];
    var own: KeyRow;
    for (var i = 0u; i < KEY_WIDTH; i++) {
        own[i] = query[row * KEY_WIDTH + i];
    }
    var upstream: ValueRow;
    var products = Value();
    for (var i = 0u; i < VALUE_WIDTH; i++) {
        upstream[i] = doutput[row * VALUE_WIDTH + i];
        products += upstream[i] * output[row * VALUE_WIDTH + i];
    }
    // The gradient of the weights, averaged by the softmax.
    let mean = sum_of_lanes(products);

    var gradient: KeyRow;
    for (var first = 0u; first < p.keys; first += TILE) {
        load_keys(thread, place.x, place.y, first);
        for (var slot = 0u; slot < min(TILE, p.keys - first); slot++) {
            let found = score_of(vec4(place.xy, position, first + slot), dot_with_key(&own, slot), seed);
            let weight = exponential(found.score - greatest) * share;
            let dscore = select(0.0, weight * (dot_with_value(&upstream, slot) * found.factor - mean), found.is_visible);
            for (var i = 0u; i < KEY_WIDTH; i++) {
                gradient[i] = fma(Value(dscore), key_tile[slot * KEY_WIDTH + i], gradient[i]);
            }
        }
    }

    if place.z < p.queries {
        for (var i = 0u; i < KEY_WIDTH; i++) {
            dquery[row * KEY_WIDTH + i] = gradient[i] * p.scale;
        }
        expected[row] = mean;
    }
}
