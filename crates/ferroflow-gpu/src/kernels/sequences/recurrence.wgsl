// What both directions of a recurrence share. Each thread works out one column of the recurrent product, for all of the
// workgroup's samples. The first `SAMPLES * UNITS` threads also each own one unit of one sample.

const COLUMNS = THREADS;

// What goes into the product, with the samples of a unit side by side, and what comes out.
const SLOTS = select(4u, 1u, SAMPLES == 1u);
var<workgroup> passed: array<f32, COLUMNS * SLOTS>;
var<workgroup> products: array<f32, SAMPLES * COLUMNS>;

fn passed_at(row: u32) -> vec4f {
    let first = row * SLOTS;
    return vec4(passed[first], passed[first + 1u], passed[first + 2u], passed[first + 3u]);
}

// Multiplies the `UNITS` passed rows from `first` on by this thread's column.
fn multiply(first: u32, column: u32) {
    workgroupBarrier();
    let sums = recurrent_product(first, column);
    for (var lane = 0u; lane < SAMPLES; lane++) {
        products[lane * COLUMNS + column] = sums[lane];
    }
    workgroupBarrier();
}

// The products of each gate for a unit. A GRU has no fourth.
fn products_of(lane: u32, unit: u32) -> vec4f {
    let first = lane * COLUMNS + unit;
    let fourth = select(0.0, products[first + COLUMNS - UNITS], IS_LSTM);
    return vec4(products[first], products[first + UNITS], products[first + 2u * UNITS], fourth);
}

// The row of the sequences that a sample reads in its `turn`th step.
fn row_of(sample: u32, turn: u32) -> u32 {
    let step = select(turn, p.steps - 1u - turn, IS_REVERSED);
    return select(sample * p.steps + step, step * p.batch + sample, IS_TIME_MAJOR);
}

fn is_live(row: u32) -> bool {
    if HAS_MASK {
        return mask[row] != 0.0;
    }
    return true;
}

fn dropout_of(state: u32) -> f32 {
    if HAS_DROPOUT {
        return dropout[state];
    }
    return 1.0;
}
