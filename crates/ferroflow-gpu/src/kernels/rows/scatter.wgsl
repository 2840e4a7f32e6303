fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.count {
        return;
    }
    let sum = sums_at(i).plain;
    if REPLACES {
        output[i] = sum;
    } else {
        output[i] += select(sum, -sum, SUBTRACTS);
    }
}
