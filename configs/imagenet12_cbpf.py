"""The CBPF paper's experiment at 224 px, on twelve classes of your copy of ImageNet.

    cbpf imagenet12_cbpf PATH          # ResNet-18, 100 epochs: use a GPU
    cbpf imagenet12_cbpf:quick PATH    # the small network, for a CPU

PATH has `train` and `val` folders, or is `tfds:imagenet2012`. The paper does not name its classes;
these are Imagenette's ten, the goldfish and the zebra. `--config.data.classes` sets others, and
left empty takes all, which is how to run on Imagenette itself. Training takes 5,760 images, as in
the paper; testing takes the classes' validation images, where the paper has 1,440. T_early 30
and a_c 10% are the paper's; all else is as in `cifar_cbpf.py`, which says what is ours.
"""

from ml_collections import ConfigDict

from cbpf_jax import config_files

VARIANTS = ("quick",)
CLASSES = (
    *("n01440764", "n02102040", "n02979186", "n03000684", "n03028079", "n03394916"),
    *("n03417042", "n03425413", "n03445777", "n03888257", "n01443537", "n02391049"),
)


def get_config(variant: str = "") -> ConfigDict:
    config = config_files.read(config_files.locate(f"cifar_cbpf:{variant}"))
    config.data.update(path="", classes=",".join(CLASSES), image_size=224, limit=5760)
    config.gap.clean_share = 0.1
    if variant == "quick":
        config.gap.num_models = 1
        for recipe, epochs in (
            (config.train, 8.0),
            (config.gap.early, 4.0),
            (config.gap.composite, 6.0),
        ):
            recipe.update(epochs=epochs, batch_size=32, learning_rate=0.1)
    else:
        config.gap.early.epochs = 30.0
    return config
