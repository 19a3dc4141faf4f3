import dataclasses
import time

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies

from spectf_jax.data.reading import read_panel
from spectf_jax.errors import InputError
from spectf_jax.statements import apply_covariate_paths, parse_statements
from spectf_jax.statements.inputs import MAX_STATEMENT_CHARACTERS
from tests.statements.corpus import CONTEXTS, DATA_DIRECTORY, read_cases

SHOPS, ENERGY = CONTEXTS["shops"], CONTEXTS["energy"]
WORDS = sorted(
    {
        word
        for path in DATA_DIRECTORY.glob("batch_*")
        for text, _, _ in read_cases(path)
        for word in text.split()
    }
)


def list_rows(frame):
    return [row.dropna().to_dict() for _, row in frame.drop(columns="source").iterrows()]


def test_applied_and_unused_sentences_are_reported():
    parsed = parse_statements(
        ["Hello. Harbour is shut from 3 to 7 March. Airport is closed on 5 March."], SHOPS
    )
    assert parsed.adjustments["source"].tolist() == ["Harbour is shut from 3 to 7 March."]
    reading = "sales of store Harbour: set to 0 from 2025-03-03 to 2025-03-07"
    assert parsed.applied == [("Harbour is shut from 3 to 7 March.", reading)]
    assert parsed.unused == [
        ("Airport is closed on 5 March.", "it is about 'airport', not the target")
    ]


def test_table_is_valid_as_adjustments():
    texts = [
        "Harbour is shut from 3 to 7 March",
        "Sales are capped at 90",
        "Data for 4 February is wrong",
        "A 25% chance that sales double on 9 March",
        "Sales are up 1% from 10 March",
    ]
    keys = pd.MultiIndex.from_product(
        [SHOPS.ids["store"], pd.date_range("2025-01-01", "2025-02-28")]
    )
    series = keys.to_frame(index=False, name=["store", "date"]).assign(sales=50.0)
    reading = read_panel(series, horizon=31, adjustments=parse_statements(texts, SHOPS).adjustments)
    assert any("5 adjustments" in message for message in reading.messages)


def test_table_rows_give_ids_and_the_reference_date(tmp_path):
    path = tmp_path / "statements.csv"
    path.write_text(
        "published,store,text\n2025-03-04,station,Closed tomorrow\n"
        ",,Sales double tomorrow\n2025-03-04,Airport,Closed tomorrow\n"
    )
    parsed = parse_statements(path, SHOPS)
    assert list_rows(parsed.adjustments) == [
        {
            "store": "Station",
            "date": "2025-03-05",
            "end_date": "2025-03-05",
            "set_to": 0,
            "published": "2025-03-04",
        },
        {"date": "2025-03-01", "end_date": "2025-03-01", "percent": 100},
    ]
    assert parsed.unused == [("Closed tomorrow", "there is no store 'Airport'")]


def test_relative_dates_count_from_as_of():
    parsed = parse_statements(["Closed tomorrow"], dataclasses.replace(SHOPS, as_of="2025-03-10"))
    assert parsed.adjustments["date"].tolist() == ["2025-03-11"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_text_file_is_decoded(tmp_path, encoding):
    path = tmp_path / "mail.txt"
    path.write_bytes("Hallo,\r\n\r\nHarbour schließt am 4. März.\r\n".encode(encoding))
    assert parse_statements(path, SHOPS).adjustments["date"].tolist() == ["2025-03-04"]


def test_repeated_statement_does_not_compound():
    texts = ["Sales rise 10% on 4 March.", "Expect 10% more sales on 4 March."]
    assert parse_statements(texts, SHOPS).adjustments["percent"].tolist() == [10]


def test_numeric_ids_need_their_column_name():
    context = dataclasses.replace(SHOPS, ids={"store": [3, 12, 20], "product": ["tea", "jam"]})
    texts = ["Tea sales at stores 3 and 12 fall 20% on 3 March.", "Store 99 is closed on 4 March."]
    dates = {"date": "2025-03-03", "end_date": "2025-03-03", "percent": -20}
    assert list_rows(parse_statements(texts, context).adjustments) == [
        {"store": store, "product": "tea", **dates} for store in (3, 12)
    ]


def test_amount_applies_only_to_the_named_target():
    targets = ["sales", "visitors"]
    context = dataclasses.replace(SHOPS, targets=targets, ids={"unique_id": targets})
    parsed = parse_statements(["Visitors double on 4 March.", "Demand halves on 5 March."], context)
    assert parsed.adjustments[["unique_id", "percent"]].values.tolist() == [["visitors", 100]]


def test_drift_grows_until_the_repair():
    text = (
        "The meter drifted upwards by 0.5 an hour from 10 January at 20:00. "
        "It was repaired at 23:00 on 10 January."
    )
    table = parse_statements([text], ENERGY).adjustments
    assert table["add"].tolist() == [0.5, 1, 1.5]
    assert table["date"].tolist() == [f"2025-01-10 {hour}:00:00" for hour in (20, 21, 22)]


def apply_statement(text, context, times, **columns):
    frame = pd.DataFrame({"time": pd.to_datetime(times), **columns})
    return apply_covariate_paths(parse_statements([text], context).covariates, frame, "time")


def test_known_covariate_changes_only_the_named_series():
    text = (
        "At Harbour the price is 4.50 until 9 March, then 5.00. "
        "Prices at Station rise 10% from 10 March."
    )
    times, stores = ["2025-03-09", "2025-03-10"] * 2, ["Harbour"] * 2 + ["Station"] * 2
    frame = apply_statement(text, SHOPS, times, store=stores, price=2.0)
    np.testing.assert_allclose(frame["price"], [4.5, 5, 2, 2.2])


def test_flags_and_categories_are_covariates():
    levels = {"promo": (0, 1), "sky": ("clear", "cloudy")}
    context = dataclasses.replace(SHOPS, covariates=list(levels), covariate_levels=levels)
    text = "There is a promotion on 4 March. It will be cloudy from 5 March."
    frame = apply_statement(text, context, ["2025-03-04", "2025-03-05"], promo=0, sky="clear")
    assert frame[["promo", "sky"]].values.tolist() == [[1, "clear"], [0, "cloudy"]]


def test_list_of_dated_values_is_a_new_interpolated_covariate():
    text = "River level:\n2025-01-14 20:00, 2\n2025-01-15 00:00, 4\n2025-01-15 04:00, 3"
    frame = apply_statement(
        text, ENERGY, ["2025-01-14 19:00", "2025-01-14 22:00", "2025-01-15 01:00"]
    )
    np.testing.assert_allclose(frame["River level"], [np.nan, 3, 3.75])


def test_changes_of_state_are_a_new_categorical_covariate():
    text = (
        "The weather was dry. On 12 January the weather turned wet. "
        "At 06:00 on 15 January it will become dry."
    )
    times = ["2025-01-11 00:00", "2025-01-15 05:00", "2025-01-15 06:00"]
    assert apply_statement(text, ENERGY, times)["weather"].tolist() == ["dry", "wet", "dry"]


def test_new_covariate_needs_its_past():
    future = "The valve changes to 8 on 15 January at 06:00."
    assert parse_statements([future], ENERGY).covariates.empty
    times = ["2025-01-12 00:00", "2025-01-15 05:00", "2025-01-15 06:00"]
    frame = apply_statement(f"The valve was set to 3 from 11 January. {future}", ENERGY, times)
    assert frame["valve"].tolist() == [3, 3, 8]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Harbour is shut on 3 March", "put it in a list"),
        ([None], "must be a string"),
        (["x" * (MAX_STATEMENT_CHARACTERS + 1)], "limit of 50,000"),
        (["x" * 40_000] * 51, "limit of 2,000,000"),
        (pd.DataFrame({"date": ["2025-03-03"], "text": ["Closed today"]}), "'date' is ambiguous"),
    ],
)
def test_invalid_input_raises(source, message):
    with pytest.raises(InputError, match=message):
        parse_statements(source, SHOPS)


@pytest.mark.parametrize(
    "unit", ["1", "1, ", "a", "3 March, ", "up 5% and ", "Harbour, ", "closed Monday\n", "- "]
)
def test_long_repetitive_text_is_fast(unit):
    text = "".join(f"{unit * (length // len(unit))}. X" for length in (140, 1900, 20_000))
    start = time.process_time()
    parse_statements([text], SHOPS)
    assert time.process_time() - start < 5


def test_sentence_with_too_many_clauses_is_reported():
    parsed = parse_statements(["Sales double on 4 March" + ", really 1" * 20], SHOPS)
    assert parsed.adjustments.empty
    assert [reason for _, reason in parsed.unused] == ["it has over 20 clauses"]


@hypothesis.settings(deadline=None, derandomize=True, max_examples=300)
@hypothesis.given(strategies.lists(strategies.sampled_from(WORDS), max_size=20))
def test_any_text_gives_rows_with_their_source(words):
    text = " ".join(words)
    assert all(source in text for source in parse_statements([text], SHOPS).adjustments["source"])
