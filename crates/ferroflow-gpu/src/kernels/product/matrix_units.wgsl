// Sums in cooperative matrices of 16 by 16, each of which a subgroup holds. The role of a matrix is `A`, `B` or `C`.

alias Block = coop_mat16x16<f32, C>;

const BLOCK = 16u;
const MEMBERS = 32u;

var<workgroup> finished: array<f32, THREADS / MEMBERS * BLOCK * BLOCK>;

fn empty_block() -> Block {
    return Block();
}

fn a_block(across: u32, deep: u32) -> coop_mat16x16<f16, A> {
    let first = a_place(vec2(across, deep) * BLOCK);
    if A_ALONG_TERMS {
        return coopLoadT<coop_mat16x16<f16, A>>(&a_staged[first], A_PITCH);
    }
    return coopLoad<coop_mat16x16<f16, A>>(&a_staged[first], A_PITCH);
}

fn b_block(across: u32, deep: u32) -> coop_mat16x16<f16, B> {
    let first = b_place(vec2(across, deep) * BLOCK);
    if B_ALONG_TERMS {
        return coopLoad<coop_mat16x16<f16, B>>(&b_staged[first], B_PITCH);
    }
    return coopLoadT<coop_mat16x16<f16, B>>(&b_staged[first], B_PITCH);
}

fn accumulate(sums: Block, a: coop_mat16x16<f16, A>, b: coop_mat16x16<f16, B>) -> Block {
    return coopMultiplyAdd(a, b, sums);
}

// Which thread holds which element is the driver's secret, so a block leaves through shared memory.
fn store_block(task: Task, thread: u32, down: u32, across: u32, sums: Block) {
    let first = thread / MEMBERS * BLOCK * BLOCK;
    workgroupBarrier();
    coopStoreT(sums, &finished[first], BLOCK);
    workgroupBarrier();
    for (var i = thread % MEMBERS * 4u; i < BLOCK * BLOCK; i += MEMBERS * 4u) {
        let quad = vec4(finished[first + i], finished[first + i + 1u], finished[first + i + 2u], finished[first + i + 3u]);
        store(task, down * BLOCK + i / BLOCK, across * BLOCK + i % BLOCK, quad);
    }
}
