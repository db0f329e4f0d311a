//! `nearcast._native`: converts values between Python and core, and waits with the GIL released.
//!
//! An exiting interpreter may end a thread that is inside this module, so a call that may run Python
//! code must first call [`protect_thread`]. `Client::state`, `Guarded::with` and `exception` do so.

mod buffer;
mod client;
mod codec;
mod dispatcher;
mod error;
mod event;
mod follow;
mod guarded;
mod listener;
mod options;
mod poller;
mod reader;
mod requests;
mod services;
mod state;
mod task;
mod wait;

use nearcast::bindings::park_if_ended_in_here as protect_thread;
use pyo3::prelude::*;

#[pymodule(gil_used = false)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    protect_thread();
    client::prepare(module.py())?;
    event::prepare(module.py())?;
    module.add("__version__", nearcast::VERSION)?;
    module.add_class::<buffer::Loan>()?;
    module.add_class::<client::Client>()?;
    module.add_function(wrap_pyfunction!(listener::open_session, module)?)?;
    module.add_function(wrap_pyfunction!(listener::direct_commands, module)?)?;
    module.add_function(wrap_pyfunction!(listener::stateful_commands, module)?)?;
    module.add_function(wrap_pyfunction!(listener::run_command, module)?)?;
    module.add_function(wrap_pyfunction!(options::check_settings, module)?)?;
    module.add_function(wrap_pyfunction!(options::server_address, module)?)?;
    module.add_function(wrap_pyfunction!(options::take_options, module)?)?;
    module.add_function(wrap_pyfunction!(options::uses_tls, module)?)?;
    module.add_function(wrap_pyfunction!(poller::is_time_slice_over, module)?)?;
    module.add_function(wrap_pyfunction!(wait::monotonic, module)?)?;
    module.add_function(wrap_pyfunction!(requests::convert_replies, module)?)?;
    module.add_class::<follow::Follower>()?;
    module.add_class::<follow::Job>()?;
    module.add_class::<requests::Requests>()?;
    module.add_class::<listener::Listener>()?;
    module.add_class::<poller::Poller>()?;
    module.add_class::<poller::Watch>()?;
    module.add_class::<dispatcher::Dispatcher>()?;
    module.add_function(wrap_pyfunction!(services::dispatch, module)?)?;
    module.add_function(wrap_pyfunction!(services::request, module)?)?;
    module.add_function(wrap_pyfunction!(services::wait_for_responders, module)?)?;
    module.add_class::<services::Receiver>()?;
    module.add_class::<services::Replier>()?;
    module.add_class::<task::Task>()?;
    module.add_class::<reader::Idle>()?;
    module.add_class::<reader::Reader>()
}
