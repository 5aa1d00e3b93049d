//! The AG-UI endpoint.

use std::{collections::HashMap, ops::ControlFlow};

use artifactr_core::{
    Artifact, ArtifactId, DeferredKind, DeferredRequest, Envelope, Event, PartKind, Patch, Rejection, RunId, RunStatus,
    ThreadId, command::AnswerDeferred, diff,
};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    intake,
    story::{Beat, Story},
};
use crate::{
    Delivery, Error, Subscription, Workspace,
    http::{
        event_stream::{self, Chunks, Dialect},
        extract::{JsonBody, Opened},
    },
    json,
    runs::{self, Said},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInput {
    thread_id: ThreadId,
    run_id: String,
    messages: Option<Vec<InputMessage>>,
    tools: Option<Vec<Value>>,
    context: Option<Vec<Value>>,
    resume: Option<Vec<Resume>>,
}

#[derive(Deserialize)]
struct InputMessage {
    id: String,
    role: String,
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume {
    interrupt_id: String,
    status: String,
    #[serde(default)]
    payload: Value,
}

/// Run the thread's agent for an AG-UI client.
///
/// The body is a `RunAgentInput`. Its new messages are posted to the thread, which is created on
/// first use, and the run streams back as AG-UI events. The client's `state` is never applied.
#[utoipa::path(post, path = "/v1/workspaces/{workspace_id}/ag-ui", tag = "chat",
    request_body(content = ref("#/components/schemas/AgUiRequest"), content_type = "application/json"),
    responses((status = 200, description = "The run, or RUN_ERROR.", content_type = "text/event-stream", body = str)))]
pub async fn run_agent(opened: Opened, JsonBody(input, _room): JsonBody<RunInput>) -> Response {
    let (ids, mut first) = ((input.thread_id.clone(), input.run_id.clone()), Chunks::default());
    first.data(&json!({"type": "RUN_STARTED", "threadId": ids.0, "runId": ids.1}));
    match start(&opened.workspace, input, ids, &mut first).await {
        Ok((events, subscription)) => event_stream::respond(first, subscription, events, &opened.caller),
        Err(error) => {
            let rejection = error.into_rejection();
            first.data(&json!({"type": "RUN_ERROR", "message": rejection.message(), "code": json::to_value(&rejection)["type"]}));
            event_stream::respond_once(first)
        }
    }
}

async fn start(
    workspace: &Workspace,
    input: RunInput,
    ids: (ThreadId, String),
    first: &mut Chunks,
) -> Result<(AgUiEvents, Subscription), Error> {
    let unsupported = |field: &str, why: &str| Err(Rejection::invalid(field, why).into());
    let messages = input.messages.unwrap_or_default();
    if input.tools.is_some_and(|tools| !tools.is_empty()) {
        return unsupported("tools", intake::NO_FRONTEND_TOOLS);
    } else if input.context.is_some_and(|context| !context.is_empty()) {
        return unsupported(
            "context",
            "is not supported, as the thread is shared; put it in the message or in an artifact",
        );
    } else if messages.iter().any(|message| matches!(&*message.role, "system" | "developer")) {
        return unsupported("messages", intake::NO_SYSTEM_MESSAGES);
    }
    let answers = input.resume.into_iter().flatten().map(answer).collect::<Result<_, _>>()?;
    let mut said = messages
        .into_iter()
        .rev()
        .take_while(|message| message.role == "user")
        .map(said)
        .collect::<Result<Vec<_>, _>>()?;
    said.reverse();
    let reply = runs::converse(workspace, &ids.0, answers, said).await?;
    let (story, subscription) = intake::follow(workspace, &ids.0, reply).await?;

    let mut events = AgUiEvents { story, ids, followed: HashMap::new(), parent: None };
    events.follow(&workspace.thread(&events.ids.0).await?.focus).await?;
    first.data(&json!({"type": "STATE_SNAPSHOT", "snapshot": state(events.followed.values())}));
    Ok((events, subscription))
}

fn said(InputMessage { id, content, .. }: InputMessage) -> Result<Said, Rejection> {
    match content {
        Value::String(text) => Ok(Said { id, text }),
        Value::Array(parts) => intake::said(id, &parts),
        _ => Err(intake::not_text()),
    }
}

/// An interrupt's id holds all that its answer needs, so that a repeated answer is the same command.
fn interrupt(run_id: &RunId, request: &DeferredRequest) -> Value {
    let id = format!("{}:{run_id}:{}", json::name_of(&request.kind), request.tool_call_id);
    let asked = request.args.get("question").and_then(Value::as_str).map(str::to_owned);
    let (reason, message, schema) = match request.kind {
        DeferredKind::Question => (
            "input_required",
            asked.unwrap_or_default(),
            json!({"type": "string", "examples": request.args.get("choices").filter(|choices| choices.is_array()).unwrap_or(&json!([]))}),
        ),
        DeferredKind::Approval => {
            let schema =
                json!({"type": "object", "properties": {"approved": {"type": "boolean"}}, "required": ["approved"]});
            ("tool_call", format!("Allow the call to {}?", request.tool_name), schema)
        }
    };
    json!({"id": id, "reason": reason, "message": message, "toolCallId": request.tool_call_id, "responseSchema": schema})
}

fn answer(Resume { interrupt_id, status, payload }: Resume) -> Result<AnswerDeferred, Rejection> {
    let bad = |why: &str| Rejection::invalid("resume", why);
    let mut parts = interrupt_id.splitn(3, ':');
    let (Some(kind), Some(Ok(run_id)), Some(tool_call_id)) = (parts.next(), parts.next().map(str::parse), parts.next())
    else {
        return Err(bad("`interruptId` is not one that this server gave"));
    };
    if payload.get("editedArgs").is_some() {
        return Err(bad("`editedArgs` is not supported; decline the call and say what to change"));
    }
    let (answer, approved) = match (kind, &*status) {
        ("approval", "cancelled") => (None, Some(false)),
        ("approval", _) => (
            None,
            Some(
                payload["approved"]
                    .as_bool()
                    .or(payload.as_bool())
                    .ok_or_else(|| bad("an approval takes the payload {\"approved\": true or false}"))?,
            ),
        ),
        (_, "cancelled") => (Some("(The question was dismissed without an answer.)".into()), None),
        _ if payload.is_null() => return Err(bad("a question takes its answer as `payload`")),
        _ => (Some(payload), None),
    };
    Ok(AnswerDeferred { run_id, tool_call_id: tool_call_id.into(), answer, approved })
}

/// AG-UI's state: the artifacts that the thread follows, by id.
fn state<'a>(artifacts: impl IntoIterator<Item = &'a Artifact>) -> Value {
    let entry = |Artifact { id, kind, version, archived, data, .. }: &Artifact| {
        (id.to_string(), json!({"kind": kind, "version": version, "archived": archived, "data": data}))
    };
    json!({"artifacts": artifacts.into_iter().map(entry).collect::<artifactr_core::Object>()})
}

struct AgUiEvents {
    story: Story,
    /// The client's ids for the thread and for this request.
    ids: (ThreadId, String),
    followed: HashMap<ArtifactId, Artifact>,
    /// The text message that the next tool calls belong to.
    parent: Option<String>,
}

impl AgUiEvents {
    async fn follow(&mut self, focus: &[ArtifactId]) -> Result<(), Error> {
        self.followed.retain(|id, _| focus.contains(id));
        for id in focus {
            if !self.followed.contains_key(id) {
                self.followed.insert(id.clone(), Artifact::clone(&*self.story.workspace.artifact(id).await?));
            }
        }
        Ok(())
    }

    /// The `STATE_DELTA` for a change, if the state shows it.
    async fn state_delta(&mut self, envelope: &Envelope) -> Result<Option<Value>, Error> {
        let (before, after) =
            match (&envelope.event, envelope.event.artifact_id().and_then(|id| self.followed.get_mut(id))) {
                (Event::FocusChanged { artifact_ids, .. }, _) => {
                    let before = state(self.followed.values());
                    self.follow(artifact_ids).await?;
                    (before, state(self.followed.values()))
                }
                (_, Some(artifact)) => {
                    let before = state([&*artifact]);
                    // An event from before the artifact was read does not apply, and is in the state already.
                    let _ = artifact.advance(envelope, None);
                    (before, state([&*artifact]))
                }
                _ => return Ok(None),
            };
        Ok(match diff::between(&before, &after) {
            Patch::JsonPatch { ops } if !ops.is_empty() => Some(json!({"type": "STATE_DELTA", "delta": ops})),
            _ => None,
        })
    }

    async fn events_for(&mut self, beat: Beat) -> Result<Vec<Value>, Error> {
        let (thread_id, run_id) = &self.ids;
        let finished = |outcome: Value| json!({"type": "RUN_FINISHED", "threadId": thread_id, "runId": run_id, "outcome": outcome});
        let result = |id: &str, content: &str| json!({"type": "TOOL_CALL_RESULT", "messageId": format!("{id}.result"), "toolCallId": id, "content": content, "role": "tool"});
        Ok(match beat {
            Beat::Reply { run_id, .. } => {
                vec![json!({"type": "CUSTOM", "name": "artifactr.run", "value": {"run_id": run_id}})]
            }
            Beat::Open { id, kind: PartKind::Text } => {
                vec![json!({"type": "TEXT_MESSAGE_START", "messageId": self.parent.insert(id), "role": "assistant"})]
            }
            Beat::Delta { id, kind: PartKind::Text, text } => {
                vec![json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text})]
            }
            Beat::Close { id, kind: PartKind::Text } => vec![json!({"type": "TEXT_MESSAGE_END", "messageId": id})],
            Beat::Open { id, .. } => vec![
                json!({"type": "REASONING_START", "messageId": id}),
                json!({"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}),
            ],
            Beat::Delta { id, text, .. } => {
                vec![json!({"type": "REASONING_MESSAGE_CONTENT", "messageId": id, "delta": text})]
            }
            Beat::Close { id, .. } => vec![
                json!({"type": "REASONING_MESSAGE_END", "messageId": id}),
                json!({"type": "REASONING_END", "messageId": id}),
            ],
            Beat::Called { id, name, arguments } => vec![
                json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name, "parentMessageId": self.parent.take().unwrap_or_else(|| format!("{id}.call"))}),
                json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": if arguments.is_empty() { "{}" } else { &arguments }}),
                json!({"type": "TOOL_CALL_END", "toolCallId": id}),
            ],
            Beat::Returned { id, summary, .. } => vec![result(&id, &summary)],
            Beat::Answered { id, approved: Some(false), .. } => vec![result(&id, "Declined.")],
            Beat::Answered { id, answer, approved: None } => {
                vec![result(&id, &answer.as_str().map_or_else(|| answer.to_string(), Into::into))]
            }
            Beat::Paused { run_id, requests } if self.story.is_over => {
                vec![finished(
                    json!({"type": "interrupt", "interrupts": requests.iter().map(|request| interrupt(&run_id, request)).collect::<Vec<_>>()}),
                )]
            }
            Beat::Answered { .. } | Beat::Paused { .. } => Vec::new(),
            Beat::Ended { status: RunStatus::Failed, error, reason } => vec![
                json!({"type": "RUN_ERROR", "message": error.unwrap_or_default(), "code": reason.unwrap_or_default()}),
            ],
            Beat::Ended { status, .. } => {
                vec![finished(json!({"type": if status == RunStatus::Stopped { "cancelled" } else { "success" }}))]
            }
            Beat::Changed(envelope) => self.state_delta(&envelope).await?.into_iter().collect(),
        })
    }
}

impl Dialect for AgUiEvents {
    async fn translate(&mut self, delivery: Delivery, out: &mut Chunks) -> Result<ControlFlow<()>, Error> {
        for beat in self.story.take(delivery).await? {
            self.events_for(beat).await?.iter().for_each(|event| out.data(event));
        }
        Ok(if self.story.is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn break_off(&mut self, why: &str, out: &mut Chunks) {
        out.data(&json!({"type": "RUN_ERROR", "message": format!("{why}; the run goes on, and the same request follows it again"), "code": "unavailable"}));
    }
}
