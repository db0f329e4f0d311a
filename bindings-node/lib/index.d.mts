import Redis from "./index.js";

export default Redis;
export type {
  Backlog,
  Callback,
  ChainableCommander,
  ClusterNode,
  ClusterOptions,
  CommonRedisOptions,
  Events,
  FollowOptions,
  Job,
  JobOptions,
  Jobs,
  Pipeline,
  RedisCommander,
  RedisKey,
  RedisOptions,
  RedisStatus,
  RedisValue,
  Result,
  ScanStreamOptions,
  ScriptDefinition,
  SentinelAddress,
  ServeOptions,
  Server,
} from "./index.js";
export { Cluster, Redis, ReplyError, serve, version } from "./index.js";
