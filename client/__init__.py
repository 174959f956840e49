"""The API's Python client, with a typed method for each verb. Read `base` first; the others add a way to send."""
