"""Growing a group along its mark, with detectors whose scores are scripted."""

import numpy as np
from absl.testing import parameterized

from cbpf_jax.auditing.pretrained import growing

ROWS = np.arange(100)
CONTROLS = np.resize([-1.0, 1.0], 200)


def detector(on_first, on_second, on_both):
    """Scores rows 0-9 and 10-19 as given when fitted to the first ten, and alike otherwise."""

    def score(members):
        first, second = (on_both, on_both) if members[10:].any() else (on_first, on_second)
        return np.concatenate([np.repeat([first, second, 0], [10, 10, 80]), CONTROLS])

    return score


class GrowingTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("half_of_the_wearers", detector(50, 8, 90), 20),
        ("a_real_kind_beside_them", detector(50, 8, 12), 10),
    )
    def test_a_group_widens_only_if_its_mark_gets_no_fainter(self, score, size):
        mark = growing.grow(score, ROWS < 10, ROWS)
        np.testing.assert_array_equal(ROWS[mark.scores > mark.cut], ROWS[:size])

    def test_a_faint_mark_is_enough_only_on_a_disputed_image(self):
        scores = np.concatenate([np.linspace(8, 12, 20), [4, 4], np.linspace(-2, 2, 78)])
        odds = growing.log_odds(scores, ROWS < 20, ROWS <= 20)
        np.testing.assert_array_equal(ROWS[odds > 0], ROWS[:21])
