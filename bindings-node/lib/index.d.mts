import Redis from "./index.js";

export default Redis;
export type {
  Backlog,
  Callback,
  ChainableCommander,
  Events,
  Pipeline,
  RedisOptions,
  RedisStatus,
  ServeOptions,
  Server,
} from "./index.js";
export { Redis, ReplyError, serve, version } from "./index.js";
