"""Muon for the kernels of inner layers, Adam for the rest. Keras's Muon leaves out convolutions."""

from typing import Any

import keras
from keras import ops

_ADAM_LAYERS = ("emotion", "distress", "sound_class", "activity", "attention")


class MuonAdam(keras.optimizers.Adam):  # type: ignore[misc]
    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        path = self._trainable_variables[index].path
        if len(variable.shape) < 2 or any(name in path for name in _ADAM_LAYERS):
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[index]
        self.assign(momentum, 0.93 * momentum + gradient)
        matrix = ops.reshape(gradient + 0.93 * momentum, (-1, variable.shape[-1]))
        size = 0.2 * max(matrix.shape) ** 0.5  # Makes the step about as large as Adam's.
        step = ops.reshape(_orthogonalize(matrix), variable.shape)
        self.assign_sub(variable, learning_rate * size * step)


def _orthogonalize(matrix: Any) -> Any:
    """Push every singular value towards 1 by Newton-Schulz iteration (Jordan et al. 2024)."""
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(_orthogonalize(ops.transpose(matrix)))
    x = matrix / (ops.sqrt(ops.sum(matrix * matrix)) + 1e-7)
    for _ in range(5):
        gram = x @ ops.transpose(x)
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x
