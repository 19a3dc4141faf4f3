import pytest

from tests.statements.corpus import DATA_DIRECTORY, read_cases, score_case

# Sentences that the rules do not read. They change nothing, and are reported as unused.
UNREAD = (DATA_DIRECTORY / "unread.txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize("path", sorted(DATA_DIRECTORY.glob("batch_*.txt")), ids=lambda x: x.stem)
def test_each_sentence_gives_its_labelled_change(path):
    failures = {}
    for text, context, expected_rows in read_cases(path):
        outcome, parsed = score_case(text, context, expected_rows)
        expected = "missed" if text.replace("\n", "\\n") in UNREAD else "right"
        if outcome != expected or (outcome == "missed" and not parsed.unused):
            failures[text] = outcome
    assert failures == {}
