#!/bin/sh
# Splits what `npm pack` makes into the two packages of a release: nearcast-PLATFORM, which holds the
# addon, and nearcast, which is the same on every platform and has no install script.
# Usage: pack-npm.sh PLATFORM OUTPUT_DIR
set -eu

platform=$1
output=$(cd "$2" && pwd)
version=$(node -p 'require("./package.json").version')
license=$(node -p 'require("./package.json").license')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

npm pack --silent --pack-destination "$work"
cd "$work"
tar -xzf "nearcast-$version.tgz"

mkdir binary
cp "package/bindings-node/nearcast.$platform.node" package/LICENSE-* binary
cd binary
echo '{}' >package.json
npm pkg set name="nearcast-$platform" version="$version" license="$license" \
    description="The $platform binary of nearcast" "os[]=${platform%%-*}" "cpu[]=$(echo "$platform" | cut -d- -f2)"
case $platform in
linux-*-musl) npm pkg set "libc[]=musl" ;;
linux-*) npm pkg set "libc[]=glibc" ;;
esac
npm pack --silent --pack-destination "$output"

cd ../package
rm bindings-node/*.node
npm pkg delete scripts devDependencies
# The platforms are those whose packages the loader asks for.
for each in $(sed -n 's/.*platform === "\([a-z0-9-]*\)".*/\1/p' bindings-node/lib/engine/binary.js); do
    npm pkg set "optionalDependencies.nearcast-$each=$version"
done
npm pack --silent --pack-destination "$output"
