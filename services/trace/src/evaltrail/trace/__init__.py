"""The trace service: spans, their scores, and evaluators on live traffic."""
