// A Socket.IO server on a stock Redis adapter. Arguments: the client's style, and the adapter's kind.
import { createServer } from "node:http";
import { createAdapter, createShardedAdapter } from "@socket.io/redis-adapter";
import * as streams from "@socket.io/redis-streams-adapter";
import Redis from "nearcast";
import { createClient } from "nearcast/node-redis";
import { Server } from "socket.io";

const [style, kind] = process.argv.slice(2);
const pub = style === "ioredis" ? new Redis() : createClient();
const sub = pub.duplicate();
if (style === "node-redis") await Promise.all([pub.connect(), sub.connect()]);

const http = createServer();
const io = new Server(
  http,
  kind === "streams"
    ? { adapter: streams.createAdapter(pub), connectionStateRecovery: {} }
    : { adapter: (kind === "sharded" ? createShardedAdapter : createAdapter)(pub, sub) },
);
io.on("connection", (socket) => {
  socket.on("join", async (room, done) => done(await socket.join(room)));
  socket.on("say", (room, data) => (room ? socket.to(room) : socket.broadcast).emit("said", data));
  socket.on("census", async (done) => done((await io.fetchSockets()).map(({ id }) => id).sort()));
  socket.on("close", async () => {
    await io.close();
    await Promise.all([pub.quit(), sub.quit()]);
  });
});
http.listen(0, "127.0.0.1", () => console.log(`port ${http.address().port}`));
