import Redis from "./index.js";

export default Redis;
export { Redis };
export const { ReplyError, serve, version } = Redis;
