// What the three kernels of attention share. A pair is (sample, head, query, key).

alias KeyRow = array<Value, KEY_WIDTH>;
alias ValueRow = array<Value, VALUE_WIDTH>;

// Keys and values, or queries and the gradients of their outputs.
var<workgroup> key_tile: array<Value, TILE * KEY_WIDTH>;
var<workgroup> value_tile: array<Value, TILE * VALUE_WIDTH>;

fn sum_of_lanes(lanes: Value) -> f32 {
    let quad = vec4f(lanes);
    return select(quad.x, (quad.x + quad.y) + (quad.z + quad.w), LANES == 4u);
}

// The (sample, head, position) of a thread, among so many heads and positions. The position may lie past the last.
fn place_of(group: u32, thread: u32, heads: u32, positions: u32) -> vec3u {
    let blocks = (positions + THREADS - 1u) / THREADS;
    return vec3(group / blocks / heads, group / blocks % heads, group % blocks * THREADS + thread);
}

fn query_row(sample: u32, head: u32, position: u32) -> u32 {
    return (sample * p.queries + min(position, p.queries - 1u)) * p.heads + head;
}

fn key_row(sample: u32, key_head: u32, position: u32) -> u32 {
    return (sample * p.keys + min(position, p.keys - 1u)) * p.groups + key_head;
}

fn load_keys(thread: u32, sample: u32, head: u32, first: u32) {
    let key_head = head / (p.heads / p.groups);
    workgroupBarrier();
    for (var i = thread; i < TILE * KEY_WIDTH; i += THREADS) {
        key_tile[i] = key[key_row(sample, key_head, first + i / KEY_WIDTH) * KEY_WIDTH + i % KEY_WIDTH];
    }
    for (var i = thread; i < TILE * VALUE_WIDTH; i += THREADS) {
        value_tile[i] = value[key_row(sample, key_head, first + i / VALUE_WIDTH) * VALUE_WIDTH + i % VALUE_WIDTH];
    }
    workgroupBarrier();
}

fn dot_with_key(own: ptr<function, KeyRow>, slot: u32) -> f32 {
    var sum = Value();
    for (var i = 0u; i < KEY_WIDTH; i++) {
        sum = fma((*own)[i], key_tile[slot * KEY_WIDTH + i], sum);
    }
    return sum_of_lanes(sum);
}

fn dot_with_value(own: ptr<function, ValueRow>, slot: u32) -> f32 {
    var sum = Value();
    for (var i = 0u; i < VALUE_WIDTH; i++) {
        sum = fma((*own)[i], value_tile[slot * VALUE_WIDTH + i], sum);
    }
    return sum_of_lanes(sum);
}

struct Score {
    score: f32,
    is_visible: bool,
    // What the weight is multiplied by after the softmax.
    factor: f32,
}

fn score_of(pair: vec4u, product: f32, seed: u32) -> Score {
    var found = Score(product * p.scale, !IS_CAUSAL || pair.w <= pair.z, 1.0);
    if HAS_BIAS {
        found.score += bias[dot(pair, vec4(p.bias_stride0, p.bias_stride1, p.bias_stride2, p.bias_stride3))];
    }
    if HAS_MASK {
        found.is_visible &= mask[dot(pair, vec4(p.mask_stride0, p.mask_stride1, p.mask_stride2, p.mask_stride3))] != 0.0;
    }
    if HAS_DROPOUT {
        found.factor = select(0.0, p.kept_scale, dropout_hash(seed, pair.w) >= p.threshold);
    }
    if !found.is_visible {
        found.score = p.masked_score;
        found.factor = select(found.factor, 0.0, ZEROES_MASKED);
    }
    return found;
}

fn seed_of(sample: u32, head: u32, position: u32) -> u32 {
    if HAS_DROPOUT {
        return seeds[(sample * p.heads + head) * p.queries + position];
    }
    return 0u;
}

// Where a query's greatest score is among the statistics. Its sum is `p.queries` further on.
fn statistic_of(sample: u32, head: u32, position: u32) -> u32 {
    return 2u * (sample * p.heads + head) * p.queries + position;
}
