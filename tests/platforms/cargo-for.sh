#!/bin/sh
# Runs cargo for another platform. Its standard library is built from source, so rustup needs no target.
# Standard output is cargo's alone.
# Usage: cargo-for.sh TARGET COMMAND [ARGUMENTS...]
set -eu

target=$1 command=$2
shift 2
root=$(cd "$(dirname "$0")/../.." && pwd)
provide=$root/tests/tools/provide.sh

source=$(rustc --print sysroot)/lib/rustlib/src/rust/library
if [ ! -d "$source" ]; then
    version=$(rustc --version | cut -d' ' -f2)
    source=$root/.tools/rust-src-$version/lib/rustlib/src/rust/library
    if [ ! -d "$source" ]; then
        command -v micromamba >/dev/null || { echo "error: Rust's source is missing. Run: rustup component add rust-src" >&2 && exit 1; }
        micromamba create --yes --quiet --no-deps --prefix "$root/.tools/rust-src-$version" --channel conda-forge \
            "rust-src=$version" >&2
    fi
fi
export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT="$source"
# A folder of its own, since RUSTC_BOOTSTRAP would have the native build start again.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$root/target}/cross" CARGO_PROFILE_DEV_DEBUG=false
export PYO3_CROSS_PYTHON_VERSION=3.12

# For MinGW, napi's build insists on this library. The addon finds Node-API at run time, so an empty one does.
export LIBNODE_PATH="$CARGO_TARGET_DIR/libnode"
mkdir -p "$LIBNODE_PATH"
[ -f "$LIBNODE_PATH/libnode.dll" ] || printf '!<arch>\n' | tee "$LIBNODE_PATH/libnode.a" >"$LIBNODE_PATH/libnode.dll"

case $command:$target in
clippy:*)
    # Nothing is linked, so the C in ring and LMDB need not be compiled.
    export TARGET_CC=true TARGET_AR=true SDKROOT=/
    ;;
*:x86_64-pc-windows-gnu)
    "$provide" x86_64-w64-mingw32-gcc
    export TARGET_CFLAGS="-include $root/tests/platforms/windows/lmdb_on_wine.h"
    ;;
*:aarch64-unknown-linux-gnu)
    "$provide" aarch64-linux-gnu-gcc qemu-aarch64-static
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64-static -L /usr/aarch64-linux-gnu"
    ;;
esac
exec cargo "$command" -Zbuild-std --target "$target" "$@"
