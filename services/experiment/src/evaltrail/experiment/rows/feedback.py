"""What makes feedback valid, and how it is laid over a row's own values. No I/O."""

from collections.abc import Sequence
from typing import Final

from google.protobuf.timestamp_pb2 import Timestamp

from evaltrail.api.v1.common_pb2 import Actor, Strings
from evaltrail.api.v1.experiment_pb2 import Feedback, Row, ScoreDetail
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, Refusal
from evaltrail.core.limits import check_count, check_name, check_names, check_size
from evaltrail.events.v1.experiment_pb2 import Review
from evaltrail.experiment.rows.domain import check_scores

SOURCES = ("API", "ANNOTATION", "EXTERNAL")
_REVIEWABLE: Final = ("expected", "scores", "score_details", "metadata", "tags", "comments")


def prepare_feedback(feedback: Sequence[Feedback]) -> None:
    check_count("feedback", len(feedback))
    names = set[str]()
    for index, each in enumerate(feedback):
        each.source = each.source.upper() or SOURCES[0]
        try:
            check_size("the feedback", each.ByteSize())
            check_name("id", each.id)
            check_scores(each.scores, names)
            check_names("tags", each.tags)
            jsontext.check("expected", each.expected)
            jsontext.check_object("metadata", each.metadata)
            if each.source not in SOURCES:
                raise Invalid(f'"source" must be one of {", ".join(SOURCES)}')
        except Refusal as refusal:
            raise refusal.at(f'feedback[{index}] (id "{each.id[:300]}")') from None


def as_row(feedback: Feedback, actor: Actor, time: Timestamp) -> Row:
    detail = ScoreDetail(
        reason=feedback.comment or None, source=feedback.source, actor=actor, created_at=time
    )
    row = Row(
        expected=feedback.expected,
        scores=feedback.scores,
        score_details=dict.fromkeys(feedback.scores, detail),
        metadata=feedback.metadata,
        tags=Strings(values=feedback.tags) if feedback.tags else None,
    )
    if feedback.comment:
        row.comments.add(
            text=feedback.comment, source=feedback.source, actor=actor, created_at=time
        )
    return row


def lay_over(row: Row, given: Row) -> None:
    """Values of the same name give way. Tags and comments are added."""
    metadata, tags = row.metadata, dict.fromkeys([*row.tags.values, *given.tags.values])
    row.MergeFrom(given)
    if given.metadata:
        # Metadata that is not an object has no keys to merge with, and is not to be lost.
        is_other = jsontext.is_given(metadata) and not metadata.lstrip().startswith("{")
        below = jsontext.members(f'{{"value":{metadata}}}' if is_other else metadata)
        row.metadata = jsontext.encode(below | jsontext.members(given.metadata))
    if tags:
        row.tags.values[:] = tags


def apply_review(row: Row, given: Row) -> Review:
    """Turn the row's own values into those that readers see. Returns what undoes that."""
    own = Row(
        **{field.name: value for field, value in row.ListFields() if field.name in _REVIEWABLE}
    )
    lay_over(row, given)
    for name in given.scores:
        if name in own.scores:
            row.score_details[name].own_value = own.scores[name]
    return Review(own=own, given=given)


def undo_review(row: Row, review: Review) -> None:
    for field in _REVIEWABLE:
        row.ClearField(field)
    row.MergeFrom(review.own)
