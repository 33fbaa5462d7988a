import warnings

import torch

from leafbench.runtime.acceleration.compilation import compile_forward


def test_compile_forward_suppresses_tf32_warning_only_during_compilation():
    message = "TensorFloat32 tensor cores are available but not enabled"
    compiled_graphs = []

    def compile_with_warning(graph, _example_inputs):
        compiled_graphs.append(graph)
        warnings.warn(message, stacklevel=1)
        return graph

    images = torch.ones(2, 3)
    with warnings.catch_warnings(record=True, action="always") as recorded:
        forward = compile_forward(
            lambda images, unmixed, targets: (images + unmixed, None), backend=compile_with_warning
        )
        assert torch.equal(forward(images, images, None)[0], 2 * images)
        assert len(compiled_graphs) == 1
        assert message not in [str(warning.message) for warning in recorded]
        warnings.warn(message, stacklevel=1)
        assert str(recorded[-1].message) == message
