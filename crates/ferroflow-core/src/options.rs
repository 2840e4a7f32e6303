//! Python's keyword arguments, as values.

/// Declares an options type with private fields, defaults, and a builder method for each field. `()` converts into the
/// defaults, and each type after `from` into the defaults with that one field set.
///
/// A method takes the declared type, or with `as into` what converts into it. `as some` and `as some_into` do the same for a
/// field that is an `Option` of that type.
#[doc(hidden)]
#[macro_export]
macro_rules! options {
    (
        $(#[$doc:meta])*
        $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty $(as $how:ident)? = $default:expr,)* }
        $(from $($source:ty),+ => $target:ident)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name {
            $(pub(crate) $field: $crate::stored!($type $(as $how)?),)*
        }

        impl $name {
            /// The defaults, which `()` also stands for.
            pub fn new() -> Self {
                Self { $($field: $default,)* }
            }

            $($crate::setter!($(#[$field_doc])* $field: $type $(as $how)?);)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }

        impl From<()> for $name {
            fn from((): ()) -> Self {
                Self::new()
            }
        }

        $($(impl From<$source> for $name {
            fn from(value: $source) -> Self {
                Self::new().$target(value)
            }
        })+)*
    };
}

/// The type of a field, in the notation of [`options!`].
#[doc(hidden)]
#[macro_export]
macro_rules! stored {
    ($type:ty as some) => { Option<$type> };
    ($type:ty as some_into) => { Option<$type> };
    ($type:ty $(as $how:ident)?) => { $type };
}

/// A builder method for one field, in the notation of [`options!`].
#[doc(hidden)]
#[macro_export]
macro_rules! setter {
    ($(#[$doc:meta])* $field:ident: $type:ty) => {
        $crate::setter!(@ $(#[$doc])* $field: $type, $field);
    };
    ($(#[$doc:meta])* $field:ident: $type:ty as into) => {
        $crate::setter!(@ $(#[$doc])* $field: impl Into<$type>, $field.into());
    };
    ($(#[$doc:meta])* $field:ident: $type:ty as some) => {
        $crate::setter!(@ $(#[$doc])* $field: $type, Some($field));
    };
    ($(#[$doc:meta])* $field:ident: $type:ty as some_into) => {
        $crate::setter!(@ $(#[$doc])* $field: impl Into<$type>, Some($field.into()));
    };
    ($(#[$doc:meta])* $field:ident: $type:ty as tensor) => {
        $crate::setter!(@ $(#[$doc])* $field: impl $crate::IntoTensor, Some($crate::IntoTensor::into_operand($field)));
    };
    (@ $(#[$doc:meta])* $field:ident: $parameter:ty, $value:expr) => {
        $(#[$doc])*
        pub fn $field(mut self, $field: $parameter) -> Self {
            self.$field = $value;
            self
        }
    };
}

/// The type of an option that holds a tensor or a bare number, declared `as tensor`.
pub type TensorOption = Option<crate::Result<crate::value::tensor::Operand>>;
