"""Batches for `pytorch_works.py`: Pillow in a DataLoader, or crops of a set on the device."""

import os
import random

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _affine(matrix_of):
    return lambda p, v: p.transform(p.size, Image.Transform.AFFINE, matrix_of(0.6 * v - 0.3))


def _enhancement(kind):
    return lambda p, v: kind(p).enhance(0.05 + 0.9 * v)


_ENHANCEMENTS = (
    ImageEnhance.Brightness,
    ImageEnhance.Color,
    ImageEnhance.Contrast,
    ImageEnhance.Sharpness,
)
# Each takes a picture and a strength from 0 to 1.
OPERATIONS = [
    lambda p, _: p,
    lambda p, _: ImageOps.autocontrast(p),
    lambda p, _: ImageOps.equalize(p),
    lambda p, v: ImageOps.posterize(p, 4 + int(5 * v)),
    lambda p, v: ImageOps.solarize(p, 256 * v),
    lambda p, v: p.rotate(60 * v - 30),
    *map(_enhancement, _ENHANCEMENTS),
    _affine(lambda v: (1, v, 0, 0, 1, 0)),
    _affine(lambda v: (1, 0, 0, v, 1, 0)),
    _affine(lambda v: (1, 0, 32 * v, 0, 1, 0)),
    _affine(lambda v: (1, 0, 0, 0, 1, 32 * v)),
]


def weak(picture):
    left, top = random.randint(-4, 4), random.randint(-4, 4)
    picture = picture.crop((left, top, left + 32, top + 32))
    return ImageOps.mirror(picture) if random.random() < 0.5 else picture


def strong(picture):
    picture = weak(picture)
    for operation in random.choices(OPERATIONS, k=2):
        picture = operation(picture, random.random()) if random.random() < 0.5 else picture
    left, top = random.randint(-8, 24), random.randint(-8, 24)
    picture.paste((127, 127, 127), (left, top, left + 16, top + 16))
    return picture


class Views(torch.utils.data.Dataset):
    def __init__(self, images, labels, views):
        self.images, self.labels, self.views = images, labels, views

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        picture = Image.fromarray(self.images[row])
        views = [torch.from_numpy(np.array(view(picture))).permute(2, 0, 1) for view in self.views]
        return *(view / 64 - 2 for view in views), int(self.labels[row])


def loader_batches(images, labels, size, *views):
    loader = torch.utils.data.DataLoader(
        Views(images, labels, views),
        size,
        shuffle=True,
        drop_last=True,
        num_workers=min(8, os.cpu_count() // 2),
        persistent_workers=True,
        pin_memory=DEVICE == "cuda",
    )
    while True:
        for batch in loader:
            yield [part.to(DEVICE, non_blocking=True) for part in batch]


def resident_batches(images, labels, size):
    padded = functional.pad(torch.from_numpy(images).to(DEVICE), (0, 0, 4, 4, 4, 4))
    labels, span = torch.from_numpy(labels).long().to(DEVICE), torch.arange(32, device=DEVICE)
    while True:
        for rows in torch.randperm(len(labels), device=DEVICE).split(size)[:-1]:
            top, left, mirror = torch.randint(18, (3, size, 1), device=DEVICE)
            columns = left % 9 + torch.where(mirror % 2 == 1, 31 - span, span)
            crops = padded[rows[:, None, None], (top % 9 + span)[:, :, None], columns[:, None]]
            yield crops.permute(0, 3, 1, 2) / 64 - 2, labels[rows]
