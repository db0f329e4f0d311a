name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: dtolnay/rust-toolchain@1.95.0
        with:
          components: clippy, rustfmt, rust-src
      - uses: mamba-org/setup-micromamba@v2
      - run: >-
          sudo apt-get update && sudo apt-get install --yes --no-install-recommends
          valgrind libhiredis-dev wine wine64 gcc-mingw-w64-x86-64-posix
      # Some tests change user and mount file systems.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  lint-platforms:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@1.95.0
        with:
          components: clippy, rust-src
      - run: make lint-platforms

  bundlers:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: dtolnay/rust-toolchain@1.95.0
      - run: make test-bundlers PROFILE=dev

  unix:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04-arm, targets: test-rust test-python test-node test-interop }
          - { runner: macos-15, targets: test-portable }
          - { runner: macos-15-intel, targets: test-portable }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" make PROFILE=dev ${{ matrix.targets }} demo

  alpine:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: .github/in-alpine.sh PROFILE=dev test-portable demo

  windows:
    runs-on: windows-2025
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: dtolnay/rust-toolchain@1.95.0
      # Redis has no Windows build. WSL 1 shares the loopback interface with Windows.
      - uses: Vampire/setup-wsl@v6
        with:
          distribution: Ubuntu-24.04
          wsl-version: 1
          additional-packages: python3 redis-server
      - run: python -m pip install --requirement tests/platforms/windows/requirements.txt
      - name: Build
        # The command and the C library both write nearcast.pdb, so one job at a time links.
        run: |
          mkdir -p build/windows
          cargo build --workspace --exclude nearcast-bench --lib --features nearcast/failpoints,pyo3/abi3-py311
          cargo build --workspace --exclude nearcast-bench --lib --bins --test conformance --test faults --jobs 1 \
            --features nearcast/failpoints,pyo3/abi3-py311 --message-format json-render-diagnostics >build/windows/cargo.json
          tests/platforms/windows/stage.sh target/debug gcc
      - name: Test
        run: |
          wsl --exec python3 tests/platforms/windows/lend_redis.py build/windows/lender &
          until [ -f build/windows/lender ]; do kill -0 $!; sleep 1; done
          NEARCAST_TEST_LENDER=$(cat build/windows/lender) python tests/platforms/windows/run.py build/windows/cargo.json
