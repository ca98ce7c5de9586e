"""The shapes of the API's objects. They are plain dicts, with the REST API's field names."""

from typing import Any, Literal, NotRequired, TypedDict

Verdict = Literal["improved", "regressed", "inconclusive"]
Outcome = Literal["passed", "failed", "undecided"]


class Actor(TypedDict):
    id: str
    name: str


class Dataset(TypedDict):
    id: str
    projectId: str
    name: str
    description: str
    metadata: Any
    version: int
    itemCount: int
    createdAt: str
    inputSchema: Any
    expectedOutputSchema: Any
    experimentCount: int | None
    lastRunAt: str | None
    eraseAt: NotRequired[str]


class Item(TypedDict, total=False):
    id: str
    input: Any
    expectedOutput: Any
    metadata: dict[str, Any]
    tags: list[str]
    sourceTraceId: str
    sourceSpanId: str
    status: Literal["active", "archived"]
    createdAt: str
    updatedAt: str


class RowError(TypedDict):
    line: int
    message: str


class ImportItemsResponse(TypedDict):
    datasetId: str
    version: int
    imported: int
    added: int
    changed: int
    removed: int
    failed: int
    errors: list[RowError]
    columns: list[str]
    preview: list[Item]
    mapping: dict[str, str]
    format: str
    encoding: NotRequired[str]
    delimiter: NotRequired[str]
    headerLine: NotRequired[int]
    sheet: NotRequired[str]


class Experiment(TypedDict):
    id: str
    projectId: str
    name: str
    description: str
    source: Literal["api", "run"]
    datasetId: str | None
    datasetVersion: int | None
    baseExperimentId: str | None
    parameters: Any
    metadata: Any
    tags: list[str]
    repoInfo: dict[str, Any] | None
    lowerIsBetter: list[str]
    eraseAt: NotRequired[str]
    erasedRowCount: NotRequired[int]
    rowCount: int
    errorCount: int
    createdAt: str
    plannedRowCount: NotRequired[int]
    externalId: NotRequired[str]


class ScoreDetail(TypedDict, total=False):
    reason: str
    error: str
    skipped: str
    reply: str
    source: str
    actor: Actor
    createdAt: str
    ownValue: float


class Comment(TypedDict):
    text: str
    source: str
    actor: Actor
    createdAt: str


class Row(TypedDict, total=False):
    id: str
    input: Any
    output: Any
    expected: Any
    error: Any
    scores: dict[str, float]
    metrics: dict[str, float]
    metadata: Any
    tags: list[str]
    traceId: str
    spanId: str
    datasetItemId: str
    scoreDetails: dict[str, ScoreDetail]
    comments: list[Comment]
    context: Any
    toolCalls: Any
    reusedFrom: str


class Feedback(TypedDict, total=False):
    id: str
    scores: dict[str, float]
    expected: Any
    tags: list[str]
    metadata: dict[str, Any]
    comment: str
    source: Literal["API", "ANNOTATION", "EXTERNAL"]


class Measure(TypedDict):
    name: str
    average: float | None
    count: int
    errors: int
    skipped: int
    cases: int
    interval: list[float]
    lowerIsBetter: bool
    histogram: list[int]
    diffInterval: list[float]
    min: NotRequired[float]
    max: NotRequired[float]
    p50: NotRequired[float]
    p95: NotRequired[float]
    baseAverage: NotRequired[float]
    diff: NotRequired[float]
    pairs: NotRequired[int]
    changedCases: NotRequired[int]
    improvements: NotRequired[int]
    regressions: NotRequired[int]
    pairedDiff: NotRequired[float]
    pValue: NotRequired[float]
    verdict: NotRequired[Verdict]
    detectableDiff: NotRequired[float]


class Summary(TypedDict):
    experimentId: str
    baseExperimentId: str | None
    rowCount: int
    errorCount: int
    scores: list[Measure]
    metrics: list[Measure]
    missingScores: list[str]
    stopReason: NotRequired[str]
    baseStopReason: NotRequired[str]


class Case(TypedDict):
    input: NotRequired[Any]
    results: dict[str, list[Row]]


class CompareExperimentsResponse(TypedDict):
    experiments: list[Experiment]
    summaries: list[Summary]
    rows: list[Case]
    total: int
    nextCursor: str | None


class Check(TypedDict):
    name: str
    outcome: Outcome
    message: str


class GateResponse(TypedDict):
    outcome: Outcome
    checks: list[Check]
    experiment: Experiment
    base: Experiment | None
    summary: Summary
    revision: int
    baseRevision: int | None
