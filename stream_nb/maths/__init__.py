"""Arrays in, arrays out: no store and no clock."""
