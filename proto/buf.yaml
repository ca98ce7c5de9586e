version: v2
lint:
  use: [STANDARD]
breaking:
  use: [PACKAGE]
  # Only our own workers call these, and nothing stores them.
  ignore: [evaltrail/api/v1/work.proto]
