PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint paper bench bench-all

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[cluster,gis,grib,test,lint]'
	touch $@

demo: install
	test -d build/demo || $(BIN)/ash3demu design demo -o build/demo
	$(BIN)/ash3demu run build/demo
	$(BIN)/ash3demu fit build/demo
	$(BIN)/ash3demu validate build/demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

paper: install
	$(BIN)/python benchmarks/paper.py build/paper $(SCENARIOS)
	$(BIN)/python benchmarks/physics.py build/paper

bench: install
	$(BIN)/python benchmarks/speed.py

bench-all: bench
	$(BIN)/python benchmarks/waiting.py
	$(BIN)/python benchmarks/batches.py
	$(BIN)/python benchmarks/walls.py
	$(BIN)/python benchmarks/weather.py
	$(BIN)/python benchmarks/weather_studies.py
	$(BIN)/python benchmarks/defaults.py
	$(BIN)/python benchmarks/particles.py
	$(BIN)/python benchmarks/hazard_weather.py
	$(BIN)/python benchmarks/tails.py
	$(BIN)/python benchmarks/methods.py
	$(BIN)/python benchmarks/field.py
	$(BIN)/python benchmarks/invert.py
	$(BIN)/python benchmarks/fuse.py
	$(BIN)/python benchmarks/cloud.py
	$(BIN)/python benchmarks/weather_files.py
