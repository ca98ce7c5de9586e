-- What a span says of its whole trace, which goes before the root's own.
ALTER TABLE spans ADD trace_name text, ADD trace_input text, ADD trace_output text;
