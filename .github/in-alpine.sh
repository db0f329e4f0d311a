#!/bin/sh
# Runs make on musl, in the image that builds wheels for Alpine. GitHub's actions cannot run in it on ARM64.
# Usage: in-alpine.sh TARGET...
set -eu

docker run --rm --volume "$PWD:/nearcast" --workdir /nearcast "quay.io/pypa/musllinux_1_2_$(uname -m)" sh -euc '
    apk add --quiet nodejs npm redis rustup
    rustup-init -y --quiet --profile minimal
    . "$HOME/.cargo/env"
    make PYTHON=python3.12 "$@"
' make "$@"
