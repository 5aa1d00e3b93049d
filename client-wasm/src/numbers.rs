//! JavaScript rounds integers past 2^53 and writes `1.0` as `1`. An edit must still change only what it meant to.

use artifactr_core::Object;
use serde_json::{Number, Value};

/// Wherever `new` holds what a number of `old` became in JavaScript, the original is put back.
pub fn restore(old: &Value, new: &mut Value) {
    let mut fragile = Vec::new();
    find_fragile(old, &mut fragile);
    if !fragile.is_empty() {
        put_back(Some(old), new, &fragile);
    }
}

/// Whether two different integers in `value` are one to JavaScript, which then cannot say which of them moved.
pub fn has_twins(value: &Value) -> bool {
    // An object is a map whose code the wasm module has already.
    let (mut fragile, mut seen) = (Vec::new(), Object::new());
    find_fragile(value, &mut fragile);
    for number in fragile {
        let rounded = format!("{}", number.as_f64().map_or(0, f64::to_bits));
        if !number.is_f64()
            && seen.insert(rounded, number.clone().into()).is_some_and(|twin| twin.as_number() != Some(number))
        {
            return true;
        }
    }
    false
}

fn find_fragile<'a>(value: &'a Value, found: &mut Vec<&'a Number>) {
    match value {
        Value::Number(number)
            if !number.is_f64() && number.as_f64().is_some_and(|double| double.abs() >= 2f64.powi(53)) =>
        {
            found.push(number)
        }
        Value::Number(number) if number.is_f64() && found.is_empty() => found.push(number),
        Value::Array(items) => items.iter().for_each(|item| find_fragile(item, found)),
        Value::Object(map) => map.values().for_each(|item| find_fragile(item, found)),
        _ => {}
    }
}

/// A number that is where it was is known by its place, and a large one that moved by its value.
fn put_back(old: Option<&Value>, new: &mut Value, fragile: &[&Number]) {
    match new {
        Value::Number(number) => {
            let is_large = number.as_f64().is_some_and(|double| double.abs() >= 2f64.powi(53));
            let mut candidates =
                old.and_then(Value::as_number).into_iter().chain(fragile.iter().copied().take_while(|_| is_large));
            if let Some(original) = candidates.find(|original| original.as_f64() == number.as_f64()) {
                *number = original.clone();
            }
        }
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, item): (usize, _)| put_back(old.and_then(|old| old.get(at)), item, fragile))
        }
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, item)| put_back(old.and_then(|old| old.get(key)), item, fragile))
        }
        _ => {}
    }
}
