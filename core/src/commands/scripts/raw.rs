//! The little that needs Lua's C interface: a hook that is cheap and follows coroutines, and errors that are plain values.
//!
//! Lua raises an error by `longjmp`, so no function here holds anything that has to be dropped.

use std::ffi::c_int;

use mlua::{Function, Lua, Result, ffi::*};

use super::meter;

/// Few, since one instruction can join or compare strings of many megabytes.
const INSTRUCTIONS_BETWEEN_CHECKS: c_int = 16;
/// No guard looks at more of its function's arguments.
const GUARDED_ARGUMENTS: c_int = 4;

/// Has the limits checked every few instructions, and at each call that a C function makes too.
pub(super) fn enforce_limits(lua: &Lua) -> Result<()> {
    unsafe extern "C-unwind" fn hook(state: *mut lua_State, _: *mut lua_Debug) {
        if !meter::may_go_on() {
            // SAFETY: a hook has free stack slots, and may raise an error.
            unsafe {
                lua_pushnil(state);
                lua_error(state)
            }
        }
    }
    // SAFETY: it leaves the stack alone.
    unsafe {
        lua.exec_raw((), |state| {
            lua_sethook(state, Some(hook), LUA_MASKCALL | LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_CHECKS);
        })
    }
}

/// Makes a C function of one that returns a value and an error. Only a C function keeps the line of a
/// tail call, and mlua's own errors are objects that scripts would not know.
pub(super) fn raising(lua: &Lua, inner: Function) -> Result<Function> {
    unsafe extern "C-unwind" fn call(state: *mut lua_State) -> c_int {
        // SAFETY: the upvalue is set below, and a C function has free stack slots.
        unsafe {
            lua_pushvalue(state, lua_upvalueindex(1));
            lua_insert(state, 1);
            call_and_raise(state, lua_gettop(state) - 1);
        }
        1
    }
    // SAFETY: the closure takes the one argument off the stack.
    unsafe { lua.exec_raw(inner, |state| lua_pushcclosure(state, call, 1)) }
}

/// Has `guard` see the arguments of one of Lua's own functions first. It returns a value and an error, as for
/// [`raising`], and the value becomes the second argument. The function's own errors stay as they were.
pub(super) fn guarded(lua: &Lua, (original, guard): (Function, Function)) -> Result<Function> {
    unsafe extern "C-unwind" fn call(state: *mut lua_State) -> c_int {
        // SAFETY: the upvalues are set below, and a C function has 20 free stack slots. The original can run
        // in this frame, since the sandbox guards none that has upvalues.
        unsafe {
            let count = lua_gettop(state).min(GUARDED_ARGUMENTS);
            lua_pushvalue(state, lua_upvalueindex(2));
            (1..=count).for_each(|index| lua_pushvalue(state, index));
            call_and_raise(state, count);
            if lua_isnil(state, -1) != 0 {
                lua_pop(state, 1);
            } else if count >= 2 {
                lua_replace(state, 2);
            }
            lua_tocfunction(state, lua_upvalueindex(1)).map_or(0, |original| original(state))
        }
    }
    // SAFETY: the closure takes the two arguments off the stack.
    unsafe { lua.exec_raw((original, guard), |state| lua_pushcclosure(state, call, 2)) }
}

/// `<` as a function, whose errors name no line.
pub(super) fn less_than(lua: &Lua) -> Result<Function> {
    unsafe extern "C-unwind" fn call(state: *mut lua_State) -> c_int {
        // SAFETY: a C function has free stack slots, and a missing argument compares as false.
        unsafe { lua_pushboolean(state, lua_lessthan(state, 1, 2)) };
        1
    }
    // SAFETY: it keeps the rules of a C function.
    unsafe { lua.create_c_function(call) }
}

/// Leaves the call's value on the stack, or raises its error. One that is text gets the caller's line.
///
/// # Safety
/// The stack ends with a function and `count` arguments, and has three free slots.
unsafe fn call_and_raise(state: *mut lua_State, count: c_int) {
    // SAFETY: the caller has promised what these need.
    unsafe {
        lua_call(state, count, 2);
        if lua_type(state, -1) == LUA_TSTRING {
            luaL_where(state, 1);
            lua_insert(state, -2);
            lua_concat(state, 2);
        }
        if lua_isnil(state, -1) == 0 {
            lua_error(state);
        }
        lua_pop(state, 1);
    }
}
