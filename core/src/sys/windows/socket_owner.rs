//! Asks the system which user is at the other end of a TCP connection within this host.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    os::windows::io::AsRawHandle,
    slice,
};

use windows_sys::Win32::{
    Foundation::ERROR_INSUFFICIENT_BUFFER,
    NetworkManagement::IpHelper::{
        GetExtendedTcpTable, MIB_TCP6ROW_OWNER_PID, MIB_TCPROW_OWNER_PID, TCP_TABLE_OWNER_PID_ALL,
    },
    Networking::WinSock::{AF_INET, AF_INET6},
    System::Threading::{OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION},
};

use super::{outcome::owned, user::User};

pub(crate) struct SocketOwners;

impl SocketOwners {
    /// `None` if the system lists the socket that listens at `address` with no process, as Wine does.
    pub fn new(address: SocketAddr) -> io::Result<Option<Self>> {
        let unconnected: IpAddr = if address.is_ipv4() { [0u8; 4].into() } else { [0u8; 16].into() };
        Ok((process_at(address, SocketAddr::new(unconnected, 0)) != Some(0)).then_some(Self))
    }

    /// The user of the process that connected from `peer` to `own`. `None` once it is gone, or if it may not be opened.
    pub fn owner(&self, peer: SocketAddr, own: SocketAddr) -> Option<User> {
        let id = process_at(peer, own)?;
        // SAFETY: a wrong id is an error, and the handle is new.
        let process = unsafe { owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, id)) }.ok()?;
        User::of(process.as_raw_handle())
    }
}

/// The id of the process whose socket has these two ends.
fn process_at(local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    let is_it = |from: (IpAddr, u32), to: (IpAddr, u32)| {
        [(from, local), (to, remote)].into_iter().all(|((ip, port), wanted)| {
            ip.to_canonical() == wanted.ip().to_canonical() && u16::from_be(port as u16) == wanted.port()
        })
    };
    let in_v4 = find(AF_INET, |row: &MIB_TCPROW_OWNER_PID| {
        let end = |ip: u32, port| (ip.to_ne_bytes().into(), port);
        is_it(end(row.dwLocalAddr, row.dwLocalPort), end(row.dwRemoteAddr, row.dwRemotePort))
    });
    // A socket of both families may be listed here, even for a connection over IPv4.
    let in_v6 = || {
        find(AF_INET6, |row: &MIB_TCP6ROW_OWNER_PID| {
            is_it((row.ucLocalAddr.into(), row.dwLocalPort), (row.ucRemoteAddr.into(), row.dwRemotePort))
        })
    };
    in_v4.map(|row| row.dwOwningPid).or_else(|| Some(in_v6()?.dwOwningPid))
}

/// `Row` is the type of that family's rows, which are made of 32-bit words.
fn find<Row: Copy>(family: u16, is_wanted: impl FnMut(&Row) -> bool) -> Option<Row> {
    let mut bytes = 16 << 10;
    loop {
        // With room for the connections that are made meanwhile.
        let mut table = vec![0u32; bytes as usize / 2];
        bytes = size_of_val(&table[..]) as u32;
        let (start, class) = (table.as_mut_ptr().cast(), TCP_TABLE_OWNER_PID_ALL);
        // SAFETY: the buffer is as long as the call is told.
        match unsafe { GetExtendedTcpTable(start, &mut bytes, 0, family.into(), class, 0) } {
            0 => {
                // SAFETY: the table is a count, and then that many rows.
                let rows =
                    unsafe { slice::from_raw_parts(table[1..].as_ptr().cast::<Row>(), table[0] as usize) };
                return rows.iter().copied().find(is_wanted);
            }
            ERROR_INSUFFICIENT_BUFFER => {}
            _ => return None,
        }
    }
}
