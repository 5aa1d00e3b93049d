//! Named schemas that refer to one another, as a document holds them.

use artifactr_core::Object;
use schemars::{
    JsonSchema, SchemaGenerator,
    generate::SchemaSettings,
    transform::{RecursiveTransform, ReplaceBoolSchemas},
};
use serde_json::{Value, json};

use super::bound_integers;

/// Collects the named schemas of one document.
pub(crate) struct Definitions {
    generator: SchemaGenerator,
    /// What a reference to one of them starts with.
    prefix: String,
}

impl Definitions {
    /// `path` is the JSON Pointer at which they will stand.
    pub fn at(path: &'static str) -> Self {
        // Some code generators cannot read the schema `true`.
        let mut plain = ReplaceBoolSchemas::default();
        plain.skip_additional_properties = true;
        let settings = SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = path.into());
        let generator =
            settings.with_transform(RecursiveTransform(bound_integers)).with_transform(plain).into_generator();
        Self { generator, prefix: format!("#{path}/") }
    }

    /// Adds a type and all that it refers to, and returns a reference to it.
    pub fn add<T: JsonSchema>(&mut self) -> Value {
        self.generator.subschema_for::<T>().into()
    }

    /// The definitions, with each variant of a tagged union under a name of its own and a
    /// discriminator on the union, which is what code generators need.
    pub fn finish(mut self) -> Object {
        let mut definitions = self.generator.take_definitions(true);
        for name in definitions.keys().cloned().collect::<Vec<_>>() {
            let Some((tag, variants)) = tagged_variants(&definitions[&name]) else { continue };
            let mut mapping = Object::new();
            for (value, mut variant) in variants {
                let own_name = match variant
                    .get("$ref")
                    .and_then(Value::as_str)
                    .and_then(|target| target.strip_prefix(&self.prefix))
                {
                    // A variant that wraps a struct: the struct is only ever sent with this tag.
                    Some(wrapped) => {
                        let (wrapped, tag_schema) = (wrapped.to_owned(), variant["properties"][&tag].take());
                        variant = definitions[&wrapped].take();
                        variant["properties"][&tag] = tag_schema;
                        let required = variant["required"]
                            .as_array()
                            .into_iter()
                            .flatten()
                            .filter(|field| **field != tag)
                            .cloned();
                        variant["required"] = required.chain([tag.clone().into()]).collect();
                        wrapped
                    }
                    None => variant_name(&name, &value),
                };
                mapping.insert(value, format!("{}{own_name}", self.prefix).into());
                definitions.insert(own_name, variant);
            }
            definitions[&name]["oneOf"] = mapping.values().map(|target| json!({"$ref": target})).collect();
            definitions[&name]["discriminator"] = json!({"propertyName": tag, "mapping": mapping});
        }
        definitions.sort_keys();
        definitions
    }
}

/// A union's tag, and each variant with its value of the tag.
fn tagged_variants(schema: &Value) -> Option<(String, Vec<(String, Value)>)> {
    let variants = schema["oneOf"].as_array()?;
    ["type", "kind"].into_iter().find_map(|tag| {
        let tagged = variants
            .iter()
            .map(|variant| Some((variant["properties"][tag]["const"].as_str()?.into(), variant.clone())));
        Some((tag.into(), tagged.collect::<Option<_>>()?))
    })
}

/// `user` of `Actor` is `UserActor`.
fn variant_name(union: &str, tag_value: &str) -> String {
    let capitalised = tag_value.split('_').map(|word| word[..1].to_uppercase() + &word[1..]);
    let (name, union): (String, _) =
        (capitalised.collect(), union.trim_start_matches("Client").trim_start_matches("Server"));
    match union {
        _ if name.ends_with(union) && union != "Event" => name,
        "Event" | "LiveEvent" if name.ends_with("Event") => name,
        "LiveEvent" => name + "Event",
        _ => name + union,
    }
}
