//! Appends arrays to an HDF5 file that was built without them.
//!
//! The HDF5 library writes only data that it owns, which would be a second copy of a model. So it is given each array as
//! an empty dataset of the right type and rank. Here that dataset's header then gets the true sizes, and an aligned
//! address behind the library's bytes. The offsets are those of the HDF5 file format specification, version 3.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lookup3::checksum;
use crate::Bytes;
use crate::source::ALIGNMENT;

const ADDRESS_LEN: usize = 8;
const CHECKSUM_LEN: usize = 4;

/// The superblock up to its checksum, and where two addresses stand in it.
const SUPERBLOCK: Range<usize> = 0..44;
const END_OF_FILE_AT: usize = 28;
const ROOT_GROUP_AT: usize = 36;

/// An object header is this mark and version, its flags, the length of its messages, those, and a checksum.
const HEADER_MARK: &[u8] = b"OHDR\x02";
/// The flags of a header or link that give the width of the length after them, as a power of two.
const WIDTH_FLAGS: u8 = 0b11;
/// A message starts with its type, two bytes of length, and flags.
const MESSAGE_PREFIX_LEN: usize = 4;

const DATASPACE: u8 = 1;
/// A dataspace is a version, a rank, flags, a type and the sizes.
const SIZES_AT: usize = 4;

const LINK: u8 = 6;
/// Says that a byte for the name's character set comes before its length.
const CHARSET_FLAG: u8 = 0x10;

const LAYOUT: u8 = 8;
/// A contiguous layout is a version, a class, an address and a length.
const DATA_ADDRESS_AT: usize = 2;

/// The library's file, and the data that is to follow it. A method gives `None` if the file is not as expected.
pub(super) struct Skeleton {
    metadata: Vec<u8>,
    appended: Vec<Bytes>,
    len: u64,
}

/// Where the parts of a group's or dataset's header are.
struct Header {
    checksummed: Range<usize>,
    /// Each message's type and body.
    messages: Vec<(u8, Range<usize>)>,
}

impl Header {
    fn bodies(&self, kind: u8) -> impl Iterator<Item = Range<usize>> {
        self.messages.iter().filter(move |(found, _)| *found == kind).map(|(_, body)| body.clone())
    }
}

impl Skeleton {
    pub(super) fn new(metadata: Vec<u8>) -> Self {
        Self { len: metadata.len() as u64, metadata, appended: Vec::new() }
    }

    /// The address of the root group's header.
    pub(super) fn root(&self) -> Option<usize> {
        self.number(ROOT_GROUP_AT, ADDRESS_LEN)
    }

    /// The address of each member's header in a group, by name.
    pub(super) fn members(&self, group: usize) -> Option<BTreeMap<String, usize>> {
        self.header(group)?.bodies(LINK).map(|link| self.link(link)).collect()
    }

    /// Gives an empty dataset of the same rank this shape and data.
    pub(super) fn append(&mut self, dataset: usize, shape: &[usize], data: Bytes) -> Option<()> {
        static PADDING: [u8; ALIGNMENT] = [0; ALIGNMENT];
        let header = self.header(dataset)?;
        let address = self.len.next_multiple_of(ALIGNMENT as u64);
        let data_len = data.len() as u64;

        let dataspace = header.bodies(DATASPACE).next()?;
        let sizes: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
        self.overwrite(dataspace.start + SIZES_AT..dataspace.end, &sizes)?;
        let layout = header.bodies(LAYOUT).next()?;
        self.overwrite(layout.start + DATA_ADDRESS_AT..layout.end, &[address, data_len])?;
        self.seal(header.checksummed)?;

        self.appended.extend([Bytes::from_static(&PADDING[..(address - self.len) as usize]), data]);
        self.len = address + data_len;
        Some(())
    }

    /// The whole file, in order.
    pub(super) fn into_pieces(mut self) -> Option<Vec<Bytes>> {
        self.overwrite(END_OF_FILE_AT..END_OF_FILE_AT + ADDRESS_LEN, &[self.len])?;
        self.seal(SUPERBLOCK)?;
        Some([self.metadata.into()].into_iter().chain(self.appended).collect())
    }

    fn header(&self, address: usize) -> Option<Header> {
        let flags = *self.metadata.get(address..)?.strip_prefix(HEADER_MARK)?.first()?;
        if flags & !WIDTH_FLAGS != 0 {
            return None;
        }
        let len_at = address + HEADER_MARK.len() + 1;
        let mut position = len_at + (1 << flags);
        let end = position + self.number(len_at, 1 << flags)?;
        let mut messages = Vec::new();
        while position < end {
            let kind = *self.metadata.get(position)?;
            let body_start = position + MESSAGE_PREFIX_LEN;
            let body_len = self.number(position + 1, 2)?;
            position = body_start + body_len;
            messages.push((kind, body_start..position));
        }
        Some(Header { checksummed: address..end, messages })
    }

    /// A link is a version, flags, the name's length, the name and an address.
    fn link(&self, body: Range<usize>) -> Option<(String, usize)> {
        let flags = *self.metadata.get(body.start + 1)?;
        let name_start = body.start + 2 + usize::from(flags & CHARSET_FLAG != 0) + (1 << (flags & WIDTH_FLAGS));
        let address_at = body.end.checked_sub(ADDRESS_LEN)?;
        let name = str::from_utf8(self.metadata.get(name_start..address_at)?).ok()?;
        Some((name.to_owned(), self.number(address_at, ADDRESS_LEN)?))
    }

    fn number(&self, at: usize, width: usize) -> Option<usize> {
        let mut bytes = [0; 8];
        bytes[..width].copy_from_slice(self.metadata.get(at..at + width)?);
        u64::from_le_bytes(bytes).try_into().ok()
    }

    /// Fills `place` with numbers that take up exactly that.
    fn overwrite(&mut self, place: Range<usize>, numbers: &[u64]) -> Option<()> {
        let bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
        self.metadata.get_mut(place).filter(|place| place.len() == bytes.len())?.copy_from_slice(&bytes);
        Some(())
    }

    /// Writes a structure's checksum behind it.
    fn seal(&mut self, structure: Range<usize>) -> Option<()> {
        let checksum = checksum(self.metadata.get(structure.clone())?);
        self.metadata.get_mut(structure.end..structure.end + CHECKSUM_LEN)?.copy_from_slice(&checksum.to_le_bytes());
        Some(())
    }
}
