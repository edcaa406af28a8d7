//! Applies edits of the config file while the daemon runs.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use headwatch_model::Settings;
use headwatch_worker as worker;
use notify::{RecursiveMode, Watcher};

use super::control_loop::Message;
use crate::cli::GlobalArgs;
use crate::config;

/// Editors save in several steps, some of which leave the file empty or missing.
const SETTLE: Duration = Duration::from_millis(300);
/// For what inotify misses, such as a directory that did not exist at first.
const POLL: Duration = Duration::from_secs(10);

/// Sending on the result asks for a reload now.
pub fn watch(mut args: GlobalArgs, initial: Settings, control: SyncSender<Message>) -> SyncSender<()> {
    let (trigger, triggers) = sync_channel(1);
    let on_change = trigger.clone();
    worker::spawn("config", move || {
        let path = std::path::absolute(config::path(&args)).unwrap_or_default();
        let file = path.clone();
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| !event.kind.is_access() && event.paths.contains(&file)) {
                let _ = on_change.try_send(());
            }
        });
        // The directory, so that the watch survives a save by rename.
        if let (Ok(watcher), Some(directory)) = (&mut watcher, path.parent()) {
            let _ = watcher.watch(directory, RecursiveMode::NonRecursive);
        }
        let state_dir = initial.state_dir.clone();
        let mut last = Ok(Box::new(initial));
        loop {
            // Once the file has been there, its loss must not quietly lift the limits in it.
            if path.exists() {
                args.config = Some(path.clone());
            }
            let _ = triggers.recv_timeout(POLL);
            std::thread::sleep(SETTLE);
            let loaded = config::load_supported(&args).map(Box::new).map_err(|error| format!("{error:#}"));
            if loaded == last {
                continue;
            }
            match &loaded {
                Ok(new) if new.state_dir != state_dir => {
                    tracing::warn!("Reloaded {}; state_dir changes at the next start", path.display())
                }
                Ok(_) => tracing::info!("Reloaded {}", path.display()),
                Err(error) => tracing::warn!("Keeping the last good settings: {error}"),
            }
            last = loaded.clone();
            let in_force = loaded.map(|new| Box::new(Settings { state_dir: state_dir.clone(), ..*new }));
            if control.send(Message::Config(in_force)).is_err() {
                return;
            }
        }
    });
    trigger
}
