"""Converts statements in natural language to adjustments and covariate paths.

`parse_statements` is the entry point. Either reader, the rules in `rules/` or a language model,
produces `claims.Claim`s, and `compiler` converts those to table rows.
"""

from spectf_jax.statements.context import StatementContext
from spectf_jax.statements.covariates import apply_covariate_paths
from spectf_jax.statements.parser import ParsedStatements, detect_statements, parse_statements

__all__ = [
    "ParsedStatements",
    "StatementContext",
    "apply_covariate_paths",
    "detect_statements",
    "parse_statements",
]
