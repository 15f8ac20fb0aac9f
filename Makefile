# Each target first installs what it lacks: Debian's packages, LLVM, then a virtual environment.
# docs/development.md describes the targets and these variables.

VENV ?= .venv
PYTHON ?=
LLVM ?= auto
TOOLCHAIN ?= .toolchain
JOBS ?= $(shell nproc)
PYTEST_ARGS ?=
SEED ?= 0
COUNT ?= 1000

PACKAGES := ca-certificates g++ git python3-dev python3-venv
LLVM_PACKAGES := ccache clang-22 cmake libgtest-dev libmlir-22-dev libzstd-dev lld-22 llvm-22-dev \
                 llvm-22-tools mlir-22-tools ninja-build zlib1g-dev
LINT_PACKAGES := clang-format-22 clang-tidy-22
SANITIZER_PACKAGES := libclang-rt-22-dev

python := $(abspath $(VENV))/bin/python
pytest_words := -m pytest -q -n $(JOBS) --dist worksteal $(PYTEST_ARGS)
pytest := $(python) $(pytest_words)
configure := cmake --fresh -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(python)
cxx_files = $(shell find csrc test -name '*.cpp' -o -name '*.h' -o -name '*.inc')

export PYTHONPATH := $(CURDIR)/python
# That folder exists only with conda-forge's LLVM, which includes the linters.
export PATH := $(CURDIR)/build/tools:$(PATH)
install_linters := test -e build/tools || scripts/install-packages $(LINT_PACKAGES)

.PHONY: build demo test test-full test-newest-torch test-libraries fuzz lint format docs wheel \
        wheel-aarch64 test-aarch64 sanitize clean setup always
.NOTPARALLEL:

build: build/build.ninja
	ninja -C build -j $(JOBS)

demo: build/build.ninja
	ninja -C build -j $(JOBS) _C
	$(python) -m despina demo

test: build
	$(pytest)
	$(pytest) test/cases test/python/torch

test-full: build wheel
	$(pytest) --slow
	$(pytest) --slow test/cases test/python/torch

# In an environment of its own. Whichever Python built the extension must also run these tests.
newest := build-newest-torch
test-newest-torch: build
	@scripts/create-venv $(newest) $(python)
	$(newest)/bin/python -m pip install --quiet --disable-pip-version-check --upgrade \
	  torch hypothesis numpy pytest pytest-xdist
	$(newest)/bin/python $(pytest_words) test/cases/test_torch_compile.py test/python/torch
	$(newest)/bin/python $(pytest_words) test/python/test_torch_beside_triton.py \
	  test/python/runtime/test_export_programs.py

# Each library is tested in a process of its own, since several replace parts of PyTorch or Triton.
libraries := build-libraries/newest
with_libraries := PYTHONPATH=$(PYTHONPATH):$(CURDIR)/$(libraries) $(newest)/bin/python
test-libraries: build
	@scripts/create-venv $(newest) $(python)
	$(newest)/bin/python -m pip install --quiet --disable-pip-version-check --upgrade \
	  torch einops filecheck hypothesis psutil pytest pyyaml rich scikit-learn sqlalchemy tqdm
	rm -rf $(libraries)
	$(newest)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
	  --target $(libraries) -r test/libraries/requirements.txt
	PYTHON=$(python) benchmarks/production/gather.sh build-libraries/production build-libraries/wheels
	@status=0; \
	$(with_libraries) -m despina doctor $$(sed -n 's/^[a-z].*# //p' test/libraries/requirements.txt) \
	  || status=1; \
	for file in test/libraries/test_*.py; do $(with_libraries) -m pytest -q $$file || status=1; done; \
	$(python) -m pytest -q test/python/test_production.py || status=1; \
	exit $$status

fuzz: build
	$(python) test/fuzz/fuzz.py --seed $(SEED) --count $(COUNT) --jobs $(JOBS) --assemble 20
	$(python) test/fuzz/fuzz_invalid.py --seed $(SEED) --count $(COUNT) --jobs $(JOBS)
	$(python) test/fuzz/fuzz_calls.py --seed $(SEED) --count $(COUNT) --jobs $(JOBS)
	$(python) test/fuzz/fuzz_gluon.py --seed $(SEED) --count $(COUNT) --jobs $(JOBS)

# clang-tidy reads the generated and precompiled headers.
lint: build
	@$(install_linters)
	$(python) -m ruff check
	$(python) -m ruff format --check
	$(python) -m mypy
	@clang-format-22 --dry-run --Werror $(cxx_files)
	$(python) scripts/tidy.py build --jobs $(JOBS)

format: setup
	@$(install_linters)
	$(python) -m ruff check --quiet --fix-only
	$(python) -m ruff format
	@clang-format-22 -i $(cxx_files)

docs: build/requirements.stamp
	NO_MKDOCS_2_WARNING=1 $(python) -m mkdocs build
	@echo "The manual is in build-docs/index.html"

# Its build folder lies as deep as build/, so that ccache finds the same relative paths.
# auditwheel tags it with the oldest glibc that it runs on.
wheel: setup
	rm -rf build-wheel dist/despina-*_$$(uname -m).whl
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(python) -m build --wheel --no-isolation -Cbuild-dir=build-wheel --outdir build-wheel/dist
	PATH=$(dir $(python)):$$PATH auditwheel repair --wheel-dir dist build-wheel/dist/*.whl
	@du -h dist/despina-*.whl

# The same for AArch64, from an x86-64 Debian machine. Its Python runs under qemu-user.
aarch64 := $(CURDIR)/build-aarch64-environment
wheel-aarch64: setup
	@scripts/install-packages qemu-user
	@scripts/create-aarch64-environment $(aarch64) $(python)
	rm -rf build-aarch64/dist dist/despina-*_aarch64.whl
	DESPINA_AARCH64_ENVIRONMENT=$(aarch64) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(aarch64)/bin/python -m build --wheel --no-isolation --outdir build-aarch64/dist \
	  -Cbuild-dir=build-aarch64 -Ccmake.toolchain-file=$(CURDIR)/third_party/AArch64.cmake
	PATH=$(dir $(python)):$$PATH \
	  $(aarch64)/bin/python -m auditwheel repair --wheel-dir dist build-aarch64/dist/*.whl

# The tests import the wheel and not the checkout. They assemble PTX with this machine's ptxas.
aarch64_pytest = PYTHONPATH=$(aarch64)/installed \
  PATH=$$PATH:$(abspath $(wildcard $(VENV)/lib/*/site-packages/triton/backends/nvidia/bin)) \
  $(aarch64)/bin/python -m pytest -q $(PYTEST_ARGS)
test-aarch64: wheel-aarch64
	rm -rf $(aarch64)/installed
	$(python) -m zipfile --extract dist/despina-*_aarch64.whl $(aarch64)/installed
	$(aarch64_pytest) --backend native,sim:sm_90 test/cases/test_founding_cases.py
	$(aarch64_pytest) test/python/host/test_native_dots.py

# Python and Debian's LLVM are not instrumented. So the runtime is preloaded, with the C++ library
# whose exceptions it intercepts, and the checks that need both sides of a call are off.
sanitized := PYTHONPATH=$(CURDIR)/build-sanitize/python \
  LD_PRELOAD="$$(clang++-22 --print-runtime-dir)/libclang_rt.asan-$$(uname -m).so libstdc++.so.6" \
  ASAN_OPTIONS=detect_leaks=0:allow_user_poisoning=0:detect_container_overflow=0:protect_shadow_gap=0 \
  UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1

sanitize: build-sanitize/build.ninja
	ninja -C build-sanitize -j $(JOBS)
	tar -c --exclude '*.so' --exclude __pycache__ python/despina | tar -x -C build-sanitize
	$(sanitized) $(python) test/fuzz/fuzz.py --seed $(SEED) --count $(COUNT) --jobs $(JOBS)
	$(sanitized) $(pytest) --capture=sys --build-dir=build-sanitize
	$(sanitized) $(pytest) --capture=sys test/cases test/python/torch

clean:
	rm -rf build build-aarch64 $(aarch64) build-docs build-libraries build-newest-torch \
	  build-sanitize build-wheel dist python/despina/*.so

setup: build/requirements.stamp build/llvm.stamp $(VENV)/bin/despina

# The checkout is on the environment's path without being installed, so pip makes no command.
$(VENV)/bin/despina: $(VENV)/pyvenv.cfg
	@printf '#!/bin/sh\nexec "%s" -m despina "$$@"\n' '$(python)' >$@ && chmod +x $@

build/llvm.stamp: always
	@scripts/choose-llvm $(LLVM) $(TOOLCHAIN) $(LLVM_PACKAGES)

# The recipe runs every time, but touches the file only when it creates the environment.
$(VENV)/pyvenv.cfg: always
	@scripts/install-packages $(PACKAGES)
	@scripts/create-venv $(VENV) $(PYTHON)

build/requirements.stamp: requirements-dev.txt $(VENV)/pyvenv.cfg
	$(python) -m pip install --quiet --no-compile --disable-pip-version-check -r $<
	@mkdir -p build && touch $@

build/build.ninja: build/requirements.stamp build/llvm.stamp | $(VENV)/bin/despina
	$(configure) -B build

build-sanitize/build.ninja: build/requirements.stamp build/llvm.stamp
	@scripts/install-packages $(SANITIZER_PACKAGES)
	$(configure) -B build-sanitize -DDESPINA_SANITIZE=ON \
	  -DDESPINA_PACKAGE_DIR=$(CURDIR)/build-sanitize/python/despina
