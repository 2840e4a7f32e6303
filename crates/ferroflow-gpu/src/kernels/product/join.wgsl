alias Share = Value;

fn main(group: u32, thread: u32) {
    let i = team_of(group, thread);
    var sum = Value();
    for (var split = member_of(thread); split < p.splits && i < p.count; split += TEAM) {
        sum += parts[split * p.count + i];
    }
    sum = team_sum(thread, sum);
    if i < p.count && member_of(thread) == 0u {
        finish(i * LANES, i * LANES % p.row_len, sum);
    }
}
