//! A file for each undelivered entry. One thread does all the disk work, so a frozen disk costs
//! only the copies: delivery goes on from memory.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use headwatch_model::tick::Health;
use headwatch_worker::Progress;
use tokio::sync::oneshot;

use super::entry::{Service, SpoolEntry};

/// For each service. A day of metrics is 1,440 files of about 4 KiB.
const MOST_FILES: usize = 12_000;

enum Job {
    Put(Arc<SpoolEntry>),
    Remove(Arc<SpoolEntry>),
    Load { service: Service, skip: HashSet<String>, most: usize, reply: oneshot::Sender<Vec<SpoolEntry>> },
}

/// The ids of the alerts that are neither sent nor safely on disk.
#[derive(Default)]
struct AtRisk(Mutex<HashSet<String>>, Condvar);

impl AtRisk {
    fn no_longer(&self, id: &str) {
        self.0.lock().unwrap().remove(id);
        self.1.notify_all();
    }
}

pub(super) struct Spool {
    at_risk: Arc<AtRisk>,
    jobs: SyncSender<Job>,
    progress: Progress,
}

impl Spool {
    pub fn start(directory: PathBuf) -> Self {
        let ((jobs, inbox), progress) = (sync_channel(256), Progress::default());
        let spool = Self { at_risk: Arc::default(), jobs, progress };
        let (progress, at_risk) = (spool.progress.clone(), spool.at_risk.clone());
        headwatch_worker::spawn("spool", move || work(&directory, &inbox, &progress, &at_risk));
        spool
    }

    pub fn put(&self, entry: Arc<SpoolEntry>) {
        if entry.service().carries_alerts() {
            self.at_risk.0.lock().unwrap().insert(entry.id.clone());
        }
        self.submit(Job::Put(entry));
    }

    /// Returns whether no alert is at risk any more.
    pub fn wait_for_alerts(&self, limit: Duration) -> bool {
        let AtRisk(ids, changed) = &*self.at_risk;
        changed.wait_timeout_while(ids.lock().unwrap(), limit, |ids| !ids.is_empty()).unwrap().0.is_empty()
    }

    pub fn remove(&self, entry: Arc<SpoolEntry>) {
        self.at_risk.no_longer(&entry.id);
        self.submit(Job::Remove(entry));
    }

    /// `None` if the disk does not answer. Alerts come oldest first, all else newest first.
    pub async fn load(
        &self,
        service: Service,
        skip: HashSet<String>,
        most: usize,
    ) -> Option<Vec<SpoolEntry>> {
        let (reply, answer) = oneshot::channel();
        self.submit(Job::Load { service, skip, most, reply });
        tokio::time::timeout(Duration::from_secs(1), answer).await.ok()?.ok()
    }

    fn submit(&self, job: Job) {
        if self.jobs.try_send(job).is_err() {
            metrics::counter!("spool_writes_dropped").increment(1);
        }
    }

    pub fn health(&self) -> Health {
        let fix = "Repair or free the disk that holds state_dir. Until then, an outage of AWS or the webhook can lose data.";
        self.progress.health("spool", fix)
    }
}

fn work(directory: &std::path::Path, jobs: &Receiver<Job>, progress: &Progress, at_risk: &AtRisk) {
    let mut folders =
        Service::ALL.map(|service| Folder { directory: directory.join(service.name()), ids: None });
    for job in jobs {
        progress.begin();
        match job {
            Job::Put(entry) => {
                let folder = &mut folders[entry.service() as usize];
                let written = folder.put(&entry).inspect(|()| at_risk.no_longer(&entry.id));
                progress.end_with(&folder.directory, written);
            }
            Job::Remove(entry) => folders[entry.service() as usize].remove(&entry.id),
            Job::Load { service, skip, most, reply } => {
                let _ = reply.send(folders[service as usize].load(service.carries_alerts(), &skip, most));
            }
        }
        progress.end();
    }
}

/// One service's directory.
struct Folder {
    directory: PathBuf,
    ids: Option<BTreeSet<String>>,
}

impl Folder {
    fn ids(&mut self) -> &mut BTreeSet<String> {
        self.ids.get_or_insert_with(|| {
            let files = fs::read_dir(&self.directory).into_iter().flatten().flatten();
            files
                .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
                .collect()
        })
    }

    fn path(&self, id: &str) -> PathBuf {
        self.directory.join(format!("{id}.json"))
    }

    fn put(&mut self, entry: &SpoolEntry) -> io::Result<()> {
        while self.ids().len() >= MOST_FILES
            && let Some(oldest) = self.ids().pop_first()
        {
            self.remove(&oldest);
            metrics::counter!("aws_parcels_lost").increment(1);
        }
        fs::create_dir_all(&self.directory)?;
        let write = |mut file: fs::File| {
            file.write_all(&serde_json::to_vec(entry)?)?;
            if entry.service().carries_alerts() { file.sync_all() } else { Ok(()) }
        };
        fs::File::create(self.path(&entry.id)).and_then(write).inspect_err(|_| self.remove(&entry.id))?;
        self.ids().insert(entry.id.clone());
        Ok(())
    }

    fn remove(&mut self, id: &str) {
        self.ids().remove(id);
        let _ = fs::remove_file(self.path(id));
    }

    fn load(&mut self, oldest_first: bool, skip: &HashSet<String>, most: usize) -> Vec<SpoolEntry> {
        let mut ids: Vec<String> = self.ids().iter().filter(|id| !skip.contains(*id)).cloned().collect();
        if !oldest_first {
            ids.reverse();
        }
        let read = |id: String| {
            let entry = fs::read(self.path(&id))
                .ok()
                .and_then(|bytes| serde_json::from_slice::<SpoolEntry>(&bytes).ok());
            let entry = entry.filter(|entry| entry.id == id);
            if entry.is_none() {
                // A power cut may have left it half written. The other files are still read.
                self.remove(&id);
                metrics::counter!("aws_parcels_lost").increment(1);
            }
            entry
        };
        ids.into_iter().filter_map(read).take(most).collect()
    }
}
