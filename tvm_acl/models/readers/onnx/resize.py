"""Resize, and the Upsample that it replaced."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common.arithmetic import cast
from tvm_acl.models.readers.common.resize import (
    Coordinates,
    Mode,
    Rounding,
    Sampling,
    Stretch,
    resize,
)
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.onnx.node import Ints, reads
from tvm_acl.models.readers.values import (
    Array,
    Value,
    axes_in,
    constant,
    dtype_of,
    integers,
    rank_of,
    shape_of,
    size_of,
)

Policy = Literal["stretch", "not_larger", "not_smaller"]
OldMode = Literal["nearest", "linear", "bilinear"]


@reads("Upsample", until=6)
def upsample_image(
    emit: Emitter, x: Value, *, height_scale: float, width_scale: float, mode: OldMode = "nearest"
) -> Value:
    return upsample(emit, x, scales=(1, 1, height_scale, width_scale), mode=mode)


@reads("Resize", since=10, until=10)
@reads("Upsample", since=7)
def upsample(
    emit: Emitter,
    x: Value,
    factors: Value | None = None,
    *,
    scales: Sequence[float] = (),
    mode: OldMode = "nearest",
) -> Value:
    given = np.array(scales, "float32") if factors is None else constant(factors, "scales")
    stretches = _scaled(x, range(rank_of(x)), given)
    if mode != "nearest":
        return _resized(emit, x, stretches, Sampling("linear", "asymmetric"))
    # These opsets name no rounding. This is ONNX Runtime's.
    for axis, stretch in stretches.items():
        rounding: Rounding = "ceil" if given[axis] < 1 else "floor"
        x = resize(emit, x, {axis: stretch}, Sampling("nearest", "asymmetric", rounding))
    return x


@reads("Resize", since=11)
def resize_(
    emit: Emitter,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Mode = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Value:
    which = axes_in(rank_of(x), axes or range(rank_of(x)))
    has_scales, has_sizes = (y is not None and size_of(y) > 0 for y in (scales, sizes))
    require(has_scales != has_sizes, "it needs either scales or sizes")
    if has_scales:
        stretches = _scaled(x, which, constant(scales, "scales"))
    else:
        stretches = _sized(x, which, integers(sizes, "sizes"), keep_aspect_ratio_policy)
    if coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None and size_of(roi):
        regions = constant(roi, "roi").reshape(2, len(which)).T.tolist()
        for axis, region in zip(which, regions, strict=True):
            stretches[axis] = stretches[axis]._replace(region=tuple(region))
    how = Sampling(
        mode,
        coordinate_transformation_mode,
        nearest_mode,
        cubic_coeff_a,
        bool(exclude_outside),
        bool(antialias),
        extrapolation_value,
        tie_width=1e-6,  # ONNX Runtime's
    )
    return _resized(emit, x, stretches, how)


def _scaled(x: Value, axes: Ints, scales: Array) -> dict[int, Stretch]:
    require(scales.shape == (len(axes),), f"it has {scales.size} scales for {len(axes)} axes")
    require((np.isfinite(scales) & (scales > 0)).all(), f"its scales {scales} are not all positive")
    pairs = zip(axes, scales.astype("float32"), strict=True)
    return {axis: Stretch(int(scale * shape_of(x)[axis]), float(scale)) for axis, scale in pairs}


def _sized(x: Value, axes: Ints, sizes: Ints, policy: Policy) -> dict[int, Stretch]:
    require(len(sizes) == len(axes), f"it has {len(sizes)} sizes for {len(axes)} axes")
    if policy == "stretch":
        return dict(zip(axes, map(Stretch, sizes), strict=True))
    own = np.array([shape_of(x)[axis] for axis in axes], "float32")
    ratios = np.array(sizes, "float32") / own
    scale = ratios.min() if policy == "not_larger" else ratios.max()
    rounded = (scale * own + 0.5).astype("int64").tolist()
    return {axis: Stretch(size, float(scale)) for axis, size in zip(axes, rounded, strict=True)}


def _resized(emit: Emitter, x: Value, stretches: Mapping[int, Stretch], how: Sampling) -> Value:
    """ONNX Runtime truncates what it interpolates between integers, unless it antialiases."""
    if dtype_of(x) != "int32" or how.mode == "nearest" or how.antialias:
        return resize(emit, x, stretches, how)
    return cast(emit, resize(emit, cast(emit, x, "float32"), stretches, how), "int32")
