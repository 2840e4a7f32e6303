// A batch is a phase and a group, a row an input pixel of that phase, and a term one of its taps and an output channel.

const PHASE_PIXELS = (INPUT + PHASES - 1u) / PHASES;

fn phase_of(batch: u32) -> vec2u {
    return place_of(batch / GROUPS, min(PHASES, INPUT));
}

fn input_place(batch: u32, row: u32) -> vec2u {
    return place_of(row, PHASE_PIXELS) * PHASES + phase_of(batch);
}

fn a_address(batch: u32, row: u32, term: u32) -> u32 {
    let pixel = reader_of(image_of(row, PHASE_PIXELS), input_place(batch, row), tap_for(phase_of(batch), term / OUTS));
    return select((pixel * GROUPS + batch % GROUPS) * OUTS + term % OUTS, NOWHERE, pixel == NOWHERE);
}

fn b_address(batch: u32, column: u32, term: u32) -> u32 {
    let tap = tap_for(phase_of(batch), term / OUTS);
    let weight = (tap.x * TAPS.y + tap.y) * INS + column;
    return select(NOWHERE, (weight * GROUPS + batch % GROUPS) * OUTS + term % OUTS, all(tap < TAPS));
}

fn row_start(batch: u32, row: u32) -> u32 {
    let pixel = pixel_at(image_of(row, PHASE_PIXELS), input_place(batch, row), INPUT);
    return select(pixel * GROUPS * INS + first_column(batch), NOWHERE, pixel == NOWHERE);
}

fn first_column(batch: u32) -> u32 {
    return batch % GROUPS * INS;
}
