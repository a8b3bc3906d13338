"""DINOv2, for inference: a vision transformer that was trained without labels.

References:
  Oquab et al., DINOv2: Learning Robust Visual Features without Supervision, 2024.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

PATCH = 14
_HEAD_WIDTH = 64
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255


class Tokens(NamedTuple):
    """What the network makes of a batch.

    Attributes:
      last: every token after the last block that was run, normalised. The class token is first.
      patches: the patch tokens after each block, of shape (blocks, N, patches, width).
    """

    last: jax.Array
    patches: jax.Array


class _Linear(nn.Module):
    features: int
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.zeros, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        # As one matrix with float32 sums, which is the form that CPUs multiply in bfloat16.
        rows = x.reshape(-1, x.shape[-1]).astype(self.dtype)
        product = jnp.dot(rows, kernel.astype(self.dtype), preferred_element_type=jnp.float32)
        return (product + bias).reshape(*x.shape[:-1], self.features)


class _Block(nn.Module):
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        count, length, width = x.shape
        mixed = _Linear(3 * width, self.dtype, name="qkv")(_standardise(x)).astype(self.dtype)
        mixed = mixed.reshape(count, length, 3, -1, _HEAD_WIDTH)
        query, key, value = mixed.transpose(2, 0, 3, 1, 4)
        logits = jnp.matmul(query, key.swapaxes(2, 3), preferred_element_type=jnp.float32)
        weights = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
        heads = jnp.matmul(weights.astype(self.dtype), value, preferred_element_type=jnp.float32)
        heads /= weights.sum(axis=-1, keepdims=True)
        x += _Linear(width, self.dtype, name="merge")(heads.swapaxes(1, 2).reshape(x.shape))
        hidden = _Linear(4 * width, self.dtype, name="widen")(_standardise(x))
        # The exact GELU. JAX's own goes through `erfc`, which is slower on CPUs.
        hidden *= 0.5 + 0.5 * jax.lax.erf(hidden * 0.5**0.5)
        x += _Linear(width, self.dtype, name="narrow")(hidden)
        return x, x[:, 1:]


class DinoV2(nn.Module):
    """Takes RGB pixels from 0 to 255, in squares whose side is a multiple of `PATCH`.

    Attributes:
      depth: how many blocks to run.
      dtype: of the operands of matrix products. Sums are always float32.
    """

    width: int
    depth: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, pixels: jax.Array) -> Tokens:
        count, grid = len(pixels), pixels.shape[1] // PATCH
        cells = ((pixels - _MEAN) / _DEVIATION).reshape(count, grid, PATCH, grid, PATCH, 3)
        x = _Linear(self.width, self.dtype, name="patches")(
            cells.swapaxes(2, 3).reshape(count, grid * grid, -1)
        )
        x = jnp.pad(x, ((0, 0), (1, 0), (0, 0)))
        x += self.param("positions", nn.initializers.zeros, x.shape[1:])
        blocks = nn.scan(
            _Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=self.depth
        )
        x, patches = blocks(self.dtype, name="blocks")(x)
        return Tokens(nn.LayerNorm(name="norm")(x), patches)


def fits(weights: Mapping[str, np.ndarray]) -> bool:
    """Whether these are weights of this architecture, which has no registers and no gated MLP."""
    needed = {"encoder.layer.1.layer_scale2.lambda1", "encoder.layer.1.mlp.fc1.bias"}
    return needed <= weights.keys() and "embeddings.register_tokens" not in weights


def shape_of(weights: Mapping[str, np.ndarray]) -> tuple[int, int]:
    """The width and the number of blocks of published weights."""
    return len(weights["layernorm.bias"]), sum(key.endswith("norm1.bias") for key in weights)


def variables(network: DinoV2, weights: Mapping[str, np.ndarray], side: int) -> dict[str, Any]:
    """Arranges weights that have the names of `transformers`, for images of this side."""
    blocks = [_block(weights, f"encoder.layer.{number}.") for number in range(network.depth)]
    projection = weights["embeddings.patch_embeddings.projection.weight"]
    first, *rest = weights["embeddings.position_embeddings"][0]
    stored = math.isqrt(len(rest))
    resize = _bicubic(stored, side // PATCH)
    grid = resize @ np.tensordot(resize, np.reshape(rest, (stored, stored, -1)), axes=1)
    params = {
        "patches": {
            "kernel": projection.transpose(2, 3, 1, 0).reshape(-1, network.width),
            "bias": weights["embeddings.patch_embeddings.projection.bias"],
        },
        "positions": np.vstack([first + weights["embeddings.cls_token"][0], *grid]),
        "blocks": jax.tree.map(lambda *layers: np.stack(layers), *blocks),
        "norm": {"scale": weights["layernorm.weight"], "bias": weights["layernorm.bias"]},
    }

    def stored_as(path: Any, array: np.ndarray) -> np.ndarray:
        return array.astype(network.dtype if path[-1].key == "kernel" else np.float32)

    return {"params": jax.tree.map_with_path(stored_as, params)}


def _block(weights: Mapping[str, np.ndarray], prefix: str) -> dict[str, Any]:
    """One block, with every gain and offset folded into the product beside it."""

    def linear(name: str, norm: str = "", gain: Any = 1.0) -> dict[str, np.ndarray]:
        kernel, bias = weights[f"{prefix}{name}.weight"].T, weights[f"{prefix}{name}.bias"]
        if norm:
            bias = bias + weights[f"{prefix}{norm}.bias"] @ kernel
            kernel = weights[f"{prefix}{norm}.weight"][:, None] * kernel
        return {"kernel": kernel * gain, "bias": bias * gain}

    gains = {"query": _HEAD_WIDTH**-0.5, "key": 1.0, "value": 1.0}
    parts = [linear(f"attention.attention.{name}", "norm1", gain) for name, gain in gains.items()]
    return {
        "qkv": jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *parts),
        "merge": linear("attention.output.dense", gain=weights[f"{prefix}layer_scale1.lambda1"]),
        "widen": linear("mlp.fc1", "norm2"),
        "narrow": linear("mlp.fc2", gain=weights[f"{prefix}layer_scale2.lambda1"]),
    }


def _standardise(x: jax.Array) -> jax.Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(axis=-1, keepdims=True) + 1e-6)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix of PyTorch's bicubic resize, whose kernel is not the one that JAX has."""
    at = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(at)[:, None] + np.arange(-1, 3)
    gap = np.abs(taps - at[:, None])
    near, far = (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (((gap - 5) * gap + 8) * gap - 4)
    matrix = np.zeros((new, old), np.float32)
    places = np.arange(new)[:, None], taps.clip(0, old - 1).astype(int)
    np.add.at(matrix, places, np.where(gap <= 1, near, far))
    return matrix
