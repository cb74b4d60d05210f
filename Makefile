PYTHON ?= python3
BIN := .venv/bin
PROTO := kreduce/protocol/coordinator.proto
CORE := worker/kreduce/core
INSTALLED := .venv/installed
READY := .venv/tools
LIST_DEV := import sys, tomllib; project = tomllib.load(sys.stdin.buffer)["project"]; \
	print(*project["optional-dependencies"]["dev"], sep="\n")

.PHONY: run test test-install lint simulate constraints
run: $(INSTALLED)
	$(BIN)/kreduce run wordcount LICENSE

$(INSTALLED): pyproject.toml setup.py constraints.txt $(wildcard $(CORE)/*.p[xy][ix] $(CORE)/*.h worker/kreduce/observer/*.c)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q worker operator client cli apps
	touch $@

# The extra `dev`, by its list: installing `.[dev]` would compile the core again.
$(READY): pyproject.toml constraints.txt | $(INSTALLED)
	$(BIN)/python -c '$(LIST_DEV)' <pyproject.toml >$@.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --requirement $@.txt
	touch $@

test: $(READY)
	$(BIN)/pytest --numprocesses 4 --dist worksteal

test-install: $(READY)
	$(BIN)/pytest -m install

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

simulate: $(READY)
	$(BIN)/python -m tests.scheduler.simulate

# Pins what is installed in .venv.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.PHONY: protocol
protocol:
	PATH=$(BIN):$$PATH $(BIN)/python -m grpc_tools.protoc -I worker --python_out=worker \
		--grpc_python_out=worker --mypy_out=quiet:worker --mypy_grpc_out=quiet:worker $(PROTO)

.PHONY: generate e2e chaos
generate: $(READY)
	$(BIN)/python hack/generate.py

e2e: $(READY)
	hack/e2e sh -c '"$$KREDUCE_CLUSTER" build kreduce:pandas tests/cluster/with_pandas \
		&& $(BIN)/pytest tests/cluster -m "cluster and not alone" -n 4 --dist worksteal \
		&& $(BIN)/pytest tests/cluster -m alone'

# make chaos CHAOS="--runs 20 --seed 7", or "--minutes 30"
chaos: $(READY)
	hack/e2e $(BIN)/python -m tests.cluster.chaos $(CHAOS)

# make bench BENCH="words sort --rounds 5": see docs/performance.md
.PHONY: bench
bench: $(READY)
	$(BIN)/python -m bench $(BENCH)

# The core's tests under AddressSanitizer and UBSan, on a copy built in build/asan. Needs gcc.
# The leak test is left out, since the sanitizer holds on to freed memory.
.PHONY: asan
asan: $(READY)
	CC=gcc CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -g" \
		$(BIN)/python setup.py --quiet build --build-base build/asan --build-lib build/asan/lib
	export PYTHONPATH=build/asan/lib PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		&& $(BIN)/python -c 'from kreduce.core import native; assert "asan" in native.__file__' \
		&& $(BIN)/pytest --capture=sys tests/core tests/tables/test_keys.py \
			tests/tables/test_narrowing.py -k 'not leaks'
