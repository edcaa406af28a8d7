use std::time::Duration;

use headwatch_engine::alert::CALL_LIMIT;
use hyper::StatusCode;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("the URL cannot be used: {0}")]
    Url(String),
    #[error("the proxy is not a valid http or https URL")]
    Proxy,
    #[error("no secure connection: {0}")]
    Tls(String),
    #[error("no connection: {0}")]
    Unreachable(String),
    #[error("no answer within {} s", CALL_LIMIT.as_secs())]
    Timeout,
    /// The answer's body is left unread, since it may repeat the URL.
    #[error("the server answered {status}")]
    Refused { status: StatusCode, retry_after: Option<Duration> },
}

impl Failure {
    fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(status.as_u16()) } else { None }
    }

    /// Whether it may pass with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Timeout)
            || matches!(self.status(), Some(408 | 429 | 500..))
    }

    /// Whether the server, or a firewall before it, may have objected to this one message.
    pub fn may_be_about_content(&self) -> bool {
        matches!(self.status(), Some(400 | 403 | 406 | 413 | 422))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { None }
    }

    pub fn fix(&self) -> &'static str {
        match (self, self.status()) {
            (Self::Url(_), _) => "Correct webhook_url or webhook_url_file under [alerts] in headwatch.toml.",
            (Self::Proxy, _) | (_, Some(407)) => {
                "Correct proxy under [aws] in headwatch.toml, or HTTPS_PROXY."
            }
            (Self::Tls(_), _) => {
                "Check this machine's clock, and that it trusts the webhook's certificate. For a private authority, \
                 add it to the system's certificates, and restart headwatch."
            }
            (Self::Unreachable(_) | Self::Timeout, _) => {
                "Check that the webhook's server runs, and the route to it. To go through a proxy, set proxy under \
                 [aws] in headwatch.toml."
            }
            _ if self.is_transient() => "The webhook's server is busy or broken. headwatch keeps trying.",
            (_, Some(300..=399)) => {
                "headwatch follows no redirect. Set the webhook's final URL under [alerts]."
            }
            (_, Some(401 | 403 | 404 | 410)) => {
                "The webhook's URL is wrong or revoked, or its channel is gone. Set a new one under [alerts]."
            }
            _ => {
                "The webhook must accept a JSON POST with `text` and `findings`. Check its URL under [alerts]."
            }
        }
    }
}
