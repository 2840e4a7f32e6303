// What a step left for one unit, with the gradient of its output.
struct Saved {
    gates: vec4f,
    // An LSTM's `c` before the step, or a GRU's `h`.
    before: f32,
    doutput: f32,
    ran: bool,
}

fn saved_at(row: u32, unit: u32) -> Saved {
    let plane = p.steps * p.batch * UNITS;
    let at = row * UNITS + unit;
    let gates = vec4(reserve[plane + at], reserve[2u * plane + at], reserve[3u * plane + at], reserve[4u * plane + at]);
    var saved = Saved(gates, reserve[select(0u, 5u * plane, IS_LSTM) + at], 0.0, is_live(row));
    if HAS_DOUTPUTS {
        saved.doutput = doutputs[at];
    }
    return saved;
}

// The gradients of the inputs' shares, of the recurrent products, and of the states as far as they pass no product.
struct Gradients { shares: vec4f, products: vec4f, h: f32, c: f32 }

fn through_lstm(saved: Saved, dh: f32, later_dc: f32) -> Gradients {
    let gates = saved.gates;
    let squashed = hyperbolic_tangent(gates.y * saved.before + gates.x * gates.z);
    let dc = later_dc + dh * gates.w * (1.0 - squashed * squashed);
    var slopes = gates * (1.0 - gates);
    slopes.z = 1.0 - gates.z * gates.z;
    let dsums = slopes * vec4(dc * gates.z, dc * saved.before, dc * gates.x, dh * squashed);
    return Gradients(dsums, dsums, 0.0, dc * gates.y);
}

fn through_gru(saved: Saved, dh: f32) -> Gradients {
    let update = saved.gates.x;
    let reset = saved.gates.y;
    let candidate = saved.gates.z;
    let dcandidate = dh * (1.0 - update) * (1.0 - candidate * candidate);
    let dupdate = dh * (saved.before - candidate) * update * (1.0 - update);
    let dreset = dcandidate * saved.gates.w * reset * (1.0 - reset);
    return Gradients(vec4(dupdate, dreset, dcandidate, 0.0), vec4(dupdate, dreset, dcandidate * reset, 0.0), dh * update, 0.0);
}

fn main(group: u32, thread: u32) {
    keep_weights(thread);
    let lane = thread / UNITS;
    let unit = thread % UNITS;
    let is_owner = lane < SAMPLES && group * SAMPLES + lane < p.batch;
    let sample = min(group * SAMPLES + lane, p.batch - 1u);
    let state = sample * UNITS + unit;
    let kept_share = dropout_of(state);
    var dh = last_dh[state];
    var dc = 0.0;
    if IS_LSTM {
        dc = last_dc[state];
    }

    var saved = saved_at(row_of(sample, p.steps - 1u), unit);
    for (var left = p.steps; left > 0u; left--) {
        if is_owner {
            dh += select(saved.doutput, 0.0, ZEROES_MASKED && !saved.ran);
            var found = Gradients(vec4f(), vec4f(), dh, dc);
            if saved.ran && IS_LSTM {
                found = through_lstm(saved, dh, dc);
            } else if saved.ran {
                found = through_gru(saved, dh);
            }
            dh = found.h;
            dc = found.c;
            // These loads arrive while the product is worked out.
            saved = saved_at(row_of(sample, max(left, 2u) - 2u), unit);
            for (var gate = 0u; gate < COLUMNS / UNITS; gate++) {
                let column = gate * UNITS + unit;
                let at = row_of(sample, left - 1u) * COLUMNS + column;
                passed[column * SLOTS + lane] = found.products[gate];
                dshares[at] = found.shares[gate];
                if !IS_LSTM {
                    dproducts[at] = found.products[gate];
                }
            }
        }
        multiply(lane * UNITS, thread);
        if is_owner {
            dh += dot(products_of(lane, unit), vec4(kept_share));
        }
    }

    if is_owner {
        first_dh[state] = dh;
        if IS_LSTM {
            first_dc[state] = dc;
        }
    }
}
