//! A source as `select` can watch it. On Windows that takes a socket, which a relay writes to.

use super::os::{RawHandle, Waitable};
use crate::Result;

/// Is readable once its source is ready.
pub struct Selectable {
    handle: RawHandle,
    /// The relay ends before the socket that it writes to loses its reader.
    #[cfg(windows)]
    relayed: (super::relay::Relay, std::net::TcpStream),
}

impl Selectable {
    /// The source must outlast this.
    pub fn new(source: &(impl Waitable + Clone + Send + 'static)) -> Result<Self> {
        cfg_select! {
            unix => Ok(Self { handle: super::os::raw_handle(source) }),
            windows => {
                use std::{io::Write, os::windows::io::AsRawSocket};
                let pair = super::os::connected_pair().and_then(|pair| pair.0.set_nonblocking(true).map(|()| pair));
                let (reader, mut writer) = pair.map_err(|cause| crate::Error::io("create a socket pair", cause))?;
                let relay = super::relay::Relay::start(source.clone(), move || _ = writer.write(&[0]))?;
                Ok(Self { handle: reader.as_raw_socket() as RawHandle, relayed: (relay, reader) })
            }
        }
    }

    /// A descriptor, or on Windows a socket. It stays this value's.
    pub fn handle(&self) -> RawHandle {
        self.handle
    }

    /// Call after seeing to the source. From then on, this is readable only if the source is ready again.
    #[inline]
    pub fn renew(&self) {
        #[cfg(windows)]
        {
            let _ = std::io::Read::read(&mut &self.relayed.1, &mut [0; 16]);
            self.relayed.0.resume();
        }
    }
}

debug_as_name!(Selectable);
