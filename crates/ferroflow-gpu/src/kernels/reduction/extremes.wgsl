// A rank, of which the highest wins, and a position.
alias Share = vec2u;

// Floats as words in the same order, with both zeros equal and NaN last.
fn rank_of(value: f32) -> u32 {
    let is_behind = (bitcast<i32>(value) < 0) == IS_MAX;
    return select(select(0x80000000u + magnitude(value), 0x80000000u - magnitude(value), is_behind), 0u, is_nan(value));
}

fn better(a: Share, b: Share) -> Share {
    return select(a, b, b.x > a.x || (b.x == a.x && b.y < a.y));
}

fn main(group: u32, thread: u32) {
    let result = team_of(group, thread);
    var best = vec2(0u, NOWHERE);
    if result < p.results {
        let first = result / p.inner * p.len * p.inner + result % p.inner;
        for (var row = member_of(thread); row < p.len; row += TEAM) {
            best = better(best, vec2(rank_of(x[first + row * p.inner]), row));
        }
    }
    for (var step = SPACING; step < SPACING * TEAM; step *= 2u) {
        best = better(best, exchange(thread, step, best));
    }
    if result < p.results && member_of(thread) == 0u {
        output[result] = best.y;
    }
}
