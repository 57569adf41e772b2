"""Lowering for a TPU needs no TPU and none of its libraries. Compiling would."""

import jax
import pytest

from bdr_jax.core.ops.devices import accelerator_path
from bdr_jax.validity.bench import kernels


@pytest.mark.parametrize(
    "build", [kernels.batch_step, pytest.param(kernels.ppo_update, marks=pytest.mark.slow)]
)
def test_it_exports_for_a_tpu(build):
    """The export raises on an operation with no rule for a TPU, and on a call to the host."""
    with accelerator_path():
        function, arguments, *_ = build("hard", 1024)
        exported = jax.export.export(jax.jit(function), platforms=["tpu"])(*arguments)
    assert exported.platforms == ("tpu",)
    assert "tensor<1024xf32>" in exported.mlir_module()  # The rewards.
