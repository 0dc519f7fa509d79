PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SEEDS ?= 5000
KILLS ?= 40

.PHONY: test quick lint demo dev bench soak clean

test: $(VENV)/.dev
	$(BIN)/pytest -n 4 --dist worksteal

# The model, the definitions and the planner's named cases, with no server and no outside tool.
quick: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist worksteal -q tests/model tests/define tests/imports tests/simulation \
		-k 'not (test_growth or test_least_work or test_consistent or test_periods or test_sizes)'

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(VENV)/.demo
	$(BIN)/python examples/flights/demo.py

dev: $(VENV)/.demo
	$(BIN)/headwater dev -f examples/flights/pipeline.py

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks

soak: $(VENV)/.dev
	$(BIN)/python -m tests.faults.soak $(SEEDS)
	$(BIN)/python -m tests.flow.test_model $(SEEDS)
	$(BIN)/python -m tests.timetable.soak $(SEEDS)
	SEEDS=20 $(BIN)/pytest tests/dbt/test_any_project.py
	SOAK=1 SEEDS=10 $(BIN)/pytest tests/runtimes/airflow/test_examples.py tests/runtimes/airflow/test_schedules.py --timeout 0
	SOAK=1 $(BIN)/pytest tests/faults tests/simulation tests/timetable tests/service tests/execute/test_values.py \
		tests/cli/test_install.py --timeout 0
	KILLS=$(KILLS) $(BIN)/pytest tests/daemon/test_faults.py --timeout 0
	DAGSTER_SEEDS=200 $(BIN)/pytest tests/runtimes/dagster/test_cases.py

clean:
	rm -rf $(VENV) .headwater dist

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

# One stamp for each set of extras, so that the demo installs only what it needs.
$(VENV)/.demo $(VENV)/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -e '.[$(subst .,,$(@F))]'
	touch $@
