//! The glue between libFuzzer and the targets, whose bodies the mutation tests share.

#[path = "../crates/ferroflow/tests/strangers/targets.rs"]
pub mod targets;

/// Makes a fuzzer of the function of this name in [`targets`], or of the one at this path.
#[macro_export]
macro_rules! fuzz {
    ($target:ident) => {
        $crate::fuzz!($crate::targets::$target);
    };
    ($target:path) => {
        libfuzzer_sys::fuzz_target!(init: $crate::targets::limit(), |bytes: &[u8]| {
            // An error is a right answer to most input.
            $target(bytes).ok();
        });
    };
}
