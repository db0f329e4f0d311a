//! The buses that this process is attached to. Clients of one address share an attachment.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, Weak},
};

use foldhash::HashMap;

use crate::{
    Options, Result, ServerOptions,
    address::Address,
    bus::Bus,
    local::LocalBus,
    memory::MemoryBus,
    sys::{Lock, fork::PerProcess},
};

/// This many buses stay attached with no client, which makes a client per call cheap.
const KEPT_WARM: usize = 4;

static REGISTRY: PerProcess<Lock<Registry>> = PerProcess::new();

/// With the database, which on a server belongs to the connection.
type Key = (Address, ServerOptions, u32);

#[derive(Default)]
struct Registry {
    /// Kept for good: there is nowhere else for such a bus to live.
    in_memory: HashMap<String, Arc<dyn Bus>>,
    attached: HashMap<Key, Weak<dyn Bus>>,
    warm: VecDeque<Arc<dyn Bus>>,
}

pub(super) fn open(address: &Address, options: &Options) -> Result<Arc<dyn Bus>> {
    let Ok(registry) = REGISTRY.get_or_make(|_| Ok::<_, Infallible>(Lock::default()));
    let mut registry = registry.lock();
    let bus = match address {
        Address::Memory(name) => {
            registry.in_memory.entry(name.clone()).or_insert_with(|| MemoryBus::new()).clone()
        }
        Address::Local(place) => {
            registry.share((address.clone(), ServerOptions::default(), 0), || Ok(LocalBus::join(place)?))?
        }
        #[cfg(feature = "redis")]
        Address::Server(url) => registry
            .share((address.clone(), options.server.clone(), options.db), || {
                Ok(Arc::new(crate::redis::RedisBus::new(url, options)?))
            })?,
        #[cfg(not(feature = "redis"))]
        Address::Server(_) => {
            let refusal = format!("cannot use {address}: this build has no Redis back end");
            return Err(crate::Error::new(crate::ErrorKind::Address, refusal));
        }
    };
    if let Some(bytes) = options.memory_limit {
        bus.hub().lock().set_memory_limit(bytes);
    }
    Ok(bus)
}

impl Registry {
    fn share(&mut self, key: Key, attach: impl FnOnce() -> Result<Arc<dyn Bus>>) -> Result<Arc<dyn Bus>> {
        let bus = match self.attached.get(&key).and_then(Weak::upgrade) {
            Some(bus) => bus,
            None => {
                let bus = attach()?;
                self.attached.retain(|_, bus| bus.strong_count() > 0);
                self.attached.insert(key, Arc::downgrade(&bus));
                bus
            }
        };
        self.warm.retain(|warm| !Arc::ptr_eq(warm, &bus));
        self.warm.push_front(bus.clone());
        self.warm.truncate(KEPT_WARM);
        Ok(bus)
    }
}
