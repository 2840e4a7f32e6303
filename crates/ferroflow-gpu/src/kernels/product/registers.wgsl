// Sums in each thread's registers, in blocks of four rows of four.

alias Block = mat4x4f;

const BLOCK = 4u;
const MEMBERS = 1u;

fn empty_block() -> Block {
    return Block();
}

fn add_terms(sums: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
    return fma(vec4(a.w), b[3], fma(vec4(a.z), b[2], fma(vec4(a.y), b[1], fma(vec4(a.x), b[0], sums))));
}

fn accumulate(sums: Block, a: mat4x4f, b: mat4x4f) -> Block {
    return Block(
        add_terms(sums[0], vec4(a[0].x, a[1].x, a[2].x, a[3].x), b),
        add_terms(sums[1], vec4(a[0].y, a[1].y, a[2].y, a[3].y), b),
        add_terms(sums[2], vec4(a[0].z, a[1].z, a[2].z, a[3].z), b),
        add_terms(sums[3], vec4(a[0].w, a[1].w, a[2].w, a[3].w), b),
    );
}

fn store_block(task: Task, thread: u32, down: u32, across: u32, sums: Block) {
    store(task, 4u * down, 4u * across, sums[0]);
    store(task, 4u * down + 1u, 4u * across, sums[1]);
    store(task, 4u * down + 2u, 4u * across, sums[2]);
    store(task, 4u * down + 3u, 4u * across, sums[3]);
}
