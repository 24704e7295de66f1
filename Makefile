# `make help` lists the commands. None but the GPU bundle's own script needs a GPU.

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
DRIVER := impl/test-driver/build.sh
MUTANTS := cargo run --quiet -p leasehold-mutants --

.PHONY: help demo test deep tools loom shuttle proptest prove mutants explain sanitize \
	test-cuda test-opencl test-install test-cross test-driver lint bench plot gpu-bundle

help: ## This list
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: ## Threads multiply matrices while contexts close under them; on the GPU if there is one
	@cargo build --quiet -p leasehold --example demo
	@$(TARGET)/debug/examples/demo; status=$$?; [ $$status -eq 3 ] || exit $$status; \
	echo "Running on the test driver, which computes on the CPU."; \
	folder=$$($(DRIVER)) && LD_LIBRARY_PATH=$$folder $(TARGET)/debug/examples/demo

# One cargo command builds once what shuttle, proptest, prove, test-cuda and test-opencl run. loom
# stands apart to check the core without `tracing`; shuttle checks it with.
test: tools loom ## Every test that needs no GPU
	cargo test --workspace --all-features --exclude leasehold-loom-tests --exclude leasehold-model-loom
	scripts/examples.sh
	$(MUTANTS) quick
	$(MUTANTS) explain
	scripts/sanitize.sh

deep: export LEASEHOLD_DEEP = 1
deep: loom shuttle proptest prove mutants test-cuda sanitize ## The checks at full length

tools: ## Install z3 and an OpenCL platform, or name the command that does
	@scripts/install-tools.sh

loom: ## Every interleaving of small models
	cargo test -p leasehold-loom-tests

shuttle: ## Random and PCT schedules of 8 to 32 threads
	cargo test -p leasehold-shuttle

proptest: ## Random lifecycles against a reference model
	cargo test -p leasehold-proptests

prove: tools ## The proofs, by z3 and by cvc5 if it is installed, and their ties to the code
	cargo test -p leasehold-spec -- --nocapture
	cargo test -p leasehold-shuttle tie::

mutants: ## Plant each bug, weaken each ordering, and see a check catch it
	$(MUTANTS) all

explain: ## Three of those bugs as timelines
	$(MUTANTS) explain

sanitize: tools ## AddressSanitizer and LeakSanitizer
	scripts/sanitize.sh

test-cuda: ## The CUDA suite on the test driver
	cargo test -p leasehold --all-features --test cuda

test-opencl: tools ## The OpenCL suite and example, built with no CUDA feature
	cargo test -p leasehold --no-default-features --features opencl --test opencl
	cargo run -p leasehold --no-default-features --features opencl --example opencl_threads

test-install: ## Use Leasehold from new crates outside the checkout
	impl/tests/install/run.sh

test-cross: ## The core on aarch64 under qemu, and the build for Windows
	scripts/cross.sh

test-driver: ## Build the test driver, and print its folder for LD_LIBRARY_PATH
	@$(DRIVER)

lint: ## rustfmt, clippy, rustdoc, and each feature on its own
	scripts/lint.sh

bench: ## The core beside its peers on the CPU; writes target/bench/cpu.json
	@mkdir -p $(TARGET)/bench
	LEASEHOLD_BENCH_OUT=$(TARGET)/bench cargo bench -p leasehold-bench --bench cpu

plot: ## Draw docs/performance.png from docs/data; needs matplotlib
	python3 scripts/plot.py

gpu-bundle: ## Pack the GPU tests, examples and benchmark for a host with no toolchain
	@scripts/gpu-bundle.sh
