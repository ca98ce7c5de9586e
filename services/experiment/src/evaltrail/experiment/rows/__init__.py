"""An experiment's rows."""
