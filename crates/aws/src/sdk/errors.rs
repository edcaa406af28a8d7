//! Tells the cause of each of the SDK's errors.

use std::error::Error;

use aws_sdk_cloudwatch::error::{ProvideErrorMetadata, SdkError};

use crate::{Failure, Trouble};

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
