"""What a bucket should hold, as a pure function of the buckets before it. `model.assess` is the way in."""
