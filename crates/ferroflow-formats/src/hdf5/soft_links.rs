//! Hides the soft links of old-style groups, at which the HDF5 library would give up listing the group.

use hdf5_pure::{FormatError, Source};

/// A symbol table node is this mark and version, a spare byte, a count of two bytes, and that many entries.
const NODE_MARK: &[u8] = b"SNOD\x01";
const HEADER_LEN: usize = 8;
/// An entry ends in its kind and then 20 bytes more.
const KIND_FROM_END: usize = 24;
const SOFT_LINK: [u8; 4] = 2u32.to_le_bytes();

/// A file whose symbol table nodes list only hard links.
pub(super) struct WithoutSoftLinks<S>(pub S);

impl<S: Source> Source for WithoutSoftLinks<S> {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        self.0.read_at(offset, buffer)
    }

    fn read_metadata_at(&self, offset: u64, len: usize) -> Result<Vec<u8>, FormatError> {
        let bytes = self.0.read_metadata_at(offset, len)?;
        Ok(hard_links_of(&bytes).unwrap_or(bytes))
    }
}

/// The node without its soft links, if these bytes are a whole node.
fn hard_links_of(node: &[u8]) -> Option<Vec<u8>> {
    let (header, entries) = node.split_at_checked(HEADER_LEN).filter(|_| node.starts_with(NODE_MARK))?;
    let count = u16::from_le_bytes([header[6], header[7]]);
    let entry_len = entries.len().checked_div(count.into())?;
    let kind_at = entry_len.checked_sub(KIND_FROM_END)?;
    let kept: Vec<_> = entries.chunks_exact(entry_len).filter(|entry| entry[kind_at..][..4] != SOFT_LINK).collect();
    let mut rewritten = [&header[..6], &(kept.len() as u16).to_le_bytes(), &kept.concat()].concat();
    rewritten.resize(node.len(), 0);
    Some(rewritten)
}
