//! Python's keyword arguments, as values.

/// Declares an options type with private fields, defaults, and a builder method for each field. `()` converts into the
/// defaults, and each type after `from` into the defaults with that one field set.
///
/// A method takes the field's type, unless `as` says otherwise: `into` takes what converts into it, and for an `Option`
/// `some` takes the content and `some_into` what converts into that.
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
            $(pub(crate) $field: $type,)*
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
        $crate::setter!(@ $(#[$doc])* $field: <$type as IntoIterator>::Item, Some($field));
    };
    ($(#[$doc:meta])* $field:ident: $type:ty as some_into) => {
        $crate::setter!(@ $(#[$doc])* $field: impl Into<<$type as IntoIterator>::Item>, Some($field.into()));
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
pub type TensorOption = Option<crate::Result<crate::tensor::Operand>>;
