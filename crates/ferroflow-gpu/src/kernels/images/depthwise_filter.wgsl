alias Share = Value;

const WEIGHTS = TAP_COUNT * OUTS;

fn main(group: u32, thread: u32) {
    // Workgroups that run together read the same pixels.
    let teams = p.workgroups / p.splits;
    let split = group / teams;
    let weight = team_of(group % teams, thread);
    let channel = weight % OUTS;
    var sum = Value();
    if weight < WEIGHTS {
        for (var pixel = split * TEAM + member_of(thread); pixel < p.pixels; pixel += p.splits * TEAM) {
            let source = source_of(pixel, weight / OUTS);
            var value = Value();
            if source != NOWHERE {
                value = x[source * INS + channel / (OUTS / INS)];
            }
            sum = fma(value, dy[pixel * OUTS + channel], sum);
        }
    }
    sum = team_sum(thread, sum);
    if weight < WEIGHTS && member_of(thread) == 0u {
        output[split * WEIGHTS + weight] = sum;
    }
}
