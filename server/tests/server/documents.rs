//! The documents that describe the protocol agree with the code.

use artifactr::core::frame::{ClientFrame, ServerFrame};
use serde_json::{Value, json};

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn every_example_in_protocol_md_is_a_frame_that_the_code_reads_and_the_schema_allows() {
    let schema = jsonschema::validator_for(&serde_json::from_str(&read("schemas/artifactr.v1.json")).unwrap()).unwrap();
    let page = read("protocol.md");
    let examples: Vec<_> = page.split("```json\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 10);
    for example in examples {
        let side = match (serde_json::from_str::<ClientFrame>(example), serde_json::from_str::<ServerFrame>(example)) {
            (Ok(_), _) => "client",
            (_, Ok(ServerFrame::Event(envelope))) if envelope.event == artifactr::core::Event::Unknown => {
                panic!("no such event: {example}")
            }
            (_, Ok(frame)) if frame != ServerFrame::Unknown => "server",
            neither => panic!("{example}\n{neither:?}"),
        };
        let frame = json!({side: serde_json::from_str::<Value>(example).unwrap()});
        schema.validate(&frame).unwrap_or_else(|error| panic!("{example}\n{error}"));
    }
}

#[test]
fn every_test_that_guarantees_md_names_exists() {
    let page = read("docs/guarantees.md");
    let named: Vec<_> = page.split("[`").skip(1).filter_map(|link| link.split_once("`](../")).collect();
    assert!(named.len() >= 9);
    for (name, rest) in named {
        let path = rest.split(')').next().unwrap();
        assert!(read(path).contains(name), "{path} has no test `{name}`");
    }
}
