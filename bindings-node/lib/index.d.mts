import Redis from "./index.js";

export default Redis;
export type {
  Backlog,
  Callback,
  ChainableCommander,
  CommonRedisOptions,
  Events,
  FollowOptions,
  Job,
  JobOptions,
  Jobs,
  Pipeline,
  RedisKey,
  RedisOptions,
  RedisStatus,
  RedisValue,
  ScanStreamOptions,
  SentinelAddress,
  ServeOptions,
  Server,
} from "./index.js";
export { Cluster, Redis, ReplyError, serve, version } from "./index.js";
