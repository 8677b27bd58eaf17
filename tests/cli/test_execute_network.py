"""The stand-in for Arm NN's ExecuteNetwork. The expected text is in that tool's formats."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_models import chain, difference, identity, tflite_identity


@pytest.fixture
def execute(ulna):
    Path("five").write_text("5 5\n")
    Path("two").write_text("2,0.5")

    def lines(model, flags, status=0):
        done = ulna(
            "execute-network",
            "-m",
            model,
            "-c",
            "CpuAcc",
            "-c",
            "CpuRef,CpuAcc",
            *flags.split(),
            status=status,
        )
        return done.stdout.splitlines() + done.stderr.splitlines()

    return lines


def outputs_in(lines):
    return [line for line in lines if line.startswith("y: ")]


def test_it_prints_the_network_the_outputs_and_the_time(execute):
    lines = execute(difference(), "-d five,two")
    start = lines.index("===== Network Info =====") + 1
    assert lines[start : start + 7] == [
        "Inputs in order:",
        "a, [2], Float32",
        "b, [2], Float32",
        "Outputs in order:",
        "y, [2], Float32",
        "",
        "y: 3.000000 4.500000 ",
    ]
    assert lines[start + 7].startswith("Info: Inference time: ")


def test_input_names_order_the_files(execute):
    assert outputs_in(execute(difference(), "-i b,a -o y -d five,two")) == [
        "y: -3.000000 -4.500000 "
    ]


def test_iterations_take_input_and_output_files_in_turn(execute):
    lines = execute(identity([2]), "-I 3 -d five,two -w first,second.npy")
    assert [line.split()[1] for line in outputs_in(lines)] == ["5.000000", "2.000000", "5.000000"]
    assert "Info: Writing output: y bindingId: '0' of iteration: 3 to file: 'first'" in lines
    assert Path("first").read_text() == "y: 5 5 "
    assert np.load("second.npy").tolist() == [2, 0.5]


def test_without_files_the_inputs_are_zeros_of_the_given_shape(execute):
    assert outputs_in(execute(identity(["n", "m"]), "-s 1,2")) == ["y: 0.000000 0.000000 "]
    assert outputs_in(execute(identity([2]), "-N")) == []
    assert outputs_in(execute(identity([2]), "--do-not-print-output=false")) != []


def test_quantized_tensors_are_stored_integers_unless_flags_say_otherwise(execute):
    model = tflite_identity([1, 2], np.uint8, 0.5, 100)
    lines = execute(model, "-d five")
    assert "x, [1,2], QAsymmU8 Quantization Offset: 100 Quantization scale: 0.5" in lines
    assert outputs_in(lines) == ["y: 5 5 "]
    assert outputs_in(execute(model, "-d two -q")) == ["y: 104 101 "]
    assert outputs_in(execute(model, "-d two -q -l")) == ["y: 2.000000 0.500000 "]


def test_intermediate_layers_are_lines_of_json(execute):
    Path("squares").write_text("0 1 4 9")
    first = next(line for line in execute(chain(), "-d squares -p") if line.startswith("{"))
    assert json.loads(first) == {
        "layerGuid": 0,
        "layerName": "root",
        "outputSlot": 0,
        "shape": [1, 4],
        "min": 0,
        "max": 3,
        "data": [[0, 1, 2, 3]],
    }


def test_outputs_are_compared_byte_by_byte(execute):
    model = tflite_identity([1, 2], np.uint8, 1)
    assert "Byte level root mean square error: 0" in execute(model, "-d five -B CpuRef")
    Path("saved").write_text("y:0: 6 12 ")
    assert "Byte level root mean square error: 5" in execute(model, "-d five -C saved")


def test_it_profiles_and_draws(execute):
    lines = execute(chain(), "-e -v -N --number-of-threads 1")
    assert json.loads("".join(lines[lines.index("{") :]))["steps"][0]["layers"][0]["name"] == "root"
    assert Path("model.dot").read_text().startswith("digraph")


def test_a_flag_without_meaning_says_so(execute):
    lines = execute(identity([2]), "-f tflite-binary --enable-fast-math")
    warned = [line.split()[1] for line in lines if "has no meaning here" in line]
    assert warned == ["--model-format", "--enable-fast-math"]


def test_a_stray_word_is_passed_over_with_a_warning(execute):
    lines = execute(identity([1]), "-q 1")
    assert outputs_in(lines) == ["y: 0.000000 "]
    assert "'1' belongs to no flag" in lines[-1]


def test_a_run_over_the_threshold_fails(execute):
    assert "Info: Threshold time: 60000.00 ms" in execute(identity([1]), "-r 60000")
    assert "over the threshold" in execute(identity([1]), "-r 1e-9", status=1)[-1]


def test_files_that_make_no_whole_set_are_refused(execute):
    assert "whole sets of 2" in execute(difference(), "-d five", status=1)[-1]


def test_it_answers_to_arm_nns_name(ulna):
    command = [ulna.path.with_name("ExecuteNetwork"), "-m", identity([1]), "-c", "CpuRef"]
    assert "y: 0.000000 \n" in subprocess.check_output(command, text=True)
