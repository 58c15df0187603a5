"""The texture networks on ONNX Runtime and OpenVINO, as baselines.

Each gets what a careful user would give it: folded batch norm, the one-channel stem, a fixed shape, all
of its graph optimisations, torch's number of threads, and full precision.
"""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from engine.mammography.texture.network import TextureNetwork

Ensemble = Callable[[Tensor], Tensor]  # views to (views, networks) logits
Session = Callable[[np.ndarray], np.ndarray]


def installed_runtimes(networks: Sequence[TextureNetwork], shape: tuple[int, int]) -> dict[str, Ensemble]:
    known = {"ONNX Runtime": ("onnxruntime", _onnx_runtime), "OpenVINO": ("openvino", _openvino)}
    loaders = {
        name: load for name, (module, load) in known.items() if find_spec(module) and find_spec("onnx")
    }
    models = [_exported(network, shape) for network in networks] if loaders else []
    return {name: _ensemble([load(model) for model in models]) for name, load in loaders.items()}


def _ensemble(sessions: list[Session]) -> Ensemble:
    return lambda views: torch.tensor(
        [[session(view[None, None].numpy()).item() for session in sessions] for view in views]
    )


def _exported(network: TextureNetwork, shape: tuple[int, int]) -> bytes:
    network = deepcopy(network)
    stem = network.encoder.conv1
    stem.weight = nn.Parameter(stem.weight.sum(1, keepdim=True))
    model, view = nn.Sequential(network.encoder, network.head).eval(), torch.zeros(1, 1, *shape)
    # The tracing exporter is deprecated, but its successor needs onnxscript.
    quietly = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with tempfile.TemporaryDirectory() as scratch, quietly, torch.no_grad():
        file = Path(scratch) / "network.onnx"
        torch.onnx.export(model, (view,), str(file), input_names=["view"], dynamo=False)
        return file.read_bytes()


def _onnx_runtime(model: bytes) -> Session:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Or the idle threads of one network would spin while the next one runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda view: session.run(None, {"view": view})[0]


def _openvino(model: bytes) -> Session:
    # Its converter is not needed, and reports home on import.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda view: request.infer(view, share_inputs=True)[0]
