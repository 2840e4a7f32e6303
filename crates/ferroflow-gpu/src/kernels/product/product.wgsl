// What a workgroup does: one tile of one batch's result, over one split's share of the terms.
struct Task {
    batch: u32,
    split: u32,
    // Where the tile starts.
    a_first: u32,
    b_first: u32,
    first_term: u32,
    end_term: u32,
}

fn task_of(group: u32) -> Task {
    let down = (p.rows + A_EXTENT - 1u) / A_EXTENT;
    let across = (p.columns + B_EXTENT - 1u) / B_EXTENT;
    let rest = group / (down * across);
    let split = rest / p.batches;
    let end_term = min((split + 1u) * p.share, p.terms);
    return Task(rest % p.batches, split, group / across % down * A_EXTENT, group % across * B_EXTENT, split * p.share, end_term);
}

fn a_size() -> u32 { return p.rows; }
fn b_size() -> u32 { return p.columns; }

// Stores four neighbours, which are counted from the tile's corner.
fn store(task: Task, tile_row: u32, tile_column: u32, quad: vec4f) {
    let row = task.a_first + tile_row;
    let start = row_start(task.batch, row);
    if row >= p.rows || start == NOWHERE {
        return;
    }
    for (var lane = 0u; lane < 4u; lane += LANES) {
        let column = task.b_first + tile_column + lane;
        if column < p.columns {
            let sum = narrow(vec4(quad[lane], quad.yzw));
            finish(task.split * p.len + start + column, first_column(task.batch) + column, sum);
        }
    }
}
