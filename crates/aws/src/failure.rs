//! Turns the SDK's errors into a cause and the setting or right that cures it.

use std::error::Error;

use aws_sdk_cloudwatch::error::{ProvideErrorMetadata, SdkError};

const WRONG_CLOCK: &str =
    "This machine's clock is wrong: check `chronyc tracking`, and set it with `chronyc makestep`.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Denied,
    Credentials,
    Clock,
    NoRegion,
    NotFound,
    AlreadyExists,
    /// AWS will never accept this content.
    Invalid,
    /// The rest of the request was taken, so it must not be sent again.
    PartlyRefused,
    /// The log group would keep its events for ever. They are taken all the same.
    NoRetention,
    /// The key of an encrypted topic.
    Key,
    Throttled,
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{action}: {detail}")]
pub struct Failure {
    pub trouble: Trouble,
    /// The IAM action of the call that failed.
    pub action: &'static str,
    pub detail: String,
}

impl Failure {
    pub(crate) fn of<E, R>(action: &'static str) -> impl FnOnce(SdkError<E, R>) -> Self
    where
        SdkError<E, R>: Error + ProvideErrorMetadata,
    {
        move |error| {
            let detail = match error.code() {
                Some(code) => format!("{code}: {}", error.message().unwrap_or("no message")),
                None => {
                    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
                    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
                }
            };
            Self { trouble: classify(error.code(), &detail), action, detail }
        }
    }

    pub fn fix(&self) -> String {
        let action = self.action;
        match self.trouble {
            Trouble::Denied => format!("Allow {action} for this machine's IAM role; `headwatch aws template` holds the whole policy."),
            Trouble::Credentials => "The AWS credentials are missing or expired. Give the instance a role, run as root (ParallelCluster \
                                     keeps other users from the metadata service), and remove stale keys from /etc/headwatch/environment and ~/.aws."
                .into(),
            Trouble::Clock | Trouble::PartlyRefused => WRONG_CLOCK.into(),
            Trouble::Invalid if self.detail.contains("Timestamp") => WRONG_CLOCK.into(),
            Trouble::Key => "The topic is encrypted. Its KMS key must be enabled, and must allow kms:GenerateDataKey* and \
                             kms:Decrypt for this machine's IAM role."
                .into(),
            Trouble::NoRetention => format!(
                "Events arrive, but the log group keeps them for ever until this call succeeds. If it is denied, allow \
                 {action} for this machine's IAM role."
            ),
            Trouble::NoRegion => "Set region under [aws] in headwatch.toml, or AWS_REGION.".into(),
            Trouble::NotFound | Trouble::Invalid if action.starts_with("sns:") => {
                "Check topic_arn under [alerts] in headwatch.toml, and that the topic exists.".into()
            }
            Trouble::NotFound | Trouble::AlreadyExists | Trouble::Invalid => {
                "Check the [aws] and [cloudwatch] settings against the error.".into()
            }
            Trouble::Throttled => format!("AWS is throttling {action} in this account. headwatch keeps trying."),
            Trouble::Unreachable => "Check the route to AWS, or proxy under [aws]. A subnet without internet needs \
                                     route = \"logs\" under [cloudwatch]."
                .into(),
        }
    }
}

fn classify(code: Option<&str>, detail: &str) -> Trouble {
    let says = |words: &[&str]| words.iter().any(|word| detail.contains(word));
    let Some(code) = code else {
        return if says(&["credential", "identity"]) { Trouble::Credentials } else { Trouble::Unreachable };
    };
    let is = |starts: &[&str]| starts.iter().any(|start| code.starts_with(start));
    match () {
        () if is(&["RequestTimeTooSkewed", "RequestExpired"])
            || says(&["Signature expired", "not yet current"]) =>
        {
            Trouble::Clock
        }
        () if is(&["AccessDenied", "AuthorizationError"]) => Trouble::Denied,
        () if is(&[
            "ExpiredToken",
            "InvalidClientTokenId",
            "UnrecognizedClient",
            "InvalidSignature",
            "SignatureDoesNot",
        ]) =>
        {
            Trouble::Credentials
        }
        () if is(&["ResourceNotFound", "NotFound", "DashboardNotFound"]) => Trouble::NotFound,
        () if is(&["ResourceAlreadyExists"]) => Trouble::AlreadyExists,
        () if is(&["InvalidParameter", "MissingParameter", "MissingRequiredParameter", "Validation"]) => {
            Trouble::Invalid
        }
        () if is(&["Throttl", "TooManyRequests", "KMSThrottl"]) => Trouble::Throttled,
        () if is(&["KMS"]) => Trouble::Key,
        () => Trouble::Unreachable,
    }
}
