//! ParallelCluster's own clustermgtd and slurm_resume, unchanged, over Slurm 24.11 and moto's EC2.
//! The cluster `demo` has the queue `q`, with static nodes q-st-c-N and dynamic ones q-dy-c-N.
//!
//! An instance is only a record in moto, so "booting" it is starting its node's slurmd.
//! computemgtd never runs, because it shuts its machine down.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use headwatch_lab::emulator::Emulator;
use headwatch_lab::{Process, aws_environment, sh, wait_until};
use serde_json::json;

use crate::host::repository;
use crate::host::slurm::Slurm;

const EC2_PORT: u16 = 5000;
const PLUGIN: &str = "/etc/parallelcluster/slurm_plugin";
const STATUS: &str = "/run/fleet-status.json";
pub const LOGS: &str = "/var/log/parallelcluster";

pub struct Plan {
    pub static_nodes: u32,
    pub dynamic_nodes: u32,
    /// Whether a launched instance goes on to join Slurm.
    pub nodes_boot: bool,
    pub boot_timeout: u32,
    /// More lines for slurm.conf.
    pub slurm: &'static str,
}

pub const SOUND: Plan =
    Plan { static_nodes: 0, dynamic_nodes: 0, nodes_boot: true, boot_timeout: 600, slurm: "" };
pub const FAILURES_TO_PROTECT: u32 = 6;

pub struct ControlPlane {
    pub nodes_boot: bool,
    /// Each node's instance and slurmd.
    booted: BTreeMap<String, (String, Process)>,
    clustermgtd: Option<Process>,
    _ec2: Process,
}

fn program(name: &str) -> PathBuf {
    repository().join("target/fleet/bin").join(name)
}

fn environment() -> Vec<(String, String)> {
    let endpoint = format!("http://127.0.0.1:{EC2_PORT}");
    let more = [("AWS_DEFAULT_REGION", "us-east-1"), ("PATH", "/usr/local/bin:/usr/bin:/bin")];
    aws_environment(&endpoint)
        .into_iter()
        .chain(more)
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn python(name: &str) -> Command {
    let mut command = Command::new(program(name));
    command.env_clear().envs(environment());
    command
}

pub fn script(path: &str, body: &str) {
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    sh(&format!("chmod 755 {path}"));
}

impl ControlPlane {
    /// Everything but clustermgtd.
    pub fn prepare(slurm: &mut Slurm, plan: &Plan) -> Self {
        sh(&format!(
            "mkdir -p /run/ec2 {PLUGIN} {LOGS} /opt/slurm/etc/pcluster/.slurm_plugin
            : >/run/ec2/console
            # In place of ParallelCluster's rules for sudo.
            usermod --non-unique --uid 0 slurm
            chown -R slurm /run/slurm /var/log/slurmctld.log
            ln -s /usr/bin /opt/slurm/bin
            # In place of Route 53.
            echo 10.0.0.1 q-{{st,dy}}-c-{{1..9}} >>/etc/hosts
            ip route add local 10.0.0.0/8 dev lo
            printf 'stack_name=demo\\ncfn_region=us-east-1\\n' >/etc/parallelcluster/cfnconfig
            touch -d yesterday /etc/parallelcluster/cfnconfig"
        ));
        let mut ec2 = python("python");
        ec2.arg(repository().join("tests/lab/ec2.py")).args([&EC2_PORT.to_string(), "demo", "q-c"]);
        let ec2 = Process::start(
            ec2.env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
                .stderr(File::create("/run/slurm/ec2.err").unwrap()),
        );
        super::watch::hide_pmix();
        write_programs();
        write_plugin_config(plan);
        slurm.start_controller(&slurm_config(plan));
        wait_until("moto", 180, || Path::new("/run/ec2/running").exists());
        Self { nodes_boot: plan.nodes_boot, booted: BTreeMap::new(), clustermgtd: None, _ec2: ec2 }
    }

    pub fn start_clustermgtd(&mut self) {
        self.clustermgtd = None;
        let log = File::options().append(true).create(true).open(format!("{LOGS}/clustermgtd")).unwrap();
        self.clustermgtd =
            Some(Process::start(python("clustermgtd").stdout(log.try_clone().unwrap()).stderr(log)));
    }

    /// How many times clustermgtd has begun its loop.
    pub fn loops(&self) -> usize {
        fs::read_to_string(format!("{LOGS}/clustermgtd")).unwrap().matches("Managing cluster...").count()
    }

    /// What clusterstatusmgtd does for `pcluster update-compute-fleet`.
    pub fn request(&mut self, request: &str, result: &str) {
        self.clustermgtd = None;
        sh(&format!("update-compute-fleet-status.sh --status {request}"));
        let mut manager = python("slurm_fleet_status_manager");
        headwatch_lab::output_of(manager.args(["-cf", STATUS]).stdout(Stdio::null()));
        sh(&format!("update-compute-fleet-status.sh --status {result}"));
        self.start_clustermgtd();
    }

    /// `refusal` is EC2's code and then its message.
    pub fn refuse_launches(&self, refusal: &str) {
        fs::write("/run/ec2/draft-refusal", refusal).unwrap();
        fs::rename("/run/ec2/draft-refusal", "/run/ec2/refusal").unwrap();
    }

    pub fn allow_launches(&self) {
        fs::remove_file("/run/ec2/refusal").unwrap();
    }

    pub fn print_on_consoles(&self, text: &str) {
        fs::write("/run/ec2/console", text).unwrap();
    }

    pub fn running_instances(&self) -> Vec<String> {
        fs::read_to_string("/run/ec2/running").unwrap().split_whitespace().map(String::from).collect()
    }

    pub fn instance_of(&self, node: &str) -> Option<String> {
        self.booted.get(node).map(|(instance, _)| instance.clone())
    }

    pub fn terminate(&self, instance: &str) {
        let fields =
            [("Action", "TerminateInstances"), ("Version", "2016-11-15"), ("InstanceId.1", instance)];
        Emulator::at("127.0.0.1", EC2_PORT).query("ec2", &fields);
    }

    /// Starts the slurmd of each new instance, and kills that of each terminated one.
    pub fn tend(&mut self) {
        let running = self.running_instances();
        self.booted.retain(|_, (instance, _)| running.contains(instance));
        if !self.nodes_boot || running.len() == self.booted.len() {
            return;
        }
        for record in sh("scontrol -o show nodes").lines() {
            let field = |key| {
                record.split(' ').find_map(|pair| pair.strip_prefix(key)).unwrap_or_default().to_owned()
            };
            let (node, instance) = (field("NodeName="), field("InstanceId="));
            if running.contains(&instance) && !self.booted.contains_key(&node) {
                // With -b, it reports that its machine has just booted.
                let mut slurmd = Command::new("slurmd");
                slurmd.args(["-D", "-b", "-N", &node, "--instance-id", &instance]);
                let slurmd = Process::start(slurmd.stdout(Stdio::null()).stderr(Stdio::null()));
                // The last step of a static node's bootstrap, which fails harmlessly if a job woke the node.
                if node.contains("-st-") {
                    // Until it registers Slurm takes it to be asleep, and would launch it again for a job.
                    wait_until("slurmd", 120, || {
                        !sh(&format!("scontrol show node {node}")).contains("POWERED_DOWN")
                    });
                    sh(&format!(
                        "scontrol update nodename={node} state=resume reason='Node start up' || true"
                    ));
                }
                self.booted.insert(node, (instance, slurmd));
            }
        }
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", sh(&format!("tail -n 25 {LOGS}/clustermgtd {LOGS}/*.log | cut -c -300")));
        }
    }
}

fn write_programs() {
    script("/usr/local/bin/sudo", r#"exec "$@""#);
    script("/usr/local/bin/get-compute-fleet-status.sh", &format!("cat {STATUS}"));
    script(
        "/usr/local/bin/update-compute-fleet-status.sh",
        &format!(r#"printf '{{"status": "%s"}}' "$2" >{STATUS}"#),
    );
    sh("/usr/local/bin/update-compute-fleet-status.sh --status RUNNING");
    let exports: String =
        environment().iter().map(|(name, value)| format!("export {name}={value}\n")).collect();
    for name in ["slurm_resume", "slurm_suspend"] {
        script(&format!("/usr/local/bin/{name}"), &format!("{exports}exec {:?} \"$@\"", program(name)));
    }
}

fn ranges(plan: &Plan) -> Vec<(String, u32)> {
    let kinds = [("st", plan.static_nodes), ("dy", plan.dynamic_nodes)].into_iter();
    kinds
        .filter(|(_, count)| *count > 0)
        .map(|(kind, count)| (format!("q-{kind}-c-[1-{count}]"), count))
        .collect()
}

fn write_plugin_config(plan: &Plan) {
    // Slurm 24.11 cannot take several nodes' instance ids in one command, so they are assigned singly.
    let shared = "region = us-east-1\ncluster_name = demo\ndynamodb_table = demo\nhead_node_private_ip = 127.0.0.1\n\
                  head_node_hostname = head\ninstance_id = i-0123456789abcdef0\nassign_node_max_batch_size = 1\n";
    let heartbeat = "heartbeat_file_path = /opt/slurm/etc/pcluster/.slurm_plugin/clustermgtd_heartbeat\n";
    let timers = format!(
        "loop_time = 5\nnode_replacement_timeout = {}\nprotected_failure_count = {FAILURES_TO_PROTECT}\n\
         compute_console_wait_time = 1\ninsufficient_capacity_timeout = 20\n",
        plan.boot_timeout
    );
    for (name, own) in [
        ("clustermgtd", format!("{heartbeat}{timers}")),
        ("slurm_resume", format!("clustermgtd_{heartbeat}")),
        ("slurm_suspend", format!("clustermgtd_{heartbeat}")),
        ("slurm_fleet_status_manager", String::new()),
    ] {
        fs::write(format!("{PLUGIN}/parallelcluster_{name}.conf"), format!("[{name}]\n{shared}{own}"))
            .unwrap();
    }
    let resource = json!({"Api": "run-instances", "CapacityType": "on-demand", "Instances": [{"InstanceType": "c5.large"}]});
    fs::write(format!("{PLUGIN}/fleet-config.json"), json!({"q": {"c": resource}}).to_string()).unwrap();
    let nodes = Vec::from_iter(ranges(plan).into_iter().map(|(range, _)| range)).join(",");
    let mapping = "/opt/slurm/etc/pcluster/parallelcluster_partition_nodelist_mapping.json";
    fs::write(mapping, json!({"q": nodes}).to_string()).unwrap();
}

/// As ParallelCluster writes it, with shorter timers.
fn slurm_config(plan: &Plan) -> String {
    let nodes = ranges(plan).into_iter().zip([17_000, 18_000]).map(|((range, count), port)| {
        format!("NodeName={range} CPUs=1 State=CLOUD Port=[{}-{}]\n", port + 1, port + count)
    });
    let awake = match plan.static_nodes {
        0 => String::new(),
        count => format!("SuspendExcNodes=q-st-c-[1-{count}]\n"),
    };
    format!(
        "SlurmctldParameters=idle_on_node_suspend,power_save_min_interval=1,power_save_interval=1
SchedulerParameters=sched_interval=2,bf_interval=2,batch_sched_delay=0
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ResumeProgram=/usr/local/bin/slurm_resume
SuspendProgram=/usr/local/bin/slurm_suspend
ResumeFailProgram=/usr/local/bin/slurm_suspend
ResumeTimeout={}
SuspendTime=5
SuspendTimeout=20
ResumeRate=0
SuspendRate=0
ReturnToService=1
MessageTimeout=60
TreeWidth=65533
{awake}{}{}PartitionName=q Nodes=ALL Default=YES
",
        plan.boot_timeout,
        plan.slurm,
        nodes.collect::<String>()
    )
}
