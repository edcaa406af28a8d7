//! Reads the config file, and fills its gaps from ParallelCluster's.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use headwatch_host::parallelcluster;
use headwatch_model::Settings;
use headwatch_model::settings::{ClusterName, ProxyUrl, Region, WebhookUrl};
use nix::unistd::geteuid;

use crate::cli::GlobalArgs;

const DEFAULT_FILE: &str = "/etc/headwatch/headwatch.toml";
const LARGEST: u64 = 1 << 20;

pub fn recordings(settings: &Settings) -> PathBuf {
    settings.state_dir.join("recordings")
}

pub fn path(args: &GlobalArgs) -> PathBuf {
    args.config.clone().unwrap_or_else(|| args.root().join(DEFAULT_FILE))
}

pub fn site_signatures(args: &GlobalArgs) -> PathBuf {
    path(args).with_file_name(headwatch_logs::site::FOLDER)
}

/// A cluster with no name of its own takes the machine's.
pub fn load(args: &GlobalArgs) -> Result<Settings> {
    let mut settings = load_unnamed(args)?;
    if settings.cluster.get().is_none() {
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let name = ClusterName::try_from(host).ok().filter(|name| name.get().is_some());
        settings.cluster = name.unwrap_or(ClusterName("head".into()));
    }
    Ok(settings)
}

pub fn load_unnamed(args: &GlobalArgs) -> Result<Settings> {
    let path = path(args);
    let mut text = String::new();
    match File::open(&path).and_then(|file| file.take(LARGEST + 1).read_to_string(&mut text)) {
        Err(error) if error.kind() == ErrorKind::NotFound && args.config.is_none() => {}
        Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
            "{}: {error}. Run this as root, or let every user read that file; a secret URL can go in a file of its own, named by webhook_url_file",
            path.display()
        ),
        other => drop(other.with_context(|| path.display().to_string())?),
    }
    ensure!(text.len() as u64 <= LARGEST, "{}: larger than 1 MiB", path.display());
    let mut settings = parse(&text, &path)?;
    if let Some(file) = webhook_file(args, &settings) {
        ensure!(
            !settings.posts_alerts(),
            "{}: set webhook_url or webhook_url_file, not both",
            path.display()
        );
        // Users cannot read it, and the guard must start without it.
        settings.alerts.webhook_url = read_webhook_url(&file)
            .unwrap_or_else(|error| WebhookUrl::unreadable(format!("{}: {error}", file.display())));
    }

    // An ordinary user cannot write to the default.
    if let Some(home) = std::env::home_dir()
        .filter(|_| settings.state_dir == Settings::default().state_dir && !geteuid().is_root())
    {
        settings.state_dir = home.join(".local/state/headwatch");
    }
    // Whatever is wrong with ParallelCluster's file, the guard must still start.
    let found = parallelcluster::read(&args.root()).unwrap_or_default();
    fill(
        &mut settings.cluster.0,
        found.cluster.and_then(|name| ClusterName::try_from(name).ok()).map(|name| name.0),
    );
    fill(
        &mut settings.aws.region.0,
        found.region.and_then(|name| Region::try_from(name).ok()).map(|name| name.0),
    );
    let proxy = found.proxy.map(|url| if url.contains("://") { url } else { format!("http://{url}") });
    fill(&mut settings.aws.proxy.0, proxy.and_then(|url| ProxyUrl::try_from(url).ok()).map(|url| url.0));
    Ok(settings)
}

/// For the daemon, which must not seem to send what it cannot.
pub fn load_supported(args: &GlobalArgs) -> Result<Settings> {
    let settings = load(args)?;
    headwatch_aws::ensure_supported(&settings).map_err(|why| anyhow!("{}: {why}", path(args).display()))?;
    Ok(settings)
}

/// A relative path starts beside the config file.
fn webhook_file(args: &GlobalArgs, settings: &Settings) -> Option<PathBuf> {
    Some(std::path::absolute(path(args)).ok()?.parent()?.join(settings.alerts.webhook_url_file.get()?))
}

fn read_webhook_url(file: &Path) -> Result<WebhookUrl> {
    // Opening a FIFO would block.
    ensure!(file.metadata()?.is_file(), "not a regular file");
    let text = std::io::read_to_string(File::open(file)?.take(LARGEST))?;
    let url = WebhookUrl::try_from(text).map_err(|expected| anyhow!(expected))?;
    ensure!(url.is_set(), "it is empty");
    Ok(url)
}

/// What to do, if every user can read the webhook's URL.
pub fn exposure(args: &GlobalArgs, settings: &Settings) -> Option<String> {
    let (file, advice) = match webhook_file(args, settings) {
        Some(file) => (file, "Give that file mode 600"),
        None => (path(args), "Move it to a file of mode 600, and name that in webhook_url_file"),
    };
    let is_public = settings.posts_alerts() && file.metadata().ok()?.permissions().mode() & 0o004 != 0;
    is_public.then(|| format!("Any user can read the webhook's URL in {}. {advice}", file.display()))
}

fn fill(setting: &mut String, fallback: Option<String>) {
    if setting.is_empty() {
        *setting = fallback.unwrap_or_default();
    }
}

/// An error fits on one line, for the log and for `status`.
fn parse(text: &str, path: &Path) -> Result<Settings> {
    toml::from_str(text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let before = text.get(..start).unwrap_or_default();
        // Only the key is quoted: a value may hold a proxy's password.
        let key = before.rsplit('\n').next().and_then(|line| line.split_once('='));
        let key = key.map(|(key, _)| format!("{}: ", key.trim())).unwrap_or_default();
        // serde repeats a value that it cannot place, such as the webhook's URL under the wrong key.
        let message = format!("{key}{}", error.message());
        let words = message.split([' ', '"', '`', '\'']);
        let urls = words.filter(|word| word.contains("://") && text.contains(word));
        let message = urls.fold(message.clone(), |message, url| message.replace(url, "(a URL)"));
        anyhow!("{}, line {}: {message}", path.display(), before.matches('\n').count() + 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHIPPED: &str = include_str!("../../../config/headwatch.toml");

    #[test]
    fn the_shipped_file_shows_every_key_with_its_default() {
        let is_setting = |line: &&str| line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '));
        let uncommented =
            SHIPPED.lines().map(|line| line.strip_prefix('#').filter(is_setting).unwrap_or(line));
        let shown: toml::Table = uncommented.collect::<Vec<_>>().join("\n").parse().unwrap();
        assert_eq!(shown, toml::Table::try_from(Settings::default()).unwrap());
        assert_eq!(parse(SHIPPED, Path::new("shipped")).unwrap(), Settings::default());
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let settings =
            parse("\u{feff}\r\ncluster = \"a\"\r\n[control]\r\nstand_down = \"2H\"\r\n", Path::new("x"))
                .unwrap();
        assert_eq!((settings.cluster.0.as_str(), settings.control.stand_down.0.as_secs()), ("a", 7200));
    }

    #[test]
    fn no_mistake_makes_an_error_repeat_the_webhooks_url() {
        for line in [
            "webhook_url = URL",
            "webhook_url = \"URL",
            "webhook_url = \"URL and more\"",
            "webhook_url = [\"URL\"]",
            "webhook_url: \"URL\"",
            "webhook = \"URL\"",
            "webhook_url_file = \"URL\"",
            "sender = \"URL\"",
            "amazon_q = \"URL\"",
            "\"URL\" = 1",
            "URL",
        ] {
            let text = format!("[alerts]\n{}", line.replace("URL", "https://a.example/SECRET?key=SECRET"));
            let error = parse(&text, Path::new("x")).unwrap_err().to_string();
            assert!(error.starts_with("x, line 2: ") && !error.contains("SECRET"), "{line}: {error}");
        }
    }

    #[test]
    fn an_error_names_the_file_the_line_and_the_choices() {
        for (text, choices) in [
            ("[control]\nmax_thread = 1", "`max_threads`"),
            ("[control]\nmax_threads = 0", "max_threads: expected a whole number from 1 to 8192"),
            ("[control]\nmax_threads = \"64\"", "a whole number, without quotes"),
            ("[control]\nstand_down = \"soon\"", "with a unit"),
            ("[cloudwatch]\nroute = \"emf\"", "`metrics` or `logs`"),
        ] {
            let error = parse(text, Path::new("my.toml")).unwrap_err().to_string();
            assert!(error.starts_with("my.toml, line 2: ") && error.contains(choices), "{error}");
        }
    }
}
