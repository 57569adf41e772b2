"""Finds where a reply states its action, whatever the task.

An unclear reply costs a tick, while an action that the reply rejected can lose the episode, so
every doubt makes it unclear.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from bdr_jax.text import phrases
from bdr_jax.text.replies import (
    FENCE,
    MAX_STATEMENT,
    NO_ACTION,
    Statement,
    Unclear,
    quoted,
    split_objects,
    without_reasoning,
)

Action = TypeVar("Action", bound=Hashable)

_MOST_LINES = 500  # A model that loops can write a hundred times as many.
_MOST_REMARKS = 8  # Places at which one line is tried in two parts.
_OBJECT = "\0"  # Stands for a JSON object that is an action, and is followed by its number.
_TAGGED = re.compile(
    r"<(action|answer|final_answer)>([^<]{0,2000})</\1>|\\boxed\{(?:\\\w+\{)?([^{}<]{0,500})\}\}?",
    re.IGNORECASE,
)
_PYTHON_DICT = re.compile(r"""\{\s{0,99}'(?:[^{}"]|\{[^{}"]{0,500}\}){0,2000}\}""")
_ONLY_MARKUP = re.compile(r"(?:</?\w{1,20}>|[^\w\0])*")
_QUOTES = ('""', "''", "\u201c\u201d", "\u2018\u2019", "[]", "<>")


class _Rank(IntEnum):
    PROSE = 0  # "I choose ..."
    BARE = 1  # An action and nothing else.
    LABELLED = 2  # "Answer: ..."
    MARKED = 3  # "Action: ...", a tag or JSON.


class _Stated(NamedTuple):
    action: Hashable
    rank: _Rank
    line: int
    remark: str  # What is read with it.
    rest: Sequence[str] = ()  # The other sentences after it on its line.


@dataclass(frozen=True)
class Grammar(Generic[Action]):
    """`read` turns a line or a JSON object into an action. It gives None for what is no attempt at
    one, and raises `Unclear` for a failed attempt. `named` finds an action's name in prose, where
    it cannot be plain English.
    """

    read: Callable[[Statement], Action | None]
    named: re.Pattern[str]

    def action_in(self, reply: str) -> Action:
        """Raises `Unclear` with a reason."""
        return _Reply(self, reply).action()  # type: ignore[return-value]


class _Reply:
    def __init__(self, grammar: Grammar, reply: str) -> None:
        self._read, self._named = grammar.read, grammar.named
        self._objects: list[Hashable] = []
        self._failure: Unclear | None = None  # Of a last line that starts like an action.
        self._wrong_mark: tuple[int, Unclear] | None = None  # Only a later mark makes up for it.
        text = phrases.JSON_INPUT.sub(r"(\1)", without_reasoning(reply).replace(_OBJECT, " "))
        text = _PYTHON_DICT.sub(lambda found: found[0].replace("'", '"'), text)
        pieces, objects = split_objects(text)
        text = "".join(p + self._in_place_of(o) for p, o in zip(pieces, objects, strict=False))
        text = _TAGGED.sub(_untagged, FENCE.sub("\n", text + pieces[-1]))
        lines = (line.strip() for line in text.split("\n"))
        self._lines = [line for line in lines if not _ONLY_MARKUP.fullmatch(line)][-_MOST_LINES:]

    def action(self) -> Hashable:
        stated = [each for each in self._statements() if not self._is_set_aside(each)]
        marked = [each.line for each in stated if each.rank == _Rank.MARKED]
        if self._wrong_mark and self._wrong_mark[0] >= max(marked, default=0):
            raise self._wrong_mark[1]
        if not stated:
            raise self._failure or Unclear(NO_ACTION)
        rank = max(each.rank for each in stated)
        *_, last = (each for each in stated if each.rank == rank)
        if len(actions := {each.action for each in stated if self._competes(each, last)}) > 1:
            raise Unclear(f"the reply gives {len(actions)} different actions; give one")
        after = "\n".join([*last.rest, *self._lines[last.line + 1 :]]).strip()
        if _takes_back(f"{last.remark.lstrip(',; ')}\n{after}"):
            raise Unclear("the reply goes back on its action; end it with the one to take")
        if rank <= _Rank.BARE and after and not self._only_explains(after, self._lines[last.line]):
            raise Unclear(NO_ACTION)
        return last.action

    def _in_place_of(self, fields: Statement) -> str:
        if (action := self._read(fields)) is None:
            return ""
        self._objects.append(action)
        return f"<action>{_OBJECT}{len(self._objects) - 1}</action>"

    def _statements(self) -> Iterator[_Stated]:
        waiting = None  # The rank of a mark that has nothing after it on its line.
        for number, line in enumerate(self._lines):
            rank, waiting = waiting, None
            if marks := list(phrases.MARK.finditer(line)):
                rank, starts = _Rank.MARKED, marks
            elif starts := list(phrases.LABEL.finditer(line))[-1:]:
                rank = _Rank.LABELLED
            if rank is None:
                yield from self._unmarked(number)
                continue
            for text in [line[start.end() :] for start in starts[:_MOST_REMARKS]] or [line]:
                if _ONLY_MARKUP.fullmatch(text):
                    waiting = rank
                else:
                    yield from self._marked(text, rank, number)

    def _marked(self, text: str, rank: _Rank, number: int) -> Iterator[_Stated]:
        try:
            found = self._leading(text)
        except Unclear as error:
            found = self._with_argument_line(text, number)
            if found is None and rank == _Rank.MARKED:
                raise
            self._failure = error
        if found is None and rank == _Rank.MARKED:
            found = self._choice(text)
            if found is None:
                self._wrong_mark = number, Unclear(f"{quoted(_undecorated(text))} is not an action")
        if found is not None:
            yield _Stated(found[0], rank, number, found[1])

    def _with_argument_line(self, text: str, number: int) -> tuple[Hashable, str] | None:
        following = phrases.ARGUMENT_LINE.fullmatch("".join(self._lines[number + 1 : number + 2]))
        return following and self._leading(f"{_undecorated(text)}({following[1].strip()})")

    def _unmarked(self, number: int) -> Iterator[_Stated]:
        line, is_last = self._lines[number], number == len(self._lines) - 1
        sentences = phrases.SENTENCE_ENDS.split(line[-4 * MAX_STATEMENT :])
        is_item = phrases.LIST_ITEM.match
        if is_item(line) and any(map(is_item, self._around(number))):
            return  # One of several options or steps.
        for text in [line, sentences[-1]] if is_last else [line]:
            if phrases.INTERJECTION.match(text) and not is_last:
                continue
            try:
                found = self._leading(text)
            except Unclear as error:  # A sentence of reasoning can start like an action.
                self._failure = self._failure or (error if is_last else None)
                continue
            if found and (not found[1] or (is_last and self._is_bare(text, found[1]))):
                yield _Stated(found[0], _Rank.BARE, number, found[1])
                return
        for index, sentence in enumerate(sentences):
            if found := self._choice(sentence):
                yield _Stated(found[0], _Rank.PROSE, number, found[1], sentences[index + 1 :])

    def _around(self, number: int) -> list[str]:
        return self._lines[max(number - 3, 0) : number] + self._lines[number + 1 : number + 4]

    def _is_bare(self, text: str, remark: str) -> bool:
        named = self._named.search(text.removesuffix(remark))
        return bool(named) and _is_for_now(remark) and not self._named.search(remark)

    def _choice(self, sentence: str) -> tuple[Hashable, str] | None:
        """From a sentence such as "So I will run probe_state(db)"."""
        start = phrases.CHOICE.search(sentence)
        if start is None or phrases.POSTPONES.search(sentence, 0, start.end()):
            return None
        with suppress(Unclear):
            found = self._leading(sentence[start.end() :])
            if found and not phrases.DOUBT.search(start[0]) and _is_for_now(found[1]):
                return found
        return None

    def _leading(self, text: str) -> tuple[Hashable, str] | None:
        """The action that a text starts with, and the remark after it."""
        text = text.strip()
        if text.startswith(_OBJECT):
            return self._objects[int(text[1:])], ""
        for opening in (phrases.LIST_ITEM, phrases.IMPERATIVE):
            text = text[found.end() :] if (found := opening.match(text)) else text
        remarks = phrases.REMARK.finditer(text, 0, MAX_STATEMENT)
        ends = [r.start() for r in remarks if _is_balanced(text[: r.start()])][:_MOST_REMARKS]
        failure = None
        for end in reversed([*ends, len(text)]):  # A name may hold what starts a remark.
            head, remark = _undecorated(text[:end]), text[end:]
            if len(head) > MAX_STATEMENT:
                continue
            for spelling in dict.fromkeys([head, re.sub("[*`]", "", head)]):
                try:
                    action = self._read(spelling)
                except Unclear as error:
                    failure = error
                    continue
                if action is not None:
                    self._check_remark(remark)
                    return action, remark
        if failure:
            raise failure
        return None

    def _check_remark(self, remark: str) -> None:
        sentence, *others = phrases.SENTENCE_ENDS.split(remark)
        is_joined = phrases.DISOWNS.match(sentence) or any(
            name[0].endswith("(") for name in self._named.finditer(sentence)
        )
        for part in (sentence.lstrip(",;-/ "), *others[:1]):
            with suppress(Unclear):
                is_joined = is_joined or self._read(_undecorated(part)) is not None
        if is_joined:
            raise Unclear(f"{quoted(remark.strip())} follows the action; give one, and no more")

    def _is_set_aside(self, stated: _Stated) -> bool:
        """Whether it is quoted and talked of, or the line before says that it is not for now."""
        if self._lines[stated.line].startswith(">") and stated.line < len(self._lines) - 1:
            return True
        number = stated.line - 1
        if number >= 0 and (mark := phrases.MARK.match(self._lines[number])):
            number -= bool(_ONLY_MARKUP.fullmatch(self._lines[number][mark.end() :]))
        lead = self._lines[number].rstrip("*_ ") if number >= 0 else ""
        if not (lead.endswith(":") or lead.startswith("#")) or stated.rank == _Rank.PROSE:
            return False
        sentence = phrases.SENTENCE_ENDS.split(lead[-MAX_STATEMENT:])[-1]
        clause = phrases.CLAUSE_ENDS.split(sentence)[-1]
        if phrases.REFUSES.search(clause):
            return True
        if stated.rank == _Rank.BARE and phrases.DOUBT.search(clause):
            return True
        if stated.rank == _Rank.MARKED and stated.line == len(self._lines) - 1:
            # The form that the rules ask for, even after "If it is the cache, we probe it:".
            return bool(phrases.OF_ANOTHER_TURN.match(clause))
        return bool(phrases.OF_ANOTHER_TURN.match(sentence) or phrases.OPENS_A_LIST.match(sentence))

    def _competes(self, other: _Stated, chosen: _Stated) -> bool:
        """After a marked action, "I will wait" and "Next step: ..." tell what comes next."""
        if other.rank == chosen.rank:
            return True
        if other.line < chosen.line:  # "Next action: ..." may be the one after it.
            return bool(phrases.ANNOUNCES.match(self._lines[chosen.line]))
        line = self._lines[other.line][-4 * MAX_STATEMENT :]
        if other.rank == _Rank.PROSE:
            is_named = self._named.search(line.replace(other.remark, ""))
            return chosen.rank == _Rank.BARE or bool(is_named)
        return not (other.rank == _Rank.LABELLED and phrases.POSTPONES.search(line))

    def _only_explains(self, text: str, line: str) -> bool:
        """It opens as an explanation does, or speaks of the call's argument."""
        argument = re.search(r"\((\w{2,64})\)", line)
        explains = phrases.EXPLAINS.match(text) or (argument and argument[1] in text)
        return bool(explains) and not (phrases.DOUBT.search(text) or self._named.search(text))


def _is_for_now(remark: str) -> bool:
    """The "if" of "to see if ..." puts nothing off."""
    remark = re.sub(r"\b(?:see|check) if\b", "", remark)
    return not (phrases.DOUBT.search(remark) or phrases.POSTPONES.search(remark))


def _takes_back(text: str) -> bool:
    sentences = phrases.SENTENCE_ENDS.split(text)
    return bool(phrases.TAKES_BACK.search(text)) or any(
        phrases.INSTEAD.search(each) and not phrases.POSTPONES.search(each) for each in sentences
    )


def _untagged(tagged: re.Match[str]) -> str:
    """As a marked line, which any words before it on its own line lead up to."""
    before = tagged.string[max(tagged.start() - 9, 0) : tagged.start()].rstrip(" \t*`$[")
    colon = ":" if before[-1:].isalnum() else ""
    inner = (tagged[2] or tagged[3] or "").strip()
    label = "Action:" if (tagged[1] or "").lower() == "action" else "Answer:"
    return f"{colon}\n{label}\n{inner}\n"


def _is_balanced(text: str) -> bool:
    return text.count("(") <= text.count(")")


def _undecorated(text: str) -> str:
    """Without the marks of Markdown, a full stop, and quotes around the whole."""
    text = text.lstrip(" \t*`$>").rstrip(" \t*`$.!;")
    if (text.endswith("]") and "[" not in text) or (text.endswith('"') and text.count('"') == 1):
        text = text[:-1]  # Its other half is before the mark.
    if len(text) > 1 and text[0] + text[-1] in _QUOTES:
        return text[1:-1].strip(" \t*`").rstrip(".")
    return text[2:-2] if text.startswith("__") and text.endswith("__") else text
