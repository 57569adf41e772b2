"""The English by which a reply marks its action, talks of another, or takes one back."""

import re


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_ORNAMENT = r"[^\w\0]{0,12}_{0,2}(?:\d{1,2}[.)] [*_]{0,2})?"
_WHOSE = (
    r"(?:(?:so|thus|therefore),? )?(?:(?:my|the|next|final|first|chosen|selected|best|current|"
    r"immediate|recommended|revised|updated|correct|corrected) ){0,3}"
)
_COLON = r"[*_`\]]{0,3} ?[:=\uff1a\u2192](?:\*\*|__)?"
# At the start of a line or a sentence, so that "my last action: ..." is no command.
MARK = _pattern(
    rf"(?:^|[.!?] | is: ){_ORNAMENT}{_WHOSE}action(?: \d{{1,3}}| \(tick \d{{1,4}}\))?"
    rf"(?:{_COLON}|[*_]{{0,2}}$| (?:-|->) )"
)
# These may also label something else, such as a diagnosis.
LABEL = _pattern(
    rf"(?:^|[.!?] ){_ORNAMENT}{_WHOSE}(?:"
    rf"(?:answer|decision|choice|command|move|(?<!final )step|this turn|this tick|now){_COLON}"
    r"|(?<!final )(?:answer|choice|move|action) is(?: to\b|:)?)"
)
ARGUMENT_LINE = _pattern(
    rf"{_ORNAMENT}(?:action[ _]input|input|argument|target|service|component|branch|strategy)"
    rf"{_COLON}(.+)"
)
JSON_INPUT = _pattern(rf"(?<=\w)[*`]{{0,2}}\n[ *]{{0,9}}action input{_COLON} ?(\{{.*\}})")
LIST_ITEM = _pattern(r"(?:[-*+\u2022]|\d{1,2}[.)])\s+")

_DO = r"(?:use|call|run|do|try|choose|play|perform|go with|start with)"
IMPERATIVE = _pattern(rf"{_DO} ")
# Any other opening may put the choice off, as "As soon as it lands, I will ..." does.
CHOICE = _pattern(
    r"(?:^|,? so |: )\W{0,3}(?:(?:so|therefore|thus|now|first|instead|ok|okay),? )?"
    r"(?:(?:i|we)(?: will|['\u2019]ll| (?:am|are) going to|['\u2019]m going to| choose| pick)"
    r"|let['\u2019]s|let me|let us)(?: now)? "
    rf"(?:(?:check|probe|inspect|look|start|begin|{_DO})\b[^:()]{{0,80}}: |(?:to )?(?:{_DO} )?)"
)

# Where a remark may start, after an action on the same line.
REMARK = _pattern(
    r"[.!;,] | \(| ?#| ?//| -+ | ?[\u2013\u2014]"
    r"| (?=(?:because|since|to|so|for|from|until|before|the) |now\b)"
)
SENTENCE_ENDS = _pattern(r"[.!?]\s+|\n")
CLAUSE_ENDS = _pattern(r"[,;] | so ")

DOUBT = _pattern(
    r"\b(?:not|never|cannot|avoid|skip\w*|reject\w*|wrong|mistake|premature|too early|too soon|"
    r"would|could|might|may|maybe|perhaps|later|yet|already|done|tempting|however|risky|your?)\b|n['\u2019]t\b"
)
POSTPONES = _pattern(
    r"\b(?:if|unless|when|once|after\w*|then|next|later|otherwise|eventually|finally|last|"
    r"as soon as|in case|at tick|at the end)\b"
)
ANNOUNCES = _pattern(r"\W*(?:my |the )?(?:next|final)\b")
# Of the words that lead up to a colon.
REFUSES = _pattern(
    r"(?:(?<!\bor )\bnot|n['\u2019]t|\bnever)"
    rf"(?: (?:yet|now|this|that|it|the following|to|{_DO}|take|want|send|write|give|pick))*\W*$"
    r"|^\W*(?:avoid|rejected|wrong|bad|instead of|rather than|too early)\b"
)
OF_ANOTHER_TURN = _pattern(
    r"\W*(?:my |on the |in the )?(?:(?:last|previous\w*|earlier|if|once|when|later|as soon as|"
    r"eventually|afterwards|next (?:turn|tick))\b|(?:before|after)(?: \w+){0,3}\W*$)"
)
OPENS_A_LIST = _pattern(r"\W*(?:for )?(?:example|e\.g|then|next steps|alternativ|option|other)")
# Of what follows an action.
DISOWNS = _pattern(
    r"\W*(?:(?:or|and|then|but|never|maybe|later|if|unless|when|once|after|rejected|already|"
    r"too (?:early|soon)|only (?:if|when|once|after)|not (?:yet|now|this|allowed)|"
    r"(?:for |on |at )?(?:the )?(?:next|last|previous) (?:turn|tick)|at tick|for later)\b"
    r"|(?:no|not|done)\s*(?:[,.!):]|$))"
)
TAKES_BACK = _pattern(
    r"(?:^|[.!?]\s|\n)[ *_(]{0,3}(?:(?:oh|but|hmm|ah),? )?(?:actually|hmm|hold on|or\b|"
    r"(?:no|nope|wait|oops|sorry|apologies|edit) ?[,.:!\u2014-]|wait (?:i|the|that|no)\b|"
    r"on (?:second thought|reflection)|correction|that['\u2019]s (?:not right|wrong)|"
    r"but\b.{0,200}\bso i (?:will|should|need)|"
    r"(?:scratch|ignore|disregard|cancel|forget) (?:that|this|the above)|never ?mind|not yet|"
    r"instead\b(?! of)|however\b.{0,200}\b(?:first|instead)\b|but (?:first|not|before)\b|"
    r"i (?:meant|take that back|made a mistake|changed? my mind)|let me reconsider|"
    r"(?:that |this |which |it )?(?:is|was|would be) "
    r"(?:premature|wrong|a mistake|too (?:early|soon))(?! to ))"
)
INSTEAD = _pattern(r"\binstead\b(?! of)")
EXPLAINS = _pattern(r"\W*(?:this|reason\w*|rationale|explanation|because|since)\b")
INTERJECTION = re.compile(r"\W*Wait(?: ?[,.!\u2013\u2014-]|$)")
