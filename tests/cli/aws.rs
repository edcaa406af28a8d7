//! The real SDK against the strict fake.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use headwatch_aws::delivery::Delivery;
use headwatch_engine::metrics::METRICS;
use headwatch_lab::daemon::Headwatch;
use headwatch_lab::fake_aws::{FakeAws, Fault, list};
use headwatch_lab::{assert_says, output_of, sh, wait_until};
use headwatch_model::Report;
use headwatch_model::report::Figures;
use serde_json::Value;

use crate::machine::Machine;

pub const ALL_ON: &str = "cluster = 'c'\n[alerts]\ntopic_arn = 'arn:aws:sns:us-east-1:000000000000:t'\n[cloudwatch]\nenabled = true\n";
const SENDER: &str = "HEADWATCH_TEST_SENDER";
const LOCKUP: &str = "watchdog: BUG: soft lockup - CPU#2 stuck for 23s! [x:1]";

pub fn subjects(aws: &FakeAws) -> Vec<String> {
    aws.bodies("sns:Publish").iter().map(|body| text(&body["Subject"])).collect()
}

fn start(machine: &Machine, aws: &FakeAws, config: &str) -> Headwatch {
    let daemon = machine.headwatch(config).aws(&aws.endpoint).started(&[]);
    daemon.wait_samples(1);
    daemon
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

/// Each series as namespace, name, dimension name and dimension value.
fn series_in_template(template: &Value) -> BTreeSet<[String; 4]> {
    let resources =
        template["Resources"].as_object().unwrap().values().map(|resource| &resource["Properties"]);
    let alarms = resources.filter(|properties| properties["MetricName"].is_string()).map(|alarm| {
        assert!(alarm["Unit"].is_null(), "a unit that differs would hide the data");
        [
            &alarm["Namespace"],
            &alarm["MetricName"],
            &alarm["Dimensions"][0]["Name"],
            &alarm["Dimensions"][0]["Value"],
        ]
        .map(text)
    });
    let body: Value = serde_json::from_str(&text(
        &template["Resources"]["Dashboard"]["Properties"]["DashboardBody"]["Fn::Sub"],
    ))
    .unwrap();
    let rows = list(&body["widgets"]).iter().flat_map(|widget| list(&widget["properties"]["metrics"]));
    alarms.chain(rows.map(|row| [0, 1, 2, 3].map(|index| text(&row[index])))).collect()
}

/// Likewise, by either route, checking each unit on the way.
fn series_sent(aws: &FakeAws) -> BTreeSet<[String; 4]> {
    let mut sent = BTreeSet::new();
    let mut add = |series: [&Value; 4], unit: &Value| {
        assert!(METRICS.iter().any(|metric| series[1] == metric.name && unit == metric.unit));
        sent.insert(series.map(text));
    };
    for body in aws.bodies("cloudwatch:PutMetricData") {
        for datum in list(&body["MetricData"]) {
            add(
                [
                    &body["Namespace"],
                    &datum["MetricName"],
                    &datum["Dimensions"][0]["Name"],
                    &datum["Dimensions"][0]["Value"],
                ],
                &datum["Unit"],
            );
        }
    }
    for event in aws.log_events() {
        let directive = &event["_aws"]["CloudWatchMetrics"][0];
        for metric in list(&directive["Metrics"]) {
            let dimension = &directive["Dimensions"][0][0];
            assert!((1..=100).contains(&list(&event[text(&metric["Name"])]).len()));
            add(
                [&directive["Namespace"], &metric["Name"], dimension, &event[text(dimension)]],
                &metric["Unit"],
            );
        }
    }
    sent
}

#[test]
fn the_template_uses_only_what_is_sent_and_allows_exactly_the_calls_made() {
    if let Some(config) = std::env::var_os(SENDER) {
        return send(config);
    }
    for route in ["metrics", "logs"] {
        let (machine, aws) = (Machine::server(), FakeAws::start());
        let mut daemon = start(&machine, &aws, &format!("{ALL_ON}route = '{route}'"));
        machine.kernel_says(LOCKUP);
        daemon.wait_for_finding("cpu-lockup", "critical", 30);
        wait_until("delivery", 30, || {
            aws.log_events().iter().any(|event| event["finding"]["kind"] == "cpu-lockup")
        });
        daemon.stop();
        let template: Value = serde_json::from_str(&daemon.run(&["aws", "template"])).unwrap();

        let statements =
            list(&template["Resources"]["HeadNodePolicy"]["Properties"]["PolicyDocument"]["Statement"]);
        let allowed: BTreeSet<String> =
            statements.iter().flat_map(|statement| list(&statement["Action"])).map(text).collect();
        let made: BTreeSet<String> = aws.state().accepted.iter().map(|call| call.action.clone()).collect();
        assert_eq!(made, allowed);
        assert_eq!(made.iter().all(|action| action.starts_with("logs:")), route == "logs");
        assert_says(
            Value::from(statements),
            &[&format!("log-group:{}:*", text(&aws.bodies("logs:PutLogEvents")[0]["logGroupName"]))],
        );

        // A directory of files has no EC2 hardware, so those figures are put into a report by hand.
        send_a_report_with_every_figure(&daemon);
        let missing: Vec<_> = series_in_template(&template).difference(&series_sent(&aws)).cloned().collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}

/// This test runs itself again to do the sending, since the SDK takes its endpoint from the environment.
fn send_a_report_with_every_figure(daemon: &Headwatch) {
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    this_test
        .arg("the_template_uses_only")
        .envs(daemon.environment.clone())
        .env(SENDER, daemon.config_file());
    output_of(&mut this_test);
}

fn send(config: OsString) {
    let settings = Arc::new(toml::from_str(&std::fs::read_to_string(config).unwrap()).unwrap());
    let mut figures = serde_json::to_value(Figures::default()).unwrap();
    let unknown = figures
        .as_object_mut()
        .unwrap()
        .iter_mut()
        .filter(|(name, value)| value.is_null() && *name != "disk");
    unknown.for_each(|(_, value)| *value = 1.into());
    figures["fleet_protected"] = true.into();
    let report = Report {
        time: jiff::Timestamp::now(),
        figures: serde_json::from_value(figures).unwrap(),
        ..Report::default()
    };
    let mut delivery = Delivery::start(Arc::clone(&settings)).unwrap();
    delivery.submit(&report, Vec::new(), &settings);
    delivery.flush();
    wait_until("the report to be sent", 30, || delivery.is_idle());
}

#[test]
fn with_every_feature_off_nothing_is_sent() {
    let (machine, aws) = (Machine::server(), FakeAws::start());
    let mut daemon = start(&machine, &aws, "");
    machine.kernel_says(LOCKUP);
    daemon.wait_for_finding("cpu-lockup", "critical", 30);
    daemon.outcome(&["check"]);
    daemon.stop();
    assert_eq!(aws.state().accepted.len(), 0);
}

#[test]
fn each_failure_names_its_cure() {
    let (machine, aws) = (Machine::server(), FakeAws::start());
    aws.fail("cloudwatch", Fault::Refuse("AccessDenied", "no"));
    let daemon = start(&machine, &aws, ALL_ON);
    assert_says(daemon.wait_for_finding("sink-failing", "warning", 30), &["Allow cloudwatch:PutMetricData"]);
    let (code, said) = daemon.outcome(&["aws", "apply"]);
    assert_eq!(code, 2);
    assert_says(said, &["Grant this policy", "cloudwatch:PutMetricAlarm"]);
    for (fault, cure) in [
        (Fault::Refuse("ExpiredToken", "expired"), "credentials"),
        (Fault::Refuse("SignatureDoesNotMatch", "Signature expired: 2020 is now earlier than"), "chronyc"),
        (Fault::Reset, "proxy"),
    ] {
        aws.fail("cloudwatch", fault);
        wait_until(cure, 90, || {
            daemon
                .status()
                .finding("sink-failing")
                .is_some_and(|finding| text(&finding["fix"]).contains(cure))
        });
    }
    drop(daemon);

    let mut daemon = machine.headwatch("[cloudwatch]\nenabled = true");
    daemon.environment.retain(|(name, _)| name != "AWS_REGION");
    assert_says(
        daemon.started(&[]).wait_for_finding("sink-failing", "warning", 30),
        &["Set region under [aws]"],
    );
}

#[test]
fn events_that_logs_leaves_out_are_counted_and_not_sent_again() {
    let (machine, aws) = (Machine::server(), FakeAws::start());
    aws.fail("logs", Fault::TooNew);
    let mut daemon = start(&machine, &aws, ALL_ON);
    assert_says(daemon.wait_for_finding("sink-failing", "warning", 30), &["too new", "chronyc"]);
    assert!(daemon.status().0["daemon"]["losses"]["aws_parcels_lost"].as_u64() >= Some(1));
    daemon.stop();
    assert_eq!(aws.log_events().iter().filter(|event| text(&event["text"]).ends_with("started")).count(), 1);
}

#[test]
fn an_encrypted_topic_gets_advice_about_its_key() {
    let (machine, aws) = (Machine::server(), FakeAws::start());
    aws.fail("sns", Fault::Refuse("KMSAccessDenied", "no"));
    assert_says(
        machine.headwatch(ALL_ON).aws(&aws.endpoint).outcome(&["check", "--test-alert"]).1,
        &["kms:Decrypt"],
    );
}

#[test]
fn an_undelivered_alert_is_a_metric_and_arrives_once_after_a_kill() {
    let (machine, aws) = (Machine::server(), FakeAws::start());
    aws.fail("sns", Fault::Refuse("AuthorizationError", "no"));
    let mut daemon = start(&machine, &aws, ALL_ON);
    machine.kernel_says(LOCKUP);
    assert_says(daemon.wait_for_finding("sink-failing", "warning", 30), &["Allow sns:Publish"]);
    wait_until("the metric", 30, || {
        aws.data("UndeliveredAlerts").iter().any(|datum| datum["StatisticValues"]["Maximum"] == 1.0)
    });
    daemon.kill();
    aws.fail("", Fault::None);
    daemon.start(&[]);
    daemon.wait_samples(1);
    machine.kernel_says(LOCKUP);
    daemon.wait_for_finding("cpu-lockup", "critical", 30);
    daemon.stop();
    assert_eq!(subjects(&aws), ["c: CRITICAL cpu-lockup"]);
    assert_says(daemon.run(&["check", "--test-alert"]), &["a test alert was sent"]);
}

#[test]
fn messages_keep_their_order_through_an_outage_and_a_reboot() {
    let (machine, aws) = (Machine::server(), FakeAws::start());
    aws.fail("sns", Fault::Reset);
    let config = format!("{ALL_ON}[findings]\nresolve_after = '1s'\nkernel_message_hold = '3s'");
    let mut daemon = start(&machine, &aws, &config);
    machine.kernel_says(LOCKUP);
    daemon.wait_for_finding("cpu-lockup", "critical", 30);
    daemon.wait_until_resolved("cpu-lockup", 30);
    machine.kernel_says(LOCKUP);
    daemon.wait_for_finding("cpu-lockup", "critical", 30);
    daemon.wait_samples(2);
    daemon.kill();

    sh(&format!("rm -r {:?}", machine.path("run")));
    machine.write("proc/sys/kernel/random/boot_id", "another");
    let refused = aws.state().refused;
    daemon.start(&[]);
    wait_until("another refusal", 30, || aws.state().refused > refused);
    aws.fail("", Fault::None);
    wait_until("every message", 60, || subjects(&aws).len() >= 4);
    daemon.stop();
    assert_eq!(subjects(&aws), ["c: CRITICAL cpu-lockup", "c: recovered from cpu-lockup"].repeat(2));
}

#[test]
fn a_hung_endpoint_delays_neither_a_raise_nor_the_exit_and_a_torn_spool_file_costs_only_itself() {
    let (machine, aws) = (Machine::server(), FakeAws::start());
    aws.fail("", Fault::Hang);
    let mut daemon = start(&machine, &aws, ALL_ON);
    wait_until("a hung call", 30, || aws.state().refused > 0);
    machine.connect(350);
    daemon.wait_samples(4);
    assert_eq!(machine.threads(), 32);
    daemon.stop();
    sh(&format!("echo '{{torn' >{:?}/spool/cloudwatch/0-0.json", daemon.state_dir));
    aws.fail("", Fault::None);
    daemon.start(&[]);
    wait_until("the raise", 30, || {
        aws.data("Raises").iter().any(|datum| datum["StatisticValues"]["Maximum"] == 1.0)
    });
    wait_until("the loss to be counted", 30, || {
        daemon.status().0["daemon"]["losses"]["aws_parcels_lost"] == 1
    });
}

#[test]
fn the_clusters_proxy_is_used() {
    let (machine, proxy) = (Machine::server(), FakeAws::start());
    machine.write("etc/parallelcluster/cfnconfig", &format!("cfn_proxy={}\n", proxy.endpoint));
    let _daemon = machine.headwatch(ALL_ON).started(&[]);
    wait_until("a heartbeat", 30, || !proxy.data("Heartbeat").is_empty());
    assert!(proxy.state().accepted.iter().all(|call| call.proxied));
}
