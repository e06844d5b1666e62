"""The linear layer that is fitted now and then, and blended with live Bayes. Pure: no store and no clock."""
