"""Choosing how a model scores, from how it would answer records that it has not learned.

In the order of the work:

1. `held_out` draws records from the ledger, and scores each as if it had never been learned.
2. `tuner` chooses the likelihood, smoothing and calibration on those scores.
3. `blending` fits the layer and the embeddings' Gaussians, and finds how much each should count.
4. `deciding` sets thresholds from the held-out answers that `tuner` gives under all of that.

`refit` commits the result to the stored model. `own` keeps one in a process whose options differ from the
model's, and `validation` takes calibration and thresholds from a user's labelled records instead.
`learned` tells which of those the model has learned already.
"""
