//! Runs a file's collective calls one at a time, in the order in which they were made.
//!
//! Their exchanges and agreements then match on all ranks however many are outstanding, and only
//! one of them holds buffers.

use std::collections::VecDeque;

use muster_engine::{Engine, RequestId};
use parking_lot::Mutex;

use crate::Result;

/// Those who wait, if a call is under way.
#[derive(Default)]
pub(crate) struct Turns(Mutex<Option<VecDeque<RequestId>>>);

pub(crate) struct Turn<'a>(&'a Turns, &'a Engine);

impl Turns {
    /// The call takes its place when it is first polled.
    pub async fn take<'a>(&'a self, engine: &'a Engine) -> Result<Turn<'a>> {
        let place = match &mut *self.0.lock() {
            Some(waiting) => Some(engine.start_gate().inspect(|&id| waiting.push_back(id))?),
            idle => idle.replace(VecDeque::new()).and(None),
        };
        if let Some(place) = place {
            engine.join(place).await?;
        }
        Ok(Turn(self, engine))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut waiting = self.0.0.lock();
        match waiting.as_mut().and_then(VecDeque::pop_front) {
            Some(next) => self.1.complete_external(next).expect("a call waits for it"),
            None => *waiting = None,
        }
    }
}
