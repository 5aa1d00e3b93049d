//! The wasm module's exports. Everything crosses as JSON text, and times as milliseconds.

use wasm_bindgen::prelude::*;

use crate::{Handle, Machine, Millis, to_json};

/// Smaller and faster than the standard one.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

/// A [`Machine`], for JavaScript.
#[wasm_bindgen]
pub struct Client(Machine);

#[wasm_bindgen]
impl Client {
    /// Takes `Options`.
    #[wasm_bindgen(constructor)]
    pub fn new(options: &str) -> Result<Client, JsError> {
        Ok(Self(Machine::new(crate::from_json(options)?)))
    }

    /// Takes an `Input`. It throws, and changes nothing, if that is malformed.
    pub fn input(&mut self, input: &str, now: f64) -> Result<(), JsError> {
        self.0.input(crate::from_json(input)?, now as Millis);
        Ok(())
    }

    /// Takes one frame from a connection, as UTF-8, since the bindings copy a string by the character.
    pub fn frame(&mut self, connection: Handle, text: &[u8], now: f64) {
        self.0.frame(connection, str::from_utf8(text).unwrap_or_default(), now as Millis);
    }

    /// The `Effect[]` of everything since the last call.
    pub fn flush(&mut self, now: f64) -> String {
        to_json(&self.0.flush(now as Millis))
    }

    /// The `Effect[]` that shows a thread's items.
    pub fn watch(&mut self, thread_id: &str) -> String {
        to_json(&thread_id.parse().map_or(Vec::new(), |id| self.0.watch(id)))
    }

    /// The `OutboxWrite[]` since the last call.
    pub fn outbox_writes(&mut self) -> String {
        to_json(&self.0.outbox_writes())
    }

    /// The confirmed state, to store and give back in `restore`.
    pub fn cache(&mut self) -> Option<String> {
        self.0.cache()
    }
}
