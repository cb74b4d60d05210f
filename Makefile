PYTHON ?= python3
BIN := .venv/bin
PROTO := kreduce/protocol/coordinator.proto

.PHONY: protocol
protocol:
	PATH=$(BIN):$$PATH $(BIN)/python -m grpc_tools.protoc -I worker --python_out=worker \
		--grpc_python_out=worker --mypy_out=quiet:worker --mypy_grpc_out=quiet:worker $(PROTO)
