use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use headwatch_host::Root;
use jiff::Timestamp;
use jiff::tz::TimeZone;

const EXIT_STATUS: &str = "Exit status: 0 if nothing needs attention, 1 on a warning or critical finding, \
                           2 if the command could not do its job.";

/// Guards the NFS server and Slurm controller of an HPC head node
#[derive(Parser)]
#[command(name = "headwatch", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub args: GlobalArgs,
}

// Where the settings and the machine's files are.
#[derive(Args, Clone)]
pub struct GlobalArgs {
    /// Settings [default: /etc/headwatch/headwatch.toml, which may be absent]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// For tests: find /proc, /sys, /dev, /etc and /run under this directory
    #[arg(long, global = true, hide = true, default_value = "/")]
    root: PathBuf,
}

impl GlobalArgs {
    pub fn root(&self) -> Root {
        Root(self.root.clone())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon in the foreground
    Run {
        /// Say what would be changed, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Show the findings, the figures, and the health of each source and sink
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show latency and load live, and the clients, jobs and local processes behind them
    Top {
        /// Print one frame as plain text
        #[arg(long)]
        once: bool,
        /// The column to sort by
        #[arg(long, value_name = "COLUMN", default_value = "disk", ignore_case = true)]
        sort: crate::view::top::Order,
    },
    /// Stop acting, and go on watching (root only)
    Pause {
        /// For how long, such as 30m or 2h [default: until resumed]
        #[arg(value_parser = pause_length)]
        duration: Option<Duration>,
    },
    /// Act again after a pause or an administrator's decrease (root only)
    Resume,
    /// Test the config, rights, sources and AWS access, and whether the largest fleet fits
    Check {
        /// Also send a message to the SNS topic
        #[arg(long)]
        test_alert: bool,
    },
    /// Find causes in saved logs and command output
    Explain {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Files, folders or archives, compressed or not [default: standard input]
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Say why a job waits or failed, or why a node is not working
    Why {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// A job such as 41, an array's task such as 41_7, or a node's name
        #[arg(value_name = "JOB|NODE")]
        subject: headwatch_why::Subject,
    },
    /// List the log signatures, after checking each against its own samples
    Signatures {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// A folder of your own signatures [default: signatures.d, beside the config file]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Give the findings and decisions of a recording; with --config, under other thresholds
    Replay {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Segments, or a folder of them such as /var/lib/headwatch/recordings
        #[arg(required = true, value_name = "RECORDING")]
        recordings: Vec<PathBuf>,
    },
    /// Write one self-contained HTML page about what the recorder saw
    Report(ReportOptions),
    /// Manage the CloudWatch alarms and dashboard
    #[command(subcommand)]
    Aws(AwsCommand),
    /// The daemon's child, which makes the calls that can hang unkillably
    #[command(hide = true)]
    Helper,
    /// Write the man pages and shell completions into a folder, for the packages
    #[command(hide = true)]
    Manual { folder: PathBuf },
}

#[derive(Args)]
pub struct ReportOptions {
    /// Such as 2h, 2026-01-31 or "2026-01-31 03:00" (UTC) [default: the last day recorded]
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub since: Option<Timestamp>,
    /// Likewise [default: the end of the recording]
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub until: Option<Timestamp>,
    /// Replace hosts, addresses and users with stand-ins
    #[arg(long)]
    pub redact: bool,
    /// The page to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Segments or folders [default: this machine's recordings]
    #[arg(value_name = "RECORDING")]
    pub recordings: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub enum AwsCommand {
    /// Create or update the alarms and the dashboard
    Apply,
    /// Remove what `aws apply` made
    Destroy,
    /// Print them as a CloudFormation template, with a topic and the head's policy
    Template {
        /// Subscribe this address to the topic (repeatable)
        #[arg(long, value_name = "ADDRESS")]
        email: Vec<String>,
        /// Leave the head's policy out, so that deploying needs no IAM rights
        #[arg(long)]
        no_policy: bool,
    },
}

fn pause_length(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);
    let span = humantime::parse_duration(&text.to_lowercase()).ok().filter(|span| allowed.contains(span));
    span.ok_or("expected a duration from 1s to a year, such as 90s, 30m or 2h")
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let ago = || {
        Timestamp::now()
            .checked_sub(humantime::parse_duration(text.to_lowercase().trim_end_matches(" ago")).ok()?)
            .ok()
    };
    let in_utc = || TimeZone::UTC.to_timestamp(text.trim_end_matches(" UTC").parse().ok()?).ok();
    (text.parse().ok().or_else(in_utc).or_else(ago))
        .ok_or("expected a duration such as 2h, or a UTC time such as \"2026-01-31 03:00\"")
}
