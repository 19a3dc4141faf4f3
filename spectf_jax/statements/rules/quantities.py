"""Finds numeric phrases: percentages, fractions, factors and probabilities."""

from collections.abc import Sequence

from spectf_jax.data.temporal.lexicon import Tags, Token
from spectf_jax.statements.rules.tagging import has_tag


def tag_probabilities(tokens: list[Token]) -> list[Token]:
    """Replaces each phrase such as "a 60% chance" or "one in four" with a `probability` token."""
    tokens = [x._replace(tags={"probability": 0.5}) if "even_odds" in x.tags else x for x in tokens]
    if not has_tag(tokens, "chance", "likely"):
        return tokens
    for quantity in find_quantities(tokens):
        value, kind, start, stop = quantity
        following = [x for x in tokens[stop : stop + 2] if "time" not in x.tags]
        if kind == "plain" and len(following) == 2 and "number" in following[1].tags:
            other = following[1].tags["number"]
            if "dash" in following[0].tags and value == other == 50:
                value, kind, stop = 0.5, "fraction", stop + 2
            elif "preposition" in following[0].tags and value < other:
                value, kind, stop = value / other, "fraction", stop + 2
        after = [x for x in tokens[stop : stop + 2] if "of" not in x.tags][:1]
        chance_indices = [i for i, x in enumerate(tokens[:start]) if "chance" in x.tags]
        between = tokens[chance_indices[-1] : start] if chance_indices else None
        is_introduced = (
            between is not None
            and not has_tag(between, "direction", "comma", "hedge", "target")
            and not has_tag(after, "direction")
        )
        is_probability = kind in ("percent", "fraction") or (kind == "plain" and value < 1)
        if is_probability and (has_tag(after, "chance", "likely") or is_introduced):
            tags = {"probability": value / 100 if kind == "percent" else value}
            token = Token("", tokens[start].start, tokens[stop - 1].end, tags)
            return [*tokens[:start], token, *tokens[stop:]]
    return tokens


def find_quantities(tokens: Sequence[Token]) -> list[tuple[float, str, int, int]]:
    """Returns the value, the kind and the token range of each numeric phrase."""
    quantities, stop = [], 0
    for start, token in enumerate(tokens):
        tags, following = token.tags, get_tags(tokens, start + 1)
        if start < stop:
            continue
        stop = start + 1
        if "factor" in tags:
            quantities.append((tags["factor"], "factor", start, stop))
        elif "fraction" in tags:
            quantities.append((tags["fraction"], "fraction", start, stop))
        elif "denominator" in tags and "indefinite" in get_tags(tokens, start - 1):
            quantities.append((1 / tags["denominator"], "fraction", start, stop))
        elif "number" in tags:
            value, kind = tags["number"], "plain"
            if "denominator" in following:
                value, kind = value / following["denominator"], "fraction"
            elif "percent" in following:
                kind = "points" if "points" in get_tags(tokens, stop + 1) else "percent"
            elif "times" in following:
                kind = "factor"
            elif "points" in following:
                kind = "points"
            stop += kind != "plain"
            is_scaled = "by" in get_tags(tokens, start - 1) and has_tag(tokens[:start], "scaling")
            if (is_scaled or "times" in get_tags(tokens, start - 1)) and kind == "plain":
                kind = "factor"
            quantities.append((value, kind, start, stop))
    return quantities


def get_tags(tokens: Sequence[Token], index: int) -> Tags:
    """Returns the tags at `index`, or none if it is out of range."""
    return tokens[index].tags if 0 <= index < len(tokens) else {}
