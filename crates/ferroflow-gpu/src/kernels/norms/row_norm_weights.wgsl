alias Share = Value;

fn main(group: u32, thread: u32) {
    let split = group % p.splits;
    let column = team_of(group / p.splits, thread);
    var plain = Value();
    var weighted = Value();
    if column < p.columns {
        for (var row = split * TEAM + member_of(thread); row < p.rows; row += p.splits * TEAM) {
            let i = row * p.columns + column;
            let found = statistics[row];
            plain += dy[i];
            weighted += dy[i] * (x[i] - found.x) * found.y;
        }
    }
    weighted = team_sum(thread, weighted);
    if CENTERS {
        plain = team_sum(thread, plain);
    }
    if column < p.columns && member_of(thread) == 0u {
        dscale[split * p.columns + column] = weighted;
        if CENTERS {
            doffset[split * p.columns + column] = plain;
        }
    }
}
