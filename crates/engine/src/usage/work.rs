//! Disk requests by sort, and what a mix of them says that a program is doing.

use headwatch_model::tick::{Activity, BYTES_PER_OPERATION, DiskUse};

/// A synchronous write also writes its inode or the journal, and may flush the disk's cache.
const METADATA_PER_WRITE: f64 = 3.0;
const WORTH_NAMING: f64 = 0.25;

#[derive(Clone, Copy)]
pub(super) enum Sort {
    Read,
    Write,
    MetadataRead,
    MetadataWrite,
    /// Written later by the kernel.
    Buffered,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work([DiskUse; 5]);

impl Work {
    pub fn add(&mut self, sort: Sort, more: DiskUse) {
        self.0[sort as usize] += more;
    }

    pub fn of(&self, sort: Sort) -> DiskUse {
        self.0[sort as usize]
    }

    pub fn total(&self) -> DiskUse {
        self.0.into_iter().sum()
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|sort| [self.0[sort], other.0[sort]].into_iter().sum()))
    }

    pub fn times(self, factor: f64) -> Self {
        Self(self.0.map(|part| part * factor))
    }

    /// The one or two that make most of the load.
    pub fn activities(&self) -> Vec<Activity> {
        let [read, write, listed, metadata, buffered] = self.0;
        let by_size = |part: DiskUse, small, large| {
            if part.bytes > part.requests * BYTES_PER_OPERATION { large } else { small }
        };
        let with_writes =
            (METADATA_PER_WRITE * (write.requests + buffered.requests) / metadata.requests).min(1.0);
        let mut parts = [
            (by_size(write, Activity::SmallSyncWrites, Activity::LargeWrites), write.load()),
            (by_size(buffered, Activity::ScatteredWrites, Activity::LargeWrites), buffered.load()),
            (by_size(read, Activity::SmallReads, Activity::LargeReads), read.load()),
            (Activity::CreatingAndRemoving, metadata.load() * (1.0 - with_writes)),
            (Activity::Listing, listed.load()),
        ];
        parts[usize::from(buffered.requests > write.requests)].1 += metadata.load() * with_writes;
        parts.sort_by(|a, b| b.1.total_cmp(&a.1));
        let named = parts.into_iter().take(2).filter(|(_, load)| *load > self.total().load() * WORTH_NAMING);
        let mut activities: Vec<Activity> = named.map(|(activity, _)| activity).collect();
        activities.dedup();
        activities
    }
}
