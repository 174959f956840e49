"""The operator's commands: users, tokens, keys, backups and checks of the journal. Read `verify` first."""
