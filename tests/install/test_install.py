"""Builds programs against an installed copy of the build under test."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("ULNA", ROOT / "build" / "ulna")).resolve().parent
FIRST = ROOT / "examples" / "first.c"
DEMO = ROOT / "demo" / "fashion_mnist_i8.tflite"


def run(*command, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_classifies(program, **environment):
    assert run(program, DEMO, **environment).splitlines()[-1].startswith("class 9: ")


def configure(folder, how, *options):
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(client C)
        {how}
        foreach(library ulna static)
          add_executable(first_${{library}} "{FIRST}")
          target_link_libraries(first_${{library}} PRIVATE ulna::${{library}})
        endforeach()
    """)
    run("cmake", "-S", folder, "-B", folder / "build", *options)
    return folder / "build"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it was installed, as a package's files are."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")


def test_a_program_builds_by_pkg_config(prefix, tmp_path):
    (file,) = prefix.rglob("ulna.pc")
    flags = run("pkg-config", "--cflags", "--libs", "ulna", PKG_CONFIG_PATH=str(file.parent))
    run("cc", FIRST, *shlex.split(flags), "-o", tmp_path / "first")
    assert_classifies(tmp_path / "first", LD_LIBRARY_PATH=str(file.parents[1]))


def test_a_program_builds_by_find_package(prefix, tmp_path):
    build = configure(tmp_path, "find_package(ulna 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert_classifies(build / "first_ulna")
    assert_classifies(build / "first_static")


def test_a_subproject_has_the_same_targets_and_installs_nothing(tmp_path):
    build = configure(tmp_path, f'add_subdirectory("{ROOT}" ulna)')
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


def test_each_header_compiles_alone_as_cpp(prefix):
    headers = [prefix / "include/ulna" / file.name for file in ROOT.glob("include/ulna/*.h")]
    strict = ["-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("c++", *strict, "-fsyntax-only", "-I", prefix / "include", "-x", "c++", *headers)
