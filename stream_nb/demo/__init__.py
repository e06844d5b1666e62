"""A tour of the product on bundled support tickets, which are model-written and model-labelled."""
