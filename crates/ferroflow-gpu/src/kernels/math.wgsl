// Drivers may assume that no float is NaN or infinite, so those are made and recognised by their bits.

fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn infinity() -> f32 { return from_bits(0x7f800000u); }
fn not_a_number() -> f32 { return from_bits(0x7fc00000u); }
fn is_nan(x: f32) -> bool { return magnitude(x) > 0x7f800000u; }
fn is_infinite(x: f32) -> bool { return magnitude(x) == 0x7f800000u; }
fn is_finite(x: f32) -> bool { return magnitude(x) < 0x7f800000u; }
fn is_zero(x: f32) -> bool { return magnitude(x) == 0u; }
fn with_sign_of(x: f32, other: f32) -> f32 { return from_bits(magnitude(x) | (bitcast<u32>(other) & 0x80000000u)); }
fn negated(x: f32) -> f32 { return from_bits(bitcast<u32>(x) ^ 0x80000000u); }
fn unless_nan(x: f32, result: f32) -> f32 { return select(result, x, is_nan(x)); }

fn are_ordered(a: f32, b: f32) -> bool { return !(is_nan(a) | is_nan(b)); }
fn greater(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a > b); }
fn greater_equal(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a >= b); }
fn equal(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a == b); }
fn maximum(a: f32, b: f32) -> f32 { return select(not_a_number(), max(a, b), are_ordered(a, b)); }
fn minimum(a: f32, b: f32) -> f32 { return select(not_a_number(), min(a, b), are_ordered(a, b)); }

// The same number, but the driver cannot tell. NVIDIA's would else cancel `a / b * b`, and with it the error to be mended.
fn opaque(x: f32) -> f32 { return from_bits(bitcast<u32>(x) ^ (p.workgroups >> 31u)); }

// A GPU multiplies by the reciprocal, so that 21 / 7 may fall short of 3. One step of Newton's method mends that.
fn divide(a: f32, b: f32) -> f32 {
    let rough = opaque(a / b);
    let better = rough + opaque(fma(-rough, b, a)) / b;
    return select(rough, better, is_finite(better) & !is_zero(rough));
}

fn square_root(x: f32) -> f32 {
    let rough = opaque(sqrt(x));
    let better = rough + fma(-rough, rough, x) / (2.0 * rough);
    return select(select(rough, better, is_finite(better)), not_a_number(), greater(0.0, x));
}

fn exponential(x: f32) -> f32 {
    return unless_nan(x, select(select(exp(x), 0.0, x < -104.0), infinity(), x > 88.72284));
}

fn exponential_less_one(x: f32) -> f32 {
    let tail = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x / 40320.0)));
    let series = x + x * x * (0.5 + x * (1.0 / 6.0 + x * tail));
    return select(exponential(x) - 1.0, series, abs(x) < 0.4);
}

// The logarithm of 1 + x for a small x, as twice the inverse hyperbolic tangent of x / (2 + x).
fn logarithm_near_one(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let t = s * s;
    return x - s * (x - 2.0 * t * (1.0 / 3.0 + t * (0.2 + t * (1.0 / 7.0 + t * (1.0 / 9.0 + t / 11.0)))));
}

fn logarithm(x: f32) -> f32 {
    let is_subnormal = magnitude(x) < 0x00800000u;
    let bits = select(magnitude(x), bitcast<u32>(f32(magnitude(x))), is_subnormal);
    // What is left of the power of two lies between the roots of one half and of two.
    let exponent = bitcast<i32>(bits - 0x3f3504f3u) >> 23u;
    let rest = from_bits(bits - (bitcast<u32>(exponent) << 23u));
    var result = fma(f32(exponent - select(0, 149, is_subnormal)), 0.6931472, logarithm_near_one(rest - 1.0));
    result = select(x, result, is_finite(x));
    result = select(result, not_a_number(), bitcast<i32>(x) < 0);
    return select(result, negated(infinity()), is_zero(x));
}

fn logarithm_of_one_plus(x: f32) -> f32 {
    return select(logarithm(1.0 + x), logarithm_near_one(x), abs(x) < 0.4);
}

fn power(base: f32, exponent: f32) -> f32 {
    if is_zero(exponent) | equal(base, 1.0) | (equal(base, -1.0) & is_infinite(exponent)) {
        return 1.0;
    }
    let is_whole = equal(floor(exponent), exponent);
    if is_whole & (abs(exponent) <= 16.0) {
        var product = 1.0;
        for (var bit = 16u; bit > 0u; bit >>= 1u) {
            product *= product * select(1.0, base, (u32(abs(exponent)) & bit) != 0u);
        }
        return select(product, divide(1.0, product), exponent < 0.0);
    }
    if greater(0.0, base) & is_finite(base) & !is_whole {
        return not_a_number();
    }
    let result = exponential(exponent * logarithm(abs(base)));
    let is_odd = is_whole & (floor(0.5 * exponent) != 0.5 * exponent);
    return select(result, with_sign_of(result, base), is_odd);
}

fn sigmoid(x: f32) -> f32 {
    let small = exponential(-abs(x));
    return select(1.0, small, x < 0.0) / (1.0 + small);
}

fn hyperbolic_tangent(x: f32) -> f32 {
    let t = exponential_less_one(-2.0 * abs(x));
    return with_sign_of(t / (t + 2.0), x);
}

fn erf_near_zero(x: f32) -> f32 {
    let t = x * x;
    return 1.1283792 * x * (1.0 + t * (-1.0 / 3.0 + t * (0.1 + t * (-1.0 / 42.0 + t * (1.0 / 216.0 - t / 1320.0)))));
}

// The complement of the error function at |x|, by a Chebyshev fit whose relative error is 1.2e-7 (Press and others, 1992).
fn erf_tail(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.5 * abs(x));
    let high = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
    let fit = -1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * high))));
    return t * exponential(fit - x * x);
}

fn erf(x: f32) -> f32 {
    return select(with_sign_of(1.0 - erf_tail(x), x), erf_near_zero(x), abs(x) < 0.5);
}

fn erfc(x: f32) -> f32 {
    let tail = erf_tail(x);
    return select(select(tail, 2.0 - tail, x < 0.0), 1.0 - erf_near_zero(x), abs(x) < 0.5);
}

fn normal_distribution(x: f32) -> f32 { return 0.5 * erfc(x * -0.70710677); }

// The upper word of a product of 64 bits.
fn multiply_high(a: u32, b: u32) -> u32 {
    let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

// 32 bits of 2 / π, where bit 32 is the first after the point.
fn two_over_pi(first: u32) -> u32 {
    var words = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
    return (words[first / 32u] << (first % 32u)) | (words[first / 32u + 1u] >> 1u >> (31u - first % 32u));
}

// The sine of |x| plus some quarter turns. The angle is reduced in whole numbers, after Payne and Hanek, at any size.
fn sine_after(x: f32, quarter_turns: u32) -> f32 {
    var angle = abs(x);
    var quadrant = quarter_turns;
    if angle > 0.7853982 {
        let mantissa = (magnitude(x) & 0x7fffffu) | 0x800000u;
        let first = min(magnitude(x) >> 23u, 254u) - 120u;
        let middle = two_over_pi(first + 32u);
        let carried = multiply_high(mantissa, two_over_pi(first + 64u));
        let low = mantissa * middle + carried;
        let high = mantissa * two_over_pi(first) + multiply_high(mantissa, middle) + u32(low < carried);
        quadrant += (high + 0x20000000u) >> 30u;
        angle = (f32(bitcast<i32>(high << 2u)) + f32(low) * 0x1p-30f) * (1.5707964 * 0x1p-32f);
    }
    let t = angle * angle;
    let sine = angle + angle * t * (-1.0 / 6.0 + t * (1.0 / 120.0 + t * (-1.0 / 5040.0 + t / 362880.0)));
    let cosine = 1.0 + t * (-0.5 + t * (1.0 / 24.0 + t * (-1.0 / 720.0 + t * (1.0 / 40320.0 - t / 3628800.0))));
    let result = select(sine, cosine, (quadrant & 1u) != 0u);
    return select(not_a_number(), select(result, negated(result), (quadrant & 2u) != 0u), is_finite(x));
}

fn sine(x: f32) -> f32 { return sine_after(x, 2u * (bitcast<u32>(x) >> 31u)); }
fn cosine(x: f32) -> f32 { return sine_after(x, 1u); }

// The nearest float with so many bits less in its mantissa. Ties go to the even one.
fn without_low_bits(x: f32, count: u32) -> f32 {
    let bits = bitcast<u32>(x);
    return unless_nan(x, from_bits((bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count << count));
}

fn as_float16(x: f32) -> f32 {
    let rounded = select(without_low_bits(x, 13u), round(x * 0x1p24f) * 0x1p-24f, abs(x) < 0x1p-14f);
    return select(rounded, with_sign_of(infinity(), x), greater(abs(rounded), 65504.0));
}

fn as_int(x: f32) -> i32 {
    return select(select(i32(x), 0x7fffffff, x >= 0x1p31f), 0, is_nan(x));
}
