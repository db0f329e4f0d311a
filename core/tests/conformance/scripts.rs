//! Lua scripts, and the limits that the embedded addresses put on them.

#[path = "../support/runaway_scripts.rs"]
mod runaway_scripts;

use std::thread;

use nearcast::{Client, Reply, Request, Result, Scope};

use self::runaway_scripts::{RUNAWAYS, assert_undone};
use crate::fixture::{ALL, Bus, bulk, drain, message, words};

on_every_bus!(
    a_script_gets_its_keys_and_arguments_and_publishes_in_order,
    a_loaded_script_is_known_to_every_member_until_it_is_flushed,
    a_script_is_atomic,
    a_script_that_fails_keeps_what_it_has_written,
    a_script_serves_a_blocked_read,
    a_full_store_refuses_a_script_only_before_its_first_write,
);
on_buses!([memory, local]:
    a_stopped_script_is_undone_with_its_transaction,
    scripts_that_were_only_sent_make_room_and_loaded_ones_stay,
    a_script_that_grows_the_store_takes_effect_once,
);

fn eval(client: &Client, script: &str) -> Result<Reply> {
    client.eval(script, ALL, ALL)
}

fn a_script_gets_its_keys_and_arguments_and_publishes_in_order(bus: &Bus) {
    let mut subscriber = bus.listen(Scope::Channel, &["a", "b"]);
    let script = "local counts = {} \
        for i, channel in ipairs(KEYS) do counts[i] = redis.call('publish', channel, ARGV[i]) end \
        return {counts, cjson.encode(ARGV), redis.call('incrbyfloat', 'n', 0.1), redis.call('incrbyfloat', 'n', 0.2)}";
    let counts = Reply::Array([1, 0, 1].map(Reply::Integer).into());
    assert_eq!(
        bus.client().eval(script, ["b", "unheard", "a"], ["1", "2", "3"]),
        Ok(Reply::Array(vec![counts, bulk(r#"["1","2","3"]"#), bulk("0.1"), bulk("0.3")]))
    );
    assert_eq!(drain(&mut subscriber), [message("b", "1"), message("a", "3")]);
}

fn a_loaded_script_is_known_to_every_member_until_it_is_flushed(bus: &Bus) {
    let (client, other) = (bus.client(), Client::connect(&bus.alias()).unwrap());
    let sha = client.script_load("return ARGV[1]").unwrap();
    client.execute(["FLUSHALL"]).unwrap();
    assert_eq!(other.evalsha(&sha, ALL, ["x"]), Ok(bulk("x")));
    other.execute(["SCRIPT", "FLUSH"]).unwrap();
    assert!(client.evalsha(&sha, ALL, ["x"]).unwrap_err().message().starts_with("NOSCRIPT "));
    other.eval("return ARGV[1]", ALL, ALL).unwrap();
    assert_eq!(client.evalsha(&sha.to_uppercase(), ALL, ["y"]), Ok(bulk("y")));
}

fn a_script_is_atomic(bus: &Bus) {
    let count = |client: Client| {
        for _ in 0..200 {
            eval(&client, "redis.call('set', 'n', (redis.call('get', 'n') or 0) + 1)").unwrap();
        }
    };
    let clients = [&bus.address, &bus.alias(), &bus.address].map(|address| Client::connect(address).unwrap());
    thread::scope(|scope| clients.into_iter().for_each(|client| _ = scope.spawn(move || count(client))));
    assert_eq!(bus.client().get("n").unwrap().unwrap(), b"600");
}

fn a_script_that_fails_keeps_what_it_has_written(bus: &Bus) {
    let error = eval(&bus.client(), "redis.call('set', 'a', 'text')\nredis.call('incr', 'a')").unwrap_err();
    assert!(error.message().ends_with("on @user_script:2."), "{error}");
    assert_eq!(bus.client().get("a").unwrap().unwrap(), b"text");
}

fn a_script_serves_a_blocked_read(bus: &Bus) {
    let client = bus.client();
    client.execute(words("XGROUP CREATE s g 0 MKSTREAM")).unwrap();
    thread::scope(|scope| {
        let read =
            scope.spawn(|| bus.client().execute(words("XREADGROUP GROUP g reader BLOCK 0 STREAMS s >")));
        let consumers = || format!("{:?}", client.execute(words("XINFO CONSUMERS s g")));
        crate::servers::eventually("the read has begun", || consumers().contains("Bulk"));
        eval(&client, "redis.call('xadd', 's', 1, 'a', 'b')").unwrap();
        assert!(matches!(read.join().unwrap(), Ok(Reply::Array(streams)) if streams.len() == 1));
    });
}

fn a_full_store_refuses_a_script_only_before_its_first_write(bus: &Bus) {
    let client = bus.client();
    client.set("lock", "mine").and_then(|()| client.config_set("maxmemory", "1")).unwrap();
    assert!(eval(&client, "redis.call('set', 'a', 1)").unwrap_err().message().starts_with("OOM "));
    let sha = client.script_load("redis.call('del', 'lock') return redis.call('incr', 'a')").unwrap();
    assert_eq!(client.evalsha(&sha, ALL, ALL), Ok(Reply::Integer(1)));
}

fn a_stopped_script_is_undone_with_its_transaction(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Scope::Channel, &["news"]));
    RUNAWAYS[..3].iter().for_each(|&runaway| assert_undone(&client, runaway));
    let script = || ["EVAL", RUNAWAYS[1].0, "0"].map(Vec::from).to_vec();
    let error = client.run(Request::transaction(vec![words("SET a 1"), script()])).unwrap_err();
    assert!(error.message().contains("stopped and undone"), "{error}");
    // In a pipeline, its neighbours stand.
    let replies =
        client.pipeline([words("INCR a"), words("INCR a"), script(), words("INCR a")].map(Request::from));
    assert_eq!(replies[2..], [Err(error), Ok(Reply::Integer(3))]);
    assert_eq!(drain(&mut subscriber), []);
}

fn scripts_that_were_only_sent_make_room_and_loaded_ones_stay(bus: &Bus) {
    let client = bus.client();
    let loaded = client.script_load("return 'loaded'").unwrap();
    let name = |number| eval(&client, &format!("return redis.sha1hex('return {number}')")).unwrap();
    let shas: Vec<_> = (0..600).map(name).collect();
    (0..600).for_each(|number| _ = eval(&client, &format!("return {number}")).unwrap());
    let is_known = |sha: &&Reply| matches!(sha, Reply::Bulk(sha) if client.evalsha(sha, ALL, ALL).is_ok());
    assert!((490..=500).contains(&shas.iter().filter(is_known).count()));
    assert_eq!(client.evalsha(&loaded, ALL, ALL), Ok(bulk("loaded")));

    let large = |number| client.script_load(format!("return {number} --{}", "x".repeat(1 << 20)));
    let error = (0..17).find_map(|number| large(number).err()).unwrap();
    assert!(error.message().contains("16 MiB"), "{error}");
    client.execute(["SCRIPT", "FLUSH"]).and_then(|_| large(0)).unwrap();
}

fn a_script_that_grows_the_store_takes_effect_once(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Scope::Channel, &["news"]));
    let script = "redis.call('publish', 'news', redis.call('incr', 'runs')) \
        for i = 1, 8 do pcall(redis.call, 'set', i, ARGV[1]) end return redis.call('dbsize')";
    assert_eq!(client.eval(script, ALL, [vec![0; 1 << 20]]), Ok(Reply::Integer(9)));
    assert_eq!(drain(&mut subscriber), [message("news", "1")]);
}

/// The thread's stack is smaller than the depth that a script may reach.
#[test]
fn every_runaway_is_stopped_and_undone() {
    let run = || RUNAWAYS.iter().for_each(|&runaway| assert_undone(&Bus::memory().client(), runaway));
    thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_script_reaches_no_file_process_or_bytecode_and_leaves_nothing_for_the_next() {
    let client = Bus::memory().client();
    let absent = "io os package require module dofile loadfile load print debug getfenv setfenv newproxy";
    for name in absent.split(' ') {
        let error = eval(&client, &format!("return loadstring('return {name}')()")).unwrap_err();
        assert!(error.message().contains("nonexistent global variable"), "{name}: {error}");
    }
    assert_eq!(eval(&client, "return string.dump or ('').dump"), Ok(Reply::Nil));
    assert!(eval(&client, "\x1bLuaQ").unwrap_err().message().contains("unexpected symbol near 'char(27)'"));
    let changes = "rawset(string, 'a', 1)|table.insert(math, 1)|getmetatable('').__index.a = 1|getmetatable('').a = 1|\
        setmetatable(redis, nil)|getmetatable(_G).__index.a = 1|loadstring('a = 1')()|table.insert({}, -2^31, 1)";
    for change in changes.split('|') {
        assert!(eval(&client, change).unwrap_err().message().contains(" script: "), "{change}");
    }
    let error = eval(&client, "return redis.call('hset', 'a', 'b', 'c')").unwrap_err();
    assert!(error.message().starts_with("ERR Unknown Redis command called from script: 'hset'"), "{error}");
}
