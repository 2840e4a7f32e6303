fn a_address(batch: u32, row: u32, term: u32) -> u32 {
    return a_matrix(batch) * p.rows * p.terms + select(term * p.rows + row, row * p.terms + term, A_ALONG_TERMS);
}

fn b_address(batch: u32, column: u32, term: u32) -> u32 {
    return b_matrix(batch) * p.columns * p.terms + select(term * p.columns + column, column * p.terms + term, B_ALONG_TERMS);
}

fn row_start(batch: u32, row: u32) -> u32 {
    return (batch * p.rows + row) * p.columns;
}

fn first_column(batch: u32) -> u32 {
    return 0u;
}
