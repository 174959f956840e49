"""What an agent remembers of each user. Read `tools` first; `store` writes memories and `view` reads them."""
