// Follows every order by pattern, bills a new one, and sends the receipt for a shipped one.
import Redis from "nearcast";

const redis = new Redis();

redis.on("pmessage", (pattern, channel, order) => {
  console.log(`Node    hears ${channel} by pattern ${pattern}: ${order}`);
  const next = channel === "orders:new" ? "invoices:paid" : "receipts";
  console.log(`Node    publishes to ${next}: ${order}`);
  redis.publish(next, order);
});
redis.on("message", () => redis.quit());

await redis.psubscribe("orders:*");
await redis.subscribe("closing");
