"""What every other folder builds on: errors, text, JSON, validation and dates.

It imports none of them. Read `errors` first.
"""
