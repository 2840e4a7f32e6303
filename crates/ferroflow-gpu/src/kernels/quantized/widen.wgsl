// The `index`th signed integer of `bits` in a word.
fn field(word: u32, index: u32, bits: u32) -> i32 {
    return extractBits(bitcast<i32>(word), index * bits, bits);
}

// `unpack2x16float` may flush the smallest numbers to zero.
fn from_float16(half: u32) -> f32 {
    let exponent = (half >> 10u) & 31u;
    let fraction = half & 1023u;
    var bits = (select(exponent + 112u, 255u, exponent == 31u) << 23u) | (fraction << 13u);
    if exponent == 0u {
        bits = bitcast<u32>(f32(fraction) / 16777216.0);
    }
    return bitcast<f32>(bits | ((half & 0x8000u) << 16u));
}

fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.count {
        return;
    }
    let line = i / p.line_len;
    let place = i % p.line_len;
    let position = line * p.line_stride + place;
    let code = field(codes[position / (32u / BITS)], position % (32u / BITS), BITS);
    var weight = f32(code);
    if BITS == 16u {
        weight = select(bitcast<f32>(code << 16u), from_float16(bitcast<u32>(code)), IS_FLOAT16);
    }

    let grid = select(line / p.group_len * p.line_len + place, line * p.groups + place / p.group_len, IS_TRANSPOSED);
    if HAS_ZERO_POINTS {
        weight -= f32(field(zero_points[grid / 4u], grid % 4u, 8u));
    }
    if HAS_SCALES {
        weight *= scales[grid];
    }
    output[i] = weight;
}
