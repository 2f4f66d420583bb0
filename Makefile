# The front door. CMake does the building; see CMakePresets.json.
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Name a Python that has tests/requirements.txt, or one is set up in .venv.
PYTHON ?= .venv/bin/python
ENVIRONMENT = $(if $(filter .venv/%,$(PYTHON)),.venv/installed)
# Likewise for bench/requirements.txt, which has the other runtimes.
BENCH_PYTHON ?= .venv-bench/bin/python
BENCH_ENVIRONMENT = $(if $(filter .venv-bench/%,$(BENCH_PYTHON)),.venv-bench/installed)
BUILD = MAKEFLAGS=--no-print-directory cmake --build build --parallel $(JOBS)
# `make cross` builds for the processor that this machine does not have.
HOST := $(shell uname -m)
FOREIGN = $(if $(filter x86_64,$(HOST)),aarch64,x86_64)
SOURCES = $(shell git ls-files '*.c' '*.h' '*.cu' '*.cuh' '*.java')
# These have to compile together, so that no name means two things.
PORTABLE_HEADERS = $(filter-out src/backends/cpu/kernels/simd/% src/base/windows/%,$(filter src/%.h,$(SOURCES)))

.PHONY: all demo test opinfo newest-pytorch installcheck bench sweep speed training-sweep published gpu-check gpu-emulated sanitize \
        fuzz races cross windows wheels sdist wheelcheck java lint format install clean

all: build/CMakeCache.txt
	@$(BUILD) --target products

build/CMakeCache.txt:
	@tools/provide build
	@tools/provide images || echo "make: going on without some formats of pictures" >&2
	cmake --preset release

.venv/installed: tests/requirements.txt
.venv-bench/installed: bench/requirements.txt
.venv/installed .venv-bench/installed:
	tools/make_environment $(@D) $<
	@touch $@

demo: all
	build/lowtide plan examples/video3d.onnx --budget 24M
	build/lowtide run examples/video3d.onnx --budget 24M --random-inputs --output-dir build/demo

test: $(ENVIRONMENT)
	@tools/provide build images test time browser emulator
	cmake --preset release -DLOWTIDE_TESTS=ON
	@$(BUILD)
	ctest --preset release --parallel $(JOBS)
	$(PYTHON) -m pytest --quiet --numprocesses $(JOBS)

opinfo: all $(ENVIRONMENT)
	PYTHONPATH=python $(PYTHON) tests/torch/opinfo.py --jobs $(JOBS) $(ARGS)

# conda-forge's environment has the oldest PyTorch that lowtide supports, and PyPI has the newest.
newest-pytorch: all
	@tools/provide python
	python3 -m venv .venv-newest
	.venv-newest/bin/python -m pip install --quiet --upgrade --requirement tests/requirements.txt
	.venv-newest/bin/python -m pytest --quiet --numprocesses $(JOBS) $(or $(ARGS),tests/torch)

WITH_WHEEL_TOOLS = PATH="$(CURDIR)/.venv-wheels/bin:$$PATH" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS)
.venv-wheels/installed: tools/wheels/requirements.txt
	@tools/provide python
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	@touch $@

wheels: sdist wheel-x86_64 wheel-aarch64 wheel-windows wheel-macos

wheel-%: .venv-wheels/installed
	$(WITH_WHEEL_TOOLS) tools/wheels/build $*

sdist: .venv-wheels/installed
	$(WITH_WHEEL_TOOLS) sh -c 'python -m build --sdist --no-isolation && twine check --strict dist/*.tar.gz'

installcheck: wheel-$(HOST) $(ENVIRONMENT)
	@tools/provide build ccache git time
	$(PYTHON) -m pytest --quiet -m installation tests/wheels

.venv-windows/installed: tests/requirements.txt | .venv-wheels/installed
	$(WITH_WHEEL_TOOLS) tools/wheels/windows_python $(@D) $<
	@touch $@

build-actionlint:
	@tools/provide micromamba
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge actionlint

wheelcheck: all wheels $(ENVIRONMENT) .venv-windows/installed | build-actionlint
	@tools/provide wine time
	build-actionlint/bin/actionlint .github/workflows/*.yml
	tools/with_wine $(PYTHON) -m pytest --quiet -m wheels tests/wheels $(ARGS)

bench: MODULE = performance
sweep: MODULE = sweep
training-sweep: MODULE = training_sweep
speed: MODULE = speed
published: MODULE = published
bench sweep speed training-sweep published: all $(BENCH_ENVIRONMENT)
	@tools/provide time
	PYTHONPATH=python$${PYTHONPATH:+:$$PYTHONPATH} $(BENCH_PYTHON) -m bench.$(MODULE) $(ARGS)

# It installs nothing, since a machine with a card may have no network. The C tests are skipped if they cannot be built.
# Where cmocka is not installed, CMOCKA_SOURCE may name a folder with its source.
GPU_PYTHON ?= python3
CARD_TESTS = $(addprefix build/tests/cuda/test_,libraries loop_fusion own_kernels) build/tests/cuda/primitives/card_*
gpu-check: STARTED := $(shell date +%s)
gpu-check:
	cmake --preset release -DLOWTIDE_TESTS=ON -DLOWTIDE_CMOCKA_SOURCE=$(abspath $(CMOCKA_SOURCE)) >/dev/null 2>&1 || \
	    cmake --preset release -DLOWTIDE_TESTS=OFF >/dev/null
	@$(BUILD) --target products gpu_profile >/dev/null
	-@if grep -q '^LOWTIDE_TESTS:BOOL=ON' build/CMakeCache.txt; then $(BUILD) --target card_tests >/dev/null; fi
	PYTHONPATH=python $(GPU_PYTHON) -m bench.gpu --since $(STARTED) --tests $(CARD_TESTS) $(ARGS)

# The whole of the suites of which `make test` runs a sample.
gpu-emulated: $(ENVIRONMENT)
	@tools/provide build test emulator
	cmake --preset release -DLOWTIDE_TESTS=ON >/dev/null
	@$(BUILD)
	EMULATED_GPU_SOURCES=$(CURDIR)/build/tests/cuda/used tools/with_emulated_gpu sh -ec \
	    'rm -rf $$EMULATED_GPU_SOURCES; printf "%s\n" $(CARD_TESTS) | xargs -n 1 -P $(JOBS) env; \
	     LOWTIDE_TEST_PERCENT=300 build/tests/cuda/test_random_graphs'
	tools/with_emulated_gpu $(MAKE) gpu-check GPU_PYTHON=$(PYTHON) CARD_TESTS= ARGS='--small --seconds 3600'
	LOWTIDE_TEST_PERCENT=2000 build/tests/cuda/test_real_cudnn
	LOWTIDE_TEST_PERCENT=100000 build/tests/cuda/test_real_nvrtc

sanitize: export LOWTIDE_TEST_PERCENT ?= 10
sanitize:
	@tools/provide build test sanitize emulator
	cmake --preset sanitize
	cmake --build --preset sanitize --parallel $(JOBS)
	ctest --preset sanitize --parallel $(JOBS)

FUZZED = onnx npy safetensors
fuzz: $(ENVIRONMENT)
	@tools/provide build test sanitize
	cmake --preset sanitize >/dev/null
	cmake --build --preset sanitize --parallel $(JOBS) --target $(FUZZED:%=fuzz_%)
	$(PYTHON) tests/fuzz/seeds.py build-sanitize/tests/fuzz/seeds
	printf '%s\n' $(FUZZED) | xargs -P $(JOBS) -I FORMAT tests/fuzz/run build-sanitize/tests/fuzz FORMAT $(FUZZ_SECONDS)

# Older releases of ThreadSanitizer cannot cope with the addresses that recent kernels draw. A container may forbid
# turning that off.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)
races:
	@tools/provide build test
	cmake --preset release -DLOWTIDE_TESTS=ON >/dev/null
	@$(BUILD) --target races races_of_teams
	LOWTIDE_ISA=scalar $(FIXED_ADDRESSES) build/tests/faults/races
	LOWTIDE_ISA=scalar LOWTIDE_TEST_PERCENT=20 $(FIXED_ADDRESSES) build/tests/faults/races_of_teams

build-sources/cmocka:
	@tools/provide build sources
	tools/from_debian source $(@D) $(@F)

cross windows: export LOWTIDE_TEST_PERCENT ?= 5
CTEST = ctest --output-on-failure --parallel $(JOBS) --test-dir

cross: | build-sources/cmocka
	@tools/provide build $(FOREIGN)
	cmake --preset $(FOREIGN)-check
	MAKEFLAGS=--no-print-directory cmake --build build-$(FOREIGN)-check --parallel $(JOBS)
	LOWTIDE_ISA=$(if $(filter aarch64,$(FOREIGN)),neon,avx2) $(CTEST) build-$(FOREIGN)-check

# Once in several hundred starts, a program fails under Wine at once, with no output.
windows: SECOND_TRY = --repeat until-pass:2
windows: all $(ENVIRONMENT) | build-sources/cmocka
	@tools/provide mingw
	cmake --preset windows-check
	MAKEFLAGS=--no-print-directory cmake --build build-windows-check --parallel $(JOBS)
ifeq ($(HOST),x86_64)
	@tools/provide wine time
	tools/with_wine sh -c '$(CTEST) build-windows-check $(SECOND_TRY) && $(PYTHON) -m pytest --quiet -m wine tests/windows'
else
	$(CTEST) build-windows-check --tests-regex library_size
	@echo "Built for Windows, but not run: Wine runs x86-64 programs only on x86-64, and this is $(HOST)."
endif

# Java 8 is the language and the library that Android has. The compiler's warnings are the Java code's lint.
JUNIT ?= /usr/share/java/junit4.jar
JAVAC = javac --release 8 -encoding UTF-8 -Xlint:all,-options,-path -Werror
JAVA_PATH = build/java/lowtide.jar:build/java/classes:$(JUNIT)
JAVA_TESTS = $(patsubst tests/java/lowtide/%.java,lowtide.%,$(wildcard tests/java/lowtide/*Test.java))
JAVA = LC_ALL=C.UTF-8 java -Djava.library.path=build -cp $(JAVA_PATH)
java: build/CMakeCache.txt
	@tools/provide build java
	cmake --preset release -DLOWTIDE_JAVA=ON >/dev/null
	@$(BUILD) --target lowtide_jni
	rm -rf build/java
	$(JAVAC) -Xdoclint:all,-missing -d build/java/jar java/src/lowtide/*.java
	jar --create --file build/java/lowtide.jar -C build/java/jar . -C java/resources .
	$(JAVAC) -cp $(JAVA_PATH) -d build/java/classes examples/*.java tests/java/lowtide/*.java
	$(JAVA) -Xcheck:jni org.junit.runner.JUnitCore $(JAVA_TESTS)
	$(JAVA) StreamClip examples/video3d.onnx

lint: $(ENVIRONMENT) build/CMakeCache.txt
	@tools/provide lint sanitize git images test java
	cmake --preset release -DLOWTIDE_TESTS=ON -DLOWTIDE_JAVA=ON >/dev/null
	clang-format --dry-run --Werror $(SOURCES)
	$(PYTHON) tools/check_layers.py
	printf '#include "%s"\n' $(PORTABLE_HEADERS) | clang -xc -std=c11 -fsyntax-only -Werror -I. -Iinclude -Isrc -
	! clang -fsyntax-only -Wpadded -Iinclude -Isrc $(filter src/ops/%.c,$(SOURCES)) 2>&1 | grep "warning: padding.*_attrs'"
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy $$(git ls-files '*.py' ':!tests')
	git ls-files '*.c' ':!*/windows/*' ':!*/darwin/*' | xargs -n 4 -P $(JOBS) clang-tidy -p build --quiet

format: $(ENVIRONMENT)
	clang-format -i $(SOURCES)
	$(PYTHON) -m ruff format .

install: all
	cmake --install build --prefix $(PREFIX)

clean:
	rm -rf build build-* dist
