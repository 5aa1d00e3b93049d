//! Patches, diffs and merges.

use artifactr_core::{Data, Limits, Patch, diff, merge};
use serde_json::{Value, json};

/// Takes three parts, between lines of `---`: data, and two changes to it. A change is a patch or
/// new data, and what is not JSON is the text of a document.
pub fn patch(input: &str) -> bool {
    let mut parts = input.split("\n---\n");
    let base = data(parts.next().unwrap_or_default());
    let (Some(mine), Some(theirs)) = (parts.next(), parts.next()) else { return false };
    let (Some(mine), Some(theirs)) = (changed(&base, mine), changed(&base, theirs)) else { return false };
    let Some(merged) = merge::three_way(&base, &mine, &theirs) else { return false };
    assert_diff_is_exact(&theirs, &merged);
    true
}

fn data(text: &str) -> Data {
    let value = serde_json::from_str(text).ok().filter(|value| Limits::default().check("data", value).is_ok());
    value.and_then(Data::new).or_else(|| Data::new(json!({"text": text}))).expect("an object")
}

fn changed(base: &Data, change: &str) -> Option<Data> {
    let after = match serde_json::from_str::<Patch>(change) {
        Ok(patch) => {
            let after = patch.apply(base, &Limits { max_bytes: 64 << 10, ..Limits::default() }).ok()?;
            assert_eq!(replayed(&patch, base), after, "the log's patch gives other data");
            Data::new(after)?
        }
        Err(_) => data(change),
    };
    assert_diff_is_exact(base, &after);
    Some(after)
}

fn assert_diff_is_exact(before: &Data, after: &Value) {
    assert_eq!(replayed(&diff::between(before, after), before), *after);
}

fn replayed(patch: &Patch, base: &Data) -> Value {
    let mut data = base.clone();
    patch.replay(&mut data).expect("the patch applies");
    Value::clone(&data)
}
