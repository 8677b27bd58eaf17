"""The linter's check of the order of includes."""

import pytest

from tools.check_includes import faults


@pytest.mark.parametrize(
    ("source", "header", "is_allowed"),
    [
        ("ops/conv.c", "graph/graph.h", True),
        ("graph/graph.c", "ops/conv.h", False),
        ("runtime/plan.c", "backends/backend.h", True),
        ("runtime/plan.c", "backends/cpu/cpu.h", False),
        ("backends/cpu/kernels/gemm.c", "backends/cpu/cpu.h", True),
        ("formats/onnx/import.c", "formats/tflite/schema.h", False),
        ("base/error.c", "../graph/graph.h", False),
        ("elsewhere/new.c", "base/error.h", False),
    ],
)
def test_a_folder_includes_only_what_lies_under_it(tmp_path, source, header, is_allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    assert (list(faults(tmp_path)) == []) == is_allowed
