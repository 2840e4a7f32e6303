// All threads of a workgroup must call `exchange` together, even those whose team has no work.

var<workgroup> exchanged: array<Share, THREADS>;

fn team_of(group: u32, thread: u32) -> u32 {
    return group * (THREADS / TEAM) + thread % SPACING + thread / (SPACING * TEAM) * SPACING;
}

fn member_of(thread: u32) -> u32 {
    return thread / SPACING % TEAM;
}

// The share of the thread whose number differs from this one's in the bit `step`.
fn exchange(thread: u32, step: u32, share: Share) -> Share {
    if step < SUBGROUP {
        return shuffle(share, step);
    }
    workgroupBarrier();
    exchanged[thread] = share;
    workgroupBarrier();
    return exchanged[thread ^ step];
}

fn team_sum(thread: u32, share: Share) -> Share {
    var sum = share;
    for (var step = SPACING; step < SPACING * TEAM; step *= 2u) {
        sum += exchange(thread, step, sum);
    }
    return sum;
}
