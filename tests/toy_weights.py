"""Tiny random weights with the names and shapes that `transformers` gives DINOv2's."""

import numpy as np


def dinov2(width=128, depth=4, grid=5, seed=0):
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + grid * grid, width),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for block in (f"encoder.layer.{number}." for number in range(depth)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}attention.{name}"] = (width, width)
        layers |= {f"{block}mlp.fc1": (4 * width, width), f"{block}mlp.fc2": (width, 4 * width)}
        for half in "12":
            layers[f"{block}norm{half}"] = shapes[f"{block}layer_scale{half}.lambda1"] = (width,)
    generator = np.random.default_rng(seed)
    weights = {name: generator.normal(0, 0.5, shape) for name, shape in shapes.items()}
    for name, shape in layers.items():
        weights[f"{name}.weight"] = generator.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        weights[f"{name}.bias"] = generator.normal(0, 0.2, shape[0])
    return {name: array.astype(np.float32) for name, array in weights.items()}
