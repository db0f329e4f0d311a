// One ShareDB server. It makes its own clients, with `require("redis")`.

import ShareDB from "sharedb";
import RedisPubSub from "sharedb-redis-pubsub";

const backend = new ShareDB({ pubsub: new RedisPubSub() });
const doc = backend.connect().get("notes", "first");

if (process.argv[2] === "write") {
  doc.create({ title: "héllo" }, () => backend.close());
} else {
  doc.subscribe(() => console.log("subscribed"));
  doc.on("create", () => {
    console.log(JSON.stringify(doc.data));
    backend.close();
  });
}
