//! Scripts that would not end by themselves, or not within any memory.

use nearcast::{Client, ErrorKind};

const TIME: &str = "it ran for more than 500 ms";
const MEMORY: &str = "it needs more than";
const DEPTH: &str = "its calls or tables are nested too deeply";
/// Which limit comes first depends on the machine.
const ANY: &str = "";

pub const RUNAWAYS: &[(&str, &str)] = &[
    ("while true do end", TIME),
    ("local function f() return 1 + f() end f()", DEPTH),
    ("local s = 'x' while true do s = s .. s end", ANY),
    ("while true do pcall(function() while true do end end) end", TIME),
    ("local function spin() while true do end end xpcall(spin, spin)", TIME),
    ("while true do coroutine.resume(coroutine.create(function() while true do end end)) end", TIME),
    ("local function f() return f() end f()", TIME),
    ("return string.find(string.rep('a', 50), string.rep('a*', 50) .. 'b')", TIME),
    ("return ('a'):rep(50):gsub(('a-'):rep(50) .. 'b', '')", TIME),
    ("for _ in ('a'):rep(1e5):gmatch('.-.-b') do end", TIME),
    ("return ('a'):rep(4e6):find(('a'):rep(2e6) .. 'b', 1, true)", TIME),
    ("local s, t = ('\\0'):rep(1e5), {} for i = 1, 1e5 do t[i] = s end table.sort(t)", TIME),
    ("while true do string.rep('', 2^31 - 1) end", TIME),
    ("return loadstring('return ' .. ('a or '):rep(1e6) .. 'a')", ANY),
    ("local t = {} for i = 1, 1e9 do t[i] = {} end", ANY),
    ("local s = ('x'):rep(1e6) while true do redis.call('publish', 'news', s) end", ANY),
    ("local t = {} for i = 1, 100 do t = {t, t} end return t", ANY),
    ("local t = {} for i = 1, 100 do t = {t, t} end return cjson.encode(t)", ANY),
    ("return string.rep('x', 2^31 - 1)", MEMORY),
    ("pcall(string.rep, 'x', 1e9) return 1", MEMORY),
    (
        "local s = ('x'):rep(1e6) pcall(loadstring('local s = ... return ' .. ('s .. '):rep(150) .. 's'), s) return 1",
        MEMORY,
    ),
    ("return ('x'):rep(1e5):gsub('(y?)', ('%1'):rep(1e5))", MEMORY),
    ("local function f() return 1 + f() end pcall(f) return 1", DEPTH),
    ("local function f() string.gsub('a', 'a', f) end f()", DEPTH),
    ("local function f() coroutine.wrap(f)() end f()", DEPTH),
    ("return setmetatable({}, {__index = function(t, k) return t[k] end}).a", DEPTH),
    ("return ('a'):rep(1e5):match(('a?'):rep(1e5))", DEPTH),
    ("local t = {} t[1] = t return t", DEPTH),
];

/// Runs one after some writes, and checks that it is stopped and that they are undone.
pub fn assert_undone(client: &Client, (runaway, cause): (&str, &str)) {
    client.set("kept", "old").unwrap();
    let writes = "redis.call('del', 'kept') redis.call('set', 'new', 1) redis.call('publish', 'news', 1)";
    let error = client.eval(format!("{writes} {runaway}"), [""; 0], [""; 0]).expect_err(runaway);
    assert_eq!(error.kind(), ErrorKind::Response, "{runaway}");
    let expected = format!("ERR the script was stopped and undone: {cause}");
    let is_a_limit = [TIME, MEMORY, DEPTH].iter().any(|limit| error.message().contains(limit));
    assert!(error.message().starts_with(&expected) && is_a_limit, "{runaway}: {error}");
    assert!(error.message().contains(" (script: "), "{error}");
    assert_eq!(client.keys("*").unwrap(), [b"kept"], "{runaway}");
    assert_eq!(client.get("kept").unwrap().unwrap(), b"old");
}
