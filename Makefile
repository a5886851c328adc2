# make crawl [SEEDS=file] [JOBDIR=folder] [ARGS="-a max_pages=50"]   no SEEDS: the sample web
# make quick [ARGS="-k robots"]                                      lint, and the tests that start no process
# make test [ARGS="-k robots"]                                       lint, types and tests
# make benchmark [ARGS="--rounds 3"]                                 distcrawl beside its peers
#
# Each makes .venv and installs what it needs. PYTHON=... chooses the interpreter.

# Recipes read these from the environment, where spaces and quotes in a path are safe.
export SEEDS JOBDIR PYTHON

RUN := .venv/bin/python -m
# A redis-server or an rclone from conda-forge is linked into .venv/bin.
WITH_SERVERS := PATH="$$PWD/.venv/bin:$$PATH"

.PHONY: help crawl quick test benchmark redis
.NOTPARALLEL:

help:
	@sed -n '/^$$/q; s/^# *//p' Makefile

crawl: .venv/installed
ifeq ($(strip $(SEEDS)),)
	@$(RUN) distcrawl demo $${JOBDIR:+--job "$$JOBDIR"} $(ARGS)
else
	@$(RUN) distcrawl crawl site -a "seeds=$$SEEDS" $${JOBDIR:+-s "JOBDIR=$$JOBDIR"} $(ARGS)
endif

quick: .venv/installed-test
	$(RUN) ruff check
	$(RUN) ruff format --check
	.venv/bin/lint-imports
	$(RUN) pytest --quick -q -n 2 --dist worksteal $(ARGS)

test: .venv/installed-test redis
	@sh scripts/install-chromium.sh
	@$(WITH_SERVERS) sh scripts/install-s3.sh
	@command -v dot >/dev/null || sh scripts/apt-install.sh graphviz || true
	@[ "$$(uname)" != Linux ] || PATH="$$PATH:/usr/sbin" command -v ip >/dev/null || \
		sh scripts/apt-install.sh iproute2 || true
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	.venv/bin/lint-imports
	@$(RUN) compileall -q distcrawl middlewares pipelines
	$(WITH_SERVERS) $(RUN) pytest -n 4 $(ARGS)
	@[ -n '$(ARGS)' ] || DISTCRAWL_COMPILED=0 $(RUN) pytest --quick -q -n 2 tests/web tests/neardup

benchmark: .venv/installed-benchmark redis
	@$(WITH_SERVERS) $(RUN) benchmarks.compare $(ARGS)

redis:
	@$(WITH_SERVERS) sh scripts/install-redis.sh

# An install compiles these.
COMPILED := $(shell find distcrawl -name '*.pxd')
INSTALLED := pyproject.toml setup.py $(COMPILED) $(wildcard $(COMPILED:.pxd=.py) $(COMPILED:.pxd=.pyx))

.venv/installed: $(INSTALLED)
	@sh scripts/install-project.sh
	@touch $@

.venv/installed-%: $(INSTALLED)
	@sh scripts/install-project.sh $*
	@touch $@ .venv/installed
