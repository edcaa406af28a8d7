//! A real Prometheus, with the shipped rules and dashboard, scrapes a head with nfsd and Slurm.

use std::fs;
use std::process::{Command, Stdio};

use headwatch_lab::fake_aws::list;
use headwatch_lab::{Process, sh, wait_for, wait_until};
use serde_json::Value;

use super::Scenario;
use crate::guest::disk::{Disk, EXPORT};
use crate::guest::fleet::Fleet;
use crate::guest::slurm::Slurm;
use crate::guest::{headwatch, nfsd, users};

pub const SCENARIOS: &[Scenario] = &[("scraped_by_prometheus", scraped_by_prometheus)];

const RULES: &str = include_str!("../../../../deploy/prometheus/rules.yml");
const DASHBOARD: &str = include_str!("../../../../deploy/prometheus/grafana.json");
const CONFIG: &str = "global: { scrape_interval: 2s, evaluation_interval: 2s }
rule_files: [rules.yml]
scrape_configs: [{ job_name: headwatch, static_configs: [{ targets: ['127.0.0.1:9849'] }] }]";
const SETTINGS: &str = "cluster = 'hpc'
prometheus.listen = '127.0.0.1:9849'
slurm = { interval = '2s', deadline = '5s', down_after = '2s' }
findings = { boot_grace = '0s', resolve_after = '2s' }";
/// A guest has no EBS volume and no ParallelCluster.
const NOT_HERE: [&str; 2] = ["headwatch_ebs_", "headwatch_fleet_"];

/// The first value of the answer, or `None` if it is empty. A query that Prometheus refuses fails the test.
#[track_caller]
fn value_of(query: &str) -> Option<f64> {
    let query = query.replace("$cluster", "hpc").replace("$__rate_interval", "30s");
    let mut answer =
        ureq::post("http://127.0.0.1:9090/api/v1/query").send_form([("query", &*query)]).expect(&query);
    let answer: Value = serde_json::from_reader(answer.body_mut().as_reader()).unwrap();
    answer["data"]["result"][0]["value"][1].as_str()?.parse().ok().filter(|value: &f64| !value.is_nan())
}

fn scraped_by_prometheus() {
    fs::create_dir_all("/run/prometheus").unwrap();
    fs::write("/run/prometheus/prometheus.yml", CONFIG).unwrap();
    fs::write("/run/prometheus/rules.yml", RULES).unwrap();
    let flags = "--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:9090";
    let mut prometheus = Command::new("prometheus");
    let _prometheus = Process::start(
        prometheus.args(flags.split(' ')).current_dir("/run/prometheus").stderr(Stdio::null()),
    );

    nfsd::start(16);
    let disk = Disk::in_memory();
    let fleet = Fleet::mount(2, 20, EXPORT);
    let _reader = users::uncached_reader(fleet.path(0, "file0"), "/export/disk/file0".into());
    let mut slurm = Slurm::with_nodes(1, "");
    let mut daemon = headwatch(SETTINGS).started(&[]);
    wait_until("Prometheus", 120, || ureq::get("http://127.0.0.1:9090/-/ready").call().is_ok());

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets = list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"]));
    let (of_findings, of_figures): (Vec<&Value>, Vec<&Value>) =
        targets.partition(|target| target["legendFormat"] == "{{severity}} {{kind}}");
    for query in of_figures.iter().map(|target| target["expr"].as_str().unwrap()) {
        if NOT_HERE.iter().any(|name| query.contains(name)) {
            assert_eq!(value_of(query), None, "{query}");
        } else {
            wait_for(query, 90, || value_of(query));
        }
    }
    let firing = r#"ALERTS{alertstate="firing"}"#;
    assert_eq!(value_of(firing), None);
    sh(
        "curl -sSf http://127.0.0.1:9849/metrics >/run/prometheus/page; promtool check metrics </run/prometheus/page",
    );

    disk.slow_down(150);
    slurm.kill_controller();
    let share_up_to = |seconds: &str| {
        let name = "headwatch_nfsd_request_duration_seconds";
        value_of(&format!("sum(rate({name}_bucket{{le='{seconds}'}}[12s])) / sum(rate({name}_count[12s]))"))
    };
    wait_until("the histogram to show the delay", 90, || {
        share_up_to("0.25").zip(share_up_to("0.1")).is_some_and(|(slow, quick)| slow - quick > 0.5)
    });
    disk.slow_down(0);
    let alert = r#"ALERTS{alertstate="firing",alertname="HeadwatchCriticalFinding",kind="slurm-unreachable",cluster="hpc"}"#;
    wait_for(alert, 90, || value_of(alert));
    assert!(value_of(of_findings[0]["expr"].as_str().unwrap()) >= Some(1.0));
    slurm.start_controller();
    wait_until("the alert to end", 90, || value_of(firing).is_none());
    daemon.stop();
}
