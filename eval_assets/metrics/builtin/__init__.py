"""One file for each metric. `metrics.metric` says what a metric is, and `metrics.registry` lists them."""
