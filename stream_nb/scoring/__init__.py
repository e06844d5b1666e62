"""Messages to answers, in three steps that `scorer` takes in order.

1. `fetch` reads the rows of a batch's features at one model version, through a cache.
2. A `view` of that version works out each term of the score, and `combine` adds the terms up.
3. `decide` picks the label and the status.

`explain` splits a score by feature, and `tagged` holds the answers. Nothing here tunes or writes.
"""
