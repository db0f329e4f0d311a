// One Hocuspocus server, which opens a document and types its argument into it.

import { Redis as RedisExtension } from "@hocuspocus/extension-redis";
import { Hocuspocus } from "@hocuspocus/server";
import Redis from "ioredis";

const server = new Hocuspocus({
  debounce: 10,
  extensions: [new RedisExtension({ redis: new Redis() })],
  onStoreDocument: async ({ document }) => console.log(`saved ${document.getText()}`),
});
const connection = await server.openDirectConnection("notes");
const text = connection.document.getText();
text.observe(() => console.log(`text ${text}`));
console.log("open");
if (process.argv[2]) await connection.transact(() => text.insert(0, process.argv[2]));
