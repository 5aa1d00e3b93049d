//! The endpoints for Vercel AI's `useChat`.

use std::ops::ControlFlow;

use artifactr_core::{Event, Rejection, ThreadId, command::AnswerDeferred};
use axum::{
    http::{HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};

pub use super::ui_chunks::UiMessage;
use super::{
    intake,
    story::{Beat, Narrator, Story},
    ui_chunks::Chunker,
};
use crate::{
    Delivery, Error, EventRange, Listing, Subscription, Workspace,
    http::{
        event_stream::{self, Chunks, Dialect},
        extract::{JsonBody, Opened, Query},
        refusal::Refusal,
        rest::listing,
    },
    runs,
};

const DONE: &str = "data: [DONE]\n\n";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChatRequest {
    id: ThreadId,
    #[serde(default)]
    messages: Vec<UiMessage>,
    /// What a transport sends that has been set to send only the last message.
    message: Option<UiMessage>,
    trigger: Option<String>,
    message_id: Option<String>,
    /// What some chat UIs add.
    tools: Option<Value>,
    system: Option<String>,
}

/// Send a `useChat` request.
///
/// The chat's `id` is the thread, which is created on first use. New messages and answers are
/// taken from the request, and the run streams back as UI message chunks.
#[utoipa::path(post, path = "/v1/workspaces/{workspace_id}/chat", tag = "chat",
    request_body(content = ref("#/components/schemas/ChatRequest"), content_type = "application/json"),
    responses((status = 200, description = "The run, or an error chunk.", content_type = "text/event-stream", body = str)))]
pub async fn send_chat(opened: Opened, JsonBody(request, _room): JsonBody<ChatRequest>) -> Response {
    let started = start(&opened.workspace, request).await;
    ui_stream(match started {
        Ok((stream, subscription)) => event_stream::respond(opening(), subscription, stream, &opened.caller),
        Err(error) => {
            let mut chunks = Chunks::default();
            fail(error.into_rejection().message(), &mut chunks);
            event_stream::respond_once(chunks)
        }
    })
}

/// Follow the reply that a thread's agent is writing, from its start.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/chat/{thread_id}/stream", tag = "chat",
    responses((status = 200, description = "The reply.", content_type = "text/event-stream", body = str), (status = 204, description = "No run is running.")))]
pub async fn resume_chat(Opened { workspace, path, caller }: Opened) -> Result<Response, Refusal> {
    let thread_id = path.get("thread_id")?;
    let Some(reply) = workspace.reply_under_way(&thread_id).await? else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let (story, subscription) = intake::follow(&workspace, &thread_id, reply).await?;
    Ok(ui_stream(event_stream::respond(
        opening(),
        subscription,
        UiStream { story, chunker: Chunker::default() },
        &caller,
    )))
}

/// A thread's history as UI messages, for `useChat` to start from.
///
/// A reply that is still being written is left out: the resume route gives it whole. The paging counts events.
#[utoipa::path(get, path = "/v1/workspaces/{workspace_id}/chat/{thread_id}/messages", tag = "chat", params(Query<EventRange>),
    responses((status = 200, description = "The messages, oldest first; none if the thread is new.", body = ref("#/components/schemas/UiMessageList"))))]
pub async fn list_chat_messages(
    Opened { workspace, path, .. }: Opened,
    Query(range): Query<EventRange>,
) -> Result<Response, Refusal> {
    let events = match workspace.thread_events(&path.get("thread_id")?, range).await {
        Err(Error::Rejected(Rejection::NotFound { .. })) => Box::pin(futures_util::stream::empty()),
        events => events?,
    };
    listing(messages_of(events)).await
}

fn messages_of(events: Listing<crate::StoredEvent>) -> Listing<UiMessage> {
    Box::pin(async_stream::try_stream! {
        let (mut narrator, mut chunker, mut running) = (Narrator::default(), Chunker::default(), false);
        // The reply being built, and the messages that people posted while it was.
        let (mut reply, mut meanwhile) = (None::<UiMessage>, Vec::new());
        for await event in events {
            let envelope = event?.envelope()?;
            match &envelope.event {
                Event::MessagePosted { message_id, content, run_id: None, kind, .. } => {
                    let (parts, metadata) = (vec![json!({"type": "text", "text": content})], json!({"actor": envelope.actor, "ts": envelope.ts, "kind": kind}));
                    meanwhile.push(UiMessage { id: message_id.to_string(), role: "user".into(), parts, metadata });
                }
                Event::RunStarted { .. } => running = true,
                Event::RunPaused { .. } | Event::RunEnded { .. } => running = false,
                _ => {}
            }
            let has_ended = matches!(envelope.event, Event::RunEnded { .. });
            let mut beats = Vec::new();
            narrator.event(envelope, &mut beats);
            for beat in beats {
                if let Beat::Reply { id, .. } = &beat {
                    let next = UiMessage { id: id.clone(), role: "assistant".into(), parts: Vec::new(), metadata: json!({}) };
                    chunker = Chunker::default();
                    for message in reply.replace(next).filter(|reply| !reply.parts.is_empty()).into_iter().chain(std::mem::take(&mut meanwhile)) {
                        yield message;
                    }
                }
                chunker.chunks(beat).into_iter().for_each(|chunk| if let Some(reply) = &mut reply { reply.apply(chunk) });
            }
            if has_ended || reply.is_none() {
                for message in reply.take().filter(|reply| !reply.parts.is_empty()).into_iter().chain(std::mem::take(&mut meanwhile)) {
                    yield message;
                }
            }
        }
        for message in reply.filter(|reply| !running && !reply.parts.is_empty()).into_iter().chain(meanwhile) {
            yield message;
        }
    })
}

async fn start(workspace: &Workspace, request: ChatRequest) -> Result<(UiStream, Subscription), Error> {
    let ChatRequest { id: thread_id, mut messages, message, trigger, message_id, tools, system } = request;
    messages.extend(message);
    let edits_a_message =
        messages.last().is_some_and(|last| last.role == "user" && Some(&last.id) == message_id.as_ref());
    if trigger.as_deref() == Some("regenerate-message") || edits_a_message {
        return Err(Rejection::invalid(
            "trigger",
            "a message cannot be regenerated or edited, as the thread is shared; send a new one",
        )
        .into());
    } else if tools.is_some_and(|tools| tools != json!({}) && tools != json!([])) {
        return Err(Rejection::invalid("tools", intake::NO_FRONTEND_TOOLS).into());
    } else if system.is_some_and(|system| !system.is_empty()) || messages.iter().any(|message| message.role == "system")
    {
        return Err(Rejection::invalid("messages", intake::NO_SYSTEM_MESSAGES).into());
    }
    let mut chunker = Chunker::default();
    let mut answers = Vec::new();
    if let Some(last) = messages.last().filter(|last| last.role == "assistant") {
        chunker.asked = last
            .parts
            .iter()
            .filter(|part| part.get("approval").is_some())
            .filter_map(|part| Some(part["toolCallId"].as_str()?.into()))
            .collect();
        chunker.calls = last.parts.iter().filter_map(|part| Some(part["toolCallId"].as_str()?.into())).collect();
        answers = answers_in(workspace, &thread_id, last).await?;
    }
    let first_new = messages.iter().rposition(|message| message.role != "user").map_or(0, |last| last + 1);
    let said = messages
        .drain(first_new..)
        .map(|message| intake::said(message.id, &message.parts))
        .collect::<Result<_, _>>()?;
    let reply = runs::converse(workspace, &thread_id, answers, said).await?;
    let (story, subscription) = intake::follow(workspace, &thread_id, reply).await?;
    Ok((UiStream { story, chunker }, subscription))
}

/// The answers that a client has put into the last step of a reply.
async fn answers_in(
    workspace: &Workspace,
    thread_id: &ThreadId,
    reply: &UiMessage,
) -> Result<Vec<AnswerDeferred>, Error> {
    let named = reply.metadata["run_id"].as_str().and_then(|id| id.parse().ok());
    let Some(run_id) = named.or(workspace.thread(thread_id).await?.run_id.clone()) else { return Ok(Vec::new()) };
    let last_step = reply.parts.rsplit(|part| part["type"] == "step-start").next().unwrap_or_default();
    let answers = last_step.iter().filter_map(|part| {
        let (answer, approved) = match part["state"].as_str()? {
            "approval-responded" => {
                (part["approval"].get("reason").cloned(), Some(part["approval"]["approved"].as_bool()?))
            }
            _ if part["type"] == "tool-ask_user" => (Some(part.get("output").or(part.get("errorText"))?.clone()), None),
            _ => return None,
        };
        Some(AnswerDeferred {
            run_id: run_id.clone(),
            tool_call_id: part["toolCallId"].as_str()?.into(),
            answer,
            approved,
        })
    });
    Ok(answers.collect())
}

/// Something to send at once, so that the client gets the headers while a message waits for its turn.
fn opening() -> Chunks {
    let mut chunks = Chunks::default();
    chunks.raw(": open\n\n");
    chunks
}

fn ui_stream(mut response: Response) -> Response {
    response.headers_mut().insert("x-vercel-ai-ui-message-stream", HeaderValue::from_static("v1"));
    response
}

fn fail(why: &str, out: &mut Chunks) {
    out.data(&json!({"type": "error", "errorText": why}));
    out.raw(DONE);
}

struct UiStream {
    story: Story,
    chunker: Chunker,
}

impl Dialect for UiStream {
    async fn translate(&mut self, delivery: Delivery, out: &mut Chunks) -> Result<ControlFlow<()>, Error> {
        for beat in self.story.take(delivery).await? {
            let is_told = match &beat {
                Beat::Changed(envelope) => self.story.is_from_here(envelope),
                Beat::Paused { .. } => self.story.is_over,
                _ => true,
            };
            if is_told {
                self.chunker.chunks(beat).iter().for_each(|chunk| out.data(chunk));
            }
        }
        if !self.story.is_over {
            return Ok(ControlFlow::Continue(()));
        }
        self.chunker.finish().iter().for_each(|chunk| out.data(chunk));
        out.raw(DONE);
        Ok(ControlFlow::Break(()))
    }

    fn break_off(&mut self, why: &str, out: &mut Chunks) {
        fail(&format!("{why}; the run goes on, and the resume route follows it again"), out);
    }
}
