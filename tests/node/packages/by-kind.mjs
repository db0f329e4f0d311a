// resumable-stream looks for `defineCommand`, and bentocache compares with `Redis` and `Cluster`.

import { BentoCache, bentostore } from "bentocache";
import { redisDriver } from "bentocache/drivers/redis";
import { Redis } from "ioredis";
import { createResumableStreamContext } from "resumable-stream";

const [publisher, subscriber] = [new Redis(), new Redis()];
const context = createResumableStreamContext({ waitUntil: null, publisher, subscriber });
let source;
const made = new ReadableStream({ start: (controller) => (source = controller) });
const first = (await context.createNewResumableStream("chat", () => made)).getReader();
source.enqueue("one ");
await first.read();
const resumed = await context.resumeExistingStream("chat");
source.enqueue("two");
source.close();
let text = "";
for await (const part of resumed) text += part;
console.log(text);

const makeCache = () =>
  new BentoCache({
    default: "shared",
    stores: { shared: bentostore().useL2Layer(redisDriver({ connection: publisher })) },
  });
await makeCache().set({ key: "answer", value: 42 });
console.log(String(await makeCache().get({ key: "answer" })));
await Promise.all([publisher.quit(), subscriber.quit()]);
