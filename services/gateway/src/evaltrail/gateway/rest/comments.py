"""The protos' comments, which describe the REST API too."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

# Where a message's fields, and a service's methods, are in a FileDescriptorProto.
_MESSAGES, _SERVICES, _MEMBERS = 4, 6, 2


def _comments_in(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    texts = {tuple(at.path): at.leading_comments for at in file.source_code_info.location}
    owners = [
        *(((_MESSAGES, i), each.name, each.field) for i, each in enumerate(file.message_type)),
        *(((_SERVICES, i), each.name, each.method) for i, each in enumerate(file.service)),
    ]
    for path, owner, members in owners:
        yield f"{file.package}.{owner}", texts[path]
        for index, member in enumerate(members):  # type: ignore[var-annotated,arg-type]
            yield f"{file.package}.{owner}.{member.name}", texts[*path, _MEMBERS, index]


@cache
def _comments() -> dict[str, str]:
    source = files("evaltrail.api.v1").joinpath("source.binpb").read_bytes()
    found = (
        pair for file in FileDescriptorSet.FromString(source).file for pair in _comments_in(file)
    )
    return {name: " ".join(text.split()) for name, text in found}


def comment_on(full_name: str) -> str:
    return _comments().get(full_name, "")
