alias Share = Value;

fn main(group: u32, thread: u32) {
    let split = group % p.splits;
    let member = member_of(thread);
    let own = team_of(group / p.splits, thread);
    let column = min(own, p.columns - 1u);
    let center = mean[column];
    let inverse = inverseSqrt(variance[column] + p.epsilon);

    var plain = Value();
    var weighted = Value();
    if SUMS_ROWS {
        for (var row = split * TEAM + member; row < p.rows; row += p.splits * TEAM) {
            let i = row * p.columns + column;
            plain += dy[i];
            weighted += dy[i] * (x[i] - center) * inverse;
        }
    } else {
        for (var other = member; other < p.splits; other += TEAM) {
            plain += parts[2u * other * p.columns + column];
            weighted += parts[(2u * other + 1u) * p.columns + column];
        }
    }
    plain = team_sum(thread, plain);
    weighted = team_sum(thread, weighted);
    if own >= p.columns {
        return;
    }

    if !FINISHES {
        if member == 0u {
            parts[2u * split * p.columns + column] = plain;
            parts[(2u * split + 1u) * p.columns + column] = weighted;
        }
        return;
    }
    let gain = scale[column] * inverse;
    let through_mean = plain / f32(p.rows);
    let through_deviation = weighted / f32(p.rows) * inverse;
    for (var row = split * TEAM + member; row < p.rows; row += p.splits * TEAM) {
        let i = row * p.columns + column;
        dx[i] = (dy[i] - through_mean - (x[i] - center) * through_deviation) * gain;
    }
    if split == 0u && member == 0u {
        dscale[column] = weighted;
        doffset[column] = plain;
    }
}
