#!/bin/sh
# Cross-builds for Windows, and runs its tests under Wine.
# Usage: test.sh [PART...], with the parts that run.py names.
set -eu

cd "$(dirname "$0")/../../.."
here=tests/platforms/windows
target=x86_64-pc-windows-gnu

mkdir -p build/windows
tests/platforms/cargo-for.sh $target build --workspace --exclude nearcast-bench --lib --bins --test conformance \
    --test faults --features nearcast/failpoints,pyo3/abi3-py311 --message-format json-render-diagnostics \
    >build/windows/cargo.json
# `npm pack` would take the addon for this platform's.
trap 'rm -f bindings-node/nearcast.win32-x64.node bindings-python/python/nearcast/_native.pyd' EXIT
$here/stage.sh "${CARGO_TARGET_DIR:-target}/cross/$target/debug" x86_64-w64-mingw32-gcc
$here/wine.sh .tools/windows/python.exe $here/run.py build/windows/cargo.json "$@"
