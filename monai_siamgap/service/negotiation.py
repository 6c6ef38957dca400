"""Which transfer syntax is taken for each presentation context of a call."""

from collections.abc import Iterable, Sequence

from pydicom.uid import UID
from pynetdicom.presentation import PresentationContext

from monai_siamgap.radiographs.decoding import LOSSLESS_SYNTAXES, READABLE_SYNTAXES

_ACCEPTED, _UNSUPPORTED_CLASS, _UNSUPPORTED_SYNTAXES = 0, 3, 4


def prefer_lossless(offers: Sequence[PresentationContext]) -> None:
    """Put the best syntax first, where pynetdicom takes it. Among equals the caller's order holds."""
    for offer in offers:
        offer.transfer_syntax.sort(key=lambda it: (it not in LOSSLESS_SYNTAXES, it not in READABLE_SYNTAXES))


def turn_down_unsupported(answers: Sequence[PresentationContext], offers: Sequence[PresentationContext]) -> str:
    """Correct pynetdicom's answers, which accept any syntax and some queries. Gives what is turned down, in words."""
    for answer in answers:
        if answer.abstract_syntax and answer.abstract_syntax.keyword.endswith(("Find", "Move", "Get")):
            answer.result = _UNSUPPORTED_CLASS
        elif answer.result == _ACCEPTED and answer.transfer_syntax[0] not in READABLE_SYNTAXES:
            answer.result = _UNSUPPORTED_SYNTAXES
    results = {it.context_id: it.result for it in answers}
    parts = []
    if unreadable := [it for it in offers if results.get(it.context_id) == _UNSUPPORTED_SYNTAXES]:
        syntaxes = _names(syntax for it in unreadable for syntax in it.transfer_syntax)
        parts.append(f"{_names(it.abstract_syntax for it in unreadable)} in {syntaxes}, which cannot be read")
    if services := _names(it.abstract_syntax for it in answers if it.result == _UNSUPPORTED_CLASS):
        parts.append(f"{services}, which the service does not offer")
    return "; ".join(parts)


def _names(uids: Iterable[UID | None]) -> str:
    return ", ".join(dict.fromkeys(ascii(it.name[:100]) for it in uids if it))
