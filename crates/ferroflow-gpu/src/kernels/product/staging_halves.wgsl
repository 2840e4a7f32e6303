// A factor's part in shared memory as float16, with `a` or `b` in place of `side`. It runs as the factor does.

const SIDE_PITCH = select(SIDE_EXTENT, DEPTH, SIDE_ALONG_TERMS) + 8u;

var<workgroup> side_staged: array<f16, SIDE_PITCH * select(DEPTH, SIDE_EXTENT, SIDE_ALONG_TERMS)>;

fn side_place(corner: vec2u) -> u32 {
    return select(corner.y * SIDE_PITCH + corner.x, corner.x * SIDE_PITCH + corner.y, SIDE_ALONG_TERMS);
}

fn side_stage(quad: u32, values: vec4f) {
    let first = side_place(side_corner(quad));
    if SIDE_QUADS % THREADS == 0u || quad < SIDE_QUADS {
        side_staged[first] = f16(values.x);
        side_staged[first + 1u] = f16(values.y);
        side_staged[first + 2u] = f16(values.z);
        side_staged[first + 3u] = f16(values.w);
    }
}
