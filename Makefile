PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# tflite-runtime needs NumPy 1 and the stub compiler an older protobuf, so they have an environment of their own.
OLDEST := .venv-oldest
PROGRAMS := .venv-programs
PROTOC := $(OLDEST)/bin/python -m grpc_tools.protoc -Iproto --python_out=proto --pyi_out=proto
PROTOS := proto/edgesift_proto/v1
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-field lint stubs check-stubs test-installs lock

demo: $(VENV)/installed
	$(BIN)/edgesift demo

test: $(VENV)/installed
	$(BIN)/pytest -m "not installs and not clients and not field"

# The soak test, Spark, PostgreSQL, nginx and MLflow. Installs their programs, so it needs Debian, root and micromamba.
test-field: $(VENV)/installed $(PROGRAMS)/installed
	PATH="$(abspath $(BIN)):$$PATH:$(abspath $(PROGRAMS))/bin:/usr/sbin" $(BIN)/pytest -m field

# The wheel, a git URL and the oldest supported versions, each in a new environment. Needs Python 3.11.
test-installs: $(VENV)/installed $(OLDEST)/installed
	$(BIN)/pytest -m installs

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: $(OLDEST)/installed
	$(PROTOC) $(PROTOS)/inference.proto --grpc_python_out=proto
	$(PROTOC) $(PROTOS)/open_inference.proto

check-stubs: stubs
	git diff --exit-code -- proto/edgesift_proto/v1

# Pins what the environment now holds. Run it after installing a new or newer dependency there.
lock: $(VENV)/installed
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' | grep -viE '^(nvidia-|cuda-|triton==|tflite.micro)' > requirements/pinned.txt

$(VENV)/installed: pyproject.toml requirements/pinned.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "edgesift needs Python 3.11 or newer")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements/pinned.txt --editable '.[all,dev]'
	touch $@

$(OLDEST)/installed: requirements/oldest.txt
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install --quiet --requirement requirements/oldest.txt
	touch $@

$(PROGRAMS)/installed:
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
		curl default-jre-headless nginx postgresql > /dev/null
	micromamba create --quiet --yes --channel conda-forge --prefix $(abspath $(PROGRAMS)) grpcurl
	touch $@

include sdk/clients.mk
