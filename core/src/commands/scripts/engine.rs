//! A Lua state with its sandbox. None is made until a script runs, and it is then kept for the next.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mlua::{Function, Lua, LuaOptions, LuaString, StdLib, Table, Value};

use super::{
    calls::Caller,
    json,
    meter::{self, Limit},
    pattern, raw,
    values::{self, Replier},
};
use crate::{
    Error, Reply, Result,
    sys::{Lock, PerProcess, PlainLocale},
};

/// A state that has grown past this is closed, which also bounds the compiled scripts that it keeps.
const LARGEST_KEPT: usize = 8 << 20;

const SANDBOX: &str = "=nearcast";

/// There is more than one only if several stores have run scripts at once.
static IDLE: PerProcess<Lock<Vec<Engine>>> = PerProcess::new();

pub(super) struct Engine {
    lua: Lua,
    /// These two are described in `sandbox.lua`.
    prepare: Function,
    run: Function,
}

impl Engine {
    /// Lends an engine, under the limits of one script. One that has been stopped is not used again.
    pub fn lend<T>(work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        // Lua's numbers would otherwise have a decimal comma in some programs.
        let _locale = PlainLocale::enter();
        let idle = IDLE.get_or_default();
        let (engine, outcome) = meter::limited(|| {
            let kept = idle.lock().pop();
            let engine = kept.map_or_else(Self::new, Ok).map_err(failure)?;
            engine.lua.set_memory_limit(meter::memory()).map_err(failure)?;
            let outcome = work(&engine);
            Ok((engine, outcome))
        })?;
        if engine.lua.used_memory() <= LARGEST_KEPT {
            idle.lock().push(engine);
        }
        outcome
    }

    fn new() -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH, LuaOptions::new())?;
        let sandbox = lua.load(include_str!("sandbox.lua")).set_name(SANDBOX);
        let (prepare, run) = sandbox.call(host_functions(&lua)?)?;
        raw::enforce_limits(&lua)?;
        Ok(Self { lua, prepare, run })
    }

    /// Compiles a script, unless this state has done so before.
    pub fn compile(&self, sha: &str, body: &[u8]) -> Result<Function> {
        let prepare = || match self.prepare.call(sha)? {
            None => self.prepare.call((sha, self.lua.create_string(body)?)),
            known => Ok((known, None)),
        };
        let (script, cause): (Option<_>, Option<LuaString>) = prepare().map_err(failure)?;
        let cause = cause.map(|cause| cause.to_string_lossy()).unwrap_or_default();
        script.ok_or_else(|| Error::response(format!("ERR Error compiling script (new function): {cause}")))
    }

    /// `lists` are `KEYS` and `ARGV`.
    pub fn run(
        &self,
        script: Function,
        sha: &str,
        lists: [&[Vec<u8>]; 2],
        caller: &mut Caller<'_, '_>,
        is_for_listener: bool,
    ) -> Result<Reply> {
        let [names, arguments] = lists.map(|words| self.list(words));
        let reply = self.lua.scope(|scope| {
            let call = scope.create_function_mut(|lua, arguments| caller.call(lua, arguments))?;
            match self.run.call::<(_, Option<String>, _)>((script, names?, arguments?, call))? {
                (Value::String(text), Some(line), _) => {
                    Ok(Reply::Error(format!("{} script: {sha}, on {line}.", values::error_line(&text)?)))
                }
                (value, _, is_resp3) => Replier { is_resp3, is_for_listener }.reply(value, 0),
            }
        });
        match reply.map_err(failure)? {
            Reply::Error(text) => Err(Error::response(text)),
            reply => Ok(reply),
        }
    }

    fn list(&self, words: &[Vec<u8>]) -> mlua::Result<Table> {
        let table = self.lua.create_table_with_capacity(words.len(), 0)?;
        (1..)
            .zip(words)
            .try_for_each(|(index, word)| table.raw_seti(index, self.lua.create_string(word)?))?;
        Ok(table)
    }
}

/// A script's own errors are caught in the sandbox, so this is a limit or a fault of the engine.
fn failure(error: mlua::Error) -> Error {
    note(&error);
    Error::undone(&error.to_string())
}

fn note(error: &mlua::Error) {
    match error {
        mlua::Error::MemoryError(_) => drop(meter::stop(Limit::Memory)),
        mlua::Error::CallbackError { cause, .. } => note(cause),
        _ => {}
    }
}

/// Gives an error that is a message as a second value, for [`raw::raising`].
fn value_or_message(outcome: mlua::Result<Value>) -> mlua::Result<(Value, Option<String>)> {
    match outcome {
        Err(mlua::Error::RuntimeError(message)) => Ok((Value::Nil, Some(message))),
        other => other.map(|value| (value, None)),
    }
}

/// What `sandbox.lua` builds on.
fn host_functions(lua: &Lua) -> mlua::Result<Table> {
    let host = lua.create_table()?;
    host.set("raising", lua.create_function(raw::raising)?)?;
    host.set("guarded", lua.create_function(raw::guarded)?)?;
    host.set("less_than", raw::less_than(lua)?)?;
    for name in ["find", "match", "gmatch", "gsub"] {
        host.set(name, lua.create_function(move |lua, arguments| pattern::rehearse(lua, name, arguments))?)?;
    }
    host.set("check_size", lua.create_function(|_, bytes: f64| meter::check_size(bytes as usize))?)?;
    let note_error = |_: &Lua, error: Value| {
        match error {
            Value::String(text) => meter::note_error(&text.as_bytes()),
            Value::Error(error) => note(&error),
            _ => {}
        }
        meter::check()
    };
    host.set("note_error", lua.create_function(note_error)?)?;
    host.set("script_line", lua.create_function(|lua, ()| Ok(script_line(lua)))?)?;
    host.set("sha1", lua.create_function(|_, text: LuaString| Ok(sha(&text.as_bytes())))?)?;
    host.set("null", Value::NULL)?;
    host.set("encode", lua.create_function(|lua, value| value_or_message(json::encode(lua, value)))?)?;
    let decode = |lua: &Lua, text: LuaString| value_or_message(json::decode(lua, &text.as_bytes()));
    host.set("decode", lua.create_function(decode)?)?;
    let state = AtomicU64::new(getrandom::u64().unwrap_or(0));
    host.set("random", lua.create_function(move |_, seed| Ok(random(&state, seed)))?)?;
    Ok(host)
}

/// The source and the line that the script has reached, for its error.
fn script_line(lua: &Lua) -> Option<String> {
    let line = |frame: &mlua::debug::Debug| {
        let source = frame.source().source.filter(|source| source != SANDBOX)?;
        Some(format!("{source}:{}", frame.current_line()?))
    };
    (1..32).map_while(|level| lua.inspect_stack(level, line)).flatten().next()
}

/// Sets the seed, or else steps POSIX's `lrand48`, which Redis uses. Lua's own would share the host program's `rand`.
fn random(state: &AtomicU64, seed: Option<f64>) -> f64 {
    const RANGE: u64 = i32::MAX as u64;
    let next = match seed {
        Some(seed) => u64::from(seed as i64 as u32) << 16 | 0x330e,
        None => state.load(Relaxed).wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) % (1 << 48),
    };
    state.store(next, Relaxed);
    ((next >> 17) % RANGE) as f64 / RANGE as f64
}

/// The name by which Redis knows a script.
pub(super) fn sha(source: &[u8]) -> String {
    sha1_smol::Sha1::from(source).digest().to_string()
}
