PYTHON ?= python3
BIN := .venv/bin
GAZEBO ?= .venv/gazebo

.PHONY: demo test lint bench gazebo brokers

demo: .venv/base
	@$(BIN)/teamwatch demo

test: .venv/dev brokers
	@.ci/test-programs
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench .venv/peers brokers
	$(BIN)/python benchmarks/check_speed.py
	$(BIN)/python benchmarks/feed_speed.py --peers .venv/peers/bin/python
	$(BIN)/python benchmarks/team_size.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/guard_growth.py
	$(BIN)/python benchmarks/across_missions.py
	$(BIN)/python benchmarks/live_throughput.py
	$(BIN)/python benchmarks/live_latency.py
	$(BIN)/python benchmarks/scale_out.py
	$(BIN)/python benchmarks/idle_service.py

# RTAMT pins libraries that clash with ours.
.venv/peers:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet reelay rtamt msgspec

gazebo: .venv/ros2 brokers $(GAZEBO)/bin/gz
	$(BIN)/python examples/gazebo/mission.py --gazebo $(GAZEBO)

$(GAZEBO)/bin/gz:
	micromamba create --yes --quiet --prefix $(abspath $(GAZEBO)) --channel conda-forge gz-sim=10 gz-transport-python

brokers:
	@.ci/brokers

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev .venv/bench .venv/ros2: .venv/%: .venv/base
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
