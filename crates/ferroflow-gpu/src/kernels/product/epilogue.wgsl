fn finish(i: u32, column: u32, product: Value) {
    var sum = product;
    if HAS_BIAS {
        sum += bias[column / LANES];
    }
    if HAS_RESIDUAL {
        sum += residual[i / LANES];
    }
    output[i / LANES] = mapped(i, sum);
}
