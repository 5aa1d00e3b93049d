//! A panic in wasm prints nothing and ends in a trap, so what would word it is dead weight.

use std::collections::{BTreeSet, HashSet};

use walrus::{
    ConstExpr, DataKind, FunctionId, FunctionKind, Module,
    ir::{Instr, InstrSeq, Value, Visitor, dfs_in_order},
};

const PANICS: [&str; 7] = [
    "core::panicking::",
    "alloc::alloc::handle_alloc_error",
    "core::option::unwrap_failed",
    "core::option::expect_failed",
    "core::result::unwrap_failed",
    "core::str::slice_error_fail",
    "core::slice::index::slice_index_fail",
];

/// The client words nothing with `Debug`; only panics do.
const DEBUG: &str = " as core::fmt::Debug>::fmt";

/// Makes each panic trap at once, so that wasm-opt drops the code behind it, and blanks the data that only panics use.
/// The linker must have given each constant a segment of its own.
pub fn strip(module: &mut Module) {
    let mentioned = addresses(module, &HashSet::new());
    let panics = trap_at_once(module);
    walrus::passes::gc::run(module);
    let mut needed = addresses(module, &panics);

    let (mut memory, mut segments) = (Vec::new(), Vec::new());
    for data in module.data.iter() {
        let DataKind::Active { offset: ConstExpr::Value(Value::I32(start)), .. } = data.kind else { continue };
        let place = start as usize..start as usize + data.value.len();
        memory.resize(memory.len().max(place.end), 0);
        memory[place.clone()].copy_from_slice(&data.value);
        segments.push((data.id(), place));
    }
    blank_locations(&mut memory);
    needed.extend(memory.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word) as usize));
    for (id, place) in &segments {
        module.data.get_mut(*id).value.clear();
        // Code may reach a table from an address outside it, so one that nothing mentions is kept too.
        if mentioned.contains(&place.start) && needed.range(place.clone()).next().is_none() {
            memory[place.clone()].fill(0);
        }
    }
    let (first, place) = segments.into_iter().min_by_key(|(_, place)| place.start).expect("the module has data");
    module.data.get_mut(first).value = memory.split_off(place.start);
}

fn trap_at_once(module: &mut Module) -> HashSet<FunctionId> {
    let mut panics = HashSet::new();
    for function in module.funcs.iter_mut() {
        let (id, name) = (function.id(), without_crate_hashes(function.name.as_deref().unwrap_or_default()));
        if let FunctionKind::Local(body) = &mut function.kind
            && (PANICS.iter().any(|start| name.starts_with(start)) || name.contains(DEBUG))
        {
            let mut body = body.builder_mut().func_body();
            body.instrs_mut().clear();
            body.unreachable();
            panics.insert(id);
        }
    }
    panics
}

/// `core[2c5a]::panicking` becomes `core::panicking`.
fn without_crate_hashes(name: &str) -> String {
    name.split(['[', ']']).step_by(2).collect()
}

/// Every number in the code that may be an address, except those that go straight to one of `panics`.
fn addresses(module: &Module, panics: &HashSet<FunctionId>) -> BTreeSet<usize> {
    struct Finder<'a>(&'a HashSet<FunctionId>, BTreeSet<usize>);

    impl Visitor<'_> for Finder<'_> {
        fn start_instr_seq(&mut self, block: &InstrSeq) {
            let mut is_for_a_panic = false;
            for (instruction, _) in block.instrs.iter().rev() {
                let address = match instruction {
                    Instr::Const(_) | Instr::LocalGet(_) if is_for_a_panic => continue,
                    Instr::Const(walrus::ir::Const { value: Value::I32(number) }) => Some(*number as usize),
                    Instr::Load(load) => Some(load.arg.offset as usize),
                    Instr::LoadSimd(load) => Some(load.arg.offset as usize),
                    Instr::Store(store) => Some(store.arg.offset as usize),
                    _ => None,
                };
                self.1.extend(address);
                is_for_a_panic = matches!(instruction, Instr::Call(call) if self.0.contains(&call.func));
            }
        }
    }

    let mut finder = Finder(panics, BTreeSet::new());
    module.funcs.iter_local().for_each(|(_, function)| dfs_in_order(&mut finder, function, function.entry_block()));
    finder.1
}

/// A location is four words: the address and length of a file's name, a line and a column. The
/// names would also publish the paths of the machine that built the module.
fn blank_locations(data: &mut [u8]) {
    let mut blanks = Vec::new();
    for (index, words) in data.as_chunks::<4>().0.windows(4).enumerate() {
        let [address, length] = [words[0], words[1]].map(|word| u32::from_le_bytes(word) as usize);
        let name = address..address + length + 1;
        let is_file = |text: &[u8]| text.ends_with(b".rs\0") && text.iter().filter(|byte| **byte == 0).count() == 1;
        if data.get(name.clone()).is_some_and(is_file) {
            blanks.extend([name, 4 * index..4 * index + 16]);
        }
    }
    blanks.into_iter().for_each(|blank| data[blank].fill(0));
}
