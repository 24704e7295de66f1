# `make help` lists the commands. None but the GPU bundle's own script needs a GPU.

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
DRIVER := impl/test-driver/build.sh
PACKAGE := impl/c/package
PREFIX ?= /usr/local
MUTANTS := cargo run --quiet -p leasehold-mutants --
# cargo would warn that it cannot share the jobs of a parallel make.
unexport MAKEFLAGS MFLAGS

.PHONY: help demo test deep tools loom shuttle proptest prove mutants explain sanitize races \
	test-cuda test-opencl test-c test-install test-cross test-driver lint interface bench plot gpu-bundle \
	install dist doc

help: ## This list
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: ## Threads multiply matrices while contexts close under them; on the GPU if there is one
	@cargo build --quiet -p leasehold --example demo
	@$(TARGET)/debug/examples/demo; status=$$?; [ $$status -eq 3 ] || exit $$status; \
	echo "Running on the test driver, which computes on the CPU."; \
	folder=$$($(DRIVER)) && LD_LIBRARY_PATH=$$folder $(TARGET)/debug/examples/demo

# Each folder is copied by its contents, because one in PREFIX may be a link.
install: ## Put the C library, its headers, and its pkg-config and CMake files in PREFIX
	@stage=$$($(PACKAGE)/stage.sh) && for folder in include lib share; do \
	mkdir -p "$(DESTDIR)$(PREFIX)/$$folder" && \
	cp -RP --remove-destination "$$stage/$$folder"/* "$(DESTDIR)$(PREFIX)/$$folder/" || exit; done

dist: ## Pack the same files for hosts with no Rust and glibc 2.28 (or GLIBC), and print the path
	@$(PACKAGE)/dist.sh $(GLIBC)

# One cargo command builds once what shuttle, proptest, prove, test-cuda and test-opencl run. loom
# stands apart to check the core without `tracing`; shuttle checks it with.
test: tools loom ## Every test that needs no GPU
	cargo test --workspace --all-features --exclude leasehold-loom-tests --exclude leasehold-model-loom
	scripts/examples.sh
	$(MUTANTS) quick
	$(MUTANTS) explain
	scripts/sanitize.sh
	scripts/test-c.sh

deep: export LEASEHOLD_DEEP = 1
# `prove` runs the ties.
deep: SHUTTLE_OPTIONS = --skip tie::
deep: loom shuttle proptest prove mutants test-cuda sanitize races ## The checks at full length
	cargo test -p leasehold-model --test memory pools

tools: ## Install the programs that the tests need, or name the command that does
	@scripts/install-tools.sh

loom: ## Small models: every interleaving of most, and a few preemptions of the largest
	cargo test -p leasehold-loom-tests

shuttle: ## Random and PCT schedules of 8 to 32 threads
	cargo test -p leasehold-shuttle -- $(SHUTTLE_OPTIONS)

proptest: ## Random lifecycles against a reference model
	cargo test -p leasehold-proptests

prove: export PATH := $(PATH):$(TARGET)/tools/ivy/bin
prove: tools ## The proofs and their ties to the code: by z3, by cvc5 if it is installed, and in `make deep` by Ivy
	cargo test -p leasehold-spec -- --nocapture
	cargo test -p leasehold-shuttle tie::

mutants: ## Plant each bug, weaken each ordering, and see a check catch it
	$(MUTANTS) all

explain: ## Three of those bugs as timelines
	$(MUTANTS) explain

sanitize: tools ## AddressSanitizer and LeakSanitizer
	scripts/sanitize.sh

races: ## The core's stress tests under ThreadSanitizer
	scripts/races.sh

test-cuda: ## The CUDA suite on the test driver
	cargo test -p leasehold --all-features --test cuda

test-opencl: tools ## The OpenCL suite and example, built with no CUDA feature
	cargo test -p leasehold --no-default-features --features opencl --test opencl
	cargo run -p leasehold --no-default-features --features opencl --example opencl_threads

test-c: tools ## The C and C++ clients and examples on the test driver, also under AddressSanitizer
	scripts/test-c.sh

test-install: tools ## Use Leasehold from new Rust and C projects outside the checkout
	impl/tests/install/run.sh
	impl/c/tests/outside/run.sh

test-cross: ## The core on aarch64 under qemu, and the build for Windows
	scripts/cross.sh

test-driver: ## Build the test driver, and print its folder for LD_LIBRARY_PATH
	@$(DRIVER)

interface: tools ## Refuse a break of the released Rust API or C interface
	scripts/interface/test.py
	scripts/interface/check.py

lint: interface ## That, and rustfmt, clippy, rustdoc, and each feature on its own
	scripts/lint.sh

# Showing the feature that each item needs is unstable in rustdoc.
doc: ## Write the guide and the reference to target/doc/leasehold/index.html
	RUSTDOC="$(CURDIR)/scripts/unstable-rustdoc.sh" RUSTDOCFLAGS="-D warnings --cfg docsrs" \
	cargo doc --no-deps --all-features -p leasehold -p leasehold-model

bench: ## The core beside its peers on the CPU; writes target/bench/cpu.json
	@mkdir -p $(TARGET)/bench
	LEASEHOLD_BENCH_OUT=$(TARGET)/bench cargo bench -p leasehold-bench --bench cpu

plot: ## Draw docs/performance.png from docs/data; needs matplotlib
	python3 scripts/plot.py

gpu-bundle: ## Pack the GPU tests, examples and benchmark for a host with no toolchain
	@scripts/gpu-bundle.sh
