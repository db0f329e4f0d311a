#!/bin/sh
# Makes sure that each named program or library is at hand, or says how to get it.
# Toolchains are never installed. Tools go into .tools, or as root come from Debian's packages.
set -eu
# A caller's standard output may be data, such as cargo's JSON.
exec >&2

tools=$(cd "$(dirname "$0")/../.." && pwd)/.tools
PATH=$PATH:$tools/bin

has() {
    case $1 in
    libzmq | hiredis) pkg-config --exists "$1" ;;
    redis-server) has redis-cli && has redis-benchmark && command -v "$1" >/dev/null ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

missing() {
    echo "error: $1 is missing. $2"
    exit 1
}

# Arguments: the package, perhaps with =VERSION, then the programs to take from it.
from_conda_forge() {
    has micromamba || return 1
    environment=$tools/${1%=*}
    echo "Installing $1 from conda-forge into $environment"
    micromamba create --yes --quiet --prefix "$environment" --channel conda-forge "$1" || return 1
    shift
    mkdir -p "$tools/bin"
    for program; do ln -sf "$environment/bin/$program" "$tools/bin"; done
}

# Arguments: what is needed, and Debian's packages for it.
from_debian() {
    if ! has apt-get || [ "$(id -u)" != 0 ]; then
        missing "$1" "Install it; on Debian and Ubuntu: sudo apt-get install $2"
    fi
    echo "Installing $2 with apt-get"
    apt-get update --quiet=2
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet=2 --no-install-recommends $2
}

for name; do
    has "$name" && continue
    case $name in
    cargo) missing "Rust (cargo)" "Install version 1.95 or later: https://rustup.rs" ;;
    cc | c++) missing "The compiler $name" "Install GCC or Clang; on Debian and Ubuntu: build-essential" ;;
    node | npm) missing "Node.js ($name)" "Install version 20 or later: https://nodejs.org" ;;
    *python*) missing "Python ($name)" "Install version 3.10 or later, or name it: make PYTHON=python3.13" ;;
    redis-server) from_conda_forge "$name=8.8" "$name" redis-cli redis-benchmark || from_debian "$name" "$name" ;;
    nats-server | valkey-server | cmake) from_conda_forge "$name" "$name" || from_debian "$name" "$name" ;;
    bun | deno | actionlint) from_conda_forge "$name" "$name" || missing "$name" "Install it, or micromamba." ;;
    wine) from_debian "$name" "wine wine64" ;;
    x86_64-w64-mingw32-gcc) from_debian "$name" gcc-mingw-w64-x86-64-posix ;;
    aarch64-linux-gnu-gcc) from_debian "$name" "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" ;;
    qemu-aarch64-static) from_debian "$name" qemu-user-static ;;
    libzmq) from_debian "$name" libzmq3-dev ;;
    hiredis) from_debian "$name" libhiredis-dev ;;
    *) from_debian "$name" "$name" ;;
    esac
done
