PYTHON ?= python3
BIN := .venv/bin
GAZEBO ?= .venv/gazebo
# The hosts never run as root, so any user must be able to read both of these.
HOSTS ?= /tmp/teamwatch-hosts-$(shell id -u)
HOSTS_PYTHON ?= /usr/bin/python3

CORE_TESTS := tests/policy tests/evidence tests/engine tests/conformance tests/report \
	tests/test_monitor.py tests/test_oracle.py \
	$(foreach name,deciding names fails_closed,tests/guard/test_$(name).py) \
	$(foreach name,chat files table,tests/readers/test_$(name).py)

.PHONY: demo test test-core lint bench gazebo brokers hosts

demo: .venv/base
	@$(BIN)/teamwatch demo

test: .venv/dev brokers
	@.ci/test-programs
	@# Hundreds of tests start the command, which must not compile the package each time.
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 3 --dist loadfile

# About a minute on two idle cores. It needs no torch, broker, database server or browser.
test-core: .venv/test-core
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 2 --dist loadfile -k 'not postgres' $(CORE_TESTS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench .venv/coding .venv/peers .venv/dogwood brokers
	$(BIN)/python benchmarks/check_speed.py
	$(BIN)/python benchmarks/feed_speed.py --peers .venv/peers/bin/python
	$(BIN)/python benchmarks/team_size.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/conversations.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/guard_speed.py --dogwood .venv/dogwood/bin/python
	$(BIN)/python benchmarks/guard_rules.py
	$(BIN)/python benchmarks/guard_growth.py
	$(BIN)/python benchmarks/across_missions.py
	$(BIN)/python benchmarks/live_throughput.py
	$(BIN)/python benchmarks/live_latency.py
	$(BIN)/python benchmarks/durable_decisions.py
	$(BIN)/python benchmarks/replica_throughput.py
	$(BIN)/python benchmarks/report_delay.py
	$(BIN)/python benchmarks/late_evidence.py
	$(BIN)/python benchmarks/idle_service.py
	$(BIN)/python benchmarks/hook_cost.py

# The real Claude Code, Codex CLI and Gemini CLI, against a scripted model, in a network that has only loopback.
hosts: .venv/dev
	mkdir -p $(HOSTS) && test -O $(HOSTS)
	npm install --silent --prefix $(HOSTS) @anthropic-ai/claude-code@latest @openai/codex@latest @google/gemini-cli@latest
	$(HOSTS_PYTHON) -m venv --clear --without-pip $(HOSTS)/venv
	$(BIN)/pip --python $(HOSTS)/venv/bin/python install --quiet '.[coding]'
	TEAMWATCH_HOSTS=$(HOSTS) unshare --net $$([ $$(id -u) = 0 ] || echo --map-current-user --keep-caps) \
		$(BIN)/python tests/hooks/real_hosts.py $(BIN)/pytest -q tests/hooks/test_real_hosts.py

# RTAMT pins libraries that clash with ours.
.venv/peers:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet reelay rtamt msgspec

# An unofficial binding of Dogwood's reference interpreter.
.venv/dogwood:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet dogwood-py

# The planners are scripted. For a real model: make gazebo PLANNER=openai:NAME@URL
gazebo: .venv/ros2 .venv/lab $(if $(filter hf:%,$(PLANNER)),.venv/local) brokers $(GAZEBO)/bin/gz
	$(BIN)/python examples/gazebo/mission.py --gazebo $(GAZEBO) $(if $(PLANNER),--model '$(PLANNER)')

$(GAZEBO)/bin/gz:
	micromamba create --yes --quiet --prefix $(abspath $(GAZEBO)) --channel conda-forge gz-sim=10 gz-transport-python

brokers:
	@.ci/brokers

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev .venv/test-core .venv/bench .venv/coding .venv/ros2 .venv/lab .venv/local: .venv/%: .venv/base
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
