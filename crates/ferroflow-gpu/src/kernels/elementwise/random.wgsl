// Philox4x32-10. Each thread makes four values; a buffer has room for the last four even where the array ends sooner.

// The block that lies `high * 2³² + low` after the first.
fn block(low: u32, high: u32) -> vec4u {
    var x = vec4(p.counter0 + low, p.counter1, p.counter2, p.counter3);
    let step = high + u32(x.x < low);
    x.y += step;
    x.z += u32(x.y < step);
    x.w += u32(x.y < step && x.z == 0u);
    var key = vec2(p.key0, p.key1);
    for (var turn = 0u; turn < 10u; turn++) {
        let first = vec2(multiply_high(0xd2511f53u, x.x), 0xd2511f53u * x.x);
        let second = vec2(multiply_high(0xcd9e8d57u, x.z), 0xcd9e8d57u * x.z);
        x = vec4(second.x ^ x.y ^ key.x, second.y, first.x ^ x.w ^ key.y, first.y);
        key += vec2(0x9e3779b9u, 0xbb67ae85u);
    }
    return x;
}

// After Box and Muller.
fn normal_pair(units: vec2f) -> vec2f {
    let angle = 6.2831855 * units.y;
    return vec2(sine(angle), cosine(angle)) * square_root(-2.0 * logarithm(max(units.x, 1e-7)));
}

fn values_of(words: vec4u) -> vec4f {
    let units = bitcast<vec4f>((words & vec4(0x7fffffu)) | vec4(0x3f800000u)) - 1.0;
    if IS_NORMAL {
        return vec4(normal_pair(units.xy), normal_pair(units.zw));
    }
    return units;
}

// Each four values draw from 256 blocks of their own until they are full.
fn truncated(quad: u32) -> vec4f {
    var kept = vec4f();
    var count = 0u;
    for (var turn = 0u; turn < 256u && count < 4u; turn++) {
        let draws = values_of(block((quad << 8u) + turn, quad >> 24u));
        for (var lane = 0u; lane < 4u; lane++) {
            if count < 4u && abs(draws[lane]) < 2.0 {
                kept[count] = draws[lane];
                count++;
            }
        }
    }
    return kept;
}

fn main(group: u32, thread: u32) {
    let quad = group * THREADS + thread;
    if quad >= p.blocks {
        return;
    }
    if IS_TRUNCATED {
        output[quad] = truncated(quad);
    } else {
        output[quad] = values_of(block(quad, 0u));
    }
}
