//! Alarms and templates, against the emulator and cfn-lint.

use std::fs;

use headwatch_lab::daemon::Headwatch;
use headwatch_lab::emulator::Emulator;
use headwatch_lab::{assert_says, sh, wait_until};
use serde_json::{Value, json};

use crate::host::binary;

const TOPIC: &str = "[alerts]\ntopic_arn = 'arn:aws:sns:us-east-1:000000000000:phone'";

fn headwatch(aws: &Emulator, config: &str) -> Headwatch {
    Headwatch::new(binary(), "/nonexistent", config).aws(&aws.endpoint)
}

pub fn apply_and_destroy_touch_only_their_own() {
    let aws = Emulator::start();
    let put = |name: &str, description: &str| {
        let alarm = json!({
            "AlarmName": name, "AlarmDescription": description, "Namespace": "N", "MetricName": "M", "Statistic": "Sum",
            "Period": 60, "EvaluationPeriods": 1, "Threshold": 1, "ComparisonOperator": "LessThanThreshold",
        });
        aws.cloudwatch("PutMetricAlarm", &alarm);
    };
    let names = |keep: fn(&Value) -> bool| {
        let mut names: Vec<String> = aws
            .alarms("headwatch/a/")
            .iter()
            .filter(|a| keep(a))
            .map(|a| a["AlarmName"].as_str().unwrap()[12..].into())
            .collect();
        names.sort();
        names
    };
    let paging = || {
        let paging = names(|alarm| alarm["AlarmActions"][0].is_string());
        assert_eq!(names(|alarm| alarm["OKActions"][0].is_string()), paging);
        paging
    };
    let dashboards = || aws.cloudwatch("ListDashboards", &json!({})).to_string();
    put("headwatch/a/by-hand", "Mine.");
    put("headwatch/a/obsolete", "Old. (Made by headwatch aws apply.)");
    headwatch(&aws, "cluster = 'a-b'").run(&["aws", "apply"]);

    let cluster = headwatch(&aws, &format!("cluster = 'a'\n{TOPIC}"));
    for _ in 0..2 {
        cluster.run(&["aws", "apply"]);
        assert_eq!(
            names(|_| true),
            [
                "by-hand",
                "connection-limit",
                "critical",
                "heartbeat",
                "saturation",
                "stall",
                "undelivered-alert"
            ]
        );
    }
    assert_eq!(paging(), ["heartbeat", "undelivered-alert"]);
    assert_says(dashboards(), &["headwatch-a-us-east-1"]);
    cluster.configure(&format!("cluster = 'a'\n[cloudwatch]\nroute = 'logs'\n{TOPIC}"));
    cluster.run(&["aws", "apply"]);
    assert_eq!(paging(), ["critical", "heartbeat"]);

    cluster.run(&["aws", "destroy"]);
    cluster.run(&["aws", "destroy"]);
    assert_eq!((names(|_| true), aws.alarms("headwatch/a-b/").len()), (vec!["by-hand".into()], 6));
    assert!(!dashboards().contains("headwatch-a-us") && dashboards().contains("headwatch-a-b-us"));
}

pub fn templates_pass_cfn_lint_and_deploy() {
    let (aws, scratch) = (Emulator::start(), tempfile::tempdir().unwrap());
    let email = "--email=ops@example.com";
    let cases =
        [("", email), (TOPIC, email), ("[cloudwatch]\nroute = 'logs'", email), ("", "--all-clusters")];
    for (index, (config, flag)) in cases.into_iter().enumerate() {
        let cluster = headwatch(&aws, &format!("cluster = 'c.{index}'\n{config}"));
        let template = cluster.run(&["aws", "template", flag]);
        fs::write(scratch.path().join(format!("{index}.json")), &template).unwrap();
        if config.is_empty() {
            aws.query(
                "cloudformation",
                &[
                    ("Action", "CreateStack"),
                    ("StackName", &format!("s{index}")),
                    ("TemplateBody", &template),
                    ("Capabilities.member.1", "CAPABILITY_IAM"),
                ],
            );
        }
    }
    sh(&format!(
        "cfn-lint --regions us-east-1 cn-north-1 us-gov-west-1 --template {:?}/*.json",
        scratch.path()
    ));
    wait_until("the dashboard of all clusters", 30, || {
        aws.cloudwatch("ListDashboards", &json!({})).to_string().contains("headwatch_all_Headwatch-us-east-1")
    });
    wait_until("the stack's alarms", 30, || aws.alarms("headwatch/c.0/").len() == 6);
    headwatch(&aws, "cluster = 'c.0'").run(&["aws", "destroy"]);
    assert_eq!(aws.alarms("headwatch/c.0/").len(), 6, "the stack's alarms are not ours to remove");
}
