# Short names for the everyday jobs. CMake does the building, by CMakePresets.json.
#
#   make           build the library, the command and the LiteRT delegate, in build/
#   make install   install them under PREFIX
#   make deb       make a Debian package of them, in build/
#   make check     rebuild and run the quick tests, after `make test-tools` once
#
# These first install any Debian package or Python tool that they lack:
#
#   make demo      classify a few pictures
#   make test      run every test, again under ASan and UBSan, and those of threads under TSan
#   make test-drivers   run the GPU's harness on Intel's OpenCL runtime, PoCL 7 and Rusticl
#   make test-drop-ins  run packages written for ONNX Runtime, on it and on Ulna
#   make lint      check the format, the includes and the types, and run the static analysers
#   make coverage  measure the lines and branches of the library that the tests reach
#   make fuzz      run each fuzzer for FUZZ_SECONDS
#   make docs      build the documentation as a searchable site, in build/docs/
#   make wheel     make a manylinux wheel and a source archive, in build/dist/
#   make test-packages  install the wheel, a git URL and the .deb, and use each; needs root
#   make PORT      cross-build windows, wasm, musl, aarch64, armhf or macos, in build-PORT/
#   make test-PORT run any of those but macos, under Wine, Node or qemu
#   make arm-model run the Arm inner loops through llvm-mca's processor models

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
FUZZ_SECONDS ?= 1200
DRIVERS ?= intel pocl7 rusticl
HARNESS_FLAGS ?= --cases 0

BUILD_PACKAGES = build-essential cmake ninja-build pkg-config opencl-c-headers \
	libjansson-dev libjpeg-dev libpng-dev libsndfile1-dev libsoxr-dev libutf8proc-dev
DEMO_PACKAGES = $(BUILD_PACKAGES) dataset-fashion-mnist python3
PYTHON_PACKAGES = ca-certificates python3-dev python3-venv
TEST_PACKAGES = $(DEMO_PACKAGES) $(PYTHON_PACKAGES) graphviz libcmocka-dev libsimde-dev \
	libarmnn-dev libarmnntfliteparser-dev libarmnn-cpuref-backend22 \
	ocl-icd-libopencl1 oclgrind pocl-opencl-icd
SANITIZER_PACKAGES = $(TEST_PACKAGES) clang libclang-rt-dev lld llvm
LINT_PACKAGES = $(TEST_PACKAGES) clang-format clang-tidy git

# For each port: what builds it, what runs it here, and its command.
PORTS = windows wasm musl aarch64 armhf
windows_PACKAGES = gcc-mingw-w64-x86-64-win32
windows_TEST_PACKAGES = wine wine64
windows_EMULATOR = env WINEDEBUG=-all WINEPREFIX=$(abspath build-windows)/wine LC_ALL=C.UTF-8 wine
windows_COMMAND = ulna.exe
wasm_PACKAGES = emscripten
wasm_TEST_PACKAGES = chromium chromium-driver dataset-fashion-mnist
wasm_EMULATOR = node
wasm_COMMAND = ulna-command.js
wasm_WRAPPER = emcmake
wasm_OPTIONS = -Wno-dev # CMake warns that the shared library will be a static one.
wasm_TESTS = tests/platform/web_checks.py
musl_PACKAGES = musl-tools
aarch64_PACKAGES = gcc-aarch64-linux-gnu libc6-dev-arm64-cross
aarch64_TEST_PACKAGES = qemu-user
aarch64_EMULATOR = qemu-aarch64
armhf_PACKAGES = gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
armhf_TEST_PACKAGES = qemu-user
armhf_EMULATOR = qemu-arm
CROSS_PACKAGES = cmake ninja-build opencl-c-headers

VENV = $(BUILD)/venv
PORT_VENV = $(BUILD)/port-venv
RELEASE_VENV = $(BUILD)/release-venv
SANITIZED = $(BUILD)/sanitized
THREADED = $(BUILD)/threaded
COVERED = $(BUILD)/covered
MACOS_SDK = $(abspath $(BUILD))/macos-sdk
# By default a sanitizer exits with 1, which a test would take for a clean refusal. Merely loading
# Mesa's OpenCL driver trips ASan.
SANITIZER_OPTIONS = OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd \
	ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1 \
	UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
# The tests leave the files that they make here, for the fuzzers to start from.
SEEDS = $(abspath $(SANITIZED))/fuzz/seeds
SHARE_GPU_CACHE = -DULNA_TEST_CACHE=$(abspath $(BUILD))/tests/cache
export OPENVINO_TELEMETRY_OPTOUT = 1
export ORT_DISABLE_TELEMETRY = 1
# The Python tools are compiled as they are imported, which is far less than all of them.
unexport PYTHONDONTWRITEBYTECODE
CTEST = ctest --parallel $(JOBS) --output-on-failure --no-tests=error
PYTEST = $(VENV)/bin/pytest -q --numprocesses $(JOBS) --dist loadfile
ON_THE_BUILD = ULNA=$(BUILD)/ulna ULNA_LIBRARY=$(abspath $(BUILD))/libulna.so
COMMAND_TESTS = $(PYTEST) --ignore tests/bench --ignore tests/demo \
	--ignore tests/python --ignore tests/install --ignore tests/integrations
LEAST_ISA = $(if $(filter aarch64,$(shell uname -m)),neon,portable)

# $(call configure,PRESET,FOLDER,OPTIONS) and $(call compile,FOLDER,OPTIONS). A folder that exists
# keeps its generator.
configure = CMAKE_GENERATOR=Ninja $($(1)_WRAPPER) cmake --preset $(1) -B $(2) --log-level=WARNING \
	$(3) $(CMAKE_FLAGS) >/dev/null
compile = MAKEFLAGS=--no-print-directory cmake --build $(1) --parallel $(JOBS) $(2)

.PHONY: all install deb check demo test test-release test-sanitized test-threads test-tools lint
.PHONY: build-release build-sanitized build-threaded coverage fuzz docs wheel test-packages clean
.PHONY: $(PORTS) $(PORTS:%=test-%) macos macos-arm64 macos-x86_64 android test-native arm-model
.PHONY: port-tools release-tools ci-tools cross-sample test-drivers test-drop-ins
.NOTPARALLEL:

all:
	cmake -S . -B $(BUILD) --log-level=WARNING \
		$(if $(wildcard $(BUILD)/CMakeCache.txt),,-DULNA_BUILD_TESTS=OFF) $(CMAKE_FLAGS)
	$(call compile,$(BUILD),--target ulna_products)

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

deb: all
	cd $(BUILD) && cpack

demo:
	tools/install-packages $(DEMO_PACKAGES)
	$(MAKE) --no-print-directory all
	demo/run.sh $(BUILD)/ulna $(BUILD)/demo

docs:
	tools/install-packages doxygen $(PYTHON_PACKAGES)
	tools/install-python-tools $(BUILD)/docs-venv docs/site/requirements.txt
	$(BUILD)/docs-venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs/site \
		--doctree-dir $(BUILD)/docs-cache . $(BUILD)/docs

clean:
	rm -rf $(BUILD)

# ---- Tests

test-tools:
	tools/install-packages $(TEST_PACKAGES)
	tools/install-python-tools $(VENV) tests/requirements.txt

# All that .ci/run needs, at once.
ci-tools:
	tools/install-packages $(SANITIZER_PACKAGES) clang-format clang-tidy git $(windows_PACKAGES) \
		$(musl_PACKAGES) $(aarch64_PACKAGES) $(aarch64_TEST_PACKAGES)

build-release:
	$(call configure,develop,$(BUILD))
	$(call compile,$(BUILD))

build-sanitized:
	tools/install-packages $(SANITIZER_PACKAGES)
	$(call configure,sanitized,$(SANITIZED),$(SHARE_GPU_CACHE))
	$(call compile,$(SANITIZED))

# One small build, since races do not depend on the format or the instruction set.
build-threaded:
	$(call configure,threaded,$(THREADED),-DULNA_MAX_ISA=$(LEAST_ISA))
	$(call compile,$(THREADED),--target base_test threads_test)

check:
	@test -x $(VENV)/bin/pytest || { echo "Run 'make test-tools' first." >&2; exit 1; }
	$(call configure,develop,$(BUILD))
	$(call compile,$(BUILD),--target quick_tests)
	cd $(BUILD) && $(CTEST) --label-exclude slow
	$(ON_THE_BUILD) $(PYTEST) --ignore tests/bench --ignore tests/demo --ignore tests/install \
		--ignore-glob '*_ray.py' --ignore-glob '*_onnx_suite.py' -k 'not gpu'

test: test-release test-sanitized test-threads

test-release: test-tools build-release
	cd $(BUILD) && $(CTEST)
	$(ON_THE_BUILD) $(PYTEST)

# Python cannot load a sanitized library, so only the tests that run the command take part, and
# not on the GPU, whose driver leaks.
test-sanitized: test-tools build-sanitized
	mkdir -p $(SEEDS)/ulna
	cd $(SANITIZED) && ULNA_SEEDS=$(SEEDS) $(SANITIZER_OPTIONS) $(CTEST)
	ULNA=$(SANITIZED)/ulna ULNA_SEEDS=$(SEEDS) PYTHONPATH=tests/fuzz $(SANITIZER_OPTIONS) \
		$(COMMAND_TESTS) -k 'not gpu' -p record_seeds
	$(VENV)/bin/python tools/fuzz.py $(SANITIZED) --jobs $(JOBS) --runs 1000

test-threads: test-tools build-threaded
	cd $(THREADED) && $(CTEST) --tests-regex '^(base|threads)_test$$'

fuzz: test-sanitized
	$(VENV)/bin/python tools/fuzz.py $(SANITIZED) --jobs $(JOBS) --seconds $(FUZZ_SECONDS)

# The tests that fork during a save leave a negative count for a branch, which gcovr cannot parse.
coverage: test-tools
	tools/install-packages gcovr
	$(call configure,coverage,$(COVERED),$(SHARE_GPU_CACHE))
	$(call compile,$(COVERED))
	find $(COVERED) -name '*.gcda' -delete
	cd $(COVERED) && $(CTEST) --exclude-regex 'emulated|oclgrind|fuzz'
	ULNA=$(COVERED)/ulna $(COMMAND_TESTS)
	gcovr $(COVERED) -j $(JOBS) --filter src/ --html-details $(COVERED)/coverage.html \
		--gcov-ignore-parse-errors --print-summary --fail-under-line 90

test-drivers: test-tools
	$(call configure,develop,$(BUILD))
	$(call compile,$(BUILD),--target gpu_device_test harness_test)
	tools/test-drivers $(BUILD) '$(DRIVERS)' $(HARNESS_FLAGS)

test-drop-ins:
	tools/install-packages $(BUILD_PACKAGES) $(PYTHON_PACKAGES)
	tools/install-python-tools $(BUILD)/drop-ins tests/drop_ins/requirements.txt
	$(call configure,develop,$(BUILD))
	$(call compile,$(BUILD),--target ulna_python)
	ULNA=$(BUILD)/ulna $(BUILD)/drop-ins/bin/python -m tests.drop_ins.programs

lint: test-tools
	tools/install-packages $(LINT_PACKAGES)
	git ls-files -z '*.[ch]' '*.cl' '*.inc' '*.[ch]pp' | xargs -0 clang-format --dry-run --Werror
	$(VENV)/bin/python tools/check_includes.py src
	$(VENV)/bin/python -m tools.check_portability src cli integrations python/native include
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(call configure,develop,$(BUILD))
	$(call compile,$(BUILD),--target ulna_static)
	$(VENV)/bin/python -m tools.check_links src $(BUILD)
	run-clang-tidy -p $(BUILD) -j $(JOBS) -quiet '^$(CURDIR)/(?!$(BUILD)/)' >$(BUILD)/tidy.log 2>&1 \
		|| { grep -v -e '^clang-tidy' -e ' generated\.$$' $(BUILD)/tidy.log; exit 1; }

# ---- Packages

release-tools:
	tools/install-packages $(PYTHON_PACKAGES)
	tools/install-python-tools $(RELEASE_VENV) tools/release-requirements.txt

wheel: export PATH := $(abspath $(RELEASE_VENV))/bin:$(PATH)
wheel: release-tools
	tools/install-packages $(BUILD_PACKAGES) git
	rm -rf $(BUILD)/dist $(BUILD)/wheel/*.whl
	python -m build --no-isolation --sdist --outdir $(BUILD)/dist
	python -m build --no-isolation --wheel --outdir $(BUILD)/wheel -Cbuild-dir=$(BUILD)/wheel
	python tools/repair_wheel.py $(BUILD)/wheel/*.whl $(BUILD)/dist

test-packages: test-tools all wheel
	ULNA=$(BUILD)/ulna $(VENV)/bin/pytest -q tests/install/release_checks.py

# ---- Ports

# Debian's Emscripten needs Debian's modules, which a Node from elsewhere does not look for.
wasm: export NODE_PATH := /usr/share/nodejs$(NODE_PATH:%=:%)

$(PORTS):
	tools/install-packages $(CROSS_PACKAGES) $($@_PACKAGES)
	$(call configure,$@,build-$@,$($@_OPTIONS))
	$(call compile,build-$@,--target ulna_products)

port-tools:
	tools/install-packages $(PYTHON_PACKAGES)
	tools/install-python-tools $(PORT_VENV) tests/platform/requirements.txt

$(PORTS:%=test-%): test-%: % port-tools
	tools/install-packages $($*_TEST_PACKAGES)
	ULNA=build-$*/$(or $($*_COMMAND),ulna) ULNA_EMULATOR='$($*_EMULATOR)' \
		$(PORT_VENV)/bin/pytest -q tests/platform/test_port.py $($*_TESTS)

# For a system that the whole suite does not run on.
test-native: all port-tools
	ULNA=$(BUILD)/ulna $(PORT_VENV)/bin/pytest -q tests/platform/test_port.py

macos: macos-arm64 macos-x86_64

macos-arm64 macos-x86_64:
	tools/install-packages $(CROSS_PACKAGES) $(PYTHON_PACKAGES) clang lld llvm
	tools/unpack-macos-sdk $(MACOS_SDK)
	$(call configure,$@,build-$@,-DCMAKE_OSX_SYSROOT=$(MACOS_SDK))
	$(call compile,build-$@,--target ulna_products)

android:
	tools/install-packages $(CROSS_PACKAGES)
	$(call configure,$@,build-$@)
	$(call compile,build-$@,--target ulna_products)

# What is most likely to break a port, at little cost. Windows has none of POSIX, so linking for it
# finds any call that is not ISO C.
cross-sample:
	tools/install-packages $(CROSS_PACKAGES) $(windows_PACKAGES) $(musl_PACKAGES)
	$(call configure,windows,$(BUILD)/windows-sample,-DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-Werror \
		-DULNA_MAX_ISA=portable)
	$(call compile,$(BUILD)/windows-sample,--target ulna_products)
	musl-gcc -std=c11 -D_GNU_SOURCE -Wall -Wextra -Werror -fsyntax-only -Iinclude -Isrc -Icli \
		src/platform/linux*.c src/platform/posix*.c cli/platform/posix*.c

arm-model:
	tools/install-packages clang $(aarch64_PACKAGES) llvm-19 python3
	python3 bench/arm_model.py
