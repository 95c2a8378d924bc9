"""FP16 graphs from FP32 ones. TensorRT 11 takes its precision from the graph alone."""

import onnx
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from eventcut.errors import ModelError
from eventcut.model import Stage, Track


def half_graph(track: Track, stage: Stage) -> bytes:
    """Return the graph in FP16, with inputs and outputs as they were."""
    try:
        model = onnx.load_model_from_string(track.graph(stage).read_bytes())
    except Exception as error:
        raise ModelError(f"Cannot load {track.graph(stage)}: {error}.") from error
    if any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer):
        return bytes(model.SerializeToString())
    converted = convert_float_to_float16(
        model,
        keep_io_types=True,
        op_block_list=DEFAULT_OP_BLOCK_LIST,
        node_block_list=_before_decoder(model.graph) if stage == "windows" else [],
    )
    # The converter appends its casts, and TensorRT wants producers first.
    OnnxModel.graph_topological_sort(converted.graph)
    return bytes(converted.SerializeToString())


def _before_decoder(graph: onnx.GraphProto) -> list[str]:
    """The nodes that stay in FP32: all that do not follow a 2-D convolution.

    These compare nearly equal features, and FP16 would round their differences away. The decoder,
    which follows, is nearly all of the work.
    """
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    decoded: set[str] = set()
    kept = []
    for node in graph.node:
        starts_decoder = node.op_type == "Conv" and ranks.get(node.input[1]) == 4
        follows = node.op_type != "Shape" and not decoded.isdisjoint(node.input)
        if (starts_decoder or follows) and node.op_type != "Sigmoid":
            decoded.update(node.output)
        else:
            kept.append(node.name)
    return kept
