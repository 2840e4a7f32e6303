// A batch is a group, a row an output pixel, and a term a tap and an input channel.

fn a_address(batch: u32, row: u32, term: u32) -> u32 {
    let pixel = source_of(row, term / INS);
    return select((pixel * GROUPS + batch) * INS + term % INS, NOWHERE, pixel == NOWHERE);
}

fn b_address(batch: u32, column: u32, term: u32) -> u32 {
    return (term * GROUPS + batch) * OUTS + column;
}

fn row_start(batch: u32, row: u32) -> u32 {
    return (row * GROUPS + batch) * OUTS;
}

fn first_column(batch: u32) -> u32 {
    return batch * OUTS;
}
