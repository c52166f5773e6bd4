"""From the bytes of an event to the log and its derived rows."""
