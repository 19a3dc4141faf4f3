import pytest

from spectf_jax.evaluation.text_ablation import Change, TextEffect
from spectf_jax.report.verdict import format_text_effect


@pytest.mark.parametrize(
    ("verdict", "estimate", "expected"),
    [
        ("helps", -0.51, "The notes help: past forecasts missed by 30% less with them than"),
        ("hurts", 3.0, "The notes hurt: past forecasts missed by 50% less without them."),
        ("cannot tell", -0.36, "too early to judge the notes: past forecasts missed by 20% less"),
    ],
)
def test_the_sentence_gives_the_reduction_in_rmse(verdict, estimate, expected):
    effect = TextEffect(verdict, Change(estimate, -1, 4), None, True, 100)
    assert expected in format_text_effect(effect, "notes")
