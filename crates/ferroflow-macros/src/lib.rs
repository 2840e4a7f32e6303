//! Ferroflow's derive macros. Depend on the `ferroflow` crate, which re-exports them.

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Member, Result, parse_macro_input};

/// Implements `Module` for a struct. Each field is tracked under its name, and so must be a module itself: a variable,
/// a layer, plain data, or a container of them. Mark any other field `#[module(skip)]`.
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: TokenStream) -> TokenStream {
    implement(parse_macro_input!(input)).unwrap_or_else(|error| error.to_compile_error().into())
}

fn implement(DeriveInput { ident, generics, data, .. }: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = data else {
        return Err(Error::new(ident.span(), "Module can be derived only for a struct"));
    };
    let mut visits = Vec::new();
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        if is_skipped(field)? {
            continue;
        }
        let name = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(position) => position.index.to_string(),
        };
        // With the type's span, the compiler points at the field that cannot be tracked.
        let value = quote_spanned!(field.ty.span()=> &module.#member);
        let module = quote_spanned!(field.ty.span()=> module);
        visits.push(quote!({ let #module = self; ::ferroflow::internal::offer(#name, #value, visitor); }));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let implementation = quote! {
        #[automatically_derived]
        impl #parameters ::ferroflow::Module for #ident #arguments #bounds {
            fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn ::ferroflow::Module)) {
                #(#visits)*
            }
        }
    };
    Ok(implementation.into())
}

fn is_skipped(field: &Field) -> Result<bool> {
    let Some(mark) = field.attrs.iter().find(|attribute| attribute.path().is_ident("module")) else { return Ok(false) };
    mark.parse_nested_meta(
        |word| if word.path.is_ident("skip") { Ok(()) } else { Err(word.error("expected `skip`")) },
    )?;
    Ok(true)
}
