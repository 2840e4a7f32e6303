alias Share = Value;

// Of some values: their count, their mean, and the sum of their squared distances from it.
struct Moments { count: Value, mean: Value, squares: Value }

// After Chan, Golub and LeVeque. Sums of plain squares would lose a small variance beside a large mean.
fn merged(a: Moments, b: Moments) -> Moments {
    let count = a.count + b.count;
    let share = b.count / max(count, Value(1.0));
    let gap = b.mean - a.mean;
    return Moments(count, a.mean + gap * share, a.squares + b.squares + gap * (gap * (a.count * share)));
}

fn moments_of_rows(first_row: u32, column: u32) -> Moments {
    if first_row >= p.rows {
        return Moments();
    }
    let step = p.splits * TEAM;
    let origin = x[first_row * p.columns + column];
    var sum = Value();
    var squares = Value();
    for (var row = first_row; row < p.rows; row += step) {
        let distance = x[row * p.columns + column] - origin;
        sum += distance;
        squares += distance * distance;
    }
    let count = f32((p.rows - first_row + step - 1u) / step);
    return Moments(Value(count), origin + sum / count, abs(squares - sum * (sum / count)));
}

fn main(group: u32, thread: u32) {
    let split = group % p.splits;
    let member = member_of(thread);
    let own = team_of(group / p.splits, thread);
    let column = min(own, p.columns - 1u);

    var found = Moments();
    if SUMS_ROWS {
        found = moments_of_rows(split * TEAM + member, column);
    } else {
        for (var other = member; other < p.splits; other += TEAM) {
            let at = 3u * other * p.columns + column;
            found = merged(found, Moments(parts[at], parts[at + p.columns], parts[at + 2u * p.columns]));
        }
    }
    for (var step = SPACING; step < SPACING * TEAM; step *= 2u) {
        let count = exchange(thread, step, found.count);
        let other = Moments(count, exchange(thread, step, found.mean), exchange(thread, step, found.squares));
        // Both threads merge in one order, so that all end with the same bits.
        if (thread & step) == 0u {
            found = merged(found, other);
        } else {
            found = merged(other, found);
        }
    }
    if own >= p.columns {
        return;
    }

    if !FINISHES {
        if member == 0u {
            let at = 3u * split * p.columns + column;
            parts[at] = found.count;
            parts[at + p.columns] = found.mean;
            parts[at + 2u * p.columns] = found.squares;
        }
        return;
    }
    let spread = found.squares / f32(p.rows);
    let gain = scale[column] * inverseSqrt(spread + p.epsilon);
    let shift = offset[column];
    for (var row = split * TEAM + member; row < p.rows; row += p.splits * TEAM) {
        y[row * p.columns + column] = (x[row * p.columns + column] - found.mean) * gain + shift;
    }
    if split == 0u && member == 0u {
        mean[column] = found.mean;
        variance[column] = spread;
    }
}
