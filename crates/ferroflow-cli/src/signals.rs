//! Requests to stop, from the keyboard or the system, which `fit` answers by saving what it has.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// What shells expect of a program that Ctrl-C ended.
const INTERRUPTED_STATUS: c_int = 130;

/// A flag that is set by Ctrl-C, SIGTERM or SIGHUP, which from now on do not end the process.
///
/// A second Ctrl-C does. The others often come twice for one cause: to the process, and to its group.
pub fn stop_requests() -> std::io::Result<Arc<AtomicBool>> {
    let (should_stop, was_interrupted) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
    flag::register_conditional_shutdown(SIGINT, INTERRUPTED_STATUS, was_interrupted.clone())?;
    flag::register(SIGINT, was_interrupted)?;
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
        flag::register(signal, should_stop.clone())?;
    }
    Ok(should_stop)
}

/// SIGHUP, unless `nohup` has it ignored so that the training outlives its terminal.
#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe interface asks how a signal is handled")]
fn hangup() -> Option<c_int> {
    // SAFETY: All zeros are a valid `sigaction`, and without a new action the call only fills in the present one.
    let present = unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut present);
        present
    };
    (present.sa_sigaction != libc::SIG_IGN).then_some(libc::SIGHUP)
}

#[cfg(not(unix))]
fn hangup() -> Option<c_int> {
    None
}
