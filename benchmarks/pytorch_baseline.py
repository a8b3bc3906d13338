"""Pre-activation ResNet-18 training in PyTorch, as the toolkits run it and tuned.

The toolkit form is fp32 and eager, with Pillow augmentation in a DataLoader. The tuned form is
bfloat16 and channels-last with the data on the device; on a GPU it is also compiled.
"""

import os
import random
import time

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import nn
from torch.nn import functional

BATCH = 128
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.entry = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if stride > 1 else None

    def forward(self, x):
        entry = self.entry(x)
        return self.body(entry) + (self.shortcut(entry) if self.shortcut else x)


def resnet18():
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    head = (nn.BatchNorm2d(512), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    blocks = map(Block, widths, widths[1:])
    return nn.Sequential(nn.Conv2d(3, 64, 3, 1, 1, bias=False), *blocks, *head, nn.Linear(512, 10))


class Augmented(torch.utils.data.Dataset):
    def __init__(self, images, labels):
        self.images, self.labels = images, labels

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        left, top = random.randint(-4, 4), random.randint(-4, 4)
        picture = Image.fromarray(self.images[row]).crop((left, top, left + 32, top + 32))
        picture = ImageOps.mirror(picture) if random.random() < 0.5 else picture
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 64 - 2, int(self.labels[row])


def loader_batches(images, labels):
    loader = torch.utils.data.DataLoader(
        Augmented(images, labels),
        BATCH,
        shuffle=True,
        drop_last=True,
        num_workers=min(8, os.cpu_count() // 2),
        persistent_workers=True,
        pin_memory=DEVICE == "cuda",
    )
    while True:
        for batch in loader:
            yield [part.to(DEVICE, non_blocking=True) for part in batch]


def resident_batches(images, labels):
    padded = functional.pad(torch.from_numpy(images).to(DEVICE), (0, 0, 4, 4, 4, 4))
    labels, span = torch.from_numpy(labels).long().to(DEVICE), torch.arange(32, device=DEVICE)
    while True:
        for rows in torch.randperm(len(labels), device=DEVICE).split(BATCH)[:-1]:
            top, left, mirror = torch.randint(18, (3, BATCH, 1), device=DEVICE)
            columns = left % 9 + torch.where(mirror % 2 == 1, 31 - span, span)
            crops = padded[rows[:, None, None], (top % 9 + span)[:, :, None], columns[:, None]]
            yield crops.permute(0, 3, 1, 2) / 64 - 2, labels[rows]


def measure(images, labels, tuned, repeats):
    torch.backends.cudnn.benchmark = True
    model = resnet18().to(DEVICE)
    if tuned:
        model = model.to(memory_format=torch.channels_last)
        model = torch.compile(model, mode="reduce-overhead", disable=DEVICE == "cpu")
    optimiser = torch.optim.SGD(
        model.parameters(), 0.01, 0.9, weight_decay=5e-4, fused=tuned or None
    )
    batches = (resident_batches if tuned else loader_batches)(images, labels)

    def seconds_for(steps):
        started = time.perf_counter()
        for _ in range(steps):
            inputs, targets = next(batches)
            optimiser.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=tuned):
                loss = functional.cross_entropy(model(inputs), targets)
            loss.backward()
            optimiser.step()
        loss.item()
        return time.perf_counter() - started

    steps = 160 if DEVICE == "cuda" else 2
    return {
        "start_seconds": seconds_for(10 if DEVICE == "cuda" else 2),
        "rates": [steps * BATCH / seconds_for(steps) for _ in range(repeats)],
        "device": torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu",
    }
