//! The functions of libuv that watch a descriptor, which Node-API itself cannot.
//!
//! Node exports them, and their ABI is stable across 1.x. They are looked up rather than linked,
//! so that the addon also loads in a host that lacks them.

use std::{
    ffi::{CStr, c_int, c_void},
    mem,
};

use napi::sys::uv_loop_s;
use nearcast::bindings::{RawHandle, host_function};

pub type Handle = *mut c_void;

pub const UV_POLL: c_int = 8;
pub const UV_READABLE: c_int = 1;

macro_rules! functions {
    ($($name:ident: fn($($parameter:ty),*) $(-> $result:ty)?;)+) => {
        pub struct Libuv {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)+
        }

        impl Libuv {
            pub fn find() -> Option<Self> {
                Some(Self {
                    $($name: {
                        let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
                        let address = host_function(name)?.as_ptr();
                        // SAFETY: this is the function's type in `uv.h`.
                        unsafe { mem::transmute::<*mut c_void, unsafe extern "C" fn($($parameter),*) $(-> $result)?>(address) }
                    },)+
                })
            }
        }
    };
}

functions! {
    uv_handle_size: fn(c_int) -> usize;
    uv_poll_init: fn(*mut uv_loop_s, Handle, RawHandle) -> c_int;
    uv_poll_start: fn(Handle, c_int, unsafe extern "C" fn(Handle, c_int, c_int)) -> c_int;
    uv_ref: fn(Handle);
    uv_unref: fn(Handle);
    uv_close: fn(Handle, unsafe extern "C" fn(Handle));
}
