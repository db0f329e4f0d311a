"""Gives redis-py's methods that nearcast lacks an error that says so, and what to do."""

from __future__ import annotations

from typing import Any

_STOCK_CLIENT = "Keep a redis-py client and a Redis server for it"
_ON_A_SERVER = "On a redis:// address, execute_command() runs any command of the server's"
_NO_SOCKET = "It manages its connections and parses replies itself"

_NAMES_BY_ADVICE = {
    f"There are no hashes: store JSON with set(). {_ON_A_SERVER}": (
        "hdel hexists hexpire hget hgetall hincrby hincrbyfloat hkeys hlen hmget hmset hrandfield hscan "
        "hscan_iter hset hsetnx hstrlen hvals"
    ),
    f"There are no lists: for a queue, use xadd() and jobs(). {_ON_A_SERVER}": (
        "blmove blmpop blpop brpop brpoplpush lindex linsert llen lmove lmpop lpop lpos lpush lpushx "
        "lrange lrem lset ltrim rpop rpoplpush rpush rpushx"
    ),
    f"Only Pub/Sub, string keys, streams and scripts have methods. {_ON_A_SERVER}": (
        "acl_cat acl_deluser acl_dryrun acl_genpass acl_getuser acl_help acl_list acl_load acl_log "
        "acl_log_reset acl_save acl_setuser acl_users acl_whoami arcount ardel ardelrange arget argetrange "
        "argrep arinfo arinsert arlastitems arlen armget armset arnext arop arring arscan arseek arset "
        "backup_abort backup_cleanup backup_list backup_seal backup_start backup_status bgrewriteaof bgsave "
        "bitcount bitfield bitfield_ro bitop bitpos bitrangeintarray bless_clear bless_get bless_scan "
        "bless_scan_iter bless_set blmovem bzmove bzmpop bzpopmax bzpopmin client_getname client_getredir "
        "client_id client_info client_kill client_kill_filter client_list client_list_iter client_no_evict "
        "client_no_touch client_pause client_reply client_setinfo client_setname client_tracking "
        "client_tracking_off client_tracking_on client_trackinginfo client_unblock client_unpause cluster "
        "command command_count command_docs command_getkeys command_getkeysandflags command_info "
        "command_list config_resetstat config_rewrite debug_object debug_segfault digest digest_local dump "
        "failover fcall fcall_ro function_delete function_dump function_flush function_kill function_list "
        "function_load function_restore function_stats geoadd geodist geohash geopos georadius "
        "georadiusbymember geosearch geosearchstore getbit hexpireat hexpiretime hgetdel hgetex "
        "himport_discard himport_discard_all himport_prepare himport_set hotkeys_get hotkeys_reset "
        "hotkeys_start hotkeys_stop hpersist hpexpire hpexpireat hpexpiretime hpttl hsetex httl increx "
        "lastsave latency_doctor latency_graph latency_histogram latency_history latency_latest "
        "latency_reset lcs lmovem lolwut memory_doctor memory_help memory_malloc_stats memory_purge "
        "memory_stats memory_usage migrate module_list module_load module_loadex module_unload move msetex "
        "object pfadd pfcount pfmerge randomkey replicaof restore role sadd saddex save scard script_debug "
        "sdiff sdiffcard sdiffstore sentinel sentinel_ckquorum sentinel_failover sentinel_flushconfig "
        "sentinel_get_master_addr_by_name sentinel_master sentinel_masters sentinel_monitor sentinel_remove "
        "sentinel_reset sentinel_sentinels sentinel_set sentinel_slaves setbit sexpire sexpireat sexpiretime "
        "shutdown sinter sintercard sinterstore sismember slaveof slowlog_get slowlog_len slowlog_reset "
        "smembers smismember smove sort sort_ro spersist spexpire spexpireat spexpiretime spop spttl "
        "srandmember srem sscan sscan_iter stralgo sttl substr sunion sunioncard sunionstore swapdb wait "
        "waitaof xcfgset xnack zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard zinterstore "
        "zlexcount zmove zmovemember zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex "
        "zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank zremrangebyscore zrevrange "
        "zrevrangebylex zrevrangebyscore zrevrank zscan zscan_iter zscore zunion zunionstore"
    ),
    f"Use stats() to look at the bus. {_ON_A_SERVER}": "info monitor",
    "Give the client the option db": "select",
    "Subscribe to __keyspace@0__:* with pubsub()": "keyspace_notifications",
    _STOCK_CLIENT: (
        "bf cf cms ft get_cache json load_external_module load_scripts scripts tdigest topk "
        "transaction ts unwatch vset watch"
    ),
    # A client has these, so only a pipeline comes this far.
    "Ask the client, not its pipeline": (
        "client connection from_pool from_url get_connection_kwargs get_retry initialize pipeline pubsub "
        "scan_iter set_retry"
    ),
    _NO_SOCKET: (
        "UNWATCH_COMMANDS annotate_exception auth auto_close_connection_pool hello "
        "himport_discard_all_internal himport_discard_internal himport_prepare_internal himport_registry "
        "immediate_execute_command parse_response pipeline_execute_command psync quit raise_first_error "
        "readonly readwrite reset response_callbacks set_response_callback shard_hint "
        "single_connection_client single_connection_lock sync"
    ),
}
_PUBSUB_NAMES_BY_ADVICE = {
    _NO_SOCKET: (
        "HEALTH_CHECK_MESSAGE check_health clean_health_check_responses connection connection_pool encoder "
        "execute_command handle_message health_check_response health_check_response_b "
        "health_check_response_counter is_health_check_response on_connect parse_response "
        "push_handler_func"
    )
}


class _Missing:
    """It is not `__getattr__`, which would make Python find every real method more slowly."""

    def __init__(self, base: type, name: str, advice: str) -> None:
        self._base = base
        self._name = name
        self._advice = advice

    def __get__(self, instance: Any, owner: type) -> Any:
        # A subclass may get the method from a base that comes later.
        try:
            return getattr(super(self._base, owner if instance is None else instance), self._name)
        except AttributeError:
            called = "" if self._advice is _NO_SOCKET else "()"
            raise AttributeError(f"nearcast has no {self._name}{called}. {self._advice}.") from None


def _add_refusals(base: type, names_by_advice: dict[str, str]) -> None:
    for advice, names in names_by_advice.items():
        for name in names.split():
            setattr(base, name, _Missing(base, name, advice))


class MissingMethods:
    __slots__ = ()


class MissingFromPubSub:
    __slots__ = ()


_add_refusals(MissingMethods, _NAMES_BY_ADVICE)
_add_refusals(MissingFromPubSub, _PUBSUB_NAMES_BY_ADVICE)
