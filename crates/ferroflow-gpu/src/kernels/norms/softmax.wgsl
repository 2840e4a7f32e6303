alias Share = f32;

// With one lane, the four floats of a quad are copies of one.
fn sum_of_lanes(quad: vec4f) -> f32 {
    return select(quad.x, (quad.x + quad.y) + (quad.z + quad.w), LANES == 4u);
}

fn powers(quad: vec4f) -> vec4f {
    return vec4(exponential(quad.x), exponential(quad.y), exponential(quad.z), exponential(quad.w));
}

fn main(group: u32, thread: u32) {
    let row = team_of(group, thread);
    let width = select(0u, p.width, row < p.rows);
    let first = row * p.width;

    var peaks = vec4(negated(infinity()));
    for (var i = member_of(thread); i < width; i += TEAM) {
        peaks = max(peaks, vec4f(logits[first + i]));
    }
    var greatest = max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
    for (var step = 1u; step < TEAM; step *= 2u) {
        greatest = max(greatest, exchange(thread, step, greatest));
    }

    var sums = vec4f();
    for (var i = member_of(thread); i < width; i += TEAM) {
        sums += powers(vec4f(logits[first + i]) - greatest);
    }
    let sum = team_sum(thread, sum_of_lanes(sums));
    let log_sum = logarithm(sum);
    let share = divide(1.0, sum);

    var loss = vec4f();
    for (var i = member_of(thread); i < width; i += TEAM) {
        let shifted = vec4f(logits[first + i]) - greatest;
        var result = select(powers(shifted) * share, shifted - log_sum, IS_LOG);
        if HAS_CLASSES {
            let is_chosen = i * LANES + vec4(0u, 1u, 2u, 3u) == vec4(classes[row]);
            result -= vec4f(is_chosen);
            loss += select(vec4f(), log_sum - shifted, is_chosen);
        }
        if HAS_WEIGHTS {
            result -= vec4f(weights[first + i]);
            loss += vec4f(weights[first + i]) * (log_sum - shifted);
        }
        output[first + i] = narrow(result);
    }
    if HAS_CLASSES || HAS_WEIGHTS {
        let total = team_sum(thread, sum_of_lanes(loss));
        if row < p.rows && member_of(thread) == 0u {
            losses[row] = total;
        }
    }
}
