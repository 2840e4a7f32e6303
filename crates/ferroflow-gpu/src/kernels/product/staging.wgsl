// A factor's part in shared memory, with `a` or `b` in place of `side`.
//
// Quads stay whole, so nothing is transposed on the way in. Where they run along the terms, every fourth row lies together,
// with gaps that spread neighbouring threads over the memory's banks.

const SIDE_PITCH = DEPTH / 4u + 1u;
const SIDE_PLANE = SIDE_EXTENT / 4u * SIDE_PITCH + 4u;

var<workgroup> side_staged: array<vec4f, select(SIDE_QUADS, 4u * SIDE_PLANE, SIDE_ALONG_TERMS)>;

fn side_stage(quad: u32, values: vec4f) {
    let corner = side_corner(quad);
    let by_rows = corner.x % 4u * SIDE_PLANE + corner.x / 4u * SIDE_PITCH + corner.y / 4u;
    if SIDE_QUADS % THREADS == 0u || quad < SIDE_QUADS {
        side_staged[select(quad, by_rows, SIDE_ALONG_TERMS)] = values;
    }
}

// Four rows or columns for each of four terms. Both are counted in fours.
fn side_block(across: u32, deep: u32) -> mat4x4f {
    let first = select(deep * SIDE_EXTENT + across, across * SIDE_PITCH + deep, SIDE_ALONG_TERMS);
    let step = select(SIDE_EXTENT / 4u, SIDE_PLANE, SIDE_ALONG_TERMS);
    let w = side_staged[first];
    let x = side_staged[first + step];
    let y = side_staged[first + 2u * step];
    let z = side_staged[first + 3u * step];
    if SIDE_ALONG_TERMS {
        return mat4x4f(w.x, x.x, y.x, z.x, w.y, x.y, y.y, z.y, w.z, x.z, y.z, z.z, w.w, x.w, y.w, z.w);
    }
    return mat4x4f(w, x, y, z);
}
