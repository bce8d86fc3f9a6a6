# Every task is in make.py, which also works where there is no `make`.
PYTHON ?= python3
TASKS := demo install test test-slow lint docs constraints

.PHONY: $(TASKS) bench

$(TASKS):
	$(PYTHON) make.py $@

bench:
	$(PYTHON) make.py bench $(BENCHMARKS)
