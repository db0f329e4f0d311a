#!/bin/sh
# What `make dist` does elsewhere, for Git Bash with Microsoft's compiler.
# Usage: dist-windows.sh PYTHON_3_11_OR_LATER PYTHON_3_10
set -eu

name=nearcast-c-$(node -p 'require("./package.json").version')-win32-x64
export PYTHONUTF8=1

"$1" -m pip install --quiet 'maturin>=1.9.4,<2'
"$1" .github/third_party_licenses.py >LICENSE-THIRD-PARTY
"$1" -m maturin build --release --interpreter "$1" --features pyo3/abi3-py311 --out dist
"$1" -m maturin build --release --interpreter "$2" --out dist

# Python and a C program bring the Visual C++ runtime with them, and Node does not.
RUSTFLAGS=-Ctarget-feature=+crt-static .github/pack-npm.sh dist

# One at a time, since the command and the library both write nearcast.pdb.
cargo build --release --package nearcast --bin nearcast
cargo rustc --release --package nearcast-ffi --lib -- --print native-static-libs=target/release/native-libs
ffi/package/install.sh target/release "build/$name" "$(cat target/release/native-libs)"
(cd build && "$1" -m zipfile --create "../dist/$name.zip" "$name")
rm LICENSE-THIRD-PARTY
