//! Wakes the event loop from a thread, where it cannot watch a descriptor: on Windows, and in Bun and Deno.

use std::{
    cell::{Cell, RefCell},
    ffi::c_void,
    ptr,
    rc::Rc,
};

use napi::{JsValue, bindgen_prelude::Env, check_status, sys};
use nearcast::bindings::Relay;

use super::dispatcher::Dispatcher;
use crate::values::Value;

pub struct RelayedWatch {
    dispatcher: Rc<Dispatcher>,
    /// Live for as long as the dispatcher is open.
    function: Cell<sys::napi_threadsafe_function>,
    relay: RefCell<Option<Relay>>,
}

struct LoopCall(sys::napi_threadsafe_function);

// SAFETY: any thread may call a thread-safe function.
unsafe impl Send for LoopCall {}

impl LoopCall {
    fn queue(&self) {
        let mode = sys::ThreadsafeFunctionCallMode::nonblocking;
        // SAFETY: the relay has ended before the function is released or finalized.
        unsafe { sys::napi_call_threadsafe_function(self.0, ptr::null_mut(), mode) };
    }
}

impl RelayedWatch {
    pub fn start(env: &Env, dispatcher: Rc<Dispatcher>) -> napi::Result<Rc<Self>> {
        let (name, poller) = (env.create_string("nearcast")?.raw(), dispatcher.poller.clone());
        let watch = Rc::new(Self { dispatcher, function: Cell::default(), relay: RefCell::default() });
        let (env, none, function) = (env.raw(), ptr::null_mut(), watch.function.as_ptr());
        let own = Rc::into_raw(watch.clone()).cast_mut().cast();
        // SAFETY: this is the loop's thread. The function owns one count of the watch until `on_finalized`,
        // and the hook is removed before that.
        unsafe {
            let (finalize, call) = (Some(on_finalized as _), Some(on_ready as _));
            check_status!(sys::napi_create_threadsafe_function(
                env, none, none, name, 0, 1, own, finalize, own, call, function
            ))?;
            check_status!(sys::napi_add_env_cleanup_hook(env, Some(on_cleanup), own))?;
        }
        watch.set_keeps_loop_alive(false);
        let call = LoopCall(watch.function.get());
        let relay = Relay::start(poller, move || call.queue()).inspect_err(|_| watch.close());
        watch.relay.replace(Some(relay.map_err(|error| napi::Error::from_reason(error.message()))?));
        Ok(watch)
    }

    pub fn set_keeps_loop_alive(&self, keeps_loop_alive: bool) {
        if self.dispatcher.is_open() {
            let set = if keeps_loop_alive {
                sys::napi_ref_threadsafe_function
            } else {
                sys::napi_unref_threadsafe_function
            };
            // SAFETY: this is the loop's thread, and the function is live.
            unsafe { set(self.dispatcher.env, self.function.get()) };
        }
    }

    pub fn resume(&self) {
        self.relay.borrow().iter().for_each(Relay::resume);
    }

    pub fn close(&self) {
        if self.stop() {
            self.remove_hook();
            let mode = sys::ThreadsafeFunctionReleaseMode::abort;
            // SAFETY: the function was live, and no thread calls it any more.
            unsafe { sys::napi_release_threadsafe_function(self.function.get(), mode) };
        }
    }

    /// Returns whether it was open.
    fn stop(&self) -> bool {
        self.relay.take();
        self.dispatcher.close()
    }

    fn remove_hook(&self) {
        let own = ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the hook has not run, so the environment is live.
        unsafe { sys::napi_remove_env_cleanup_hook(self.dispatcher.env, Some(on_cleanup), own) };
    }
}

unsafe extern "C" fn on_ready(env: sys::napi_env, _: sys::napi_value, watch: *mut c_void, _: *mut c_void) {
    // With no environment, this is a call that was still queued when the function was finalized.
    if !env.is_null() {
        // SAFETY: the function's context is its watch.
        let dispatcher = unsafe { &*watch.cast::<RelayedWatch>() }.dispatcher.clone();
        dispatcher.dispatch();
        // Node makes up to a thousand queued calls in a row, so JavaScript resumes in the loop's next iteration.
        dispatcher.report(Value::count(None));
    }
}

/// The environment then releases the function itself.
unsafe extern "C" fn on_cleanup(watch: *mut c_void) {
    // SAFETY: the hook is removed before the watch is freed.
    unsafe { &*watch.cast::<RelayedWatch>() }.stop();
}

unsafe extern "C" fn on_finalized(_: sys::napi_env, watch: *mut c_void, _: *mut c_void) {
    // SAFETY: the function gives up its count of the watch.
    let watch = unsafe { Rc::from_raw(watch.cast::<RelayedWatch>()) };
    if watch.stop() {
        watch.remove_hook();
    }
}
