"""Adds the trunk and the head to a graph as signatures of their own, which share its weights.

The analyzer then runs the trunk once for all the hops that wait together, with the same results.
"""

import copy
from typing import Any

from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils


def add_batch_signatures(graph: bytes) -> bytes:
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(graph))
    (subgraph,), (signature,) = model.subgraphs, model.signatureDefs
    tensors = {
        item.name.decode(): item.tensorIndex for item in signature.inputs + signature.outputs
    }
    # This joins the past with the trunk's new steps, into the window that the head reads.
    join = next(operator for operator in subgraph.operators if tensors["past"] in operator.inputs)
    _add_signature(model, "trunk", {"mfcc": tensors["mfcc"]}, {"steps": join.inputs[1]})
    head_inputs = {"steps": join.outputs[0], "energy": tensors["energy"]}
    _add_signature(model, "head", head_inputs, {"logits": tensors["logits"]})
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _add_signature(model: Any, name: str, inputs: dict[str, int], outputs: dict[str, int]) -> None:
    """Copy the operators of the first subgraph that lie between `inputs` and `outputs`."""
    subgraph, required_tensors = copy.copy(model.subgraphs[0]), set(outputs.values())
    operators = []
    for operator in reversed(subgraph.operators):
        if required_tensors & set(operator.outputs):
            operators.append(operator)
            required_tensors |= set(operator.inputs) - set(inputs.values())
    subgraph.name, subgraph.operators = name, operators[::-1]
    subgraph.inputs, subgraph.outputs = [*inputs.values()], [*outputs.values()]
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = name, len(model.subgraphs)
    signature.inputs, signature.outputs = _map_tensors(inputs), _map_tensors(outputs)
    model.subgraphs.append(subgraph)
    model.signatureDefs.append(signature)


def _map_tensors(indices: dict[str, int]) -> list[Any]:
    items = [schema.TensorMapT() for _ in indices]
    for item, (name, index) in zip(items, indices.items(), strict=True):
        item.name, item.tensorIndex = name, index
    return items
