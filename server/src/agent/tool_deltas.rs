//! Putting tool calls together from a stream's pieces, however a provider cuts them.

use serde_json::Value;

use super::{CallPart, Failure, Output, ToolCall};

#[derive(Default)]
pub(super) struct Calls(Vec<Building>);

struct Building {
    call: ToolCall,
    index: Option<u64>,
    part: CallPart,
}

impl Calls {
    /// Takes one entry of an OpenAI-style `delta.tool_calls`. Some servers leave `index` out, and
    /// some give every call index 0, so a new id is what starts a call.
    pub fn take_delta(&mut self, delta: &Value, output: &mut Output) -> Result<(), Failure> {
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let (id, name, index) = (text(&delta["id"]), text(&delta["function"]["name"]), delta["index"].as_u64());
        let known = self.0.iter().rposition(|known| {
            let same_id = id.as_ref().is_none_or(|id| *id == known.call.id);
            // With no id at all, a name after whole arguments is the only sign of the next call.
            let next = id.is_none()
                && name.is_some()
                && serde_json::from_str::<serde::de::IgnoredAny>(&known.call.arguments).is_ok();
            same_id && !next && (index.is_none() || known.index.is_none() || index == known.index)
        });
        let at = known
            .unwrap_or_else(|| self.start(id.unwrap_or_default(), name.clone().unwrap_or_default(), index, output));
        if self.0[at].call.name.is_empty() {
            self.0[at].call.name = name.unwrap_or_default();
        }
        self.extend_with(at, &delta["function"]["arguments"], output)
    }

    /// Takes a call with all of its arguments so far.
    pub fn take_so_far(&mut self, id: &str, name: &str, arguments: &str, output: &mut Output) -> Result<(), Failure> {
        let at = self.find(id).unwrap_or_else(|| self.start(id.into(), name.into(), None, output));
        self.extend(at, arguments.get(self.0[at].call.arguments.len()..).unwrap_or_default(), output)
    }

    /// Takes a call that comes in one piece. Its id may be that of another.
    pub fn take_whole(
        &mut self,
        id: String,
        name: String,
        arguments: &Value,
        output: &mut Output,
    ) -> Result<(), Failure> {
        let at = self.start(id, name, None, output);
        self.extend_with(at, arguments, output)
    }

    /// Takes more of the arguments of the call with this id, or of the last call. Returns whether there is one.
    pub fn take_more(&mut self, id: Option<&str>, more: &str, output: &mut Output) -> Result<bool, Failure> {
        let at = id.map_or(self.0.len().checked_sub(1), |id| self.find(id));
        at.map_or(Ok(false), |at| self.extend(at, more, output).map(|()| true))
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut ToolCall> {
        self.find(id).map(|at| &mut self.0[at].call)
    }

    pub fn finish(self) -> Vec<ToolCall> {
        self.0.into_iter().map(|building| building.call).collect()
    }

    fn find(&self, id: &str) -> Option<usize> {
        self.0.iter().rposition(|known| known.call.id == id)
    }

    fn start(&mut self, id: String, name: String, index: Option<u64>, output: &mut Output) -> usize {
        let part = output.start_call(&name);
        self.0.push(Building { call: ToolCall { id, name, ..ToolCall::default() }, index, part });
        self.0.len() - 1
    }

    /// Arguments come as text, or else whole.
    fn extend_with(&mut self, at: usize, arguments: &Value, output: &mut Output) -> Result<(), Failure> {
        match arguments {
            Value::Null => self.extend(at, "", output),
            Value::String(more) => self.extend(at, more, output),
            whole => self.extend(at, &whole.to_string(), output),
        }
    }

    fn extend(&mut self, at: usize, more: &str, output: &mut Output) -> Result<(), Failure> {
        self.0[at].call.arguments += more;
        output.arguments(self.0[at].part, more)
    }
}
