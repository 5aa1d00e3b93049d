//! A run's tool calls. Each is logged before it is made, so a crash never repeats one.

use artifactr_core::{
    CommandId, DeferredKind, DeferredRequest, Event, Object, Outcome, Rejection, command::SetFocus, event::ToolStatus,
    json::excerpt,
};

use super::{
    Known,
    desk::Turn,
    driver::{Driver, Halt, persist},
    history::Entry,
    ops::Step,
};
use crate::{
    AgentSetup, Error, Workspace,
    agent::{ASK_USER, ToolCall},
    tools::{self, Audience, Call, Effect},
};

/// How much of a call's arguments and of its result the log shows.
const ARGUMENTS_BYTES: usize = 16 << 10;
const SUMMARY_BYTES: usize = 2 << 10;
/// The most of a result that the model is given.
const RESULT_BYTES: usize = 64 << 10;

type Returned = (ToolStatus, String);

impl Driver {
    /// Makes the calls that need nobody, in order, and returns requests for those that need a person.
    pub async fn make_calls(
        &mut self,
        setup: &AgentSetup,
        workspace: &Workspace,
        calls: &[ToolCall],
    ) -> Result<Vec<DeferredRequest>, Halt> {
        // The model wrote all of these calls knowing only this. What one of them reads is no news to the next.
        let mut known = self.memory.seen.clone();
        let mut waiting = Vec::new();
        for call in calls {
            self.log_call(call).await?;
            let arguments = match tools::arguments_from_text(&call.arguments) {
                Ok(arguments) => arguments,
                Err(rejection) => {
                    self.log_return(call, refused(&rejection)).await?;
                    continue;
                }
            };
            let returned = match (&call.result, deferral(setup, call, &arguments)) {
                (Some(result), _) => (ToolStatus::Ok, result.clone()),
                (_, Ok(Some(kind))) => {
                    let (tool_call_id, tool_name) = (call.id.clone(), call.name.clone());
                    waiting.push(DeferredRequest { tool_call_id, tool_name, kind, args: arguments });
                    continue;
                }
                (_, Ok(None)) => self.make_call(setup, workspace, call, arguments, &mut known).await?,
                (_, Err(rejection)) => refused(&rejection),
            };
            self.log_return(call, returned).await?;
        }
        Ok(waiting)
    }

    pub async fn make_approved_call(&mut self, setup: &AgentSetup, turn: &Turn, call: &ToolCall) -> Result<(), Halt> {
        let returned = match (call.interrupt, tools::arguments_from_text(&call.arguments)) {
            (Some(_), _) => (ToolStatus::Ok, crate::agent::APPROVED.into()),
            (_, Ok(arguments)) => {
                self.make_call(setup, &self.workspace(turn), call, arguments, &mut self.memory.seen.clone()).await?
            }
            (_, Err(rejection)) => refused(&rejection),
        };
        self.log_return(call, returned).await
    }

    async fn make_call(
        &mut self,
        setup: &AgentSetup,
        workspace: &Workspace,
        call: &ToolCall,
        arguments: Object,
        known: &mut Known,
    ) -> Result<Returned, Halt> {
        let Some(tool) = tools::find(&call.name, Audience::Agent) else {
            return Ok(setup.toolbox.call(&call.name, arguments).await);
        };
        let (command_id, thread_id) = (CommandId::generate(rand::random()), &self.live.thread_id);
        let reply = persist(|| async {
            let call = Call { workspace, command_id: command_id.clone(), thread: Some((thread_id, known)) };
            match tool.call(call, arguments.clone()).await {
                Ok(reply) => Ok(Ok(reply)),
                Err(Error::Rejected(rejection)) => Ok(Err(rejection)),
                Err(Error::Outage(outage)) => Err(outage),
            }
        });
        let mut reply = match reply.await? {
            Ok(reply) => reply,
            Err(rejection) => return Ok(refused(&rejection)),
        };
        if let Some(effect) = reply.effect.take() {
            self.take_note(workspace, effect, known).await?;
        }
        Ok((ToolStatus::Ok, reply.into_text()))
    }

    /// Remembers what the agent now knows, and adds what it worked on to the thread's focus.
    async fn take_note(&mut self, workspace: &Workspace, effect: Effect, known: &mut Known) -> Result<(), Halt> {
        let artifact_id = match effect {
            Effect::Read(artifact_id, version) => {
                self.memory.seen.read(&artifact_id, version);
                Some(artifact_id)
            }
            Effect::Changed { outcome: Outcome::Applied { artifact_id, version, .. }, base, .. } => {
                known.changed(&artifact_id, base, version);
                self.memory.seen.changed(&artifact_id, base, version);
                Some(artifact_id)
            }
            Effect::Changed { outcome, artifact_id, .. } => {
                if let Outcome::Proposed { proposal_id, .. } = outcome {
                    self.memory.proposals.push(proposal_id);
                }
                artifact_id
            }
        };
        let thread_id = self.live.thread_id.clone();
        let thread = persist(|| self.cell.current()).await?.state.threads.get(&thread_id).cloned();
        if let Some((id, thread)) = artifact_id.zip(thread).filter(|(id, thread)| !thread.focus.contains(id)) {
            let artifact_ids = thread.focus.iter().cloned().chain([id]).collect();
            let focus = artifactr_core::Command::SetFocus(SetFocus { thread_id, artifact_ids });
            let command_id = CommandId::generate(rand::random());
            persist(|| workspace.execute(focus.clone(), command_id.clone())).await?;
        }
        Ok(())
    }

    async fn log_call(&mut self, call: &ToolCall) -> Result<(), Halt> {
        let event = Event::ToolCalled {
            run_id: self.live.run_id.clone(),
            thread_id: self.live.thread_id.clone(),
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            args_summary: excerpt(&call.arguments, ARGUMENTS_BYTES),
        };
        self.step(Step { events: vec![event], ..Step::default() }).await
    }

    async fn log_return(&mut self, call: &ToolCall, (status, content): Returned) -> Result<(), Halt> {
        let event = Event::ToolReturned {
            run_id: self.live.run_id.clone(),
            thread_id: self.live.thread_id.clone(),
            tool_call_id: call.id.clone(),
            status,
            summary: excerpt(&content, SUMMARY_BYTES),
            tool_name: call.name.clone(),
        };
        let entries = vec![Entry::Result { call_id: call.id.clone(), content: excerpt(&content, RESULT_BYTES) }];
        self.step(Step { events: vec![event], entries, memory: Some(self.memory.clone()), ..Step::default() }).await
    }
}

/// What a call must wait for, if anything.
fn deferral(setup: &AgentSetup, call: &ToolCall, arguments: &Object) -> Result<Option<DeferredKind>, Rejection> {
    match &*call.name {
        _ if call.interrupt.is_some() => Ok(call.interrupt),
        ASK_USER => tools::check_question(arguments).map(|()| Some(DeferredKind::Question)),
        name if tools::find(name, Audience::Agent).is_some() => Ok(None),
        name => Ok(setup.toolbox.needs_approval(name).then_some(DeferredKind::Approval)),
    }
}

fn refused(rejection: &Rejection) -> Returned {
    (ToolStatus::Retry, tools::explain(rejection))
}
