import Redis from "./index.js";

export default Redis;
export type {
  Backlog,
  Callback,
  ChainableCommander,
  CommonRedisOptions,
  Events,
  Pipeline,
  RedisKey,
  RedisOptions,
  RedisStatus,
  RedisValue,
  SentinelAddress,
  ServeOptions,
  Server,
} from "./index.js";
export { Redis, ReplyError, serve, version } from "./index.js";
