//! A request as providers take it. What one of them would refuse stays in the history, and would fail every later request.

use genai::{
    adapter::AdapterKind,
    chat::{CacheControl, ChatMessage, ChatRequest, ChatRole, ContentPart, MessageContent, Tool, ToolResponse},
};
use serde_json::Value;

use super::{Message, ModelSettings, Request, ToolCall};

const MAX_NAME_CHARS: usize = 64;

pub(super) struct Prompt<'a> {
    pub settings: &'a ModelSettings,
    pub adapter: AdapterKind,
}

impl Prompt<'_> {
    pub fn of(&self, request: Request, history: &[Message]) -> ChatRequest {
        let tools = request.tools.iter().map(|tool| {
            Tool::new(tool.name.clone()).with_description(&tool.description).with_schema(tool.parameters.clone().into())
        });
        let system = format!("{}\n\n{}", self.settings.instructions, request.context);
        let mut messages = Vec::new();
        history.iter().for_each(|message| self.add(message, &mut messages));
        // Anthropic caches a prompt only up to a mark, and each request of a run repeats the one before.
        if self.adapter == AdapterKind::Anthropic {
            let last = messages.pop().map(|last| last.with_options(CacheControl::Ephemeral));
            messages.extend(last);
        }
        ChatRequest::new(messages).with_system(system.trim()).with_tools(tools)
    }

    fn add(&self, message: &Message, messages: &mut Vec<ChatMessage>) {
        match (message, messages.last_mut()) {
            // Some models' templates need the roles to alternate.
            (Message::User { text } | Message::Notes { text }, Some(said)) if said.role == ChatRole::User => {
                said.content = format!("{}\n\n{text}", said.content.first_text().unwrap_or_default()).into();
            }
            (Message::User { text } | Message::Notes { text }, last) => {
                if last.is_some_and(|last| last.role == ChatRole::Tool) && self.is_mistral() {
                    messages.push(ChatMessage::assistant("Noted."));
                }
                messages.push(ChatMessage::user(text.clone()));
            }
            (Message::Assistant { text, calls, .. }, _) if text.trim().is_empty() && calls.is_empty() => {}
            (Message::Assistant { text, calls, opaque }, _) => messages.push(self.reply(text, calls, opaque.as_ref())),
            (Message::Tool { call_id, name, content }, last) => {
                let result = ToolResponse::new(self.call_id(call_id), content).with_fn_name(plain_name(name));
                // Anthropic wants the results of parallel calls in one message.
                match last.filter(|last| last.role == ChatRole::Tool) {
                    Some(results) => results.content.push(ContentPart::ToolResponse(result)),
                    None => messages.push(result.into()),
                }
            }
        }
    }

    /// Signed thinking goes back only to the model that signed it.
    fn reply(&self, text: &str, calls: &[ToolCall], opaque: Option<&Value>) -> ChatMessage {
        let own = opaque.filter(|opaque| opaque["model"] == self.settings.model);
        let mut parts: Vec<ContentPart> =
            own.and_then(|opaque| serde_json::from_value(opaque["parts"].clone()).ok()).unwrap_or_default();
        parts.extend((!text.trim().is_empty()).then(|| ContentPart::Text(text.into())));
        parts.extend(calls.iter().map(|call| {
            let fn_arguments = crate::tools::arguments_from_text(&call.arguments).unwrap_or_default().into();
            let (call_id, fn_name) = (self.call_id(&call.id), plain_name(&call.name));
            ContentPart::ToolCall(genai::chat::ToolCall { call_id, fn_name, fn_arguments, thought_signatures: None })
        }));
        ChatMessage::assistant(MessageContent::from_parts(parts))
    }

    /// Anthropic refuses some of the ids that other providers make, and those need theirs back as they were.
    fn call_id(&self, id: &str) -> String {
        match self.adapter {
            AdapterKind::Anthropic if !is_plain_name(id) => {
                format!("call_{:016x}", xxhash_rust::xxh3::xxh3_64(id.as_bytes()))
            }
            _ => id.into(),
        }
    }

    /// Mistral's models, Codestral and Devstral among them, refuse a person's message straight after a tool's result.
    fn is_mistral(&self) -> bool {
        let model = self.settings.model.to_lowercase();
        model.contains("stral") || model.contains("xtral")
    }
}

/// Whether providers take this as a tool's name.
pub(super) fn is_plain_name(name: &str) -> bool {
    plain_name(name) == name
}

/// A model can call a tool by a name that its own provider then refuses in the history.
fn plain_name(name: &str) -> String {
    let plain = |char: char| if char.is_ascii_alphanumeric() || char == '-' { char } else { '_' };
    if name.is_empty() { "_".into() } else { name.chars().take(MAX_NAME_CHARS).map(plain).collect() }
}
