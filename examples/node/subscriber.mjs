// Run this in one terminal and publisher.mjs in another. No server is needed.
import Redis from "nearcast";

const redis = new Redis();
await redis.subscribe("signups");
redis.on("message", (_channel, message) => {
  const { email, plan } = JSON.parse(message);
  console.log(`${email} signed up for ${plan}`);
});
console.log("Waiting for sign-ups. Ctrl-C stops.");
