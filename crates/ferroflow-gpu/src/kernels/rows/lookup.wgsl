struct Sums { plain: Value, squares: Value, has_rows: bool }

// The first piece whose position is not below this one.
fn first_piece(position: u32) -> u32 {
    var first = 0u;
    var end = p.pieces;
    while first < end {
        let middle = (first + end) / 2u;
        if table[middle] < position {
            first = middle + 1u;
        } else {
            end = middle;
        }
    }
    return first;
}

fn sums_at(i: u32) -> Sums {
    let position = i / WIDTH;
    let first = first_piece(position);
    var sums = Sums();
    if first < p.pieces && table[first] == position {
        sums = Sums(plain_sums[first * WIDTH + i % WIDTH], Value(), true);
        if HAS_SQUARES {
            sums.squares = square_sums[first * WIDTH + i % WIDTH];
        }
        let end = first_piece(position + 1u);
        for (var piece = first + 1u; piece < end; piece++) {
            sums.plain += plain_sums[piece * WIDTH + i % WIDTH];
            if HAS_SQUARES {
                sums.squares += square_sums[piece * WIDTH + i % WIDTH];
            }
        }
    }
    return sums;
}
