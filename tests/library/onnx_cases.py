"""Writes ONNX's own Conv and Gemm node cases into the current folder, in gpuderby's terms.

Each line of output is a case as JSON. Its arrays are `NAME.INPUT.npy` and `NAME.expected.npy`.
"""

import importlib
import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper
from onnx.backend.test.case import node

Array = NDArray[np.float32]
Work = tuple[dict[str, Array], dict[str, object]]


def conv(inputs: list[Array], attributes: dict[str, Any], y: Array) -> Work | None:
    x, w = inputs[:2]
    strides, dilations = attributes.get("strides", [1, 1]), attributes.get("dilations", [1, 1])
    pads = attributes.get("pads", [0] * 4)
    if attributes.get("auto_pad", b"").startswith(b"SAME"):
        axes = zip(y.shape[2:], strides, w.shape[2:], dilations, x.shape[2:], strict=True)
        totals = [(out - 1) * step + (taps - 1) * apart + 1 - size for out, step, taps, apart, size in axes]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    if x.ndim != 4 or pads[:2] != pads[2:]:
        return None
    pairs = {"stride": strides, "dilation": dilations, "pad": pads[:2]}
    settings: dict[str, object] = {name: "{},{}".format(*pair) for name, pair in pairs.items()}
    return dict(zip(["x", "w", "bias"], inputs, strict=False)), settings | {"groups": attributes.get("group", 1)}


def gemm(inputs: list[Array], attributes: dict[str, Any], y: Array) -> Work | None:
    def matrix(array: Array) -> Array:
        return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])

    a, b = inputs[:2]
    if a.ndim != 2 and attributes.get("transA"):
        return None
    arrays = {"a": matrix(a), "b": b}
    settings = {"alpha": attributes.get("alpha", 1)}
    settings |= {"trans_a": attributes.get("transA", 0), "trans_b": attributes.get("transB", 0)}
    for c in inputs[2:]:
        if c.shape in (y.shape[-1:], (1, y.shape[-1])) and "beta" not in attributes:
            arrays["bias"] = c.ravel()
        else:
            arrays["c"], settings["beta"] = matrix(np.broadcast_to(c, y.shape)), attributes.get("beta", 1)
    return arrays, settings


def main() -> None:
    # Importing a module generates its cases. `collect_testcases` would generate every operator's.
    for module in ("conv", "gemm"):
        importlib.import_module(f"{node.__name__}.{module}")
    cases: list[Any] = node._NodeTestCases
    for case in cases:
        if case.name.endswith("_expanded"):
            continue
        [operator], [(inputs, [expected])] = case.model.graph.node, case.data_sets
        attributes = {it.name: helper.get_attribute_value(it) for it in operator.attribute}
        op, translate = {"Conv": ("conv2d", conv), "Gemm": ("gemm", gemm)}[operator.op_type]
        work = translate(inputs, attributes, expected)
        if work is None:
            print(json.dumps({"name": case.name}))
            continue
        arrays, settings = work
        for name, array in (arrays | {"expected": expected}).items():
            np.save(f"{case.name}.{name}.npy", array)
        words = " ".join([op, *(f"{name}={value}" for name, value in settings.items())])
        print(json.dumps({"name": case.name, "words": words, "inputs": list(arrays)}))


if __name__ == "__main__":
    main()
