//! Filling in a schema's `default`s, which validators only treat as notes.
//!
//! The schema is compiled once into the shapes that lead to a default, since this runs at every edit.

use std::collections::HashMap;

use serde_json::Value;

/// Defaults may hold objects with defaults of their own, and `$ref`s may go in circles.
const MAX_DEPTH: usize = 200;

pub(super) struct Defaults {
    /// The root is first. Others are named by their index.
    shapes: Vec<Shape>,
}

#[derive(Default)]
struct Shape {
    /// Each declared property, with its default and its shape.
    properties: Vec<(String, Option<Value>, usize)>,
    other_properties: Option<usize>,
    first_items: Vec<usize>,
    other_items: Option<usize>,
    /// `$ref` and `allOf`.
    also: Vec<usize>,
    /// `anyOf` and `oneOf`: the first that fits is taken.
    branches: Vec<usize>,
    types: Vec<String>,
    required: Vec<String>,
    /// The values that a discriminator may have.
    allowed: Option<Vec<Value>>,
    closed: bool,
    /// Whether any default lies at or below it.
    fills: bool,
}

impl Defaults {
    pub fn new(schema: &Value) -> Self {
        let mut compiler = Compiler { root: schema, shapes: Vec::new(), known: HashMap::new() };
        compiler.compile(schema);
        let mut shapes = compiler.shapes;
        while let Some(index) = shapes.iter().position(|shape| !shape.fills && shape.leads_to_a_default(&shapes)) {
            shapes[index].fills = true;
        }
        Self { shapes }
    }

    /// Adds each missing property that has a default, and says whether there was any.
    pub fn fill(&self, value: &mut Value) -> bool {
        self.fill_at(0, value, 0)
    }

    fn fill_at(&self, index: usize, value: &mut Value, depth: usize) -> bool {
        let shape = &self.shapes[index];
        if !shape.fills || depth > MAX_DEPTH {
            return false;
        }
        let mut filled = false;
        let branch = shape.branches.iter().find(|branch| self.fits(**branch, value, depth));
        for index in shape.also.iter().chain(branch) {
            filled |= self.fill_at(*index, value, depth + 1);
        }
        match value {
            Value::Object(object) => {
                for (name, default, index) in &shape.properties {
                    if let Some(default) = default.as_ref().filter(|_| !object.contains_key(name)) {
                        object.insert(name.clone(), default.clone());
                        filled = true;
                    }
                    if self.shapes[*index].fills {
                        filled |= object.get_mut(name).is_some_and(|value| self.fill_at(*index, value, depth + 1));
                    }
                }
                if let Some(index) = shape.other_properties.filter(|index| self.shapes[*index].fills) {
                    for (_, value) in object.iter_mut().filter(|(name, _)| !shape.declares(name)) {
                        filled |= self.fill_at(index, value, depth + 1);
                    }
                }
            }
            Value::Array(items) => {
                for (at, item) in items.iter_mut().enumerate() {
                    let index = shape.first_items.get(at).copied().or(shape.other_items);
                    filled |= index.is_some_and(|index| self.fill_at(index, item, depth + 1));
                }
            }
            _ => {}
        }
        filled
    }

    /// Whether a value is meant as this branch of a union, by its type, its keys and its discriminator.
    fn fits(&self, index: usize, value: &Value, depth: usize) -> bool {
        let shape = &self.shapes[index];
        let kind = if value.is_array() { "array" } else { "object" };
        let keys_fit = value.as_object().is_none_or(|object| {
            let allows = |(name, _, index): &(String, _, usize)| {
                object
                    .get(name)
                    .zip(self.shapes[*index].allowed.as_ref())
                    .is_none_or(|(value, allowed)| allowed.contains(value))
            };
            let has_default =
                |key: &String| shape.properties.iter().any(|(name, default, _)| name == key && default.is_some());
            shape.required.iter().all(|key| object.contains_key(key) || has_default(key))
                && shape.properties.iter().all(allows)
                && (!shape.closed || object.keys().all(|key| shape.declares(key)))
        });
        depth <= MAX_DEPTH
            && (shape.types.is_empty() || shape.types.iter().any(|name| name == kind))
            && shape.allowed.as_ref().is_none_or(|allowed| allowed.contains(value))
            && keys_fit
            && shape.also.iter().all(|index| self.fits(*index, value, depth + 1))
            && (shape.branches.is_empty() || shape.branches.iter().any(|index| self.fits(*index, value, depth + 1)))
    }
}

impl Shape {
    fn declares(&self, key: &str) -> bool {
        self.properties.iter().any(|(name, ..)| name == key)
    }

    fn leads_to_a_default(&self, shapes: &[Shape]) -> bool {
        let mut below = (self.properties.iter().map(|(.., index)| index))
            .chain(self.other_properties.iter().chain(&self.first_items).chain(&self.other_items))
            .chain(self.also.iter().chain(&self.branches));
        self.properties.iter().any(|(_, default, _)| default.is_some()) || below.any(|index| shapes[*index].fills)
    }
}

struct Compiler<'a> {
    root: &'a Value,
    shapes: Vec<Shape>,
    /// The subschemas that have an index, by their address.
    known: HashMap<*const Value, usize>,
}

impl<'a> Compiler<'a> {
    fn compile(&mut self, schema: &'a Value) -> usize {
        let index = self.shapes.len();
        if let known = *self.known.entry(schema).or_insert(index)
            && known != index
        {
            return known;
        }
        self.shapes.push(Shape::default());
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let names =
            |values: &mut dyn Iterator<Item = &Value>| values.filter_map(Value::as_str).map(Into::into).collect();
        let properties = schema["properties"].as_object().into_iter().flatten();
        // Draft 7, which zod can write, has a tuple's shapes in `items`.
        let rest = if schema["items"].is_array() { "additionalItems" } else { "items" };
        self.shapes[index] = Shape {
            properties: properties
                .map(|(name, schema)| (name.clone(), self.default_of(schema), self.compile(schema)))
                .collect(),
            other_properties: schema.get("additionalProperties").map(|schema| self.compile(schema)),
            first_items: list("prefixItems").chain(list("items")).map(|schema| self.compile(schema)).collect(),
            other_items: schema.get(rest).map(|schema| self.compile(schema)),
            also: self.target_of(schema).into_iter().chain(list("allOf")).map(|schema| self.compile(schema)).collect(),
            branches: list("anyOf").chain(list("oneOf")).map(|schema| self.compile(schema)).collect(),
            types: names(&mut list("type").chain([&schema["type"]])),
            required: names(&mut list("required")),
            allowed: schema.get("const").map(|only| vec![only.clone()]).or_else(|| schema["enum"].as_array().cloned()),
            closed: schema["additionalProperties"] == false && schema.get("patternProperties").is_none(),
            fills: false,
        };
        index
    }

    fn target_of(&self, schema: &Value) -> Option<&'a Value> {
        let pointer = percent_encoding::percent_decode_str(schema["$ref"].as_str()?.strip_prefix('#')?);
        self.root.pointer(&pointer.decode_utf8().ok()?)
    }

    fn default_of(&self, schema: &Value) -> Option<Value> {
        schema.get("default").or_else(|| self.target_of(schema)?.get("default")).cloned()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(schema: Value, mut value: Value, expected: Value) {
        let changes = value != expected;
        assert_eq!(Defaults::new(&schema).fill(&mut value), changes);
        assert_eq!(value, expected);
    }

    #[test]
    fn defaults_are_filled_through_refs_maps_and_lists() {
        let task = json!({"properties": {"done": {"default": false}}});
        let schema = json!({"$defs": {"Task": task}, "properties": {
            "byId": {"additionalProperties": {"$ref": "#/$defs/Task"}, "default": {}},
            "list": {"items": {"allOf": [{"$ref": "#/$defs/Task"}]}},
        }});
        check(
            schema.clone(),
            json!({"list": [{}, {"done": true}]}),
            json!({"byId": {}, "list": [{"done": false}, {"done": true}]}),
        );
        check(schema, json!({"byId": {"a": {"done": null}}}), json!({"byId": {"a": {"done": null}}}));
    }

    #[test]
    fn a_union_gets_the_defaults_of_the_branch_that_is_meant() {
        let branch = |kind: &str, field: &str| json!({"type": "object", "properties": {"kind": {"const": kind}, field: {"default": 1}}});
        let schema = json!({"properties": {"shape": {"anyOf": [{"type": "null"}, branch("circle", "radius"), branch("square", "side")]}}});
        check(schema.clone(), json!({"shape": {"kind": "square"}}), json!({"shape": {"kind": "square", "side": 1}}));
        check(schema, json!({"shape": null}), json!({"shape": null}));
    }

    #[test]
    fn a_recursive_schema_is_followed_as_deep_as_the_data() {
        let schema = json!({"properties": {"children": {"items": {"$ref": "#"}, "default": []}}});
        check(schema, json!({"children": [{}]}), json!({"children": [{"children": []}]}));
    }
}
