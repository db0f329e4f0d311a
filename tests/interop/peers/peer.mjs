// One end of tests/tools/exchange.py, which describes the two roles.
import { readFileSync } from "node:fs";
import Redis from "nearcast";

const BINARY_CHANNEL = Buffer.from("bin\0\xff", "latin1");

const [role, ...files] = process.argv.slice(2);
const redis = new Redis();
if (role === "publish") {
  for (const file of files) console.log(`${await redis.publish(BINARY_CHANNEL, readFileSync(file))}`);
  console.log(`${await redis.publish("grüße", "héllo 世界 🌍")}`);
} else {
  redis.on("messageBuffer", (channel, data) => console.log(channel.toString("hex"), data.toString("hex")));
  redis.on("pmessage", (pattern, channel, text) => {
    console.log(pattern, channel, text);
    redis.quit();
  });
  await redis.subscribe(BINARY_CHANNEL);
  await redis.psubscribe("grü*");
  console.log("ready");
}
