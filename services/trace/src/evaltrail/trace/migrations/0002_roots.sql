-- What a span says of its whole trace, which goes before the root's own.
ALTER TABLE spans ADD trace_name text, ADD trace_input text, ADD trace_output text;
-- Empty until one has come.
ALTER TABLE unjudged ADD root_span_id text COLLATE "C" NOT NULL DEFAULT '';
