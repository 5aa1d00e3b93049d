//! The fuzz targets' checks, on their seeds with pieces of one another spliced in.

use std::cell::Cell;

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{RngSeed, TestRunner},
};

const ODD_VALUES: &[&str] = &[
    "null",
    "\"\"",
    "[]",
    "{}",
    "-1",
    "0",
    "1e308",
    "18446744073709551615",
    "\"🙂\"",
    "\"\\ud83d\"",
    "\"\\u0000\"",
    "\n",
];

fn try_damaged(target: &str, cases: u32, check: fn(&str) -> bool) {
    let folder = std::fs::read_dir(format!("{}/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds: Vec<_> = folder.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let pieces = |seed: &str| -> Vec<String> {
        let cut = seed.split_inclusive(|char| "{}[],: \n.".contains(char));
        cut.flat_map(|piece| <[_; 2]>::from(piece.split_at(piece.floor_char_boundary(piece.len() - 1))))
            .filter(|piece| !piece.is_empty())
            .map(Into::into)
            .collect()
    };
    let spare = seeds.iter().flat_map(|seed| pieces(seed)).collect::<Vec<_>>();
    let spare = prop_oneof![select(spare), select(ODD_VALUES).prop_map(String::from)];
    let inputs = (select(seeds), prop::collection::vec((any::<Index>(), spare), 0..4)).prop_map(|(seed, swaps)| {
        let mut pieces = pieces(&seed);
        swaps.into_iter().for_each(|(at, piece)| *at.get_mut(&mut pieces) = piece);
        pieces.concat()
    });

    let accepted = Cell::new(0);
    let config = ProptestConfig { cases, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Default::default() };
    let run = TestRunner::new(config).run(&inputs, |input| {
        accepted.set(accepted.get() + u32::from(check(&input)));
        Ok(())
    });
    run.unwrap();
    assert!((cases / 20..cases).contains(&accepted.get()), "{} of {cases} were accepted", accepted.get());
}

#[test]
fn frames_read_back_the_same_and_what_they_commit_folds_to_the_same_state() {
    try_damaged("frame", 1000, artifactr_fuzz::frame);
}

#[test]
fn patches_replay_the_same_and_diffs_are_exact() {
    try_damaged("patch", 3000, artifactr_fuzz::patch);
}

#[test]
fn a_token_is_accepted_only_when_signed_and_only_for_what_it_claims() {
    try_damaged("token", 3000, artifactr_fuzz::token);
}

#[test]
fn an_ag_ui_request_is_refused_or_its_stream_ends_properly_whatever_the_agent_sends() {
    try_damaged("ag_ui", 300, artifactr_fuzz::ag_ui);
}
