//! Reading frames.

use artifactr_core::{
    Event,
    frame::{ClientFrame, ServerFrame},
};
use proptest::prelude::*;
use serde_json::{Value, json};

const EDIT: &str = r#"{"type":"command","command_id":"c","command":{"type":"edit_artifact","artifact_id":"d","base_version":1,
    "patch":{"kind":"text_edits","edits":[{"old":"a","new":"b"}]}}}"#;

fn read(text: &str) -> Result<ClientFrame, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

#[test]
fn a_tag_may_stand_anywhere_in_its_object() {
    let tags_last = r#"{"command":{"patch":{"edits":[{"old":"a","new":"b"}],"kind":"text_edits"},"base_version":1,"artifact_id":"d",
        "type":"edit_artifact"},"command_id":"c","type":"command"}"#;
    assert_eq!(read(tags_last).unwrap(), read(EDIT).unwrap());
}

#[test]
fn a_whole_number_may_have_a_fraction_of_zero_and_of_two_members_the_last_counts() {
    for version in [":1.0", r#":7,"base_version":1"#] {
        assert_eq!(read(&EDIT.replace(":1", version)).unwrap(), read(EDIT).unwrap());
    }
}

#[test]
fn malformed_frames_are_refused_with_their_cause() {
    for (from, to, cause) in [
        (r#""type":"edit_artifact","#, "", "missing field `type`"),
        ("edit_artifact", "spam", "unknown variant `spam`"),
        (r#""base_version":1"#, r#""base_version":0"#, "versions start at 1"),
        (":1", ":0.0", "versions start at 1"),
        (":1", ":1.5", "at `.command.base_version`: invalid type, expected a whole number"),
        (r#""base_version":1"#, r#""base_version":1,"surplus":1"#, "unknown field `surplus`"),
        (r#"{"old":"a","new":"b"}"#, r#"["a","b"]"#, "expected an object"),
        (r#""d""#, r#""..""#, "cannot be `.` or `..`"),
        (r#""d""#, r#""a\u0000""#, "control characters"),
    ] {
        let error = read(&EDIT.replace(from, to)).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn participants_keep_the_names_under_which_their_results_are_stored() {
    let name = |actor: Value| serde_json::from_value::<artifactr_core::Actor>(actor).unwrap().participant();
    let job = json!({"kind": "system", "name": "Zoë's\tjob"});
    assert_eq!(name(json!({"kind": "user", "id": "a", "name": "A"})), "user:a");
    assert_eq!(
        name(json!({"kind": "external_agent", "client_id": "c", "on_behalf_of": job})),
        "external:c\tsystem:Zoë's\\tjob"
    );
}

#[test]
fn unknown_frames_events_and_fields_are_passed_over() {
    let read = |frame: Value| serde_json::from_str::<ServerFrame>(&frame.to_string()).unwrap();
    assert_eq!(read(json!({"type": "later", "with": [1]})), ServerFrame::Unknown);
    let actor = json!({"kind": "user", "id": "a", "later": 1});
    let event = json!({"type": "event", "seq": 3, "id": "e", "ts": "", "workspace_id": "w", "actor": actor, "event": {"type": "later", "x": {}}});
    assert!(
        matches!(read(event), ServerFrame::Event(envelope) if envelope.seq == 3 && envelope.event == Event::Unknown)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_frame_is_refused_or_reads_back_the_same(at in 0..EDIT.len(), cut in 0..12usize, with in r#"[\[\]{}",:0-9a-z\\ -]{0,4}"#) {
        let damaged = [&EDIT[..at], &with, &EDIT[(at + cut).min(EDIT.len())..]].concat();
        let _ = artifactr_core::json::scan(&damaged);
        if let Ok(frame) = read(&damaged) {
            prop_assert_eq!(read(&serde_json::to_string(&frame).unwrap()), Ok(frame));
        }
    }
}

#[test]
fn an_id_is_refused_exactly_if_it_holds_a_control_character_wherever_that_is() {
    for char in '\0'..'\u{200}' {
        for at in 0..18 {
            let id = format!("{}{char}{}", "~".repeat(at), " ".repeat(17 - at));
            assert_eq!(id.parse::<artifactr_core::ThreadId>().is_err(), char.is_control(), "{id:?}");
        }
    }
}
