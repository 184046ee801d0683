"""The process that runs one model in a real runtime. Its standard input is a socket, on which it answers requests."""

from __future__ import annotations

import os
import pickle
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

Run = Callable[[dict[str, Any], list[str]], list[Any]]


def _in_onnxruntime(path: str) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its own rewrites are not what is being checked.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    known = {one.name for one in (*session.get_inputs(), *session.get_overridable_initializers())}

    def run(inputs: dict[str, Any], outputs: list[str]) -> list[Any]:
        return list(session.run(outputs, {name: value for name, value in inputs.items() if name in known}))

    return run


def _in_openvino(path: str) -> Run:
    import numpy as np
    import openvino

    exactly = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    model = openvino.Core().compile_model(path, "CPU", exactly)

    def tensor_of(value: Any) -> Any:
        return openvino.Tensor(np.array(value, dtype=str if value.dtype == object else None))

    def array_of(tensor: Any) -> Any:
        return np.array(tensor.str_data if tensor.element_type == openvino.Type.string else tensor.data)

    def run(inputs: dict[str, Any], outputs: list[str]) -> list[Any]:
        request = model.create_infer_request()
        # A tensor of IR need not have a name. An ONNX input with a default is no input here.
        for place, port in enumerate(model.inputs):
            name = next((name for name in inputs if name in port.get_names()), list(inputs)[place])
            request.set_input_tensor(place, tensor_of(inputs[name]))
        for variable in request.query_state():
            variable.state = tensor_of(inputs[f"{variable.name}_in"])
        request.infer()
        states = {f"{variable.name}_out": array_of(variable.state) for variable in request.query_state()}
        count = len(model.outputs)
        return [array_of(request.get_output_tensor(k)) for k in range(count)] + [states[k] for k in outputs[count:]]

    return run


def _end_with_parent(parent: int) -> None:
    """Even if the runtime never returns."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    channel = socket.socket(fileno=0)
    requests = channel.makefile("rb")
    run = None
    while requests.peek(1):
        request = pickle.load(requests)
        answer: list[Any] | str | None = None
        try:
            if run:
                answer = run(*request)
            else:
                sys.path[:], runtime, path = request
                run = _in_onnxruntime(path) if runtime == "onnxruntime" else _in_openvino(path)
        except Exception as error:
            answer = " ".join(str(error).split())
        channel.sendall(pickle.dumps(answer))


if __name__ == "__main__":
    main()
