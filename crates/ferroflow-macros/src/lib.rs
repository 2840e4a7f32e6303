//! Ferroflow's derive macros. Depend on the `ferroflow` crate, which re-exports them.

use proc_macro::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Member, parse_macro_input};

/// Implements `Module` for a struct. Each field that is a module itself, such as a variable, a layer or a `Vec` or
/// `Option` of them, is tracked under the field's name. Other fields are left alone.
#[proc_macro_derive(Module)]
pub fn derive_module(input: TokenStream) -> TokenStream {
    let DeriveInput { ident, generics, data, .. } = parse_macro_input!(input);
    let Data::Struct(data) = data else {
        return Error::new(ident.span(), "Module can be derived only for a struct").to_compile_error().into();
    };
    let visits = data.fields.members().map(|member| {
        let name = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(position) => position.index.to_string(),
        };
        quote! { (&::ferroflow::internal::Field(&self.#member)).offer(#name, visitor); }
    });
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #parameters ::ferroflow::Module for #ident #arguments #bounds {
            fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn ::ferroflow::Module)) {
                use ::ferroflow::internal::{TrackedField as _, UntrackedField as _};
                #(#visits)*
            }
        }
    }
    .into()
}
