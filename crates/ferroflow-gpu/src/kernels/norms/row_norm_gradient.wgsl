fn main(group: u32, thread: u32) {
    let row = team_of(group, thread);
    let first = min(row, p.rows - 1u) * WIDTH;
    let found = statistics_of(thread, first);

    var plain = Value();
    var weighted = Value();
    for (var i = member_of(thread); i < WIDTH; i += TEAM) {
        let dnormalized = dy[first + i] * scale[i];
        plain += dnormalized;
        weighted += dnormalized * (x[first + i] - found.x) * found.y;
    }
    let through_deviation = row_mean(thread, weighted);
    var through_mean = 0.0;
    if CENTERS {
        through_mean = row_mean(thread, plain);
    }
    if row >= p.rows {
        return;
    }

    for (var i = member_of(thread); i < WIDTH; i += TEAM) {
        let normalized = (x[first + i] - found.x) * found.y;
        dx[first + i] = (dy[first + i] * scale[i] - through_mean - normalized * through_deviation) * found.y;
    }
    if member_of(thread) == 0u {
        statistics[row] = found;
    }
}
