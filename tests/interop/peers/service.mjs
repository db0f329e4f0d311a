// One end of test_service_pairs.py, which describes the two roles.
import Redis from "nearcast";

const redis = new Redis();
if (process.argv[2] === "respond") {
  const requests = await redis.requestsBuffer("grüße");
  console.log("ready");
  for await (const request of requests) {
    await (request.data.length ? request.reply(request.data.reverse()) : request.fail("nichts gehört"));
  }
} else {
  console.log((await redis.requestBuffer("grüße", Buffer.from([0, 10, 255]))).toString("hex"));
  await redis.request("grüße", "").catch((error) => console.log(error.message));
}
