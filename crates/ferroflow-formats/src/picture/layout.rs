//! What the decoders do not tell about a file, read from its own headers.

/// The length of a JPEG file's image, which other data may follow, or `None` if it has no end.
pub(super) fn jpeg_len(bytes: &[u8]) -> Option<usize> {
    const END_OF_IMAGE: u8 = 0xd9;
    let mut position = 0;
    loop {
        position += bytes.get(position..)?.iter().position(|&byte| byte == 0xff)? + 1;
        match *bytes.get(position)? {
            END_OF_IMAGE => return Some(position + 1),
            // A data byte of a scan, padding, and the markers that have no segment.
            0x00 | 0x01 | 0xd0..=0xd8 | 0xff => {}
            // A segment may hold anything, even a whole thumbnail, so it is passed over by its length.
            _ => position += 1 + usize::from(u16::from_be_bytes(field(bytes, position + 1)?)),
        }
    }
}

/// The number of channels of a PNG file that is plain grey or colour. One transparent colour does not add a channel.
pub(super) fn png_channels(bytes: &[u8]) -> Option<usize> {
    const COLOR_TYPE_AT: usize = 25;
    match bytes.get(COLOR_TYPE_AT)? {
        0 => Some(1),
        2 => Some(3),
        _ => None,
    }
}

/// The power of linear light that a PNG file's values are, if it says. An `sRGB` chunk overrules a `gAMA` one.
pub(super) fn png_gamma(bytes: &[u8]) -> Option<f64> {
    const SIGNATURE_LEN: usize = 8;
    const SRGB_GAMMA: f64 = 0.45455;
    let (mut position, mut gamma) = (SIGNATURE_LEN, None);
    loop {
        match &field(bytes, position + 4)? {
            b"IDAT" => return gamma,
            b"sRGB" => return Some(SRGB_GAMMA),
            b"gAMA" => gamma = Some(f64::from(u32::from_be_bytes(field(bytes, position + 8)?)) / 100_000.0),
            _ => {}
        }
        // A chunk is its length, name, data and checksum.
        let data_len = u32::from_be_bytes(field(bytes, position)?) as usize;
        position = (position + 12).checked_add(data_len).filter(|&next| next < bytes.len())?;
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// The fields of a BMP file's header, in any version but the first.
struct BmpHeader {
    palette_at: usize,
    pixels_at: usize,
    is_top_down: bool,
    bits_per_pixel: u16,
    is_plain: bool,
}

impl BmpHeader {
    fn of(bytes: &[u8]) -> Option<Self> {
        let number = |at| field(bytes, at).map(u32::from_le_bytes);
        let info_len = number(14).filter(|&len| len >= 40)?;
        Some(Self {
            palette_at: (info_len as usize).checked_add(14)?,
            pixels_at: number(10)? as usize,
            is_top_down: number(22)?.cast_signed() < 0,
            bits_per_pixel: u16::from_le_bytes(field(bytes, 28)?),
            is_plain: number(30)? == 0,
        })
    }
}

/// Whether a BMP file has a byte to a pixel, and a palette of greys.
pub(super) fn is_grey_bmp(bytes: &[u8]) -> bool {
    let header = BmpHeader::of(bytes).filter(|header| header.bits_per_pixel == 8);
    let palette = header.and_then(|header| bytes.get(header.palette_at..header.pixels_at));
    let is_grey = |color: &[u8]| color[0] == color[1] && color[1] == color[2];
    palette.is_some_and(|palette| palette.chunks_exact(4).take(256).all(is_grey))
}

/// The fourth byte of each pixel of a plain 32-bit BMP file, from the top row on. TensorFlow takes it for the opacity.
pub(super) fn bmp_opacities(bytes: &[u8], height: usize, width: usize) -> Option<impl Iterator<Item = u8>> {
    let header = BmpHeader::of(bytes).filter(|header| header.bits_per_pixel == 32 && header.is_plain)?;
    let row_len = width.checked_mul(4)?;
    let pixels = bytes.get(header.pixels_at..)?.get(..row_len.checked_mul(height)?)?;
    let stored_rows = (0..height).map(move |row| if header.is_top_down { row } else { height - 1 - row });
    Some(stored_rows.flat_map(move |row| pixels[row * row_len..][..row_len].chunks_exact(4).map(|pixel| pixel[3])))
}
