//! JavaScript rounds integers past 2^53 and writes `1.0` as `1`. An edit must still change only what it meant to.

use artifactr_core::Object;
use serde_json::Value;

/// The large numbers in a value.
#[derive(Default)]
pub struct Large {
    /// By what they round to. An object is a map whose code the wasm module has already.
    by_double: Object,
    /// Whether two of them are one to JavaScript, which then cannot say which is where.
    pub has_twins: bool,
}

impl Large {
    pub fn of(value: &Value) -> Self {
        let mut large = Self::default();
        large.find(value);
        large
    }

    pub fn is_empty(&self) -> bool {
        self.by_double.is_empty()
    }

    fn find(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.find(item)),
            Value::Object(map) => map.values().for_each(|item| self.find(item)),
            _ => {
                let before = rounded(value).and_then(|double| self.by_double.insert(double, value.clone()));
                self.has_twins |= before.is_some_and(|before| before != *value);
            }
        }
    }

    /// Puts back in `new` the numbers of `old` that went through JavaScript. One that is where it was is
    /// known by its place, and a large one that moved by its value.
    pub fn put_back(&self, old: Option<&Value>, new: &mut Value) {
        match new {
            Value::Number(_) => {
                let in_place = old.filter(|old| old.as_f64() == new.as_f64());
                if let Some(original) = in_place.or_else(|| self.by_double.get(&rounded(new)?)) {
                    *new = original.clone();
                }
            }
            Value::Array(items) => {
                (0..).zip(items).for_each(|(at, item): (usize, _)| self.put_back(old.and_then(|old| old.get(at)), item))
            }
            Value::Object(map) => {
                map.iter_mut().for_each(|(key, item)| self.put_back(old.and_then(|old| old.get(key)), item))
            }
            _ => {}
        }
    }
}

/// The bits of a large number's double.
fn rounded(value: &Value) -> Option<String> {
    value.as_f64().filter(|double| double.abs() >= (1u64 << 53) as f64).map(|double| format!("{}", double.to_bits()))
}
