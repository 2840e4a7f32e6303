//! Tries in the double-array layout of darts-clone.

use crate::error::{Result, error};

/// A trie from byte strings to 31-bit values. A damaged one gives wrong matches, but is never read out of bounds.
#[derive(Clone, Copy)]
pub struct DoubleArray<'a> {
    units: &'a [[u8; 4]],
}

/// A place in a [`DoubleArray`].
#[derive(Clone, Copy)]
pub struct Node(pub(super) u32);

impl Node {
    /// Where every key starts.
    pub const ROOT: Self = Self(0);
}

const IS_VALUE: u32 = 1 << 31;
const HAS_VALUE: u32 = 1 << 8;
const HAS_WIDE_OFFSET: u32 = 1 << 9;

impl<'a> DoubleArray<'a> {
    /// A view of little-endian 32-bit units.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { units: bytes.as_chunks().0 }
    }

    fn unit(self, index: u32) -> Option<u32> {
        self.units.get(index as usize).copied().map(u32::from_le_bytes)
    }

    /// The index that a label is XORed with to find the node's child. The node's value is at that very index.
    fn base(self, node: Node) -> Option<u32> {
        let unit = self.unit(node.0)?;
        let shift = if unit & HAS_WIDE_OFFSET == 0 { 0 } else { 8 };
        Some(node.0 ^ (unit >> 10 << shift))
    }

    fn child(self, node: Node, label: u8) -> Option<Node> {
        let index = self.base(node)? ^ u32::from(label);
        // No key holds a zero byte, and units that are not in use have that label.
        (label != 0 && self.unit(index)? & (IS_VALUE | 0xff) == u32::from(label)).then_some(Node(index))
    }

    fn value(self, node: Node) -> Option<u32> {
        self.unit(node.0).filter(|unit| unit & HAS_VALUE != 0)?;
        Some(self.unit(self.base(node)?)? & !IS_VALUE)
    }

    /// The value of a key.
    pub fn get(self, key: &[u8]) -> Option<u32> {
        self.value(key.iter().try_fold(Node::ROOT, |node, &label| self.child(node, label))?)
    }

    /// The length and value of each key that `text` starts with, shortest first, counting from the node `start`.
    pub fn prefixes(self, start: Node, text: &[u8]) -> impl Iterator<Item = (usize, u32)> {
        /// Real keys are far shorter. A damaged trie may hold a cycle, which would make a pass over a text quadratic.
        const LONGEST_KEY: usize = 8000;
        let path = text.iter().take(LONGEST_KEY).scan(start, move |node, &label| {
            *node = self.child(*node, label)?;
            Some(*node)
        });
        (1..).zip(path).filter_map(move |(len, node)| Some((len, self.value(node)?)))
    }
}

/// SentencePiece's rules of normalisation: what each of some byte strings is replaced with.
#[derive(Clone, Copy)]
pub struct Replacements<'a> {
    /// Its values are offsets into `pool`.
    pub(super) keys: DoubleArray<'a>,
    /// Strings that each end with a zero byte.
    pub(super) pool: &'a [u8],
}

impl<'a> Replacements<'a> {
    /// A view of a `precompiled_charsmap`, which is the size of the trie, the trie and the pool. It may be empty.
    pub fn of_charsmap(charsmap: &'a [u8]) -> Result<Self> {
        let parts = match charsmap.split_first_chunk() {
            Some((size, rest)) => rest.split_at_checked(u32::from_le_bytes(*size) as usize),
            None => charsmap.is_empty().then_some((charsmap, charsmap)),
        };
        let (trie, pool) = parts.ok_or_else(|| error!(Corrupt, "the rules of normalisation are cut short"))?;
        Ok(Self { keys: DoubleArray::new(trie), pool })
    }

    /// The longest rule for the start of `text`: how many bytes it replaces, and with what.
    pub fn longest(self, text: &[u8]) -> Result<Option<(usize, &'a [u8])>> {
        /// Unicode expands no character to more than 33 bytes. The bound keeps a small model from making a huge text.
        const LONGEST_REPLACEMENT: usize = 1024;
        let Some((len, offset)) = self.keys.prefixes(Node::ROOT, text).last() else { return Ok(None) };
        let rest = self.pool.get(offset as usize..).unwrap_or_default();
        let end = rest.iter().take(LONGEST_REPLACEMENT).position(|&byte| byte == 0);
        let end = end.ok_or_else(|| error!(Corrupt, "a rule of normalisation has no end"))?;
        Ok(Some((len, &rest[..end])))
    }
}
