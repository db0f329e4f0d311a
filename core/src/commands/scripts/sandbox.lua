-- Builds what scripts see, and returns the functions that compile and run them. `host` is from engine.rs.
-- A function given to `raising` or `guarded` returns a value and an error.
local host = ...
local raising, guarded, note_error = host.raising, host.guarded, host.note_error

local READ_ONLY = "Attempt to modify a readonly table"
-- No list in a script's memory is longer, though `#` can say so of a sparse table.
local LONGEST_LIST = 2 ^ 23

local function copy(library)
  local result = {}
  for name, value in pairs(library) do
    result[name] = value
  end
  return result
end

-- Scripts share this state, so they get views that they cannot change.
local is_view = {}
local function view_of(contents)
  local function refuse()
    error(READ_ONLY, 2)
  end
  local view = setmetatable({}, { __index = contents, __newindex = refuse, __metatable = false })
  is_view[view] = true
  return view
end

local globals = setmetatable({}, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
})
local environment = view_of(globals)
local UNCHANGED = "_VERSION assert error gcinfo getmetatable ipairs next pairs rawequal rawget select "
  .. "setmetatable tonumber tostring type"
for name in UNCHANGED:gmatch("%S+") do
  globals[name] = _G[name]
end

-- Errors. Every function that can catch one shows it to the limits.

local function caught(ok, ...)
  if not ok then
    note_error((...))
  end
  return ok, ...
end

local function error_text(failure)
  local text = type(failure) == "table" and rawget(failure, "err")
  return type(text) == "string" and text or nil
end

local function with_text(ok, ...)
  if ok then
    return ok, ...
  end
  return ok, error_text((...)) or (...)
end

function globals.pcall(...)
  return with_text(caught(pcall(...)))
end

-- Lua's own would call the handler from inside the hook that stops a script, where no hook can stop it.
function globals.xpcall(work, handler)
  local function finish(ok, ...)
    if ok then
      return ok, ...
    end
    return ok, (select(2, caught(pcall(handler, (...)))))
  end
  return finish(caught(pcall(work)))
end

local coroutines = copy(coroutine)
function coroutines.resume(...)
  return caught(coroutine.resume(...))
end

-- Compiling. The source goes in pieces, so that the limits are checked between them.
-- The first is a space, so that no source is taken for bytecode.
local function compile(source, name)
  local at
  local function next_piece()
    local piece = at and source:sub(at, at + 1023) or " "
    at = (at or -1023) + 1024
    return piece
  end
  local compiled, failure = caught(load(next_piece, name))
  return compiled and setfenv(compiled, environment), failure
end

-- Lua 5.1 can free a name while it compiles, unless the caller holds that very string. So it is cut at any zero here.
function globals.loadstring(source, name)
  return compile(tostring(source), (tostring(name or source):sub(1, 256):match("^%Z*")))
end

-- Lua's functions that could run for long without a call, or change what the next script sees.

local strings, tables = copy(string), copy(table)
strings.dump, strings.gfind = nil, nil
for _, name in ipairs({ "find", "match", "gmatch", "gsub" }) do
  strings[name] = guarded(string[name], host[name])
end

strings.rep = guarded(string.rep, function(text, count)
  count = tonumber(count)
  if count and text == "" then
    return 0
  elseif count and type(text) == "string" then
    host.check_size(#text * count)
  end
end)

local function is_near(position)
  position = tonumber(position) or 0
  return -LONGEST_LIST < position and position < LONGEST_LIST
end

local function check_move(list, position, name)
  if type(list) == "table" and not (is_near(#list) and is_near(position)) then
    return nil, "bad argument #2 to '" .. name .. "' (position out of bounds)"
  end
end

tables.insert = guarded(table.insert, function(list, ...)
  if is_view[list] then
    return nil, READ_ONLY
  elseif select("#", ...) > 1 then
    return check_move(list, (...), "insert")
  end
end)

tables.remove = guarded(table.remove, function(list, position)
  return check_move(list, position, "remove")
end)

tables.sort = guarded(table.sort, function(list, order)
  return list ~= nil and order == nil and host.less_than or nil
end)

-- Lua 5.1 overflows on a range of 2^31.
globals.unpack = guarded(unpack, function(list, first, last)
  if type(list) == "table" and not (is_near(first) and is_near(last or #list)) then
    return nil, "too many results to unpack"
  end
end)

globals.rawset = guarded(rawset, function(target)
  return nil, is_view[target] and { err = "ERR " .. READ_ONLY }
end)

function globals.collectgarbage(action)
  return (action == nil or action == "collect" or action == "count" or action == "step") and collectgarbage(action) or 0
end

local maths = copy(math)
maths.random = raising(function(...)
  local count, low, high = select("#", ...), ...
  if count == 0 then
    return host.random()
  elseif count > 2 then
    return nil, "wrong number of arguments"
  elseif count == 1 then
    low, high = 1, low
  end
  low, high = math.modf(low), (math.modf(high))
  if low > high then
    return nil, "bad argument #" .. count .. " to 'random' (interval is empty)"
  end
  return math.floor(host.random() * (high - low + 1)) + low
end)

function maths.randomseed(seed)
  host.random(seed + 0)
end

-- Redis's libraries.

local redis = { LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3 }
local run_command, is_resp3

local function refusal(text)
  return { err = "ERR " .. text }
end

redis.call = raising(function(...)
  return run_command({ ... }, select("#", ...), is_resp3)
end)

function redis.pcall(...)
  local reply, failure = run_command({ ... }, select("#", ...), is_resp3)
  return failure or reply
end

redis.setresp = raising(function(...)
  local version = tonumber((...) or nil)
  if select("#", ...) ~= 1 then
    return nil, refusal("redis.setresp() requires one argument.")
  elseif version ~= 2 and version ~= 3 then
    return nil, refusal("RESP version must be 2 or 3.")
  end
  is_resp3 = version == 3
end)

local function reply_maker(make)
  return function(...)
    local is_text = select("#", ...) == 1 and type(...) == "string"
    return is_text and make(...) or refusal("wrong number or type of arguments")
  end
end

redis.status_reply = reply_maker(function(text)
  return { ok = text }
end)

redis.error_reply = reply_maker(function(text)
  text = text:gsub("^%-", "")
  return text:find(" ", 1, true) and { err = text } or refusal(text)
end)

local function is_stringy(value)
  return type(value) == "string" or type(value) == "number"
end

redis.sha1hex = raising(function(...)
  if select("#", ...) ~= 1 then
    return nil, refusal("wrong number of arguments")
  end
  return host.sha1(is_stringy(...) and ... or "")
end)

-- There is no server's log, so it only checks its arguments.
redis.log = raising(function(...)
  local level = tonumber((...) or nil)
  if select("#", ...) < 2 then
    return nil, refusal("redis.log() requires two arguments or more.")
  elseif not level then
    return nil, refusal("First argument must be a number (log level).")
  elseif level < redis.LOG_DEBUG or level > redis.LOG_WARNING then
    return nil, refusal("Invalid log level.")
  end
end)

-- Scripts that also run on Redis 4 call this first.
function redis.replicate_commands()
  return true
end

-- There are no replicas to choose among.
redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL = 0, 1, 2, 2, 3
function redis.set_repl() end

-- The version that the listener reports.
redis.REDIS_VERSION, redis.REDIS_VERSION_NUM = "8.0.0", 0x080000

local cjson = { null = host.null }
for _, name in ipairs({ "encode", "decode" }) do
  cjson[name] = raising(function(...)
    local problem = select("#", ...) ~= 1 and "expected 1 argument"
      or name == "decode" and not is_stringy(...) and "string expected, got " .. type(...)
    if problem then
      return nil, "bad argument #1 to '" .. name .. "' (" .. problem .. ")"
    end
    return host[name](...)
  end)
end

local libraries = { cjson = cjson, coroutine = coroutines, math = maths, redis = redis, string = strings, table = tables }
for name, library in pairs(libraries) do
  globals[name] = view_of(library)
end
globals._G = environment
getmetatable("").__index = strings
getmetatable("").__metatable = view_of({ __index = globals.string })

-- Gives the script with this name, or compiles it if there is a source. Otherwise it gives nil, and any error.
local scripts = {}
local function prepare(sha, source)
  local failure
  if source then
    scripts[sha], failure = compile(source, "@user_script")
  end
  return scripts[sha], failure
end

local failed_line
local function note_line(failure)
  failed_line = host.script_line()
  return failure
end

-- Gives the script's value, the line if that is the text of its error, and whether it has asked for RESP3.
local function run(script, names, arguments, call)
  globals.KEYS, globals.ARGV, run_command, is_resp3, failed_line = names, arguments, call, false, nil
  local ok, value = caught(xpcall(script, note_line))
  if ok then
    return value, nil, is_resp3
  end
  local text = type(value) == "table" and (error_text(value) or "ERR unknown error") or "ERR " .. tostring(value)
  return text, failed_line or "@user_script:1"
end

return prepare, run
