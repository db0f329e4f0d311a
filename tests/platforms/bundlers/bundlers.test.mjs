// An app that is bundled either works, or is told the one setting that it needs, and works with that.

import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { build } from "esbuild";
import webpack from "webpack";
import { platform } from "../../../bindings-node/lib/engine/platform.js";
import { freePort, localBus, newFolder } from "../../node/support/buses.mjs";
import { Program, ROOT, until } from "../../node/support/programs.mjs";

const HERE = join(ROOT, "tests/platforms/bundlers");
const NEXT = join(HERE, "node_modules/next/dist/bin/next");
const ROUND_TRIP = `
  import Redis from "nearcast";
  async function roundTrip() {
    const redis = new Redis();
    const heard = new Promise((resolve) => redis.on("message", (_, text) => resolve(text)));
    await redis.subscribe("c");
    await redis.publish("c", "heard");
    return heard.finally(() => redis.disconnect());
  }`;

// The package of a release, beside the bundlers' own as in any project.
const installed = join(HERE, "node_modules/nearcast");
rmSync(installed, { recursive: true, force: true });
for (const part of ["package.json", "bindings-node/lib", `bindings-node/nearcast.${platform}.node`]) {
  cpSync(join(ROOT, part), join(installed, part), { recursive: true });
}

function project(files) {
  const folder = mkdtempSync(join(HERE, "app-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries({ "package.json": "{}", ...files })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

/** Copies a build's output to where no package is installed. */
function deployed(output) {
  const folder = newFolder();
  cpSync(output, folder, { recursive: true, verbatimSymlinks: true });
  return folder;
}

function node(t, args, env = {}) {
  return new Program(t, process.execPath, args, {
    NEARCAST_URL: localBus(),
    NEXT_TELEMETRY_DISABLED: 1,
    ...env,
  });
}

async function assertNames(setting, program) {
  assert.equal(await program.ended(), "1");
  assert.match(program.stderr, /Error: nearcast was bundled/);
  assert.ok(program.stderr.match(/^.*Error: nearcast was bundled.*$/m)[0].includes(setting), program.stderr);
}

const app = project({ "app.mjs": `${ROUND_TRIP}\nroundTrip().then(console.log);` });

async function esbuild(name, options) {
  const outfile = join(app, "out", name);
  const entryPoints = [join(app, "app.mjs")];
  const { warnings } = await build({ entryPoints, outfile, bundle: true, platform: "node", ...options });
  assert.deepEqual(warnings, []);
  return outfile;
}

test("esbuild", async (t) => {
  const [setting, external] = ["--external:nearcast", ["nearcast"]];
  assert.equal(await node(t, [await esbuild("plain.cjs")]).output(), "heard\n");
  await assertNames(setting, node(t, [join(deployed(join(app, "out")), "plain.cjs")]));
  await assertNames(setting, node(t, [await esbuild("plain.mjs", { format: "esm" })]));
  assert.equal(await node(t, [await esbuild("set.cjs", { external })]).output(), "heard\n");
  assert.equal(await node(t, [await esbuild("set.mjs", { external, format: "esm" })]).output(), "heard\n");
});

test("webpack", async (t) => {
  const bundle = async (filename, options) => {
    const output = { path: join(app, "out"), filename };
    const common = { mode: "production", target: "node", context: app, entry: "./app.mjs", output };
    const { errors, warnings } = (await promisify(webpack)({ ...common, ...options })).toJson();
    assert.deepEqual([...errors, ...warnings], []);
    return join(output.path, filename);
  };
  assert.equal(await node(t, [await bundle("packed.cjs")]).output(), "heard\n");
  const moved = join(deployed(join(app, "out")), "packed.cjs");
  await assertNames('externals: { nearcast: "commonjs nearcast" }', node(t, [moved]));
  const externals = { nearcast: "commonjs nearcast" };
  assert.equal(await node(t, [await bundle("packed-set.cjs", { externals })]).output(), "heard\n");
});

async function nextBuild(t, bundler, settings) {
  const folder = project({
    "next.config.js": `module.exports = ${JSON.stringify({ output: "standalone", outputFileTracingRoot: HERE, ...settings })};`,
    "app/route.js": `${ROUND_TRIP}
      export const dynamic = "force-dynamic";
      export const GET = async () => new Response(await roundTrip());`,
  });
  const building = node(t, [NEXT, "build", bundler, folder]);
  await once(building.child, "close");
  assert.equal(await building.ended(), "0", building.stdout + building.stderr);
  const standalone = join(deployed(join(folder, ".next/standalone")), folder.slice(HERE.length), "server.js");
  return { inPlace: [NEXT, "start", "--hostname", "127.0.0.1", folder], standalone: [standalone] };
}

async function get(t, args) {
  const PORT = await freePort();
  const server = node(t, args, { PORT, HOSTNAME: "127.0.0.1" });
  await server.line(/Ready/);
  return { server, text: await (await fetch(`http://127.0.0.1:${PORT}/`)).text() };
}

for (const bundler of ["--turbopack", "--webpack"]) {
  test(`next build ${bundler}, with no setting`, async (t) => {
    const { inPlace, standalone } = await nextBuild(t, bundler, {});
    assert.equal((await get(t, inPlace)).text, "heard");
    const { server } = await get(t, standalone);
    await until(() => server.stderr.includes('set serverExternalPackages: ["nearcast"]'));
  });

  test(`next build ${bundler}, standalone with the setting`, async (t) => {
    const { standalone } = await nextBuild(t, bundler, { serverExternalPackages: ["nearcast"] });
    assert.equal((await get(t, standalone)).text, "heard");
  });
}
