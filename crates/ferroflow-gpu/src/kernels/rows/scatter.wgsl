fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.count {
        return;
    }
    let sums = sums_at(i);
    if CLEARS || (REPLACES && sums.has_rows) {
        output[i] = sums.plain;
    } else if sums.has_rows {
        output[i] += select(sums.plain, -sums.plain, SUBTRACTS);
    }
}
