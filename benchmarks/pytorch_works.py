"""PyTorch's side of `throughput.py`, as the toolkits run it and tuned.

The toolkit form is fp32 and eager, with Pillow augmentation in a DataLoader. The tuned form is
bfloat16 and channels-last, and on a GPU compiled. Its data is on the device, except in FixMatch,
where RandAugment still needs Pillow.
"""

import itertools

import torch
from pytorch_data import DEVICE, loader_batches, resident_batches, strong, weak
from torch import nn
from torch.nn import functional

SCALE = 80 if DEVICE == "cuda" else 1


def activation(channels, leak):
    return nn.BatchNorm2d(channels), nn.LeakyReLU(leak, True) if leak else nn.ReLU(True)


class Block(nn.Module):
    def __init__(self, inputs, outputs, leak):
        super().__init__()
        stride = 2 if outputs > max(inputs, 32) else 1
        self.entry = nn.Sequential(*activation(inputs, leak))
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            *activation(outputs, leak),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.shortcut = (
            nn.Conv2d(inputs, outputs, 1, stride, bias=False) if outputs > inputs else None
        )

    def forward(self, x):
        entry = self.entry(x)
        return self.body(entry) + (self.shortcut(entry) if self.shortcut else x)


def network(widths, leak, tuned):
    model = nn.Sequential(
        nn.Conv2d(3, widths[0], 3, 1, 1, bias=False),
        *(Block(*pair, leak) for pair in itertools.pairwise(widths)),
        *activation(widths[-1], leak),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10)),
    ).to(DEVICE, memory_format=torch.channels_last if tuned else torch.contiguous_format)
    return torch.compile(model, mode="reduce-overhead") if tuned and DEVICE == "cuda" else model


def training(model, loss_of_next_batch, steps, tuned, averaged=False):
    options = {"weight_decay": 5e-4, "nesterov": averaged, "fused": tuned or None}
    optimiser = torch.optim.SGD(model.parameters(), 0.01, 0.9, **options)
    average = [weight.detach().clone() for weight in model.parameters()]
    update_average = torch.optim.swa_utils.get_ema_multi_avg_fn(0.999)

    def work():
        for _ in range(steps):
            optimiser.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=tuned):
                loss = loss_of_next_batch()
            loss.backward()
            optimiser.step()
            if averaged:
                update_average(average, list(model.parameters()), 0)
        loss.item()

    return work


def works(images, labels, contender):
    torch.backends.cudnn.benchmark, tuned = True, contender == "pytorch_tuned"
    layout = torch.channels_last if tuned else torch.contiguous_format
    resnet = network((64, 64, 64, 128, 128, 256, 256, 512, 512), 0, tuned)
    wide = network((16, *[32] * 4, *[64] * 4, *[128] * 4), 0.1, tuned)
    batches = (
        resident_batches(images, labels, 128)
        if tuned
        else loader_batches(images, labels, 128, weak)
    )
    labelled = loader_batches(images, labels, 64, weak)
    unlabelled = loader_batches(images, labels, 448, weak, strong)

    def supervised():
        inputs, targets = next(batches)
        return functional.cross_entropy(resnet(inputs), targets)

    def fixmatch():
        (inputs, targets), (*views, _) = next(labelled), next(unlabelled)
        logits = wide(torch.cat([inputs, *views]).contiguous(memory_format=layout))
        known, guesses, predictions = logits.split([64, 448, 448])
        confidence, guessed = guesses.detach().softmax(dim=1).max(dim=1)
        losses = functional.cross_entropy(predictions, guessed, reduction="none")
        return functional.cross_entropy(known, targets) + (losses * (confidence > 0.95)).mean()

    def unaugmented(count):
        for rows in torch.arange(count * SCALE).split(128 * min(SCALE, 4)):
            inputs = torch.from_numpy(images)[rows].to(DEVICE).permute(0, 3, 1, 2) / 64 - 2
            yield (
                inputs.contiguous(memory_format=layout),
                torch.from_numpy(labels)[rows].long().to(DEVICE),
            )

    @torch.autocast(DEVICE, torch.bfloat16, enabled=tuned)
    def pgd():
        for inputs, targets in unaugmented(256):
            pixels = inputs + (torch.rand_like(inputs) - 0.5) / 4
            for _ in range(2):
                loss = functional.cross_entropy(resnet(pixels.requires_grad_()), targets)
                pixels = pixels.detach() + torch.autograd.grad(loss, pixels)[0].sign() / 6
                pixels = pixels.clamp(inputs - 1 / 8, inputs + 1 / 8).clamp(-2, 2)
            pixels.cpu()

    @torch.inference_mode()
    @torch.autocast(DEVICE, torch.bfloat16, enabled=tuned)
    def predict():
        for inputs, _ in unaugmented(512):
            resnet(inputs).cpu()

    yield "resnet18_train", training(resnet, supervised, 2 * SCALE, tuned), 2 * SCALE * 128
    yield "fixmatch_train", training(wide, fixmatch, SCALE, tuned, averaged=True), SCALE * 960
    resnet.eval().requires_grad_(False)
    yield "pgd_step", pgd, 512 * SCALE
    yield "predict", predict, 512 * SCALE


def describe():
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu"
    return {"devices": [device], "versions": f"torch {torch.__version__}"}
