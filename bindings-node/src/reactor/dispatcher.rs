//! Turns the poller, and tells JavaScript which connections are due.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

use napi::{
    JsValue,
    bindgen_prelude::{Env, Function, ToNapiValue},
    check_status, sys,
};
use nearcast::{Error, ErrorKind, Poller};

use crate::values::Value;

/// Its watch closes it before the environment ends.
pub struct Dispatcher {
    pub env: sys::napi_env,
    pub poller: Poller,
    /// Weak unless `keeps_callback`.
    on_due: sys::napi_ref,
    keeps_callback: Cell<bool>,
    is_open: Cell<bool>,
    tokens: Cell<Vec<u64>>,
}

impl Dispatcher {
    pub fn new(env: &Env, on_due: Function) -> napi::Result<Self> {
        let poller = Poller::new().map_err(|error| napi::Error::from_reason(error.message()))?;
        let (env, mut callback) = (env.raw(), ptr::null_mut());
        // SAFETY: this is the environment's thread.
        check_status!(unsafe { sys::napi_create_reference(env, on_due.raw(), 0, &mut callback) })?;
        let (keeps_callback, tokens) = Default::default();
        Ok(Self { env, poller, on_due: callback, keeps_callback, is_open: Cell::new(true), tokens })
    }

    pub fn is_open(&self) -> bool {
        self.is_open.get()
    }

    /// Returns whether it was open.
    pub fn close(&self) -> bool {
        let was_open = self.is_open.replace(false);
        if was_open {
            // SAFETY: the environment is live while this is open.
            unsafe { sys::napi_delete_reference(self.env, self.on_due) };
        }
        was_open
    }

    pub fn set_keeps_callback(&self, keeps_callback: bool) {
        if self.is_open() && self.keeps_callback.replace(keeps_callback) != keeps_callback {
            let count = if keeps_callback { sys::napi_reference_ref } else { sys::napi_reference_unref };
            // SAFETY: the reference and the environment are live while this is open.
            unsafe { count(self.env, self.on_due, &mut 0) };
        }
    }

    pub fn dispatch(&self) {
        let mut tokens = self.tokens.take();
        let polled = catch_unwind(AssertUnwindSafe(|| self.poller.turn_eagerly(&mut tokens)))
            .unwrap_or_else(|_| Err(Error::new(ErrorKind::Io, "internal error while reading the bus")));
        for token in tokens.drain(..) {
            self.report(Value::count(Some(token)));
        }
        self.tokens.set(tokens);
        if let Err(error) = polled {
            self.report(Value::Error(error));
        }
    }

    /// Calls JavaScript as Node's own I/O does: promise reactions run before the loop goes on.
    /// A call fails only if `on_due` was collected or a worker is ending, so the failure is ignored.
    pub fn report(&self, value: Value) {
        if !self.is_open() {
            return;
        }
        let env = self.env;
        let [mut callback, mut result, mut exception] = [ptr::null_mut(); 3];
        let mut scope = ptr::null_mut();
        // SAFETY: the environment is live while this is open, and values stay in the scope.
        unsafe {
            if sys::napi_open_handle_scope(env, &mut scope) != sys::Status::napi_ok {
                return;
            }
            sys::napi_get_reference_value(env, self.on_due, &mut callback);
            if let (false, Ok(value)) = (callback.is_null(), Value::to_napi_value(env, value)) {
                let status =
                    sys::napi_make_callback(env, ptr::null_mut(), callback, callback, 1, &value, &mut result);
                if status == sys::Status::napi_pending_exception {
                    sys::napi_get_and_clear_last_exception(env, &mut exception);
                    sys::napi_fatal_exception(env, exception);
                }
            }
            sys::napi_close_handle_scope(env, scope);
        }
    }
}
