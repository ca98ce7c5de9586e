"""The program that validates, one line of JSON for each job and each answer.

It runs apart from the service because a small schema can take exponential time, inside native code
that nothing but the end of its process can stop.
"""

import json
import signal
import sys
from decimal import Decimal
from functools import lru_cache

import jsonschema_rs
import msgspec

JOB_SECONDS_MAX = 5
_MESSAGE_CHARACTERS_MAX = 200


class Job(msgspec.Struct):
    schema: str
    values: list[str]


class Answer(msgspec.Struct):
    schema_problem: str = ""
    # The path and the message, by the value's index.
    problems: dict[int, tuple[str, str]] = {}


@lru_cache(maxsize=32)
def _validator(schema: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, offline=True)


def _describe(error: jsonschema_rs.ValidationError) -> tuple[str, str]:
    path = "".join(
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path
    )
    message = error.message
    if len(message) > _MESSAGE_CHARACTERS_MAX:  # It begins with the value, and ends with the rule.
        half = _MESSAGE_CHARACTERS_MAX // 2
        message = f"{message[:half]}…{message[-half:]}"
    return path[:_MESSAGE_CHARACTERS_MAX], message


def answer(job: Job) -> Answer:
    try:
        validator = _validator(job.schema)
    except jsonschema_rs.ValidationError as error:
        path, message = _describe(error)
        return Answer(f"{message} (at ${path})")
    except ValueError as error:
        return Answer(str(error))
    problems = {}
    for index, text in enumerate(job.values):
        try:
            validator.validate(json.loads(text, parse_float=Decimal))
        except jsonschema_rs.ValidationError as error:
            problems[index] = _describe(error)
        except (ValueError, ArithmeticError):
            problems[index] = "", "it holds a number too large to check"
    return Answer(problems=problems)


def main() -> None:
    for line in sys.stdin.buffer:
        signal.alarm(JOB_SECONDS_MAX)
        reply = answer(msgspec.json.decode(line, type=Job))
        signal.alarm(0)
        sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
