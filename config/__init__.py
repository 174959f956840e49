"""Reading and checking remit.toml. Internal. Read `settings` first, for what the file holds, then `loading`."""
