PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# pytest, with servers from conda-forge that the tests start and stop. PostgreSQL will not run as root, so they are
# installed where any user can reach them.
with_servers = folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && chmod 755 "$$folder" \
	&& micromamba create --yes --quiet --prefix "$$folder/env" --channel conda-forge $(1) \
	&& SERVERS_BIN="$$folder/env/bin" $(BIN)/pytest

.PHONY: install install-gpu demo test lint types test-ui test-data test-sssom test-llm2vec test-llm test-postgres test-cluster test-crashes test-home test-install bench test-gpu lock test-lock

install: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

# faiss-gpu writes over faiss-cpu's files, and removing either then breaks both. So both go before it comes.
install-gpu: install
	$(BIN)/pip uninstall --quiet --yes faiss-cpu faiss-gpu
	$(BIN)/pip install --quiet --constraint requirements.lock faiss-gpu==1.15.1

demo: install
	$(BIN)/em-dagster run examples/suppliers/job.yaml

test: lint types
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy and import-linter do not follow the mapping of assets/ and resources/ into the package, so they read a copy
# laid out as installed.
types: install
	rm -rf build/types && mkdir -p build/types
	cp -Rp em_dagster build/types/ && cp -Rp assets resources build/types/em_dagster/
	cd build/types && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache em_dagster
	cd build/types && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache --no-logo

# Both UIs in a real browser. Needs chromium on PATH.
test-ui: install
	$(BIN)/pytest -m ui

# Public benchmarks, from the folder that EM_DAGSTER_DATA names. Skipped without it.
test-data: install
	$(BIN)/pytest -m data

# The SSSOM output in its reference parser, whose many dependencies get an environment of their own.
test-sssom: install
	$(PYTHON) -m venv build/sssom
	build/sssom/bin/pip install --quiet sssom==0.4.21
	$(BIN)/pytest -m sssom

# Equal vectors to the llm2vec library's. It needs an old transformers, and so an environment of its own.
test-llm2vec: install
	$(PYTHON) -m venv build/llm2vec
	build/llm2vec/bin/pip install --quiet torch==2.13.0 transformers==4.44.2 peft==0.13.2
	build/llm2vec/bin/pip install --quiet --no-deps llm2vec==0.2.3
	$(BIN)/pytest -m llm2vec

# The judge through a real OpenAI-compatible server with a real model. llama.cpp comes from conda-forge, by micromamba.
test-llm: install
	test -x build/llama/bin/llama-server || micromamba create --yes --quiet --prefix $(CURDIR)/build/llama --channel conda-forge 'llama.cpp=*=cpu*'
	$(BIN)/pytest -m llm

# Databases on a real PostgreSQL.
test-postgres: install
	$(call with_servers,postgresql) -m postgres

# A coordinator and two workers on loopback, with Redis, PostgreSQL, SeaweedFS as S3, and an MLflow server.
test-cluster: install
	$(call with_servers,postgresql redis-server seaweedfs) -m cluster

# Runs that are killed at each stage, run out of disk, or start at once.
test-crashes: install
	$(BIN)/pytest -m crashes

# Homes that are moved, copied, damaged, upgraded and erased from.
test-home: install
	$(BIN)/pytest -m home

# The wheel and the git URL, each in a clean environment outside the checkout.
test-install: install
	$(BIN)/pytest -m install

# Made-up data of up to a million records, with Splink beside it. SETS="people:100000 graphs:10000" picks some.
bench: install
	$(PYTHON) -m venv build/splink
	build/splink/bin/pip install --quiet splink==5.0.0 duckdb==2.0.1 pyarrow
	$(BIN)/python benchmarks/scale.py build/splink/bin/python $(SETS)

# The CUDA paths against the CPU's. Skipped without a GPU.
test-gpu: install
	$(BIN)/pytest -m gpu

build/uv:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet uv

# One lock for every platform. It keeps the versions that are there, and leaves PyTorch to name its own CUDA packages.
lock: build/uv
	build/uv/bin/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--quiet --no-header --no-annotate --output-file requirements.lock
	grep -Ev '^(nvidia-|cuda-|triton=)' requirements.lock > build/requirements.lock
	mv build/requirements.lock requirements.lock

# That each locked package has a wheel for each platform and each Python. Nothing is installed.
test-lock: build/uv
	for platform in x86_64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc; do for python in 3.11 3.12 3.13; do \
		MACOSX_DEPLOYMENT_TARGET=14.0 build/uv/bin/uv pip compile requirements.lock --quiet --only-binary :all: \
			--python-platform $$platform --python-version $$python > /dev/null || exit 1; done; done
