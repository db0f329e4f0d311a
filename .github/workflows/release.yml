name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The containers make binaries that run on glibc 2.28 and later.
          - { runner: ubuntu-24.04, container: quay.io/pypa/manylinux_2_28_x86_64 }
          - { runner: ubuntu-24.04-arm, container: quay.io/pypa/manylinux_2_28_aarch64 }
          - { runner: macos-15 }
          - { runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: actions/setup-python@v6
        if: ${{ !matrix.container }}
        with:
          python-version: |
            3.10
            3.12
      - uses: dtolnay/rust-toolchain@stable
      - run: make dist PYTHON=python3.12 ALSO_PYTHON=python3.10
      - name: Exchange messages between the three languages
        run: make demo PYTHON=python3.12
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  alpine:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: .github/in-alpine.sh dist demo ALSO_PYTHON=python3.10
      - uses: actions/upload-artifact@v4
        with:
          name: alpine-${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  windows:
    runs-on: windows-2025
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: actions/setup-python@v6
        id: oldest
        with:
          python-version: "3.10"
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: dtolnay/rust-toolchain@stable
      - run: .github/dist-windows.sh python "$OLDEST"
        env:
          OLDEST: ${{ steps.oldest.outputs.python-path }}
      - name: Send a message from the wheel to the npm package
        run: |
          python -m pip install dist/*-abi3-*.whl
          node bindings-node/lib/cli.js subscribe c --count 1 &
          python -c 'import nearcast; r = nearcast.Redis(); r.wait_for_subscribers("c", timeout=60); r.publish("c", "m")'
          wait $!
      - uses: actions/upload-artifact@v4
        with:
          name: windows
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [packages, alpine, windows]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - uses: actions/download-artifact@v5
        with:
          path: artifacts
      # Several platforms make the sdist, so one copy is kept.
      - run: mkdir dist && find artifacts -type f -exec cp {} dist \;
      - name: Put every platform's binary in one npm package
        run: .github/pack-npm.sh dist artifacts/*/nearcast-*.tgz
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
