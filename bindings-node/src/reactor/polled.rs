//! Watches the poller's descriptor on Node's event loop, so that a message needs no other thread.

use std::{cell::Cell, ffi::c_int, rc::Rc};

use napi::{bindgen_prelude::Env, check_status, sys};
use nearcast::bindings::raw_handle;

use super::{
    dispatcher::Dispatcher,
    libuv::{Handle, Libuv, UV_POLL, UV_READABLE},
};

pub struct PolledWatch {
    dispatcher: Rc<Dispatcher>,
    libuv: Libuv,
    /// The memory of the `uv_poll_t`, which libuv writes to. Its first field, `data`, points to this.
    memory: Box<[Cell<u128>]>,
    /// Node's shutdown waits until this hook is removed.
    cleanup: Cell<sys::napi_async_cleanup_hook_handle>,
}

impl PolledWatch {
    pub fn start(env: &Env, libuv: Libuv, dispatcher: Rc<Dispatcher>) -> napi::Result<Rc<Self>> {
        let (event_loop, fd) = (env.get_uv_event_loop()?, raw_handle(&dispatcher.poller));
        // SAFETY: this is the loop's thread. The handle owns one count of the watch, and with it
        // its own memory and the descriptor, until `on_closed`.
        unsafe {
            let memory =
                vec![Cell::new(0); (libuv.uv_handle_size)(UV_POLL).div_ceil(size_of::<u128>())].into();
            let watch = Rc::new(Self { dispatcher, libuv, memory, cleanup: Cell::default() });
            let (handle, libuv, cleanup) = (watch.handle(), &watch.libuv, watch.cleanup.as_ptr());
            check_uv((libuv.uv_poll_init)(event_loop, handle, fd))?;
            handle.cast::<*const Self>().write(Rc::into_raw(watch.clone()));
            (libuv.uv_unref)(handle);
            check_status!(sys::napi_add_async_cleanup_hook(env.raw(), Some(on_cleanup), handle, cleanup))?;
            check_uv((libuv.uv_poll_start)(handle, UV_READABLE, on_readable))?;
            Ok(watch)
        }
    }

    fn handle(&self) -> Handle {
        self.memory.as_ptr().cast_mut().cast()
    }

    pub fn set_keeps_loop_alive(&self, keeps_loop_alive: bool) {
        if self.dispatcher.is_open() {
            let set = if keeps_loop_alive { self.libuv.uv_ref } else { self.libuv.uv_unref };
            // SAFETY: the handle is open for as long as the dispatcher is.
            unsafe { set(self.handle()) };
        }
    }

    pub fn close(&self) {
        if self.dispatcher.close() {
            // SAFETY: this is the loop's thread, and the handle was open.
            unsafe { (self.libuv.uv_close)(self.handle(), on_closed) };
        }
    }
}

fn check_uv(code: c_int) -> napi::Result<()> {
    if code == 0 { Ok(()) } else { Err(std::io::Error::from_raw_os_error(-code).into()) }
}

unsafe extern "C" fn on_readable(handle: Handle, _status: c_int, _events: c_int) {
    // SAFETY: an open handle's data is its watch.
    unsafe { &**handle.cast::<*const PolledWatch>() }.dispatcher.dispatch();
}

unsafe extern "C" fn on_cleanup(_cleanup: sys::napi_async_cleanup_hook_handle, handle: Handle) {
    // SAFETY: the handle's data is its watch until `on_closed`, which removes this hook.
    unsafe { &**handle.cast::<*const PolledWatch>() }.close();
}

unsafe extern "C" fn on_closed(handle: Handle) {
    // SAFETY: libuv is done with the handle, which gives up its count of the watch.
    unsafe {
        let watch = Rc::from_raw(*handle.cast::<*const PolledWatch>());
        sys::napi_remove_async_cleanup_hook(watch.cleanup.get());
    }
}
