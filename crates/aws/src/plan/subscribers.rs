//! Who is subscribed to the topic, and under which names in the template.
//!
//! A subscription's name must never change. CloudFormation would subscribe under the new name, get
//! the same subscription back from SNS, and then delete it under the old name.

use std::collections::BTreeMap;

use serde_json::{Value, json};

const TYPE: &str = "AWS::SNS::Subscription";
const LONGEST_NAME: usize = 255;

#[derive(Debug, thiserror::Error)]
pub enum SubscriberError {
    #[error("{0} is too long for an address")]
    TooLong(String),
    #[error("{0} is not subscribed, so it cannot be removed")]
    NotSubscribed(String),
}

/// Each subscription's properties, by its logical id.
#[derive(Default)]
pub struct Subscribers(BTreeMap<String, Value>);

impl Subscribers {
    pub fn of(template: &Value) -> Self {
        let resources = template["Resources"].as_object().into_iter().flatten();
        let kept = resources.filter(|(_, it)| it["Type"] == TYPE && it["Properties"].is_object());
        Self(kept.map(|(name, resource)| (name.clone(), resource["Properties"].clone())).collect())
    }

    pub fn add(&mut self, email: &str) -> Result<(), SubscriberError> {
        let name = logical_id(email);
        if name.len() > LONGEST_NAME {
            return Err(SubscriberError::TooLong(email.into()));
        }
        if !self.0.values().any(|it| it["Endpoint"] == email) {
            self.0.insert(name, json!({"Protocol": "email", "Endpoint": email}));
        }
        Ok(())
    }

    pub fn remove(&mut self, email: &str) -> Result<(), SubscriberError> {
        let removed = self.0.extract_if(.., |_, it| it["Endpoint"] == email).count();
        if removed > 0 { Ok(()) } else { Err(SubscriberError::NotSubscribed(email.into())) }
    }

    pub(super) fn resources(&self, topic: &Value) -> impl Iterator<Item = (&str, Value)> {
        self.0.iter().map(move |(name, properties)| {
            let mut resource = json!({"Type": TYPE, "Properties": properties});
            resource["Properties"]["TopicArn"] = topic.clone();
            (name.as_str(), resource)
        })
    }
}

/// Only letters and digits are allowed. The rest is escaped, so that no two addresses share a name.
fn logical_id(email: &str) -> String {
    let escaped = email.bytes().map(|byte| match byte {
        b'a'..=b'z' | b'0'..=b'9' => char::from(byte).to_string(),
        _ => format!("X{byte:02X}"),
    });
    format!("Email{}", escaped.collect::<String>())
}
