"""Decides what a clause is about: the target, a covariate or something else, and which series."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from spectf_jax.data.temporal.lexicon import Token
from spectf_jax.statements.claims import SeriesFilter, UnusableClaimError
from spectf_jax.statements.rules.amounts import Effect
from spectf_jax.statements.rules.tagging import has_tag

_NOUN_TAGS = frozenset(
    (
        "unknown",
        "id",
        "site",
        "target",
        "generic",
        "other_metric",
        "event",
        "covariate",
        "measure",
        "other_party",
        "we",
        "pronoun",
        "capacity",
        "meeting",
    )
)
_TRANSPARENT_TAGS = frozenset(("modifier", "possessive", "normal", "determiner", "all", "others"))
# What may lie between an amount and the noun that it measures, as in "20% more of our sales".
_OBJECT_LINK_TAGS = frozenset(
    (
        "direction",
        "of",
        "topic",
        "about",
        "only",
        "currency",
        "exact",
        "as_many",
        *_TRANSPARENT_TAGS,
    )
)


class NounPhrase(NamedTuple):
    """The `tokens` of a noun phrase, its `preposition` if any, and its range of indices."""

    tokens: list[Token]
    preposition: Token | None
    start: int
    stop: int
    has_unknown_owner: bool = False  # As in "Acme's sales".


class Subject(NamedTuple):
    """What a clause is about. `kind` is `target`, `site`, `covariate`, `event` or `other`."""

    kind: str
    name: str = ""


def find_noun_phrases(tokens: Sequence[Token]) -> list[NounPhrase]:
    """Returns the runs of nouns. An unknown word after "will" or "we" is taken as a verb."""
    phrases: list[NounPhrase] = []
    previous: Token | None = None
    is_open = False
    for index, token in enumerate(tokens):
        tags = token.tags.keys()
        follows_auxiliary = index > 0 and has_tag(tokens[index - 1 : index], "auxiliary", "we")
        is_verb = follows_auxiliary and "name" not in tags and bool(tags & {"unknown", "verb"})
        is_verb |= (
            index > 0 and "modal" in tokens[index - 1].tags and not tags & {"id", "we", "pronoun"}
        )
        is_verb |= "unknown" in tags and "name" not in tags and _is_verb_form(tokens, index)
        if tags & _NOUN_TAGS and not is_verb:
            if is_open and not has_tag([tokens[index - 1], token], "we", "pronoun", "determiner"):
                phrases[-1] = phrases[-1]._replace(
                    tokens=[*phrases[-1].tokens, token], stop=index + 1
                )
            else:
                preposition = (
                    previous
                    if previous and has_tag([previous], "preposition", "except") and not is_open
                    else None
                )
                if previous and phrases and has_tag([previous], "and", "comma") and "id" in tags:
                    preposition = phrases[-1].preposition
                phrases.append(NounPhrase([token], preposition, index, index + 1))
            is_open = True
        elif "possessive" in tags and is_open and "name" in tokens[index - 1].tags:
            phrases[-1] = phrases[-1]._replace(has_unknown_owner=True)
        elif not tags & _TRANSPARENT_TAGS or "preposition" in tags:
            previous, is_open = token, False
    return phrases


def _is_verb_form(tokens: Sequence[Token], index: int) -> bool:
    """Whether an unknown word's ending and position show a verb or an adverb."""
    suffix, before, after = (
        tokens[index].tags,
        tokens[max(index - 1, 0) : index],
        tokens[index + 1 : index + 2],
    )
    if has_tag(before, "determiner", "preposition", "possessive") or not before:
        return False
    if "adverb_suffix" in suffix or (has_tag(before, "copula") and "participle_suffix" in suffix):
        return True
    if has_tag(after, "participle"):
        return "verb_suffix" in suffix and has_tag(before, "id", "site")
    return (
        has_tag(before, "id", "site", "target", "generic")
        and has_tag(after, "determiner", "number", "by", "direction", "about")
        and not has_tag(after, "noun")
        and not has_tag(tokens, "verb", "copula", "future", "past", "closure")
    )


def classify_phrase(phrase: NounPhrase, language: str, has_ids: bool) -> Subject:
    """Returns what `phrase` denotes. With `has_ids`, an unknown modifier may be an unknown id."""
    tokens = phrase.tokens
    name = " ".join(token.word for token in tokens)
    if has_tag(tokens, "other_party") or phrase.has_unknown_owner:
        return Subject("other", name)
    covariates = [token.tags["covariate"] for token in tokens if "covariate" in token.tags]
    if covariates and (not has_tag(tokens, "target") or "covariate" in tokens[-1].tags):
        return Subject("covariate", covariates[0])
    head = tokens[0 if language in ("fr", "es") else -1].tags
    if has_tag(tokens, "other_metric") and not ("target" in head and has_tag(tokens, "id")):
        return Subject("other", name)
    if "event" in head and "target" not in head:
        return Subject("event", name)
    if (
        "unknown" in head
        or "meeting" in head
        or (
            has_tag(tokens, "unknown")
            and not has_tag(tokens, "id")
            and (has_ids or not has_tag(tokens, "target", "site"))
        )
    ):
        return Subject("other", name)
    if has_tag(tokens, "target", "generic", "measure", "capacity"):
        return Subject("target", name)
    return Subject("pronoun" if "pronoun" in head else "site", name)


def _retag_token(tokens: Sequence[Token], index: int, effect: Effect) -> Token:
    """Resolves a word that may or may not be a noun, given the clause's effect."""
    token, tags = tokens[index], tokens[index].tags.keys()
    if index >= effect.start:
        return token._replace(tags={}) if "times" in tags and index < effect.stop else token
    if not effect.is_closure:
        # In "downtime will fall by 10%", the closure is the subject.
        return token._replace(tags={"event": True}) if tags >= {"closure", "noun"} else token
    # After an article, a word such as "lift" is a noun.
    has_article = index > 0 and "determiner" in tokens[index - 1].tags
    is_verb = tags & {"direction", "verb", "activity"} and not tags & {
        *_NOUN_TAGS,
        "modifier",
        "copula",
    }
    return token._replace(tags={"unknown": True}) if has_article and is_verb else token


def find_subject(
    tokens: Sequence[Token], effect: Effect | None, language: str, has_ids: bool
) -> Subject | None:
    """Returns what `effect` measures or closes, or None if the clause leaves that implicit."""
    if effect:
        tokens = [_retag_token(tokens, index, effect) for index in range(len(tokens))]
    phrases = find_noun_phrases(tokens)
    needs_id = has_ids and not has_tag(tokens, "id")
    start, stop = (effect.start, effect.stop) if effect else (len(tokens), len(tokens))
    before = [x for x in phrases if x.stop <= start]
    after = [x for x in phrases if x.stop > stop]
    direct = [x for x in before if x.preposition is None]
    candidates = direct[-1:] if effect else direct[:1]
    if effect and effect.is_closure and "noun" in tokens[start].tags:
        candidates = [x for x in before[-1:] if x.stop == start]
    elif (
        effect
        and effect.is_closure
        and before
        and before[-1].preposition
        and not has_tag([before[-1].preposition], "location", "except")
    ):
        # In "with the bridge closed", the subject follows a preposition.
        candidates += [x for x in before[-1:] if not direct or x.stop == start]
    if effect and effect.is_closure and has_tag(tokens[stop : stop + 1], "id"):
        candidates = []  # In "the council closes Harbour", the subject is only the agent.
    if effect and after:
        link = tokens[stop : after[0].start]
        link = [x for x in link if "time" not in x.tags]
        allowed = (
            _OBJECT_LINK_TAGS - {"topic"}
            if effect.is_closure
            or not (
                has_tag(tokens[max(start - 4, 0) : stop + 2], "noun")
                or (has_tag(tokens[:start], "causative") and has_tag(after[0].tokens, "target"))
            )
            else _OBJECT_LINK_TAGS
        )
        if all(allowed & x.tags.keys() for x in link) and not has_tag(link, "than"):
            is_adjunct = has_tag(after[0].tokens[:1], "we", "pronoun") or (
                has_tag(tokens[stop : after[0].stop], "time") and candidates
            )
            candidates += [] if is_adjunct else after[:1]
        elif not candidates and language != "en":
            candidates = [x for x in after if x.preposition is None][:1]
    # In "the number of calls" and "a rise in prices", the complement is what is measured.
    for phrase in before:
        if phrase.preposition and (not candidates or phrase.stop > candidates[0].stop):
            tags = phrase.preposition.tags
            is_topic = "topic" in tags and has_tag(
                tokens[max(phrase.start - 3, 0) : phrase.start], "noun"
            )
            is_metric = has_tag(phrase.tokens, "other_metric", "covariate") and not direct
            if "of" in tags or is_topic or is_metric or "object" in tags:
                candidates.append(phrase)
    subjects = [classify_phrase(phrase, language, needs_id) for phrase in candidates]
    # In "Acme says that its sales will rise", the name owns the quantity.
    if (
        len(direct) > 1
        and has_tag(direct[0].tokens, "name")
        and has_tag(tokens[:start], "owned")
        and not has_tag(tokens, "id")
    ):
        return Subject("other", direct[0].tokens[0].word)
    is_bound = has_tag(tokens, "bound", "comparison") and not has_tag(tokens, "direction")
    if is_bound and subjects and subjects[0].kind == "other":
        return subjects[0]
    return _combine_subjects(subjects, candidates, start, has_tag(tokens[:start], "causative"))


def _combine_subjects(
    subjects: list[Subject], phrases: list[NounPhrase], start: int, has_cause: bool
) -> Subject | None:
    """Prefers a measured object, as in "the fair brings 20% more sales", then a non-target."""
    for subject, phrase in zip(subjects, phrases, strict=True):
        if has_tag(phrase.tokens, "other_party") or phrase.has_unknown_owner:
            return subject
    if len(subjects) > 1 and phrases[-1].stop > start and subjects[-1].kind == "target":
        is_unit = not has_tag(phrases[-1].tokens, "target", "generic")
        is_metric = (
            has_tag(phrases[0].tokens, "other_metric", "covariate", "name")
            and subjects[0].kind != "event"
        )
        is_metric &= has_tag(phrases[0].tokens, "other_metric", "covariate") or not has_tag(
            phrases[-1].tokens, "id"
        )
        is_metric &= not (has_cause and has_tag(phrases[-1].tokens, "target"))
        if not is_metric and (not is_unit or has_cause):
            return subjects[-1]
    order = ("covariate", "other", "target", "site", "event", "pronoun")
    return min(subjects, key=lambda subject: order.index(subject.kind), default=None)


def find_series(
    tokens: Sequence[Token], effect: Effect | None
) -> tuple[SeriesFilter, SeriesFilter]:
    """Returns the ids that a clause includes, and those that it excepts."""
    groups: dict[str, dict[str, tuple[Any, ...]]] = {
        "before": {},
        "after": {},
        "cause": {},
        "except": {},
    }
    scope = None
    for index, token in enumerate(tokens):
        tags = token.tags.keys()
        if tags & {"except", "cause", "than"}:
            scope = "except" if "except" in tags else "cause"
        elif "id" in tags:
            column, value = token.tags["id"]
            group = groups[scope or ("after" if effect and index >= effect.stop else "before")]
            group[column] = tuple(dict.fromkeys((*group.get(column, ()), value)))
        elif tags & {"verb", "copula", "closure", "future", "target", "number"} or (
            "comma" in tags and scope == "cause"
        ):
            scope = None
    if any(groups["after"].get(name, ids) != ids for name, ids in groups["before"].items()):
        if not has_tag(tokens, "too"):
            raise UnusableClaimError("it is unclear which of the series that it names are affected")
        groups["after"] = {
            name: ids + groups["before"].get(name, ()) for name, ids in groups["after"].items()
        }
    included = {**groups["before"], **groups["after"]}
    return included or ({} if has_tag(tokens, "all") else groups["cause"]), groups["except"]


def find_unknown_id(tokens: Sequence[Token], language: str) -> str | None:
    """Returns a name that is in the position of an id, such as "at Airport" or "store 99"."""
    for index, token in enumerate(tokens):
        before = [x for x in tokens[max(index - 2, 0) : index] if "determiner" not in x.tags][-1:]
        after = tokens[index + 1 : index + 2]
        if (
            "number" in token.tags
            and index
            and "site" in tokens[index - 1].tags
            and not has_tag(after, "percent", "measure", "target", "direction", "times", "unit")
        ):
            return f"{tokens[index - 1].word} {token.word}"
        if "name" not in token.tags:
            continue
        is_located = has_tag(before, "location", "except", "site") or (
            index and language == "en" and has_tag(before, "preposition")
        )
        if has_tag(before, "except") or (
            (is_located or has_tag(after, "site", "possessive")) and not has_tag(tokens, "id")
        ):
            return token.word
    return None
