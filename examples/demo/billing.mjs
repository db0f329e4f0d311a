// Follows every order by pattern, and bills the new ones.
import Redis from "nearcast";

const redis = new Redis();

redis.on("pmessage", (pattern, channel, order) => {
  console.log(`Node    hears ${channel} by pattern ${pattern}: ${order}`);
  if (channel === "orders:new") {
    console.log(`Node    publishes to invoices:paid: ${order}`);
    redis.publish("invoices:paid", order);
  }
});
redis.on("message", () => redis.quit());

await redis.psubscribe("orders:*");
await redis.subscribe("closing");
