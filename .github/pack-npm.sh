#!/bin/sh
# Makes a release's npm package, which holds its binaries and has no install script.
# Usage: pack-npm.sh OUTPUT_DIR [PACKAGE...]
# It builds this platform's package. Given several platforms' packages, it merges those instead.
set -eu

output=$(cd "$1" && pwd)
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ $# = 0 ]; then
    npm pack --silent --pack-destination "$work"
    set -- "$work"/*.tgz
fi
for package; do tar -xzf "$package" -C "$work"; done

cd "$work/package"
npm pkg delete scripts devDependencies
npm pack --silent --pack-destination "$output"
