//! Reads the kernel's tracepoints for NFS requests and disk requests, in binary.

pub mod events;
mod format;
mod instance;
pub mod page;

use events::{ANSWERED, DISK_EVENTS, Decoder, Devices, QUEUE_EVENTS};
use headwatch_model::trace::Event;
use instance::Instance;
pub use instance::remove_leftover;
use page::PageLayout;

use crate::{Error, Result, Root};

pub struct Tracer {
    instance: Instance,
    layout: PageLayout,
    /// The events that are on.
    decoders: Vec<(&'static str, Decoder)>,
    page: Vec<u8>,
    /// Running counts of the records that were read, of whatever disk, and of those that were lost.
    pub records: u64,
    pub lost: u64,
}

impl Tracer {
    pub fn open(root: &Root) -> Result<Self> {
        let instance = Instance::create(root)?;
        let layout =
            PageLayout::parse(&instance.read("events/header_page")?).filter(|layout| layout.size() > 0);
        let layout = layout.ok_or_else(|| Error::at("events/header_page", "unexpected content"))?;
        let mut tracer = Self {
            instance,
            layout,
            decoders: Vec::new(),
            page: vec![0; layout.size()],
            records: 0,
            lost: 0,
        };
        tracer
            .enable(ANSWERED)
            .ok_or(Error::Absent(format!("this kernel has no usable {ANSWERED} event")))?;
        Ok(tracer)
    }

    fn enable(&mut self, event: &'static str) -> Option<()> {
        if !self.decoders.iter().any(|(known, _)| *known == event) {
            let decoder = Decoder::new(&self.instance.read(&format!("events/{event}/format")).ok()?)?;
            self.instance.switch(&format!("events/{event}/enable"), true).ok()?;
            self.decoders.push((event, decoder));
        }
        Some(())
    }

    /// Call again when the exports change, since a new file system may have brought its events.
    pub fn follow_disks(&mut self) {
        DISK_EVENTS.into_iter().for_each(|event| _ = self.enable(event));
    }

    pub fn start(&mut self, with_queue: bool) -> Result<()> {
        for event in QUEUE_EVENTS {
            if with_queue {
                self.enable(event);
            } else if self.decoders.extract_if(.., |(known, _)| *known == event).count() > 0 {
                self.instance.switch(&format!("events/{event}/enable"), false)?;
            }
        }
        self.instance.switch("tracing_on", true)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.instance.switch("tracing_on", false)
    }

    /// What has happened since the last call, in order of time.
    pub fn drain(&mut self, devices: &Devices) -> Vec<Event> {
        let (mut events, mut has_gap) = (Vec::new(), false);
        self.instance.drain(&mut self.page, |page| {
            has_gap |= self.layout.follows_a_gap(page);
            for (time, record) in self.layout.records(page) {
                self.records += 1;
                let decoder = self.decoders.iter().find(|(_, decoder)| decoder.is_for(record));
                events.extend(decoder.and_then(|(_, decoder)| decoder.decode(time, record, devices)));
            }
        });
        if has_gap {
            self.lost = self.instance.overrun().max(self.lost);
        }
        // A thread that sleeps often wakes on another CPU.
        events.sort_by_key(|event| event.nanoseconds);
        events
    }
}
