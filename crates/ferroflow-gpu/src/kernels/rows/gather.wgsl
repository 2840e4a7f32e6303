fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.count {
        return;
    }
    let pick = i / p.width % p.picks;
    let block = i / p.width / p.picks;
    let position = positions[block / p.outer * p.picks + pick];
    var words = Bits();
    if position != NOWHERE {
        words = source[(block * p.rows + position) * p.width + i % p.width];
    }
    output[i] = words;
}
