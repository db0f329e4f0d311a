// A chat room over WebSockets on four of Node's cluster workers, which share nothing but the bus.
//
//     node examples/node/chat.mjs [port]    # then open the address in several tabs
//
// To span hosts, start it on each with NEARCAST_URL=redis://... and change nothing else.
import cluster from "node:cluster";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Redis from "nearcast";
import { WebSocketServer } from "ws";

const WORKERS = 4;
const MAX_UNSENT_BYTES = 1 << 20;

if (cluster.isPrimary) {
  const workers = Array.from({ length: WORKERS }, () => cluster.fork());
  const [[{ port }]] = await Promise.all(workers.map((worker) => once(worker, "listening")));
  console.log(`Chat at http://127.0.0.1:${port}`);
} else {
  const page = readFileSync(new URL("chat.html", import.meta.url));
  const server = createServer((_request, response) =>
    response.setHeader("Content-Type", "text/html").end(page),
  );
  const sockets = new WebSocketServer({ server, maxPayload: 4096 });
  const redis = new Redis();

  sockets.on("connection", (socket) => {
    socket.on("error", () => socket.terminate());
    socket.on("message", (text) => {
      redis.publish("chat", JSON.stringify({ worker: process.pid, text: String(text) })).catch(console.error);
    });
    socket.send(JSON.stringify({ worker: process.pid, text: "Welcome" }));
  });

  redis.on("message", (_channel, message) => {
    for (const socket of sockets.clients) {
      if (socket.bufferedAmount > MAX_UNSENT_BYTES) socket.terminate();
      else socket.send(message);
    }
  });

  await redis.subscribe("chat");
  server.listen(Number(process.argv[2] ?? 8000), "127.0.0.1");
}
