//! The form of `muster status --json`, on which programs rely.

use muster_watch::{Absence, Activity, Answer, Awaited, Frame, Role, Wait, Waiter, report};
use serde_json::{Value, json};

use super::Status;

impl Status {
    pub fn json(&self) -> Value {
        let ranks =
            self.ranks.iter().enumerate().map(|(number, (host, it))| rank(number, host, it));
        json!({
            "pid": self.pid,
            "commands": self.commands,
            "seconds": self.elapsed.as_secs_f64(),
            "ranks": Value::from_iter(ranks),
        })
    }
}

fn rank(rank: usize, host: &str, answer: &Answer) -> Value {
    let state = match answer.as_ref().map(|portrait| portrait.activity) {
        Ok(Activity::Running) => "running",
        Ok(Activity::Computing) => "computing",
        Ok(Activity::Working) => "working",
        Ok(Activity::Waiting) => "waiting",
        Err(Absence::BeforeInit | Absence::InInit) => "starting",
        Err(Absence::AfterFinalize) => "finalized",
        Err(Absence::Ended) => "ended",
        Err(Absence::NoThread | Absence::Silent) => "silent",
    };
    let portrait = answer.as_deref().ok();
    json!({
        "rank": rank,
        "host": host,
        "state": state,
        "doing": report::doing(answer),
        "pid": portrait.map(|it| it.pid),
        "call": portrait.map(|it| it.waiters.first().map_or(&it.call, |waiter| &waiter.call)),
        "seconds": portrait.map(|it| it.duration.as_secs_f64()),
        "requests": portrait.map(|it| it.depths.requests),
        "posted_receives": portrait.map(|it| it.depths.posted_receives),
        "unexpected_messages": portrait.map(|it| it.depths.unexpected_messages),
        "threads": Value::from_iter(portrait.iter().flat_map(|it| &it.waiters).map(thread)),
    })
}

fn thread(Waiter { call, stack, waits, .. }: &Waiter) -> Value {
    let frame = |Frame { function, file_and_line }: &Frame| {
        let (file, line) = file_and_line.clone().unzip();
        json!({ "function": function, "file": file, "line": line })
    };
    json!({
        "call": call,
        "stack": Value::from_iter(stack.iter().map(frame)),
        "waits": Value::from_iter(waits.iter().map(wait)),
    })
}

fn wait(Wait { on, awaited }: &Wait) -> Value {
    let (kind, tag) = match *awaited {
        Awaited::Receive { tag, .. } => ("receive", tag),
        Awaited::Send { tag, .. } => ("send", Some(tag)),
        Awaited::Collective { .. } | Awaited::Parting | Awaited::Agreement => ("collective", None),
        Awaited::Lock { .. } => ("lock", None),
        Awaited::Call { .. } | Awaited::Word { .. } | Awaited::Own(_) => ("other", None),
    };
    let object = match on.role {
        Role::Communicator => "communicator",
        Role::Window => "window",
        Role::File => "file",
    };
    let peer = awaited.peer();
    json!({
        "kind": kind,
        "object": object,
        "name": on.name,
        "peer": peer.map(|it| it.rank),
        "world_peer": peer.and_then(|it| it.world_rank),
        "tag": tag,
    })
}
