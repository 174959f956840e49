"""The people, organisations and places in what research has read. Read `recorder`, then `view`."""
