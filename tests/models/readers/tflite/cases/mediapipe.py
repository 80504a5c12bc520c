"""LiteRT has no kernels for these. They are held against their geometry, a point at a time."""

import cmath
import itertools
import math

import numpy as np
from flatbuffers import flexbuffers

from tests.models.readers.tflite.draws import case


def expect(d, values, inputs, **options):
    d.expect(np.float32([values]), inputs)
    d.graph.operators[-1].customOptions = list(flexbuffers.Dumps(options)) if options else None
    d.model.operatorCodes[-1].version = 2


def moved(matrix, x, y):
    return [row[0] * x + row[1] * y + row[3] for row in matrix[0, :2]]


@case("TransformLandmarks", "float32")
def transform_landmarks(d):
    points, matrix = d.given([1, d.size(), d.pick(2, 3)]), d.operand([1, 4, 4])
    values = [[*moved(d.values[matrix], x, y), *z] for x, y, *z in d.values[points][0]]
    expect(d, values, [points, matrix])


@case("TransformTensorBilinear", "float32")
def transform_image(d):
    (height, width), (rows, columns) = d.sizes(2, 4, 7), d.sizes(2, 3, 6)
    image = d.given([1, height, width, d.size()])
    matrix = d.given([1, 4, 4], values=np.eye(4) + d.random.normal(0, 0.3, (4, 4)))
    values = np.zeros((rows, columns, d.values[image].shape[-1]))
    for row, column in itertools.product(range(rows), range(columns)):
        x, y = np.subtract(moved(d.values[matrix], column + 0.5, row + 0.5), 0.5)
        if 0 <= x <= width - 1 and 0 <= y <= height - 1:
            for down, across in itertools.product(range(height), range(width)):
                share = max(1 - abs(down - y), 0) * max(1 - abs(across - x), 0)
                values[row, column] += share * d.values[image][0, down, across]
    expect(d, values, [image, matrix], output_height=rows, output_width=columns)


@case("Landmarks2TransformMatrix", "float32")
def transform_around_landmarks(d):
    """A point is a complex number, and a turn is a product."""
    landmarks, subset, target = d.given([1, 7, 3]), [0, 2, 3, 6], d.pick(0.0, 0.4)
    (width, height), (scale_x, scale_y) = d.sizes(2, 3, 9), d.random.uniform(1, 2, 2).tolist()
    points = [complex(x, y) for x, y, _ in d.values[landmarks][0]]
    turn = cmath.rect(1, math.atan2((points[4] - points[1]).imag, (points[4] - points[1]).real))
    turn /= cmath.rect(1, target)
    upright = np.array([points[index] / turn for index in subset])
    centre = complex(*((x.min() + x.max()) / 2 for x in (upright.real, upright.imag)))
    size = complex(np.ptp(upright.real) * scale_x, np.ptp(upright.imag) * scale_y)
    columns = turn * np.array([size.real / width, 1j * size.imag / height, 0, centre - size / 2])
    options = {
        "left_rotation_idx": 1, "right_rotation_idx": 4, "target_rotation_radians": target,
        "subset_idxs": subset, "scale_x": scale_x, "scale_y": scale_y, "output_width": width,
        "output_height": height,
    }  # fmt: skip
    expect(d, [columns.real, columns.imag, *np.eye(4)[2:]], [landmarks], **options)
