# vsphere, openstack, ovirt, yandex or cloud-director
PLATFORM ?= vsphere
# upgrade, bad-template or images
SCENARIO ?= upgrade

# For `make image` and `make release`: the image's repository, and the folder to fill.
IMAGE ?= refit
DIST ?= dist
# Cargo's profile for those, and for `make bench`.
PROFILE ?= release
VERSION := $(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
PROGRAMS := target/$(PROFILE:dev=debug)

RUFF := 0.17.8
MYPY := 2.5.0
OPENAPI := 0.9.0
BIOME := 2.3.8
TYPESCRIPT := 5.9.3
SHELLCHECK := 0.11.0
CARGO_DENY := 0.19.0
# The commit of the last release.
RELEASED := 16955e3
CACHE := $(or $(REFIT_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/refit)
LINTERS := $(CACHE)/ruff-$(RUFF)-mypy-$(MYPY)-openapi-$(OPENAPI)
CONDA_LINTERS := $(CACHE)/shellcheck-$(SHELLCHECK)-cargo-deny-$(CARGO_DENY)
SHELL_SCRIPTS = .ci/run $(shell find . -name target -prune -o -name '*.sh' -print)
PYTHON_FOLDERS = $(sort $(dir $(shell find . -name target -prune -o -name '*.py' -print)))
SECTIONS := host:: software:: runtime:: boot:: control_plane::restarts_bring
# The longest scenarios. Most need a management cluster of their own, beside which nothing else runs.
SLOW := guides::on_a_rig:: fleet::clusterctl_move fleet::the_leader_is_killed fleet::three_clusters \
	in_place::three_control_planes in_place::a_single_control_plane guest::a_guest_follows guest::guests_join \
	topology::an_unproven_step_of_a_topology topology::workers_that_wait_for_their_step topology::a_class_whose_templates \
	images::an_image_is_imported_rolled_out_and_pruned_on_vsphere images::a_release_brings_its_image \
	scenarios::u3_ scenarios::u6_ scenarios::u7_ control::an_approved_upgrade control::an_image_that_passes \
	deletion::files_that_are_pruned in_place::hooks_that_are_switched_off schema::the_rust_validation_agrees
RIG := cargo run --locked --quiet --example rig -- --platform $(PLATFORM)
TEST := cargo test --locked --workspace --no-fail-fast
# Scenarios wait half of the time, so four keep two cores busy.
HARNESS := --test-threads 4 $(if $(REFIT_FIXTURES),--include-ignored)

.PHONY: build test test-guest test-platforms test-self-upgrade test-surroundings test-sections test-nodes test-all
.PHONY: test-slow test-flux test-shipping simulate rig demo bench crds record image release
.PHONY: lint lint-rust lint-dependencies lint-shell lint-go lint-python lint-openapi lint-web
.NOTPARALLEL:

build:
	cargo build --locked --workspace --bins

test: build
	$(TEST) -- $(HARNESS) --skip on_qemu --skip self_upgrade:: --skip ::elsewhere:: --skip surroundings:: $(addprefix --skip ,$(SLOW))

test-guest: build
	$(TEST) --test nodes -- host::

test-platforms: build
	$(TEST) --test e2e -- $(HARNESS) ::elsewhere::

test-surroundings: build
	$(TEST) --test e2e -- $(HARNESS) surroundings::

test-slow: build
	$(TEST) --test e2e -- $(HARNESS) $(SLOW)

test-flux: build
	$(TEST) --test flux -- --test-threads 4 $(TESTS)

test-shipping: build
	$(TEST) --test nodes -- --test-threads 1 shipping::

simulate:
	REFIT_SIMULATED_EVENTS=1000000 REFIT_WALKS=500 cargo test --locked --release -p refit-planner --lib -- simulator:: property::

test-self-upgrade: export REFIT_RELEASED := $(CACHE)/refit-$(RELEASED)/bin/refit
test-self-upgrade: export REFIT_RELEASED_COMMIT := $(RELEASED)
test-self-upgrade: build $(CACHE)/refit-$(RELEASED)/bin/refit
	$(TEST) --test e2e -- --ignored self_upgrade::

# One guest at a time: an emulated control plane needs two cores.
test-sections: build
	$(TEST) --test nodes -- --test-threads 1 $(SECTIONS)

test-nodes: build
	$(TEST) --test drivers on_qemu
	$(TEST) --test nodes --test cluster -- --test-threads 1 --skip shipping:: $(TESTS)

test-all: lint test simulate test-slow test-surroundings test-flux test-platforms test-self-upgrade test-shipping test-nodes

$(CACHE)/refit-$(RELEASED)/bin/refit:
	mkdir -p $(@D)/../source
	git archive $(RELEASED) | tar -x -C $(@D)/../source
	cargo install --locked --debug --path $(@D)/../source/cli --root $(@D)/..
	rm -r $(@D)/../source

record: build
	cargo run --locked --quiet --example record -- tests/stored/$(or $(FORMAT),$(error name the format: make record FORMAT=2))

rig: build
	$(RIG) up

demo: build
	$(RIG) demo $(SCENARIO)

bench:
	cargo build --locked --workspace --bins --example bench --profile $(PROFILE)
	$(PROGRAMS)/examples/bench $(BENCH)

image:
	cargo build --locked --workspace --bins --profile $(PROFILE)
	mkdir -p $(DIST)
	deploy/image/build.sh $(DIST)/refit-image.tar $(IMAGE):$(VERSION) $(PROGRAMS)

release: image
	deploy/release.sh $(DIST) $(IMAGE)
	for program in refit refit-agent; do install --strip $(PROGRAMS)/$$program $(DIST)/$$program-linux-amd64 || exit 1; done
	cd $(DIST) && rm -f SHA256SUMS && sums=$$(sha256sum -- *) && echo "$$sums" > SHA256SUMS

crds: build
	target/debug/refit crds > deploy/chart/files/crds.yaml

lint: lint-rust lint-dependencies lint-shell lint-go lint-python lint-openapi lint-web

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --workspace --test nodes --test cluster --test flux -- -D warnings

lint-dependencies: $(CONDA_LINTERS)/.installed
	$(CONDA_LINTERS)/bin/cargo-deny --locked check licenses bans sources

lint-shell: $(CONDA_LINTERS)/.installed
	$(CONDA_LINTERS)/bin/shellcheck $(SHELL_SCRIPTS)

lint-go:
	differences=$$(gofmt -d tests/tools deploy/image); test -z "$$differences" || { echo "$$differences"; exit 1; }
	cd tests/tools && CGO_ENABLED=0 go vet ./...
	cd deploy/image && CGO_ENABLED=0 go vet ./...

# Folder by folder, since each is a program of its own and may have its own settings.
lint-python: export PATH := $(LINTERS)/bin:$(PATH)
lint-python: $(LINTERS)/.installed
	@for folder in $(PYTHON_FOLDERS); do \
		echo "ruff and mypy in $$folder"; \
		(cd $$folder && ruff format --no-cache --check . && ruff check --no-cache . && \
			mypy --strict --cache-dir /dev/null .) || exit 1; \
	done

lint-openapi: $(LINTERS)/.installed
	$(LINTERS)/bin/openapi-spec-validator docs/reference/plugin-v1.openapi.yaml

lint-web:
	npx --yes @biomejs/biome@$(BIOME) lint --error-on-warnings console/assets
	npx --yes --package typescript@$(TYPESCRIPT) tsc --noEmit --strict --allowJs --checkJs --target es2022 console/assets/*.js

$(LINTERS)/.installed:
	python3 -m venv --clear $(LINTERS)
	$(LINTERS)/bin/pip install --quiet ruff==$(RUFF) mypy==$(MYPY) openapi-spec-validator==$(OPENAPI)
	touch $@

$(CONDA_LINTERS)/.installed:
	rm -rf $(CONDA_LINTERS)
	micromamba create --quiet --yes --override-channels --channel conda-forge --prefix $(CONDA_LINTERS) \
		shellcheck=$(SHELLCHECK) cargo-deny=$(CARGO_DENY)
	touch $@
