"""Reads the sentences of a statement in order."""

from spectf_jax.statements.claims import Claim, Statement, UnusedSentence
from spectf_jax.statements.context import StatementContext
from spectf_jax.statements.rules.clauses import CONNECTOR_TAGS, split_clauses
from spectf_jax.statements.rules.discourse import Discourse
from spectf_jax.statements.rules.quantities import tag_probabilities
from spectf_jax.statements.rules.tagging import Tagger, find_aliases, has_tag
from spectf_jax.statements.segmentation import split_sentences

MAX_SENTENCE_CHARACTERS = 2_000
MAX_SENTENCE_ITEMS = 100  # The work on a sentence is quadratic in these.
MAX_SENTENCE_CLAUSES = 20
_REPORTED_TAGS = ("time", "number", "factor", "fraction", "closure")
_COUNTED_TAGS = (*_REPORTED_TAGS, *CONNECTOR_TAGS)


class RuleReader:
    """Converts statements to claims with the lexicons and the grammar."""

    def __init__(self, context: StatementContext) -> None:
        self._context, self._tagger = context, Tagger(context)

    def read_statement(self, statement: Statement) -> tuple[list[Claim], list[UnusedSentence]]:
        """Returns the claims of `statement`, and its unused sentences."""
        discourse = Discourse(self._context, self._tagger.is_percentage)
        default_language = self._tagger.detect_language(statement.text)
        aliases: frozenset[str] = frozenset()
        unused, candidates = [], []
        for sentence in split_sentences(statement.text):
            if len(sentence.text) > MAX_SENTENCE_CHARACTERS:
                reason = f"it is over {MAX_SENTENCE_CHARACTERS:,} characters long"
                unused.append(UnusedSentence(f"{sentence.text[:80]}...", reason))
                continue
            language = self._tagger.detect_language(sentence.text, default_language)
            tokens = self._tagger.tag_sentence(sentence.text, language, aliases)
            if sum(has_tag([token], *_COUNTED_TAGS) for token in tokens) > MAX_SENTENCE_ITEMS:
                reason = f"it has over {MAX_SENTENCE_ITEMS} numbers, dates and clauses"
                unused.append(UnusedSentence(f"{sentence.text[:80]}...", reason))
                continue
            if has_tag(tokens, *_REPORTED_TAGS):
                candidates.append(sentence)
            if all(has_tag([x], "number", "punctuation", "comma") for x in tokens):
                continue
            if sentence.is_quoted:
                continue
            clauses = split_clauses(tag_probabilities(tokens))
            if len(clauses) > MAX_SENTENCE_CLAUSES:
                reason = f"it has over {MAX_SENTENCE_CLAUSES} clauses"
                unused.append(UnusedSentence(sentence.text, reason))
                continue
            aliases |= find_aliases(tokens)
            discourse.add_sentence(sentence, clauses, language)
        claims, rejected = discourse.collect_claims()
        explained = discourse.used_sources.union(
            [x.source for x in claims], [x.source for x in (*rejected, *unused)]
        )
        for sentence in candidates:
            if sentence.text not in explained:
                reason = (
                    "it is in a quoted reply or a signature"
                    if sentence.is_quoted
                    else "it states no amount of the target"
                )
                unused.append(UnusedSentence(sentence.text, reason))
        return claims, [*rejected, *unused]
