// Takes the place of binary.js in a bundle, which cannot hold a native addon. It uses the installed package's.
"use strict";

const { version } = require("../../../package.json");

function fromInstalledPackage() {
  // A bundler replaces each `require` and `createRequire` that it can see.
  const create = Reflect.get(require("node:module"), ["create", "Require"].join(""));
  const addon = create(require("node:fs").realpathSync(process.argv[1]))("nearcast/binary");
  if (addon.VERSION !== version)
    throw new Error(`it has version ${version}, and ${addon.VERSION} is installed`);
  return addon;
}

try {
  module.exports = fromInstalledPackage();
} catch (cause) {
  const setting = process.env.NEXT_RUNTIME
    ? 'in next.config.js, set serverExternalPackages: ["nearcast"]'
    : 'for esbuild, pass --external:nearcast; for webpack, set externals: { nearcast: "commonjs nearcast" }';
  throw new Error(
    `nearcast was bundled, and its native addon cannot be. Install it beside the app and leave it out: ${setting}`,
    { cause },
  );
}
