import numpy as np
import pytest

import tvm_acl as acl
from tests.support import vectors
from tvm_acl.core.access import AccessWindow, update_window_and_padding
from tvm_acl.core.quantization import quantize_multiplier


@pytest.mark.parametrize("case", vectors.cases("geometry", "tensor_info"))
def test_recorded_states(case):
    info = vectors.info(case["tensors"]["src"])
    first, *states = case["expect"]["states"]
    vectors.assert_geometry(info, first["info"])
    for step, state in zip(case["params"]["steps"], states, strict=True):
        call, _, text = step.partition(":")
        if call == "set_data_type":
            changed = info.replace(dtype=text)
        else:
            numbers = [int(number) for number in text.split(",") if number]
            reshape = call == "set_tensor_shape"
            changed = (
                info.replace(shape=numbers[::-1]) if reshape else getattr(info, call)(*numbers)
            )
        vectors.assert_geometry(changed, state["info"])
        if call == "extend_padding":
            assert (changed != info) == state["returned"]
        info = changed


@pytest.mark.parametrize("case", vectors.cases("geometry", "access_window"))
def test_recorded_access_windows(case):
    infos = vectors.infos(case)
    whole = acl.Window.covering(infos["src"], acl.Steps(*case["params"]["steps"]))
    accesses = {}
    for text in case["params"]["accesses"]:
        kind, name, numbers = text.split(":")
        numbers = [int(number) for number in numbers.split(",")]
        if kind == "transpose":
            numbers.append(1 / numbers[-1])
        accesses[name] = infos[name], getattr(AccessWindow, kind)(*numbers)

    window, padded = update_window_and_padding(whole, accesses)

    vectors.assert_window(window, case["expect"]["window"])
    assert (window != whole) == case["expect"]["window_changed"]
    for name, recorded in case["expect"]["tensors"].items():
        vectors.assert_geometry(padded[name], recorded)


@pytest.mark.parametrize("case", vectors.cases("geometry", "quantized_multiplier"))
def test_recorded_multipliers(case):
    real = float(np.float32(case["params"]["multiplier"]))
    assert list(quantize_multiplier(real)) == case["expect"]["multiplier_shift"]


def test_multipliers_at_the_ends_of_their_range():
    assert quantize_multiplier(1 - 2**-40) == (2**30, -1)
    assert quantize_multiplier(1e-20) == (0, 0)


@pytest.mark.parametrize(
    ("spelled", "name"),
    [("F32", "f32"), ("u8", "u8"), ("f16", "f16"), (np.int16, "s16"), ("uint8", "u8")],
)
def test_type_names(spelled, name):
    assert acl.TensorInfo((1,), spelled).dtype == name


def test_allocate_gives_a_view_into_the_padding():
    info = acl.TensorInfo((2, 3, 5), "s16", padding=(1, 2, 3, 4))
    array = info.allocate()
    assert (array.shape, array.strides, array.dtype) == ((2, 3, 5), (154, 22, 2), np.int16)
    assert (array.ctypes.data - info.offset_first_element) % 64 == 0


def test_a_fixed_tensor_keeps_its_padding():
    info = acl.TensorInfo((3, 5), "f32", padding=2, resizable=False)
    assert info.extend_padding(1, 2, 0, 0) == info
    with pytest.raises(acl.ValidationError, match="non-resizable"):
        info.extend_padding(right=3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shape": (3, 0)}, "at least 1, not 0"),
        ({"shape": (-2,)}, "at least 1, not -2"),
        ({"shape": (2.5,)}, "integer"),
        ({"shape": (True,)}, "integer"),
        ({"shape": ()}, "1 to 6 axes"),
        ({"shape": (10**6, 10**6)}, "limit"),
        ({"shape": (2, 2), "padding": 10**6}, "limit"),
        ({"dtype": "f23"}, "unknown data type"),
        ({"dtype": np.float64}, "unknown data type"),
        ({"layout": "NHCW"}, "did you mean"),
        ({"padding": (1, 2)}, "top, right, bottom, left"),
        ({"scale": 0}, "positive"),
        ({"scale": 1e-60}, "positive"),
        ({"scale": float("nan")}, "finite"),
        ({"dtype": "qasymm8", "scale": [1, 2]}, "one scale"),
        ({"dtype": "qasymm8", "zero_point": -3}, "at least 0"),
        ({"dtype": "qsymm8_per_channel", "zero_point": 1}, "symmetric"),
        ({"dtype": "qs8", "fixed_point_position": 8}, "at most 7"),
    ],
)
def test_refusals_name_their_cause(fields, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.TensorInfo(**fields)


def test_resetting_padding_describes_a_new_tensor():
    fixed = acl.TensorInfo((3, 5), "f32", padding=2, resizable=False)
    assert (fixed.reset_padding().strides, fixed.strides) == ((20, 4), (36, 4))
