//! What training prints as it goes.

pub(crate) use ferroflow_fetch::progress::{Progress, print};

pub(crate) fn announce(verbose: u8, epoch: usize, epochs: usize) {
    if verbose > 0 && epochs > 1 {
        print(format_args!("Epoch {}/{epochs}\n", epoch + 1));
    }
}
