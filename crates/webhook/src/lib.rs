//! Posts an alert to a webhook. The URL is a secret, so no error here holds any part of it.

mod client;
mod failure;
mod payload;
pub mod proxy;

pub use client::Webhook;
pub use failure::Failure;
pub use payload::Form;
