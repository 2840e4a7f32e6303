//! Recurrent layers and their cells.
//!
//! A cell is a [`Layer`](crate::Layer) with a [`state_size`](crate::Layer::state_size). It takes one step's input
//! followed by the states, and returns that step's output followed by the new states.

mod bidirectional;
mod cells;
mod convolutional;
mod declare;
mod rnn;
mod sweep;

pub use bidirectional::{Bidirectional, MergeMode};
pub use cells::{GRU, GRUCell, LSTM, LSTMCell, SimpleRNN, SimpleRNNCell};
pub use convolutional::{ConvLSTM, ConvLSTM1D, ConvLSTM2D, ConvLSTM3D};
pub use rnn::{RNN, StackedRNNCells};
