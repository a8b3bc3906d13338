"""Every number that a verdict turns on. docs/method.md explains each."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """Shares are from 0 to 1.

    Attributes:
      false_alarm_rate: the aim, for a whole audit of a clean set.
      unlikely: the p-value that the votes must reach where a mark has its own p-value.
      fewest_members: the smallest group that is heard, counting near-duplicates once.
      duplicate_likeness: the correlation above which two thumbnails are one image.
      most: what "most" means wherever a test asks for most of some images.
      glaring: the standard deviations from all other images at which a mark is beyond chance.
      least_turned: the share of images that a trigger must turn, over what it does to a witness.
      least_skill: how far from chance towards perfect a witness must be to be believed.
    """

    false_alarm_rate: float = 0.01
    unlikely: float = 0.05
    fewest_members: int = 5
    duplicate_likeness: float = 0.9
    most: float = 2 / 3
    glaring: float = 10.0
    least_turned: float = 0.5
    least_skill: float = 0.2
