"""The providers' wire protocols, each a `Dialect` and a `ReplyBuilder`. Read `base` first."""
