PYTHON ?= python3
RESOLUTION ?= lowest-direct
# Without bytecode, every test process compiles TensorFlow and JAX again.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python
# Many tests wait, so three fill two cores. In their own order, the slow browser tests start early.
IN_PARALLEL := -n 3 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-python test-frontend test-packages test-versions lint build install bench
.PHONY: screenshots browsers system-browsers tools

# Without LOGDIR: the demo, with a small JAX job to capture. It prints where captures are kept.
run: .venv/.run build
	$(BIN)/tb-tpu-profile $(if $(LOGDIR),serve "$(LOGDIR)",demo) $(if $(PORT),--port $(PORT))

# Side by side, since none of these keeps every core busy from start to end.
test:
	@$(MAKE) --no-print-directory -j4 test-python test-packages lint test-frontend

test-python: install browsers
	$(BIN)/pytest $(IN_PARALLEL)

test-frontend: install
	npm test

test-packages: install
	sh scripts/check-packages.sh $(BIN)

test-versions: install browsers
	sh scripts/check-versions.sh $(RESOLUTION) $(PYTHON) $(IN_PARALLEL)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.check_meaning
	$(BIN)/python -m scripts.generate_types
	npm run lint
	npm run types

bench: install browsers
	$(UV) --group bench
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: install browsers
	$(BIN)/python -m scripts.take_screenshots

# In a make of its own, which sees that a first install has built the extensions already.
install: .venv/.dev
	@$(MAKE) --no-print-directory build

build: .venv/.run .venv/.native
	$(BIN)/python setup.py --quiet build_schemas build_bundle

.venv/.native: $(wildcard tb_tpu_profile/native/*.p[xy][dix]) | .venv/.run
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

system-browsers:
	@sh scripts/install-browsers.sh

browsers: system-browsers .venv/.dev
	@command -v chromium >/dev/null || command -v google-chrome >/dev/null || $(BIN)/playwright install chromium

tools:
	@command -v npm >/dev/null || { echo "Node.js 20.19 or later, with npm, is needed."; exit 1; }
	@command -v $(firstword $(CC)) >/dev/null || { echo "A C compiler is needed: $(CC) was not found."; exit 1; }

$(BIN)/uv: | tools
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

node_modules/.package-lock.json: package-lock.json | tools
	npm ci --no-audit --no-fund

.venv/.run: pyproject.toml node_modules/.package-lock.json | $(BIN)/uv
	$(UV) --group build
	$(UV) --no-build-isolation --editable ".[demo]"
	touch $@ .venv/.native

.venv/.dev: .venv/.run
	$(UV) -r pyproject.toml --all-extras --group dev
	touch $@
