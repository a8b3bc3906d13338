import contextlib
import io
from unittest import mock

from absl.testing import absltest

from cbpf_jax import progress
from cbpf_jax.report import tasks


class ProgressTest(absltest.TestCase):
    def setUp(self):
        super().setUp()
        self.shown = self.enterContext(contextlib.redirect_stderr(io.StringIO()))
        self.clock = self.enterContext(mock.patch("time.monotonic", return_value=0))

    def advance(self, task, count, now):
        self.clock.return_value = now
        task.advance(count)

    def test_time_spent_compiling_is_not_taken_for_the_rate(self):
        with progress.displayed(), progress.Progress("Training", 100, unit="step") as task:
            self.advance(task, 10, now=60)
            self.advance(task, 5, now=65)
            self.advance(task, 15, now=70)
        expected = [
            "[01:00] Training: 10 of 100 steps",
            "[01:10] Training: 30 of 100 steps, 00:35 left of this part",
        ]
        self.assertEqual(self.shown.getvalue().splitlines(), expected)

    def test_short_tasks_share_one_clock_and_steps_of_a_task_are_hidden(self):
        with progress.displayed():
            for number in range(1, 5):
                with progress.Progress(f"Task {number}", 1, unit="images") as task:
                    with progress.silenced():
                        progress.say("a detail")
                    self.advance(task, 1, now=4 * number)
        self.assertEqual(self.shown.getvalue(), "[00:12] Task 3: 1 of 1 images\n")

    def test_stages_are_named_in_the_users_words(self):
        with progress.displayed(), progress.reworded(tasks.in_plain_words):
            progress.say("error: witness3")
            with progress.Progress("round2_witness3", 9, unit="step") as task:
                self.advance(task, 1, now=10)
        expected = ["error: witness3", "[00:10] Training witness 3 (search 2): 1 of 9 steps"]
        self.assertEqual(self.shown.getvalue().splitlines(), expected)

    def test_a_task_is_shown_through_the_work_that_it_sets_off(self):
        with (
            progress.displayed(),
            progress.Progress("Measuring", 5, unit="kinds"),
            progress.Progress("Looking", 40, unit="images") as inner,
        ):
            self.advance(inner, 8, now=10)
        self.assertEqual(self.shown.getvalue(), "[00:10] Measuring: 0 of 5 kinds\n")

    def test_a_terminal_gets_one_line_that_is_cleared(self):
        self.shown.isatty = lambda: True
        with progress.displayed():
            for title in ("Reading", "Judging"):
                with progress.Progress(title, 2, unit="images") as task:
                    self.advance(task, 1, now=1)
        self.assertRegex(self.shown.getvalue(), r"^[^\n]*Reading[^\n]*Judging[^\n]*\r +\r$")
