// Run subscriber.mjs in one terminal and this in another, in either order.
import Redis from "nearcast";

const redis = new Redis();
// There is no history: a message reaches only those who are subscribed when it is published.
await redis.waitForSubscribers("signups");
const signup = { email: process.argv[2] ?? "user@example.com", plan: "pro" };
const receivers = await redis.publish("signups", JSON.stringify(signup));
console.log(`Delivered to ${receivers}`);
