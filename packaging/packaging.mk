# Packages and installation; docs/install.md describes the targets and their variables.

PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),,$(PREFIX:/=))/etc
# The service cannot see home folders, so it gets the distribution's Python, not the one in PATH.
SYSTEM_PYTHON ?= /usr/bin/python3
DIST ?= dist

# Builds the wheel, and imports the commands to write their manual and completions.
BUILD_VENV := build/venv
BUILD_PYTHON ?= $(BUILD_VENV)/bin/python
LOCATIONS = DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX:/=)' SYSCONFDIR='$(SYSCONFDIR:/=)'

.PHONY: deb install uninstall test-guest test-installed

deb: $(BUILD_PYTHON)
	@BUILD_PYTHON='$(BUILD_PYTHON)' packaging/build-deb '$(DIST)'

install: $(BUILD_PYTHON)
	@BUILD_PYTHON='$(BUILD_PYTHON)' SYSTEM_PYTHON='$(SYSTEM_PYTHON)' $(LOCATIONS) packaging/install

uninstall:
	@$(LOCATIONS) packaging/uninstall

test-guest: $(BUILD_PYTHON)
	BUILD_PYTHON='$(BUILD_PYTHON)' tests/guest/run $(ARGS)

test-installed:
	tests/packaging/installed

# The interpreter is a link, whose own age make cannot see, so a stamp stands for it.
$(BUILD_VENV)/bin/python: $(BUILD_VENV)/.ready ;

$(BUILD_VENV)/.ready: pyproject.toml
	packaging/make-venv '$(SYSTEM_PYTHON)' $(BUILD_VENV) --clear
	$(BUILD_VENV)/bin/python -m pip install --quiet 'pip>=22.3'  # for --python
	$(BUILD_VENV)/bin/python -m pip install --quiet --editable '.[package]'
	@touch $@
