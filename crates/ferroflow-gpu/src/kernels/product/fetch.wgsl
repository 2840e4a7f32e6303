// Reading a factor. This text stands once for each, with `a` or `b` in place of `side`.
//
// The part that a tile needs for `DEPTH` terms is a list of quads that run as the factor does in memory.

const SIDE_QUADS = SIDE_EXTENT * DEPTH / 4u;

// The row or column and the term at which a quad starts.
fn side_corner(quad: u32) -> vec2u {
    let along_terms = vec2(quad / (DEPTH / 4u), quad % (DEPTH / 4u) * 4u);
    return select(vec2(quad % (SIDE_EXTENT / 4u) * 4u, quad / (SIDE_EXTENT / 4u)), along_terms, SIDE_ALONG_TERMS);
}

fn side_load(task: Task, is_wanted: bool, place: vec2u) -> vec4f {
    let address = side_address(task.batch, place.x, place.y);
    var loaded = vec4f();
    if is_wanted & (place.x < side_size()) & (place.y < task.end_term) & (address != NOWHERE) {
        loaded = vec4f(side_factor[address / SIDE_LANES]);
    }
    return loaded;
}

fn side_fetch(task: Task, quad: u32, first_term: u32) -> vec4f {
    let is_wanted = SIDE_QUADS % THREADS == 0u || quad < SIDE_QUADS;
    let first = side_corner(quad) + vec2(task.side_first, first_term);
    if SIDE_LANES == 4u {
        return side_load(task, is_wanted, first);
    }
    let next = select(vec2(1u, 0u), vec2(0u, 1u), SIDE_ALONG_TERMS);
    return vec4(
        side_load(task, is_wanted, first).x,
        side_load(task, is_wanted, first + next).x,
        side_load(task, is_wanted, first + 2u * next).x,
        side_load(task, is_wanted, first + 3u * next).x,
    );
}
