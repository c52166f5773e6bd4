"""One incident per root cause: sources find faults, grouping picks roots, and the lifecycle keeps them."""
