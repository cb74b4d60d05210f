PYTHON ?= python3
BIN := .venv/bin
PROTO := kreduce/protocol/coordinator.proto

.PHONY: protocol
protocol:
	PATH=$(BIN):$$PATH $(BIN)/python -m grpc_tools.protoc -I worker --python_out=worker \
		--grpc_python_out=worker --mypy_out=quiet:worker --mypy_grpc_out=quiet:worker $(PROTO)

.PHONY: generate e2e chaos
generate:
	$(BIN)/python hack/generate.py

e2e:
	hack/e2e $(BIN)/pytest -m cluster tests/cluster

# make chaos CHAOS="--runs 20 --seed 7", or "--minutes 30"
chaos:
	hack/e2e $(BIN)/python -m tests.cluster.chaos $(CHAOS)
