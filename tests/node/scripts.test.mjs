// Scripts, clusters and the commands that came with them, in both styles and beside the stock clients.

import assert from "node:assert/strict";
import { test } from "node:test";
import RealRedis from "ioredis";
import Redis, { Cluster } from "nearcast";
import * as ours from "nearcast/node-redis";
import * as real from "redis";
import { connect, freePort, localBus, memoryBus, startRedis } from "./support/buses.mjs";
import { until } from "./support/programs.mjs";

const ADD = "return KEYS[1] .. redis.call('incrby', KEYS[1], ARGV[1])";
const onRedis = async (t) => (await startRedis(t)).url;
const PLACES = [
  ["the stock client", true, onRedis],
  ["redis://", false, onRedis],
  ["memory://", false, memoryBus],
  ["local://", false, localBus],
];

for (const [place, isStock, makeUrl] of PLACES) {
  test(`ioredis style: scripts on ${place}`, async (t) => {
    const scripts = { add: { lua: ADD, numberOfKeys: 1 } };
    const client = new (isStock ? RealRedis : Redis)(await makeUrl(t), { keyPrefix: "p:", scripts });
    t.after(() => client.disconnect());
    assert.deepEqual(await Promise.all([client.add("n", 1), client.get("n")]), ["p:n1", "1"]);
    assert.deepEqual(await client.addBuffer(["n", 1]), Buffer.from("p:n2"));
    await client.script("flush");
    assert.equal(await new Promise((resolve) => client.add("n", 1, (_, reply) => resolve(reply))), "p:n3");
    const pairs = (...replies) => replies.map((reply) => [null, reply]);
    assert.deepEqual(await client.multi().add("n", 1).get("n").exec(), pairs("p:n4", "4"));
    assert.deepEqual(await client.pipeline([["add", "n", 1]]).exec(), pairs("p:n5"));

    client.defineCommand("lists", { lua: "redis.call('del', 'x') return {KEYS, ARGV}", readOnly: true });
    for (const _ of [1, 2]) assert.deepEqual(await client.lists(2, "a", "b", "c"), [["p:a", "p:b"], ["c"]]);
    assert.equal(await client.eval(ADD, 1, "m", 7), "p:m7");
    assert.equal(await client.evalsha(await client.script("load", ADD), 1, ["m"], [1]), "p:m8");
    await assert.rejects(client.evalsha("0".repeat(40), 0), { name: "ReplyError", message: /^NOSCRIPT/ });
    await assert.rejects(client.eval_ro(ADD, 1, "m", 1), /read-only scripts/);
    const [one, failure] = await client.eval("return {1, redis.error_reply('MY error')}", 0);
    assert.deepEqual([one, failure.message], [1, "MY error"]);

    const edits = client
      .pipeline()
      .msetnx({ a: "x" })
      .append("a", "yz")
      .copy("a", "b", "REPLACE")
      .rename("b", "c");
    edits.getrange("c", 1, -1).incrbyfloat("n", 0.5).expireat("c", 4e9).pexpiretime("c").touch("a", "b");
    assert.deepEqual(await edits.exec(), pairs(1, 3, 1, "OK", "yz", "5.5", 1, 4e12, 1));
  });

  test(`node-redis style: scripts on ${place}`, async (t) => {
    const { createClient, defineScript } = isStock ? real : ours;
    const add = defineScript({
      SCRIPT: ADD,
      NUMBER_OF_KEYS: 1,
      parseCommand(parser, key, amount) {
        parser.pushKey(key);
        parser.push(String(amount));
        parser.preserve = amount;
      },
      transformReply: (reply, amount) => ({ reply, amount }),
    });
    const client = await createClient({ url: await makeUrl(t), keyPrefix: "p:", scripts: { add } }).connect();
    // The server stops first.
    t.after(() => client.destroy());
    client.on("error", () => {});
    assert.deepEqual(await client.add("n", 1), { reply: "p:n1", amount: 1 });
    assert.deepEqual(await client.scriptExists([add.SHA1, "0"]), [1, 0]);
    assert.deepEqual(await client.add("n", 2), { reply: "p:n3", amount: 2 });
    await client.SCRIPT_FLUSH();
    assert.deepEqual(await client.multi().add("n", 1).get("n").exec(), [{ reply: "p:n4", amount: 1 }, "4"]);
    const options = { keys: ["m"], arguments: ["7"] };
    assert.equal(await client.eval(ADD, options), "p:m7");
    assert.equal(await client.evalSha(await client.scriptLoad(ADD), options), "p:m14");
    assert.equal(await client.EVAL_RO("return #KEYS"), 0);

    const later = new Date(4e12);
    const edits = client
      .multi()
      .mSetNX({ a: "x" })
      .setRange("a", 1, "yz")
      .copy("a", "b", { DB: 0, REPLACE: true });
    edits.renameNX("b", "c").getSet("a", "new").strLen("a").incrByFloat("n", 0.5);
    edits.expireAt("c", later).pExpireAt("c", later, "GT").expireTime("c").touch(["a", "b"]);
    assert.deepEqual(await edits.exec(), [1, 3, 1, 1, "xyz", 3, "4.5", 1, 0, 4e9, 1]);
  });
}

test("both styles claim entries, and delete only those that groups have finished", async (t) => {
  const url = localBus();
  const [first, second] = [connect(t, url, { keyPrefix: "p:" }), await ours.createClient({ url }).connect()];
  t.after(() => second.destroy());
  await first.xgroup("CREATE", "s", "g", 0, "MKSTREAM");
  for (const id of [1, 2, 3]) await first.xadd("s", "ACKED", "MAXLEN", 1, id, "n", id);
  assert.deepEqual(await first.xreadgroup("GROUP", "g", "ann", "CLAIM", 0, "COUNT", 1, "STREAMS", "s", ">"), [
    ["p:s", [["1-0", ["n", "1"], 0, 0]]],
  ]);
  const [{ messages }] = await second.xReadGroup("g", "bob", { key: "p:s", id: ">" }, { CLAIM: 0, COUNT: 2 });
  assert.deepEqual(
    messages.map((message) => message.deliveriesCounter),
    [1, 0],
  );
  assert.deepEqual(await first.xackdel("s", "g", "ACKED", "IDS", 2, 1, 3), [1, -1]);
  assert.deepEqual(await second.xDelEx("p:s", ["2", "3"], "ACKED"), [2, 2]);
});

/** Two shards, of which the keys `b` and `a` have one each. */
async function startCluster(t) {
  const nodes = [];
  for (const slots of [
    [0, 8191],
    [8192, 16383],
  ]) {
    const busPort = await freePort();
    const { port, url } = await startRedis(t, ["--cluster-enabled", "yes", "--cluster-port", busPort]);
    const admin = new RealRedis(url);
    t.after(() => admin.disconnect());
    await admin.cluster("ADDSLOTSRANGE", ...slots);
    if (nodes[0]) await admin.call("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, nodes[0].busPort);
    nodes.push({ port, url, busPort, admin });
  }
  for (const { admin } of nodes)
    await until(async () => /cluster_state:ok/.test(await admin.cluster("INFO")));
  return nodes;
}

test("a cluster's client in either style starts from any node, and reloads a script on the shard that lost it", async (t) => {
  const nodes = await startCluster(t);
  const places = [await freePort(), nodes[1].port].map((port) => ({ host: "127.0.0.1", port }));
  const first = new Cluster(places, {
    redisOptions: { keyPrefix: "" },
    scripts: { add: { lua: ADD, numberOfKeys: 1 } },
  });
  const cluster = first.duplicate();
  const add = ours.defineScript({
    SCRIPT: ADD,
    parseCommand: (parser, key) => [parser.pushKeysLength(key), parser.push("1")],
  });
  const rootNodes = [{ socket: places[0] }, { url: nodes[0].url }];
  const other = await ours.createCluster({ rootNodes, scripts: { add } }).duplicate().connect();
  t.after(() => [first.disconnect(), cluster.disconnect(), other.destroy()]);

  assert.deepEqual(
    [cluster instanceof Cluster, cluster.isCluster, connect(t, memoryBus()) instanceof Cluster],
    [true, true, false],
  );
  assert.deepEqual([await cluster.add("a", 1), await cluster.add("b", 1)], ["a1", "b1"]);
  await nodes[0].admin.script("flush");
  assert.deepEqual([await other.add("a"), await other.add("b")], ["a2", "b2"]);
  assert.equal(await other.sendCommand("a", true, ["GET", "a"]), "2");
  assert.deepEqual((await Promise.all(cluster.nodes("master").map((node) => node.keys("*")))).flat().sort(), [
    "a",
    "b",
  ]);
});

test("a cluster's node may be any address", async (t) => {
  const url = localBus();
  const cluster = new Cluster([url]);
  t.after(() => cluster.disconnect());
  await cluster.set("a", 1);
  assert.equal(await connect(t, url).get("a"), "1");
  assert.throws(() => new Cluster([]), /at least one node/);
  assert.throws(() => new Cluster([url], { natMap: {} }), /natMap/);
  const several = new Cluster(["rediss://ann:p%40ss@a:1?db=0", { host: "::1", port: 2 }, 3], {
    lazyConnect: true,
  });
  assert.match(several.options.url, /^rediss:\/\/ann:p%40ss@a:1,\[::1\]:2,[\w.]+:3\?db=0$/);
});
