fn shares_of(row: u32, unit: u32) -> vec4f {
    let first = row * COLUMNS + unit;
    return vec4(shares[first], shares[first + UNITS], shares[first + 2u * UNITS], shares[first + COLUMNS - UNITS]);
}

struct Step { h: f32, c: f32, gates: vec4f }

fn lstm_step(sums: vec4f, c_before: f32) -> Step {
    let gates = vec4(sigmoid(sums.x), sigmoid(sums.y), hyperbolic_tangent(sums.z), sigmoid(sums.w));
    let c = gates.y * c_before + gates.x * gates.z;
    return Step(gates.w * hyperbolic_tangent(c), c, gates);
}

// In place of a fourth gate stands what the reset gate scales.
fn gru_step(own: vec4f, recalled: vec4f, before: f32) -> Step {
    let update = sigmoid(own.x + recalled.x);
    let reset = sigmoid(own.y + recalled.y);
    let candidate = hyperbolic_tangent(own.z + reset * recalled.z);
    return Step(update * before + (1.0 - update) * candidate, 0.0, vec4(update, reset, candidate, recalled.z));
}

fn main(group: u32, thread: u32) {
    keep_weights(thread);
    let lane = thread / UNITS;
    let unit = thread % UNITS;
    let is_owner = lane < SAMPLES && group * SAMPLES + lane < p.batch;
    let sample = min(group * SAMPLES + lane, p.batch - 1u);
    let state = sample * UNITS + unit;
    let kept_share = dropout_of(state);
    let plane = p.steps * p.batch * UNITS;
    var biases = vec4f();
    if HAS_BIAS {
        biases = vec4(bias[unit], bias[UNITS + unit], bias[2u * UNITS + unit], 0.0);
    }
    var h = first_h[state];
    var c = 0.0;
    if IS_LSTM {
        c = first_c[state];
    }

    for (var turn = 0u; turn < p.steps; turn++) {
        let row = row_of(sample, turn);
        var own = vec4f();
        var runs = false;
        // These loads arrive while the product is worked out.
        if is_owner {
            own = shares_of(row, unit);
            runs = is_live(row);
            passed[unit * SLOTS + lane] = h * kept_share;
        }
        multiply(0u, thread);
        if is_owner {
            var step: Step;
            if IS_LSTM {
                step = lstm_step(own + products_of(lane, unit), c);
            } else {
                step = gru_step(own, products_of(lane, unit) + biases, h);
            }
            let at = row * UNITS + unit;
            if IS_TRAINING {
                reserve[at] = h;
                for (var gate = 0u; gate < 4u; gate++) {
                    reserve[(gate + 1u) * plane + at] = select(0.0, step.gates[gate], runs);
                }
                if IS_LSTM {
                    reserve[5u * plane + at] = select(0.0, c, runs);
                }
            }
            h = select(h, step.h, runs);
            c = select(c, step.c, runs);
            outputs[at] = select(h, 0.0, ZEROES_MASKED && !runs);
        }
    }

    if is_owner {
        last_h[state] = h;
        if IS_LSTM {
            last_c[state] = c;
        }
    }
}
