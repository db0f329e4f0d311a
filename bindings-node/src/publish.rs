//! The publish call, on bare Node-API: a generated method's checks cost more than a publish does.

use std::{
    ffi::c_void,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

use napi::{
    JsError,
    bindgen_prelude::{Env, FromNapiValue, ToNapiValue},
    check_status, sys,
};
use nearcast::{Publication, bindings::is_time_slice_over};

use crate::{
    driver::{CLOSED, SharedDriver},
    values::{Value, with_bytes},
};

struct Publisher {
    driver: SharedDriver,
    channel: Vec<u8>,
    sharded: bool,
}

/// Makes `publish(data, channel, sharded)`. Given only `data`, it uses the last channel again.
///
/// It returns the number of deliveries, or an error, or nothing if the reply will come in the stream.
/// The number has its bits inverted when the time slice is over, which spares JavaScript a call to ask.
pub fn function(env: &Env, driver: SharedDriver) -> napi::Result<sys::napi_value> {
    let publisher = Box::into_raw(Box::new(Publisher { driver, channel: Vec::new(), sharded: false }));
    let (env, data, name) = (env.raw(), publisher.cast(), c"publish".as_ptr());
    let mut function = ptr::null_mut();
    // SAFETY: the function owns `publisher`, which is freed only when the function has been collected.
    unsafe {
        check_status!(sys::napi_create_function(env, name, -1, Some(call), data, &mut function))?;
        let (hint, reference) = (ptr::null_mut(), ptr::null_mut());
        check_status!(sys::napi_add_finalizer(env, function, data, Some(finalize), hint, reference))?;
    }
    Ok(function)
}

unsafe extern "C" fn finalize(_env: sys::napi_env, publisher: *mut c_void, _hint: *mut c_void) {
    // SAFETY: this is the box that `function` made, and it is finalized once.
    drop(unsafe { Box::from_raw(publisher.cast::<Publisher>()) });
}

unsafe extern "C" fn call(env: sys::napi_env, info: sys::napi_callback_info) -> sys::napi_value {
    // SAFETY: Node calls this with a live environment, for a function that `function` made.
    let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { publish(env, info) }));
    let outcome =
        outcome.unwrap_or_else(|_| Err(napi::Error::from_reason("internal error while publishing")));
    // SAFETY: the environment is live.
    outcome.unwrap_or_else(|error| unsafe { JsError::from(error).into_value(env) })
}

#[inline]
unsafe fn publish(env: sys::napi_env, info: sys::napi_callback_info) -> napi::Result<sys::napi_value> {
    let mut arguments = [ptr::null_mut(); 3];
    let (mut given, mut data) = (arguments.len(), ptr::null_mut());
    // SAFETY: the values are this call's, and `data` is its publisher. No JavaScript runs in here,
    // so the call is not entered again and no array is detached.
    unsafe {
        let this = ptr::null_mut();
        check_status!(sys::napi_get_cb_info(env, info, &mut given, arguments.as_mut_ptr(), this, &mut data))?;
        let Publisher { driver, channel, sharded } = &mut *data.cast::<Publisher>();
        if given > 1 {
            with_bytes(env, arguments[1], |name| name.clone_into(channel))?;
            *sharded = bool::from_napi_value(env, arguments[2])?;
        }
        let mut driver = driver.borrow_mut();
        let driver = driver.as_mut().ok_or_else(|| napi::Error::from_reason(CLOSED))?;
        match with_bytes(env, arguments[0], |data| driver.publish(Publication::new(channel, data, *sharded)))?
        {
            Some(Ok(count)) if is_time_slice_over() => i32::to_napi_value(env, !(count as i32)),
            Some(Ok(count)) => u32::to_napi_value(env, count as u32),
            Some(Err(error)) => Value::to_napi_value(env, Value::Error(error)),
            None => Ok(ptr::null_mut()),
        }
    }
}
