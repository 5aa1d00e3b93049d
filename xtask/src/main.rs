//! What the SDK's build needs from Rust.
//!
//!     xtask types            print the TypeScript declarations of the wire types and of the client's
//!     xtask bind WASM DIR    write the JavaScript bindings of the client's wasm module

mod panics;

use std::{
    any::TypeId,
    collections::{BTreeMap, HashSet},
};

use artifactr_client::{Effect, Input, Item, Options, OutboxWrite};
use artifactr_core::{
    ProposalPreview, Revision, Snapshot,
    frame::{ClientFrame, MAX_PRESENCE_BYTES, ServerFrame},
};
use ts_rs::{Config, TS, TypeVisitor};

fn main() -> anyhow::Result<()> {
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [task] if task == "types" => print!("{}", declarations()),
        [task, wasm, dir] if task == "bind" => {
            let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
            let mut output = bindgen
                .input_path(wasm)
                .web(true)?
                .typescript(true)
                .omit_default_module_path(true)
                .out_name("client")
                .generate_output()?;
            panics::strip(output.wasm_mut());
            output.emit(dir)?;
        }
        _ => anyhow::bail!("usage: xtask types | xtask bind WASM DIR"),
    }
    Ok(())
}

fn declarations() -> String {
    let mut all =
        Declarations { config: Config::new().with_large_int("number"), seen: HashSet::new(), by_name: BTreeMap::new() };
    all.visit::<(ClientFrame, ServerFrame, Snapshot, Revision, ProposalPreview)>();
    all.visit::<(Options, Input, Effect, Item, OutboxWrite)>();
    all.by_name
        .into_values()
        .chain([format!("export const MAX_PRESENCE_BYTES = {MAX_PRESENCE_BYTES};\n")])
        .fold("// Generated from the Rust types by `make generate`. Do not edit.\n".into(), |file, one| {
            file + "\n" + &one
        })
}

struct Declarations {
    config: Config,
    seen: HashSet<TypeId>,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        if !self.seen.insert(TypeId::of::<T>()) {
            return;
        }
        if T::output_path().is_some() {
            let declaration = format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(&self.config));
            self.by_name.insert(T::ident(&self.config), declaration);
        }
        T::visit_dependencies(self);
        T::visit_generics(self);
    }
}
