import Redis from "./index.js";

export default Redis;
export { Redis };
export const { Cluster, ReplyError, serve, version } = Redis;
