"""Gives redis-py's methods that nearcast lacks an error that says so, and what to do."""

from __future__ import annotations

from typing import Any

_STOCK_CLIENT = "Keep a redis-py client and a Redis server for it"
_ON_A_SERVER = "On a redis:// address, execute_command() runs any command of the server's"

_NAMES_BY_ADVICE = {
    f"There are no hashes: store JSON with set(). {_ON_A_SERVER}": (
        "hdel hexists hexpire hget hgetall hincrby hincrbyfloat hkeys hlen hmget hmset hrandfield hscan "
        "hscan_iter hset hsetnx hstrlen hvals"
    ),
    f"There are no lists: for a queue, use xadd() and follow() with a group. {_ON_A_SERVER}": (
        "blmove blmpop blpop brpop brpoplpush lindex linsert llen lmove lmpop lpop lpos lpush lpushx "
        "lrange lrem lset ltrim rpop rpoplpush rpush rpushx"
    ),
    f"Only Pub/Sub, string keys and streams have methods. {_ON_A_SERVER}": (
        "sadd scard sdiff sinter sismember smembers smismember smove spop srandmember srem sscan "
        "sscan_iter sunion bzpopmax bzpopmin zadd zcard zcount zincrby zpopmax zpopmin zrange "
        "zrangebyscore zrank zrem zremrangebyrank zremrangebyscore zrevrange zrevrangebyscore zrevrank "
        "zscan zscan_iter zscore append bitcount client_list client_setname copy eval evalsha expireat "
        "geoadd geosearch getbit getrange getset incrbyfloat msetnx pexpireat pfadd pfcount rename "
        "renamenx script_load setbit setrange strlen time touch"
    ),
    f"For a simple lock, use set(name, token, nx=True, ex=seconds). {_STOCK_CLIENT} otherwise": "lock",
    f"Use stats() to look at the bus. {_ON_A_SERVER}": "info monitor",
    "Give the client the option db": "select",
    _STOCK_CLIENT: "ft json register_script transaction ts unwatch watch",
}


class _Missing:
    """It is not `__getattr__`, which would make Python find every real method more slowly."""

    def __init__(self, name: str, advice: str) -> None:
        self._name = name
        self._advice = advice

    def __get__(self, instance: Any, owner: type) -> Any:
        # A subclass may get the method from a base that comes later.
        try:
            return getattr(super(MissingMethods, owner if instance is None else instance), self._name)
        except AttributeError:
            raise AttributeError(f"nearcast has no {self._name}(). {self._advice}.") from None


class MissingMethods:
    __slots__ = ()


for _advice, _names in _NAMES_BY_ADVICE.items():
    for _name in _names.split():
        setattr(MissingMethods, _name, _Missing(_name, _advice))
