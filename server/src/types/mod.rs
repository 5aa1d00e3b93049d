//! The application's artifact and feedback types, declared as JSON Schema.

mod defaults;

use std::collections::BTreeMap;

use anyhow::anyhow;
use artifactr_core::{
    Entity, FieldError, Rejection,
    command::TargetKind,
    json::{excerpt, measure},
    rules::{self, WritePolicy},
};
use jsonschema::Validator;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::json;

/// The types of a server with no configuration. `artifactr init` writes them out to start from.
pub(crate) const BUILT_IN: [(&str, &str, WritePolicy); 2] = [
    ("doc", include_str!("../../templates/types/doc.json"), WritePolicy::Direct),
    ("plan", include_str!("../../templates/types/plan.json"), WritePolicy::Propose),
];

const MAX_ERRORS: usize = 10;

/// The kinds of artifact and of feedback that a server accepts.
#[derive(Default, Serialize, JsonSchema)]
pub struct Types {
    artifacts: BTreeMap<String, ArtifactType>,
    feedback: BTreeMap<String, FeedbackType>,
}

#[derive(Serialize, JsonSchema)]
struct ArtifactType {
    #[serde(flatten)]
    schema: Schema,
    write_policy: WritePolicy,
}

#[derive(Serialize, JsonSchema)]
struct FeedbackType {
    #[serde(flatten)]
    schema: Schema,
    targets: Vec<TargetKind>,
}

#[derive(Serialize, JsonSchema)]
struct Schema {
    /// The JSON Schema of its data.
    #[schemars(with = "artifactr_core::Object")]
    schema: Value,
    #[serde(skip)]
    validator: Validator,
    #[serde(skip)]
    defaults: defaults::Defaults,
}

impl Types {
    /// `doc`, a Markdown text, and `plan`, a list of tasks to which agents propose.
    pub fn built_in() -> Self {
        let add = |types: Self, (kind, schema, policy)| types.artifact(kind, serde_json::from_str(schema)?, policy);
        BUILT_IN.into_iter().try_fold(Self::default(), add).expect("the built-in schemas are valid")
    }

    /// Adds a kind of artifact. It fails if `schema` is not a JSON Schema of an object.
    pub fn artifact(mut self, kind: &str, schema: Value, write_policy: WritePolicy) -> anyhow::Result<Self> {
        self.artifacts.insert(kind.into(), ArtifactType { schema: Schema::new(schema)?, write_policy });
        Ok(self)
    }

    /// Adds a type of feedback, which may be given on these kinds of target.
    pub fn feedback(mut self, name: &str, schema: Value, targets: Vec<TargetKind>) -> anyhow::Result<Self> {
        self.feedback.insert(name.into(), FeedbackType { schema: Schema::new(schema)?, targets });
        Ok(self)
    }

    /// Each kind of artifact with its schema.
    pub(crate) fn artifact_schemas(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.artifacts.iter().map(|(kind, known)| (&**kind, &known.schema.schema))
    }

    /// The kinds of artifact, a line each, for a model's instructions.
    pub(crate) fn for_a_model(&self) -> String {
        let line = |(kind, known): (&String, &ArtifactType)| {
            let review =
                if known.write_policy == WritePolicy::Propose { " (your changes become proposals)" } else { "" };
            format!("- `{kind}`{review}: {}\n", known.schema.schema)
        };
        self.artifacts.iter().map(line).collect()
    }

    fn artifact_type(&self, kind: &str) -> Result<&ArtifactType, Rejection> {
        self.artifacts.get(kind).ok_or_else(|| unknown(Entity::ArtifactType, kind, self.artifacts.keys()))
    }
}

fn unknown<'a>(entity: Entity, id: &str, known: impl Iterator<Item = &'a String>) -> Rejection {
    let (id, known) = (excerpt(id, 256), known.collect::<Vec<_>>());
    Rejection::NotFound { message: format!("there is no {entity} `{id}`; this server has {known:?}"), entity, id }
}

impl rules::Types for Types {
    fn write_policy(&self, kind: &str) -> Result<WritePolicy, Rejection> {
        Ok(self.artifact_type(kind)?.write_policy)
    }

    fn conform_artifact(&self, kind: &str, data: &mut Value) -> Result<bool, Rejection> {
        self.artifact_type(kind)?.schema.conform(kind, data)
    }

    fn conform_feedback(&self, name: &str, target: TargetKind, value: &mut Value) -> Result<(), Rejection> {
        let known = self.feedback.get(name).ok_or_else(|| unknown(Entity::FeedbackType, name, self.feedback.keys()))?;
        if !known.targets.contains(&target) {
            let allowed = json::to_text(&known.targets);
            return Err(Rejection::invalid("target", format!("`{name}` feedback is only for {allowed}")));
        }
        known.schema.conform(name, value).map(drop)
    }
}

impl Schema {
    fn new(schema: Value) -> anyhow::Result<Self> {
        let validator = jsonschema::validator_for(&schema)
            .map_err(|error| anyhow!("not a valid JSON Schema at `{}`: {error}", error.instance_path()))?;
        let allows_objects =
            |kind: &Value| kind == "object" || kind.as_array().is_some_and(|all| all.contains(&"object".into()));
        anyhow::ensure!(
            schema.is_object() && schema.get("type").is_none_or(allows_objects),
            "the schema must describe an object"
        );
        Ok(Self { defaults: defaults::Defaults::new(&schema), schema, validator })
    }

    fn conform(&self, name: &str, value: &mut Value) -> Result<bool, Rejection> {
        let filled = self.defaults.fill(value);
        if self.validator.is_valid(value) {
            return Ok(filled);
        }
        let errors = self.validator.iter_errors(value).take(MAX_ERRORS).map(|error| {
            let shown =
                if measure(error.instance()).bytes <= 80 { error.instance().to_string() } else { "the value".into() };
            let message = excerpt(&error.masked_with(shown).to_string(), 400);
            FieldError { path: excerpt(&error.instance_path().to_string(), 400), message }
        });
        Err(Rejection::unfit(name, errors.collect()))
    }
}
