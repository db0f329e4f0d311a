// With the Redis client in the package named: answers one message, and prints who got the answer.

const [name, port] = process.argv.slice(2);
const library = await import(name);
const url = `redis://127.0.0.1:${port}`;

if (name === "redis") {
  const publisher = await library.createClient({ url }).connect();
  const subscriber = await publisher.duplicate().connect();
  const question = await new Promise((resolve) => subscriber.subscribe("ask", resolve, true));
  console.log(String(await publisher.publish("answer", question)));
  await Promise.all([publisher.close(), subscriber.close()]);
} else {
  const publisher = new library.default(url);
  const subscriber = publisher.duplicate();
  const question = new Promise((resolve) => subscriber.on("messageBuffer", (_, data) => resolve(data)));
  await subscriber.subscribe("ask");
  console.log(String(await publisher.publish("answer", await question)));
  await Promise.all([publisher.quit(), subscriber.quit()]);
}
