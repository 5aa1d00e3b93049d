//! The merge rule, on its own and as edits and stale proposals meet it.

use std::sync::Arc;

use artifactr_core::{
    Actor, Command, Envelope, EventId, Limits, Rejection, State, diff,
    merge::three_way,
    rules::{self, Context, Need, Past},
};
use proptest::prelude::*;
use serde_json::{Value, json};

#[track_caller]
fn check(base: impl Into<Value>, mine: impl Into<Value>, theirs: impl Into<Value>, expected: Option<Value>) {
    assert_eq!(three_way(&base.into(), &mine.into(), &theirs.into()), expected);
}

#[test]
fn text_merges_by_whole_words() {
    check("one two three", "ONE two three", "one two THREE", Some("ONE two THREE".into()));
    check("one two", "ONE two", "one TWO", Some("ONE TWO".into()));
    check("日本語です", "中本語です", "日本語でした", Some("中本語でした".into()));
    check("cat", "bat", "car", None);
    check("2027-01-02", "2027-01-09", "2027-03-02", None);
    check("one two", "one 2", "one 2", None);
}

#[test]
fn text_put_beside_what_another_changed_merges_only_as_whole_lines() {
    check("a\nb", "a\nnew\nb", "a\nB", Some("a\nnew\nB".into()));
    check("a", "a\nmine", "a\ntheirs", Some("a\ntheirs\nmine".into()));
    check("a", "a\nmine", "a more", Some("a more\nmine".into()));
    check("a", "a mine", "a theirs", None);
    check("keep\ngone", "keep\ngone too", "keep", None);
}

#[test]
fn objects_merge_by_key_and_the_same_change_twice_is_a_conflict() {
    check(json!({"a": 1, "b": 1}), json!({"a": 2, "b": 1}), json!({"a": 1, "c": 1}), Some(json!({"a": 2, "c": 1})));
    check(json!({"n": 1}), json!({"n": 2}), json!({"n": 2}), None);
    check(json!({"a": {"x": 1}}), json!({"a": {"x": 2}}), json!({}), None);
}

#[test]
fn an_array_element_is_followed_or_the_edit_conflicts() {
    let [a, b, c] = ["a", "b", "c"].map(|title| json!({"title": title, "done": false}));
    let done = json!({"title": "c", "done": true});
    check(json!([a, c]), json!([a, done]), json!([b, a, c]), Some(json!([b, a, done])));
    check(json!([a, b, c]), json!([a, b, done]), json!([c, a, b]), None);
    check(json!([c]), json!([done]), json!([b]), None);
    check(json!([a]), json!([a, b]), json!([a, c]), Some(json!([a, c, b])));
    let task = |title: &str, done: bool| json!([{"id": 7, "title": title, "done": done}]);
    check(task("a", false), task("a", true), task("b", false), Some(task("b", true)));
}

/// A workspace with one artifact, `d`. Events are folded by their patches, as a client folds them.
#[derive(Default)]
struct Workspace {
    state: State,
    versions: Vec<artifactr_core::Data>,
}

impl Workspace {
    fn send(&mut self, user: &str, command: Value) -> Result<Value, Rejection> {
        let command: Command = serde_json::from_value(command).unwrap();
        let actor = &Arc::new(Actor::User { id: user.parse().unwrap(), name: None });
        let mut past = Past::default();
        for need in rules::needs(&self.state, &command) {
            if let Need::Revision(_, version) = need {
                past.revisions.push((version, self.versions[version as usize - 1].clone()));
            }
        }
        let (state, limits) = (&self.state, &Limits::default());
        let cx = Context {
            state,
            past: &past,
            types: &rules::Untyped,
            limits,
            actor,
            access: Default::default(),
            entropy: &|| 0,
        };
        for event in rules::decide(cx, &command)?.events {
            let envelope = json!({"seq": self.state.head_seq + 1, "id": EventId::generate(0), "ts": "", "workspace_id": "w", "actor": actor, "event": event});
            self.state.apply(&serde_json::from_value::<Envelope>(envelope).unwrap()).unwrap();
        }
        let artifact = self.state.artifacts.get("d").unwrap();
        self.versions.resize(artifact.version as usize, artifact.data.clone());
        Ok(Value::clone(&artifact.data))
    }
}

/// What `mine`, made on `base`, gives after each of `theirs`: as an edit with `rebase`, and as a proposal.
fn late(base: &Value, mine: &Value, theirs: &[Value]) -> Result<Value, Rejection> {
    let edit = |version: usize, from: &Value, to: &Value| json!({"type": "edit_artifact", "artifact_id": "d", "base_version": version, "patch": diff::between(from, to), "rebase": true});
    let [as_edit, as_proposal] =
        [edit(1, base, mine), json!({"type": "respond_to_proposal", "proposal_id": "p", "decision": "accept"})].map(
            |last| {
                let mut workspace = Workspace::default();
                let mut current = workspace
                    .send("bob", json!({"type": "create_artifact", "artifact_id": "d", "kind": "k", "data": base}))
                    .unwrap();
                workspace
                    .send("alice", json!({"type": "propose_change", "proposal_id": "p", "change": edit(1, base, mine)}))
                    .unwrap();
                for next in theirs {
                    current = workspace.send("bob", edit(workspace.versions.len(), &current, next)).unwrap_or(current);
                }
                workspace.send("bob", last)
            },
        );
    assert_eq!(as_edit, as_proposal);
    as_edit
}

/// What one side does to each of a text's words, which are all different.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Touch {
    Keep,
    Replace,
    Remove,
    AddAfter,
}

fn touches(count: usize) -> impl Strategy<Value = Vec<Touch>> {
    let touch = prop_oneof![6 => Just(Touch::Keep), 1 => Just(Touch::Replace), 1 => Just(Touch::Remove), 1 => Just(Touch::AddAfter)];
    prop::collection::vec(touch, count)
}

fn written(touches: impl IntoIterator<Item = (Touch, char)>, gaps: &[&str]) -> Value {
    let word = |(at, (touch, side)): (usize, (Touch, char))| match touch {
        Touch::Keep => format!("w{at}{}", gaps[at]),
        Touch::Replace => format!("{side}{at}{}", gaps[at]),
        Touch::Remove => String::new(),
        Touch::AddAfter => format!("w{at} {side}{at}{}", gaps[at]),
    };
    json!({"text": touches.into_iter().enumerate().map(word).collect::<String>()})
}

fn by(side: char, touches: &[Touch]) -> impl Iterator<Item = (Touch, char)> {
    touches.iter().map(move |touch| (*touch, side))
}

fn words(data: &Value) -> Vec<&str> {
    data["text"].as_str().unwrap().split_whitespace().collect()
}

const WORDS: usize = 12;

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, failure_persistence: None, max_global_rejects: 100_000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Whatever the two sides do, a merge that succeeds has taken out only words that its author
    /// took out, put in only theirs, and kept the order of both sides.
    #[test]
    fn a_merged_text_changes_only_what_its_author_saw(
        mine in touches(WORDS), theirs in touches(WORDS), gaps in prop::collection::vec(prop::sample::select(vec![" ", " ", "\n", "\n\n"]), WORDS),
    ) {
        let [base, my_text, their_text] = [written(by('w', &[Touch::Keep; WORDS]), &gaps), written(by('m', &mine), &gaps), written(by('t', &theirs), &gaps)];
        prop_assume!(my_text != base);
        match late(&base, &my_text, std::slice::from_ref(&their_text)) {
            Ok(merged) => {
                let (merged, base, my_text, their_text) = (words(&merged), words(&base), words(&my_text), words(&their_text));
                for (side, other) in [(&my_text, &their_text), (&their_text, &my_text)] {
                    let expected: Vec<_> = side.iter().filter(|word| !base.contains(word) || other.contains(word)).collect();
                    let found: Vec<_> = merged.iter().filter(|word| base.contains(word) || !other.contains(word)).collect();
                    prop_assert_eq!(found, expected);
                }
                let is_gone = |touch: Touch| matches!(touch, Touch::Replace | Touch::Remove);
                prop_assert!(!mine.iter().zip(&theirs).any(|(mine, theirs)| is_gone(*mine) && is_gone(*theirs)));
            }
            Err(rejection) => prop_assert!(matches!(rejection, Rejection::VersionConflict { .. }), "{}", rejection),
        }
    }

    /// Each side changes words of its own, with an untouched word between those of different sides.
    #[test]
    fn edits_to_separate_ranges_of_a_text_always_merge(
        changes in touches(WORDS), is_mine in prop::collection::vec(any::<bool>(), WORDS), gaps in prop::collection::vec(prop::sample::select(vec![" ", "\n", "\n\n"]), WORDS),
    ) {
        let both: Vec<_> = (0..WORDS).map(|at| {
            let is_border = at > 0 && is_mine[at] != is_mine[at - 1];
            (if is_border { Touch::Keep } else { changes[at] }, if is_mine[at] { 'm' } else { 't' })
        }).collect();
        let only = |side: char, up_to: usize| {
            written(both.iter().enumerate().map(|(at, &(touch, by))| (if by == side && at < up_to { touch } else { Touch::Keep }, by)), &gaps)
        };
        prop_assume!(only('m', WORDS) != only('m', 0));
        prop_assert_eq!(late(&only('m', 0), &only('m', WORDS), &[only('t', WORDS / 2), only('t', WORDS)]), Ok(written(both.clone(), &gaps)));
    }

    /// Keys, in two nested objects, are set or removed by one side, by the other, or by both.
    #[test]
    fn keys_merge_exactly_when_no_two_sides_touch_one(changes in prop::collection::vec((0..8u8, any::<Option<u8>>(), any::<bool>()), 8)) {
        let data = |sides: u8| {
            let mut data = json!({"a": {}, "b": {}});
            for (at, (touched_by, value, was_there)) in changes.iter().enumerate() {
                let value = if touched_by & sides != 0 && *touched_by < 4 { value.map(Value::from) } else { was_there.then(|| "old".into()) };
                data[["a", "b"][at % 2]].as_object_mut().unwrap().extend(value.map(|value| (at.to_string(), value)));
            }
            data
        };
        prop_assume!(data(1) != data(0));
        let overlap = changes.iter().any(|(touched_by, value, was_there)| *touched_by == 3 && (value.is_some() || *was_there));
        prop_assert_eq!(late(&data(0), &data(1), &[data(2)]).ok(), (!overlap).then(|| data(3)));
    }

    /// Marking one item done, while another shuffles the list, marks that item or nothing.
    #[test]
    fn an_edit_to_a_list_item_never_lands_on_another(order in Just((0..6).collect::<Vec<usize>>()).prop_shuffle(), kept in 1..=6usize, done in 0..6usize) {
        let list = |order: &[usize], done: Option<usize>| json!({"items": order.iter().map(|n| json!({"title": n, "done": done == Some(*n)})).collect::<Vec<_>>()});
        let all: Vec<_> = (0..6).collect();
        if let Ok(merged) = late(&list(&all, None), &list(&all, Some(done)), &[list(&order[..kept], None)]) {
            prop_assert!(order[..kept].contains(&done));
            prop_assert_eq!(merged, list(&order[..kept], Some(done)));
        }
    }
}
