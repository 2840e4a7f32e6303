// `operand0` is the rate.

fn main(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.count {
        return;
    }
    var m = momentum[i];
    var v = velocity[i];
    let before = weights[i];
    let g = gradient_at(i);
    m += (g.plain - m) * p.momentum_rate;
    v += (g.squares - v) * p.velocity_rate;
    momentum[i] = m;
    velocity[i] = v;
    weights[i] = before - m * bitcast<Value>(operand0(0u)) / (sqrt(v) + p.epsilon);
}
