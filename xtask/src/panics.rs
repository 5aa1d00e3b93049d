//! A panic in wasm prints nothing and ends in a trap, so what would word it is dead weight.

use walrus::{ConstExpr, DataKind, FunctionKind, Module, ir::Value};

const PANICS: [&str; 7] = [
    "core::panicking::",
    "alloc::alloc::handle_alloc_error",
    "core::option::unwrap_failed",
    "core::option::expect_failed",
    "core::result::unwrap_failed",
    "core::str::slice_error_fail",
    "core::slice::index::slice_index_fail",
];

/// Makes each panic trap at once, so that wasm-opt drops the code behind it, and blanks their places in the source.
pub fn strip(module: &mut Module) {
    for function in module.funcs.iter_mut() {
        let name = without_crate_hashes(function.name.as_deref().unwrap_or_default());
        if let FunctionKind::Local(body) = &mut function.kind
            && PANICS.iter().any(|start| name.starts_with(start))
        {
            let mut body = body.builder_mut().func_body();
            body.instrs_mut().clear();
            body.unreachable();
        }
    }
    for id in module.data.iter().map(walrus::Data::id).collect::<Vec<_>>() {
        let data = module.data.get_mut(id);
        if let DataKind::Active { offset: ConstExpr::Value(Value::I32(start)), .. } = data.kind {
            blank_locations(&mut data.value, start as usize);
        }
    }
}

/// `core[2c5a]::panicking` becomes `core::panicking`.
fn without_crate_hashes(name: &str) -> String {
    name.split(['[', ']']).step_by(2).collect()
}

/// A location is four words: the address and length of a file's name, a line and a column. The
/// names would also publish the paths of the machine that built the module.
fn blank_locations(data: &mut [u8], start: usize) {
    let mut blanks = Vec::new();
    for (index, words) in data.as_chunks::<4>().0.windows(4).enumerate() {
        let [address, length] = [words[0], words[1]].map(|word| u32::from_le_bytes(word) as usize);
        let Some(name) = address.checked_sub(start).map(|at| at..at + length + 1) else { continue };
        let is_file = |text: &[u8]| text.ends_with(b".rs\0") && text.iter().filter(|byte| **byte == 0).count() == 1;
        if data.get(name.clone()).is_some_and(is_file) {
            blanks.extend([name, 4 * index..4 * index + 16]);
        }
    }
    blanks.into_iter().for_each(|blank| data[blank].fill(0));
}
