//! An agent in any language, behind an AG-UI endpoint.

use anyhow::Context;
use artifactr_core::DeferredKind;
use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use sse_stream::SseStream;

use super::{
    APPROVED, ASK_USER, Agent, Failure, Message, ModelSettings, Output, Reason, Reply, Request, ToolCall,
    retry::{Retries, Setback, complaint},
    tool_deltas::Calls,
};

/// A stream may carry state and metadata beside the reply, but not without end.
const MAX_STREAM_BYTES: usize = 256 << 20;

/// An [`Agent`] that is a remote AG-UI endpoint. Each request is one AG-UI run: the server's tools
/// are its frontend tools, and its interrupts pause the thread's run.
pub struct RemoteAgent {
    client: reqwest::Client,
    url: url::Url,
    settings: ModelSettings,
}

impl RemoteAgent {
    /// An agent at `settings.base_url`. The key, if there is one, is sent as a bearer token.
    pub fn new(settings: ModelSettings) -> anyhow::Result<Self> {
        let url = settings.base_url.as_deref().context("agent.base_url is missing: it is the AG-UI endpoint")?;
        Ok(Self {
            client: reqwest::Client::builder().build()?,
            url: url.parse().context("agent.base_url is not a URL")?,
            settings,
        })
    }

    fn input(&self, request: Request) -> Value {
        let context = [("instructions", &*self.settings.instructions), ("workspace", request.context)];
        let context = context.into_iter().filter(|(_, value)| !value.is_empty());
        let workspace = request.workspace;
        let mut input = json!({
            "threadId": request.thread_id,
            "runId": format!("{}-{:08x}", request.run_id, rand::random::<u32>()),
            "state": {},
            "messages": request.history.iter().enumerate().filter_map(|(at, _)| message(request.history, at)).collect::<Vec<_>>(),
            "tools": request.tools,
            "context": context.map(|(description, value)| json!({"description": description, "value": value})).collect::<Vec<_>>(),
            "forwardedProps": {"tenant": workspace.tenant(), "workspace_id": workspace.id(), "actor": workspace.actor(), "access": workspace.access()},
        });
        // An agent that keeps state by thread must not mix up threads of one name in different workspaces.
        input["threadId"] = format!(
            "{:032x}",
            xxhash_rust::xxh3::xxh3_128(
                format!("{}\n{}\n{}", workspace.tenant(), workspace.id(), request.thread_id).as_bytes()
            )
        )
        .into();
        input["forwardedProps"]["thread_id"] = json!(request.thread_id);
        let resume = resume(request.history);
        if !resume.is_empty() {
            input["resume"] = resume.into();
        }
        input
    }

    async fn attempt(&self, input: &Value, key: Option<&str>, output: &mut Output) -> Result<Reply, Setback> {
        let stall = self.settings.stall_timeout;
        let request = self.client.post(self.url.clone()).header("accept", "text/event-stream").json(input);
        let sent =
            tokio::time::timeout(stall, key.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth).send())
                .await;
        let response = sent.map_err(|_| Setback::stalled(stall))?.map_err(|error| Setback::transport(&error, true))?;
        if !response.status().is_success() {
            let (status, headers) = (response.status(), response.headers().clone());
            let start = tokio::time::timeout(stall, response.bytes_stream().next())
                .await
                .ok()
                .flatten()
                .and_then(Result::ok)
                .unwrap_or_default();
            return Err(Setback::status(status, &headers, &String::from_utf8_lossy(&start)));
        }
        if !response.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            return Err(nonsense("its answer is not an event stream").into());
        }
        let mut left = MAX_STREAM_BYTES;
        let bytes = response.bytes_stream().try_take_while(move |bytes| {
            std::future::ready(Ok(left.checked_sub(bytes.len()).map(|rest| left = rest).is_some()))
        });
        let (mut events, mut reading) = (std::pin::pin!(SseStream::from_bytes_stream(bytes)), Reading::default());
        loop {
            // The agent may have acted by now, so a stream that breaks is never tried again.
            let data = match tokio::time::timeout(stall, events.next()).await.map_err(|_| Setback::stalled(stall))? {
                Some(Ok(event)) => event.data,
                Some(Err(sse_stream::Error::Body(_))) | None => return Err(Setback::cut_short().failure.into()),
                Some(Err(error)) => return Err(nonsense(&error.to_string()).into()),
            };
            let Some(data) = data else { continue };
            let event: Value = serde_json::from_str(&data).map_err(|_| nonsense("an event is not JSON"))?;
            if reading.take(&event, output)? {
                return Ok(reading.finish(&event)?);
            }
        }
    }
}

#[async_trait]
impl Agent for RemoteAgent {
    async fn respond(&self, request: Request<'_>, output: &mut Output) -> Result<Reply, Failure> {
        let (key, input) = (self.settings.key(None)?, self.input(request));
        let mut retries = Retries::new(self.settings.max_retries, key.as_deref());
        loop {
            match self.attempt(&input, key.as_deref(), output).await {
                Ok(reply) => return Ok(reply),
                Err(setback) => retries.after(setback, output.is_empty()).await?,
            }
        }
    }
}

fn nonsense(what: &str) -> Failure {
    Failure::new(Reason::Provider, format!("the remote agent does not speak AG-UI: {what}"))
}

/// The interrupts of a reply, as the agent sent them, each with the call that stands for it here.
fn interrupts_of(message: &Message) -> &[Value] {
    let Message::Assistant { opaque: Some(opaque), .. } = message else { return &[] };
    opaque["interrupts"].as_array().map_or(&[], Vec::as_slice)
}

/// A message in AG-UI's form. Its id comes from its content, since the history's start moves and
/// agents that keep state tell messages apart by id.
fn message(history: &[Message], at: usize) -> Option<Value> {
    let last_reply = history.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
    let own_reply = history[..=at].iter().rposition(|message| matches!(message, Message::Assistant { .. }));
    let is_stand_in = |id: &str| {
        own_reply.is_some_and(|reply| {
            interrupts_of(&history[reply])
                .iter()
                .any(|interrupt| interrupt["call"] == id && interrupt["toolCallId"] != id)
        })
    };
    let mut message = match &history[at] {
        Message::User { text } => json!({"role": "user", "content": text}),
        Message::Assistant { text, calls, .. } => {
            let call = |call: &ToolCall| json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}});
            let calls: Vec<_> = calls.iter().filter(|call| !is_stand_in(&call.id)).map(call).collect();
            match calls.is_empty() {
                true if text.is_empty() => return None,
                true => json!({"role": "assistant", "content": text}),
                false => json!({"role": "assistant", "content": text, "toolCalls": calls}),
            }
        }
        // The answer to an interrupt goes in `resume`, and the agent gives that call's result itself.
        Message::Tool { call_id, .. } if is_stand_in(call_id) => return None,
        Message::Tool { call_id, .. }
            if own_reply == last_reply
                && last_reply.is_some_and(|reply| {
                    interrupts_of(&history[reply]).iter().any(|interrupt| interrupt["call"] == *call_id)
                }) =>
        {
            return None;
        }
        Message::Tool { call_id, content, .. } => json!({"role": "tool", "toolCallId": call_id, "content": content}),
    };
    let before = at.checked_sub(1).map(|before| format!("{:?}", history[before])).unwrap_or_default();
    message["id"] = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(format!("{before}{message}").as_bytes())).into();
    Some(message)
}

/// The answers to the last reply's interrupts.
fn resume(history: &[Message]) -> Vec<Value> {
    let Some(at) = history.iter().rposition(|message| matches!(message, Message::Assistant { .. })) else {
        return Vec::new();
    };
    let entry = |interrupt: &Value| {
        let call = history[at].calls().iter().find(|call| interrupt["call"] == call.id)?;
        let answer = history[at..].iter().find_map(|message| match message {
            Message::Tool { call_id, content, .. } if *call_id == call.id => Some(content),
            _ => None,
        })?;
        let wants_text = interrupt["responseSchema"].get("type").is_none_or(|kind| kind == "string");
        Some(match call.interrupt? {
            _ if answer == crate::runs::NO_RESULT => json!({"interruptId": interrupt["id"], "status": "cancelled"}),
            DeferredKind::Approval => {
                json!({"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": answer == APPROVED}})
            }
            DeferredKind::Question => {
                let payload =
                    serde_json::from_str(answer).ok().filter(|_| !wants_text).unwrap_or_else(|| json!(answer));
                json!({"interruptId": interrupt["id"], "status": "resolved", "payload": payload})
            }
        })
    };
    interrupts_of(&history[at]).iter().filter_map(entry).collect()
}

#[derive(Default)]
struct Reading {
    calls: Calls,
    message_id: Value,
}

impl Reading {
    /// Takes one event, and says whether it finishes the run. Kinds that mean nothing here are passed over.
    fn take(&mut self, event: &Value, output: &mut Output) -> Result<bool, Failure> {
        let text =
            |field: &str| event[field].as_str().ok_or_else(|| nonsense(&format!("{} has no `{field}`", event["type"])));
        let delta = event["delta"].as_str().unwrap_or_default();
        match event["type"].as_str().ok_or_else(|| nonsense("an event has no `type`"))? {
            kind @ ("TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK") => {
                if event.get("messageId").is_some_and(|id| std::mem::replace(&mut self.message_id, id.clone()) != *id) {
                    output.end_part();
                }
                output.text(if kind == "TEXT_MESSAGE_CONTENT" { text("delta")? } else { delta })?;
            }
            "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" | "THINKING_TEXT_MESSAGE_CONTENT" => {
                output.thinking(delta)?
            }
            "TEXT_MESSAGE_END" | "REASONING_MESSAGE_END" => output.end_part(),
            "TOOL_CALL_START" => self.calls.take_so_far(text("toolCallId")?, text("toolCallName")?, "", output)?,
            "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK" => {
                if let (Some(id), Some(name)) = (event["toolCallId"].as_str(), event["toolCallName"].as_str()) {
                    self.calls.take_so_far(id, name, "", output)?;
                }
                if !self.calls.take_more(event["toolCallId"].as_str(), delta, output)? {
                    return Err(nonsense("arguments came for a tool call that was not started"));
                }
            }
            "TOOL_CALL_RESULT" => {
                if let Some(call) = self.calls.get_mut(text("toolCallId")?) {
                    call.result =
                        Some(event["content"].as_str().map_or_else(|| event["content"].to_string(), Into::into));
                }
            }
            "CUSTOM" => output.app_live(text("name")?, event["value"].clone())?,
            "RUN_ERROR" => {
                return Err(Failure::new(Reason::Agent, format!("the remote agent failed: {}", complaint(event))));
            }
            "RUN_FINISHED" => return Ok(true),
            _ => {}
        }
        Ok(false)
    }

    /// An interrupt about a tool call becomes an approval of that call, and any other a question.
    fn finish(mut self, event: &Value) -> Result<Reply, Failure> {
        let mut interrupts = event["outcome"]["interrupts"].as_array().cloned().unwrap_or_default();
        let mut questions = Vec::new();
        for interrupt in &mut interrupts {
            if !interrupt["id"].is_string() {
                return Err(nonsense("an interrupt has no `id`"));
            }
            let is_approval = interrupt["reason"] == "tool_call"
                || interrupt["responseSchema"]["properties"].get("approved").is_some();
            let kind = Some(if is_approval { DeferredKind::Approval } else { DeferredKind::Question });
            interrupt["call"] =
                match interrupt["toolCallId"].as_str().and_then(|id| self.calls.get_mut(id)).filter(|_| is_approval) {
                    Some(call) => {
                        (call.interrupt, call.result) = (kind, None);
                        call.id.clone().into()
                    }
                    None => {
                        let question = interrupt
                            .get("message")
                            .filter(|message| message.is_string())
                            .unwrap_or(&interrupt["reason"]);
                        let (id, arguments) =
                            (format!("call_{:016x}", rand::random::<u64>()), json!({"question": question}).to_string());
                        questions.push(ToolCall {
                            id: id.clone(),
                            name: ASK_USER.into(),
                            arguments,
                            result: None,
                            interrupt: kind,
                        });
                        id.into()
                    }
                };
        }
        let tokens = |field: &str| {
            event["usage"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|usage| usage[field].as_u64())
                .fold(0, u64::saturating_add)
        };
        let opaque = (!interrupts.is_empty()).then(|| json!({"interrupts": interrupts}));
        Ok(Reply {
            calls: [self.calls.finish(), questions].concat(),
            input_tokens: tokens("inputTokens"),
            output_tokens: tokens("outputTokens"),
            opaque,
        })
    }
}
