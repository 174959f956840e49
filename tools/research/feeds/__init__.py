"""Finding, reading and pooling feeds. Read `pool` first."""
