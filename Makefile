PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, each process that a test starts would compile Keras and TensorFlow again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install quickstart test test-slow test-browser peers benchmark oracles

install: .venv/.ready

.venv/.ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r requirements.txt -e .
	touch $@

.venv/.ready-to-test: .venv/.ready requirements/test.txt
	$(BIN)/pip install --quiet --no-compile -r requirements.txt -r requirements/test.txt
	touch $@

# Side environments, each from requirements/NAME.txt.
.envs/%/.ready: requirements/%.txt
	$(PYTHON) -m venv .envs/$*
	.envs/$*/bin/pip install --quiet --no-compile -r $<
	touch $@

# TensorFlow 2.15 has no wheels for later Pythons.
.envs/tfgan/.ready: PYTHON = python3.11

quickstart: install
	$(BIN)/python train.py --flagfile=configs/quickstart.cfg

test:
	$(MAKE) -j2 .venv/.ready-to-test .envs/jax/.ready .envs/litert/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadgroup
	KERAS_BACKEND=jax $(BIN)/pytest -q -n 2 --dist loadgroup tests/core tests/evaluation/test_inception_2015.py

test-slow: .venv/.ready-to-test .envs/jax/.ready .envs/litert/.ready .envs/peers/.ready
	$(BIN)/pytest -q -m slow
	KERAS_BACKEND=jax $(BIN)/pytest -q -m slow tests/core

# examples/browser.html, which needs npm, and chromium on the PATH.
test-browser: .venv/.ready-to-test
	$(BIN)/pip install --quiet --no-compile playwright
	npm install --silent --prefix .envs/browser $$(grep -o 'onnxruntime-web@[0-9.]*' examples/browser.html)
	$(BIN)/pytest -q -m slow tests/export/test_browser.py

# PyTorch, for the scripts in benchmarks/ that compare with it.
peers: .envs/peers/.ready

benchmark: install peers
	$(BIN)/python -m benchmarks.speed --peer_python=.envs/peers/bin/python

# Records what tensorflow-gan computes, for the tests to compare with.
oracles: .envs/tfgan/.ready
	.envs/tfgan/bin/python tests/oracles/record_tfgan.py
