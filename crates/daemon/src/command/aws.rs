use anyhow::{Result, anyhow};
use headwatch_aws::{Aws, Failure, Trouble, plan};
use headwatch_model::Settings;
use headwatch_model::text::printable;

use crate::cli::GlobalArgs;
use crate::{Exit, config, view};

#[derive(clap::Subcommand)]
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

pub fn run(args: &GlobalArgs, command: AwsCommand) -> Result<Exit> {
    let mut say = |line: String| drop(view::print(&format!("{}\n", printable(&line))));
    match command {
        AwsCommand::Template { email, no_policy } => {
            let settings = config::load(args)?;
            // Templates are often made on a laptop, whose host name is not the cluster's.
            if config::load_unnamed(args)?.cluster.get().is_none() {
                eprintln!(
                    "headwatch: no cluster is set in the config, so this template is for \"{}\"",
                    settings.cluster.0
                );
            }
            view::print(&view::json(&plan::template(&settings, &email, !no_policy))?)?;
        }
        AwsCommand::Apply => {
            let settings = config::load(args)?;
            call(&settings, async |aws| aws.apply(&settings, &mut say).await)?
                .map_err(|f| explained(&f, &settings))?;
            if settings.alerts.topic_arn.get().is_none() {
                say("No topic_arn is set under [alerts], so these alarms notify nobody".into());
            }
            if !settings.cloudwatch.enabled {
                say("[cloudwatch] enabled is false: the heartbeat alarm will fire unless the daemon's config sets it".into());
            }
        }
        AwsCommand::Destroy => {
            let settings = config::load(args)?;
            call(&settings, async |aws| aws.destroy(&settings, &mut say).await)?
                .map_err(|f| explained(&f, &settings))?;
            say(format!("Nothing that `aws apply` made for {} is left", settings.cluster.0));
        }
    }
    Ok(Exit::Fine)
}

pub fn call<T>(
    settings: &Settings,
    work: impl AsyncFnOnce(&Aws) -> Result<T, Failure>,
) -> Result<Result<T, Failure>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async { work(&Aws::connect(settings, 2).await?).await });
    // A name lookup may still be hanging.
    runtime.shutdown_background();
    Ok(result)
}

fn explained(failure: &Failure, settings: &Settings) -> anyhow::Error {
    match failure.trouble {
        Trouble::Denied => {
            anyhow!(
                "{failure}\nGrant this policy, or deploy `headwatch aws template` instead:\n{:#}",
                plan::provisioning_policy(settings)
            )
        }
        _ => anyhow!("{failure}\n{}", failure.fix()),
    }
}
