//! The checksum of HDF5's metadata: Bob Jenkins's lookup3 hash, which the HDF5 library keeps to itself.

const BLOCK: usize = 12;

pub(super) fn checksum(bytes: &[u8]) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    let mut blocks = bytes.chunks(BLOCK).peekable();
    while let Some(block) = blocks.next() {
        let mut padded = [0; BLOCK];
        padded[..block.len()].copy_from_slice(block);
        for (word, &addend) in state.iter_mut().zip(padded.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(addend));
        }
        if blocks.peek().is_some() { mix(&mut state) } else { finish(&mut state) }
    }
    state[2]
}

fn mix(state: &mut [u32; 3]) {
    for (round, rotation) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
        let [target, next, previous] = [round % 3, (round + 1) % 3, (round + 2) % 3];
        state[target] = state[target].wrapping_sub(state[previous]) ^ state[previous].rotate_left(rotation);
        state[previous] = state[previous].wrapping_add(state[next]);
    }
}

fn finish(state: &mut [u32; 3]) {
    for (round, rotation) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let [target, previous] = [(round + 2) % 3, (round + 1) % 3];
        state[target] = (state[target] ^ state[previous]).wrapping_sub(state[previous].rotate_left(rotation));
    }
}
