//! Declaring an object's options once, for its builder methods, its config and its loader.

/// Declares a struct that is its own builder, with its config in both directions.
///
/// - `new(…)` lists the required arguments, and `options` the others, both in the notation of `options!`. Their names
///   are Keras's, and the keys of the config.
/// - `state` lists fields that start as their `Default`, such as weights, in Keras's order.
/// - `harmless` lists config entries that can be dropped; see [`Config::refuse_unknown`](super::Config).
///
/// The struct's trait implementation then says [`configured!`].
macro_rules! configurable {
    ($(
        $(#[$doc:meta])*
        $name:ident $(<const $n:ident>)? {
            $(class = $class:expr;)?
            new($($argument:ident: $argument_type:ty $(as $argument_how:ident)?),*)
            $(options { $($(#[$option_doc:meta])* $option:ident: $type:ty $(as $how:ident)? = $default:expr,)* })?
            $(state { $($field:ident: $field_type:ty,)* })?
            $(harmless [$($harmless:literal),*])?
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, ::ferroflow::Module)]
        #[must_use]
        #[non_exhaustive]
        pub struct $name $(<const $n: usize>)? {
            $(pub(crate) $argument: $argument_type,)*
            $($(pub(crate) $option: ::ferroflow::stored!($type $(as $how)?),)*)?
            $($(pub(crate) $field: $field_type,)*)?
        }

        // One pattern serves structs with and without arguments, so it cannot implement `Default` for some.
        #[allow(clippy::new_without_default)]
        impl $(<const $n: usize>)? $name $(<$n>)? {
            /// Makes one with Keras's defaults for all other options.
            pub fn new($($argument: $crate::config::parameter!($argument_type $(as $argument_how)?)),*) -> Self {
                Self {
                    $($argument: $argument.into(),)*
                    $($($option: $default,)*)?
                    $($($field: Default::default(),)*)?
                }
            }

            $($(::ferroflow::setter!($(#[$option_doc])* $option: $type $(as $how)?);)*)?

            pub(crate) fn declared_class() -> String {
                [$($class,)? stringify!($name).to_owned()][0].clone()
            }

            pub(crate) fn declared_config(&self) -> ::ferroflow::Result<$crate::Config> {
                let entries: Vec<(&str, ::ferroflow::Result<serde_json::Value>)> = vec![
                    $((stringify!($argument), $crate::ConfigValue::to_json(&self.$argument)),)*
                    $($((stringify!($option), $crate::ConfigValue::to_json(&self.$option)),)*)?
                ];
                $crate::Config::from_entries(entries)
            }

            pub(crate) fn check_declared(&self) -> ::ferroflow::Result<()> {
                $($crate::config::check_option(stringify!($argument), &self.$argument)?;)*
                $($($crate::config::check_option(stringify!($option), &self.$option)?;)*)?
                Ok(())
            }
        }

        impl $(<const $n: usize>)? $crate::FromConfig for $name $(<$n>)? {
            fn from_config(config: &$crate::Config) -> ::ferroflow::Result<Self> {
                let known = [$(stringify!($argument),)* $($(stringify!($option),)*)?];
                config.refuse_unknown(&known, &[$($($harmless),*)?])?;
                Ok(Self {
                    $($argument: config.get(stringify!($argument))?,)*
                    $($($option: config.get_or(stringify!($option), || $default)?,)*)?
                    $($($field: Default::default(),)*)?
                })
            }
        }
    )*};
}

macro_rules! parameter {
    ($type:ty) => { $type };
    ($type:ty as into) => { impl Into<$type> };
}

/// The methods of [`described!`] for a struct that [`configurable!`] declared.
macro_rules! configured {
    () => {
        fn class_name(&self) -> String {
            Self::declared_class()
        }

        fn config(&self) -> ::ferroflow::Result<$crate::Config> {
            self.declared_config()
        }

        fn check_options(&self) -> ::ferroflow::Result<()> {
            self.check_declared()
        }
    };
}

/// The methods by which a trait's implementations are saved, with defaults that suit one without options.
macro_rules! described {
    () => {
        /// The name under which files store it; by default the type's.
        fn class_name(&self) -> String {
            $crate::config::short_type_name::<Self>()
        }

        /// What [`FromConfig`](crate::FromConfig) needs to make it again; by default nothing.
        ///
        /// # Errors
        /// If it cannot be saved.
        fn config(&self) -> ::ferroflow::Result<$crate::Config> {
            Ok($crate::Config::new())
        }

        #[doc(hidden)]
        fn check_options(&self) -> ::ferroflow::Result<()> {
            Ok(())
        }
    };
}

/// Makes a trait a [`Family`](super::Family) with these built-in classes. With `chosen`, they convert into a `Choice`.
macro_rules! family {
    (chosen $trait:ident $($rest:tt)*) => {
        impl<T: $trait> From<T> for $crate::Choice<dyn $trait> {
            fn from(object: T) -> Self {
                Self::of(Box::new(object))
            }
        }

        $crate::config::family!($trait $($rest)*);
    };
    ($trait:ident $kind:literal in $module:literal: $($class:ident),*; $($alias:literal = $target:ident),* $(,)?) => {
        impl $crate::config::Family for dyn $trait {
            const KIND: &str = $kind;
            const MODULE: &str = $module;
            const BUILT_IN: &[(&str, fn(&$crate::Config) -> ::ferroflow::Result<Box<Self>>)] =
                &[$((stringify!($class), |config| Ok(Box::new(<$class as $crate::FromConfig>::from_config(config)?)))),*];
            const ALIASES: &[(&str, &str)] = &[$(($alias, stringify!($target))),*];

            fn class_and_config(&self) -> (String, ::ferroflow::Result<$crate::Config>) {
                (self.class_name(), self.config())
            }

            fn check_options(&self) -> ::ferroflow::Result<()> {
                $trait::check_options(self)
            }
        }
    };
}

/// Declares an enum that also converts from Keras's strings. The first spelling of a variant is the one it saves as.
macro_rules! named_enum {
    ($(
        $(#[$doc:meta])*
        $name:ident $noun:literal { $($(#[$variant_doc:meta])* $variant:ident = $text:literal $(| $other:literal)*,)* }
    )*) => {$(
        $(#[$doc])*
        ///
        /// It converts from Keras's string for it. An unknown one is reported when it is used.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
            #[doc(hidden)]
            Unknown(String),
        }

        ::ferroflow::plain_data!($name);

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text.to_ascii_lowercase().as_str() {
                    $($text $(| $other)* => Self::$variant,)*
                    _ => Self::Unknown(text.to_owned()),
                }
            }
        }

        impl $name {
            pub(crate) fn text(&self) -> ::ferroflow::Result<&'static str> {
                match self {
                    $(Self::$variant => Ok($text),)*
                    Self::Unknown(text) => {
                        ::ferroflow::bail!("unknown {} {text:?}; it must be one of {}", $noun, [$($text),*].join(", "))
                    }
                }
            }
        }

        impl $crate::ConfigValue for $name {
            fn to_json(&self) -> ::ferroflow::Result<serde_json::Value> {
                self.text().map(Into::into)
            }

            fn from_json(value: &serde_json::Value) -> ::ferroflow::Result<Self> {
                // Where Python's `None` is one of the choices, it is spelled "none" here.
                let text = <Option<String> as $crate::ConfigValue>::from_json(value)?;
                let chosen = Self::from(text.as_deref().unwrap_or("None"));
                chosen.text()?;
                Ok(chosen)
            }

            fn check(&self) -> ::ferroflow::Result<()> {
                self.text().map(drop)
            }
        }
    )*};
}

pub(crate) use {configurable, configured, described, family, named_enum, parameter};
