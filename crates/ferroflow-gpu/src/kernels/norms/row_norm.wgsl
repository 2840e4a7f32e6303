fn main(group: u32, thread: u32) {
    let row = team_of(group, thread);
    let first = min(row, p.rows - 1u) * WIDTH;
    let found = statistics_of(thread, first);
    if row >= p.rows {
        return;
    }
    for (var i = member_of(thread); i < WIDTH; i += TEAM) {
        var result = (x[first + i] - found.x) * found.y * scale[i];
        if CENTERS {
            result += offset[i];
        }
        y[first + i] = result;
    }
}
