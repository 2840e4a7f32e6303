//! Python's pickles, protocols 2 to 5, read as plain data. A call in one is only noted, never made.

use std::collections::HashMap;

use crate::Result;
use crate::error::{ensure, error};

/// Containers are kept apart, in [`Pickle`], since a pickle may share them and fill them later.
#[derive(Clone, Copy)]
pub(crate) enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Node(usize),
}

pub(crate) enum Node<'a> {
    /// Bytes, or text as UTF-8.
    Bytes(&'a [u8]),
    /// A list or a tuple.
    List(Vec<Value>),
    /// A class or function: its module and its name.
    Global(&'a [u8], &'a [u8]),
    Call {
        function: Value,
        arguments: Value,
        state: Value,
    },
}

pub(crate) struct Pickle<'a> {
    nodes: Vec<Node<'a>>,
    input: &'a [u8],
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: HashMap<usize, Value>,
}

pub(crate) fn malformed() -> crate::Error {
    error!(Corrupt, "the pickle of its objects is malformed")
}

impl<'a> Pickle<'a> {
    /// The containers, and the value that the pickle stands for.
    pub(crate) fn parse(input: &'a [u8]) -> Result<(Self, Value)> {
        Self::parse_refusing(input, b"}")
    }

    pub(crate) fn parse_with_dictionaries(input: &'a [u8]) -> Result<(Self, Value)> {
        Self::parse_refusing(input, b"")
    }

    fn parse_refusing(input: &'a [u8], refused: &[u8]) -> Result<(Self, Value)> {
        let mut pickle = Self { nodes: Vec::new(), input, stack: Vec::new(), marks: Vec::new(), memo: HashMap::new() };
        loop {
            match pickle.take(1)?[0] {
                b'.' => return pickle.pop().map(|root| (pickle, root)),
                opcode if refused.contains(&opcode) => return Err(unsupported(opcode)),
                opcode => pickle.step(opcode)?,
            }
        }
    }

    pub(crate) fn node(&self, value: Value) -> Option<&Node<'a>> {
        if let Value::Node(index) = value { self.nodes.get(index) } else { None }
    }

    pub(crate) fn list(&self, value: Value) -> Result<&[Value]> {
        if let Some(Node::List(items)) = self.node(value) { Ok(items) } else { Err(malformed()) }
    }

    pub(crate) fn bytes(&self, value: Value) -> Result<&'a [u8]> {
        if let Some(Node::Bytes(bytes)) = self.node(value) { Ok(bytes) } else { Err(malformed()) }
    }

    fn step(&mut self, opcode: u8) -> Result<()> {
        let value = match opcode {
            b'N' => Value::None,
            0x88 | 0x89 => Value::Bool(opcode == 0x88),
            b'K' => Value::Int(self.unsigned(1)? as i64),
            b'M' => Value::Int(self.unsigned(2)? as i64),
            b'J' => self.signed(4)?,
            0x8a => self.unsigned(1).and_then(|len| self.signed(len))?,
            b'G' => Value::Float(f64::from_be_bytes(self.take(8)?.try_into().map_err(|_| malformed())?)),
            b'h' | b'j' => {
                let key = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                *self.memo.get(&key).ok_or_else(malformed)?
            }
            b'(' | b'q' | b'r' | b'a' | b'e' | b's' | b'u' | b'b' | 0x80 | 0x94 | 0x95 => return self.update(opcode),
            _ => {
                let node = self.new_node(opcode)?;
                self.nodes.push(node);
                Value::Node(self.nodes.len() - 1)
            }
        };
        self.stack.push(value);
        Ok(())
    }

    fn new_node(&mut self, opcode: u8) -> Result<Node<'a>> {
        Ok(match opcode {
            b'C' | b'U' | 0x8c => self.counted(1)?,
            b'B' | b'T' | b'X' => self.counted(4)?,
            0x8d | 0x8e => self.counted(8)?,
            // A dictionary is kept as its keys and values in turn.
            b']' | b')' | b'}' => Node::List(Vec::new()),
            b't' => Node::List(self.since_mark()?),
            0x85..=0x87 => Node::List(self.last(usize::from(opcode - 0x84))?),
            b'c' => Node::Global(self.line()?, self.line()?),
            0x93 => self.last(2).and_then(|pair| Ok(Node::Global(self.bytes(pair[0])?, self.bytes(pair[1])?)))?,
            b'R' => {
                self.last(2).map(|pair| Node::Call { function: pair[0], arguments: pair[1], state: Value::None })?
            }
            _ => return Err(unsupported(opcode)),
        })
    }

    /// The opcodes that make no value.
    fn update(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            0x80 | 0x95 => drop(self.take(if opcode == 0x80 { 1 } else { 8 })?),
            b'(' => self.marks.push(self.stack.len()),
            b'q' | b'r' | 0x94 => {
                let key =
                    if opcode == 0x94 { self.memo.len() } else { self.unsigned(if opcode == b'q' { 1 } else { 4 })? };
                self.memo.insert(key, *self.stack.last().ok_or_else(malformed)?);
            }
            _ => {
                let given = match opcode {
                    b'e' | b'u' => self.since_mark()?,
                    b's' => self.last(2)?,
                    _ => self.last(1)?,
                };
                let Some(&Value::Node(index)) = self.stack.last() else { return Err(malformed()) };
                match (&mut self.nodes[index], opcode) {
                    (Node::List(items), b'a' | b'e' | b's' | b'u') => items.extend(given),
                    (Node::Call { state, .. }, b'b') => *state = given[0],
                    _ => return Err(malformed()),
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.input.split_off(..len).ok_or_else(|| error!(Corrupt, "the pickle of its objects is truncated"))
    }

    fn unsigned(&mut self, len: usize) -> Result<usize> {
        Ok(self.take(len)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn signed(&mut self, len: usize) -> Result<Value> {
        ensure!(len <= 8, Unsupported, "its pickle holds an integer beyond int64");
        let bytes = self.take(len)?;
        let sign = -i64::from(bytes.last().is_some_and(|&byte| byte >= 0x80));
        Ok(Value::Int(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte))))
    }

    fn counted(&mut self, width: usize) -> Result<Node<'a>> {
        self.unsigned(width).and_then(|len| self.take(len)).map(Node::Bytes)
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let len = self.input.iter().position(|&byte| byte == b'\n').ok_or_else(malformed)?;
        self.take(len + 1).map(|line| &line[..len])
    }

    fn pop(&mut self) -> Result<Value> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn last(&mut self, count: usize) -> Result<Vec<Value>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(malformed)?))
    }

    fn since_mark(&mut self) -> Result<Vec<Value>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.last(count.ok_or_else(malformed)?)
    }
}

fn unsupported(opcode: u8) -> crate::Error {
    error!(Unsupported, "its pickle holds more than numbers, strings, lists and arrays (opcode {opcode:#x})")
}
