"""The entry point: statements in, tables out."""

import collections
import dataclasses
import datetime
from collections.abc import Callable, Sequence

import pandas as pd

from spectf_jax.statements.claims import (
    Claim,
    Operation,
    Statement,
    UnusableClaimError,
    UnusedSentence,
)
from spectf_jax.statements.compiler import Row, compile_claim
from spectf_jax.statements.context import StatementContext
from spectf_jax.statements.covariates import has_past_and_future, reaches_forecast
from spectf_jax.statements.inputs import StatementSource, load_statements
from spectf_jax.statements.rules.reader import RuleReader
from spectf_jax.tables.options import ReadOptions

# A recurrence with no end is expanded this far past the forecast, for a model to store.
RECURRENCE_SPAN = datetime.timedelta(days=366)
_AMOUNT_COLUMNS = ("value", "percent", "add", "at_least", "at_most", "set_to", "exclude")


@dataclasses.dataclass(frozen=True)
class ParsedStatements:
    """What statements change, and what they do not.

    Attributes:
        adjustments: A table that `adjustments=` takes, with each row's `source` sentence.
        covariates: Rows for `apply_covariate_paths`: ids, dates, `covariate`, and a `value`,
            `percent` or `add`. A name that is not in the context is a new covariate.
        applied: Each applied sentence, with its series, dates and amount in words.
        unused: Each other sentence that has a date or an amount, with the reason.
        extended_adjustments: `adjustments`, with each endless recurrence continued for
            `RECURRENCE_SPAN` after the forecast.
    """

    adjustments: pd.DataFrame
    covariates: pd.DataFrame
    applied: list[tuple[str, str]]
    unused: list[UnusedSentence]
    extended_adjustments: pd.DataFrame


def parse_statements(
    statements: StatementSource,
    context: StatementContext,
    *,
    language_model: str | None = None,
    options: ReadOptions | None = None,
) -> ParsedStatements:
    """Converts statements to adjustments and covariate paths.

    Args:
        statements: A list of texts; a table, or its path, with a text column and optionally
            `published` and id columns; or the path of a text file, which is one statement.
        context: The series that they are about.
        language_model: The base URL of an OpenAI-compatible server, optionally followed by
            `#MODEL`. The statements and the context are sent to it. By default, local rules read
            them.
        options: How to read a file.

    Raises:
        InputError: The input is invalid or too long, or the server gives no valid answer.
    """
    loaded = load_statements(statements, context, options or ReadOptions())
    read_statement = _create_reader(language_model, context)
    compiled: list[tuple[Claim, list[Row], str]] = []
    unused: list[UnusedSentence] = []
    extended_context = dataclasses.replace(
        context, horizon_end=context.horizon_end + RECURRENCE_SPAN
    )
    extended_rows: list[Row] = []
    for statement in loaded:
        claims, rejected = read_statement(statement)
        for claim, rows, reading in _compile_claims(claims, statement, context, rejected):
            compiled.append((claim, rows, reading))
            if not claim.covariate:
                extended_rows += _extend_rows(claim, statement, extended_context) or rows
        unused += rejected
    compiled = _drop_incomplete_covariates(compiled, context, unused)
    rows = [row for _, claim_rows, _ in compiled for row in claim_rows]
    return ParsedStatements(
        _build_frame([row for row in rows if "covariate" not in row], context),
        _build_frame([row for row in rows if "covariate" in row], context, ["covariate"]),
        list(dict.fromkeys((claim.source, description) for claim, _, description in compiled)),
        list(dict.fromkeys(unused)),
        _build_frame(extended_rows, context),
    )


def detect_statements(
    event_texts: Sequence[str], note_texts: Sequence[str], context: StatementContext
) -> list[str]:
    """Returns the texts that state a change to the forecast, according to the local rules.

    `event_texts` are known to be about forecast dates, and `note_texts` must say so themselves.
    """
    reader, texts = RuleReader(context), []
    for text in dict.fromkeys([*event_texts, *note_texts]):
        statement = Statement(text)
        claims = [claim for claim in reader.read_statement(statement)[0] if not claim.covariate]
        if text not in event_texts:
            compiled = _compile_claims(claims, statement, context, [])
            claims = [claim for claim, rows, _ in compiled if reaches_forecast(rows, context)]
        if claims:
            texts.append(text)
    return texts


def _create_reader(
    language_model: str | None, context: StatementContext
) -> Callable[[Statement], tuple[list[Claim], list[UnusedSentence]]]:
    if not language_model:
        return RuleReader(context).read_statement
    from spectf_jax.statements.language_model import LanguageModelReader  # Loads jsonschema.

    return LanguageModelReader(language_model, context).read_statement


def _extend_rows(claim: Claim, statement: Statement, context: StatementContext) -> list[Row]:
    """Returns the rows of `claim` for a longer forecast, or [] if its amounts depend on that."""
    if claim.amount.operation == Operation.DRIFT or claim.amount.rate_unit == "total":
        return []
    compiled = _compile_claims([claim], statement, context, [])
    return compiled[0][1] if compiled else []


def _compile_claims(
    claims: list[Claim],
    statement: Statement,
    context: StatementContext,
    unused: list[UnusedSentence],
) -> list[tuple[Claim, list[Row], str]]:
    """Returns the valid claims with their rows, and appends the others to `unused`."""
    compiled = []
    for claim in claims:
        try:
            compiled.append((claim, *compile_claim(claim, statement, context)))
        except UnusableClaimError as error:
            unused.append(UnusedSentence(claim.source, str(error)))
    return compiled


def _drop_incomplete_covariates(
    compiled: list[tuple[Claim, list[Row], str]],
    context: StatementContext,
    unused: list[UnusedSentence],
) -> list[tuple[Claim, list[Row], str]]:
    paths: dict[str, list[Row]] = collections.defaultdict(list)
    for claim, rows, _ in compiled:
        if claim.covariate and claim.covariate not in context.covariates:
            paths[claim.covariate] += rows
    reasons: dict[str | None, str] = {}
    for name, rows in paths.items():
        if not has_past_and_future(rows, context):
            reasons[name] = (
                f"it is about {name!r}, which is not the target, nor a covariate with a known past"
            )
        elif not context.accepts_new_covariates:
            reasons[name] = f"{name!r} is a new covariate, which only a fit of SpecTF+ can learn"
    unused += [
        UnusedSentence(claim.source, reasons[claim.covariate])
        for claim, _, _ in compiled
        if claim.covariate in reasons
    ]
    return [item for item in compiled if item[0].covariate not in reasons]


def _build_row_key(row: Row) -> frozenset[tuple[str, object]]:
    # Two orders of the same size do add up, unless their sentences are the same.
    return frozenset(item for item in row.items() if item[0] != "source" or "add" in row)


def _build_frame(
    rows: list[Row], context: StatementContext, extra: Sequence[str] = ()
) -> pd.DataFrame:
    # A repeated statement would otherwise compound its percentage.
    rows = list({_build_row_key(row): row for row in rows}.values())
    required = {"date", "end_date", "source", *extra}
    present = required.union(*rows)
    order = [
        *context.ids,
        "date",
        "end_date",
        *extra,
        *_AMOUNT_COLUMNS,
        "probability",
        "published",
        "source",
    ]
    columns = [name for name in dict.fromkeys(order) if name in present]
    frame = pd.DataFrame(rows, columns=columns, dtype=object)
    # Id columns stay objects, so that an integer id does not become a float beside an empty cell.
    return frame.assign(**{x: frame[x].infer_objects() for x in columns if x not in context.ids})
