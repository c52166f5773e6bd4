"""From a sender's bytes, or a file, to the rows that an event adds to the store."""
