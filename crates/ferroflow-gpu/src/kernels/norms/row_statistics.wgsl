alias Share = f32;

// The mean of a row, from each thread's sum.
fn row_mean(thread: u32, sum: Value) -> f32 {
    let quad = vec4f(sum);
    return team_sum(thread, select(quad.x, (quad.x + quad.y) + (quad.z + quad.w), LANES == 4u)) / f32(WIDTH * LANES);
}

// The mean and the reciprocal of the deviation of the row that starts at `first`.
fn statistics_of(thread: u32, first: u32) -> vec2f {
    var mean = 0.0;
    if CENTERS {
        // Counted from the first value, a row of equal values has exactly that mean.
        let origin = vec4f(x[first]).x;
        var sum = Value();
        for (var i = member_of(thread); i < WIDTH; i += TEAM) {
            sum += x[first + i] - origin;
        }
        mean = origin + row_mean(thread, sum);
    }
    var squares = Value();
    for (var i = member_of(thread); i < WIDTH; i += TEAM) {
        let centered = x[first + i] - mean;
        squares += centered * centered;
    }
    return vec2(mean, inverseSqrt(row_mean(thread, squares) + p.epsilon));
}
