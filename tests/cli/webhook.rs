//! Alerts through a webhook.
