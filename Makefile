# `make run` and `make test` install what they need, or say what is missing.

ARTIFACTR := target/debug/artifactr
BIOME := e2e/node_modules/.bin/biome
GENERATED := schemas sdk-ts/src/generated
NPM_PROJECTS := sdk-ts sdk-ts/example e2e
MODULES := $(NPM_PROJECTS:%=%/node_modules/.package-lock.json)

.PHONY: run test lint drift test-rust test-e2e test-consumers build sdk app generate format bench tools

## Start the server with the example app. MODEL=provider:name gives it a model.
run: build app
	@node scripts/run.mjs $(ARTIFACTR)

## Everything that CI runs.
test: lint drift test-rust test-e2e

tools:
	@scripts/check-tools

build: tools
	cargo build --locked --workspace

%/node_modules/.package-lock.json: %/package-lock.json | tools
	cd $* && npm ci

## The npm package, as sdk-ts/dist and as a tarball.
sdk: build sdk-ts/node_modules/.package-lock.json
	target/debug/xtask bind "$$(scripts/build-wasm)" sdk-ts/wasm
	cd sdk-ts && npm run build

app: sdk sdk-ts/example/node_modules/.package-lock.json
	cd sdk-ts/example && npm run build

## Rewrite the files that are generated from the Rust types.
generate: build sdk-ts/node_modules/.package-lock.json
	scripts/generate .

drift: build sdk-ts/node_modules/.package-lock.json
	rm -rf target/generated && scripts/generate target/generated
	@for folder in $(GENERATED); do diff -ru $$folder target/generated/$$folder || { echo "Run make generate."; exit 1; }; done

format: $(MODULES)
	cargo fmt --all
	$(BIOME) check --write

lint: app $(MODULES)
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIOME) ci --error-on-warnings
	cd sdk-ts && npm run check
	cd sdk-ts/example && npm run check

test-rust: build
	cargo test --locked --workspace
	scripts/postgres with cargo test --locked --workspace --test server

test-e2e: app $(MODULES)
	@scripts/check-tools tests
	cd e2e && ../scripts/postgres with npx vitest run --project sqlite --project postgres --project once

## The packed SDK inside Next.js and Jest projects, which are too large to install for every test run.
test-consumers: sdk $(MODULES)
	cd e2e && npx vitest run --project consumers

## ARGS go to the load generator; try ARGS=--help.
bench: tools
	cargo build --locked --release -p artifactr -p artifactr-bench
	target/release/artifactr-bench $(ARGS)
