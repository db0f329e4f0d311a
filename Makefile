# make demo           Python, Node and C processes exchange messages with no server
# make test           linters, type checks and every suite (or one of: lint, test-rust, test-c, ...)
# make test-bundlers  builds and runs apps with esbuild, webpack and Next.js
# make test-windows   cross-builds, and tests under Wine
# make test-arm64     cross-builds, and runs the conformance suite under emulation
# make test-upgrade   shares a live bus with the build of an earlier commit, such as FROM=v0.3.0
# make test-power-cuts  cuts the power of ext4 on a loop device under a durable store; needs root
# make lint-platforms clippy for macOS, musl and Windows
# make bench          speed beside the peers; options go in BENCH="--only Python"
# make sanitize       the broker and the log under AddressSanitizer
# make install        the C library and the command, under PREFIX (and DESTDIR); SMALL=1 for only Pub/Sub
# make dist           this platform's wheel, sdist, npm package and C archive, in dist/
# make install-check  installs each package outside the checkout and exchanges messages
# make header         regenerates include/nearcast.h
#
# Each target sets up what it needs. PROFILE=dev builds the bindings quickly, unoptimized.
# NEARCAST_TEST_SERVER=valkey-server has the tests start Valkey in place of Redis.

PREFIX ?= /usr/local
PROFILE ?= release
PYTHON ?= python3
# Another Python to make a wheel for in `make dist`, such as python3.10.
ALSO_PYTHON ?=

TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
BUILT = $(TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))
DYLIB := $(if $(filter Darwin,$(shell uname)),dylib,so)
PLATFORM = $(shell node -p 'require("./bindings-node/lib/engine/platform.js").platform')
C_PACKAGE = nearcast-c-$(shell node -p 'require("./package.json").version')-$(PLATFORM)
PROVIDE := tests/tools/provide.sh
SERVERS := redis-server $(NEARCAST_TEST_SERVER)
VENV := .venv/bin
CARGO_FOR := tests/platforms/cargo-for.sh
# The stable ABI has had buffers since 3.11, and free-threaded builds lack it. The argument is an interpreter.
abi3 = $(shell $1 -c 'import sys, sysconfig; \
	sys.version_info < (3, 11) or sysconfig.get_config_var("Py_GIL_DISABLED") or print("--features pyo3/abi3-py311")')
MODULE = bindings-python/python/nearcast/_native
MODULE_SUFFIX = $(if $(call abi3,$(VENV)/python),.abi3.so,$(shell \
	$(VENV)/python -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))'))
PYTHON_CLIENT_TESTS = $(foreach name,client pubsub asyncio buffers keep_latest threads streams,tests/python/test_$(name).py)
CLIENT_TESTS = $(foreach name,ioredis node-redis keep-latest streams serve,./tests/node/$(name).test.mjs)

export PATH := $(PATH):/usr/sbin:$(CURDIR)/.tools/bin
# What maturin would set: an extension module does not link libpython.
export PYO3_BUILD_EXTENSION_MODULE := 1

.PHONY: demo build test lint test-rust test-c test-python test-node test-listener test-interop \
	test-runtimes test-portable test-bundlers test-c-packages test-windows test-arm64 test-upgrade lint-platforms \
	test-power-cuts sanitize bench install dist install-check header clean toolchains
.NOTPARALLEL:

demo: build
	$(VENV)/python examples/demo/run.py

toolchains:
	@$(PROVIDE) cargo cc $(PYTHON) node npm

# One cargo run for all three bindings, so that their dependencies are compiled once.
# install(1) replaces a file rather than writing over it, which would crash a process that has it loaded.
build: toolchains .venv/.made
	cargo build --workspace --exclude nearcast-bench --profile $(PROFILE) $(call abi3,$(VENV)/python)
	@rm -f $(MODULE).*.so
	@install $(BUILT)/libnearcast_python.$(DYLIB) $(MODULE)$(MODULE_SUFFIX)
	@install $(BUILT)/libnearcast_node.$(DYLIB) bindings-node/nearcast.$(PLATFORM).node
	@ffi/package/install.sh $(BUILT) build/prefix "-lm -lpthread -ldl"
build lint bench: export PYO3_PYTHON = $(CURDIR)/$(VENV)/python

.venv/.made:
	@$(PROVIDE) $(PYTHON)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "nearcast needs Python 3.10 or later")'
	$(PYTHON) -m venv .venv
	echo "$(CURDIR)/bindings-python/python" \
		>"$$($(VENV)/python -c 'import site; print(site.getsitepackages()[0])')/nearcast.pth"
	@touch $@

# The stem is a dependency group.
.venv/.group-%: pyproject.toml | toolchains .venv/.made
	$(VENV)/python -m pip install --quiet 'pip>=25.1'
	$(VENV)/python -m pip install --quiet --group $*
	@touch $@

node_modules/.package-lock.json: package-lock.json | toolchains
	npm ci --ignore-scripts --no-audit --no-fund

%/node_modules/.package-lock.json: %/package-lock.json | toolchains
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

test: lint test-rust test-c test-python test-node test-listener test-interop \
	test-runtimes test-c-packages

lint: .venv/.group-dev node_modules/.package-lock.json
	cargo fmt --all --check
	cargo fmt --manifest-path core/fuzz/Cargo.toml --check
	cargo clippy --workspace --all-targets --all-features -- -D warnings
	cargo clippy --package nearcast --package nearcast-ffi --no-default-features -- -D warnings
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	npm run --silent lint
	@$(PROVIDE) actionlint
	actionlint

# For MinGW, one lint asks for `const` on thread-locals that have it. `lint` checks that.
lint-platforms: LINTS = -D warnings -A clippy::missing_const_for_thread_local
lint-platforms:
	for target in aarch64-apple-darwin x86_64-unknown-linux-musl x86_64-pc-windows-gnu; do \
		$(CARGO_FOR) $$target clippy --workspace --exclude nearcast-bench --all-features --lib --bins \
			--test conformance --test faults --keep-going -- $(LINTS) && \
		$(CARGO_FOR) $$target clippy --package nearcast --package nearcast-ffi --no-default-features -- $(LINTS) \
		|| exit; \
	done

# The Python and Node crates have no Rust tests, and leaving them out spares building PyO3 and napi again.
test-rust:
	@$(PROVIDE) cargo cc $(SERVERS) openssl
	cargo test --package nearcast --package nearcast-ffi --features nearcast/failpoints

test-power-cuts:
	NEARCAST_POWER_CUTS=$${NEARCAST_POWER_CUTS:-200} cargo test --package nearcast --package nearcast-ffi \
		--features nearcast/failpoints --test keyspace -- a_power_cut --nocapture

test-c test-python test-listener test-interop: test-%: build .venv/.group-dev
	@$(PROVIDE) $(SERVERS) $(NEEDS)
	$(VENV)/pytest tests/$*
test-c: NEEDS = c++ valgrind openssl
test-python: NEEDS = openssl
test-listener: NEEDS = pkg-config hiredis
test-listener test-interop: node_modules/.package-lock.json

test-node: build node_modules/.package-lock.json tests/node/packages/node_modules/.package-lock.json
	@$(PROVIDE) $(SERVERS) openssl
	npm test
	node --test --test-reporter=spec tests/node/packages/packages.test.mjs

# The one test of lifetime.test.mjs that is left out counts wake-ups, and these runtimes have their own.
test-runtimes: BUN = DO_NOT_TRACK=1 bun test --timeout 120000
test-runtimes: DENO = DENO_NO_UPDATE_CHECK=1 deno test --allow-all --no-check --no-lock
test-runtimes: build node_modules/.package-lock.json
	@$(PROVIDE) $(SERVERS) bun deno
	for file in $(CLIENT_TESTS); do $(BUN) $$file || exit; done
	$(BUN) --test-name-pattern 'process|collected' ./tests/node/lifetime.test.mjs
	$(DENO) $(CLIENT_TESTS)
	$(DENO) --filter '/process|collected/' tests/node/lifetime.test.mjs

# What needs neither Linux's /proc and namespaces nor glibc's tools: for macOS and Alpine.
test-portable: build .venv/.group-dev node_modules/.package-lock.json
	@$(PROVIDE) $(SERVERS)
	cargo test --package nearcast --lib --test conformance
	$(VENV)/pytest $(PYTHON_CLIENT_TESTS)
	node --test --test-reporter=spec $(CLIENT_TESTS)

test-bundlers: build tests/platforms/bundlers/node_modules/.package-lock.json
	node --test --test-reporter=spec tests/platforms/bundlers/bundlers.test.mjs

test-c-packages: build .venv/.group-dev
	@$(PROVIDE) $(SERVERS) pkg-config valgrind openssl
	$(VENV)/pytest tests/install/check_c_builds.py

test-windows: toolchains .venv/.made
	tests/platforms/windows/test.sh

# Unoptimized and emulated, a reader falls below the pace at which the tests may expect no loss.
test-arm64:
	@$(PROVIDE) cargo cc $(SERVERS)
	CARGO_PROFILE_DEV_OPT_LEVEL=1 $(CARGO_FOR) aarch64-unknown-linux-gnu test --package nearcast --test conformance

test-upgrade: EARLIER = build/earlier
test-upgrade:
	@$(PROVIDE) cargo cc git
	@git rev-parse --quiet --verify "$(FROM)^{commit}" || { echo "error: name a commit, as in FROM=HEAD~10"; exit 1; }
	rm -rf $(EARLIER)/source && mkdir -p $(EARLIER)/source
	git archive $(FROM) | tar -xm -C $(EARLIER)/source
	cargo build --manifest-path $(EARLIER)/source/core/Cargo.toml --bin nearcast --target-dir $(EARLIER)/target
	NEARCAST_TEST_OTHER_RELEASE=$(CURDIR)/$(EARLIER)/target/debug/nearcast \
		cargo test --package nearcast --package nearcast-ffi --features nearcast/failpoints --test cli upgrade

# Sanitizers are unstable in rustc, and need the target named so that build scripts go without.
sanitize:
	@$(PROVIDE) cargo cc redis-server
	RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=address cargo test --package nearcast --lib --test conformance \
		--target $$(rustc --print host-tuple)

bench: override PROFILE = release
bench: build .venv/.group-bench node_modules/.package-lock.json
	@$(PROVIDE) pkg-config libzmq hiredis redis-server nats-server
	cargo build --workspace --release --bin nearcast-bench
	$(VENV)/python tests/bench/run.py $(BENCH)

# The small library has a folder of its own, in which there is no command to install.
ifeq ($(SMALL),1)
install: TARGET_DIR := $(TARGET_DIR)/small
install: C_OPTIONS = --no-default-features --target-dir $(TARGET_DIR)
else ifneq ($(filter-out 0,$(SMALL)),)
$(error SMALL is 1 or 0, not "$(SMALL)")
endif
install:
	@$(PROVIDE) cargo cc
	$(if $(C_OPTIONS),,cargo build --profile $(PROFILE) --package nearcast --bin nearcast)
	cargo rustc --profile $(PROFILE) --package nearcast-ffi --lib $(C_OPTIONS) \
		-- --print native-static-libs=$(BUILT)/native-libs
	ffi/package/install.sh $(BUILT) "$(DESTDIR)$(PREFIX)" "$$(cat $(BUILT)/native-libs)"

# Each package takes in every LICENSE-* file.
dist: .venv/.group-build
	$(VENV)/python .github/third_party_licenses.py >LICENSE-THIRD-PARTY
	$(foreach python,$(VENV)/python $(ALSO_PYTHON), \
		$(VENV)/maturin build --release --interpreter $(python) $(call abi3,$(python)) --out dist &&) true
	$(VENV)/maturin sdist --out dist
	.github/pack-npm.sh dist
	$(MAKE) install PROFILE=release DESTDIR= PREFIX=build/$(C_PACKAGE)
	tar -czf dist/$(C_PACKAGE).tar.gz -C build $(C_PACKAGE)
	rm LICENSE-THIRD-PARTY

install-check: .venv/.group-dev
	@$(PROVIDE) git pkg-config cmake
	$(VENV)/pytest -s tests/install/check_packages.py

header:
	NEARCAST_WRITE_HEADER=1 cargo test --package nearcast-ffi --test header

clean:
	rm -rf target build dist .venv .tools node_modules tests/*/*/node_modules \
		bindings-node/*.node bindings-python/python/nearcast/*.so
