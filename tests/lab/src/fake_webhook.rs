//! A stand-in for a chat's incoming webhook, which fails on demand.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use serde_json::Value;

use crate::http::{Request, Servers, hang, reply};
use crate::wait_for;

/// It is in each URL, and must show up nowhere else.
pub const SECRET: &str = "s3cr3t";
pub const RETRY_AFTER_SECONDS: u64 = 3;

#[derive(Clone, Copy, Default)]
pub enum Fault {
    #[default]
    None,
    Hang,
    Status(u16),
    /// As a firewall would, it answers 403 to any message with these words.
    Dislikes(&'static str),
}

#[derive(Default)]
pub struct State {
    pub fault: Fault,
    pub accepted: Vec<Request>,
    /// When each request that it did not accept came.
    pub refused: Vec<Instant>,
}

pub struct FakeWebhook {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl FakeWebhook {
    pub fn start() -> Self {
        Self::start_on(&Servers::default())
    }

    pub fn start_on(servers: &Servers) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let address = servers.serve(move |request, stream| {
            let mut state = shared.lock().unwrap();
            let status = match state.fault {
                Fault::Hang => None,
                Fault::Status(status) => Some(status),
                Fault::Dislikes(words) if String::from_utf8_lossy(&request.body).contains(words) => Some(403),
                Fault::None | Fault::Dislikes(_) => Some(200),
            };
            // Many servers repeat the path in an error page.
            let page = format!("POST {}", request.target);
            if status == Some(200) {
                state.accepted.push(request)
            } else {
                state.refused.push(Instant::now())
            }
            drop(state);
            match status {
                None => hang(stream),
                Some(429) => {
                    reply(stream, 429, &format!("retry-after: {RETRY_AFTER_SECONDS}\r\n"), page.as_bytes())
                }
                Some(status) => reply(stream, status, "", page.as_bytes()),
            }
        });
        Self { address, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}/hooks/{SECRET}?key={SECRET}", self.address)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn fail(&self, fault: Fault) {
        self.state().fault = fault;
    }

    pub fn messages(&self) -> Vec<Value> {
        let accepted = self.state().accepted.clone();
        let json = |request: &Request| {
            assert_eq!(
                (&*request.method, request.header("content-type")),
                ("POST", Some("application/json"))
            );
            serde_json::from_slice(&request.body).unwrap()
        };
        accepted.iter().map(json).collect()
    }

    /// The messages about `kind` must come to be exactly these events.
    #[track_caller]
    pub fn expect(&self, kind: &str, events: &[&str]) -> Vec<Value> {
        let messages = wait_for(&format!("{events:?}"), 120, || {
            let about = Vec::from_iter(self.messages().into_iter().filter(|message| message["kind"] == kind));
            (about.len() >= events.len()).then_some(about)
        });
        assert_eq!(Vec::from_iter(messages.iter().map(|message| &message["event"])), events);
        messages
    }
}
