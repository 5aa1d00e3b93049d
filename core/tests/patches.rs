//! Patches and diffs.

use artifactr_core::{Data, Limits, Patch, Rejection, diff, json};
use proptest::prelude::*;
use serde_json::{Value, json};

fn apply(data: Value, patch: Value) -> Result<Value, Rejection> {
    serde_json::from_value::<Patch>(patch).unwrap().apply(&Data::new(data).unwrap(), &Limits::default())
}

fn replace(text: &str, edits: &[(&str, &str)]) -> Result<Value, Rejection> {
    let edits: Vec<_> = edits.iter().map(|(old, new)| json!({"old": old, "new": new})).collect();
    apply(json!({"text": text}), json!({"kind": "text_edits", "edits": edits})).map(|data| data["text"].clone())
}

fn operate(data: Value, ops: impl Into<Value>) -> Result<Value, Rejection> {
    apply(data, json!({"kind": "json_patch", "ops": ops.into()}))
}

#[track_caller]
fn refused(result: Result<Value, Rejection>, because: &str) {
    let rejection = result.unwrap_err();
    assert!(rejection.message().contains(because), "{rejection:?}");
}

#[test]
fn text_edits_apply_in_order_at_anchors_that_occur_once() {
    assert_eq!(replace("a b", &[("a", "c"), ("c b", "d")]).unwrap(), "d");
    assert_eq!(replace("", &[("", "first")]).unwrap(), "first");
    refused(replace("a b", &[("c", "d")]), "does not occur");
    refused(replace("a a", &[("a", "d")]), "more than once");
    refused(replace("aaa", &[("aa", "b")]), "more than once");
    refused(replace("a", &[("", "b")]), "empty");
}

#[test]
fn a_malformed_operation_is_named() {
    refused(
        operate(json!({}), json!([{"op": "add", "path": "/a", "value": 1}, {"op": "spam", "path": "/a"}])),
        "operation 1",
    );
    refused(operate(json!({}), json!([{"op": "add", "path": "a", "value": 1}])), "`path` must be a JSON Pointer");
    refused(operate(json!({}), json!([{"op": "add", "path": "/a"}])), "`value` is missing");
    assert_eq!(operate(json!({}), json!([{"op": "add", "path": "/a", "value": null}])).unwrap(), json!({"a": null}));
}

#[test]
fn copies_that_double_the_data_are_refused_before_it_is_built() {
    let doublings: Vec<_> = (0..40).map(|n| json!({"op": "copy", "from": "", "path": format!("/{n}")})).collect();
    refused(operate(json!({"text": "x".repeat(1000)}), doublings), "size limit");
}

#[test]
fn many_steps_that_each_go_through_large_data_are_refused() {
    let limits = Limits { max_bytes: 8000, ..Limits::default() };
    let apply = |data: Value, patch: Value| {
        serde_json::from_value::<Patch>(patch).unwrap().apply(&Data::new(data).unwrap(), &limits)
    };
    let edits = |count| json!({"kind": "text_edits", "edits": vec![json!({"old": "b", "new": "b"}); count]});
    let text = json!({"text": "a".repeat(7000) + "b"});
    assert!(apply(text.clone(), edits(200)).is_ok());
    refused(apply(text, edits(400)), "too many steps");

    let ops = |path| json!({"kind": "json_patch", "ops": vec![json!({"op": "add", "path": path, "value": 0}); 400]});
    assert!(apply(json!({"a": vec![0; 600]}), ops("/a/-")).is_ok());
    refused(apply(json!({"a": vec![0; 600]}), ops("/a/0")), "too many steps");
}

#[test]
fn a_patch_cannot_nest_data_past_the_depth_limit() {
    let nest = |depth: usize| {
        (1..depth).map(|n| json!({"op": "add", "path": "/a".repeat(n), "value": {}})).collect::<Vec<_>>()
    };
    assert_eq!(json::measure(&operate(json!({}), nest(64)).unwrap()).depth, 64);
    refused(operate(json!({}), nest(65)), "depth limit");
}

#[test]
fn integers_past_64_bits_are_found_outside_strings_only() {
    assert!(json::scan(r#"[18446744073709551615, -9223372036854775808, 1e30, "\"18446744073709551616"]"#).is_ok());
    assert_eq!(json::scan(r#"{"a\\": 18446744073709551616}"#), Err(json::Inexact::Integer("18446744073709551616")));
    assert_eq!(json::scan("-9223372036854775809"), Err(json::Inexact::Integer("-9223372036854775809")));
}

#[test]
fn one_word_in_a_long_repetitive_text_makes_a_small_patch() {
    let lines: String = (0..5000).map(|n| format!("The same line again, number {}.\n", n / 2)).collect();
    for after in [format!("x{lines}"), format!("{lines}x"), lines.replacen("number 1200.", "item 1200.", 1)] {
        let patch = diff::between(&json!({"text": lines}), &json!({"text": after}));
        assert!(serde_json::to_string(&patch).unwrap().len() < 500, "{patch:?}");
    }
}

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(
        prop::sample::select(vec!["a", "a", "ab", " ", "\n", "é", "🙂", "🙃", "日", "\"", "\0"]),
        0..40,
    )
    .prop_map(|parts| parts.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(json!(null)),
        Just(json!(true)),
        Just(json!(1)),
        Just(json!(1.0)),
        Just(json!(-2.5e-9)),
        text().prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 24, 5, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from), object(inner)]
    })
}

fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::vec((prop::sample::select(vec!["a", "b", "c/~", ""]), values), 0..4)
        .prop_map(|members| members.into_iter().collect())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_diff_of_texts_gives_exactly_the_second(before in text(), after in text()) {
        let (before, after) = (json!({"text": before}), json!({"text": after}));
        prop_assert_eq!(apply(before.clone(), json!(diff::between(&before, &after))).unwrap(), after);
    }

    #[test]
    fn a_diff_of_values_gives_exactly_the_second(before in object(value()), after in object(value())) {
        prop_assert_eq!(apply(before.clone(), json!(diff::between(&before, &after))).unwrap(), after);
    }

    #[test]
    fn a_value_measures_the_same_as_its_json(value in value()) {
        let text = value.to_string();
        prop_assert_eq!(Ok(json::measure(&value)), json::scan(&text));
    }

    #[test]
    fn no_patch_causes_a_panic(data in object(value()), ops in prop::collection::vec(
        (prop::sample::select(vec!["add", "remove", "replace", "move", "copy", "test", ""]), "(/(a|b|0|1|-|~1|01))*", "(/(a|b|0|-))*", value()), 0..4,
    )) {
        let ops: Vec<_> = ops.into_iter().map(|(op, path, from, value)| json!({"op": op, "path": path, "from": from, "value": value})).collect();
        let result = operate(data, ops);
        let is_an_answer = matches!(result, Ok(_) | Err(Rejection::PatchFailed { .. }));
        prop_assert!(is_an_answer, "{:?}", result);
    }
}
