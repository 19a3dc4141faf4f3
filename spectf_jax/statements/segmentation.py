"""Splits a statement, which may be a pasted email, into sentences."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_HEADER = re.compile(
    r"(?i)(from|to|cc|bcc|sent|date|von|an|gesendet|datum|de|à|para|envoyé|enviado|fecha) ?:"
)
_SUBJECT = re.compile(r"(?i)(subject|betreff|objet|asunto) ?:")
_REPLY_MARKER = re.compile(
    r"(?i)-{2,20} ?(original|ursprüngliche|message d'origine|mensaje original)"
    r"|(on|am|le|el) .{0,200}(wrote|schrieb.{0,80}|a écrit|escribió) ?:$"
)
_SIGN_OFF = re.compile(
    r"(?i)(--|((best|kind|warm) )?(regards|wishes)|best|cheers|(many )?thanks|sincerely"
    r"|((mit )?\w+ )?gr(ü|ue)(ß|ss)en?|gruß|(bien )?cordialement|(un )?saludos?|atentamente)[,.!]?$"
)
_POSTSCRIPT = re.compile(r"(?i)p\.? ?s\b[.:]*")
_BULLET = re.compile(r"(?:[-*\u2022\u2013\u00b7]|\d\d?\)|\d\d?\.(?= [^\W\d]))\s+")
_SENTENCE_END = re.compile(r"[.!?][\"\u201d)]?(?:\s+(?=[^\s])|(?<=[a-zA-Z]\.)(?=[A-Z][a-z]))")
_ABBREVIATION = re.compile(
    r"(?i)(?:\b(?:approx|ca|vs|e\.g|i\.e|z\. ?b|bzw|ggf|inkl|incl|einschl|max|min|nr|st|dr"
    r"|mr|mrs|ms|env|aprox|mio|voraussichtl|mo|di|mi|fr|sa))$"
)
_GERMAN_ORDINAL = re.compile(r"\b\d\d?$")
_MONTH_START = re.compile(r"(?:J[aä]n|Feb|M[aä]e?r|Mrz|Apr|Mai|Ju[nl]|Aug|Sep|Okt|Nov|Dez|Quartal)")
_MIN_WRAPPED_LINE_LENGTH = 50


class Sentence(NamedTuple):
    """A sentence, its line number among the paragraphs and list items, and how it is set."""

    text: str
    line_index: int
    is_list_item: bool = False
    is_quoted: bool = False


def split_sentences(text: str) -> list[Sentence]:
    """Returns the sentences of `text`. Those of quoted replies and signatures are flagged."""
    return [
        Sentence(sentence, index, is_list_item, is_quoted)
        for index, (line, is_list_item, is_quoted) in enumerate(_split_lines(text))
        for sentence in _split_line(line)
    ]


def _split_lines(text: str) -> list[tuple[str, bool, bool]]:
    lines: list[tuple[str, bool, bool]] = []
    is_reply = is_signature = is_wrapped = has_body = False
    raw_lines = [" ".join(line.split()) for line in text.splitlines()]
    is_email = any(_SUBJECT.match(line) for line in raw_lines)
    for line in raw_lines:
        is_header = bool(_HEADER.match(line)) and (is_email or "@" in line)
        is_marker = bool(_REPLY_MARKER.match(line))
        # Text below a marker is quoted, unless the quotation has its own `>` prefixes.
        is_reply = (is_reply or (has_body and (is_marker or is_header))) and line[:1] != ">"
        if postscript := _POSTSCRIPT.match(line):
            line, is_signature = line[postscript.end() :], False
        is_signature |= has_body and bool(_SIGN_OFF.match(line))
        if is_header or is_marker or not any(character.isalnum() for character in line):
            is_wrapped = False
            continue
        is_quoted = is_reply or is_signature or line[0] == ">"
        bullet = _BULLET.match(line)
        if bullet and line[0].isdigit() and _MONTH_START.match(line, bullet.end()):
            bullet = None
        if (
            is_wrapped
            and not bullet
            and is_quoted == lines[-1][2]
            and (line[0].islower() or lines[-1][0].rpartition(" ")[2].islower())
        ):
            lines[-1] = (f"{lines[-1][0]} {line}", *lines[-1][1:])
        elif subject := _SUBJECT.match(line):
            lines.append((line[subject.end() :], False, is_quoted))
        else:
            lines.append((line[bullet.end() :] if bullet else line, bool(bullet), is_quoted))
            has_body |= not is_quoted
        is_wrapped = (
            len(line) >= _MIN_WRAPPED_LINE_LENGTH
            and line[-1] not in ".!?:)"
            and not _SUBJECT.match(line)
        )
    return lines


def _split_line(line: str) -> Iterator[str]:
    start = 0
    for match in _SENTENCE_END.finditer(line):
        before, following = line[max(match.start() - 20, 0) : match.start()], line[match.end()]
        if line[match.start()] == ".":
            is_ordinal = _GERMAN_ORDINAL.search(before) and (
                _MONTH_START.match(line, match.end()) or not following.isupper()
            )
            is_short_date = following.isdigit() and re.search(
                r"\b[A-Z][a-z]{2,3}$|\d\.\d\d?$", before
            )
            if (
                (following.islower() and not before[-5:].isalpha())
                or is_ordinal
                or is_short_date
                or _ABBREVIATION.search(before)
            ):
                continue
        yield line[start : match.end()].strip()
        start = match.end()
    if line[start:].strip():
        yield line[start:].strip()
