"""Small models that run on this machine, in a process of their own and without PyTorch. Read `client` first."""
