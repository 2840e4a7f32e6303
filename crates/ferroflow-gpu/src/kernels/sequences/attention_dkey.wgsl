struct Softmax { greatest: f32, share: f32, mean: f32, seed: u32 }

var<workgroup> softmaxes: array<Softmax, TILE>;

fn load_queries(thread: u32, sample: u32, head: u32, first: u32) {
    workgroupBarrier();
    for (var i = thread; i < TILE * KEY_WIDTH; i += THREADS) {
        key_tile[i] = query[query_row(sample, head, first + i / KEY_WIDTH) * KEY_WIDTH + i % KEY_WIDTH];
    }
    for (var i = thread; i < TILE * VALUE_WIDTH; i += THREADS) {
        value_tile[i] = doutput[query_row(sample, head, first + i / VALUE_WIDTH) * VALUE_WIDTH + i % VALUE_WIDTH];
    }
    if thread < TILE {
        let position = min(first + thread, p.queries - 1u);
        let at = statistic_of(sample, head, position);
        let mean = expected[query_row(sample, head, position)];
        softmaxes[thread] = Softmax(statistics[at], 1.0 / statistics[at + p.queries], mean, seed_of(sample, head, position));
    }
    workgroupBarrier();
}

fn main(group: u32, thread: u32) {
    let place = place_of(group, thread, p.groups, p.keys);
    let position = min(place.z, p.keys - 1u);
    let row = key_row(place.x, place.y, position);
    var own_key: KeyRow;
    for (var i = 0u; i < KEY_WIDTH; i++) {
        own_key[i] = key[row * KEY_WIDTH + i];
    }
    var own_value: ValueRow;
    for (var i = 0u; i < VALUE_WIDTH; i++) {
        own_value[i] = value[row * VALUE_WIDTH + i];
    }

    var key_gradient: KeyRow;
    var value_gradient: ValueRow;
    let sharers = p.heads / p.groups;
    for (var head = place.y * sharers; head < (place.y + 1u) * sharers; head++) {
        for (var first = 0u; first < p.queries; first += TILE) {
            load_queries(thread, place.x, head, first);
            for (var slot = 0u; slot < min(TILE, p.queries - first); slot++) {
                let softmax = softmaxes[slot];
                let found = score_of(vec4(place.x, head, first + slot, position), dot_with_key(&own_key, slot), softmax.seed);
                let weight = exponential(found.score - softmax.greatest) * softmax.share;
                let dweight = dot_with_value(&own_value, slot) * found.factor;
                let dscore = select(0.0, weight * (dweight - softmax.mean), found.is_visible);
                for (var i = 0u; i < KEY_WIDTH; i++) {
                    key_gradient[i] = fma(Value(dscore), key_tile[slot * KEY_WIDTH + i], key_gradient[i]);
                }
                for (var i = 0u; i < VALUE_WIDTH; i++) {
                    value_gradient[i] = fma(Value(weight * found.factor), value_tile[slot * VALUE_WIDTH + i], value_gradient[i]);
                }
            }
        }
    }

    if place.z < p.keys {
        for (var i = 0u; i < KEY_WIDTH; i++) {
            dkey[row * KEY_WIDTH + i] = key_gradient[i] * p.scale;
        }
        for (var i = 0u; i < VALUE_WIDTH; i++) {
            dvalue[row * VALUE_WIDTH + i] = value_gradient[i];
        }
    }
}
