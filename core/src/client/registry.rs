//! The buses that this process is attached to. Clients of one address share an attachment.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Weak},
    thread,
};

use foldhash::HashMap;

use crate::{
    Options, Result, ServerOptions,
    address::Address,
    bus::{Bus, Reusable},
    commands::Embedded,
    local::LocalBus,
    memory::MemoryBus,
    sys::{Lock, PerProcess},
};

/// This many buses are kept with no client.
const KEPT_SUSPENDED: usize = 4;

static REGISTRY: PerProcess<Lock<Registry>> = PerProcess::new();

/// With the database, which on a server belongs to the connection.
type BusKey = (Address, ServerOptions, u32);

#[derive(Default)]
struct Registry {
    /// One with keys is kept for good: there is nowhere else for them to live.
    in_memory: HashMap<String, Arc<MemoryBus>>,
    in_use: HashMap<BusKey, Weak<Lease>>,
    /// The latest first.
    suspended: VecDeque<(BusKey, Arc<dyn Reusable>)>,
}

/// A client's hold on its bus.
pub(super) struct Attachment {
    pub bus: Arc<dyn Bus>,
    _lease: Option<Arc<Lease>>,
}

/// Is shared by all the clients of a bus, and suspends the bus when the last one goes.
struct Lease(BusKey, Arc<dyn Reusable>);

pub(super) fn attach(address: &Address, options: &Options) -> Result<Attachment> {
    let attachment = match address {
        Address::Memory(name) => {
            let mut registry = REGISTRY.get_or_default().lock();
            let all = &mut registry.in_memory;
            // Only before the map would grow, so that a new name stays cheap.
            if all.len() == all.capacity() && !all.contains_key(name) {
                all.retain(|_, bus| Arc::strong_count(bus) > 1 || bus.has_store());
                all.shrink_to(all.len() * 2);
                all.reserve(all.len());
            }
            let bus = all.entry(name.clone()).or_insert_with(MemoryBus::new);
            Attachment { bus: bus.clone(), _lease: None }
        }
        Address::Local(place) => {
            share((address.clone(), ServerOptions::default(), 0), || Ok(LocalBus::join(place)?))?
        }
        #[cfg(feature = "redis")]
        Address::Server(url) => share((address.clone(), options.server.clone(), options.db), || {
            Ok(Arc::new(crate::redis::RedisBus::new(url, options)?))
        })?,
        #[cfg(not(feature = "redis"))]
        Address::Server(_) => {
            let refusal = "cannot use a server's address: this build has no Redis back end";
            return Err(crate::Error::new(crate::ErrorKind::Address, refusal));
        }
    };
    if let Some(bytes) = options.memory_limit {
        attachment.bus.broker().lock().set_memory_limit(bytes);
    }
    Ok(attachment)
}

fn share(key: BusKey, open: impl FnOnce() -> Result<Arc<dyn Reusable>>) -> Result<Attachment> {
    let attachment = |lease: Arc<Lease>| Attachment { bus: lease.1.clone(), _lease: Some(lease) };
    loop {
        let mut registry = REGISTRY.get_or_default().lock();
        match registry.in_use.get(&key).map(Weak::upgrade) {
            Some(Some(lease)) => return Ok(attachment(lease)),
            // Another thread is suspending it.
            Some(None) => {
                drop(registry);
                thread::yield_now();
                continue;
            }
            None => {}
        }
        let kept = registry.suspended.iter().position(|(kept, _)| *kept == key);
        let bus = match kept.and_then(|index| registry.suspended.remove(index)) {
            Some((_, bus)) if bus.has_its_descriptors() && bus.resume() => bus,
            Some((_, bus)) => {
                drop(registry);
                discard(bus);
                continue;
            }
            None => open()?,
        };
        let lease = Arc::new(Lease(key.clone(), bus));
        registry.in_use.insert(key, Arc::downgrade(&lease));
        return Ok(attachment(lease));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (bus, can_be_kept) = (self.1.clone(), self.1.suspend());
        let mut registry = REGISTRY.get_or_default().lock();
        let unwanted = match registry.in_use.remove_entry(&self.0) {
            Some((key, _)) if can_be_kept => {
                registry.suspended.push_front((key, bus));
                (registry.suspended.len() > KEPT_SUSPENDED)
                    .then(|| registry.suspended.pop_back())
                    .flatten()
                    .map(|kept| kept.1)
            }
            _ => Some(bus),
        };
        drop(registry);
        unwanted.into_iter().for_each(discard);
    }
}

/// A bus whose descriptors the program has closed is never touched again, like one from before a fork.
fn discard(bus: Arc<dyn Reusable>) {
    if bus.has_its_descriptors() { bus.stop() } else { mem::forget(bus) }
}
