"""The English by which a reply marks its action, talks of another, or takes one back."""

import re


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_ORNAMENT = r"[ \t>#*_`\[(+\u2022\u2192-]{0,12}(?:\d{1,2}[.)] [*_]{0,2})?"
_WHOSE = r"(?:(?:so|thus|therefore),? )?(?:(?:my|the|next|final|first|chosen|selected|best) ){0,3}"
_COLON = r"[*_`\]]{0,3} ?[:=\uff1a](?:\*\*|__)?"
# At the start of a line or a sentence, so that "my last action: ..." is no command.
MARK = _pattern(
    rf"(?:^|[.!?] ){_ORNAMENT}{_WHOSE}action(?: \d{{1,3}})?(?:{_COLON}|[*_]{{0,2}}$| (?:-|->) )"
)
# These may also label something else, such as a diagnosis.
LABEL = _pattern(
    rf"(?:^|[.!?] ){_ORNAMENT}{_WHOSE}(?:answer|decision|choice|command|move|step|action)"
    rf"(?:{_COLON}| (?:is|will be)(?: to\b|:)?)"
)
ARGUMENT_LINE = _pattern(
    rf"{_ORNAMENT}(?:action[ _]input|input|argument|target|service|component|branch|strategy)"
    rf"{_COLON}(.+)"
)
LIST_ITEM = _pattern(r"(?:[-*+\u2022]|\d{1,2}[.)])\s+")

_INTENDS = (
    r"\b(?:(?:i|we)(?: will|['\u2019]ll| (?:am|are) going to|['\u2019]m going to| choose| pick)"
    r"|let['\u2019]s|let me|let us)(?: now)?"
)
_DO = r"(?:use|call|run|do|try|choose|play|perform|go with|start with)"
CHOICE = _pattern(rf"{_INTENDS}(?:[^:()]{{0,80}}: | (?:to )?(?:{_DO} )?)")
IMPERATIVE = _pattern(rf"{_DO} ")

# Where a remark may start, after an action on the same line.
REMARK = _pattern(r"[.!;,] | \(| ?#| ?//| -+>? | ?[\u2013\u2014]| (?=(?:because|since|to|so) )")
SENTENCE_ENDS = _pattern(r"[.!?]\s+|\n")
CLAUSE_ENDS = _pattern(r"[,;] | so ")

DOUBT = _pattern(
    r"\b(?:not|never|cannot|avoid|reject\w*|wrong|mistake|premature|too early|too soon|would|could|"
    r"might|may|maybe|perhaps|later|yet|already|done|tempting|however)\b|n['\u2019]t\b"
)
POSTPONES = _pattern(
    r"\b(?:if|unless|when|once|after\w*|then|next|later|otherwise|eventually|finally|last)\b"
)
# Of the words that lead up to a colon.
REFUSES = _pattern(
    rf"(?:\bnot|n['\u2019]t|\bnever)(?: yet)?(?: (?:{_DO}|take|want|send|write|give|pick)\b.*)?\W*$"
    r"|^\W*(?:avoid|rejected|wrong|bad|instead of|rather than|too early)\b"
)
OF_ANOTHER_TURN = _pattern(
    r"\W*(?:my |for )?(?:last|previous\w*|earlier|before|example|if|once|when|after\w*|then|later|"
    r"eventually|next steps|alternativ\w*|options?|other\w*|e\.g)\b"
)
# Of what follows an action.
DISOWNS = _pattern(
    r"\W*(?:or|and|then|but|not(?! sure)|no|never|maybe|later|only|if|unless|once|after)\b"
)
TAKES_BACK = _pattern(
    r"(?:^|[.!?,;]\s|\n)\W{0,9}(?:actually|(?:no|nope|wait|oops|sorry) ?[,.!\u2014-]|hold on|hmm|"
    r"on (?:second thought|reflection)|scratch that|correction|never ?mind|not yet|or\b|"
    r"but (?:first|not|no|wait|before)\b|i take that back|i changed? my mind|let me reconsider"
    r"|(?:but )?(?:that |this |which |it )?(?:is|was|would be) "
    r"(?:premature|wrong|a mistake|too (?:early|soon))(?! to ))|\binstead\b(?! of)"
)
EXPLAINS = _pattern(r"\W*(?:this|reason\w*|rationale|explanation|because|since)\b")
INTERJECTION = re.compile(r"\W*Wait(?: ?[,.!\u2013\u2014-]|$)")
