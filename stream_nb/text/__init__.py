"""Records to sparse counts. Pure: no store and no clock."""
