#!/bin/sh
# Puts what cargo built for Windows where the tests look, and compiles their C programs.
# Usage: stage.sh CARGO_OUTPUT_DIR C_COMPILER
set -eu

built=$1 cc="$2 -std=c99 -Wall -Wextra -Wpedantic -Werror"
cd "$(dirname "$0")/../../.."
stage=build/windows

mkdir -p $stage
cp "$built/nearcast.exe" "$built/nearcast.dll" $stage
cp "$built/nearcast_python.dll" bindings-python/python/nearcast/_native.pyd
cp "$built/nearcast_node.dll" bindings-node/nearcast.win32-x64.node
for program in redis-server redis-cli; do
    $cc -DPROGRAM="\"$program\"" tests/platforms/windows/redis_shim.c -o $stage/$program.exe -lws2_32
done
for source in tests/interop/peers/peer.c tests/c/pubsub.c tests/c/polling.c tests/c/loans.c tests/c/commands.c; do
    $cc -Iinclude $source -o "$stage/$(basename $source .c).exe" $stage/nearcast.dll
done
