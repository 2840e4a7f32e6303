// Pixels are numbered through the whole batch, and taps through the window, both row by row. Places are (row, column).
// A place before the first wraps around to a very large one.

const TAP_COUNT = TAPS.x * TAPS.y;

fn place_of(number: u32, sizes: vec2u) -> vec2u {
    return vec2(number / sizes.y % sizes.x, number % sizes.y);
}

fn image_of(pixel: u32, sizes: vec2u) -> u32 {
    return pixel / (sizes.x * sizes.y);
}

fn pixel_at(image: u32, place: vec2u, sizes: vec2u) -> u32 {
    return select(NOWHERE, (image * sizes.x + place.x) * sizes.y + place.y, all(place < sizes));
}

// The input pixel that a tap of an output pixel reads, unless it is padding.
fn source_of(output: u32, tap: u32) -> u32 {
    let place = place_of(output, OUTPUT) * STRIDE + place_of(tap, TAPS) * DILATION - PADDING;
    return pixel_at(image_of(output, OUTPUT), place, INPUT);
}

// The output pixel that reads an input with a tap, if there is one.
fn reader_of(image: u32, input: vec2u, tap: vec2u) -> u32 {
    let start = input + PADDING - tap * DILATION;
    let is_read = all(start % STRIDE == vec2(0u)) & all(tap < TAPS) & all(start < OUTPUT * STRIDE);
    return select(NOWHERE, pixel_at(image, start / STRIDE, OUTPUT), is_read);
}

// Without dilation, only every `STRIDE`th tap can read a given input, so inputs fall into as many phases.
const PHASES = vec2(select(1u, STRIDE.x, DILATION.x == 1u), select(1u, STRIDE.y, DILATION.y == 1u));
const PHASE_TAPS = (TAPS + PHASES - 1u) / PHASES;

// One of the `PHASE_TAPS` taps that may read an input. It may lie past the window.
fn tap_for(input: vec2u, number: u32) -> vec2u {
    return (input + PADDING) % PHASES + place_of(number, PHASE_TAPS) * PHASES;
}
