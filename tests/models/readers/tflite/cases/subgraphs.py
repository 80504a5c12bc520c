import numpy as np

from tests.models.readers.tflite.draws import case


def scaled_softmax(d, shape, beta):
    body = d.subgraph()
    a, b, total = body.given(shape), body.given(shape), body.result(shape=shape)
    body.operator("ADD", [a, b], [total], "Add")
    body.operator("SOFTMAX", [total], [body.result(shape=shape)], "Softmax", beta=beta)
    return body.number


@case("STABLEHLO_COMPOSITE IF", "float32")
def choice(d):
    shape = d.shape()
    inputs, results = [d.given(shape), d.operand(shape)], [d.result(), d.result()]
    first = scaled_softmax(d, shape, 0.3)
    if d.kind == "IF":
        fields = {"thenSubgraphIndex": first, "elseSubgraphIndex": scaled_softmax(d, shape, 2)}
        d.apply([d.operand([1], "bool"), *inputs], results, "If", **fields)
    else:
        fields = {"name": "acme.blend", "decompositionSubgraphIndex": first}
        d.apply(inputs, results, "StableHLOComposite", compositeAttributes=[0, 0, 1], **fields)


@case("CALL", "float32")
def call(d):
    shape, body = d.shape(), d.subgraph()
    body.operator("ABS", [body.given(shape)], [body.result(shape=shape)])
    x = d.given(shape)
    d.expect(np.abs(d.values[x]), [x], "Call", subgraph=body.number)


@case("STABLEHLO_WHILE WHILE", "float32")
def counted_loop(d):
    shape, test, body = d.shape(), d.subgraph(), d.subgraph()
    count, _, turns = test.given([], "int32"), test.given(shape), d.size(0, 3)
    test.operator("LESS", [count, test.integers(turns)], [test.result("bool")])
    count, x = body.given([], "int32"), body.given(shape)
    body.operator("ADD", [count, body.integers(1)], [body.result("int32")], "Add")
    factor = body.constant(shape)
    body.operator("MUL", [x, factor], [body.result(shape=shape)], "Mul")
    results = [d.result("int32"), d.result(shape=shape)]
    fields = {"condSubgraphIndex": test.number, "bodySubgraphIndex": body.number}
    start = d.given(shape)
    d.apply([d.integers(0), start], results, d.kind.title().replace("_", ""), **fields)
    if d.kind == "STABLEHLO_WHILE":
        d.wanted = [np.array(turns, "int32"), d.values[start] * body.values[factor] ** turns]


@case("VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE", "float32 int32")
def running_total(d):
    def handle(graph, name):
        number = graph.plain([], "resource")
        graph.operator("VAR_HANDLE", [], [number], "VarHandle", sharedName=name)
        return number

    shape, first = d.shape(), d.subgraph()
    for name in ("total", "fixed"):
        first.operator("ASSIGN_VARIABLE", [handle(first, name), first.constant(shape)], [])
    d.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=first.number)
    total, before, after = handle(d, "total"), d.result(shape=shape), d.empty(shape)
    d.operator("READ_VARIABLE", [total], [before])
    d.operator("ADD", [before, d.given(shape)], [after], "Add")
    d.operator("ASSIGN_VARIABLE", [total, after], [])
    d.operator("READ_VARIABLE", [total], [d.result(shape=shape)])
    d.operator("READ_VARIABLE", [handle(d, "fixed")], [d.result(shape=shape)])
