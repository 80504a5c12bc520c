import struct

import numpy as np

from tests.models.readers.tflite.draws import ANY, case


@case("GATHER", f"{ANY} bool")
def gather(d):
    shape = d.shape(1, 3)
    axis = d.size(0, len(shape) - 1)
    batch = d.size(0, axis)
    indices = d.random.integers(0, shape[axis], shape[:batch] + d.shape(0, 2))
    if d.flag() and batch < indices.ndim:
        axis, batch = axis - len(shape), batch - indices.ndim
    indices = d.indices(indices, d.pick("int16", "int32", "int64"))
    d.move([d.given(shape), indices], "Gather", axis=axis, batchDims=batch)


def places(d, shape, outer):
    return np.stack([d.random.integers(0, size, outer) for size in shape], -1)


@case("GATHER_ND", f"{ANY} bool")
def gather_nd(d):
    shape = d.shape()
    d.move([d.given(shape), d.indices(places(d, shape[: d.size(1, len(shape))], d.shape(0, 2)))])


@case("SCATTER_ND", "float32 int32 int64 int8 bool")
def scatter_nd(d):
    shape, outer = d.shape(1, 3), d.shape(1, 2)
    depth = d.size(1, len(shape))
    indices = d.indices(places(d, shape[:depth], outer), "int32")
    d.apply([indices, d.given(outer + shape[depth:]), d.integers(shape)])


@case("SPARSE_TO_DENSE", "float32 int32 int64")
def sparse_to_dense(d):
    shape = d.shape(1, 3)
    indices = np.unique(places(d, shape, [d.size()]), axis=0)
    values = d.given(d.pick([], [len(indices)]))
    if len(shape) == 1 and d.flag():
        indices = indices[:, 0]
    d.apply([d.indices(indices, "int32"), d.integers(shape), values, d.operand([])])


@case("DYNAMIC_UPDATE_SLICE", "float32 int32 int8 bool")
def dynamic_update_slice(d):
    shape = d.shape()
    update = d.operand([d.size(1, size) for size in shape])
    d.apply([d.given(shape), update, d.indices(d.sizes(len(shape), -2, 6), "int32")])


@case("ONE_HOT", "float32 int32 int64 bool")
def one_hot(d):
    shape, depth = d.shape(0, 3), d.size()
    indices = d.given(shape, d.pick("int32", "int64"), d.random.integers(-2, depth + 2, shape))
    inputs = [indices, d.integers(depth), d.operand([]), d.operand([])]
    d.apply(inputs, None, "OneHot", axis=d.size(-1, len(shape)))


@case("EMBEDDING_LOOKUP", "float32 int32 q8 hybrid")
def embedding_lookup(d):
    shape = d.shape(2, 3)
    rows = d.given([4], "int32", d.random.integers(0, shape[0], 4))
    if d.dtype == "hybrid":
        d.apply([rows, d.weights(shape, per_channel=d.flag())])
    else:
        table = d.operand(shape)
        d.apply([rows, table], d.result(like=table))


@case("EMBEDDING_LOOKUP_SPARSE", "float32")
def embedding_lookup_sparse(d):
    shape, dense = d.shape(2, 3), d.shape(2, 3)
    indices = np.unique(places(d, dense, [6]), axis=0)
    rows = d.indices(d.random.integers(0, shape[0], len(indices)), "int32")
    weights = d.operand([len(indices)], positive=True)
    inputs = [rows, d.indices(indices, "int32"), d.integers(dense), weights, d.given(shape)]
    d.apply(inputs, None, "EmbeddingLookupSparse", combiner=d.size(0, 2))


@case("HASHTABLE_LOOKUP", "float32 int32")
def hashtable_lookup(d):
    keys = np.cumsum(d.sizes(4, 1, 3))
    wanted = d.given([6], "int32", d.sizes(6, 0, 9))
    inputs = [wanted, d.indices(keys, "int32"), d.operand([4, *d.shape(0, 2)])]
    d.apply(inputs, [d.result(), d.result("uint8")])


def strings(d, *words):
    ends = 4 * (len(words) + 2) + np.cumsum([0, *map(len, words)])
    header = struct.pack(f"<{len(words) + 2}i", len(words), *ends)
    return d.plain([len(words)], "string", header + b"".join(words))


@case("HASHTABLE HASHTABLE_IMPORT HASHTABLE_FIND HASHTABLE_SIZE", "int64")
def hashtable(d):
    def table(graph):
        handle = graph.plain([1], "resource")
        graph.operator("HASHTABLE", [], [handle], "Hashtable", tableId=3, keyDtype=5, valueDtype=4)
        return handle

    first = d.subgraph()
    entries = [strings(first, b"one", b"", b"three"), first.constant([3])]
    first.operator("HASHTABLE_IMPORT", [table(first), *entries], [])
    d.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=first.number)
    handle, words = table(d), strings(d, b"three", b"two", b"", b"one")
    d.operator("HASHTABLE_FIND", [handle, words, d.constant([1])], [d.result()])
    d.operator("HASHTABLE_SIZE", [handle], [d.result()])
