//! A real slurmctld dies, and the news leaves by each of the ways that a real head uses.

use std::sync::mpsc::{Receiver, channel};

use headwatch_lab::daemon::Headwatch;
use headwatch_lab::fake_aws::FakeAws;
use headwatch_lab::fake_webhook::{FakeWebhook, SECRET};
use headwatch_lab::http::{Servers, reply};
use headwatch_lab::tls::Tls;
use headwatch_lab::{assert_says, sh, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Scenario, scenarios};
use crate::host::binary;
use crate::host::slurm::{self, Slurm, Version};

pub const SCENARIOS: &[Scenario] =
    scenarios![self::a_dead_controller_reaches_a_webhook, self::aws_through_imdsv2_and_tls];

const DOWN: &str = "slurm-unreachable";
const AS_NOBODY: &str = "setpriv --reuid nobody --regid nogroup --clear-groups";

fn start_controller(slurm: &mut Slurm) {
    slurm.start_controller(&format!(
        "{}PartitionName=q Nodes=ALL\n",
        slurm::node("n1", 1, "CPUs=1 State=FUTURE")
    ));
}

fn config(more: &str) -> String {
    format!(
        "cluster = 'c'\n[control]\nwatch_only = true\n[findings]\nboot_grace = '0s'\nresolve_after = '2s'
         [slurm]\ninterval = '1s'\ndeadline = '60s'\ndown_after = '2s'\n{more}"
    )
}

fn headwatch(more: &str) -> Headwatch {
    // The host's kernel log is not the sandbox's.
    sh("mount --bind /dev/null /dev/kmsg");
    Headwatch::new(binary(), "/", &config(more))
}

fn wait_for_slurm(daemon: &Headwatch) {
    wait_until("a poll", 120, || daemon.status().is_ok("sources", "slurm"));
}

fn a_dead_controller_reaches_a_webhook() {
    let servers = Servers::default();
    slurm::with(Version::V22_05, |slurm| {
        start_controller(slurm);
        let hook = FakeWebhook::start_on(&servers);
        let tls = Tls::before(hook.address, "localhost");
        sh(&format!(
            "install -D {:?} /opt/headwatch; mkdir -p /etc/headwatch
            echo https://localhost:{}/{SECRET} | install -m 600 /dev/stdin /etc/headwatch/webhook-url",
            binary(),
            tls.port
        ));
        let daemon = headwatch("[alerts]\nwebhook_url_file = '/etc/headwatch/webhook-url'");
        let mut daemon = daemon.env("SSL_CERT_FILE", tls.authority()).started(&[]);
        wait_for_slurm(&daemon);

        // A user can read the config but not the URL, and can ask but not silence.
        sh(&format!("install -m 644 {:?} /etc/headwatch/headwatch.toml", daemon.config_file()));
        let as_user = |words: &str| sh(&format!("{AS_NOBODY} /opt/headwatch {words} 2>&1 || echo exit $?"));
        assert_says(as_user("silence slurm-unreachable --for 1h"), &["only root may", "exit 2"]);
        assert_eq!(as_user("silence --list"), "Nothing is silenced.");
        assert_says(as_user("check"), &["webhook-url: Permission denied", "exit 1"]);

        slurm.kill("slurmctld");
        let alert = hook.expect(DOWN, &["alert"]).remove(0);
        println!("{}", alert["text"].as_str().unwrap());
        assert_says(&alert["text"], &["c: CRITICAL slurm-unreachable", "systemctl status slurmctld"]);
        assert_says(&alert["findings"], &[r#""subjects":["slurmctld"]"#]);
        start_controller(slurm);
        assert_says(&hook.expect(DOWN, &["alert", "recovered"])[1]["text"], &["c: recovered from"]);
        daemon.assert_replays(&[DOWN]);
    });
}

/// A metadata service that, like one with IMDSv2 required, answers nothing without its token.
/// Returns its URL, and the paths that it is asked for.
fn metadata_service(servers: &Servers) -> (String, Receiver<String>) {
    let (asked, paths) = channel();
    let address = servers.serve(move |request, stream| {
        let _ = asked.send(request.target.clone());
        let expiry = (Timestamp::now() + SignedDuration::from_hours(6)).strftime("%FT%TZ").to_string();
        let keys = json!({"Code": "Success", "AccessKeyId": "ROLEKEY", "SecretAccessKey": "dummy",
            "Token": "role-token", "Expiration": expiry});
        let lifetime = request.header("x-aws-ec2-metadata-token-ttl-seconds");
        let (status, body) = match (&*request.method, &*request.target) {
            ("PUT", "/latest/api/token") if lifetime.is_some() => (200, "token".into()),
            _ if request.header("x-aws-ec2-metadata-token") != Some("token") => (401, String::new()),
            ("GET", "/latest/meta-data/placement/region") => (200, "eu-north-1".into()),
            ("GET", "/latest/meta-data/iam/security-credentials/") => (200, "head".into()),
            ("GET", "/latest/meta-data/iam/security-credentials/head") => (200, keys.to_string()),
            _ => (404, String::new()),
        };
        let headers = format!("x-aws-ec2-metadata-token-ttl-seconds: {}\r\n", lifetime.unwrap_or("0"));
        reply(stream, status, &headers, body.as_bytes());
    });
    (format!("http://{address}"), paths)
}

/// The one test that leaves the metadata client on. Its network namespace has only a loopback.
fn aws_through_imdsv2_and_tls() {
    let servers = Servers::default();
    slurm::with(Version::V22_05, |slurm| {
        start_controller(slurm);
        let (aws, hook) = (FakeAws::start_on(&servers), FakeWebhook::start_on(&servers));
        let (tls, (metadata, asked)) = (Tls::before(aws.address, "localhost"), metadata_service(&servers));
        let mut daemon = headwatch(&format!("[alerts]\nwebhook_url = '{}'", hook.url()));
        daemon.environment = vec![
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT".into(), metadata.into()),
            ("AWS_ENDPOINT_URL".into(), format!("https://localhost:{}", tls.port).into()),
            ("SSL_CERT_FILE".into(), tls.authority().into()),
        ];
        daemon.start(&[]);
        wait_for_slurm(&daemon);
        assert_says(
            daemon.outcome(&["check", "--test-alert"]).1,
            &["every AWS feature is off", "was posted"],
        );
        slurm.kill("slurmctld");
        hook.expect(DOWN, &["alert"]);
        assert_eq!((asked.try_iter().count(), aws.state().accepted.len()), (0, 0));

        daemon.configure(&config(
            "[alerts]\ntopic_arn = 'arn:aws:sns:eu-north-1:000000000000:t'\n[cloudwatch]\nenabled = true",
        ));
        wait_until("a heartbeat", 120, || !aws.data("Heartbeat").is_empty());
        start_controller(slurm);
        wait_until("the recovery", 120, || {
            aws.bodies("sns:Publish").iter().any(|it| it["Subject"] == "c: recovered from slurm-unreachable")
                && aws.log_events().iter().any(|event| event["event"] == "resolved")
        });
        assert_says(daemon.outcome(&["check"]).1, &["ok: from the instance's role"]);
        assert_says(
            Vec::from_iter(asked.try_iter()).join(" "),
            &["api/token", "placement/region", "credentials/head"],
        );
        for call in &aws.state().accepted {
            assert_says(
                call.request.header("authorization").unwrap(),
                &["Credential=ROLEKEY/", "/eu-north-1/"],
            );
            assert_eq!(call.request.header("x-amz-security-token"), Some("role-token"));
        }
    });
}
