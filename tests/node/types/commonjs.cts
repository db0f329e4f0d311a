// Compiled by `npm run lint`, never run.
import Redis = require("nearcast");

const clients: Redis[] = [new Redis(), new Redis.default("memory://"), new Redis.Redis(6379, "host")];
const status: Redis.RedisStatus = clients[0].status;
// @ts-expect-error a status is not a number
status.toFixed();
