"""The files of a bundle that hold its network, and the unit of what that network gives."""

WEIGHTS = "weights.safetensors"
GRAPH = "graph.onnx"
INT8_GRAPH = "graph-int8.onnx"

# A detector's density is the softplus of its last map, in this unit.
ANIMALS_PER_UNIT = 0.125
